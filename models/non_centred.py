"""Recognise group effects that are written as a scale times a standard vector.

Coefficients get multiplied by positive parameters too, as in `rate * exp(x @ b)` or `b[g] * exp(-k * t)`. To integrate
those out would put their prior into the MLE, so both sides of the product must have the right form.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod
from typing import Any

from pytensor import scalar
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import get_underlying_scalar_constant_value
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.subtensor import Subtensor

from bayescope.models.lineage import operation_of, parents_of, shape_of, steps_to

_STANDARD = ("NormalRV", "StudentTRV", "ZeroSumNormalRV", "MvNormalRV", "RandomWalkRV", "ICARRV")
_PRODUCTS = scalar.Mul | scalar.TrueDiv | Dot
# What only moves, repeats or adds up the values of its input.
_REARRANGING = DimShuffle | Sum | scalar.Neg | scalar.Identity | scalar.Cast
_REARRANGING_NAMES = ("Subtensor", "Reshape", "SpecifyShape", "Join", "SplitDims", "Alloc", "Repeat", "CumOp", "ViewOp")


def scaled_vectors(
    free: Sequence[Variable], observed: Sequence[Variable], data: Sequence[Variable], scales: Collection[Variable]
) -> dict[Variable, set[Variable]]:
    """The vectors that reach `data` only times a scale that does nothing else, each with the unknowns of that scale.

    Args:
        scales: The unknowns that are positive or bounded. A positive function makes a scale of any other.
    """
    reader = _Reader(free)
    products: dict[Variable, tuple[Variable, set[Variable]]] = {}
    for var in ancestors(data):
        if not isinstance(operation_of(var), _PRODUCTS):
            continue
        sides = var.owner.inputs
        for i, side in enumerate(sides[:1] if isinstance(operation_of(var), scalar.TrueDiv) else sides):
            factors = [factor for factor in (*sides[:i], *sides[i + 1 :]) if reader.unknowns(factor)]
            others = set().union(*map(reader.unknowns, factors))
            if not (others.intersection(scales) or any(map(_is_positive, factors))):
                continue
            effect = reader.standard_vector(side)
            if effect is not None and all(reader.is_scale(factor, var, side, effect) for factor in factors):
                products[var] = effect, others
    elsewhere = {parent for var in data for parent in parents_of(var, [*free, *observed, *products])}
    return {effect: others for effect, others in products.values() if effect not in elsewhere and others - elsewhere}


class _Reader:
    def __init__(self, free: Sequence[Variable]) -> None:
        self.free = set(free)

    def unknowns(self, var: Variable) -> set[Variable]:
        return {var} if var in self.free else set(parents_of(var, self.free))

    def standard_vector(self, side: Variable) -> Variable | None:
        """The vector that `side` is linear in. Of several, as in `ability - difficulty`, the longest whose sd is 1."""
        unknowns = self.unknowns(side)
        vectors = [rv for rv in unknowns if rv.ndim and type(rv.owner.op).__name__ in _STANDARD]
        if len(unknowns) > 1:
            vectors = [rv for rv in vectors if _has_unit_scale(rv)]
        if not (vectors and self._is_linear(side)):
            return None
        return max(vectors, key=lambda rv: (prod(shape_of(rv)), rv.name)) if len(vectors) > 1 else vectors[0]

    def is_scale(self, factor: Variable, product: Variable, side: Variable, effect: Variable) -> bool:
        """Whether `factor` is a scale, and not a curve over the data with `effect` for its heights."""
        if self._is_apart_from_data(factor):
            return True
        if isinstance(operation_of(product), Dot):  # a Gaussian process
            return any("Cholesky" in type(operation_of(var)).__name__ for var in steps_to(factor, self.free))
        # An sd for each value, as from a spectral density.
        whole = side.owner.inputs[0] if isinstance(operation_of(side), Subtensor) else side
        return whole is effect and _has_unit_scale(effect)

    def _varying(self, var: Variable) -> list[Variable]:
        return [part for part in var.owner.inputs if self.unknowns(part)]

    def _is_linear(self, var: Variable) -> bool:
        if var in self.free:
            return True
        op, parts = operation_of(var), self._varying(var)
        if isinstance(op, scalar.Add | scalar.Sub):
            fits = len(parts) == len(var.owner.inputs)
        elif isinstance(op, scalar.TrueDiv):
            fits = parts == var.owner.inputs[:1]
        elif isinstance(op, scalar.Switch):
            fits = var.owner.inputs[0] not in parts
        else:
            fits = len(parts) == 1 if isinstance(op, _PRODUCTS) or "Dot" in type(op).__name__ else _rearranges(op)
        return fits and all(map(self._is_linear, parts))

    def _is_apart_from_data(self, var: Variable) -> bool:
        """Whether arrays of data enter `var` only as factors or as indices."""
        if var in self.free:
            return True
        if isinstance(op := operation_of(var), _PRODUCTS) or _rearranges(op):
            return all(map(self._is_apart_from_data, self._varying(var)))
        return not any(
            not all(part.type.broadcastable) and not self.unknowns(part)
            for step in steps_to(var, self.free)
            if step.owner and (isinstance(step.owner.op, Elemwise) or isinstance(operation_of(step), Dot))
            for part in step.owner.inputs
        )


def _rearranges(op: Any) -> bool:
    return isinstance(op, _REARRANGING) or any(name in type(op).__name__ for name in _REARRANGING_NAMES)


def _has_unit_scale(rv: Variable) -> bool:
    if type(rv.owner.op).__name__ not in ("NormalRV", "StudentTRV"):
        return False
    value = get_underlying_scalar_constant_value(rv.owner.inputs[-1], raise_not_constant=False)
    return not isinstance(value, Variable) and bool(value == 1)


def _is_positive(var: Variable) -> bool:
    while _rearranges(operation_of(var)):
        var = var.owner.inputs[0]
    return isinstance(operation_of(var), scalar.Exp | scalar.Softplus | scalar.Abs | scalar.Sqr)
