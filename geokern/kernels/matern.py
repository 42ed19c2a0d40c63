"""The Matérn kernel and its smooth limit, the heat kernel."""

import math
from typing import Any

import torch
from torch import Tensor

from geokern.kernels.spectral import SpectralKernel
from geokern.kernels.stationary import Stationary
from geokern.spaces import Euclidean, Space
from geokern.spaces.numbers import positive_number


class Matern(SpectralKernel):
    """`f(λ) = (2ν/ℓ² + λ)^−(ν + d/2)`; on Euclidean space, the usual closed form.

    Args:
        space: Any space.
        nu: The smoothness: any positive number, or infinity for the heat kernel. By default 2 on a
            graph, 1 on a mesh or point cloud, and 2.5 on Euclidean space.
        lengthscale: In the space's units. On Euclidean space it may have one entry per coordinate.
        variance: The mass-weighted mean of `k(x, x)`.
        modes: Sum only this many eigenpairs. By default the sum is whole.
        ard: One lengthscale per coordinate, on Euclidean space.
        learn_nu: Fit `nu` too, on a mesh, graph or point cloud.
    """

    def __init__(
        self,
        space: Space,
        nu: float | None = None,
        lengthscale: Any = None,
        variance: float | None = None,
        modes: int | None = None,
        ard: bool = False,
        learn_nu: bool = False,
    ) -> None:
        super().__init__(space, lengthscale, variance, modes, ard)
        self.learn_nu = bool(learn_nu)
        if learn_nu:
            if isinstance(space, Euclidean):
                raise ValueError("learn_nu is for meshes, graphs and point clouds; choose nu here")
            self.declare("nu", space.default_nu)
        self.nu = space.default_nu if nu is None else nu

    @property
    def nu(self) -> float:
        return math.exp(self.raw("nu").item()) if self.learn_nu else self._nu

    @nu.setter
    def nu(self, value: float) -> None:
        if self.learn_nu:
            self.assign("nu", value)
        else:
            infinite = isinstance(value, float) and value == math.inf
            self._nu = value if infinite else positive_number(value, "nu")

    def log_spectrum(self, eigenvalues: Tensor, lengthscale: Tensor) -> Tensor:
        scaled = eigenvalues * lengthscale**2 / 2
        if math.isinf(self.nu):
            return -scaled
        nu = self.raw("nu").exp() if self.learn_nu else self.nu
        return -(nu + self.space.dimension / 2) * torch.log1p(scaled / nu)

    @property
    def decays_smoothly(self) -> bool:
        return type(self).log_spectrum is Matern.log_spectrum

    @property
    def pole(self) -> float | None:
        is_power = self.decays_smoothly and math.isfinite(self.nu)
        return 2 * self.nu / float(self.lengthscale) ** 2 if is_power else None

    def closed_form(self) -> Stationary | None:
        if not self.movable:
            return None
        lengthscale = self.raw("lengthscale").exp()
        return Stationary(
            self.nu, self.raw("variance").exp(), lambda x, origin: (x - origin) / lengthscale
        )

    def search_range(self, name: str, points: Tensor) -> tuple[Any, Any]:
        return (0.1, 50.0) if name == "nu" else super().search_range(name, points)

    def _settings(self) -> dict[str, Any]:
        return ({} if math.isinf(self.nu) else {"nu": self.nu}) | super()._settings()


class Heat(Matern):
    """`f(λ) = exp(−ℓ²λ/2)`; on Euclidean space, the RBF kernel. The arguments are `Matern`'s."""

    def __init__(
        self,
        space: Space,
        lengthscale: Any = None,
        variance: float | None = None,
        modes: int | None = None,
        ard: bool = False,
    ) -> None:
        super().__init__(space, math.inf, lengthscale, variance, modes, ard)
