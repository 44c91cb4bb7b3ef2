"""The loops that call a compiled graph from machine code, free of the GIL. They are the same for every model."""

from __future__ import annotations

from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_DOUBLES, _INTEGERS = types.CPointer(types.float64), types.CPointer(types.int64)
ENTRY = types.int64(types.int64, _DOUBLES, _INTEGERS)

# The density's outputs: its value, these four terms of it, and its gradient.
TERMS = ("likelihood", "groups", "prior", "jacobian")
HEAD = 1 + len(TERMS)


def _cast_to(kind: Any) -> Any:
    @intrinsic
    def cast(_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(kind))

        return kind(types.int64), generate

    return cast


pointer, _doubles = _cast_to(types.voidptr), _cast_to(_DOUBLES)


@intrinsic
def _call(_context: Any, entry: Any, point: Any, out: Any, table: Any) -> Any:
    """Call an `ENTRY` function. It and its three arguments are given as addresses."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        return builder.call(
            builder.inttoptr(arguments[0], ir.FunctionType(word, [word] * 3).as_pointer()), arguments[1:]
        )

    return types.int64(*[types.int64] * 4), generate


@intrinsic
def store(_context: Any, out: Any, arrays: Any) -> Any:
    """Write a tuple of arrays to the pointer `out`, one after another in C order."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        place = cgutils.alloca_once_value(builder, values[0])
        for kind, value in zip(arrays, cgutils.unpack_tuple(builder, values[1]), strict=True):
            array = context.make_array(kind)(context, builder, value)
            with cgutils.loop_nest(builder, cgutils.unpack_tuple(builder, array.shape), cgutils.intp_t) as index:
                here = builder.load(place)
                builder.store(builder.load(cgutils.get_item_pointer(context, builder, kind, array, index)), here)
                builder.store(cgutils.gep(builder, here, 1), place)

    return types.void(out, arrays), generate


def _each(entry: int, table: int, count: int, points: int, size: int, outs: int, width: int) -> None:
    for i in range(count):
        out = outs + 8 * i * width
        if _call(entry, points + 8 * i * size, out, table):
            for j in range(width):
                _doubles(out)[j] = np.nan


@cache
def each_point() -> Any:
    """A C function that calls `entry` on `count` rows of `size` numbers, filling rows of `width` numbers."""
    return numba.cfunc(types.void(*[types.int64] * 7), cache=True)(_each).ctypes


def _whitened(size: int, z: Any, gradient: Any, value: Any, frame: Any) -> int:
    entry, table, dense = frame[0], frame[1], frame[2]
    mean, scales = _doubles(frame[3]), _doubles(frame[5])
    columns, rest = _doubles(frame[4]), _doubles(frame[6])
    x, out = np.empty(size), np.empty(HEAD + size)
    for j in range(size):
        x[j] = mean[j]
    for k in range(dense):
        weight = z[k]
        for j in range(size):
            x[j] += weight * columns[k * size + j]
    for k in range(size - dense):
        x[int(rest[k])] += z[dense + k] * scales[k]
    if _call(entry, x.ctypes.data, out.ctypes.data, table):
        return 1
    total = value[0] = out[0]
    for k in range(dense):
        slope = 0.0
        for j in range(size):
            slope += columns[k * size + j] * out[HEAD + j]
        gradient[k] = slope
        total += slope
    for k in range(size - dense):
        gradient[dense + k] = out[HEAD + int(rest[k])] * scales[k]
        total += gradient[dense + k]
    # Reading x here keeps it alive through the call. A positive status tells nutpie of a divergence.
    return 0 if np.isfinite(total + x[0]) else 1


def _copy(size: int, _expanded: int, z: Any, out: Any, _frame: Any) -> int:
    for j in range(size):
        out[j] = z[j]
    return 0


@cache
def sampler_callbacks() -> tuple[Any, Any]:
    """nutpie's two callbacks: the density in whitened coordinates, and one that stores a draw as it is.

    `frame` holds the addresses of the entry and its table, then a `Gaussian` that maps the coordinates to the model's:
    its number of dense columns and the addresses of its mean, columns, scales and other coordinates' numbers.
    """
    density = types.int64(types.int64, _DOUBLES, _DOUBLES, _DOUBLES, _INTEGERS)
    store = types.int64(types.int64, types.int64, _DOUBLES, _DOUBLES, _INTEGERS)
    return (
        numba.cfunc(density, cache=True, fastmath={"reassoc", "contract"})(_whitened),
        numba.cfunc(store, cache=True)(_copy),
    )
