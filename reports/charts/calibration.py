"""How the methods fared on simulated data: the coverage of their intervals and the ranks of the truth."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import bdtr

from bayescope.inference.results import LEVEL
from bayescope.reports.charts.style import COLOURS, GREY, INK, RULE, Chart, mark, segments

_RANKS, _BINS = 100, 10
_BAND = "95% range for a right posterior"


def coverage(label: str, table: pd.DataFrame) -> Chart:
    """The `coverage` by method, over its number of `fits`."""
    return Chart(label, partial(_coverage, table), 44 + 22 * len(table))


def ranks(label: str, values: pd.Series) -> Chart:
    """A histogram of the ranks, by (simulation, method)."""
    return Chart(label, partial(_ranks, values), 160)


def _usual(count: int, chance: float) -> np.ndarray:
    """The range that holds the share of successes in `count` trials 95% of the time."""
    return np.searchsorted(bdtr(np.arange(count + 1), count, chance), [0.025, 0.975]) / max(count, 1)


def _coverage(table: pd.DataFrame, axes: Axes) -> None:
    rows, ends = np.arange(len(table)), 100 * np.array([_usual(int(count), LEVEL) for count in table["fits"]])
    axes.plot(segments(*ends.T), segments(rows, rows), color=RULE, alpha=0.6, linewidth=12)
    axes.axvline(100 * LEVEL, color=GREY, linewidth=0.8)
    for row, (method, share) in enumerate(table["coverage"].items()):
        axes.plot([100 * share], [row], **mark(str(method)))
    axes.set(xlim=(min(80, axes.get_xlim()[0]), 101), ylim=(len(table) - 0.5, -0.5), xlabel="coverage, %")
    axes.set_yticks(rows, table.index.str.upper())
    axes.tick_params(axis="y", length=0, labelcolor=INK)


def _ranks(values: pd.Series, axes: Axes) -> None:
    edges, by_method = np.linspace(0, _RANKS, _BINS + 1), values.groupby(level="method", sort=False)
    low, high = 100 * _usual(int(by_method.size().min()), 1 / _BINS)
    axes.fill([0, _RANKS, _RANKS, 0], [low, low, high, high], color=RULE, alpha=0.45, linewidth=0, label=_BAND)
    for method, own in by_method:
        shares, style = 100 * np.histogram(own, edges)[0] / len(own), "-" if method == "nuts" else "--"
        steps = np.repeat(edges, 2)[1:-1], np.repeat(shares, 2)
        axes.plot(*steps, style, color=COLOURS[str(method)], linewidth=1.6, label=str(method).upper())
    axes.set(
        xlim=(0, _RANKS),
        ylim=(0, 1.05 * axes.get_ylim()[1]),
        xlabel="rank of the true value",
        ylabel="% of simulations",
    )
