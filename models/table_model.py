"""A formula and a family, coded on a table: all that fitting and prediction share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescope.models.errors import InputError
from bayescope.models.families import family_named
from bayescope.models.family import Family, OrderedClasses
from bayescope.models.formula.design import Design, predictor_columns
from bayescope.models.formula.terms import Formula, read_formula
from bayescope.models.formula.values import Scope, columns_in, select
from bayescope.models.links import Link
from bayescope.models.notes import Notes
from bayescope.models.outcomes import Outcome, read_outcome

type Data = pd.DataFrame | str | os.PathLike[str]


@dataclass(frozen=True)
class TableModel:
    """A model of a table, without its priors.

    Attributes:
        spec: The JSON data that `from_spec` restores it from. Its "kind" names the builder.
    """

    spec: Mapping[str, Any]
    family: Family
    link: Link
    outcome: Outcome
    design: Design

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any], table: pd.DataFrame | None = None) -> TableModel:
        """`table` is the training rows, and is needed only until `spec["learnt"]` has been filled from them."""
        formula, family = read_formula(spec["formula"], spec["others"]), family_named(spec["family"])
        if isinstance(family, OrderedClasses) and () not in formula.terms:
            raise InputError("The thresholds of the cumulative family are its intercepts, so leave out the 0 or -1.")
        scope = Scope(pd.DataFrame() if table is None else table, spec["learnt"])
        outcome = read_outcome(formula.outcome, family, scope)
        return cls(spec, family, family.link(spec["link"]), outcome, Design(formula, scope))

    @property
    def logit_classes(self) -> tuple[str, ...]:
        """The classes that have coefficients of their own: for a categorical outcome, all but the reference."""
        return () if isinstance(self.family, OrderedClasses) else self.outcome.classes[1:]

    def marginal_thresholds(self, y: np.ndarray) -> np.ndarray:
        """The thresholds of an ordered outcome that fit `y` with no predictors, kept apart by half a count."""
        counts = np.bincount(y, minlength=len(self.outcome.classes)) + 0.5
        return self.link.apply(counts.cumsum()[:-1] / counts.sum())

    def notes(self, table: pd.DataFrame, **fields: Any) -> Notes:
        """The notes of a model built on `table`, with the builder's own `fields`."""
        shared: dict[str, Any] = {"codings": (*self.outcome.codings(), *self.design.codings()), "latent": ()}
        return Notes(rows=table.index, spec=self.spec, table=table, **shared | fields)


def code_table(
    kind: str, text: str, table: pd.DataFrame, family: str, link: str | None = None
) -> tuple[TableModel, pd.DataFrame, tuple[Any, ...]]:
    """Learn a formula's coding. Returns it, the complete rows of the columns used, and the labels of the other rows."""
    formula, others = _with_dot_expanded(text, table)
    outcomes, predictors = columns_in([formula.outcome]), predictor_columns(formula)
    if not outcomes:
        raise InputError(f"The outcome {formula.outcome.source} names no column. Put a column on the left of the ~.")
    if formula.outcome.kind == "name" and formula.outcome.value in predictors:
        raise InputError(f"{formula.outcome.label} is on both sides of the formula. Remove it from the right.")
    # In `y ~ . - id`, a misspelt name would take nothing away.
    select(table, [name for name in columns_in([formula.written]) if name != "."])
    used = select(table, list(dict.fromkeys([*outcomes, *predictors])))
    if used.empty:
        raise InputError("The table has no rows. Check the filter or the join that made it.")
    missing = used.isna()
    incomplete = missing.any(axis=1).to_numpy()
    if incomplete.all():
        cause = f"{missing.sum().idxmax()} is missing in {missing.sum().max():,} of {len(used):,} rows"
        raise InputError(f"No row has a value in every column that the formula uses: {cause}. Leave that column out.")
    used = used[~incomplete] if incomplete.any() else used
    spec = {"kind": kind, "formula": text, "others": others, "family": family_named(family).name, "link": link}
    return TableModel.from_spec(spec | {"learnt": {}}, used), used, tuple(table.index[incomplete].tolist())


def _with_dot_expanded(text: str, table: pd.DataFrame) -> tuple[Formula, list[str]]:
    """As in R, `.` is every column that the outcome does not use. Those that group or offset are left out as well."""
    bare = read_formula(text, ["."])
    if "." not in predictor_columns(bare):
        return bare, []
    taken = columns_in([bare.outcome, *bare.offsets, *(node for group in bare.groups for node in group.grouping)])
    others = [name for name in table.columns if name not in taken]
    return read_formula(text, others), others


def call_text(function: str, formula: str, data: Data, **options: Any) -> str:
    """Python source for a builder's call. A file appears by its name alone, so that a report shows no one's folders."""
    source = "data" if isinstance(data, pd.DataFrame) else repr(os.path.basename(data))
    stated = [f"{name}={value!r}" for name, value in options.items() if value is not None]
    return f"{function}({', '.join([repr(formula), source, *stated])})"
