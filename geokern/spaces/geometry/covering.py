"""A mesh over some points of the plane: how long its edges are, and its margin."""

from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from geokern.spaces.geometry.clusters import cluster_hulls, occupied_area
from geokern.spaces.geometry.meshing import GROWTH, Frame, Sizes, edge_for, graded, triangulate

_RIM, _MARGIN = 0.03, 1.0  # of the data's diameter: the band that counts as core, and the rest
_RIM_EDGES = 4  # beyond the hull, after which edges grow even in that band
_GROWTH_FROM_DATA = 0.33  # of an edge, per unit of distance from the nearest point
_AT_DATA = 0.7  # of the even edge: the longest that keeps the tolerance on 2,000 uniform points
_LEAST_VERTICES = 7_000  # over the data's convex hull
_NEIGHBOURS, _SAMPLE = 24, 20_000  # for the data's density
_DENSEST = 1 / 64  # of the mean distance between the points; closer ones count as repeats
_SHEAR = 1e-6  # of a raster's lattice, which cuts all its cells along the same diagonal
_EMPTIEST = 20  # of the area that most points occupy; a larger hull says nothing of their scale
_MOST_OUTLIERS = (
    100  # beyond the clusters, and at most a twentieth; more are data in their own right
)
_ONE_SITE = 1e-6  # of the distance between clusters; smaller ones count as repeats


class Covering(NamedTuple):
    """A triangulation.

    Attributes:
        core: Which vertices are not margin, if there is one.
        crowded: If the core is mostly empty, which vertices cover the points that are no outliers.
    """

    vertices: np.ndarray
    faces: np.ndarray
    core: np.ndarray | None = None
    crowded: np.ndarray | None = None


def around(points: np.ndarray, edge: float | None) -> Covering:
    """Vertices `(n, 2)` and faces over `points` and a graded margin.

    Without `edge`, there are about 30 vertices for each distinct point (one or fewer for large
    data), and they gather at the points. The pixels of a raster become vertices of an even lattice,
    since interpolating them would smooth what was measured. Outliers and the gaps between distant
    clusters do not lengthen the edges.
    """
    points = np.unique(points @ [1, 1j]).view(np.float64).reshape(-1, 2)
    hull = shapely.convex_hull(shapely.linestrings(points))
    diameter = 2 * shapely.minimum_bounding_radius(hull)
    core = hull.buffer(max(_RIM * diameter, 2 * (edge or 0)), quad_segs=4)
    if edge:
        grading = _Grading(edge, _graded_from(hull, core, edge))
    else:
        grading = _default_grading(points, hull, core)
    clusters, coarsest = None, grading.spacing
    if not edge and not grading.raster and core.area > _EMPTIEST * occupied_area(points):
        grading, clusters = _cluster_grading(points, grading, core)
    margin = _MARGIN * diameter
    rim = shapely.get_coordinates(core.buffer(margin).simplify(0.02 * margin).exterior)
    domain = shapely.Polygon(rim).segmentize(coarsest + GROWTH * margin)
    vertices, faces = triangulate(domain, *grading)
    crowded = None if clusters is None else shapely.contains_xy(clusters, vertices)
    return Covering(vertices, faces, shapely.contains_xy(core, vertices), crowded)


class _Grading(NamedTuple):
    """The arguments of `triangulate`."""

    spacing: float
    sizes: Sizes
    raster: Frame | None = None


def _graded_from(hull: Any, core: Any, spacing: float) -> Sizes:
    return graded(core & hull.buffer(_RIM_EDGES * spacing, quad_segs=4), spacing)


def _even_edges(count: int, area: float) -> tuple[float, float]:
    """The edge that spreads the vertices for `count` points evenly, and the longest allowed."""
    budget = min(32 * count, 70_000 + count, 270_000)
    return edge_for(area, budget), edge_for(area, _LEAST_VERTICES)


def _default_grading(points: np.ndarray, hull: Any, core: Any) -> _Grading:
    even, longest = _even_edges(len(points), core.area)
    if raster := _raster(points, spacing := min(even, longest)):
        return _Grading(spacing, _graded_from(hull, core, spacing), raster)
    sizes = _graded_from(hull, core, spacing := min(3 * even, longest))
    return _Grading(spacing, _finer_at_data(sizes, points, _AT_DATA * even, core.area))


def _cluster_grading(points: np.ndarray, whole: _Grading, everything: Any) -> tuple[_Grading, Any]:
    """The edges that the clusters would have side by side, and the hull without outliers.

    An outlier needs short edges too, or the signal there would pass for noise.
    """
    hulls = cluster_hulls(points)
    sides = sum(shapely.minimum_bounding_radius(shapely.get_parts(hulls)) ** 2) ** 0.5
    core = hulls.buffer(2 * _RIM * sides, quad_segs=4)
    strays = (~shapely.contains_xy(core, points)).sum()
    are_outliers = strays <= min(max(len(points) / 20, 2), _MOST_OUTLIERS)
    crowded = core.convex_hull if are_outliers else everything
    if sides < _ONE_SITE * shapely.minimum_bounding_radius(crowded):
        return whole, None
    even, longest = _even_edges(len(points), core.area)
    near = _graded_from(hulls, core, spacing := min(3 * even, longest))
    widest = 1.0 if strays <= _MOST_OUTLIERS else (everything.area / core.area) ** 0.5

    def sizes(at: np.ndarray) -> np.ndarray:
        return np.minimum(near(at), whole.sizes(at))

    finer = _finer_at_data(sizes, points, _AT_DATA * even, core.area, widest)
    return _Grading(spacing, finer), crowded


def _finer_at_data(
    sizes: Sizes, points: np.ndarray, edge: float, area: float, widest: float = 1.0
) -> Sizes:
    """Edges that grow with the distance from the nearest point, as the posterior variance does.

    At evenly spread points they are `edge` long, and shorter in proportion where they are dense.
    Where they are sparse, they are up to `widest` times as long.
    """
    sample = np.random.default_rng(0).permutation(points)[:_SAMPLE]
    count, tree = min(_NEIGHBOURS, len(sample)), KDTree(sample)
    usual = (count * area / (np.pi * len(sample))) ** 0.5
    every = KDTree(points, balanced_tree=False)

    def finer(at: np.ndarray) -> np.ndarray:
        share = (tree.query(at, [count])[0][:, 0] / usual).clip(_DENSEST, widest)
        return np.minimum(sizes(at), edge * share + _GROWTH_FROM_DATA * every.query(at)[0])

    return finer


def pixel_of(points: np.ndarray) -> np.ndarray | None:
    """The sides `(2,)` of a pixel, if the points fill a quarter or more of an upright grid."""
    axes = [np.unique(axis) for axis in points.T]
    if min(map(len, axes)) < 5:
        return None
    low, sides = points.min(axis=0), np.ptp(points, axis=0)
    counts = np.round(sides / [np.median(np.diff(axis)) for axis in axes])
    pixels = (points - low) / (sides / counts)
    is_grid = counts.prod() < 4 * len(points) and abs(pixels - pixels.round()).max() < 0.01
    return sides / counts if is_grid else None


def _raster(points: np.ndarray, spacing: float) -> Frame | None:
    """A lattice of about this `spacing` through the points, if they are pixels."""
    if (pixel := pixel_of(points)) is None or not (cuts := np.round(pixel / spacing)).all():
        return None
    steps = np.diag(pixel / cuts / spacing)
    steps[1, 0] = -_SHEAR
    return points.min(axis=0) + pixel * np.round(np.ptp(points, axis=0) / pixel / 2), steps
