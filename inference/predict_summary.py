"""An estimate and its draws as the three numbers that a prediction shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayescope.inference.results import LEVEL, Fit

COLUMNS = ("estimate", "lower", "upper")
_NO_WIDTH = 1e-6  # relative to the estimate


def summarise(estimate: np.ndarray, draws: np.ndarray | None, whole: bool = False) -> np.ndarray:
    """`COLUMNS` along a new last axis. `draws` is like `estimate` with a second axis of draws, and may be None.

    The interval of `whole` numbers ends on values that were drawn.
    """
    if draws is None:
        return np.stack([estimate, estimate * np.nan, estimate * np.nan], axis=-1)
    # NumPy sorts with SIMD, which is several times faster than the selection in np.quantile.
    ordered = np.sort(np.moveaxis(draws, 1, -1))
    ends = []
    for share in ((1 - LEVEL) / 2, (1 + LEVEL) / 2):
        position = share * (ordered.shape[-1] - 1)
        below, above = ordered[..., int(position)], ordered[..., int(np.ceil(position))]
        with np.errstate(invalid="ignore"):
            between = np.where(below == above, below, below + (position % 1) * (above - below))
        end = (below if share < 0.5 else above) if whole else between
        ends.append(np.where(np.isnan(ordered[..., -1]), np.nan, end))
    return np.stack([estimate, *ends], axis=-1)


def wald(estimate: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """`COLUMNS` along a new last axis, with the normal interval."""
    reach = ndtri((1 + LEVEL) / 2) * sd
    return np.stack([estimate, estimate - reach, estimate + reach], axis=-1)


def without_false_certainty(values: np.ndarray, fits: Sequence[Fit]) -> np.ndarray:
    """Values of shape (rows, methods, ..., 3), with no interval where parameters that have no sd alone decide one.

    The normal approximation holds such a parameter still, on its boundary or at a lasso's 0, so it would look certain.
    """
    for position, fit in enumerate(fits):
        if fit.estimates["sd"].hasnans:
            estimate, lower, upper = np.moveaxis(values[:, position], -1, 0)
            still = (upper - lower <= _NO_WIDTH * np.abs(estimate)) | (estimate < lower) | (estimate > upper)
            values[:, position][still, 1:] = np.nan
    return values


def labelled(values: np.ndarray, rows: pd.Index, methods: Sequence[str], classes: Sequence[Any]) -> pd.DataFrame:
    """Values of shape (rows, methods, [classes,] 3) as a table. Rows keep their order, and their labels may repeat."""
    axes = {"row": rows.to_flat_index(), "method": methods} | ({"class": classes} if len(classes) else {})
    codes, levels = zip(*(pd.factorize(pd.Index(axis, tupleize_cols=False)) for axis in axes.values()), strict=True)
    # Levels in order of appearance keep the codes sorted, so that looking up (row, method) does not warn.
    index = pd.MultiIndex(levels, [grid.ravel() for grid in np.meshgrid(*codes, indexing="ij")], names=list(axes))
    return pd.DataFrame(values.reshape(-1, len(COLUMNS)), index, list(COLUMNS))
