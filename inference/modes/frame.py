"""The curvature of an objective, measured by finite differences along axes that adapt to it.

Differences along the coordinates lose the weak directions of an ill-conditioned problem in rounding error. Along axes
that are each one standard error long, every direction is measured equally well.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from bayescope.inference.modes.objective import Objective

_GROWTH = 30  # per round; a longer leap could land where the differences mean nothing
_LONGEST = 1e10  # in units; past this, rounding in the gradient outweighs the curvature
_RIDGE = 1e7  # in units
_BOUNDED_DIFFERENCE = 0.03  # on a log or logit scale the curvature changes within a step of 1, however flat it is
_MEMORY = 1e-6  # how far a unit may lag behind the present curvature


@dataclass(frozen=True, eq=False)
class Frame:
    """The principal axes of the absolute curvature.

    Attributes:
        units: Per coordinate, the smallest standard error that it has had on the way here, the others being fixed.
        axes: Orthonormal columns, in those units.
        lengths: The standard error along each axis, in those units.
        uphill: A direction in which the objective curves upwards, if there is one.
    """

    units: np.ndarray
    axes: np.ndarray
    lengths: np.ndarray
    uphill: np.ndarray | None = None

    @cached_property
    def basis(self) -> np.ndarray:
        """The axes in the objective's coordinates. `basis @ basis.T` is the inverse of the curvature."""
        return self.units[:, None] * self.axes * self.lengths

    @cached_property
    def finest(self) -> np.ndarray:
        """The units, less their lag behind a curvature that has since fallen in every direction."""
        return self.units * max(1, self.lengths.min(initial=np.inf))

    @cached_property
    def inverse(self) -> np.ndarray:
        return (self.axes / self.lengths).T / self.units


def rounding(point: np.ndarray, units: np.ndarray) -> float:
    """The spacing of floating-point numbers at `point`, in standard errors."""
    return float(np.max(np.spacing(np.abs(point)) / units, initial=0))


def difference_step(objective: Objective, point: np.ndarray, units: np.ndarray) -> float:
    return min(max(objective.step, 3 * rounding(point, units) ** 0.5), 0.1)


def bounded_limit(objective: Objective, columns: np.ndarray, distance: float) -> np.ndarray:
    """The multiple of each column that moves a coordinate on a log or logit scale by `distance`, and none by more."""
    return distance / np.abs(columns[objective.bounded]).max(axis=0, initial=1e-100)


def measure(objective: Objective, point: np.ndarray, gradient: np.ndarray, previous: Frame | None = None) -> Frame:
    """The frame at `point`, refined from the `previous` one where there is one."""
    size = len(point)
    if previous is None:
        units = np.where(objective.bounded | (point == 0), 0.1, 0.01 * np.abs(point))
        basis, inverse, finest, rounds = np.diag(units), np.diag(1 / units), units, 12
    else:
        units, basis, inverse, finest, rounds = previous.units, previous.basis, previous.inverse, previous.finest, 3

    for _ in range(rounds):
        hessian = _hessian(objective, point, gradient, basis, difference_step(objective, point, finest))
        scales = _stretch(np.diagonal(hessian))
        curvatures, vectors = np.linalg.eigh(scales[:, None] * hessian * scales)
        stretch = _stretch(curvatures)
        turned = basis @ (scales[:, None] * vectors * stretch), (vectors / stretch).T / scales @ inverse
        if not all(np.abs(matrix).max(initial=0) < 1e150 for matrix in turned):
            break
        basis, inverse = turned
        present = np.clip(np.einsum("ij,ij->j", inverse, inverse), 1e-60, 1e300) ** -0.5
        units = present if previous is None else np.maximum(np.minimum(previous.units, present), _MEMORY * present)
        units = np.where(objective.bounded, np.minimum(units, 1), units)
        finest = np.maximum(units, present)
        changes = np.concatenate([scales, stretch])
        if changes.min(initial=1) > 0.1 and changes.max(initial=1) < 10:
            break

    axes, lengths, _ = linalg.svd(basis / units[:, None], lapack_driver="gesvd" if size < 100 else "gesdd")
    uphill = basis[:, 0] if size and curvatures[0] * stretch[0] ** 2 < -0.5 else None
    if 0 < (short := lengths < _RIDGE).sum() < size:
        # Rounding error along a ridge leaks into the other axes, so they are measured again without it.
        basis = units[:, None] * axes[:, short] * lengths[short]
        hessian = _hessian(objective, point, gradient, basis, difference_step(objective, point, finest))
        curvatures, vectors = np.linalg.eigh(hessian)
        turn, lengths[short], _ = np.linalg.svd(lengths[short, None] * vectors * _stretch(curvatures))
        axes[:, short] = axes[:, short] @ turn
    return Frame(units, axes, np.clip(lengths, 1 / _LONGEST, _LONGEST), uphill)


def _stretch(curvatures: np.ndarray) -> np.ndarray:
    return np.clip(np.abs(curvatures), _GROWTH**-2, 1e12) ** -0.5


def _hessian(
    objective: Objective, point: np.ndarray, gradient: np.ndarray, basis: np.ndarray, step: float
) -> np.ndarray:
    """Minus the Hessian in the coordinates of `basis`, by central differences, or one-sided ones beside a wall."""
    size = basis.shape[1]
    steps = np.minimum(step, bounded_limit(objective, basis, _BOUNDED_DIFFERENCE))
    values, gradients = objective(point + np.concatenate([(steps * basis).T, -(steps * basis).T]))
    inside = np.isfinite(values)
    gradients[~inside] = gradient
    sides = inside.reshape(2, size).sum(axis=0)
    hessian = (gradients[size:] - gradients[:size]) @ basis / (steps * np.maximum(sides, 1))[:, None]
    hessian = np.clip(np.nan_to_num(hessian), -1e100, 1e100)
    blind = np.flatnonzero(sides == 0)
    hessian[blind, blind] = 1e4
    # Each entry is measured twice. A step that was too long inflates it, so the smaller reading is the safer.
    hessian = np.where(np.abs(hessian) < np.abs(hessian.T), hessian, hessian.T)
    return (hessian + hessian.T) / 2
