"""Choosing the side of a surface that its normals are on."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from geokern.spaces.flows.complex import Complex

_OVERHANG = 0.01  # the share of a terrain's shadow that may face down


def is_terrain(net_shadow: Any, shadow: Any) -> Any:
    """Whether a sheet has one height at each place, from its faces' areas seen from above.

    They are summed with the sign of the normal in `net_shadow`, and without in `shadow`.
    """
    return abs(net_shadow) > (1 - 2 * _OVERHANG) * shadow


def oriented(surface: Complex, positions: np.ndarray) -> np.ndarray:
    """The triangles wound alike on each sheet. An edge with over two faces joins no sheets.

    Each face has two sides, and neighbours join theirs. A sheet then falls into two halves.
    The normals point up if a sheet is a terrain, with one height at each place, and else outward.
    """
    faces = surface.triangles
    by_edge, count = sparse.csr_array(surface.circulation.T), len(faces)
    inner = by_edge[np.diff(by_edge.indptr) == 2]
    (one, other), is_flipped = inner.indices.reshape(-1, 2).T, inner.data[::2] == inner.data[1::2]
    links = np.r_[one, one + count], np.r_[other + count * is_flipped, other + count * ~is_flipped]
    sides = sparse.coo_array((np.ones(2 * len(one)), links), shape=(2 * count,) * 2)
    labels = csgraph.connected_components(sides, directed=False)[1]
    front, back = labels.reshape(2, -1)
    if (front == back).any():
        raise ValueError("mesh has one side, as a Möbius strip has, so a curl has no sign; cut it")
    sheet, signs = np.minimum(front, back), np.where(front < back, 1, -1)
    corners = positions[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    # Away from a point just below the centre is outward if the sheet is closed, and up if flat.
    below = positions.mean(axis=0) - np.ptp(positions, axis=0).max() * np.array([1e-5, 1e-4, 1e-3])
    volumes = np.bincount(sheet, signs * (normals * (corners[:, 0] - below)).sum(axis=1))
    if np.diff(by_edge.indptr).max() <= 2:  # sheets that meet, as at a fin, must all face outward
        shadows = np.bincount(sheet, signs * normals[:, 2])
        sizes = abs(normals[:, 2]) + 1e-6 * np.linalg.norm(normals, axis=1)  # a wall casts none
        volumes = np.where(is_terrain(shadows, np.bincount(sheet, sizes)), shadows, volumes)
    return np.where((signs * volumes[sheet] < 0)[:, None], faces[:, ::-1], faces)
