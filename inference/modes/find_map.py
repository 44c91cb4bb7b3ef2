"""`pm.find_MAP` on a compiled objective. Given the model itself, it would compile the same density again."""

from __future__ import annotations

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable

from bayescope.inference.modes.climb import Function, finite_loss


class _Loss(Op):
    """A Python function that returns a value and its gradient, as a node of a graph."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def make_node(self, point: Variable) -> Apply:
        return Apply(self, [point], [pt.dscalar(), point.type()])

    def perform(self, _node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0], outputs[1][0] = map(np.asarray, self.function(inputs[0]))

    def pullback(self, _inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]) -> list[Variable]:
        return [cotangents[0] * outputs[1]]


def find_map(function: Function, size: int, iterations: int) -> np.ndarray:
    """Where `pm.find_MAP` takes `function` from the origin."""
    with pm.Model(model=None) as model:
        point = pm.Flat("point", shape=size)
        pm.Potential("objective", -_Loss(finite_loss(function))(point)[0])
    found = pm.find_MAP(
        model=model,
        jitter=False,
        return_inferencedata=False,
        progressbar=False,
        maxiter=iterations,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    return found["point"]
