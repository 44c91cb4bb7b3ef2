"""Take a graph apart, so that some of its rows can be computed without the others."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayescope.inference.density.batches import Example, at
from bayescope.inference.density.graphs import substitute
from bayescope.inference.density.numpy_forms import for_numpy


def frontier(outputs: Sequence[Variable], late: Collection[Variable]) -> list[Variable]:
    """The tensors that do not depend on `late`, but feed something that does or are among `outputs`."""
    after, found = set(late), []
    for node in toposort(outputs):
        if after.intersection(node.inputs):
            after.update(node.outputs)
            found += node.inputs
    return [v for v in dict.fromkeys([*found, *outputs]) if v not in after and isinstance(v.type, pt.TensorType)]


def folded(graph: Variable, example: Example) -> Variable:
    """`graph` made ready for NumPy, with its shapes, and all that is computed from the data alone, as constants."""
    (graph,) = for_numpy([graph])
    shapes = [node.outputs[0] for node in toposort([graph]) if isinstance(node.op, Shape | Shape_i)]
    (graph,) = substitute([graph], dict(zip(shapes, map(pt.constant, at(shapes, example)), strict=True)))
    varying = [var for var in graph_inputs([graph]) if not isinstance(var, Constant)]
    fixed = [var for var in frontier([graph], varying) if var.owner]
    return substitute([graph], dict(zip(fixed, map(pt.constant, at(fixed, {})), strict=True)))[0]


def on_rows(graph: Variable, rows: int, index: Variable) -> Variable:
    """A folded graph with `index` taken of each constant that has an axis as long as `rows`.

    That is a guess, which the caller must check: a length may be the same by chance, or a row may read other rows.
    """
    replaced = {}
    # In p[arange(rows), y], the first index counts the rows that are left.
    counters = {
        var
        for node in toposort([graph])
        if isinstance(node.op, AdvancedSubtensor) and len(node.inputs) > 2
        for var in node.inputs[1:]
        if isinstance(var, Constant) and np.array_equal(np.ravel(var.data), np.arange(rows))
    }
    for var in graph_inputs([graph]):
        if isinstance(var, Constant) and isinstance(var.type, pt.TensorType):
            if var in counters:
                replaced[var] = pt.arange(index.shape[0]).dimshuffle(["x" if n == 1 else 0 for n in var.data.shape])
            elif rows in var.data.shape:
                replaced[var] = var[(*[slice(None)] * var.data.shape.index(rows), index)]
            elif var.dtype == "int64" and var.ndim <= 1 and var.data.size <= 4 and rows in var.data:  # a shape
                lengths = [index.shape[0] if length == rows else length for length in var.data.ravel()]
                replaced[var] = pt.stack(lengths) if var.ndim else lengths[0]
    return substitute([graph], replaced)[0]
