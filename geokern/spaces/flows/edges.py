"""Flows along the edges of a graph."""

from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from geokern.frames import is_pandas
from geokern.spaces.flows.base import FlowSpace
from geokern.spaces.flows.complex import Complex
from geokern.spaces.flows.potentials import Potential
from geokern.spaces.graph import Graph
from geokern.spaces.numbers import (
    align,
    indices,
    labelled,
    plain_array,
    read_only,
)
from geokern.spaces.shapes import Cells

_SMALL_COMPLEX = 1000  # edges, on which the harmonic flows are always a basis
_MOST_HARMONICS, _MOST_ENTRIES = 256, 1e7  # of such a basis on a larger one


class Reading(Enum):
    """Stands in for a pair's second node, where something other than a flow is read."""

    VALUE, DIVERGENCE, CURL = 1, 2, 3


class Edges(FlowSpace):
    """Flows on a graph. A point is an ordered pair of labels; the reverse pair has the other sign.

    Args:
        graph: A `Graph`, or what that takes. Its weights and directions play no part.
        triangles: Triples of labels, around which a flow has a curl. By default, every triangle.

    Examples:
        >>> Edges([[0, 1, 1], [1, 0, 1], [1, 1, 0]])
        Edges(3 edges, 1 triangles)
    """

    dimension = 0
    width = 2  # the row of `_sites`, and its sign
    noun = "edge"

    def __init__(self, graph: Any, triangles: Any = None) -> None:
        if hasattr(graph, "is_multigraph"):
            graph = Graph(graph.to_undirected(as_view=True), weight=None)
        self.graph = graph if isinstance(graph, Graph) else Graph(graph)
        ends = np.column_stack(sparse.triu(self.graph.adjacency, k=1, format="coo").coords)
        if not len(ends):
            raise ValueError(f"{self.graph!r} has no edge for a flow to run along")
        self._complex = own = Complex(len(self.graph), ends)
        own.fill(own.all_triangles() if triangles is None else self._corners(triangles))
        self.point_of_vertex = read_only(np.arange(len(ends)))
        self._starts = np.cumsum([0, len(ends), own.count, own.count])

    def _corners(self, triangles: Any) -> np.ndarray:
        columns = _columns(triangles, 3, "triangles", "three labels")
        corners = np.column_stack([self._nodes(column) for column in columns])
        signs = self._complex.find(corners, np.roll(corners, -1, axis=1))[1]
        for row in np.flatnonzero((signs == 0).any(axis=1))[:1]:
            raise ValueError(
                f"triangles[{row}] is {self.graph.labels_at(corners[row]).tolist()}, which has a "
                "side that is no edge of the graph"
            )
        return corners[np.sort(np.unique(np.sort(corners), axis=0, return_index=True)[1])]

    def _nodes(self, labels: Any, encoded: bool = False) -> np.ndarray:
        if labels.dtype.kind == "O":
            labels = list(labels)
        return self.graph.vertex_numbers(labels, encoded) if len(labels) else np.empty(0, np.int64)

    def __repr__(self) -> str:
        return f"Edges({len(self):,} edges, {len(self._complex.triangles):,} triangles)"

    def arguments(self) -> dict[str, Any]:
        return {"graph": self.graph, "triangles": self.triangles}

    @property
    def pairs(self) -> np.ndarray:
        """The labels `(m, 2)` of each edge, in the order and direction of whole-space arrays."""
        return self.graph.labels_at(self._complex.ends)

    @property
    def triangles(self) -> np.ndarray:
        """The labels `(t, 3)` of each triangle, in the order in which its curl is summed."""
        return self.graph.labels_at(self._complex.triangles)

    def values(self, nodes: Any = None) -> np.ndarray:
        """Points that read the potential at these nodes, or at all; for `part="potential"`."""
        return self._at_nodes(nodes, Reading.VALUE)

    def divergence(self, nodes: Any = None) -> np.ndarray:
        """Points that read the net outflow from these nodes, or from all."""
        return self._at_nodes(nodes, Reading.DIVERGENCE)

    def curl(self, rows: Any = None) -> np.ndarray:
        """Points that read the sum of the flow around these rows of `triangles`, or around all."""
        every = np.arange(len(self._complex.triangles))
        return _marked(every if rows is None else self._triangle_rows(rows, "rows"), Reading.CURL)

    def _triangle_rows(self, rows: Any, name: str) -> np.ndarray:
        if (array := plain_array(rows, name)).ndim > 1:
            raise ValueError(f"{name} must list row numbers of edges.triangles, shaped (n,)")
        return indices(array.ravel(), len(self._complex.triangles), name, "triangle")

    def _at_nodes(self, nodes: Any, reading: Reading) -> np.ndarray:
        numbers = np.arange(len(self.graph)) if nodes is None else self.graph.vertex_numbers(nodes)
        return _marked(self.graph.labels_at(numbers), reading)

    def locate(self, x: Any, encoded: bool = False) -> np.ndarray:
        first, second = _columns(x, 2, "x", "an ordered pair of labels")
        kinds = np.zeros(len(first), np.int64)
        if second.dtype == object:
            kinds[:] = [own.value if isinstance(own, Reading) else 0 for own in second]
        sites, signs = self._starts[kinds], np.ones(len(kinds))
        is_pair, is_curl = kinds == 0, kinds == Reading.CURL.value
        ends = (self._nodes(column[is_pair], encoded) for column in (first, second))
        sites[is_pair], signs[is_pair] = self._complex.find(*ends)
        for row in np.flatnonzero(signs == 0)[:1]:
            raise ValueError(
                f"x[{row}] is ({first[row]}, {second[row]}), which is no edge of {self.graph!r}"
            )
        sites[is_curl] += self._triangle_rows(first[is_curl], "the curls of x")
        sites[~is_pair & ~is_curl] += self._nodes(first[~is_pair & ~is_curl])
        return np.column_stack([sites, signs])

    def as_given(self, points: np.ndarray) -> np.ndarray:
        sites = points[:, 0].astype(np.int64)
        kinds = np.searchsorted(self._starts, sites, side="right") - 1
        ends = self._complex.ends[np.where(kinds, 0, sites)]
        pairs = self.graph.labels_at(np.where(points[:, 1:] < 0, ends[:, ::-1], ends))
        for reading in (own for own in Reading if own.value in kinds):
            pairs, rows = pairs.astype(object), kinds == reading.value
            own = sites[rows] - self._starts[reading.value]
            labels = own if reading is Reading.CURL else self.graph.labels_at(own)
            pairs[rows] = _marked(labels, reading)
        return pairs

    def vertex_numbers(self, x: Any, encoded: bool = False) -> np.ndarray:
        sites, signs = self.locate(x, encoded).T
        for row in np.flatnonzero((signs < 0) | (sites >= len(self)))[:1]:
            raise ValueError(
                f"entry {row} is not among edges.pairs in their own direction; key it as it is "
                "there, where a covariate of a flow has the other sign, or give the pairs apart "
                "and all else in their order, as in fit(x, y, covariates=table)"
            )
        return sites.astype(np.int64)

    _label_numbers = vertex_numbers  # type: ignore[assignment]

    def flows(self, values: Any, signed: bool = True) -> np.ndarray:
        """A whole-space array, from one or from flows keyed by pairs in either direction.

        What is not `signed`, such as a variance, is the same in both directions.
        """
        if (keyed := labelled(values)) is None:
            return self.align(values)
        sites, signs = self.locate(keyed[0]).T
        where = self.vertex_numbers(self.as_given(self.vertex_points(sites)))
        whole = align(values, len(self), lambda _: where)
        whole[where[signs < 0]] *= -1 if signed else 1
        return whole

    def vertex_points(self, vertices: np.ndarray) -> np.ndarray:
        return np.column_stack([vertices, np.ones(len(vertices))])

    @property
    def vertex_labels(self) -> list:
        return list(map(tuple, self.pairs.tolist()))

    @property
    def point_headings(self) -> tuple[tuple[str, ...], ...]:
        return (("source", "target"),)

    def point_columns(self, x: Any = None) -> dict[str, Any]:
        sources, targets = (self.pairs if x is None else self.as_given(self.locate(x))).T
        if targets.dtype == object:
            targets = [own.name.lower() if isinstance(own, Reading) else own for own in targets]
        return {"source": sources, "target": targets}

    def geometry(self) -> Cells:
        raise ValueError(f"{self!r} holds flows, which have a direction; use gk.plot.flow")

    @cached_property
    def extent(self) -> float:
        return self._complex.on_nodes.extent

    @cached_property
    def spacing(self) -> float:
        return self._complex.on_nodes.spacing

    def assemble(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The Hodge Laplacian."""
        down, up = self._complex.difference, self._complex.circulation
        return sparse.csr_array(down @ down.T + up.T @ up), np.ones(len(self))

    @cached_property
    def _sites(self) -> sparse.csr_array:
        """From a flow to itself, to nothing for each node's value, its divergence and its curl."""
        own = self._complex
        nothing = sparse.csr_array((own.count, len(self)))
        blocks = sparse.eye_array(len(self)), nothing, -own.difference.T, own.circulation
        return sparse.vstack(blocks, format="csr")

    def interpolation(self, points: np.ndarray) -> sparse.csr_array:
        rows = self._sites[points[:, 0].astype(np.int64)]
        return sparse.csr_array(sparse.diags_array(points[:, 1], shape=(len(points),) * 2) @ rows)

    def level(self, points: np.ndarray) -> np.ndarray:
        return (points[:, 0] >= self._starts[1]) & (points[:, 0] < self._starts[2])

    def _differences(self, points: np.ndarray) -> sparse.csr_array:
        rows = np.flatnonzero(self.level(points))
        entries = np.ones(len(rows)), (rows, points[rows, 0].astype(np.int64) - len(self))
        values = sparse.csr_array(entries, shape=(len(points), len(self.graph)))
        return self.interpolation(points) @ self._complex.difference + values

    def _rotations(self, points: np.ndarray) -> sparse.csr_array:
        return self.interpolation(points) @ self._complex.circulation.T

    @cached_property
    def potentials(self) -> dict[str, Potential]:
        own = self._complex
        found = {
            "gradient": Potential(own.on_nodes, self._differences, len(self)),
            "potential": Potential(own.on_nodes, self._differences, None),
        }
        if len(own.triangles):
            found["curl"] = Potential(own.on_triangles, self._rotations, len(self))
        return found

    @cached_property
    def harmonic_basis(self) -> np.ndarray | None:
        count = self.harmonic_dimension
        if len(self) > _SMALL_COMPLEX and count > min(_MOST_HARMONICS, _MOST_ENTRIES / len(self)):
            return None
        return self._complex.harmonic_flows() * (len(self) / count) ** 0.5

    def harmonic_reader(self, points: np.ndarray) -> sparse.csr_array:
        rows = np.flatnonzero(points[:, 0] < len(self))
        entries = points[rows, 1], (rows, points[rows, 0].astype(np.int64))
        return sparse.csr_array(entries, shape=(len(points), len(self)))


def _marked(labels: np.ndarray, reading: Reading) -> np.ndarray:
    points = np.full((len(labels), 2), reading, object)
    points[:, 0] = labels
    return points


def _columns(table: Any, width: int, name: str, what: str) -> list[np.ndarray]:
    """The columns of rows of labels, which may themselves be tuples."""
    if hasattr(table, "keys") and width == 2 and {"source", "target"} <= set(table.keys()):
        table = list(zip(table["source"], table["target"], strict=True))
    elif is_pandas(table) and table.ndim == 2 and table.shape[1] == width:
        return [table.iloc[:, column].to_numpy() for column in range(width)]
    if hasattr(table, "__array__") and np.ndim(table) == 2:
        if (array := plain_array(table, name)).shape[1] == width:
            return list(array.T)
    elif np.iterable(table):
        rows = list(table)
        if all(hasattr(r, "__len__") and not isinstance(r, str) and len(r) == width for r in rows):
            return [np.fromiter((row[at] for row in rows), object) for at in range(width)]
    raise ValueError(f"{name} must have {what} in each row, shaped (n, {width})")
