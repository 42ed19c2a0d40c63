"""Regression on a mesh with geometric_kernels in a stock GPyTorch `ExactGP`."""

import sys

import geometric_kernels.torch  # noqa: F401 (registers the back end)
import gpytorch
import numpy as np
import torch
from geometric_kernels.frontends.gpytorch import GPyTorchGeometricKernel
from geometric_kernels.kernels import MaternGeometricKernel
from geometric_kernels.spaces import Mesh


class Model(gpytorch.models.ExactGP):
    """1,000 modes and ν = 1."""

    def __init__(self, mesh: Mesh, x: torch.Tensor, y: torch.Tensor) -> None:
        super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
        start = float(np.ptp(mesh.vertices, axis=0).mean()) / 4
        matern = GPyTorchGeometricKernel(MaternGeometricKernel(mesh, num=1000), start, 1.0)
        self.mean, self.kernel = gpytorch.means.ConstantMean(), gpytorch.kernels.ScaleKernel(matern)
        self.vertices = torch.arange(mesh.num_vertices)[:, None]

    def forward(self, x: torch.Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


def fit(path: str, observations: str, out: str, save: str) -> None:
    table = torch.tensor(np.loadtxt(observations, delimiter=",", skiprows=1))
    x, y = table[:, :1].long(), table[:, 1].contiguous()
    model = Model(Mesh.load_mesh(path), x, y).double()
    objective = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(100):
        optimiser.zero_grad()
        (-objective(model(x), y)).backward()
        optimiser.step()
    torch.save(model, save)
    _write_prediction(model, out)


def predict(saved: str, out: str) -> None:
    """The pickled model holds its eigenpairs."""
    _write_prediction(torch.load(saved, weights_only=False), out)


@torch.no_grad()
def _write_prediction(model: Model, out: str) -> None:
    model.eval()
    chunks = (model(rows) for rows in model.vertices.split(500))
    mean, variance = torch.cat([torch.stack([c.mean, c.variance]) for c in chunks], dim=1)
    columns = [model.vertices, mean, variance.sqrt(), (variance + model.likelihood.noise).sqrt()]
    header = "vertex,mean,std,total_std"
    np.savetxt(out, np.column_stack(columns), "%.17g", ",", header=header, comments="")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
