"""Recognise a linear predictor in a graph: constant columns times coefficients, group effects and an offset."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayescope.inference.density.graphs import numpy_function
from bayescope.models.lineage import operation_of


@dataclass(frozen=True, eq=False)
class Term:
    """`columns @ coefficients`; or, with an `index`, `columns[:, 0] * coefficients[index]`.

    The offset is the term with no coefficients.
    """

    columns: np.ndarray
    coefficients: Variable | None
    index: np.ndarray | None = None

    def graph(self) -> Variable:
        if self.coefficients is None:
            return pt.constant(self.columns[:, 0])
        if self.index is None:
            return pt.dot(self.columns, self.coefficients)
        return self.coefficients[self.index] * np.ascontiguousarray(self.columns[:, 0])


class Predictors:
    """Reads expressions with a value for each of `rows` rows, in which only what depends on `unknowns` varies."""

    def __init__(self, unknowns: Collection[Variable], rows: int) -> None:
        self.unknowns, self.rows = set(unknowns), rows

    def constant(self, var: Variable) -> np.ndarray | None:
        if isinstance(var, Constant):
            return var.data
        return None if any(found in self.unknowns for found in ancestors([var])) else numpy_function([], [var])()[0]

    def terms(self, var: Variable) -> list[Term] | None:
        """The terms that `var` is the sum of, or None if it is not linear in vectors shorter than the data."""
        if (value := self.constant(var)) is not None:
            return [Term(self._column(value), None)]
        if all(var.type.broadcastable):
            return [Term(self._column(1), as_scalar(var)[None])]
        if var.owner is None:
            return None
        op, inputs = operation_of(var), var.owner.inputs
        if isinstance(op, scalar.Add | scalar.Sub | scalar.Neg):
            signs = {scalar.Sub: [1, -1], scalar.Neg: [-1]}.get(type(op), [1] * len(inputs))
            parts = [self._product([part], sign) for part, sign in zip(inputs, signs, strict=True)]
            return None if None in parts else [term for part in parts for term in part or ()]
        if isinstance(op, scalar.Mul):
            return self._product(inputs)
        if isinstance(op, scalar.TrueDiv) and (
            all(inputs[1].type.broadcastable) or self.constant(inputs[1]) is not None
        ):
            return self._product([inputs[0], 1 / inputs[1].astype("float64")])
        if isinstance(op, scalar.Identity) or type(op).__name__ == "ViewOp":  # a Deterministic
            return self.terms(inputs[0])
        if isinstance(op, AdvancedSubtensor):
            return self._indexed(op, inputs)
        if isinstance(op, DimShuffle) and inputs[0].owner and inputs[0].ndim == 2:
            return self._matrix_product(inputs[0], op.drop)
        return None

    def _column(self, value: object) -> np.ndarray:
        return np.broadcast_to(np.asarray(value, dtype=float), self.rows)[:, None]

    def _product(self, factors: Sequence[Variable], sign: int = 1) -> list[Term] | None:
        values = [self.constant(factor) for factor in factors]
        weights = [value for value in (*values, None if sign == 1 else sign) if value is not None]
        varying = [factor for factor, value in zip(factors, values, strict=True) if value is None]
        scalars = [as_scalar(factor) for factor in varying if all(factor.type.broadcastable)]
        vectors = [factor for factor in varying if not all(factor.type.broadcastable)]
        terms = None if len(vectors) > 1 else self.terms(vectors[0]) if vectors else [Term(self._column(1), None)]
        if terms is None:
            return None
        for weight in weights:
            terms = [replace(term, columns=term.columns * self._column(weight)) for term in terms]
        for by in scalars:
            terms = [
                replace(t, coefficients=by[None] if t.coefficients is None else by * t.coefficients) for t in terms
            ]
        return terms

    def _indexed(self, op: AdvancedSubtensor, inputs: Sequence[Variable]) -> list[Term] | None:
        effects, indices = inputs[0], [i for i in map(self.constant, inputs[1:]) if i is not None and i.dtype != bool]
        if tuple(op.idx_list) != tuple(range(effects.ndim)) or len(indices) < len(inputs[1:]):
            return None
        vectors = [index for index in indices if np.ndim(index) == 1]
        if len(vectors) != 1 or np.shape(vectors[0]) != (self.rows,):
            return None
        if effects.ndim > 1:
            effects = effects[tuple(slice(None) if np.ndim(index) else int(np.asarray(index)) for index in indices)]
        return [Term(self._column(1), effects, np.asarray(vectors[0], dtype=np.int64))]

    def _matrix_product(self, var: Variable, dropped: Sequence[int]) -> list[Term] | None:
        if not isinstance(operation_of(var), Dot) or len(dropped) != 1:
            return None
        matrix, vector = var.owner.inputs if dropped[0] == 1 else [part.T for part in reversed(var.owner.inputs)]
        columns = self.constant(matrix)
        return None if columns is None else [Term(np.asarray(columns, dtype=float), vector[:, 0])]


def as_scalar(var: Variable) -> Variable:
    return var.dimshuffle(())
