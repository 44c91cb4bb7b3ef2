"""NUTS and ADVI against posteriors that are known exactly."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from cases import awkward_design, bent_coin, compare, estimates, fit, found, grouped, linear, varying_intercepts
from scipy import stats


def assert_moments(fitted, means, sds, errors=4):
    """Within so many Monte Carlo errors."""
    table, checks = fitted.table(), fitted.idata["convergence"]
    assert (np.abs(table["estimate"] - means) < errors * checks["mcse_mean"].to_numpy()).all()
    # Antithetic chains know a mean better than a square, which the error of an sd does not allow for.
    assert (np.abs(table["sd"] - sds) < 2 * errors * checks["mcse_sd"].to_numpy()).all()


def exact_linear(x, y):
    q, r = np.linalg.qr(x)
    beta, degrees = np.linalg.solve(r, q.T @ y), len(y) - x.shape[1] - 1
    variance = stats.invgamma(degrees / 2, scale=np.sum((y - x @ beta) ** 2) / 2)
    sigma = variance.expect(np.sqrt)
    sds = np.linalg.norm(np.linalg.inv(r), axis=1) * np.sqrt(variance.mean())
    return np.append(beta, sigma), np.append(sds, np.sqrt(variance.mean() - sigma**2))


def test_an_ill_conditioned_regression():
    x, y = awkward_design()
    result, (means, sds) = compare(linear(x, y), "nuts", "advi"), exact_linear(x, y)
    assert result["nuts"].status == result["advi"].status == "ok"
    assert_moments(result["nuts"], means, sds)
    assert result["nuts"].diagnostics["ess_bulk"] > 2000
    advi = result["advi"].table()
    assert ((advi["estimate"] - means) / sds).to_numpy() == pytest.approx(0, abs=0.03)
    assert advi["sd"].to_numpy() == pytest.approx(sds, rel=0.04)


def test_mean_field_gets_its_sds_from_linear_response():
    x, y = awkward_design()
    fitted = fit(linear(x, y), "advi", advi="mean_field")
    assert (fitted.diagnostics["family"], fitted.diagnostics["linear_response"]) == ("mean-field", True)
    assert fitted.table()["sd"].to_numpy() == pytest.approx(exact_linear(x, y)[1], rel=0.05)


def test_a_skewed_posterior_and_the_elbo():
    result, exact = compare(bent_coin(1, 30), "nuts", "advi"), stats.beta(3, 32)
    assert_moments(result["nuts"], exact.mean(), exact.std())
    ends = result["nuts"].table().loc["p", ["lower", "upper"]].to_numpy(float)
    error = np.sqrt(0.025 * 0.975 / result["nuts"].diagnostics["ess_tail"])
    assert exact.cdf(ends) == pytest.approx([0.025, 0.975], abs=4 * error)
    advi, evidence = result["advi"].diagnostics, stats.betabinom.logpmf(1, 30, 2, 3)
    assert evidence - 0.05 < advi["elbo"] < evidence + 3 * advi["elbo_error"]


def test_advi_agrees_with_a_long_run_of_pymcs_own():
    model = bent_coin(2, 12)
    with model:
        inference = pm.ADVI(random_seed=1)
        for rate in (0.05, 0.005, 0.0005):
            inference.fit(3000, obj_optimizer=pm.adam(learning_rate=rate), obj_n_mc=20, progressbar=False)
    p = fit(model, "advi").idata["posterior"]["p"].to_numpy()
    logits = np.log(p / (1 - p))
    # Adam's last steps still jitter by about 0.005.
    assert logits.mean() == pytest.approx(inference.approx.mean.eval()[0], abs=0.02)
    assert logits.std() == pytest.approx(inference.approx.std.eval()[0], abs=0.02)


def test_advi_that_misses_is_flagged_with_or_without_nuts():
    with pm.Model() as model:
        along = pm.Normal("along", 0, 2)
        pm.Normal("y", pm.Normal("across", 0, 8) - along**2, 0.5, observed=0.0)
    result = compare(model, "nuts", "advi")
    assert result["nuts"].status == "ok"
    assert (result["advi"].status, "along" in found(result["advi"])["advi_disagrees"]) == ("suspect", True)
    assert fit(model, "advi").status == "suspect"


def test_group_scales_keep_their_sd_in_advi():
    result = compare(varying_intercepts(*grouped(groups=80)), "nuts", "advi")
    assert result["advi"].diagnostics["family"] == "mean-field group effects"
    assert result.agreement().loc[("tau", "advi"), "sd_ratio"] == pytest.approx(1, abs=0.1)


def test_a_second_mode_is_never_passed_over():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("side", 0, 100) ** 2, 0.1, observed=[8.9, 9, 9.1])
    for fitted in compare(model, "nuts", "advi").values():
        assert (fitted.status, "several_modes" in found(fitted)) == ("suspect", True)


def test_an_improper_posterior_is_undefined():
    x, y = awkward_design()
    x[:, 3] = x[:, 2] / 1000
    for fitted in compare(linear(x, y), "nuts", "advi").values():
        assert (fitted.status, found(fitted)["improper"]) == ("undefined", {"beta[2]", "beta[3]"})


def test_a_posterior_with_no_mean_says_so():
    with pm.Model() as model:
        pm.HalfCauchy("size", 2)
    assert "heavy_tails" in found(fit(model, "nuts"))


def test_walls_on_both_sides():
    y = np.array([2.0, 2.5, 3.1, 3.3, 4.2, 4.4, 5.0, 5.9, 6.0, 7.0])
    with pm.Model() as model:
        pm.Uniform("y", pm.Normal("a", 0, 1000), pm.Normal("b", 0, 1000), observed=y)
    fitted = fit(model, "nuts")
    # The width less the range is Pareto, and is shared uniformly between the two ends.
    assert estimates(fitted, "a", "b") == pytest.approx([2 - 5 / 7, 7 + 5 / 7], abs=4 * 0.9 / np.sqrt(400))


def test_discrete_unknowns_go_to_the_compound_sampler():
    with pm.Model() as model:
        pm.Normal("y", 2 * pm.Bernoulli("on", 0.3) + pm.Normal("drift"), 1, observed=1.5)
    result = compare(model)
    odds = 0.3 / 0.7 * stats.norm.pdf(1.5, 2, np.sqrt(2)) / stats.norm.pdf(1.5, 0, np.sqrt(2))
    error = float(result["nuts"].idata["convergence"]["mcse_mean"].sel(parameter="on"))
    assert estimates(result["nuts"], "on") == pytest.approx(odds / (1 + odds), abs=4 * error)
    assert found(result["nuts"])["compound_sampler"] == {"on"}
    assert all(found(result[method]) == {"discrete": {"on"}} for method in ("mle", "map", "advi"))


def test_the_diagnostics_are_arvizs():
    fitted = fit(linear(*awkward_design()), "nuts")
    ours = fitted.idata["convergence"].to_dataset().to_dataframe()
    theirs = az.summary(fitted.idata, kind="diagnostics", round_to="none")
    for name in ("r_hat", "ess_bulk", "mcse_mean"):
        assert ours[name].to_numpy() == pytest.approx(theirs[name].to_numpy(float), rel=1e-6)
    tails = az.ess(fitted.idata, method="tail", prob=(0.05, 0.95))
    assert ours["ess_tail"].to_numpy() == pytest.approx(np.append(tails["beta"], tails["sigma"]), rel=1e-6)
