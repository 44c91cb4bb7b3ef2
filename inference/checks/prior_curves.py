"""Each main parameter's marginal prior density, to draw beside its posterior."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayescope.inference.checks.draws import density_of
from bayescope.inference.checks.priors import FLAT, PriorDraws
from bayescope.inference.checks.records import PriorCurve
from bayescope.inference.checks.simulation import Conditionals
from bayescope.inference.density.batches import at_draws
from bayescope.inference.density.graphs import without_checks
from bayescope.inference.density.model import Density
from bayescope.inference.results import Comparison

MAX_CURVES = 200
_POINTS, _MARGIN = 200, 0.35
# The draws of the prior, fewer for a model whose parameters are so many that they would pass the second number.
_DRAWS, _VALUES, _FEWEST_DRAWS = 2000, 2_000_000, 200


def prior_curves(result: Comparison, rng: np.random.Generator) -> dict[str, PriorCurve]:
    density = density_of(result)
    model, layout, grids = Conditionals(density), density.layout, _grids(result)
    count = int(np.clip(_VALUES // density.size, _FEWEST_DRAWS, _DRAWS))
    prior, curves = PriorDraws(model, count, rng), {}
    reshaped = set(ancestors(density.roles.prior))

    for rv, (columns, cells) in free_values_of_labels(density, np.nan_to_num(density.start)).items():
        graph, flat = model.of(rv), prior.faults.get(rv.name) == FLAT
        wanted = [(column, cell) for column, cell in zip(columns, cells, strict=True) if column in grids]
        plain = rv.dtype.startswith("float") and getattr(rv.owner.op, "ndim_supp", None) == 0
        if wanted and plain and not model.parents(graph) and rv not in reshaped and (flat or rv.name in prior.values):
            value, shape = model.inputs[rv.name], layout.shapes[rv.name]
            points = np.zeros((_POINTS, int(np.prod(shape))), rv.dtype)
            for column, cell in wanted:
                points[:, cell] = grids[column]
            graphs = without_checks([pm.logp(graph, value)])
            logs = at_draws(graphs, {value: points.reshape(-1, *shape)}, _POINTS)[0].reshape(_POINTS, -1)
            for column, cell in wanted:
                heights = np.nan_to_num(np.exp(logs[:, cell]), posinf=np.inf)
                curves[column] = PriorCurve(grids[column], heights, "flat" if flat else "exact")

    first = 0
    for name, labels in layout.reported.items():
        own, first = range(first, first + len(labels)), first + len(labels)
        graph = model.inputs[name] if name in model.inputs else model.of(density.model[name])
        parents = model.parents(graph)
        if not (rest := [column for column in own if column in grids and column not in curves]):
            continue
        if parents and set(parents) <= set(prior.values) and graph.dtype.startswith("float"):
            draws = at_draws([graph], model.feed(prior.values), count)[0].reshape(count, -1)
            curves |= {c: found for c in rest if (found := _smoothed(draws[:, c - own.start], grids[c]))}
    return {layout.labels[column]: curves[column] for column in sorted(curves)}


def free_values_of_labels(density: Density, point: np.ndarray) -> dict[Variable, tuple[np.ndarray, np.ndarray]]:
    """For each free variable, the positions of the reported parameters that are values of it, and of those values.

    They are told by being equal near `point`, which also finds a vector that is only assembled from several variables.
    """
    noise = np.random.default_rng(0).uniform(0.01, 0.02, (2, density.size))
    values = density.values(point + noise * np.where(density.space.bounded, 1, np.maximum(np.abs(point), 1e-3)))
    reported: dict[tuple[float, ...], list[int]] = {}
    for column, pair in enumerate(density.layout.columns(values).T.tolist()):
        if pair[0] != pair[1]:
            reported.setdefault(tuple(pair), []).append(column)
    found = {}
    for rv in density.roles.free:
        pairs = enumerate(values[rv.name].reshape(2, -1).T.tolist())
        if matches := [(column, cell) for cell, pair in pairs for column in reported.get(tuple(pair), ())]:
            columns, cells = np.transpose(matches)
            found[rv] = columns, cells
    return found


def _grids(result: Comparison) -> dict[int, np.ndarray]:
    """By position, the values to draw each parameter over. Short variables go first, then what methods differ on."""
    numbers = np.hstack([fit.estimates[["estimate", "lower", "upper"]].to_numpy() for fit in result.values()])
    finite = np.isfinite(numbers)
    low, high = np.where(finite, numbers, np.inf).min(axis=1), np.where(finite, numbers, -np.inf).max(axis=1)
    lengths = [len(labels) for labels in density_of(result).layout.reported.values()]
    estimates = pd.DataFrame(np.where(finite, numbers, np.nan)[:, ::3])
    disagreement = ((estimates.max(axis=1) - estimates.min(axis=1)) / (high - low)).fillna(0)
    order = np.lexsort((-disagreement, np.repeat(lengths, lengths)))
    chosen = order[(high - low > 1e-12 * np.abs(high))[order]][:MAX_CURVES]
    return {int(i): low[i] + (high[i] - low[i]) * np.linspace(-_MARGIN, 1 + _MARGIN, _POINTS) for i in chosen}


def _smoothed(draws: np.ndarray, grid: np.ndarray) -> PriorCurve | None:
    """A kernel density estimate, reflected at the ends of the draws so that it stays level up to a bound."""
    finite = draws[np.isfinite(draws)]
    if len(finite) < 2 or not (spread := np.ptp(np.quantile(finite, [0.25, 0.75])) / 1.349):
        return None
    width, low, high = min(spread, finite.std()) * len(finite) ** -0.2, finite.min(), finite.max()
    centres = np.concatenate([finite, 2 * low - finite, 2 * high - finite])
    counts, edges = np.histogram(centres, 2 * _POINTS, (grid[0] - 4 * width, grid[-1] + 4 * width))
    width = max(width, edges[1] - edges[0])
    kernel = np.exp(-0.5 * ((grid[:, None] - (edges[1:] + edges[:-1]) / 2) / width) ** 2)
    heights = kernel @ counts / (len(draws) * width * np.sqrt(2 * np.pi))
    return PriorCurve(grid, np.where((grid >= low) & (grid <= high), heights, 0), "simulated")
