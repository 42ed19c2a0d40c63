"""The marginal likelihood of Gaussian observations, from any solver."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from geokern.models.solvers.contract import Solver, UnstableError


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The likelihood of values `(n, m)` under a factored covariance `C`.

    Attributes:
        level: The constant mean `(m,)`: `1ᵀC⁻¹y / 1ᵀC⁻¹1`, or zero.
        weights: `C⁻¹(y − level)`.
        quadratic: `(y − level)ᵀ C⁻¹ (y − level)`, summed over the signals.
    """

    level: Tensor
    weights: Tensor
    quadratic: float
    log_determinant: float

    @classmethod
    def of(cls, solver: Solver, values: Tensor, constant: bool) -> "Likelihood":
        level = values.new_zeros(values.shape[1])
        if constant:
            # Solving for the centred values keeps a large mean from eating their digits.
            level = values.mean(dim=0)
            solved = solver.solve(
                torch.column_stack([values - level, values.new_ones(len(values))])
            )
            shift = solved[:, :-1].sum(dim=0) / solved[:, -1].sum()
            level, weights = level + shift, solved[:, :-1] - solved[:, -1:] * shift
        else:
            weights = solver.solve(values)
        quadratic = float(((values - level) * weights).sum())
        if not math.isfinite(quadratic + solver.log_determinant):
            raise UnstableError("the likelihood is not finite")
        return cls(level, weights, max(quadratic, 0.0), solver.log_determinant)

    @property
    def best_scale(self) -> float:
        """The multiple of `C` that is most likely."""
        return self.quadratic / self.weights.numel()

    def log(self, scale: float = 1.0) -> float:
        """The log density of the values under `scale · C`."""
        volume = self.weights.numel() * math.log(2 * math.pi * scale)
        return -(self.quadratic / scale + self.weights.shape[1] * self.log_determinant + volume) / 2
