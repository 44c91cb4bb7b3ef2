"""The values of a formula's expressions on a table. Only columns and the functions listed here can be named."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescope.models.errors import InputError
from bayescope.models.formula.syntax import Node, bound, quoted, suggestion

_SMOOTH = ("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "square", "abs", "sin", "cos", "tan", "tanh")
_STEPS = ("floor", "ceil", "round", "sign")
_FUNCTIONS: dict[str, Callable[..., Any]] = {name: getattr(np, name) for name in (*_SMOOTH, *_STEPS)} | {
    "arcsin": np.arcsin,
    "arcsinh": np.arcsinh,
    "logit": lambda p: np.log(p) - np.log1p(-p),
}
_OF_TWO = {"minimum": np.minimum, "maximum": np.maximum, "power": np.power}
_STANDARDISING = ("center", "scale", "standardize")
FACTOR_FUNCTIONS = ("C", "T", "S")
_WHOLE_TERMS = (*FACTOR_FUNCTIONS, "poly", "offset")
# What to write for the functions of R and Patsy that people try.
_INSTEAD = {
    "factor": "C(x)",
    "as.factor": "C(x)",
    "relevel": "C(x, Treatment('level'))",
    "Q": "the name between backticks",
    "bs": "poly(x, 3), or compute the spline's columns",
}
_ARITHMETIC = {"*": np.multiply, "/": np.divide, "%": np.mod, "**": np.power}
_LOGIC = {"&": np.logical_and, "|": np.logical_or}
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def columns_in(nodes: Iterable[Node]) -> list[str]:
    """The names of the columns that `nodes` read, each once."""
    found: list[str] = []
    for node in nodes:
        if node.kind == "name":
            found.append(node.value)
        else:  # C's other arguments name a coding, not a column
            found += columns_in(node.arguments[:1] if node.calls(*FACTOR_FUNCTIONS) else node.arguments)
    return list(dict.fromkeys(found))


def has_steps(node: Node) -> bool:
    """Whether the expression jumps as its columns change."""
    return any(part.kind in (*_COMPARISONS, "%") or part.calls(*_STEPS, *FACTOR_FUNCTIONS) for part in node.walk())


def select(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The named columns, or an error that suggests the nearest to one that is not there."""
    for name in columns:
        if name not in table.columns:
            advice = suggestion(name, [quoted(str(column)) for column in table.columns])
            raise InputError(f"The table has no column {name!r}. {advice}")
    return table[columns]


def row_name(index: pd.Index, position: int) -> str:
    return f"{'line' if index.name == 'line' else 'row'} {index[position]}"


def level_label(value: Any) -> str:
    """A level as text, the same whether a whole number was read as 3 or as 3.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf"


@dataclass(frozen=True)
class Scope:
    """A table, and what was learnt from the training rows: levels, centres and scales, as JSON data by expression."""

    table: pd.DataFrame
    learnt: dict[str, Any]

    def remembered(self, key: str, learn: Callable[[], Any]) -> Any:
        if key not in self.learnt:
            self.learnt[key] = learn()
        return self.learnt[key]

    def values(self, node: Node) -> pd.Series:
        """One value per row, of any type."""
        if node.kind == "name":
            return self.table[node.value]
        if node.calls("I"):
            return self.values(bound(node, ("x",), 1)["x"])
        with np.errstate(all="ignore"):
            computed = pd.Series(self._computed(node), self.table.index, name=node.label)
        if is_numeric(computed):
            self._require_finite(node, computed.to_numpy())
        return computed

    def numbers(self, node: Node) -> np.ndarray:
        """One finite float per row."""
        values = self.values(node)
        if values.dtype.kind in "mM":
            raise InputError(
                f"{node.label} holds dates or times. Turn it into a number, such as days since the start, "
                f"or write C({node.source}) to give each value a level."
            )
        try:
            numbers = values.to_numpy(float)
        except (TypeError, ValueError):
            position = int(pd.to_numeric(values.astype(str), errors="coerce").isna().argmax())
            where = row_name(values.index, position)
            raise InputError(
                f"{node.label} must be a number, but in {where} it is {values.iloc[position]!r}."
            ) from None
        self._require_finite(node, numbers)
        return numbers

    def _require_finite(self, node: Node, numbers: np.ndarray) -> None:
        if len(bad := np.flatnonzero(~np.isfinite(numbers))):
            causes = [f"{name} is {self.table[name].iloc[bad[0]]}" for name in columns_in([node])]
            raise InputError(
                f"{node.label} is not a finite number in {len(bad):,} of {len(numbers):,} rows, first in "
                f"{', where '.join([row_name(self.table.index, bad[0]), *causes[:1]])}. "
                "Correct or remove those rows, or change the formula."
            )

    def _computed(self, node: Node) -> Any:
        if node.kind in ("number", "string"):
            return node.value
        if node.kind == "sum":
            parts = zip(node.value, node.arguments, strict=True)
            return sum(self.numbers(part) if sign == "+" else -self.numbers(part) for sign, part in parts)
        if operation := _ARITHMETIC.get(node.kind) or _LOGIC.get(node.kind):
            return operation(*map(self.numbers, node.arguments))
        if node.kind in ("==", "!=") and any(side.kind == "string" for side in node.arguments):
            left, right = (self.values(side).map(level_label).to_numpy(object) for side in node.arguments)
            return _COMPARISONS[node.kind](left, right)
        if node.kind in _COMPARISONS:
            return _COMPARISONS[node.kind](*map(self.numbers, node.arguments))
        if node.kind != "call" or node.calls(*_WHOLE_TERMS):
            raise InputError(f"{node.source} cannot be part of a calculation. Write it as a term of its own.")
        return self._called(node)

    def _called(self, call: Node) -> np.ndarray:
        name = call.value.removeprefix("np.").removeprefix("numpy.")
        if name in _OF_TWO:
            return _OF_TWO[name](*map(self.numbers, bound(call, ("x", "y"), 2).values()))
        if name not in (*_FUNCTIONS, *_STANDARDISING):
            known = ["I", *_WHOLE_TERMS, *_STANDARDISING, *_FUNCTIONS, *_OF_TWO]
            advice = f"Write {_INSTEAD[name]}." if name in _INSTEAD else suggestion(name, known, len(known))
            raise InputError(f"A formula cannot call {call.value}(). {advice}")
        x = self.numbers(bound(call, ("x",), 1)["x"])
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](x)
        mean, sd = self.remembered(f"moments of {call.source}", lambda: [float(x.mean()), float(x.std())])
        if name != "center" and not sd:
            raise InputError(f"{call.source} cannot be computed, since its values are all the same. Remove it.")
        return x - mean if name == "center" else (x - mean) / sd
