"""Maximising the evidence lower bound: natural gradients for the last layer, Adam for the rest."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam as adam_step

from geokern.inference.inducing.data import Batch
from geokern.inference.inducing.families import Gaussian, Noisy
from geokern.inference.inducing.layers import HIDDEN_DRAWS, HiddenLayer, LastLayer, Layer
from geokern.inference.inducing.points import tabulate
from geokern.inference.inducing.posterior import RIDGE
from geokern.inference.inducing.problem import Fit, InducingProblem
from geokern.inference.parameters import Parameter, Parameters, history_row
from geokern.progress import progress
from geokern.solvers.contract import UnstableError

_MOST_STEPS = 3000
_MOST_SETTLING_STEPS = 50
_SLOWDOWNS = 1.0, 0.3, 0.1
_BATCH_RATE = 0.3  # of a natural gradient step on a minibatch
_HALVINGS = 30
_CHUNK_ENTRIES = 2**21
_KEPT_ENTRIES = 2**24
_ADAM: dict[str, Any] = {"beta1": 0.8, "beta2": 0.95, "eps": 1e-8, "weight_decay": 0.0}
_ADAM |= {"amsgrad": False, "maximize": True, "fused": True}
_NODES = 128  # at most, of a likelihood's quadrature


@dataclass(frozen=True, eq=False)
class Estimate:
    """The bound, less the coefficients' prior penalty, as a batch estimates it.

    Attributes:
        gradients: In the tensors that were asked for.
        by_mean: The gradient in the last layer's mean, if a natural gradient was asked for.
        precision: Then also the precision that a natural gradient step of size 1 would give it.
    """

    value: float
    gradients: list[Tensor]
    by_mean: Tensor
    precision: Tensor


class _Adam:
    """Adam's state for groups of parameters, each with its learning rate.

    `torch.optim.Adam` would first import the compiler, which takes as long as a small fit.
    """

    def __init__(self, groups: list[tuple[list[Parameter], float]]) -> None:
        self._groups: list[tuple[list[Tensor], float, Any]] = []
        for part, rate in groups:
            raws = [own.raw for own in part]
            means, squares = ([torch.zeros_like(raw) for raw in raws] for _ in range(2))
            counts = [raw.new_zeros((), dtype=torch.float32) for raw in raws]
            self._groups.append((raws, rate, (means, squares, [], counts)))

    @torch.no_grad()
    def step(self, gradients: list[Tensor], pace: float) -> None:
        """Go up the `gradients` of all the groups, at `pace` times their rates."""
        left = iter(gradients)
        for raws, rate, state in self._groups:
            own = [next(left).contiguous() for _ in raws]
            adam_step(raws, own, *state, lr=rate * pace, **_ADAM)


class Training:
    """Moves layers and a likelihood, in place, up `Σ E log p(yᵢ | f(xᵢ)) − KL(q ‖ p)`."""

    def __init__(
        self, problem: InducingProblem, hidden: list[HiddenLayer], last: LastLayer
    ) -> None:
        self.problem, self.hidden, self.last = problem, hidden, last
        self.layers: list[Layer] = [*hidden, last]
        self.data, self.family, self.strata = problem.data, problem.family, problem.strata
        self.steps: list[dict[str, float]] = []
        self._features: dict[int, Tensor] = {}  # of each chunk, while only the last layer moves
        self._integrates = False  # over the coefficients, which are otherwise at their means
        self._is_conjugate = isinstance(self.family, Gaussian)
        self._full_rate, self._last_rate = 1.0 if self._is_conjugate else 0.7, 1.0
        count, constants = len(last.inducing), int(problem.constant)
        self._prior = self.family.prior_stds(self.data.design, problem.constant)[:, None] ** -2
        self._centre = torch.zeros_like(last.mean[count:])
        self._centre[:constants] = problem.guess.mean(dim=0)
        tabulate(
            problem.kernels[0], self.data.points, self.layers[0].inducing.start, problem.optimize
        )

    def _groups(self) -> list[tuple[list[Parameter], float]]:
        """What Adam moves, with the size of its steps."""
        logarithms = [own for layer in self.layers for own in layer.hyperparameters]
        logarithms += self.family.parameters()
        return [
            (logarithms * self.problem.optimize, 0.03 if self.hidden else 0.15),
            ([own for layer in self.layers for own in layer.inducing.parameters()], 0.02),
            ([own for layer in self.hidden for own in layer.parameters()], 0.01),
        ]

    def _penalty(self) -> tuple[float, Tensor]:
        """What the coefficients' prior costs, up to a constant, and the gradient in their means."""
        last, count = self.last, len(self.last.inducing)
        offsets = last.mean[count:] - self._centre
        total = (self._prior * offsets**2).sum()
        if self._integrates:
            own = last.root[:, count:, count:]
            total += last.root[:, :count, count:].square().sum() + (self._prior * own**2).sum()
            total -= own.diagonal(0, 1, 2).square().log().sum()
        return float(total) / 2, self._prior * offsets

    def _expected(
        self, batch: Batch, random: np.random.Generator, features: Tensor | None
    ) -> tuple[Tensor, ...]:
        """The expected log likelihood, with the last layer's features, means and variances."""
        data = self.data[batch.rows]
        points = data.points[None]
        for layer in self.hidden:
            points = layer.draw(points, random)
        design, values, sizes, weights = (
            part.repeat(len(points), 1)
            for part in (
                data.design,
                data.values,
                data.sizes[:, None],
                points.new_tensor(batch.weights)[:, None],
            )
        )
        features, mean, variance = self.last.marginals(points.flatten(end_dim=1), design, features)
        if self._integrates:
            spread = features @ self.last.root[..., len(self.last.inducing) :]
            variance = variance + spread.square().sum(dim=2).T
        with torch.enable_grad():
            std = variance.requires_grad_().sqrt()
            terms = self.family.expected_log_density(values, sizes, mean.requires_grad_(), std)
            return (weights * terms).sum() / len(points), features, mean, variance

    def _evaluate(self, batch: Batch, seed: int, wanted: list[Tensor], natural: bool) -> Estimate:
        """Sum a chunk at a time. For features `F`, the precision is the prior's plus `FᵀWF`, where
        `W` is minus twice the gradient in the variances."""
        random, last, count = np.random.default_rng(seed), self.last, len(self.last.inducing)
        cost = (HIDDEN_DRAWS if self.hidden else 1) * last.mean.shape[1] * max(count, _NODES)
        penalty, by_coefficients = self._penalty()
        total, gradients = -penalty, [torch.zeros_like(raw) for raw in wanted]
        by_mean = -torch.cat([last.mean[:count], by_coefficients])
        prior = torch.cat([last.mean.new_ones(count), self._prior[:, 0]])
        precision = prior.diag().repeat(len(last.root), 1, 1)
        for number, chunk in enumerate(batch.chunks(max(_CHUNK_ENTRIES // cost, 1024))):
            with torch.set_grad_enabled(bool(wanted)):
                known = None if wanted else self._features.get(number)
                part, features, *moments = self._expected(chunk, random, known)
                divergence = 0 if number else sum(layer.divergence() for layer in self.layers)
            with torch.enable_grad():
                part = part - divergence
            total += part.item()
            if (number + 1) * features.numel() <= _KEPT_ENTRIES:
                self._features[number] = features
            if not (wanted or natural):
                continue
            score, by_variance, *own = torch.autograd.grad(
                part, moments + wanted, materialize_grads=True
            )
            gradients = [so_far + more for so_far, more in zip(gradients, own, strict=True)]
            if natural:
                weights = by_variance.T * (-2 * len(last.root) / last.mean.shape[1])
                by_mean += features.T @ score
                precision += features.T @ (weights[..., None] * features)
                precision.diagonal(0, 1, 2)[:, count:] += RIDGE * weights.abs().sum(1, keepdim=True)
        return Estimate(total, gradients, by_mean, precision)

    def _natural_steps(self, known: Estimate, rate: float) -> Iterator[None]:
        """Take a natural gradient step, and a shorter one in its place each time it is resumed."""
        mean, precision = self.last.mean, self.last.precision
        rate = min(rate, 2 * self._last_rate)
        for size in [*(rate * 0.5 ** np.arange(_HALVINGS)), 0.0]:
            if self.last.step(mean, precision.lerp(known.precision, size), size * known.by_mean):
                self._last_rate = size or rate
                yield

    def _improve(
        self,
        batch: Batch,
        seed: int,
        known: Estimate,
        rate: float,
        wanted: list[Tensor],
        natural: bool,
    ) -> Estimate:
        """The estimate after a natural gradient step that does not lower the `known` one."""
        for _ in self._natural_steps(known, rate):
            with suppress(UnstableError):
                after = self._evaluate(batch, seed, wanted, natural)
                if after.value >= known.value - 1e-7 * (abs(known.value) + len(self.data)):
                    return after
        raise ValueError(
            f"the fit broke down at {self.problem.kernels[-1]!r}; start the hyperparameters nearer "
            "the scale of the data, or leave them as None"
        )

    def _new_seed(self) -> int:
        """For the evaluations of one batch, between which only the last layer may move."""
        self._features = {}
        return int(self.problem.random.integers(2**62))

    def _step(self, batch: Batch, wanted: list[Tensor], pace: float) -> Estimate:
        """Update the last layer, and return the bound with its gradients in `wanted`."""
        seed = self._new_seed()
        if len(batch.rows) == len(self.data) and not self.hidden:
            known = self._evaluate(batch, seed, [], natural=True)
            return self._improve(batch, seed, known, self._full_rate, wanted, natural=False)
        # Gradients taken after the update would flatter the batch that it has just seen.
        known = self._evaluate(batch, seed, wanted, natural=True)
        if self._is_conjugate:
            next(self._natural_steps(known, _BATCH_RATE * pace))
        else:
            self._improve(batch, seed, known, _BATCH_RATE * pace, [], natural=False)
        return known

    def _window(self, per_epoch: int) -> int:
        """How many steps are averaged to judge progress: more when each is noisier."""
        steps = 6 if per_epoch == 1 else min(max(20_000 * per_epoch // len(self.data), 10), 40)
        steps = 50 if self.hidden else steps
        # Whole epochs, where they fit, so that windows see the same data.
        return steps - steps % per_epoch or steps

    def train(self, batch_size: int) -> None:
        for _ in progress("fitting", self.advances(batch_size)):
            pass

    def advances(self, batch_size: int) -> Iterator[None]:
        """Slow down whenever a window of steps gains next to nothing, and stop the third time."""
        groups = [(part, size) for part, size in self._groups() if part]
        if not groups:
            return
        free = Parameters(own for part, _ in groups for own in part)
        adam = _Adam(groups)
        batches = self.strata.batches(batch_size, self.problem.random)
        window = self._window(per_epoch := self.strata.per_epoch(batch_size))
        gain = 0.03 + 3e-4 * self.strata.effective * self.data.values.shape[1]
        if not self._is_conjugate:  # the start was fitted to other values
            self._settle(next(batches), 30 * gain)
            for batch in itertools.islice(batches, 4 * (per_epoch > 1)):
                self._step(batch, [], 1.0)
        for pace in _SLOWDOWNS:
            previous = -math.inf
            while len(self.steps) < _MOST_STEPS:
                for batch in itertools.islice(batches, window):
                    self._advance(adam, free, batch, pace)
                    yield
                average = float(np.mean([row["elbo"] for row in self.steps[-window:]]))
                if average < previous + gain:
                    break
                previous = average

    def _advance(self, adam: _Adam, free: Parameters, batch: Batch, pace: float) -> None:
        found = self._step(batch, [own.raw for own in free], pace)
        self._record(found.value)
        adam.step(found.gradients, pace)
        free.move(free.position().clip(free.low, free.high))

    def _settle(self, batch: Batch, gain: float) -> float:
        """Step the last layer alone, until a step gains less than `gain`."""
        seed, self._last_rate = self._new_seed(), 1.0
        known, goes_on = self._evaluate(batch, seed, [], natural=True), not self._is_conjugate
        for _ in progress("settling", range(_MOST_SETTLING_STEPS)):
            before, known = known, self._improve(batch, seed, known, self._full_rate, [], goes_on)
            if not goes_on or known.value - before.value < gain:
                break
        return known.value

    def _record(self, value: float) -> None:
        row, kernels = {"elbo": value + self._penalty()[0]}, self.problem.kernels
        for number, kernel in enumerate(kernels):
            prefix = f"layer[{number}]." if kernels[1:] else ""
            row |= {prefix + name: entry for name, entry in history_row(kernel).items()}
        own = self.family.fitted()
        self.steps.append(row | {free.name: own[free.name] for free in self.family.parameters()})

    def finish(self, extras: dict) -> Fit:
        """Bring the last layer to its optimum on all of the data, with everything else kept.

        Under a link the coefficients' variance moves the signal's mean, without limit for a
        category that has no events, so the optimum has to allow for it.
        """
        whole = self.strata.whole
        self._integrates = not isinstance(self.family, Noisy) and len(self._prior) > 0
        value = self._settle(whole, 1e-4 + 1e-6 * self.strata.effective)
        if self._integrates:
            self._integrates = False
            value = self._evaluate(whole, 0, [], natural=False).value
        self._record(value)
        layers, bound = [layer.posterior() for layer in self.layers], self.steps[-1]["elbo"]
        return Fit(layers, bound, self.steps if self.problem.optimize else [], extras)
