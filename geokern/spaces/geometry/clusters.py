"""Where most of some points are, whatever lies far from them."""

from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree

from geokern.io.positions import parts

_SAMPLE = 500
_SHARE, _LEAST = 0.1, 4  # of the points, in a neighbourhood; a smaller cluster may be one site
_MOST = 0.75  # of the points, which outliers are not among


def _neighbourhoods(points: np.ndarray) -> tuple[KDTree, int, float]:
    """A tree of a sample, how many of it a neighbourhood holds, and the radius that most have."""
    tree = KDTree(points[np.random.default_rng(0).permutation(len(points))[:_SAMPLE]])
    count = min(max(int(_SHARE * tree.n), _LEAST), tree.n - 1)
    radii = tree.query(tree.data, [count + 1])[0]
    return tree, count, float(np.quantile(radii, _MOST, method="lower"))


def occupied_area(points: np.ndarray) -> float:
    """About the area of a surface that distinct points would fill at the density of most."""
    tree, count, radius = _neighbourhoods(points)
    return np.pi * radius**2 * tree.n / count


def cluster_hulls(points: np.ndarray) -> Any:
    """The convex hulls of the clusters among distinct points `(n, 2)`, as one shapely shape."""
    tree, count, radius = _neighbourhoods(points)
    cluster = parts(tree.query_pairs(radius, output_type="ndarray"), tree.n)
    distance, nearest = tree.query(points)
    own = np.where(distance <= radius, cluster[nearest], -1)
    large = np.flatnonzero(np.bincount(cluster) >= count)
    return shapely.union_all([shapely.linestrings(points[own == at]).convex_hull for at in large])
