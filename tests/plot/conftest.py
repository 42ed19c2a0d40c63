from pathlib import Path

import numpy as np
import pytest

import geokern as gk


@pytest.fixture(scope="session")
def data():
    return Path(__file__).parents[2] / "data"


@pytest.fixture(scope="session")
def sheet():
    """A bent 3 × 1 sheet whose vertex 0 is in no face, and far away."""
    x, y = np.meshgrid(np.linspace(0, 3, 10), np.linspace(0, 1, 6), indexing="ij")
    vertices = np.column_stack([x.ravel(), y.ravel(), 0.4 * np.sin(x.ravel())])
    corner = np.arange(1, 61).reshape(10, 6)[:-1, :-1].reshape(-1, 1)
    faces = np.vstack([corner + np.array([0, 6, 7]), corner + np.array([0, 7, 1])])
    return gk.Mesh(np.vstack([[500, 0, 0], vertices]), faces)


@pytest.fixture(scope="session")
def ring():
    """Twelve named nodes in a cycle, with no positions."""
    adjacency = np.roll(np.eye(12), 1, axis=1)
    return gk.Graph(adjacency + adjacency.T, nodes=list("lkjihgfedcba"))


@pytest.fixture(scope="session")
def ard():
    """Input 1 matters most, input 0 a little, and input 2, in far larger units, not at all."""
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, (60, 3)) * [1, 1, 1000]
    y = np.sin(2 * x[:, 1]) + 0.3 * x[:, 0] + random.normal(0, 0.05, 60)
    return gk.ExactGP(gk.Matern(gk.Euclidean(3), ard=True)).fit(x, y)
