"""One model with the options of a comparison, and the work that its estimators share."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayescope.inference.density.model import POSTERIOR, Density, Weights
from bayescope.inference.density.start import log_terms, usable_start
from bayescope.inference.findings import Finding, NoAnswer, listed
from bayescope.inference.modes.arrow import Pattern
from bayescope.inference.modes.marginal import MAX_COLOURS, Marginal, latent_pattern
from bayescope.inference.modes.objective import Objective
from bayescope.inference.modes.search import MAX_PARAMETERS
from bayescope.inference.results import COLUMNS, Fit, Source


@dataclass(frozen=True, eq=False)
class Problem:
    density: Density
    seed: int
    draws: int = 1000
    advi: str = "auto"
    _shared: dict[Callable[[Problem], Any], Any] = field(default_factory=dict)

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that a fit does not depend on which others ran."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def shared[T](self, work: Callable[[Problem], T]) -> T:
        """`work(self)`, done once."""
        if work not in self._shared:
            self._shared[work] = work(self)
        return self._shared[work]

    @cached_property
    def has_gradient(self) -> bool:
        return not self.density.roles.discrete and self.density.differentiable

    @cached_property
    def start(self) -> np.ndarray:
        """A point at which the density is finite. Finding it compiles the density and refuses impossible data."""
        density = self.density
        if self.has_gradient:
            target = density.target()
            return usable_start(density, lambda points: target(points)[0])

        def total(points: np.ndarray) -> np.ndarray:
            return np.sum([term.reshape(len(points), -1).sum(1) for term in log_terms(density, points).values()], 0)

        return usable_start(density, total)

    @cached_property
    def pattern(self) -> Pattern:
        return latent_pattern(self.density.rounded(), self.start)

    def need_gradient(self) -> None:
        if names := tuple(rv.name for rv in self.density.roles.discrete):
            message = f"The model has discrete unknowns ({listed(names)}), and this method needs continuous ones."
            advice = "Use the posterior from the sampler, or sum the discrete unknowns out, as pm.Mixture does."
            raise NoAnswer(Finding("discrete", names, message, advice, "undefined"))
        if not self.has_gradient:
            message = "The model uses an operation that has no gradient, and this method needs one."
            advice = "Use the posterior from the sampler, or give the operation a gradient."
            raise NoAnswer(Finding("no_gradient", (), message, advice, "failed"))

    def objective(self, weights: Weights) -> Objective:
        """What a point estimate maximises. With no weight on the prior, what only shapes the prior is held."""
        self.need_gradient()
        # The posterior's mode is only a start, which needs a curvature more than it needs to be exact.
        density, roles = self.density.rounded() if weights == POSTERIOR else self.density, self.density.roles
        held = density.space.mask(() if weights.prior else roles.uninformed)
        size = np.sum(~density.space.mask(roles.latent))
        if size > MAX_PARAMETERS:
            raise _too_large(f"The model has {size:,} parameters; the limit for an optimum is {MAX_PARAMETERS:,}.")
        if not roles.latent:
            return Objective(density, weights, self.start, held)
        if (linked := len(self.pattern.border) + self.pattern.slots.shape[1]) > MAX_COLOURS:
            raise _too_large(f"{linked:,} group effects are linked; the limit for integrating them is {MAX_COLOURS:,}.")
        names = tuple(rv.name for rv in roles.latent)
        if density.kinked and not density.rounding:
            message = f"{listed(names)} cannot be integrated out by Laplace's method, since the likelihood has kinks."
            raise NoAnswer(Finding("not_integrable", names, message, "Use the posterior.", "failed"))
        objective = Marginal(density, weights, self.start, held, self.pattern)
        if not np.isfinite(objective.at(objective.start)[0]):
            message = f"{listed(names)} could not be integrated out, having no smooth peak at the starting point."
            advice = "Give the parameters an initval, or choose other variables with latent=."
            raise NoAnswer(Finding("not_integrable", names, message, advice, "failed"))
        return objective

    def no_answer(self, method: str, *findings: Finding) -> Fit:
        table = pd.DataFrame(np.nan, self.density.layout.labels, list(COLUMNS))
        return Fit(method, self.density.description, table, findings, source=Source(self.density))


def _too_large(message: str) -> NoAnswer:
    return NoAnswer(Finding("too_large", (), message, "Use the posterior, which has no such limit.", "failed"))
