"""Classes on a graph and on surfaces: fit, then the probabilities at the test points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import geokern as gk
from benchmarks.harness import clock
from benchmarks.jobs.inputs import cortex, data_file
from benchmarks.peers import geometric


class Labels(NamedTuple):
    """The labels count from 0. `truth` has those of the `unseen` points."""

    space: gk.Graph | gk.Mesh
    seen: np.ndarray
    y: np.ndarray
    unseen: np.ndarray
    truth: np.ndarray


def cora() -> Labels:
    nodes = pd.read_csv(data_file("graphs/cora_nodes.csv"))
    seen, unseen = (np.flatnonzero(nodes["split"] == name) for name in ("train", "test"))
    y = np.unique(nodes["label"], return_inverse=True)[1]
    return Labels(
        gk.Graph.load(data_file("graphs/cora_edges.csv")), seen, y[seen], unseen, y[unseen]
    )


def regions(count: int) -> Labels:
    """Each vertex of fsaverage5 belongs to the nearest, along the surface, of five random ones."""
    mesh, random = gk.Mesh.load(cortex("fsaverage5", 0)[0]), np.random.default_rng(0)
    y = np.argmin([mesh.distance([centre]) for centre in random.choice(len(mesh), 5)], axis=0)
    seen, unseen = np.split(random.permutation(len(mesh)), [count])
    return Labels(mesh, seen, y[seen], unseen, y[unseen])


def atrium(count: int) -> Labels:
    """Where a stimulus induces fibrillation, in case 70PF."""
    table = pd.read_csv(data_file("meshes/LA_inducibility.csv")).sort_values("order")
    train, test = (
        table.loc[table["split"] == name, ["vertex", "70PF"]].to_numpy(int)
        for name in ("train", "test")
    )
    return Labels(gk.Mesh.load(data_file("meshes/LA_geometry.obj")), *train[:count].T, *test.T)


def _scores(probabilities: np.ndarray, truth: np.ndarray) -> dict:
    right = probabilities.argmax(axis=1) == truth
    return {
        "accuracy": right.mean(),
        "balanced": np.mean([right[truth == label].mean() for label in np.unique(truth)]),
        "confidence": probabilities.max(axis=1).mean(),
    }


def ours(labels: Callable[[], Labels]) -> dict:
    space, seen, y, unseen, truth = labels()
    with clock(figures := {}):
        gp = gk.LaplaceGP(gk.Matern(space), "categorical" if y.max() > 1 else "bernoulli")
        found = gp.fit(seen, y).predict(unseen)
    return figures | _scores(found.probabilities, truth)


def peer(labels: Callable[[], Labels]) -> dict:
    space, seen, y, unseen, truth = labels()
    if isinstance(space, gk.Mesh):
        start = geometric.first_lengthscale(space)
    else:
        space, start = space.adjacency, 3.0
    figures, probabilities = geometric.classification(space, seen, y, unseen, start)
    return figures | _scores(probabilities, truth)
