"""Group effects are integrated out for the MLE and the MAP, and sampled well in either form."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from cases import compare, estimates, fit, found, grouped, varying_intercepts
from scipy import optimize, stats

import bayescope as bs


def exact_mle(y, x, covariance, start):
    """Maximum likelihood on the marginal Normal, with the coefficients profiled out."""

    def at(theta):
        v = covariance(theta)
        weighted = np.linalg.solve(v, x)
        beta = np.linalg.solve(x.T @ weighted, weighted.T @ y)
        return stats.multivariate_normal(x @ beta, v).logpdf(y), beta

    theta = optimize.minimize(lambda theta: -at(theta)[0], start, method="BFGS", jac="3-point").x
    return theta, *at(theta)


def same(group):
    return 1.0 * (group[:, None] == group)


@pytest.mark.parametrize("centred", [True, False])
def test_varying_intercepts_match_the_marginal_likelihood(centred):
    group, x, y = grouped()
    design = np.column_stack([np.ones(len(y)), x])
    (tau, sigma), height, beta = exact_mle(
        y, design, lambda t: t[0] ** 2 * same(group) + t[1] ** 2 * np.eye(len(y)), [1.0, 1.0]
    )
    fitted = fit(varying_intercepts(group, x, y, centred), "mle")
    assert fitted.status == "ok"
    assert fitted.log_likelihood == pytest.approx(height, abs=1e-6)
    assert estimates(fitted, "a", "b", "tau", "sigma") == pytest.approx([*beta, tau, sigma], rel=1e-4)
    modes = np.bincount(group, y - design @ beta) / (6 + sigma**2 / tau**2)
    assert estimates(fitted, *(f"u[{i}]" for i in range(20))) == pytest.approx(modes, abs=1e-4)
    assert found(fitted)["integrated"] == {"u" if centred else "z"}


def test_lognormal_effects_that_hardly_differ_are_sampled_without_a_funnel():
    y = np.random.default_rng(0).normal(0, 1, 12)
    with pm.Model() as model:
        rate = pm.LogNormal("rate", 0, pm.HalfNormal("tau", 1), shape=12)
        pm.Normal("y", pm.math.log(rate), 1, observed=y)
    result = compare(model, "mle", "nuts")
    tau = np.linspace(0, 6, 6001)
    weights = stats.norm.pdf(tau) * stats.norm.pdf(y[:, None], 0, np.hypot(1, tau)).prod(axis=0)
    assert result["nuts"].status == "ok"
    error = result["nuts"].idata["convergence"]["mcse_mean"].sel(parameter="tau").item()
    assert estimates(result["nuts"], "tau") == pytest.approx(np.average(tau, weights=weights), abs=4 * error)
    assert result["mle"].log_likelihood == pytest.approx(stats.norm.logpdf(y, 0, max(1, np.mean(y**2)) ** 0.5).sum())
    assert bs.evidence(result, seed=1).log_evidence == pytest.approx(np.log(2 * np.trapezoid(weights, tau)), abs=0.05)


def test_crossed_groups_and_correlated_slopes_match_the_marginal_likelihood():
    rng = np.random.default_rng(1)
    person, item = np.divmod(np.arange(96), 8)
    x = rng.normal(size=96)
    own = rng.multivariate_normal([0, 0], [[4, 1], [1, 1]], 12)[person]
    y = own[:, 0] + (1 + own[:, 1]) * x + rng.normal(0, 1.5, 8)[item] + rng.normal(0, 0.6, 96)
    design = np.column_stack([np.ones(96), x])
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(0.3, shape=2))
        u = pm.Normal("z", shape=(12, 2)) @ chol.T
        w = pm.Normal("w", 0, pm.HalfNormal("item_sd", 3), shape=8)
        mean = pm.math.dot(design, pm.Normal("beta", 0, 9, shape=2)) + u[person, 0] + u[person, 1] * x + w[item]
        pm.Normal("y", mean, pm.HalfNormal("sigma", 3), observed=y)

    def covariance(t):
        rooted = design @ [[t[0], 0], [t[1], t[2]]]
        return rooted @ rooted.T * same(person) + t[3] ** 2 * same(item) + t[4] ** 2 * np.eye(96)

    theta, height, _ = exact_mle(y, design, covariance, [2, 0.5, 1, 1.5, 0.6])
    fitted = fit(model, "mle")
    assert fitted.log_likelihood == pytest.approx(height, abs=1e-5)
    assert estimates(fitted, "chol_corr[0, 1]") == pytest.approx(theta[1] / np.hypot(*theta[1:3]), abs=1e-3)


def test_any_correlation_is_possible_where_an_sd_may_be_zero():
    rng = np.random.default_rng(5)
    group, x = np.repeat(np.arange(25), 5), rng.normal(size=125)
    y = rng.normal(0, 0.7, 25)[group] + rng.normal(0, 0.2, 25)[group] * x + rng.normal(size=125)
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        u = pm.MvNormal("u", pm.Normal("mu", 0, 3, shape=2), chol=chol, shape=(25, 2))
        pm.Normal("y", u[group, 0] + u[group, 1] * x, pm.HalfNormal("sigma", 2), observed=y)
    table = fit(model, "mle").table()[["lower", "upper"]]
    assert table.loc["chol_stds[1]", "lower"] == pytest.approx(0, abs=1e-6)
    assert table.loc["chol_corr[0, 1]"].tolist() == table.loc["chol_corr[1, 0]"].tolist() == pytest.approx([-1, 1])


def test_coefficients_under_a_baseline_rate_get_the_plain_mle():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2))
    y = rng.poisson(2 * np.exp(x @ [0.5, -0.3]))
    with pm.Model() as model:
        pm.Poisson("y", pm.HalfNormal("rate", 5) * pm.math.exp(x @ pm.Normal("b", 0, 0.1, shape=2)), observed=y)
    exact = sm.Poisson(y, sm.add_constant(x)).fit(disp=False, tol=1e-12).params
    assert estimates(fit(model, "mle"), "rate", "b[0]", "b[1]") == pytest.approx([np.exp(exact[0]), *exact[1:]])


def test_spatial_effects_are_integrated_out_but_leave_no_log_likelihood(tmp_path):
    rng = np.random.default_rng(0)
    neighbours, area = np.eye(10, k=1, dtype=int) + np.eye(10, k=-1, dtype=int), np.arange(50) % 10
    with pm.Model() as model:
        effects = pm.HalfNormal("tau") * pm.ICAR("phi", W=neighbours)
        pm.Normal("y", effects[area], 1, observed=rng.normal(area - 4.5))
    result = compare(model, "mle")
    assert (found(result["mle"]), result["mle"].log_likelihood) == ({"integrated": {"phi"}}, None)
    bs.report(result, tmp_path / "report.html")
    assert "no log-likelihood" in (tmp_path / "report.html").read_text()


def test_groups_that_do_not_differ_put_their_scale_on_the_boundary():
    group, x, y = grouped()
    y = y - 0.9 * (np.bincount(group, y - 0.8 * x) / 6)[group]
    fitted = fit(varying_intercepts(group, x, y), "mle")
    row = fitted.table().loc["tau"]
    assert row["estimate"] == row["lower"] == 0 < row["upper"] < 0.5
    assert "tau" in found(fitted)["boundary"]
    effects = fitted.table().filter(like="u[", axis=0)
    assert effects["estimate"].to_numpy() == pytest.approx(0, abs=1e-6)
    assert effects[["sd", "lower", "upper"]].isna().all(axis=None)


@pytest.mark.parametrize("seed", range(4))
def test_intervals_of_a_nearly_singular_fit_follow_the_highest_branch(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(3, 1, (8, 6))
    y = 0.3 * x + rng.normal(0, 0.3, (8, 1)) + rng.normal(size=(8, 6))
    table = pd.DataFrame({"g": np.repeat(range(8), 6), "x": x.ravel(), "y": y.ravel()})
    fitted, design = fit(bs.regression("y ~ x + (x | g)", table), "mle"), np.stack([x**0, x], axis=-1)

    def loss(v):
        covariance = np.outer(v[3:5], v[3:5]) * [[1, v[5]], [v[5], 1]]
        blocks, residuals = design @ covariance @ design.mT + v[2] ** 2 * np.eye(6), y - design @ v[:2]
        squares = np.sum(residuals * np.linalg.solve(blocks, residuals[..., None])[..., 0])
        return (np.linalg.slogdet(2 * np.pi * blocks)[1].sum() + squares) / 2

    assert fitted.status == "ok"
    for i, end in enumerate(fitted.table()["upper"][:5]):
        bounds = [(None, None), (None, None), (0.1, None), (0, None), (0, None), (-1, 1)]
        bounds[i] = end, end
        starts = (np.where(np.arange(6) == i, end, [0, 0.3, 1, 0.5, 0.2, corr]) for corr in (-0.8, 0.8))
        lowest = min(optimize.minimize(loss, start, bounds=bounds, method="SLSQP", tol=1e-9).fun for start in starts)
        assert fitted.log_likelihood + lowest == pytest.approx(stats.chi2.ppf(0.95, 1) / 2, abs=0.02)


def test_latent_overrides_what_is_integrated():
    assert fit(varying_intercepts(*grouped()), "map", latent=[]).diagnostics["integrated"] == []


@pytest.mark.parametrize(("each", "group_sd"), [(2, 0.4), (40, 3.0)], ids=["weak data", "strong data"])
def test_both_forms_give_the_same_map_and_posterior(each, group_sd):
    data = grouped(each=each, group_sd=group_sd)
    one, other = (compare(varying_intercepts(*data, centred), "map", "nuts") for centred in (True, False))
    labels = ["a", "b", "tau", "sigma", "u[0]"]
    assert estimates(one["map"], *labels) == pytest.approx(estimates(other["map"], *labels), abs=1e-4)
    assert one["nuts"].status == other["nuts"].status == "ok"
    errors = [result["nuts"].idata["convergence"]["mcse_mean"].sel(parameter=labels) for result in (one, other)]
    assert (np.abs(estimates(one["nuts"], *labels) - estimates(other["nuts"], *labels)) < 4 * np.hypot(*errors)).all()


def test_thousands_of_groups_match_the_balanced_closed_form():
    group, x, y = grouped(groups=3000, each=4)
    fitted = fit(varying_intercepts(group, x, y), "mle")
    a, b, tau, sigma = estimates(fitted, "a", "b", "tau", "sigma")
    residuals = (y - a - b * x).reshape(3000, 4)
    assert sigma**2 == pytest.approx(residuals.var(axis=1, ddof=1).mean(), rel=1e-5)
    assert tau**2 == pytest.approx(np.mean(residuals.mean(axis=1) ** 2) - sigma**2 / 4, rel=1e-5)
