"""The search for the highest peak, from several starts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayescope.inference.density.model import Weights
from bayescope.inference.modes.certificate import Certificate, HigherGround, certify
from bayescope.inference.modes.climb import FLAT, Function, Peak, quasi_newton
from bayescope.inference.modes.corners import kinks_of, local_peak
from bayescope.inference.modes.find_map import find_map
from bayescope.inference.modes.objective import Objective
from bayescope.inference.modes.sharpening import sharpened

# The curvature is a dense matrix, whose decomposition takes several seconds at this size.
MAX_PARAMETERS = 3000
# The work (see `Kernel.work`) that decides the number of dispersed starts: about a fifth of a second.
_BUDGET = 2e8
# Once a search has done this much, some ten seconds, it tries no more than the fewest starts.
_PATIENCE = 1e10
_STARTS = (2, 10)
_SCREENED = 20


@dataclass(frozen=True, eq=False)
class Search:
    """The best peak, and the other regular peaks that were found, highest first."""

    best: Certificate
    others: tuple[Certificate, ...]
    starts: int
    unbounded: Certificate | None = None


def search(objective: Objective, rng: np.random.Generator, with_find_map: bool = True) -> Search:
    """Climb from the model's initial point, from where `pm.find_MAP` ends, and from dispersed starts."""
    found = [summit(objective, objective.start)]
    smooth = not np.isfinite(kinks_of(objective)).any()
    starts = 1
    if with_find_map and smooth and objective.size:
        starts += 1
        _visit(objective, _by_find_map(objective, found[0].peak), found)
    for point in _dispersed(objective, found, rng):
        starts += 1
        _visit(objective, point, found)

    # Beside a proper peak, a spike such as a mixture's on a single point is reported but is not the estimate.
    proper = [one for one in found if one.kind != "unbounded"] if any(one.kind == "regular" for one in found) else found
    top = max(one.peak.value for one in proper)
    tied = [one for one in proper if one.peak.value > top - max(FLAT / 100, one.peak.blur)]
    scale = np.where(objective.bounded | (objective.start == 0), 1, np.abs(objective.start))
    best = min(
        tied,
        key=lambda one: (
            one.kind == "uncertified",
            np.linalg.norm((one.peak.full - objective.base)[objective.free] / scale),
        ),
    )
    others = sorted(
        (one for one in found if one.kind == "regular" and one is not best), key=lambda one: -one.peak.value
    )
    spikes = (one for one in found if one.kind == "unbounded" != best.kind and one.peak.value > top)
    return Search(best, tuple(others), starts, next(spikes, None))


def summit(objective: Objective, point: np.ndarray) -> Certificate:
    """The certified peak above `point`."""
    if objective.density.kinked and not objective.density.rounding:
        return sharpened(objective, summit(objective.rounded(), point))
    for _ in range(5):
        peak = local_peak(objective, point)
        try:
            return certify(peak)
        except HigherGround as higher:
            point = higher.full[objective.free]
    everything = np.ones(len(peak.point), dtype=bool)
    return Certificate("uncertified", peak, ~everything, everything, np.inf)


def _visit(objective: Objective, point: np.ndarray, found: list[Certificate]) -> None:
    """Add the peak above `point` to `found`, unless it is there already."""
    if not np.isfinite(objective.at(point)[0]) or _leads_back(objective, point, found):
        return
    new = summit(objective, point)
    for i, old in enumerate(found):
        level = abs(new.peak.value - old.peak.value) < max(old.peak.flat, new.peak.flat)
        if old.kind == new.kind == "unbounded" or (level and not _distinct(old, new)):
            if old.kind == "uncertified":
                found[i] = new
            return
    found.append(new)


def _distinct(one: Certificate, other: Certificate) -> bool:
    """Whether two level peaks are separate, and not one plateau or the same angle a turn later."""
    if not one.kind == other.kind == "regular" or one.peak.distance(other.peak.full) < 0.1:
        return False
    here, there = one.peak.objective.density.parameters(np.stack([one.peak.full, other.peak.full]))
    return not np.allclose(here, there, rtol=1e-6, atol=0)


def _leads_back(objective: Objective, point: np.ndarray, found: list[Certificate]) -> bool:
    """Whether a cheap climb from `point` comes within a standard error of a known peak, or of its plateau."""
    best = max(found, key=lambda one: one.peak.value)
    if best.kind not in ("regular", "boundary", "infinite") or best.peak.objective.size < objective.size:
        return False
    peak = best.peak
    basis = _reasonable_basis(peak, best.sound)

    def near(z: np.ndarray) -> bool:
        full = objective.embed(point + basis @ z)
        return any(one.peak.distance(full) < 1 for one in found if one.kind in ("regular", "boundary", "infinite"))

    z, value, _ = quasi_newton(
        _in_basis(objective, point, basis), np.zeros_like(point), np.eye(len(point)), 1e-3, 100, near
    )
    return near(z) and value < peak.value + 10 * peak.flat


def _reasonable_basis(peak: Peak, sound: np.ndarray) -> np.ndarray:
    return peak.frame.basis / np.where(sound, 1, peak.frame.lengths)


def _in_basis(objective: Objective, origin: np.ndarray, basis: np.ndarray) -> Function:
    def function(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective.at(origin + basis @ z)
        return value, gradient @ basis

    return function


def _by_find_map(objective: Objective, peak: Peak) -> np.ndarray:
    """`pm.find_MAP` from the initial point, in coordinates scaled by what the first climb learnt."""
    usable = peak.objective.size == objective.size
    basis = _reasonable_basis(peak, peak.frame.lengths < 1e5) if usable else np.eye(objective.size)
    iterations = int(np.clip(_BUDGET / objective.work, 15, 200))
    return _tamed(
        objective,
        objective.start + basis @ find_map(_in_basis(objective, objective.start, basis), objective.size, iterations),
        peak,
    )


def _tamed(objective: Objective, point: np.ndarray, peak: Peak) -> np.ndarray:
    """`point` with its scale parameters kept from the extremes, where a density's rounding errors look like peaks."""
    ends = np.stack([objective.start - 8, objective.start + 8, peak.full[objective.free]])
    return np.where(objective.bounded, np.clip(point, ends.min(axis=0), ends.max(axis=0)), point)


def _dispersed(objective: Objective, found: list[Certificate], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Starts opposite the best peak so far, spread as the prior is, by factors around it, and widely around it."""
    size, start = objective.size, objective.start
    cost = 30 * (objective.work + 10 * size**2)
    count = int(np.clip(_BUDGET / cost, *_STARTS)) if size else 0
    widths = _prior_widths(objective)
    for turn in range(4 * count):
        best = max(found, key=lambda one: one.peak.value)
        # Where the starts have not agreed on one proper peak, the ground is rough and deserves more of them.
        if turn >= count and (cost > _BUDGET / 10 or (len(found) == 1 and best.kind != "uncertified")):
            return
        patience = _BUDGET if len(found) == 1 and best.kind in ("ridge", "unbounded") else _PATIENCE
        if turn >= _STARTS[0] and objective.spent > patience:
            return
        centre = best.peak.full[objective.free]
        noise = rng.standard_normal((_SCREENED if turn % 2 and cost < _BUDGET / 10 else 1, size))
        if turn == 1:  # labels that can be swapped, or a sign, put a twin on the other side of the initial point
            points = np.where(objective.bounded, centre, 2 * start - centre)[None]
        elif turn == 2 and (flipped := ~objective.bounded & (centre * start < 0)).any():
            points = np.where(flipped, -centre, centre)[None]
        elif turn % 3 == 0:
            points = start + widths * noise
        elif turn % 3 == 1 and best.kind == "regular" and best.peak.objective.size == size:
            points = centre + rng.choice([5, 15, 50]) * noise @ best.peak.frame.basis.T / np.sqrt(size)
        else:
            around = start if turn % 6 < 3 else centre
            points = np.where(objective.bounded | (around == 0), around + noise, around * np.exp(noise))
        points = _tamed(objective, points, best.peak)
        yield points[objective(points)[0].argmax()] if len(points) > 1 else points[0]


def _prior_widths(objective: Objective) -> np.ndarray:
    """Roughly each coordinate's prior sd, from the prior's curvature. A flat prior gets the size of the start."""
    sizes = np.where(objective.bounded, 1, np.maximum(np.abs(objective.start), 1))
    prior = objective.density.target(Weights(likelihood=0, groups=0))
    gradients = prior(objective.embed(objective.start + np.outer([0, 0.1], sizes)))[1][:, objective.free]
    curvatures = (gradients[0] - gradients[1]) / (0.1 * sizes)
    widths = np.where(curvatures > 0, np.abs(curvatures) ** -0.5, sizes)
    return np.where(objective.bounded, np.minimum(widths, 1.5), widths)
