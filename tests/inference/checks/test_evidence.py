import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bayescope as bs
from bayescope.inference.checks import evidence
from bayescope.inference.checks.priors import PriorDraws
from bayescope.inference.checks.simulation import Conditionals
from bayescope.inference.density.model import Density
from bayescope.models.notes import notes_of

TRANSFORMS = pm.distributions.transforms


def assert_evidence(model, exact):
    found = bs.evidence(bs.fit(model, "nuts", seed=1))
    assert found.error < 0.02
    assert found.log_evidence == pytest.approx(exact, abs=4 * found.error + 1e-4)
    assert not found.findings


def log_integral(log_density, *axes):
    logs = np.vectorize(log_density)(*np.meshgrid(*axes, indexing="ij"))
    return special.logsumexp(logs) + sum(np.log(axis[1] - axis[0]) for axis in axes)


def stated(model, name):
    """The arguments of a prior as the user is told them."""
    text = notes_of(model).priors[name].partition("(")[2].partition(")")[0]
    return [float(part.partition("=")[2]) for part in text.split(",")]


def test_a_truncated_prior():
    prior = stats.truncnorm(-5, 5, 0.5, 0.1)
    exact = np.log(integrate.quad(lambda p: stats.binom.pmf(7, 10, p) * prior.pdf(p), 0, 1)[0])
    assert_evidence(bs.models.coin(7, 10), exact)


@pytest.mark.parametrize("columns", [3, 150])
def test_a_conjugate_regression(conjugate, design, columns):
    x, y = design(200, columns)
    exact = stats.multivariate_normal(0.3 * x.sum(axis=1), 9 * x @ x.T + 4 * np.eye(200)).logpdf(y)
    assert_evidence(conjugate(x, y), exact)


def test_simplex_bounded_correlation_and_angle_priors_and_a_likelihood_potential():
    counts, weights = np.array([0, 3, 9]), np.array([0.7, 2, 1.5])
    with pm.Model() as model:
        pm.Multinomial("counts", 12, pm.Dirichlet("p", weights), observed=counts)
        pm.Potential("more", pm.logp(pm.Binomial.dist(5, pm.Uniform("q")), 5))
        pm.LKJCorr("unused", n=3, eta=2.0)
        pm.VonMises("angle", 3.0, 2.0)
    fit = bs.fit(model, "nuts", seed=1, potentials={"more": "likelihood"})
    found = bs.evidence(fit)
    exact = stats.dirichlet_multinomial(weights, 12).logpmf(counts) - np.log(6)
    assert found.error < 0.02
    assert found.log_evidence == pytest.approx(exact, abs=4 * found.error)


def test_a_multilevel_formula_has_the_evidence_of_the_priors_that_it_states():
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(8), 5), rng.normal(50, 10, 40)
    y = 0.1 * x + rng.normal(size=8)[g] + rng.normal(size=40)
    priors = {"Intercept": "Normal(1, 4)", "x": "Normal(0, 0.3)"}
    model = bs.regression("y ~ x + (1 | g)", pd.DataFrame({"y": y, "x": x, "g": g}), priors=priors)
    (rate,), (scale,) = stated(model, "sigma"), stated(model, "sd[Intercept|g]")

    def log_joint(sigma, sd):
        covariance = 16 + 0.09 * np.outer(x, x) + sd**2 * (g[:, None] == g) + sigma**2 * np.eye(40)
        squares = (y - 1) @ np.linalg.solve(covariance, y - 1)
        prior = np.log(rate) - rate * sigma + np.log(2 / np.pi) / 2 - np.log(scale) - (sd / scale) ** 2 / 2
        return prior - (squares + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2

    assert_evidence(model, log_integral(log_joint, np.arange(0.3, 2.5, 0.03), np.arange(0.04, 8, 0.08)))


def test_a_discrete_unknown_is_summed_over():
    with pm.Model() as model:
        pm.Binomial("y", pm.DiscreteUniform("n", 4, 12), 0.4, observed=[3, 4])
    exact = np.log(stats.binom.pmf([[3], [4]], np.arange(4, 13), 0.4).prod(axis=0).mean())
    found = bs.evidence(bs.fit(model, "nuts", seed=1, draws=2000))
    assert found.log_evidence == pytest.approx(exact, abs=4 * found.error)
    assert found.error < 0.02


@pytest.mark.parametrize(
    ("prior", "fault"),
    [
        (lambda: pm.Flat("a"), "improper"),
        (lambda: pm.HalfFlat("a"), "improper"),
        (lambda: pm.GaussianRandomWalk("a", init_dist=pm.Flat.dist(), shape=3), "improper"),
        (lambda: pm.Normal("a", shape=3, transform=TRANSFORMS.ordered, initval=[-1, 0, 1]), "not normalised"),
        (lambda: pm.Normal("a", transform=TRANSFORMS.Interval(-1, 1)), "not normalised"),
        (lambda: pm.CustomDist("a", logp=lambda value: -(value**2)), "not normalised"),
        (lambda: pm.Potential("a", -(pm.Normal("b") ** 2)), "not normalised"),
        (lambda: pm.HalfNormal("a", default_transform=TRANSFORMS.log_exp_m1), None),
        (lambda: pm.Uniform("a", 0, pm.Exponential("b", 1)), None),
        (lambda: pm.ZeroSumNormal("a", shape=3), None),
    ],
)
def test_which_priors_are_refused(prior, fault):
    with pm.Model() as model:
        prior()
        pm.Normal("y", pm.Normal("mean"), observed=[0.5])
    objection = PriorDraws(Conditionals(Density(model)), 500, np.random.default_rng(0)).objection()
    assert objection.startswith("'a'") == bool(objection) == bool(fault)
    assert (fault or "") in objection


def test_a_flat_prior_is_refused_by_name_and_its_prior_check_is_skipped(study):
    result = bs.compare(bs.regression("y ~ x + z", study, priors="flat"), ["nuts"], seed=1)
    with pytest.raises(bs.InputError, match="'beta' has a flat prior"):
        bs.evidence(result)
    checks = bs.predictive_checks(result)
    assert "flat prior" in checks.prior.reason
    assert checks.posterior.panels


def test_it_needs_nuts():
    with pytest.raises(bs.InputError, match='Add "nuts"'):
        bs.evidence(bs.fit(bs.models.coin(7, 10), "advi", seed=1))


def test_the_stated_error_is_the_real_one():
    rng, target = np.random.default_rng(0), stats.gamma(2)

    def log_density(points):
        return (target.logpdf(np.exp(points)) + points).sum(axis=1)

    runs = [evidence._estimate(log_density, None, np.log(target.rvs((4, 250, 5), rng)), 500, rng) for _ in range(100)]
    estimates, errors = np.transpose(runs)
    assert np.sqrt(np.mean((estimates / errors) ** 2)) == pytest.approx(1, abs=0.25)


def test_a_posterior_against_a_wall():
    """Its log density is nearly straight, which a Gaussian far away matches in shape and not in mass."""
    rng, target = np.random.default_rng(0), stats.truncnorm(6, np.inf)
    estimate, error = evidence._estimate(
        lambda points: target.logpdf(points[:, 0]),
        lambda points: (None, -points),
        target.rvs((4, 1000, 1), rng),
        4000,
        rng,
    )
    assert error < 0.02
    assert estimate == pytest.approx(0, abs=4 * error)


def test_a_large_error_is_reported_and_a_hopeless_one_refused():
    assert [finding.code for finding in evidence._findings(0.2)] == ["evidence_imprecise"]
    rng = np.random.default_rng(0)
    _, error = evidence._bridge(rng.normal(200, 20, (4, 250)), rng.normal(-200, 20, 1000))
    with pytest.raises(bs.InputError, match="overlap"):
        list(evidence._findings(error))
