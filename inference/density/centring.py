"""Group effects in coordinates that a knob turns from non-centred, at 0, to centred, at 1.

This is the partial centring of Gorinova, Moore and Hoffman (2020). The model is the same at every setting. At 1 the
coordinates are PyMC's own, and at 0 they are standardised, so that no funnel opens as the effects' scale shrinks.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.multivariate import ZeroSumNormalRV
from pymc.distributions.timeseries import RandomWalkRV
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.random.basic import LogNormalRV, MvNormalRV, NormalRV, StudentTRV

from bayescope.inference.density.graphs import numpy_function
from bayescope.inference.density.predictor import as_scalar
from bayescope.models.lineage import operation_of


class Centring(NamedTuple):
    """A variable's value, and the log density of its coordinates. Those before `first` ignore their knobs."""

    value: Variable
    log_density: Variable
    first: int = 0


def centring(
    rv: Variable,
    transform: Transform | None,
    express: Callable[[Sequence[Variable]], list[Variable]],
    x: Variable,
    knob: Variable,
) -> Centring | None:
    """None if there is no such form of this distribution. `express` is that of the `Space`."""
    form = _FORMS.get((type(rv.owner.op), transform and getattr(transform, "name", "")))
    if form is None:
        return None
    made = form(x, knob, *express(rv.owner.op.dist_params(rv.owner)))
    if made is None or transform is None:
        return made
    return made._replace(value=transform.backward(made.value, *express(rv.owner.inputs)))


def _standard_normal(z: Variable) -> Variable:
    return -0.5 * (z**2 + np.log(2 * np.pi))


def _scaled(
    x: Variable,
    knob: Variable,
    mean: Variable | float,
    scale: Variable,
    standard: Callable[[Variable], Variable] = _standard_normal,
) -> Centring:
    log_scale = pt.log(scale.astype("float64"))
    z = (x - knob * mean) * pt.exp(-knob * log_scale)
    return Centring(mean + scale * z, standard(z) - knob * log_scale)


def _student(x: Variable, knob: Variable, nu: Variable, mean: Variable, scale: Variable) -> Centring:
    return _scaled(x, knob, mean, scale, lambda z: pm.logp(pm.StudentT.dist(nu.astype("float64")), z))


def _zero_sum(x: Variable, knob: Variable, scale: Variable, _lengths: Variable) -> Centring:
    """Its transform is a rotation, behind which the coordinates are independent."""
    return _scaled(x, knob, 0.0, pt.shape_padright(scale, x.ndim - scale.ndim))


def _random_walk(x: Variable, knob: Variable, origin: Variable, step: Variable, _count: Variable) -> Centring | None:
    """One knob serves the whole walk, since neighbours that were scaled differently would no longer move together."""
    if x.ndim > 1 or not all(isinstance(part.owner.op, NormalRV) for part in (origin, step)):
        return None
    parameters = [*origin.owner.inputs[-2:], *step.owner.inputs[-2:]]
    if not all(all(part.type.broadcastable) for part in parameters):
        return None
    level, spread, drift, scale = map(as_scalar, parameters)
    path = x[0] + drift * pt.arange(1, x.shape[0])
    rest = _scaled(x[1:], knob[1:].mean(), path, scale, lambda z: _standard_normal(pt.diff(pt.concatenate([[0.0], z]))))
    first = pm.logp(pm.Normal.dist(level, spread), x[:1])
    return Centring(pt.concatenate([x[:1], rest.value]), pt.concatenate([first, rest.log_density]), 1)


def _multivariate(x: Variable, knob: Variable, mean: Variable, covariance: Variable) -> Centring | None:
    """Each term is centred given the terms before it, and alike in all groups, so that one solve serves them all."""
    if x.ndim > 2 or not all(covariance.type.broadcastable[:-2]) or not list(explicit_graph_inputs([covariance])):
        return None
    lower, share = _cholesky_factor(covariance), knob.mean(axis=0) if x.ndim == 2 else knob
    log_scales = share * pt.log(pt.diagonal(lower))
    mixing = share[:, None] * pt.tril(lower, -1) + pt.diag(pt.exp(log_scales))
    z = pt.linalg.solve_triangular(mixing, (x - share * mean).T, lower=True, b_ndim=x.ndim).T
    return Centring(mean + pt.dot(z, lower.T), _standard_normal(z) - log_scales)


def _cholesky_factor(covariance: Variable) -> Variable:
    """The factor that the user gave, if there is one: factorising its square again would fail as it turns singular."""
    square = covariance.owner.inputs[0] if covariance.ndim > 2 and covariance.owner else covariance
    if square.ndim == 2 and isinstance(operation_of(square), Dot):
        left, right = square.owner.inputs
        if right.owner and isinstance(right.owner.op, DimShuffle) and right.owner.inputs[0] is left:
            inputs, rng = list(explicit_graph_inputs([left])), np.random.default_rng(0)
            (trial,) = numpy_function(inputs, [left])(*(rng.normal(size=var.type.shape) for var in inputs))
            if len(trial) == len(trial.T) and not np.triu(trial, 1).any() and (np.diagonal(trial) > 0).all():
                return left
    return pt.linalg.cholesky(covariance[0] if covariance.ndim > 2 else covariance)


# By distribution and the name of its transform.
_FORMS: dict[tuple[type, str | None], Callable[..., Centring | None]] = {
    (NormalRV, None): _scaled,
    (LogNormalRV, "log"): _scaled,
    (StudentTRV, None): _student,
    (ZeroSumNormalRV, "zerosum"): _zero_sum,
    (RandomWalkRV, None): _random_walk,
    (MvNormalRV, None): _multivariate,
}
