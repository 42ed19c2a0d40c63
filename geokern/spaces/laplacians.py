"""Stiffness and mass of triangle meshes and point clouds."""

import numpy as np
from scipy import sparse

from geokern.spaces.welding import edges, unit_size

_MOLLIFY = 1e-5  # the least slack in a triangle inequality, in mean edge lengths
_NO_WEIGHT = 1e-7  # cotangents have no unit; one this small is a right angle with rounding


def mesh_laplacian(
    points: np.ndarray, triangles: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """Sharp and Crane's Laplacian of points `(n, 3)` that are all in triangles `(m, 3)`.

    On the intrinsic Delaunay triangulation, `L[i, j] = -(cot α + cot β) / 2` for the angles
    opposite the edge, and a point's mass is a third of the area of its triangles. The boundary is
    free. The cost is `O(m log m)` in practice.
    """
    unit, size = unit_size(points)
    plain = cotangent_weights(unit, triangles)
    if plain is not None:
        return from_weights(plain[0]), plain[1] * size**2

    import robust_laplacian

    stiffness, mass = robust_laplacian.mesh_laplacian(unit, triangles, _MOLLIFY)
    return _tidy(stiffness), mass.diagonal() * size**2


def cotangent_weights(
    points: np.ndarray, triangles: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray] | None:
    """Edge weights `(n, n)` and mass `(n,)` of a mesh that needs no repair; otherwise None."""
    corners = points[triangles]
    sides = corners[:, [2, 0, 1]] - corners[:, [1, 2, 0]]
    lengths = np.sqrt(np.einsum("fck,fck->fc", sides, sides))
    if (lengths.sum(axis=1, keepdims=True) - 2 * lengths).min() <= _MOLLIFY * lengths.mean():
        return None
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2
    products = np.einsum("fck,fck->fc", sides[:, [1, 2, 0]], sides[:, [2, 0, 1]])
    halves = (products / (-4 * areas[:, None])).ravel()

    count = len(points)
    ends = tuple(edges(triangles).T)
    upper = sparse.csr_array((halves, ends), shape=(count, count))
    if upper.data.min() < -_NO_WEIGHT:
        return None
    # Where three or more faces meet, a positive sum can hide a pair that needs a flip.
    if sparse.csr_array((np.ones(len(halves)), ends), shape=(count, count)).data.max() > 2:
        return None
    upper.data[upper.data < _NO_WEIGHT] = 0
    return upper + upper.T, np.bincount(triangles.ravel(), np.repeat(areas / 3, 3), count)


def cloud_laplacian(points: np.ndarray, neighbors: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Sharp and Crane's Laplacian of distinct points `(n, 3)`, at a cost of `O(n log n)`.

    It is the mesh Laplacian of the union of each point's Delaunay triangles in its tangent plane.
    """
    import robust_laplacian

    unit, size = unit_size(points)
    try:
        stiffness, mass = robust_laplacian.point_cloud_laplacian(
            unit, _MOLLIFY, min(neighbors, len(unit) - 1)
        )
    except RuntimeError as error:
        raise ValueError(
            f"points do not form a surface around each point with neighbors={neighbors}; "
            "raise neighbors, or remove stray points"
        ) from error
    return _tidy(stiffness), mass.diagonal() * size**2


def from_weights(weights: sparse.csr_array) -> sparse.csr_array:
    """`D - W` for symmetric weights `W` with row sums `D`, without stored zeros."""
    stiffness = sparse.csr_array(sparse.diags_array(weights.sum(axis=1)) - weights)
    stiffness.eliminate_zeros()
    stiffness.sort_indices()
    return stiffness


def _tidy(stiffness: sparse.spmatrix) -> sparse.csr_array:
    """Rebuild a matrix from its upper triangle, so that it is exactly symmetric."""
    upper = -sparse.csr_array(sparse.triu(stiffness, k=1))
    upper.data[upper.data < _NO_WEIGHT] = 0
    return from_weights(upper + upper.T)
