"""From a file and options to a space."""

from argparse import Namespace
from collections.abc import Iterable

from geokern.cli.tables import node_positions
from geokern.io import kind_of
from geokern.spaces import DiscreteSpace, Graph, Mesh, PointCloud

_KINDS = {
    "mesh": ("a mesh", ("no_weld", "max_distance")),
    "graph": ("a graph", ("normalized", "weight", "unweighted", "positions")),
    "points": ("a point cloud", ("neighbors",)),
}
SPACE_OPTIONS = tuple(name for _, names in _KINDS.values() for name in names)


def load_space(path: str, options: Namespace) -> DiscreteSpace:
    kind = options.kind or kind_of(path)
    noun, own = _KINDS[kind]
    refuse_options(options, [n for n in SPACE_OPTIONS if n not in own], f"{path} is {noun}")
    if kind == "mesh":
        return Mesh.load(path, not options.no_weld, options.max_distance)
    if kind == "points":
        return PointCloud.load(path, **given(options, own))
    weight = {"weight": None} if options.unweighted else given(options, ["weight"])
    graph = Graph.load(path, bool(options.normalized), **weight)
    if table := getattr(options, "positions", None):
        positions = node_positions(table, graph)
        return Graph(graph.adjacency, graph.normalized, positions=positions, nodes=graph.nodes)
    return graph


def given(options: Namespace, names: Iterable[str]) -> dict:
    """Those of the named options that the user gave."""
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def refuse_options(options: Namespace, names: Iterable[str], reason: str) -> None:
    """An option that would have no effect is a misunderstanding, so it is never ignored."""
    for name in given(options, names):
        raise ValueError(f"--{name.replace('_', '-')} does not apply: {reason}; leave it out")
