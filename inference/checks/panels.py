"""An outcome beside its simulations, in the pictures and statistics that suit its kind.

`y` has a value per observation, and `simulated` has shape (data sets, observations).
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from bayescope.inference.checks.records import Panel
from bayescope.inference.results import LEVEL

_GRID, _REPLICATES, _COUNT_BINS = 120, 8, 20
_CALIBRATION_BINS, _PER_BIN = 10, 20

Statistics = dict[str, np.ndarray]
"""By name, a statistic of the data followed by that of each simulated data set."""


def band(values: np.ndarray, index: pd.Index) -> pd.DataFrame:
    """The first row of `values` as `observed`, and the quantiles of the others."""
    ends = np.quantile(values[1:], [(1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2], axis=0, method="nearest")
    return pd.DataFrame(dict(zip(("observed", "lower", "median", "upper"), (values[0], *ends), strict=True)), index)


def intervals(title: str, y: np.ndarray, simulated: np.ndarray, rows: pd.Index) -> tuple[Panel, Statistics]:
    sets = np.vstack([y, simulated])
    statistics = {"mean": sets.mean(axis=1), "sd": sets.std(axis=1)} if len(y) > 1 else {"value": sets[:, 0]}
    return Panel(title, "intervals", band(sets, rows.map(str)), np.empty(0)), statistics


def density(title: str, y: np.ndarray, simulated: np.ndarray) -> tuple[Panel, Statistics]:
    sets, name = np.vstack([y, simulated]), title
    statistics = {"mean": sets.mean(axis=1), "sd": sets.std(axis=1), "skewness": _skewness(sets)}
    statistics |= {"minimum": sets.min(axis=1), "maximum": sets.max(axis=1)}
    if y.min() > 0 and simulated.min() >= 0 and statistics["skewness"][0] > 2:
        sets, name = np.log10(np.maximum(sets, np.finfo(float).tiny)), f"log10 of {title}"
    own, reach = np.quantile(sets[0], [0.002, 0.998]), np.quantile(sets[1:, :200], [0.05, 0.95])
    length = np.ptp(own) or np.ptp(reach) or 1.0
    # Far wider than the data, the picture would show them as a line.
    low, high = np.clip(reach[0], own[0] - 3 * length, own[0]), np.clip(reach[1], own[1], own[1] + 3 * length)
    edges = np.linspace(low - length / 8, high + length / 8, _GRID + 1)
    step, spread = edges[1] - edges[0], np.ptp(np.quantile(sets[0], [0.25, 0.75])) / 1.349 or sets[0].std()
    counts = _counts(np.floor(np.clip((sets - edges[0]) / step, -1, _GRID)) + 1, _GRID + 2)[:, 1:-1]
    width = max(0.9 * min(spread, sets[0].std()) * len(y) ** -0.2 / step, 1)
    curves = gaussian_filter1d(counts / (len(y) * step), width, axis=1, mode="reflect")
    grid = pd.Index(edges[:-1] + step / 2, name=name)
    return Panel(title, "density", band(curves, grid), curves[1 : 1 + _REPLICATES].copy()), statistics


def counts(title: str, y: np.ndarray, simulated: np.ndarray) -> tuple[Panel, Statistics]:
    sets = np.vstack([y, simulated])
    statistics = {"mean": sets.mean(axis=1), "sd": sets.std(axis=1), "maximum": sets.max(axis=1)}
    statistics["share of zeros"] = np.mean(sets == 0, axis=1)
    # Pearson's statistic, which sees extra spread around each row's mean where the predictors dominate the sd. The
    # added variance tames rows that are nearly sure.
    statistics["dispersion"] = np.mean((sets - sets.mean(axis=0)) ** 2 / (sets.var(axis=0) + 0.25), axis=1)

    low, high = int(y.min()), int(np.quantile(y, 0.99)) + 1
    low = 0 if 0 < low < _COUNT_BINS // 2 else low
    step = -(-(high - low) // _COUNT_BINS)
    starts = np.unique([low, *range(low + 1 if low == 0 else low, high + 1, step)])  # zero has a bin of its own
    names = [f"{a}" if b == a + 1 else f"{a}–{b - 1}" for a, b in pairwise(starts)]
    names = [f"<{low}", *names, f"{starts[-1]}+"]
    shares = _counts(np.searchsorted(starts, sets, side="right"), len(names)) / len(y)
    table = band(shares, pd.Index(names))
    return Panel(title, "frequency", table if shares[:, 0].any() else table[1:], np.empty(0)), statistics


def classes(title: str, y: np.ndarray, simulated: np.ndarray, names: Sequence[str]) -> tuple[Panel, Statistics]:
    shares = _counts(np.vstack([y, simulated]), len(names)) / len(y)
    statistics = {f"share of {name}": shares[:, i] for i, name in enumerate(names) if i or len(names) > 2}
    return Panel(title, "frequency", band(shares, pd.Index(names)), np.empty(0)), statistics


def calibration(title: str, sets: np.ndarray, probability: np.ndarray) -> tuple[Panel, np.ndarray] | None:
    """`sets` says whether each observation is in the class, for the data and then each simulation.

    The statistic is Hosmer and Lemeshow's. If every observation has the same probability, there is nothing to check.
    """
    count = int(np.clip(len(probability) // _PER_BIN, 2, _CALIBRATION_BINS))
    probability = probability.round(12)
    cuts = np.quantile(probability, np.arange(1, count) / count)
    # Rows that tie on a cut have a bin to themselves, so that a predictor with few levels keeps them apart.
    ties = np.array([cut for cut in cuts if np.sum(probability == cut) > 1])
    places = np.searchsorted(cuts, probability) + np.searchsorted(ties, probability, side="right")
    member = places[:, None] == np.unique(places)
    if member.shape[1] < 2:
        return None
    sizes = member.sum(axis=0)
    shares, predicted = sets.astype(float) @ member / sizes, probability @ member / sizes
    misfit = np.sum((shares - predicted) ** 2 * sizes / (predicted * (1 - predicted) + 1 / sizes), axis=1)
    table = band(shares, pd.Index(predicted, name="predicted probability"))
    return Panel(title, "calibration", table, np.empty(0)), misfit


def _counts(places: np.ndarray, bins: int) -> np.ndarray:
    flat = places.astype(int) + bins * np.arange(len(places))[:, None]
    return np.bincount(flat.ravel(), minlength=bins * len(places)).reshape(-1, bins)


def _skewness(sets: np.ndarray) -> np.ndarray:
    z = (sets - sets.mean(axis=1, keepdims=True)) / sets.std(axis=1, keepdims=True)
    return np.nan_to_num(np.mean(z * z * z, axis=1))
