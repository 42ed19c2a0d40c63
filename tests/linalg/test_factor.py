import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph, linalg
from threadpoolctl import threadpool_info, threadpool_limits

from geokern.linalg.cholesky.factor import Factor, Reach
from geokern.linalg.cholesky.pattern import FillError, Pattern
from geokern.linalg.projectors import quadratic_forms
from tests.shapes import grid_graph


def random_laplacian(seed):
    """From scattered, with many parts, to nearly full, with supernodes at their widest."""
    random = np.random.default_rng(seed)
    size = int(random.integers(1, 400))
    density = min(random.choice([0.5, 2, 6, 40]) / size, 1)
    edges = sparse.random_array((size, size), density=density, rng=random)
    return sparse.csr_array(csgraph.laplacian(edges + edges.T)), random


def factored(matrix, shift):
    pattern = Pattern(matrix)
    identity = sparse.eye_array(matrix.shape[0])
    return Factor(pattern, [(1, pattern.entries(matrix)), (shift, pattern.entries(identity))])


@pytest.mark.parametrize("seed", range(25))
def test_matches_the_dense_inverse(seed):
    matrix, random = random_laplacian(seed)
    size = matrix.shape[0]
    factor, inverse = (
        factored(matrix, 0.1),
        np.linalg.inv(matrix.toarray() + 0.1 * np.eye(size)),
    )
    values = random.standard_normal((size, 19))
    np.testing.assert_allclose(factor.solve(values), inverse @ values, atol=1e-10)
    assert factor.log_determinant == pytest.approx(-np.linalg.slogdet(inverse)[1], abs=1e-8)
    coloured = factor.solve(np.eye(size), half=True)
    np.testing.assert_allclose(coloured @ coloured.T, inverse, atol=1e-10)

    wanted = (abs(matrix) + sparse.eye_array(size)).tocoo()
    selected = factor.inverse(wanted).toarray()
    np.testing.assert_allclose(selected[wanted.coords], inverse[wanted.coords], atol=1e-10)

    rows, columns = random.integers(size, size=41), random.integers(size, size=7)
    left, right = (sparse.eye_array(size, format="csr")[i] for i in (rows, columns))
    for side, others in ((left, rows), (right, columns)):
        expected = inverse[np.ix_(rows, others)]
        np.testing.assert_allclose(factor.gram(left, side), expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(25))
def test_counts_the_eigenvalues_below_a_shift(seed):
    matrix, random = random_laplacian(seed)
    values = np.linalg.eigvalsh(matrix.toarray())
    shift = random.uniform(0.01, values[-1] + 0.1)
    factor, targets = factored(matrix, -shift), random.standard_normal((len(values), 2))
    assert factor.negatives == (values < shift).sum()
    solved = factor.solve(targets)
    np.testing.assert_allclose(matrix @ solved - shift * solved, targets, atol=1e-6)


@threadpool_limits.wrap(2, "blas")
def test_a_threaded_factor_matches_superlu_and_leaves_blas_as_it_was():
    before = threadpool_info()
    matrix = sparse.csr_array(csgraph.laplacian(grid_graph(200, 190).astype(float)))
    matrix = matrix @ matrix
    factor, identity = factored(matrix, 0.01), sparse.eye_array(matrix.shape[0], format="csc")
    assert len(factor.pattern.stages) > 2
    peer = linalg.splu((matrix + 0.01 * identity).tocsc())
    rows = np.arange(0, matrix.shape[0], 601)
    columns = peer.solve(identity[:, rows].toarray())
    np.testing.assert_allclose(factor.solve(identity[:, rows].toarray()), columns, atol=1e-10)
    diagonal = factor.inverse(identity.tocoo()).diagonal()
    np.testing.assert_allclose(diagonal[rows], np.diag(columns[rows]), rtol=1e-10)
    assert factor.log_determinant == pytest.approx(np.log(abs(peer.U.diagonal())).sum())
    assert threadpool_info()[: len(before)] == before


def test_the_ordering_without_metis_has_little_more_fill(monkeypatch):
    hub = nx.laplacian_matrix(nx.wheel_graph(500))
    matrix = sparse.csr_array(
        sparse.block_diag([csgraph.laplacian(grid_graph(40, 40)), hub, [[0]]])
    )
    dissected = factored(matrix, 0.1)
    monkeypatch.setitem(sys.modules, "pymetis", None)
    factor, values = factored(matrix, 0.1), np.arange(2101.0)[:, None]
    assert factor.pattern.stored < 1.3 * dissected.pattern.stored
    solved = factor.solve(values)
    np.testing.assert_allclose(matrix @ solved + 0.1 * solved, values, atol=1e-8)


def test_compiled_code_runs_with_no_folder_to_cache_it_in(tmp_path):
    (tmp_path / "file").touch()
    script = """
import numpy as np
from geokern.linalg.cholesky import pattern, sparse_solves
sparse_solves.mirror(matrix := np.tri(2))
assert matrix.all()
"""
    unwritable = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
    }
    subprocess.run([sys.executable, "-c", script], env=os.environ | unwritable, check=True)


def test_gives_up_on_too_much_fill():
    with pytest.raises(FillError):
        Pattern(sparse.csr_array(np.ones((200, 200))), most_flops=1e5)


@pytest.mark.parametrize("linked", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_signed_and_empty_rows(seed, linked):
    matrix, random = random_laplacian(seed)
    size = matrix.shape[0]
    signs = random.choice([-1.0, 0.0, 1.0], (30, size)) * (random.random((30, size)) < 2 / size)
    signs[[0, 7, -1]] = 0
    rows = sparse.csr_array(signs)
    matrix = matrix + linked * abs(rows).T @ abs(rows)
    factor, inverse = factored(matrix, 0.1), np.linalg.inv(matrix.toarray() + 0.1 * np.eye(size))
    expected = signs @ inverse @ signs.T
    np.testing.assert_allclose(factor.gram(rows, rows), expected, atol=1e-10)
    np.testing.assert_allclose(factor.gram(rows, rows[:9]), expected[:, :9], atol=1e-10)
    assert not factor.gram(rows[:1], rows).any()
    np.testing.assert_allclose(factor.diagonal(Reach.of(factor.pattern, rows)), expected.diagonal())
    wanted = matrix.tocoo()
    found = factor.inverse_at(factor.pattern.places(wanted))
    np.testing.assert_allclose(found, inverse[wanted.coords], atol=1e-10)


def test_quadratic_forms_of_as_many_entries_as_rows():
    rows, matrix = sparse.csr_array([[1.0, -1.0], [0, 0]]), sparse.csr_array([[3.0, 1], [1, 2]])
    assert quadratic_forms(rows, matrix).tolist() == [3, 0]
