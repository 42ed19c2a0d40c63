"""Maximising the marginal likelihood over the hyperparameters, from several starts."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from tqdm import tqdm

from geokern import memory
from geokern.inference.marginal import Evaluation, Marginal
from geokern.inference.parameters import Parameters
from geokern.inference.trust_region import TrustRegion
from geokern.solvers.choose import NoSolverError
from geokern.solvers.contract import UnstableError

_MOST_RUNS = 12
_MOST_STEPS = 200
_PLATEAU_EXITS = np.array([1e-4, 1e-3, 1e-2])  # of the data's variance
_MOST_FAILURES = 5  # of evaluations in one descent
_TOLERANCES = 1e-4, 5e-3  # of the log density; the last is a tenth of a standard deviation
_SURVEY_SECONDS = 0.03  # nominal, for one lengthscale
_FEWEST_CANDIDATES, _MOST_CANDIDATES = 4, 16
_SCAN_SECONDS = 0.5  # nominal, for one period
_HOPELESS = 10.0  # in log density, below a rival
_CLUMPED = math.log(1e5)  # a range of lengthscales over most of which clumps of points look white
_SAME_PEAK = 0.4  # in steps of the parameters


@dataclass(eq=False)
class Optimum:
    """Where a fit ended. The model's parameters are left there.

    Attributes:
        value: That of the `Evaluation`.
        freedom: Likewise.
        steps: A history row for each improvement.
        hessian: That of the `TrustRegion` here, from which the next descent starts.
        hopeless: A value above which the fit will be discarded, so that it need not be precise.
        covariance: A rough one of the parameters' posterior, if the search's steps gave it.
    """

    marginal: Marginal
    parameters: Parameters
    value: float = math.inf
    freedom: float = 0.0
    steps: list[dict[str, float]] = field(default_factory=list)
    hessian: np.ndarray | None = None
    hopeless: float = math.inf
    covariance: np.ndarray | None = None


def maximise(marginal: Marginal, bar: tqdm, rival: Optimum | None = None) -> Optimum:
    """Search with one solver at a time, choosing again until the choice stands.

    Args:
        rival: The fit of a similar model, beside which this one starts. No other start is tried.
    """
    optimum = Optimum(marginal, marginal.parameters())
    if rival is not None:
        optimum.hessian, optimum.hopeless = rival.hessian, rival.value + _HOPELESS
    failed: dict[str, str] = {}
    for _ in range(_MOST_RUNS):
        try:
            marginal.choose(True, failed)
        except NoSolverError, memory.TooLargeError:
            if not optimum.steps:
                raise
            marginal.settle(fitting=True)  # no solver goes further than the last one did
            return optimum
        try:
            survey = rival is None and not optimum.steps
            is_held = Search(optimum, bar).run(survey)
            if _resolve(marginal):
                failed.clear()
            elif not is_held and marginal.serves():
                if not marginal.detach_noise(optimum.parameters, optimum.freedom):
                    return optimum
                optimum.parameters, optimum.hessian = marginal.parameters(), None
        except UnstableError as error:
            failed = {} if _resolve(marginal) else failed | {marginal.solver.name: str(error)}
    warnings.warn("the fit stopped before the likelihood levelled off", stacklevel=6)
    marginal.settle(fitting=True)
    return optimum


def _resolve(marginal: Marginal) -> bool:
    """Suit each kernel's elements to its lengthscale. Return whether any has changed."""
    return sum(leaf.resolve() for leaf in marginal.kernel.leaves()) > 0


class Search:
    """One solver's evaluations, which keep `optimum` at the best of them.

    The first variance stays where it is if the variances' common factor has a closed form.
    """

    def __init__(self, optimum: Optimum, bar: tqdm) -> None:
        self.optimum, self.bar = optimum, bar
        self.marginal, self.parameters = optimum.marginal, optimum.parameters
        self.low, self.high = self.parameters.box(self.marginal.solver.reach)
        self.best, self.lowest, self.log_scale = self.parameters.position(), math.inf, 0.0
        self._given = self.best
        self._anchor = np.flatnonzero(self.parameters.is_scale)[:1]
        self._free = np.setdiff1d(np.arange(len(self.best)), self._anchor)
        self._error = self.marginal.solver.least_gain
        affordable = float(np.clip(self.marginal.seconds / 10, *_TOLERANCES))
        self._tolerance = max(affordable, self._error / 3)
        self._peaks: list[np.ndarray] = []
        self._obstacle: UnstableError | None = None

    def run(self, survey: bool) -> bool:
        """Maximise within the solver's bounds. Return whether one of those bounds is active."""
        parameters = self.parameters
        below, above = self.low > parameters.low + 1e-3, self.high < parameters.high - 1e-3
        try:
            for start in self._starts(self._given) if survey else [self.best]:
                self.descend(start)
            if survey and (other := self._at_other_periods()) is not None:
                with suppress(UnstableError):
                    for start in self._starts(other):
                        self.descend(start)
            if survey and (longer := self._away_from_white()) is not None:
                with suppress(UnstableError):
                    self.descend(longer)
            if self._escape_plateau():
                self.descend(self.best)
            if self._obstacle is not None:
                raise self._obstacle
        finally:
            parameters.move(self.best + self.log_scale * parameters.is_scale)
            parameters.shift_bounds(self.log_scale)
            for leaf in self.marginal.kernel.leaves():
                leaf.standardise()
        is_low, is_high = self.best < self.low + 1e-3, self.best > self.high - 1e-3
        return bool(((below & is_low) | (above & is_high))[self._free].any())

    def evaluate(self, position: np.ndarray, gradient: bool) -> Evaluation:
        parameters, optimum = self.parameters, self.optimum
        parameters.move(position)
        found = replace(self.marginal.evaluate(parameters, gradient, rescale=True), parts=[])
        if gradient and not np.isfinite(np.asarray(found.gradient)).all():
            raise UnstableError("the likelihood's gradient is not finite")
        if gradient and found.value <= self.lowest + 1:
            optimum.freedom = found.freedom
        if found.value < self.lowest:
            self.best, self.lowest, self.log_scale = position.copy(), found.value, found.log_scale
            parameters.move(position + found.log_scale * parameters.is_scale)
            optimum.value = found.value
            optimum.steps.append(self.marginal.row(found.log_likelihood))
        self.bar.update()
        return found

    def value(self, position: np.ndarray) -> float:
        with suppress(UnstableError):
            return self.evaluate(position, gradient=False).value
        return math.inf

    def _starts(self, given: np.ndarray) -> list[np.ndarray]:
        """The given start and the best of some spread over the plausible values, as cost allows.

        The likelihood has several peaks, the more so the more lengthscales there are. With several,
        a start's own value says little about its peak, so the given one is always among them.
        """
        slots = [(own, slot) for own, slot in self.parameters.slots() if own.starts is not None]
        scales = max(sum(own.kind == "lengthscale" for own, _ in slots), 1)
        seconds = self.marginal.seconds * self.marginal.solver.slowdown
        budget = _SURVEY_SECONDS * min(scales, 3) ** 5 / seconds
        count = int(np.clip(budget, _FEWEST_CANDIDATES, _MOST_CANDIDATES * min(scales, 3) ** 2))
        descents = int(np.clip(budget / (10 * scales**2), 1, 3 * min(scales, 3)))
        if budget < 0.25 or descents == 1 < scales or not len(self._free) or not slots:
            return [given]
        sobol = torch.quasirandom.SobolEngine(len(slots), scramble=True, seed=0)
        candidates = np.tile(given, (count, 1))
        for (own, slot), shares in zip(slots, sobol.draw(count).numpy().T, strict=True):
            low, high = np.reshape(own.starts, (2, -1))
            if slot.start not in self._anchor:
                candidates[:, slot] = low + (high - low) * shares[:, None]
            else:
                candidates[:, slot] = np.mean(own.starts) + 1.5
        candidates += (given - candidates)[:, self._anchor].sum(1)[
            :, None
        ] * self.parameters.is_scale
        candidates = np.vstack([given, candidates.clip(self.low, self.high)])
        first = self.evaluate(given, gradient=False).value
        values = np.array([first, *map(self.value, candidates[1:])])
        chosen: list[np.ndarray] = []
        for candidate in candidates[np.argsort(values)[: np.isfinite(values).sum()]]:
            if all(self._distance(candidate, other) > 1 for other in chosen):
                chosen.append(candidate)
        chosen = chosen[:descents]
        is_missing = scales > 1 and all(self._distance(given, other) > 1 for other in chosen)
        return chosen + [given] * is_missing

    def _distance(self, first: np.ndarray, second: np.ndarray) -> float:
        return float(np.abs((first - second) / self.parameters.steps).max(initial=0))

    def _at_other_periods(self) -> np.ndarray | None:
        """The given start at other periods than the best so far, if any is clearly likelier.

        The likelihood has a peak every few steps of a period, so they are scanned outwards from
        the given one, as cost allows. Among `k` of them chance alone gains about `log k`.
        """
        slots = [slot for own, slot in self.parameters.slots() if own.kind == "period"]
        entries = [entry for slot in slots for entry in range(slot.start, slot.stop)]
        most = int(_SCAN_SECONDS / (self.marginal.seconds * self.marginal.solver.slowdown) / 2)
        outwards = np.outer(np.arange(1, most + 1), [1, -1]).ravel()
        start, is_moved = self._given.copy(), False
        start[entries] = self.best[entries]
        passes = min(len(entries), 2, 2 * most)  # a wrong period blurs the scan of the others
        for entry in entries * passes:
            logs = self._given[entry] + outwards * self.parameters.steps[entry]
            logs = np.append(
                start[entry], logs[(logs > self.low[entry]) & (logs < self.high[entry])]
            )
            trials = np.tile(start, (len(logs), 1))
            trials[:, entry] = logs
            values = np.array([self.value(trial) for trial in trials])
            if values.min() < values[0] - 2 * math.log(len(values)):
                start, is_moved = trials[values.argmin()], True
        return start if is_moved else None

    def _away_from_white(self) -> np.ndarray | None:
        """A start at long lengthscales, if the best so far is too short to tell from the noise."""
        start, is_white = self._given.copy(), False
        for own, slot in self.parameters.slots():
            if own.kind == "lengthscale" and own.starts is not None:
                low, start[slot] = np.reshape(own.starts, (2, -1))
                is_clumped = start[slot] - low > _CLUMPED
                is_white = bool(((self.best[slot] < low + math.log(2)) | is_clumped).all())
                if not is_white:
                    return None
        return start.clip(self.low, self.high) if is_white else None

    def _escape_plateau(self) -> bool:
        """Try more noise. Near zero the gradient in its logarithm vanishes, even if more helps."""
        before, centre = self.lowest, self.best
        for own, slot in self.parameters.slots():
            exits = np.log(_PLATEAU_EXITS * self.marginal.spread) - self.log_scale
            is_level = not self.marginal.has_priors and own.kind == "noise_variance"
            for level in exits if is_level and exits[1] > centre[slot.start] else ():
                position = centre.copy()
                position[slot] = level
                if level > centre[slot.start] + 1:
                    self.value(position.clip(self.low, self.high))
        return self.lowest < before - 1e-4

    def descend(self, start: np.ndarray) -> None:
        """Go down from `start`, until it is at a peak or is heading for one that is known."""
        free, before = self._free, self.lowest
        box, units = (self.low[free], self.high[free]), self.parameters.steps[free]
        trail: list[tuple[np.ndarray, Evaluation]] = []
        obstacles: list[UnstableError] = []

        def whole(moved: np.ndarray) -> np.ndarray:
            position = start.copy()
            position[free] = moved
            return position

        def visit(moved: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
            trail.append((moved, found := self.evaluate(whole(moved), gradient=True)))
            return moved, found.value, np.asarray(found.gradient)[free]

        is_near = np.array_equal(start, self._given) and not self._peaks
        hessian = self.optimum.hessian if is_near else None
        region = TrustRegion(*visit(start[free]), units, self._error, hessian)
        while len(trail) < _MOST_STEPS and len(obstacles) < _MOST_FAILURES:
            moved, expected = region.proposal(*box)
            top, values = whole(region.position), [found.value for _, found in trail[-3:]]
            is_known = any(self._distance(top, peak) < _SAME_PEAK for peak in self._peaks)
            if (is_known and region.value > before) or self._is_settled(values, region, expected):
                break
            try:
                region.update(*visit(moved))
            except UnstableError as error:
                obstacles.append(error.with_traceback(None))
                region.refuse(moved)
        self._peaks.append(whole(region.position))
        if region.value <= self.lowest + 1e-9:
            region.radius = 1.0
            is_held = obstacles and region.proposal(*box)[1] > max(0.3, self._error)
            self._obstacle = obstacles[-1] if is_held else None
            self.optimum.hessian = region.hessian
            self.optimum.covariance = self._covariance(region, trail)

    def _is_settled(self, values: list[float], region: TrustRegion, expected: float) -> bool:
        """Whether the next step is `expected` to gain little, and the last `values` agree."""
        tolerance = max(self._tolerance, (region.value - self.optimum.hopeless) / 10)
        if len(values) < 3:
            return expected < tolerance / 10
        has_slowed = abs(values[-1] - values[-2]) < 30 * tolerance or expected < 1e-9
        return (has_slowed and expected < tolerance) or max(values) < region.value + self._error

    def _covariance(
        self, region: TrustRegion, trail: list[tuple[np.ndarray, Evaluation]]
    ) -> np.ndarray | None:
        """The region's inverse Hessian, with the variances' common factor following the steps."""
        count = len(self._free)
        if not 0 < count < region.updates:
            return None
        rows = np.array([[*moved, found.log_scale] for moved, found in trail[-count - 2 :]])
        changes = np.diff(rows, axis=0)
        following = np.linalg.lstsq(changes[:, :-1], changes[:, -1])[0]
        moves = np.eye(len(self.best))[:, self._free]
        moves = (moves + np.outer(self.parameters.is_scale, following)) * region.units
        return moves @ np.linalg.pinv(region.hessian, 0, hermitian=True) @ moves.T
