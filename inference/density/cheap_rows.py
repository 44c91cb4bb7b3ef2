"""Cheaper forms of the commonest likelihoods, summed over their rows. Each equals PyMC's own, up to rounding."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.graph import Variable
from pytensor.tensor.random.basic import BernoulliRV, BinomialRV, NegBinomialRV, NormalRV, PoissonRV, StudentTRV
from scipy.special import gammaln

from bayescope.inference.density.limiting_terms import negative_binomial, student_t
from bayescope.inference.density.predictor import Predictors, Term, as_scalar
from bayescope.inference.density.repeated_rows import cells_of, sum_over_rows
from bayescope.inference.density.row_sums import binomial_sum, poisson_sum, sum_of_squares
from bayescope.inference.density.space import Space
from bayescope.models.lineage import operation_of

_QR_ROWS = 20_000  # at a time, so that the working copy stays small


def summed_log_likelihood(rv: Variable, space: Space) -> Variable:
    """The log-likelihood of an observed variable, in a cheap form where its distribution and predictor allow one."""
    op, y = rv.owner.op, np.asarray(Predictors((), 0).constant(space.values[rv]), dtype=float)
    rows, reader = len(np.atleast_1d(y)), Predictors(space.inputs, y.size)
    if type(op) in (*_WHOLE_SUMS, *_NEAR_LIMITS) and y.ndim == 1 and rows > 1 and np.isfinite(y).all():
        arguments = space.express(op.dist_params(rv.owner))
        if type(op) in _WHOLE_SUMS and (summed := _WHOLE_SUMS[type(op)](reader, y, *arguments)) is not None:
            return summed
        if type(op) in _NEAR_LIMITS and all(arguments[0].type.broadcastable):
            shape = as_scalar(arguments[0]).astype("float64")
            if parts := _NEAR_LIMITS[type(op)](y, shape, *arguments[1:]):
                return sum_over_rows(parts[0], rows, space) + parts[1]
    return sum_over_rows(space.terms[rv], rows, space)


def _negative_binomial(y: np.ndarray, n: Variable, p: Variable) -> tuple[Variable, Variable] | None:
    logit = _argument_of(scalar.Sigmoid, p)
    return None if logit is None or (y < 0).any() else negative_binomial(y, n, logit)


def _gaussian(reader: Predictors, y: np.ndarray, mean: Variable, sd: Variable) -> Variable | None:
    if not all(sd.type.broadcastable):
        return None
    terms = _finite(reader.terms(mean))
    squares = pt.sum(pt.sqr(y - mean)) if terms is None else _rotated_squares([*terms, Term(-y[:, None], None)])
    sd = as_scalar(sd).astype("float64")
    return pt.switch(sd > 0, -0.5 * squares / pt.sqr(sd) - len(y) * (pt.log(sd) + np.log(2 * np.pi) / 2), -np.inf)


def _rotated_squares(terms: list[Term]) -> Variable:
    """The squared length of the terms' sum. Rotating the rows leaves it unchanged, and makes most of them zero.

    Within each cell of rows that share their groups, one row per group-effect column is left. All the other rows hold
    no group effect, and together need only the triangular factor of their QR decomposition.
    """
    grouped, (dense, coefficients), offset = _split(terms)
    blocks = [*dense, offset[:, None]]
    total: Variable | float = 0.0

    def squares(columns: np.ndarray, effects: list[Term]) -> Variable:
        rest = sum((term.graph() for term in effects), pt.constant(np.ascontiguousarray(columns[:, -1])))
        return sum_of_squares(np.ascontiguousarray(columns[:, :-1].T), coefficients, rest)

    if grouped:
        cells, first = cells_of([np.asarray(term.index) for term in grouped], len(offset))
        distinct = list({term.columns.tobytes(): j for j, term in enumerate(grouped)}.values())
        if 2 * len(first) * len(distinct) > len(offset):
            return squares(np.hstack(blocks), grouped)
        table = np.asfortranarray(np.hstack([*(term.columns for term in grouped), *blocks]))
        rotated = np.vstack([_rotated_out(table, j, cells, grouped[j].columns[:, 0]) for j in distinct])
        kept = [
            replace(term, columns=rotated[:, [j]], index=np.tile(np.asarray(term.index)[first], len(distinct)))
            for j, term in enumerate(grouped)
        ]
        total = squares(rotated[:, len(grouped) :], kept)
        blocks = [table[:, len(grouped) :]]

    triangle = np.empty((0, sum(block.shape[1] for block in blocks)))
    for at in range(0, len(offset), _QR_ROWS):
        triangle = np.linalg.qr(np.vstack([triangle, np.hstack([b[at : at + _QR_ROWS] for b in blocks])]), mode="r")
    return total + squares(triangle, [])


def _rotated_out(table: np.ndarray, j: int, cells: np.ndarray, original: np.ndarray) -> np.ndarray:
    """One step of Gram-Schmidt in every cell at once: take column j's direction out of `table`, and return that row."""
    squares = np.bincount(cells, table[:, j] ** 2)
    spent = squares <= 1e-24 * np.bincount(cells, original**2)
    direction = table[:, j] / np.sqrt(np.where(spent, np.inf, squares))[cells]
    rows = np.column_stack([np.bincount(cells, direction * column) for column in table.T])
    for column, along in zip(table.T, rows.T, strict=True):
        column -= direction * along[cells]
    return rows


def _binomial(reader: Predictors, y: np.ndarray, *arguments: Variable) -> Variable | None:
    trials = reader.constant(arguments[0]) if len(arguments) == 2 else np.ones(1)
    logit = _argument_of(scalar.Sigmoid, arguments[-1])
    if logit is None or trials is None or ((y < 0) | (y > trials)).any():
        return None
    ways = np.sum(gammaln(trials + 1.0) - gammaln(y + 1) - gammaln(trials - y + 1)) if len(arguments) == 2 else 0.0
    return binomial_sum(*_merged(reader, logit, y, trials - y)) + ways


def _poisson(reader: Predictors, y: np.ndarray, mean: Variable) -> Variable | None:
    log_mean = _argument_of(scalar.Exp, mean)
    if log_mean is None or (y < 0).any():
        return None
    return poisson_sum(*_merged(reader, log_mean, y, np.ones(len(y)))) - gammaln(y + 1).sum()


def _merged(
    reader: Predictors, predictor: Variable, *counts: np.ndarray
) -> tuple[np.ndarray, list[Variable], Variable, np.ndarray]:
    """The design, its coefficients, the rest of the predictor and the counts, with identical rows added together."""
    terms = _finite(reader.terms(predictor))
    if terms is None:
        return np.empty((0, reader.rows)), [], predictor + np.zeros(reader.rows), np.stack(counts)
    grouped, (dense, coefficients), offset = _split(terms)
    columns = [column for block in dense for column in block.T]
    group_columns = [column for term in grouped for column in (np.asarray(term.index), term.columns[:, 0])]
    cells, first = cells_of([*columns, *group_columns, offset], len(offset))
    design = np.array([column[first] for column in columns]).reshape(-1, len(first))
    kept = [replace(term, columns=term.columns[first], index=np.asarray(term.index)[first]) for term in grouped]
    rest = sum((term.graph() for term in kept), pt.constant(offset[first]))
    totals = np.stack([np.bincount(cells, count) for count in counts])
    return design, coefficients, rest, totals


def _split(terms: list[Term]) -> tuple[list[Term], tuple[list[np.ndarray], list[Variable]], np.ndarray]:
    """The group-effect terms, the other columns with all their coefficients, and the offset."""
    dense = [term for term in terms if term.coefficients is not None and term.index is None]
    coefficients = [pt.cast(term.coefficients, "float64") for term in dense]
    offset = sum((term.columns[:, 0] for term in terms if term.coefficients is None), np.zeros(len(terms[0].columns)))
    return [term for term in terms if term.index is not None], ([term.columns for term in dense], coefficients), offset


def _finite(terms: list[Term] | None) -> list[Term] | None:
    return terms if terms and all(np.isfinite(term.columns).all() for term in terms) else None


def _argument_of(function: type, var: Variable) -> Variable | None:
    """x, if `var` is `function(x)` or a Deterministic of it."""
    op = operation_of(var)
    if isinstance(op, scalar.Identity) or type(op).__name__ == "ViewOp":
        return _argument_of(function, var.owner.inputs[0])
    return var.owner.inputs[0].astype("float64") if isinstance(op, function) else None


_WHOLE_SUMS: dict[type, Callable[..., Variable | None]] = {
    NormalRV: _gaussian,
    BernoulliRV: _binomial,
    BinomialRV: _binomial,
    PoissonRV: _poisson,
}
_NEAR_LIMITS: dict[type, Callable[..., tuple[Variable, Variable] | None]] = {
    StudentTRV: student_t,
    NegBinomialRV: _negative_binomial,
}
