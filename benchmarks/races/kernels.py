"""Gram matrices, prior paths and filters, each on a space that has computed nothing yet.

geokern sums every mode. geometric_kernels sums its default 1,000, which is less than the job.
"""

import numpy as np
import torch
from scipy.sparse import linalg

import geokern as gk
from benchmarks import subjects
from benchmarks.harness import clock
from benchmarks.races import Race
from benchmarks.subjects import Subject

POINTS, PATHS, SIGNALS = 1000, 100, 32


def _setting(subject: Subject) -> tuple[np.ndarray, float, float]:
    """Some vertices, the default smoothness, and a lengthscale of ten edges."""
    space = subject.space()
    vertices = np.random.default_rng(0).choice(len(space), POINTS, replace=False)
    return vertices, space.default_nu, 10 * space.spacing


def gram(subject: Subject) -> dict:
    (vertices, nu, lengthscale), space = _setting(subject), subject.space()
    with clock(figures := {}):
        gk.Matern(space, nu, lengthscale)(vertices)
    return figures


def paths(subject: Subject) -> dict:
    (_, nu, lengthscale), space = _setting(subject), subject.space()
    with clock(figures := {}):
        gk.Matern(space, nu, lengthscale).sample(PATHS, seed=0)()
    return figures


def _their_kernel(subject: Subject, job: str) -> dict:
    from geometric_kernels import sampling
    from geometric_kernels.kernels import MaternGeometricKernel

    (vertices, nu, lengthscale), space = _setting(subject), subject.their_space()
    parameters = {"nu": np.array([nu]), "lengthscale": np.array([lengthscale])}
    everywhere = np.arange(space.num_vertices)[:, None]
    with clock(figures := {}):
        kernel, features = MaternGeometricKernel(space, return_feature_map=True)
        if job == "gram":
            kernel.K(parameters, vertices[:, None])
        else:
            sampling.sampler(features, PATHS)(everywhere, parameters, key=np.random.RandomState(0))
    return figures


def their_gram(subject: Subject) -> dict:
    return _their_kernel(subject, "gram")


def their_paths(subject: Subject) -> dict:
    return _their_kernel(subject, "paths")


def _signals(subject: Subject) -> tuple[np.ndarray, float]:
    """White noise, and the time in which heat spreads over about ten edges."""
    space = subject.space()
    return np.random.default_rng(0).standard_normal((len(space), SIGNALS)), 50 * space.spacing**2


def heat(subject: Subject) -> dict:
    (signals, time), space = _signals(subject), subject.space()
    space.laplacian()
    with clock(figures := {}):
        smooth = space.filter(lambda eigenvalues: np.exp(-time * eigenvalues), signals)
    return figures | {"answer": smooth[:100]}


def heat_scipy(subject: Subject) -> dict:
    (signals, time), (stiffness, mass) = _signals(subject), subject.space().laplacian()
    with clock(figures := {}):
        smooth = linalg.expm_multiply((stiffness * (-time / mass)[:, None]).tocsr(), signals)
    return figures | {"answer": smooth[:100]}


def heat_pygsp(subject: Subject) -> dict:
    """With the degree that reaches geokern's error of 1e-8."""
    from pygsp import filters, graphs

    (signals, time), graph = _signals(subject), graphs.Graph(*subject.arrays())
    with clock(figures := {}):
        graph.estimate_lmax()
        order = int(np.sqrt(time * graph.lmax * np.log(1e8))) + 1
        smooth = filters.Heat(graph, time * graph.lmax).filter(signals, order=order)
    return figures | {"answer": smooth[:100]}


def _scattered(count: int) -> np.ndarray:
    return np.random.default_rng(0).random((count, 5))


def flat_gram(count: int) -> dict:
    kernel, points = gk.Matern(gk.Euclidean(5), 2.5, 0.5), _scattered(count)
    with clock(figures := {}):
        matrix = kernel(points)
    return figures | {"answer": matrix[0].detach().numpy()}


def flat_gram_sklearn(count: int) -> dict:
    from sklearn.gaussian_process.kernels import Matern

    kernel, points = Matern(0.5, nu=2.5), _scattered(count)
    with clock(figures := {}):
        matrix = kernel(points)
    return figures | {"answer": matrix[0]}


def flat_gram_gpytorch(count: int) -> dict:
    from gpytorch.kernels import MaternKernel

    kernel, points = MaternKernel(2.5).double().initialize(lengthscale=0.5), _scattered(count)
    with clock(figures := {}):
        matrix = kernel(torch.as_tensor(points)).to_dense()
    return figures | {"answer": matrix[0].detach().numpy()}


def flat_paths(count: int) -> dict:
    kernel, points = gk.Matern(gk.Euclidean(5), 2.5, 0.5), _scattered(count)
    with clock(figures := {}):
        kernel.sample(PATHS, seed=0)(points)
    return figures


def flat_paths_botorch(count: int) -> dict:
    """Functions too, from as many random features as geokern takes."""
    from botorch.models import SingleTaskGP
    from botorch.sampling.pathwise import draw_kernel_feature_paths
    from gpytorch.kernels import MaternKernel

    points = torch.as_tensor(_scattered(count))
    kernel = MaternKernel(2.5, ard_num_dims=5).double().initialize(lengthscale=0.5)
    model = SingleTaskGP(points[:9], points[:9, :1], covar_module=kernel)
    with clock(figures := {}):
        draw_kernel_feature_paths(model, torch.Size([PATHS]), num_features=4096)(points)
    return figures


def flat_paths_gpytorch(count: int) -> dict:
    """Values at these points alone, by a Cholesky factor; its default above 800 has rank 100."""
    from gpytorch import distributions, kernels, settings

    kernel = kernels.MaternKernel(2.5).double().initialize(lengthscale=0.5)
    points = torch.as_tensor(_scattered(count))
    with clock(figures := {}), torch.no_grad(), settings.max_cholesky_size(count):
        prior = distributions.MultivariateNormal(points.new_zeros(count), kernel(points))
        prior.sample(torch.Size([PATHS]))
    return figures


_SPACES = (
    subjects.SMALL_SCAN,
    subjects.SCAN,
    subjects.PART,
    subjects.SMALL_ROADS,
    subjects.ROADS,
    subjects.SOCIAL,
)
_FLAT_GRAMS = {"GPyTorch": flat_gram_gpytorch, "scikit-learn": flat_gram_sklearn}

RACES = [
    *(
        Race(operation, subject.title, side, {"geometric_kernels": peer}, (subject,))
        for operation, side, peer in (
            (f"Gram matrix of {POINTS:,} points", gram, their_gram),
            (f"{PATHS} prior paths", paths, their_paths),
        )
        for subject in _SPACES
    ),
    *(
        Race(
            f"heat filter of {SIGNALS} signals",
            subject.title,
            heat,
            ({"pygsp": heat_pygsp} if subject.kind == "Graph" else {}) | {"SciPy": heat_scipy},
            (subject,),
            tolerance=1e-5,
        )
        for subject in _SPACES
    ),
    *(
        Race(operation, f"Euclidean, {count:,} points", side, peers, (count,))
        for operation, side, peers in (
            ("Gram matrix", flat_gram, _FLAT_GRAMS),
            (f"{PATHS} prior paths", flat_paths, {"BoTorch": flat_paths_botorch}),
            (f"{PATHS} prior draws at fixed points", flat_paths, {"GPyTorch": flat_paths_gpytorch}),
        )
        for count in (500, 5000)
    ),
]
