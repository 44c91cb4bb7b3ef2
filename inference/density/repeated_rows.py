"""Rows that repeat are computed once, and counted."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import graph_inputs

from bayescope.inference.density.batches import at
from bayescope.inference.density.graphs import substitute
from bayescope.inference.density.space import Space

# With fewer rows than this, the saving would not repay compiling a second form of the same model.
_FEWEST_ROWS = 300


def cells_of(columns: Iterable[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A number per row, shared by the rows that agree in every column, and the first row of each."""
    cells, count = np.zeros(rows, dtype=np.int64), 1
    for column in columns:
        if count == rows:
            break
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        cells, levels = pd.factorize(cells * len(levels) + codes)
        count = len(levels)
    first = np.empty(count, dtype=np.int64)
    first[cells[::-1]] = np.arange(rows)[::-1]
    return cells, first


def sum_over_rows(term: Variable, rows: int, space: Space) -> Variable:
    """The sum of `term`, which has a value per row, from its distinct rows alone if at least half are repeats."""
    if rows < _FEWEST_ROWS or term.ndim != 1:
        return term.sum()
    constants = [var for var in graph_inputs([term]) if isinstance(var, pt.TensorConstant)]
    data = [var for var in constants if var.data.shape[:1] == (rows,)]
    cells, first = cells_of((column for var in data for column in var.data.reshape(rows, -1).T), rows)
    if not 1 < len(first) <= rows / 2:
        return term.sum()

    # A row may depend on others or on its position, as in a time series. Trying both forms at one point shows that.
    knobs = space.knob_values(np.zeros(space.size))
    point = np.nan_to_num(space.start) + np.random.default_rng(0).uniform(0.01, 0.1, space.size)
    lengths = [var for var in constants if var.dtype.startswith("int") and var.data.size == 1 and var.data == rows]
    fewer = {var: var.data[first] for var in data} | {var: np.full_like(var.data, len(first)) for var in lengths}
    try:
        (short,) = substitute([term], {var: pt.constant(value) for var, value in fewer.items()})
        each, distinct = at([term, short], dict(zip(space.inputs, space.split(point), strict=True)) | knobs)
        same = np.isfinite(each).all() and np.allclose(distinct[cells], each, rtol=1e-12, atol=0)
    except (ValueError, TypeError, IndexError, AssertionError):  # the number of rows is written into the graph
        same = False
    return (short * np.bincount(cells)).sum() if same else term.sum()
