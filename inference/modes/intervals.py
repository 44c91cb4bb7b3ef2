"""Profile intervals for reported parameters: which quantity to walk for each, and what its walk means."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayescope.inference.modes.climb import Function
from bayescope.inference.modes.optimum import Optimum
from bayescope.inference.modes.profile import CRITICAL, Side, Terrain, walk

# How far along an open side, on a log or logit scale, a parameter is at the edge of its support.
_EDGE = 1000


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
    density, estimates = optimum.density, optimum.table()["estimate"].to_numpy()
    sizes = np.linalg.norm(terrain.basis, axis=1)
    origin = terrain.objective.embed(terrain.origin)
    uses = np.array([optimum.reach(np.array([j])) for j in terrain.objective.free])
    found = {}
    for i in np.flatnonzero(wanted):
        used, on_edge = np.flatnonzero(uses[:, i]), bool(optimum.pinned[i] or optimum.walled[i])
        own = _with_wall(terrain, used) if optimum.walled[i] else terrain
        single = len(used) == 1
        quantity = _coordinate(used[0]) if single else _parameter(optimum, own, i, used, 1e-5 * sizes[used])
        if not np.any(quantity(own.origin)[1] @ own.basis):
            continue
        top = optimum.mode[own.objective.free]
        signs = [np.sign(quantity(own.origin)[0] - quantity(top)[0])] if on_edge else [-1, 1]
        bounded = single and bool(own.objective.bounded[used[0]])
        sides = [walk(own, _times(quantity, sign), on_edge, 2.5 if bounded else np.inf) for sign in signs]

        ends = []
        for side, sign in zip(sides, signs, strict=True):
            end = side.end.copy()
            if side.status == "open" and single:
                end[used[0]] += sign * (_EDGE if bounded else np.inf)
            ends.append(end)
        points = np.tile(origin, (sum(len(side.points) + 1 for side in sides), 1))
        points[:, own.objective.free] = np.concatenate([*(side.points for side in sides), ends])
        found[optimum.labels[i]] = _profile(density.parameters(points)[:, i], sides, estimates[i])
    return found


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

    return quantity
