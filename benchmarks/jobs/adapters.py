"""A stock GPyTorch `ExactGP`, and the adapter's largest figures.

`python -m benchmarks.jobs.adapters teddy` prints the time and peak memory of a training step, and
of predicting every vertex at once, beside geometric_kernels' front end, which needs 15 GB.
`python -m benchmarks.jobs.adapters variances` prints the error of GPyTorch's conjugate gradients.
"""

import sys
from functools import partial

import gpytorch
import numpy as np
import torch

import geokern as gk
from benchmarks import subjects
from benchmarks.harness import measure, ratio, seconds


class Model(gpytorch.models.ExactGP):
    def __init__(self, x: torch.Tensor, y: torch.Tensor, kernel: gpytorch.kernels.Kernel) -> None:
        super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
        self.mean_module = gpytorch.means.ConstantMean()
        self.covar_module = gpytorch.kernels.ScaleKernel(kernel)

    def forward(self, x: torch.Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(self.mean_module(x), self.covar_module(x))


def teddy() -> None:
    from benchmarks.races import adapters

    make = partial(subjects._subdivided, "teddy.obj", 2)
    job = adapters.Job(subjects.Subject("teddy, 26k", "Mesh", "teddy.ply", make), 1000, 1000)
    for side in (adapters.step, adapters.predict):
        ours, peer = (
            measure(side, own, job, repeats=4) for own in (adapters.adapted, adapters.stock)
        )
        costs = [f"{seconds(own)} in {own['GB']:.2f} GB" for own in (ours, peer)]
        print(f"{side.__name__}: {' against '.join(costs)}, {ratio(peer, ours)}", flush=True)


@torch.no_grad()
def variances() -> None:
    """The largest relative error at 100 points of the plane, under `RBFKernel() + Matérn`."""
    kernels = {
        "geokern": gk.adapters.to_gpytorch(gk.Matern(gk.Euclidean(2), 2.5, 0.3, 1.0)),
        "GPyTorch": gpytorch.kernels.MaternKernel(2.5).initialize(lengthscale=0.3),
    }
    for count in (800, 1200, 2000):
        test, x = torch.tensor(np.random.default_rng(0).random((100 + count, 2))).split(
            [100, count]
        )
        for name, kernel in kernels.items():
            model = Model(x, x[:, 0], gpytorch.kernels.RBFKernel() + kernel).double().eval()
            model.likelihood.noise = 0.05
            found = model(test).variance
            with gpytorch.settings.fast_computations(solves=False):
                error = (found / model(test).variance - 1).abs().max()
            print(f"{count} observations, {name}'s kernel: {error:.2g}")


if __name__ == "__main__":
    for figure in sys.argv[1:]:
        globals()[figure]()
