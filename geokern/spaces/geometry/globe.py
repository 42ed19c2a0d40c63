"""Triangulations of the unit sphere: all of it, or the part around some places."""

import numpy as np
from scipy.spatial import ConvexHull

from geokern.spaces.coordinates import east_and_north, on_sphere
from geokern.spaces.geometry import clusters, covering, meshing

_EDGE_OF_ONE_CUT = 1.2  # the mean edge times the number of cuts
_SAME_PLACE = 1e-12  # as are 180° east and west, or any longitudes at a pole
_WIDEST_MAP = np.radians(45)  # from its centre; the margin then reaches to about 100°
_CROWDED = 0.5  # steradians; points that mostly occupy less get a map in spite of the others
_FARTHEST = np.radians(175)  # from the centre of such a map
_ASIDE = 0.3  # radians, by which that centre moves if a point is opposite it


def whole(edge: float | None) -> meshing.Triangles:
    """An icosahedron whose faces are cut evenly. `edge` is about the mean, by default 1°."""
    edge = edge or np.radians(1)
    meshing.require_room(4 * np.pi, edge)
    cuts, golden = max(round(_EDGE_OF_ONE_CUT / edge), 1), (1 + 5**0.5) / 2
    corners = np.array(
        [np.roll([0, a, b * golden], k) for a in (-1, 1) for b in (-1, 1) for k in range(3)]
    )
    i, j = np.triu_indices(cuts + 1)
    shares = np.column_stack([i, j - i, cuts - j])
    # Whole weights of all twelve corners make the points that faces share exactly equal.
    weights = shares @ np.eye(12, dtype=np.int32)[ConvexHull(corners).simplices]
    vertices = np.unique(weights.reshape(-1, 12), axis=0) @ corners
    vertices /= np.linalg.norm(vertices, axis=1, keepdims=True)
    faces = ConvexHull(vertices).simplices
    return vertices, np.where(np.linalg.det(vertices[faces])[:, None] > 0, faces, faces[:, ::-1])


def around(degrees: np.ndarray, edge: float | None) -> covering.Covering:
    """`covering.around` on a map of longitudes and latitudes, or `whole` if no map holds them."""
    points = on_sphere(degrees, "xy")
    if np.ptp(points, axis=0).max() < _SAME_PLACE:
        raise ValueError("xy has 1 distinct position on the globe; give at least 2")
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    if (points @ centre).min() <= np.cos(_WIDEST_MAP) * np.linalg.norm(centre):
        return (not edge and _around_most(points)) or covering.Covering(*whole(edge))
    centre /= np.linalg.norm(centre)
    return _on_graticule(degrees, centre, edge) or _on_conformal_map(points, centre, edge)


def _around_most(points: np.ndarray) -> covering.Covering | None:
    """A map about the most central of the points, if most of them are crowded."""
    points = np.unique(points, axis=0)
    if clusters.occupied_area(points) > _CROWDED:
        return None
    middle = points[(points @ points.sum(axis=0)).argmax()]
    for centre in (middle, *(middle + _ASIDE * np.vstack(east_and_north(middle[None])))):
        centre = centre / np.linalg.norm(centre)
        if (points @ centre).min() > np.cos(_FARTHEST):
            return _on_conformal_map(points, centre, None)
    return None


def _on_graticule(
    degrees: np.ndarray, centre: np.ndarray, edge: float | None
) -> covering.Covering | None:
    """A raster keeps its lattice on the equirectangular map, which must stay off the poles."""
    middle = np.array([np.degrees(np.arctan2(centre[1], centre[0])), 0])
    units = np.radians([np.hypot(*centre[:2]), 1])
    plane = ((degrees - middle + 180) % 360 - 180) * units
    if edge or covering.pixel_of(plane) is None:
        return None
    flat = covering.around(plane, edge)
    if (np.abs(flat.vertices) >= units * [180, 90]).any():
        return None
    places = (flat.vertices / units + middle + 180) % 360 - 180
    return flat._replace(vertices=on_sphere(places, "xy"))


def _on_conformal_map(
    points: np.ndarray, centre: np.ndarray, edge: float | None
) -> covering.Covering:
    """The stereographic projection keeps angles, so triangles keep their shapes on the globe."""
    axes = np.vstack(east_and_north(centre[None]))
    flat = covering.around(2 * points @ axes.T / (1 + points @ centre)[:, None], edge)
    squares = (flat.vertices**2).sum(axis=1, keepdims=True) / 4
    return flat._replace(vertices=(flat.vertices @ axes + (1 - squares) * centre) / (1 + squares))
