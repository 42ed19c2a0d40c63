"""Gradients and distances along a triangulated surface."""

import numpy as np

from geokern.spaces.welding import edges, parts, unit_size

_FLAT = 1e-12  # the sine of an angle that is zero but for rounding
_FEW_SOURCES = 32


def face_gradients(corners: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gradients `(m, 3)` of values `(m, 3)` at corners `(m, 3, 3)`, and the areas `(m,)`.

    With sides `u`, `v` from the first corner and `n = u × v`, the gradient is
    `n × ((f₂ - f₀) u - (f₁ - f₀) v) / |n|²`. A face without area gets zero for both.
    """
    u, v = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    normal = np.cross(u, v)
    twice = np.linalg.norm(normal, axis=1)
    flat = twice <= _FLAT * np.linalg.norm(u, axis=1) * np.linalg.norm(v, axis=1)
    rise = values[:, 1:] - values[:, :1]
    turned = np.cross(normal, rise[:, 1:] * u - rise[:, :1] * v)
    return turned / np.where(flat, np.inf, twice**2)[:, None], np.where(flat, 0, twice / 2)


def point_gradients(gradients: np.ndarray, areas: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The area-weighted mean `(n, 3)` of the gradients of the triangles around each point."""
    weighted = np.column_stack([gradients * areas[:, None], areas])
    sums = np.column_stack([np.bincount(triangles.ravel(), np.repeat(w, 3)) for w in weighted.T])
    return sums[:, :3] / np.where(sums[:, 3:] > 0, sums[:, 3:], np.inf)


def geodesic_distance(points: np.ndarray, triangles: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """The distance `(n,)` from each point to the nearest source; inf on parts that have none.

    This is the heat method of Crane, Weischedel and Wardetzky, right to about an edge's length. It
    costs two sparse factors for each part that has a source.
    """
    part = parts(edges(triangles), len(points))
    part_of_triangle = part[triangles[:, 0]]
    distance = np.full(len(points), np.inf)
    for number in np.unique(part[sources]):
        members = np.flatnonzero(part == number)
        distance[members] = _heat_distance(
            points[members],
            np.searchsorted(members, triangles[part_of_triangle == number]),
            np.searchsorted(members, np.unique(sources[part[sources] == number])),
        )
    return distance


def _heat_distance(points: np.ndarray, triangles: np.ndarray, sources: np.ndarray) -> np.ndarray:
    import potpourri3d

    if (points == points[0]).all():
        return np.zeros(len(points))
    unit, size = unit_size(points)
    solver = potpourri3d.MeshHeatMethodDistanceSolver(unit, triangles)
    # One solve serves many sources, but it rounds off the ridges between sources far apart.
    groups = sources[:, None] if len(sources) <= _FEW_SOURCES else sources[None]
    distance = np.min([solver.compute_distance_multisource(g.tolist()) for g in groups], axis=0)
    distance[sources] = 0
    return np.maximum(distance, 0) * size
