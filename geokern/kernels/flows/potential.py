"""The sparse precision of the potential of a Matérn flow."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from geokern.kernels.spde.whittle import Aligned, WhittleMaternField, aligned
from geokern.kernels.structure.markov import MarkovField, Precision


class PotentialField(WhittleMaternField):
    """`Q = S (I + S/κ²)^α / c`, so that the derivative of the field has the Matérn spectrum.

    The null space of `S` gives no flow. It is removed exactly, by holding the potential at zero on
    the rows that depend on others.
    """

    def __init__(self, kernel: Any, exponent: int) -> None:
        super().__init__(kernel, exponent + 1)
        self._operator = kernel.domain.operator
        self._spectrum = self._operator.spectrum

    @cached_property
    def _kept(self) -> np.ndarray:
        has_factor = math.isfinite(self.fill.flops)
        return self._operator.independent[0] if has_factor else np.arange(self._spectrum.size)

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self._kept)

    @cached_property
    def _powers(self) -> Aligned:
        return aligned([power[self._kept][:, self._kept] for power in self._matrices()[1:]])

    @property
    def smooth(self) -> np.ndarray:
        return super().smooth[self._kept]

    @property
    def together(self) -> sparse.sparray:
        links = self._spectrum.for_reading.together + abs(self._spectrum.matrix)
        return sparse.csr_array(links)[self._kept][:, self._kept]

    def together_with(self, other: MarkovField) -> sparse.sparray | None:
        """A point on a surface reads the same rows of the gradient's and the curl's potentials."""
        is_alike = isinstance(other, PotentialField) and other._operator is self._operator
        return self.together if is_alike else None

    def precision(self, fitting: bool) -> Precision:
        kernel, matrix, exponent = self._kernel, self._spectrum.matrix, self._exponent - 1
        rate = 2 * kernel.nu * (-2 * kernel.raw("lengthscale").cpu()).exp()
        log_scale = -kernel.log_normalisers()[0].cpu()
        binomial = torch.stack([math.comb(exponent, k) / rate**k for k in range(exponent + 1)])
        scale, shift = log_scale.exp().item(), rate.item()

        def times(vectors: np.ndarray) -> np.ndarray:
            whole = np.zeros((matrix.shape[0], vectors.shape[1]))
            whole[self._kept] = vectors
            whole = matrix @ whole
            for _ in range(exponent):
                whole = whole + matrix @ whole / shift
            return scale * whole[self._kept]

        shifted = exponent * self._log_determinant(rate, fitting)
        log_determinant = self._operator.independent[1] + shifted + self.size * log_scale
        return Precision((binomial * log_scale.exp()) @ self._powers[2], log_determinant, times)

    def projector(self, points: Tensor) -> sparse.csr_array:
        return super().projector(points)[:, self._kept]
