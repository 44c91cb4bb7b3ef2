"""A chart as a small SVG element for the page, whose text is left to the browser and its fonts."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from rich.cells import cell_len

from bayescope.reports.charts.style import CHARACTER, FONT, GREY, Chart, draw_on, house_style
from bayescope.reports.text import printable

_POINTS_PER_INCH = 72  # so that one unit of the SVG is one pixel of the chart
_TICKS, _LABEL, _EDGE = 22, 17, 6
_BAR = 5  # a thicker line is a pale bar, and its key says so
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "bayescope", "font.size": FONT}
_GEOMETRY = ("d", "x", "y", "width", "height", "transform")
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


@dataclass(frozen=True)
class KeyEntry:
    """What one kind of mark means. `shape` is a Matplotlib marker or line style, or "area"."""

    label: str
    colour: str
    shape: str


@dataclass(frozen=True)
class Picture:
    """A chart once it is drawn: its `svg`, or else the `problem` that stopped it."""

    title: str
    svg: Markup | None = None
    key: tuple[KeyEntry, ...] = ()
    problem: str = ""


def picture(chart: Chart, prefix: str) -> Picture:
    """Draw a chart. Its ids start with `prefix`, which no other picture on the page may share."""
    buffer = io.StringIO()
    try:
        with house_style(_SETTINGS):
            figure = Figure((chart.width / _POINTS_PER_INCH, chart.height / _POINTS_PER_INCH), frameon=False)
            axes = figure.add_axes((0, 0, 1, 1))
            axes.patch.set_visible(False)
            draw_on(axes, chart)
            _make_room(axes, chart)
            figure.savefig(buffer, format="svg", metadata=_NO_METADATA)
            key = tuple(map(_entry, *axes.get_legend_handles_labels()))
    except Exception as error:  # one picture of extreme numbers must not cost the reader the page
        return Picture(chart.title, problem=f"This figure could not be drawn ({type(error).__name__}: {error}).")
    return Picture(chart.title, _inline(buffer.getvalue(), chart, prefix), key)


def _make_room(axes: Axes, chart: Chart) -> None:
    """Margins from the lengths of the labels. Matplotlib's layout engines would take longer than the drawing."""
    axes.set_title("", y=1)  # a stated position spares the search for one
    if not axes.axison:
        return
    left: float = 2 * _EDGE
    if axes.yaxis.get_visible():
        labels = axes.yaxis.get_major_formatter().format_ticks(list(axes.get_yticks()))
        left = max(left, 8 + CHARACTER * max(map(cell_len, labels), default=0)) + _LABEL * bool(axes.get_ylabel())
    bottom, top = (
        (0, _TICKS) if axes.spines["top"].get_visible() else (_TICKS + _LABEL * bool(axes.get_xlabel()), _EDGE)
    )
    width, height = 1 - (left + 2 * _EDGE) / chart.width, 1 - (bottom + top) / chart.height
    axes.set_position((left / chart.width, bottom / chart.height, width, height))
    page = axes.figure.transSubfigure
    axes.xaxis.set_label_coords(left / chart.width + width / 2, 14 / chart.height, page)
    axes.yaxis.set_label_coords(13 / chart.width, bottom / chart.height + height / 2, page)


def _entry(artist: object, label: str) -> KeyEntry:
    if isinstance(artist, Line2D):
        shape = artist.get_marker() if artist.get_linestyle() == "None" else artist.get_linestyle()
        if artist.get_markerfacecolor() == "white":
            return KeyEntry(label, GREY, "hollow")
        if shape == "-" and artist.get_linewidth() > _BAR:
            return KeyEntry(label, to_hex(artist.get_color()) + "59", "area")
        return KeyEntry(label, to_hex(artist.get_color()), str(shape))
    return KeyEntry(label, to_hex(artist.get_facecolor(), keep_alpha=True), "area")  # type: ignore[attr-defined]


def _inline(document: str, chart: Chart, prefix: str) -> Markup:
    """The element without what the page's style sheet supplies. Only attributes are edited, never text."""
    root = ElementTree.fromstring(document)
    root.remove(root[0])  # a style sheet, which would apply to the whole page
    ids: dict[str, str] = {}

    def renamed(name: str) -> str:
        return ids.setdefault(name, f"{prefix}-{len(ids)}")

    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.text, element.tail = element.text if element.tag == "text" else None, None
        attributes = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        if element.tag == "g":
            attributes.pop("id", None)
        for name, value in attributes.items():
            if name in _GEOMETRY:
                attributes[name] = " ".join(re.sub(r"-?\d+\.\d+", lambda x: f"{float(x[0]):.1f}", value).split())
            elif name == "style":
                attributes[name] = re.sub(r"font-(family|size): [^;]*;? ?", "", value)
            elif name in ("id", "href", "clip-path"):
                attributes[name] = re.sub(r"\w{8,}", lambda old: renamed(old[0]), value)
        element.attrib = attributes
    for group in root.iter("g"):
        if len(group) > 1 and all(mark.tag == "use" for mark in group):  # a line's marks, which share one style
            group.set("style", [mark.attrib.pop("style", "") for mark in group][0])  # noqa: RUF015
    size = f"0 0 {chart.width:.0f} {chart.height:.0f}"
    root.attrib = {"viewBox": size, "width": f"{chart.width:.0f}", "role": "img", "aria-label": printable(chart.title)}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
