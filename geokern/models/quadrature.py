"""Fixed nodes for averaging over a standard normal vector."""

import torch
from torch import Tensor


def normal_nodes(count: int, dimension: int, like: Tensor) -> Tensor:
    """`(count, dimension)` equally weighted Sobol nodes in mirrored pairs, of variance one."""
    sobol = torch.quasirandom.SobolEngine(dimension, scramble=True, seed=0)
    half = torch.special.ndtri(sobol.draw(count // 2, dtype=torch.float64).clamp(1e-6, 1 - 1e-6))
    nodes = torch.cat([half, -half])
    return (nodes / nodes.square().mean(dim=0).sqrt()).to(like)
