"""A stock GPyTorch `ExactGP` on a mesh, with geokern's kernel or with geometric_kernels'.

Both sides use a Matérn kernel inside `ScaleKernel`, in float64 and on GPyTorch's default settings.
Eigenpairs are computed before the clock starts.
"""

import statistics
import time

import gpytorch
import numpy as np
import torch

from benchmarks.subjects import mesh_arrays

MODES = 1000
OBSERVATIONS = 1000
NU = 1.5
STEPS = 10


class Model(gpytorch.models.ExactGP):
    def __init__(self, x: torch.Tensor, y: torch.Tensor, kernel: gpytorch.kernels.Kernel) -> None:
        super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
        self.mean_module = gpytorch.means.ConstantMean()
        self.covar_module = gpytorch.kernels.ScaleKernel(kernel)

    def forward(self, x: torch.Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(self.mean_module(x), self.covar_module(x))


def gpytorch_ours() -> dict:
    import geokern as gk

    vertices, faces = mesh_arrays("teddy.obj", 2)
    kernel = gk.Matern(gk.Mesh(vertices, faces), NU, _lengthscale(vertices), modes=MODES)
    return _measure(gk.adapters.to_gpytorch(kernel.freeze("variance")), vertices)


def gpytorch_peer() -> dict:
    import geometric_kernels.torch  # noqa: F401 (registers the back end)
    from geometric_kernels.frontends.gpytorch import GPyTorchGeometricKernel
    from geometric_kernels.kernels import MaternGeometricKernel
    from geometric_kernels.spaces import Mesh

    vertices, faces = mesh_arrays("teddy.obj", 2)
    kernel = MaternGeometricKernel(Mesh(vertices, faces), num=MODES)
    return _measure(GPyTorchGeometricKernel(kernel, _lengthscale(vertices), NU), vertices)


def _lengthscale(vertices: np.ndarray) -> float:
    return float(np.linalg.norm(np.ptp(vertices, axis=0))) / 10


def _measure(kernel: gpytorch.kernels.Kernel, vertices: np.ndarray) -> dict:
    """Seconds for the median training step, and for the mean and variance at every vertex."""
    random = np.random.default_rng(0)
    observed = random.choice(len(vertices), OBSERVATIONS, replace=False)
    signal = np.sin(vertices[observed, 0] / _lengthscale(vertices))
    y = torch.tensor(signal + 0.1 * random.normal(size=OBSERVATIONS))
    everywhere = torch.arange(len(vertices))[:, None]
    x = everywhere[observed]
    model = Model(x, y, kernel).double()
    objective = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)

    def step() -> float:
        start = time.perf_counter()
        optimiser.zero_grad()
        (-objective(model(x), y)).backward()
        optimiser.step()
        return time.perf_counter() - start

    step()  # computes any eigenpairs that the kernel left for its first use
    steps = [step() for _ in range(STEPS)]
    start = time.perf_counter()
    with torch.no_grad():
        posterior = model.eval()(everywhere)
        mean, variance = posterior.mean, posterior.variance
    predict = time.perf_counter() - start
    if not (mean.isfinite().all() and variance.isfinite().all()):
        raise RuntimeError("the prediction is not finite")
    return {"step": statistics.median(steps), "predict": predict}
