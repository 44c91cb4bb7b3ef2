"""A point at which the density is positive, or the reason that the data are impossible."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from pytensor.scalar import Cast

from bayescope.inference.density.graphs import without_checks
from bayescope.inference.density.model import Density
from bayescope.inference.findings import listed
from bayescope.models.errors import InputError
from bayescope.models.lineage import operation_of

_SPREADS = (1e-6, 1e-3, 0.1, 1, 3, 10, 30, 1e3, 1e6)
_TRIES = 30


def usable_start(density: Density, log_density: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """PyMC's initial point if `log_density` is finite there, or else the best of the nearest points at which it is.

    Raises:
        InputError: If there is none, naming the variable and rows that have no probability wherever was tried.
    """
    _refuse_fractions(density)
    start = np.nan_to_num(density.start, posinf=10, neginf=-10)
    if np.isfinite(log_density(start[None])[0]):
        return start
    rng, space = np.random.default_rng(0), density.space
    tried = []
    for spread in _SPREADS:
        widths = np.where(space.bounded, min(spread, 30), spread * np.maximum(np.abs(start), 1))
        noise = rng.standard_normal((_TRIES, density.size))
        # Many coordinates that must all be positive, or all negative, never are so by chance.
        noise[0], noise[1] = np.abs(noise[0]), -np.abs(noise[1])
        points = start + widths * noise
        values = log_density(points)
        if np.isfinite(values).any():
            return points[np.nanargmax(np.where(np.isfinite(values), values, np.nan))]
        tried.append(points[:4])
    raise InputError(_why_impossible(density, np.concatenate([start[None], *tried])))


def log_terms(density: Density, points: np.ndarray) -> dict[str, np.ndarray]:
    """Each variable's elementwise log density at each point, computed without compiling."""
    terms = density.space.terms
    values = density.evaluate(without_checks(list(terms.values())), points)
    return {var.name: value for var, value in zip(terms, values, strict=True)}


def _why_impossible(density: Density, points: np.ndarray) -> str:
    for name, term in log_terms(density, points).items():
        never = ~np.isfinite(term).any(axis=0)
        if not never.any():
            continue
        observed = density.layout.observations.get(name)
        if observed is None:
            return (
                f"{name!r} has no probability at any starting point tried. Check its arguments, or give it an initval."
            )
        cells = np.argwhere(np.atleast_1d(never))
        labels = density.notes.rows
        rows = list(dict.fromkeys(cell[0] if labels is None else labels[cell[0]] for cell in cells))
        value = observed[tuple(cells[0])] if never.ndim and never.shape == observed.shape[: never.ndim] else observed
        cause = (
            "Look for a missing or infinite value among its inputs."
            if np.isnan(term[0][never]).all()
            else "Correct the data, or choose a distribution that allows them."
        )
        return (
            f"The data of {name!r} are impossible under the model, at every parameter value tried, in "
            f"row{'s' * (len(rows) > 1)} {listed(rows)} (the first holds {value}). {cause}"
        )
    return (
        "No starting point was found at which the model's density and its gradient are finite. "
        "Give the variables an initval at which the data are possible."
    )


def _refuse_fractions(density: Density) -> None:
    """PyMC would cut them to whole numbers. It has already done so, unseen, unless they came through `pm.Data`."""
    for rv in density.roles.observed:
        value = density.space.values[rv]
        if isinstance(operation_of(value), Cast) and rv.dtype.startswith("int"):
            raw = np.atleast_1d(density.evaluate(value.owner.inputs, density.start[None])[0][0])
            if len(cells := np.argwhere(raw != np.round(raw))):
                raise InputError(
                    f"{rv.name!r} has a distribution of whole numbers, but row {cells[0][0]} holds "
                    f"{raw[tuple(cells[0])]}. Correct the data, or choose a continuous distribution."
                )
