"""The whole job on default settings: load, fit, and the mean and standard deviation everywhere."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

import geokern as gk
from benchmarks.harness import clock
from benchmarks.jobs import inputs
from benchmarks.jobs.measures import scores
from benchmarks.peers import geometric, vecchia

LENGTHSCALES = {"grid": 20.0, "minnesota": 8.0, "musae_facebook": 3.0}
NOISE = 0.1


def _scores(mean: np.ndarray, total_std: np.ndarray, truth: np.ndarray, rows: np.ndarray) -> dict:
    return scores((mean - truth)[rows], total_std[rows])


def cortex_ours(name: str, count: int, nus: tuple[float | None, ...]) -> dict:
    """A sum of one Matérn field for each of `nus`."""
    path, thickness, seen, unseen = inputs.cortex(name, count)
    with clock(figures := {}):
        mesh = gk.Mesh.load(path)
        first, *others = (gk.Matern(mesh, nu) for nu in nus)
        gp = gk.ExactGP(sum(others, first)).fit(seen, thickness[seen])
        prediction = gp.predict()
    figures |= {"computation": gp.computation}
    return figures | _scores(prediction.mean, prediction.total_std, thickness, unseen)


def cortex_geometric(name: str, count: int) -> dict:
    path, thickness, seen, unseen = inputs.cortex(name, count)
    mesh = gk.Mesh.load(path)
    start = geometric.first_lengthscale(mesh)
    figures, *found = geometric.regression(mesh, seen, thickness[seen], start)
    return figures | _scores(*found, thickness, unseen)


def cortex_gpboost(name: str, count: int) -> dict:
    """Another model: its distances are straight lines through the folds."""
    path, thickness, seen, unseen = inputs.cortex(name, count)
    xyz = gk.Mesh.load(path).vertices.copy()
    figures, *found = vecchia.fit_and_predict(xyz[seen], thickness[seen], xyz)
    return figures | _scores(*found, thickness, unseen)


def _noisy_path(
    name: str, count: int
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray, np.ndarray]:
    """`(κ² + L)⁻¹ w` is a path of the Matérn kernel with ν = 2; SciPy draws it."""
    adjacency, random = inputs.adjacency(name), np.random.default_rng(0)
    white = random.standard_normal(adjacency.shape[0])
    path = _solve(_shifted(adjacency, LENGTHSCALES[name]), white)
    y = path / path.std() + NOISE * random.standard_normal(len(path))
    return adjacency, y, *np.split(random.permutation(len(y)), [count])


def _shifted(adjacency: sparse.csr_array, lengthscale: float) -> sparse.csr_array:
    shift = 4 / lengthscale**2 * sparse.eye_array(adjacency.shape[0])
    return sparse.csr_array(csgraph.laplacian(adjacency.astype(float)) + shift)


def _solve(matrix: sparse.csr_array, target: np.ndarray) -> np.ndarray:
    solution, failed = linalg.cg(
        matrix, target, rtol=1e-7, M=sparse.diags_array(1 / matrix.diagonal())
    )
    assert not failed
    return solution


def graph_ours(name: str, count: int) -> dict:
    adjacency, y, seen, unseen = _noisy_path(name, count)
    with clock(figures := {}):
        gp = gk.ExactGP(gk.Matern(gk.Graph(adjacency))).fit(seen, y[seen])
        prediction = gp.predict()
    figures |= {"computation": gp.computation}
    return figures | _scores(prediction.mean, prediction.total_std, y, unseen)


def graph_geometric(name: str, count: int, modes: int = geometric.MODES) -> dict:
    """Its fit starts from the true lengthscale."""
    adjacency, y, seen, unseen = _noisy_path(name, count)
    figures, *found = geometric.regression(adjacency, seen, y[seen], LENGTHSCALES[name], modes)
    return figures | _scores(*found, y, unseen)
