"""What a family of outcomes can do: join a PyMC model, and give means, draws and densities in NumPy.

PyMC and SciPy's distributions are imported on first use, so that bad input is refused without waiting for them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from bayescope.models.errors import InputError
from bayescope.models.links import LINKS, NUMPY, Link, log_between
from bayescope.models.priors import Prior

_LARGEST_MEAN_COUNT = 1e15  # NumPy cannot draw counts near the largest integer

Extras = Mapping[str, Any]
"""What a distribution needs besides the linear predictor: `sigma` and the like, the trials `n`, or the `threshold`s."""


@dataclass(frozen=True)
class Support:
    """The values that an outcome can take, and the range of its mean: "real", "positive" or "unit"."""

    words: str
    holds: Callable[[np.ndarray], np.ndarray]
    mean: str
    discrete: bool = False


REALS = Support("numbers", np.isfinite, "real")
POSITIVES = Support("numbers above 0", lambda y: y > 0, "positive")
WAITS = Support("numbers from 0 up", lambda y: y >= 0, "positive")
FRACTIONS = Support("numbers strictly between 0 and 1", lambda y: (y > 0) & (y < 1), "unit")
COUNTS = Support("whole numbers from 0 up", lambda y: (y >= 0) & (y < 2**53) & (y == np.round(y)), "positive", True)
LEVELS = Support("levels", np.isfinite, "unit", True)


@dataclass(frozen=True)
class Family:
    """A distribution of an outcome around `mu`, the inverse link of the linear predictor `eta`.

    Attributes:
        links: The links that it allows, the default first.
        in_pymc: From `pymc`, `mu` and the extras, the distribution's class and its arguments.
        in_scipy: From `scipy.stats`, `mu` and the extras, the frozen distribution.
        extras: For each further parameter, all of which are positive, its default prior given the outcomes.
        mu_name: What `mu` is called in the distribution of one column.
        derived: From `mu` and the extras, the other parameters by which that distribution is known.
        expected: From `mu` and the extras, the outcome's mean, if that is not `mu`.
        measured: The function of the outcome that `mu` is the centre of.
        moved: If `mu` only shifts or scales the distribution: from `mu` and a `standard` outcome, the outcome.
    """

    name: str
    links: tuple[str, ...]
    support: Support
    in_pymc: Any = None
    in_scipy: Any = None
    extras: Mapping[str, Callable[[np.ndarray], Prior]] = field(default_factory=dict)
    mu_name: str = "mean"
    derived: Callable[..., dict[str, Any]] = lambda mu, **extras: {}
    expected: Callable[..., Any] | None = None
    measured: Callable[[np.ndarray], np.ndarray] = lambda y: y
    moved: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def link(self, name: str | None) -> Link:
        if name is not None and name not in self.links:
            raise InputError(f"The {self.name} family has no link {name!r}. Choose from: {', '.join(self.links)}.")
        return LINKS[name or self.links[0]]

    def likelihood(self, eta: Any, link: Link, extras: Extras) -> tuple[Any, dict[str, Any]]:
        """The PyMC distribution of the outcomes, and its arguments."""
        import pymc as pm

        from bayescope.models.likelihoods import GRAPH

        return self.in_pymc(pm, link.inverse(GRAPH, eta), **extras)

    def mean(self, eta: np.ndarray, link: Link, extras: Extras) -> np.ndarray:
        mu = link.inverse(NUMPY, eta)
        return self.expected(mu, **extras) if self.expected else mu

    def distribution(self, eta: np.ndarray, link: Link, extras: Extras) -> Any:
        from scipy import stats

        return self.in_scipy(stats, link.inverse(NUMPY, eta), **extras)

    def draw(self, eta: np.ndarray, link: Link, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        """An outcome for each `eta`, or NaN where the parameters are out of range, as an identity link allows."""
        frozen = self.distribution(eta, link, extras)
        valid = np.broadcast_to(~np.isnan(frozen.support()[0]), eta.shape)
        if self.support.discrete:
            valid = valid & (link.inverse(NUMPY, eta) < _LARGEST_MEAN_COUNT)
        if valid.all():
            return frozen.rvs(eta.shape, rng)
        kept = {name: np.broadcast_to(value, eta.shape)[valid] for name, value in extras.items()}
        outcomes = np.full(eta.shape, np.nan)
        outcomes[valid] = self.distribution(eta[valid], link, kept).rvs(valid.sum(), rng)
        return outcomes

    def standard(self, shares: np.ndarray, extras: Extras) -> np.ndarray:
        """Quantiles of the outcome at `mu` = 0, or at 1 if `mu` is a scale."""
        return self.distribution(np.array(float(self.support.mean != "real")), LINKS["identity"], extras).ppf(shares)

    def log_density(self, y: np.ndarray, eta: np.ndarray, link: Link, extras: Extras) -> np.ndarray:
        frozen = self.distribution(eta, link, extras)
        return frozen.logpmf(y) if self.support.discrete else frozen.logpdf(y)


class Binary(Family):
    """Successes in one trial, or in `n`. Its mean is the probability of success."""

    def likelihood(self, eta: Any, link: Link, extras: Extras) -> tuple[Any, dict[str, Any]]:
        from bayescope.models.likelihoods import GRAPH

        kind, arguments = super().likelihood(eta, link, extras)
        if link.log_p:  # as log odds, no probability rounds to 0 or 1
            del arguments["p"]
            arguments["logit_p"] = eta if link.name == "logit" else link.log_p(GRAPH, eta) - link.log_q(GRAPH, eta)
        return kind, arguments

    def log_density(self, y: np.ndarray, eta: np.ndarray, link: Link, extras: Extras) -> np.ndarray:
        if not link.log_p:
            return super().log_density(y, eta, link, extras)
        failures = extras.get("n", 1) - y
        ways = -np.log1p(y + failures) - special.betaln(y + 1, failures + 1)
        return ways + y * link.log_p(NUMPY, eta) + failures * link.log_q(NUMPY, eta)


class Classes(Family):
    """One of several classes. `eta` has a last axis of logits, and the mean a last axis of probabilities."""

    def likelihood(self, eta: Any, link: Link, extras: Extras) -> tuple[Any, dict[str, Any]]:
        from bayescope.models.likelihoods import Softmax

        return Softmax, {"logits": eta}

    def mean(self, eta: np.ndarray, link: Link, extras: Extras) -> np.ndarray:
        return special.softmax(eta, axis=-1)

    def log_density(self, y: np.ndarray, eta: np.ndarray, link: Link, extras: Extras) -> np.ndarray:
        return np.take_along_axis(special.log_softmax(eta, axis=-1), y[..., None], axis=-1)[..., 0]


class OrderedClasses(Classes):
    """Classes in order, cut from one scale by thresholds. `eta` has no axis of classes."""

    def likelihood(self, eta: Any, link: Link, extras: Extras) -> tuple[Any, dict[str, Any]]:
        from bayescope.models.likelihoods import Cumulative

        return Cumulative, {"eta": eta, "thresholds": extras["threshold"], "link": link.name}

    def mean(self, eta: np.ndarray, link: Link, extras: Extras) -> np.ndarray:
        return np.diff(link.inverse(NUMPY, extras["threshold"] - eta[..., None]), prepend=0, append=1)

    def log_density(self, y: np.ndarray, eta: np.ndarray, link: Link, extras: Extras) -> np.ndarray:
        cuts = np.broadcast_to(extras["threshold"], (*eta.shape, last := extras["threshold"].shape[-1]))
        lower, upper = (np.take_along_axis(cuts, k.clip(0, last - 1)[..., None], -1)[..., 0] for k in (y - 1, y))
        return log_between(NUMPY, link, lower - eta, upper - eta, y == 0, y == last)
