"""A sparse symmetric factor: solves, inertia, determinant, and chosen entries of the inverse."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from geokern import memory
from geokern.linalg import threads
from geokern.linalg.blocks import block_of, empty_blocks, lane_slices
from geokern.linalg.cholesky import selected_inverse, sparse_solves, supernodal
from geokern.linalg.cholesky.pattern import Entries, Pattern

_MOST_WIDENING = 20  # of the ranges of a `Reach`, above which whole solves are quicker
_REMEDY = "use a coarser space, or modes= with fewer eigenpairs"


class Factor:
    """`Σ scale · matrix = L S Lᵀ` without pivoting, where `S` holds signs.

    On a surface or a road network with `n` points it takes `O(n^1.5)` time and `O(n log n)` memory.

    Attributes:
        negatives: The number of negative eigenvalues, by Sylvester's law of inertia.
        log_determinant: Of the absolute value; NaN or infinite if a pivot was zero.
    """

    def __init__(self, pattern: Pattern, terms: Iterable[tuple[float, Entries]]) -> None:
        self.pattern = pattern
        memory.require(8 * pattern.stored, "a sparse factor", _REMEDY)
        self._panels, pivots = np.zeros(pattern.stored), np.empty(pattern.size)
        for scale, entries in terms:
            supernodal.add_entries(self._panels, *entries, float(scale))
        for stage in pattern.eliminations:
            threads.each(
                lambda task: supernodal.factorise(pattern.nodes, self._panels, pivots, *task), stage
            )
        self._negative = np.flatnonzero(pivots < 0)
        self.negatives = len(self._negative)
        with np.errstate(divide="ignore", invalid="ignore"):
            self._log_pivots = 2 * np.log(np.abs(pivots))
            self.log_determinant = float(self._log_pivots.sum())

    @property
    def log_pivots(self) -> np.ndarray:
        """A term of the log-determinant for each row. Over a connected part they sum to its own."""
        return self._log_pivots[self.pattern.place]

    def solve_block(self, block: np.ndarray, half: bool = False) -> None:
        """Solve in place for a `block_of` whose rows are in the pattern's order."""
        nodes = self.pattern.nodes
        if not half:
            supernodal.forward(nodes, self._panels, block, np.arange(len(self.pattern.above)))
        supernodal.backward(nodes, self._panels, block, self._negative)

    def solve(self, values: np.ndarray, half: bool = False) -> np.ndarray:
        """`A⁻¹ values` for values `(n, m)`; or with `half`, `L⁻ᵀ values`, which colours noise."""
        result, place = np.empty(values.shape), self.pattern.place

        def solve_columns(columns: slice) -> None:
            block = empty_blocks(1, len(place))[0]
            supernodal.scatter(block, place, values, columns.start)
            self.solve_block(block, half)
            supernodal.gather(block, place, result, columns.start)

        threads.each(solve_columns, lane_slices(values.shape[1]))
        return result

    def inverse(self, wanted: sparse.coo_array) -> sparse.csr_array:
        """The entries of a positive definite matrix's inverse at `wanted`, within its structure."""
        found = self.inverse_at(self.pattern.places(wanted))
        return sparse.csr_array((found, wanted.coords), shape=wanted.shape)

    def inverse_at(self, places: np.ndarray) -> np.ndarray:
        """The selected inverse of a positive definite matrix, at places from `Pattern.places`.

        This takes about twice the factorisation's time, and its memory again.
        """
        pattern = self.pattern
        memory.require(8 * pattern.stored, "a selected inverse", _REMEDY)
        inverse = np.zeros(pattern.stored)
        for stage in reversed(pattern.stages):
            threads.each(
                lambda task: selected_inverse.select_inverse(
                    pattern.nodes, self._panels, inverse, *task, pattern.tallest
                ),
                stage,
            )
        return inverse[places]

    def gram(self, left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
        """`left A⁻¹ rightᵀ`. Rows whose entries lie far apart in the pattern take whole solves."""
        try:
            near = Reach.of(self.pattern, left)
            far = near if right is left else Reach.of(self.pattern, right)
        except ScatteredError:
            blocks = (right[some].T.toarray() for some in lane_slices(right.shape[0]))
            return np.hstack(
                [np.empty((left.shape[0], 0)), *(left @ self.solve(b) for b in blocks)]
            )
        result = np.zeros((left.shape[0], right.shape[0]))
        self.add_gram(result, 1.0, near, far)
        return result

    def add_gram(self, result: np.ndarray, scale: float, left: Reach, right: Reach) -> None:
        """`result += scale · left A⁻¹ rightᵀ`, for a positive definite matrix and sparse sides.

        A sparse row reaches only the separators above it, so on a surface this costs about
        `O(n₁ n₂ √n)` rather than a whole solve for each row.
        """
        if not result.size:
            return
        solved = [self._half(side) for side in ((left,) if right is left else (left, right))]
        ordered = np.zeros(result.shape)
        sparse_solves.multiply_halves(
            self.pattern.nodes,
            solved[0],
            left.spans,
            solved[-1],
            right.spans,
            ordered,
            right is left,
        )
        if right is left:
            sparse_solves.mirror(ordered)
        sparse_solves.add_shuffled(result, scale, ordered, left.ranks, right.ranks)

    def diagonal(self, side: Reach) -> np.ndarray:
        """That of `side A⁻¹ sideᵀ`, which for few rows is quicker than a selected inverse."""
        ordered = np.zeros(len(side.ranks))
        sparse_solves.add_squares(self._half(side), side.spans, ordered)
        return ordered[side.ranks]

    def _half(self, side: Reach) -> np.ndarray:
        block, rows = block_of(np.empty((self.pattern.size, 0))), side.matrix
        indices = rows.indptr.astype(np.int64), rows.indices.astype(np.int64)
        return sparse_solves.forward_sparse(
            self.pattern.nodes, self._panels, *indices, rows.data, side.spans, block
        )


class ScatteredError(ValueError):
    """The entries of the rows lie far apart in the elimination tree, and reach much of it."""


class Reach(NamedTuple):
    """A sparse matrix with its rows sorted, and the range of them that reaches each supernode.

    The ranges hold no other rows if each row's entries are linked to each other in the pattern.
    """

    matrix: sparse.csr_array
    ranks: np.ndarray
    spans: np.ndarray

    @classmethod
    def of(cls, pattern: Pattern, matrix: sparse.csr_array) -> Reach:
        matrix, columns = pattern.renumber(matrix), pattern.nodes.columns
        counts, lowest = np.diff(matrix.indptr), np.full(matrix.shape[0], pattern.size)
        lowest[counts > 0] = np.minimum.reduceat(matrix.indices, matrix.indptr[:-1][counts > 0])
        order = np.argsort(lowest, kind="stable")
        matrix = matrix[order]
        entries = matrix.tocoo()
        owners, rows = pattern.nodes.owner[entries.col], entries.row.astype(np.int64)
        low, high = sparse_solves.reaching_rows(pattern.above, owners, rows)
        sizes = (high - low) * np.diff(columns)
        linked = np.diff(
            np.searchsorted(lowest[order], [columns[pattern.descendants], columns[1:]]), axis=0
        )
        if sizes.sum() > _MOST_WIDENING * (linked @ np.diff(columns)).item():
            raise ScatteredError("the rows have entries far apart in the pattern")
        ends = np.cumsum(sizes)
        return cls(matrix, np.argsort(order), np.stack([low, high, ends - sizes, ends]))
