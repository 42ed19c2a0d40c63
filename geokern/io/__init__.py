"""Files to arrays and back. Every failure is a one-line `ValueError` that names the file."""

from geokern.io.edges import GraphData, from_networkx
from geokern.io.graphs import read_graph
from geokern.io.meshes import read_mesh, read_points

__all__ = ["GraphData", "from_networkx", "read_graph", "read_mesh", "read_points"]
