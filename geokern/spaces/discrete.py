"""Spaces with a sparse Laplacian: meshes, graphs and point clouds."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from geokern.linalg.eigen.lowest import lowest_eigenpairs
from geokern.linalg.filters.chebyshev import apply_filter
from geokern.linalg.projectors import heaviest
from geokern.linalg.spectrum import Spectrum
from geokern.spaces import numbers
from geokern.spaces.base import Eigenpairs, Space
from geokern.spaces.cache import cached_eigenpairs
from geokern.spaces.numbers import whole_number


class Resolution(NamedTuple):
    """The typical `length` of a space's `elements`, and a `remedy` with `{}` for a shorter one."""

    length: float
    elements: str
    remedy: str


class DiscreteSpace(Space):
    """A space of numbered vertices. A subclass supplies `assemble` and `point_of_vertex`.

    A located point is a row of the Laplacian. A space that also has points between its vertices
    overrides `width`, `locate`, `as_given`, `vertex_points`, `interpolation` and `cells`.

    Attributes:
        point_of_vertex: For each vertex, its row of the Laplacian, or -1 if it has none.
        noun: What tables and plots call a vertex.
    """

    dimension = 2
    width = 1
    default_nu = 1.0
    noun = "vertex"
    point_of_vertex: np.ndarray
    core: np.ndarray | None = None  # the vertices that are not a mere margin, if there is one
    _known: VertexEigenpairs | None = None

    @abstractmethod
    def assemble(self) -> tuple[sparse.csr_array, np.ndarray]:
        """Compute the symmetric stiffness matrix and the positive mass vector."""

    def __len__(self) -> int:
        return len(self.point_of_vertex)

    @cached_property
    def _laplacian(self) -> tuple[sparse.csr_array, np.ndarray]:
        stiffness, mass = self.assemble()
        size, name = self.mode_count, f"{type(self).__name__}.assemble"
        if stiffness.shape != (size, size) or np.shape(mass) != (size,):
            raise ValueError(
                f"{name} gave the shapes {stiffness.shape} and {np.shape(mass)}; "
                f"point_of_vertex needs ({size}, {size}) and ({size},)"
            )
        for row in np.flatnonzero(~((mass > 0) & (mass < np.inf)))[:1]:
            raise ValueError(f"{name} gave row {row} the mass {mass[row]}; each must be positive")
        return stiffness, mass

    def laplacian(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The stiffness matrix `L` and the diagonal of the mass `M`, a row per distinct point."""
        stiffness, mass = self._laplacian
        return stiffness.copy(), mass.copy()

    def null_vector(self) -> np.ndarray:
        """The function that `L` sends to zero, a value per row.

        It is checked on each part, and ignored where it does not hold, as beside a fixed boundary.
        """
        return np.ones(len(self._laplacian[1]))

    def vertex_numbers(self, x: Any, encoded: bool = False) -> np.ndarray:
        """Check users' vertices and return their positions in whole-space arrays, `(n,)` int64."""
        vertices = numbers.vertex_numbers(x, len(self))
        remedy = "that vertex is in no face, so it is not a point of the surface; leave it out"
        numbers.refuse(self.point_of_vertex[vertices] < 0, vertices, "x", remedy)
        return vertices

    def vertex_points(self, vertices: np.ndarray) -> np.ndarray:
        """The located points `(n, width)` of vertices that have a row."""
        return self.point_of_vertex[vertices].astype(np.float64)[:, None]

    def locate(self, x: Any, encoded: bool = False) -> np.ndarray:
        return self.vertex_points(self.vertex_numbers(x, encoded))

    def as_given(self, points: np.ndarray) -> np.ndarray:
        return self.first_vertex[heaviest(self.interpolation(points)), None]

    @property
    def vertex_labels(self) -> Sequence:
        """What users call each vertex, in the order of whole-space arrays."""
        return range(len(self))

    @property
    def point_headings(self) -> tuple[tuple[str, ...], ...]:
        return ((self.noun,),)

    def vertex_columns(self, vertices: np.ndarray, count: int) -> list:
        """Vertices as users' points in `count` columns, as one of `point_headings` has them."""
        labels = self.vertex_labels
        return [[labels[vertex] for vertex in vertices.tolist()]]

    def point_columns(self, x: Any = None) -> dict[str, Any]:
        """Users' points as named columns; by default, every vertex."""
        if x is None:
            return {self.noun: np.arange(len(self))}
        table = super().point_columns(x)
        return {self.noun: table["x"].astype(np.int64)} if len(table) == 1 else table

    @property
    def variance_quadrature(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Eigenvalues and weights whose `Σ w f(λ)` a kernel should scale to its `variance`.

        None stands for the usual scaling, by the mean of `k(x, x)` over the space.
        """
        return None

    @property
    def resolution(self) -> Resolution | None:
        """That of the elements, if they stand in for a continuous space."""
        return None

    def halvings_for(self, length: float) -> int:
        """How often a kernel may halve the elements, so that none is longer than `length`."""
        return 0

    def halved(self, times: int) -> DiscreteSpace:
        """The same located points on elements that were halved so many `times`."""
        return self

    def finest_gap(self, points: np.ndarray) -> float | None:
        """The usual distance between neighbouring located points, where `extent` is no guide."""
        return None

    def to_record(self) -> dict[str, Any]:
        return self.arguments() | {"point_of_vertex": self.point_of_vertex}

    @classmethod
    def from_record(cls, fields: dict[str, Any]) -> Self:
        space = cls(**{key: value for key, value in fields.items() if key != "point_of_vertex"})
        # Observations are saved as rows of the Laplacian, which must still be the same points.
        if not np.array_equal(fields["point_of_vertex"], space.point_of_vertex):
            raise ValueError(
                f"numbers the points of {space!r} otherwise than this geokern; fit again"
            )
        return space

    def probe(self) -> list[float]:
        stiffness, mass = self._laplacian
        wave = np.cos(np.arange(len(mass)))
        return [self.dimension, float(wave**2 @ mass), float(wave @ (stiffness @ wave))]

    def everywhere(self) -> np.ndarray:
        """The located points of all vertices that have a row, in order."""
        return self.vertex_points(np.flatnonzero(self.point_of_vertex >= 0))

    def spread[Array: Any](self, values: Array) -> Array:
        """Turn values at `everywhere()` into a whole-space array, NaN where a vertex has no row."""
        used = self.point_of_vertex >= 0
        if used.all():
            return values
        whole = values[np.cumsum(used) - 1] * 1.0
        whole[~used] = np.nan
        return whole

    def align(self, values: Any) -> np.ndarray:
        """A whole-space float array from an array in order, or a dict or Series keyed by label."""
        return numbers.align(values, len(self), self._label_numbers)

    def _label_numbers(self, labels: list) -> np.ndarray:
        # Unlike an observation, a whole-space table may list vertices that are in no face.
        return numbers.vertex_numbers(labels, len(self))

    def interpolation(self, points: np.ndarray) -> sparse.csr_array:
        """The sparse matrix `(n, rows)` that takes a value per row to values at located points.

        This is the projector. Its weights may be negative, and a point's row may be empty.
        """
        count = len(points)
        entries = (np.ones(count), points[:, 0].astype(np.int64), np.arange(count + 1))
        return sparse.csr_array(entries, shape=(count, self.mode_count))

    def cells(self) -> np.ndarray:
        """The groups of rows `(m, corners)` that one point can be interpolated from."""
        return np.empty((0, 1), dtype=np.int64)

    @cached_property
    def mode_count(self) -> int:
        return int(self.point_of_vertex.max()) + 1

    @cached_property
    def first_vertex(self) -> np.ndarray:
        """For each row of the Laplacian, the lowest of the vertices that have it."""
        used, first = np.flatnonzero(self.point_of_vertex >= 0), np.full(self.mode_count, len(self))
        np.minimum.at(first, self.point_of_vertex[used], used)
        return numbers.read_only(first)

    @cached_property
    def volume(self) -> float:
        return float(self._laplacian[1].sum())

    @cached_property
    def spacing(self) -> float:
        """Roughly the length of an edge, in the units of a lengthscale."""
        stiffness, mass = self._laplacian
        rates = (stiffness.diagonal() / mass)[stiffness.diagonal() > 0]
        return float(np.quantile(rates, 0.9) / 4) ** -0.5 if len(rates) else 1.0

    @cached_property
    def extent(self) -> float:
        """The side of a cube of this volume; on a graph, about the longest shortest path."""
        if self.dimension:
            return self.volume ** (1 / self.dimension)
        edges = abs(sparse.triu(self._laplacian[0], k=1, format="csr"))
        if not edges.nnz:
            return 1.0
        far, hops = int(np.bincount(parts := self.spectrum.parts)[parts].argmax()), np.zeros(1)
        for _ in range(2):
            hops = csgraph.dijkstra(edges, directed=False, indices=far, unweighted=True)
            far = int(np.where(np.isfinite(hops), hops, -1).argmax())
        return float(hops[far] / np.sqrt(np.median(edges.data)))

    @property
    def longest_lengthscale(self) -> float:
        """That beyond which a fit does not look."""
        return 20 * self.extent

    @cached_property
    def spectrum(self) -> Spectrum:
        """The symmetric operator `M^-½ L M^-½`, with all that is known of it so far."""
        return Spectrum(*self._laplacian, self.null_vector(), self.cells())

    def eigenpairs(self, k: int) -> VertexEigenpairs:
        """The `k` lowest solutions of `L φ = λ M φ`, with `ΦᵀMΦ = I`. They are computed once."""
        k = whole_number(k, "k")
        if k > self.mode_count:
            raise ValueError(f"k is {k}, but {self!r} has only {self.mode_count} eigenpairs")
        if self._known is None or len(self._known) < k:
            known = None if self._known is None else (self._known.values, self._known.rows)
            values, rows = cached_eigenpairs(
                *self._laplacian, k, lambda: lowest_eigenpairs(self.spectrum, k, known)
            )
            self._known = VertexEigenpairs(self, numbers.read_only(values), numbers.read_only(rows))
        return VertexEigenpairs(self, self._known.values[:k], self._known.rows[:, :k])

    def filter(self, f: Callable[[np.ndarray], Any], signals: Any) -> np.ndarray:
        """`Σ f(λᵢ) φᵢ φᵢᵀ M signals`, for signals `(n,)` or `(n, m)` and a smooth NumPy function.

        The error is below 1e-8 of the largest `|f|`, and no eigenpair of a large space is computed.
        """
        values = self.align(signals)
        used = self.point_of_vertex >= 0
        numbers.refuse((np.isnan(values).T & used).T, values, "signals", "give a value everywhere")
        rows = self._on_rows(values[used].reshape(used.sum(), -1))
        rows = self._filtered(lambda at: numbers.real_array(f(at), "f(λ)"), rows)
        return self.spread(self.interpolation(self.everywhere()) @ rows).reshape(values.shape)

    def _on_rows(self, values: np.ndarray) -> np.ndarray:
        """From columns of values at `everywhere()` to the rows: the mean of welded vertices."""
        reading = self.interpolation(self.everywhere())
        weight = reading.power(2).sum(axis=0)
        return reading.T @ values / np.where(weight > 0, weight, 1)[:, None]

    def _filtered(self, f: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """By every eigenpair if they are known, or on a small space if a series will not do."""
        root = self.spectrum.root_mass[:, None]
        if self._known is None or len(self._known) < self.mode_count:
            try:
                with np.errstate(invalid="ignore"):
                    return apply_filter(self.spectrum, f, root * rows) / root
            except ValueError:  # f is rough, or is defined only at the eigenvalues
                if not self.spectrum.is_small:
                    raise
        pairs = self.eigenpairs(self.mode_count)
        gains = f(pairs.values.copy()).reshape(-1, 1)
        return pairs.rows @ (gains * (pairs.rows.T @ (root**2 * rows)))


@dataclass(frozen=True, eq=False)
class VertexEigenpairs(Eigenpairs):
    """Eigenpairs whose vectors are stored as `rows`, one per row of the Laplacian."""

    space: DiscreteSpace
    rows: np.ndarray

    @cached_property
    def parts(self) -> np.ndarray:
        """The connected part `(k,)` that each eigenvector lies on, as `spectrum.parts` has them."""
        spectrum = self.space.spectrum
        if spectrum.part_count == 1:
            return np.zeros(len(self), spectrum.parts.dtype)
        return spectrum.parts[(self.rows != 0).argmax(axis=0)]

    @property
    def vectors(self) -> np.ndarray:
        """The eigenvectors `(len(space), k)`, with NaN at vertices that are in no face."""
        if np.array_equal(self.space.point_of_vertex, np.arange(len(self.rows))):
            return self.rows
        return self.space.spread(self.at(self.space.everywhere()))

    def at(self, points: np.ndarray) -> np.ndarray:
        interpolation = self.space.interpolation(points)
        gathered = self.rows[interpolation.indices]
        if (np.diff(interpolation.indptr) == 1).all() and (interpolation.data == 1).all():
            return gathered
        entries = interpolation.data, np.arange(len(gathered)), interpolation.indptr
        return sparse.csr_array(entries, shape=(len(points), len(gathered))) @ gathered
