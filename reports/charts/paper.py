"""Charts set side by side as one Matplotlib figure, with the titles and the key that the page gives in HTML."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from bayescope.reports.charts.style import FONT, Chart, draw_on, house_style
from bayescope.reports.text import shortened

_PIXELS_PER_INCH, _POINTS_PER_PIXEL = 96, 0.75
_COLUMNS, _TITLE, _KEY_ROW, _KEY_ENTRY = 3, 24, 22, 150
# Matplotlib's own font has no Chinese, Japanese or Korean. These are the usual ones on Linux, macOS and Windows.
_FALLBACKS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Hiragino Sans GB", "Microsoft YaHei")


def figure_of(charts: Sequence[Chart]) -> Figure:
    installed = {font.name for font in fontManager.ttflist}
    families = ["DejaVu Sans", *(name for name in _FALLBACKS if name in installed)]
    rows = math.ceil(len(charts) / _COLUMNS)
    columns = math.ceil(len(charts) / rows)
    width, height = columns * max(c.width for c in charts), rows * (max(c.height for c in charts) + _TITLE)
    with house_style({"font.size": FONT * _POINTS_PER_PIXEL, "font.family": families}):
        figure = Figure(layout="constrained")
        key: dict[str, Artist] = {}
        across = max(int(width / _KEY_ENTRY), 1)
        for position, chart in enumerate(charts, 1):
            axes = figure.add_subplot(rows, columns, position)
            draw_on(axes, chart)
            axes.set_title(
                shortened(chart.title, int(chart.width / 8)),
                loc="left",
                fontsize=mpl.rcParams["font.size"],
                weight="bold",
            )
            handles, labels = axes.get_legend_handles_labels()
            key |= dict(zip(labels, handles, strict=True))
        if key:
            below: Any = "outside lower center"  # which Matplotlib's annotations leave out
            figure.legend(key.values(), key, loc=below, ncols=across, frameon=False)
        height += _KEY_ROW * math.ceil(len(key) / across)
        figure.set_size_inches(width / _PIXELS_PER_INCH, height / _PIXELS_PER_INCH)
    return figure
