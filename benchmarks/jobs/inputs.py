"""The cortices and graphs that the whole jobs run on."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import geokern as gk
from benchmarks.subjects import data_file
from tests.shapes import grid_graph

CORTICES = {
    "fsaverage5": ("fsaverage5_pial_left.ply", "fsaverage5_left_signals.csv"),
    "S1": ("S1_pial_lh.ply", "S1_thickness.csv"),
}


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
