"""The posterior of the hyperparameters: its curvature, and a few nodes that stand for it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from geokern import memory
from geokern.inference.marginal import Evaluation, Marginal
from geokern.inference.parameters import Parameter, Parameters
from geokern.inference.posteriors.predictor import Conditional, Mixture, Posterior, mixed
from geokern.inference.search import Optimum
from geokern.inference.smoothness import Outcome
from geokern.solvers.choose import NoSolverError
from geokern.solvers.contract import UnstableError
from geokern.spaces import DiscreteSpace

_DIFFERENCE, _LONG = 0.005, 0.2  # in steps
_ASYMMETRY = 0.3  # of a Hessian, relative to itself
_WIDEST = 3.0  # a node's standard deviation along any direction, in steps
_SIGNAL_FREEDOM = 15  # for each hyperparameter; with more, none moves a standard deviation by 5%
_NOISE_FREEDOM = 100
_NOISE_STD = 0.25  # of its logarithm; at 0.44, it widens a standard deviation by 5%
_CHEAP_SECONDS = 0.1
_MOST_BYTES = 1e9  # of a mixture's factors; a model that large takes the posterior mean
_PROBES = 256
_TOLERANCE = 0.1, 0.05  # of the mean in standard deviations, and of the standard deviation

Moments = list[tuple[Tensor, Tensor]]


@dataclass(frozen=True, eq=False)
class Nodes:
    """Settings of the hyperparameters at one smoothness, with their posterior probabilities.

    Attributes:
        offsets: For each parameter that moves, its logarithm less the fitted one at each node.
        nus: The `ν` of each elementary kernel that chooses it, if these are not the fitted ones.
    """

    weights: np.ndarray = field(default_factory=lambda: np.ones(1))
    offsets: dict[str, np.ndarray] = field(default_factory=dict)
    nus: list[float | None] = field(default_factory=list)


@contextmanager
def _restoring(parameters: Parameters) -> Iterator[np.ndarray]:
    position = parameters.position()
    try:
        yield position
    finally:
        parameters.move(position)


def curvature(marginal: Marginal, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian of the negative log posterior, by differences of its exact gradient.

    Also returns how `marginal.coupled_coefficients` change with each entry, `(entries, p m)`.
    """
    return _split(_differences(marginal, parameters, list(range(len(parameters)))))


def checked_curvature(marginal: Marginal, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
    """`curvature`, by long central differences if the gradient's rounding swamps the short ones.

    That shows in a Hessian that is far from symmetric, as at lengthscales far beyond the data.
    """
    entries = list(range(size := len(parameters)))

    def asymmetry(rows: np.ndarray) -> float:
        own = rows[:, :size]
        whitening = axes((own + own.T) / 2, parameters, _WIDEST)
        return float(np.linalg.norm(whitening @ (own - own.T) @ whitening.T))

    rows = _differences(marginal, parameters, entries)
    if (error := asymmetry(rows)) > _ASYMMETRY:
        sides = [_differences(marginal, parameters, entries, side * _LONG) for side in (1, -1)]
        if asymmetry(central := np.mean(sides, axis=0)) < error / 2:
            rows = central
    return _split(rows)


def _split(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = len(rows)
    return (rows[:, :size] + rows[:, :size].T) / 2, rows[:, size:]


def _differences(
    marginal: Marginal, parameters: Parameters, entries: list[int], share: float = _DIFFERENCE
) -> np.ndarray:
    """How the gradient and then the coupled coefficients change with each of these entries."""
    with _restoring(parameters) as here:

        def results(position: np.ndarray) -> np.ndarray:
            parameters.move(position)
            found = marginal.evaluate(parameters, gradient=True)
            return np.append(np.asarray(found.gradient), marginal.coupled_coefficients(found))

        centre, size = results(here), len(here)
        rows = np.zeros((len(entries), len(centre)))
        for row, entry in zip(rows, entries, strict=True):
            length = share * min(parameters.steps[entry], 1)
            for step in (length, -length):
                with suppress(UnstableError):
                    row[:] = (results(here + step * np.eye(size)[entry]) - centre) / step
                    break
    return rows


def axes(hessian: np.ndarray, parameters: Parameters, widest: float) -> np.ndarray:
    """Rows whose outer product is the covariance. Parameters at a bound stay there."""
    here, units = parameters.position(), np.minimum(parameters.steps, 1)
    inside = (here > parameters.low + 1e-3) & (here < parameters.high - 1e-3)
    values, vectors = np.linalg.eigh((hessian * np.outer(units, units))[np.ix_(inside, inside)])
    rows = np.zeros((len(values), len(here)))
    rows[:, inside] = vectors.T / np.sqrt(values.clip(min=widest**-2))[:, None] * units[inside]
    return rows


def _is_noise_known(optimum: Optimum, entry: int) -> bool:
    """Whether the uncertainty of the noise, which is this entry of the parameters, cannot matter.

    The information on it is at least `(n − p)² / 2n`, for `p = tr K C⁻¹`. It matters only beside
    the observations.
    """
    marginal, count, space = optimum.marginal, optimum.marginal.count, optimum.marginal.kernel.space
    is_sparse = isinstance(space, DiscreteSpace) and 16 * len(marginal.points) < space.mode_count
    return (
        (count - optimum.freedom) ** 2 > _NOISE_FREEDOM * count
        or (optimum.covariance is not None and optimum.covariance[entry, entry] < _NOISE_STD**2)
        or (is_sparse and marginal.seconds > _CHEAP_SECONDS)
    )


def _uncertain_directions(optimum: Optimum) -> np.ndarray:
    """The axes of the posterior that may move a prediction.

    The information on the kernel grows with `tr K C⁻¹`. Where that is large only the noise is
    left, which takes the others along by their regression on it.
    """
    marginal, parameters = optimum.marginal, optimum.parameters
    is_kernel_known = optimum.freedom >= _SIGNAL_FREEDOM * len(parameters)
    noises = [slot.start for own, slot in parameters.slots() if own.kind == "noise_variance"]
    if is_kernel_known and all(_is_noise_known(optimum, entry) for entry in noises):
        return np.empty((0, len(parameters)))
    if is_kernel_known and optimum.covariance is not None and marginal.seconds > _CHEAP_SECONDS:
        return np.array([_axis_of(optimum, optimum.covariance, entry) for entry in noises])
    rows = axes(curvature(marginal, parameters)[0], parameters, _WIDEST)
    if not is_kernel_known:
        return rows
    columns = [own for own in rows[:, noises].T if own.any()]
    return np.array([own @ rows / np.linalg.norm(own) for own in columns])


def _axis_of(optimum: Optimum, rough: np.ndarray, entry: int) -> np.ndarray:
    """One entry's axis, from its row of the Hessian and a `rough` covariance of the others."""
    row = _differences(optimum.marginal, optimum.parameters, [entry])[0, : len(rough)]
    scales = optimum.parameters.is_scale  # the search held their common factor at its best
    rough = rough + np.outer(scales, scales) * 2 / optimum.marginal.count
    given = rough - np.outer(rough[entry], rough[entry]) / rough[entry, entry]
    axis = np.eye(len(rough))[entry] - given @ row
    return axis / math.sqrt(max(row @ axis, _WIDEST**-2))


def choose_nodes(outcome: Outcome) -> tuple[Nodes, Nodes | None]:
    """The nodes of the best fit, and of its rival in smoothness if it has one."""
    best, rival, share = outcome.best, outcome.rival, outcome.probability
    nodes = _nodes_of(best)
    if rival is None:
        return nodes, None
    others, apart = _nodes_of(rival), rival.parameters.position() - best.parameters.position()
    offsets = {
        own.name: apart[None, slot] + others.offsets.get(own.name, 0)
        for own, slot in rival.parameters.slots()
    }
    pairs = zip(best.marginal.kernel.leaves(), rival.marginal.kernel.leaves(), strict=True)
    nus = [other.nu if getattr(own, "chooses_nu", False) else None for own, other in pairs]
    nodes = replace(nodes, weights=nodes.weights * (1 - share))
    return nodes, Nodes(others.weights * share, offsets, nus)


def _nodes_of(optimum: Optimum) -> Nodes:
    """The fewest nodes whose predictions are within the tolerance of a mixture over the posterior.

    That mixture has two nodes on each axis of the posterior, placed by how its density falls, as
    in a split normal distribution. The mode alone is tried first, then the posterior mean alone.
    """
    marginal, parameters = optimum.marginal, optimum.parameters
    if not marginal.has_priors:
        return Nodes()
    with _restoring(parameters) as here, suppress(UnstableError):
        if not len(directions := _uncertain_directions(optimum)):
            return Nodes()
        probe = _Probe(marginal, parameters, here)
        radius = math.sqrt(max(len(directions), 1.5))
        found = [probe.along(side * axis, radius) for axis in directions for side in (1, -1)]
        offsets = np.array([offset for offset, _, _ in found])
        widths = np.reshape([width for _, width, _ in found], (-1, 2))
        weights = (widths / widths.sum(axis=1, keepdims=True)).ravel() / len(directions)
        sets = zip(*(moments for _, _, moments in found), strict=True)
        whole = [mixed(weights, *map(list, zip(*own, strict=True))) for own in sets]
        if _agrees(probe.centre, whole):
            return Nodes()
        mean = weights @ offsets
        for own, slot in parameters.slots():
            if own.kind == "noise_variance":  # variances beside the observations are linear in it
                mean[slot] = np.log(weights @ np.exp(offsets[:, slot]))
        copies = len(weights) * sum(solver.factor_bytes for solver in marginal.solvers)
        if copies > min(_MOST_BYTES, memory.available() / 3) or _agrees(probe.at(mean)[1], whole):
            offsets, weights = mean[None], np.ones(1)
        return Nodes(weights, {own.name: offsets[:, slot] for own, slot in parameters.slots()})
    return Nodes()


def _agrees(found: Moments, wanted: Moments) -> bool:
    for (mean, variance), (true_mean, true_variance) in zip(found, wanted, strict=True):
        std = true_variance.clamp(min=1e-300).sqrt()
        errors = (mean - true_mean) / std[:, None], variance.clamp(min=0).sqrt() / std - 1
        pairs = zip(errors, _TOLERANCE, strict=True)
        if any(error.square().mean().sqrt() > allowed for error, allowed in pairs):
            return False
    return True


class _Probe:
    """Predictions at the observations, beside them, and over the space, as parameters move."""

    def __init__(self, marginal: Marginal, parameters: Parameters, here: np.ndarray) -> None:
        self._marginal, self._parameters, self._here = marginal, parameters, here
        self._points = None
        is_cheap = marginal.seconds < _CHEAP_SECONDS and marginal.solver.has_quick_variances
        if isinstance(marginal.kernel.space, DiscreteSpace) and is_cheap:
            everywhere = marginal.kernel.everywhere()
            self._points = everywhere[:: 1 + len(everywhere) // _PROBES]
        self._lowest, self.centre = self.at(np.zeros(len(here)))

    def _evaluate(self, offset: np.ndarray) -> Evaluation:
        self._parameters.move(self._here + offset)
        return self._marginal.evaluate(self._parameters)

    @torch.no_grad()
    def _moments(self, evaluation: Evaluation) -> Moments:
        found = []
        for part in evaluation.parts:
            found += [(part.fitted, part.factor.observed_variance()), part.left_out(True)]
            if (points := self._points) is not None:
                design = part.factor.points[:, points.shape[1] :].mean(dim=0)
                found.append(part.moments(torch.cat([points, design.expand(len(points), -1)], 1)))
        return found

    def at(self, offset: np.ndarray) -> tuple[float, Moments]:
        evaluation = self._evaluate(offset)
        return evaluation.value, self._moments(evaluation)

    def along(self, axis: np.ndarray, radius: float) -> tuple[np.ndarray, float, Moments]:
        """Where the density has fallen as a normal one does at `radius`, and how many axes away."""
        parameters, width = self._parameters, 1.0
        for attempts_left in reversed(range(4)):
            position = (self._here + width * radius * axis).clip(parameters.low, parameters.high)
            try:
                evaluation = self._evaluate(offset := position - self._here)
            except UnstableError:
                width /= 3
                continue
            fall = (evaluation.value - self._lowest) / (radius**2 / 2)
            if not attempts_left or 0.6 < fall < 1.6 or (fall < 1 and width >= 2):
                return offset, width, self._moments(evaluation)
            width = min(width * np.clip(max(fall, 1e-3) ** -0.5, 0.3, 2), 2)
        return np.zeros(len(axis)), width, self.centre


@torch.no_grad()
def posterior_at(
    marginal: Marginal, mode: Evaluation, nodes: Nodes, rival: Nodes | None
) -> Posterior:
    """The mixture over the nodes. One that is beyond the solver gives way to the `mode`."""
    found = _conditionals(marginal, nodes) if nodes.offsets else [None]
    weights = nodes.weights
    if rival is not None:
        found += _rivals(marginal.afresh(), rival)
        weights = np.append(weights, rival.weights)
    fallback = marginal.refined(mode) if None in found else []
    by_group = zip(*(parts or fallback for parts in found), strict=True)
    pairs = zip(marginal.groups(), by_group, strict=True)
    return Posterior([Mixture(*where, weights, list(parts)) for where, parts in pairs])


def _rivals(marginal: Marginal, nodes: Nodes) -> list[list[Conditional] | None]:
    """The conditionals at another smoothness, by solvers that are chosen at the nodes' centre."""
    for leaf, nu in zip(marginal.kernel.leaves(), nodes.nus, strict=True):
        if nu is not None:
            leaf.nu = nu
    centre = {name: np.average(own, 0, nodes.weights) for name, own in nodes.offsets.items()}
    try:
        with _moved(marginal, centre):
            only = marginal.settle(fitting=False)
            if len(nodes.weights) == 1:
                return [marginal.refined(only)]
    except NoSolverError, memory.TooLargeError:
        return [None] * len(nodes.weights)
    return _conditionals(marginal, nodes)


def _conditionals(marginal: Marginal, nodes: Nodes) -> list[list[Conditional] | None]:
    found: list[list[Conditional] | None] = [None] * len(nodes.weights)
    for node in range(len(found)):
        offsets = {name: own[node] for name, own in nodes.offsets.items()}
        with _moved(marginal, offsets), suppress(UnstableError):
            found[node] = marginal.refined(marginal.evaluate())
    return found


@contextmanager
def _moved(marginal: Marginal, offsets: dict[str, np.ndarray]) -> Iterator[None]:
    raws = marginal.raws()
    parameters = Parameters(Parameter(name, raws[name]) for name in offsets)
    with _restoring(parameters) as here:
        parameters.move(here + np.concatenate(list(offsets.values())))
        yield
