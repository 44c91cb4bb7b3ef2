import numpy as np
import pymc as pm
import pytest
from cases import bent_coin
from pytensor.compile import Mode

import bayescope as bs

NUMPY = Mode(linker="py", optimizer=None)


def test_find_map_of_the_variant_is_the_mle():
    flat = bs.flat_prior(bent_coin(3, 12, 30.0, 2.0))
    found = pm.find_MAP(model=flat, progressbar=False, jitter=False, return_inferencedata=True)
    assert found["posterior"]["p"].item() == pytest.approx(0.25, abs=1e-4)


def test_only_the_likelihood_is_left_whatever_the_priors():
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=3, sd_dist=pm.Exponential.dist(1, shape=2))
        cuts = pm.Normal("cuts", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        mean = cuts + pm.Dirichlet("p", [2, 5]) + pm.ZeroSumNormal("z", shape=2) + pm.Uniform("u", 1, 3)
        pm.Potential("tug", -(mean**2).sum())
        pm.MvNormal("y", mean, chol=chol, observed=[[1.0, 2], [0, 3]])
    flat = bs.flat_prior(model, potentials={"tug": "prior"})
    sizes = {"chol": 3, "cuts": 2, "p": 1, "z": 1, "u": ()}
    point = {model.rvs_to_values[model[name]].name: np.full(size, 0.3) for name, size in sizes.items()}
    likelihood = model.compile_fn(model.observedlogp, mode=NUMPY)(point)
    assert flat.compile_logp(jacobian=False, mode=NUMPY)(point) == pytest.approx(likelihood)
    assert [potential.name for potential in model.potentials] == ["tug"]
    with pytest.raises(bs.InputError, match="tug"):
        bs.flat_prior(model)


def test_a_prior_with_no_transform_keeps_its_support():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", 0, 2, default_transform=None), 1, observed=[4.0])
    assert bs.flat_prior(model).compile_logp(mode=NUMPY)({"mu": np.array(3.0)}) == -np.inf
