import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayescope as bs
from bayescope.inference.checks import panels
from bayescope.inference.checks.assessment import assess
from bayescope.inference.checks.records import Skipped
from bayescope.inference.density.model import model_fingerprint


def checked(y, x, family):
    model = bs.regression("y ~ x", pd.DataFrame({"y": y, "x": x}), family=family)
    return bs.predictive_checks(bs.fit(model, "nuts", seed=1))


def test_a_right_model_stays_quiet(study_fit):
    checks = bs.predictive_checks(study_fit)
    assert not checks.findings
    (panel,) = checks.posterior.panels
    assert panel.kind == "density"
    assert np.trapezoid(panel.table["observed"], panel.table.index) == pytest.approx(1, abs=0.02)


def test_skewed_noise_is_a_misfit(study):
    table = study.assign(y=np.random.default_rng(0).exponential(size=400))
    (finding,) = bs.predictive_checks(bs.fit(bs.regression("y ~ x + z", table), "nuts", seed=1)).posterior.findings
    assert finding.code == "predictive_misfit"
    assert "skewness" in finding.message


def test_a_prior_in_the_wrong_units_excludes_the_data(conjugate, design):
    x, y = design(100)
    prior = bs.predictive_checks(bs.fit(conjugate(x, y + 500), "map", seed=1)).prior
    assert [finding.code for finding in prior.findings] == ["prior_excludes_data"]
    exact = stats.norm(0.3 * x.mean(axis=0).sum(), np.sqrt(9 * np.sum(x.mean(axis=0) ** 2) + 4 / 100))
    ends = prior.statistics.loc[("y", "mean"), ["lower", "upper"]].to_numpy(float)
    assert exact.cdf(ends) == pytest.approx([0.025, 0.975], abs=4 * np.sqrt(0.025 / 500))


@pytest.mark.parametrize("extra_zeros", [0, 0.25])
def test_counts(extra_zeros):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = rng.poisson(np.exp(1.3 + 0.3 * x)) * (rng.random(400) >= extra_zeros)
    check = checked(y, x, "poisson").posterior
    (panel,) = check.panels
    assert panel.table["observed"][["0", "1"]].tolist() == [np.mean(y == 0), np.mean(y == 1)]
    assert panel.table["observed"].sum() == pytest.approx(1)
    assert ["share of zeros" in finding.message for finding in check.findings] == [True] * bool(extra_zeros)


def test_data_equal_to_nearly_every_simulation_are_not_a_misfit():
    simulated = np.zeros((500, 30))
    simulated[0] = 1
    for values in panels.counts("y", np.zeros(30), simulated)[1].values():
        assert values[0] == np.median(values[1:])


@pytest.mark.parametrize("bend", [0, 1])
def test_calibration(bend):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    check = checked(
        np.where(rng.random(600) < special.expit(x + bend * (x**2 - 1)), "yes", "no"), x, "bernoulli"
    ).posterior
    assert [(panel.kind, panel.title) for panel in check.panels] == [("frequency", "y"), ("calibration", "y = yes")]
    assert ["calibration" in finding.message for finding in check.findings] == [True] * bend


def test_prior_curves_are_in_the_users_units(study, study_fit):
    curves = assess(study_fit).prior_curves
    slope, intercept = curves["beta[x]"], curves["Intercept"]
    sds = 2.5 * study.y.std(ddof=0) / study[["x", "z"]].std(ddof=0)
    assert (slope.kind, intercept.kind) == ("exact", "simulated")
    assert slope.density == pytest.approx(stats.norm.pdf(slope.value, 0, sds["x"]))
    spread = np.hypot(2.5 * study.y.std(ddof=0), np.linalg.norm(sds * study[["x", "z"]].mean()))
    assert intercept.density == pytest.approx(stats.norm.pdf(intercept.value, study.y.mean(), spread), rel=0.15)


def test_checks_repeat_with_the_seed_and_leave_the_model_alone():
    model = bs.models.coin(7, 10)
    before = model_fingerprint(model)
    first, second = (assess(bs.compare(model, seed=1)) for _ in range(2))
    assert first.evidence == second.evidence
    assert first.prior_predictive.statistics.equals(second.prior_predictive.statistics)
    assert first.posterior_predictive.panels[0].kind == "intervals"
    assert model_fingerprint(model) == before


def test_a_check_that_breaks_is_skipped_and_the_others_run(monkeypatch):
    monkeypatch.setattr("bayescope.inference.checks.loo.loo", lambda *_: 1 / 0)
    assessment = assess(bs.compare(bs.models.coin(7, 10), seed=1))
    assert "ZeroDivisionError" in assessment.loo.reason
    assert not isinstance(assessment.evidence, Skipped)
