"""Variational layers: functions that share a kernel and Gaussian values at inducing points."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from geokern.inference.inducing.collapsed_search import CollapsedSearch
from geokern.inference.inducing.hidden_layers import Bridge
from geokern.inference.inducing.points import factor, inverse, jitter, require_room
from geokern.inference.inducing.posterior import Posterior
from geokern.inference.parameters import Parameter
from geokern.triangular import whitened

HIDDEN_DRAWS = 8
"""Of each hidden value in a step, in mirrored pairs."""


class _QuadraticForms(torch.autograd.Function):
    """`fᵀ A f` `(n, c)` for each row `f` and each symmetric `A`; the gradient reuses `A f`."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, matrices: Tensor) -> Tensor:
        ctx.save_for_backward(rows, products := rows @ matrices)
        return torch.linalg.vecdot(products, rows).T

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor | None]:
        (rows, products), weights = ctx.saved_tensors, outer.T[..., None]
        by_matrices = rows.T @ (weights * rows) if ctx.needs_input_grad[1] else None
        return (2 * weights * products).sum_to_size(rows.shape), by_matrices


class Layer:
    """Goes on from a collapsed fit, whose kernel and inducing points it keeps moving.

    Attributes:
        mean: As a `Posterior`'s.
        root: Likewise; it is triangular.
    """

    mean: Tensor
    root: Tensor

    def __init__(self, start: CollapsedSearch) -> None:
        require_room(len(start.inducing), start.data.values.shape[1])
        self.kernel, self.inducing = start.kernel, start.inducing
        self.hyperparameters = start.hyperparameters

    def marginals(
        self, points: Tensor, design: Tensor, features: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The `features` `(n, m + p)`, the means `(n, c)`, and the variances for each root.

        The variances are those given the coefficients.
        """
        kernel, inducing, count = self.kernel, self.inducing(), len(self.inducing)
        if features is None:
            own = whitened(factor(kernel, inducing), kernel.gram(points, inducing))
            features = torch.cat([own.detach(), design], dim=1)
        else:
            own = features[:, :count]
        root = self.root[:, :count, :count].triu()
        change = _QuadraticForms.apply(own, root @ root.mT - torch.eye(count).to(root))
        variance = kernel.paired(points, points)[:, None] + change
        mean = own @ self.mean[:count] + design @ self.mean[count:]
        return features, mean, variance.clamp(min=jitter(kernel, inducing))

    def divergence(self) -> Tensor:
        """`KL(q ‖ p)` of the inducing values, given the coefficients."""
        count = len(self.inducing)
        root = self.root[:, :count, :count].triu()
        each = root.square().sum(dim=(1, 2)) - root.diagonal(0, 1, 2).square().log().sum(dim=1)
        return (self.mean.shape[1] * (each.mean() - count) + self.mean[:count].square().sum()) / 2

    def posterior(self) -> Posterior:
        return Posterior(self.kernel, self.inducing(), self.mean, self.root.triu())


class HiddenLayer(Layer):
    """A layer whose distribution Adam moves, and whose `bridge` leads to the next.

    Args:
        keeps_variance: The bound treats layers as independent, so it overcharges for a warp, and
            would rather shrink its variance to nothing. If true, that stays as it was started.
    """

    def __init__(self, start: CollapsedSearch, bridge: Bridge, keeps_variance: bool) -> None:
        super().__init__(start)
        self.bridge, first = bridge, start.bound(start.data).posterior()
        self.mean = first.mean.requires_grad_()
        self.root = first.root.repeat(self.mean.shape[1], 1, 1).requires_grad_()
        kept = set(self.kernel.scale_parameters() * keeps_variance)
        self.hyperparameters = [own for own in self.hyperparameters if own.raw not in kept]

    def parameters(self) -> list[Parameter]:
        return [Parameter("mean", self.mean), Parameter("root", self.root)]

    def draw(self, points: Tensor, random: np.random.Generator) -> Tensor:
        """The next layer's points `(draws, n, width)`, from one or as many sets of points."""
        flat = points.flatten(end_dim=1)
        mean, variance = (
            part.unflatten(0, points.shape[:2]) for part in self.marginals(flat, flat[:, :0])[1:]
        )
        half = points.new_tensor(random.normal(size=(HIDDEN_DRAWS // 2, *mean.shape[1:])))
        return self.bridge(points, mean + variance.sqrt() * torch.cat([half, -half]))


class LastLayer(Layer):
    """The layer that observations depend on, which takes natural gradient steps.

    The coefficients take Newton's step along with the inducing values. So they arrive as quickly,
    and the joint `precision` has their generalised least-squares covariance as its inverse.

    Args:
        shared: Whether its functions have one covariance, as they do under Gaussian noise.
    """

    @torch.no_grad()
    def __init__(self, start: CollapsedSearch, shared: bool) -> None:
        super().__init__(start)
        self.mean, precision = start.bound(start.data).joint()
        self.precision = precision.repeat(1 if shared else self.mean.shape[1], 1, 1)
        self.root = inverse(torch.linalg.cholesky(self.precision)).mT

    def step(self, mean: Tensor, precision: Tensor, gradient: Tensor) -> bool:
        """Take this `precision`, and move by its inverse times `gradient` from `mean`, if possible.

        Heavy tails can ask for a precision that is not positive definite.
        """
        lower, failures = torch.linalg.cholesky_ex(precision)
        if failures.any():
            return False
        self.precision, self.root = precision, inverse(lower).mT
        self.mean = mean + (self.root @ (self.root.mT @ gradient.T[..., None]))[..., 0].T
        return True
