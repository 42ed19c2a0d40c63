"""The Laplacian of a potential, with its null space and its least squares."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from geokern.linalg.laplacian import SMALLEST, Laplacian
from geokern.linalg.spectrum import Spectrum
from geokern.spaces.discrete import DiscreteSpace

_FEW_ROWS = 1000  # up to which all eigenpairs are quicker than loading a sparse factor's routines


class Operator(DiscreteSpace):
    """A Laplacian whose null space may be large, as that on the triangles of a clique is.

    Args:
        reach: How many steps apart the rows may be that one point reads.
    """

    dimension = 0

    def __init__(self, stiffness: sparse.sparray, mass: np.ndarray | None = None, reach: int = 1):
        self.point_of_vertex, self._reach = np.arange(stiffness.shape[0]), reach
        self._given = sparse.csr_array(stiffness), np.ones(len(self)) if mass is None else mass

    def assemble(self) -> tuple[sparse.csr_array, np.ndarray]:
        return self._given

    @property
    def zero(self) -> float:
        """Eigenvalues below this are those of the null space."""
        return 30 * SMALLEST * self.spectrum.typical

    @cached_property
    def independent(self) -> tuple[np.ndarray, float]:
        """A largest set of independent rows of `S`, and the log-determinant of `S` on them.

        In a factor of `S + ε`, the pivot of a row that depends on earlier ones is a multiple of
        `ε`, and the others are those of the independent rows alone.
        """
        shift = SMALLEST * self.spectrum.typical
        small, large = (self.spectrum.factor(own).log_pivots for own in (shift, 11 * shift))
        rows = np.flatnonzero(large - small < 1.2)
        return rows, float((1.1 * small - 0.1 * large)[rows].sum())

    @cached_property
    def _is_dense(self) -> bool:
        is_few = len(self) <= _FEW_ROWS and self.spectrum.is_small
        if not is_few and self.spectrum.pattern is not None:
            return False
        if not self.spectrum.is_small:
            raise ValueError(
                f"the sparse factor of a Laplacian on {len(self):,} nodes or triangles fills in, "
                "as hubs and large cliques make it; use part='gradient', or give fewer triangles"
            )
        return True

    @cached_property
    def rank(self) -> int:
        if self._is_dense:
            return int((self.eigenpairs(len(self)).values > self.zero).sum())
        return len(self.independent[0])

    @property
    def has_unknown_nulls(self) -> bool:
        """Whether the null space is more than the constant on each connected part."""
        return self.rank < len(self) - len(self.spectrum.null_parts)

    @cached_property
    def _least_squares(self) -> Callable[[np.ndarray], np.ndarray]:
        if not self._is_dense:
            root, factor = self.spectrum.root_mass[:, None], self.spectrum.factor(self.zero)
            return lambda values: factor.solve(values / root) / root
        pairs = self.eigenpairs(len(self))
        kept = pairs.values > self.zero
        vectors = pairs.rows[:, kept] / np.sqrt(pairs.values[kept])
        return lambda values: vectors @ (vectors.T @ values)

    def without_range(self, derivative: sparse.sparray, flows: np.ndarray) -> np.ndarray:
        """`flows` less their nearest `derivative @ p`, where `L = derivativeᵀ derivative`."""
        for _ in range(3):  # a shifted factor leaves a little behind
            flows = flows - derivative @ self._least_squares(derivative.T @ flows)
        return flows

    @cached_property
    def spectrum(self) -> Spectrum:
        return _Reaching(self, self._reach)

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "_least_squares"}


class _Reaching(Spectrum):
    """One whose points read rows that are up to `reach` steps apart."""

    def __init__(self, operator: Operator, reach: int) -> None:
        self._arguments = *operator.laplacian(), operator.null_vector(), operator.cells()
        self._reach = reach
        super().__init__(*self._arguments)

    @cached_property
    def for_reading(self) -> Laplacian:
        if self._reach == 1:
            return self
        wide, links = Laplacian(*self._arguments), self.together.tocsr() + abs(self.matrix) != 0
        wide.together = sparse.linalg.matrix_power(links, self._reach).astype(np.float64).tocoo()
        return wide
