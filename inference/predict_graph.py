"""Predictions of a hand-written model, through its `pm.Data`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile import Mode, SharedVariable
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import CategoricalRV

from bayescope.inference.density.graphs import substitute
from bayescope.inference.density.model import Density
from bayescope.inference.predict_summary import labelled, summarise
from bayescope.inference.predict_table import CHUNK_VALUES
from bayescope.inference.results import Fit
from bayescope.models.errors import InputError


def predict_by_graph(
    fits: list[Fit], data: pd.DataFrame | Mapping[str, Any], kind: str, rng: np.random.Generator
) -> pd.DataFrame:
    """As `predict`. If the data feed several observed variables, the index has a first level that names them."""
    density = next((fit.source.density for fit in fits if fit.source), None)
    if density is None:
        raise InputError(
            "A hand-written model predicts through its graph, which this result does not hold: it was loaded from a "
            "file, or no method gave an answer. Fit the model in this process."
        )
    inputs = {rv: _data_of(rv, density) for rv in density.model.observed_RVs}
    fed = [rv for rv, found in inputs.items() if rv.ndim and any(name in data for name in found)]
    if not fed:
        names = sorted({name for found in inputs.values() for name in found})
        raise InputError(
            f"The new data has {list(data)}, and none is a pm.Data that an observed variable depends on. "
            + (f"Name its columns after {names}." if names else "Wrap the model's predictors in pm.Data.")
        )
    tables = {rv.name: _predict(fits, density, rv, inputs[rv], data, kind, rng) for rv in fed}
    return pd.concat(tables, names=["variable"]) if len(tables) > 1 else tables[fed[0].name]


def _data_of(rv: Variable, density: Density) -> dict[str, np.ndarray]:
    """The fitted values of the `pm.Data` that the distribution of `rv` reads."""
    found = ancestors(rv.owner.op.dist_params(rv.owner), blockers=density.model.free_RVs)
    named = density.model.named_vars
    return {
        v.name: density.space.data[v].data for v in found if isinstance(v, SharedVariable) and named.get(v.name) is v
    }


def _predict(
    fits: list[Fit],
    density: Density,
    rv: Variable,
    fitted: dict[str, np.ndarray],
    data: pd.DataFrame | Mapping[str, Any],
    kind: str,
    rng: np.random.Generator,
) -> pd.DataFrame:
    length = len(density.evaluate([density.space.values[rv]], density.start[None])[0][0])
    per_row = [name for name, old in fitted.items() if old.ndim and len(old) == length]
    if absent := [name for name in per_row if name not in data]:
        raise InputError(f"The new data lacks {absent}, which {rv.name} needs a value of for each row.")
    new = {name: _like(name, data[name], old) for name, old in fitted.items() if name in data}
    lengths = {len(new[name]) for name in per_row}
    if len(lengths) != 1 or 0 in lengths:
        raise InputError(
            f"The new data must give {per_row or 'a pm.Data with a value per row'} the same, positive, length."
        )
    count, classes = lengths.pop(), isinstance(rv.owner.op, CategoricalRV)
    simulated = kind == "observation" and not classes

    def some(values: dict[str, np.ndarray], rows: slice) -> tuple[Variable, dict[str, np.ndarray]]:
        part = {name: value[rows] if name in per_row else value for name, value in values.items()}
        rest = tuple(rv.shape[1 : rv.ndim - rv.owner.op.ndim_supp])
        return change_dist_size(rv, (len(part[per_row[0]]), *rest)), part

    sources = [fit.source if fit.has_estimates else None for fit in fits]
    usable = [source for source in sources if source and source.points is not None]
    _check_rows_stand_alone(density, rv, fitted, per_row, usable[0].points[0, :1] if usable else density.start[None])
    most = max((source.points[..., 0].size for source in usable if source.points is not None), default=1)
    step, chunks = max(1, 4 * CHUNK_VALUES // most), []
    for first in range(0, count, step):
        outcome, part = some(new, slice(first, first + step))
        try:
            by_method = [source and _summary(source, outcome, part, simulated, rng) for source in sources]
        except (IndexError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{rv.name} cannot be predicted from these data: {cause}") from None
        shape = next((found.shape for found in by_method if found is not None), (len(part[per_row[0]]), 3))
        chunks.append(np.stack([np.full(shape, np.nan) if found is None else found for found in by_method], axis=1))
    values = np.concatenate(chunks)
    index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(count)
    return labelled(values, index, [fit.method for fit in fits], range(values[0, 0].size // 3 * (values.ndim > 3)))


def _like(name: str, values: Any, old: np.ndarray) -> np.ndarray:
    """New values of a `pm.Data`, with the type and the further axes of the old ones."""
    try:
        new = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"The new values of {name} must be numbers, coded as they were for fitting.") from None
    if new.ndim != old.ndim or new.shape[1:] != old.shape[1:]:
        raise InputError(f"The new {name} has shape {new.shape}, unlike the fitted {old.shape}. Pass a dict of arrays.")
    if old.dtype.kind in "iub" and not (new == np.round(new)).all():
        raise InputError(f"The pm.Data {name} holds integers, but its new values do not. Build it from floats.")
    return new.astype(old.dtype)


def _check_rows_stand_alone(
    density: Density, rv: Variable, fitted: dict[str, np.ndarray], per_row: list[str], point: np.ndarray
) -> None:
    """Refuse a model in which the last row's distribution changes when the other rows are taken away."""
    inner = [var for var in ancestors([rv], blockers=[*density.model.free_RVs]) if _is_random(var, density)]
    parameters = [p for var in inner for p in var.owner.op.dist_params(var.owner) if not _is_random(p, density)]
    whole = density.compute(parameters, point)
    try:
        alone = density.compute(parameters, point, {name: fitted[name][-1:] for name in per_row})
        same = all(
            np.allclose(a, b, equal_nan=True) and a.shape[1:2] != fitted[per_row[0]].shape[:1]
            if a.shape == b.shape and a.ndim > 1 and a.shape[1] > 1
            else np.allclose(a if a.shape == b.shape else a[:, -1:], b, equal_nan=True)
            for a, b in zip(whole, alone, strict=True)
        )
    except (AssertionError, IndexError, TypeError, ValueError):
        same = False
    if not same:
        raise InputError(
            f"The distribution of a row of {rv.name} depends on more than that row of {per_row}: on other rows, as in "
            "x - x.mean(), or on an array or a variable with a value per row. Put each predictor in a pm.Data, and "
            "centre it by a fixed number."
        )


def _is_random(var: Variable, density: Density) -> bool:
    return (
        var.owner is not None
        and hasattr(var.owner.op, "dist_params")
        and var not in density.model.free_RVs
        and hasattr(var, "ndim")
    )


def _summary(
    source: Any, outcome: Variable, data: dict[str, np.ndarray], simulated: bool, rng: np.random.Generator
) -> np.ndarray:
    density = source.density
    points = None if source.points is None else source.points.reshape(-1, density.size)
    spread = _simulate(density, outcome, data, points, rng) if simulated and points is not None else None
    try:
        op = outcome.owner.op
        expected = op.dist_params(outcome.owner)[0] if isinstance(op, CategoricalRV) else mean(outcome)
    except NotImplementedError:  # PyMC knows no mean for it, or it has none
        if spread is None:
            raise ValueError("its distribution has no known mean. Use kind='observation'.") from None
        return summarise(spread.mean(axis=1), spread, outcome.dtype.startswith("int"))

    def at(where: np.ndarray) -> np.ndarray:
        return np.moveaxis(density.compute([expected], where, data)[0], 0, 1)

    means = at(points if source.mode is None else source.mode[None])
    if not simulated and points is not None:
        spread = means if source.mode is None else at(points)
    return summarise(means.mean(axis=1), spread, simulated and outcome.dtype.startswith("int"))


def _simulate(
    density: Density, outcome: Variable, data: dict[str, np.ndarray], points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A new outcome at each point. Not every distribution's sampler can be vectorised, so it is called per point."""
    free = {rv: rv.type() for rv in density.roles.free}
    new = {density.model[name]: pt.constant(value) for name, value in data.items()}
    (graph,) = substitute([outcome], density.space.data | new | density.space.values | free)
    draw = pm.compile(list(free.values()), graph, random_seed=rng, mode=Mode("py", None), on_unused_input="ignore")
    return np.stack([draw(*values) for values in zip(*density.compute(list(free), points), strict=True)], axis=1)
