"""Profile likelihood: the best value with one quantity fixed, and the interval where that stays near the maximum.

A stiff spring pulls the quantity towards a target. Wherever the climb then ends lies exactly on the profile, so the
quantity can be any function of the coordinates, such as one cell of a simplex.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from bayescope.inference.modes.certificate import HigherGround
from bayescope.inference.modes.climb import Function, Peak, quasi_newton
from bayescope.inference.modes.frame import bounded_limit
from bayescope.inference.modes.objective import Objective
from bayescope.inference.results import LEVEL

# Depths are signed roots, sqrt(2 x the fall in log-likelihood), which are nearly linear in the quantity.
CRITICAL = NormalDist().inv_cdf((1 + LEVEL) / 2)
_DEPTHS = ((1.0, 0.4), (CRITICAL, 2e-3), (2.9, 0.5))  # each with its tolerance; the outer two only draw the curve
_STIFFNESS = 100
# A profile that changes by less than this over a full step, and by less than over the one before, has levelled off.
_LEVEL = 2e-3


@dataclass(frozen=True, eq=False)
class Terrain:
    """Where profiles are walked: `origin + basis @ z`, with z about one standard error per unit.

    Attributes:
        peak: The maximum, which `origin` falls short of when it has been moved in from a boundary.
        edges: Which columns lead to a boundary. Each climb starts them afresh, since no gradient leads back from there.
    """

    objective: Objective
    peak: Peak
    origin: np.ndarray
    basis: np.ndarray
    edges: np.ndarray


@dataclass(frozen=True, eq=False)
class Side:
    """One side of a profile.

    Attributes:
        points, falls: The points visited, and how far below the maximum each one is.
        end: The point at the interval's end, or the furthest one if the profile never falls that far.
        status: "closed", "open" if it never falls that far, or "lost" if it could not be followed.
    """

    points: np.ndarray
    falls: np.ndarray
    end: np.ndarray
    status: str


@dataclass(frozen=True, eq=False)
class _Stop:
    z: np.ndarray
    level: float
    depth: float
    pull: float


def walk(terrain: Terrain, quantity: Function, pinned: bool, longest: float) -> Side:
    """Follow the profile in the direction in which `quantity` grows.

    Args:
        pinned: Whether the quantity's optimum is on a boundary, so that the origin is part of the way out already.
        longest: The longest step in the quantity.
    """
    walker = _Walker(terrain, quantity, pinned)
    at_rest = _Stop(0 * walker.heading, 0, 0, 0)
    first = walker.settle(at_rest.z, 0) if pinned or terrain.edges.any() else at_rest
    if first is None:
        return Side(terrain.origin[None], np.zeros(1), terrain.origin, "lost")
    return _followed(walker, first, _DEPTHS, longest)


def widened(side: Side, terrain: Terrain, quantity: Function, start: np.ndarray, longest: float) -> Side:
    """`side`, carried further if a climb from `start` is still near the maximum where its interval ends.

    Where a scale can be 0, what it multiplies is free, and the profile may have a higher branch than the one walked.
    """
    walker = _Walker(replace(terrain, origin=start), quantity, pinned=True)
    if side.status == "open" or not walker.scale > 0:
        return side
    first = walker.settle(0 * walker.heading, (quantity(side.end)[0] - walker.zero) / walker.scale)
    # The spring stops short by `pull / _STIFFNESS`, which the fall must allow for.
    if first is None or first.depth**2 / 2 + first.pull**2 / _STIFFNESS > CRITICAL**2 / 2 - 0.01:
        return side
    further, kept = _followed(walker, first, _DEPTHS[1:], longest), side.falls < first.depth**2 / 2
    points, falls = np.vstack([side.points[kept], further.points]), np.append(side.falls[kept], further.falls)
    if further.status == "lost" or quantity(further.end)[0] < quantity(side.end)[0]:
        return side
    return replace(further, points=points, falls=falls)


def _followed(walker: _Walker, first: _Stop, depths: Sequence[tuple[float, float]], longest: float) -> Side:
    terrain, stops = walker.terrain, [first]
    status, end = "closed", first.z
    for depth, tolerance in depths:
        outcome = walker.reach(stops, depth, tolerance, longest / walker.scale)
        if depth <= CRITICAL:
            status, end = outcome, stops[-1].z
        if depth == CRITICAL and outcome == "closed":
            end = end + (depth - stops[-1].depth) * _tangent(stops)
        if outcome != "closed":
            break
    points = terrain.origin + np.array([stop.z for stop in stops]) @ terrain.basis.T
    return Side(points, np.array([stop.depth**2 / 2 for stop in stops]), terrain.origin + terrain.basis @ end, status)


def _tangent(stops: list[_Stop]) -> np.ndarray:
    """How the last stop's point changes with depth."""
    last, before = stops[-1], stops[-2] if len(stops) > 1 else stops[-1]
    if last.level == before.level or last.pull <= 0:
        return 0 * last.z
    return (last.z - before.z) / (last.level - before.level) * last.depth / last.pull


class _Walker:
    """Levels are the quantity less its value at the origin, in units of `scale`."""

    def __init__(self, terrain: Terrain, quantity: Function, pinned: bool) -> None:
        self.terrain, self.quantity, self.pinned = terrain, quantity, pinned
        self.zero, slope = quantity(terrain.origin)
        self.scale = float(np.linalg.norm(slope @ terrain.basis))
        self.heading = slope @ terrain.basis / self.scale
        self.inverse = np.eye(len(self.heading)) - np.outer(self.heading, self.heading) * _STIFFNESS / (1 + _STIFFNESS)

    def settle(self, z: np.ndarray, target: float) -> _Stop | None:
        terrain = self.terrain

        def level_at(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = self.quantity(point)
            return (value - self.zero) / self.scale, slope / self.scale

        def sprung(z: np.ndarray) -> tuple[float, np.ndarray]:
            point = terrain.origin + terrain.basis @ z
            (value, gradient), (level, slope) = terrain.objective.at(point), level_at(point)
            pull = _STIFFNESS * (target - level)
            height = value - pull * (target - level) / 2
            return height if np.isfinite(height) else -np.inf, (gradient + pull * slope) @ terrain.basis

        z = z if self.pinned else z * ~terrain.edges
        inverse = self.inverse.copy()
        tolerance = max(1e-7 + 1e3 * terrain.objective.noise, terrain.peak.noise)
        z, height, converged = quasi_newton(sprung, z, inverse, tolerance, 200, shorten=self._shortened)
        if not np.isfinite(height):
            return None
        point = terrain.origin + terrain.basis @ z
        level = level_at(point)[0]
        fall = terrain.peak.value - height - _STIFFNESS * (target - level) ** 2 / 2
        if fall < -10 * terrain.peak.flat:
            raise HigherGround(terrain.objective.embed(point))
        if not converged:
            return None
        if not terrain.edges.any():
            self.inverse = inverse
        return _Stop(z, level, np.sqrt(2 * max(fall, 0)), _STIFFNESS * (target - level))

    def reach(self, stops: list[_Stop], depth: float, tolerance: float, longest: float) -> str:
        """Append stops until the last one is at `depth`, by Newton's method within what is known to bracket it."""
        barrier, doubts = np.inf, 2
        stops.sort(key=lambda stop: -abs(stop.depth - depth))
        for _ in range(70):
            last = stops[-1]
            if abs(last.depth - depth) < tolerance:
                return "closed"
            upper = min([barrier, *(stop.level for stop in stops if stop.depth > depth)])
            lower = max([-np.inf, *(stop.level for stop in stops if stop.depth <= depth and stop.level < upper)])
            rise = min([np.inf, *(stop.depth for stop in stops if stop.level == upper)]) - depth
            if doubts and upper - lower < 0.03 and rise > 0.05:
                # A cliff is more likely a climb that went astray from a poor start, so come at it again from close by.
                stops[:] = sorted((stop for stop in stops if stop.level <= lower), key=lambda stop: stop.level)
                barrier, doubts, longest = np.inf, doubts - 1, min(longest, 0.3)
                continue
            rate = last.pull / last.depth if last.depth > 1e-3 else 1.0 if len(stops) == 1 else 0
            reach = min(max(2 * abs(last.level), 2), longest)
            level = last.level + np.clip((depth - last.depth) / max(rate, 1e-12), -reach, reach)
            if not lower < level < upper:
                level = (max(lower, upper - 2 * reach) + upper) / 2 if upper < np.inf else lower + reach / 2
            if upper - lower < 1e-7:
                return "lost" if upper < barrier or self._inside(stops[-1], barrier) else "open"

            moved = len(stops) > 1 and abs(last.level - stops[-2].level) > 1e-9
            heading = (last.z - stops[-2].z) / (last.level - stops[-2].level) if moved else self.heading
            target = level + min(rate * depth, 1e3) / _STIFFNESS
            guess = last.z + self._shortened(heading * (level - last.level))
            stop = self.settle(guess, target) or self.settle(last.z, target)
            if stop is None:
                barrier = level
                continue
            stops.append(stop)
            changes = np.abs(np.diff([one.depth**2 / 2 for one in stops[-3:]]))
            levelled = len(stops) > 3 and level - last.level >= 0.99 * reach and changes[1] <= min(changes[0], _LEVEL)
            if stop.depth < depth and (levelled or 0 <= stop.level - last.level < 1e-6 * (level - last.level)):
                return "open"
        return "open" if barrier == np.inf and max(stop.depth for stop in stops) < depth else "lost"

    def _shortened(self, step: np.ndarray) -> np.ndarray:
        """`step`, kept from leaping onto the plateau where a scale is 0, from which no gradient leads back."""
        return step * min(1, bounded_limit(self.terrain.objective, self.terrain.basis @ step[:, None], 2.5)[0])

    def _inside(self, stop: _Stop, level: float) -> bool:
        """Whether the density goes on past `level`. If not, the profile has ended at a wall."""
        z = stop.z + self.heading * (level - stop.level + 1e-4)
        return bool(np.isfinite(self.terrain.objective.at(self.terrain.origin + self.terrain.basis @ z)[0]))
