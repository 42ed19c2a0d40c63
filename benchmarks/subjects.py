"""The small and large spaces that every operation is raced on."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, spatial
from scipy.sparse import csgraph

import geokern as gk
from geokern import io
from tests.shapes import loop_subdivide

MADE = Path(__file__).parents[1] / "out" / "benchmarks"


def data_file(name: str) -> Path:
    return Path(os.environ["GEOKERN_TEST_DATA"]) / name


def mesh_arrays(name: str, subdivisions: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A mesh file without its unused vertices, which the peers cannot take."""
    mesh = gk.Mesh.load(data_file(f"meshes/{name}"))
    used, faces = np.unique(mesh.faces, return_inverse=True)
    return loop_subdivide(mesh.vertices[used], faces.reshape(-1, 3), subdivisions)


@dataclass(frozen=True)
class Subject:
    """A file of the test data, or one that `make` writes the first time it is wanted."""

    title: str
    kind: str
    file: str
    make: Callable[[Path], None] | None = None

    @property
    def path(self) -> Path:
        if self.make is None:
            return data_file(self.file)
        if not (path := MADE / self.file).exists():
            MADE.mkdir(parents=True, exist_ok=True)
            self.make(path)
        return path

    def load(self) -> "gk.Mesh | gk.Graph | gk.PointCloud":
        return getattr(gk, self.kind).load(self.path)

    def arrays(self) -> tuple:
        """`(vertices, faces)` without unused vertices, `(adjacency,)` or `(points,)`."""
        space = self.load()
        if isinstance(space, gk.Mesh):
            used, faces = np.unique(space.faces, return_inverse=True)
            return space.vertices[used], faces.reshape(-1, 3)
        if isinstance(space, gk.Graph):
            upper = sparse.triu(space.adjacency, k=1, format="csr")
            return (upper + upper.T,)
        return (space.points.copy(),)

    def space(self) -> "gk.Mesh | gk.Graph | gk.PointCloud":
        """The space of `arrays`, in which every number from 0 is a point."""
        return getattr(gk, self.kind)(*self.arrays())

    def their_space(self) -> object:
        """The same mesh or graph in geometric_kernels."""
        from geometric_kernels import spaces

        if self.kind == "Graph":
            return spaces.Graph(sparse.csr_matrix(*self.arrays()))
        return spaces.Mesh(*self.arrays())


def _subdivided(name: str, times: int, path: Path) -> None:
    io.write_mesh(path, *mesh_arrays(name, times))


def _roads(count: int, path: Path) -> None:
    """Junctions in towns, joined by their shortest spanning tree and a fifth of the other links."""
    random = np.random.default_rng(0)
    towns = random.random((count // 400, 2))
    places = random.choice(towns, count) + random.laplace(0, 0.02, (count, 2))
    corners = spatial.Delaunay(places).simplices
    ends = np.unique(np.sort(np.vstack([corners[:, :2], corners[:, 1:], corners[:, ::2]])), axis=0)
    lengths = np.linalg.norm(places[ends[:, 0]] - places[ends[:, 1]], axis=1)
    tree = csgraph.minimum_spanning_tree(sparse.coo_array((lengths, ends.T), (count, count)))
    kept = np.vstack([np.column_stack(tree.nonzero()), ends[random.random(len(ends)) < 0.2]])
    edges = pd.DataFrame(np.unique(np.sort(kept), axis=0), columns=["source", "target"])
    edges.to_csv(path, index=False)


SMALL_SCAN = Subject("scan, 2.5k", "Mesh", "meshes/bunny.obj")
SCAN = Subject("scan with holes, 36k", "Mesh", "meshes/bun_zipper.ply")
SMALL_PART = Subject("CAD part, 1.7k", "Mesh", "meshes/featuretype.STL")
PART = Subject("CAD part, 104k", "Mesh", "part.ply", partial(_subdivided, "fandisk.obj", 2))
TERRAIN = Subject("terrain, 26k", "Mesh", "meshes/mountain.obj")
SMALL_ROADS = Subject("roads, 2.6k", "Graph", "graphs/minnesota_edges.csv")
ROADS = Subject("roads, 200k", "Graph", "roads.csv", partial(_roads, 200_000))
SMALL_SOCIAL = Subject("citations, 2.5k", "Graph", "graphs/cora_edges.csv")
SOCIAL = Subject("social network, 22k", "Graph", "graphs/musae_facebook_edges.csv")
SMALL_CLOUD = Subject("point cloud, 1k", "PointCloud", "formats/points_emptyface.ply")
CLOUD = Subject("point cloud, 100k", "PointCloud", "meshes/dragon1.xyz")

MESHES = (SMALL_SCAN, SCAN, SMALL_PART, PART, TERRAIN)
GRAPHS = (SMALL_ROADS, ROADS, SMALL_SOCIAL, SOCIAL)
CLOUDS = (SMALL_CLOUD, CLOUD)
