"""How skewed the posterior is at any point, with its nearby likelihood terms pooled into one.

Amid counts of zero the linear predictor may be far below its mean, but hardly above. Were `u` the
part of it that the observations read, with the variance `s`, and `ρ` their share of its precision,
then terms `1 + λ` times as precise would lower the variance by `s λρ / (1 + λρ)`. Nearly exact
terms give `s`, and one `λ` then gives `ρ`. The pooled term's shape is interpolated from those
of the observations.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from operator import methodcaller

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from geokern.inference.likelihoods import Likelihood
from geokern.inference.posteriors.marginals import Marginals
from geokern.inference.posteriors.predictor import Conditional, Mixture, Posterior, mixed
from geokern.solvers.contract import Solver

_NARROW = 0.4  # a standard deviation of η up to which its skew is ignored
_WIDE = 0.8  # and from which it counts in full
_STIFFENING = 4.0
_EXACT = 0.1  # the noise variance of a term that counts as exact
_KEPT_BYTES = 2e8

type Reader = Callable[[Conditional], tuple[Tensor, Tensor]]


def _ramp(variance: Tensor) -> Tensor:
    return ((variance.clamp(min=0).sqrt() - _NARROW) / (_WIDE - _NARROW)).clamp(0, 1)


class PooledTerms:
    """The `shapes` of one signal's `Marginals`, at the cost of three factors.

    Args:
        group: Its normal approximation.
        values: Its observations `(n, 1)`, of these `sizes`.
        design: Their rows of the design matrix.
        precision: The diagonal prior precision of its coefficients.
    """

    def __init__(
        self,
        solver: Solver,
        group: Mixture,
        family: Likelihood,
        values: Tensor,
        sizes: Tensor,
        design: Tensor,
        precision: Tensor,
    ) -> None:
        variances = [part.factor.observed_variance().clamp(min=1e-30) for part in group.parts]
        mean, variance = mixed(group.weights, [part.fitted for part in group.parts], variances)
        heaviest = group.weights.argmax()
        noise = group.parts[heaviest].factor.noise
        height, centre = _curvatures(family, values, sizes, mean)
        site = noise * variance / variances[heaviest]  # its noise, as wide as the mixture
        score = sum(w * part.weights for w, part in zip(group.weights, group.parts, strict=True))
        slope = (family.derivatives(values, sizes, mean, 1)[1].detach() - score)[:, 0]
        std, ramp = variance.sqrt(), _ramp(variance)
        terms = torch.column_stack([std.log(), height + site.log(), centre, slope * site / std])
        weights = (1 / noise).clamp(max=1)
        self.is_skewed = bool(ramp.any())
        self._level, self._range = weights @ terms / weights.sum(), terms.aminmax(dim=0)
        added = [0 * ramp, _STIFFENING * ramp / noise, ramp / _EXACT]

        def stiffened(step: int) -> Conditional:
            base = solver.factor(1 / (1 / noise + added[step]))
            offset = design.new_zeros(len(precision), terms.shape[1])
            return Conditional.of(base, design, terms - self._level, offset, precision)

        self._stiffened = cache(stiffened) if solver.factor_bytes < _KEPT_BYTES else stiffened

    def shapes(self, read: Reader) -> Tensor:
        """Those `(n, 6)` at the points where `read` gives a posterior's means and variance."""
        (_, variance), (_, stiffer), (terms, rest) = (read(self._stiffened(at)) for at in range(3))
        fall, share = ((1 - own / variance).nan_to_num().clamp(0, 1) for own in (stiffer, rest))
        pull = (fall / (_STIFFENING * (share - fall).clamp(min=1e-12))).clamp(max=1)
        terms = (terms + self._level).clamp(*self._range)
        pull *= _ramp(variance) * _ramp((2 * terms[:, 0]).exp())
        return torch.column_stack([share, pull, terms])


def _curvatures(
    family: Likelihood, values: Tensor, sizes: Tensor, latent: Tensor
) -> tuple[Tensor, Tensor]:
    """The logarithm `(n,)` of each term's curvature at `latent`, and the `c` of `Marginals`.

    They are carried over from its bend, as far from it the derivatives are lost to rounding.
    """
    bend = family.bend(values, sizes)
    second, third = (own.detach() for own in family.derivatives(values, sizes, bend, 3)[2:])
    there = ((1 - third / second) / 2).logit(eps=1e-12)
    here = there + latent - bend
    change = logsigmoid(here) + logsigmoid(-here) - logsigmoid(there) - logsigmoid(-there)
    return ((-second).log() + change)[:, 0], here[:, 0]


@dataclass(frozen=True, eq=False)
class Skew:
    """The pooled terms of each group of a `posterior`, whose groups have one signal each."""

    posterior: Posterior
    pooled: list[PooledTerms]

    def at(self, inputs: Tensor) -> Marginals:
        mean, variance = self.posterior.moments(inputs)
        shapes = mean.new_zeros(*mean.shape, 6)
        for group, own in zip(self.posterior.groups, self.pooled, strict=True):
            column = int(group.columns[0])
            is_wide = variance[:, column] > _NARROW**2
            if own.is_skewed and is_wide.any():
                shapes[is_wide, column] = own.shapes(methodcaller("moments", inputs[is_wide]))
        return Marginals(mean, variance, shapes)

    def left_out(self, mean: Tensor, variance: Tensor) -> Marginals:
        """At each observation given the others, where the moments `(n, m)` are these."""
        shapes = mean.new_zeros(*mean.shape, 6)
        for group, own in zip(self.posterior.groups, self.pooled, strict=True):
            if own.is_skewed:
                read = methodcaller("left_out", keep_coefficients=False)
                shapes[group.rows, int(group.columns[0])] = own.shapes(read)
        return Marginals(mean, variance, shapes)
