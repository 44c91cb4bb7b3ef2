"""Sums over the rows of a linear predictor, with their gradients, in one pass over the design.

The cost of a binomial or Poisson likelihood is the exponential and logarithm of every row. The C library's take one
number at a time; written here as polynomials, they run on whole vector registers, several times faster and as
accurately.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key

from bayescope.inference.density.native import store

_BLOCK = 512  # rows at a time, so that a block of the design is still in cache for the gradient
_BINOMIAL, _POISSON, _SQUARES = range(3)
_EXP_SERIES = np.array([1 / math.factorial(k) for k in reversed(range(14))])  # to 4e-18 within log(2) / 2 of 0
_ATANH_SERIES = np.array([2 / (2 * k + 1) for k in reversed(range(17))])  # to 2e-18 within 1/3 of 0
_LOG_2_HIGH, _LOG_2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10

_inlined = numba.njit(fastmath={"contract"}, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def binomial_sum(design: np.ndarray, coefficients: Sequence[Variable], rest: Variable, counts: np.ndarray) -> Variable:
    """The sum of successes x log p + failures x log(1 - p), where logit p = coefficients @ design + rest."""
    return _RowSum()(_code(_BINOMIAL), design, rest, counts, *coefficients)[0]


def poisson_sum(design: np.ndarray, coefficients: Sequence[Variable], rest: Variable, counts: np.ndarray) -> Variable:
    """The sum of events x log m - rows x m, where log m = coefficients @ design + rest."""
    return _RowSum()(_code(_POISSON), design, rest, counts, *coefficients)[0]


def sum_of_squares(design: np.ndarray, coefficients: Sequence[Variable], rest: Variable) -> Variable:
    """The squared length of coefficients @ design + rest."""
    return _RowSum()(_code(_SQUARES), design, rest, np.empty((2, 0)), *coefficients)[0]


def _code(family: int) -> np.ndarray:
    # The loop reaches the graph by its address, as data, so that it is compiled once and not again with each model.
    return np.array([_loop().address, family])


@intrinsic
def _from_bits(_context: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda _c, builder, _s, arguments: builder.bitcast(arguments[0], ir.DoubleType())


@_inlined
def _exp(x: float) -> float:
    x = min(max(x, -708.0), 709.0)
    twos = np.floor(x * (1 / np.log(2)) + 0.5)
    left = (x - twos * _LOG_2_HIGH) - twos * _LOG_2_LOW
    total = 0.0
    for k in range(len(_EXP_SERIES)):
        total = total * left + _EXP_SERIES[k]
    return total * _from_bits((np.int64(np.int32(twos)) + 1023) << 52)


@_inlined
def _log_of_ratio(u: float) -> float:
    """log((1 + u) / (1 - u))."""
    total, square = 0.0, u * u
    for k in range(len(_ATANH_SERIES)):
        total = total * square + _ATANH_SERIES[k]
    return total * u


def _sum_rows(
    family: int, columns: int, rows: int, design: Any, coefficients: Any, rest: Any, counts: Any, out: Any
) -> None:
    """Fill `out` with the sum, its slope in each coefficient and its slope in each row's predictor."""
    for j in range(1 + columns):
        out[j] = 0
    for first in range(0, rows, _BLOCK):
        count, at = min(_BLOCK, rows - first), 1 + columns + first
        for i in range(count):
            out[at + i] = rest[first + i]
        for j in range(columns):
            coefficient = coefficients[j]
            for i in range(count):
                out[at + i] += coefficient * design[j * rows + first + i]
        total = 0.0
        if family == _BINOMIAL:
            for i in range(count):
                eta, successes, failures = out[at + i], counts[first + i], counts[rows + first + i]
                odds, trials = _exp(-abs(eta)), successes + failures
                share = odds / ((1 + odds) * (2 + odds))
                rare = trials * share * (2 + odds)
                total -= trials * _log_of_ratio(share * (1 + odds)) + abs(eta) * (failures if eta > 0 else successes)
                out[at + i] = rare - failures if eta > 0 else successes - rare
        elif family == _SQUARES:
            for i in range(count):
                total += out[at + i] ** 2
                out[at + i] *= 2
        else:
            for i in range(count):
                eta, events = out[at + i], counts[first + i]
                expected = counts[rows + first + i] * _exp(eta)
                total += events * eta - expected
                out[at + i] = events - expected
        out[0] += total
        for j in range(columns):
            slope = 0.0
            for i in range(count):
                slope += design[j * rows + first + i] * out[at + i]
            out[1 + j] += slope


@cache
def _loop() -> Any:
    signature = types.void(*[types.int64] * 3, *[types.CPointer(types.float64)] * 5)
    return numba.cfunc(signature, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")(_sum_rows)


class _RowSum(Op):
    """It takes the coefficients in pieces, since PyTensor's joining and splitting take seconds to compile."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        variables = [pt.as_tensor(value) for value in inputs]
        return Apply(
            self, variables, [pt.dscalar(), pt.dvector(), pt.tensor(dtype="float64", shape=variables[2].type.shape)]
        )

    def perform(self, _node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        for output, value in zip(outputs, _evaluate(*inputs), strict=True):
            output[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i == 2 or i > 3, False, False] for i in range(len(node.inputs))]

    def pullback(self, inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]) -> list[Variable]:
        data, slopes, first, pieces = DisconnectedType()(), cotangents[0] * outputs[1], 0, []
        for piece in inputs[4:]:
            single = piece.type.broadcastable[0]
            last = first + (1 if single else piece.shape[0])
            pieces.append(slopes[first][None] if single else slopes[first:last])
            first = last
        return [data, data, cotangents[0] * outputs[2], data, *pieces]


@intrinsic
def _run(_context: Any, address: Any, family: Any, columns: Any, rows: Any, arrays: Any) -> Any:
    """Call the loop at `address` on the data of a tuple of contiguous arrays."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        parts = (
            context.make_array(kind)(context, builder, builder.extract_value(values[4], i))
            for i, kind in enumerate(arrays)
        )
        arguments = [*values[1:4], *(part.data for part in parts)]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.void(*[types.int64] * 4, arrays), generate


@intrinsic
def _data(_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(types.float64)(array), generate


@numba.njit
def _evaluate(code: Any, design: Any, rest: Any, counts: Any, *pieces: Any) -> Any:
    columns, rows = design.shape
    out, coefficients = np.empty(1 + columns + rows), np.empty(columns)
    store(_data(coefficients), pieces)
    arrays = (design, coefficients, np.ascontiguousarray(rest), counts, out)
    _run(code[0], code[1], columns, rows, arrays)
    return out[:1].reshape(()), out[1 : 1 + columns], out[1 + columns :]


@register_funcify_default_op_cache_key(_RowSum)
def _funcify(_op: Op, **_: Any) -> Any:
    return _evaluate, 1  # PyTensor caches the code under this number, so raise it when `_evaluate` changes
