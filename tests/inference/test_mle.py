import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from cases import awkward_design, bent_coin, estimates, fit, found, linear, logistic
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import bayescope as bs

CUT = stats.chi2.ppf(0.95, 1) / 2
BETAS = [f"beta[{i}]" for i in range(4)]


def test_unscaled_collinear_predictors_match_least_squares():
    x, y = awkward_design()
    fitted, exact = fit(linear(x, y), "mle"), sm.OLS(y, x).fit(method="qr")
    table, errors = fitted.table(), exact.bse * np.sqrt(exact.df_resid / len(y))
    assert fitted.status == "ok"
    assert (estimates(fitted, *BETAS) - exact.params) / errors == pytest.approx(0, abs=1e-5)
    assert table.loc[BETAS, "sd"].to_numpy() == pytest.approx(errors, rel=1e-4)
    assert table.loc["sigma", "estimate"] == pytest.approx(np.sqrt(exact.ssr / len(y)), rel=1e-7)
    assert fitted.log_likelihood == pytest.approx(exact.llf, abs=1e-7)
    # statsmodels does not count sigma as a parameter.
    assert fitted.diagnostics["aic"] == pytest.approx(exact.aic + 2)
    assert fitted.diagnostics["bic"] == pytest.approx(exact.bic + np.log(len(y)))
    half_widths = errors * np.sqrt(len(y) * np.expm1(2 * CUT / len(y)))
    assert (table["upper"] - table["estimate"])[BETAS].to_numpy() == pytest.approx(half_widths, rel=1e-3)


def test_logistic_regression_matches_statsmodels_and_its_intervals_are_profiles():
    rng = np.random.default_rng(1)
    x = np.column_stack([np.ones(40), rng.normal(50, 10, 40)])
    y = rng.binomial(1, stats.logistic.cdf(x @ [-7, 0.15]))
    fitted, exact = fit(logistic(x, y), "mle"), sm.Logit(y, x).fit(disp=False, tol=1e-12)
    table = fitted.table()
    assert table["estimate"].to_numpy() == pytest.approx(exact.params, rel=1e-6)
    assert table["sd"].to_numpy() == pytest.approx(exact.bse, rel=1e-4)
    for end in table.loc["beta[1]", ["lower", "upper"]]:
        held = sm.GLM(y, x[:, :1], sm.families.Binomial(), offset=end * x[:, 1]).fit()
        assert exact.llf - held.llf == pytest.approx(CUT, abs=2e-3)
    curve = fitted.idata["profile"].sel(parameter="beta[1]")
    assert float(curve["log_likelihood"].max()) == 0
    assert float(curve["log_likelihood"].min()) < -CUT


def test_very_many_parameters_get_wald_intervals():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(400, 120))
    fitted = fit(linear(x, x.sum(axis=1) + rng.normal(size=400)), "mle")
    row = fitted.table().loc["sigma"]
    assert fitted.diagnostics["interval"] == "wald"
    assert np.log(row["upper"] / row["estimate"]) == pytest.approx(stats.norm.ppf(0.975) / np.sqrt(800), rel=1e-3)


def saturation(x, y, start):
    with pm.Model() as model:
        b = pm.Flat("b", shape=2, initval=np.array(start))
        pm.Normal("y", b[0] * (1 - pm.math.exp(-b[1] * x)), pm.HalfFlat("sigma"), observed=y)
    return model


@pytest.mark.parametrize("start", [[250.0, 5e-4], [1.0, 1e-2], [1e4, 1e-6]])
def test_a_curve_is_fitted_from_a_far_start(start):
    x = np.linspace(80, 800, 14)
    y = 240 * (1 - np.exp(-5.5e-4 * x)) + np.random.default_rng(3).normal(0, 0.1, 14)
    exact = optimize.least_squares(
        lambda b: b[0] * (1 - np.exp(-b[1] * x)) - y, [240, 5.5e-4], x_scale=[240, 5e-4], xtol=1e-15, ftol=1e-15
    )
    assert estimates(fit(saturation(x, y, start), "mle"), "b[0]", "b[1]") == pytest.approx(exact.x, rel=1e-6)


@pytest.mark.parametrize("initial", [[-1500, 45, 0.85], [-2000, 50, 0.8]])
def test_a_long_curved_valley_is_followed_to_its_lowest_point(initial):
    x = np.linspace(7.5, 12.3, 150)
    y = -2500 * (47 + x) ** (-1 / 0.93) + np.random.default_rng(0).normal(0, 2e-3, 150)
    with pm.Model() as model:
        b = pm.Flat("b", shape=3, initval=np.array(initial))
        pm.Normal("y", b[0] * (b[1] + x) ** (-1 / b[2]), pm.HalfFlat("sigma"), observed=y)
    start = np.array([-2500, 47, 0.93])
    tight = {"x_scale": np.abs(start), "jac": "cs", "xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "max_nfev": 5000}
    exact = optimize.least_squares(lambda b: b[0] * (b[1] + x) ** (-1 / b[2]) - y, start, **tight)
    assert estimates(fit(model, "mle"), "b[0]", "b[1]", "b[2]") == pytest.approx(exact.x, rel=1e-7)


def test_a_fit_that_is_exact_to_13_digits_still_has_its_estimate():
    x, heights, rates = np.arange(24) / 20, np.array([0.1, 0.9, 1.5]), np.array([1.0, 3, 5])
    y = np.exp(-np.outer(x, rates)) @ heights + np.random.default_rng(0).normal(0, 1e-13, 24)
    with pm.Model() as model:
        height = pm.Flat("height", shape=3, initval=np.array([0.5, 3.6, 4]))
        rate = pm.Flat("rate", shape=3, initval=np.array([0.7, 4.2, 6.3]))
        pm.Normal("y", (height * pm.math.exp(-x[:, None] * rate)).sum(axis=1), pm.HalfFlat("sigma"), observed=y)
    fitted = fit(model, "mle")
    assert sorted(estimates(fitted, "rate[0]", "rate[1]", "rate[2]")) == pytest.approx(rates, rel=1e-7)
    assert 0.5e-13 < fitted.table().loc["sigma", "estimate"] < 1.5e-13


def test_an_order_that_binds_is_a_boundary():
    with pm.Model() as model:
        means = pm.Normal("means", 0, 5, shape=2, transform=pm.distributions.transforms.ordered, initval=[0, 1])
        pm.Normal("y", means, 1, observed=[3.0, 1.0])
    fitted = fit(model, "mle")
    assert estimates(fitted, "means[0]", "means[1]") == pytest.approx(2, abs=1e-6)
    assert "boundary" in found(fitted)


def cauchy_centre(y):
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("centre", 0, 20), 1, observed=y)
    return model


def test_the_higher_peak_wins_and_a_rival_is_reported():
    y = np.array([-0.5, 0, 0.5, 15, 15.1, 15.2])
    grid = np.linspace(-5, 20, 250_001)
    fitted = fit(cauchy_centre(y), "mle")
    assert estimates(fitted, "centre") == pytest.approx(
        grid[stats.cauchy.logpdf(y[:, None], grid).sum(0).argmax()], 1e-4
    )
    assert (fitted.status, found(fitted)["rival_peak"]) == ("suspect", {"centre"})


def test_a_simplex_gives_the_frequencies_and_their_standard_errors():
    counts = np.array([4, 11, 25])
    with pm.Model(coords={"colour": ["red", "green", "blue"]}) as model:
        pm.Multinomial("y", n=40, p=pm.Dirichlet("p", [20, 2, 2], dims="colour"), observed=counts)
    table = fit(model, "mle").table()
    assert list(table.index) == ["p[red]", "p[green]", "p[blue]"]
    assert table["estimate"].to_numpy() == pytest.approx(counts / 40, abs=1e-7)
    assert table["sd"].to_numpy() == pytest.approx(np.sqrt(counts * (40 - counts) / 40**3), rel=1e-4)
    falls = stats.binom.logpmf(4, 40, 0.1) - stats.binom.logpmf(4, 40, table.loc["p[red]", ["lower", "upper"]])
    assert falls == pytest.approx(CUT, abs=2e-3)


@pytest.mark.parametrize("heads", [0, 12])
def test_a_boundary_gives_its_value_and_a_one_sided_interval(heads):
    fitted = fit(bent_coin(heads, 12), "mle")
    row, reach = fitted.table().loc["p"], 1 - np.exp(-CUT / 12)
    expected = [1, 1 - reach, 1] if heads else [0, 0, reach]
    assert list(row[["estimate", "lower", "upper"]]) == pytest.approx(expected, abs=1e-4)
    assert np.isnan(row["sd"])
    assert found(fitted)["boundary"] == {"p"}


def test_a_t_that_is_really_normal_has_the_normals_interval():
    y = stats.uniform.ppf(np.linspace(0.02, 0.98, 30))
    with pm.Model() as model:
        pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=pm.Normal("mu"), sigma=pm.HalfNormal("sigma"), observed=y)
    fitted = fit(model, "mle")
    table = fitted.table()
    assert found(fitted)["infinite_boundary"] == {"nu"}
    assert table.loc["nu", "estimate"] == np.inf
    assert table.loc["mu", "upper"] - y.mean() == pytest.approx(y.std() * np.sqrt(np.expm1(2 * CUT / 30)), rel=0.01)


@pytest.mark.parametrize(("y", "named"), [([0, 0, 0, 0, 1, 1, 1, 1], 2), ([0, 1, 0, 1, 1, 1, 1, 1], 1)])
def test_complete_and_partial_separation_name_the_parameters(y, named):
    fitted = fit(logistic(np.column_stack([np.ones(8), np.repeat([0, 1], 4)]), y), "mle")
    assert fitted.status == "undefined"
    assert found(fitted)["separation"] == set(["beta[1]", "beta[0]"][:named])
    assert fitted.table().isna().all(axis=None)


def test_collinear_columns_are_a_ridge_that_names_only_them():
    x, y = awkward_design()
    x[:, 3] = x[:, 2] / 1000
    assert found(fit(linear(x, y), "mle")) == {"ridge": {"beta[2]", "beta[3]"}}


def test_rounding_error_far_along_a_ridge_is_not_higher_ground():
    table = {"cm": [150.0, 160, 170, 180, 175], "m": [1.5, 1.6, 1.7, 1.8, 1.75], "y": [52.0, 60, 69, 80, 75]}
    model = bs.regression("y ~ cm + m", pd.DataFrame(table))
    assert [found(fit(model, "mle", seed=seed)) for seed in range(4)] == [{"ridge": {"beta[cm]", "beta[m]"}}] * 4


@pytest.mark.parametrize("columns", [3, 25])
def test_an_exact_fit_is_unbounded(columns):
    x = np.random.default_rng(4).normal(size=(12, columns))
    fitted = fit(linear(x, x[:, :3] @ [1, 2, 3]), "mle")
    assert fitted.status == "undefined"
    assert "sigma" in found(fitted)["unbounded"]


def test_a_support_that_moves_is_named():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.HalfNormal("top", 20), observed=[1.5, 7.25, 3.0, 4.2])
    fitted = fit(model, "mle")
    assert estimates(fitted, "top") == pytest.approx(7.25, rel=1e-9)
    assert (fitted.status, found(fitted)["moving_support"]) == ("suspect", {"top"})


def test_a_bounded_prior_with_no_transform_keeps_its_support():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", 0, 2, default_transform=None), 1, observed=[4.0, 5, 6])
    assert estimates(fit(model, "mle"), "mu") == pytest.approx(2)


def test_missing_observations_are_not_parameters():
    y = np.array([1, np.nan, 3, 8, np.nan])
    with pytest.warns(pm.exceptions.ImputationWarning), pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 10), observed=y)
    fitted = fit(model, "mle")
    assert estimates(fitted, "mu", "sigma") == pytest.approx([np.nanmean(y), np.nanstd(y)], rel=1e-7)
    assert found(fitted)["missing_observations"] == {"y"}


def test_a_potential_needs_a_role_unless_nothing_is_observed():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 3)
        pm.Potential("tug", -((mu - 2) ** 2))
    assert estimates(fit(model, "mle"), "mu") == pytest.approx(2)
    with model:
        pm.Normal("y", mu, 1, observed=[6.0, 10])
    assert found(fit(model, "mle")) == {"potential_role": {"tug"}}
    assert estimates(fit(model, "mle", potentials={"tug": "prior"}), "mu") == pytest.approx(8)
    assert estimates(fit(model, "mle", potentials={"tug": "likelihood"}), "mu") == pytest.approx(5)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(powers=st.lists(st.integers(-8, 8), min_size=5, max_size=5))
def test_units_change_nothing_but_the_units(powers):
    (x, y), (*of_x, of_y) = awkward_design(), 10.0 ** np.array(powers)
    before, after = fit(linear(x, y), "mle").table(), fit(linear(x * of_x, y * of_y), "mle").table()
    after = after.div([*(of_y / np.array(of_x)), of_y], axis=0)
    assert (after - before).div(before["sd"], axis=0).to_numpy() == pytest.approx(0, abs=2e-3)
    assert ((after - before)["estimate"] / before["sd"]).to_numpy() == pytest.approx(0, abs=1e-5)


@settings(max_examples=3, deadline=None, derandomize=True)
@given(order=st.permutations(["a", "b", "sigma"]), method=st.sampled_from(["mle", "map"]))
def test_the_order_of_declaration_changes_nothing(order, method):
    x, y = awkward_design()

    def table(order):
        with pm.Model() as model:
            v = {name: pm.HalfNormal(name, 20) if name == "sigma" else pm.Normal(name, 0, 100) for name in order}
            pm.Normal("y", v["a"] + v["b"] * x[:, 1], v["sigma"], observed=y)
        return fit(model, method).table().sort_index()

    assert table(order).to_numpy() == pytest.approx(table(sorted(order)).to_numpy(), rel=1e-4)


def test_a_sum_over_columns_is_not_read_as_an_addition_of_terms():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    with pm.Model() as model:
        pm.Normal("y", (x * pm.Normal("slope", 0, 10)).sum(axis=1), 1, observed=y)
    assert estimates(fit(model, "mle"), "slope") == pytest.approx(sm.OLS(y, x.sum(axis=1)).fit().params)
