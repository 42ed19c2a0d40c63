"""The Matérn kernel and its smooth limit, the heat kernel."""

import math
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from geokern.kernels.algebra import Sum
from geokern.kernels.base import Kernel
from geokern.kernels.flows.harmonic import Harmonic
from geokern.kernels.flows.potential import PotentialField
from geokern.kernels.leaf import Hyperparameter
from geokern.kernels.spde.anisotropy import Diffusion, StretchedField, stretch
from geokern.kernels.spde.covariances import Covariances
from geokern.kernels.spde.whittle import WhittleMaternField
from geokern.kernels.spectral import SpectralKernel
from geokern.kernels.stationary import Stationary
from geokern.kernels.structure.filtered import Filters
from geokern.kernels.structure.markov import MarkovField
from geokern.kernels.transforms import DEGREES
from geokern.spaces import Euclidean, Mesh, Space
from geokern.spaces.flows.base import FlowSpace
from geokern.spaces.numbers import positive_number

_ROUGH_ELEMENTS = 128  # in a lengthscale: at ν = ½, interpolation then misses 0.3% of the variance
_SEARCHED = {"nu": (0.1, 50.0), "ratio": (0.01, 100.0), "angle": (-1000.0, 1000.0)}
_PLAUSIBLE = {"nu": (0.5, 5.0), "ratio": (0.2, 5.0), "angle": None}


class Matern(SpectralKernel):
    """`f(λ) = (2ν/ℓ² + λ)^−(ν + d/2)`; on Euclidean space, the usual closed form.

    Args:
        space: Any space.
        nu: The smoothness: any positive number, or infinity for the heat kernel. By default the
            space's `default_nu`, such as 1 on a mesh and 2 on a graph. `ExactGP` and `LaplaceGP`
            then also fit the next that has a sparse precision. The kernel holds the more probable,
            and predictions average over both where the data leaves it in doubt.
        lengthscale: In the space's units. On Euclidean space it may have one entry per coordinate.
        variance: The mass-weighted mean of `k(x, x)`.
        modes: Sum only this many eigenpairs. By default the kernel is untruncated.
        ard: One lengthscale per coordinate, on Euclidean space.
        learn_nu: Fit `nu` too, on any space but `Euclidean` and `Time`.
        anisotropy: True, on a planar mesh, the globe or `Euclidean(2)`, for a fitted `ratio` and
            `angle`. Or on any mesh a vector for each face or vertex, for a fitted `ratio` along
            them. Or another anisotropic kernel, whose `ratio` and direction this one then shares.
        scale: On a mesh, a factor of the lengthscale for each face or vertex. 0.05 is a barrier.
        ratio: The lengthscale along the direction over that across it; by default 1.
            `lengthscale` is their geometric mean.
        angle: The direction, in degrees anticlockwise from the x axis or from east; by default 0.
        part: On `Edges` or `Tangents`: `"gradient"`, `"curl"` or `"harmonic"`. By default the
            result is the `Sum` of those that the space has, which share `variance` equally.
            `"potential"` is a field of values with this spectrum, whose gradient is the flow.
    """

    ratio = Hyperparameter()
    angle = Hyperparameter(DEGREES)
    diffusion: Diffusion | None = None
    learn_nu, _nu = False, math.inf  # until the constructor has set them

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        """A flow's parts are kernels of their own, each with its hyperparameters."""
        space, part = (*arguments, options.get("space"))[0], options.get("part")
        if not isinstance(space, FlowSpace) or part not in (None, "harmonic"):
            return super().__new__(cls)
        if part is not None:
            _check_part(space, part)

        def build(part: str) -> Any:
            named: dict[str, Any] = {**options, "part": part}
            return cls(*arguments, **named)

        parts, given = space.parts if part is None else [part], build("gradient")
        kernels = [Harmonic(space) if own == "harmonic" else build(own) for own in parts]
        for kernel in () if given.is_unset("variance") else kernels:
            kernel.variance = given.variance / len(parts)
        return Sum(*kernels) if part is None else kernels[0]

    def __init__(
        self,
        space: Space,
        nu: float | None = None,
        lengthscale: Any = None,
        variance: float | None = None,
        modes: int | None = None,
        ard: bool = False,
        learn_nu: bool = False,
        *,
        anisotropy: Any = False,
        scale: Any = None,
        ratio: float | None = None,
        angle: float | None = None,
        part: str | None = None,
    ) -> None:
        super().__init__(space, lengthscale, variance, modes, ard)
        if part is not None:
            _check_part(space, part)
            if modes is not None:
                raise ValueError(f"the parts of a flow on {space!r} take no modes; leave it out")
            self.part = part
        self.learn_nu = bool(learn_nu)
        if learn_nu:
            if isinstance(space, Euclidean):
                raise ValueError(
                    "learn_nu is for meshes, graphs, point clouds, solids, roads and flows; "
                    f"choose nu on {space!r}"
                )
            self.declare("nu", self._default_nu)
        self.nu = self._default_nu if nu is None else nu
        if isinstance(anisotropy, Kernel):
            self._share_stretch(anisotropy, scale, ratio, angle)
        else:
            self._stretch(anisotropy, scale, ratio, angle)
        self.chooses_nu = nu is None and not learn_nu

    def _share_stretch(self, kernel: Kernel, scale: Any, ratio: Any, angle: Any) -> None:
        stretched = {leaf.raw("ratio"): leaf for leaf in kernel.leaves() if "ratio" in leaf.names}
        if len(stretched) != 1:
            raise ValueError(
                f"anisotropy is {kernel!r}, which has {len(stretched) or 'no'} anisotropies to "
                "share; give one kernel that was made with anisotropy="
            )
        if ratio is not None or angle is not None:
            raise ValueError("ratio and angle are shared; give them to the other kernel")
        (other,) = stretched.values()
        if other.anisotropy is not True and other.space is not self.space:
            raise ValueError(f"anisotropy has its directions on {other.space!r}; use that mesh")
        self._stretch(other.anisotropy, scale, None, None)
        for name in {"ratio", "angle"}.intersection(self.names):
            self.register_parameter(self.raw_name(name), other.raw(name))

    def _stretch(self, anisotropy: Any, scale: Any, ratio: Any, angle: Any) -> None:
        space, is_flag = self.space, anisotropy is None or isinstance(anisotropy, bool | np.bool_)
        anisotropy = bool(anisotropy) if is_flag else anisotropy
        for name, value, applies in (
            ("ratio", ratio, anisotropy is not False),
            ("angle", angle, anisotropy is True),
        ):
            if applies:
                self.declare(name, value, float(name == "ratio"))
            elif value is not None:
                raise ValueError(f"{name} is for a kernel with anisotropy=True; leave it out")
        if anisotropy is False and scale is None:
            return
        if self.modes is not None or self.ard or self.learn_nu or not self.decays_smoothly:
            raise ValueError(
                "anisotropy and scale are for the untruncated Matérn kernel with one lengthscale; "
                "leave out modes, ard and learn_nu"
            )
        if isinstance(space, Mesh):
            self.diffusion = Diffusion(space, anisotropy, scale)
            self.nu = self.nu
        elif not (self.movable and space.width == 2 and anisotropy is True and scale is None):
            raise ValueError(
                f"{space!r} takes no {'anisotropy' if scale is None else 'scale'} like this; "
                "directions and scale need a Mesh, such as gk.Mesh.around(xy), and "
                "anisotropy=True a planar mesh, the globe or Euclidean(2)"
            )

    @property
    def domain(self) -> Any:
        return super().domain if self.part is None else self.space.potentials[self.part]  # type: ignore[attr-defined]

    @property
    def _elements(self) -> int:
        return _ROUGH_ELEMENTS if self.nu < 1 else super()._elements

    @property
    def _default_nu(self) -> float:
        """A potential is one degree smoother than its flow."""
        return self.space.default_nu + (self.part == "potential")

    @property
    def anisotropy(self) -> Any:
        """False, True or the directions, as it was given."""
        return self.diffusion.anisotropy if self.diffusion else "angle" in self.names

    @property
    def scale(self) -> np.ndarray | None:
        return self.diffusion.scale if self.diffusion else None

    @property
    def nu(self) -> float:
        return math.exp(self.raw("nu").item()) if self.learn_nu else self._nu

    @nu.setter
    def nu(self, value: float) -> None:
        if self.diffusion and value not in (1, 2):
            raise ValueError(
                f"nu is {value}, but with anisotropy or scale a kernel on a mesh exists only as a "
                "sparse precision; give nu=1 or nu=2"
            )
        self.chooses_nu = False
        if self.learn_nu:
            self.assign("nu", value)
        else:
            infinite = isinstance(value, float) and value == math.inf
            self._nu = value if infinite else positive_number(value, "nu")
        self.halvings = self._halvings_needed()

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

    @property
    def exponent(self) -> int | None:
        """`ν + d/2`, if it is fixed and gives a sparse precision of degree 1, 2 or 3."""
        is_learned = self.learn_nu and self.raw("nu").requires_grad
        if is_learned or not (self.decays_smoothly and super().is_untruncated):
            return None
        exponent = self.nu + self.space.dimension / 2
        wholes = range(1, 4 - self.domain.derivatives)
        return next((whole for whole in wholes if abs(exponent - whole) < 1e-12), None)

    def field(self, points: Tensor) -> MarkovField | None:
        if (exponent := self.exponent) is None:
            return super().field(points)
        if self.diffusion:
            return StretchedField(self, exponent, self.diffusion)
        return (PotentialField if self.domain.derivatives else WhittleMaternField)(self, exponent)

    @property
    def _needs_precision(self) -> bool:
        """Whether it is no function of the Laplacian, or one with a pole among its eigenvalues."""
        domain = self.domain
        if not domain.derivatives or domain.spectrum.is_small:
            return bool(self.diffusion)
        return self.part == "curl" and domain.operator.has_unknown_nulls

    @property
    def is_untruncated(self) -> bool:
        return super().is_untruncated and not self._needs_precision

    def evaluator(self) -> Filters | Covariances | None:
        if not self._needs_precision:
            return super().evaluator()
        if self.exponent is None:
            raise ValueError(
                f"the curl part on {self.space!r} exists only as a sparse precision, since its "
                "many triangles enclose a volume; give nu=1 or nu=2"
            )
        return Covariances.of(self.diffusion or self.domain, self.exponent)

    @torch.no_grad()
    def standardise(self) -> None:
        """A ratio of at least 1, and an angle from 0 to 180°."""
        if "angle" in self.names and (angle := self.raw("angle")).requires_grad:
            if self.ratio < 1 and self.raw("ratio").requires_grad:
                self.raw("ratio").neg_()
                angle += math.pi / 2
            angle %= math.pi

    @property
    def shortest_lengthscale(self) -> float:
        ratio = self.ratio if "ratio" in self.names else 1
        return super().shortest_lengthscale * min(ratio, 1 / ratio) ** 0.5

    @property
    def is_choosing_nu(self) -> bool:
        """A frozen lengthscale has its meaning only beside the smoothness that it came with."""
        return self.chooses_nu and self.raw("lengthscale").requires_grad and bool(self.exponent)

    def start(self, points: Tensor, variance: float, stretch: float = 1.0) -> None:
        if self.is_choosing_nu:
            self._nu = self._default_nu
        super().start(points, variance, stretch)

    def adopt(self, other: Self) -> None:
        super().adopt(other)
        if self.chooses_nu:
            self._nu = other.nu

    def smoothen(self) -> bool:
        if not self.is_choosing_nu or self.exponent == 3 - self.domain.derivatives:
            return False
        self._nu += 1
        return True

    def closed_form(self) -> Stationary | None:
        if not self.movable:
            return None
        lengthscale, variance = self.raw("lengthscale").exp(), self.raw("variance").exp()
        if not self.anisotropy:
            return Stationary(self.nu, variance, lambda x, origin: (x - origin) / lengthscale)
        matrix = stretch(self.raw("ratio"), self.raw("angle")) / lengthscale
        # A matrix product would round by the batch's shape.
        return Stationary(
            self.nu, variance, lambda x, origin: ((x - origin)[..., None, :] * matrix).sum(dim=-1)
        )

    def search_range(self, name: str, points: Tensor) -> tuple[Any, Any]:
        return _SEARCHED[name] if name in _SEARCHED else super().search_range(name, points)

    def plausible_range(self, name: str, points: Tensor) -> tuple[Any, Any] | None:
        return _PLAUSIBLE[name] if name in _PLAUSIBLE else super().plausible_range(name, points)

    def _settings(self) -> dict[str, Any]:
        own = {"part": self.part, "nu": self.nu}
        return {k: v for k, v in own.items() if v not in (None, math.inf)} | super()._settings()


def _check_part(space: Space, part: Any) -> None:
    if not isinstance(space, FlowSpace):
        raise ValueError(f"part is for gk.Edges or gk.Tangents, and this is {space!r}")
    if part not in list(space.potentials) and part not in space.parts:
        choices = ", ".join(map(repr, [*space.parts, "potential"]))
        raise ValueError(f"part is {part!r}, and {space!r} has only {choices}")


class Heat(Matern):
    """`f(λ) = exp(−ℓ²λ/2)`; on Euclidean space, the RBF kernel. The arguments are `Matern`'s."""

    def __init__(
        self,
        space: Space,
        lengthscale: Any = None,
        variance: float | None = None,
        modes: int | None = None,
        ard: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(space, math.inf, lengthscale, variance, modes, ard, **options)
