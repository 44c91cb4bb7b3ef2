"""Link functions: from an outcome's mean to the linear predictor, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special


def _log1mexp(x: np.ndarray) -> np.ndarray:
    """log(1 - exp(x)) for x < 0 (Mächler, 2012)."""
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


NUMPY = SimpleNamespace(
    exp=np.exp,
    expm1=np.expm1,
    expit=special.expit,
    log_expit=special.log_expit,
    ndtr=special.ndtr,
    log_ndtr=special.log_ndtr,
    log1mexp=_log1mexp,
    where=np.where,
)
"""The functions that links are written in, for arrays. `likelihoods.GRAPH` has the same for a model's graph."""


@dataclass(frozen=True)
class Link:
    """A link.

    Attributes:
        apply: From the mean to the linear predictor, for arrays.
        inverse: Back again. It takes `NUMPY` or `likelihoods.GRAPH` first, as do the next two.
        log_p, log_q: For a link that maps onto (0, 1), the log of the inverse and of one minus it, exact in the tails.
    """

    name: str
    apply: Callable[..., Any]
    inverse: Callable[..., Any]
    log_p: Any = None
    log_q: Any = None


LINKS = {
    link.name: link
    for link in (
        Link("identity", lambda mean: mean, lambda f, eta: eta),
        Link("log", np.log, lambda f, eta: f.exp(eta)),
        Link("softmax", np.log, lambda f, eta: f.exp(eta)),  # of the odds against the reference class
        Link("inverse", lambda mean: 1 / mean, lambda f, eta: 1 / eta),
        Link(
            "logit",
            special.logit,
            lambda f, eta: f.expit(eta),
            lambda f, eta: f.log_expit(eta),
            lambda f, eta: f.log_expit(-eta),
        ),
        Link(
            "probit",
            special.ndtri,
            lambda f, eta: f.ndtr(eta),
            lambda f, eta: f.log_ndtr(eta),
            lambda f, eta: f.log_ndtr(-eta),
        ),
        Link(
            "cloglog",
            lambda mean: np.log(-np.log1p(-mean)),
            lambda f, eta: -f.expm1(-f.exp(eta)),
            lambda f, eta: f.log1mexp(-f.exp(eta)),
            lambda f, eta: -f.exp(eta),
        ),
    )
}


def log_between(f: Any, link: Link, lower: Any, upper: Any, lowest: Any, highest: Any) -> Any:
    """The log probability that the link's distribution puts between `lower` and `upper`.

    Where `lowest` or `highest` is true, that end is at infinity and its value is ignored.
    """
    below_upper = f.where(highest, 0.0, link.log_p(f, upper))
    # A finite stand-in for log 0, since infinity would make the gradient NaN.
    return below_upper + f.log1mexp(f.where(lowest, -1e300, link.log_p(f, lower) - below_upper))
