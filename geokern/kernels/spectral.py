"""Kernels that are a function of a Laplacian."""

import copy
from abc import abstractmethod
from typing import Any, Self

import numpy as np
import torch
from scipy import spatial
from torch import Tensor

from geokern.kernels.leaf import Hyperparameter, Leaf
from geokern.kernels.points.tensors import distinct_rows, to_numpy
from geokern.kernels.spde.covariances import Covariances
from geokern.kernels.structure.filtered import NEARBY, Filters
from geokern.linalg.blocks import SMALL_SPACE
from geokern.spaces import DiscreteSpace, Eigenpairs, Euclidean, Space
from geokern.spaces.euclidean import BoxEigenpairs
from geokern.spaces.numbers import whole_number

_LEAST_EDGES = 2  # in a lengthscale; with fewer, the variance is off by over a tenth
_ELEMENTS = 16  # in a lengthscale, where a kernel can choose them
_SMALLEST_LOG_WEIGHT = -200.0  # keeps square roots and their gradients finite


class SpectralKernel(Leaf):
    """`k(x, y) = c Σ f(λᵢ) φᵢ(x) φᵢ(y)`, where `c` makes the mean of `k(x, x)` the variance.

    Each connected part of the space has its own `c`. Subclass it and write `log_spectrum`.

    Args:
        space: A mesh, graph or point cloud; or `Euclidean` with bounds, if `modes` is given.
        lengthscale: In the space's units; by default a fifth of its extent.
        variance: The mass-weighted mean of `k(x, x)`; by default 1.
        modes: Sum only this many eigenpairs, and any more that repeat the last eigenvalue. By
            default the kernel is untruncated.
        ard: One lengthscale per coordinate, on Euclidean space.
    """

    lengthscale = Hyperparameter()
    space: Space
    halvings = 0  # of the space's elements

    def __init__(
        self,
        space: Space,
        lengthscale: Any = None,
        variance: float | None = None,
        modes: int | None = None,
        ard: bool = False,
    ) -> None:
        if not isinstance(space, Space):
            raise ValueError(
                f"space must be a Mesh, Graph, PointCloud or Euclidean, got {type(space).__name__}"
            )
        super().__init__(space, variance)
        self.modes = None if modes is None else whole_number(modes, "modes")
        self.ard = bool(ard or np.prod(np.shape(lengthscale)) > 1)
        self._check_space()
        self.declare(
            "lengthscale", lengthscale, np.full(self.ard * [space.width], space.extent / 5)
        )

    def _check_space(self) -> None:
        if self.modes is not None and self.modes > self.space.mode_count:
            raise ValueError(
                f"modes={self.modes} is more than the {self.space.mode_count} eigenpairs of "
                f"{self.space!r}; leave it out for the untruncated kernel"
            )
        if not isinstance(self.space, Euclidean):
            if self.ard:
                raise ValueError(
                    f"ard, or a vector lengthscale, needs Euclidean space, got {self.space!r}"
                )
        elif self.modes is None and not self.decays_smoothly:
            raise ValueError(f"{type(self).__name__} needs modes= on {self.space!r}, and bounds")
        elif self.modes is not None and self.space.bounds is None:
            raise ValueError(f"modes={self.modes} needs bounds, and {self.space!r} has none")

    @abstractmethod
    def log_spectrum(self, eigenvalues: Tensor, lengthscale: Tensor) -> Tensor:
        """`log f(λ)` in torch operations, up to a constant."""

    @property
    def domain(self) -> Any:
        """The space whose Laplacian `f` is a function of, and which reads the located points."""
        return self.space.halved(self.halvings) if self.halvings else self.space  # type: ignore[attr-defined]

    @property
    def _elements(self) -> int:
        """How many of them should span a lengthscale."""
        return _ELEMENTS

    def _halvings_needed(self, elements: int | None = None) -> int:
        """No one length of element serves all: a precision loses its digits on very short ones."""
        if self.modes is not None or not isinstance(self.space, DiscreteSpace):
            return 0
        return self.space.halvings_for(float(self.lengthscale) / (elements or self._elements))

    def assign(self, name: str, value: Any) -> None:
        super().assign(name, value)
        if name == "lengthscale":
            self.halvings = self._halvings_needed()

    def resolve(self) -> bool:
        """Elements that are twice as fine as needed stay, so that a fit cannot go to and fro."""
        if self.halvings - 1 <= (needed := self._halvings_needed()) <= self.halvings:
            return False
        self.halvings = needed
        return True

    def adopt(self, other: Self) -> None:
        super().adopt(other)
        self.halvings = other.halvings

    @property
    def decays_smoothly(self) -> bool:
        """Whether `f` is a Matérn spectrum, which has no peaks and has a closed form."""
        return False

    @property
    def pole(self) -> float | None:
        """`s`, if `f` is a power of `λ + s`."""
        return None

    def log_shape(self, eigenvalues: np.ndarray) -> Tensor:
        """`log f` at the kernel's own lengthscale, less what reading a mode adds to it."""
        lengthscale = self.raw("lengthscale").exp()
        logs = self._checked(lengthscale.new_tensor(eigenvalues), lengthscale)
        gains = logs.new_tensor(self.domain.gains(eigenvalues))
        return logs - torch.where(gains > 0, gains.log(), torch.inf)

    def _checked(self, eigenvalues: Tensor, lengthscale: Tensor) -> Tensor:
        logs = self.log_spectrum(eigenvalues, lengthscale)
        if logs.shape != eigenvalues.shape or not (logs < torch.inf).all():
            raise ValueError(
                f"{type(self).__name__}.log_spectrum must return one value for each eigenvalue, "
                f"zero included, and never NaN or +inf; it did not for {self!r}"
            )
        return logs

    def part_volumes(self) -> Tensor:
        """The total mass of each connected part."""
        spectrum = self.domain.spectrum
        return self.raw("variance").new_tensor(np.bincount(spectrum.parts, spectrum.root_mass**2))

    def log_traces(self) -> Tensor:
        """`log Σ f(λᵢ)` over all eigenvalues of each connected part, by the spectral density.

        A space with a `variance_quadrature` gives the sum for each unit of volume itself.
        """
        spectrum, rule = self.domain.spectrum, self.domain.variance_quadrature
        if rule is not None:
            logs = self.log_shape(rule[0])
            return self.part_volumes().log() + (logs + logs.new_tensor(rule[1]).log()).logsumexp(0)
        density = spectrum.density if self.decays_smoothly else spectrum.fine_density
        counts = density.by_part.tocoo()
        logs = self.log_shape(density.nodes)[counts.col]
        return _log_sums(logs, logs.new_tensor(counts.data), counts.row, spectrum.part_count)

    def log_normalisers(self) -> Tensor:
        """`log c` on each connected part, for the untruncated kernel."""
        return self.raw("variance") + self.part_volumes().log() - self.log_traces()

    def spectrum(self, eigenvalues: np.ndarray) -> Tensor:
        """`c f(λ)` for the untruncated kernel, with the `c` of the largest connected part."""
        volumes = self.part_volumes()
        shares = self.log_shape(eigenvalues) - self.log_traces()[volumes.argmax()]
        return self._weighted(shares, volumes.max())

    def _weighted(self, log_shares: Tensor, volumes: Any) -> Tensor:
        return volumes * (self.raw("variance") + log_shares.clamp(min=_SMALLEST_LOG_WEIGHT)).exp()

    @property
    def eigenpairs(self) -> Eigenpairs:
        """The eigenpairs that a kernel of finite rank sums."""
        return self.domain.modes(self.modes or self.domain.mode_count)

    @property
    def is_untruncated(self) -> bool:
        """Whether it sums every eigenpair of a mesh, graph or point cloud."""
        return self.modes is None and isinstance(self.space, DiscreteSpace)

    @property
    def needs_filters(self) -> bool:
        """Whether those are too many to compute."""
        return self.is_untruncated and self.domain.mode_count > SMALL_SPACE

    def truncated(self, modes: int) -> Self:
        """A kernel that shares these hyperparameters, and sums this many eigenpairs."""
        twin = copy.deepcopy(self, {id(parameter): parameter for parameter in self.parameters()})
        twin.modes = modes
        return twin

    @property
    def rank(self) -> int | None:
        if self.modes is not None:
            return len(self.eigenpairs)
        return self.domain.mode_count if self.is_untruncated and not self.needs_filters else None

    @property
    def movable(self) -> bool:
        return super().movable and self.modes is None

    def basis(self, points: Tensor) -> Tensor:
        return functions_at(self.eigenpairs, points)

    def weights(self) -> Tensor:
        pairs = self.eigenpairs
        if self.ard and isinstance(pairs, BoxEigenpairs):
            lengthscale = self.raw("lengthscale").exp()
            stretched = lengthscale.new_tensor(pairs.frequencies**2) @ lengthscale**2
            logs = self._checked(stretched, lengthscale.new_ones(()))
        else:
            logs = self.log_shape(pairs.values)
        if isinstance(pairs, BoxEigenpairs):
            return self._weighted(logs.log_softmax(dim=0), self.space.volume)
        parts, volumes = pairs.parts, self.part_volumes()  # type: ignore[attr-defined]
        if (self.modes is None or self.domain.derivatives) and self.domain.variance_quadrature:
            totals = self.log_traces()
        else:
            totals = _log_sums(logs, torch.ones_like(logs), parts, len(volumes))
        return self._weighted(logs - totals[parts], volumes[parts])

    def evaluator(self) -> Filters | Covariances | None:
        """Filters are new for each call, so that no result depends on an earlier call."""
        return Filters(self.domain, NEARBY) if self.needs_filters else None

    def _layout(self, located: Tensor) -> tuple[Any, float]:
        """How far the distinct points reach, per lengthscale, and their spacing over that."""
        points = to_numpy(distinct_rows(located)[0])
        even = max(len(points), 1) ** (-1 / (self.space.dimension or 2))
        if isinstance(self.space, DiscreteSpace) or len(points) < 2:
            return self.space.extent, even
        offsets = points - points[0]
        stds = offsets.std(axis=0)
        spread = 3 * (stds * self.width**0.5 if self.ard else np.linalg.norm(stds))
        spread = np.where(spread > 0, spread, self.space.extent)
        # Clusters and outliers put neighbours far closer than an even layout would.
        some = offsets[np.random.default_rng(0).permutation(len(offsets))[:2000]] / spread
        nearest = np.median(spatial.KDTree(some).query(some, 2)[0][:, 1])
        return spread, min(even, 8 * nearest * (len(some) / len(points)) ** (1 / self.width))

    def start(self, points: Tensor, variance: float, stretch: float = 1.0) -> None:
        """Start the lengthscale between the spacing of the observations and their extent."""
        super().start(points, variance)
        spread, spacing = self._layout(points)
        share = np.clip(0.5 * stretch * np.sqrt(spacing), spacing / 2, 1)
        self.suggest("lengthscale", spread * share)
        is_rough_guess = self.raw("lengthscale").requires_grad
        self.halvings = self._halvings_needed(_ELEMENTS // 4 if is_rough_guess else None)

    def _gap(self, points: Tensor) -> float | None:
        is_discrete = isinstance(self.space, DiscreteSpace)
        return self.space.finest_gap(to_numpy(points)) if is_discrete else None  # type: ignore[attr-defined]

    def plausible_range(self, name: str, points: Tensor) -> tuple[Any, Any] | None:
        if name != "lengthscale":
            return None
        spread, spacing = self._layout(points)
        low, high = spread * spacing / 5, spread / 5 * (self.width**0.5 if self.ard else 1)
        edge = self.space.spacing if isinstance(self.space, DiscreteSpace) else 0.0
        if gap := self._gap(points):
            low, edge = min(low, gap / 5), min(edge, gap / 5)
        return np.maximum(low, edge), np.maximum(high, 3 * edge)

    def search_range(self, name: str, points: Tensor) -> tuple[Any, Any]:
        """Lengthscales beyond these are told apart only by the likelihood's rounding errors."""
        if name != "lengthscale":
            return super().search_range(name, points)
        if isinstance(self.space, DiscreteSpace):
            return (self._gap(points) or self.space.spacing) / 10, self.space.longest_lengthscale
        spread, spacing = self._layout(points)
        return spread * min(1e-5, spacing / 100), spread * (1e4 if self.ard else 1e2)

    @property
    def shortest_lengthscale(self) -> float:
        """That in the direction in which the kernel falls fastest."""
        return float(np.min(self.lengthscale))

    def advice(self) -> str | None:
        space = getattr(self.space, "mesh", self.space)
        found = space.halved(self.halvings).resolution if isinstance(space, DiscreteSpace) else None
        if found is None or (shortest := self.shortest_lengthscale) >= _LEAST_EDGES * found.length:
            return None
        return (
            f"a lengthscale of {shortest:.3g} is too short for {found.elements} of "
            f"{found.length:.3g}; {found.remedy.format(f'{shortest / (2 * _LEAST_EDGES):.2g}')}"
        )

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | ({} if self.modes is None else {"modes": self.modes})


def _log_sums(logs: Tensor, counts: Tensor, groups: np.ndarray, size: int) -> Tensor:
    """`log Σ counts · exp(logs)` within each of `size` groups."""
    index = torch.tensor(groups, dtype=torch.int64, device=logs.device)
    peaks = logs.new_full((size,), -1e300).scatter_reduce(0, index, logs.detach(), "amax")
    totals = logs.new_zeros(size).index_add(0, index, counts * (logs - peaks[index]).exp())
    return peaks + totals.clamp(min=1e-300).log()


def functions_at(pairs: Eigenpairs, points: Tensor) -> Tensor:
    """Eigenfunctions `(..., n, k)` at located points `(..., n, width)`."""
    values = pairs.at(points.detach().flatten(end_dim=-2).cpu().numpy())
    return torch.as_tensor(values, device=points.device).reshape(*points.shape[:-1], len(pairs))
