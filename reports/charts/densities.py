"""One parameter's prior, likelihood and posteriors on one axis."""

from __future__ import annotations

from functools import partial

import numpy as np
from arviz_stats.base import array_stats
from matplotlib.axes import Axes
from scipy.interpolate import PchipInterpolator

from bayescope.inference.checks.records import PriorCurve
from bayescope.inference.results import Comparison, Fit
from bayescope.reports.charts.forests import span
from bayescope.reports.charts.style import COLOURS, GREY, RULE, WIDE, Chart, hide_y, mark, padded, segments
from bayescope.reports.selection import answered, draws_of

Curve = tuple[np.ndarray, np.ndarray]

_POINTS = 128
_SMOOTHING = 1.3  # of Scott's bandwidth, whose bumps look like differences between the methods
_NORMAL_QUARTER = 0.55  # a little under the width, in sds, of the densest quarter of a normal
_MAX_BARS = 40
_FLAT_HEIGHT = 0.08  # a flat prior has no scale, so it is drawn at this share of the tallest curve


def parameter(result: Comparison, label: str, prior: PriorCurve | None) -> Chart:
    return Chart(label, partial(_parameter, result, label, prior), 220, WIDE)


def density(draws: np.ndarray, low: float = -np.inf, high: float = np.inf) -> Curve | None:
    """ArviZ's kernel density estimate between two limits. Leaving out far tails keeps its grid fine."""
    inside = draws[(draws >= low) & (draws <= high)]
    if inside.size < 2 or not np.ptp(inside):
        return None
    centre, scale = inside.mean(), inside.std()
    standard, quarter = np.sort(inside - centre) / scale, max(inside.size // 4, 1)
    # Scott's rule goes by the sd, which blurs peaks that lie far apart. The densest quarter shows a peak's own width.
    factor = _SMOOTHING * np.clip(np.min(standard[quarter:] - standard[:-quarter]) / _NORMAL_QUARTER, 0.05, 1)
    grid, values, _ = array_stats.kde(standard, grid_len=2 * _POINTS, bw="scott", bw_fct=float(factor))
    return centre + scale * grid, values / scale * inside.size / draws.size


def likelihood(mle: Fit, label: str) -> tuple[Curve, str] | None:
    """The profile likelihood scaled to an area of 1, or else its normal approximation, and which it is."""
    estimate, sd, lower, upper = mle.estimates.loc[label]
    if "profile" in mle.idata and label in mle.idata["profile"]["parameter"]:
        profile = mle.idata["profile"].to_dataset().sel(parameter=label).to_dataframe().dropna()
        values, falls = profile["value"].to_numpy(), -profile["log_likelihood"].to_numpy()
        distinct = np.diff(values, prepend=-np.inf) > 1e-4 * np.ptp(values)
        if distinct.sum() > 2:
            # The signed root of the fall is nearly a straight line, so a few points fix the whole curve.
            roots = np.sign(values - estimate) * np.sqrt(2 * np.maximum(falls, 0))
            grid = np.interp(np.linspace(0, 1, _POINTS), np.linspace(0, 1, distinct.sum()), values[distinct])
            heights = np.exp(-(PchipInterpolator(values[distinct], roots[distinct])(grid) ** 2) / 2)
            return (grid, heights / np.trapezoid(heights, grid)), "Profile likelihood"
    if sd > 0 and np.isfinite([lower, upper]).all():
        z = np.linspace(-3, 3, _POINTS)
        return (estimate + sd * z, np.exp(-(z**2) / 2) / (sd * np.sqrt(2 * np.pi))), "Likelihood, as a normal"
    return None


def _parameter(result: Comparison, label: str, prior: PriorCurve | None, axes: Axes) -> None:
    methods = answered(result)
    table = result.table().loc[label].loc[methods]
    low, high = padded(*span(table), 0.3)
    (prior_line,) = axes.plot([], [], ":", color=GREY, linewidth=1.6, zorder=2)  # first in the key, and scaled last
    curves = []
    if "mle" in methods and (found := likelihood(result["mle"], label)):
        curves.append(found[0])
        axes.plot(*found[0], color=COLOURS["mle"], linewidth=1.5, label=found[1], zorder=3)
    for method in ("nuts", "advi"):
        if method in methods and (curve := _posterior(axes, method, draws_of(result[method], label), low, high)):
            curves.append(curve)

    top = max((heights.max() for _, heights in curves), default=0)
    if prior is not None:
        seen = prior.density[(prior.value >= low) & (prior.value <= high) & np.isfinite(prior.density)]
        if prior.kind != "flat":  # a spike, such as the horseshoe's, may leave the picture
            top = np.clip(seen.max(initial=0), top, 1.5 * top or np.inf)
        heights = prior.density * (_FLAT_HEIGHT * (top or 1) if prior.kind == "flat" else 1)
        prior_line.set(data=(prior.value, heights), label="Flat prior" if prior.kind == "flat" else "Prior")
    top = top or 1

    # The two optima have a lane each below the curves, so that neither hides the other when they agree.
    for method, lane in (("mle", -0.07), ("map", -0.16)):
        if method in methods and np.isfinite(value := table["estimate"][method]):
            axes.plot([value], [lane * top], label=method.upper(), zorder=4, **mark(method))
            ends = table.loc[method, ["lower", "upper"]].astype(float).clip(low, high)
            axes.plot(ends, [lane * top] * 2, color=COLOURS[method], linewidth=1)
    if curves:  # which end where the support does
        low = max(low, min(span(table)[0], *(grid[0] for grid, _ in curves)))
        high = min(high, max(span(table)[1], *(grid[-1] for grid, _ in curves)))
    axes.axhline(0, color=RULE, linewidth=0.6, zorder=0)
    axes.set(xlim=padded(low, high, 0.03), ylim=(-0.24 * top, 1.04 * top))
    hide_y(axes)


def _posterior(axes: Axes, method: str, draws: np.ndarray, low: float, high: float) -> Curve | None:
    name, colour = f"{method.upper()} posterior", COLOURS[method]
    values, counts = np.unique(draws, return_counts=True)
    if len(values) <= _MAX_BARS and not np.any(values % 1):  # a discrete unknown
        shares = counts / draws.size
        axes.plot(segments(values, values), segments(0, shares), color=colour, linewidth=5, label=name)
        return values, shares
    curve = density(draws.ravel(), low, high)
    if curve and method == "nuts":
        axes.fill(np.pad(curve[0], 1, "edge"), np.pad(curve[1], 1), color=colour, alpha=0.13, linewidth=0)
    if curve:
        axes.plot(*curve, "-" if method == "nuts" else "--", color=colour, linewidth=1.6, label=name, zorder=3)
    return curve
