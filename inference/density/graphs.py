"""Rebuild, hash and evaluate PyTensor graphs, with no compilation."""

from __future__ import annotations

import hashlib
import pickle
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import cloudpickle
import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile import Mode
from pytensor.graph import Constant, Op, Variable
from pytensor.graph.traversal import toposort

_NUMPY = Mode(linker="py", optimizer=None)


def substitute(outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]) -> list[Variable]:
    """`outputs` with some variables replaced, even by ones of another shape. The original graph is left as it is."""
    new = dict(replacements)
    for node in toposort(outputs, blockers=list(replacements)):
        if any(var in new for var in node.inputs):
            copy = node.clone_with_new_inputs([new.get(var, var) for var in node.inputs], strict=False)
            for old, made in zip(node.outputs, copy.outputs, strict=True):
                new.setdefault(old, made)
    return [new.get(var, var) for var in outputs]


def without_checks(outputs: Sequence[Variable]) -> list[Variable]:
    """`outputs` with each failed check of a distribution's parameters giving -inf, where it would have raised."""
    new: dict[Variable, Variable] = {}
    for node in toposort(outputs):
        value, *conditions = inputs = [new.get(var, var) for var in node.inputs] or [None]
        if isinstance(node.op, CheckParameterValue) and node.op.can_be_replaced_by_ninf:
            new[node.outputs[0]] = pt.switch(pt.all(conditions), value, -np.inf)
        elif any(var in new for var in node.inputs):
            new.update(zip(node.outputs, node.clone_with_new_inputs(inputs, strict=False).outputs, strict=True))
    return [new.get(var, var) for var in outputs]


def numpy_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., list[np.ndarray]]:
    """The graph as a Python function that calls NumPy: slow per call, but ready at once."""
    return pytensor.function(list(inputs), list(outputs), mode=_NUMPY, on_unused_input="ignore")


def graph_hash(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> str:
    """A hash of the operations, types and constants of a graph. Names play no part."""
    digest = hashlib.sha256()
    numbers: dict[Variable, int] = {}

    def number(var: Variable) -> int:
        if var not in numbers:
            numbers[var] = len(numbers)
            digest.update(str(var.type).encode())
            if isinstance(var, Constant):
                dense = isinstance(var.data, np.ndarray)
                digest.update(np.ascontiguousarray(var.data).data if dense else pickle.dumps(var.data))
        return numbers[var]

    for var in inputs:
        number(var)
    for node in toposort(outputs):
        wiring = [number(var) for var in (*node.inputs, *node.outputs)]
        digest.update(_op_hash(node.op) + str(wiring).encode())
    digest.update(str([number(var) for var in outputs]).encode())
    return digest.hexdigest()


@lru_cache(maxsize=1024)
def _op_hash(op: Op) -> bytes:
    inner = getattr(op, "fgraph", None)
    if inner is not None and type(op).__module__.startswith("pymc."):
        # PyMC's symbolic distributions hold unseeded generators, which differ from one run to the next.
        return f"{type(op).__qualname__}{graph_hash(inner.inputs, inner.outputs)}".encode()
    try:
        return hashlib.sha256(cloudpickle.dumps(op)).digest()
    except (pickle.PicklingError, TypeError, RecursionError):
        return uuid.uuid4().bytes
