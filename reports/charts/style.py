"""What every chart shares: its record, the colours and marks of the methods, and the look of its axes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter, MaxNLocator

from bayescope.inference.quiet import quietly
from bayescope.reports.text import number, typeset

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart. The marks do so in grey.
COLOURS = {"mle": "#d55e00", "map": "#cc79a7", "nuts": "#0072b2", "advi": "#009e73"}
MARKERS = {"mle": "^", "map": "D", "nuts": "o", "advi": "s"}
INK, GREY, RULE = "#1f2933", "#5f6b76", "#c5ccd3"

# Sizes are in CSS pixels. A page sets three charts in a row, or two wide ones, and a phone one.
WIDTH, WIDE, HEIGHT, FONT, CHARACTER = 300, 460, 180, 11.5, 6.6

_MARKER_SIZES = {"mle": 7, "map": 5.2, "nuts": 6.2, "advi": 5.5}
_lock = threading.RLock()


@dataclass(frozen=True)
class Chart:
    """One picture, not yet drawn. Artists that `draw` gives a label make up its key."""

    title: str
    draw: Callable[[Axes], None]
    height: float = HEIGHT
    width: float = WIDTH


@contextmanager
def house_style(settings: dict[Any, Any]) -> Iterator[None]:
    """Matplotlib's defaults with ours on top, whatever the user's settings, which are put back afterwards."""
    defaults = {key: value for key, value in mpl.rcParamsDefault.items() if not key.startswith(("backend", "inter"))}
    ours: dict[Any, Any] = {
        "text.parse_math": False,
        "text.color": INK,
        "axes.labelcolor": GREY,
        "axes.edgecolor": RULE,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "lines.solid_capstyle": "butt",
        "path.simplify_threshold": 0.15,
    }
    with _lock, quietly(), mpl.rc_context(defaults | ours | settings):
        yield


def draw_on(axes: Axes, chart: Chart) -> None:
    axes.tick_params(length=3, pad=3, color=RULE, labelcolor=GREY, labelsize=mpl.rcParams["font.size"])
    axes.xaxis.set_major_locator(_FewTicks(round(chart.width / 60), 0.85 * chart.width))
    axes.yaxis.set_major_locator(_FewTicks(5 if chart.height > 150 else 3, np.inf))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_PlainNumbers())
    chart.draw(axes)


def mark(method: str, scale: float = 1) -> dict[str, Any]:
    """The options of `plot` that draw a method's point estimates."""
    size = scale * _MARKER_SIZES[method]
    return {"color": COLOURS[method], "marker": MARKERS[method], "markersize": size, "linestyle": "none"}


def hide_y(axes: Axes) -> None:
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)


def segments(*ends: Any) -> np.ndarray:
    """One coordinate of many separate segments, as a single line with gaps. That makes one path in an SVG."""
    return np.column_stack(np.broadcast_arrays(*map(np.atleast_1d, ends), np.nan)).ravel()


def spaced(count: int, limit: int) -> np.ndarray:
    """At most `limit` evenly spaced positions among `count`, the first and the last included."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(int)


def padded(low: float, high: float, share: float = 0.05) -> tuple[float, float]:
    margin = share * (high - low) or share * abs(high) or 1
    return low - margin, high + margin


class _FewTicks(MaxNLocator):
    """As many ticks as have labels that fit in `room` pixels, and none outside the axes, since each costs time."""

    def __init__(self, bins: int, room: float) -> None:
        super().__init__(steps=[1, 2, 5, 10], min_n_ticks=2)
        self.bins, self.room = bins, room

    def tick_values(self, vmin: float, vmax: float) -> Any:
        slack = 1e-9 * abs(vmax - vmin)
        for bins in range(self.bins, 0, -1):
            self.set_params(nbins=bins, min_n_ticks=3 if bins > 4 else 2)
            ticks = np.asarray(super().tick_values(vmin, vmax))
            ticks = ticks[(ticks >= min(vmin, vmax) - slack) & (ticks <= max(vmin, vmax) + slack)]
            if len(ticks) * CHARACTER * (1 + max(map(len, _labels(ticks)), default=0)) <= self.room:
                break
        return ticks


class _PlainNumbers(Formatter):
    """Each tick's whole value, with no offset or multiplier off to the side."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return typeset(number(x))

    def format_ticks(self, values: Any) -> list[str]:
        return _labels(values)


def _labels(ticks: Any) -> list[str]:
    step = abs(ticks[1] - ticks[0]) if len(ticks) > 1 else np.nan
    return [typeset(number(tick, step, 1)) for tick in ticks]
