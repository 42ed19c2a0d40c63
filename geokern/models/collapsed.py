"""Maximising the collapsed bound over hyperparameters and inducing points."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from geokern.kernels import Kernel
from geokern.linalg.threads import quiet_blas
from geokern.models.base import history_row, to_numpy
from geokern.models.bound import Bound, Data
from geokern.models.inducing import Inducing, choose, some_of
from geokern.models.tabulation import is_filtered, tabulate
from geokern.progress import progress

WARM_UP_SIZE = 3000
"""The fewest observations that stand in for all of them while a fit finds its way."""

_GROWTH = 16
_LADDER = np.log([1 / 16, 1 / 4, 4])
_MOST_STEPS = 150
_NOISE_RANGE = np.log([1e-10, 1e6])  # of the kernel's starting variance


@dataclass(frozen=True, eq=False)
class Free:
    """A tensor that a fit moves between `low` and `high`."""

    raw: Tensor
    low: Tensor
    high: Tensor

    @classmethod
    def between(cls, raw: Tensor, low: object = -1e3, high: object = 1e3) -> "Free":
        """The range is widened to hold the present value."""
        now = raw.detach()
        return cls(raw, now.minimum(now.new_tensor(low)), now.maximum(now.new_tensor(high)))


def free_hyperparameters(kernel: Kernel, points: Tensor) -> list[Free]:
    """Each of a kernel's raw parameters that is not frozen, once."""
    ranges = {
        leaf.raw(name): np.log(leaf.search_range(name, points[:, columns]))
        for leaf, columns in kernel.placed()
        for name in leaf.names
        if leaf.raw(name).requires_grad
    }
    return [Free.between(raw, *ends) for raw, ends in ranges.items()]


def free_noise(log_noise: Tensor, variance: float) -> list[Free]:
    """The logarithm of the noise if it is learned, where the signal has this variance."""
    return [Free.between(log_noise, *_NOISE_RANGE + math.log(variance))] * log_noise.requires_grad


def unset_lengthscales(kernel: Kernel) -> list[Tensor]:
    """The raw lengthscales that nobody has chosen; ask before `kernel.start`."""
    leaves = dict.fromkeys(leaf for leaf in kernel.leaves() if "lengthscale" in leaf.names)
    return [leaf.raw("lengthscale") for leaf in leaves if leaf.is_unset("lengthscale")]


class CollapsedSearch:
    """Moves a kernel, the logarithm of the noise and inducing points, in place, up the bound.

    Attributes:
        steps: A row for each improvement. Those made on a subsample have no bound.
    """

    def __init__(
        self, kernel: Kernel, inducing: Inducing, log_noise: Tensor, data: Data, constant: bool
    ) -> None:
        self.kernel, self.inducing, self.log_noise = kernel, inducing, log_noise
        self.data, self.constant = data, constant
        self.hyperparameters = free_hyperparameters(kernel, data.points)
        self.noise = free_noise(log_noise, kernel.typical_variance(data.points))
        self.steps: list[dict[str, float]] = []

    def bound(self, data: Data) -> Bound:
        noise = math.exp(self.log_noise.item())
        return Bound(self.kernel, self.inducing(), data, noise, self.constant)

    def run(self, unset: list[Tensor], random: np.random.Generator) -> None:
        """Find the way on a subsample, then refine on ever more of the data."""
        sizes, least = [len(self.data)], max(WARM_UP_SIZE, 4 * len(self.inducing))
        while sizes[0] > 3 * least:
            sizes.insert(0, max(sizes[0] // _GROWTH, least))
        quick = not is_filtered(self.kernel)  # else each new start costs seconds of filtering
        with progress("fitting") as self._bar:
            for size in sizes:
                data = self.data[some_of(len(self.data), size, random)]
                moves = [Free.between(self.inducing.shift)] * self.inducing.shift.requires_grad
                tabulate(self.kernel, data.points, self.inducing.start, moving=True)
                if size == sizes[0]:
                    for raw in unset if quick else []:
                        self._try_lengthscales(raw, data)
                    self._climb(data, [], 1e-3 + 1e-5 * size)
                    if not (quick and self._choose_again(data, random)) and not moves:
                        continue
                self._climb(data, moves, 1e-2 + (3e-4 if moves else 1e-5) * size)

    @torch.no_grad()
    def _value(self, data: Data) -> float:
        self._bar.update()
        with suppress(torch.linalg.LinAlgError):
            return self.bound(data).value
        return -math.inf

    @torch.no_grad()
    def _try_lengthscales(self, raw: Tensor, data: Data) -> None:
        """Look along a lengthscale, since the bound has several peaks."""
        free = next(free for free in self.hyperparameters if free.raw is raw)
        rungs = [(raw + offset).clamp(free.low, free.high) for offset in (0.0, *_LADDER)]
        values = []
        for rung in rungs:
            raw.copy_(rung)
            values.append(self._value(data))
        raw.copy_(rungs[np.argmax(values)])

    def _choose_again(self, data: Data, random: np.random.Generator) -> bool:
        """Choose the inducing points under the fitted kernel, and keep them if they are better."""
        inducing, first = self.inducing, self.inducing.start
        if not inducing.chosen or inducing.covers_data():
            return False
        before = self._value(data)
        inducing.start = choose(self.kernel, inducing.candidates, len(first), random)
        if self._value(data) <= before:
            inducing.start = first
        return inducing.start is not first

    def _climb(self, data: Data, moves: list[Free], gain: float) -> None:
        """L-BFGS-B, until three steps together gain less than `gain`."""
        shaping = self.hyperparameters + moves
        free = shaping + self.noise
        if not free:
            return
        # Rough curvatures: every value informs the noise, and only the inducing ones the rest.
        count = min(len(data), len(self.inducing))
        curvatures = [count / 2] * len(self.hyperparameters) + [1.0] * len(moves)
        curvatures += [len(data) / 2] * len(self.noise)
        vector = _Vector(free, [curvature**-0.5 for curvature in curvatures])
        best = start = vector.flat([part.raw for part in free]) / vector.units
        highest, peaks = -math.inf, [-math.inf] * 2

        def evaluate(position: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best, highest
            vector.move(position)
            with torch.enable_grad():
                bound = self.bound(data)
                slopes, by_noise = bound.gradient([part.raw for part in shaping])
            self._bar.update()
            if bound.value > highest:
                best, highest = position.copy(), bound.value
                self._record(bound.value if len(data) == len(self.data) else math.nan)
            slopes += [torch.tensor(by_noise)] * len(self.noise)
            return bound.value, vector.flat(slopes) * vector.units

        first, slope = evaluate(start)
        peaks.append(first)
        stride = 0.1 if moves else 1.0  # the longest first step; moves start near the peak
        scale = -max(np.abs(slope * vector.units).max() / stride, 1.0)

        def objective(position: np.ndarray) -> tuple[float, np.ndarray]:
            with suppress(torch.linalg.LinAlgError):
                known = np.array_equal(position, start)
                value, gradient = (first, slope) if known else evaluate(position)
                return (value - first) / scale, gradient / scale
            return 1.0, np.zeros(len(position))  # worse than the start, so the step shrinks

        def stop_when_stalled(_: np.ndarray) -> None:
            peaks.append(highest)
            if peaks[-1] - peaks[-4] < gain * data.values.shape[1]:
                raise StopIteration

        with quiet_blas():
            optimize.minimize(
                objective,
                start,
                jac=True,
                method="L-BFGS-B",
                bounds=vector.bounds(),
                options={"gtol": 1e-3 / -scale, "ftol": 0, "maxfun": _MOST_STEPS, "maxls": 8},
                callback=stop_when_stalled,
            )
        vector.move(best)

    def _record(self, value: float) -> None:
        row = history_row(self.kernel, bound=value)
        if self.noise:
            row["noise_variance"] = math.exp(self.log_noise.item())
        self.steps.append(row)


class _Vector:
    """Tensors as one NumPy vector, each in its own unit."""

    def __init__(self, free: list[Free], units: list[float]) -> None:
        self.free, self.sizes = free, [part.raw.numel() for part in free]
        self.units = np.repeat(units, self.sizes)

    @staticmethod
    def flat(tensors: list[Tensor]) -> np.ndarray:
        return np.concatenate([to_numpy(tensor).ravel() for tensor in tensors])

    def bounds(self) -> optimize.Bounds:
        low, high = [part.low for part in self.free], [part.high for part in self.free]
        return optimize.Bounds(self.flat(low) / self.units, self.flat(high) / self.units)

    @torch.no_grad()
    def move(self, position: np.ndarray) -> None:
        pieces = torch.tensor(position * self.units).split(self.sizes)
        for part, piece in zip(self.free, pieces, strict=True):
            part.raw.copy_(piece.view_as(part.raw))
