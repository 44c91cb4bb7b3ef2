"""Predictions for new rows, by each estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayescope.inference.checks.cache import as_comparison
from bayescope.inference.predict_summary import labelled, summarise, wald, without_false_certainty
from bayescope.inference.predict_table import Draws, Predictor, Rows, count_of
from bayescope.inference.results import Comparison, Fit
from bayescope.inference.settings import whole_number
from bayescope.models.errors import InputError
from bayescope.models.formula.values import columns_in, select
from bayescope.models.links import NUMPY
from bayescope.models.notes import Notes, notes_of
from bayescope.models.table_model import Data, TableModel
from bayescope.models.tables import read_table

KINDS = ("mean", "observation")


def predict(
    result: Comparison | Fit,
    new_data: Data | Mapping[str, Any],
    kind: str = "mean",
    seed: int | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The `estimate` and 95% interval (`lower`, `upper`) for each new row, indexed by (row, method).

    For the MLE and the MAP the estimate is the plug-in at the optimum, and the interval comes from the normal
    approximation around it. A method with no estimates, and a row with a missing predictor, get NaN. An outcome with
    classes gets their probabilities, indexed by (row, method, class).

    Args:
        new_data: A DataFrame or the path of a table. For a hand-written model, the new values of its `pm.Data` by name,
            as a table or as a dict of arrays.
        kind: "mean" gives the interval of the outcome's mean, and "observation" that of one new outcome.
        seed: By default that of the fit, so that a result always predicts the same.
        encoding: That of a text file, if not UTF-8.
    """
    comparison = as_comparison(result)
    fits = list(comparison.values())
    if kind not in KINDS:
        raise InputError(f"kind must be 'mean' or 'observation', but is {kind!r}.")
    spec, rng = comparison.description.spec, np.random.default_rng(seed_for(comparison, seed))
    if spec is None:
        from bayescope.inference.predict_graph import predict_by_graph

        data = new_data if isinstance(new_data, Mapping) else read_table(new_data, encoding=encoding)
        return predict_by_graph(fits, data, kind, rng)
    table = read_table(_as_table(new_data), encoding=encoding)
    predictor = Predictor(spec)
    values = _predict_rows(predictor, fits, table, kind, rng)
    return labelled(values, table.index, [fit.method for fit in fits], predictor.classes)


def seed_for(result: Comparison, seed: int | None) -> int:
    return whole_number("seed", result.settings.get("seed", 0) if seed is None else seed, 0)


def training_notes(result: Comparison, function: str) -> Notes:
    """The notes of a table model that was fitted in this process, which hold its rows."""
    if result.description.spec is None:
        raise InputError(f"{function} needs a model of a table, such as bs.regression builds, not a hand-written one.")
    source = next((fit.source for fit in result.values() if fit.source), None)
    if source is None:
        raise InputError(
            f"{function} needs the rows that were fitted, which a saved file does not hold. "
            "Call it before bs.save, which then keeps its table."
        )
    return notes_of(source.density.model)


def _as_table(new_data: Data | Mapping[str, Any]) -> Data:
    if not isinstance(new_data, Mapping):
        return new_data
    try:
        return pd.DataFrame(new_data, None if any(map(np.ndim, new_data.values())) else [0])
    except ValueError as error:
        raise InputError(f"The new data must be columns of equal length, such as {{'x': [1, 2]}}: {error}.") from None


def _predict_rows(
    predictor: Predictor, fits: list[Fit], table: pd.DataFrame, kind: str, rng: np.random.Generator
) -> np.ndarray:
    trials = predictor.model.outcome.trials
    # All that can be said of a new class is its probability.
    simulated = kind == "observation" and not predictor.classes
    table = select(table, list(dict.fromkeys(predictor.columns + columns_in([trials] if trials and simulated else []))))
    complete = np.flatnonzero(table.notna().all(axis=1))
    parameters = [(predictor.plug_in(fit), predictor.posterior(fit, rng)) for fit in fits]
    if simulated:
        parameters = [(plug_in, draws and predictor.with_noise(draws, rng)) for plug_in, draws in parameters]
    most = max(1, *(count_of(draws) for _, draws in parameters))
    values = np.full((len(table), len(fits), *([len(predictor.classes)] if predictor.classes else []), 3), np.nan)
    for chunk in predictor.chunks(len(complete), 1):  # a bad value in the last row is refused before the long part
        predictor.rows(table.iloc[complete[chunk]])
    for chunk in predictor.chunks(len(complete), most):
        rows = predictor.rows(table.iloc[complete[chunk]])
        for position, (plug_in, draws) in enumerate(parameters):
            if plug_in or draws:
                values[complete[chunk], position] = _summary(rows, plug_in, draws, rng if simulated else None)
    return values if simulated else without_false_certainty(values, fits)


def _summary(rows: Rows, plug_in: Draws | None, draws: Draws | None, rng: np.random.Generator | None) -> np.ndarray:
    """One fit's prediction of the mean or, given `rng`, of a new outcome."""
    model = rows.model
    if plug_in and draws and not rng and _is_plain(model):
        # The draws have exactly the normal approximation's covariance, so this has no Monte Carlo error.
        return model.link.inverse(NUMPY, wald(rows.linear(plug_in)[:, 0], rows.linear(draws).std(axis=1)))
    means = rows.mean(plug_in or draws or {})
    if rng:
        outcomes = rows.outcomes(draws, rng) if draws else None
        return summarise(means.mean(axis=1) * np.ravel(rows.trials()), outcomes, model.family.support.discrete)
    return summarise(means.mean(axis=1), (rows.mean(draws) if draws else None) if plug_in else means)


def _is_plain(model: TableModel) -> bool:
    """Whether the mean rises with one linear predictor, and depends on nothing else."""
    others = model.design.groupings or model.outcome.classes or model.family.expected
    return model.spec["kind"] == "regression" and model.link.name != "inverse" and not others
