import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from cases import grouped, varying_intercepts

import bayescope as bs
from bayescope.models.roles import assign_roles

GROUP, X, Y = grouped(groups=4)


def latent(model):
    return [rv.name for rv in assign_roles(model).latent]


@pytest.mark.parametrize(("centred", "name"), [(True, "u"), (False, "z")])
def test_group_effects_are_found_in_both_forms(centred, name):
    assert latent(varying_intercepts(GROUP, X, Y, centred)) == [name]


@pytest.mark.parametrize("positive", [pt.exp, pt.softplus, pt.abs])
def test_a_scale_may_be_a_positive_function(positive):
    with pm.Model() as model:
        pm.Normal("y", (positive(pm.Normal("raw")) * pm.Normal("z", shape=4))[GROUP], 1, observed=Y)
    assert latent(model) == ["z"]


def test_effects_may_be_declared_one_by_one():
    with pm.Model() as model:
        tau = pm.HalfNormal("tau")
        effects = pt.stack([pm.Normal(name, 0, tau) for name in "abcd"])
        pm.Normal("y", effects[GROUP] + pm.Normal("slope", pm.Normal("guess")) * X, 1, observed=Y)
    assert latent(model) == list("abcd")


DESIGN = X[:, None] ** np.arange(4)
CURVES = {
    "baseline_rate": lambda b, s: s * pt.exp(DESIGN @ b),
    "free_baseline": lambda b, s: pt.log(s) * pt.exp(DESIGN @ b),
    "plateau": lambda b, s: s / (1 + pt.exp(DESIGN @ b)),
    "relative_risk": lambda b, s: s * (1 + DESIGN @ b),
    "rates_by_group": lambda b, s: s * pt.exp(-b[GROUP] * X),
    "heights_by_group": lambda b, s: b[GROUP] * pt.exp(-s * X),
    "whole_times": lambda b, s: b[GROUP] * pt.exp(-s * np.arange(len(X))),
    "broadcast": lambda b, s: (b[:, None] * pt.exp(-s * DESIGN.T)).sum(axis=0),
    "saturation": lambda b, s: b[GROUP] * X / (s + X),
    "power": lambda b, s: b[GROUP] * np.abs(X) ** s,
    "basis": lambda b, s: pt.tanh(s * DESIGN) @ b,
    "shares": lambda b, s: (s * pt.special.softmax(b, axis=-1))[GROUP],
    "divisor": lambda b, s: s / b[GROUP],
}
SQUARED_DISTANCES = np.subtract.outer(range(4), range(4)) ** 2
SCALED = {
    "by_row": lambda z, s: s * z[GROUP],
    "slope": lambda z, s: s * X * z[GROUP],
    "slope_reversed": lambda z, s: z[GROUP] * X * s,
    "precision": lambda z, s: (z / pt.sqrt(s))[GROUP],
    "sum_to_zero": lambda z, s: s * (z - z.mean())[GROUP],
    "random_walk": lambda z, s: s * pt.concatenate([[0], pt.cumsum(z)])[GROUP],
    "spline": lambda z, s: s * (DESIGN @ z),
    "spectrum": lambda z, s: DESIGN @ (z * pt.exp(-s * np.arange(4.0))),
    "process": lambda z, s: (pt.linalg.cholesky(pt.exp(-s * SQUARED_DISTANCES)) @ z)[GROUP],
    "masked": lambda z, s: s * pt.where(X > 0, z[GROUP], 0),
    "sliced_spectrum": lambda z, s: DESIGN[:, 1:] @ (z[1:] * pt.exp(-s * np.arange(3.0))),
    "item_response": lambda z, s: s * (z[GROUP] - pm.Normal("difficulty", shape=2)[GROUP % 2]),
}


@pytest.mark.parametrize("form", [*CURVES, *SCALED])
def test_only_a_scale_times_a_vector_makes_group_effects(form):
    with pm.Model() as model:
        pm.Normal("y", (CURVES | SCALED)[form](pm.Normal("v", shape=4), pm.HalfNormal("s")), 1, observed=Y)
    assert latent(model) == (["v"] if form in SCALED else [])


def test_correlated_effects_are_found_behind_their_cholesky_factor():
    with pm.Model() as model:
        factor = pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=pm.Exponential.dist(1))[0]
        effects = pt.dot(factor, pm.Normal("z", shape=(2, 4))).T
        pm.Normal("y", effects[GROUP, 0] + effects[GROUP, 1] * X, 1, observed=Y)
    assert latent(model) == ["z"]


def test_coefficients_with_a_fixed_prior_or_one_scaled_by_the_noise_are_parameters():
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma")
        mean = pm.Normal("fixed", 0, 2, shape=4) + pm.Normal("scaled", 0, sigma, shape=4)
        pm.Normal("y", mean[GROUP], sigma, observed=Y)
    assert latent(model) == []


def test_the_scale_of_a_lasso_only_shapes_the_prior():
    with pm.Model() as model:
        pm.Normal("y", pm.Laplace("w", 0, pm.HalfNormal("scale"), shape=4)[GROUP], 1, observed=Y)
    roles = assign_roles(model)
    assert (roles.latent, roles.uninformed) == ((), (model["scale"],))


@pytest.mark.parametrize("centred", [True, False])
def test_a_horseshoe_is_a_prior(centred):
    with pm.Model(coords={"term": range(4)}) as model:
        scale = pm.HalfCauchy("local", pm.HalfCauchy("overall", 1), dims="term")
        w = pm.Normal("w", 0, scale, dims="term") if centred else scale * pm.Normal("z", dims="term")
        pm.Normal("y", w[GROUP], 1, observed=Y)
    assert latent(model) == []


def test_what_is_no_model_or_has_no_unknown_is_refused():
    with pytest.raises(bs.InputError, match="ndarray"):
        assign_roles(np.zeros(3))
    with pm.Model() as model:
        pm.Normal("y", observed=Y)
    with pytest.raises(bs.InputError, match="no unknown"):
        assign_roles(model)
