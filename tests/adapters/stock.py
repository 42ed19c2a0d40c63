"""Models as GPyTorch's tutorials write them, and a dense NumPy reference."""

import gpytorch
import numpy as np
import torch
from gpytorch.distributions import MultivariateNormal
from scipy import stats

NOISE = 0.05


class Exact(gpytorch.models.ExactGP):
    def __init__(self, x, y, kernel, likelihood=None):
        if likelihood is None:
            likelihood = gpytorch.likelihoods.GaussianLikelihood().to(y.dtype)
            likelihood.noise = torch.tensor(NOISE, dtype=y.dtype)
        super().__init__(x, y, likelihood)
        self.mean_module, self.covar_module = gpytorch.means.ZeroMean(), kernel

    def forward(self, x):
        return MultivariateNormal(self.mean_module(x), self.covar_module(x))

    def log_likelihood(self):
        self.train()
        objective = gpytorch.mlls.ExactMarginalLogLikelihood(self.likelihood, self)
        targets = self.train_targets
        return objective(self(*self.train_inputs), targets) * targets.shape[-1]

    def results(self, x):
        with torch.no_grad():
            likelihood, posterior = self.log_likelihood(), self.eval()(x)
            return posterior.mean.numpy(), posterior.variance.numpy(), likelihood.numpy()


def scaled(kernel, scale):
    kernel = gpytorch.kernels.ScaleKernel(kernel, batch_shape=np.shape(scale)).double()
    kernel.outputscale = torch.tensor(scale, dtype=torch.float64)
    return kernel


def observations(mesh, count, seed=0):
    random = np.random.default_rng(seed)
    x = random.integers(len(mesh), size=count)
    y = np.sin(3 * mesh.vertices[x, 0]) + 0.2 * random.normal(size=count)
    return torch.tensor(x, dtype=torch.float64), torch.tensor(y)


def reference(joint, y, noise=NOISE):
    """Mean, covariance and log likelihood, from the prior of the training and then test points."""
    joint, y, n = np.asarray(joint.detach()), np.asarray(y), len(y)
    noisy = joint[:n, :n] + np.diag(np.broadcast_to(noise, n))
    gain = np.linalg.solve(noisy, joint[:n, n:]).T
    factor = stats.Covariance.from_cholesky(np.linalg.cholesky(noisy))
    likelihood = stats.multivariate_normal(cov=factor).logpdf(y)
    return gain @ y, joint[n:, n:] - gain @ joint[:n, n:], likelihood


def assert_matches(results, expected, tolerance=1e-7):
    mean, covariance, likelihood = expected
    for found, wanted in zip(results, (mean, np.diag(covariance), likelihood), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


def train(model, loss, steps, rate=0.1):
    optimiser = torch.optim.Adam(model.train().parameters(), lr=rate)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
