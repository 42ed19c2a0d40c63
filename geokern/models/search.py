"""Maximising the marginal likelihood over the hyperparameters, with one solver."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import torch
from scipy import optimize
from torch import Tensor
from tqdm import tqdm

from geokern.kernels import Kernel
from geokern.kernels.filtered import shape_reach
from geokern.linalg.threads import quiet_blas
from geokern.models.base import history_row
from geokern.models.likelihood import Likelihood
from geokern.models.solvers.contract import Solver, UnstableError

SMALLEST_NOISE = 1e-10
"""Of the kernel's variance: rounding in a Cholesky factor is not far below it."""

_LADDER = np.log([1 / 4, 1 / 16]), np.log([4, 16])
_NOISE_LADDER = np.log([1e-2, 1e-4]), np.log([10])
_PLATEAU_EXITS = np.array([1e-4, 1e-3, 1e-2])  # of the data's variance
_HOPELESS = 30.0  # in log likelihood
_LADDER_SECONDS = 0.1
_NOISE_REACH = math.log(50)
_MOST_STEPS = 200


class Search:
    """The free hyperparameters as one vector of logarithms, with the noise last.

    When every variance is free, the common scale of the kernel and the noise has a closed-form
    optimum. It is then taken out of the search, and put back into the result.
    """

    def __init__(
        self,
        kernel: Kernel,
        points: Tensor,
        values: Tensor,
        constant: bool,
        noise: float,
        learn_noise: bool,
        variance: float,
    ) -> None:
        self.kernel, self.values, self.constant = kernel, values, constant
        self.noise, self.learn_noise = noise, learn_noise
        self.scales = kernel.scale_parameters() if learn_noise else []
        self.smallest_scale = variance * 1e-12
        self.variance = variance
        self.steps: list[dict[str, float]] = []
        self.free: dict[Tensor, tuple[str, np.ndarray, np.ndarray]] = {}
        steps = {}
        for leaf, columns in kernel.placed():
            for name in leaf.names:
                raw = leaf.raw(name)
                if raw.requires_grad and not (self.scales and raw is self.scales[0]):
                    low, high = leaf.search_range(name, points[:, columns])
                    now = raw.detach().cpu().numpy()
                    low, high = np.minimum(np.log(low), now), np.maximum(np.log(high), now)
                    if name == "variance":  # its bounds follow it, as the common scale moves
                        low, high = low - now, high - now
                    self.free[raw] = name, np.ravel(low), np.ravel(high)
                    steps[raw] = np.full(raw.numel(), leaf.search_step(name, points[:, columns]))
        self.units = np.concatenate([*steps.values(), [1.0] * learn_noise])

    def position(self) -> np.ndarray:
        logs = [raw.detach().cpu().numpy().ravel() for raw in self.free]
        return np.concatenate([*logs, [math.log(self.noise)] * self.learn_noise])

    def _slots(self) -> Iterator[tuple[Tensor, slice]]:
        first = 0
        for raw in self.free:
            yield raw, slice(first, first + raw.numel())
            first += raw.numel()

    @torch.no_grad()
    def move(self, position: np.ndarray) -> None:
        for raw, slot in self._slots():
            raw.copy_(raw.new_tensor(position[slot]).view_as(raw))
        if self.learn_noise:
            self.noise = math.exp(position[-1])

    @torch.no_grad()
    def rescale(self, scale: float) -> None:
        for raw in self.scales:
            raw += math.log(scale)
        self.noise *= scale
        self.variance *= scale

    def _box(self, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of a run that may go `reach` from here."""
        here = self.position()
        low, high = here - reach, here + reach
        for raw, slot in self._slots():
            name, lowest, highest = self.free[raw]
            own = shape_reach(name, reach)
            low[slot], high[slot] = here[slot] - own, here[slot] + own
            if name == "variance":
                low[slot], high[slot] = here[slot] + lowest, here[slot] + highest
            else:
                low[slot], high[slot] = (
                    np.maximum(low[slot], lowest),
                    np.minimum(high[slot], highest),
                )
        if self.learn_noise:
            floor = math.log(self.variance * SMALLEST_NOISE)
            low[-1] = min(
                here[-1], max(floor, here[-1] - _NOISE_REACH if reach < math.inf else floor)
            )
            high[-1] = max(here[-1], math.log(self.variance * 1e6))
        return low, high

    def run(self, solver: Solver, bar: tqdm, survey: bool) -> bool:
        """Move to the best point that `solver` can reach; say whether its reach held us back.

        With `survey`, a cheap solver first looks along each lengthscale and the noise.
        """
        low, high = self._box(solver.reach)
        widest = self._box(math.inf)
        run = _Run(self, solver, bar)
        try:
            run.value(self.position())
            if survey and solver.step_seconds < _LADDER_SECONDS:
                rungs = [
                    (s, _LADDER) for raw, s in self._slots() if self.free[raw][0] == "lengthscale"
                ]
                for slot, ladders in rungs + [(slice(-1, None), _NOISE_LADDER)] * self.learn_noise:
                    run.climb(slot, ladders, low, high)
            descend = run.follow_gradient if solver.has_gradient else run.fit_quadratics
            if len(low):
                descend(low, high)
            if self.learn_noise and run.escape_plateau(low, high):
                descend(low, high)
        finally:
            if run.best is not None:
                self.move(run.best)
                self.rescale(run.scale)
        assert run.best is not None
        held = ((run.best < low + 1e-3) & (low > widest[0] + 1e-3)) | (
            (run.best > high - 1e-3) & (high < widest[1] - 1e-3)
        )
        return bool(held.any())


class _Run:
    """Evaluations of the negative log likelihood under one solver, and the best of them."""

    def __init__(self, search: Search, solver: Solver, bar: tqdm) -> None:
        self.search, self.solver, self.bar = search, solver, bar
        self.best: np.ndarray | None = None
        self.lowest, self.scale = math.inf, 1.0
        self._last: tuple[bytes, float, Likelihood, float] | None = None

    def _evaluate(self, position: np.ndarray, gradient: bool) -> tuple[float, Likelihood, float]:
        if self._last is not None and self._last[0] == position.tobytes() and not gradient:
            return self._last[1:]
        search = self.search
        search.move(position)
        with torch.set_grad_enabled(gradient):
            self.solver.factor(search.noise)
        with torch.no_grad():
            likelihood = Likelihood.of(self.solver, search.values, search.constant)
        scale = 1.0
        if search.scales:
            scale = max(likelihood.best_scale, search.smallest_scale / search.variance)
        value = -likelihood.log(scale)
        if value < self.lowest:
            self.best, self.lowest, self.scale = position.copy(), value, scale
            self._record(value, scale)
        self.bar.update()
        self._last = position.tobytes(), value, likelihood, scale
        return value, likelihood, scale

    def _record(self, value: float, scale: float) -> None:
        search = self.search
        kept = [raw.data for raw in search.scales]
        for raw in search.scales:
            raw.data = raw.data + math.log(scale)
        row = history_row(search.kernel, log_likelihood=-value)
        for raw, data in zip(search.scales, kept, strict=True):
            raw.data = data
        if search.learn_noise:
            row["noise_variance"] = search.noise * scale
        search.steps.append(row)

    def value(self, position: np.ndarray) -> float:
        return self._evaluate(position, gradient=False)[0]

    def value_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        value, likelihood, scale = self._evaluate(position, gradient=True)
        surrogate, by_noise = self.solver.derivatives(
            likelihood.weights / math.sqrt(scale), likelihood.weights.shape[1]
        )
        free = list(self.search.free)
        slopes = torch.autograd.grad(surrogate, free, materialize_grads=True) if free else ()
        parts = [slope.cpu().numpy().ravel() for slope in slopes]
        return value, np.concatenate([*parts, [by_noise] * self.search.learn_noise])

    def climb(
        self, slot: slice, ladders: Iterable[np.ndarray], low: np.ndarray, high: np.ndarray
    ) -> None:
        """Look along one hyperparameter, since the likelihood of few points has several peaks.

        Each ladder of offsets is left at the first rung that is far worse than the best point.
        """
        assert self.best is not None
        centre = self.best
        for offsets in ladders:
            for offset in offsets:
                position = centre.copy()
                position[slot] += offset
                with suppress(UnstableError):
                    if self.value(position.clip(low, high)) > self.lowest + _HOPELESS:
                        break

    def escape_plateau(self, low: np.ndarray, high: np.ndarray) -> bool:
        """Try more noise. Near zero the slope in its logarithm vanishes, though more may help."""
        assert self.best is not None
        before, spread = self.lowest, float(self.search.values.var(dim=0, correction=0).mean())
        offsets = np.log(_PLATEAU_EXITS * max(spread, 1e-300) / self.scale) - self.best[-1]
        if offsets[1] > 0:
            self.climb(slice(-1, None), [offsets[offsets > 1]], low, high)
        return self.lowest < before - 1e-4

    def follow_gradient(self, low: np.ndarray, high: np.ndarray) -> None:
        """L-BFGS-B, with the objective scaled so that its first step is at most 1."""
        assert self.best is not None
        start, units = self.best, self.search.units
        first, slope = self.value_and_gradient(start)
        unit = max(np.abs(slope * units).max(), 1e-2)
        flat = 1e-3 * math.sqrt(self.search.values.numel())
        recent = deque([first], maxlen=3)

        def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
            if not step.any():
                return 0.0, slope * units / unit
            try:
                value, gradient = self.value_and_gradient(start + step * units)
            except UnstableError:
                return 1.0, np.zeros(len(step))  # worse than the start, so the step shrinks
            recent.append(value)
            if len(recent) == 3 and self._is_settled(recent, len(step), flat**2):
                raise StopIteration
            return (value - first) / unit, gradient * units / unit

        options = {"gtol": flat / unit, "ftol": 0, "maxfun": _MOST_STEPS, "maxls": 8, "maxcor": 30}
        bounds = optimize.Bounds((low - start) / units, (high - start) / units)
        with quiet_blas(), suppress(StopIteration):
            optimize.minimize(
                objective, 0 * start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
            )

    def _is_settled(self, recent: deque[float], dimension: int, rounding: float) -> bool:
        """Whether the last three values are level, or in a plane are closing in quickly."""
        earlier, later = -np.diff(recent)
        closing = (
            dimension <= 2 and 0 < later < min(0.01, earlier / 10) and recent[-1] <= self.lowest
        )
        return closing or max(recent) - self.lowest < max(rounding, self.solver.resolution)

    def fit_quadratics(self, low: np.ndarray, high: np.ndarray) -> None:
        """COBYQA, for solvers whose gradient would cost more than the steps that it saves."""
        assert self.best is not None
        start, first = self.best, self.lowest
        optimize.minimize(
            lambda step: self.value(start + step) - first,
            np.zeros(len(start)),
            method="COBYQA",
            bounds=optimize.Bounds(low - start, high - start),
            options={"initial_tr_radius": 1.0, "final_tr_radius": 0.05, "maxfev": _MOST_STEPS},
        )
