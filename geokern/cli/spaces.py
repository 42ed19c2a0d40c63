"""From a file and options to a space."""

from argparse import Namespace
from functools import partial

from geokern.cli.lookalikes import lookalikes
from geokern.cli.messages import counted, naming, note
from geokern.cli.options import given, refuse_options
from geokern.cli.tables import node_positions
from geokern.io import GraphData, kind_of, read_graph
from geokern.spaces import DiscreteSpace, Graph, Mesh, PointCloud

_KINDS = {
    "mesh": ("a mesh", ("no_weld", "max_distance")),
    "graph": ("a graph", ("normalized", "weight", "unweighted", "positions")),
    "points": ("a point cloud", ("neighbors",)),
}
SPACE_OPTIONS = tuple(name for _, names in _KINDS.values() for name in names)


def space_kind(path: str, options: Namespace) -> str:
    """The kind of space in a file, once the options for other kinds are refused."""
    kind = options.kind or kind_of(path)
    noun, own = _KINDS[kind]
    refuse_options(options, [n for n in SPACE_OPTIONS if n not in own], f"{path} is {noun}")
    return kind


def load_space(path: str, options: Namespace) -> DiscreteSpace:
    kind = space_kind(path, options)
    with naming(path):
        if kind == "mesh":
            return Mesh.load(path, not options.no_weld, options.max_distance)
        if kind == "points":
            return PointCloud.load(path, **given(options, ["neighbors"]))
        data = read_edges(path, options)
        build = partial(Graph, data.adjacency, bool(options.normalized), nodes=data.nodes)
        graph = build(positions=data.positions)
    if pairs := lookalikes(graph.nodes):
        note(f"{path}: {pairs[0]} are separate nodes ({counted(len(pairs), 'such pair')})")
    if (table := getattr(options, "positions", None)) is None:
        return graph
    with naming(table):
        return build(positions=node_positions(table, graph))


def read_edges(path: str, options: Namespace) -> GraphData:
    return read_graph(
        path, **({"weight": None} if options.unweighted else given(options, ["weight"]))
    )
