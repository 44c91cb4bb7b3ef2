"""From draws in unconstrained space to a fit's table and `idata`."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr

from bayescope.inference.density.model import Density
from bayescope.inference.results import COLUMNS, LEVEL

_AT_ONCE = 64


def summarise(columns: np.ndarray, labels: pd.Index) -> pd.DataFrame:
    """The mean, sd and equal-tailed interval of each column of draws."""
    blocks = [_summaries(columns[:, first : first + _AT_ONCE]) for first in range(0, len(labels), _AT_ONCE)]
    return pd.DataFrame(np.concatenate(blocks), labels, list(COLUMNS))


def _summaries(columns: np.ndarray) -> np.ndarray:
    rows = np.sort(np.ascontiguousarray(columns.T))  # sorting is faster than the partitions that a quantile would make
    mean, sd = rows.mean(axis=1), rows.std(axis=1, ddof=1)
    sd[sd < 1e-14 * np.abs(mean)] = 0  # a constant, such as the diagonal of a correlation matrix
    return np.column_stack([mean, sd, *np.quantile(rows, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1)])


def as_idata(density: Density, values: dict[str, np.ndarray], chains: int, **groups: xr.Dataset) -> xr.DataTree:
    layout = density.layout
    observed = {"observed_data": layout.dataset(layout.observations, None)} if layout.observations else {}
    return xr.DataTree.from_dict({"posterior": layout.dataset(values, chains), **observed, **groups})
