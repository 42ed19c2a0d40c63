"""Pictures of whether a model's uncertainty is honest."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import special

from geokern.inference.data.alignment import in_order_of
from geokern.models.base import Model
from geokern.models.prediction import Prediction
from geokern.plot.canvases.base import hover, scatter
from geokern.plot.colors import LINES, span
from geokern.plot.figure import Figure
from geokern.plot.panels import Panel, Trace, arrange
from geokern.plot.posteriors import fitted
from geokern.spaces.numbers import plain_array, real_array

_MOST_ERROR_BARS = 300
_NODES = np.linspace(-6, 6, 121)  # even, as a large count makes its distribution function a step
_FARTHEST = 8.0  # a residual whose probability rounds to 0 or 1
_GUIDE = {"mode": "lines", "line": {"color": "#66757f", "width": 1, "dash": "dash"}}


def calibration(
    gp: Model | Prediction,
    x: Any = None,
    y: Any = None,
    *,
    exposure: Any = None,
    trials: Any = None,
    covariates: Any = None,
    latent: bool = False,
    title: str | None = None,
) -> Figure:
    """Compare predictions and their standard deviations with values that the model has not seen.

    The panels are predicted against true values, the share of values inside each central interval,
    and the standardised errors. For counts, proportions and gamma values, those are randomised
    quantile residuals. A classifier gets its accuracy against its confidence.

    Args:
        gp: A fitted model, or a prediction of `y`.
        x: Held-out points. Without `x` and `y`, an `ExactGP` or a `LaplaceGP` leaves out each
            observation in turn.
        y: The values at `x`; without `x`, at every vertex or node. NaN values are left out.
        exposure: That of each held-out count, as `predict` takes it.
        trials: Likewise.
        covariates: Likewise.
        latent: `y` is the signal without noise, so that `std` applies and not `total_std`.
        title: The figure's title.
    """
    inputs = {"exposure": exposure, "trials": trials, "covariates": covariates}
    prediction, y = _held_out(
        gp, x, y, {key: own for key, own in inputs.items() if own is not None}
    )
    values = plain_array(y, "y") if prediction.labels is not None else real_array(y, "y", True)
    expected = prediction.mean if prediction.labels is None else prediction.labels
    if values.shape != expected.shape:
        raise ValueError(f"y has shape {values.shape}; give a value a point, {expected.shape}")
    known = ~(pd.isna(values) | pd.isna(expected))
    if prediction.labels is None:
        known &= prediction.sizes > 0  # a count without exposure or trials says nothing
    if not known.any():
        raise ValueError("y has no value at any point; give at least one")
    if prediction.probabilities is not None:
        right = expected[known] == values[known]
        return arrange([_reliability(prediction.probabilities[known].max(axis=1), right)], title)
    std = prediction.std if latent else prediction.total_std
    if prediction.likelihood is None:
        scores, unit = ((values - prediction.mean) / np.maximum(std, 1e-150))[known], "error / σ"
    else:
        scores, unit = _quantile_residuals(prediction, values, known, latent), "quantile residual"
    agreement = _agreement(values[known], prediction.mean[known], std[known])
    return arrange([agreement, _coverage(scores), _errors(scores, unit)], title, 3)


def _held_out(gp: Model | Prediction, x: Any, y: Any, inputs: dict) -> tuple[Prediction, Any]:
    for name in inputs if isinstance(gp, Prediction) or y is None else ():
        raise ValueError(f"{name} is for a model and held-out values y; leave it out")
    if isinstance(gp, Prediction):
        if x is not None or y is None:
            raise ValueError("a prediction has its own points; give only their values, as y=...")
        return gp, y
    fitted(gp)
    if y is None:
        if x is not None or not hasattr(gp, "leave_one_out"):
            raise ValueError(f"y is None; give held-out points x and their values y for {gp!r}")
        own = gp.values if gp.classes is None else gp.classes[gp.values.astype(np.int64)]
        return gp.leave_one_out(), own
    prediction = gp.predict(x, **inputs)
    if x is not None:
        return prediction, in_order_of(x, y)
    if prediction.labels is None:
        return prediction, gp.kernel.whole_space().align(y)
    if hasattr(y, "keys"):
        y = pd.Series(y).reindex(list(*prediction.points.values()))
    return prediction, y


def _quantile_residuals(
    prediction: Prediction, y: np.ndarray, known: np.ndarray, latent: bool
) -> np.ndarray:
    """`Φ⁻¹(F(y))` under each predictive distribution `F`: standard normal, if the model is right.

    A whole number takes a uniform draw between `F(y − 1)` and `F(y)`, with a fixed seed.
    """
    family, marginals = prediction.likelihood, prediction.marginals
    assert family is not None and marginals is not None
    if latent:
        scores = prediction.normal_scores(y)[known]
        return np.nan_to_num(scores, posinf=_FARTHEST, neginf=-_FARTHEST)
    values, sizes = y[known], np.broadcast_to(prediction.sizes, y.shape)[known]
    marginals = marginals.arranged(lambda own: own[torch.tensor(known)])
    family.check(np.where(known, y, np.nan), np.broadcast_to(prediction.sizes.ravel(), len(y)))
    # Each value has its own shift of the nodes, or large counts would share a few residuals.
    share, shift = np.random.default_rng(0).random((2, len(values)))
    steps = _NODES + (shift[:, None] - 0.5) * (_NODES[1] - _NODES[0])
    normal = marginals.mean[:, None] + marginals.std[:, None] * torch.tensor(steps)
    below, total = np.zeros((2, len(values)))
    for step, at in zip(steps.T, marginals.from_normal(normal).numpy().T, strict=True):
        found, weights = family.cdf(values, sizes, at), np.exp(-(step**2) / 2)
        if family.is_discrete:
            lower = (values > 0) * family.cdf(np.maximum(values - 1, 0), sizes, at)
            found = lower + share * (found - lower)
        below, total = below + weights * found, total + weights
    return special.ndtri((below / total).clip(0, 1)).clip(-_FARTHEST, _FARTHEST)


def _view(across: str, up: str, **both: Any) -> dict[str, Any]:
    return {"xaxis": {"title": {"text": across}} | both, "yaxis": {"title": {"text": up}} | both}


def _diagonal(low: float, high: float) -> Trace:
    return scatter(np.array([[low, low], [high, high]]), hoverinfo="skip", **_GUIDE)


def _agreement(values: np.ndarray, mean: np.ndarray, std: np.ndarray) -> Panel:
    few = len(values) <= _MOST_ERROR_BARS
    marker = {"color": LINES[0], "size": 5 if few else 3, "opacity": 1 if few else 0.35}
    text = hover("true: %{x:.5~g}", "predicted: %{y:.5~g}")
    dots = scatter(np.column_stack([values, mean]), marker=marker, hovertemplate=text)
    if few:
        dots["error_y"] = {"array": 2 * std, "width": 0, "color": "rgba(33,102,172,0.25)"}
    heading = f"RMSE {np.sqrt(np.mean((mean - values) ** 2)):.3g}"
    view = _view("true", "predicted ± 2σ" if few else "predicted")
    return Panel(heading, [_diagonal(*span(values, mean)), dots], view, shape=0.85)


def _coverage(scores: np.ndarray) -> Panel:
    levels = np.linspace(0, 1, 101)
    inside = np.searchsorted(np.sort(abs(scores)), special.ndtri((1 + levels) / 2)) / len(scores)
    text = hover("the %{x:.0%} interval holds %{y:.1%}")
    line = {"color": LINES[0], "width": 2.4}
    curve = scatter(np.column_stack([levels, inside]), mode="lines", line=line, hovertemplate=text)
    view = _view("central interval", "values inside", tickformat=".0%", range=[0, 1.01])
    heading = f"The 95% interval holds {inside[95]:.0%}"
    return Panel(heading, [_diagonal(0, 1), curve], view, shape=0.85)


def _errors(scores: np.ndarray, unit: str) -> Panel:
    reach = max(4.0, float(np.quantile(abs(scores), 0.99)))
    bins = int(np.clip(2 * len(scores) ** 0.5, 10, 48))
    counts, edges = np.histogram(scores.clip(-reach, reach), bins, (-reach, reach), density=True)
    bars = {"type": "bar", "x": (edges[1:] + edges[:-1]) / 2, "y": counts, "width": np.diff(edges)}
    bars |= {"marker": {"color": "#9dbcdc"}, "hovertemplate": hover("%{x:.2f}: %{y:.3f}")}
    z = np.linspace(-4, 4, 101)
    bell = np.column_stack([z, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)])
    traces = [bars, scatter(bell, hoverinfo="skip", **_GUIDE)]
    heading = f"RMS error {np.sqrt(np.mean(scores**2)):.3g} σ"
    return Panel(heading, traces, _view(unit, "density"), shape=0.85)


def _reliability(confidence: np.ndarray, right: np.ndarray) -> Panel:
    """Accuracy against confidence, in up to ten groups of equal size."""
    order = np.argsort(confidence)
    groups = np.array_split(order, int(np.clip(len(order) // 15, 1, 10)))
    means = np.array([[confidence[group].mean(), right[group].mean()] for group in groups])
    style = {"mode": "lines+markers", "line": {"color": LINES[0]}, "marker": {"size": 8}}
    curve = scatter(means, hovertemplate=hover("%{x:.0%} sure, %{y:.0%} right"), **style)
    view = _view("probability of the predicted class", "share right", tickformat=".0%")
    heading = f"{right.mean():.0%} right, {confidence.mean():.0%} sure"
    return Panel(heading, [_diagonal(min(means.min(), 0.5), 1), curve], view, shape=0.4)
