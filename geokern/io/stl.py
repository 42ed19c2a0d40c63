"""STL, text or binary. It lists each triangle's corners by position, so they are welded here."""

import re
from pathlib import Path

import numpy as np

from geokern.io.failures import contents, require_memory
from geokern.io.polygons import Polygons
from geokern.io.scanning import blocks, parse_rows, unix_lines

_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_HEADER = 84
_WELD = 1e-9  # of the bounding diagonal: closes the cracks of CAD exports
_OBLIQUE = np.sqrt([1 / np.e, 1 / np.pi, 1 - 1 / np.e - 1 / np.pi])  # a unit vector off any grid


def read_stl(file: Path) -> Polygons:
    corners = _read_corners(contents(file, growth=6))
    if not len(corners):
        raise ValueError("has no facets")
    if not (finite := np.isfinite(corners)).all():
        raise ValueError(f"facet {finite.argmin() // 9} has a NaN or infinite coordinate")
    vertices, numbers = _weld(corners)
    return Polygons.of_triangles(vertices, numbers.reshape(-1, 3))


def _read_corners(data: bytes) -> np.ndarray:
    count = int.from_bytes(data[_HEADER - 4 : _HEADER], "little")
    spare = len(data) - _HEADER - count * _FACET.itemsize
    # Binary files may begin with "solid" too, so the size decides.
    if spare >= 0 and not data[len(data) - spare :].strip(b"\0\r\n "):
        return np.frombuffer(data, _FACET, count, _HEADER)["corners"].reshape(-1, 3)
    if b"\0" in data[:1000] or not unix_lines(data[:1000]).lstrip().lower().startswith(b"solid"):
        raise ValueError(
            f"is neither text STL nor the size of binary STL with the {count:,} facets in its "
            "header; it is cut off or mislabelled"
        )
    return _read_text(unix_lines(data))


def _read_text(text: bytes) -> np.ndarray:
    parts, facets = [], 0
    for block in map(bytes.lower, blocks(text)):
        values, widths = parse_rows(b"\n".join(re.findall(rb"\n\s*vertex\s(.*)", b"\n" + block)))
        if (widths != 3).any():
            raise ValueError("has a vertex without three coordinates; it is cut off or damaged")
        parts.append(values.reshape(-1, 3))
        facets += block.count(b"endfacet")
    corners = np.concatenate(parts)
    if len(corners) != 3 * facets or not re.search(rb"(?i)end ?solid.*[\s\0]*\Z", text[-2000:]):
        raise ValueError("lacks 'endsolid' or part of a facet; it is cut off or damaged")
    return corners


def _weld(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct positions by first appearance, and each corner's number among them.

    One sort along an oblique direction puts equal corners side by side, and leaves only the few
    with a close neighbour in that order for a search in space. O(n log n).
    """
    low = np.array([axis.min() for axis in corners.T], np.float64)
    tolerance = _WELD * float(np.linalg.norm([axis.max() for axis in corners.T] - low))
    height = np.zeros(len(corners))
    for axis, origin, share in zip(corners.T, low, _OBLIQUE, strict=True):
        height += share * np.subtract(axis, origin, dtype=np.float64)
    order = np.argsort(height)
    is_new = np.arange(len(corners)) == 0
    for axis in corners.T:
        is_new[1:] |= np.diff(axis[order]) != 0
    first = np.minimum.reduceat(order, np.flatnonzero(is_new))
    close = np.flatnonzero(np.diff(height[first]) <= 2 * tolerance)
    if close.size:
        suspects = np.union1d(close, close + 1)
        first[suspects] = _earliest_nearby(corners, first[suspects], tolerance)
    kept, numbers = np.unique(first, return_inverse=True)
    result = np.empty(len(corners), np.int64)
    result[order] = numbers[np.cumsum(is_new) - 1]
    return corners[kept], result


def _earliest_nearby(corners: np.ndarray, chosen: np.ndarray, tolerance: float) -> np.ndarray:
    """For each chosen corner, the first one that steps of at most `tolerance` lead to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    tree = KDTree(corners[chosen])
    require_memory(40 * int(tree.count_neighbors(tree, tolerance)))
    pairs = tree.query_pairs(tolerance, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(chosen), len(chosen)))
    count, group = connected_components(links, directed=False)
    earliest = np.full(count, len(corners))
    np.minimum.at(earliest, group, chosen)
    return earliest[group]
