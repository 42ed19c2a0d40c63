"""The marginal likelihood of a latent Gaussian model, as the optimiser sees it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from geokern import memory
from geokern.inference.parameters import Parameter, Parameters, history_row, kernel_parameters
from geokern.inference.posteriors.pooling import Skew
from geokern.inference.posteriors.predictor import Conditional, Posterior
from geokern.kernels import Kernel
from geokern.solvers.choose import choose_solver
from geokern.solvers.contract import Problem, Solver, UnstableError

_OVERHEAD_SECONDS = 1e-3  # of a factor, however small


@dataclass(frozen=True, eq=False)
class Block:
    """Some `columns` of the values, which are observed at the same `rows`."""

    rows: np.ndarray
    columns: np.ndarray
    points: Tensor
    design: Tensor
    values: Tensor


def blocks_of(points: Tensor, design: np.ndarray, values: Tensor, used: np.ndarray) -> list[Block]:
    """Group the signals `(n, m)` by which of them are `used`."""
    groups: dict[bytes, list[int]] = {}
    for column, mask in enumerate(used.T):
        groups.setdefault(np.packbits(mask).tobytes(), []).append(column)
    pairs = [(np.flatnonzero(used[:, own[0]]), np.array(own)) for own in groups.values()]
    return [
        Block(
            rows, columns, points[rows], points.new_tensor(design[rows]), values[rows][:, columns]
        )
        for rows, columns in pairs
    ]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The model at one setting of the hyperparameters.

    Attributes:
        value: The negative logarithm of the marginal likelihood, and of the priors if it has any.
        log_likelihood: That of the values with the coefficients at their estimates.
        parts: The posterior of each group of signals, which is valid until the parameters move.
        gradient: That of `value`, if it was asked for.
        log_scale: What the variances' logarithms must grow by to give these results.
        freedom: The effective number of parameters, `tr K C⁻¹`, if there is a gradient.
    """

    value: float
    log_likelihood: float
    parts: list[Conditional]
    gradient: np.ndarray | None = None
    log_scale: float = 0.0
    freedom: float = 0.0


class Marginal(ABC):
    """Observations under a kernel, with the solvers that are in use.

    Attributes:
        logs: The logarithms of the likelihood's own hyperparameters, by name.
        spread: The variance that the kernel has to explain, which scales the priors.
        is_informative: Whether the values say anything about the hyperparameters.
        has_priors: Whether the hyperparameters have weak priors and the coefficients are integrated
            out. Otherwise the likelihood is maximised over both.
    """

    logs: dict[str, Tensor]
    spread: float
    is_informative = True
    reweighted = False

    def __init__(
        self, kernel: Kernel, points: Tensor, blocks: list[Block], method: str, has_priors: bool
    ) -> None:
        self.kernel, self.points, self.blocks = kernel, points, blocks
        self.method, self.has_priors = method, has_priors
        self.solvers: list[Solver] = []

    @abstractmethod
    def noises(self) -> list[Tensor]:
        """For each block, the noise variances that a solver is chosen for."""

    @abstractmethod
    def own_parameters(self) -> list[Parameter]:
        """The free ones among `logs`."""

    @abstractmethod
    def evaluate(
        self, parameters: Parameters | None = None, gradient: bool = False, rescale: bool = False
    ) -> Evaluation:
        """The model as it is now, with the priors of `parameters` and the gradient in them.

        With `rescale`, the common factor of its variances is taken to be the best one.
        """

    def refined(self, evaluation: Evaluation) -> list[Conditional]:
        """The posteriors to predict from."""
        return evaluation.parts

    def skew(self, posterior: Posterior) -> Skew | None:
        """What the normal `posterior` leaves out, if anything."""
        return None

    def coupled_coefficients(self, evaluation: Evaluation) -> np.ndarray:
        """The coefficients `(p, m)`, if their estimates are correlated with the hyperparameters'.

        Under Gaussian noise they are not, to first order.
        """
        return np.empty(0)

    def groups(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows and the columns of the values for each of an evaluation's `parts`."""
        return ((block.rows, block.columns) for block in self.blocks)

    @property
    def count(self) -> int:
        return sum(block.values.numel() for block in self.blocks)

    def start(self) -> None:
        """Set the hyperparameters that nobody chose to suit the data."""
        self.kernel.start(self.points, self.spread)

    def scales(self) -> list[Tensor]:
        """Raw parameters whose common factor has a closed-form optimum."""
        return []

    def detach_noise(self, parameters: Parameters, freedom: float) -> bool:
        """Take the noise out of the `scales`, if a fit that ended here needs that."""
        return False

    def parameters(self) -> Parameters:
        own = kernel_parameters(self.kernel, self.points, self.spread) + self.own_parameters()
        return Parameters(own, self.scales())

    def raws(self) -> dict[str, Tensor]:
        """Every hyperparameter's raw value, by its name among the `parameters`."""
        return {label: leaf.raw(name) for label, leaf, name in self.kernel.labelled()} | self.logs

    def penalty(self, parameters: Parameters | None, shift: float = 0) -> tuple[float, np.ndarray]:
        """The priors' part of `value` and of its gradient, with the log variances shifted."""
        if parameters is None or not self.has_priors:
            return 0.0, np.zeros(len(parameters or ()))
        values, gradient = parameters.prior.penalty(
            parameters.position() + shift * parameters.is_scale
        )
        return float(values.sum()), gradient

    def row(self, log_likelihood: float) -> dict[str, float]:
        """A row of a model's history."""
        own = {name: raw.exp().item() for name, raw in self.logs.items() if raw.requires_grad}
        return history_row(self.kernel, log_likelihood=log_likelihood) | own

    def choose(self, fitting: bool, failed: dict[str, str]) -> None:
        """Build the solvers for the hyperparameters as they are now."""
        self.solvers = []  # the new ones need the memory
        for block, noise in zip(self.blocks, self.noises(), strict=True):
            signals = len(block.columns)
            problem = Problem(self.kernel, block.points, noise, fitting, signals, self.reweighted)
            self.solvers.append(choose_solver(problem, self.method, failed))
            if len(self.solvers) == 1 and len(self.blocks) > 1:
                job = f"{len(self.blocks):,} signals that miss different points"
                size = 3 * len(self.blocks) * self.solvers[0].factor_bytes
                memory.require(size, job, "fit them in smaller groups")

    def settle(self, fitting: bool) -> Evaluation:
        """Choose solvers that are stable here, and evaluate the model by them."""
        failed: dict[str, str] = {}
        while True:
            self.choose(fitting, failed)
            try:
                with torch.no_grad():
                    return self.evaluate()
            except UnstableError as error:
                failed[self.solver.name] = str(error)

    @property
    def solver(self) -> Solver:
        """That of the first block."""
        return self.solvers[0]

    @property
    def seconds(self) -> float:
        """The nominal time of one evaluation."""
        pairs = zip(self.solvers, self.blocks, strict=True)
        each = (s.step_seconds * (len(b.columns) if self.reweighted else 1) for s, b in pairs)
        return (sum(each) + _OVERHEAD_SECONDS) * self.solver.problem.factors

    def serves(self) -> bool:
        pairs = zip(self.solvers, self.noises(), strict=True)
        return all(solver.serves(noise) for solver, noise in pairs)

    def afresh(self) -> Self:
        """A copy whose results do not depend on what was evaluated before."""
        return self.copy()

    def copy(self) -> Self:
        """The same observations under hyperparameters of its own, with no solvers yet."""
        shared = {id(item): item for item in (self.points, self.blocks, *self.blocks)} | {
            id(self.solvers): []
        }
        return copy.deepcopy(self, shared)  # type: ignore[arg-type]
