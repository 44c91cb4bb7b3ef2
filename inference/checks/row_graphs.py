"""Evaluate a graph at many draws for only some of its rows, through NumPy and in bounded memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant, Variable, vectorize_graph
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayescope.inference.density.graphs import numpy_function, substitute

Example = Mapping[Variable, np.ndarray]
"""The inputs of a graph, each with a value at which it can be evaluated."""

_BATCH_VALUES = 250_000  # in one intermediate array, so that a few of them fit in the processor's cache


def at(outputs: Sequence[Variable], example: Example) -> list[np.ndarray]:
    return numpy_function(list(example), for_numpy(outputs))(*example.values()) if outputs else []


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


def for_numpy(outputs: Sequence[Variable]) -> list[Variable]:
    """`outputs` without their assertions, and with other forms of the operations that are slow unless compiled."""
    new: dict[Variable, Variable] = {}
    for node in toposort(outputs):
        inputs = [new.get(var, var) for var in node.inputs]
        if isinstance(node.op, OpFromGraph):
            inner = node.op.fgraph.unfreeze()
            inlined = substitute(inner.outputs, dict(zip(inner.inputs, inputs, strict=True)))
            new.update(zip(node.outputs, for_numpy(inlined), strict=True))
        elif isinstance(node.op, CategoricalRV):
            new.update(zip(node.outputs, _by_inversion(*inputs), strict=True))
        elif (made := _faster(node.op, inputs, node.outputs[0])) is not None:
            new[node.outputs[0]] = made
        elif any(var in new for var in node.inputs):
            new.update(zip(node.outputs, node.clone_with_new_inputs(inputs, strict=False).outputs, strict=True))
    return [new.get(var, var) for var in outputs]


def _by_inversion(rng: Variable, size: Variable, p: Variable) -> list[Variable]:
    """The next generator and a categorical draw, with no loop over the rows."""
    size = size if isinstance(size.type, pt.TensorType) else tuple(p.shape)[:-1]
    following, chance = pt.random.uniform(size=size, rng=rng, return_next_rng=True)
    return [following, (chance[..., None] > p.cumsum(axis=-1)[..., :-1]).sum(axis=-1)]


def _faster(op: object, inputs: list[Variable], output: Variable) -> Variable | None:
    if not inputs:
        return None
    x, y = inputs[0], inputs[-1]
    match getattr(op, "scalar_op", op):
        case CheckAndRaise() | SpecifyShape() | scalar.Identity():
            return x
        case scalar.Softplus():
            return pt.maximum(x, 0) + pt.log1p(pt.exp(-pt.abs(x)))
        case scalar.Log1mexp():
            return pt.switch(x < -np.log(2), pt.log1p(-pt.exp(x)), pt.log(-pt.expm1(x)))
        case scalar.Clip():
            return pt.maximum(pt.minimum(x, y), inputs[1])  # PyMC passes x itself for a missing end
        case scalar.Cast() if output.dtype == "float64":
            return x + np.float64(0)
        case scalar.Pow() if (
            x.dtype == "float64" and pt.get_underlying_scalar_constant_value(y, raise_not_constant=False) == 2
        ):
            return pt.sqr(x)
        case Blockwise(core_op=SolveTriangular(b_ndim=1) as solve) if y.ndim == 2 and x.type.broadcastable[0]:
            inverse = pt.linalg.inv(
                pt.tril(x[0]) if solve.lower else pt.triu(x[0])
            )  # once, in place of a solve per row
            return None if solve.unit_diagonal else pt.dot(y, inverse.T)
        case Blockwise(core_op=Dot()) if x.ndim == 3 and x.type.broadcastable[0] and y.type.broadcastable[2]:
            return pt.dot(y[..., 0], x[0].T)[..., None]  # one product of matrices, in place of one per draw
    return None


class Batched:
    """A graph as a function of draws of its `inputs`, followed by `shared` inputs that are the same for every draw.

    Several threads may call it at once.
    """

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], shared: Sequence[Variable] = ()
    ) -> None:
        batch = {var: pt.tensor(dtype=var.dtype, shape=(None, *var.type.shape)) for var in inputs}
        self._inputs, self._ranks = [*batch.values(), *shared], [var.ndim for var in outputs]
        self._outputs = for_numpy(vectorize_graph(for_numpy(outputs), batch))
        self._functions: dict[int, Callable[..., list[np.ndarray]]] = {}
        self._building = threading.Lock()

    def __call__(
        self,
        draws: Sequence[np.ndarray],
        count: int,
        widest: int,
        shared: Sequence[np.ndarray] = (),
        keep: Callable[[np.ndarray], np.ndarray] = lambda piece: piece,
    ) -> list[np.ndarray]:
        """What `keep` leaves of each output, for `count` draws whose intermediate arrays hold up to `widest` values."""
        with self._building:
            if (thread := threading.get_ident()) not in self._functions:
                self._functions[thread] = numpy_function(self._inputs, self._outputs)
        step = max(1, _BATCH_VALUES // widest)
        results: list[np.ndarray] = []
        for first in range(0, count, step):
            with np.errstate(all="ignore"):
                pieces = self._functions[thread](*(array[first : first + step] for array in draws), *shared)
            pieces = [keep(p if p.ndim > rank else p[None]) for p, rank in zip(pieces, self._ranks, strict=True)]
            results = results or [np.empty((count, *piece.shape[1:]), piece.dtype) for piece in pieces]
            for result, piece in zip(results, pieces, strict=True):
                result[first : first + step] = piece
        return results


def widest(outputs: Sequence[Variable], example: Example) -> int:
    """The most values that any array holds while `outputs` are computed."""
    tensors = [var for var in ancestors(outputs) if var.owner and isinstance(var.type, pt.TensorType)]
    return max([1, *(int(shape.prod()) for shape in at([pt.shape(var) for var in tensors], example))])


def at_draws(outputs: Sequence[Variable], draws: Example, count: int) -> list[np.ndarray]:
    """`outputs` at each of `count` draws of their inputs."""
    if not outputs:
        return []
    size = widest(outputs, {var: values[0] for var, values in draws.items()})
    return Batched(list(draws), outputs)(list(draws.values()), count, size)
