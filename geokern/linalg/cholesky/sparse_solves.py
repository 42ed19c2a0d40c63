"""`A (LLᵀ)⁻¹ Bᵀ` for sparse `A` and `B`, as the product of the halves `L⁻¹Aᵀ` and `L⁻¹Bᵀ`."""

import numpy as np

from geokern.linalg.blocks import LANES
from geokern.linalg.cholesky.supernodal import forward
from geokern.linalg.cholesky.symbolic import Supernodes, shape_of
from geokern.linalg.native import N, T, U, compiled, dgemm, dsyrk
from geokern.linalg.native import unsigned as _u


@compiled
def reaching_rows(above: np.ndarray, owners: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The range `(2, supernodes)` of the ascending `rows` of entries at or below each supernode."""
    ends = np.zeros((2, len(above)), np.int64)
    for entry in range(len(rows)):
        s = owners[entry]
        while s >= 0 and ends[1, s] <= rows[entry]:
            if ends[1, s] == 0:
                ends[0, s] = rows[entry]
            ends[1, s] = rows[entry] + 1
            s = above[s]
    return ends


@compiled
def forward_sparse(
    nodes: Supernodes,
    panels: np.ndarray,
    starts: np.ndarray,
    links: np.ndarray,
    values: np.ndarray,
    spans: np.ndarray,
    block: np.ndarray,
) -> np.ndarray:
    """`L⁻¹Aᵀ` for a sparse `A`, as a dense `width × span` matrix for each supernode.

    Only the rows `spans[0, s]:spans[1, s]` of `A` reach `s`; its matrix starts at `spans[2, s]`.
    """
    count = len(starts) - 1
    result, which = np.empty(spans[3, -1]), np.empty(spans.shape[1], np.int64)
    for low in range(0, count, LANES):
        high, reached = min(low + LANES, count), 0
        for row in range(low, high):
            for entry in range(starts[row], starts[row + 1]):
                block[links[entry], row - low] += values[entry]
        for s in range(spans.shape[1]):
            if max(low, spans[0, s]) < min(high, spans[1, s]):
                which[reached] = s
                reached += 1
        forward(nodes, panels, block, which[:reached])
        for s in which[:reached]:
            first, width, _, _ = shape_of(nodes, s)
            for i in range(width):
                target = spans[2, s] + i * (spans[1, s] - spans[0, s]) - spans[0, s]
                for row in range(max(low, spans[0, s]), min(high, spans[1, s])):
                    result[target + row] = block[first + i, row - low]
                for lane in range(LANES):
                    block[first + i, lane] = 0.0
    return result


@compiled
def multiply_halves(
    nodes: Supernodes,
    left: np.ndarray,
    left_spans: np.ndarray,
    right: np.ndarray,
    right_spans: np.ndarray,
    result: np.ndarray,
    symmetric: bool,
) -> None:
    """Add `leftᵀ right` for two results of `forward_sparse`; the lower half only if symmetric."""
    flat, stride, s = result.reshape(-1), result.shape[1], 0
    while s < left_spans.shape[1]:
        low, high, start = left_spans[0, s], left_spans[1, s], left_spans[2, s]
        near, far, other = right_spans[0, s], right_spans[1, s], right_spans[2, s]
        first, s = nodes.columns[s], s + 1
        while (  # the pieces of one separator have the same rows, and make one deep product
            s < left_spans.shape[1]
            and left_spans[0, s] == low
            and left_spans[1, s] == high
            and right_spans[0, s] == near
            and right_spans[1, s] == far
        ):
            s += 1
        tall, wide, depth = high - low, far - near, nodes.columns[s] - first
        if tall and wide:
            corner = flat[low * stride + near :]
            if symmetric:
                dsyrk((U, N, tall, depth, 1.0, left[start:], tall, 1.0, corner, stride))
            else:
                ours, theirs = left[start:], right[other:]
                dgemm((N, T, wide, tall, depth, 1.0, theirs, wide, ours, tall, 1.0, corner, stride))


@compiled
def add_squares(halves: np.ndarray, spans: np.ndarray, result: np.ndarray) -> None:
    """Add the diagonal of `halvesᵀ halves`, for a result of `forward_sparse`."""
    for s in range(spans.shape[1]):
        low, count = spans[0, s], spans[1, s] - spans[0, s]
        for start in range(spans[2, s], spans[3, s], max(count, 1)):
            for row in range(count):
                result[_u(low + row)] += halves[_u(start + row)] ** 2


@compiled
def mirror(matrix: np.ndarray) -> None:
    """Copy the lower half of a square matrix onto the upper half."""
    for top in range(0, len(matrix), 32):
        for j in range(min(top + 32, len(matrix))):
            for i in range(max(top, j + 1), min(top + 32, len(matrix))):
                matrix[j, i] = matrix[i, j]


@compiled
def add_shuffled(
    result: np.ndarray, scale: float, matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> None:
    """`result += scale · matrix[rows][:, columns]`."""
    for i in range(len(rows)):
        for j in range(len(columns)):
            result[i, j] += scale * matrix[rows[i], _u(columns[j])]
