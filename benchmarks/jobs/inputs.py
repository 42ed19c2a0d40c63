"""The spaces and signals that the jobs run on, and their clock."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import geokern as gk
from tests.shapes import grid_graph, loop_subdivide

CORTICES = {
    "fsaverage5": ("fsaverage5_pial_left.ply", "fsaverage5_left_signals.csv"),
    "S1": ("S1_pial_lh.ply", "S1_thickness.csv"),
}


def data_file(name: str) -> Path:
    return Path(os.environ["GEOKERN_TEST_DATA"]) / name


@contextmanager
def clock(figures: dict) -> Iterator[None]:
    """Time a block into `figures["seconds"]`, telling the harness when it starts."""
    print("started", flush=True)
    start = time.perf_counter()
    yield
    figures["seconds"] = time.perf_counter() - start


def import_everything() -> None:
    """Imports are outside the clock on both sides. Loading compiled code from its cache is not."""
    import robust_laplacian  # noqa: F401

    import geokern.linalg.approximation
    import geokern.models  # noqa: F401


def mesh_arrays(name: str, subdivisions: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A mesh file without its unused vertices, which the peers cannot take."""
    mesh = gk.Mesh.load(data_file(f"meshes/{name}"))
    used, faces = np.unique(mesh.faces, return_inverse=True)
    return loop_subdivide(mesh.vertices[used], faces.reshape(-1, 3), subdivisions)


def cortex(name: str, count: int) -> tuple[Path, np.ndarray, np.ndarray, np.ndarray]:
    """The mesh file, the thickness, and the observed and held-out vertices."""
    surface, signal = CORTICES[name]
    thickness = pd.read_csv(data_file(f"meshes/{signal}"))["thickness"].to_numpy()
    seen, unseen = np.split(np.random.default_rng(0).permutation(len(thickness)), [count])
    return data_file(f"meshes/{surface}"), thickness, seen, unseen


def adjacency(name: str) -> sparse.csr_array:
    import networkx as nx

    if name == "grid":
        return grid_graph(1000, 1000)
    if name == "scale-free":
        return nx.to_scipy_sparse_array(nx.barabasi_albert_graph(100_000, 3, seed=0), dtype=float)
    edges = gk.Graph.load(data_file(f"graphs/{name}_edges.csv")).adjacency
    upper = sparse.triu(edges, k=1, format="csr")
    return upper + upper.T
