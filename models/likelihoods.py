"""PyMC distributions for outcomes that are classes. PyMC's own take logs of probabilities, which fail in the tails."""

from types import SimpleNamespace
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import normal_lcdf
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import uniform
from pytensor.tensor.random.utils import normalize_size_param

from bayescope.models.links import LINKS, log_between

GRAPH = SimpleNamespace(
    exp=pt.exp,
    expm1=pt.expm1,
    expit=pt.sigmoid,
    log_expit=lambda x: -pt.softplus(-x),
    ndtr=pm.math.invprobit,
    log_ndtr=lambda x: normal_lcdf(0.0, 1.0, x),
    log1mexp=pt.log1mexp,
    where=pt.switch,
)
"""`links.NUMPY`, for a model's graph."""


class _ClassRV(SymbolicRandomVariable):
    """One class per row, drawn by inverting the cumulative probabilities of all classes but the last."""

    @classmethod
    def rv_op(cls, *parameters: TensorVariable, size: Any = None, rng: Any = None) -> TensorVariable:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        below = cls.cumulative(*parameters)
        shape = parameters[0].shape[: below.ndim - 1] if rv_size_is_none(size) else size
        next_rng, chance = uniform(size=shape, rng=rng, return_next_rng=True)
        draws = (chance[..., None] > below).sum(axis=-1)
        return cls(inputs=[rng, size, *parameters], outputs=[next_rng, draws])(rng, size, *parameters)


class SoftmaxRV(_ClassRV):
    name = "categorical"
    extended_signature = "[rng],[size],(k)->[rng],()"
    _print_name = ("Categorical", "\\operatorname{Categorical}")

    @classmethod
    def cumulative(cls, logits: TensorVariable) -> TensorVariable:
        return pt.special.softmax(logits, axis=-1).cumsum(axis=-1)[..., :-1]


class CumulativeRV(_ClassRV):
    name = "cumulative"
    extended_signature = "[rng],[size],(),(k)->[rng],()"
    _print_name = ("Cumulative", "\\operatorname{Cumulative}")
    link = "logit"

    @classmethod
    def cumulative(cls, eta: TensorVariable, thresholds: TensorVariable) -> TensorVariable:
        return LINKS[cls.link].inverse(GRAPH, thresholds - eta[..., None])


class ProbitCumulativeRV(CumulativeRV):
    link = "probit"


class CloglogCumulativeRV(CumulativeRV):
    link = "cloglog"


@_logprob.register(SoftmaxRV)
def _softmax_logp(op: SoftmaxRV, values: Any, rng: Any, size: Any, logits: TensorVariable, **_: Any) -> TensorVariable:
    chosen = pt.eq(values[0][..., None], pt.arange(logits.shape[-1]))
    return (chosen * logits).sum(axis=-1) - pt.logsumexp(logits, axis=-1)


@_logprob.register(CumulativeRV)
def _cumulative_logp(op: CumulativeRV, values: Any, rng: Any, size: Any, *parameters: Any, **_: Any) -> TensorVariable:
    (y,), (eta, thresholds) = values, parameters
    thresholds = thresholds.flatten()
    last = thresholds.shape[0]
    lower, upper = thresholds[pt.maximum(y - 1, 0)] - eta, thresholds[pt.minimum(y, last - 1)] - eta
    return log_between(GRAPH, LINKS[op.link], lower, upper, pt.eq(y, 0), pt.eq(y, last))


class Softmax(Discrete):
    """Classes with probabilities `softmax(logits)`, for logits of shape (rows, classes)."""

    rv_type, rv_op = SoftmaxRV, SoftmaxRV.rv_op

    @classmethod
    def dist(cls, logits: TensorVariable, **options: Any) -> TensorVariable:
        return super().dist([logits], **options)


class Cumulative(Discrete):
    """Ordered classes, with P(y <= k) the inverse link of `thresholds[k] - eta` (McCullagh, 1980)."""

    rv_type = CumulativeRV

    @classmethod
    def dist(cls, eta: TensorVariable, thresholds: TensorVariable, link: str, **options: Any) -> TensorVariable:
        return super().dist([eta, thresholds, link], **options)

    @classmethod
    def _by_link(cls, eta: TensorVariable, thresholds: TensorVariable, link: str, **options: Any) -> TensorVariable:
        (kind,) = (kind for kind in (CumulativeRV, *CumulativeRV.__subclasses__()) if kind.link == link)
        return kind.rv_op(eta, thresholds, **options)

    rv_op = _by_link
