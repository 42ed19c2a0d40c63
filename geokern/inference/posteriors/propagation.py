"""Correcting a skewed posterior's mean and variance by parallel expectation propagation."""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

from geokern.inference.likelihoods import Likelihood
from geokern.inference.links import BENT_NODES, bent_rule
from geokern.inference.posteriors.predictor import Conditional, least_squares
from geokern.kernels.points.chunks import in_chunks

_DAMPING = 0.8
_MEMORY = 5
_LEAP = 10
_LEAST_SHARE = 0.2  # of its weight, which a term keeps in a sweep
_SETTLED = 0.03  # in posterior standard deviations
_MOST_SWEEPS = 100


def propagated(
    part: Conditional,
    family: Likelihood,
    values: Tensor,
    sizes: Tensor,
    condition: Callable[[Tensor, Tensor, Tensor], Conditional],
) -> Conditional:
    """Adjust each observation's Gaussian term, starting from those of `part`.

    In the end the posterior has the mean and variance there that it would have with the true term
    in its place. Terms that are all updated at once overshoot together, and can circle for ever,
    so each sweep combines the last few by Anderson's acceleration.

    Args:
        condition: The posterior under terms that have, at a point, this gradient and this weight.
    """
    origin, moved, last = part.fitted, torch.inf, torch.inf
    bend = family.bend(values, sizes)
    guesses, residuals = deque[Tensor](maxlen=_MEMORY), deque[Tensor](maxlen=_MEMORY)
    for _ in range(_MOST_SWEEPS):
        mean, weights = part.fitted, 1 / part.factor.noise[:, None]
        std = part.factor.observed_variance()[:, None].clamp(min=1e-30).sqrt()
        table = torch.cat([values, sizes, bend, mean, std, part.weights, weights], dim=1)
        shift, ratio = _tilted_moments(family, table)
        pull, more = shift / (ratio * std), (1 / ratio - 1) / std**2
        # Many small pulls in one direction add up, so their joint effect is what must be small.
        effect = (pull - part.factor.weights(part.factor.solve(pull / weights))) / weights
        error = float(max((effect / std).abs().max(), (ratio.sqrt() - 1).abs().max()))
        if max(moved, error) < _SETTLED:
            break
        if not last / _LEAP < error < last * _LEAP:  # the earlier sweeps were somewhere else
            guesses.clear()
            residuals.clear()
        last = error
        residuals.append(torch.cat([pull + more * (mean - origin), more]))
        terms = torch.cat([part.weights + weights * (mean - origin), weights])
        guesses.append(terms + _DAMPING * residuals[-1])
        scaled = torch.cat(list(residuals), dim=1) * torch.cat([std, std**2])
        shares = least_squares(scaled.diff(dim=1), scaled[:, -1:])
        score, new = (guesses[-1] - torch.cat(list(guesses), dim=1).diff(dim=1) @ shares).chunk(2)
        del part  # the next factor needs the memory
        part = condition(origin, score, new.maximum(_LEAST_SHARE * weights))
        moved = float(((part.fitted - mean) / std).abs().max())
    return part


def _tilted_moments(family: Likelihood, table: Tensor) -> tuple[Tensor, Tensor]:
    """With each true term in place of its Gaussian one, the standardised mean and variance."""

    def moments(rows: Tensor) -> Tensor:
        values, sizes, bend, mean, std, score, weights = rows.T[..., None]
        nodes, logs = bent_rule(mean, std, bend)
        steps = std * nodes
        logs += family.log_density(values, sizes, mean + steps)
        chances = (logs - (score - weights * steps / 2) * steps).softmax(dim=1)
        shift = (chances * nodes).sum(dim=1)
        return torch.column_stack([shift, (chances * nodes**2).sum(dim=1) - shift**2])

    shift, ratio = in_chunks(moments, table, 8 * BENT_NODES).T[..., None]
    return shift, ratio.clamp(min=1e-2)
