"""geometric_kernels' Matérn kernel in GPyTorch's stock models, after 100 Adam steps."""

import gpytorch
import numpy as np
import torch
from gpytorch import distributions, kernels, likelihoods, means, mlls, variational
from scipy import sparse

import geokern as gk
from benchmarks.harness import Figures, clock

MODES = 1000
_STEPS, _CHUNK, _INDUCING = 100, 2000, 500


class _Scaled(kernels.ScaleKernel):
    """geometric_kernels takes no batches. The classes share their points, so it runs once."""

    def forward(self, x1, x2, **options):
        if x1.ndim == 2:
            return super().forward(x1, x2, **options)
        once = super().forward(x1[0], x2[0], **options)
        return once.expand(len(x1), *once.shape)


def _kernel_maker(space: gk.Mesh | sparse.csr_array):
    """A function of the lengthscale, `ν` and the modes. Imports happen here, outside the clock."""
    import geometric_kernels.torch  # noqa: F401 (registers the back end)
    from geometric_kernels import spaces
    from geometric_kernels.frontends.gpytorch import GPyTorchGeometricKernel
    from geometric_kernels.kernels import MaternGeometricKernel

    def make(lengthscale: float, nu: float, modes: int) -> kernels.Kernel:
        if isinstance(space, gk.Mesh):
            theirs = spaces.Mesh(space.vertices.copy(), space.faces.copy())
        else:
            theirs = spaces.Graph(sparse.csr_matrix(space))
        shape = MaternGeometricKernel(theirs, num=modes)
        return _Scaled(GPyTorchGeometricKernel(shape, lengthscale, nu))

    return make


def first_lengthscale(mesh: gk.Mesh) -> float:
    """Where the fit starts: a tenth of the mean side of the bounding box."""
    return float(np.ptp(mesh.vertices, axis=0).mean()) / 10


class _Prior:
    def forward(self, x):
        return distributions.MultivariateNormal(self.mean_module(x), self.covar_module(x))


class _Regression(_Prior, gpytorch.models.ExactGP):
    def __init__(self, x, y, kernel):
        super().__init__(x, y, likelihoods.GaussianLikelihood())
        self.mean_module, self.covar_module = means.ConstantMean(), kernel


class _Classifier(_Prior, gpytorch.models.ApproximateGP):
    def __init__(self, inducing, classes, kernel):
        values = variational.CholeskyVariationalDistribution(len(inducing), torch.Size([classes]))
        each = variational.VariationalStrategy(
            self, inducing, values, learn_inducing_locations=False
        )
        super().__init__(variational.IndependentMultitaskVariationalStrategy(each, classes))
        self.mean_module, self.covar_module = means.ZeroMean(), kernel


def _train(model: gpytorch.Module, objective: gpytorch.Module, x: torch.Tensor, y: torch.Tensor):
    adam = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(_STEPS):
        adam.zero_grad()
        (-objective(model(x), y)).backward()
        adam.step()
    model.eval()


def regression(
    space: gk.Mesh | sparse.csr_array,
    seen: np.ndarray,
    y: np.ndarray,
    lengthscale: float,
    modes: int = MODES,
) -> tuple[Figures, np.ndarray, np.ndarray]:
    """`ExactGP` with `ν = 1.5`: the time, and the mean and total standard deviation everywhere."""
    make, centre, scale = _kernel_maker(space), y.mean(), y.std()
    x, targets = torch.tensor(seen)[:, None], torch.tensor((y - centre) / scale)
    everywhere = torch.arange(len(space) if isinstance(space, gk.Mesh) else space.shape[0])
    with clock(figures := {}):
        model = _Regression(x, targets, make(lengthscale, 1.5, modes)).double()
        _train(model, mlls.ExactMarginalLogLikelihood(model.likelihood, model), x, targets)
        with torch.no_grad():
            chunks = (model.likelihood(model(rows)) for rows in everywhere[:, None].split(_CHUNK))
            mean, std = torch.cat([torch.stack([c.mean, c.stddev]) for c in chunks], dim=1).numpy()
    return figures, centre + scale * mean, scale * std


def classification(
    space: gk.Mesh | sparse.csr_array,
    seen: np.ndarray,
    labels: np.ndarray,
    wanted: np.ndarray,
    lengthscale: float,
) -> tuple[Figures, np.ndarray]:
    """A variational softmax with `ν = 2`: the time, and the probabilities `(wanted, classes)`.

    The labels count from 0. The first 500 labelled points are the inducing points.
    """
    make, classes = _kernel_maker(space), int(labels.max()) + 1
    x, new = (torch.tensor(own).double()[:, None] for own in (seen, wanted))
    torch.manual_seed(0)
    with clock(figures := {}):
        model = _Classifier(x[:_INDUCING], classes, make(lengthscale, 2.0, MODES)).double()
        softmax = likelihoods.SoftmaxLikelihood(num_classes=classes, mixing_weights=False)
        _train(model, mlls.VariationalELBO(softmax, model, len(x)), x, torch.tensor(labels))
        with torch.no_grad():
            shares = [softmax(model(rows)).probs.mean(dim=0) for rows in new.split(_CHUNK)]
    return figures, torch.cat(shares).numpy()
