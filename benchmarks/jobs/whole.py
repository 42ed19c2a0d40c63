"""The whole job on default settings: load, fit, and the mean and deviation everywhere."""

import numpy as np
from scipy import linalg as dense
from scipy import sparse
from scipy.sparse import csgraph, linalg

import geokern as gk
from benchmarks.harness import clock
from benchmarks.jobs import inputs

LENGTHSCALES = {"grid": 20.0, "musae_facebook": 3.0, "scale-free": 2.0}
NOISE = 0.1


def _scores(mean: np.ndarray, total_std: np.ndarray, truth: np.ndarray, rows: np.ndarray) -> dict:
    errors = (mean - truth)[rows]
    return {
        "RMSE": np.sqrt(np.mean(errors**2)),
        "covered": np.mean(abs(errors) < 1.96 * total_std[rows]),
    }


def cortex_ours(name: str, count: int, nu: float | None) -> dict:
    path, thickness, seen, unseen = inputs.cortex(name, count)
    with clock(figures := {}):
        gp = gk.ExactGP(gk.Matern(gk.Mesh.load(path), nu)).fit(seen, thickness[seen])
        prediction = gp.predict()
    figures |= {"computation": gp.computation}
    return figures | _scores(prediction.mean, prediction.total_std, thickness, unseen)


def cortex_peer(name: str, count: int) -> dict:
    from geometric_kernels.spaces import Mesh

    path, thickness, seen, unseen = inputs.cortex(name, count)
    mesh = gk.Mesh.load(path)
    space = Mesh(mesh.vertices.copy(), mesh.faces.copy())
    return stock_regression(
        space, thickness, seen, unseen, float(np.ptp(mesh.vertices, axis=0).mean()) / 10
    )


def stock_regression(
    space: object, y: np.ndarray, seen: np.ndarray, unseen: np.ndarray, lengthscale: float
) -> dict:
    """1,000 modes and ν = 1.5 in a stock `ExactGP`: 100 Adam steps, then predictions in chunks."""
    import geometric_kernels.torch  # noqa: F401 (registers the back end)
    import gpytorch
    import torch
    from geometric_kernels.frontends.gpytorch import GPyTorchGeometricKernel
    from geometric_kernels.kernels import MaternGeometricKernel

    from benchmarks.jobs.adapters import Model

    centre, scale = y[seen].mean(), y[seen].std()
    x, targets = torch.tensor(seen)[:, None], torch.tensor((y[seen] - centre) / scale)
    with clock(figures := {}):
        kernel = GPyTorchGeometricKernel(MaternGeometricKernel(space, num=1000), lengthscale, 1.5)
        model = Model(x, targets, kernel).double()
        objective = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
        optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
        for _ in range(100):
            optimiser.zero_grad()
            (-objective(model(x), targets)).backward()
            optimiser.step()
        model.eval()
        with torch.no_grad():
            chunks = (
                model.likelihood(model(rows)) for rows in torch.arange(len(y))[:, None].split(2000)
            )
            mean, deviation = torch.cat(
                [torch.stack([c.mean, c.stddev]) for c in chunks], dim=1
            ).numpy()
    return figures | _scores(centre + scale * mean, scale * deviation, y, unseen)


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
    figures |= {"computation": gp.computation, "lengthscale": gp.kernel.lengthscale}
    figures |= _scores(prediction.mean, prediction.total_std, y, unseen)
    return figures if name == "grid" else figures | _errors(gp, adjacency, seen, prediction.std)


def _errors(
    gp: "gk.ExactGP", adjacency: sparse.csr_array, seen: np.ndarray, std: np.ndarray
) -> dict:
    """The largest errors at 200 random nodes, against columns from conjugate gradients."""
    random, size = np.random.default_rng(1), len(std)
    nodes, matrix = (
        random.choice(size, 200, replace=False),
        _shifted(adjacency, gp.kernel.lengthscale),
    )
    rows = np.concatenate([seen, nodes])
    gram = np.hstack(
        [
            _solve_many(
                matrix, _solve_many(matrix, sparse.eye_array(size, format="csc")[:, own].toarray())
            )[rows]
            for own in np.array_split(rows, len(rows) // 32)
        ]
    )
    # The trace: exact on the constant vector, which a connected graph has, and probed on the rest.
    probes = random.choice([-1.0, 1.0], (size, 128))
    rest = np.mean(
        [np.sum(_solve_many(matrix, p - p.mean(axis=0)) ** 2) / 32 for p in np.hsplit(probes, 4)]
    )
    gram *= gp.kernel.variance * size / (rest + (gp.kernel.lengthscale**2 / 4) ** 2)
    count = len(seen)
    noisy, cross = gram[:count, :count] + gp.noise_variance * np.eye(count), gram[:count, count:]
    exact = np.sqrt(
        np.diag(gram)[count:] - (cross * dense.solve(noisy, cross, assume_a="pos")).sum(axis=0)
    )
    found = gp.kernel(rows, nodes).detach().numpy()
    return {
        "gram error": abs(found - gram[:, count:]).max() / gp.kernel.variance,
        "deviation error": abs(std[nodes] / exact - 1).max(),
    }


def _solve_many(matrix: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """Jacobi-preconditioned conjugate gradients on all columns at once, in single precision."""
    scales = (matrix.diagonal() ** -0.5).astype(np.float32)[:, None]
    scaled = sparse.csr_array(matrix.astype(np.float32) * scales * scales.T)
    residual = np.ascontiguousarray(targets, np.float32) * scales
    solution, direction = np.zeros_like(residual), residual.copy()
    first = square = np.einsum("ij,ij->j", residual, residual)
    while (square > 1e-8 * first).any():
        image = scaled @ direction
        step = square / np.einsum("ij,ij->j", direction, image)
        solution += step * direction
        residual -= step * image
        square, before = np.einsum("ij,ij->j", residual, residual), square
        direction = residual + square / before * direction
    return (solution * scales).astype(float)


def graph_peer(name: str, count: int) -> dict:
    from geometric_kernels.spaces import Graph

    adjacency, y, seen, unseen = _noisy_path(name, count)
    return stock_regression(
        Graph(sparse.csr_matrix(adjacency)), y, seen, unseen, LENGTHSCALES[name]
    )


def grid_factor() -> dict:
    matrix = _shifted(inputs.adjacency("grid"), LENGTHSCALES["grid"]).tocsc()
    with clock(figures := {}):
        linalg.splu(matrix)
    return figures
