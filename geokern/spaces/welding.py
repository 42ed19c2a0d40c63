"""From vertices as a file lists them to the distinct points of a surface."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

_SAME_POSITION = 1e-9  # of the bounding diagonal


def weld_mesh(
    vertices: np.ndarray, faces: np.ndarray, seams: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's point `(n,)`, -1 if it is in no triangle, and the triangles in points `(m, 3)`.

    With `seams`, boundary vertices at one position are one point. Vertices inside the surface are
    never joined, so closed parts that touch stay apart. Points keep the order of their vertices.
    """
    triangles = _proper(faces)
    leader = np.arange(len(vertices))
    if seams and len(rim := _boundary_vertices(triangles, len(vertices))):
        leader[rim] = rim[leaders(vertices[rim], diagonal(vertices[triangles.ravel()]))]
        if (leader[rim] != rim).any():
            triangles = _proper(leader[triangles])
    used = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0
    point_of_vertex = np.where(used, np.cumsum(used) - 1, -1)[leader]
    return point_of_vertex, point_of_vertex[triangles]


def leaders(points: np.ndarray, size: float) -> np.ndarray:
    """For each point, the first that is at its position, in a shape whose diagonal is `size`."""
    # Exact copies go first, or k of them would make k² pairs.
    distinct, copy_of = np.unique(points, axis=0, return_inverse=True)
    pairs = cKDTree(distinct).query_pairs(_SAME_POSITION * size, output_type="ndarray")
    group = parts(pairs, len(distinct))[copy_of.ravel()]
    return np.unique(group, return_index=True)[1][group]


def parts(links: np.ndarray, count: int) -> np.ndarray:
    """The connected part of each of `count` points, given the linked pairs `(m, 2)`."""
    graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def edges(triangles: np.ndarray) -> np.ndarray:
    """The edge opposite each corner, `(3m, 2)`, with its lower end first."""
    one, other = triangles[:, [1, 2, 0]].ravel(), triangles[:, [2, 0, 1]].ravel()
    return np.column_stack([np.minimum(one, other), np.maximum(one, other)])


def diagonal(points: np.ndarray) -> float:
    """The length of the diagonal of the bounding box."""
    return float(np.linalg.norm([np.ptp(column) for column in points.T]))


def unit_size(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The points centred and scaled to a diagonal of 1, and the diagonal that they had."""
    size = diagonal(points)
    return (points - points.mean(axis=0)) / size, size


def _proper(faces: np.ndarray) -> np.ndarray:
    """The faces with three different corners, each once however it is wound."""
    low, middle, high = np.sort(faces, axis=1).T
    pair = low * (faces.max(initial=0) + 1) + middle
    order = np.lexsort((high, pair))
    keep = (low != middle) & (middle != high)
    keep[order[1:]] &= (np.diff(pair[order]) != 0) | (np.diff(high[order]) != 0)
    return faces[keep]


def _boundary_vertices(triangles: np.ndarray, count: int) -> np.ndarray:
    low, high = edges(triangles).T
    keys, uses = np.unique(low * count + high, return_counts=True)
    return np.unique(np.divmod(keys[uses == 1], count))
