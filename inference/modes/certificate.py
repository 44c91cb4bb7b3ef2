"""Decide what a climb has found: a proper peak, an edge of the parameter space, or no estimate at all."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bayescope.inference.modes.climb import FLAT, RUNAWAY, Peak, climb
from bayescope.inference.modes.frame import bounded_limit, difference_step, measure, rounding

# Newton's step to the true optimum, in standard errors, must be shorter than this.
MAX_DECREMENT = 1e-3
# A coordinate takes part in a direction if it has this share of it, in the frame's units.
_SHARE = 1e-3
# An axis this long, in the frame's units, runs along a valley.
_VALLEY = 1e3


class HigherGround(Exception):
    """A check came upon a point of the density that is higher than the peak it was checking."""

    def __init__(self, full: np.ndarray) -> None:
        self.full = full


@dataclass(frozen=True, eq=False)
class Certificate:
    """The verdict on a peak.

    Attributes:
        kind: "regular": the gradient vanishes and the curvature is positive and steady.
            "boundary": the objective levels off towards the edge of some parameters' support.
            "infinite": it levels off as unbounded parameters grow. "unbounded": it rises without limit.
            "ridge": it is flat along a line or a curve. "uncertified": none of these could be shown.
        sound: Which axes of the frame have a curvature that can be trusted.
        involved: Which coordinates take part in the other axes.
        decrement: The length of Newton's step along the sound axes, in standard errors.
        outward: The way that the climb drifted towards a boundary or infinity.
        inside: On a boundary, a point near it at which the objective has begun to fall.
    """

    kind: Literal["regular", "boundary", "infinite", "unbounded", "ridge", "uncertified"]
    peak: Peak
    sound: np.ndarray
    involved: np.ndarray
    decrement: float
    outward: np.ndarray | None = None
    inside: np.ndarray | None = None


def certify(peak: Peak) -> Certificate:
    objective, frame = peak.objective, peak.frame
    runaway = _runaway(peak)
    if runaway.any():
        return Certificate("unbounded", peak, np.zeros_like(runaway), runaway, np.inf)

    if (outward := _endless_ray(peak)) is not None:
        moved = np.abs(outward / frame.units) > _SHARE
        return Certificate("infinite", peak, np.zeros_like(moved), moved, np.inf, outward)

    sound = _sound_axes(peak)
    peak = _polished(peak, sound)
    decrement = float(np.linalg.norm(peak.gradient @ frame.basis[:, sound]))
    involved = np.linalg.norm(frame.axes[:, ~sound], axis=1) > _SHARE
    verdict = Certificate("uncertified", peak, sound, involved, decrement)
    if decrement > max(MAX_DECREMENT, 10 * rounding(peak.point, frame.finest)):
        return replace(verdict, involved=np.ones_like(involved))
    if sound.all():
        # The last steps were too short to change the curvature, unless they were the whole climb.
        return replace(
            verdict, kind="regular", peak=replace(peak, frame=measure(objective, peak.point, peak.gradient, frame))
        )

    # At a kink the curvature is as spurious as on a ridge, but its units are tiny, so the probe must go further.
    moves = (frame.units[:, None] * frame.axes * np.where(frame.lengths > 100, 1, 100))[:, ~sound]
    moves = (moves * np.minimum(1, bounded_limit(objective, moves, 1))).T
    heights = _best_across(peak, sound, peak.point + np.concatenate([moves, -moves]))
    if heights.reshape(2, -1).max(axis=0).min() < peak.value - peak.flat:
        return verdict
    found = _along_the_flat(verdict)
    return verdict if found.kind == "ridge" and _falls_far_along(found) else found


def _runaway(peak: Peak) -> np.ndarray:
    """The scale parameters that are still pulled towards an edge when floating point can follow them no further."""
    objective, point = peak.objective, peak.point
    drift = (point - objective.start) * objective.bounded
    if rounding(point, peak.frame.units) > 0.02:  # a perfect fit: the residuals are rounding errors
        return drift < -10
    newton = peak.frame.basis @ (peak.gradient @ peak.frame.basis)
    return (np.abs(drift) > RUNAWAY / 4) & (peak.gradient * np.sign(drift) > 0.01) & (np.abs(newton) > 0.1)


def _endless_ray(peak: Peak) -> np.ndarray | None:
    """The way that the climb came, if the objective rose along it and never falls further on: complete separation."""
    objective, way = peak.objective, (peak.point - peak.objective.start) * ~peak.objective.bounded
    behind, *ahead = objective(peak.point + np.outer([-1, 0.3, 1, 10], way))[0]
    return way if behind < peak.value - 0.05 and min(ahead) > peak.value - peak.flat else None


def _sound_axes(peak: Peak) -> np.ndarray:
    """Whether the slope along each axis falls as its curvature says, on both sides, beyond where it was measured."""
    basis = peak.frame.basis
    step = difference_step(peak.objective, peak.point, peak.frame.finest)
    per_log = bounded_limit(peak.objective, basis, 1)

    def within(factor: float, steps_out: int) -> np.ndarray:
        reach = np.minimum(min(steps_out * step, 0.5), 0.1 * per_log)
        steps = reach[:, None] * np.stack([basis.T, -basis.T])
        values, gradients = peak.objective(peak.point + steps.reshape(2 * len(basis), len(basis)))
        falls = np.einsum("sij,sij->si", peak.gradient - gradients.reshape(steps.shape), steps) / reach**2
        return ((falls > 1 / factor) & (falls < factor) & np.isfinite(values).reshape(falls.shape)).all(axis=0)

    # A straight line soon leaves a narrow, curved valley, so one that fails may pass a stricter test nearer in.
    if not (steady := within(2, 30)).all():
        steady |= within(1.2, 3)
    # On an exponential approach to a boundary, Newton's step stays of order 1 however little there is left to gain.
    slopes = peak.gradient @ basis
    drifting = (np.abs(slopes) > 0.05 * per_log) & (np.abs(slopes) < 0.3)
    return steady & ~drifting & (per_log**2 > max(FLAT / 10, peak.noise))


def _polished(peak: Peak, sound: np.ndarray) -> Peak:
    """Newton steps judged by the gradient, which stays accurate after the value has stopped changing."""
    basis, across = peak.frame.basis[:, sound], peak.frame.basis[:, sound & (peak.frame.lengths < _VALLEY)]
    for _ in range(8):
        slopes = peak.gradient @ basis
        if not 1e-10 < np.linalg.norm(slopes) < 0.1:
            break
        point = peak.point + basis @ slopes
        value, gradient = peak.objective.at(point)
        if across.size < basis.size:  # a step along a curved valley lands on its side, where its slope is misread
            point = point + across @ (gradient @ across)
            value, gradient = peak.objective.at(point)
        if value < peak.value - FLAT or np.linalg.norm(gradient @ basis) > 0.9 * np.linalg.norm(slopes):
            break
        peak = replace(peak, point=point, value=value, gradient=gradient)
    return peak


def _best_across(peak: Peak, sound: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The highest value reached from each point by moving along the sound axes alone."""
    basis = peak.frame.basis[:, sound]
    values, gradients = peak.objective(points)
    damping = np.ones(len(points))
    for _ in range(20):
        slopes = gradients @ basis
        if np.max(damping * np.sum(slopes**2, axis=1)) < FLAT / 100:
            break
        trials = points + damping[:, None] * slopes @ basis.T
        reached, new_gradients = peak.objective(trials)
        better = reached > values
        points[better], values[better], gradients[better] = trials[better], reached[better], new_gradients[better]
        damping[~better] /= 3
    if values.max() > peak.value + 10 * peak.flat:
        raise HigherGround(peak.objective.embed(points[values.argmax()]))
    return values


def _falls_far_along(ridge: Certificate) -> bool:
    """Whether what is flat near the peak is only a long valley, whose floor falls away on both sides."""
    peak = ridge.peak
    j = np.argmax(np.abs(peak.frame.axes[:, ~ridge.sound][:, 0]))
    held = np.arange(len(peak.point)) == j
    move = held * np.clip(np.linalg.norm(peak.frame.basis[j]), 0.02 * abs(peak.point[j]), 0.2 * abs(peak.point[j]))
    ends = (climb(peak.objective.holding(held, end), end[~held]) for end in (peak.point + move, peak.point - move))
    return all(-np.inf < end.value < peak.value - 10 * peak.flat for end in ends)


def _along_the_flat(verdict: Certificate) -> Certificate:
    """Tell a ridge, flat both ways, from a drift, which is flat onwards and falls on the way back to the start."""
    peak, sound = verdict.peak, verdict.sound
    objective, units, weak = peak.objective, peak.frame.units, peak.frame.axes[:, ~sound]
    drift = weak @ (weak.T @ ((peak.point - objective.start) / units)) * verdict.involved
    unbounded = verdict.involved & ~objective.bounded
    outward = units * drift
    onwards = outward * (0.15 if unbounded.any() else 1.5 / (np.abs(outward).max() + 1e-300))
    if objective.at(peak.point + onwards)[0] < peak.value - 10 * peak.flat or not drift.any():
        return replace(verdict, kind="ridge")

    back = outward * (unbounded if unbounded.any() else 1)
    # The start itself may lie on the plateau, so these go past it.
    fractions = np.linspace(0.1, 1.5, 15) if unbounded.any() else np.arange(1, 60, 1.5) / np.abs(outward).max()
    slight = None
    for fraction in fractions:
        inside = peak.point - fraction * back
        fall = peak.value - _best_across(peak, sound, inside[None].copy())[0]
        if fall == np.inf and slight:  # past the opposite edge
            break
        if slight is None and fall > peak.flat and not unbounded.any():
            slight = replace(verdict, kind="boundary", outward=outward, inside=inside)
        if fall > 0.05:
            if unbounded.any():
                if _best_across(peak, sound, (peak.point + 2 * outward)[None])[0] < peak.value - 0.05:
                    return verdict  # only a flat stretch between two kinks
                return replace(verdict, kind="infinite", involved=np.abs(drift) > _SHARE, outward=outward)
            # A fall this far out is no approach to a limit: the rise has only run into the end of floating point.
            if (saturated := verdict.involved & (np.abs(inside) > RUNAWAY / 3.5)).any() and fraction < fractions[4]:
                return replace(verdict, kind="unbounded", involved=saturated)
            return replace(verdict, kind="boundary", outward=outward, inside=inside)
    return slight or replace(verdict, kind="ridge", involved=unbounded if unbounded.any() else verdict.involved)
