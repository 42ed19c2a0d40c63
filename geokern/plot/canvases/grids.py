"""Drawing Euclidean space: curves over a line and contours over a plane."""

from collections.abc import Callable
from typing import Any

import numpy as np

from geokern.plot.canvases.base import Canvas, compact, hover, reading, scatter
from geokern.plot.colors import LINES, Scale
from geokern.plot.panels import Panel, Trace
from geokern.spaces import Time
from geokern.spaces.numbers import real_array

_LINE_POINTS, _PLANE_POINTS = 500, 80
_CURVE = {"type": "scatter", "mode": "lines"}
_XY = "x: %{x:.5~g}, y: %{y:.5~g}"


class Coordinates(Canvas):
    """Fields given at the points `x` `(n, dim)`, or as functions of them."""

    def align(self, values: Any) -> np.ndarray:
        given = self.evaluate(values) if callable(values) else values
        array = real_array(given, "values", missing=True)
        if array.shape[:1] != (len(self.x),):
            raise ValueError(
                f"values has shape {array.shape} and there are {len(self.x)} points; give a "
                "function of the coordinates, or a value for each point of x"
            )
        return array

    def place(self, points: np.ndarray) -> tuple[np.ndarray, str, Trace]:
        return points, _XY, {}

    def table(self, columns: tuple) -> dict[Any, Any]:
        return dict(zip(columns, self.x.T if columns[1:] else [self.x], strict=True))


class Line(Coordinates):
    """A line, over which fields are curves."""

    shape = 0.42
    where = "x: %{x:.5~g}"

    def __init__(self, bounds: np.ndarray, x: np.ndarray | None = None) -> None:
        self.x = np.linspace(bounds[:, 0], bounds[:, 1], _LINE_POINTS) if x is None else x
        self.order = np.argsort(self.x[:, 0], kind="stable")
        self.view = {"xaxis": {"title": {"text": "x"}}}

    def scatter(self, path: np.ndarray, **style: Any) -> Trace:
        """Markers or lines at located points, each beside its height: `(n, 2)`."""
        return scatter(path, **style)

    def curve(self, values: np.ndarray, name: str, **line: Any) -> Trace:
        path = np.column_stack([self.x, values])[self.order]
        text = hover(self.where, f"{name}: %{{y:.5~g}}")
        return self.scatter(path, name=name, line=line, hovertemplate=text, **_CURVE)

    def band(self, centre: np.ndarray, reach: np.ndarray, name: str, color: str) -> Trace:
        edges = [np.column_stack([self.x, centre + side * reach])[self.order] for side in (1, -1)]
        outline = np.vstack([edges[0], edges[1][::-1]])
        style = {"fill": "toself", "fillcolor": color, "line": {"width": 0}, "hoverinfo": "skip"}
        return self.scatter(outline, name=name, legendgroup=name, **style | _CURVE)

    def draw(self, values: np.ndarray, scale: Scale, name: str) -> list[Trace]:
        return [self.curve(values, name, color=LINES[0], width=2.2)]

    def framed(self, title: str, traces: list[Trace], scale: Scale) -> Panel:
        pad = 0.05 * (scale.high - scale.low)
        axis: dict[str, Any] = {"range": [scale.low - pad, scale.high + pad]}
        if scale.classes:
            axis |= scale.axis()["colorbar"]
        return Panel(title, traces, self.view | {"yaxis": axis}, None, "x", self.shape)


class Dates(Line):
    """The time line, labelled as the clocks of its zone read."""

    where = "%{x}"

    def __init__(self, space: Time, bounds: np.ndarray, x: np.ndarray | None = None) -> None:
        super().__init__(bounds, x)
        self.space = space
        title = "time" if space.zone is None else f"time in {space.zone}"
        self.view = {"xaxis": {"title": {"text": title}, "type": "date"}}

    def evaluate(self, function: Callable) -> Any:
        return function(self.space.timestamps(self.x))

    def scatter(self, path: np.ndarray, **style: Any) -> Trace:
        clock = self.space.timestamps(path[:, 0]).tz_localize(None)
        return scatter(path, **style) | {"x": clock.to_numpy()}


class Scattered(Coordinates):
    """Given points of a plane, each a marker."""

    dot = 7.0

    def __init__(self, bounds: np.ndarray, x: np.ndarray) -> None:
        self.x, self.load = x, len(x)
        width, height = np.diff(bounds).ravel()
        x_axis, y_axis = (
            {"range": side, "constrain": "domain", "showgrid": False} for side in bounds.tolist()
        )
        # Sides this unequal are in different units, which have no true proportion.
        to_scale = 0.2 < height / width < 5
        self.view = {"xaxis": x_axis, "yaxis": y_axis | ({"scaleanchor": "x"} if to_scale else {})}
        self.shape = float(np.clip(0.85 * height / width, 0.3, 1.6)) if to_scale else 0.75

    def draw(self, values: np.ndarray, scale: Scale, name: str) -> list[Trace]:
        known = np.isfinite(values)
        line, texts = reading(name, "marker.color", values[known], scale)
        size = float(np.clip(330 / len(values) ** 0.5, 3, 12))
        marker = {"color": compact(values[known]), "coloraxis": "coloraxis", "size": size}
        return [
            scatter(
                self.x[known], self.load, marker=marker, hovertemplate=hover(_XY, line), **texts
            )
        ]


class Raster(Scattered):
    """Given points that fill much of an upright grid, each a `pixel` of a map."""

    def __init__(self, bounds: np.ndarray, x: np.ndarray, pixel: np.ndarray) -> None:
        super().__init__(bounds, x)
        self.load, low = None, x.min(axis=0)
        self.cells = np.round((x - low) / pixel).astype(np.int64).T
        sizes = self.cells.max(axis=1) + 1
        self.ticks = [low[axis] + pixel[axis] * np.arange(sizes[axis]) for axis in (0, 1)]

    def draw(self, values: np.ndarray, scale: Scale, name: str) -> list[Trace]:
        image = np.full([len(axis) for axis in self.ticks[::-1]], np.nan)
        image[*self.cells[::-1]] = values
        line, texts = reading(name, "z", image, scale)
        trace = {"type": "heatmap", "x": self.ticks[0], "y": self.ticks[1], "z": compact(image)}
        trace |= {"coloraxis": "coloraxis", "hoverongaps": False, "hovertemplate": hover(_XY, line)}
        return [trace | texts]


class Plane(Scattered):
    """A grid over a rectangle, on which fields are filled contours."""

    def __init__(self, bounds: np.ndarray) -> None:
        self.ticks = [np.linspace(low, high, _PLANE_POINTS) for low, high in bounds]
        super().__init__(bounds, np.stack(np.meshgrid(*self.ticks), axis=-1).reshape(-1, 2))
        self.load = None

    def sheet(self, values: np.ndarray) -> Trace:
        """The `x`, `y` and `z` of a contour or surface trace."""
        heights = compact(values).reshape(_PLANE_POINTS, _PLANE_POINTS)
        return {"x": self.ticks[0], "y": self.ticks[1], "z": heights}

    def draw(self, values: np.ndarray, scale: Scale, name: str) -> list[Trace]:
        sheet = self.sheet(values)
        line, texts = reading(name, "z", sheet["z"], scale)
        trace = sheet | texts | {"coloraxis": "coloraxis", "hovertemplate": hover(_XY, line)}
        if scale.classes:
            return [trace | {"type": "heatmap"}]
        step = (scale.high - scale.low) / 14
        levels = {"start": scale.low + step / 2, "end": scale.high, "size": step}
        lines = {"width": 0.5, "color": "rgba(35,48,61,0.3)"}
        contours = levels | {"coloring": "heatmap"}
        return [trace | {"type": "contour", "contours": contours, "line": lines}]
