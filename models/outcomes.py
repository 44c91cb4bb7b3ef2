"""The left-hand side of a formula, checked against its family and coded as numbers."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayescope.models.errors import InputError
from bayescope.models.family import COUNTS, LEVELS, Classes, Family, OrderedClasses, Support
from bayescope.models.formula.factors import Category, category_of, named_level
from bayescope.models.formula.syntax import Node, bound
from bayescope.models.formula.values import Scope, row_name
from bayescope.models.tables import check_no_stray_words

MAX_CLASSES = 200  # more distinct values than this are measurements or identifiers, not classes
_PROPORTIONS = ("p", "prop", "proportion")
_CODE = re.compile(r"(\d|[A-Za-z])(?![^\W_]|[.,]\d)")  # a digit or a letter on its own, as in "1 - poor" or "b_mid"


@dataclass(frozen=True)
class Outcome:
    """How to read outcomes from a table.

    Attributes:
        category: The levels, for a family that has them.
        success: The level that counts as 1, for a Bernoulli outcome.
        trials: The number of trials, for a binomial outcome.
    """

    node: Node
    family: Family
    category: Category | None = None
    success: str | None = None
    trials: Node | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes of a categorical or cumulative outcome, and none for the others."""
        return self.category.levels if self.category and self.success is None else ()

    def values(self, scope: Scope) -> np.ndarray:
        if self.category:
            codes = self.category.codes(scope)
            return codes if self.success is None else (codes == self.category.levels.index(self.success)).astype(int)
        y = self._within(self.node, self.family.support, scope)
        if self.trials and (over := y > self.known(scope)["n"]).any():
            raise InputError(
                f"{self.node.label} exceeds {self.trials.label} in {row_name(scope.table.index, int(over.argmax()))}. "
                "Write p(successes, trials), where the trials include the successes."
            )
        return y

    def known(self, scope: Scope) -> dict[str, np.ndarray]:
        """The extras of the family that the table supplies, with a value per row."""
        return {"n": self._within(self.trials, COUNTS, scope)} if self.trials else {}

    def codings(self) -> list[str]:
        name = self.node.label
        if isinstance(self.family, OrderedClasses):
            return [f"The order of {name} is {' < '.join(self.classes)}."]
        if self.category and self.classes:
            return [f"The reference class of {name} is {self.classes[0]}."]
        if self.trials:
            return [f"{name} counts the successes in {self.trials.label} trials."]
        return [f"Success is {name} = {self.success}."] if self.family.support is LEVELS else []

    def _within(self, node: Node, support: Support, scope: Scope) -> np.ndarray:
        check_no_stray_words(scope.values(node))
        y = scope.numbers(node)
        if len(bad := np.flatnonzero(~support.holds(y))):
            raise InputError(
                f"The {self.family.name} family needs {support.words}, but {node.label} is {y[bad[0]]:.15g} in "
                f"{row_name(scope.table.index, bad[0])} ({len(bad):,} of {len(y):,} rows are outside that range). "
                "Correct the data or choose another family."
            )
        return y.astype(np.int64) if support.discrete else y


def read_outcome(node: Node, family: Family, scope: Scope) -> Outcome:
    if node.calls(*_PROPORTIONS) != (family.name == "binomial"):
        raise InputError(
            f"The outcome {node.source} does not suit the {family.name} family. The binomial family goes with "
            "p(successes, trials), and the bernoulli family with a column of two values."
        )
    if node.calls(*_PROPORTIONS):
        given = bound(node, ("successes", "trials"), 2)
        return Outcome(given["successes"], family, trials=given["trials"])
    if family.name == "bernoulli":
        return _binary(node, family, scope)
    if node.kind == "level":
        raise InputError(
            f"{node.source} picks a level as success, which needs the bernoulli family, not {family.name}."
        )
    if not isinstance(family, Classes):
        return Outcome(node, family)
    category = category_of(node, scope)
    if not 2 <= len(category.levels) <= MAX_CLASSES:
        raise InputError(
            f"The {family.name} family needs 2 to {MAX_CLASSES} classes, but {category.node.label} has "
            f"{len(category.levels):,} in the rows used. Choose another outcome or family."
        )
    if category.reference != category.levels[0]:
        raise InputError(f"To set the order of an outcome's classes, write C({category.node.source}, levels=[...]).")
    if isinstance(family, OrderedClasses):
        order = scope.remembered("order of the outcome", lambda: _order(node, category, scope))
        category = replace(category, levels=tuple(order), reference=order[0])
    return Outcome(category.node, family, category)


def _order(node: Node, category: Category, scope: Scope) -> list[str]:
    """The classes of an ordered outcome from lowest to highest. The alphabet would put high before low and mid."""
    values, levels = scope.values(category.node), list(category.levels)
    stated = node is not category.node and any(part.kind == "list" for part in node.walk())
    if isinstance(values.dtype, pd.CategoricalDtype):
        stated |= values.cat.ordered or levels != sorted(levels) or values.cat.categories.dtype.kind != "O"
    if stated or values.dtype.kind != "O" or len(levels) == 2:
        return levels
    # Labels such as "stage 2" and "stage 10" differ only in their whole numbers.
    if len({re.sub(r"\d+", "0", level) for level in levels}) == 1 and not re.search(r"\d[.,/]\d|^-", levels[0]):
        return sorted(levels, key=lambda level: [int(number) for number in re.findall(r"\d+", level)])
    codes = [ord(found[1]) for level in levels if (found := _CODE.match(level))]
    if len(codes) == len(levels) and set(np.diff(codes)) == {1}:
        return levels
    raise InputError(
        f"The classes of {category.node.label} are text, which does not show their order. Write the outcome as "
        f"C({category.node.source}, levels={levels!r}), with that list rearranged from lowest to highest, "
        "or make it an ordered pandas Categorical."
    )


def _binary(node: Node, family: Family, scope: Scope) -> Outcome:
    category = category_of(node.arguments[0] if node.kind == "level" else node, scope)
    name, levels = category.node.label, category.levels
    if node.kind == "level":
        return Outcome(category.node, family, category, named_level(node.value, levels, name))
    if len(levels) == 2:
        return Outcome(category.node, family, category, next(one for one in levels if one != category.reference))
    if len(levels) == 1 and levels[0] in ("0", "1", "False", "True"):
        return Outcome(category.node, family, success="1" if levels[0].isdigit() else "True")
    check_no_stray_words(scope.values(category.node))
    raise InputError(
        f"The bernoulli family needs two values, but {name} has {len(levels):,} in the rows used: "
        f"{', '.join(levels[:6])}{', ...' * (len(levels) > 6)}. To count one of them as success, write "
        f"{category.node.source}[{levels[-1]!r}] ~ ..., or choose another family."
    )
