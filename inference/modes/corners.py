"""Optima where the gradient does not vanish: on the kink of a Laplace prior, or against a wall of zero density."""

from __future__ import annotations

import numpy as np
from scipy import optimize

from bayescope.inference.modes.climb import RUNAWAY, Peak, climb, finite_loss, settle_scales
from bayescope.inference.modes.frame import measure, rounding
from bayescope.inference.modes.objective import Objective

# The spacing of floating-point numbers, in standard errors, at which a climb is not yet hindered.
_MEASURABLE = 1e-6


def kinks_of(objective: Objective) -> np.ndarray:
    """Per coordinate, where the objective has a kink, or NaN."""
    kinks = objective.density.space.kinks[objective.free]
    return kinks if objective.weights.prior else kinks * np.nan


def local_peak(objective: Objective, point: np.ndarray) -> Peak:
    """The peak above `point`, with any coordinate that belongs on a kink or against a wall held exactly there."""
    point = settle_scales(objective, point)
    if np.isfinite(kinks_of(objective)).any():
        return _on_kinks(objective, point)
    peak = _past_rounding(climb(objective, point))
    held = np.zeros(objective.size, dtype=bool)
    units, point = peak.frame.units, peak.point
    for _ in range(10):
        gradient = objective.at(point)[1]
        point, blocked = _against_walls(objective, point, gradient, units)
        if (blocked == held).all():
            break
        held = blocked
        peak = climb(objective.holding(held, point), point[~held])
        point = peak.full[objective.free]
    return peak


def _past_rounding(peak: Peak) -> Peak:
    """Finish a nearly exact fit with its noise scale held larger, where the curvature can still be measured."""
    objective, coarseness = peak.objective, rounding(peak.point, peak.frame.units) / _MEASURABLE
    shrunk = objective.bounded & (peak.point < objective.start - 10)
    if coarseness < 100 or not shrunk.any():
        return peak
    point = peak.point + np.log(coarseness) * shrunk
    point[~shrunk] = climb(objective.holding(shrunk, point), point[~shrunk]).point
    other = climb(objective, settle_scales(objective, point))
    return other if other.value > peak.value else peak


def _against_walls(
    objective: Objective, point: np.ndarray, gradient: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which coordinates cannot move the way that the gradient pulls, and `point` with those right at their walls."""
    point, blocked = point.copy(), np.zeros(len(point), dtype=bool)
    # This far out on a logit scale, the only wall is the end of floating point.
    saturated = objective.bounded & (np.abs(point - objective.start) > RUNAWAY / 4)
    for j in np.flatnonzero((np.abs(gradient) * units > 1e-4) & ~saturated):
        inside, trial = point[j], point.copy()
        trial[j] = outside = inside + 1e-4 / gradient[j]
        if np.isfinite(objective.at(trial)[0]):
            continue
        # Walls tend to stand at round numbers, which bisection would only approach.
        trial[j] = np.round(inside, 4 - int(np.log10(abs(1e4 * (outside - inside))))) + 0.0
        for _ in range(60):
            if np.isfinite(objective.at(trial)[0]):
                inside = trial[j] if (trial[j] - inside) * gradient[j] > 0 else inside
            else:
                outside = trial[j]
            trial[j] = (inside + outside) / 2
        point[j], blocked[j] = inside, True
    return point, blocked


def _on_kinks(objective: Objective, point: np.ndarray) -> Peak:
    """An active-set search (Lee, Battle, Raina and Ng, 2007): within one orthant the objective is smooth.

    Bounded L-BFGS finds the signs cheaply, and Newton's method on the coordinates off their kinks does the rest.
    """
    kinks = kinks_of(objective)
    kinked = np.isfinite(kinks)
    rising, falling = objective.smoothed(1.0 * kinked), objective.smoothed(-1.0 * kinked)
    units = measure(rising, point, rising.at(point)[1]).units

    def best_signs(point: np.ndarray) -> np.ndarray:
        """The side of its kink that each coordinate is on, or that it gains by moving to; else 0."""
        leaving = 1.0 * (rising.at(point)[1] * units > 1e-9) - (falling.at(point)[1] * units < -1e-9)
        return np.where(point == kinks, leaving, np.nan_to_num(np.sign(point - kinks)))

    signs = np.full(len(point), np.nan)
    for _ in range(20):
        previous, signs = signs, best_signs(point)
        if np.array_equal(previous, signs):
            break
        point = _within_orthant(objective.smoothed(signs), point, units, signs, kinks)

    signs = best_signs(point)
    for _ in range(10 + 2 * kinked.sum()):
        held = kinked & (signs == 0)
        peak = climb(objective.smoothed(signs).holding(held, point), point[~held])
        goal = peak.full[objective.free]
        crossed = signs * (goal - kinks) < 0
        if crossed.any():
            fractions = np.where(crossed, (kinks - point) / np.where(crossed, goal - point, 1), np.inf)
            first = fractions == fractions.min()
            point = np.where(first, kinks, point + fractions.min() * (goal - point))
            signs = np.where(first, 0, signs)
            continue
        point, previous, signs = goal, signs, best_signs(goal)
        if np.array_equal(previous, signs):
            return peak
    return climb(objective, point)  # which the certificate will refuse


def _within_orthant(
    smooth: Objective, point: np.ndarray, units: np.ndarray, signs: np.ndarray, kinks: np.ndarray
) -> np.ndarray:
    kinked = np.isfinite(kinks)
    origin = np.where(kinked, kinks, point)

    def scaled(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = smooth.at(origin + units * z)
        return value, units * gradient

    bounds = optimize.Bounds(np.where(kinked & (signs >= 0), 0, -np.inf), np.where(kinked & (signs <= 0), 0, np.inf))
    options = {"maxiter": 500, "ftol": 1e-13, "gtol": 1e-7}
    found = optimize.minimize(
        finite_loss(scaled), (point - origin) / units, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return origin + units * found.x
