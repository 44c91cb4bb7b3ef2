"""The checks of a model: the pull of the prior, predictive checks and Pareto k values."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from bayescope.inference.checks.records import Loo, Panel
from bayescope.reports.charts.forests import name_rows
from bayescope.reports.charts.style import COLOURS, GREY, INK, RULE, WIDE, Chart, hide_y, mark, padded, segments, spaced
from bayescope.reports.text import shortened

_BAND = "95% of simulations"
_REPLICATES, _PATHS, _ORDINARY_K, _HIGH_K = 8, 40, 400, 100


def influence(label: str, path: pd.DataFrame, sd: float) -> Chart:
    """A parameter's `mle` and `map` by data weight. The axis spans at least one `sd`, so a slight pull looks slight."""
    return Chart(label, partial(_influence, path, sd))


def regularisation(paths: pd.DataFrame) -> Chart:
    """The MAP of each penalised parameter (a column) by data weight."""
    return Chart("The regularisation path", partial(_regularisation, paths), 260, WIDE)


def predictive(panel: Panel, colour: str) -> Chart:
    if panel.kind == "intervals":
        return Chart(panel.title, partial(_rows, panel, colour), 56 + 16 * len(panel.table), WIDE)
    draw = {"density": _density, "calibration": _calibration}.get(panel.kind, _frequencies)
    return Chart(panel.title, partial(draw, panel, colour), 220, WIDE)


def pareto_k(loo: Loo) -> Chart:
    return Chart("Pareto k of each observation", partial(_pareto_k, loo), 220, WIDE)


def _influence(path: pd.DataFrame, sd: float, axes: Axes) -> None:
    axes.plot(path.index, path["map"], color=COLOURS["map"], linewidth=2, label="MAP")
    if np.isfinite(path["mle"]).any():
        axes.plot(path.index, path["mle"], "--", color=COLOURS["mle"], linewidth=1.3, label="MLE")
    if 1 in path.index:
        axes.plot([1], [path["map"][1]], label="MAP of your data", **mark("map", 1.15))
    low, high = axes.get_ylim()
    if high - low < sd < np.inf:
        axes.set_ylim((low + high - sd) / 2, (low + high + sd) / 2)
    _weight_axis(axes, path.index)


def _regularisation(paths: pd.DataFrame, axes: Axes) -> None:
    ends = paths.iloc[-1].dropna()
    ends = ends[ends.abs().nlargest(_PATHS).index]
    axes.axhline(0, color=RULE, linewidth=1)
    axes.plot(paths.index, paths[ends.index].to_numpy(), color=COLOURS["map"], linewidth=1.2)
    _weight_axis(axes, paths.index)
    axes.axvline(1, color=RULE, linewidth=1, zorder=0)
    room, taken, last = np.ptp(axes.get_ylim()) / 16, [np.inf], paths.index[-1]
    for label, value in ends.items():
        if np.abs(np.subtract(taken, value)).min() > room:
            axes.annotate(shortened(label, 16), (last, value), (4, 0), textcoords="offset points", va="center")
            taken.append(value)
    axes.set_xlim(right=last * (last / paths.index[0]) ** 0.35)  # room for the names


def _weight_axis(axes: Axes, weights: pd.Index) -> None:
    axes.set(xscale="log", xlabel="weight of the data")
    powers = np.arange(np.ceil(np.log10(weights.min())), np.floor(np.log10(weights.max())) + 1)
    ticks = 10.0 ** (powers[powers % 2 == 0] if len(powers) > 6 else powers)
    axes.set_xticks(ticks, [f"×{tick:,g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


def _band(axes: Axes, x: np.ndarray, table: pd.DataFrame, colour: str) -> None:
    outline = np.concatenate([x, x[::-1]]), np.concatenate([table["lower"], table["upper"][::-1]])
    axes.fill(*outline, color=colour, alpha=0.22, linewidth=0, label=_BAND)


def _density(panel: Panel, colour: str, axes: Axes) -> None:
    table, grid = panel.table, panel.table.index.to_numpy(dtype=float)
    _band(axes, grid, table, colour)
    for number, curve in enumerate(panel.replicates[:_REPLICATES]):
        axes.plot(grid, curve, color=colour, linewidth=0.5, alpha=0.6, label=None if number else "Simulated")
    axes.plot(grid, table["observed"], color=INK, linewidth=1.8, label="Observed")
    top = min(table[["observed", "upper"]].to_numpy().max(), 2 * table["observed"].max())
    axes.set(xlim=(grid[0], grid[-1]), ylim=(0, 1.05 * top), xlabel=shortened(table.index.name or panel.title, 40))
    hide_y(axes)


def _calibration(panel: Panel, colour: str, axes: Axes) -> None:
    predicted = panel.table.index.to_numpy(dtype=float)
    _ranges(axes, predicted, panel.table, colour, 6)
    ends = [predicted.min(), predicted.max()]
    axes.plot(ends, ends, color=RULE, linewidth=1, zorder=0)
    axes.set(xlabel="predicted probability", ylabel="observed share")


def _frequencies(panel: Panel, colour: str, axes: Axes) -> None:
    table, places = panel.table, np.arange(len(panel.table))
    _ranges(axes, places, table, colour, min(14, 0.45 * WIDE / len(table)))
    names = [shortened(name, max(7, 54 // len(table))) for name in table.index]
    step = -(-len(names) * (max(map(len, names)) + 1) // 56)
    axes.set_xticks(places[::step], names[::step], parse_math=False)
    axes.set_xlim(-0.6, len(table) - 0.4)
    axes.set(ylabel="share of observations", ylim=padded(0, axes.get_ylim()[1], 0.02))


def _rows(panel: Panel, colour: str, axes: Axes) -> None:
    table, places = panel.table, np.arange(len(panel.table))
    ends = segments(table["lower"], table["upper"])
    axes.plot(ends, segments(places, places), color=colour, alpha=0.35, linewidth=10, label=_BAND)
    axes.plot(table["median"], places, "|", color=colour, markersize=10, markeredgewidth=1.2)
    axes.plot(table["observed"], places, "o", color=INK, markersize=4.5, label="Observed")
    axes.set(xlabel=shortened(panel.title, 40), ylim=(len(table) - 0.3, -0.7))
    if len(table) > 1:
        name_rows(axes, pd.Index([f"row {name}" for name in table.index]), places)
    else:
        hide_y(axes)


def _ranges(axes: Axes, x: np.ndarray, table: pd.DataFrame, colour: str, width: float) -> None:
    ends = segments(table["lower"], table["upper"])
    axes.plot(segments(x, x), ends, color=colour, alpha=0.35, linewidth=width, label=_BAND)
    axes.plot(x, table["median"], "_", color=colour, markersize=width, markeredgewidth=1.2)
    axes.plot(x, table["observed"], "o", color=INK, markersize=4, label="Observed")


def _pareto_k(loo: Loo, axes: Axes) -> None:
    k = loo.pointwise["pareto_k"].dropna()
    k = k.clip(upper=max(k[np.isfinite(k)].max(), 1.5) if np.isfinite(k).any() else 1.5)
    k = k[k.index.isin(k.nlargest(_HIGH_K).index) | k.index.isin(k.index[spaced(len(k), _ORDINARY_K)])]
    for values, style, colour, label in (
        (k[k <= loo.good_k], "o", COLOURS["nuts"], "Reliable"),
        (k[k > loo.good_k], "x", INK, "Unreliable"),
    ):
        if len(values):
            size = 2 if style == "o" and len(k) > 50 else 4.5
            axes.plot(values.index + 1, values, style, color=colour, markersize=size, alpha=0.7, label=label)
    axes.axhline(loo.good_k, color=GREY, linewidth=1, linestyle="--", label=f"Limit, {loo.good_k:.2g}")
    axes.set(xlabel="position among the observations", xlim=padded(0.5, loo.observations + 0.5, 0.02))
    axes.set_ylim(min(axes.get_ylim()[0], 0), max(axes.get_ylim()[1], loo.good_k + 0.1))
    if loo.observations < 6:
        axes.set_xticks(range(1, loo.observations + 1))
