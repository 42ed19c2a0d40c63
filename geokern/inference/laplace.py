"""Laplace's approximation on any solver: Newton's method over factors with the noise `1/W`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from geokern.inference.gaussian import spread_of
from geokern.inference.likelihoods import Likelihood
from geokern.inference.marginal import Block, Evaluation, Marginal
from geokern.inference.parameters import Parameter, Parameters
from geokern.inference.posteriors.pooling import PooledTerms, Skew
from geokern.inference.posteriors.predictor import Conditional, Posterior
from geokern.inference.posteriors.propagation import propagated
from geokern.kernels import Kernel
from geokern.solvers.contract import Solver, UnstableError

_LEAST_WEIGHT = 1e-8
_CONVERGED = 1e-4  # the largest change of η in a step
_LONGEST_STEP = 4.0
_MOST_STEPS = 200
_WITHOUT_PRIORS = 200.0  # times a prior standard deviation; separated data still cannot diverge


class _Signal:
    """One column of a block's values, with the mode that it last had."""

    def __init__(self, block: Block, column: int, sizes: Tensor, marginal: LaplaceMarginal) -> None:
        self.block, self.column, self.sizes = block, column, sizes
        self.values = block.values[:, column : column + 1]
        self.latent = marginal.family.guess(self.values, sizes)
        stds = marginal.family.prior_stds(block.design, marginal.constant)
        self.offset = torch.zeros_like(stds)[:, None]
        if marginal.constant:
            self.offset[0] = marginal.family.level(self.latent)
        self.precision = (stds * (1 if marginal.has_priors else _WITHOUT_PRIORS)) ** -2
        self.prior_mean = block.design @ self.offset

    def conditional(
        self, solver: Solver, latent: Tensor, score: Tensor, weights: Tensor
    ) -> Conditional:
        """The posterior if log densities had this `score` and curvature `−weights` at `latent`."""
        noise = 1 / weights.detach().clamp(min=_LEAST_WEIGHT)
        working = latent + score.detach() * noise
        base = solver.factor(noise[:, 0])
        return Conditional.of(base, self.block.design, working, self.offset, self.precision)


class LaplaceMarginal(Marginal):
    """`y ~ family(Xβ + f)`, with `f` integrated out around the mode (Rasmussen and Williams, 3.4).

    Args:
        family: Its values depend on one entry of `η` each, and its log density is concave.
        sizes: The exposure or trials `(n,)` of each row.
        constant: Whether the first column of the design is the constant.
        is_plain: Whether to predict from the mode at the likeliest coefficients, as packages for
            maximum likelihood do, and not from the posterior's corrected mean.
    """

    reweighted = True

    def __init__(
        self,
        kernel: Kernel,
        points: Tensor,
        blocks: list[Block],
        method: str,
        has_priors: bool,
        family: Likelihood,
        sizes: Tensor,
        constant: bool,
        is_plain: bool,
    ) -> None:
        super().__init__(kernel, points, blocks, method, has_priors)
        self.family, self.logs, self.constant = family, family.logs, constant
        self.is_plain = is_plain
        self._signals = [
            [_Signal(block, at, sizes[block.rows, None], self) for at in range(len(block.columns))]
            for block in blocks
        ]
        self.spread = max(family.spread(signal.latent) for own in self._signals for signal in own)
        if not family.is_discrete:  # equal values would drive the dispersion to its bound
            links = [replace(block, values=family.link(block.values)) for block in blocks]
            self.is_informative = spread_of(links)[1]

    def start(self) -> None:
        self.kernel.start(self.points, self.spread / 2)
        signal = self._signals[0][0]
        self.family.start(signal.values, signal.sizes)

    def afresh(self) -> Self:
        twin = self.copy()
        for signal in (signal for own in twin._signals for signal in own):
            signal.latent = self.family.guess(signal.values, signal.sizes)
        return twin

    def _each(self) -> Iterator[tuple[_Signal, Solver]]:
        pairs = zip(self._signals, self.solvers, strict=True)
        return ((signal, solver) for own, solver in pairs for signal in own)

    def groups(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((block.rows, at) for block in self.blocks for at in block.columns[:, None])

    def own_parameters(self) -> list[Parameter]:
        return self.family.parameters()

    def _derivatives(self, signal: _Signal, latent: Tensor, order: int) -> list[Tensor]:
        return self.family.derivatives(signal.values, signal.sizes, latent, order)

    def noises(self) -> list[Tensor]:
        weights = [
            [-self._derivatives(s, s.latent, 2)[2].detach() for s in own] for own in self._signals
        ]
        return [1 / torch.cat(own, dim=1).amax(dim=1).clamp(min=_LEAST_WEIGHT) for own in weights]

    @torch.no_grad()
    def _objective(self, signal: _Signal, latent: Tensor, weights: Tensor) -> float:
        """The log posterior at `latent`, the prior mean plus the prior covariance by `weights`."""
        density = self.family.log_density(signal.values, signal.sizes, latent).sum()
        value = float(density - (weights * (latent - signal.prior_mean)).sum() / 2)
        return value if math.isfinite(value) else -math.inf

    def _mode(self, signal: _Signal, solver: Solver, gradient: bool) -> Conditional:
        """Newton's method from the last mode, with each step halved until the posterior rises."""
        latent, weights, value, last = signal.latent, None, -math.inf, math.inf
        for _ in range(_MOST_STEPS):
            _, score, curvature = self._derivatives(signal, latent, 2)
            is_final = gradient and last < 30 * _CONVERGED**0.5
            with torch.set_grad_enabled(is_final):
                part = signal.conditional(solver, latent, score, -curvature)
            step = part.fitted - latent
            size = float(step.abs().max())
            if not math.isfinite(size):
                break
            if (
                size < _CONVERGED or last <= size < 100 * _CONVERGED
            ):  # or rounding is all that is left
                signal.latent = part.fitted
                if is_final or not gradient:
                    return part
                size = 0.0
            if weights is None and size > _LONGEST_STEP:  # no objective is known to compare with
                latent = latent + step * (_LONGEST_STEP / size)
            else:
                origin = part.weights if weights is None else weights
                for share in 0.5 ** np.arange(30):
                    trial = latent + share * step, origin + share * (part.weights - origin)
                    found = self._objective(signal, *trial)
                    if found >= value - 1e-9 * abs(value) or size < 0.1:
                        break
                (latent, weights), value = trial, found
            last = size
            del part  # the next factor needs the memory
        raise UnstableError("Newton's method did not find the posterior's mode")

    def evaluate(
        self, parameters: Parameters | None = None, gradient: bool = False, rescale: bool = False
    ) -> Evaluation:
        parts, value, log_likelihood, freedom = [], 0.0, 0.0, 0.0
        surrogate = self.points.new_zeros(())
        for signal, solver in self._each():
            parts.append(part := self._mode(signal, solver, gradient))
            factor, joint = part.factor, self._objective(signal, part.fitted, part.weights)
            volume = float(factor.noise.log().sum())
            prior = float(signal.precision @ factor.split(part.solution)[1][:, 0] ** 2) / 2
            log_likelihood += joint + prior - (factor.base.log_determinant - volume) / 2
            integrated = factor if self.has_priors else factor.base
            value += (integrated.log_determinant - volume) / 2 - joint
            if gradient:
                own, effective = self._derivative(signal, part)
                with torch.enable_grad():
                    surrogate, freedom = surrogate + own, freedom + effective
        penalty, by_prior = self.penalty(parameters)
        if not gradient or parameters is None:
            return Evaluation(value + penalty, log_likelihood, parts)
        found = parameters.gradient(surrogate) + by_prior
        return Evaluation(value + penalty, log_likelihood, parts, found, freedom=freedom)

    def _derivative(self, signal: _Signal, part: Conditional) -> tuple[Tensor, float]:
        """A scalar with the gradient of the negative log marginal likelihood, and `tr K C⁻¹`.

        The mode moves with the hyperparameters, and so changes the log-determinant by
        `tᵀ dη`, where `t = ½ Var(η) ∂W/∂η` and `dη = D C⁻¹ dK a` for the weights `a`.
        """
        factor, noise = part.factor, part.factor.noise[:, None]
        integrated = factor if self.has_priors else factor.base
        density, score, second, third = self._derivatives(signal, part.fitted, 3)
        with torch.no_grad():
            variance = integrated.observed_variance()[:, None]
            pull = -variance * third * noise / 2
            pulled = factor.solve(pull)
            sides = [part.solution, part.solution - 2 * pulled]
            if not self.has_priors:
                sides = [factor.split(side)[0] for side in sides]
            moved = pull - noise * factor.weights(pulled)
        with torch.enable_grad():
            surrogate = integrated.derivative(sides[0], sides[1], 1)[0]
            if self.logs:
                surrogate = surrogate + (moved * score - density - variance * second / 2).sum()
        return surrogate, float((variance / noise).sum())

    @torch.no_grad()
    def refined(self, evaluation: Evaluation) -> list[Conditional]:
        pairs = zip(self._each(), evaluation.parts, strict=True)
        if self.is_plain:
            return [self._likeliest(signal, part) for (signal, _), part in pairs]
        return [
            propagated(part, self.family, own.values, own.sizes, partial(own.conditional, solver))
            for (own, solver), part in pairs
        ]

    @torch.no_grad()
    def skew(self, posterior: Posterior) -> Skew | None:
        """Classes need none: expectation propagation gives their probabilities well enough."""
        if self.family.has_classes:
            return None
        pooled = []
        for (own, solver), group in zip(self._each(), posterior.groups, strict=True):
            observed = self.family, own.values, own.sizes, own.block.design
            pooled.append(PooledTerms(solver, group, *observed, own.precision))
        is_skewed = any(own.is_skewed for own in pooled)
        return Skew(posterior, pooled) if is_skewed else None

    @torch.no_grad()
    def coupled_coefficients(self, evaluation: Evaluation) -> np.ndarray:
        pairs = zip(self._each(), evaluation.parts, strict=True)
        found = [self._likeliest(signal, part).coefficients for (signal, _), part in pairs]
        order = np.argsort([columns[0] for _, columns in self.groups()])
        return torch.cat(found, dim=1).cpu().numpy()[:, order]

    def _likeliest(self, signal: _Signal, part: Conditional) -> Conditional:
        """Move the coefficients from the joint mode to the peak of their marginal likelihood.

        It is one Newton step, halved while the likelihood falls far below its quadratic model, as
        it does where the classes are separated.
        """
        factor, derivatives = part.factor, self._derivatives(signal, part.fitted, 3)
        density, score, second, third = (own.detach() for own in derivatives)
        pull = factor.base.observed_variance()[:, None] * third * factor.noise[:, None] / 2
        change = factor.split(factor.solve(pull))[1]
        for share in 0.5 ** np.arange(30):
            moved = replace(part, solution=factor.shifted(part.solution, share * change))
            step = moved.fitted - part.fitted
            found = self.family.log_density(signal.values, signal.sizes, moved.fitted)
            if (density + score * step + second * step**2 - found).sum() < 1:
                break
        return moved
