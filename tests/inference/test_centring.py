"""Group effects that are written centred are the same model at any degree of centring, and open no funnel."""

import numpy as np
import pymc as pm
import pytest
from cases import compare, estimates

from bayescope.inference.density.model import Density


def cholesky(size, eta=2):
    return pm.LKJCholeskyCov("factor", n=size, eta=eta, sd_dist=pm.Exponential.dist(1))[0]


SKEW = np.array([[1, 0.5], [0.2, 1]])
EFFECTS = {
    "normal": lambda mean: pm.Normal("u", mean, pm.HalfNormal("tau"), shape=4),
    "lognormal": lambda mean: pm.LogNormal("u", mean, pm.HalfNormal("tau"), shape=4),
    "t": lambda mean: pm.StudentT("u", pm.Gamma("nu", 2, 0.1), mu=mean, sigma=pm.HalfNormal("tau"), shape=4),
    "zero_sum": lambda mean: mean + pm.ZeroSumNormal("u", pm.HalfNormal("tau", shape=(3, 1)), shape=(3, 3)),
    "zero_sum_table": lambda mean: mean + pm.ZeroSumNormal("u", pm.HalfNormal("tau"), n_zerosum_axes=2, shape=(3, 4)),
    "walk": lambda mean: pm.GaussianRandomWalk(
        "u", mean, pm.HalfNormal("tau"), init_dist=pm.Normal.dist(1, 3), shape=5
    ),
    "correlated": lambda mean: pm.MvNormal("u", mean + np.arange(3), chol=cholesky(3, 1.5), shape=(4, 3)),
    "one_vector": lambda mean: pm.MvNormal("u", mean + np.arange(2), chol=cholesky(2)),
    "covariance": lambda mean: pm.MvNormal("u", mean + np.arange(2), pm.HalfNormal("v") * SKEW @ SKEW.T, shape=(3, 2)),
}


@pytest.mark.parametrize("form", EFFECTS)
def test_the_density_is_pymcs_at_any_degree_of_centring(form):
    with pm.Model() as model:
        pm.Normal("y", (EFFECTS[form](pm.Normal("mean")) ** 2).sum(), 1, observed=[1.0, 2.0])
    density, rng = Density(model), np.random.default_rng(0)
    space, point = density.space, rng.normal(0, 0.7, density.size)
    assert space.centrable.any()

    def centred(points):
        return space.points_of(density.values(points))

    density = density.with_knobs(1.0 * space.centrable)
    assert centred(point[None])[0] == pytest.approx(point)

    density = density.with_knobs(rng.uniform(size=density.size) * space.centrable)
    steps = 1e-6 * np.eye(density.size)
    volume = np.linalg.slogdet((centred(point + steps) - centred(point - steps)) / 2e-6)[1]
    blocks = zip(space.blocks, space.split(centred(point[None])[0]), strict=True)
    plain = model.compile_logp(mode="FAST_COMPILE")({model.rvs_to_values[b.rv].name: value for b, value in blocks})
    terms = density.evaluate([*space.terms.values(), *space.log_jacobians.values()], point[None])
    assert sum(term.sum() for term in terms) == pytest.approx(plain + volume, abs=1e-6)


def test_a_cholesky_prior_stays_exact_when_one_sd_is_tiny():
    with pm.Model() as model:
        pm.Normal("y", cholesky(2).sum(), 1, observed=[1.0])
    density = Density(model)
    points = np.array([[0, 0.5 * np.exp(log), log] for log in (-20.0, -21.0)])
    (term,) = density.evaluate([density.space.terms[model["factor"]]], points)
    assert np.diff(term.ravel()) == pytest.approx(1, abs=1e-6)  # with the correlation fixed, the density is 1 / sd


@pytest.mark.parametrize("form", ["zero_sum", "walk", "correlated"])
def test_effects_that_hardly_differ_are_sampled_without_a_funnel(form):
    size, y = 20, np.random.default_rng(1).normal(size=20)
    shape = {
        "zero_sum": np.eye(size) - 1 / size,
        "walk": np.minimum.outer(range(size), range(size)),
        "correlated": np.kron(np.eye(size // 2), SKEW @ SKEW.T),
    }[form]
    with pm.Model() as model:
        tau = pm.HalfNormal("tau")
        if form == "zero_sum":
            effects = pm.ZeroSumNormal("u", tau, shape=size)
        elif form == "walk":
            effects = pm.GaussianRandomWalk("u", 0, tau, init_dist=pm.Normal.dist(0, 1), shape=size)
        else:
            effects = pm.MvNormal("u", np.zeros(2), tau**2 * SKEW @ SKEW.T, shape=(size // 2, 2)).ravel()
        pm.Normal("y", effects, 1, observed=y)
    grid = np.linspace(0, 4, 2001)
    covariances = grid[:, None, None] ** 2 * shape + np.eye(size) + (form == "walk")
    weights = np.exp(-(grid**2 + np.linalg.slogdet(covariances)[1] + np.linalg.solve(covariances, y) @ y) / 2)
    fitted = compare(model, "nuts")["nuts"]
    error = fitted.idata["convergence"]["mcse_mean"].sel(parameter="tau").item()
    assert fitted.status == "ok"
    assert estimates(fitted, "tau") == pytest.approx(np.average(grid, weights=weights), abs=4 * error)
