"""Drawing meshes, point clouds and graphs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from geokern.linalg.projectors import heaviest
from geokern.plot.canvases.base import Canvas, compact, crowding, hover, reading, scatter
from geokern.plot.canvases.views import flat_view, near_origin, solid_view
from geokern.plot.colors import MISSING, Scale
from geokern.plot.figure import plain
from geokern.plot.panels import Trace
from geokern.spaces import Cells, DiscreteSpace
from geokern.spaces.flows.orientation import is_terrain

_LIFT = 0.008  # of the longest side: about a marker's radius
LIGHT: Trace = {
    "lighting": {"ambient": 0.52, "diffuse": 0.56, "specular": 0.06, "roughness": 0.6}
    | {"fresnel": 0.05, "vertexnormalsepsilon": 0, "facenormalsepsilon": 0},
    "lightposition": {"x": -5e4, "y": 7e4, "z": 1e5},
}


class Dots(Canvas):
    """A space drawn as a marker at each vertex, in 2D or 3D. `look` is for `solid_view`."""

    def __init__(self, space: DiscreteSpace, cells: Cells, **look: bool) -> None:
        assert cells.positions is not None
        self.space, self.vertices = space, cells.positions
        self.shown = shown_vertices(space, cells)
        self.used = np.flatnonzero(self.shown)
        positions = near_origin(_rows(cells.positions, self.used))
        self.solid = positions.shape[1] == 3
        self.positions, self.load = positions, len(positions)
        self.view, self.shape = (
            solid_view(positions, **look) if self.solid else flat_view(positions)
        )
        self.labels = _hover_labels(space.vertex_labels)[self.used]
        self.where = f"{plain(space.noun)} %{{customdata}}"
        self.set_sizes(380 / len(positions) ** 0.5)
        # In 2D a ring, through which the point's own colour shows; in 3D, a colour of no scale.
        self.blank = "#19d3e6" if self.solid else "rgba(0,0,0,0)"

    def among_used(self, corners: np.ndarray) -> np.ndarray:
        """The cells whose corners are all drawn, numbered as `positions` are."""
        used = self.shown
        return corners if used.all() else (used.cumsum() - 1)[corners[used[corners].all(axis=1)]]

    def set_sizes(self, pixels: float) -> None:
        """Size the markers. Those in a scene come out larger, and hide one at the same depth."""
        self.size = float(np.clip(pixels, 3, 16)) * (0.6 if self.solid else 1)
        self.dot = max((1.9 if self.solid else 1.4) * self.size, 8)

    def align(self, values: Any) -> np.ndarray:
        return self.visible(self.space.align(values))

    def visible(self, values: np.ndarray) -> np.ndarray:
        return values if self.shown.all() else self.from_table(values[self.used])

    def table(self, columns: tuple) -> dict[Any, Any]:
        return dict(zip(columns, self.space.vertex_columns(self.used, len(columns)), strict=True))

    def from_table(self, values: np.ndarray) -> np.ndarray:
        whole = np.full((len(self.shown), *values.shape[1:]), np.nan)
        whole[self.used] = values
        return whole

    def draw(self, values: np.ndarray, scale: Scale, name: str) -> list[Trace]:
        values = values[self.used]
        known = np.isfinite(values)
        blank = scatter(
            _rows(self.positions, np.flatnonzero(~known)),
            self.load,
            marker={"color": MISSING, "size": 0.7 * self.size},
            customdata=self.labels[~known],
            hovertemplate=hover(self.where, "no value"),
        )
        return [blank, self.dots(known, values, scale, name, self.size)]

    def dots(
        self, chosen: np.ndarray, values: np.ndarray, scale: Scale, name: str, size: float
    ) -> Trace:
        """Markers at the `chosen` ones of the used vertices, which have these `values`."""
        line, texts = reading(name, "marker.color", values[chosen], scale)
        marker = {"color": compact(values[chosen]), "coloraxis": "coloraxis", "size": size}
        # Without a rim, the pale middle of a diverging scale would vanish into the page.
        marker["line"] = {"color": "#8794a1", "width": 0.5 * (size > 4 and not self.solid)}
        style = {"customdata": self.labels[chosen], "hovertemplate": hover(self.where, line)}
        positions = _rows(self.positions, np.flatnonzero(chosen))
        return scatter(positions, self.load, marker=marker, **style | texts)

    def place(self, points: np.ndarray) -> tuple[np.ndarray, str, Trace]:
        first = np.searchsorted(self.used, self.space.first_vertex).clip(max=len(self.used) - 1)
        weights = abs(self.space.interpolation(points))
        nearest = first[heaviest(weights)]
        where = self.where if weights.nnz <= len(points) else f"near {self.where}"
        # A point that reads no row, or one that is not drawn, has no place.
        hidden = ~np.isin(np.arange(len(first)), self.space.point_of_vertex[self.used])
        total = (weights.sum(axis=1) * (weights @ hidden == 0))[:, None]
        positions = weights @ self.positions[first] / np.where(total > 0, total, np.nan)
        return positions, where, {"customdata": self.labels[nearest]}


class Network(Dots):
    """A graph: its nodes as markers over its edges."""

    outliers = 0.01  # eigenvectors of graphs often have a spike at a few nodes

    def __init__(self, space: DiscreteSpace, cells: Cells) -> None:
        super().__init__(space, cells)
        self.set_sizes(max(210 / len(space) ** 0.5, 24 / len(space) ** 0.18))
        edges, positions = self.among_used(cells.corners), self.positions
        ends = np.full((positions.shape[1], len(edges), 3), np.nan)
        ends[..., 0], ends[..., 1] = (_rows(self.positions, end).T for end in edges.T)
        weight = float(np.clip((1500 / max(len(edges), 1)) ** 0.5, 0.12, 1))
        line = {"color": f"rgba(125,138,150,{0.7 * weight:.2f})", "width": 1 + 2 * self.solid}
        path = ends.reshape(positions.shape[1], -1).T
        self.load = len(path) + len(space)
        self.edges = scatter(path, self.load, mode="lines", line=line, hoverinfo="skip")

    def draw(self, values: np.ndarray, scale: Scale, name: str) -> list[Trace]:
        return [self.edges, *super().draw(values, scale, name)]


class Surface(Dots):
    """A mesh. Faces with a corner that has no value are grey."""

    def __init__(self, space: DiscreteSpace, cells: Cells, globe: bool = False) -> None:
        vertices, faces = np.asarray(cells.positions), cells.corners
        x, y = (axis.take(faces.T) for axis in vertices.T[:2])
        shadows = (x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0])
        terrain = is_terrain(shadows.sum(), abs(shadows).sum())
        super().__init__(space, cells, terrain=terrain, globe=globe)
        self.dot, self.blank = 8.0, "white"
        self.longest_side = np.ptp(self.positions, axis=0).max()
        self.faces = self.among_used(faces).astype(np.uint32)
        coordinates = dict(zip("xyz", map(compact, self.positions.T), strict=True))
        self.base = {"type": "mesh3d", "customdata": self.labels} | coordinates | LIGHT
        self.whole = corner_lists(self.faces)

    @cached_property
    def normals(self) -> np.ndarray:
        """At each row of the Laplacian, the summed vector areas of its faces."""
        a, b, c = (_rows(self.positions, corner) for corner in self.faces.T)
        rows = self.space.point_of_vertex[self.used][self.faces].ravel()
        areas, count = np.cross(b - a, c - a), self.space.mode_count
        return np.column_stack([np.bincount(rows, axis.repeat(3), count) for axis in areas.T])

    def draw(self, values: np.ndarray, scale: Scale, name: str) -> list[Trace]:
        values = values[self.used]
        known = np.isfinite(values)
        is_whole = known.all()
        complete = np.ones(len(self.faces), bool) if is_whole else known[self.faces].all(axis=1)
        faces = self.faces if is_whole else self.faces[complete]
        style: Trace = self.whole if is_whole else corner_lists(faces)
        shown = np.where(known, values, scale.low)
        if scale.classes:
            # Blending two classes' numbers would paint a third class between them.
            agree = shown[faces[:, 1]] == shown[faces[:, 2]]
            leader = np.where(agree, faces[:, 1], faces[:, 0])
            style = style | {"intensitymode": "cell", "customdata": self.labels[leader]}
            shown = shown[leader]
        line, texts = reading(name, "intensity", shown, scale)
        colors = {"intensity": compact(shown), "coloraxis": "coloraxis"}
        colored = self.base | style | colors | texts | {"hovertemplate": hover(self.where, line)}
        grey = {"color": MISSING, "hovertemplate": hover(self.where)}
        known[faces] = False  # what is left has a value and no face to show it
        alone = self.dots(known, values, scale, name, self.dot * crowding(known.sum()))
        if known.any():
            alone = self._lifted(alone, self.normals[self.space.point_of_vertex[self.used[known]]])
        return [colored, self.base | corner_lists(self.faces[~complete]) | grey, alone]

    def marks(
        self, points: np.ndarray, values: np.ndarray, scale: Scale, name: str, colored: bool
    ) -> Trace:
        trace = super().marks(points, values, scale, name, colored)
        return self._lifted(trace, abs(self.space.interpolation(points)) @ self.normals)

    def _lifted(self, dots: Trace, normals: np.ndarray) -> Trace:
        """Markers moved just off the surface, which would cut them, to both of its sides.

        Faces may be flipped, so either side may be the one that is seen.
        """
        lengths = np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
        lift = _LIFT * crowding(len(normals)) * self.longest_side * normals / lengths
        for axis, offsets in zip("xyz", lift.T, strict=True):
            dots[axis] = compact(np.concatenate([dots[axis] + offsets, dots[axis] - offsets]))
        for part, key in ((dots, "text"), (dots, "customdata"), (dots["marker"], "color")):
            if isinstance(part.get(key), np.ndarray):
                part[key] = np.tile(part[key], 2)
        return dots


def shown_vertices(space: DiscreteSpace, cells: Cells) -> np.ndarray:
    """Which vertices `(n,)` are drawn."""
    return (space.point_of_vertex >= 0) & (True if cells.shown is None else cells.shown)


def _rows(positions: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`positions[chosen]` with each axis contiguous, which makes reductions many times faster."""
    return positions.T.take(chosen, axis=1).T


def _hover_labels(nodes: Sequence) -> np.ndarray:
    """Small integers as they are, and others as text, since JavaScript rounds long integers."""
    if isinstance(nodes, range):
        return np.arange(nodes.start, nodes.stop, nodes.step, dtype=np.uint32)
    if set(map(type, nodes)) == {int} and max(map(abs, nodes)) < 2**31:
        return np.array(nodes, np.int32)
    return np.array([plain(node) for node in nodes], dtype=object)


def corner_lists(faces: np.ndarray) -> Trace:
    return dict(zip("ijk", np.ascontiguousarray(faces.T), strict=True))
