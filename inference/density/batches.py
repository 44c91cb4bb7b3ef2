"""Evaluate a graph at many draws, through NumPy and in bounded memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable, vectorize_graph
from pytensor.graph.traversal import ancestors, graph_inputs

from bayescope.inference.density.graphs import numpy_function
from bayescope.inference.density.numpy_forms import for_numpy

Example = Mapping[Variable, np.ndarray]
"""The inputs of a graph, each with a value at which it can be evaluated."""

_BATCH_VALUES = 250_000  # in one intermediate array, so that a few of them fit in the processor's cache


def at(outputs: Sequence[Variable], example: Example) -> list[np.ndarray]:
    return numpy_function(list(example), for_numpy(outputs))(*example.values()) if outputs else []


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


def batched_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., list[np.ndarray]]:
    """`outputs` as a function of draws of `inputs`, taking its longest constant for its widest array."""
    batched = Batched(inputs, outputs)
    longest = max(
        [1, *(len(var.data) for var in graph_inputs(outputs) if isinstance(var, Constant) and np.ndim(var.data))]
    )
    return lambda *draws: batched(draws, len(draws[0]), max(longest, sum(array[0].size for array in draws)))
