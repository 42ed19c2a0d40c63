"""Questions about many points at once: excursion sets, the next measurements, and gradients."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from geokern.inference.posteriors.marginals import Marginals
from geokern.kernels.paths import Field
from geokern.kernels.points.tensors import to_numpy
from geokern.linalg.blocks import SMALL_SPACE
from geokern.models.inputs import Targets
from geokern.progress import progress
from geokern.spaces import DiscreteSpace

_EXCURSION_PATHS = 4096
_GRADIENT_PATHS = 1024
_BATCH_ENTRIES = 2**24
_MOST_CANDIDATES = 1500
_MOST_REFERENCES = 4000


@dataclass(frozen=True, eq=False)
class Beliefs:
    """A model's posterior of the linear predictor, and where it is asked.

    Attributes:
        space: The space, if those points are all of its vertices.
    """

    asked: Targets
    space: DiscreteSpace | None
    signals: int
    moments: Callable[[Tensor], tuple[Tensor, Tensor]]
    marginals: Callable[[Tensor], Marginals]
    covariance: Callable[[Tensor, Tensor], Tensor]
    draw: Callable[[int, np.random.Generator], Field]

    def require_one_signal(self, question: str) -> None:
        if self.signals > 1:
            raise ValueError(f"{question} is for one signal, and this model has {self.signals}")

    @property
    def counted(self) -> np.ndarray:
        """Which of the inputs have their covariates, and are not in a mere margin."""
        known = ~to_numpy(self.asked.inputs.isnan().any(dim=1))
        core = None if self.space is None else self.space.core
        return known if core is None else known & core[self.asked.kept]

    def paths(self, inputs: Tensor, total: int, seed: int) -> Iterable[Tensor]:
        """About `total` paths at the inputs, in batches `(n, num)` that suit the memory."""
        random = np.random.default_rng(seed)
        num = int(np.clip(_BATCH_ENTRIES // len(self.asked.kept), 64, total))
        steps = range(0, total, num)
        return progress(
            "paths", (self.draw(num, random)(inputs)[..., 0] for _ in steps), len(steps)
        )


def excursion_set(beliefs: Beliefs, level: float, probability: float, seed: int) -> np.ndarray:
    """A mask of the most points that are all above `level` with this joint probability.

    Points join in the order of their own probabilities (Bolin and Lindgren), and paths give the
    probability that none so far is below.
    """
    beliefs.require_one_signal("excursion")
    inputs, kept = beliefs.asked.inputs, beliefs.asked.kept
    found = beliefs.marginals(inputs)
    levels = found.to_normal(inputs.new_full((len(inputs), 1, 1), level))[:, 0]
    scores = to_numpy((found.mean - levels) / found.std.clamp(min=1e-150))[:, 0]
    scores = np.where(beliefs.counted, scores, -np.inf)
    order = np.argsort(-scores, kind="stable")[: (scores >= special.ndtri(probability)).sum()]
    mask = np.zeros(len(kept), bool)
    if len(order):
        batches = beliefs.paths(inputs[order], _EXCURSION_PATHS, seed)
        above = (paths > levels[order] for paths in batches)
        runs = torch.cat([own.cummin(dim=0).values.sum(dim=0) for own in above])
        count = int(np.quantile(to_numpy(runs), 1 - probability, method="lower"))
        mask[np.flatnonzero(kept)[order[:count]]] = True
    return mask


def greedy_design(beliefs: Beliefs, count: int, noise: Callable[[Tensor], Tensor]) -> np.ndarray:
    """Points one by one, each cutting the integrated variance most after those before it.

    `noise` gives the variance of a new measurement at some inputs.
    """
    rows, space = np.flatnonzero(beliefs.asked.kept), beliefs.space
    mass = beliefs.counted.astype(float)
    if space is not None:
        mass *= np.bincount(space.first_vertex, space.spectrum.root_mass**2, len(space))[rows]
    used = np.flatnonzero(mass)
    inputs, rows, mass = beliefs.asked.inputs[used], rows[used], mass[used]
    if count > len(rows):
        raise ValueError(f"count is {count}, but there are only {len(rows)} points to choose")
    references, weights = _evenly(mass, _MOST_REFERENCES)
    some = _evenly(np.ones(len(rows)), max(_MOST_CANDIDATES, 2 * count))[0]
    found = beliefs.covariance(torch.cat([inputs[some], inputs[references]]), inputs[some])
    found = found.mean(dim=2) if found.ndim > 2 else found
    own, cross, shares = found[: len(some)], found[len(some) :], found.new_tensor(weights)
    added = noise(inputs[some]).clamp(min=1e-10 * float(own.diagonal().max()))
    chosen: list[int] = []
    for _ in range(count):
        totals = own.diagonal().clamp(min=0) + added
        gains = shares @ cross.square() / totals
        gains[chosen] = -torch.inf
        chosen.append(best := int(gains.argmax()))
        found -= torch.outer(found[:, best], own[best] / totals[best])
    return rows[some[chosen]]


def _evenly(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` rows that stand for all in a sum with these weights, and their weights."""
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    order = np.random.default_rng(0).permutation(len(weights))
    marks = (np.arange(count) + 0.5) / count * weights.sum()
    picked = order[np.searchsorted(weights[order].cumsum(), marks)]
    rows, times = np.unique(picked, return_counts=True)
    return rows, times * weights.sum() / count


@dataclass(frozen=True, eq=False)
class Gradient:
    """The posterior of a signal's surface gradient at each vertex.

    Attributes:
        mean: `(n, 3)`, in the signal's units per unit length.
        covariance: `(n, 3, 3)`.
    """

    mean: np.ndarray
    covariance: np.ndarray


def gradient(beliefs: Beliefs) -> Gradient:
    """Exact on a small mesh. On a large one, paths give standard deviations to about 2%."""
    beliefs.require_one_signal("gradient")
    mesh: Any = beliefs.space
    kept, operator = beliefs.asked.kept, mesh.gradient_operator()
    inputs = beliefs.asked.inputs[np.searchsorted(np.flatnonzero(kept), mesh.first_vertex)]
    mean = to_numpy(beliefs.moments(inputs)[0])
    if len(inputs) <= SMALL_SPACE:
        covariance = to_numpy(beliefs.covariance(inputs, inputs)).reshape(len(inputs), -1)
        axes = [operator[axis::3] for axis in range(3)]
        halves = (left @ covariance for left in axes)
        rows = [[right.multiply(half).sum(axis=1) for right in axes] for half in halves]
        blocks = np.array(rows).transpose(2, 0, 1)
    else:
        blocks, count = np.zeros((len(kept), 3, 3)), 0
        for paths in beliefs.paths(inputs, _GRADIENT_PATHS, seed=0):
            errors = (operator @ (to_numpy(paths) - mean)).reshape(len(kept), 3, -1)
            blocks, count = blocks + errors @ errors.mT, count + errors.shape[2]
        blocks /= count
    vectors = (operator @ mean).reshape(-1, 3)
    vectors[~kept] = blocks[~kept] = np.nan
    return Gradient(vectors, blocks)
