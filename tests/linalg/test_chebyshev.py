import numpy as np
import pytest

import geokern as gk
from tests.reference import all_eigenpairs
from tests.shapes import grid_graph

GRID = grid_graph(30, 29)
VALUES, VECTORS, _ = all_eigenpairs(gk.Graph(GRID))
SIGNALS = np.random.default_rng(0).standard_normal((len(VALUES), 3))


def assert_filters(graph, f):
    expected = VECTORS @ (f(VALUES)[:, None] * (VECTORS.T @ SIGNALS))
    np.testing.assert_allclose(graph.filter(f, SIGNALS), expected, atol=1e-7)


def test_a_smooth_filter_on_a_small_space_takes_no_eigenpairs(monkeypatch):
    monkeypatch.delattr("geokern.spaces.discrete.lowest_eigenpairs")
    assert_filters(gk.Graph(GRID), lambda at: np.exp(-3 * at))


@pytest.mark.parametrize(
    "f",
    [
        lambda at: 1.0 * (at < 1.234),
        lambda at: 1.0 * (abs(at - VALUES[300]) < 1e-9),
        lambda at: np.sqrt(VALUES[-1] + 1e-4 - at),
        lambda at: np.arange(len(VALUES)) == 0,
        lambda at: np.exp(-5 * at / at.max()),
        lambda at: np.exp(-at) + np.exp(-(((at - VALUES[300]) / 5e-4) ** 2)),
    ],
    ids=[
        "a step",
        "one eigenvalue",
        "undefined above the spectrum",
        "by position",
        "relative",
        "narrow",
    ],
)
def test_a_small_space_takes_any_function_of_its_eigenvalues(f):
    assert_filters(gk.Graph(GRID), lambda at: 1.0 * f(at))


def test_a_notch_at_a_known_eigenvalue():
    graph = gk.Graph(GRID)
    notch = graph.eigenpairs(len(graph)).values[300]
    assert_filters(graph, lambda at: 1.0 - (abs(at - notch) < 1e-9))


def test_a_large_space_refuses_a_function_of_all_the_eigenvalues():
    with pytest.raises(ValueError, match="each eigenvalue alone"):
        gk.Graph(grid_graph(70, 70)).filter(lambda at: at / at.max(), np.ones(4900))
