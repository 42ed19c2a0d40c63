"""A few fixed functions of a Laplacian whose combinations approximate a family of spectra.

The fixed functions' matrices do not depend on the hyperparameters, so a fitting step is a weighted
sum of them. The null space is one more function, which keeps a huge `f(0)` out of the others.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property, reduce
from operator import iadd

import numpy as np
from scipy import sparse

from geokern import memory
from geokern.linalg import threads
from geokern.linalg.blocks import block_of, empty_blocks, lane_slices
from geokern.linalg.cholesky.factor import Factor, Reach, ScatteredError
from geokern.linalg.filters.chebyshev import Chebyshev, series_at
from geokern.linalg.laplacian import Laplacian
from geokern.linalg.projectors import heaviest, holds, quadratic_forms
from geokern.progress import progress

# The share of the space above which selected inverses are quicker, by whether the factors serve.
_FEW_ROWS = {True: 0.05, False: 0.5}
_ROWS_AT_ONCE = 256
_ROUNDING = 2e-15  # the relative error of one function's matrix, from entry to entry


class Expansion(ABC):
    """Functions `b₀ … b_J` of `S`, where `b₀` projects on the known null space.

    Methods take `weights` with an entry for each function, and sparse matrices `left` and `right`
    with a row for each point.

    Attributes:
        grid: Eigenvalues: 0, then a cover of all the others.
        design: `b₁ … b_J` on the grid, `(grid, J)`.
        has_diagonal: Whether the variances at all points cost much less than a column each.
    """

    has_diagonal: bool

    def __init__(self, spectrum: Laplacian, grid: np.ndarray, design: np.ndarray) -> None:
        self.spectrum, self.grid, self.design = spectrum, grid, design

    def __len__(self) -> int:
        return self.design.shape[1] + 1

    def fit(self, values: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The weights for `values` on the grid, their Jacobian, and the worst error / `allowed`."""
        design = self.design[1:] / allowed[1:, None]
        scales = np.linalg.norm(design, axis=0)
        # Weights that cancel by many digits would amplify the matrices' rounding errors.
        basis, triangle = np.linalg.qr(
            np.vstack([design / scales, _ROUNDING * np.eye(len(scales))])
        )
        mapping = np.zeros((len(self), len(self.grid)))
        mapping[1:, 1:] = (
            np.linalg.solve(triangle, basis[: len(design)].T) / scales[:, None] / allowed[1:]
        )
        mapping[0] = -self.design[0] @ mapping[1:]
        mapping[0, 0] = 1
        # A solve keeps the small values' digits, which a product with the Jacobian would lose.
        wanted = values[1:] / allowed[1:]
        weights = np.linalg.solve(triangle, wanted @ basis[: len(design)]) / scales
        errors = np.abs(design @ weights - wanted) + _ROUNDING * np.abs(design) @ np.abs(weights)
        return (
            np.append(values[0] - self.design[0] @ weights, weights),
            mapping,
            float(errors.max()),
        )

    def blocks(self, left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
        """`left bⱼ(S) rightᵀ` for every function, `(len(self), n₁, n₂)`."""
        return self.grams(np.eye(len(self)), left, right)

    def grams(
        self, weights: np.ndarray, left: sparse.csr_array, right: sparse.csr_array
    ) -> np.ndarray:
        """`left Σ wⱼ bⱼ(S) rightᵀ` for each row of `weights`."""
        result = np.zeros((len(weights), left.shape[0], right.shape[0]))
        if result.size:
            self._add_grams(result, weights[:, 1:], left, right)
        nulls = [side @ self.spectrum.nulls for side in (left, right)]
        for index in np.flatnonzero(weights[:, 0]):
            add_outer(result[index], weights[index, 0] * nulls[0], nulls[1])
        return result

    def diagonals(self, left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
        """The diagonals of `blocks`, `(len(self), n)`."""
        count = left.shape[0]
        result = np.empty((len(self), count))
        for first in progress("variances", range(0, count, _ROWS_AT_ONCE)):
            own = slice(first, first + _ROWS_AT_ONCE)
            result[:, own] = self.blocks(left[own], right[own]).diagonal(axis1=1, axis2=2)
        return result

    def apply(
        self,
        weights: np.ndarray,
        left: sparse.csr_array,
        right: sparse.csr_array,
        values: np.ndarray,
    ) -> np.ndarray:
        """`left Σ wⱼ bⱼ(S) rightᵀ values`."""
        result = np.empty((left.shape[0], values.shape[1]))
        outer, inner = left @ self.spectrum.nulls, (right @ self.spectrum.nulls).T @ values
        gather, scatter = self._ordered(left), self._ordered(right).T

        def apply_to(columns: slice) -> None:
            block = self._filter(weights[1:], block_of(scatter @ values[:, columns]))
            result[:, columns] = (gather @ block)[:, : columns.stop - columns.start] + outer @ (
                weights[0] * inner[:, columns]
            )

        self._prepare()
        threads.each(apply_to, lane_slices(values.shape[1]))
        return result

    def _ordered(self, side: sparse.csr_array) -> sparse.csr_array:
        """A matrix with its columns in the order that `_filter` works in."""
        return side

    @abstractmethod
    def _prepare(self) -> None:
        """Do what all calls of `_filter` share."""

    @abstractmethod
    def _filter(self, weights: np.ndarray, block: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _add_grams(
        self,
        result: np.ndarray,
        weights: np.ndarray,
        left: sparse.csr_array,
        right: sparse.csr_array,
    ) -> None: ...


class Resolvents(Expansion):
    """`bⱼ = (S + sⱼ)⁻¹`. Each takes one well-conditioned factor, whatever the smoothness."""

    has_diagonal = True

    def __init__(self, spectrum: Laplacian, grid: np.ndarray, shifts: np.ndarray) -> None:
        super().__init__(spectrum, grid, 1 / (grid[:, None] + shifts))
        assert spectrum.pattern is not None
        self.shifts, self._pattern = shifts, spectrum.pattern
        self._kept: list[Factor] = []

    def __str__(self) -> str:
        return f"{len(self.shifts)} shifted sparse factors"

    def _prepare(self) -> None:
        if not self._kept:
            size = 8 * self._pattern.stored * len(self.shifts)
            memory.require(size, f"keeping {self}", "use nu=1 or 2, or modes=")
            self._kept = threads.each(self.spectrum.factor, self.shifts)

    def _factor(self, index: int) -> Factor:
        return self._kept[index] if self._kept else self.spectrum.factor(self.shifts[index])

    def _keep_if_small(self) -> None:
        if 8 * self._pattern.stored * len(self.shifts) < 5e8:
            self._prepare()

    def _ordered(self, side: sparse.csr_array) -> sparse.csr_array:
        return self._pattern.renumber(side)

    def _filter(self, weights: np.ndarray, block: np.ndarray) -> np.ndarray:
        """Many shifts are summed in two halves, so that even one block can use two threads."""

        def summed(indices: np.ndarray) -> np.ndarray:
            total, solved = block_of(block[:, :0]), empty_blocks(1, len(block))[0]
            for index in indices:
                np.multiply(block, weights[index], out=solved)
                self._kept[index].solve_block(solved)
                total += solved
            return total

        used = np.flatnonzero(weights)
        halves = [used[::2], used[1::2]] if len(used) > 3 else [used]
        return reduce(iadd, threads.each(summed, halves))

    def _add_grams(
        self,
        result: np.ndarray,
        weights: np.ndarray,
        left: sparse.csr_array,
        right: sparse.csr_array,
    ) -> None:
        self._keep_if_small()
        try:
            near = Reach.of(self._pattern, left)
            far = near if right is left else Reach.of(self._pattern, right)
        except ScatteredError:  # such rows take whole solves
            if right.shape[0] > left.shape[0]:
                return self._add_grams(result.mT, weights, right, left)
            for matrix, own in zip(result, weights, strict=True):
                matrix += self.apply(np.append(0, own), left, right, np.eye(right.shape[0]))
            return None

        def add(row: int) -> None:
            for index in np.flatnonzero(weights[row]).tolist():
                self._factor(index).add_gram(result[row], weights[row, index], near, far)

        threads.each(add, range(len(weights)), "covariances")

    @cached_property
    def _inverses(self) -> list[sparse.csr_array]:
        self._keep_if_small()
        reading = self.spectrum.for_reading
        wanted = reading.together

        def inverse(index: int) -> sparse.csr_array:
            is_same = reading is self.spectrum
            factor = self._factor(index) if is_same else reading.factor(self.shifts[index])
            return factor.inverse(wanted)

        inverses = threads.each(inverse, range(len(self.shifts)), "variances")
        rows, columns = wanted.coords
        nulls = self.spectrum.nulls.sum(axis=1)
        same = self.spectrum.parts[rows] == self.spectrum.parts[columns]
        return [sparse.csr_array((nulls[rows] * nulls[columns] * same, (rows, columns))), *inverses]

    def diagonals(self, left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
        if right is not left:
            return super().diagonals(left, right)
        reading, count = self.spectrum.for_reading, left.shape[0]
        is_many = count > _FEW_ROWS[reading is self.spectrum] * self.spectrum.size
        if is_many and holds(reading.together, left):
            return np.array([quadratic_forms(left, inverse) for inverse in self._inverses])
        with suppress(ScatteredError):
            return self._diagonals_by_halves(left)
        return super().diagonals(left, right)

    def _diagonals_by_halves(self, left: sparse.csr_array) -> np.ndarray:
        self._keep_if_small()
        order = np.argsort(self._pattern.place[heaviest(left)])  # neighbours share their work
        groups = np.split(order, range(_ROWS_AT_ONCE, len(order), _ROWS_AT_ONCE))
        sides, ranks = [Reach.of(self._pattern, left[rows]) for rows in groups], np.argsort(order)

        def diagonal(index: int) -> np.ndarray:
            return np.concatenate([*map(self._factor(index).diagonal, sides)])[ranks]

        nulls = (left @ self.spectrum.nulls).power(2).sum(axis=1)
        return np.array([nulls, *threads.each(diagonal, range(len(self.shifts)), "variances")])


def add_outer(result: np.ndarray, left: sparse.csr_array, right: sparse.csr_array) -> None:
    """`result += left rightᵀ`, over only the columns that `right` uses."""
    used = np.unique(right.indices)
    result += left[:, used] @ right[:, used].T.toarray()


class Series(Expansion):
    """`bⱼ` are Chebyshev series, which need only products with `S` or with one shifted inverse."""

    has_diagonal = False

    def __init__(self, grid: np.ndarray, variable: Chebyshev, series: np.ndarray) -> None:
        design = series_at(series, variable.variable(grid)).T
        design[0] = 0  # the null space is taken out of every vector first
        super().__init__(variable.spectrum, grid, design)
        self._variable, self._series = variable, series

    @property
    def multiplications(self) -> float:
        """Those of filtering one vector."""
        return self._series.shape[1] * self._variable.term_cost

    def __str__(self) -> str:
        return f"Chebyshev polynomials of degree {self._series.shape[1] - 1}"

    def _prepare(self) -> None:
        self._variable.prepare()

    def _sums(self, weights: np.ndarray, block: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._variable.sums(weights @ self._series, self.spectrum.deflated(block), rows)

    def _filter(self, weights: np.ndarray, block: np.ndarray) -> np.ndarray:
        return self.spectrum.deflated(self._sums(weights[None], block, np.arange(len(block)))[0])

    def _add_grams(
        self,
        result: np.ndarray,
        weights: np.ndarray,
        left: sparse.csr_array,
        right: sparse.csr_array,
    ) -> None:
        if right.shape[0] > left.shape[0]:
            return self._add_grams(result.mT, weights, right, left)
        rows = np.unique(left.indices).astype(np.int64)
        gather = left[:, rows]

        def add(columns: slice) -> None:
            sums = self._sums(weights, right[columns].T.toarray(), rows)
            for matrix, own in zip(result, sums, strict=True):
                matrix[:, columns] += (gather @ own)[:, : columns.stop - columns.start]

        self._prepare()
        threads.each(add, lane_slices(right.shape[0]), "covariances")
