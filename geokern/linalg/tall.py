"""Products of tall blocks of vectors. BLAS would spend as long packing them as multiplying."""

import numpy as np

from geokern.linalg.native import compiled, inlined, less, load, store
from geokern.linalg.native import unsigned as _u
from geokern.linalg.threads import LANES

_STRIP = 96  # rows of a block that stay in the first cache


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
