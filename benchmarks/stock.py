"""Models with inducing points as a user of GPyTorch writes them, named after geokern's own."""

from collections.abc import Iterator

import gpytorch
import torch
from gpytorch import kernels, likelihoods, means, mlls, settings, variational
from gpytorch.distributions import MultivariateNormal
from gpytorch.models import deep_gps
from torch import Tensor

_TRAINING_DRAWS, _PREDICTION_DRAWS = 8, 64  # of the hidden layer, as many as geokern takes


def _matern(lengthscale: float) -> kernels.Kernel:
    kernel = kernels.ScaleKernel(kernels.MaternKernel(2.5)).double()
    kernel.outputscale, kernel.base_kernel.lengthscale = 1.0, lengthscale
    return kernel


def _gaussian(noise: float) -> likelihoods.Likelihood:
    likelihood = likelihoods.GaussianLikelihood().double()
    likelihood.noise = noise
    return likelihood


class SparseGP(gpytorch.models.ExactGP):
    def __init__(
        self, x: Tensor, y: Tensor, inducing: Tensor, lengthscale: float, noise: float
    ) -> None:
        super().__init__(x, y, _gaussian(noise))
        self.covariance = kernels.InducingPointKernel(
            _matern(lengthscale), inducing.clone(), self.likelihood
        )

    def forward(self, x: Tensor) -> MultivariateNormal:
        return MultivariateNormal(x.new_zeros(len(x)), self.covariance(x))

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        with settings.sgpr_diagonal_correction(False):
            posterior = self(x)
            return posterior.mean, posterior.variance


class _Layer(deep_gps.DeepGPLayer):
    """A hidden layer of `width` functions that share a kernel, or without one the last layer."""

    def __init__(self, inducing: Tensor, lengthscale: float, width: int | None = None) -> None:
        if width:
            values = variational.CholeskyVariationalDistribution(len(inducing), torch.Size([width]))
        else:
            values = variational.NaturalVariationalDistribution(len(inducing))
        strategy = variational.VariationalStrategy(self, inducing, values)
        super().__init__(strategy, inducing.shape[1], width)
        self.mean, self.covariance = means.ConstantMean(), _matern(lengthscale)

    def forward(self, x: Tensor) -> MultivariateNormal:
        return MultivariateNormal(self.mean(x), self.covariance(x))


class VariationalGP(gpytorch.models.ApproximateGP):
    def __init__(self, _x: Tensor, _y: Tensor, inducing: Tensor, lengthscale: float, _: float):
        values = variational.NaturalVariationalDistribution(len(inducing))
        super().__init__(variational.VariationalStrategy(self, inducing, values))
        self.mean, self.covariance = means.ConstantMean(), _matern(lengthscale)
        self.likelihood = likelihoods.BernoulliLikelihood()

    def forward(self, x: Tensor) -> MultivariateNormal:
        return MultivariateNormal(self.mean(x), self.covariance(x))

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        latent = self(x)
        return self.likelihood(latent).probs, latent.variance


class DeepGP(deep_gps.DeepGP):
    def __init__(self, _x: Tensor, _y: Tensor, inducing: Tensor, lengthscale: float, noise: float):
        super().__init__()
        self.hidden = _Layer(inducing, lengthscale, inducing.shape[1])
        self.last, self.likelihood = _Layer(inducing, lengthscale), _gaussian(noise)

    def forward(self, x: Tensor) -> MultivariateNormal:
        with settings.num_likelihood_samples(
            _TRAINING_DRAWS if self.training else _PREDICTION_DRAWS
        ):
            hidden = self.hidden(x)
            warped = x + torch.distributions.Normal(hidden.mean, hidden.stddev).rsample()
            return self.last(warped, are_samples=True)

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        draws = self(x)
        return draws.mean.mean(dim=0), draws.variance.mean(dim=0) + draws.mean.var(dim=0)


def advances(model: VariationalGP | DeepGP, x: Tensor, y: Tensor, batch: int) -> Iterator[float]:
    """Steps of natural gradients for the last layer, and of Adam for everything else.

    Yields the bound before each step.
    """
    natural = list(getattr(model, "last", model).variational_parameters())
    others = [raw for raw in model.parameters() if not any(raw is own for own in natural)]
    optimisers = gpytorch.optim.NGD(natural, len(y), 0.5), torch.optim.Adam(others, 0.3)
    objective = mlls.VariationalELBO(model.likelihood, model, len(y))
    while True:
        for rows in torch.randperm(len(y)).tensor_split(-(-len(y) // batch)):
            model.zero_grad()
            (loss := -objective(model(x[rows]), y[rows]).mean()).backward()
            for optimiser in optimisers:
                optimiser.step()
            yield -loss.item() * len(y)
