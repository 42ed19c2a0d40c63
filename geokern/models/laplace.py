"""Counts, proportions and classes at full resolution."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from geokern.inference.data.observations import Observations, originals
from geokern.inference.laplace import LaplaceMarginal
from geokern.inference.likelihoods import FAMILIES, Likelihood
from geokern.inference.marginal import blocks_of
from geokern.inference.posteriors.marginals import Marginals
from geokern.inference.posteriors.pooling import Skew
from geokern.kernels import Kernel
from geokern.models.base import one_of
from geokern.models.generalised import GeneralisedModel
from geokern.models.latent import Findings, LatentGaussianModel
from geokern.models.prediction import Prediction


class LaplaceGP(GeneralisedModel, LatentGaussianModel):
    """A Gaussian process behind counts, proportions, classes or positive values.

    Hyperparameters are fitted by Laplace's approximation, on any solver. Expectation propagation
    then corrects the posterior's mean and variance for its skew.

    Args:
        kernel: Any kernel. The model fits its own copy.
        likelihood: `"poisson"`, `"negative-binomial"` or `"gamma"`, with the log link; or
            `"binomial"`, `"bernoulli"` or `"categorical"`, with the logit link.
        mean: `"constant"`, which is estimated, or `"zero"`.
        priors: `"weak"` priors on the hyperparameters and the coefficients, whose uncertainty
            predictions carry; or None, for maximum likelihood and the uncorrected mode, which is
            what sdmTMB gives.
        method: `"auto"`, or a solver to force, as for `ExactGP`.
    """

    def __init__(
        self,
        kernel: Kernel,
        likelihood: str,
        mean: str = "constant",
        priors: str | None = "weak",
        method: str = "auto",
    ) -> None:
        self._likelihood = FAMILIES[one_of(likelihood, "likelihood", tuple(FAMILIES))]()
        super().__init__(kernel, None, mean, priors, method)
        self._sizes = np.empty(0)

    @property
    def _family(self) -> Likelihood:
        return self._likelihood

    @property
    def noise_variance(self) -> None:
        return None

    @noise_variance.setter
    def noise_variance(self, value: Any) -> None:
        if value is not None:
            raise ValueError(f"the {self.likelihood} likelihood has no noise_variance")
        self._noise = self._noise_start = self._labelled_noise = None

    def fit(
        self,
        x: Any,
        y: Any = None,
        optimize: bool = True,
        seed: int = 0,
        exposure: Any = None,
        *,
        trials: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Fit the hyperparameters from data-driven starts, and condition on the data.

        Args:
            x: The observed points, which may repeat. Without `y`, the values at every vertex or
                node, with NaN where there is none.
            y: Their labels `(n,)`, of any type; or their counts or values, `(n,)` or `(n, m)`.
            optimize: If false, keep the hyperparameters as they are, and take them as known.
            seed: Unused, as this fit is deterministic.
            exposure: What each count's rate is multiplied by, such as a population. A count with
                no exposure says nothing.
            trials: For the binomial likelihood, the number of trials of each count, likewise.
            covariates: As for `ExactGP`; they act on the scale of the link.
        """
        family = self._starting_likelihood(optimize)
        data, _, sizes, labels = self._observe(family, x, y, covariates, exposure, trials)
        is_unbounded = optimize and not family.is_discrete and not self._frozen
        sources = originals(data) if is_unbounded else None
        fitted = self._fit_to(data, self._built(data, sizes, sources, family, optimize), optimize)
        self._sizes, self._classes, self._originals = sizes, labels, sources
        self._likelihood = family.with_values(**fitted.family.fitted())  # type: ignore[attr-defined]
        self._source = self._settings()
        return self

    def _built(
        self,
        data: Observations,
        sizes: np.ndarray,
        sources: Any,
        family: Likelihood,
        is_estimated: bool,
    ) -> LaplaceMarginal:
        like = data.points.new_tensor
        each, values = family.with_values().independent(like(data.table))
        for name in self._frozen:
            each.logs[name].requires_grad_(False)
        used = np.broadcast_to(data.counted(sources) & (sizes > 0)[:, None], values.shape)
        if not used.any(axis=0).all():
            raise ValueError(f"{family.size} is 0 for every observation, so they say nothing")
        blocks = blocks_of(data.points, data.design, values, used)
        is_plain = is_estimated and self.priors is None
        options = self.method, self.priors is not None, each, like(sizes), self.mean == "constant"
        return LaplaceMarginal(self.kernel.copy(), data.points, blocks, *options, is_plain)

    def _as_set(self, findings: Findings) -> LaplaceMarginal:
        observed = self._data, self._sizes, self._originals
        return self._built(*observed, self._likelihood, findings.is_estimated)

    def _own_settings(self) -> list:
        return [self._likelihood.fitted()]

    @property
    def _signals(self) -> tuple[int, ...]:
        is_many = self.likelihood == "categorical" and self._classes is not None
        return (len(self._classes),) if is_many else super()._signals

    @torch.no_grad()
    def leave_one_out(self) -> Prediction:
        """Each observation predicted from the others, approximately, at its own exposure.

        Its Gaussian term is divided out of the posterior, and the hyperparameters are kept.
        """
        moments, skew = self._left_out(), self._skew
        found = Marginals(*moments) if skew is None else skew.left_out(*moments)
        found = found.arranged(self._by_observation)
        return Prediction.through(self._predictive, found, self._sizes, self.classes, {})

    @property
    def _skew(self) -> Skew | None:
        return self._fit.skew

    @property
    def _predictive(self) -> Likelihood:
        fit = self._fit
        if fit.family is None:
            values, sizes = map(self.points.new_tensor, (self._data.table, self._sizes[:, None]))
            lowest = self._likelihood.bend(values, sizes).nan_to_num(torch.inf).min()
            highest = float(max(lowest, *(own.max() for own in fit.fitted)))  # even if all are 0
            fit.family = self._likelihood.calibrated(values, highest, self._left_out)
        return fit.family

    @torch.no_grad()
    def _left_out(self) -> tuple[Tensor, Tensor]:
        data, posterior = self._data, self._fit.posterior
        shape: tuple = len(data), sum(len(group.columns) for group in posterior.groups)
        mean, variance = self.points.new_full((2, *shape), torch.nan)
        if len(silent := np.flatnonzero(self._sizes == 0)):
            mean[silent], variance[silent] = posterior.moments(data.inputs[silent])
        for group in posterior.groups:
            own, spread = group.left_out()
            where = np.ix_(group.rows, group.columns)
            mean[where], variance[where] = own, spread[:, None]
        return mean, variance

    def _by_observation(self, table: Tensor) -> Tensor:
        """In the values' shape, where a copied row has what its original has."""
        sources = slice(None) if self._originals is None else self._originals
        return table[sources].reshape(len(table), *self._signals)

    def _coefficient_errors(self, to_units: Tensor) -> Any:
        """By the delta method, unless a mixture over the hyperparameters already holds it."""
        fit = self._fit
        if not (fit.findings.is_estimated and len(to_units)) or len(fit.findings.nodes.weights) > 1:
            return 0.0
        _, rows, changes = self._curvature()
        moved = to_units.new_tensor(rows @ changes).unflatten(1, (len(to_units), -1))
        return (to_units @ moved).square().sum(dim=0)

    def _next_noise(self, inputs: Tensor) -> Tensor:
        noises = [group.parts[0].factor.noise for group in self._fit.posterior.groups]
        return torch.cat(noises).median().expand(len(inputs))

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"likelihood": self.likelihood}

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"sizes": self._sizes, "likelihood": self._likelihood.fitted()}

    def _restore(self, state: dict[str, Any]) -> None:
        self._sizes = state["sizes"]
        self._likelihood = self._likelihood.with_values(**state["likelihood"])
        super()._restore(state)

    def _report(self) -> dict[str, Any]:
        names = None if self.classes is None else self.classes.tolist()
        own = {"likelihood": self.likelihood, "classes": names} | self._likelihood.fitted()
        return own | super()._report()
