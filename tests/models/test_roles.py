import numpy as np
import pymc as pm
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


def test_a_scale_may_be_an_exponential():
    with pm.Model() as model:
        pm.Normal("y", (pm.math.exp(pm.Normal("log_sd")) * pm.Normal("z", shape=4))[GROUP], 1, observed=Y)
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
