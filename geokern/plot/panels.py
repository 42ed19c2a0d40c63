"""Laying panels out as one figure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from geokern.plot.colors import INK, LINES, Scale
from geokern.plot.figure import WIDTH, Figure, plain

Trace = dict[str, Any]

_MOST_SCENES = 16  # browsers allow a page this many WebGL contexts
_TOOLS, _HEADING, _BAR, _TICKS, _SIDE = 24, 34, 42, 24, 16  # pixels
_STRIP, _CLEAR = 150, 14  # pixels: a full-width panel, and between a colour bar and a heading
_AXIS = {
    "gridcolor": "#eceff2",
    "linecolor": "#aab3bc",
    "showline": True,
    "zeroline": False,
    "ticks": "outside",
    "ticklen": 3,
    "tickcolor": "#aab3bc",
    "automargin": True,
    "exponentformat": "power",
    "title": {"standoff": 6, "font": {"size": 13}},
}
THEME = {
    "font": {"family": "Inter, Helvetica Neue, Arial, sans-serif", "size": 12, "color": INK},
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "colorway": LINES,
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": "white", "bordercolor": "#aab3bc", "font": {"color": INK}},
    "title": {"x": 0.015, "y": 1, "yanchor": "top", "pad": {"t": 16}, "font": {"size": 18}},
    "legend": {"orientation": "h", "x": 0.5, "xanchor": "center", "itemsizing": "constant"}
    | {"yref": "container", "y": 0, "yanchor": "bottom"},
    "modebar": {"remove": ["select2d", "lasso2d", "autoScale2d", "resetCameraDefault3d"]},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}


@dataclass(frozen=True)
class Panel:
    """One picture in a figure.

    Attributes:
        title: Its heading, in plotly's markup.
        traces: What it shows. Those that name the colour axis `coloraxis` are given the panel's.
        view: The layout of a `scene`, or of an `xaxis` and a `yaxis`.
        scale: Its colours, if it has a colour bar.
        linked: The axes that zoom together with those of other panels.
        shape: The height of what it shows over the width.
    """

    title: str
    traces: list[Trace]
    view: dict[str, Any] = field(default_factory=dict)
    scale: Scale | None = None
    linked: str = ""
    shape: float = 0.6

    @property
    def has_ticks(self) -> bool:
        return "scene" not in self.view and self.view.get("xaxis", {}).get("visible", True)


def grid(count: int, shape: float) -> tuple[int, int]:
    """The columns, and the height in pixels of a row, for `count` pictures of this shape."""

    def size(columns: int) -> float:
        rows = math.ceil(count / columns)
        return min(WIDTH / columns * shape, (420 + 130 * rows) / rows, 520)

    def merit(columns: int) -> float:
        return size(columns) * (1 - 0.2 * (-count % columns)) * 0.85 ** math.ceil(count / columns)

    columns = max(range(1, min(count, 5) + 1), key=merit)
    return columns, round(max(size(columns), 130))


def arrange(
    panels: Sequence[Panel],
    title: Any = None,
    columns: int | None = None,
    below: Panel | None = None,
) -> Figure:
    """A figure with the panels in rows, under users' `title`, and one of full width `below`."""
    data, layout = compose(panels, title, columns, below)
    return Figure(data=data, layout=layout)


def compose(
    panels: Sequence[Panel],
    title: Any = None,
    columns: int | None = None,
    below: Panel | None = None,
) -> tuple[list[Trace], dict[str, Any]]:
    """The traces and the layout of `arrange`."""
    if (scenes := sum("scene" in panel.view for panel in panels)) > _MOST_SCENES:
        raise ValueError(
            f"the figure would have {scenes} 3D panels and a browser draws {_MOST_SCENES}; "
            "ask for fewer at a time"
        )
    scales = list(dict.fromkeys(panel.scale for panel in panels))
    one_bar = len(scales) == 1
    page = _Page(panels, columns, bars=not one_bar)
    if below is not None:
        page.add_strip()
    layout: dict[str, Any] = {"annotations": []}
    data: list[Trace] = []
    for index, panel in enumerate([*panels, *filter(None, [below])]):
        x, y = page.domain(index)
        place = _place(layout, panel, x, y)
        color_axis = _numbered("coloraxis", 0 if one_bar else index)
        zoom = 1.0 if panel.has_ticks else page.zoom
        data += [_adapted(trace, color_axis, zoom) | place for trace in panel.traces]
        if panel.scale is not None:
            layout[color_axis] = axis = panel.scale.axis()
            axis["colorbar"] |= _SIDE_BAR if one_bar else page.bar(x, y)
        if panel.title:
            layout["annotations"].append(_heading(panel.title, x, y))
    layout["showlegend"] = _list_once(data)
    margin = {"l": page.side, "r": _SIDE, "t": _TOOLS + _HEADING + 20 * (title is not None)}
    margin["b"] = page.foot + 8 + 28 * layout["showlegend"]
    height = page.height + margin["t"] + margin["b"]
    layout |= {"margin": margin, "template": {"layout": THEME | {"height": height}}}
    return data, layout if title is None else layout | {"title": {"text": plain(title)}}


_SIDE_BAR = {"thickness": 12, "len": 0.7, "outlinewidth": 0, "exponentformat": "power"}


class _Page:
    """Where panels go, worked out in pixels and given in plotly's fractions."""

    def __init__(self, panels: Sequence[Panel], columns: int | None, bars: bool) -> None:
        self.count = len(panels)
        self.columns, self.cell = grid(self.count, panels[-1].shape)
        if columns is not None:
            self.columns, self.cell = columns, round(min(WIDTH / columns * panels[-1].shape, 440))
        # Axes need a line of room for their ticks, and one more for their titles.
        lines = max(panel.has_ticks + ("title" in panel.view.get("xaxis", {})) for panel in panels)
        self.ticks, self.side = _TICKS * lines, _SIDE + _TICKS * lines
        self.gap = 0.01 + 0.032 * lines
        self.zoom = min(self.cell / panels[-1].shape ** 0.5 / 560, 1) ** 0.8
        self.foot = self.ticks + _BAR * bars
        self.step = self.cell + self.foot + _HEADING + _CLEAR * bars
        self.height = (math.ceil(self.count / self.columns) - 1) * self.step + self.cell

    def add_strip(self) -> None:
        """Make room at the bottom for a further panel, of full width and with ticks."""
        self.height += self.foot + _HEADING + _STRIP
        self.foot = 2 * _TICKS

    def domain(self, index: int) -> tuple[list[float], list[float]]:
        if index == self.count:
            return [0.03, 1], [0, _STRIP / self.height]
        row, column = divmod(index, self.columns)
        step = (1 + self.gap) / self.columns
        empty = max((row + 1) * self.columns - self.count, 0)
        left, top = (column + empty / 2) * step, 1 - row * self.step / self.height
        return [left, min(left + step - self.gap, 1)], [max(top - self.cell / self.height, 0), top]

    def bar(self, x: list[float], y: list[float]) -> dict[str, Any]:
        below = y[0] - self.ticks / self.height
        where = {"x": sum(x) / 2, "y": below, "yanchor": "top"}
        where["len"] = min(0.8 * (x[1] - x[0]), 0.4)
        ticks = {"nticks": 4 if self.columns > 3 else 6, "tickfont": {"size": 11}}
        return _SIDE_BAR | where | ticks | {"orientation": "h", "thickness": 9, "ypad": 4}


def _numbered(name: str, index: int) -> str:
    return f"{name}{index + 1}" if index else name


def _place(layout: dict[str, Any], panel: Panel, x: list[float], y: list[float]) -> Trace:
    """Add the panel's scene or axes to the layout, and return how traces refer to them."""
    if "scene" in panel.view:
        scene = _numbered("scene", sum(key.startswith("scene") for key in layout))
        layout[scene] = panel.view["scene"] | {"domain": {"x": x, "y": y}}
        return {"scene": scene}
    index = sum(key.startswith("xaxis") for key in layout)
    for name, other, domain in (("x", "y", x), ("y", "x", y)):
        axis = panel.view.get(f"{name}axis", {}) | {"domain": domain}
        axis["anchor"] = _numbered(other, index)
        if index and name in panel.linked:
            axis["matches"] = name
            axis.pop("scaleanchor", None)
        layout[_numbered(f"{name}axis", index)] = axis
    return {"xaxis": _numbered("x", index), "yaxis": _numbered("y", index)}


def _adapted(part: Trace, color_axis: str, zoom: float) -> Trace:
    """A trace or its marker, on this colour axis and with markers scaled to a smaller panel."""
    part = dict(part)
    if "coloraxis" in part:
        part["coloraxis"] = color_axis
    if "size" in part:
        part["size"] *= zoom
    if "marker" in part:
        part["marker"] = _adapted(part["marker"], color_axis, zoom)
    return part


def _heading(text: str, x: list[float], y: list[float]) -> dict[str, Any]:
    where = {"x": sum(x) / 2, "y": y[1], "xref": "paper", "yref": "paper", "yshift": 2}
    anchors = {"xanchor": "center", "yanchor": "bottom"}
    return where | anchors | {"text": text, "showarrow": False, "font": {"size": 15}}


def _list_once(data: list[Trace]) -> bool:
    """Give each `legendgroup` one entry in the legend, and say whether there are any."""
    seen = {None}
    for trace in reversed(data):  # the last is the plainest
        group = trace.get("legendgroup") if "name" in trace else None
        trace["showlegend"] = group not in seen
        seen.add(group)
    return len(seen) > 1
