"""Gaussian processes whose inputs are the outputs of other Gaussian processes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from geokern.inference.data.observations import checked_values
from geokern.inference.inducing.deep_posterior import DeepPosterior
from geokern.inference.inducing.hidden_layers import Bridge, hidden_columns
from geokern.inference.inducing.initialisation import start_layers
from geokern.inference.inducing.problem import Fit, InducingProblem
from geokern.inference.inducing.training import Training
from geokern.kernels import Kernel
from geokern.kernels.paths import Field, generator
from geokern.kernels.points.tensors import to_numpy
from geokern.models.inducing.approximate import ApproximateModel
from geokern.models.prediction import Prediction
from geokern.spaces.numbers import whole_number

_COVARIANCE_PATHS = 256


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MixturePrediction(Prediction):
    """One whose quantiles and exceedances are those of a mixture, which may be bimodal."""

    _posterior: DeepPosterior
    _inputs: Tensor
    _kept: np.ndarray

    def _spread(self, values: Tensor) -> np.ndarray:
        whole = np.full((len(self), values.shape[1]), np.nan)
        whole[self._kept] = to_numpy(values)
        return whole.reshape(self.mean.shape)

    def _quantiles(self, shares: np.ndarray) -> np.ndarray:
        found = (self._posterior.quantile(self._inputs, share) for share in shares.tolist())
        return np.array([self._spread(own) for own in found])

    def _exceeds(self, levels: np.ndarray) -> np.ndarray:
        own = self._inputs.new_tensor(levels.reshape(len(self), -1)[self._kept])
        return self._spread(self._posterior.exceeds(self._inputs, own))


class DeepGP(ApproximateModel):
    """Regression through hidden layers that warp the input, for signals of varying smoothness.

    Args:
        kernels: One for each layer. The first is on any space. The others are on `Euclidean`
            spaces, whose dimensions are the widths of the hidden layers. Hidden coordinates start
            with variance one; only the last kernel's variance is in the units of the values.
        inducing: The number of inducing points of each layer, or the first layer's points.
        noise_variance: As for `SparseGP`.
        mean: The last layer's: `"constant"`, which is fitted, or `"zero"`.
        batch_size: The most observations that one step sees.

    Attributes:
        kernels: The model's own copies, which hold the fitted values. `kernel` is the first.
    """

    batch_size: int

    def __init__(
        self,
        kernels: Sequence[Kernel],
        inducing: Any = 50,
        noise_variance: Any = None,
        mean: str = "constant",
        batch_size: int = 512,
    ) -> None:
        listed = isinstance(kernels, list | tuple) and len(kernels) > 0
        if not listed or not all(isinstance(kernel, Kernel) for kernel in kernels):
            raise ValueError(f"kernels is {kernels!r}; give a list with a kernel for each layer")
        super().__init__(kernels[0], inducing, noise_variance, mean)
        self.kernels += [kernel.copy() for kernel in kernels[1:]]
        self._columns = [
            hidden_columns(kernel, f"kernels[{number}]")
            for number, kernel in enumerate(self.kernels[1:], start=1)
        ]
        self.batch_size = whole_number(batch_size, "batch_size")

    def freeze(self, *names: str) -> Self:
        """As for `SparseGP`, in every layer that has a named hyperparameter."""
        owned = [{name for leaf in k.leaves() for name in leaf.names} for k in self.kernels]
        first = [name for name in names if name in owned[0] or name not in set().union(*owned)]
        if first or not names:
            super().freeze(*first)
        for kernel, own in zip(self.kernels[1:], owned[1:], strict=True):
            if own.intersection(names) or not names:
                kernel.freeze(*own.intersection(names))
        return self

    def _solve(self, problem: InducingProblem) -> Fit:
        hidden, last = start_layers(problem, self._columns)
        training = Training(problem, hidden, last)
        training.train(self.batch_size)
        return training.finish({"bridges": [asdict(layer.bridge) for layer in hidden]})

    def _posterior_of(self, fit: Fit) -> DeepPosterior:
        return DeepPosterior(fit.layers, [Bridge(**bridge) for bridge in fit.extras["bridges"]])

    @property
    def _posterior(self) -> DeepPosterior:
        return self._posterior_of(self._fit)

    def _chosen(self, component: Any) -> list[bool]:
        raise ValueError(
            "component is for a signal that is a sum, and a DeepGP's layers are composed; "
            "leave it out, or use gk.SparseGP"
        )

    def _moments(self, inputs: Tensor, chosen: list[bool] | None = None) -> tuple[Tensor, Tensor]:
        return self._posterior.moments(inputs)

    def predict(
        self, x: Any = None, *args: Any, covariates: Any = None, **others: Any
    ) -> Prediction:
        """As for `ExactGP`. `mean` and `std` are the moments of a mixture of Gaussians."""
        found = super().predict(x, *args, covariates=covariates, **others)
        asked = self._targets(x, covariates)
        return MixturePrediction(
            **vars(found), _posterior=self._posterior, _inputs=asked.inputs, _kept=asked.kept
        )

    @torch.no_grad()
    def log_density(self, x: Any, y: Any, *, covariates: Any = None) -> np.ndarray:
        """The log density `(n,)` of each new observation, under a mixture that may be bimodal."""
        posterior, asked = self._posterior, self._targets(x, covariates)
        count = len(asked.kept)
        values = checked_values(asked.per_row(y, "y"), count)
        if np.ndim(self._noise):
            raise ValueError("log_density needs one noise_variance, and this model has many")
        if values.shape[1:] != self._signals:
            raise ValueError(f"y has shape {values.shape}; give {(count, *self._signals)}")
        observed = asked.inputs.new_tensor(values.reshape(count, -1)[asked.kept])
        return to_numpy(asked.spread(posterior.log_density(asked.inputs, observed, self._noise)))

    def _draw(self, num: int, random: np.random.Generator) -> Field:
        return self._posterior.draw(num, random) if self._columns else super()._draw(num, random)

    def _covariance(self, first: Tensor, second: Tensor) -> Tensor:
        if not self._columns:
            return super()._covariance(first, second)
        return self._posterior.covariance(first, second, _COVARIANCE_PATHS, generator(0)).squeeze(
            -1
        )

    def _report(self) -> dict[str, Any]:
        later = {f"layer {n}": kernel for n, kernel in enumerate(self.kernels[1:], start=2)}
        solver = "doubly stochastic variational (the error is not bounded)"
        return later | super()._report() | {"solver": solver}

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments() | {"kernels": self.kernels, "batch_size": self.batch_size}
        del arguments["kernel"]
        return arguments

    def __repr__(self) -> str:
        return super().__repr__().replace(repr(self.kernel), repr(self.kernels), 1)
