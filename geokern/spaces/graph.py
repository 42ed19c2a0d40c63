"""Weighted undirected graphs."""

from os import PathLike
from typing import Any, Self

import numpy as np
from scipy import sparse

from geokern.frames import is_pandas
from geokern.io import from_libpysal, from_networkx, read_graph
from geokern.spaces.adjacency import square_matrix, symmetric_weights
from geokern.spaces.coordinates import axis_columns
from geokern.spaces.geometry.laplacians import from_weights
from geokern.spaces.labels import LabelledSpace, Labels
from geokern.spaces.numbers import labelled, read_only, real_array
from geokern.spaces.shapes import Cells


class Graph(LabelledSpace):
    """An undirected graph whose weights are affinities. Its points are node labels.

    Args:
        data: A dense, SciPy or torch adjacency matrix, a networkx graph, or libpysal's weights
            or graph. Self-loops are ignored.
        normalized: Use the Laplacian `I - D^-½ A D^-½` in place of `D - A`.
        weight: The edge attribute of a networkx graph that holds the weights.
        positions: Where plots draw the nodes, in 2D or 3D: a dict or DataFrame keyed by label
            (its index, or a column `node` or `id`), or an array in the order of the adjacency's
            rows (of `.nodes` for a networkx graph).
        nodes: The labels of the adjacency's rows; by default `0..n-1`, or a DataFrame's own.

    Examples:
        >>> Graph([[0, 2], [2, 0]], nodes=["quay", "mill"]).encode(["mill"])
        array([1])
    """

    dimension = 0
    default_nu = 2.0

    def __init__(
        self,
        data: Any,
        normalized: bool = False,
        weight: str | None = "weight",
        positions: Any = None,
        nodes: Any = None,
    ):
        matrix, nodes, own_positions = _unpack(data, weight, nodes)
        self._labels = Labels(nodes)
        self.normalized = bool(normalized)
        self.point_of_vertex = read_only(np.arange(len(self.nodes)))
        if (np.diff(order := self._labels.order) < 0).any():
            matrix = matrix[order][:, order].sorted_indices()
        self._adjacency = symmetric_weights(matrix, self.nodes)
        positions = own_positions if positions is None else positions
        self.positions = None if positions is None else node_positions(positions, self._labels)

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        normalized: bool = False,
        weight: str | None = "weight",
        positions: Any = None,
    ) -> Self:
        """Read a graph file, with the weights in the column or attribute `weight`."""
        data = read_graph(path, weight)
        positions = data.positions if positions is None else positions
        return cls(data.adjacency, normalized, positions=positions, nodes=data.nodes)

    def __repr__(self) -> str:
        note = ", normalized" if self.normalized else ""
        return f"Graph({len(self):,} nodes, {self._adjacency.nnz // 2:,} edges{note})"

    @property
    def adjacency(self) -> sparse.csr_array:
        """A copy of the symmetric weights, in the order of `.nodes`."""
        return self._adjacency.copy()

    def arguments(self) -> dict[str, Any]:
        own = {"nodes": self._labels.compact(), "positions": self.positions}
        return own | {"normalized": self.normalized, "data": self.adjacency}

    def to_record(self) -> dict[str, Any]:
        fields = self.arguments()
        if "data" not in fields:  # a subclass with a constructor of its own
            return super().to_record()
        edges = sparse.triu(fields.pop("data"), format="coo")
        return fields | {"sources": edges.row, "targets": edges.col, "weights": edges.data}

    @classmethod
    def from_record(cls, fields: dict[str, Any]) -> Self:
        if "point_of_vertex" in fields:
            return super().from_record(fields)
        rest = dict(fields)
        entries = rest.pop("weights"), (rest.pop("sources"), rest.pop("targets"))
        upper = sparse.csr_array(entries, shape=(len(rest["nodes"]),) * 2)
        return cls(upper + upper.T, **rest)

    def geometry(self) -> Cells:
        edges = sparse.triu(self._adjacency, format="coo")
        return Cells(self.positions, np.column_stack(edges.coords))

    def null_vector(self) -> np.ndarray:
        if not self.normalized:
            return np.ones(len(self))
        degree = self._adjacency.sum(axis=1)
        return np.sqrt(np.where(degree > 0, degree, 1.0))

    def assemble(self) -> tuple[sparse.csr_array, np.ndarray]:
        stiffness = from_weights(self._adjacency)
        if self.normalized:
            root = self.null_vector()
            stiffness.data /= np.repeat(root, np.diff(stiffness.indptr)) * root[stiffness.indices]
        return stiffness, np.ones(len(self))


def _unpack(data: Any, weight: str | None, nodes: Any) -> tuple[sparse.csr_array, Any, Any]:
    """The matrix, its rows' labels, and the positions that `data` brings along."""
    positions = None
    if isinstance(data, str | PathLike):
        raise ValueError(f"data is the path {str(data)!r}; read a file with Graph.load(path)")
    is_networkx = hasattr(data, "is_multigraph")
    if is_networkx or hasattr(data, "id_order") or hasattr(data, "unique_ids"):
        library = "networkx" if is_networkx else "libpysal"
        if nodes is not None:
            raise ValueError(f"nodes is given for a {library} graph, which has its own; omit it")
        graph = (from_networkx if is_networkx else from_libpysal)(data, weight)
        data, nodes, positions = graph.adjacency, graph.nodes, graph.positions
    elif weight not in ("weight", None):
        raise ValueError(f"weight={weight!r} names nothing in a matrix; leave it out")
    elif is_pandas(data) and data.shape == (len(data), len(data)):
        data, nodes = _labelled_matrix(data, nodes)
    matrix = square_matrix(data)
    count = matrix.shape[0]
    if nodes is not None and len(nodes) != count:
        raise ValueError(f"nodes has {len(nodes)} labels for {count} rows; give one for each row")
    return matrix, range(count) if nodes is None else nodes, positions


def _labelled_matrix(frame: Any, nodes: Any) -> tuple[Any, Any]:
    """A square DataFrame with its columns in the order of its rows, and the rows' labels."""
    # A CSV file's header is read as text, even where its index is read as numbers.
    for spell in (lambda label: label, str):
        rows, columns = list(map(spell, frame.index)), list(map(spell, frame.columns))
        if set(rows) == set(columns):
            place = {label: at for at, label in enumerate(columns)}
            frame = frame.iloc[:, [place[label] for label in rows]]
            return frame, frame.index if nodes is None else nodes
    if nodes is not None:
        return frame, nodes
    named = [axis for axis in frame.axes if list(axis) != list(range(len(frame)))]
    if len(named) > 1:
        raise ValueError(
            f"data has the rows {rows[:3]} and the columns {columns[:3]}, which are not the same "
            "labels; label both by node, or give nodes"
        )
    return frame, named[0]


def _by_node(frame: Any) -> Any:
    """A table of nodes as its coordinates, indexed by its column of labels if it has one."""
    column = {str(name).lower(): name for name in frame.columns}
    if key := column.get("node", column.get("id")):
        frame = frame.set_index(key)
    return frame[axes] if (axes := axis_columns(frame, [2, 3])) else frame


def node_positions(positions: Any, labels: Labels) -> np.ndarray:
    """Users' positions as a row for each node."""
    if hasattr(positions, "set_index"):
        positions = _by_node(positions)
    keyed = labelled(positions)
    if keyed is None:
        array, rows = real_array(positions, "positions"), labels.order
    else:
        row_of = {label: row for row, label in enumerate(keyed[0])}
        absent = [node for node in labels.nodes if node not in row_of]
        if absent:
            raise ValueError(f"positions lacks the node {absent[0]!r}; give one for every node")
        array = real_array(keyed[1], "positions")
        rows = np.array([row_of[node] for node in labels.nodes])
    if array.shape[1:] not in ((2,), (3,)) or (keyed is None and len(array) != len(rows)):
        raise ValueError(
            f"positions has shape {array.shape}; give x, y or x, y, z for each of {len(rows)} nodes"
        )
    return read_only(array[rows])
