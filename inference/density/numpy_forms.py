"""Other forms of the operations that PyTensor would compile, or loop over in Python, when evaluating by NumPy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.shape import SpecifyShape

from bayescope.inference.density.graphs import substitute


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
