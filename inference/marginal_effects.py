"""Average marginal effects: how the outcome's mean moves with each predictor, averaged over the rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescope.inference.checks.cache import as_comparison
from bayescope.inference.predict import training_notes
from bayescope.inference.predict_summary import COLUMNS, summarise, without_false_certainty
from bayescope.inference.predict_table import Draws, Predictor, count_of
from bayescope.inference.results import Comparison, Fit
from bayescope.models.errors import InputError
from bayescope.models.formula.design import Design
from bayescope.models.formula.factors import Category
from bayescope.models.formula.values import columns_in, has_steps, is_numeric, level_label

_ROWS_FOR_DRAWS = 1_000  # all rows decide where an effect lies, and this many how far its draws spread around that
_DRAWS_IN_ALL = 80_000  # over all effects; each keeps at least _FEWEST_DRAWS
_FEWEST_DRAWS = 1_000
_STEP = 1e-5  # of a central difference, relative: about the cube root of the machine's precision


@dataclass(frozen=True)
class _Change:
    """Moving a column from `before` to `after`, each one value or one per row. A derivative divides by the distance."""

    label: str
    column: str
    before: Any
    after: Any
    derivative: bool = False


def marginal_effects(result: Comparison | Fit) -> pd.DataFrame:
    """The `estimate` and 95% interval (`lower`, `upper`) of each predictor's effect, indexed by (effect, method).

    A numeric predictor's effect is the derivative of the outcome's mean, through every term that reads it. That of a
    level is the change from the reference level, and that of a 0/1 column the change from 0 to 1. Each is averaged over
    the rows used for fitting. An outcome with classes has an effect on the probability of each class.
    """
    comparison = as_comparison(result)
    checks = comparison.checks
    if "marginal_effects" not in checks:
        notes = training_notes(comparison, "bs.marginal_effects")
        assert notes.spec is not None
        assert notes.table is not None
        checks["marginal_effects"] = _effects(Predictor(notes.spec), list(comparison.values()), notes.table)
    return checks["marginal_effects"].copy()


def _effects(predictor: Predictor, fits: list[Fit], table: pd.DataFrame) -> pd.DataFrame:
    changes = list(_changes(predictor.model.design, table))
    rng, everyone = np.random.default_rng(0), np.arange(len(table))
    sample = np.sort(rng.permutation(everyone)[:_ROWS_FOR_DRAWS])
    kept = max(_FEWEST_DRAWS, _DRAWS_IN_ALL // max(1, len(changes)))
    plug_ins, posteriors = [predictor.plug_in(fit) for fit in fits], [predictor.posterior(fit, rng) for fit in fits]
    posteriors = [p and {name: v[:: -(-len(v) // kept)] for name, v in p.items()} for p in posteriors]
    centres = [
        plug_in or (draws and {name: v.mean(axis=0, keepdims=True) for name, v in draws.items()})
        for plug_in, draws in zip(plug_ins, posteriors, strict=True)
    ]
    names = [f" on {name}" for name in predictor.classes] or [""]
    values = np.full((len(changes), len(fits), len(names), len(COLUMNS)), np.nan)
    for position, change in enumerate(changes):
        sampled = _average(predictor, table, change, sample, [*centres, *posteriors])
        exact = _average(predictor, table, change, everyone, centres) if len(sample) < len(table) else sampled
        for method, plug_in in enumerate(plug_ins):
            if centres[method]:
                # What the sample misses at the centre, it misses at each draw too, to first order.
                draws = sampled[len(fits) + method] + exact[method] - sampled[method] if posteriors[method] else None
                estimate = exact[method][:, 0] if plug_in or draws is None else draws.mean(axis=1)
                values[position, method] = summarise(estimate, draws)
    labels = [change.label + name for change in changes for name in names]
    index = pd.MultiIndex.from_product([labels, [fit.method for fit in fits]], names=["effect", "method"])
    return pd.DataFrame(
        without_false_certainty(values, fits).swapaxes(1, 2).reshape(-1, len(COLUMNS)), index, list(COLUMNS)
    )


def _average(
    predictor: Predictor, table: pd.DataFrame, change: _Change, chosen: np.ndarray, sets: list[Draws | None]
) -> list[np.ndarray]:
    """For each set of draws, the average effect on the chosen rows, shape (classes, draws)."""
    counts = [count_of(draws) for draws in sets]
    totals = [np.zeros((max(1, len(predictor.classes)), count)) for count in counts]
    for chunk in predictor.chunks(len(chosen), max(1, *counts)):
        positions = chosen[chunk]
        part = table.iloc[positions]
        ends = [end[positions] if change.derivative else end for end in (change.before, change.after)]
        weights = 1 / (ends[1] - ends[0]) if change.derivative else np.ones(len(part))
        before, after = (predictor.rows(_with(part, change.column, end)) for end in ends)
        for total, draws in zip(totals, sets, strict=True):
            if draws:
                total += np.tensordot(weights, after.mean(draws) - before.mean(draws), 1).T
    return [total / len(chosen) for total in totals]


def _with(table: pd.DataFrame, column: str, values: Any) -> pd.DataFrame:
    changed = table.copy(deep=False)
    changed[column] = values
    return changed


def _changes(design: Design, table: pd.DataFrame) -> Iterator[_Change]:
    blocks = [*design.blocks, *(block for grouping in design.groupings for block in grouping.blocks)]
    readers: dict[str, list[Any]] = {}
    for factor in dict.fromkeys(factor for block in blocks for factor, _ in block.factors):
        for column in columns_in([factor.node]):
            readers.setdefault(column, []).append(factor)
    for column, factors in readers.items():
        values = table[column]
        own = next((f for f in factors if isinstance(f, Category) and f.node.kind == "name"), None)
        if own or not is_numeric(values):
            by_label = {level_label(value): value for value in values.drop_duplicates()}
            levels = own.levels if own else sorted(by_label)
            reference = own.reference if own and not own.sum_to_zero else levels[0]
            for level in (level for level in levels if level != reference):
                yield _Change(f"{column}[{level} vs {reference}]", column, by_label[reference], by_label[level])
        elif values.isin([0, 1]).all():
            yield _Change(column, column, 0, 1)
        else:
            smooth = not any(isinstance(factor, Category) or has_steps(factor.node) for factor in factors)
            yield (smooth and _derivative(design, table, column, factors)) or _across_quartiles(values)


def _derivative(design: Design, table: pd.DataFrame, column: str, factors: list[Any]) -> _Change | None:
    """None if a term is not defined on both sides of every value, as sqrt(x) is not at 0."""
    x = table[column].to_numpy(float)
    sd = x.std() or 1.0
    step = np.maximum(_STEP * (np.minimum(sd, x) if x.min() > 0 else sd), 4 * np.spacing(np.abs(x)))
    try:
        for side in (x - step, x + step):
            for factor in factors:
                factor.columns(design.scope(_with(table, column, side)), False)
    except InputError:
        return None
    return _Change(column, column, x - step, x + step, derivative=True)


def _across_quartiles(values: pd.Series) -> _Change:
    """For a column with no derivative, the change from its lower to its upper quartile, or across its range."""
    low, high = values.quantile([0.25, 0.75], interpolation="nearest")
    low, high = (low, high) if low < high else (values.min(), values.max())
    return _Change(f"{values.name}[{high:.6g} vs {low:.6g}]", str(values.name), low, high)
