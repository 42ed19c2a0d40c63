"""A Laplacian in symmetric form, with its connected parts, null space and sparse factors."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from geokern import memory
from geokern.linalg.blocks import SMALL_SPACE

if TYPE_CHECKING:
    from geokern.linalg.cholesky.factor import Factor
    from geokern.linalg.cholesky.pattern import Entries, Pattern

SMALLEST = 1e-11
"""Of a typical eigenvalue: with a smaller shift, a factor is singular to rounding."""

_RADIUS = 0.6
_FLOPS_PER_ENTRY = 3e5  # past this, products with the matrix are cheaper than its factor


class Laplacian:
    """`S = M^-½ L M^-½`, whose eigenvalues are those of `L φ = λ M φ`.

    Args:
        null: What `L` may send to zero. A connected part on which it does not has no known null
            vector, though it may still be singular.
        cells: Groups of rows that one point can be interpolated from.

    Attributes:
        parts: The connected part of each row.
        null_parts: The parts that have a known null vector, ascending.
        nulls: Those vectors of `S`, as orthonormal sparse columns.
    """

    def __init__(
        self, stiffness: sparse.csr_array, mass: np.ndarray, null: np.ndarray, cells: np.ndarray
    ) -> None:
        self.size, self.root_mass, self._cells = len(mass), np.sqrt(mass), cells
        self.matrix = sparse.csr_array(stiffness, dtype=np.float64, copy=True)
        self.matrix.eliminate_zeros()
        rows = np.repeat(self.root_mass, np.diff(self.matrix.indptr))
        self.matrix.data /= rows * self.root_mass[self.matrix.indices]
        self.diagonal = self.matrix.diagonal()
        self._powers: dict[int, tuple[Pattern, list[Entries]] | None] = {}
        self.identity = sparse.eye_array(self.size, format="csr")
        self.part_count, self.parts = csgraph.connected_components(self.matrix, directed=False)
        null = null * self.root_mass
        missed = abs(self.matrix @ null) > SMALLEST * (abs(self.matrix) @ abs(null))
        lengths = np.sqrt(np.bincount(self.parts, null**2))
        stated = (lengths > 0) & (np.bincount(self.parts, missed) == 0)
        self.null_parts, rows = np.flatnonzero(stated), np.flatnonzero(stated[self.parts])
        own = self.parts[rows]
        entries = null[rows] / lengths[own], (rows, np.cumsum(stated)[own] - 1)
        self.nulls = sparse.csr_array(entries, shape=(self.size, len(self.null_parts)))

    @cached_property
    def part_sizes(self) -> np.ndarray:
        return np.bincount(self.parts)

    @cached_property
    def null_counts(self) -> np.ndarray:
        """How many known null vectors each part has."""
        return np.bincount(self.null_parts, minlength=self.part_count)

    @cached_property
    def _grouped(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows sorted by part, where each part starts, and each row's place in its part."""
        order = np.argsort(self.parts, kind="stable")
        starts = np.cumsum(self.part_sizes) - self.part_sizes
        return order, starts, np.argsort(order) - starts[self.parts]

    def rows_of(self, parts: np.ndarray) -> np.ndarray:
        """The rows `(len(parts), size)` of parts of one size."""
        order, starts, _ = self._grouped
        return order[starts[parts, None] + np.arange(self.part_sizes[parts[0]])]

    def blocks_of(self, parts: np.ndarray) -> sparse.csr_array:
        """The diagonal blocks of parts of one size, stacked as `(len(parts) · size, size)`."""
        rows = self.rows_of(parts)
        own = self.matrix[rows.ravel()]
        entries = own.data, self._grouped[2][own.indices], own.indptr
        return sparse.csr_array(entries, shape=(rows.size, rows.shape[1]))

    def restricted(self, part: int) -> Laplacian:
        """`S` on one connected part, with unit masses."""
        if self.part_count == 1:
            return self
        rows = self.rows_of(parts := np.array([part]))[0]
        null = self.nulls[rows].sum(axis=1)
        return Laplacian(self.blocks_of(parts), np.ones(len(rows)), null, np.empty((0, 1), int))

    @property
    def is_small(self) -> bool:
        return self.size <= SMALL_SPACE

    @cached_property
    def typical(self) -> float:
        """The median diagonal entry: about the eigenvalue of a wave a few edges long."""
        return _median_above_zero(self.diagonal)

    @cached_property
    def stiffness(self) -> float:
        """The median diagonal entry of `L`: a point's own eigenvalue times its mass."""
        return _median_above_zero(self.diagonal * self.root_mass**2)

    @cached_property
    def highest(self) -> float:
        """An upper bound of the eigenvalues: `max (|S|v / v)` holds for every positive `v`."""
        magnitudes, vector, bound = abs(self.matrix), np.ones(self.size), np.inf
        for _ in range(8):
            image = magnitudes @ vector
            bound = min(bound, float((image / vector).max()))
            vector = image / (image.max() or 1.0) + 1e-100
        return 1.001 * bound or 1.0

    @cached_property
    def together(self) -> sparse.coo_array:
        """The pairs of rows that one point can touch, each row with itself included."""
        count, corners = self._cells.shape
        entries = np.ones(count * corners), self._cells.ravel(), np.arange(count + 1) * corners
        cells = sparse.csr_array(entries, shape=(count, self.size))
        return (self.identity + cells.T @ cells).tocoo()

    @property
    def for_reading(self) -> Laplacian:
        """The same, with factors that link all the rows which one point reads."""
        return self

    def _pattern_of(self, power: sparse.csr_array) -> Pattern | None:
        """The pattern for polynomials in `S` up to this `power` of it, or None if it fills in."""
        from geokern.linalg.cholesky.pattern import FillError, Pattern

        try:
            return Pattern(abs(power) + self.together.tocsr(), _FLOPS_PER_ENTRY * power.nnz + 1e9)
        except FillError:
            return None

    @cached_property
    def pattern(self) -> Pattern | None:
        """The pattern for `S + shift`, or None if the space has no small separators."""
        return self._pattern_of(self.matrix)

    def powers_to(self, degree: int) -> list[sparse.csr_array]:
        """`I, S, S², …`."""
        powers = [self.identity, self.matrix]
        for _ in range(degree - 1):
            memory.require(100 * powers[-1].nnz, "a power of the Laplacian", "use a lower nu")
            powers.append(powers[-1] @ self.matrix)
        return powers

    def powers(self, degree: int) -> tuple[Pattern, list[Entries]] | None:
        """The pattern for polynomials of this degree with `I, S, S², …`, unless it fills in."""
        if degree not in self._powers:
            powers = self.powers_to(degree)
            # An entry of the highest power may cancel.
            pattern = self.pattern if degree == 1 else self._pattern_of(sum(map(abs, powers)))  # type: ignore[arg-type]
            found = None if pattern is None else (pattern, [*map(pattern.entries, powers)])
            self._powers[degree] = found  # in one step, as other threads may be asking too
        return self._powers[degree]

    def factor(self, shift: float) -> Factor:
        """A factor of `S + shift`."""
        from geokern.linalg.cholesky.factor import Factor

        found = self.powers(1)
        assert found is not None
        return Factor(found[0], zip((shift, 1.0), found[1], strict=True))

    def deflated(self, vectors: np.ndarray) -> np.ndarray:
        """`vectors` less their components in the known null space."""
        return vectors - self.nulls @ (self.nulls.T @ vectors)

    def shifted_sums(self, shift: float, exponent: int) -> tuple[float, np.ndarray]:
        """`log |A|`, and `tr A^-α` on each part, for `A = I + S/shift` and `α` from 1 to 3.

        The trace is `(−1)^(α−1) g⁽ᵅ⁾(1) / (α−1)!` for `g(t) = log |t + S/shift|`, which is
        interpolated in `log t` from 13 sparse factors. Its error is about 1e-8 of the trace, or
        1e-11 if that is more.
        """
        nodes = _RADIUS * np.polynomial.chebyshev.chebpts1(13)
        logs = np.array([self.factor(shift * np.exp(node)).log_pivots for node in nodes])
        middle = logs[len(nodes) // 2]
        changes = [np.bincount(self.parts, own) for own in logs - middle]
        taylor = np.linalg.solve(np.vander(nodes, increasing=True), changes)
        traces = np.array([[1, 0, 0], [1, -2, 0], [1, -3, 3]])[exponent - 1] @ taylor[1:4]
        return float((middle - np.log(shift)).sum()), traces

    def __getstate__(self) -> dict:
        """Leave out the ordering and its entries, which are large and quickly made again."""
        return {k: v for k, v in vars(self).items() if k != "pattern"} | {"_powers": {}}


def _median_above_zero(diagonal: np.ndarray) -> float:
    return float(np.median(diagonal[diagonal > 0])) if diagonal.any() else 1.0
