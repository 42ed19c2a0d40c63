"""Drawing meshes, point clouds and graphs."""

from typing import Any

import numpy as np
from scipy import sparse

from geokern.plot.canvas import Canvas, compact, hover, reading, scatter
from geokern.plot.colors import MISSING, Scale
from geokern.plot.figure import plain
from geokern.plot.panels import Trace
from geokern.plot.views import flat_view, solid_view
from geokern.spaces import DiscreteSpace, Graph, Mesh

_LIGHT = {
    "lighting": {"ambient": 0.58, "diffuse": 0.52, "specular": 0.06, "roughness": 0.6}
    | {"fresnel": 0.05, "vertexnormalsepsilon": 0, "facenormalsepsilon": 0},
    "lightposition": {"x": -3e4, "y": 5e4, "z": 1e5},
}


class Dots(Canvas):
    """A space drawn as a marker at each of `positions`, a row per vertex in 2D or 3D."""

    word = "point"

    def __init__(self, space: DiscreteSpace, positions: np.ndarray) -> None:
        self.space = space
        self.used = np.flatnonzero(space.point_of_vertex >= 0)
        positions = positions[self.used]
        self.solid = positions.shape[1] == 3
        # WebGL works in single precision, which has no digits left at offsets like UTM's.
        if np.abs(positions).max() > 1e4 * np.ptp(positions, axis=0).max():
            positions = positions - positions.mean(axis=0)
        self.positions = positions
        self.view, self.shape = (solid_view if self.solid else flat_view)(positions)
        self.labels = self.used.astype(np.uint32)
        self.where = f"{self.word} %{{customdata}}"
        self.size = float(np.clip(330 / len(positions) ** 0.5, 2, 12))
        self.dot = max(self.size, 6) if self.solid else max(1.25 * self.size, 7)

    def align(self, values: Any) -> np.ndarray:
        return self.space.align(values(np.arange(len(self.space))) if callable(values) else values)

    def draw(self, values: np.ndarray, scale: Scale, name: str) -> list[Trace]:
        values = values[self.used]
        known = np.isfinite(values)
        blank = scatter(
            self.positions[~known],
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
        return scatter(self.positions[chosen], marker=marker, **style | texts)

    def place(self, points: np.ndarray) -> tuple[np.ndarray, str, Trace]:
        first = np.unique(self.space.point_of_vertex[self.used], return_index=True)[1]
        weights = self.space.interpolation(points)
        nearest = first[weights.argmax(axis=1)]
        where = self.where if weights.nnz == len(points) else f"near {self.where}"
        return weights @ self.positions[first], where, {"customdata": self.labels[nearest]}


class Network(Dots):
    """A graph: its nodes as markers over its edges."""

    word = "node"

    def __init__(self, space: Graph, positions: np.ndarray) -> None:
        super().__init__(space, positions)
        # Labels go as text, since JavaScript rounds long integers.
        self.labels = np.array([plain(node) for node in space.nodes], dtype=object)
        self.size = float(np.clip((110 if self.solid else 150) / len(space) ** 0.5, 2.5, 14))
        self.dot = max(1.25 * self.size, 6)
        edges = sparse.triu(space.adjacency, format="coo")
        ends = np.full((edges.nnz, 3, positions.shape[1]), np.nan)
        ends[:, 0], ends[:, 1] = self.positions[edges.row], self.positions[edges.col]
        weight = float(np.clip((3000 / max(edges.nnz, 1)) ** 0.5, 0.12, 1))
        line = {"color": f"rgba(125,138,150,{0.7 * weight:.2f})", "width": 1 + self.solid}
        path = ends.reshape(-1, positions.shape[1])
        self.edges = scatter(path, mode="lines", line=line, hoverinfo="skip")

    def draw(self, values: np.ndarray, scale: Scale, name: str) -> list[Trace]:
        return [self.edges, *super().draw(values, scale, name)]


class Surface(Dots):
    """A mesh. Faces with a corner that has no value are grey."""

    word = "vertex"

    def __init__(self, space: Mesh) -> None:
        super().__init__(space, space.vertices)
        self.dot = 5.0
        self.faces = np.searchsorted(self.used, space.faces).astype(np.uint32)
        coordinates = dict(zip("xyz", map(compact, self.positions.T), strict=True))
        self.base = {"type": "mesh3d", "customdata": self.labels} | coordinates | _LIGHT
        self.whole = _corners(self.faces)

    def draw(self, values: np.ndarray, scale: Scale, name: str) -> list[Trace]:
        values = values[self.used]
        known = np.isfinite(values)
        complete = known[self.faces].all(axis=1)
        faces = self.faces[complete]
        style: Trace = self.whole if complete.all() else _corners(faces)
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
        alone = self.dots(known, values, scale, name, self.dot)
        return [colored, self.base | _corners(self.faces[~complete]) | grey, alone]


def _corners(faces: np.ndarray) -> Trace:
    return dict(zip("ijk", np.ascontiguousarray(faces.T), strict=True))
