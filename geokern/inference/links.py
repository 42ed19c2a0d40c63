"""Link functions, and the moments of the signal that a Gaussian linear predictor gives."""

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.special import log_ndtr

from geokern.kernels.points.chunks import in_chunks

BENT_NODES = 80
_BENT_REACH = 9.0  # standard deviations
_NODES = 48
HEADROOM = math.log(100)
_WIDE = 1.0  # a standard deviation of η below which its tails cannot dominate the moments


@cache
def _hermite_rule() -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    return nodes, weights / weights.sum()


def hermite_rule(like: Tensor) -> tuple[Tensor, Tensor]:
    """Gauss–Hermite nodes and weights for an average over a standard normal number."""
    nodes, weights = _hermite_rule()
    return like.new_tensor(nodes), like.new_tensor(weights)


def bent_rule(mean: Tensor, std: Tensor, bend: Any = 0.0) -> tuple[Tensor, Tensor]:
    """Standardised nodes `(n, k)` and their log weights, for averages over normal `η` `(n, 1)`.

    Beside a wide `η`, a link or a likelihood is a step at its `bend`, which Gauss–Hermite nodes
    miss. These are evenly spaced in `asinh(η − bend)`, for the trapezoidal rule.
    """
    std = std.clamp(min=1e-6)
    low, high = ((mean - bend + side * _BENT_REACH * std).asinh() for side in (-1, 1))
    angles = low + (high - low) * mean.new_tensor(np.linspace(0, 1, BENT_NODES))
    nodes = (angles.sinh() + bend - mean) / std
    return nodes, (angles.cosh().log() - nodes**2 / 2).log_softmax(dim=1)


class Link:
    """The identity: the signal is the linear predictor `η` itself."""

    def __call__(self, signal: Tensor) -> Tensor:
        return signal

    def inverse(self, latent: Tensor) -> Tensor:
        return latent

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The signal's mean and variance, from those of `η`."""
        return mean, variance

    def capped(self, latent: Tensor, mean: Tensor, std: Tensor) -> Tensor:
        """Values of an `η` with this `mean` and `std`, as they count in the signal's moments."""
        return latent


class Log(Link):
    """The logarithm. Moments count a value of `η` above `ceiling` as `ceiling`.

    Where `η` is wide, the moments of a log-normal would come from rates far above any that the
    data has. The ceiling is at least `HEADROOM` above the mean.
    """

    def __init__(self, ceiling: float = math.inf) -> None:
        self.ceiling = ceiling

    def __call__(self, signal: Tensor) -> Tensor:
        return signal.clamp(min=0).log()

    def inverse(self, latent: Tensor) -> Tensor:
        return latent.exp()

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        expected, std = (mean + variance / 2).exp(), variance.clamp(min=1e-300).sqrt()
        reach = (self.ceiling - mean).clamp(min=HEADROOM) / std
        is_cut = (reach < 2 * std + 7) & (std > _WIDE)
        first, second = (
            (power * mean + power**2 * variance / 2 + log_ndtr(reach - power * std)).exp()
            + (power * (mean + reach * std) + log_ndtr(-reach)).exp()
            for power in (1, 2)
        )
        spread = expected**2 * variance.expm1()
        return first.where(is_cut, expected), (second - first**2).where(is_cut, spread)

    def capped(self, latent: Tensor, mean: Tensor, std: Tensor) -> Tensor:
        ceiling = (mean + HEADROOM).clamp(min=self.ceiling)
        return latent.minimum(ceiling.where(std > _WIDE, math.inf))


class Logit(Link):
    def __call__(self, signal: Tensor) -> Tensor:
        return signal.clamp(0, 1).logit()

    def inverse(self, latent: Tensor) -> Tensor:
        return latent.sigmoid()

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        def both(pairs: Tensor) -> Tensor:
            centre, std = pairs.T[..., None]
            nodes, logs = bent_rule(centre, std)
            chances, shares = (centre + std * nodes).sigmoid(), logs.exp()
            first = (chances * shares).sum(dim=1, keepdim=True)
            return torch.column_stack([first, ((chances - first) ** 2 * shares).sum(dim=1)])

        rarer = -mean.abs()  # the smaller of the two probabilities keeps its digits
        pairs = torch.stack([rarer.flatten(), variance.flatten().sqrt()], dim=1)
        small, spread = in_chunks(both, pairs, 4 * BENT_NODES).T.reshape(2, *mean.shape)
        return torch.where(mean > 0, 1 - small, small), spread
