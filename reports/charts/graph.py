"""The model as a graph in layers, with the data at the bottom (Sugiyama, Tagawa and Toda, 1981)."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import BoxStyle, FancyBboxPatch, PathPatch
from matplotlib.path import Path
from rich.cells import cell_len

from bayescope.inference.results import Variable
from bayescope.reports.charts.style import CHARACTER, GREY, INK, Chart
from bayescope.reports.text import shortened

MAX_NODES = 30
_LAYER, _BOX, _GAP, _NAME_WIDTH = 72, 38, 10, 22
_RANDOM = ("parameter", "group effect", "missing", "observed")


@dataclass(eq=False)
class _Node:
    """A variable's box, or with no variable a point at which an edge passes through a layer."""

    variable: Variable | None
    parents: list[_Node] = field(default_factory=list)
    x: float = 0
    y: float = 0

    @property
    def lines(self) -> tuple[str, str]:
        if self.variable is None:
            return "", ""
        random = self.variable.role in _RANDOM
        kind = f"~ {self.variable.definition.partition('(')[0]}" if random else self.variable.role
        size = "×".join(f"{length:,}" for length in self.variable.shape)
        return shortened(self.variable.name, _NAME_WIDTH), shortened(kind, _NAME_WIDTH) + f" [{size}]" * bool(size)

    @property
    def width(self) -> float:
        return 0 if self.variable is None else 14 + CHARACTER * max(map(cell_len, self.lines))


def graph(variables: tuple[Variable, ...]) -> Chart:
    layers = _layers(variables)
    widths = [sum(node.width + _GAP for node in layer) for layer in layers]
    for depth, layer in enumerate(layers):
        layer.sort(key=lambda node: np.mean([parent.x for parent in node.parents] or [0]))
        edge = -widths[depth] / 2
        for node in layer:
            node.x, node.y = edge + (node.width + _GAP) / 2, depth * _LAYER
            edge += node.width + _GAP
    nodes, height = [node for layer in layers for node in layer], (len(layers) - 1) * _LAYER + _BOX + 4
    return Chart("The model's graph", partial(_draw, nodes, max(widths), height), height, max(widths))


def _layers(variables: tuple[Variable, ...]) -> list[list[_Node]]:
    """Each variable just above its highest child. An edge that skips a layer gets a point there, one per parent."""
    heights = {variable.name: 0 for variable in variables}
    for _ in variables:
        for variable in variables:
            for parent in variable.parents:
                heights[parent] = max(heights[parent], heights[variable.name] + 1)
    nodes = {(variable.name, heights[variable.name]): _Node(variable) for variable in variables}

    def reaching(name: str, height: int) -> _Node:
        if (name, height) not in nodes:
            nodes[name, height] = _Node(None, [reaching(name, height + 1)])
        return nodes[name, height]

    for variable in variables:
        height = heights[variable.name]
        nodes[variable.name, height].parents = [reaching(parent, height + 1) for parent in variable.parents]
    return [[node for (_, at), node in nodes.items() if at == h] for h in range(max(heights.values()), -1, -1)]


def _draw(nodes: list[_Node], width: float, height: float, axes: Axes) -> None:
    axes.set_axis_off()
    axes.set(xlim=(-width / 2, width / 2), ylim=(height - _BOX / 2 - 2, -_BOX / 2 - 2))
    for node in nodes:
        _edges_into(axes, node)
        if node.variable is None:
            continue
        role = node.variable.role
        shape = BoxStyle.Round(0, 14 if role in _RANDOM else 2)
        fill, line = "#dfe5ea" if role in ("observed", "data") else "white", "--" if role == "group effect" else "-"
        corner = node.x - node.width / 2, node.y - _BOX / 2
        axes.add_artist(FancyBboxPatch(corner, node.width, _BOX, shape, fc=fill, ec=GREY, linestyle=line, lw=1))
        for text, offset, colour in zip(node.lines, (-3, 12), (INK, GREY), strict=True):
            axes.text(node.x, node.y + offset, text, ha="center", color=colour)


def _edges_into(axes: Axes, node: _Node) -> None:
    parents, top = sorted(node.parents, key=lambda parent: parent.x), node.y - _BOX / 2
    ports = node.x + (np.arange(len(parents)) - (len(parents) - 1) / 2) * 0.6 * node.width / max(len(parents), 1)
    for parent, x in zip(parents, ports, strict=True):
        start, end = parent.y + _BOX / 2, top + (_BOX if node.variable is None else -1)
        middle = (start + top - 6) / 2
        points = [(parent.x, start), (parent.x, middle), (x, middle), (x, top - 6), (x, end)]
        path = Path(points, [Path.MOVETO, *[Path.CURVE4] * 3, Path.LINETO])
        axes.add_artist(PathPatch(path, fill=False, edgecolor="#9aa5af", linewidth=1))
    if node.variable is not None and parents:
        axes.plot(ports, np.full(len(ports), top - 3.5), "v", color=GREY, markersize=4)
