"""One factor of a term as columns of numbers: a quantity, a polynomial, or the levels of a category."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescope.models.errors import InputError
from bayescope.models.formula.syntax import Node, bound, suggestion
from bayescope.models.formula.values import FACTOR_FUNCTIONS, Scope, is_numeric, level_label, row_name
from bayescope.models.tables import check_no_stray_words
from bayescope.models.tables.strays import check_one_spelling

MAX_DEGREE = 20  # of poly(); beyond it a polynomial is no description of data


@dataclass(frozen=True)
class Category:
    """A factor with levels.

    Attributes:
        node: The expression whose values are the levels.
        reference: The level that has no coefficient of its own.
        sum_to_zero: Whether coefficients are departures from the mean of the levels, not from the reference.
    """

    node: Node
    label: str
    levels: tuple[str, ...]
    reference: str
    sum_to_zero: bool

    def names(self, full: bool) -> list[str]:
        return [f"{self.label}[{level}]" for level in self.levels if full or level != self.reference]

    def codes(self, scope: Scope) -> np.ndarray:
        """The position of each row's level."""
        values = scope.values(self.node)
        codes = _level_codes(values, self.levels)
        if (unseen := codes >= len(self.levels)).any():
            position = int(unseen.argmax())
            level = level_label(values.iloc[position])
            raise InputError(
                f"{self.node.label} is {level!r} in {row_name(values.index, position)}, which is not one of the "
                f"model's levels. {suggestion(level, list(self.levels))}"
            )
        return codes

    def group_codes(self, scope: Scope) -> np.ndarray:
        """As `codes`, with new groups numbered on. A known group in another case is a slip, not a new one."""
        values = scope.values(self.node)
        codes = _level_codes(values, self.levels)
        if (new := codes >= len(self.levels)).any():
            known = {level.casefold(): level for level in self.levels}
            for label in map(level_label, values[new].unique()):
                if label.casefold() in known:
                    raise InputError(
                        f"{self.node.label} is {label!r}, but {known[label.casefold()]!r} in the rows that were "
                        "fitted. Spell it that way, or give a new group another name."
                    )
        return codes

    def columns(self, scope: Scope, full: bool) -> np.ndarray:
        codes, reference = self.codes(scope)[:, None], self.levels.index(self.reference)
        if full:
            return codes == np.arange(len(self.levels))
        indicators = codes == np.delete(np.arange(len(self.levels)), reference)
        return indicators.astype(np.int8) - (codes == reference) if self.sum_to_zero else indicators

    def coding(self) -> str:
        if self.sum_to_zero:
            return f"The effects of {self.label} sum to zero; that of {self.reference} is minus the sum of the others."
        return f"The reference level of {self.label} is {self.reference}."


@dataclass(frozen=True)
class Quantity:
    """A numeric factor: one column, or one for each degree of a polynomial."""

    node: Node
    label: str
    degree: int | None = None
    raw: bool = False

    def names(self, full: bool) -> list[str]:
        return [f"{self.label}[{power + 1}]" for power in range(self.degree)] if self.degree else [self.label]

    def columns(self, scope: Scope, full: bool) -> np.ndarray:
        x = scope.numbers(self.node)
        if self.degree is None:
            return x[:, None]
        return x[:, None] ** np.arange(1, self.degree + 1) if self.raw else self._orthonormal(scope, x, self.degree)

    def _orthonormal(self, scope: Scope, x: np.ndarray, degree: int) -> np.ndarray:
        """R's poly(), by the three-term recurrence (Kennedy and Gentle, 1980, section 8.7)."""
        learnt = scope.remembered(f"recurrence of {self.label}", list)
        if not learnt and len(np.unique(x)) <= degree:
            raise InputError(f"{self.label} needs more than {degree} distinct values. Lower its degree.")
        rows, norm = scope.remembered("rows", x.__len__), 0.0
        basis = [np.zeros_like(x), np.full_like(x, rows**-0.5)]
        for power in range(degree):
            centre = learnt[power][0] if power < len(learnt) else float(x @ basis[-1] ** 2)
            column = (x - centre) * basis[-1] - norm * basis[-2]
            if power == len(learnt):
                learnt.append([centre, float(np.linalg.norm(column))])
            norm = learnt[power][1]
            basis.append(column / norm)
        return np.column_stack(basis[2:])


def factor_of(node: Node, scope: Scope) -> Category | Quantity:
    """What a factor is, as the training rows decided it."""
    if node.calls("poly"):
        given = bound(node, ("x", "degree", "raw"), 2)
        if given["degree"].kind != "number" or given["degree"].value not in range(1, MAX_DEGREE + 1):
            raise InputError(f"The degree in {node.source} must be a whole number from 1 to {MAX_DEGREE}.")
        return Quantity(given["x"], node.label, int(given["degree"].value), "raw" in given and bool(given["raw"].value))

    def has_levels() -> bool:
        values = scope.values(node)
        check_no_stray_words(values)
        return values.dtype.kind in "Ob"

    if node.calls(*FACTOR_FUNCTIONS) or scope.remembered(f"is {node.source} a category", has_levels):
        return category_of(node, scope)
    return Quantity(node, node.label)


def category_of(node: Node, scope: Scope) -> Category:
    """`node` as a category, whatever the type of its values."""
    inner, given, coding = node, {}, "Treatment"
    if node.calls(*FACTOR_FUNCTIONS):
        second = {"C": "contrast", "T": "ref", "S": "omit"}[node.value]
        given = bound(node, ("x", second, "levels"), 1)
        inner, coding = given["x"], "Sum" if node.value == "S" else coding
    chosen = given.get("ref") or given.get("omit")
    if contrast := given.get("contrast"):
        if (coding := contrast.value) not in ("Treatment", "Sum"):
            raise InputError(f"The coding in {node.source} must be Treatment, Treatment('level') or Sum.")
        name = "omit" if coding == "Sum" else "reference"
        chosen = bound(contrast, (name,), 0).get(name)

    def learn() -> list[str]:
        values = scope.values(inner)
        if not given:
            check_one_spelling(values)
        return _levels(values, given.get("levels"))

    levels = scope.remembered(f"levels of {node.source}", learn)
    reference = named_level(chosen, levels, inner.label) if chosen else levels[-1 if coding == "Sum" else 0]
    label = f"{node.value}({inner.label})" if given else node.label
    return Category(inner, label, tuple(levels), reference, coding == "Sum")


def named_level(literal: Node, levels: list[str] | tuple[str, ...], owner: str) -> str:
    """The level that a formula names."""
    for level in (literal.source, level_label(literal.value)):
        if level in levels:
            return level
    raise InputError(f"{owner} has no level {literal.source}. {suggestion(str(literal.value), list(levels))}")


def _levels(values: pd.Series, stated: Node | None) -> list[str]:
    """The levels that occur: in the stated order, or a Categorical's own, or sorted."""
    present: Any = values.drop_duplicates()
    try:
        present = present.sort_values()
    except TypeError:  # numbers and text together
        present = sorted(present, key=str)
    levels = list(dict.fromkeys(map(level_label, present)))
    if stated is None:
        return levels
    if stated.kind != "list":
        raise InputError(f"levels={stated.source} must be a list, such as levels=['low', 'high'].")
    order = dict.fromkeys(level_label(item.value) for item in stated.arguments)
    if left_out := [level for level in levels if level not in order]:
        raise InputError(f"{values.name} has the level {left_out[0]!r}, which {stated.source} leaves out. Add it.")
    return [level for level in order if level in levels]


def _level_codes(values: pd.Series, levels: tuple[str, ...]) -> np.ndarray:
    """The position of each value in `levels`. Values that are not there are numbered on from the last level."""
    codes, distinct = pd.factorize(values)
    positions = {level: position for position, level in enumerate(levels)}
    labels = [level_label(value) for value in distinct]
    if not positions.keys() >= set(labels):
        # A code such as 007 is text beside A12, and the number 7 in a table without it, whether old or new.
        numbers = pd.to_numeric(pd.Series(levels), errors="coerce").dropna().drop_duplicates(keep=False)
        by_number = {level_label(number): position for position, number in numbers.items()}
        if is_numeric(values) or by_number == positions:
            read = zip(labels, map(level_label, pd.to_numeric(pd.Series(labels), errors="coerce")), strict=True)
            positions = {label: by_number[number] for label, number in read if number in by_number} | positions
    unseen = dict.fromkeys(label for label in labels if label not in positions)
    positions |= {label: len(levels) + rank for rank, label in enumerate(unseen)}
    return np.array([positions[label] for label in labels], dtype=np.int64)[codes]
