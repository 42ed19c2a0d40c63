"""Kernels in one dimension as linear stochastic differential equations (Särkkä and Solin)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy import linalg, special
from torch import Tensor

from geokern.kernels.base import Kernel
from geokern.kernels.elementary import Periodic
from geokern.kernels.matern import Matern
from geokern.kernels.white import White
from geokern.spaces import Euclidean, Time

_SMOOTHNESSES = 0.5, 1.5, 2.5, 3.5
_TAIL = 1e-12  # of a periodic kernel's variance, in the harmonics that are left out
_MOST_HARMONICS = 1000


@dataclass(frozen=True, eq=False)
class StateSpace:
    """`k(t + τ, t) = hᵀ A(τ) diag(q) h` for `τ ≥ 0`, with a state of `d` independent entries.

    Attributes:
        reader: `h`, of zeros and ones.
        variances: `q`, differentiable in the hyperparameters. `diag(q)` commutes with `A`.
        transitions: From lags `(n,)` to `A` `(n, d, d)`, likewise.
    """

    reader: np.ndarray
    variances: Tensor
    transitions: Callable[[Tensor], Tensor]

    def __len__(self) -> int:
        return len(self.reader)

    def __mul__(self, other: StateSpace) -> StateSpace:
        size = len(self) * len(other)

        def transitions(lags: Tensor) -> Tensor:
            both = self.transitions(lags), other.transitions(lags)
            return torch.einsum("nij,nkl->nikjl", *both).reshape(len(lags), size, size)

        variances = torch.kron(self.variances, other.variances)
        return StateSpace(np.kron(self.reader, other.reader), variances, transitions)

    @property
    def loadings(self) -> np.ndarray:
        """What reads the function from a state of unit variance."""
        return self.reader * np.sqrt(self.variances.detach().numpy())

    @classmethod
    def constant(cls, variance: float) -> StateSpace:
        level = torch.tensor([variance], dtype=torch.float64)
        return cls(np.ones(1), level, lambda lags: lags.new_ones(len(lags), 1, 1))


def has_state_space(kernel: Kernel) -> bool:
    if isinstance(kernel, White):
        return isinstance(kernel.space, Euclidean) and kernel.width == 1
    if not isinstance(kernel, Matern | Periodic) or kernel.width != 1 or not kernel.movable:
        return False
    return isinstance(kernel, Periodic) or (kernel.decays_smoothly and kernel.nu in _SMOOTHNESSES)


def time_unit(kernel: Kernel) -> float:
    """A kernel's unit in that of its transitions' lags, which is the hour on every `Time`."""
    return kernel.space.hours if isinstance(kernel.space, Time) else 1.0


def state_space(kernel: Kernel) -> StateSpace:
    """That of a kernel which `has_state_space`, at its present hyperparameters."""
    assert isinstance(kernel, Matern | Periodic | White)
    own = {name: kernel.raw(name).cpu().exp().reshape(()) for name in kernel.names}
    if isinstance(kernel, White):  # it forgets everything between one time and the next
        return StateSpace(
            np.ones(1), own["variance"][None], lambda lags: (lags == 0).to(lags)[:, None, None]
        )
    if isinstance(kernel, Periodic):
        return _periodic(own["variance"], own["lengthscale"], own["period"] * time_unit(kernel))
    return _matern(kernel.nu, own["variance"], own["lengthscale"] * time_unit(kernel))


@cache
def _nilpotent_powers(size: int) -> np.ndarray:
    """`(F + I)ᵏ / k!` for the drift `F` of `(d/dt + 1)^size f = white noise`, whitened."""
    drift = np.eye(size, k=1)
    drift[-1] -= [math.comb(size, k) for k in range(size)]
    root = np.linalg.cholesky(linalg.solve_continuous_lyapunov(drift, -np.diag(np.eye(size)[-1])))
    shifted = np.linalg.solve(root, drift @ root) + np.eye(size)
    return np.array([np.linalg.matrix_power(shifted, k) / math.factorial(k) for k in range(size)])


def _matern(nu: float, variance: Tensor, lengthscale: Tensor) -> StateSpace:
    size = int(nu + 0.5)

    def transitions(lags: Tensor) -> Tensor:
        scaled = (lags * math.sqrt(2 * nu) / lengthscale).clamp(max=200)  # subnormals are slow
        shares = torch.stack([scaled**k * (-scaled).exp() for k in range(size)], dim=1)
        return torch.tensordot(shares, lags.new_tensor(_nilpotent_powers(size)), dims=1)

    return StateSpace(np.eye(size)[0], variance.expand(size).contiguous(), transitions)


def _periodic(variance: Tensor, lengthscale: Tensor, period: Tensor) -> StateSpace:
    """`exp(z cos θ) = I₀(z) + 2 Σ Iⱼ(z) cos jθ` for `z = ℓ⁻²`: a rotation for each harmonic."""
    z = lengthscale**-2
    bessel = special.ive(np.arange(-1, _MOST_HARMONICS + 1), z.item())
    count = max(int((2 * bessel[:0:-1].cumsum() > _TAIL).sum()), 2)
    values, by_z = bessel[1 : count + 1], (bessel[:count] + bessel[2 : count + 2]) / 2
    shares = z.new_tensor(values) + z.new_tensor(by_z - values) * (z - z.detach())
    orders = torch.arange(1, 2 * count) // 2  # 0, 1, 1, 2, 2, ...
    cosines = torch.arange(1, 2 * count - 1, 2)

    def transitions(lags: Tensor) -> Tensor:
        angles = torch.outer(lags * (2 * math.pi / period), orders.to(lags.dtype))
        matrices = torch.diag_embed(angles.cos())
        matrices[:, cosines + 1, cosines] = angles[:, cosines].sin()
        matrices[:, cosines, cosines + 1] = -angles[:, cosines].sin()
        return matrices

    reader = np.append(1.0, np.tile([1.0, 0.0], count - 1))
    return StateSpace(reader, variance * shares[orders] * (1 + (orders > 0)), transitions)
