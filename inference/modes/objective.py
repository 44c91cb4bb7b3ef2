"""The function that a point estimate maximises."""

from __future__ import annotations

import copy
from typing import Self

import numpy as np

from bayescope.inference.density.model import Density, Weights

_OVERHEAD = 5000  # NumPy's share of each evaluation, in the units of `Kernel.work`


class Objective:
    """The weighted log density over some of its coordinates, with the others held.

    Called on points of shape (n, size), it returns their values and gradients, which are -inf and 0 outside its domain.

    Attributes:
        free: The numbers of the density's coordinates that vary.
        base: A point of the density that gives the held coordinates their values, and the free ones their start.
        step: The finite-difference step, in standard errors, that suits the noise in the gradient.
        noise: Differences in value below this mean nothing.
    """

    step = 2e-5
    noise = 1e-13

    def __init__(self, density: Density, weights: Weights, base: np.ndarray, held: np.ndarray) -> None:
        self.density, self.weights, self.base = density, weights, base
        self.free = np.flatnonzero(~held)
        self.target = density.target(weights)
        self._calls = [0]  # shared with its copies

    @property
    def spent(self) -> int:
        """The work that it and the objectives made from it have done."""
        return self._calls[0] * (self.work + _OVERHEAD)

    @property
    def size(self) -> int:
        return len(self.free)

    @property
    def start(self) -> np.ndarray:
        return self.base[self.free]

    @property
    def bounded(self) -> np.ndarray:
        return self.density.space.bounded[self.free]

    @property
    def work(self) -> int:
        """The cost of one evaluation, in the units of `Kernel.work`."""
        return self.target.work

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._calls[0] += len(points)
        if self.size == len(self.base):
            return self.target(points)
        values, gradients = self.target(self.embed(points))
        return values, gradients[:, self.free]

    def at(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = self(point[None])
        return float(values[0]), gradients[0]

    def embed(self, points: np.ndarray) -> np.ndarray:
        """Points, or one point, as points of the density."""
        full = np.tile(self.base, (*points.shape[:-1], 1))
        full[..., self.free] = points
        return full

    def holding(self, held: np.ndarray, point: np.ndarray) -> Self:
        """This objective with the coordinates that `held` marks fixed at their values in `point`."""
        other = copy.copy(self)
        other.base = np.where(np.isin(np.arange(len(self.base)), self.free[held]), self.embed(point), self.base)
        other.free = self.free[~held]
        return other

    def smoothed(self, signs: np.ndarray) -> Self:
        """This objective with each Laplace prior replaced by the side of it that `signs` picks."""
        knobs = self.density.knobs.copy()
        knobs[self.free] = signs
        return self._on(self.density.with_knobs(knobs))

    def rounded(self, width: float | None = None) -> Self:
        """This objective with the kinks of its likelihood rounded (see `Density.rounded`)."""
        return self._on(self.density.rounded(width))

    def _on(self, density: Density) -> Self:
        other = copy.copy(self)
        other.density, other.target = density, density.target(self.weights)
        return other
