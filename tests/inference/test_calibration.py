"""Calibration passes a right posterior and catches a wrong one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayescope as bs
from bayescope.inference.calibration import FALSE_ALARMS, RANK_DRAWS, _uniformity
from bayescope.inference.calibration_simulation import Simulations, with_observed
from bayescope.models.notes import notes_of

SIMULATIONS = 50


def calibrate(model, **options):
    with ThreadPoolExecutor(1) as here:  # workers would each import PyMC again
        return bs.calibrate(model, **{"simulations": SIMULATIONS, "seed": 1, "draws": 400, "executor": here} | options)


def one_mean(simulated_sd):
    """One observation with sd 1 by its density, but simulated with `simulated_sd`."""
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Normal("mu", initval=0.5),
            logp=lambda value, mu: pm.logp(pm.Normal.dist(mu, 1), value),
            random=lambda mu, rng, size: rng.normal(mu, simulated_sd, size),
            observed=0.3,
        )
    return model


def test_a_right_posterior_passes_with_the_errors_that_theory_gives():
    model = one_mean(1)
    calibration = calibrate(model)
    assert set(calibration.statuses.values()) == {"ok"}
    table = calibration.table().loc["mu"]
    # The MLE is y, with an error of sd 1, and the others are y / 2. An RMSE has a relative sd of 1 / sqrt(2n).
    assert table["rmse"].tolist() == pytest.approx([1, *[0.5**0.5] * 3], rel=3 / np.sqrt(2 * SIMULATIONS))
    assert (table["bias"].abs() < 3 * table["bias_se"]).all()
    assert (table["coverage"] > 0.95 - 3 * np.sqrt(0.95 * 0.05 / SIMULATIONS)).all()
    assert table["rank_p"].notna().tolist() == [False, False, True, True]
    assert model.rvs_to_values[model["y"]].data == 0.3


def test_a_wrong_posterior_is_caught():
    with pytest.warns(bs.FitWarning):
        calibration = calibrate(one_mean(3), methods=["nuts"])
    miscalibrated, low_coverage = calibration.findings["nuts"]
    assert "too narrow for mu" in miscalibrated.message
    assert low_coverage.code == "low_coverage"
    assert calibration.statuses == {"nuts": "suspect"}


def test_simulations_without_an_estimate_are_counted():
    table = pd.DataFrame({"x": np.linspace(-1, 1, 8), "y": [0, 1, 0, 0, 1, 0, 1, 1]})
    model = bs.regression("y ~ x", table, family="bernoulli", priors={"x": "Normal(0, 100)"})
    with pytest.warns(bs.FitWarning, match="of 20 simulations gave an estimate"):
        calibration = calibrate(model, simulations=20, methods=["mle"])
    assert calibration.table()["fits"].max() == (calibration.records["status"] != "undefined").sum() / 2


@pytest.mark.parametrize(
    ("mean", "sd", "departure"), [(1, 1, "too high"), (-1, 1, "too low"), (0, 0.5, "too narrow"), (0, 2, "too wide")]
)
def test_the_rank_test_says_how_a_posterior_is_wrong(mean, sd, departure):
    rng = np.random.default_rng(1)
    ranks = (rng.normal(mean, sd, (200, RANK_DRAWS)) < rng.normal(size=(200, 1))).sum(axis=1)
    p, found = _uniformity(ranks)
    assert p < 1e-6
    assert found == departure


def test_the_rank_test_keeps_its_rate_of_false_alarms():
    ranks = np.random.default_rng(1).integers(RANK_DRAWS + 1, size=(3000, SIMULATIONS))
    alarms = sum(_uniformity(row)[0] < FALSE_ALARMS for row in ranks)
    assert stats.binomtest(alarms, len(ranks), FALSE_ALARMS).pvalue > 0.001


def test_simulations_repeat_and_obey_an_ordered_transform():
    with pm.Model() as model:
        cuts = pm.Normal("cuts", [0, 1], transform=pm.distributions.transforms.ordered, initval=[0, 1])
        pm.Normal("y", cuts, 1e-6, observed=[0, 1])
    simulations = Simulations(model, 300, seed=1)
    gaps = [np.diff(simulation.truth)[0] for simulation in simulations.values()]
    assert stats.kstest(gaps, stats.truncnorm(-(0.5**0.5), np.inf, 1, 2**0.5).cdf).pvalue > 0.001
    assert simulations[7].observed["y"] == pytest.approx(simulations[7].truth, abs=1e-4)


def test_a_multilevel_model_is_rebuilt_on_the_simulated_outcomes_with_its_priors():
    model = bs.regression("y ~ (1 | g)", pd.DataFrame({"g": list("abc") * 3, "y": np.arange(9.0)}))
    simulation = Simulations(model, 1, seed=1)[0]
    other = with_observed(model, simulation.observed)
    np.testing.assert_array_equal(other.rvs_to_values[other["y"]].data, simulation.observed["y"])
    assert notes_of(other).priors == notes_of(model).priors


@pytest.mark.parametrize(
    ("unknown", "cause"),
    [(lambda: pm.Flat("mu"), "'mu' has a flat prior"), (lambda: pm.Potential("pull", pm.Normal("mu")), "'pull'")],
)
def test_a_model_that_cannot_be_simulated_is_refused(unknown, cause):
    with pm.Model() as model:
        pm.Normal("y", unknown(), observed=0.3)
    with pytest.raises(bs.InputError, match=cause):
        calibrate(model)
