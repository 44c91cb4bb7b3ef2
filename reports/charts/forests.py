"""Estimates and their intervals: one quantity by each method, and one quantity across groups or models."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayescope.inference.results import METHODS
from bayescope.reports.charts.style import COLOURS, GREY, INK, RULE, WIDE, Chart, hide_y, mark, padded, segments, spaced
from bayescope.reports.selection import YARDSTICKS
from bayescope.reports.text import shortened

ROW = 22  # the height of a row of the page's table, which a forest stands beside
# Past the first number, rows are sorted and most lose their names. Past the second, only some of them are drawn.
MAX_NAMED, MAX_DRAWN = 30, 150
_NAME_WIDTH, _SOME_NAMES = 22, 12
# An interval is cut off once it reaches this many times further than the others need.
_REACH = 2


def forest(title: str, table: pd.DataFrame) -> Chart:
    """One quantity, from its `estimate`, `lower` and `upper` by method."""
    return Chart(title, partial(_forest, table), ROW * (len(table) + 1), 360)


def across(title: str, table: pd.DataFrame, doubted: Collection[tuple[Hashable, str]] = ()) -> Chart:
    """One quantity by (name, method). The marks of the `doubted` rows are hollow."""
    table = table[np.isfinite(table["estimate"])]
    names, methods = table.index.unique(0), table.index.unique(1)
    if len(names) > MAX_NAMED:
        return Chart(title, partial(_sorted, table, doubted), 280, WIDE)
    return Chart(title, partial(_named, table, doubted), 30 + len(names) * (10 + 6 * len(methods)), WIDE)


def ranking(table: pd.DataFrame) -> Chart:
    return Chart(
        "Expected log predictive density, against the best", partial(_ranking, table), 50 + 26 * len(table), WIDE
    )


def span(table: pd.DataFrame) -> tuple[float, float]:
    """The range that shows every estimate and interval of one quantity, short of an interval that dwarfs the rest."""
    values = table[["estimate", "lower", "upper"]].replace([-np.inf, np.inf], np.nan)
    best = next((m for m in YARDSTICKS if m in values.index and values.loc[m].notna().all()), None)
    everything = values.to_numpy()[values.notna()]
    if best is None:
        return (everything.min(), everything.max()) if everything.size else (0, 0)
    core = pd.concat([values["estimate"], values.loc[best]])
    reach = _REACH * (core.max() - core.min())
    return max(everything.min(), core.min() - reach), min(everything.max(), core.max() + reach)


def _forest(table: pd.DataFrame, axes: Axes) -> None:
    axes.set(xlim=padded(*span(table)), ylim=(len(table) - 0.5, -0.5))
    for row, method in enumerate(table.index):
        _intervals(axes, table.iloc[[row]], np.array([row]), method, 1)
    hide_y(axes)
    axes.xaxis.tick_top()
    axes.spines["top"].set_visible(True)
    axes.spines["bottom"].set_visible(False)
    _zero_line(axes)


def _named(table: pd.DataFrame, doubted: Collection[tuple[Hashable, str]], axes: Axes) -> None:
    names, methods = table.index.unique(0), [method for method in METHODS if method in table.index.unique(1)]
    ends = np.array([span(rows.droplevel(0)) for _, rows in table.groupby(level=0, sort=False, dropna=False)])
    axes.set(xlim=padded(ends.min(), ends.max()), ylim=(len(names) - 0.5, -0.5))
    for place, method in enumerate(methods):
        rows = table.xs(method, level=1)
        heights = names.get_indexer(rows.index) + (place - (len(methods) - 1) / 2) * 6 / (10 + 6 * len(methods))
        _intervals(axes, rows, heights, method, 0.7)
        _hollow(axes, rows, heights, method, doubted)
    name_rows(axes, names, np.arange(len(names)))
    _zero_line(axes)


def _sorted(table: pd.DataFrame, doubted: Collection[tuple[Hashable, str]], axes: Axes) -> None:
    method, *others = (method for method in YARDSTICKS if method in table.index.unique(1))
    rows = table.xs(method, level=1).sort_values("estimate", kind="stable")
    ranks = spaced(len(rows), MAX_DRAWN)
    rows = rows.iloc[ranks]
    axes.set(xlim=padded(*span(rows)), ylim=padded(1, ranks[-1] + 1, 0.02))
    some = spaced(len(rows), _SOME_NAMES)
    name_rows(axes, rows.index[some], ranks[some] + 1)
    _intervals(axes, rows, ranks + 1, method, 0.4)
    for other in others[-1:]:
        estimates = table["estimate"].xs(other, level=1).reindex(rows.index)
        axes.plot(estimates, ranks + 1, label=other.upper(), **mark(other, 0.3))
    _hollow(axes, rows, ranks + 1, method, doubted)
    _zero_line(axes)


def _ranking(table: pd.DataFrame, axes: Axes) -> None:
    rows, difference = np.arange(len(table)), table["elpd_diff"].to_numpy()
    for errors, width, label in ((2, 1, "Two standard errors"), (1, 3, None)):
        reach = errors * table["diff_se"].to_numpy()
        ends = segments(difference - reach, difference + reach)
        axes.plot(ends, segments(rows, rows), color=GREY, linewidth=width, label=label)
    axes.plot(difference, rows, "o", color=INK, label="Difference")
    axes.set(ylim=(len(table) - 0.5, -0.5), xlabel="difference in elpd")
    name_rows(axes, table.index, rows)
    _zero_line(axes)


def _intervals(axes: Axes, rows: pd.DataFrame, heights: np.ndarray, method: str, scale: float) -> None:
    """Marks and bars. A bar that runs out of the axes ends in an arrowhead."""
    low, high = axes.get_xlim()
    ends = segments(rows["lower"].clip(low, high), rows["upper"].clip(low, high))
    axes.plot(ends, segments(heights, heights), color=COLOURS[method], linewidth=2 * scale, alpha=min(1, 0.2 + scale))
    axes.plot(rows["estimate"], heights, label=method.upper(), zorder=3, **mark(method, scale))
    for edge, beyond, head in ((low, rows["lower"] < low, "<"), (high, rows["upper"] > high, ">")):
        if beyond.any():
            at = heights[beyond.to_numpy()]
            axes.plot(np.full(len(at), edge), at, head, color=COLOURS[method], markersize=5 * scale, clip_on=False)


def _hollow(
    axes: Axes, rows: pd.DataFrame, heights: np.ndarray, method: str, doubted: Collection[tuple[Hashable, str]]
) -> None:
    which = np.array([(name, method) in doubted for name in rows.index])
    if which.any():
        style = {**mark(method, 0.85), "markerfacecolor": "white", "zorder": 4}
        axes.plot(rows["estimate"][which], heights[which], label="Suspect", **style)


def name_rows(axes: Axes, names: pd.Index, heights: np.ndarray) -> None:
    axes.set_yticks(heights, [shortened(name, _NAME_WIDTH) for name in names], parse_math=False)
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    axes.spines["left"].set_visible(False)


def _zero_line(axes: Axes) -> None:
    low, high = axes.get_xlim()
    if low < 0 < high:
        axes.axvline(0, color=RULE, linewidth=1, zorder=0)
