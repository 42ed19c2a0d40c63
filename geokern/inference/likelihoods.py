"""How observations follow from the linear predictor `η`: one small class for each family."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy import optimize, special
from torch import Tensor
from torch.nn.functional import cross_entropy, logsigmoid

from geokern.inference.links import HEADROOM, Link, Log, Logit, hermite_rule
from geokern.inference.parameters import Parameter
from geokern.inference.priors import log_uniform
from geokern.spaces.numbers import positive_number, refuse

_LOGIT_SCALE = 2.5
_COEFFICIENT_STDS = 2.5, 5.0  # of the constant, and of a standardised covariate or an indicator


class Likelihood(ABC):
    """A family of distributions for one observation.

    Methods take `values`, `sizes` (exposures or trials; otherwise ones) and `latent` values, which
    broadcast against each other.

    Attributes:
        link: From the signal, such as a rate or a probability, to `η`.
        size: The keyword by which users give the sizes, if the family has any.
        has_classes: Whether the values are the numbers of labels.
        is_discrete: Whether they are whole numbers.
        logs: The logarithms of its own hyperparameters, by name.
    """

    name: ClassVar[str]
    link: Link = Link()
    size: ClassVar[str | None] = None
    has_classes: ClassVar[bool] = False
    is_discrete: ClassVar[bool] = False
    starts: ClassVar[dict[str, float]] = {}

    def __init__(self, **values: float) -> None:
        self.logs = {
            name: torch.tensor(math.log(value), dtype=torch.float64, requires_grad=True)
            for name, value in (self.starts | values).items()
        }

    @abstractmethod
    def log_density(self, values: Tensor, sizes: Tensor, latent: Tensor) -> Tensor:
        """`log p(y | η)`, entry by entry."""

    @abstractmethod
    def guess(self, values: Tensor, sizes: Tensor) -> Tensor:
        """A finite `η` near each observation, for a fit to start from."""

    def level(self, guess: Tensor) -> Tensor:
        """The `η` of the data as a whole, about which the constant has its prior."""
        return guess.mean()

    def bend(self, values: Tensor, sizes: Tensor) -> Tensor:
        """The `η` near which each observation's density turns down, whatever the others are."""
        return self.guess(values, sizes)

    def check(self, values: np.ndarray, sizes: np.ndarray) -> None:  # noqa: B027
        """Refuse values that the family cannot give. NaN stands for no observation."""

    def noise_variance(self, mean: Tensor, variance: Tensor, sizes: Tensor) -> Tensor | None:
        """`E Var(y | η)`, from the moments of the signal at size one, if `y` is a number."""
        return None

    def cdf(self, values: np.ndarray, sizes: np.ndarray, latent: np.ndarray) -> np.ndarray:
        """`P(y ≤ values | η)`, entry by entry, for values that the family can give."""
        raise TypeError(f"the {self.name} likelihood has no distribution function")

    def probabilities(self, mean: Tensor, variance: Tensor) -> Tensor:
        """Those of the classes `(n, classes)`, from the moments of `η`."""
        raise TypeError(f"the {self.name} likelihood has no classes")

    def spread(self, guess: Tensor) -> float:
        """A variance of `η` that would be no surprise."""
        return max(float(guess.var(dim=0, correction=0).mean()), 1.0)

    def prior_stds(self, design: Tensor, constant: bool) -> Tensor:
        """The standard deviations `(p,)` of weak priors on the coefficients of `design`."""
        stds = design.new_full((design.shape[1],), _COEFFICIENT_STDS[1])
        low, high = design.aminmax(dim=0)
        is_indicator = ((design == low) | (design == high)).all(dim=0) & (high > low)
        stds[is_indicator] /= (high - low)[is_indicator]
        stds[: int(constant)] = _COEFFICIENT_STDS[0]
        return stds

    def calibrated(
        self, values: Tensor, highest: float, left_out: Callable[[], tuple[Tensor, Tensor]]
    ) -> Self:
        """The family to predict by after a fit to `values`.

        Args:
            highest: The highest `η` that the observations suggest.
            left_out: Gives the moments of `η` at each observation, given the others.
        """
        own = self.with_values()
        own.link = Log(highest + HEADROOM) if isinstance(self.link, Log) else self.link
        return own

    def start(self, values: Tensor, sizes: Tensor) -> None:
        """Start a free dispersion at twice what suits the values without a field.

        From a higher one, a field that is nearly white takes over the observations' own spread.
        """
        for raw in (raw for raw in self.logs.values() if raw.requires_grad):
            level = self.link(values.sum(dim=0) / sizes.sum()).clamp(min=-700)
            trials, found = np.log(np.geomspace(0.01, 10, 10)), []
            with torch.no_grad():
                for trial in trials:
                    raw.fill_(trial)
                    found.append(float(self.log_density(values, sizes, level).sum()))
                raw.fill_(trials[np.argmax(found)] + math.log(2))

    def independent(self, values: Tensor) -> tuple[Likelihood, Tensor]:
        """A family and its values `(n, m)`, each of which depends on one entry of `η` alone."""
        return self, values

    def fitted(self) -> dict[str, float]:
        return {name: math.exp(raw.item()) for name, raw in self.logs.items()}

    def with_values(self, **values: Any) -> Self:
        """A copy, with these hyperparameters set anew."""
        for name in set(values) - set(self.logs):
            raise ValueError(f"the {self.name} likelihood has no {name}")
        given = {name: positive_number(value, name) for name, value in values.items()}
        return type(self)(**self.fitted() | given)

    def parameters(self) -> list[Parameter]:
        """Those of its hyperparameters that are free."""
        prior, (low, high) = log_uniform(0.1, 100), np.log([1e-4, 1e6])
        free = {name: raw for name, raw in self.logs.items() if raw.requires_grad}
        return [Parameter(name, raw, low, high, prior=prior) for name, raw in free.items()]

    def derivatives(
        self, values: Tensor, sizes: Tensor, latent: Tensor, order: int
    ) -> list[Tensor]:
        """The log density and its first derivatives in `η`, differentiable in `logs`."""
        with torch.enable_grad():
            moving = latent.detach().requires_grad_()
            found = [self.log_density(values, sizes, moving)]
            for _ in range(order):
                found += torch.autograd.grad(found[-1].sum(), moving, create_graph=True)
        return found

    def expected_log_density(
        self, values: Tensor, sizes: Tensor, mean: Tensor, std: Tensor
    ) -> Tensor:
        """`E log p(y | η)` for normal `η`, entry by entry."""
        nodes, weights = hermite_rule(mean)
        latent = mean[..., None] + std[..., None] * nodes
        return self.log_density(values[..., None], sizes[..., None], latent) @ weights


def _refuse_unless_counts(values: np.ndarray) -> None:
    refuse((values < 0) | (values % 1 > 0), values, "y", "give whole counts, from 0 up")


class Poisson(Likelihood):
    """Counts of mean `exposure · exp(η)`."""

    name = "poisson"
    link = Log()
    size = "exposure"
    is_discrete = True

    def log_density(self, values: Tensor, sizes: Tensor, latent: Tensor) -> Tensor:
        constant = values.xlogy(sizes) - (values + 1).lgamma()
        return values * latent - sizes * latent.exp() + constant

    def expected_log_density(
        self, values: Tensor, sizes: Tensor, mean: Tensor, std: Tensor
    ) -> Tensor:
        return self.log_density(values, sizes, mean + std**2 / 2) - values * std**2 / 2

    def guess(self, values: Tensor, sizes: Tensor) -> Tensor:
        rate = (values.sum(dim=0) + 0.5) / sizes.sum()
        return ((values + 0.5) / (sizes + 0.5 / rate)).log()

    def bend(self, values: Tensor, sizes: Tensor) -> Tensor:
        return ((values + 1) / sizes).log()

    def check(self, values: np.ndarray, sizes: np.ndarray) -> None:
        _refuse_unless_counts(values)
        impossible = ((values.T > 0) & (sizes == 0)).T
        refuse(impossible, values, "y", "its exposure is 0, so it can only be 0")

    def noise_variance(self, mean: Tensor, variance: Tensor, sizes: Tensor) -> Tensor:
        return sizes * mean

    def cdf(self, values: np.ndarray, sizes: np.ndarray, latent: np.ndarray) -> np.ndarray:
        return special.pdtr(values, sizes * np.exp(latent))


class NegativeBinomial(Poisson):
    """Counts of mean `μ = exposure · exp(η)` and variance `μ + μ² / dispersion`."""

    name = "negative-binomial"
    starts: ClassVar = {"dispersion": 2.0}
    expected_log_density = Likelihood.expected_log_density

    def log_density(self, values: Tensor, sizes: Tensor, latent: Tensor) -> Tensor:
        dispersion = self.logs["dispersion"].exp()
        odds = latent + sizes.clamp(min=1e-300).log() - self.logs["dispersion"]
        ways = (values + dispersion).lgamma() - dispersion.lgamma() - (values + 1).lgamma()
        return values * logsigmoid(odds) + dispersion * logsigmoid(-odds) + ways

    def noise_variance(self, mean: Tensor, variance: Tensor, sizes: Tensor) -> Tensor:
        return sizes * mean + sizes**2 * (mean**2 + variance) / self.fitted()["dispersion"]

    def cdf(self, values: np.ndarray, sizes: np.ndarray, latent: np.ndarray) -> np.ndarray:
        dispersion = self.fitted()["dispersion"]
        odds = sizes * np.exp(latent) / dispersion
        return special.betainc(dispersion, values + 1, 1 / (1 + odds))


class Gamma(Likelihood):
    """Positive values of mean `μ = exp(η)` and variance `μ² / dispersion`, which is the shape."""

    name = "gamma"
    link = Log()
    starts: ClassVar = {"dispersion": 2.0}

    def log_density(self, values: Tensor, sizes: Tensor, latent: Tensor) -> Tensor:
        shape, logs = self.logs["dispersion"].exp(), values.log()
        constant = shape * self.logs["dispersion"] - shape.lgamma() - logs
        return shape * (logs - latent - (logs - latent).exp()) + constant

    def guess(self, values: Tensor, sizes: Tensor) -> Tensor:
        return values.log()

    def level(self, guess: Tensor) -> Tensor:
        """That of the mean. At a low shape the mean of the logarithms is far below it."""
        return guess.exp().mean().log()

    def check(self, values: np.ndarray, sizes: np.ndarray) -> None:
        refuse(values <= 0, values, "y", "the gamma likelihood takes values above 0")

    def noise_variance(self, mean: Tensor, variance: Tensor, sizes: Tensor) -> Tensor:
        return (mean**2 + variance) / self.fitted()["dispersion"]

    def cdf(self, values: np.ndarray, sizes: np.ndarray, latent: np.ndarray) -> np.ndarray:
        shape = self.fitted()["dispersion"]
        return special.gammainc(shape, shape * values * np.exp(-latent))


class Binomial(Likelihood):
    """Successes among `trials`, each with the probability `1 / (1 + exp(−η))`."""

    name = "binomial"
    link: Link = Logit()
    size: ClassVar[str | None] = "trials"
    is_discrete = True

    def log_density(self, values: Tensor, sizes: Tensor, latent: Tensor) -> Tensor:
        failures = sizes - values
        ways = (sizes + 1).lgamma() - (values + 1).lgamma() - (failures + 1).lgamma()
        return values * logsigmoid(latent) + failures * logsigmoid(-latent) + ways

    def guess(self, values: Tensor, sizes: Tensor) -> Tensor:
        share = (values.sum(dim=0) + 0.5) / (sizes.sum() + 1)
        return ((values + share) / (sizes + 1)).logit()

    def bend(self, values: Tensor, sizes: Tensor) -> Tensor:
        return ((values + 1) / (sizes + 2)).logit()

    def spread(self, guess: Tensor) -> float:
        return _LOGIT_SCALE**2

    def check(self, values: np.ndarray, sizes: np.ndarray) -> None:
        refuse(sizes % 1 > 0, sizes, "trials", "give whole numbers")
        _refuse_unless_counts(values)
        refuse((sizes < values.T).T, values, "y", "that is more than its trials; give trials=")

    def noise_variance(self, mean: Tensor, variance: Tensor, sizes: Tensor) -> Any:
        return sizes * (mean * (1 - mean) - variance).clamp(min=0)

    def cdf(self, values: np.ndarray, sizes: np.ndarray, latent: np.ndarray) -> np.ndarray:
        return special.bdtr(values, sizes.astype(np.int64), special.expit(latent))


class Bernoulli(Binomial):
    """Two labels. The signal is `η`, the log odds of the second."""

    name = "bernoulli"
    link = Link()
    size = None
    has_classes = True

    def check(self, values: np.ndarray, sizes: np.ndarray) -> None:
        if (count := int(values.max()) + 1) > 2:
            raise ValueError(
                f"y has {count} classes and the bernoulli likelihood takes two; "
                'give likelihood="categorical"'
            )

    def noise_variance(self, mean: Tensor, variance: Tensor, sizes: Tensor) -> None:
        return None

    def probabilities(self, mean: Tensor, variance: Tensor) -> Tensor:
        return torch.column_stack([Logit().moments(side, variance)[0] for side in (-mean, mean)])


class Categorical(Bernoulli):
    """Any number of labels, with an `η` for each: its log odds against all the others.

    A class that holds with probability `p` gets a share in proportion to `p / (1 − p)^exclusion`.
    With 0 that suits many labels, which tell each `p` itself. With 1 it suits few, where each fit
    is separate evidence and exactly one class holds. Leave-one-out predictions choose between.
    """

    name = "categorical"
    exclusion = 0.0

    def check(self, values: np.ndarray, sizes: np.ndarray) -> None:
        pass

    def independent(self, values: Tensor) -> tuple[Likelihood, Tensor]:
        classes = torch.arange(int(values.max()) + 1, device=values.device)
        return Bernoulli(), (values.reshape(-1, 1) == classes).to(values.dtype)

    def _logs(self, mean: Tensor, variance: Tensor) -> list[Tensor]:
        """Those of the probabilities that each class holds, and that it fails."""
        return [
            Logit().moments(side, variance)[0].clamp(min=1e-300).log() for side in (mean, -mean)
        ]

    def probabilities(self, mean: Tensor, variance: Tensor) -> Tensor:
        holds, fails = self._logs(mean, variance)
        return (holds - self.exclusion * fails).softmax(dim=1)

    def calibrated(
        self, values: Tensor, highest: float, left_out: Callable[[], tuple[Tensor, Tensor]]
    ) -> Self:
        (holds, fails), own = self._logs(*left_out()), self.with_values()

        def loss(exclusion: float) -> float:
            return float(cross_entropy(holds - exclusion * fails, values.long().flatten()))

        own.exclusion = float(optimize.minimize_scalar(loss, bounds=(0, 1)).x)
        return own


FAMILIES: dict[str, type[Likelihood]] = {
    kind.name: kind for kind in (Poisson, NegativeBinomial, Binomial, Bernoulli, Categorical, Gamma)
}
