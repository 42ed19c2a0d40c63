"""Scalar fields whose derivatives are flows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from geokern.linalg.spectrum import Spectrum
from geokern.spaces.discrete import DiscreteSpace, VertexEigenpairs
from geokern.spaces.flows.operator import Operator

Reader = Callable[[np.ndarray], sparse.csr_array]


class Potential(DiscreteSpace):
    """The rows of an `operator`, as a space of flows reads them at its own located points.

    Args:
        amount: The mass of the flows, if `variance` is their mean variance and `f` their spectrum.
            A flow with the spectrum `f(λ)` has a potential with `f(λ) / λ`, and no null modes.
        quadrature: Eigenvalues and their counts, to scale to `variance` by in place of the
            operator's own. `amount` is then the mass of the flows that they are the modes of.
    """

    def __init__(
        self,
        operator: Operator,
        reader: Reader,
        amount: float | None,
        quadrature: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.operator, self._reader = operator, reader
        self._amount, self._quadrature = amount, quadrature
        self.point_of_vertex = operator.point_of_vertex
        self.derivatives = int(amount is not None)

    def __repr__(self) -> str:
        return f"a potential with {len(self):,} values"

    def assemble(self) -> tuple[sparse.csr_array, np.ndarray]:
        return self.operator.assemble()

    @property
    def spectrum(self) -> Spectrum:  # type: ignore[override]
        return self.operator.spectrum

    def eigenpairs(self, k: int) -> VertexEigenpairs:
        return replace(self.operator.eigenpairs(k), space=self)

    def interpolation(self, points: np.ndarray) -> sparse.csr_array:
        matrix = sparse.csr_array(self._reader(points))
        matrix.eliminate_zeros()
        matrix.sum_duplicates()
        return matrix

    def gains(self, eigenvalues: np.ndarray) -> np.ndarray:
        if not self.derivatives:
            return super().gains(eigenvalues)
        return np.where(eigenvalues > self.operator.zero, eigenvalues, 0.0)

    @property
    def variance_quadrature(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self._amount is None:
            return self._quadrature
        nodes, counts = self._quadrature or self.spectrum.density[:2]
        weights = counts * self.gains(nodes) / self._amount
        return nodes[weights > 0], weights[weights > 0]
