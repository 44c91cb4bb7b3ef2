"""The right-hand side of a formula as matrices, coded alike for the training rows and for new ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayescope.models.errors import InputError
from bayescope.models.formula.factors import Category, Quantity, category_of, factor_of
from bayescope.models.formula.terms import MAX_COEFFICIENTS, Formula, GroupTerm, Term, term_label
from bayescope.models.formula.values import Scope, columns_in

MAX_CELLS = 250_000_000  # 2 GB as floats, and fitting holds a few copies
MAX_GROUP_TERMS = 20  # per group term; their correlations number 190


@dataclass(frozen=True)
class Block:
    """Columns that come from one term: all products of its factors' columns. A full category keeps every level."""

    term: Term
    factors: tuple[tuple[Category | Quantity, bool], ...]

    @property
    def width(self) -> int:
        return prod(len(factor.names(full)) for factor, full in self.factors)

    @property
    def names(self) -> list[str]:
        return [":".join(parts) or "Intercept" for parts in product(*(f.names(full) for f, full in self.factors))]

    def columns(self, scope: Scope) -> np.ndarray:
        result = np.ones((len(scope.table), 1))
        for factor, full in self.factors:
            result = (result[:, :, None] * factor.columns(scope, full)[:, None, :]).reshape(len(result), -1)
        return result


@dataclass(frozen=True)
class Grouping:
    """A group term.

    Attributes:
        by: The categories whose combinations are the groups.
        cells: For each group that the training rows have, its level in each category.
    """

    label: str
    blocks: tuple[Block, ...]
    correlated: bool
    by: tuple[Category, ...]
    cells: np.ndarray

    @property
    def terms(self) -> list[str]:
        return names_of(self.blocks)

    @property
    def names(self) -> list[str]:
        return [f"{term}|{self.label}" for term in self.terms]

    @property
    def levels(self) -> list[str]:
        return [":".join(c.levels[code] for c, code in zip(self.by, cell, strict=True)) for cell in self.cells]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The positions of the terms that each correlation is between."""
        return list(combinations(range(len(self.terms)), 2)) if self.correlated else []

    def index(self, scope: Scope) -> np.ndarray:
        """Each row's group. New groups are numbered on from the last known one."""
        cells = np.vstack([self.cells, _cells(self.by, scope)])
        return pd.DataFrame(cells).groupby(list(range(len(self.by))), sort=False).ngroup().to_numpy()[len(self.cells) :]


class Design:
    """The coding of a formula's predictors. What it learns from the first table that it sees is kept in `scope`."""

    def __init__(self, formula: Formula, scope: Scope) -> None:
        self.formula, self.learnt = formula, scope.learnt
        self.intercept = () in formula.terms
        self.blocks = [block for block in _blocks(formula.terms, scope) if block.term]
        self.groupings = [_grouping(group, scope) for group in formula.groups]
        _check_size([*self.blocks, *(b for grouping in self.groupings for b in grouping.blocks)], len(scope.table))
        self.names = names_of(self.blocks)
        for names in (self.names, [name for grouping in self.groupings for name in grouping.names]):
            if (repeated := pd.Index(names).duplicated()).any():
                raise InputError(f"The formula has {names[repeated.argmax()]} twice. Remove or rename one of them.")

    @cached_property
    def readers(self) -> dict[str, tuple[list[Block], list[int]]]:
        """By the table's column, the blocks of slopes that read it and their positions in `names`."""
        found: dict[str, tuple[list[Block], list[int]]] = {}
        start = 0
        for block in self.blocks:
            for column in columns_in(block.term):
                blocks, positions = found.setdefault(column, ([], []))
                blocks.append(block)
                positions += range(start, start + block.width)
            start += block.width
        return found

    @cached_property
    def beyond_slopes(self) -> list[str]:
        """The columns that offsets and group terms read."""
        return predictor_columns(replace(self.formula, terms=()))

    def scope(self, table: pd.DataFrame) -> Scope:
        return Scope(table, self.learnt)

    def slopes(self, table: pd.DataFrame) -> np.ndarray:
        """The design matrix without the intercept, shape (rows, names)."""
        return matrix_of(self.blocks, self.scope(table))

    def offset(self, table: pd.DataFrame) -> np.ndarray:
        return sum(map(self.scope(table).numbers, self.formula.offsets), np.zeros(len(table)))

    def codings(self) -> list[str]:
        blocks = [*self.blocks, *(block for grouping in self.groupings for block in grouping.blocks)]
        reduced = [f for block in blocks for f, full in block.factors if isinstance(f, Category) and not full]
        return list(dict.fromkeys(category.coding() for category in reduced))


def predictor_columns(formula: Formula) -> list[str]:
    """The columns that the right-hand side reads."""
    terms = [*formula.terms, *(term for group in formula.groups for term in (*group.terms, group.grouping))]
    return columns_in([*(factor for term in terms for factor in term), *formula.offsets])


def names_of(blocks: Sequence[Block]) -> list[str]:
    return [name for block in blocks for name in block.names]


def matrix_of(blocks: Sequence[Block], scope: Scope) -> np.ndarray:
    matrix = np.empty((len(scope.table), sum(block.width for block in blocks)))
    start = 0
    for block in blocks:
        with np.errstate(over="ignore"):
            columns = block.columns(scope)
            if not np.isfinite(np.square(columns).sum()):
                raise InputError(f"The values of {term_label(block.term)} are too large to compute with. Rescale them.")
        matrix[:, start : start + columns.shape[1]] = columns
        start += columns.shape[1]
    return matrix


def _blocks(terms: Sequence[Term], scope: Scope) -> Iterator[Block]:
    """Code each term so that it adds just the directions that the terms before it lack.

    A term with categories spans one piece for each subset of them, coded by contrasts. The new pieces are kept, and two
    that differ by one category merge into one in which that category has all its levels. This is R's coding wherever
    R's has no redundant column.
    """
    spanned: set[frozenset[Any]] = set()
    for term in terms:
        factors = {node: factor_of(node, scope) for node in term}
        categories = [node for node, factor in factors.items() if isinstance(factor, Category)]
        for node in categories:
            if not factors[node].names(full=False):
                raise InputError(
                    f"{node.label} has only one level in the rows used, so it can have no effect. Remove it."
                )
        if 2 ** len(categories) > MAX_COEFFICIENTS:
            raise InputError(f"{term_label(term)} would need more than {MAX_COEFFICIENTS:,} coefficients. Simplify it.")
        quantities = frozenset(term) - set(categories)
        subsets = [frozenset(s) for size in range(len(categories) + 1) for s in combinations(categories, size)]
        pieces: dict[frozenset[Any], frozenset[Any]] = {
            s: frozenset() for s in subsets if s | quantities not in spanned
        }
        spanned.update(subset | quantities for subset in subsets)
        for node in categories:
            for subset in [subset for subset in pieces if node in subset]:
                if pieces.get(subset - {node}) == pieces[subset]:
                    pieces[subset] = pieces.pop(subset - {node}) | {node}
        for subset, full in pieces.items():
            yield Block(term, tuple((factors[node], node in full) for node in term if node in subset | quantities))


def _cells(by: Sequence[Category], scope: Scope) -> np.ndarray:
    return np.column_stack([category.group_codes(scope) for category in by])


def _grouping(group: GroupTerm, scope: Scope) -> Grouping:
    label, by = term_label(group.grouping), tuple(category_of(node, scope) for node in group.grouping)
    cells = scope.remembered(
        f"groups of {':'.join(node.source for node in group.grouping)}",
        lambda: np.unique(pd.DataFrame(_cells(by, scope)).drop_duplicates(), axis=0).tolist(),
    )
    if len(cells) < 2:
        raise InputError(f"{label} has only one group in the rows used, so nothing can vary by it. Remove that term.")
    blocks = tuple(_blocks(group.terms, scope))
    if (width := sum(block.width for block in blocks)) > MAX_GROUP_TERMS:
        raise InputError(
            f"{width:,} coefficients would vary by {label}, and the limit is {MAX_GROUP_TERMS}. "
            f"To let a category with many levels vary, write (1 | {label}:category)."
        )
    return Grouping(label, blocks, group.correlated, by, np.array(cells))


def _check_size(blocks: Sequence[Block], rows: int) -> None:
    width = sum(block.width for block in blocks)
    if width > MAX_COEFFICIENTS or rows * width > MAX_CELLS:
        widest = max(blocks, key=lambda block: block.width)
        raise InputError(
            f"The design is too large for memory: {rows:,} rows by {width:,} columns, of which "
            f"{term_label(widest.term)} makes {widest.width:,}. "
            f"The limits are {MAX_COEFFICIENTS:,} columns and {MAX_CELLS:,} cells. "
            "Use fewer terms, or write a category with many levels as a group term, (1 | category)."
        )
