"""Checking a graph's matrix of weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from geokern.spaces.numbers import plain_array, real_array

_ASYMMETRY = 1e-6  # of the larger weight: what float32 arithmetic leaves behind
_NOTHING = 1e-14  # of the largest weight in the graph


def square_matrix(data: Any) -> sparse.csr_array:
    """A dense, SciPy or torch matrix as a square float64 sparse array of its own."""
    if "sparse" in str(getattr(data, "layout", "")):
        tensor = data.detach().cpu().to_sparse_coo().double().coalesce()
        entries = (tensor.values().numpy(), tuple(tensor.indices().numpy()))
        data = sparse.coo_array(entries, shape=tuple(tensor.shape))
    elif not sparse.issparse(data):
        data = plain_array(data, "data")
        if data.dtype.kind not in "biuf" or data.dtype == np.float16:
            data = real_array(data, "data")
    if data.ndim != 2 or data.shape[0] != data.shape[1] or not data.shape[0]:
        raise ValueError(
            f"data has shape {data.shape}; give a square adjacency matrix with at least one row, "
            "or a networkx graph"
        )
    if data.dtype.kind == "c":
        raise ValueError(f"data has the type {data.dtype}; give real weights")
    matrix = data if sparse.issparse(data) else sparse.coo_array(data)
    if matrix.format != "csr":
        # Widen first: repeated uint8 entries would wrap around when they are summed.
        listed = matrix.tocoo()
        matrix = sparse.coo_array((listed.data.astype(np.float64), listed.coords), listed.shape)
    matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    return matrix


def symmetric_weights(matrix: sparse.csr_array, nodes: list) -> sparse.csr_array:
    """The checked weights, with self-loops removed in place. Errors name an entry by `nodes`."""

    def entry(i: int, j: int) -> str:
        return f"adjacency[{nodes[i]!r}, {nodes[j]!r}]"

    if (bad := ~np.isfinite(matrix.data) | (matrix.data < 0)).any():
        at = bad.argmax()
        value, where = matrix.data[at], entry(matrix.tocoo().row[at], matrix.indices[at])
        raise ValueError(
            f"{where} is {'NaN' if np.isnan(value) else value}; "
            "a weight is an affinity, so it must be finite and not negative"
        )
    if len(loops := np.flatnonzero(matrix.diagonal())):
        matrix[loops, loops] = 0
    matrix.eliminate_zeros()
    return _symmetric(matrix, entry)


def _symmetric(weights: sparse.csr_array, entry: Callable[[int, int], str]) -> sparse.csr_array:
    mirror = weights.T.tocsr()
    stored = ("indptr", "indices", "data")
    if all(np.array_equal(getattr(weights, name), getattr(mirror, name)) for name in stored):
        return weights
    excess = (abs(weights - mirror) - _ASYMMETRY * weights.maximum(mirror)).tocoo()
    bad = np.flatnonzero(excess.data > _NOTHING * weights.data.max())
    if len(bad):
        i, j = excess.row[bad[0]], excess.col[bad[0]]
        raise ValueError(
            f"the adjacency is asymmetric: {entry(i, j)} is {weights[i, j]} and {entry(j, i)} is "
            f"{weights[j, i]}; give a symmetric matrix, such as (A + A.T) / 2"
        )
    return (weights + mirror) / 2
