"""Products of tall blocks of vectors. BLAS would spend as long packing them as multiplying."""

import numpy as np
from scipy import sparse

from geokern.linalg.blocks import LANES
from geokern.linalg.native import compiled, inlined, less, load, prefetch, store, times
from geokern.linalg.native import unsigned as _u

_STRIP = 96  # rows of a block that stay in the first cache
_AHEAD = _u(24)  # on a random graph, each entry's row has to come from main memory


@inlined
def subtract_rows(
    result: np.ndarray,
    rows: range,
    source: np.ndarray,
    terms: range,
    flat: np.ndarray,
    base: int,
    down: int,
    along: int,
) -> None:
    """`result[rows] -= A @ source[terms]`, where `A[i, k]` is `flat[base + i·down + k·along]`."""
    for i in range(rows.start, rows.stop, 2):  # two rows fit in the vector registers
        j = min(i + 1, rows.stop - 1)
        a, b = load(result, i), load(result, j)
        first, second = base + (i - rows.start) * down, base + (j - rows.start) * down
        for k in range(terms.stop - terms.start):
            known = load(source, terms.start + k)
            a = less(a, flat[_u(first + k * along)], known)
            b = less(b, flat[_u(second + k * along)], known)
        store(result, i, a)
        store(result, j, b)


@compiled
def overlaps(basis: np.ndarray, block: np.ndarray) -> np.ndarray:
    """`basis[b].T @ block` for each block of the basis `(blocks, n, LANES)`."""
    result = np.zeros((len(basis), LANES, LANES))
    for top in range(0, len(block), 8 * _STRIP):
        for b in range(len(basis)):
            own, flat = result[b], basis[b].reshape(-1)
            for start in range(top, min(top + 8 * _STRIP, len(block)), _STRIP):
                strip = range(start, min(start + _STRIP, len(block)))
                subtract_rows(own, range(LANES), block, strip, flat, start * LANES, 1, LANES)
    return -result


@compiled
def subtract(block: np.ndarray, basis: np.ndarray, weights: np.ndarray) -> None:
    """`block -= Σ basis[b] @ weights[b]`."""
    for top in range(0, len(block), 8 * _STRIP):
        strip = range(top, min(top + 8 * _STRIP, len(block)))
        for b in range(len(basis)):
            flat = basis[b].reshape(-1)
            subtract_rows(block, strip, weights[b], range(LANES), flat, top * LANES, LANES, 1)


def recur(matrix: sparse.csr_array, current: np.ndarray, previous: np.ndarray) -> None:
    """`previous ← matrix @ current − previous`."""
    _recur(matrix.indptr, matrix.indices, matrix.data, current, previous)


@compiled
def _recur(
    starts: np.ndarray,
    links: np.ndarray,
    values: np.ndarray,
    current: np.ndarray,
    previous: np.ndarray,
) -> None:
    last = _u(len(links) - 1)
    for row in range(len(current)):
        total = load(previous, row)
        for entry in range(_u(starts[row]), _u(starts[row + 1])):
            prefetch(current, links[min(entry + _AHEAD, last)])
            total = less(total, values[entry], load(current, links[entry]))
        store(previous, row, times(-1.0, total))


@compiled
def accumulate(totals: np.ndarray, weights: np.ndarray, term: np.ndarray, rows: np.ndarray) -> None:
    """Add `weight · term[rows]` to the part of `totals` that each weight has."""
    for i in range(len(rows)):
        row = load(term, rows[i])
        for j in range(len(weights)):
            at = j * len(rows) + i
            store(totals, at, less(load(totals, at), -weights[j], row))
