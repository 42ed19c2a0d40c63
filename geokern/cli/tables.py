"""From the places in a table to the points of a space."""

from collections import Counter
from typing import Any

import numpy as np

from geokern.cli.lookalikes import appearance
from geokern.cli.messages import naming
from geokern.io import Locations, Observations, read_locations, read_observations
from geokern.spaces import DiscreteSpace, Euclidean, Graph, Mesh, Space

_COLUMNS = {"vertex": "a 'vertex' column", "node": "node labels", "position": "x, y, z positions"}


def points_in(path: str, table: Locations | Observations, space: Space | None) -> Any:
    """The table's places as points that `space` has accepted."""
    with naming(path):
        points = _points(table, space)
        assert space is not None
        space.locate(points)
    return points


def points_at(path: str | None, space: Space | None) -> Any:
    """The points that `--at` lists, or None for the whole space."""
    if path is not None:
        return points_in(path, read_locations(path), space)
    if not isinstance(space, DiscreteSpace):
        raise ValueError("--at is needed: the model is not on a single mesh, graph or point cloud")
    return None


def node_positions(path: str, graph: Graph) -> dict[Any, tuple[float, float]]:
    """The columns x and y by node."""
    tables = (read_observations(path, name) for name in "xy")
    x, y = (dict(zip(points_in(path, t, graph), t.values, strict=True)) for t in tables)
    return {node: (x[node], y[node]) for node in x if node in y}


def _points(table: Locations | Observations, space: Space | None) -> Any:
    if isinstance(space, Graph):
        # A 'vertex' column is read as numbers, which would turn the label 007 into 7.
        numbered = table.key == "vertex" and all(type(node) is int for node in space.nodes)
        if table.key == "node" or numbered:
            return _nodes(list(map(str, table.points)), space)
        wanted = "labels in a column named 'node'"
    elif isinstance(space, DiscreteSpace):
        if table.key == "vertex" or (table.key == "position" and isinstance(space, Mesh)):
            return np.asarray(table.points)
        wanted = "numbers from 0 in a column named 'vertex'"
        wanted += ", or only x, y, z" if isinstance(space, Mesh) else ""
    elif isinstance(space, Euclidean) and space.dim == 3:
        if table.key == "position":
            return table.points
        wanted = "only x, y, z"
    else:
        raise ValueError("cannot give the points of this model; use gk.load in Python")
    raise ValueError(f"has {_COLUMNS[table.key]}, but {space!r} needs {wanted}")


def _nodes(labels: list[str], graph: Graph) -> list:
    """The nodes that are written exactly as `labels`."""
    node_of = {str(node): node for node in graph.nodes}
    if len(node_of) < len(graph):
        twice = Counter(map(str, graph.nodes)).most_common(1)[0][0]
        raise ValueError(f"cannot tell apart the graph's nodes written {twice!r}; rename one")
    if unknown := [label for label in labels if label not in node_of]:
        raise ValueError(
            f"the graph has no node {unknown[0]!r} ({len(unknown):,} of {len(labels):,} rows name "
            f"no node); write labels exactly as the graph does{_hint(unknown[0], list(node_of))}"
        )
    return [node_of[label] for label in labels]


def _hint(label: str, known: list[str]) -> str:
    for other in known:
        if appearance(other) == appearance(label):
            return f": {other!a}, not {label!a}"
    return f", such as {', '.join(map(repr, known[:3]))}"
