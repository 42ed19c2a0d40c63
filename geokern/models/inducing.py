"""Inducing points: choosing them, moving them, and the posterior that they carry."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from geokern import memory
from geokern.kernels import Kernel, SpectralKernel
from geokern.kernels.base import in_chunks
from geokern.kernels.paths import Field, normal
from geokern.models.base import to_numpy
from geokern.models.tabulation import is_filtered

_JITTER = 1e-9
_SPARE_CANDIDATES = 2000


def jitter(kernel: Kernel, inducing: Tensor) -> float:
    """The variance of a little noise on the inducing values.

    It lets them repeat, or outnumber the kernel's rank, and every bound stays a bound.
    """
    return _JITTER * kernel.typical_variance(inducing.detach())


def factor(kernel: Kernel, inducing: Tensor, gram: Tensor | None = None) -> Tensor:
    """The lower Cholesky factor `(m, m)` of the covariance of the inducing values."""
    covariance = (kernel.gram(inducing, inducing) if gram is None else gram).detach().clone()
    covariance.diagonal().add_(jitter(kernel, inducing))
    return torch.linalg.cholesky(covariance)


def require_room(count: int, functions: int = 1) -> None:
    """Refuse more inducing points than the square matrices of a fit have room for."""
    size = 160 * functions * count**2
    memory.require(size, f"a fit with {count:,} inducing points", "give a smaller `inducing`")


def distinct(points: Tensor) -> Tensor:
    """The different rows of located points."""
    if not points.shape[1]:
        return points[:1]
    return points.new_tensor(np.unique(to_numpy(points), axis=0))


def some_of(count: int, most: int, random: np.random.Generator) -> Any:
    """An index of `count` rows that keeps them all, or `most` of them at random."""
    return slice(None) if count <= most else np.sort(random.choice(count, most, replace=False))


@torch.no_grad()
def choose(kernel: Kernel, candidates: Tensor, count: int, random: np.random.Generator) -> Tensor:
    """`count` of the distinct `candidates`, each the most uncertain given those before it.

    This is a pivoted Cholesky factorisation of the Gram matrix of at most `c = count + 2000`
    random candidates, in `O(c² + c · count²)`.
    """
    if len(candidates) <= count:
        return candidates
    spare = min(count, _SPARE_CANDIDATES) if is_filtered(kernel) else _SPARE_CANDIDATES
    candidates = candidates[some_of(len(candidates), count + spare, random)]
    gram, floor = kernel.gram(candidates, candidates), jitter(kernel, candidates)
    left = gram.diagonal() + floor
    rows, chosen = gram.new_empty(count, len(gram)), []
    for step in range(count):
        chosen.append(pivot := int(left.argmax()))
        known = rows[:step, pivot] @ rows[:step]
        rows[step] = (gram[pivot] - known) / left[pivot].clamp(min=floor).sqrt()
        left -= rows[step] ** 2
        left[pivot] = -torch.inf
    return candidates[chosen]


class Inducing:
    """Inducing points `start + shift · spacing`, of which only Euclidean coordinates can move.

    Args:
        kernel: The kernel that located the points.
        observed: The located observations.
        wanted: A number of points to choose from the observed ones, or located points.
        learn: Whether they may move at all.
    """

    def __init__(
        self,
        kernel: Kernel,
        observed: Tensor,
        wanted: int | Tensor,
        learn: bool,
        random: np.random.Generator,
    ) -> None:
        self.candidates = distinct(observed)
        self.chosen = isinstance(wanted, int)
        if isinstance(wanted, int):
            require_room(min(wanted, len(self.candidates)))
            self.start = choose(kernel, self.candidates, wanted, random)
        else:
            require_room(len(wanted))
            self.start = wanted.to(observed.device)
        self.spacing = observed.new_zeros(kernel.width)
        for leaf, columns in kernel.placed():
            if leaf.movable and learn and not self.covers_data():
                spread = (observed[:, columns] - observed[0, columns]).std(dim=0, correction=0)
                self.spacing[columns] = 3 * spread * len(self.start) ** (-1 / leaf.width)
        self.shift = torch.zeros_like(self.start, requires_grad=bool(self.spacing.any()))

    def covers_data(self) -> bool:
        """Whether every observed point is an inducing point, which no move can improve on."""
        if len(self.start) < len(self.candidates):
            return False
        return len(distinct(torch.cat([self.start, self.candidates]))) == len(distinct(self.start))

    def __len__(self) -> int:
        return len(self.start)

    def __call__(self) -> Tensor:
        return self.start + self.shift * self.spacing


class Posterior:
    """`c` functions, each the prior conditioned on Gaussian inducing values. It never changes.

    With `a(x) = L⁻¹ k(Z, x)` and `LLᵀ = k(Z, Z)`, a function's mean is `level + a(x)ᵀ mean` and its
    covariance is `k(x, y) − a(x)ᵀ (I − root rootᵀ) a(y)`. A point costs `O(m²)` for each root.

    Attributes:
        inducing: The located points `Z`, `(m, width)`.
        mean: The mean `(m, c)` of the whitened inducing values.
        root: Square roots `(c, m, m)` of their covariances, or `(1, m, m)` if they share one.
        level: The constant prior means `(c,)`.
    """

    @torch.no_grad()
    def __init__(self, kernel: Kernel, inducing: Any, mean: Any, root: Any, level: Any) -> None:
        self.kernel = kernel.copy().requires_grad_(False)
        self.inducing, self.mean, self.root, self.level = (
            torch.as_tensor(part, device=kernel.device).detach().contiguous().clone()
            for part in (inducing, mean, root, level)
        )
        self._features: Field | None = None
        for leaf in self.kernel.leaves():
            if isinstance(leaf, SpectralKernel) and leaf.filtered is not None:
                leaf.sum_by(None)  # filters left by a fit would differ from a loaded model's

    @cached_property
    def _whitening(self) -> Tensor:
        return inverse(factor(self.kernel, self.inducing))

    def __getstate__(self) -> dict[str, Any]:
        """Process pools pickle models, and a closure cannot be pickled."""
        return vars(self) | {"_features": None}

    def state(self) -> dict[str, np.ndarray]:
        """The constructor's arguments after the kernel."""
        return {
            name: to_numpy(getattr(self, name)) for name in ("inducing", "mean", "root", "level")
        }

    def features(self, points: Tensor) -> Tensor:
        """`a(x)ᵀ`, shaped `(n, m)`."""
        if self._features is None:
            self._features = self.kernel.convolve(self.inducing, self._whitening.T)
        return self._features(points)

    def average(self, points: Tensor) -> Tensor:
        """The means `(n, c)` alone, in `O(m)` a point."""
        weights = self._whitening.T @ self.mean
        return self.level + self.kernel.convolve(self.inducing, weights)(points)

    def moments(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The means and variances, each `(n, c)`."""

        def terms(chunk: Tensor) -> Tensor:
            features = self.features(chunk)
            squares = [(features @ root).square().sum(dim=1) for root in self.root]
            return torch.column_stack([features @ self.mean, features.square().sum(1), *squares])

        sizes = [len(self.level), 1, len(self.root)]
        mean, explained, own = in_chunks(terms, points, len(self.mean)).split(sizes, dim=1)
        unexplained = (self.kernel.paired(points, points)[:, None] - explained).clamp(min=0)
        return self.level + mean, (unexplained + own).expand_as(mean)

    def covariances(self, first: Tensor, second: Tensor) -> Iterator[Tensor]:
        """The covariance `(n1, n2)` for each root."""
        left, right = self.features(first), self.features(second)
        unexplained = self.kernel.gram(first, second) - left @ right.T
        return (unexplained + (left @ root) @ (right @ root).T for root in self.root)

    def draw(self, num: int, random: np.random.Generator) -> Field:
        """Paths with values `(n, num, c)`: prior paths, corrected to meet drawn inducing values."""
        count, functions = self.mean.shape
        prior = self.kernel.draw(num * functions, random)
        standard, noise = (normal(random, count, num * functions, self.mean) for _ in range(2))
        errors = self.root @ standard.reshape(count, num, functions).permute(2, 0, 1)
        wanted = (self.mean[:, None] + errors.permute(1, 2, 0)).flatten(start_dim=1)
        drawn = prior(self.inducing) + noise * jitter(self.kernel, self.inducing) ** 0.5
        weights = self._whitening.T @ (wanted - self._whitening @ drawn)
        correction = self.kernel.convolve(self.inducing, weights)
        return lambda points: (
            self.level + (prior(points) + correction(points)).unflatten(1, (num, functions))
        )


def inverse(lower: Tensor) -> Tensor:
    """The inverse of a lower triangular matrix."""
    identity = torch.eye(len(lower), dtype=lower.dtype, device=lower.device)
    return torch.linalg.solve_triangular(lower, identity, upper=False)
