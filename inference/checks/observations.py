"""One observed variable, value by value: its log-likelihood, its simulations and the names of its rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors

from bayescope.inference.checks.draws import Values
from bayescope.inference.checks.row_graphs import Batched, at, at_draws, folded, for_numpy, frontier, on_rows, widest
from bayescope.inference.checks.simulation import Conditionals, simulate
from bayescope.inference.density.graphs import substitute

_FEW_ROWS = 300  # these are cheaper to compute whole than to take apart
_WRONG_GUESS = (AssertionError, IndexError, NotImplementedError, TypeError, ValueError)


class Observed:
    """An observed variable, or a Potential that is part of the likelihood.

    Attributes:
        name: Its name, without the suffix that PyMC adds when some values are missing.
        values: Its values, NaN where they are missing. A Potential has none.
        shape: That of its log-likelihood, which has one term for a multivariate observation.
        cells: The flat positions in `shape` that were observed.
        separable: Whether some rows can be computed without the others.
        work: The most values that an array holds while the whole log-likelihood of one draw is computed.
    """

    def __init__(self, model: Conditionals, var: Variable, draws: Values) -> None:
        self.model, self.name, self._example = model, var.name, model.example(draws)
        self.values = model.density.layout.observations.get(var.name)
        self.outcome, missing = model.of(var), None
        if self.values is not None and isinstance(var.owner.op, PartialObservedRV):
            whole, mask = self.outcome.owner.inputs[:2]
            self.name = var.name.removesuffix("_observed")
            if whole.owner.op.ndim_supp == 0:
                missing = at([mask], {})[0]
                filled = np.full(missing.shape, self.values[0])
                filled[~missing] = self.values
                self.outcome, self.values = whole, filled
        self._index = pt.lvector()
        self._graph = self._prepared(self.outcome if self.values is None else _log_terms(self.outcome, self.values))
        (whole,) = at([self._graph], self._example)
        self.shape, self.work = whole.shape, widest([self._graph], self._example)
        self.cells = np.arange(whole.size) if missing is None else np.flatnonzero(~missing)
        self.separable = bool(whole.ndim) and len(whole) > _FEW_ROWS and self._is_separable(whole)
        if missing is not None:
            self.values = np.where(missing, np.nan, self.values)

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
            early = [var for var in frontier([graph], [self._index]) if feed.keys() & set(ancestors([var]))]
            inputs = {var: var.type() for var in early}
            feed = dict(zip(inputs.values(), at_draws(early, feed, count), strict=True))
            (graph,) = substitute([graph], inputs)
        function, width = Batched(list(feed), [graph], [self._index]), int(np.prod(self.shape)) // rows

        def at_cells(cells: np.ndarray) -> np.ndarray:
            index, within = np.unique(cells // width, return_inverse=True)
            columns, size = within * width + cells % width, max(1, self.work * len(index) // rows)
            whole = np.array_equal(columns, np.arange(len(index) * width))

            def keep(piece: np.ndarray) -> np.ndarray:
                return piece.reshape(len(piece), -1)[:, slice(None) if whole else columns]

            return function(list(feed.values()), count, size, [index], keep)[0]

        return at_cells

    def simulate(self, draws: Values, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New values of these rows for each draw."""
        feed, graph = self.model.feed(draws), folded(self.outcome, self._example)
        count = len(next(iter(feed.values())))
        if not graph.ndim or len(rows) == np.shape(self.values)[0]:
            return simulate(graph, feed, count, rng)
        if self.separable:
            return simulate(on_rows(graph, self.shape[0], pt.constant(rows)), feed, count, rng)
        step = max(1, 2_000_000 // self.work)
        parts = [{var: array[i : i + step] for var, array in feed.items()} for i in range(0, count, step)]
        return np.concatenate([simulate(graph[rows], part, len(next(iter(part.values()))), rng) for part in parts])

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
        return pd.Index([", ".join(map(str, cell)) for cell in zip(*axes, strict=True)]) if axes[1:] else axes[0]

    def _prepared(self, graph: Variable) -> Variable:
        """Stabilised as the sampled density is, so that no probability rounds to 0."""
        (graph,) = for_numpy([folded(graph, self._example)])
        if isinstance(graph, Constant):
            return graph
        return folded(for_numpy(rewrite_pregrad([graph]))[0], self._example)

    def _is_separable(self, whole: np.ndarray) -> bool:
        index = np.random.default_rng(0).choice(len(whole), _FEW_ROWS // 2, replace=False)
        try:
            (part,) = at([on_rows(self._graph, len(whole), self._index)], {**self._example, self._index: index})
        except _WRONG_GUESS:
            return False
        return part.shape == whole[index].shape and np.allclose(part, whole[index], 1e-9, 1e-12, equal_nan=True)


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
