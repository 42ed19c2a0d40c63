"""Kernels that own hyperparameters, and how those are stored, started and bounded."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from geokern.kernels.base import Kernel
from geokern.kernels.fourier import Waves, draw_waves
from geokern.kernels.paths import Field
from geokern.kernels.points.tensors import to_numpy
from geokern.kernels.spde.covariances import Covariances
from geokern.kernels.stationary import Stationary
from geokern.kernels.structure.filtered import Filters
from geokern.kernels.structure.markov import IndependentField, MarkovField, Summand
from geokern.kernels.transforms import POSITIVE, Transform
from geokern.spaces import Euclidean, Space

# Beyond these multiples of what the data suggests, the likelihood is too flat to search from.
_PLAUSIBLE = {"variance": (1e-3, 1e4), "lengthscale": (1 / 50, 200)}
_MOST_DENSE_COEFFICIENTS = 8


class Hyperparameter:
    """A value in the data's units; by default a positive one, kept as `log_<name>`."""

    def __init__(self, transform: Transform = POSITIVE) -> None:
        self.transform = transform

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, leaf: Leaf | None, owner: type) -> Any:
        return self if leaf is None else leaf.value(self.name)

    def __set__(self, leaf: Leaf, value: Any) -> None:
        leaf.assign(self.name, value)
        leaf.defaults.pop(self.name, None)


class Leaf(Kernel):
    """A kernel that is not made of others.

    Attributes:
        names: Its hyperparameters.
        defaults: The raw values that stand in for hyperparameters left as None.
        part: The part of a flow that it describes, if it does.
    """

    variance = Hyperparameter()
    part: str | None = None

    def __init__(self, space: Space | None, variance: float | None) -> None:
        super().__init__()
        self.space = space
        self.width = 0 if space is None else space.width
        self.names: list[str] = []
        self.defaults: dict[str, Any] = {}
        self.declare("variance", variance, 1.0)

    def __setattr__(self, name: str, value: Any) -> None:
        """A hyperparameter in another spelling would be ignored, so it is refused."""
        meant = name.replace("_", "").lower()
        if name[0] != "_" and meant != name and meant in vars(self).get("names", ()):
            raise AttributeError(f"{type(self).__name__} has no {name!r}; set {meant}")
        super().__setattr__(name, value)

    def declare(self, name: str, value: Any, default: Any = None) -> None:
        """Add a hyperparameter; it has the shape of `default` if that is given."""
        shape = np.shape(value if default is None else default)
        raw = torch.nn.Parameter(torch.zeros(shape, dtype=torch.float64))
        self.register_parameter(self.raw_name(name), raw)
        self.names.append(name)
        self.assign(name, default if value is None else value)
        if value is None:
            self.defaults[name] = raw.tolist()

    def transform(self, name: str) -> Transform:
        """That of the class's `Hyperparameter` of this name; without one, the logarithm."""
        return getattr(getattr(type(self), name, None), "transform", POSITIVE)

    def raw_name(self, name: str) -> str:
        return f"{self.transform(name).prefix}_{name}"

    def raw(self, name: str) -> Tensor:
        """The tensor that optimisers move: for a positive hyperparameter, its logarithm."""
        return getattr(self, self.raw_name(name))

    def value(self, name: str) -> Any:
        """A hyperparameter in the data's units: a number, or an array."""
        return self.transform(name).to_value(to_numpy(self.raw(name)))[()]

    def assign(self, name: str, value: Any) -> None:
        values, raw = self.transform(name).checked(value, name), self.raw(name)
        if values.size != 1 and values.shape != raw.shape:
            wanted = f"{raw.numel()} numbers" if raw.ndim else "one number"
            raise ValueError(f"{name} must be {wanted} here, got {values.tolist()}")
        with torch.no_grad():
            raw.copy_(raw.new_tensor(self.transform(name).to_raw(values.squeeze())))

    def is_unset(self, name: str) -> bool:
        """Whether a hyperparameter is free and still has the value that stood in for None."""
        raw = self.raw(name)
        return raw.requires_grad and raw.tolist() == self.defaults.get(name)

    def suggest(self, name: str, value: Any) -> None:
        """Start a free hyperparameter here, unless it was given a value in plausible units."""
        low, high = _PLAUSIBLE[name]
        ratio = self.value(name) / value
        implausible = self.raw(name).requires_grad and ((ratio < low) | (ratio > high)).any()
        if self.is_unset(name) or implausible:
            self.assign(name, value)

    def start(self, points: Tensor, variance: float, stretch: float = 1.0) -> None:
        self.suggest("variance", variance)

    def typical_variance(self, points: Tensor) -> float:
        return float(self.variance)

    def search_range(self, name: str, points: Tensor) -> tuple[Any, Any]:
        """The lowest and highest values of a hyperparameter that a fit at `points` tries."""
        value = self.value(name)
        return value * math.exp(-25), value * math.exp(25)

    def plausible_range(self, name: str, points: Tensor) -> tuple[Any, Any] | None:
        """For a positive one, where a weak prior is flat and a fit looks for starts, if known."""
        return None

    def search_step(self, name: str, points: Tensor) -> float:
        """A change in a `raw` hyperparameter that the likelihood at `points` will notice."""
        return 1.0

    def scale_parameters(self) -> list[Tensor]:
        return [self.raw("variance")] if self.raw("variance").requires_grad else []

    def placed(self, first: int = 0) -> Iterator[tuple[Leaf, slice]]:
        yield self, slice(first, first + self.width)

    def replace(self, function: Callable[[Leaf], Kernel]) -> Kernel:
        return function(self)

    def field(self, points: Tensor) -> MarkovField | None:
        """The kernel as one Markov field that covers these located points, if it is one."""
        if self.rank is None or self.rank > _MOST_DENSE_COEFFICIENTS:
            return None
        return IndependentField(
            self.rank, self.weights, lambda at: sparse.csr_array(to_numpy(self.basis(at))), True
        )

    def markov(self, points: Tensor) -> list[Summand] | None:
        field = self.field(points)
        return None if field is None else [Summand(field, self, list(range(self.width)))]

    def adopt(self, other: Self) -> None:
        self.load_state_dict(other.state_dict())

    def standardise(self) -> None:
        """Of the values of the free hyperparameters that give this kernel, take the usual ones."""

    def resolve(self) -> bool:
        """Take other elements if a fit's lengthscale has outgrown these. Return whether it has."""
        return False

    def advice(self) -> str | None:
        """What a summary should point out about the present hyperparameters."""
        return None

    def gram_seconds(self, count: int) -> float:
        """The nominal time of a covariance matrix of `count` points, if that takes a factor."""
        is_factored = isinstance(self.evaluator(), Covariances)
        field = self.field(torch.empty(0, self.width)) if is_factored else None
        return Covariances.seconds(field, count) if field else 0.0

    def smoothen(self) -> bool:
        """Take the next smoothness, if the data is to choose it and there is one."""
        return False

    def locate(self, x: Any, encoded: bool = False) -> Tensor:
        assert self.space is not None
        points = self.space.locate(x, encoded)
        if isinstance(self.space, Euclidean) and isinstance(x, Tensor) and x.requires_grad:
            return x.to(self.device, torch.float64).reshape(points.shape)
        return torch.tensor(np.ascontiguousarray(points), device=self.device)

    def closed_form(self) -> Stationary | None:
        """The kernel at its present hyperparameters, if it is a stationary formula."""
        return None

    def evaluator(self) -> Filters | Covariances | None:
        """What gives the covariances, if no basis and no formula do."""
        return None

    def gram(self, first: Tensor, second: Tensor) -> Tensor:
        if evaluator := self.evaluator():
            return evaluator.gram(self, first, second)
        form = self.closed_form()
        return form.gram(first, second) if form else super().gram(first, second)

    def paired(self, first: Tensor, second: Tensor) -> Tensor:
        if evaluator := self.evaluator():
            return evaluator.paired(self, first, second)
        form = self.closed_form()
        return form.paired(first, second) if form else super().paired(first, second)

    def convolve(self, sources: Tensor, values: Tensor) -> Field:
        if evaluator := self.evaluator():
            return evaluator.convolve(self, sources, values)
        return super().convolve(sources, values)

    def draw(self, num: int, random: np.random.Generator) -> Field:
        if evaluator := self.evaluator():
            return evaluator.draw(self, num, random)
        if form := self.closed_form():
            return draw_waves([(form, slice(0, self.width))], num, random)
        return super().draw(num, random)

    def random_features(self, num: int, random: np.random.Generator) -> Field:
        if form := self.closed_form():
            return Waves([(form, slice(0, self.width))], num, random)
        return super().random_features(num, random)

    @property
    def movable(self) -> bool:
        """Whether the kernel is defined, and differentiable, wherever its located points move."""
        return isinstance(self.space, Euclidean)

    def _settings(self) -> dict[str, Any]:
        return {name: self.value(name) for name in self.names[::-1]}

    def __repr__(self) -> str:
        style: Any = {"all": lambda number: f"{number:.4g}", "numpystr": lambda text: f"'{text}'"}
        parts = [] if self.space is None else [repr(self.space)]
        parts += [
            f"{name}={np.array2string(np.asarray(value), 10**6, separator=', ', formatter=style)}"
            for name, value in self._settings().items()
        ]
        return f"{type(self).__name__}({', '.join(parts)})"
