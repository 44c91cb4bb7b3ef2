"""Profile intervals for reported parameters: which quantity to walk for each, and what its walk means."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import xarray as xr

from bayescope.inference.modes.climb import Function
from bayescope.inference.modes.optimum import Optimum
from bayescope.inference.modes.profile import CRITICAL, Side, Terrain, walk, widened

# How far along an open side, on a log or logit scale, a parameter is at the edge of its support.
_EDGE = 1000
# The ends of this many intervals that near an edge serve as further starts for the others.
_MAX_LOOSE = 3


@dataclass(frozen=True, eq=False)
class Profile:
    """One parameter's profile: its `values` in order, the `falls` from the maximum there, and its interval."""

    values: np.ndarray
    falls: np.ndarray
    lower: float
    upper: float
    lost: bool


def profiles(optimum: Optimum, wanted: np.ndarray) -> dict[str, Profile]:
    """The profile of each parameter that `wanted` marks.

    Raises:
        HigherGround: If a walk finds that the optimum was not the highest point.
    """
    if not wanted.any():
        return {}
    terrain = _terrain(optimum)
    uses = np.array([optimum.reach(np.array([j])) for j in terrain.objective.free])
    twins = _first_twins(optimum, terrain, np.flatnonzero(wanted))
    walks = {i: _walks(optimum, terrain, i, np.flatnonzero(uses[:, i])) for i in dict.fromkeys(twins.values())}
    loose = [i for i, own in walks.items() if any(one.reaches_edge for one in own)]
    guides = [one for i in loose[:_MAX_LOOSE] for one in walks[i]]
    for i in [*loose, *(i for i in walks if i not in loose)]:
        for one, guide in product(walks[i], guides):
            for start in () if guide in walks[i] else guide.starts:
                one.side = widened(one.side, one.terrain, one.quantity, start, one.longest)

    estimates, found = optimum.table()["estimate"].to_numpy(), {}
    for i, own in walks.items():
        if own:
            points = np.concatenate([*(one.side.points for one in own), [one.end for one in own]])
            full = np.tile(terrain.objective.embed(terrain.origin), (len(points), 1))
            full[:, terrain.objective.free] = points
            values = optimum.density.parameters(full)[:, i]
            found[i] = _profile(values, [one.side for one in own], estimates[i])
    if len(corners := _corners(terrain, [one for own in walks.values() for one in own])):
        values = optimum.density.parameters(terrain.objective.embed(corners))
        found = {i: _stretched(profile, values[:, i]) for i, profile in found.items()}
    return {optimum.labels[i]: found[first] for i, first in twins.items() if first in found}


def _corners(terrain: Terrain, walks: list[_Walk]) -> np.ndarray:
    """Points within the 95% region where a row of a Cholesky factor has vanished, and its correlations are 1 or -1."""
    objective, points = terrain.objective, []
    for end in (one.side.end for one in walks if one.coordinate is None and one.side.status == "open"):
        shrunk = objective.bounded & (end < terrain.origin - 8)
        vanished = ~objective.bounded & (np.abs(end) < 1e-3 * np.linalg.norm(terrain.basis, axis=1))
        if shrunk.any() and vanished.any():
            points += [np.where(vanished, sign * end, end - 20 * shrunk) for sign in (1, -1)]
    found = np.reshape(points, (-1, objective.size))
    return found[objective(found)[0] > terrain.peak.value - CRITICAL**2 / 2] if points else found


def _stretched(profile: Profile, values: np.ndarray) -> Profile:
    """`profile` with an interval that takes in `values`. A correlation that reaches both ends needs no more walking."""
    lower, upper = np.fmin.reduce([profile.lower, *values]), np.fmax.reduce([profile.upper, *values])
    return replace(profile, lower=lower, upper=upper, lost=profile.lost and not np.allclose([lower, upper], [-1, 1]))


def _first_twins(optimum: Optimum, terrain: Terrain, wanted: np.ndarray) -> dict[int, int]:
    """For each wanted parameter, the first that always equals it, as a correlation does its mirror image."""
    moves = 0.1 * np.random.default_rng(0).standard_normal((2, terrain.basis.shape[1])) @ terrain.basis.T
    values = optimum.density.parameters(terrain.objective.embed(terrain.origin + moves))[:, wanted].T
    same = (np.abs(values[:, None] - values) < 1e-9 * np.ptp(values, axis=1)[:, None]).all(axis=2)
    return dict(
        zip(wanted.tolist(), wanted[(same | np.eye(len(wanted), dtype=bool)).argmax(axis=1)].tolist(), strict=True)
    )


@dataclass(eq=False)
class _Walk:
    """One side of one parameter's profile. `coordinate` is the only one that the parameter uses, if there is one."""

    terrain: Terrain
    quantity: Function
    sign: float
    coordinate: int | None
    pinned: bool

    def __post_init__(self) -> None:
        self.bounded = self.coordinate is not None and bool(self.terrain.objective.bounded[self.coordinate])
        self.longest = 2.5 if self.bounded else np.inf
        self.side = walk(self.terrain, self.quantity, self.pinned, self.longest)

    @property
    def reaches_edge(self) -> bool:
        """Whether the interval comes near an edge of the support."""
        span = np.ptp(self.side.points[self.side.falls < CRITICAL**2, self.coordinate]) if self.bounded else 0
        return self.bounded and (self.pinned or self.side.status == "open" or span > 2)

    @property
    def starts(self) -> list[np.ndarray]:
        """The interval's end, with and without the other scales brought back from where no gradient may move them."""
        origin, others = self.terrain.origin, self.terrain.objective.bounded.copy()
        others[self.coordinate] = False
        near = np.where(others, np.clip(self.side.end, origin - 1, origin + 1), self.side.end)
        return [near, self.side.end] if self.side.status == "closed" and (near != self.side.end).any() else [near]

    @property
    def end(self) -> np.ndarray:
        end = self.side.end.copy()
        if self.side.status == "open" and self.coordinate is not None:
            end[self.coordinate] += self.sign * (_EDGE if self.bounded else np.inf)
        return end


def _walks(optimum: Optimum, terrain: Terrain, i: int, used: np.ndarray) -> list[_Walk]:
    """Both sides of parameter `i`, or the one that leads in from its boundary."""
    steps, single = 1e-5 * np.linalg.norm(terrain.basis[used], axis=1), used[0] if len(used) == 1 else None
    terrain = _with_wall(terrain, used) if optimum.walled[i] else terrain
    quantity = _parameter(optimum, terrain, i, used, steps) if single is None else _coordinate(single)
    if not np.any(quantity(terrain.origin)[1] @ terrain.basis):
        return []
    pinned, top = bool(optimum.pinned[i] or optimum.walled[i]), optimum.mode[terrain.objective.free]
    signs = [np.sign(quantity(terrain.origin)[0] - quantity(top)[0])] if pinned else [-1, 1]
    return [_Walk(terrain, _times(quantity, sign), sign, single, pinned) for sign in signs]


def as_dataset(found: dict[str, Profile]) -> xr.Dataset:
    width = max(len(profile.values) for profile in found.values())

    def padded(rows: list[np.ndarray]) -> tuple[tuple[str, str], np.ndarray]:
        return ("parameter", "point"), np.array([[*row, *[np.nan] * (width - len(row))] for row in rows])

    curves = {"value": [p.values for p in found.values()], "log_likelihood": [-p.falls for p in found.values()]}
    return xr.Dataset({name: padded(rows) for name, rows in curves.items()}, {"parameter": list(found)})


def _profile(values: np.ndarray, sides: list[Side], estimate: float) -> Profile:
    curve, ends = np.append(values[: -len(sides)], estimate), values[-len(sides) :]
    falls = np.concatenate([*(side.falls for side in sides), [0]])
    # A parameter that is not monotonic in its coordinate may turn round inside the interval.
    reached = np.concatenate([ends, curve[falls < CRITICAL**2 / 2 - 0.01]])
    curve, first = np.unique(curve, return_index=True)
    kept = np.isfinite(curve)
    return Profile(
        curve[kept],
        falls[first][kept],
        np.nanmin(reached),
        np.nanmax(reached),
        any(side.status == "lost" for side in sides),
    )


def _terrain(optimum: Optimum) -> Terrain:
    certificate, objective = optimum.certificate, optimum.objective
    peak = certificate.peak
    basis = peak.frame.basis / np.where(certificate.sound, 1, peak.frame.lengths)
    origin = peak.point if certificate.inside is None else certificate.inside
    if not optimum.walled.any():
        return Terrain(peak.objective, peak, origin, basis, ~certificate.sound)
    rows = np.isin(objective.free, peak.objective.free)
    padded = np.zeros((objective.size, basis.shape[1]))
    padded[rows] = basis
    return Terrain(objective, peak, peak.objective.embed(origin)[objective.free], padded, ~certificate.sound)


def _with_wall(terrain: Terrain, used: np.ndarray) -> Terrain:
    """`terrain` with a way in from the wall that holds these coordinates, and its origin a little way along it."""
    inward = np.zeros(terrain.objective.size)
    inward[used] = -0.5 / terrain.objective.at(terrain.origin)[1][used]
    basis, edges = np.column_stack([terrain.basis, inward]), np.append(terrain.edges, False)
    return Terrain(terrain.objective, terrain.peak, terrain.origin + inward / 2, basis, edges)


def _coordinate(j: int) -> Function:
    return lambda point: (point[j], 1.0 * (np.arange(len(point)) == j))


def _times(quantity: Function, sign: float) -> Function:
    def signed(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = quantity(point)
        return sign * value, sign * gradient

    return signed


def _parameter(optimum: Optimum, terrain: Terrain, i: int, used: np.ndarray, steps: np.ndarray) -> Function:
    """Parameter `i` and its gradient, by differences in the coordinates that it uses."""
    name, cell = [(name, k) for name, labels in optimum.density.layout.reported.items() for k in range(len(labels))][i]
    moves = np.zeros((len(used), terrain.objective.size))
    moves[np.arange(len(used)), used] = steps = np.where(steps > 0, steps, 1e-8)
    moves = np.concatenate([0 * moves[:1], moves, -moves])

    def quantity(point: np.ndarray) -> tuple[float, np.ndarray]:
        values = optimum.density.values(terrain.objective.embed(point + moves), [name])[name].reshape(len(moves), -1)[
            :, cell
        ]
        gradient = np.zeros(len(point))
        gradient[used] = (values[1 : 1 + len(used)] - values[1 + len(used) :]) / (2 * steps)
        return values[0], gradient

    # Most are linear, as an intercept at uncentred predictors is, and then no graph need be evaluated again.
    level, slope = quantity(terrain.origin)
    probes = 3 * np.random.default_rng(0).standard_normal((2, terrain.basis.shape[1])) @ terrain.basis.T
    size = np.linalg.norm(slope @ terrain.basis)
    if all(abs(quantity(terrain.origin + probe)[0] - level - slope @ probe) < 1e-6 * size for probe in probes):
        return lambda point: (level + slope @ (point - terrain.origin), slope)
    return quantity
