"""The distribution of the linear predictor at each point, which is normal or skewed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus
from torch.special import ndtri

from geokern.inference.links import Link, hermite_rule
from geokern.kernels.points.chunks import in_chunks

_NODES, _REACH = 128, 8.5  # standard deviations
_LEAST_SHARE = 0.1  # of the variance; the nodes would not resolve a smaller skewed part
_ROUNDING = 1e-15  # of a Fourier transform
_HERMITE_TERMS = 24


@dataclass(frozen=True, eq=False)
class Marginals:
    """`η = u + ε` at each point, for a normal `ε` and a `u` that one pooled likelihood term skews.

    In its own standard deviations `z`, `u` has a normal cavity of precision `1 − ρ`, and a term
    with the slope `ρ g` at 0 and the curvature `ρ R σ′(c + w z) / σ′(c)`, for the logistic `σ`.
    Every family has such a curvature, with `c = −∞` for the Poisson and `c = ∞` for the gamma.

    Attributes:
        mean: Of the normal approximation, in any shape.
        variance: Likewise.
        shapes: With a last axis for `u`'s share of the variance, `ρ`, `log w`, `log R`, `c`
            and `g`. Where `ρ` is 0, or without them, `η` is normal.
    """

    mean: Tensor
    variance: Tensor
    shapes: Tensor | None = None

    @property
    def std(self) -> Tensor:
        return self.variance.clamp(min=0).sqrt()

    def arranged(self, arrange: Callable[[Tensor], Tensor]) -> Marginals:
        """The same, with every array passed through `arrange`."""
        shapes = self.shapes
        if shapes is not None:
            shapes = torch.stack([arrange(own) for own in shapes.unbind(-1)], dim=-1)
        mean, variance = arrange(self.mean), arrange(self.variance)
        return replace(self, mean=mean, variance=variance, shapes=shapes)

    def _where_skewed(
        self, normal: Tensor, compute: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
    ) -> Tensor:
        """`normal` `(..., k)`, with its skewed rows from `compute(row, mean, nodes, chances)`."""
        if self.shapes is None or not (is_skewed := self.shapes[..., 1] > 0).any():
            return normal

        def rows(table: Tensor) -> Tensor:
            given, mean, std, shapes = table.split([normal.shape[-1], 1, 1, 6], dim=1)
            steps, chances = _standardised(shapes)
            return compute(given, torch.cat([mean, std], dim=1), mean + std * steps, chances)

        parts = normal, self.mean[..., None], self.std[..., None], self.shapes
        table, found = torch.cat([own[is_skewed] for own in parts], dim=1), normal.clone()
        found[is_skewed] = in_chunks(rows, table, 4 * _NODES + normal.shape[-1])
        return found

    def moments(self, link: Link) -> tuple[Tensor, Tensor]:
        """The signal's mean and variance."""

        def skewed(_: Tensor, normal: Tensor, nodes: Tensor, chances: Tensor) -> Tensor:
            signal = link.inverse(link.capped(nodes, *normal.T[..., None]))
            mean = (chances * signal).sum(dim=1, keepdim=True)
            return torch.column_stack([mean, (chances * (signal - mean) ** 2).sum(dim=1)])

        normal = torch.stack(link.moments(self.mean, self.variance.clamp(min=0)), dim=-1)
        mean, variance = self._where_skewed(normal, skewed).unbind(-1)
        return mean, variance

    def from_normal(self, latent: Tensor) -> Tensor:
        """The `η` `(..., k)` at the quantiles that these have under the normal approximation."""
        return self._where_skewed(latent, partial(_transported, is_back=False))

    def to_normal(self, latent: Tensor) -> Tensor:
        """The inverse of `from_normal`."""
        return self._where_skewed(latent, partial(_transported, is_back=True))

    def correlation(self, link: Link, covariance: Tensor, other: Marginals) -> Tensor:
        """The signal's `(n1, n2, ...)` with the `other` points, from the `covariance` of `η`.

        By Mehler's formula it is `Σ aₖ bₖ rᵏ`, over each side's Hermite coefficients.
        """
        left, right = self._hermite_coefficients(link), other._hermite_coefficients(link)
        scales = (self.std[:, None] * other.std).view_as(covariance)
        latent, total = (covariance / scales.clamp(min=1e-300)), torch.zeros_like(covariance)
        for order in reversed(range(_HERMITE_TERMS)):
            total += (left[:, None, ..., order] * right[..., order]).view_as(total)
            total *= latent
        return total

    def _hermite_coefficients(self, link: Link) -> Tensor:
        nodes, weights = hermite_rule(self.mean)
        hermite = np.polynomial.hermite_e.hermevander(nodes.cpu().numpy(), _HERMITE_TERMS)[:, 1:]
        norms = np.sqrt(np.arange(1, _HERMITE_TERMS + 1)).cumprod()
        mean, std = self.mean[..., None], self.std[..., None]
        signal = link.inverse(link.capped(self.from_normal(mean + std * nodes), mean, std))
        found = signal @ (weights[:, None] * nodes.new_tensor(hermite / norms))
        return normalize(found, dim=-1, eps=1e-300)


def _standardised(shapes: Tensor) -> tuple[Tensor, Tensor]:
    """Even steps `(n, k)` in standard deviations of the normal approximation, and their chances."""
    share, pull, width, height, centre, slope = shapes.T[..., None]
    pull, share = pull * (share / _LEAST_SHARE).clamp(max=1) ** 1.5, share.clamp(min=_LEAST_SHARE)
    steps = shapes.new_tensor(np.linspace(-_REACH, _REACH, _NODES))
    # The term is mirrored where c is positive, so that its linear part cannot swamp the rest.
    z, width, centre = (
        steps / share.sqrt(),
        width.exp().copysign(-centre),
        -centre.abs().clamp(max=300),
    )
    chance = centre.sigmoid()
    bent = softplus(centre + width * z, threshold=40) - softplus(centre) - chance * width * z
    scale = pull * height.exp() / (width**2 * chance * (1 - chance))
    chances = (pull * slope * z - (1 - pull) * z**2 / 2 - scale * bent).softmax(dim=1)
    # Add ε by a convolution, with room so that no tail wraps around.
    lags = (steps[1] - steps[0]) * torch.fft.fftfreq(2 * _NODES, 0.5 / _NODES).to(steps)
    blur = (-(lags**2) / (2 * (1 - share).clamp(min=1e-6))).softmax(dim=1)
    chances = torch.fft.irfft(torch.fft.rfft(chances, 2 * _NODES) * torch.fft.rfft(blur))
    chances = chances[:, :_NODES].where(chances[:, :_NODES] > _ROUNDING, 0)
    return steps, chances / chances.sum(dim=1, keepdim=True)


def _transported(
    given: Tensor, normal: Tensor, nodes: Tensor, chances: Tensor, is_back: bool
) -> Tensor:
    """Interpolate between the edges of the nodes' cells and their normal counterparts."""
    mean, std = normal.T[..., None]
    below, above = chances.cumsum(dim=1)[:, :-1], chances.flip(1).cumsum(dim=1).flip(1)[:, 1:]
    scores = ndtri(torch.minimum(below, above)).clamp(min=-_REACH).copysign(below - above)
    edges = (nodes[:, 1:] + nodes[:, :-1]) / 2
    # A slight slope keeps the map invertible where the chances have run out.
    sides = [mean + std * scores + 1e-9 * (edges - mean), edges]
    sources, images = reversed(sides) if is_back else sides
    inside = given.clamp(sources[:, :1], sources[:, -1:]).contiguous()
    upper = torch.searchsorted(sources, inside).clamp(1, _NODES - 2)
    start, end = sources.gather(1, upper - 1), sources.gather(1, upper)
    share = (inside - start) / (end - start)
    found = images.gather(1, upper - 1).lerp(images.gather(1, upper), share)
    return found.where(given.isfinite(), given)  # as for a rate of 0, which every other exceeds
