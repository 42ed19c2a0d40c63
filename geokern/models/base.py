"""What every model provides."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from geokern import memory
from geokern.frames import is_pandas
from geokern.inference.data.alignment import take_rows
from geokern.inference.data.classes import Encoder
from geokern.inference.data.observations import Observations, PerRow, checked_noise
from geokern.inference.likelihoods import Likelihood
from geokern.inference.links import Link
from geokern.inference.posteriors.marginals import Marginals
from geokern.inference.posteriors.pooling import Skew
from geokern.kernels import Kernel, Paths, Sum, View
from geokern.kernels.algebra import terms
from geokern.kernels.paths import Field, generator
from geokern.kernels.points.tensors import to_numpy
from geokern.models import decisions
from geokern.models.inputs import Targets, checked_sizes, observe, targets
from geokern.models.prediction import Prediction, point_columns
from geokern.models.restart import Restart
from geokern.models.tables import Estimates, Summary, folded, summarise
from geokern.saving import files
from geokern.spaces.numbers import real_array, whole_number

if TYPE_CHECKING:
    import pandas as pd


def one_of(value: Any, name: str, choices: tuple) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} is {value!r}; give one of {', '.join(map(repr, choices))}")
    return value


class Model(ABC):
    """A Gaussian process that is fitted to observations.

    Its private methods take `inputs`: located points followed by their rows of the design matrix.

    Attributes:
        kernel: The model's own copy of its kernel, which holds the fitted values.
        mean: `"constant"` or `"zero"`.
    """

    kernel: Kernel
    mean: str
    _noise: Any
    _choices: ClassVar[dict[str, tuple]] = {"mean": ("constant", "zero")}

    def __init__(self, kernel: Kernel, noise_variance: Any, mean: str) -> None:
        if not isinstance(kernel, Kernel):
            raise ValueError(
                f"kernel is {kernel!r}; give a geokern kernel, such as gk.Matern(space)"
            )
        self.kernel = kernel.copy()
        self.mean = mean
        if kernel.is_flow:  # a constant would depend on the direction in which each is given
            self.mean = "zero"
        self.noise_variance = noise_variance
        self._learn_noise = True
        self._restart = Restart()
        self._steps: list[dict[str, float]] = []
        self._observed: Observations | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        """A setting that no model has would be ignored, so it is refused."""
        kinds = type(self).__mro__
        is_known = any(name in vars(kind) | inspect.get_annotations(kind) for kind in kinds)
        if not (is_known or name.startswith("_")) and kinds[0].__module__.startswith("geokern"):
            raise AttributeError(
                f"{type(self).__name__} has no setting {name!r}; the noise is gp.noise_variance, "
                "and hyperparameters belong to the kernel, as in gp.kernel.lengthscale"
            )
        super().__setattr__(
            name, one_of(value, name, self._choices[name]) if name in self._choices else value
        )

    @property
    def noise_variance(self) -> Any:
        """The variance of the measurement noise: a number, or one for each observation."""
        return self._noise

    @noise_variance.setter
    def noise_variance(self, value: Any) -> None:
        self._noise = self._noise_start = None if value is None else checked_noise(value)
        self._labelled_noise = value.copy() if is_pandas(value) else None

    def _starting_noise(self, per_row: PerRow, count: int, optimize: bool) -> Any:
        """The noise that was given, if any; or the fitted one, for a fit that is to keep it."""
        if self._steps and not optimize and self._noise is not None and not np.ndim(self._noise):
            return self._noise
        given = self._noise_start if self._labelled_noise is None else self._labelled_noise
        return None if given is None else checked_noise(per_row(given, "noise_variance"), count)

    def freeze(self, *names: str) -> Self:
        """Keep `"noise_variance"`, or the kernel's named hyperparameters, out of every fit."""
        if "noise_variance" in names or (not names and self._family is None):
            if self._noise is None:
                raise ValueError("noise_variance is None; give it a value before freezing it")
            self._learn_noise, self._noise_start = False, self._noise
        if (others := [name for name in names if name != "noise_variance"]) or not names:
            self.kernel.freeze(*others)
        return self

    @abstractmethod
    def fit(
        self, x: Any, y: Any = None, optimize: bool = True, seed: int = 0, *, covariates: Any = None
    ) -> Self:
        """Fit the hyperparameters afresh and condition on the values `y` at the points `x`."""

    @abstractmethod
    def _moments(self, inputs: Tensor, chosen: list[bool] | None = None) -> tuple[Tensor, Tensor]:
        """The linear predictor's means and variances `(n, m)`, or those of the `chosen` terms."""

    @abstractmethod
    def _draw(self, num: int, random: np.random.Generator) -> Field:
        """Its posterior paths, as a field with values `(n, num, m)`."""

    @abstractmethod
    def _covariance(self, first: Tensor, second: Tensor) -> Tensor:
        """Its posterior covariance: `(n1, n2)` if all signals share it, else `(n1, n2, m)`."""

    @abstractmethod
    def _coefficient_moments(self, to_units: Tensor) -> tuple[Tensor, Tensor]:
        """The means and variances `(p, m)` of these combinations of the design's coefficients."""

    @abstractmethod
    def _report(self) -> dict[str, Any]:
        """The lines of the summary that follow the hyperparameters."""

    @abstractmethod
    def _arguments(self) -> dict[str, Any]:
        """The keywords that construct this model, with its kernels as they are now."""

    @property
    def _family(self) -> Likelihood | None:
        """The likelihood, unless observations are the signal plus noise."""
        return None

    @property
    def _predictive(self) -> Likelihood | None:
        """The likelihood that predictions go through."""
        return self._family

    @property
    def _link(self) -> Link:
        return Link() if self._predictive is None else self._predictive.link

    @property
    def _skew(self) -> Skew | None:
        """What the `_moments` leave out, if anything."""
        return None

    def _marginals(self, inputs: Tensor) -> Marginals:
        return Marginals(*self._moments(inputs)) if self._skew is None else self._skew.at(inputs)

    @property
    def classes(self) -> np.ndarray | None:
        """A classifier's labels, in the order of the columns of its probabilities."""
        return None

    @property
    def _signals(self) -> tuple[int, ...]:
        """The shape of the results at one point."""
        return self._data.values.shape[1:]

    def _state(self) -> dict[str, Any]:
        """What the constructor does not restore, as plain values, arrays, lists and dicts."""
        noise: Any = self._labelled_noise
        is_labelled = noise is not None and noise.index.dtype.kind in "Oiuf"
        is_labelled = is_labelled and not hasattr(noise.index, "step")
        return {
            "noise": [self._noise, self._noise_start, self._learn_noise],
            "noise_by_label": [noise.index.tolist(), noise.to_numpy(float)]
            if is_labelled
            else None,
            "restart": [self._restart.starts, self._restart.fitted],
            "history": self._steps,
            "data": self._observed and self._observed.state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._noise, self._noise_start, self._learn_noise = state["noise"]
        self._restart.starts, self._restart.fitted = state["restart"]
        self._steps = state["history"]
        self._observed = state["data"] and Observations.from_state(state["data"])
        if state["noise_by_label"]:
            import pandas as pd

            labels, values = state["noise_by_label"]
            self._labelled_noise = pd.Series(values, pd.Index(labels, tupleize_cols=False))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model with its spaces and observations to one file, which `gk.load` reads."""
        name = type(self).__name__
        if name not in files.MODELS or not type(self).__module__.startswith("geokern"):
            raise ValueError(
                f"model is a {name}, which cannot be saved; use {', '.join(files.MODELS)}"
            )
        layers = getattr(self, "kernels", [self.kernel])
        about = {"model": name, "kernel": " then ".join(map(repr, layers))}
        if isinstance(self.noise_variance, float):
            about["noise variance"] = f"{self.noise_variance:.6g}"
        if self._family is not None:
            about["likelihood"] = self._family.name
        if self.is_fitted and self.covariates:
            known = "needed to predict" if self.needs_covariates else "known everywhere"
            about["covariates"] = f"{', '.join(map(str, self.covariates))} ({known})"
        about["observations"] = f"{len(self.values):,}" if self.is_fitted else "not fitted"
        files.write(
            path, {"type": name, "arguments": self._arguments(), "state": self._state()}, about
        )

    @staticmethod
    def _device(device: Any) -> torch.device:
        if isinstance(device, torch.dtype):
            raise ValueError(f"device is {device}, but models compute in float64; give a device")
        return torch.device(device)

    @property
    def is_fitted(self) -> bool:
        return self._observed is not None

    @property
    def _data(self) -> Observations:
        if self._observed is None:
            raise ValueError(f"this {type(self).__name__} has no data yet; call fit(x, y) first")
        if self._observed.points.device != self.kernel.device:
            points = self._observed.points.to(self.kernel.device)
            self._observed = replace(self._observed, points=points)
        if self._observed.effects.constant != (self.mean == "constant"):
            self._observed = self._observed.with_constant(self.mean == "constant")
        return self._observed

    @property
    def points(self) -> Tensor:
        """The located points `(n, width)` of the observations."""
        return self._data.points

    @property
    def values(self) -> np.ndarray:
        """The observed values."""
        return self._data.values

    @property
    def covariates(self) -> dict[Any, list | None]:
        """The covariates of the fit by name: each one's categories, or None if it is a number."""
        return {name: levels and list(levels) for name, levels in self._data.effects.levels.items()}

    @property
    def needs_covariates(self) -> bool:
        """Whether `predict` must be given them, as the fit did not have them at every vertex."""
        return bool(self.covariates) and self._data.everywhere is None

    def _coefficient_errors(self, to_units: Tensor) -> Any:
        """What the uncertainty of the hyperparameters adds to the coefficients' variances."""
        return 0.0

    def _estimates(self) -> Estimates:
        effects = self._data.effects
        to_units = self.points.new_tensor(effects.to_units)
        with torch.no_grad():
            means, variances = self._coefficient_moments(to_units)
        moments = means, variances + self._coefficient_errors(to_units)
        mean, variance = (to_numpy(part).T.reshape(*self._signals, len(part)) for part in moments)
        signals = None
        if self._signals:
            signals = range(self._signals[0]) if self.classes is None else self.classes.tolist()
        return Estimates.normal(effects.names, mean, np.sqrt(variance), signals)

    @property
    def coefficients(self) -> pd.DataFrame:
        """The constant and a row for each covariate: `estimate`, `std`, `lower`, `upper` (95%).

        With several signals or classes, the index has the signal as a second level.
        """
        return self._estimates().to_frame()

    @property
    def constant(self) -> Any:
        """The fitted constant mean: a number, or one for each signal or class."""
        if self.mean == "zero":
            return np.zeros(self._signals)[()]
        to_units = self.points.new_tensor(self._data.effects.to_units)
        with torch.no_grad():
            means = self._coefficient_moments(to_units)[0]
        return to_numpy(means[0]).reshape(self._signals).copy()[()]

    def _chosen(self, component: Any) -> list[bool]:
        """Which of the kernel's `terms` make up part `component` of its sum."""
        whole = self.kernel
        while isinstance(whole, View):
            whole = whole[0]
        if not isinstance(whole, Sum):
            raise ValueError(f"component is for a sum of kernels, and this one is {self.kernel!r}")
        count, names = len(whole.parts), [part.leaves()[0].part for part in whole.parts]
        if isinstance(component, str) and any(names):
            one_of(component, "component", tuple(filter(None, names)))
            return [
                name == component
                for name, part in zip(names, whole.parts, strict=True)
                for _ in terms(part)
            ]
        if not -count <= whole_number(component, "component", least=-count) < count:
            raise ValueError(
                f"component is {component}, but the sum has the parts 0 to {count - 1}"
            )
        return [at == component % count for at, part in enumerate(whole.parts) for _ in terms(part)]

    def _targets(self, x: Any, covariates: Any = None, needs_design: bool = True) -> Targets:
        return targets(self.kernel, self._data, x, covariates, needs_design)

    @torch.no_grad()
    def predict(
        self,
        x: Any = None,
        noise_variance: Any = None,
        exposure: Any = None,
        *,
        trials: Any = None,
        covariates: Any = None,
        component: int | str | None = None,
    ) -> Prediction:
        """The mean and standard deviations at the points `x`, by default at every vertex or node.

        A classifier gives `labels` and `probabilities`; its `mean` and `std` are latent scores.

        Args:
            x: The points. Those outside a planar mesh get NaN.
            noise_variance: Replaces the model's own in `total_std`.
            exposure: For counts, what the rate is multiplied by; by default 1.
            trials: For the binomial, what the probability is multiplied by; by default 1.
            covariates: Their values at the points, if the model has any.
            component: Predict only this part of a sum of kernels, without the fixed effects.
                A part of a flow also goes by its name, such as `"curl"`.
        """
        family, chosen = self._predictive, None if component is None else self._chosen(component)
        sizes = self._given_sizes(exposure=exposure, trials=trials)
        if family is not None and noise_variance is not None:
            raise ValueError(f"the {family.name} likelihood has no noise_variance; leave it out")
        asked = self._targets(x, covariates, needs_design=chosen is None)

        def whole(part: Tensor) -> Tensor:
            return asked.spread(part).reshape(len(asked.kept), *self._signals, *asked.shape)

        where = point_columns(self.kernel.space, x)
        if family is not None and chosen is None:
            sizes = checked_sizes(asked.per_row, sizes, family.size, len(asked.kept))
            found = self._marginals(asked.inputs).arranged(whole)
            return Prediction.through(family, found, sizes, self.classes, where)
        mean, variance = map(whole, self._moments(asked.inputs, chosen))
        if chosen is not None:
            return Prediction.of(mean, variance, None, where)
        noise: Any = None if np.ndim(self._noise) else self._noise
        if noise_variance is not None:
            noise = checked_noise(asked.per_row(noise_variance, "noise_variance"), len(mean))
        return Prediction.of(mean, variance, noise, where)

    def _observe(
        self, family: Likelihood, x: Any, y: Any, covariates: Any, exposure: Any, trials: Any
    ) -> tuple[Observations, PerRow, np.ndarray, Any]:
        """`observe` under a likelihood, followed by each row's size and by the classes, if any."""
        given = self._given_sizes(exposure=exposure, trials=trials)
        encode = Encoder() if family.has_classes else None
        constant = self.mean == "constant"
        data, per_row = observe(self.kernel, x, y, covariates, constant, encode, self._family)
        sizes = checked_sizes(per_row, given, family.size, len(data))
        family.check(data.values, sizes)
        return data, per_row, sizes, encode and encode.classes

    def _given_sizes(self, **given: Any) -> Any:
        """The exposure or the trials, whichever the likelihood takes."""
        family = self._family
        own = given.pop(family.size, None) if family is not None and family.size else None
        for name in (name for name, value in given.items() if value is not None):
            kind = getattr(self, "likelihood", "gaussian")
            raise ValueError(f"the {kind} likelihood has no {name}; leave it out")
        return own

    @torch.no_grad()
    def sample(self, num: int, seed: int | None = None) -> Paths[np.ndarray]:
        """Draw `num` posterior paths of the signal. They keep the fit that the model has now."""
        kernel, data, signals, link = self.kernel, self._data, self._signals, self._link
        num = whole_number(num, "num")
        each = num * int(np.prod(signals))
        memory.require(32 * each * len(data), f"{num:,} posterior paths", "draw fewer")
        field, skew = self._draw(num, generator(seed)), self._skew

        @torch.no_grad()
        def evaluate(x: Any, covariates: Any = None) -> np.ndarray:
            asked = targets(kernel, data, x, covariates)
            job = f"{num:,} paths at {len(asked.kept):,} points"
            memory.require(32 * each * len(asked.kept), job, "draw fewer, or ask for fewer points")
            latent = field(asked.inputs)
            if skew is not None:
                latent = skew.at(asked.inputs).from_normal(latent.mT).mT
            values = asked.spread(link.inverse(latent))
            return to_numpy(values.reshape(len(values), num, *signals, *asked.shape).movedim(0, 1))

        return Paths(num, repr(kernel), evaluate)

    @torch.no_grad()
    def covariance(self, x1: Any, x2: Any = None, *, covariates: Any = None) -> np.ndarray:
        """The joint posterior covariance `(n1, n2)` of the signal, without noise.

        `covariates` holds those at `x1`; or, with `x2`, a pair of tables.
        """
        is_pair = x2 is not None and isinstance(covariates, tuple)
        tables = covariates if is_pair else (covariates, covariates)
        first = self._targets(x1, tables[0])
        second = first if x2 is None else self._targets(x2, tables[1])
        job = f"a {len(first.kept):,} × {len(second.kept):,} posterior covariance"
        size = 32 * len(first.kept) * len(second.kept)
        memory.require(size, job, "ask for fewer points, or use sample")
        found = self._covariance(first.inputs, second.inputs)
        if type(link := self._link) is not Link:
            one = self._marginals(first.inputs)
            other = one if second is first else self._marginals(second.inputs)
            left, right = (side.moments(link)[1].sqrt() for side in (one, other))
            found = one.correlation(link, found, other) * (left[:, None] * right).view_as(found)
        found = first.spread(second.spread(found.transpose(0, 1)).transpose(0, 1))
        return to_numpy(found.mT if first.shape and second.shape else found)

    def _beliefs(self, x: Any, covariates: Any) -> decisions.Beliefs:
        asked, space = (
            self._targets(x, covariates),
            self.kernel.whole_space() if x is None else None,
        )
        if asked.shape:
            raise ValueError("this is about one number a point; give x=tangents.along(x, vectors)")
        signals = int(np.prod(self._signals))
        return decisions.Beliefs(
            asked, space, signals, self._moments, self._marginals, self._covariance, self._draw
        )

    @torch.no_grad()
    def excursion(
        self,
        level: float,
        probability: float = 0.95,
        *,
        x: Any = None,
        covariates: Any = None,
        seed: int = 0,
    ) -> np.ndarray:
        """A mask of the vertices, or of the points `x`, that are all above `level` at once.

        It is the largest such set, in the order of the points' own probabilities, for which that
        holds with this joint `probability`.
        """
        if not 0 < real_array(probability, "probability") < 1:
            raise ValueError(f"probability is {probability}; give a number between 0 and 1")
        latent = float(self._link(torch.tensor(real_array(level, "level"))))
        return decisions.excursion_set(self._beliefs(x, covariates), latent, probability, seed)

    @torch.no_grad()
    def suggest(self, count: int, *, x: Any = None, covariates: Any = None) -> np.ndarray:
        """Where to take the next `count` measurements, so that the mean variance falls most.

        Returns vertex numbers, node labels or, on a `MetricGraph`, rows of (edge, fraction), best
        first; or with `x`, those rows of it, and the variance is then averaged over `x`.
        """
        beliefs = self._beliefs(x, covariates)
        best = decisions.greedy_design(beliefs, whole_number(count, "count"), self._next_noise)
        if beliefs.space is None:
            return take_rows(x, best)
        given = beliefs.space.as_given(beliefs.space.vertex_points(best))
        return given[:, 0] if given.shape[1] == 1 else given

    def _next_noise(self, inputs: Tensor) -> Tensor:
        """The variance `(n,)` of a new measurement of the linear predictor."""
        return inputs.new_full((len(inputs),), float(np.median(self._noise)))

    @torch.no_grad()
    def gradient(self, *, covariates: Any = None) -> decisions.Gradient:
        """On a mesh, the gradient at each vertex of the signal or, under a link, of `η`."""
        if not hasattr(self.kernel.space, "gradient_operator"):
            raise ValueError(f"gradient is for a kernel on one mesh, and this is {self.kernel!r}")
        return decisions.gradient(self._beliefs(None, covariates))

    @property
    def history(self) -> pd.DataFrame:
        """A row for each step of the last fit: its objective, then the hyperparameters."""
        import pandas as pd

        return pd.DataFrame(self._steps).rename_axis("step")

    def _tables(self) -> dict[str, Estimates]:
        return {"coefficients": self._estimates()}

    def summary(self) -> Summary:
        """The fitted values with their intervals, and the solver used with its error."""
        title = f"{type(self).__name__} on {len(self.values):,} observations"
        noise = "known for each observation" if np.ndim(self._noise) else self._noise
        facts = {"kernel": folded(repr(self.kernel)), "noise variance": noise} | self._report()
        notes = dict.fromkeys(leaf.advice() for leaf in self.kernel.leaves())
        facts["note"] = "; ".join(filter(None, notes)) or None
        return summarise(title, facts, self._tables())

    def __repr__(self) -> str:
        state = f"{len(self.values):,} observations" if self.is_fitted else "not fitted"
        return f"{type(self).__name__}({self.kernel!r}, {state})"
