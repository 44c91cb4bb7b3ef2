"""Average marginal effects: how the outcome's mean moves with each predictor, averaged over the rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescope.inference.checks.cache import as_comparison
from bayescope.inference.predict import training_notes
from bayescope.inference.predict_summary import COLUMNS, summarise, wald, without_false_certainty
from bayescope.inference.predict_table import Draws, Predictor, assigned, count_of
from bayescope.inference.results import Comparison, Fit
from bayescope.models.errors import InputError
from bayescope.models.formula.design import Design
from bayescope.models.formula.factors import Category
from bayescope.models.formula.values import columns_in, has_steps, is_numeric, level_label

# All rows decide where an effect lies, and a sample of them how far its draws spread around that. With many effects,
# each gets a share of these totals, but no less than the least.
_ROWS_IN_ALL, _LEAST_ROWS, _MOST_ROWS = 30_000, 200, 1_000
_DRAWS_IN_ALL, _LEAST_DRAWS = 80_000, 1_000
_STEP = 1e-5  # of a central difference, relative: about the cube root of the machine's precision
_SHRINK = 1e-2  # draws this much nearer to the optimum show the effect's slope there, and not its curvature


@dataclass(frozen=True)
class _Change:
    """Moving a column between two `levels` or, for a derivative, a small step to each side of its values.

    Attributes:
        sd, positive: Of the column. They set the step.
    """

    label: str
    column: str
    levels: tuple[Any, Any] | None = None
    sd: float = 1.0
    positive: bool = False

    def ends(self, table: pd.DataFrame) -> tuple[Any, Any]:
        if self.levels:
            return self.levels
        x = table[self.column].to_numpy(float)
        step = np.maximum(_STEP * (np.minimum(self.sd, x) if self.positive else self.sd), 4 * np.spacing(np.abs(x)))
        return x - step, x + step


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
    changes, rng = list(_changes(predictor.model.design, table)), np.random.default_rng(0)
    rows = np.clip(_ROWS_IN_ALL // max(1, len(changes)), _LEAST_ROWS, _MOST_ROWS)
    kept = max(_LEAST_DRAWS, _DRAWS_IN_ALL // max(1, len(changes)))
    centres, spreads = zip(*(_centre_and_spread(predictor, fit, kept, rng) for fit in fits), strict=True)
    sample = table.iloc[np.sort(rng.permutation(len(table))[:rows])]
    sampled = _averages(predictor, sample, changes, [*centres, *spreads])
    exact = _averages(predictor, table, changes, centres) if len(sample) < len(table) else sampled

    names = [f" on {name}" for name in predictor.classes] or [""]
    values = np.full((len(changes) * len(names), len(fits), len(COLUMNS)), np.nan)
    for method, fit in enumerate(fits):
        if not centres[method]:
            continue
        # What the sample misses at the centre, it misses at each draw too, to first order.
        draws = sampled[len(fits) + method] + exact[method] - sampled[method]
        if predictor.plug_in(fit):  # the delta method
            values[:, method] = wald(exact[method][:, 0], draws.std(axis=1) / _SHRINK)
        else:
            values[:, method] = summarise(draws.mean(axis=1), draws)
    labels = [change.label + name for change in changes for name in names]
    index = pd.MultiIndex.from_product([labels, [fit.method for fit in fits]], names=["effect", "method"])
    return pd.DataFrame(without_false_certainty(values, fits).reshape(-1, len(COLUMNS)), index, list(COLUMNS))


def _centre_and_spread(predictor: Predictor, fit: Fit, kept: int, rng: np.random.Generator) -> tuple[Draws, Draws]:
    """The optimum and draws very near it, or the posterior's mean and `kept` of its draws. Empty with no estimates."""
    optimum, draws = predictor.plug_in(fit), predictor.posterior(fit, rng) or {}
    if optimum:
        return optimum, {name: optimum[name] + _SHRINK * (values - optimum[name]) for name, values in draws.items()}
    draws = {name: values[:: -(-len(values) // kept)] for name, values in draws.items()}
    return {name: values.mean(axis=0, keepdims=True) for name, values in draws.items()}, draws


def _averages(
    predictor: Predictor, table: pd.DataFrame, changes: list[_Change], sets: Sequence[Draws]
) -> list[np.ndarray]:
    """For each set of draws, the average effects on the rows, shape (changes x classes, draws)."""
    counts, classes = [count_of(draws) for draws in sets], max(1, len(predictor.classes))
    totals = [np.zeros((len(changes), classes, count)) for count in counts]
    for chunk in predictor.chunks(len(table), max(1, *counts)):
        part = table.iloc[chunk]
        rows = predictor.rows(part)
        etas = [rows.linear(draws) if draws else None for draws in sets]
        for position, change in enumerate(changes):
            ends = change.ends(part)
            weights = np.ones(len(part)) if change.levels else 1 / (ends[1] - ends[0])
            before, after = (rows.with_column(change.column, end) for end in ends)
            for total, draws, eta in zip(totals, sets, etas, strict=True):
                if eta is not None:
                    moved = rows.mean(draws, after(draws, eta)) - rows.mean(draws, before(draws, eta))
                    total[position] += np.tensordot(weights, moved, 1).T
    return [
        total.reshape(len(changes) * classes, count) / len(table) for total, count in zip(totals, counts, strict=True)
    ]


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
                yield _Change(f"{column}[{level} vs {reference}]", column, (by_label[reference], by_label[level]))
        elif values.isin([0, 1]).all():
            yield _Change(column, column, (0, 1))
        else:
            smooth = not any(isinstance(factor, Category) or has_steps(factor.node) for factor in factors)
            yield (smooth and _derivative(design, table, column, factors)) or _across_quartiles(values)


def _derivative(design: Design, table: pd.DataFrame, column: str, factors: list[Any]) -> _Change | None:
    """None if a term is not defined on both sides of every value, as sqrt(x) is not at 0."""
    x = table[column]
    change = _Change(column, column, sd=x.std() or 1.0, positive=x.min() > 0)
    try:
        for factor in (factor for factor in factors if factor.node.kind != "name"):
            for side in change.ends(table):
                factor.columns(design.scope(assigned(table, column, side)), False)
    except InputError:
        return None
    return change


def _across_quartiles(values: pd.Series) -> _Change:
    """For a column with no derivative, the change from its lower to its upper quartile, or across its range."""
    low, high = values.quantile([0.25, 0.75], interpolation="nearest")
    low, high = (low, high) if low < high else (values.min(), values.max())
    return _Change(f"{values.name}[{high:.6g} vs {low:.6g}]", str(values.name), (low, high))
