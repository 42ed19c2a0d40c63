"""Positive definite factors of small spaces by LAPACK's band routines, which need no compiler.

`Band` and `BandFactor` stand in for `Pattern` and `Factor`.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph

from geokern.linalg.threads import quiet_blas

_NARROWEST = 32  # keeps the blocks of the inverse few


class Entries(NamedTuple):
    """The lower triangle of a symmetric matrix, by its places in a factor's storage."""

    places: np.ndarray
    values: np.ndarray


class Band:
    """The order, by Cuthill and McKee, that keeps a symmetric `structure` near the diagonal."""

    def __init__(self, structure: sparse.csr_array) -> None:
        self.size = structure.shape[0]
        self.order = csgraph.reverse_cuthill_mckee(structure, symmetric_mode=True)
        self.place = np.argsort(self.order)
        low, high = self.ends(structure.tocoo())
        self.width = int((high - low).max(initial=_NARROWEST))
        self.stored, self.flops = self.size * (self.width + 1), self.size * self.width**2
        self.seconds = self.flops / 2e10 + self.stored * 5e-9

    def ends(self, matrix: sparse.coo_array) -> np.ndarray:
        """The column and the row of each entry, or of its mirror image, in the lower triangle."""
        return np.sort([self.place[matrix.row], self.place[matrix.col]], axis=0)

    def entries(self, matrix: sparse.sparray) -> Entries:
        lower = sparse.tril(matrix, format="coo")
        columns, rows = self.ends(lower)
        return Entries(columns * self.width + rows, lower.data)

    def factor(self, terms: Iterable[tuple[float, Entries]]) -> "BandFactor":
        return BandFactor(self, terms)


class BandFactor:
    """`Σ scale · matrix = L Lᵀ`, in `O(n width²)`. `L[i, j]` is stored at `j width + i`.

    Attributes:
        negatives: Not zero if the matrix is not positive definite.
    """

    def __init__(self, band: Band, terms: Iterable[tuple[float, Entries]]) -> None:
        self._band, flat = band, np.zeros(band.stored)
        for scale, (places, values) in terms:
            flat[places] += scale * values
        with quiet_blas():  # its panels are too thin to share
            self._lower, self.negatives = lapack.dpbtrf(
                flat.reshape(band.size, -1).T, lower=1, overwrite_ab=1
            )
        self.log_determinant = np.nan if self.negatives else 2 * np.log(self._lower[0]).sum()

    def _substitute(self, ordered: np.ndarray, transposed: bool) -> np.ndarray:
        if not ordered.size:
            return ordered
        return lapack.dtbtrs(self._lower, ordered, "L", "T" if transposed else "N")[0]

    def solve(self, values: np.ndarray, half: bool = False) -> np.ndarray:
        """`A⁻¹ values` for values `(n, m)`; or with `half`, `L⁻ᵀ values`, which colours noise."""
        ordered = values[self._band.order]
        forward = ordered if half else self._substitute(ordered, transposed=False)
        return self._substitute(forward, transposed=True)[self._band.place]

    def gram(self, left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
        """`left A⁻¹ rightᵀ`."""
        if right.shape[0] > left.shape[0]:
            return self.gram(right, left).T
        return left @ self.solve(right.T.toarray())

    def inverse(self, wanted: sparse.coo_array) -> sparse.csr_array:
        """Entries of `A⁻¹` within the band, by Takahashi's equations on square blocks."""
        size, width = self._band.size, self._band.width
        flat = self._lower.T.ravel()
        lower = np.lib.stride_tricks.as_strided(flat, (size, size), (8, 8 * width), writeable=False)
        strips, corner = np.empty((2 * width, size)), np.empty((0, 0))
        for top in reversed(range(0, size, width)):
            own, below = slice(top, top + width), slice(top + width, top + 2 * width)
            root = lapack.dtrtri(np.tril(lower[own, own]), lower=1)[0]
            gains = np.triu(lower[below, own]) @ root
            side = -corner @ gains
            corner = root.T @ root - gains.T @ side
            strips[: len(corner) + len(side), own] = np.vstack([corner, side])
        columns, rows = self._band.ends(wanted)
        found = strips[rows - columns // width * width, columns]
        return sparse.csr_array((found, wanted.coords), shape=wanted.shape)


def shifted_sums(
    band: Band, powers: list[Entries], shift: float, exponent: int, rough: bool
) -> tuple[float, float]:
    """`log |A|` and `tr A^-α` for `A = I + S/shift`, from the entries of `I` and `S`.

    The trace is `(−1)^(α−1) g⁽ᵅ⁾(1) / (α−1)!` for `g(t) = log |t + S/shift|`, which is
    interpolated near 1. Its relative error is about 1e-8, or 1e-3 from the fewer `rough` factors.
    """

    def logs(scales: np.ndarray) -> np.ndarray:
        terms = (zip((scale, 1 / shift), powers, strict=True) for scale in scales)
        return np.array([band.factor(own).log_determinant for own in terms])

    degree, radius = (2 * ((exponent + 1) // 2), 0.02) if rough else (12, 0.2)
    curve = np.polynomial.Chebyshev.interpolate(logs, degree, [1 - radius, 1 + radius])
    slope = (-1) ** (exponent - 1) * curve.deriv(exponent)(1.0)
    return float(curve(1.0)), float(slope / math.factorial(exponent - 1))
