"""Median and quantile regression, whose likelihoods have a kink at each observation."""

import numpy as np
import pymc as pm
import pytest
from cases import compare, estimates, fit, found, grouped
from scipy import stats
from sklearn.linear_model import QuantileRegressor

import bayescope as bs

RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(101), RNG.normal(50, 10, 101), RNG.normal(size=101)])
Y = X @ [3, 0.5, 0] + RNG.laplace(size=101)
BETAS = ["b[0]", "b[1]", "b[2]"]


def by_linear_programme(x, y, q=0.5, alpha=0):
    return QuantileRegressor(quantile=q, alpha=alpha, fit_intercept=False).fit(x, y).coef_


def median_regression(x):
    with pm.Model() as model:
        pm.Laplace("y", pm.math.dot(x, pm.Normal("b", 0, 100, shape=x.shape[1])), pm.HalfNormal("s", 5), observed=Y)
    return model


def test_median_regression_has_its_exact_peak_and_profile_intervals():
    fitted, exact = fit(median_regression(X), "mle"), by_linear_programme(X, Y)
    scale, table = np.abs(Y - X @ exact).mean(), fitted.table()
    assert (fitted.status, list(found(fitted))) == ("ok", ["kinked_likelihood"])
    assert estimates(fitted, *BETAS, "s") == pytest.approx([*exact, scale], abs=1e-5)
    assert fitted.log_likelihood == pytest.approx(stats.laplace.logpdf(Y, X @ exact, scale).sum(), abs=1e-5)
    assert table["sd"].isna().all()
    for end in table.loc["b[2]", ["lower", "upper"]]:
        rest = Y - end * X[:, 2]
        held = np.abs(rest - X[:, :2] @ by_linear_programme(X[:, :2], rest)).mean()
        assert len(Y) * np.log(held / scale) == pytest.approx(stats.chi2.ppf(0.95, 1) / 2, abs=0.02)


def test_quantile_regression_matches_scikit_learn():
    with pm.Model() as model:
        mean = pm.math.dot(X, pm.Normal("b", 0, 100, shape=3))
        pm.AsymmetricLaplace("y", q=0.9, mu=mean, b=pm.HalfNormal("rate", 5), observed=Y)
    fitted, exact = fit(model, "mle"), by_linear_programme(X, Y, 0.9)
    assert estimates(fitted, *BETAS) == pytest.approx(exact, abs=1e-5)
    rate = fitted.table().loc["rate", "estimate"]
    plain = stats.laplace_asymmetric.logpdf(Y, 3, X @ exact, 1 / rate).sum()
    assert fitted.log_likelihood == pytest.approx(plain, abs=1e-5)


def test_a_lasso_prior_keeps_its_exact_zeros():
    with pm.Model() as model:
        pm.Laplace("y", pm.math.dot(X, pm.Laplace("b", 0, 0.05, shape=3)), 1, observed=Y)
    got, exact = estimates(fit(model, "map"), *BETAS), by_linear_programme(X, Y, alpha=0.5 / 0.05 / len(Y))
    assert got == pytest.approx(exact, abs=1e-5)
    assert got[0] == 0


def test_collinear_columns_are_still_a_ridge():
    assert found(fit(median_regression(X[:, [0, 1, 1]]), "mle"))["ridge"] == {"b[1]", "b[2]"}


@pytest.mark.parametrize("by_hand", [False, True])
def test_the_flat_top_of_an_even_count_is_not_taken_for_an_improper_posterior(by_hand):
    y = np.random.default_rng(0).laplace(1, size=10)
    with pm.Model() as model:
        centre = pm.Normal("centre", 0, 100)
        pm.Potential("y", -pm.math.abs(y - centre).sum()) if by_hand else pm.Laplace("y", centre, 1, observed=y)
    result, grid = compare(model, "nuts"), np.linspace(-5, 7, 12001)
    weights = np.exp(-np.abs(y[:, None] - grid).sum(axis=0)) * stats.norm.pdf(grid, 0, 100)
    error = result["nuts"].idata["convergence"]["mcse_mean"].item()
    assert estimates(result["nuts"], "centre") == pytest.approx(np.average(grid, weights=weights), abs=4 * error)
    if not by_hand:
        assert estimates(fit(model, "map"), "centre") == pytest.approx(grid[weights.argmax()], abs=0.01)


def test_group_effects_are_sampled_but_not_integrated_out():
    group, _, y = grouped()
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 3), shape=20)
        pm.Laplace("y", u[group], pm.HalfNormal("s", 3), observed=y)
    result = compare(model, "mle", "nuts")
    assert (found(result["mle"]), result["nuts"].status) == ({"not_integrable": {"u"}}, "ok")


def test_the_influence_of_the_prior_fades():
    path = bs.prior_influence(median_regression(X), data_weights=[1, 100])
    assert path.loc[100, "map"].to_numpy() == pytest.approx(path.loc[100, "mle"].to_numpy(), abs=1e-3)
