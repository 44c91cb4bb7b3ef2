"""The objective with the group effects integrated out by Laplace's method, as in lme4 and TMB."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayescope.inference.density.model import POSTERIOR, Density, Weights
from bayescope.inference.modes.arrow import Factor, Pattern, find_pattern
from bayescope.inference.modes.objective import Objective

# Each evaluation takes several gradients per colour, and a fit takes hundreds of evaluations.
MAX_COLOURS = 1500
# Finite-difference steps for the second and third derivatives, in conditional standard deviations.
_SECOND, _THIRD = 1e-4, 5e-3
# The squared length of Newton's step, per group effect, at which the inner search stops.
_SETTLED = 1e-20
# The cost of NumPy's calls in one evaluation, in the units of `Kernel.work`.
_OVERHEAD = 500_000


@dataclass(frozen=True, eq=False)
class Conditional:
    """The group effects' mode and curvature, given the parameters.

    Attributes:
        full: The point of the density at that mode, where it has this `value` and `gradient`.
        factor: Of minus the Hessian in the group effects, each measured in its `scales`.
    """

    full: np.ndarray
    value: float
    gradient: np.ndarray
    scales: np.ndarray
    factor: Factor

    def root(self, vectors: np.ndarray) -> np.ndarray:
        """Turns standard normal rows into draws of the group effects, less their mode."""
        return self.scales * self.factor.root(vectors)

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        return self.scales * self.factor.solve(self.scales * vectors)


def latent_pattern(density: Density, point: np.ndarray) -> Pattern:
    """The sparsity of the Hessian in the group effects."""
    latent = density.space.mask(density.roles.latent)
    # Parameters that start at 0, such as a correlation, would hide the links that they make.
    generic = point + 1e-3 * ~latent * np.random.default_rng(0).uniform(1, 2, len(point)) * np.where(
        point == 0, 1, point
    )
    inner = Objective(density, POSTERIOR, generic, ~latent)
    if not np.isfinite(inner.at(inner.start)[0]):
        inner = Objective(density, POSTERIOR, point, ~latent)
    variables = [np.flatnonzero(density.space.mask([rv])[latent]) for rv in density.roles.latent]
    return find_pattern(lambda points: inner(points)[1], inner.start, variables)


class Marginal(Objective):
    """log f(parameters, mode) - log det(curvature) / 2 + constant, with the gradient of Kristensen et al. (2016).

    Every derivative beyond the first is a finite difference of the compiled gradient. The pattern's colours make a few
    of those enough for any number of groups.
    """

    step = 5e-3
    noise = 1e-10

    def __init__(
        self, density: Density, weights: Weights, base: np.ndarray, held: np.ndarray, pattern: Pattern
    ) -> None:
        latent = density.space.mask(density.roles.latent)
        super().__init__(density, weights, base, held | latent)
        self.latent, self.pattern = np.flatnonzero(latent), pattern
        self._last: Conditional | None = None

    @property
    def work(self) -> int:
        return _OVERHEAD + (10 + 6 * len(self.pattern.colours)) * self.target.work

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._calls[0] += len(points)
        values, gradients = np.full(len(points), -np.inf), np.zeros_like(points)
        for i, point in enumerate(points):
            if (mode := self.conditional(point)) is not None and (slope := self._gradient(mode)) is not None:
                log_volume = np.log(np.sqrt(2 * np.pi) * mode.scales).sum() - mode.factor.log_determinant / 2
                values[i], gradients[i] = mode.value + log_volume, slope[self.free]
        return values, gradients

    def conditional(self, point: np.ndarray) -> Conditional | None:
        """The group effects' mode at these parameters, or None if they have none."""
        cold = self.embed(point)
        starts, scales = np.stack([cold, cold]), np.ones(len(self.latent))
        if self._last is not None:
            starts[1, self.latent], scales = self._last.full[self.latent], self._last.scales
        values, gradients = self.target(starts)
        best = int(values[1] >= values[0])
        mode = self._newton(starts[best], values[best], gradients[best], scales) if np.isfinite(values[best]) else None
        self._last = mode or self._last
        return mode

    def response(self, mode: Conditional, directions: np.ndarray) -> np.ndarray:
        """Rows of changes in the free coordinates, as changes in the density's point as the mode follows them."""
        moves = np.zeros((len(directions), len(mode.full)))
        moves[:, self.free] = directions
        moves[:, self.latent] = mode.solve(self._differences(mode.full, moves, _SECOND)[0][:, self.latent])
        return moves

    def _lifted(self, moves: np.ndarray) -> np.ndarray:
        full = np.zeros((len(moves), len(self.base)))
        full[:, self.latent] = moves
        return full

    def _differences(self, full: np.ndarray, moves: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray, bool]:
        """The gradient's derivative along each move, its mean on the two sides, and whether all were finite."""
        values, gradients = self.target(full + step * np.concatenate([moves, -moves]))
        ahead, behind = gradients[: len(moves)], gradients[len(moves) :]
        return (ahead - behind) / (2 * step), (ahead + behind) / 2, bool(np.isfinite(values).all())

    def _newton(self, full: np.ndarray, value: float, gradient: np.ndarray, scales: np.ndarray) -> Conditional | None:
        colours, previous = self.pattern.colours, np.inf
        for _ in range(100):
            changes, _, finite = self._differences(full, self._lifted(colours * scales), _SECOND)
            products = -changes[:, self.latent] * scales
            diagonal = np.abs((products * colours).sum(axis=0)) if finite else np.full(len(scales), 1e4)
            if not (diagonal.min() > 1e-2 and diagonal.max() < 1e2):
                scales = scales / np.sqrt(np.clip(diagonal, 1e-4, 1e12))
                continue
            factor, damped = _damped_factor(self.pattern, products)
            mode = Conditional(full, value, gradient, scales, factor)
            # Further steps on the same curvature are far cheaper than measuring it again.
            for turn in range(4):
                step = mode.solve(gradient[None, self.latent])
                promised = step[0] @ gradient[self.latent]
                if turn == 0:
                    stalled = promised < 1e-10 and promised > previous / 4
                    if promised < _SETTLED * len(scales) or stalled:
                        return None if damped else mode
                    previous = promised
                elif promised < _SETTLED * len(scales) or promised > previous / 4:
                    break
                if (taken := self._backtrack(full, value, self._lifted(step)[0])) is None:
                    return None
                full, value, gradient = taken
        return None

    def _backtrack(
        self, full: np.ndarray, value: float, step: np.ndarray
    ) -> tuple[np.ndarray, float, np.ndarray] | None:
        for _ in range(40):
            values, gradients = self.target((full + step)[None])
            if values[0] > value - 1e-10 * (1 + abs(value)):
                return full + step, values[0], gradients[0]
            step = step / 3
        return None

    def _gradient(self, mode: Conditional) -> np.ndarray | None:
        # With R R' the inverse curvature, the slope of its log determinant is a sum of third derivatives along R.
        _, means, finite = self._differences(mode.full, self._lifted(mode.root(self.pattern.colours)), _THIRD)
        volume = (means - mode.gradient).sum(axis=0) / _THIRD**2
        follow = mode.solve(volume[None, self.latent])
        size = np.abs(follow / mode.scales).max() + 1e-300
        indirect, _, also_finite = self._differences(mode.full, self._lifted(follow / size), _SECOND)
        return mode.gradient + volume + size * indirect[0] if finite and also_finite else None


def _damped_factor(pattern: Pattern, products: np.ndarray) -> tuple[Factor, bool]:
    damping = 0.0
    while True:
        try:
            return Factor(pattern, products, damping), damping > 0
        except np.linalg.LinAlgError:
            damping = max(10 * damping, 1e-3)
