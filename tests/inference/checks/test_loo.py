import tracemalloc
import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from arviz_stats.base import array_stats
from cases import fit
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayescope as bs
from bayescope.inference.checks.observations import Observed
from bayescope.inference.checks.psis import leave_one_out
from bayescope.inference.checks.simulation import Conditionals
from bayescope.inference.density.model import Density


@settings(deadline=None, derandomize=True, max_examples=30)
@given(st.integers(100, 3000), st.floats(0.3, 1.5), st.floats(0.01, 5), st.integers(0, 99))
def test_smoothing_gives_the_values_of_arviz(draws, share, spread, seed):
    terms = -spread * np.random.default_rng(seed).normal(1, 1, (3, draws)) ** 2
    weights, k = array_stats.psislw(terms, r_eff=share)
    elpd, own_k, _ = leave_one_out(terms, share)
    assert own_k == pytest.approx(k, abs=1e-8)
    assert elpd == pytest.approx(special.logsumexp(weights + terms, axis=1), abs=1e-8)


def test_constant_impossible_and_hopeless_rows():
    terms = np.random.default_rng(0).normal(size=(3, 1000))
    terms[0], terms[1, 5], terms[2] = -1.5, -np.inf, 1e4 * terms[2]
    with np.errstate(all="ignore"):
        elpd, k, _ = leave_one_out(terms, 1)
    assert elpd[:2] == pytest.approx([-1.5, -np.inf])
    np.testing.assert_equal(k, [np.nan, np.inf, np.inf])


def test_it_agrees_with_arviz_and_stays_quiet(study, study_fit):
    idata = study_fit["nuts"].idata.copy()
    at = {name: idata.posterior[name].values for name in ("Intercept", "beta", "sigma")}
    terms = stats.norm.logpdf(
        study.y, at["Intercept"][..., None] + at["beta"] @ study[["x", "z"]].T.values, at["sigma"][..., None]
    )
    idata["log_likelihood"] = az.from_dict({"log_likelihood": {"y": terms}})["log_likelihood"]
    theirs, ours = az.loo(idata, pointwise=True), bs.loo(study_fit)
    assert isinstance(ours, type(theirs))
    assert [ours.elpd, ours.se, ours.p] == pytest.approx([theirs.elpd, theirs.se, theirs.p], abs=1e-8)
    assert ours.pareto_k.values == pytest.approx(theirs.pareto_k.values, abs=1e-8)
    assert not ours.warning
    assert not ours.findings


def test_an_outlier_is_named_by_its_line_in_the_file(study, tmp_path):
    table = study.head(40).copy()
    table.iloc[2, 0], table.iloc[10, 2] = np.nan, 90
    table.to_csv(tmp_path / "study.csv", index=False)
    found = bs.loo(bs.fit(bs.regression("y ~ x + z", tmp_path / "study.csv"), "nuts", seed=1))
    assert found.warning
    assert found.pareto_k.idxmax() == 12
    assert "row 12 " in str(found)


def test_several_variables_with_missing_multivariate_and_constant_rows():
    rng = np.random.default_rng(0)
    x, y, pairs = rng.normal(size=400), rng.normal(size=400), rng.normal(size=(30, 2))
    y[[3, 7]], pairs[4], covariance = np.nan, np.nan, np.array([[1, 0.3], [0.3, 2]])
    with warnings.catch_warnings(action="ignore"), pm.Model(coords={"day": range(1000, 1400)}) as model:
        mean = pm.Normal("mean", 0, 2)
        pm.Normal("y", mean * x, observed=y, dims="day")
        pm.MvNormal("pair", pt.stack([mean, mean]), covariance, observed=pairs)
        pm.Normal("constant", observed=[0.0])
    fit = bs.fit(model, "nuts", seed=1)
    found = bs.loo(fit)
    elpd = found.elpd_i.to_dataframe().set_index("observed", append=True).swaplevel().sort_index()["elpd_i"]
    assert found.n_data_points == 398 + 29 + 1
    assert list(elpd["y"].index) == [day for day in range(1000, 1400) if day not in (1003, 1007)]
    assert elpd["constant"].item() == pytest.approx(stats.norm.logpdf(0))
    # One row in hundreds barely moves the posterior.
    estimate = fit.table().loc["mean", "estimate"]
    assert elpd["y"][1008] == pytest.approx(stats.norm.logpdf(y[8], estimate * x[8]), abs=0.03)
    assert elpd["pair"][5] == pytest.approx(
        stats.multivariate_normal([estimate] * 2, covariance).logpdf(pairs[5]), abs=0.03
    )
    assert [panel.title for panel in bs.predictive_checks(fit).posterior.panels] == [
        "y",
        "pair[0]",
        "pair[1]",
        "constant",
    ]


def test_many_rows_are_subsampled_in_little_memory_with_the_stated_error(conjugate, design):
    x, y = design(30_000)
    y[12_345] = 25
    fit = bs.fit(conjugate(x, y), "nuts", seed=1)
    tracemalloc.start()
    sampled = bs.loo(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000 * 4000 * 8 / 4
    assert 12_345 in sampled.loo_subsample_observations
    assert [finding.code for finding in sampled.findings] == ["loo_subsampled"]
    whole = bs.loo(fit, subsample=False)
    assert 0 < sampled.subsampling_se < 0.1
    assert sampled.elpd == pytest.approx(whole.elpd, abs=4 * sampled.subsampling_se)
    assert sampled.se == pytest.approx(whole.se, rel=1e-3)


ROWS = 320
X, CLASSES = np.random.default_rng(0).normal(size=ROWS), np.arange(ROWS) % 3


@pytest.mark.parametrize(
    ("outcome", "separable"),
    [
        (lambda b: pm.Normal("y", b[0] * (pm.Data("x", X) - pt.mean(X)), observed=X**2), True),
        (lambda b: pm.Poisson("y", pt.exp(b[CLASSES]), observed=CLASSES), True),
        (lambda b: pm.Categorical("y", logit_p=X[:, None] * b, observed=CLASSES), True),
        (lambda b: pm.Censored("y", pm.Normal.dist(b[0] * X), -1, None, observed=X.clip(-1)), True),
        (lambda b: pm.Normal("y", pt.cumsum(b[0] * X), observed=X), False),
        (lambda b: pm.Normal("y", pt.exp(b[0] * X) / pt.exp(b[0] * X).sum(), observed=X), False),
        (lambda b: pm.Normal("y", pm.Normal("own", b[0], shape=ROWS), observed=X), False),
    ],
)
def test_some_rows_alone_have_the_terms_that_they_have_in_the_whole(outcome, separable):
    with pm.Model() as model:
        outcome(pm.Normal("b", shape=3))
    density, rng = Density(model), np.random.default_rng(1)
    points, cells = rng.normal(0, 0.3, (4, density.size)), np.array([5, 17, 300])
    observed = Observed(Conditionals(density), model["y"], values := density.values(points))
    (whole,) = density.evaluate([density.space.terms[model["y"]]], points)
    assert observed.separable == separable
    assert observed.log_likelihood(values)(cells) == pytest.approx(whole[:, cells])
    assert observed.simulate(values, cells, rng).shape == (4, 3)


@pytest.mark.parametrize(
    ("outcome", "mean"),
    [
        (lambda b: pm.Censored.dist(pm.Normal.dist(b), 0, None), stats.norm.pdf(0)),
        (lambda b: pm.Truncated.dist(pm.Exponential.dist(1 + b), lower=1), 2),
        (lambda b: pm.NormalMixture.dist([0.3, 0.7], pt.stack([b, b + 4], -1), 1), 2.8),
        (lambda b: pm.Categorical.dist(np.array([0.2, 0.3, 0.5]) + b[:, None]), 1.3),
    ],
)
def test_simulations_are_independent_draws_of_the_distribution(outcome, mean):
    with pm.Model() as model:
        model.register_rv(outcome(pm.Normal("b") * X), "y", observed=np.full(ROWS, 2))
    draws = {"b": np.zeros(400)}
    observed = Observed(Conditionals(Density(model)), model["y"], draws)
    simulated = observed.simulate(draws, np.arange(5), np.random.default_rng(0))
    assert simulated.mean() == pytest.approx(mean, abs=4 * simulated.std() / np.sqrt(simulated.size))
    assert simulated.std(axis=0).min() > 0.5 * simulated.std()


def terms_of(model, **values):
    draws = {name: np.array([value]) for name, value in values.items()}
    observed = Observed(Conditionals(Density(model)), model["y"], draws)
    return observed.log_likelihood(draws)(observed.cells)[0]


def test_a_sure_and_wrong_prediction_keeps_a_finite_term():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") * np.array([60, -60]), observed=[0, 1])
    assert terms_of(model, b=1.0) == pytest.approx([-60, -60])


def test_each_value_of_a_gaussian_process_is_scored_given_the_others():
    covariance, y = 0.6 ** np.abs(np.subtract.outer(range(4), range(4))), np.array([0.3, -1, 0.2, 2])
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(4), pm.HalfNormal("v") * covariance, observed=y)
    whole = stats.multivariate_normal(cov=2 * covariance).logpdf(y)
    rest = [
        stats.multivariate_normal(cov=2 * covariance[keep][:, keep]).logpdf(y[keep]) for keep in ~np.eye(4, dtype=bool)
    ]
    assert terms_of(model, v=2.0) == pytest.approx(whole - np.array(rest))


def test_a_support_that_moves_is_flagged():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.HalfNormal("top", 20), observed=[1.5, 7.25, 3.0, 4.2])
    assert "moving_support" in [finding.code for finding in bs.loo(fit(model, "nuts")).findings]
