"""Every cheap form of a likelihood against PyMC's own terms, evaluated by NumPy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytensor.graph.traversal import graph_inputs
from scipy.special import expit, log_expit

from bayescope.inference.density.cheap_rows import summed_log_likelihood
from bayescope.inference.density.model import MLE, Density
from bayescope.inference.density.native import HEAD
from bayescope.inference.density.predictor import Predictors


def table(rows, seed=0, repeated=False):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 3, (rows, 2)).astype(float) if repeated else rng.normal(size=(rows, 2))
    return x, rng.integers(0, 5, rows), rng.integers(0, 3, rows), rng


def multilevel(family, rows, repeated):
    x, g, h, rng = table(rows, repeated=repeated)
    with pm.Model() as model:
        b, u, v = pm.Normal("b", shape=3), pm.Normal("u", shape=(5, 2)), pm.Normal("v", shape=3)
        eta = pm.Deterministic("eta", b[0] + x @ b[1:] + u[g, 0] - u[g, 1] * x[:, 0] + v[h] / 2 + 0.1 * x[:, 1])
        if family == "gaussian":
            pm.Normal("y", eta, pm.HalfNormal("sd"), observed=rng.normal(size=rows))
        elif family == "binomial":
            pm.Binomial("y", n=3 + h, logit_p=eta, observed=rng.integers(0, 4, rows))
        elif family == "t":
            pm.StudentT("y", pm.HalfNormal("nu"), mu=eta, sigma=pm.HalfNormal("sd"), observed=rng.integers(0, 2, rows))
        elif family == "negativebinomial":
            pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=pm.HalfNormal("alpha"), observed=rng.poisson(0.5, rows))
        else:
            pm.Poisson("y", pt.exp(eta), observed=rng.poisson(3, rows))
    return model


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "t", "negativebinomial"])
@pytest.mark.parametrize(("rows", "repeated"), [(40, False), (1300, False), (1300, True)])
def test_value_and_gradient_equal_the_plain_ones(family, rows, repeated):
    density = Density(multilevel(family, rows, repeated))
    point, direction = np.random.default_rng(1).normal(size=(2, density.size))
    points = point + np.outer([0, 1e-5, -1e-5], direction)
    plain = density.evaluate([density.space.terms[density.roles.observed[0]]], points)[0].sum(axis=1)
    values, gradients = density.target(MLE)(points)
    assert values == pytest.approx(plain, rel=1e-12)
    assert gradients[0] @ direction == pytest.approx((plain[1] - plain[2]) / 2e-5, rel=1e-6)


def test_cost_does_not_grow_with_the_rows_and_code_is_reused():
    for family, repeated in [("gaussian", False), ("binomial", True)]:
        small, tall = (Density(multilevel(family, rows, repeated)).kernel for rows in (3000, 30000))
        assert tall.work == small.work
        assert tall.address == small.address


@pytest.mark.parametrize("family", ["t", "negativebinomial"])
def test_a_shape_parameter_leads_smoothly_to_the_limiting_model(family):
    density = Density(multilevel(family, 40, False))
    shape = density.space.mask([density.model["nu" if family == "t" else "alpha"]])
    points = np.outer([4, 5.2, 5.4, 6.5, 9, 14, 16, 18, 20, 60], shape)
    plain = density.evaluate([density.space.terms[density.roles.observed[0]]], points[:5])[0].sum(axis=1)
    values, gradients = density.target(MLE)(points)
    assert values[:5] == pytest.approx(plain, rel=1e-10)
    # What is left to gain falls as 1 / shape, so it equals the slope in the shape's logarithm.
    assert values[-1] - values[5:-1] == pytest.approx(gradients[5:-1, shape].ravel(), rel=1e-3)


@pytest.mark.parametrize("running", [False, True])
def test_repeated_rows_are_merged_unless_their_order_matters(running):
    x, y = np.tile([0.001, 0.002, 0.004], 200), np.tile([1.0, 2.0], 300)
    with pm.Model() as model:
        rate = pm.HalfNormal("rate") * x
        pm.Exponential("y", pt.cumsum(rate) if running else rate, observed=y)
    density = Density(model)
    summed = summed_log_likelihood(model["y"], density.space)
    got, plain = density.evaluate([summed, density.space.terms[model["y"]]], np.array([[0.7]]))
    assert got == pytest.approx(plain.sum())
    assert max(np.size(getattr(var, "data", 0)) for var in graph_inputs([summed])) == (600 if running else 6)


@pytest.fixture(scope="module")
def two_rows():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("a") * np.array([1.0, -1.0]), observed=[1, 0])
    return Density(model).target(MLE)


@settings(derandomize=True, deadline=None)
@given(st.floats(-700, 700) | st.floats(-3, 3))
def test_bernoulli_keeps_its_relative_accuracy_at_any_logit(two_rows, logit):
    out = two_rows.outputs(np.array([[logit]]))[0]
    assert out[0] == pytest.approx(2 * log_expit(logit), rel=1e-14, abs=0)
    assert out[HEAD] == pytest.approx(2 * expit(-logit), rel=1e-14, abs=0)


def test_logits_past_the_range_of_exp_stay_finite(two_rows):
    values, gradients = two_rows(np.array([[1e6], [-1e6]]))
    assert values == pytest.approx([0, -2e6])
    assert gradients[:, 0] == pytest.approx([0, 2])


def test_what_is_not_linear_is_not_taken_for_it():
    b, x, g = pt.vector(shape=(2,)), np.arange(4.0), np.array([0, 1, 1, 0])
    reader = Predictors([b], 4)
    for curve in (pt.exp(b[0] * x), b[g] * b[g], x / (b[0] + x), b[0] + pt.sin(b[1] * x)):
        assert reader.terms(curve) is None
