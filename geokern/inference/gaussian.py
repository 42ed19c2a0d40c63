"""The marginal likelihood of observations with Gaussian noise, from any solver."""

import math
from typing import Any

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from geokern.inference.marginal import Block, Evaluation, Marginal
from geokern.inference.parameters import Parameter, Parameters
from geokern.inference.posteriors.predictor import Conditional, least_squares
from geokern.inference.priors import noise_prior
from geokern.kernels import Kernel
from geokern.solvers.contract import SMALLEST_NOISE, UnstableError, varying_variance

_NOISE_STEP = 3.0  # the likelihood curves far less in the noise than in a lengthscale
_NOISE_STARTS = np.log([1e-4, 0.7])  # of the data's variance


class GaussianMarginal(Marginal):
    """`y ~ N(Xβ, K + noise)`. With priors this is the restricted likelihood, as `β` has a flat one.

    Args:
        noise: A number, or the known variance of each row.
        learn_noise: Whether that number is free.
    """

    def __init__(
        self,
        kernel: Kernel,
        points: Tensor,
        blocks: list[Block],
        method: str,
        has_priors: bool,
        noise: Any,
        learn_noise: bool,
    ) -> None:
        super().__init__(kernel, points, blocks, method, has_priors)
        self._known = None if learn_noise else points.new_tensor(noise).expand(len(points))
        self.logs = {}
        if learn_noise:
            self.logs["noise_variance"] = points.new_tensor(math.log(noise), requires_grad=True)
        # Solving for the least-squares residuals keeps a large mean from eating their digits.
        self._offsets = [least_squares(block.design, block.values) for block in blocks]
        self.spread, self.is_informative = spread_of(blocks)
        if kernel.is_flow and not blocks[0].design.shape[1]:  # equal only in the directions given
            self.is_informative = any(bool(block.values.any()) for block in blocks)
        self._floor, self._is_detached = 0.0, False

    def choose(self, fitting: bool, failed: dict[str, str]) -> None:
        is_bounded = fitting and self._known is None  # by the search
        self._floor = SMALLEST_NOISE * varying_variance(self.kernel, self.points) * (not is_bounded)
        super().choose(fitting, failed)

    def noises(self) -> list[Tensor]:
        noise = self._known
        if noise is None:
            noise = self.logs["noise_variance"].detach().exp().expand(len(self.points))
        return [noise[block.rows].clamp(min=self._floor) for block in self.blocks]

    def own_parameters(self) -> list[Parameter]:
        level = math.log(self.spread)
        low, high = np.log([SMALLEST_NOISE, 1e6]) + math.log(
            varying_variance(self.kernel, self.points)
        )
        prior, starts = noise_prior(level), tuple(level + _NOISE_STARTS)
        return [
            Parameter(*item, low, high, _NOISE_STEP, prior, starts) for item in self.logs.items()
        ]

    def scales(self) -> list[Tensor]:
        own = self.kernel.scale_parameters()
        return [*own, *self.logs.values()] if own and self.logs and not self._is_detached else []

    def detach_noise(self, parameters: Parameters, freedom: float) -> bool:
        """Exact values that follow from others would shrink the variance, to lower the floor.

        That takes a kernel of finite rank, as with several points in one triangle.
        """
        is_low = parameters.position() < parameters.low + 1e-3
        is_finite = all(leaf.rank for leaf in self.kernel.leaves() if leaf.movable)
        if not (is_finite and self.scales() and is_low[-1] and freedom < 0.9 * self.count):
            return False
        self._is_detached = True
        return True

    def evaluate(
        self, parameters: Parameters | None = None, gradient: bool = False, rescale: bool = False
    ) -> Evaluation:
        parts, quadratic, determinant, restricted, lost = [], 0.0, 0.0, 0.0, 0
        for block, solver, noise, offset in zip(
            self.blocks, self.solvers, self.noises(), self._offsets, strict=True
        ):
            with torch.set_grad_enabled(gradient):
                base = solver.factor(noise)
            flat = offset.new_zeros(len(offset))
            parts.append(part := Conditional.of(base, block.design, block.values, offset, flat))
            quadratic += float(torch.einsum("ij,ij->", *part.solution))
            determinant += len(block.columns) * base.log_determinant
            restricted += len(block.columns) * part.factor.log_determinant
            lost += offset.numel()
        if not math.isfinite(quadratic + restricted):
            raise UnstableError("the likelihood is not finite")
        quadratic, count = max(quadratic, 1e-300), self.count - lost * self.has_priors
        shift = 0.0
        if rescale and parameters is not None and parameters.is_scale.any():
            shift = self._best_shift(parameters, quadratic, count)

        def negative_log(determinant: float, count: int) -> float:
            volume = count * (math.log(2 * math.pi) + shift)
            return (quadratic * math.exp(-shift) + determinant + volume) / 2

        penalty, by_prior = self.penalty(parameters, shift)
        value = negative_log(restricted if self.has_priors else determinant, count) + penalty
        log_likelihood = -negative_log(determinant, self.count)
        if not gradient or parameters is None:
            return Evaluation(value, log_likelihood, parts, None, shift)
        surrogate, freedom = self._derivative(parts, math.exp(-shift / 2))
        found = parameters.gradient(surrogate) + by_prior
        return Evaluation(value, log_likelihood, parts, found, shift, freedom)

    def _best_shift(self, parameters: Parameters, quadratic: float, count: int) -> float:
        """The logarithm of the best multiple of the whole covariance."""
        likeliest = math.log(quadratic / count)
        if not self.has_priors:
            return likeliest
        prior = type(parameters.prior)(*(own[parameters.is_scale] for own in parameters.prior))
        logs = parameters.position()[parameters.is_scale] + likeliest

        def derivative(more: float) -> float:
            return -count * math.expm1(-more) / 2 + prior.penalty(logs + more)[1].sum()

        if derivative(50) <= 0:  # very few values: the priors alone hold the scale
            return likeliest + 50
        return likeliest + optimize.brentq(derivative, -50, 50, xtol=1e-10)

    @torch.enable_grad()
    def _derivative(self, parts: list[Conditional], scale: float) -> tuple[Tensor, float]:
        """A scalar with the gradient of the negative log likelihood, and `tr K C⁻¹`."""
        surrogate, freedom = self.points.new_zeros(()), float(self.count)
        for part in parts:
            factor, solution = part.factor, part.solution * scale
            if not self.has_priors:
                factor, solution = factor.base, factor.split(solution)[0]  # type: ignore[assignment]
            own, by_noise = factor.derivative(solution, solution, solution.shape[2])
            surrogate = surrogate + own + by_noise * sum(self.logs.values())
            freedom -= 2 * by_noise + float(factor.noise @ factor.weights(solution).square().sum(1))
        return surrogate, freedom


def spread_of(blocks: list[Block]) -> tuple[float, bool]:
    """The variance that the fixed effects leave, and whether the values tell it.

    They do not if none is left, or if they are all equal. Their own spread, or else their size, is
    then the only scale that there is.
    """
    count = sum(block.values.numel() for block in blocks)
    offsets = [least_squares(block.design, block.values) for block in blocks]
    pairs = zip(blocks, offsets, strict=True)
    left = sum(float((block.values - block.design @ own).square().sum()) for block, own in pairs)
    square = sum(float(block.values.square().sum()) for block in blocks)
    varying = max(float(block.values.var(dim=0, correction=0).mean()) for block in blocks)
    if varying <= 1e-28 * square / count:
        return square / count or 1.0, False
    return (left / count, True) if left > 1e-28 * square else (varying, False)
