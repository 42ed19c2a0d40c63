"""GPyTorch's and scikit-learn's own models, with geokern's kernel or with a peer's.

A kernel is a Matérn with ν = 1.5, in float64. With `modes` it is on the subject itself, and both
sides get the same eigenpairs before the clock starts. Without, it is on the subject's positions.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch

import geokern as gk
from benchmarks import subjects
from benchmarks.harness import clock
from benchmarks.races import Race
from benchmarks.subjects import Subject

NU, NOISE = 1.5, 0.05
_CHUNK = 1000  # test points at once, where a peer would form their whole covariance


@dataclass(frozen=True)
class Job:
    subject: Subject
    observations: int
    modes: int | None = None

    @property
    def title(self) -> str:
        kernel = f"{self.modes:,} modes" if self.modes else "positions"
        return f"{self.subject.title}, {kernel}, {self.observations:,} observed"


@dataclass(frozen=True)
class Data:
    space: Any
    lengthscale: float
    everywhere: torch.Tensor
    x: torch.Tensor
    y: torch.Tensor


@cache
def _data(job: Job) -> Data:
    space, random = job.subject.space(), np.random.default_rng(0)
    if job.modes:
        space.eigenpairs(job.modes)
    if isinstance(space, gk.Graph):
        lengthscale = 5.0
        signal = gk.Matern(space, NU, lengthscale, modes=job.modes).sample(1, 0)()[0].detach()
    else:
        positions = torch.tensor(job.subject.arrays()[0])
        lengthscale = float((positions.amax(0) - positions.amin(0)).norm()) / 10
        signal = (positions / lengthscale).sin().sum(dim=1)
    everywhere = torch.arange(len(signal))[:, None] if job.modes else positions
    rows = random.choice(len(signal), job.observations, replace=False)
    y = signal[rows] + NOISE**0.5 * torch.tensor(random.normal(size=len(rows)))
    return Data(
        space if job.modes else gk.Euclidean(3), lengthscale, everywhere, everywhere[rows], y
    )


def _matern(job: Job) -> "gk.Matern":
    return gk.Matern(_data(job).space, NU, _data(job).lengthscale, 1.0, modes=job.modes)


def _geometric(job: Job) -> Any:
    import geometric_kernels.torch  # noqa: F401 (registers the back end)
    from geometric_kernels import kernels, spaces

    space = getattr(spaces, job.subject.kind)(*job.subject.arrays())
    pairs = _data(job).space.eigenpairs(job.modes)
    vectors = np.array(pairs.vectors) * len(pairs.vectors) ** 0.5
    space.cache[job.modes] = vectors, pairs.values.clip(min=1e-16)[:, None]
    return kernels.MaternGeometricKernel(space, num=job.modes)


@cache
def adapted(job: Job) -> Any:
    return gk.adapters.to_gpytorch(_matern(job).freeze("variance"))


@cache
def stock(job: Job) -> Any:
    """geometric_kernels' front end, or on positions GPyTorch's own kernel."""
    import gpytorch
    from geometric_kernels.frontends.gpytorch import GPyTorchGeometricKernel

    if job.modes:
        return GPyTorchGeometricKernel(_geometric(job), _data(job).lengthscale, NU).double()
    kernel = gpytorch.kernels.MaternKernel(NU).double()
    kernel.lengthscale = _data(job).lengthscale
    return kernel


def _model(kernel: Callable, job: Job) -> Any:
    from benchmarks.jobs.adapters import Model

    model = Model(_data(job).x, _data(job).y, kernel(job)).double()
    model.likelihood.noise = NOISE
    return model


def _solver(cholesky: bool) -> AbstractContextManager:
    import gpytorch

    return gpytorch.settings.max_cholesky_size(10**9) if cholesky else nullcontext()


def _answer(job: Job, value: Any, exact: bool = True) -> dict:
    """The two libraries scale a mesh's modes differently, so there only the work is the same."""
    comparable = exact and (job.subject.kind == "Graph" or not job.modes)
    return {"answer": np.asarray(value)} if comparable else {}


@torch.no_grad()
def gram(kernel: Callable, job: Job) -> dict:
    covariance, x = kernel(job), _data(job).x
    with clock(figures := {}):
        matrix = covariance(x).to_dense()
    return figures | _answer(job, matrix[:50].clone())


def step(kernel: Callable, job: Job, cholesky: bool = False) -> dict:
    """The marginal likelihood and its gradient."""
    import gpytorch

    model, data = _model(kernel, job), _data(job)
    objective = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    with _solver(cholesky), clock(figures := {}):
        (value := objective(model(data.x), data.y)).backward()
    return figures | _answer(job, value.item(), cholesky or kernel is adapted)


@torch.no_grad()
def predict(kernel: Callable, job: Job, chunk: int = 10**9, cholesky: bool = False) -> dict:
    """The mean and variance everywhere. With `cholesky`, the peer's cached inverse is exact."""
    import gpytorch

    model = _model(kernel, job).eval()
    with _solver(cholesky), gpytorch.settings.fast_pred_var(cholesky), clock(figures := {}):
        parts = map(model, _data(job).everywhere.split(chunk))
        moments = torch.cat([torch.column_stack([part.mean, part.variance]) for part in parts])
    return figures | _answer(job, moments, cholesky or kernel is adapted)


def _by_hand(job: Job) -> Any:
    """geometric_kernels under scikit-learn's contract, with a finite difference as its gradient."""
    from sklearn.gaussian_process import kernels

    geometric = _geometric(job)

    class Wrapped(kernels.Kernel):
        def __init__(self, lengthscale: float) -> None:
            self.lengthscale = lengthscale

        @property
        def hyperparameter_lengthscale(self) -> kernels.Hyperparameter:
            return kernels.Hyperparameter("lengthscale", "numeric", (1e-2, 1e4))

        def _at(self, factor: float = 1.0) -> dict:
            return {"nu": np.array([NU]), "lengthscale": np.array([factor * self.lengthscale])}

        def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
            matrix = geometric.K(self._at(), X, Y)
            if not eval_gradient:
                return matrix
            return matrix, (geometric.K(self._at(np.exp(1e-7)), X) - matrix)[..., None] / 1e-7

        def diag(self, X: Any) -> np.ndarray:
            return geometric.K_diag(self._at(), X)

        def is_stationary(self) -> bool:
            return False

    return Wrapped(_data(job).lengthscale)


@cache
def _sklearn_kernel(ours: bool, job: Job) -> Any:
    from sklearn.gaussian_process import kernels

    if ours:
        return gk.adapters.to_sklearn(_matern(job)) + kernels.WhiteKernel(NOISE)
    shape = _by_hand(job) if job.modes else kernels.Matern(_data(job).lengthscale, nu=NU)
    return 1.0 * shape + kernels.WhiteKernel(NOISE)


def sklearn_fit(ours: bool, job: Job) -> dict:
    from sklearn.gaussian_process import GaussianProcessRegressor

    regressor, data = GaussianProcessRegressor(_sklearn_kernel(ours, job)), _data(job)
    with clock(figures := {}):
        regressor.fit(data.x.numpy(), data.y.numpy())
    return figures | _answer(job, regressor.log_marginal_likelihood())


def sklearn_predict(ours: bool, job: Job) -> dict:
    from sklearn.gaussian_process import GaussianProcessRegressor

    regressor = GaussianProcessRegressor(_sklearn_kernel(ours, job), optimizer=None)
    regressor.fit(_data(job).x.numpy(), _data(job).y.numpy())
    with clock(figures := {}):
        moments = regressor.predict(_data(job).everywhere.numpy(), return_std=True)
    return figures | _answer(job, moments)


def _through_gpytorch(operation: str, side: Callable, job: Job, **options: Any) -> Race:
    name = "geometric_kernels" if job.modes else "GPyTorch"
    peers = {name: partial(side, stock, **options)}
    if side is not gram and job.observations > 800:
        exact = partial(side, stock, cholesky=True, **options)
        peers = {f"{name}, Cholesky": exact, f"{name}, iterative": peers[name]}
    return Race(f"to_gpytorch: {operation}", job.title, partial(side, adapted), peers, (job,), 1e-5)


def _through_sklearn(operation: str, side: Callable, job: Job) -> Race:
    peers = {"geometric_kernels" if job.modes else "scikit-learn": partial(side, False)}
    return Race(f"to_sklearn: {operation}", job.title, partial(side, True), peers, (job,), 1e-4)


RACES = [
    _through_gpytorch("Gram matrix", gram, Job(subjects.SMALL_ROADS, 2000, 300)),
    _through_gpytorch("Gram matrix", gram, Job(subjects.CLOUD, 3000)),
    _through_gpytorch("training step", step, Job(subjects.SMALL_PART, 200, 100)),
    _through_gpytorch("training step", step, Job(subjects.TERRAIN, 2000, 300)),
    _through_gpytorch("training step", step, Job(subjects.SCAN, 1500)),
    _through_gpytorch("predict", predict, Job(subjects.TERRAIN, 1000, 300), chunk=_CHUNK),
    _through_gpytorch("predict", predict, Job(subjects.SMALL_SCAN, 300), chunk=_CHUNK),
    _through_sklearn("fit", sklearn_fit, Job(subjects.SMALL_ROADS, 400, 300)),
    _through_sklearn("fit", sklearn_fit, Job(subjects.SMALL_CLOUD, 500)),
    _through_sklearn("predict", sklearn_predict, Job(subjects.SCAN, 500)),
]
