"""What the models that work with every observation share: fitting, and the cached posterior."""

import math
from abc import abstractmethod
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from geokern.inference.data.observations import Observations
from geokern.inference.marginal import Evaluation, Marginal
from geokern.inference.parameters import Parameters
from geokern.inference.posteriors.hyperparameters import (
    Nodes,
    axes,
    checked_curvature,
    choose_nodes,
    posterior_at,
)
from geokern.inference.posteriors.pooling import Skew
from geokern.inference.posteriors.predictor import Posterior
from geokern.inference.smoothness import fit_each_smoothness
from geokern.kernels import Kernel
from geokern.kernels.paths import Field
from geokern.linalg.threads import without_spinning
from geokern.models.base import Model
from geokern.models.tables import Z95, Estimates
from geokern.solvers.choose import METHODS

if TYPE_CHECKING:
    import pandas as pd

_WIDEST_INTERVAL = 30.0  # a standard deviation of a logarithm that the data says nothing about


@dataclass(frozen=True, eq=False)
class Findings:
    """What a fit learned of the hyperparameters beside their values. Setting one voids it.

    Attributes:
        is_estimated: Whether they were fitted at all.
        smoothness: What was found out about `ν`.
        rival: The nodes at another `ν`, if predictions allow for it.
        free: The names of those that were fitted, whatever has been frozen or unfrozen since.
    """

    is_estimated: bool = False
    nodes: Nodes = field(default_factory=Nodes)
    smoothness: str | None = None
    rival: Nodes | None = None
    free: list[str] | None = None


class Conditioned:
    """A copy of a model's hyperparameters, conditioned on its observations. It never changes."""

    def __init__(self, marginal: Marginal, findings: Findings) -> None:
        self.marginal, self.findings = marginal, findings
        mode = marginal.settle(fitting=False)
        self.posterior: Posterior = posterior_at(marginal, mode, findings.nodes, findings.rival)
        self.log_likelihood, self.fitted = mode.log_likelihood, [own.fitted for own in mode.parts]
        self.solver = marginal.solver.name
        self.description = str(marginal.solver.approximation or mode.parts[0].factor.describe())
        if not findings.nodes.offsets:
            self.mode = mode
        self.family: Any = None  # the likelihood, once it is calibrated for predictions
        self.curvature: tuple[Parameters, np.ndarray, np.ndarray] | None = None

    @cached_property
    @torch.no_grad()
    def mode(self) -> Evaluation:
        """The model at the fitted values. Its factors are kept only if something reads them."""
        return self.marginal.evaluate()

    @cached_property
    def skew(self) -> Skew | None:
        return self.marginal.skew(self.posterior)


class LatentGaussianModel(Model):
    """`η = Xβ + f` for a Gaussian process `f`, by the cheapest solver that meets the tolerance.

    Attributes:
        priors: `"weak"` or None.
        method: `"auto"`, or the solver that is forced.
    """

    priors: str | None
    method: str
    _choices: ClassVar = Model._choices | {"priors": ("weak", None), "method": METHODS}

    def __init__(
        self, kernel: Kernel, noise_variance: Any, mean: str, priors: str | None, method: str
    ) -> None:
        super().__init__(kernel, noise_variance, mean)
        self.priors, self.method = priors, method
        self._originals: np.ndarray | None = None  # of each row, if any is a copy
        self._findings = Findings()
        self._source: list = []
        self._conditioned: Conditioned | None = None
        self._solved_by = self.method

    @abstractmethod
    def _as_set(self, findings: Findings) -> Marginal:
        """The observations under a copy of the hyperparameters that have these `findings`."""

    def _marginal(self, findings: Findings) -> Marginal:
        """The same, with those free that were free in the fit."""
        marginal = self._as_set(findings)
        if findings.free is not None:
            for name, raw in marginal.raws().items():
                raw.requires_grad_(name in findings.free)
        return marginal

    def _own_settings(self) -> list:
        """The values of the likelihood's hyperparameters."""
        return [np.asarray(self._noise).tobytes() if self._noise is not None else None]

    def _settings(self) -> list:
        return [self.kernel.settings(), self._own_settings(), self.mean, self.priors]

    def _search(self, marginal: Marginal, optimize: bool) -> tuple[Marginal, Findings, list, Any]:
        """Fit `marginal`, which has a copy of the kernel, and leave the model as it is.

        Returns the fitted one, what else was found, the history, and where the next fit starts.
        """
        restart = self._restart.copy()
        if not optimize:
            return marginal, Findings(), self._steps, restart
        restart.rewind(marginal.kernel)
        marginal.start()
        findings, steps = Findings(), []
        if marginal.is_informative:
            outcome = fit_each_smoothness(marginal)
            marginal, steps = outcome.best.marginal, outcome.best.steps
            nodes, rival = choose_nodes(outcome)
            free = [name for name, raw in marginal.raws().items() if raw.requires_grad]
            findings = Findings(True, nodes, outcome.report, rival, free)
            marginal.solvers = []
        restart.record(marginal.kernel)
        return marginal, findings, steps, restart

    def _fit_to(self, data: Observations, marginal: Marginal, optimize: bool) -> Marginal:
        """A fit that fails or is interrupted leaves the model as it was."""
        with torch.enable_grad(), without_spinning(len(data)):
            marginal, findings, steps, restart = self._search(marginal, optimize)
            conditioned = Conditioned(marginal.afresh(), findings)
        self.kernel.adopt(marginal.kernel)
        self._observed, self._findings, self._steps, self._restart = data, findings, steps, restart
        self._conditioned, self._solved_by = conditioned, self.method
        return marginal

    @property
    def _current_findings(self) -> Findings:
        return self._findings if self._source == self._settings() else Findings()

    @property
    def _fit(self) -> Conditioned:
        """The posterior, conditioned again if anything was set since it was."""
        settings = self._settings()
        if self._conditioned is None or (self._source, self._solved_by) != (settings, self.method):
            findings = self._current_findings
            self._conditioned = Conditioned(self._marginal(findings), findings)
            self._findings, self._source, self._solved_by = findings, settings, self.method
        return self._conditioned

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_conditioned": None}  # it is made again when it is needed

    def to(self, device: Any) -> Self:
        """Move the kernel, and the dense algebra with it, to a torch device."""
        self.kernel.to(self._device(device))
        self._conditioned = None
        return self

    @property
    def computation(self) -> str:
        """The name of the solver in use, as `method` takes it."""
        return self._fit.solver

    def log_marginal_likelihood(self) -> float:
        """The log density of all the observations, at the estimates of the model's parameters."""
        return self._fit.log_likelihood

    def _curvature(self) -> tuple[Parameters, np.ndarray, np.ndarray]:
        """The fitted parameters, their posterior's `axes`, and how the coefficients follow them."""
        fit = self._fit
        if fit.curvature is None:
            with torch.enable_grad(), without_spinning(len(self._data)):
                marginal = self._marginal(fit.findings)
                parameters = marginal.parameters()
                marginal.settle(fitting=True)
                hessian, changes = checked_curvature(marginal, parameters)
            fit.curvature = parameters, axes(hessian, parameters, _WIDEST_INTERVAL), changes
        return fit.curvature

    def _intervals(self) -> Estimates:
        if not self._fit.findings.is_estimated:
            return Estimates([], np.empty((0, 4)))
        parameters, rows, _ = self._curvature()
        logs, std = parameters.position(), np.sqrt((rows**2).sum(axis=0))
        std[std == 0] = math.nan  # at a bound, where the curvature says nothing
        ends = np.clip([logs - Z95 * std, logs + Z95 * std], parameters.low, parameters.high)
        values, derivatives = parameters.in_units(logs)
        columns = values, derivatives * std, *(parameters.in_units(end)[0] for end in ends)
        return Estimates(parameters.names, np.column_stack(columns))

    def intervals(self) -> pd.DataFrame:
        """A row for each fitted hyperparameter: `estimate`, `std`, `lower` and `upper` (95%).

        They come from the curvature at the optimum, for positive ones on a logarithmic scale.
        """
        return self._intervals().to_frame()

    def _tables(self) -> dict[str, Estimates]:
        return super()._tables() | {"hyperparameters": self._intervals()}

    def _moments(self, inputs: Tensor, chosen: list[bool] | None = None) -> tuple[Tensor, Tensor]:
        return self._fit.posterior.moments(inputs, chosen)

    def _draw(self, num: int, random: np.random.Generator) -> Field:
        return self._fit.posterior.draw(num, random)

    def _covariance(self, first: Tensor, second: Tensor) -> Tensor:
        return self._fit.posterior.covariance(first, second)

    def _coefficient_moments(self, to_units: Tensor) -> tuple[Tensor, Tensor]:
        return self._fit.posterior.coefficients(to_units)

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("kernel", "mean", "priors", "method")}

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "findings": asdict(self._current_findings),
            "originals": self._originals,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._originals = state["originals"]
        own = state["findings"]
        nodes = {name: Nodes(**own[name]) for name in ("nodes", "rival") if own.get(name)}
        self._findings = Findings(**own | nodes)
        self._source = self._settings()

    def _report(self) -> dict[str, Any]:
        fit = self._fit
        findings, count = fit.findings, len(fit.posterior.groups[0].weights)
        treatment = "taken as known"
        if findings.is_estimated:
            treatment = "weak priors" if self.priors else "maximum likelihood"
            if findings.nodes.offsets or count > 1:
                used = f"a mixture over {count} settings" if count > 1 else "their posterior mean"
                treatment += f"; predictions use {used}"
        elif not fit.marginal.is_informative:
            treatment += ", since the values have no spread to estimate them from"
        leaves = dict.fromkeys(self.kernel.leaves())
        chosen = [leaf for leaf in leaves if getattr(leaf, "chooses_nu", False) and leaf.exponent]
        nus = ", ".join(f"{leaf.nu:g}" for leaf in chosen)
        copies = None
        if self._originals is not None:
            repeats = len(self._originals) - len(np.unique(self._originals))
            copies = f"{repeats:,} repeat an earlier point and value, and are counted once"
        return {
            "copied rows": copies,
            "smoothness": findings.smoothness and f"nu = {nus} ({findings.smoothness})",
            "hyperparameters": treatment,
            "log likelihood": self.log_marginal_likelihood(),
            "solver": f"{fit.solver} ({fit.description})",
        }
