"""A network of roads, rivers or vessels, with a signal all along its edges."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from geokern import memory
from geokern.frames import is_pandas
from geokern.io.positions import diagonal, parts
from geokern.spaces.coordinates import by_axis, on_sphere, unwrapped_degrees
from geokern.spaces.discrete import Resolution
from geokern.spaces.geometry.closest_points import CellTree
from geokern.spaces.geometry.laplacians import from_weights
from geokern.spaces.labels import LabelledSpace, Labels
from geokern.spaces.numbers import (
    distance_limit,
    plain_array,
    positive_number,
    read_only,
    real_array,
    refuse,
)
from geokern.spaces.roads.chains import Chains, Pieces, find_chains
from geokern.spaces.roads.edge_names import EdgeNames
from geokern.spaces.roads.network import Network, read_network
from geokern.spaces.shapes import Curves

_PIECES_ACROSS = 700  # more would cost the sparse precision its accuracy at long lengthscales
_LEAST_PIECES = 3  # of a road of the mean length
_MOST_PIECES = 1_000_000  # up to which they are halved
_TOO_SHORT = 0.01  # of a piece: a shorter road joins its ends, as its stiffness would swamp others
_DRAWN_PIECES = 120  # across the network
_NEAR = 0.02  # of the bounding diagonal


class MetricGraph(LabelledSpace):
    """A graph whose edges are intervals. Its points are node labels, or what `at` and `snap` give.

    Lengthscales are in the lengths' unit, and distances run along the edges in both directions.
    The Laplacian has linear elements on equal pieces of each road from junction to junction, so
    a node in the middle of a road changes no result.

    Args:
        graph: A networkx graph, OSMnx's included; a table with `source`, `target` and a length; or
            a GeoDataFrame of lines. Edges may be parallel, one-way, loops or of length 0.
        length: The attribute or column of the lengths. Lines without one are measured, in metres
            if their CRS is geographic.
        positions: The nodes' coordinates for `snap` and plots, as `Graph` takes them.
        piece: The longest element. By default about a 700th of the way across the network, which
            each kernel halves as often as its lengthscale needs.

    Examples:
        >>> MetricGraph({"source": ["a", "b"], "target": ["b", "c"], "length": [2, 3]})
        MetricGraph(3 nodes, 2 edges, length 5)
    """

    dimension = 1
    default_nu = 1.5
    width = 2  # a segment and a fraction inside it, or a joint and 0

    def __init__(
        self,
        graph: Any,
        length: str | None = "length",
        positions: Any = None,
        piece: float | None = None,
    ) -> None:
        net = graph if isinstance(graph, Network) else read_network(graph, length, positions)
        self._network, self._labels = net, Labels(net.nodes)
        self._edges, count = EdgeNames(net, self._labels), len(self.nodes)
        self.positions = None if net.positions is None else read_only(net.positions[:count])
        if not (long := net.lengths > 0).any():
            raise ValueError("every edge has the length 0; give the lengths along the edges")
        joints = max(
            count, net.segments.max() + 1, 0 if net.positions is None else len(net.positions)
        )
        self._joint = parts(net.segments[~long], joints)  # those at no distance are one
        self._segments = self._joint[net.segments[long]]
        self._segment = np.where(long, long.cumsum() - 1, -1)
        self._long = np.flatnonzero(long)
        # For each joint, an end of a segment there, as 2 * segment + side.
        self._touch = np.full(self._joint.max() + 1, -1)
        self._touch[self._segments.ravel()] = np.arange(self._segments.size)
        self._chains = self._chains_between(np.zeros(0, dtype=np.int64))
        roads = len(self._chains.lengths)
        pieces = max(_PIECES_ACROSS * roads**0.5, _LEAST_PIECES * roads)
        self.piece = self.volume / pieces if piece is None else positive_number(piece, "piece")
        self._pieces, self._is_adaptive = self._cut(), piece is None
        self._halved: dict[int, MetricGraph] = {}
        on_road = self._touch[self._joint[:count]] >= 0
        rows = np.full(count, -1)
        reading = self.interpolation(self.vertex_points(np.flatnonzero(on_road)))
        rows[on_road] = reading.indices[reading.indptr[:-1]]  # between two rows, either one
        self.point_of_vertex = read_only(rows)

    def _chains_between(self, joints: np.ndarray) -> Chains:
        is_end = np.bincount(joints, minlength=len(self._touch)) > 0
        return find_chains(self._segments, self._network.lengths[self._long], is_end)

    def _cut(self) -> Pieces:
        ends, lengths = self._chains.ends, self._chains.lengths
        count = self.volume / self.piece
        memory.require(400 * count, f"cutting the edges into {count:,.0f} pieces", "raise piece")
        junction = parts(ends[lengths < _TOO_SHORT * self.piece], len(self._touch))[ends]
        distinct, rows = np.unique(junction, return_inverse=True)
        counts = np.ceil(lengths / self.piece - 1e-6).clip(1).astype(np.int64)
        return Pieces(rows.reshape(-1, 2), counts, len(distinct))

    def __repr__(self) -> str:
        edges = self._edges.count
        return f"MetricGraph({len(self):,} nodes, {edges:,} edges, length {self.volume:,.6g})"

    def arguments(self) -> dict[str, Any]:
        return self._network._asdict() | {"piece": self.piece}

    def to_record(self) -> dict[str, Any]:
        return self.arguments() | ({"adaptive": True} if self._is_adaptive else {})

    @classmethod
    def from_record(cls, fields: dict[str, Any]) -> Self:
        roads = cls(Network(*(fields[name] for name in Network._fields)), piece=fields["piece"])
        roads._is_adaptive = fields.get("adaptive", False)
        return roads

    @property
    def resolution(self) -> Resolution:
        return Resolution(self.piece, "the roads' pieces", "give piece={} to MetricGraph")

    def halvings_for(self, length: float) -> int:
        most = math.floor(math.log2(_MOST_PIECES * self.piece / self.volume))
        return max(min(math.ceil(math.log2(self.piece / length)), most), 0) * self._is_adaptive

    def halved(self, times: int) -> MetricGraph:
        if times and times not in self._halved:
            self._halved[times] = MetricGraph(self._network, piece=self.piece / 2**times)
        return self._halved.get(times, self)

    def finest_gap(self, points: np.ndarray) -> float | None:
        """The median along the roads, or that of evenly spread points if it is less."""
        if not self._is_adaptive:
            return None
        chain, fraction = np.unique(self._chains.along(*self._on_segments(points)), axis=1)
        gaps = np.diff(fraction) * self._chains.lengths[chain[1:].astype(np.int64)]
        gaps, even = gaps[np.diff(chain) == 0], self.volume / max(len(chain), 1)
        return min(float(np.median(gaps)), even) if len(gaps) else even

    @cached_property
    def volume(self) -> float:
        return float(self._network.lengths.sum())

    @cached_property
    def extent(self) -> float:
        """The length of a road, times as many as there are across a flat network of them."""
        return self.volume / len(self._chains.lengths) ** 0.5

    @cached_property
    def mode_count(self) -> int:
        return self._pieces.size

    @cached_property
    def first_vertex(self) -> np.ndarray:
        """For each row of the Laplacian, the node that is the fewest pieces away."""
        used = np.flatnonzero(self.point_of_vertex >= 0)
        rows, first = np.unique(self.point_of_vertex[used], return_index=True)
        links = abs(self._laplacian[0])
        nearest = csgraph.dijkstra(
            links, indices=rows, unweighted=True, min_only=True, return_predecessors=True
        )[2]
        return read_only(used[first[np.searchsorted(rows, nearest)]])

    def assemble(self) -> tuple[sparse.csr_array, np.ndarray]:
        line, pairs = self._pieces.line, self._pieces.pairs
        lengths = (self._chains.lengths / np.bincount(line))[line]
        apart = pairs[:, 0] != pairs[:, 1]
        entries = 1 / lengths[apart], tuple(pairs[apart].T)
        weights = sparse.csr_array(entries, shape=(self.mode_count,) * 2)
        return from_weights(weights + weights.T), np.bincount(pairs.ravel(), lengths.repeat(2) / 2)

    def cells(self) -> np.ndarray:
        return self._pieces.pairs

    def at(self, edges: Any, fractions: Any) -> np.ndarray:
        """Points along edges, as rows `(n, 2)` of an edge's number and a fraction of its length.

        Args:
            edges: Row numbers of the table. For a networkx graph, pairs `(u, v)` in either order,
                with a key `(u, v, key)` where edges are parallel; or places in `graph.edges`.
            fractions: How far along each, from 0 at its source or `u` to 1. One number serves all.
        """
        share = np.atleast_1d(real_array(fractions, "fractions"))
        refuse((share < 0) | (share > 1), share, "fractions", "give a fraction from 0 to 1")
        numbers, backwards = self._edges.numbers(edges)
        if share.ndim > 1 or (len(share) != len(numbers) and 1 not in (len(share), len(numbers))):
            raise ValueError(f"fractions has shape {share.shape}; give one for each of the edges")
        if is_pandas(edges) and is_pandas(fractions) and not edges.index.equals(fractions.index):
            raise ValueError("edges and fractions have different indexes; take both from one table")
        return np.column_stack(np.broadcast_arrays(numbers, np.where(backwards, 1 - share, share)))

    def snap(self, xy: Any, max_distance: float | None = None) -> np.ndarray:
        """The closest points of the edges to coordinates `(n, 2)`, in the form that `at` gives.

        Coordinates are in the frame of the network's own, so longitude and latitude for OSMnx. One
        is refused beyond `max_distance`, which is in that frame's unit too: by default 2% of the
        bounding diagonal or two typical segments, whichever is more.
        """
        net = self._network
        if net.positions is None:
            raise ValueError(f"{self!r} has no coordinates; make it with positions=")
        width = net.positions.shape[1]
        given = np.atleast_2d(real_array(by_axis(xy, [width], net.geographic), "xy"))
        if given.shape[1:] != (width,):
            raise ValueError(f"xy has shape {given.shape}; give coordinates shaped (n, {width})")
        tree, usual = self._tree
        limit = usual if (chosen := distance_limit(max_distance)) is None else chosen
        segment, weights, distance = tree.closest(self._in_space(given, "xy"))
        if (far := distance > limit + 1e-9 * usual).any():
            raise ValueError(
                f"xy[{far.argmax()}] = {given[far.argmax()].tolist()} is {distance[far][0]:.4g} "
                f"from the edges, more than max_distance = {limit:.4g} ({far.sum():,} of "
                f"{len(far):,} are too far); give the network's frame, or a larger max_distance"
            )
        return self._on_edges(self._long[segment], 1 - weights[:, 0])

    def _in_space(self, coordinates: np.ndarray, name: str) -> np.ndarray:
        if self._network.geographic:
            return np.degrees(on_sphere(coordinates[:, :2], name))
        return np.pad(coordinates, ((0, 0), (0, 3 - coordinates.shape[1])))

    @cached_property
    def _tree(self) -> tuple[CellTree, float]:
        """The segments as flat triangles, and the usual limit of `snap`."""
        points = self._in_space(self._network.positions, "positions")  # type: ignore[arg-type]
        if not diagonal(points):
            raise ValueError(f"{self!r} has all its nodes at one position; give their coordinates")
        ends = self._network.segments[self._long]
        typical = np.median(np.linalg.norm(points[ends[:, 0]] - points[ends[:, 1]], axis=1))
        return CellTree(points, ends[:, [0, 1, 1]]), max(_NEAR * diagonal(points), 2 * typical)

    @cached_property
    def _walk(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each step, its segment, its edge, and the fractions `(k, 2)` of that at its ends."""
        net = self._network
        segment, sizes = np.where(net.steps < 0, ~net.steps, net.steps), np.diff(net.starts)
        edge, lengths = np.arange(len(sizes)).repeat(sizes), net.lengths[segment]
        lengths = np.where(np.bincount(edge, lengths)[edge] > 0, lengths, 1.0)
        total = (lengths / np.bincount(edge, lengths)[edge]).cumsum()
        stop = (total - np.append(0, total)[net.starts[edge]]).clip(0, 1)
        stop[net.starts[1:] - 1] = 1
        start = np.append(0, stop[:-1])
        start[net.starts[:-1]] = 0
        return segment, edge, np.column_stack([start, stop])

    def _on_edges(self, segments: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Places on segments as users' points."""
        segment, edge, span = self._walk
        step = np.unique(segment, return_index=True)[1][segments]
        share = np.where(self._network.steps[step] < 0, 1 - fractions, fractions)
        along = span[step, 0] * (1 - share) + span[step, 1] * share
        return np.column_stack([edge[step], along.clip(0, 1)])

    def _along_edges(self, x: Any) -> np.ndarray | None:
        """`x` as checked rows of edge and fraction, or None if it holds labels."""
        if hasattr(x, "keys") and {"edge", "fraction"} <= set(x.keys()):
            return self.at(x["edge"], x["fraction"])
        rows = x if hasattr(x, "__array__") or not isinstance(x, list | tuple) or not x else x[0]
        is_float = "float" in str(getattr(rows, "dtype", ""))
        if self._has_tuples and not is_float:
            return None
        array = plain_array(x, "x")
        if array.shape[1:] != (2,):
            return None
        array = real_array(array, "x")
        self._edges.checked(array[:, 0], "x")
        remedy = "give a fraction from 0 to 1; for coordinates, give graph.snap(xy)"
        refuse(((array < 0) | (array > 1)) & [False, True], array, "x", remedy)
        return array

    @cached_property
    def _has_tuples(self) -> bool:
        return any(isinstance(node, tuple) for node in self.nodes)

    def locate(self, x: Any, encoded: bool = False) -> np.ndarray:
        if (given := self._along_edges(x)) is None:
            nodes = self.vertex_numbers(x, encoded)
            for node in nodes[self.point_of_vertex[nodes] < 0][:1]:
                raise ValueError(f"x has {self.nodes[node]!r}, a node on no edge; leave it out")
            return self.vertex_points(nodes)
        net, (segments, edge, span) = self._network, self._walk
        number, fraction = given.T
        step = np.searchsorted(2 * edge + span[:, 0], 2 * number + fraction, side="right") - 1
        (start, stop), segment = span[step].T, segments[step]
        share = ((fraction - start) / np.where(stop > start, stop - start, 1)).clip(0, 1)
        share = np.where(net.steps[step] < 0, 1 - share, share) * (net.lengths[segment] > 0)
        joint = self._joint[net.segments[segment, (share == 1).astype(np.int64)]]
        inside = (share > 0) & (share < 1)
        refuse(self._touch[joint] < 0, number, "x", "that edge has no length and joins no other")
        return np.column_stack([np.where(inside, self._segment[segment], joint), share * inside])

    def vertex_points(self, vertices: np.ndarray) -> np.ndarray:
        return np.column_stack([self._joint[vertices], np.zeros(len(vertices))])

    def _on_segments(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        segment, fraction = points[:, 0].astype(np.int64), points[:, 1].copy()
        at_joint = fraction == 0
        segment[at_joint], fraction[at_joint] = np.divmod(self._touch[segment[at_joint]], 2)
        return segment, fraction

    def interpolation(self, points: np.ndarray) -> sparse.csr_array:
        return self._pieces.reading(*self._chains.along(*self._on_segments(points)))

    def as_given(self, points: np.ndarray) -> np.ndarray:
        segment, fraction = self._on_segments(points)
        return self._on_edges(self._long[segment], fraction)

    @property
    def point_headings(self) -> tuple[tuple[str, ...], ...]:
        return ("node",), ("edge", "fraction")

    def point_columns(self, x: Any = None) -> dict[str, Any]:
        if x is None or (given := self._along_edges(x)) is None:
            return super().point_columns(x)
        return {"edge": given[:, 0].astype(np.int64), "fraction": given[:, 1].copy()}

    def _from_nodes(self, segment: np.ndarray, fraction: np.ndarray) -> sparse.csr_array:
        """The matrix from a value per node to places on segments, linear from node to node."""
        joints = self._joint[: len(self)]
        chains = self._chains_between(joints)
        between = Pieces(chains.ends, np.ones(len(chains.ends), np.int64), len(self._touch))
        entries = 1 / np.bincount(joints)[joints], (joints, np.arange(len(self)))
        mean = sparse.csr_array(entries, shape=(len(self._touch), len(self)))
        return between.reading(*chains.along(segment, fraction)) @ mean

    def _on_rows(self, values: np.ndarray) -> np.ndarray:
        places = self._chains.on_segments(*self._pieces.places())
        return self._from_nodes(*places) @ np.nan_to_num(self.spread(values))

    def geometry(self) -> Curves:
        net = self._network
        counts = np.ceil(net.lengths[self._long] * _DRAWN_PIECES / self.extent).astype(np.int64)
        drawn, ends = np.unique(self._segments, return_inverse=True)
        pieces = Pieces(ends.reshape(-1, 2), counts, len(drawn))
        segment, fraction = pieces.places()
        positions = None
        if net.positions is not None:
            places = net.positions
            if net.geographic:
                places, stretch = unwrapped_degrees(on_sphere(places[:, :2], "positions"))
                places = places / [stretch, 1]
            tail, head = places[net.segments[self._long[segment]].T]
            positions = tail + (head - tail) * fraction[:, None]
        return Curves(
            self._on_edges(self._long[segment], fraction),
            positions,
            pieces.pairs,
            self._from_nodes(segment, fraction),
            lambda points: pieces.reading(*self._on_segments(points)),
        )
