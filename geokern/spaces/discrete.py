"""Spaces with a sparse Laplacian: meshes, graphs and point clouds."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from geokern.spaces.base import Eigenpairs, Space


class DiscreteSpace(Space):
    """A space of numbered vertices. A subclass supplies `assemble` and `point_of_vertex`.

    A located point is a row of the Laplacian. A space that also has points between its vertices
    overrides `width`, `locate`, `vertex_points`, `interpolation` and `cells`.

    Attributes:
        point_of_vertex: For each vertex, its row of the Laplacian, or -1 if it has none.
    """

    dimension = 2
    width = 1
    default_nu = 1.0
    point_of_vertex: np.ndarray

    @abstractmethod
    def assemble(self) -> tuple[sparse.csr_array, np.ndarray]:
        """Compute the symmetric stiffness matrix and the positive mass vector."""

    def __len__(self) -> int:
        return len(self.point_of_vertex)

    @cached_property
    def _laplacian(self) -> tuple[sparse.csr_array, np.ndarray]:
        return self.assemble()

    def laplacian(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The stiffness matrix `L` and the diagonal of the mass `M`, a row per distinct point."""
        stiffness, mass = self._laplacian
        return stiffness.copy(), mass.copy()

    def null_vector(self) -> np.ndarray:
        """The function that `L` sends to zero on each connected part, a value per row."""
        return np.ones(len(self._laplacian[1]))

    def vertex_numbers(self, x: Any, encoded: bool = False) -> np.ndarray:
        """Check users' vertices and return their positions in whole-space arrays, `(n,)` int64."""
        raise NotImplementedError

    def vertex_points(self, vertices: np.ndarray) -> np.ndarray:
        """The located points `(n, width)` of vertices that have a row."""
        return self.point_of_vertex[vertices].astype(np.float64)[:, None]

    def locate(self, x: Any, encoded: bool = False) -> np.ndarray:
        return self.vertex_points(self.vertex_numbers(x, encoded))

    def everywhere(self) -> np.ndarray:
        """The located points of all vertices that have a row, in order."""
        return self.vertex_points(np.flatnonzero(self.point_of_vertex >= 0))

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Turn values at `everywhere()` into a whole-space array, NaN where a vertex has no row."""
        used = self.point_of_vertex >= 0
        if used.all():
            return values
        whole = np.full((len(self), *values.shape[1:]), np.nan)
        whole[used] = values
        return whole

    def align(self, values: Any) -> np.ndarray:
        """A whole-space float array from an array in order, or a dict or Series keyed by label."""
        raise NotImplementedError

    def interpolation(self, points: np.ndarray) -> sparse.csr_array:
        """The sparse matrix `(n, rows)` that takes a value per row to values at located points."""
        count = len(points)
        entries = (np.ones(count), points[:, 0].astype(np.int64), np.arange(count + 1))
        return sparse.csr_array(entries, shape=(count, len(self._laplacian[1])))

    def cells(self) -> np.ndarray:
        """The groups of rows `(m, corners)` that one point can be interpolated from."""
        return np.empty((0, 1), dtype=np.int64)

    def eigenpairs(self, k: int) -> Eigenpairs:
        raise NotImplementedError
