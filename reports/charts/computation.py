"""How the samplers behaved: traces, energy, the most telling pair of parameters, and the ELBO's climb."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayescope.inference.posterior.convergence import MAX_R_HAT, MIN_ESS
from bayescope.inference.results import Fit
from bayescope.reports.charts.densities import density
from bayescope.reports.charts.style import COLOURS, GREY, INK, WIDE, Chart, hide_y, padded, spaced
from bayescope.reports.selection import draws_of
from bayescope.reports.text import fixed, shortened, typeset

_CHAIN_COLOURS = ("#08306b", COLOURS["nuts"], "#56b4e9", "#9aa7b4")
_TRACE_DRAWS, _PAIR_DRAWS, _DIVERGENCES = 150, 600, 200


def worst_mixed(nuts: Fit) -> pd.DataFrame:
    """R-hat, ESS and Monte Carlo errors by parameter, the worst first. A constant has no row."""
    table = nuts.idata["convergence"].to_dataset().to_dataframe().dropna(how="all")
    excess = np.fmax((table["r_hat"] - 1) / (MAX_R_HAT - 1), MIN_ESS / table[["ess_bulk", "ess_tail"]].min(axis=1))
    return table.iloc[np.argsort(-excess.to_numpy(), kind="stable")]


def trace(nuts: Fit, label: str) -> Chart:
    return Chart(label, partial(_trace, draws_of(nuts, label), _diverged(nuts)), 130)


def energy(nuts: Fit) -> Chart:
    return Chart("Energy", partial(_energy, nuts.idata["sample_stats"]["energy"].to_numpy()), 200, WIDE)


def pair(nuts: Fit, labels: list[str]) -> Chart:
    """Of two or more parameters, the pair in which the divergences gather most, or else the most correlated pair."""
    draws, diverged = pd.DataFrame({label: draws_of(nuts, label).ravel() for label in labels}), _diverged(nuts).ravel()
    if diverged.any():
        gathering = (draws.rank(pct=True)[diverged].mean() - 0.5).abs()
        names, title = list(gathering.nlargest(2).index), "Where the divergences gather"
    else:
        correlations = np.triu(np.nan_to_num(draws.corr().to_numpy()), 1)
        first, second = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
        names = [labels[first], labels[second or 1]]
        title = f"The most correlated main parameters (r = {typeset(fixed(correlations[first, second]))})"
    return Chart(title, partial(_pair, draws[names], diverged), 200, WIDE)


def elbo(advi: Fit) -> Chart:
    return Chart("The ELBO’s climb", partial(_elbo, np.array(advi.diagnostics["elbo_history"], dtype=float)), 130)


def _diverged(nuts: Fit) -> np.ndarray:
    statistics, sizes = nuts.idata["sample_stats"], nuts.idata["posterior"].sizes
    if "diverging" not in statistics:
        return np.zeros((sizes["chain"], sizes["draw"]), dtype=bool)
    return statistics["diverging"].to_numpy().astype(bool)


def _trace(draws: np.ndarray, diverged: np.ndarray, axes: Axes) -> None:
    steps = spaced(draws.shape[1], _TRACE_DRAWS)
    for number, (chain, colour) in enumerate(zip(draws, _CHAIN_COLOURS, strict=True), 1):
        axes.plot(steps, chain[steps], color=colour, linewidth=0.6, alpha=0.85, label=f"Chain {number}")
    _divergences(axes, np.nonzero(diverged)[1], draws[diverged])
    axes.set_xticks([0, draws.shape[1] // 2, draws.shape[1]])
    axes.set_xlim(0, draws.shape[1])


def _energy(energies: np.ndarray, axes: Axes) -> None:
    levels, steps = energies - energies.mean(axis=1, keepdims=True), np.diff(energies)
    for values, style, colour, label in ((levels, "-", COLOURS["nuts"], "Levels"), (steps, "--", INK, "Steps")):
        if curve := density(values.ravel()):
            axes.plot(*curve, style, color=colour, label=label)
    axes.set(xlabel="energy, centred", ylim=(0, None))
    hide_y(axes)


def _pair(draws: pd.DataFrame, diverged: np.ndarray, axes: Axes) -> None:
    x, y = draws.to_numpy().T
    some = spaced(len(x), _PAIR_DRAWS)
    axes.plot(
        x[some], y[some], "o", color=COLOURS["nuts"], label="NUTS draws", markersize=3, markeredgewidth=0, alpha=0.4
    )
    _divergences(axes, x[diverged], y[diverged])
    axes.set(xlabel=shortened(draws.columns[0], 36), ylabel=shortened(draws.columns[1], 24))


def _divergences(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    if len(x):
        some = spaced(len(x), _DIVERGENCES)
        axes.plot(x[some], y[some], "x", color=INK, markersize=4.5, label="Divergence")


def _elbo(history: np.ndarray, axes: Axes) -> None:
    steps = spaced(len(history), 200)
    axes.axhline(history[-1], color=GREY, linewidth=0.6, linestyle=":")
    axes.plot(steps, history[steps], color=COLOURS["advi"])
    axes.plot(steps[-1:], history[-1:], "s", color=COLOURS["advi"], markersize=4)
    # A climb of under a nat is no climb to speak of, and should look like none.
    axes.set(xlabel="step", ylim=(min(axes.get_ylim()[0], history[-1] - 1), max(axes.get_ylim()[1], history[-1] + 0.1)))
    axes.set_xlim(padded(0, max(len(history), 5), 0.03))
