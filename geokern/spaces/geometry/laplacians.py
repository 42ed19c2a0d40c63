"""Stiffness and mass of triangle meshes, point clouds and solids."""

import numpy as np
from scipy import sparse

from geokern.spaces.geometry.intrinsic_delaunay import Triangulation
from geokern.spaces.geometry.welding import unit_size

Laplacian = tuple[sparse.csr_array, np.ndarray]

_MOLLIFY = 1e-5  # the least slack in a triangle inequality, in mean edge lengths
_NO_WEIGHT = 1e-7  # cotangents have no unit; one this small is a right angle with rounding


def mesh_laplacian(points: np.ndarray, triangles: np.ndarray) -> Laplacian:
    """Sharp and Crane's Laplacian of points `(n, 3)` that are all in triangles `(m, 3)`.

    On the intrinsic Delaunay triangulation, `L[i, j] = -(cot α + cot β) / 2` for the angles
    opposite the edge, and a point's mass is a third of the area of its triangles. The boundary is
    free. The cost is `O(m)` in practice.
    """
    unit, size = unit_size(points)
    stiffness, mass = manifold_laplacian(unit, triangles) or _general_laplacian(unit, triangles)
    return stiffness, mass * size**2


def _mollifier(points: np.ndarray, triangles: np.ndarray) -> float:
    """The share of the mean edge that slivers gain. It must not swell a graded mesh's fine part."""
    some = triangles[:: len(triangles) // 5000 + 1]
    edges = np.linalg.norm(points[some[:, 0]] - points[some[:, 1]], axis=1)
    edges = edges[edges > 0]
    return _MOLLIFY * (min(1, 1000 * np.quantile(edges, 0.1) / edges.mean()) if len(edges) else 1)


def manifold_laplacian(points: np.ndarray, triangles: np.ndarray) -> Laplacian | None:
    """`mesh_laplacian` of an oriented manifold that few rounds of flips repair; otherwise None.

    It is also None where the order of the flips matters, since robust_laplacian's order decides.
    """
    surface = Triangulation.of_mesh(points, triangles, _mollifier(points, triangles))
    if surface is None or not surface.make_delaunay():
        return None
    if not surface.is_delaunay() and not (surface := surface.doubled()).make_delaunay():
        return None
    if surface.is_ambiguous():
        return None
    layers = len(surface.areas) // len(triangles)
    tails, heads = surface.tails, np.roll(surface.tails, -len(surface.areas))
    ends = np.minimum(tails, heads).astype(np.int32), np.maximum(tails, heads).astype(np.int32)
    halves = surface.cotangents * (tails != heads) / (2 * layers)
    mass = np.bincount(tails, np.tile(surface.areas / (3 * layers), 3))
    return _from_upper(sparse.csr_array((halves, ends), shape=(len(points),) * 2)), mass


def _general_laplacian(points: np.ndarray, triangles: np.ndarray) -> Laplacian:
    import robust_laplacian

    mollifier = _mollifier(points, triangles)
    stiffness, mass = robust_laplacian.mesh_laplacian(points, triangles, mollifier)
    return _symmetric(stiffness), mass.diagonal()


def cloud_laplacian(points: np.ndarray, neighbors: int) -> Laplacian:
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
    return _symmetric(stiffness), mass.diagonal() * size**2


def solid_laplacian(points: np.ndarray, tetrahedra: np.ndarray) -> Laplacian:
    """Linear elements on tetrahedra `(m, 4)`: `L[i, j] = ∫ ∇φᵢ · ∇φⱼ`, with lumped mass.

    Obtuse tetrahedra give negative weights, which stay: without them it would not converge.
    """
    sides = points[tetrahedra[:, 1:]] - points[tetrahedra[:, :1]]
    volumes = np.abs(np.linalg.det(sides)) / 6
    hats = np.linalg.inv(sides)  # a column for the gradient of each corner's hat but the first
    hats = np.concatenate([-hats.sum(axis=2, keepdims=True), hats], axis=2)
    one, other = np.triu_indices(4, k=1)
    entries = -volumes[:, None] * (hats.mT @ hats)[:, one, other]
    ends = tetrahedra[:, one].ravel(), tetrahedra[:, other].ravel()
    weights = sparse.csr_array((entries.ravel(), ends), shape=(len(points),) * 2)
    weights = weights + weights.T
    # Right angles leave rounding where there is no weight, which would fill a sparse factor.
    around = abs(weights).sum(axis=1)
    scale = np.minimum(around.repeat(np.diff(weights.indptr)), around[weights.indices])
    weights.data[np.abs(weights.data) < 1e-12 * scale] = 0
    return from_weights(weights), np.bincount(tetrahedra.ravel(), volumes.repeat(4) / 4)


def from_weights(weights: sparse.csr_array) -> sparse.csr_array:
    """`D - W` for symmetric weights `W` with row sums `D`, without stored zeros."""
    count = weights.shape[0]
    steps = np.arange(count + 1, dtype=weights.indices.dtype)
    stiffness = sparse.csr_array((weights @ np.ones(count), steps[:-1], steps)) - weights
    stiffness.sort_indices()
    return stiffness


def _symmetric(stiffness: sparse.spmatrix) -> sparse.csr_array:
    """A stiffness matrix rebuilt from its upper triangle, so that it is exactly symmetric."""
    return _from_upper(-sparse.csr_array(sparse.triu(stiffness, k=1)))


def _from_upper(weights: sparse.csr_array) -> sparse.csr_array:
    weights.data[weights.data < _NO_WEIGHT] = 0
    return from_weights(weights + weights.T)
