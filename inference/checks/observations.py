"""One observed variable, value by value: its log-likelihood, its simulations and the names of its rows."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayescope.inference.checks.draws import Values
from bayescope.inference.checks.row_graphs import folded, frontier, on_rows
from bayescope.inference.checks.simulation import Conditionals, simulate
from bayescope.inference.density.batches import Batched, at, at_draws, widest
from bayescope.inference.density.graphs import substitute

_FEW_ROWS = 300  # these are cheaper to compute whole than to take apart
_SIMULATED_VALUES = 10_000_000  # of the parameters that are held for a sampler
_WRONG_GUESS = (AssertionError, IndexError, NotImplementedError, TypeError, ValueError)


class Observed:
    """An observed variable, or a Potential that is part of the likelihood.

    Attributes:
        name: Its name, without the suffix that PyMC adds when some values are missing.
        values: Its values, NaN where they are missing. A Potential has none.
        shape: That of its log-likelihood, which has one term for a multivariate observation.
        cells: The flat positions in `shape` that were observed.
        torn: Whether a multivariate observation lacks some of its values but not all.
        separable: Whether some rows can be computed without the others.
        work: The most values that an array holds while the whole log-likelihood of one draw is computed.
    """

    def __init__(self, model: Conditionals, var: Variable, draws: Values) -> None:
        self.model, self.name, self._example = model, var.name, model.example(draws)
        self.values = model.density.layout.observations.get(var.name)
        self.outcome, present = model.of(var), None
        named, stem = model.density.model.named_vars, var.name.removesuffix("_observed")
        if self.values is not None and stem != var.name and f"{stem}_unobserved" in named:
            self.name, present = stem, self._present(var, named[stem], named[f"{stem}_unobserved"])
            self.outcome, filled = (
                _with_missing_rows(self.outcome, present.shape),
                np.resize(self.values, present.shape),
            )
            filled[present] = self.values.ravel()
            self.values = filled
        self._index = pt.lvector()
        self._graph = self._prepared(self.outcome if self.values is None else _log_terms(self.outcome, self.values))
        (whole,) = at([self._graph], self._example)
        self.shape, self.work = whole.shape, widest([self._graph], self._example)
        self.cells, self.torn = np.arange(whole.size), False
        self.separable = bool(whole.ndim) and len(whole) > _FEW_ROWS and self._is_separable(whole)
        if present is not None and self.values is not None:
            self.values, by_cell = np.where(present, self.values, np.nan), present.reshape(whole.size, -1)
            self.cells = np.flatnonzero(by_cell.all(axis=1))
            self.torn = bool(len(self.cells) < by_cell.any(axis=1).sum())

    def log_likelihood(self, draws: Values, value: int | None = None) -> Callable[[np.ndarray], np.ndarray]:
        """A function from flat positions to their log-likelihood, shape (draws, positions), that threads may share.

        With `value`, it is the log probability that the outcome has that value.
        """
        graph, feed = self._graph, self.model.feed(draws)
        count, rows = len(next(iter(feed.values()))), self.shape[0] if self.separable else 1
        if value is not None:
            graph = self._prepared(pm.logp(self.outcome, np.full(self.shape, value)))
        if self.separable:  # what no row enters, such as the group effects, is computed once
            graph = on_rows(graph, rows, self._index)
            early = self._early(graph)
            inputs = {var: var.type() for var in early}
            feed = dict(zip(inputs.values(), at_draws(early, feed, count), strict=True))
            (graph,) = substitute([graph], inputs)
        function, width = Batched(list(feed), [graph], [self._index]), int(np.prod(self.shape)) // rows

        def at_cells(cells: np.ndarray) -> np.ndarray:
            index, columns = _within_rows(cells, width)
            size = max(1, self.work * len(index) // rows)
            whole = np.array_equal(columns, np.arange(len(index) * width))

            def keep(piece: np.ndarray) -> np.ndarray:
                return piece.reshape(len(piece), -1)[:, slice(None) if whole else columns]

            return function(list(feed.values()), count, size, [index], keep)[0]

        return at_cells

    def simulate(self, draws: Values, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each draw, new values at these flat positions of `values`."""
        assert self.values is not None
        feed, graph = self.model.feed(draws), folded(self.outcome, self._example)

        def in_steps(chosen: Variable, work: int) -> np.ndarray:
            step, count = max(1, _SIMULATED_VALUES // max(1, work)), len(next(iter(feed.values())))
            parts = ({var: array[i : i + step] for var, array in feed.items()} for i in range(0, count, step))
            return np.concatenate([simulate(chosen, part, len(next(iter(part.values()))), rng) for part in parts])

        if self.separable and len(cells) < self.values.size:
            rows, within = _within_rows(cells, self.values.size // self.shape[0])
            with suppress(*_WRONG_GUESS):
                part = on_rows(graph, self.shape[0], pt.constant(rows))
                return in_steps(part.ravel()[within], self.work * len(rows) // self.shape[0])
        return in_steps(graph.ravel()[cells], self.work)

    def axis(self, axis: int, length: int) -> pd.Index:
        """The labels along one axis: the rows of the user's table, the model's coordinates, or positions."""
        density = self.model.density
        if axis == 0 and density.notes.rows is not None and len(density.notes.rows) == length:
            return density.notes.rows
        dims = [*density.model.named_vars_to_dims.get(self.name, ()), *[None] * (axis + 1)]
        labels = density.model.coords.get(dims[axis]) or ()
        return pd.Index(labels, tupleize_cols=False) if len(labels) == length else pd.RangeIndex(length)

    def labels(self, cells: np.ndarray, shape: tuple[int, ...]) -> pd.Index:
        """The name of each flat position in `shape`."""
        places = np.unravel_index(cells, shape or (1,))
        axes = [self.axis(axis, (*shape, 1)[axis])[place].to_flat_index() for axis, place in enumerate(places)]
        return pd.Index([f"({', '.join(map(str, cell))})" for cell in zip(*axes, strict=True)]) if axes[1:] else axes[0]

    def _prepared(self, graph: Variable) -> Variable:
        """Stabilised as the sampled density is, so that no probability rounds to 0."""
        return folded(rewrite_pregrad([folded(graph, self._example)])[0], self._example)

    def _present(self, observed: Variable, whole: Variable, missing: Variable) -> np.ndarray:
        """Which values of a variable were observed, read from how PyMC joins them with the missing ones."""
        assert self.values is not None
        ones = pt.constant(np.ones(self.values.shape, observed.dtype))
        marks = {observed: ones, missing: pt.zeros(missing.shape, missing.dtype)}
        return at([self.model.of(substitute([whole], marks)[0])], self._example)[0] == 1

    def _early(self, graph: Variable) -> list[Variable]:
        return [var for var in frontier([graph], [self._index]) if self._example.keys() & set(ancestors([var]))]

    def _is_separable(self, whole: np.ndarray) -> bool:
        index = np.random.default_rng(0).choice(len(whole), _FEW_ROWS // 2, replace=False)
        try:
            graph = on_rows(self._graph, len(whole), self._index)
            part, *early = at([graph, *self._early(graph)], {**self._example, self._index: index})
        except _WRONG_GUESS:
            return False
        small = sum(array.size for array in early) <= 10 * self.model.density.size + _FEW_ROWS  # kept for every draw
        same = part.shape == whole[index].shape and np.allclose(part, whole[index], 1e-9, 1e-12, equal_nan=True)
        return small and same


def _within_rows(cells: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that flat positions lie in, and the same positions when only those rows are kept."""
    rows, within = np.unique(cells // width, return_inverse=True)
    return rows, within * width + cells % width


def _with_missing_rows(outcome: Variable, shape: tuple[int, ...]) -> Variable:
    """The distribution of a whole variable, from that of its observed part, for which PyMC has indexed it."""
    node = outcome.owner
    if isinstance(node.op, PartialObservedRV):
        return node.inputs[0]
    parameters = [var if var.type.broadcastable[0] else var.owner.inputs[0] for var in node.op.dist_params(node)]
    size = shape[: len(shape) - node.op.ndim_supp]
    return node.op(*parameters, size=size, rng=node.inputs[0], return_next_rng=True)[1]


def _log_terms(outcome: Variable, values: np.ndarray) -> Variable:
    """The log-likelihood. One multivariate normal vector, as in a Gaussian process, has a term for each value.

    That term is the value's density given all the others (Bürkner, Gabry and Vehtari, 2021).
    """
    if values.ndim != 1 or getattr(outcome.owner.op, "name", None) != "multivariate_normal":
        return pm.logp(outcome, values)
    mean, covariance = outcome.owner.op.dist_params(outcome.owner)
    precision = pt.linalg.inv(covariance)
    own = pt.diagonal(precision)
    return 0.5 * (pt.log(own / (2 * np.pi)) - pt.sqr((precision * (values - mean)).sum(axis=-1)) / own)
