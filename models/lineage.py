"""Which of a model's variables an expression is computed from."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from pytensor.graph import Variable
from pytensor.graph.traversal import walk
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, Shape_i


def operation_of(var: Variable) -> Any:
    """The Op that computes `var`, without the wrapper that repeats it over elements or batches. None for an input."""
    op = var.owner.op if var.owner else None
    return op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)


def steps_to(var: Variable, among: Collection[Variable]) -> Iterator[Variable]:
    """`var` and all whose values it uses, as far back as the nearest variables of `among`."""
    stops = set(among)

    def inputs(node: Variable) -> Iterable[Variable]:
        if not node.owner or (node in stops and node is not var) or isinstance(node.owner.op, Shape | Shape_i):
            return ()
        return node.owner.inputs

    return walk([var], inputs)


def parents_of(var: Variable, among: Collection[Variable]) -> list[Variable]:
    """The variables of `among` whose values `var` uses, with none of `among` in between."""
    stops = set(among)
    return [found for found in steps_to(var, stops) if found in stops and found is not var]


def shape_of(rv: Variable) -> list[int]:
    return rv.shape.eval(mode="FAST_COMPILE").tolist()
