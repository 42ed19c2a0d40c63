"""Solving for any number of observations under any spectrum, from the nearest Markov field."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from geokern.kernels import Kernel, White
from geokern.kernels.algebra import terms
from geokern.kernels.paths import Field
from geokern.kernels.points.tensors import to_numpy
from geokern.kernels.spde.whittle import WhittleMaternField
from geokern.kernels.structure.filtered import projector
from geokern.kernels.structure.markov import Fill
from geokern.kernels.structure.stand_ins import Component
from geokern.linalg.surrogate import Power, Surrogate
from geokern.solvers.contract import Offer, Problem, UnstableError
from geokern.solvers.iterative.base import ConjugateFactor, ConjugateSolver, filter_costs
from geokern.solvers.iterative.stochastic import BLOCK
from geokern.solvers.tolerance import untruncated

PROBES = 12  # with the values and the constant, they fill one block of a sparse solve
_MOST_SPREAD = 1e4
_FACTOR_FLOPS = 3e10
_NOISE_FALL = 7  # half way to the end of a run's reach


class NearMarkovSolver(ConjugateSolver):
    """Sums of untruncated kernels on one space.

    The preconditioner is the Markov field, of a degree whose factor is sparse, that has the nearest
    spectrum. Its paths from the same white noise are a control variate for the variances. A step
    costs about ten filters of one block of vectors, however many observations there are.
    """

    def __init__(self, problem: Problem, exponent: int, seconds: float) -> None:
        self.space, self.exponent = untruncated(problem.kernel)[0].whole_space(), exponent
        found = self.space.spectrum.powers(exponent) if exponent else None
        if exponent and found is None:
            raise UnstableError("the sparse factor of its preconditioner fills in")
        super().__init__(problem, seconds)
        self.factor_bytes = 400 * len(self.points) + (24 * found[0].stored if found else 0)
        if found:  # hubs fill a factor in by more than the estimate
            flops = found[0].flops - _fill(problem, exponent).flops
            self.surcharge += problem.steps * flops / _FACTOR_FLOPS
        self.reader = projector(self.space, self.points[:, : self.space.width])

    @classmethod
    def offers(cls, problem: Problem) -> Iterator[Offer]:
        """One for each degree of the preconditioner."""
        if not _is_one_field(problem):
            return
        leaves, count = untruncated(problem.kernel), len(problem.points)
        _, block, setup, kept = np.sum([filter_costs(problem, leaf) for leaf in leaves], axis=0)
        rows = leaves[0].whole_space().spectrum.size + count
        for exponent in (0, 1, 2):
            if not math.isfinite((fill := _fill(problem, exponent)).flops):
                continue
            if (spread := _nearest(problem, exponent).spread) > _MOST_SPREAD:
                continue
            if problem.fitting:  # the noise may fall, and a rough preconditioner then fails first
                spread = _nearest(problem.at(problem.noise / _NOISE_FALL), exponent).spread
            iterations = (1 + 2.5 * spread**0.5) * (1 + problem.reweighted)  # for more digits
            solve = iterations * (block + 3e-9 * fill.stored + 2e-7 * count + 2e-3)
            step = solve * math.ceil((PROBES + 1 + problem.signals) / BLOCK) + 2 * block
            step += fill.flops / _FACTOR_FLOPS + 2e-8 * fill.stored
            blocks = min(3 + 2 * spread, 35) if exponent else 35
            variances = blocks * (solve + 2 * block) * (1 + 5 * problem.reweighted)
            seconds = setup + problem.steps * step + variances * (not problem.fitting) + 0.5
            seconds *= problem.signals if problem.reweighted else 1
            size = 2 * kept + 30 * fill.stored + 8 * rows * (300 + 10 * problem.signals)
            yield Offer(cls.name, seconds, size, partial(cls, problem, exponent, step), exact=False)

    def _factor(self, noise: Tensor) -> NearMarkovFactor:
        return NearMarkovFactor(self, noise)


def _fill(problem: Problem, exponent: int) -> Fill:
    leaf = untruncated(problem.kernel)[0]
    return WhittleMaternField(leaf, exponent).fill if exponent else Fill(0.0, 0.0)


def _is_one_field(problem: Problem) -> bool:
    """Whether every term is an untruncated kernel or `White`, on one space and at one point."""
    leaves, found = untruncated(problem.kernel), list(terms(problem.kernel))
    first = problem.points[:, found[0][1]]
    return bool(leaves) and all(
        (term[0] in leaves or isinstance(term[0], White))
        and term[0].space is leaves[0].space
        and getattr(term[0], "domain", term[0].space) is term[0].space
        and problem.points[:, own].equal(first)
        for term, own in found
    )


@torch.no_grad()
def _nearest(problem: Problem, exponent: int) -> Power:
    space = untruncated(problem.kernel)[0].whole_space()
    nodes = space.spectrum.density.nodes
    values = np.zeros(len(nodes))
    for term, _ in terms(problem.kernel):
        if isinstance(leaf := term[0], White):
            values += term.factor * leaf.variance * space.volume / space.mode_count
        else:
            values += term.factor * to_numpy(leaf.spectrum(nodes))  # type: ignore[operator]
    return Power.nearest(space.spectrum, values, 1 / to_numpy(problem.noise), exponent)


class _OnTensors:
    """A `Surrogate` as a `Preconditioner`."""

    def __init__(self, surrogate: Surrogate, size: int, like: Tensor) -> None:
        self._surrogate, self._tensor = surrogate, like.new_tensor
        self.size, self.log_determinant = size, surrogate.log_determinant

    def solve(self, values: Tensor) -> Tensor:
        return self._tensor(self._surrogate.solve(to_numpy(values)))

    def coloured(self, white: Tensor) -> Tensor:
        return self._tensor(self._surrogate.coloured(to_numpy(white)))

    def inverse_diagonal(self) -> Tensor:
        return self._tensor(self._surrogate.inverse_diagonal())


class NearMarkovFactor(ConjugateFactor):
    def __init__(self, solver: NearMarkovSolver, noise: Tensor) -> None:
        power, spectrum = _nearest(solver.given.at(noise), solver.exponent), solver.space.spectrum
        self._space, self._scales = solver.space, sparse.diags_array(power.part_scales(spectrum))
        self._reader = solver.reader @ self._scales
        try:
            self._surrogate = Surrogate(spectrum, power, self._reader, to_numpy(noise))
        except np.linalg.LinAlgError:
            raise UnstableError("its preconditioner has no positive factor") from None
        preconditioner = _OnTensors(self._surrogate, spectrum.size + len(noise), noise)
        super().__init__(solver, noise, preconditioner, PROBES)

    @staticmethod
    def _convolve(kernel: Kernel, chosen: list[bool], sources: Tensor, values: Tensor) -> Field:
        return Component(kernel, chosen).convolve(sources, values)

    def _reader_at(self, points: Tensor) -> sparse.csr_array:
        return projector(self._space, points[:, : self._space.width]) @ self._scales

    def _control(self, points: Tensor) -> Tensor | None:
        if not self._surrogate.power.exponent:
            return None
        return points.new_tensor(self._surrogate.variance(self._reader_at(points)))

    def _errors(self, block: int, points: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        errors, weights = super()._errors(block, points)
        if self._surrogate.power.exponent:
            white = np.random.default_rng([block, 0]).standard_normal(
                (BLOCK, self._reader.shape[1])
            )
            path = self._surrogate.path(white.T)
            values = self._reader @ path + to_numpy(self._noises(block))
            mean = self._surrogate.mean(values)
            errors.append(points.new_tensor(self._reader_at(points) @ (path - mean)))
            weights.append(points.new_tensor(values - self._reader @ mean) / self.noise[:, None])
        return errors, weights
