"""Predictions of a hand-written model, through its `pm.Data`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pymc.distributions.shape_utils import change_dist_size
from pymc.exceptions import UndefinedMomentException
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayescope.inference.checks.simulation import Conditionals, simulate
from bayescope.inference.density.graphs import substitute
from bayescope.inference.density.model import Density
from bayescope.inference.predict_summary import COLUMNS, labelled, summarise
from bayescope.inference.quiet import quietly
from bayescope.inference.results import Fit, Source
from bayescope.models.errors import InputError

_ROWS_AT_ONCE = 2_000  # with 4,000 draws, 64 MB an array

Arrays = dict[str, np.ndarray]


def predict_by_graph(
    fits: list[Fit], data: pd.DataFrame | Mapping[str, Any], kind: str, rng: np.random.Generator
) -> pd.DataFrame:
    """As `predict`. If the data feed several observed variables, the index has a first level that names them."""
    density = next((fit.source.density for fit in fits if fit.source), None)
    if density is None:
        raise InputError(
            "A hand-written model predicts through its graph, which a saved file does not hold. "
            "Fit the model in this process."
        )
    with quietly():
        outcomes = [_Outcome(density, rv) for rv in density.model.observed_RVs if rv.ndim]
        fed = [outcome for outcome in outcomes if any(name in data for name in outcome.per_row)]
        if not fed:
            names = sorted({name for outcome in outcomes for name in outcome.per_row})
            raise InputError(
                f"The new data has {list(data)}, and none is a pm.Data with a value per observed row. "
                + (f"Name its columns after {names}." if names else "Wrap the model's predictors in pm.Data.")
            )
        tables = {outcome.rv.name: outcome.predict(fits, data, kind, rng) for outcome in fed}
    return pd.concat(tables, names=["variable"]) if len(tables) > 1 else tables[fed[0].rv.name]


class _Outcome:
    """An observed variable.

    Attributes:
        fitted: The values, when it was fitted, of the `pm.Data` that its distribution reads.
        per_row: The names of those that have a value for each of its rows.
        indices: The names of those that pick a group.
    """

    def __init__(self, density: Density, rv: Variable) -> None:
        self.density, self.rv = density, rv
        read = list(ancestors(self._parameters(rv), blockers=density.model.free_RVs))
        lookups = [var.owner for var in read if var.owner and isinstance(var.owner.op, AdvancedSubtensor)]
        self.indices = {index.name for lookup in lookups for index in lookup.inputs[1:]}
        named = [var for var in read if isinstance(var, SharedVariable) and var.name in density.model.named_vars]
        self.fitted: Arrays = {var.name: density.space.data[var].data for var in named}
        self.rows = density.compute([rv], density.start[None])[0].shape[1]
        self.per_row = [name for name, values in self.fitted.items() if values.shape[:1] == (self.rows,)]

    def predict(
        self, fits: list[Fit], data: pd.DataFrame | Mapping[str, Any], kind: str, rng: np.random.Generator
    ) -> pd.DataFrame:
        new = {name: _like(name, data[name], old) for name, old in self.fitted.items() if name in data}
        for name in self.indices & new.keys():
            if (new[name] < min(0, self.fitted[name].min())).any():  # pandas codes a label that it lacks as -1
                raise InputError(
                    f"{name} is {new[name].min()} in a new row, which is not one of the fitted groups' codes."
                )
        lengths = {len(new.get(name, ())) for name in self.per_row}
        if len(lengths) > 1 or 0 in lengths:
            raise InputError(f"{self.rv.name} needs a value of each of {self.per_row} for every new row.")
        count, sources = lengths.pop(), [fit.source if fit.has_estimates else None for fit in fits]
        self._check_rows_stand_alone()
        chunks = []
        for first in range(0, count, _ROWS_AT_ONCE):
            part = new | {name: new[name][first : first + _ROWS_AT_ONCE] for name in self.per_row}
            try:
                found = [self._summary(source, part, kind, rng) if source else None for source in sources]
            except (IndexError, TypeError, ValueError) as error:
                raise InputError(f"{self.rv.name} cannot be predicted: {str(error).splitlines()[0]}") from None
            missing = np.full((min(_ROWS_AT_ONCE, count - first), len(COLUMNS)), np.nan)
            missing = next((values * np.nan for values in found if values is not None), missing)
            chunks.append(np.stack([missing if values is None else values for values in found], axis=1))
        values = np.concatenate(chunks)
        classes = range(values[0, 0].size // len(COLUMNS) if values.ndim > 3 else 0)
        index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(count)
        return labelled(values, index, [fit.method for fit in fits], classes)

    def _parameters(self, rv: Variable) -> list[Variable]:
        """The parameters of a distribution, and of those inside it, as in a mixture."""
        found = []
        for var in rv.owner.op.dist_params(rv.owner):
            inner = var.owner and hasattr(var.owner.op, "dist_params") and var not in self.density.model.basic_RVs
            found += self._parameters(var) if inner else [var]
        return found

    def _check_rows_stand_alone(self) -> None:
        """Refuse a model in which the last row's distribution changes when the other rows are taken away."""
        density, parameters = self.density, self._parameters(self.rv)
        point = density.start[None] + np.random.default_rng(0).uniform(0.01, 0.1, density.size)  # no slope is 0 here
        last = [v[:, -1:] if v.shape[1:2] == (self.rows,) else v for v in density.compute(parameters, point)]
        try:
            alone = density.compute(parameters, point, {name: self.fitted[name][-1:] for name in self.per_row})
            same = all(np.allclose(a, b, atol=0, equal_nan=True) for a, b in zip(last, alone, strict=True))
        except (AssertionError, IndexError, TypeError, ValueError):
            same = False
        if not same:
            raise InputError(
                f"A row of {self.rv.name} depends on more than that row of {self.per_row}: on other rows, as in "
                "x - x.mean(), or on an array or a variable with a value per row. Put each predictor in a pm.Data, "
                "and centre it by a fixed number."
            )

    def _summary(self, source: Source, data: Arrays, kind: str, rng: np.random.Generator) -> np.ndarray:
        density, rv = source.density, self.rv
        outcome = change_dist_size(rv, (len(data[self.per_row[0]]), *rv.shape[1 : rv.ndim - rv.owner.op.ndim_supp]))
        new = {density.model[name]: pt.constant(values) for name, values in data.items()}
        (outcome,) = substitute([outcome], new | {var: var for var in density.model.basic_RVs})
        assert source.points is not None
        points = source.points.reshape(-1, density.size)
        classes, whole = isinstance(rv.owner.op, CategoricalRV), rv.dtype.startswith("int")
        simulated = _simulate(density, outcome, points, rng) if kind == "observation" and not classes else None
        try:
            expected = self._parameters(outcome)[0] if classes else mean(outcome)
        except (NotImplementedError, UndefinedMomentException):
            if simulated is None:
                raise ValueError("PyMC knows no mean of its distribution. Use kind='observation'.") from None
            return summarise(simulated.mean(axis=1), simulated, whole)

        def means_at(where: np.ndarray) -> np.ndarray:
            return np.moveaxis(density.compute([expected], where)[0], 0, 1)

        means = means_at(points if source.mode is None else source.mode[None])
        if simulated is not None:
            return summarise(means.mean(axis=1), simulated, whole)
        return summarise(means.mean(axis=1), means if source.mode is None else means_at(points))


def _like(name: str, values: Any, old: np.ndarray) -> np.ndarray:
    """New values of a `pm.Data`, with the type and the further axes of the old ones."""
    try:
        new = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"The new values of {name} must be numbers, coded as they were for fitting.") from None
    if new.ndim != old.ndim or new.shape[1:] != old.shape[1:]:
        raise InputError(f"The new {name} has shape {new.shape}, unlike the fitted {old.shape}. Pass a dict of arrays.")
    # Fractions are kept, since a predictor may have been whole by chance. As an index they raise an error.
    return new.astype(old.dtype) if np.array_equal(new, new.astype(old.dtype)) else new


def _simulate(density: Density, outcome: Variable, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A new outcome at each point, with the points on the second axis."""
    model = Conditionals(density)
    draws = model.feed(density.values(points, list(model.inputs)))
    return np.moveaxis(simulate(model.of(outcome), draws, len(points), rng), 0, 1)
