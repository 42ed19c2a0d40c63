"""What follows from a dense lower Cholesky factor `L` in torch."""

import torch
from torch import Tensor

_BLOCK = 96


def whitened(factor: Tensor, rows: Tensor) -> Tensor:
    """`rows @ factor⁻ᵀ`. One factor serves a whole batch of rows without being copied."""
    if factor.ndim == 2 and rows.ndim > 2:
        return whitened(factor, rows.flatten(end_dim=-2)).reshape(rows.shape)
    return torch.linalg.solve_triangular(factor, rows.mT, upper=False).mT


def solve_with(factor: Tensor, values: Tensor) -> Tensor:
    """`(LLᵀ)⁻¹ values`; torch's own `cholesky_solve` would copy the factor."""
    half = torch.linalg.solve_triangular(factor, values, upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)


def inverse_from(factor: Tensor) -> Tensor:
    """`S = (LLᵀ)⁻¹` in `2n³/3` operations, by matrix products, which outrun LAPACK's routine.

    From the last block of columns back: with `X = L₂₁L₁₁⁻¹`, `S₂₁ = −S₂₂X` and
    `S₁₁ = (L₁₁L₁₁ᵀ)⁻¹ − XᵀS₂₁`.
    """
    size = factor.shape[-1]
    if size < 5 * _BLOCK or (factor.requires_grad and torch.is_grad_enabled()):
        return torch.cholesky_inverse(factor).mT  # in the layout of the kernel's arrays
    inverse = factor.new_empty(factor.shape)
    for first in reversed(range(0, size, _BLOCK)):
        own, later = slice(first, first + _BLOCK), slice(first + _BLOCK, None)
        corner = factor[..., own, own]
        gain = torch.linalg.solve_triangular(
            corner, factor[..., later, own], upper=False, left=False
        )
        below = (inverse[..., later, later] @ gain).neg_()
        inverse[..., later, own], inverse[..., own, later] = below, below.mT
        inverse[..., own, own] = torch.cholesky_inverse(corner) - gain.mT @ below
    return inverse
