"""Compile a graph to a C function, once per structure.

The data are lifted out of the graph and their lengths forgotten, so that other data of another size run on the same
machine code. That code is kept in the process and, through numba, in PyTensor's cache folder.
"""

from __future__ import annotations

import hashlib
import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import NUMBA
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import applys_between, toposort
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.scalar import Pow
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import Elemwise

from bayescope.inference.density.graphs import graph_hash, substitute
from bayescope.inference.density.native import ENTRY, pointer, store

Finish = Callable[[list[Variable], list[Variable], list[Variable]], list[Variable]]

# PyTensor simplifies and stabilises expressions with these numbers, so they stay in the graph.
_STRUCTURAL_NUMBERS = (0, 1, -1, 0.5, -0.5, np.inf, -np.inf)
_OWN_OPS = ("pytensor.", "pymc.", "bayescope.")
_BUILD = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("kernel.py", "native.py", "row_sums.py"))
    + " ".join(map(version, ("pytensor", "pymc", "numba"))).encode()
).hexdigest()

_compiled: dict[str, Any] = {}
_compiling = threading.Lock()


class Kernel:
    """A compiled graph: `status = entry(point, out, table)`, with status 1 if the graph raised.

    Args:
        blocks: The inputs that together make up a point, in order. Their static shapes must be known.
        settings: Further inputs, whose values go into a table.
        outputs: Float scalars and arrays, which are written to `out` one after another.
        finish: Makes the real outputs from (blocks, settings, outputs), as by taking a gradient. It runs only when
            there is something to compile.

    Attributes:
        work: The numbers that one call reads, as a measure of its cost that is the same in every run.
    """

    def __init__(
        self,
        blocks: Sequence[Variable],
        settings: Sequence[Variable],
        outputs: Sequence[Variable],
        finish: Finish | None = None,
    ) -> None:
        self._blocks, self._settings = list(blocks), list(settings)
        originals = [*blocks, *settings]
        inputs = [_without_lengths(var) for var in originals]
        outputs, data = _lift_data(rewrite_pregrad(list(outputs)))
        outputs = substitute(outputs, dict(zip(originals, inputs, strict=True)))
        self._data = list(data.values())
        self.work = sum(array.size for array in self._data) + sum(int(np.prod(b.type.shape)) for b in blocks)

        def finished() -> list[Variable]:
            return finish(inputs[: len(blocks)], inputs[len(blocks) :], list(outputs)) if finish else list(outputs)

        arguments = [*inputs, *data]
        key = f"{_BUILD} {len(blocks)} {finish and inspect.getsource(finish)} {graph_hash(arguments, outputs)}"
        ops = [getattr(node.op, "scalar_op", node.op) for node in applys_between(arguments, outputs)]
        # The code behind a user's own Op can change while its hash stays the same.
        lasting = all(
            type(op).__module__.startswith(_OWN_OPS) and "FromFunction" not in type(op).__name__ for op in ops
        )
        with _compiling:
            if key not in _compiled:
                name = hashlib.sha256(key.encode()).hexdigest() if lasting and pytensor.config.numba__cache else None
                _compiled[key] = _compile(arguments, len(blocks), finished, name)
        self.address: int = _compiled[key].address

    def table(self, settings: Mapping[Variable, np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
        """Where each argument is and its shape, and the arrays that must be kept alive while that table is in use."""
        arrays = [*(np.array(settings[var], dtype=var.dtype, order="C") for var in self._settings), *self._data]
        entries, offset = [], 0
        for block in self._blocks:
            entries += [8 * offset, *block.type.shape]
            offset += int(np.prod(block.type.shape))
        for array in arrays:
            entries += [array.ctypes.data, *array.shape]
        return np.array(entries, dtype=np.int64), arrays


def _without_lengths(var: Variable) -> Variable:
    return pt.tensor(dtype=var.dtype, shape=[1 if length == 1 else None for length in var.type.shape])


def _lift_data(outputs: Sequence[Variable]) -> tuple[list[Variable], dict[Variable, np.ndarray]]:
    """`outputs` with inputs in place of the constants that are data, and the value of each such input."""
    copies: dict[Variable, Variable] = {}
    lifted: dict[Variable, Variable] = {}

    def lift(var: Variable) -> Variable:
        if var not in lifted:
            lifted[var] = _without_lengths(var)
        return lifted[var]

    for node in toposort(outputs):
        arguments = [lift(var) if _is_data(node, i) else copies.get(var, var) for i, var in enumerate(node.inputs)]
        copies.update(zip(node.outputs, node.clone_with_new_inputs(arguments, strict=False).outputs, strict=True))
    made = [lift(var) if isinstance(var, Constant) else copies.get(var, var) for var in outputs]
    return made, {new: np.require(old.data, requirements=["C", "A"]) for old, new in lifted.items()}


def _is_data(node: Any, position: int) -> bool:
    var = node.inputs[position]
    if not (isinstance(var, Constant) and isinstance(var.type, pt.TensorType)):
        return False
    if var.data.size != 1:
        is_shape = var.dtype.startswith("int") and type(node.op).__name__ == "Reshape" and position == 1
        return not is_shape
    if var.data.item() in _STRUCTURAL_NUMBERS:
        return False
    if isinstance(node.op, Elemwise):
        return not (isinstance(node.op.scalar_op, Pow) and position == 1 and float(var.data.item()).is_integer())
    return isinstance(node.op, Alloc) or var.dtype.startswith("float")


def _compile(arguments: list[Variable], blocks: int, outputs: Callable[[], list[Variable]], name: str | None) -> Any:
    views, position = [], 0
    for i, var in enumerate(arguments):
        address = f"{'point + ' if i < blocks else ''}table[{position}]"
        shape = "".join(f"table[{position + 1 + axis}], " for axis in range(var.ndim))
        views.append(f"numba.carray(pointer({address}), ({shape}), np.{var.dtype.replace('bool', 'bool_')})")
        position += 1 + var.ndim
    source = (
        "def entry(point, out, table):\n"
        f"    arguments = ({', '.join(views)},)\n"  # inside `try`, numba cannot build a long tuple
        "    try:\n"
        "        store(out, graph(*arguments))\n"
        "    except Exception:\n"
        "        return 1\n"
        "    return 0\n"
    )

    def entry(graph: Any) -> Any:
        scope = {"numba": numba, "np": np, "pointer": pointer, "graph": graph, "store": store, "__name__": __name__}
        return numba.cfunc(ENTRY, cache=name is not None)(
            compile_numba_function_src(source, "entry", scope, cache_key=name)
        )

    if name is not None:
        try:
            return entry(None)  # answered from the cache, or refused at once since None cannot be called
        except numba.TypingError:
            pass
    # With fast maths, fresh code and the same code from the cache round differently, and a seed would not repeat.
    with pytensor.config.change_flags(numba__fastmath=False):
        graph = _numba_function(arguments, outputs())
    return entry(graph)


def _numba_function(arguments: list[Variable], outputs: list[Variable]) -> Any:
    """The graph as PyTensor rewrites it for numba. Every function wrapped round it would optimise all of it again."""
    from pytensor.link.numba.dispatch.basic import numba_funcify_FunctionGraph

    mode = NUMBA.including("local_check_parameter_to_ninf_switch")
    borrowed = [pytensor.Out(var.astype("float64"), borrow=True) for var in outputs]
    function = pytensor.function(
        [pytensor.In(var, borrow=True, mutable=False) for var in arguments], borrowed, mode, on_unused_input="ignore"
    )
    return numba_funcify_FunctionGraph(function.maker.fgraph)[0]
