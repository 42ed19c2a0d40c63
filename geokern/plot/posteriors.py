"""Pictures of what a fitted model believes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from geokern.models.base import Model
from geokern.models.prediction import Prediction
from geokern.plot import colors
from geokern.plot.canvases.base import Canvas, hover, scatter
from geokern.plot.canvases.grids import Line, Plane
from geokern.plot.classifiers import class_panels
from geokern.plot.colors import INK, LINES, Scale
from geokern.plot.figure import Figure, label, plain
from geokern.plot.panels import Panel, Trace, arrange
from geokern.plot.slices import Slice, slice_of
from geokern.spaces import DiscreteSpace
from geokern.spaces.numbers import whole_number

# More marks than this, or on most points, would hide the mean; the uncertainty alone has them then.
_MOST_MARKS = 1000


def posterior(
    gp: Model,
    truth: Any = None,
    *,
    at: Mapping[Any, Any] | None = None,
    series: Mapping[Any, Any] | None = None,
    covariates: Any = None,
    prediction: Prediction | None = None,
    name: str | None = None,
    title: str | None = None,
    seed: int | None = 0,
    signal: int = 0,
    dim: int | None = None,
    bounds: Any = None,
    surface: Any = None,
    through: Any = None,
) -> Figure:
    """Draw a model's mean, its standard deviation and a sample, with the observations marked.

    In 1D these are a curve in bands. In 2D the mean is also a surface between sheets at two
    standard deviations. A classifier shows its most probable class and that class's probability.

    Args:
        gp: A fitted model.
        truth: The true values, as `field` takes them, to be shown along with the error.
        at: For a kernel on several spaces, such as a graph and time, the values of the columns that
            are not drawn. By default, those with the most observations.
        series: For a kernel on a space and time, a place such as `{"node": 3}`, whose course is
            drawn below the maps. `bounds` are then its first and last time.
        covariates: A row for each vertex or node, unless the model was fitted with those. Between
            them and in Euclidean space, a function of the points. A single value is held fixed.
        prediction: The result of `gp.predict()`, if that is at hand.
        name: What the values are, for headings and for hovering.
        title: The figure's title.
        seed: The seed of the sample.
        signal: Which column to draw, when the model has several signals.
        dim: Lay a graph out in 2 or 3 dimensions. By default its positions are used.
        bounds: The part of Euclidean space to draw; by default its own, or around the data.
        surface: Other positions of the same vertices to draw on, such as an inflated cortex: a
            mesh, its file, or an array `(n, 3)`.
        through: The position at which a solid is sliced; by default its centre.
    """
    word = "value" if name is None else plain(name)
    below = None
    if series is not None:
        below, bounds = _series(fitted(gp), series, bounds, covariates, word, signal), None
    shown = slice_of(fitted(gp), at, dim=dim, bounds=bounds, surface=surface, through=through)
    canvas, table = shown.canvas, shown.covariates(covariates)
    if prediction is None:
        prediction = gp.predict(shown.x, covariates=table)
    elif shown.fixed or not _covers(prediction, shown.space):
        raise ValueError(
            f"prediction is {prediction!r}, not gp.predict() at every vertex or node of "
            f"{shown.space!r} in order; leave it out"
        )
    elif shown.x is not None:  # the picture has points between the nodes
        prediction = gp.predict(shown.x, covariates=table)
    if title is None and shown.fixed:
        title = _held(shown.fixed)
    if prediction.probabilities is not None:
        return arrange(class_panels(shown, prediction, gp.values[shown.chosen], truth), title)
    paths = gp.sample(3 if isinstance(canvas, Line) else 1, seed)(shown.x, covariates=table)
    belief = _belief(gp, prediction, paths, shown, word, signal)
    if truth is not None:
        belief = replace(belief, truth=canvas.one_field(truth, "truth"))
    if isinstance(canvas, Line):
        return arrange([_bands(canvas, belief)], title)
    panels = _maps(canvas, belief, "Mean" if name is None else f"Mean of {word}")
    if isinstance(canvas, Plane):
        panels.insert(0, _relief(canvas, belief, panels[0].scale))
    return arrange(panels, title, below=below)


def _held(values: Mapping[Any, Any]) -> str:
    return ", ".join(f"{key} = {label(value)}" for key, value in values.items())


def _series(gp: Model, place: Any, bounds: Any, covariates: Any, name: str, signal: int) -> Panel:
    """The course in time at one place."""
    if gp.classes is not None or gp.kernel.space is not None:
        raise ValueError("series is for numbers under a kernel on a space and time; leave it out")
    shown = slice_of(gp, place, bounds=bounds)
    if not isinstance(line := shown.canvas, Line):
        raise ValueError(f"series is {place!r}; give a place, which leaves only the time free")
    prediction = gp.predict(shown.x, covariates=shown.covariates(covariates))
    no_paths = np.empty((0, *prediction.mean.shape))
    belief = _belief(gp, prediction, no_paths, shown, name, signal)
    inside = (belief.points[:, 0] >= line.x[0]) & (belief.points[:, 0] <= line.x[-1])
    belief = replace(belief, points=belief.points[inside], observed=belief.observed[inside])
    panel = _bands(line, belief)
    return replace(panel, title=plain(f"Over time at {_held(place)}"))


def fitted(gp: Any) -> Model:
    """`gp`, once it is known to be a model with data."""
    if not isinstance(gp, Model):
        raise ValueError(f"gp is a {type(gp).__name__}; give a fitted model, such as an ExactGP")
    if not gp.is_fitted:
        raise ValueError(f"gp is {gp!r}; call fit(x, y) first")
    return gp


def _covers(prediction: Any, space: Any) -> bool:
    if not (isinstance(prediction, Prediction) and isinstance(space, DiscreteSpace)):
        return False
    order = list(space.vertex_labels)
    columns = [list(column) for column in prediction.points.values()]
    return len(prediction) == len(space) and columns in ([], [order])


@dataclass(frozen=True)
class _Belief:
    """One signal at a canvas's points, and its observations at located `points`.

    Attributes:
        ends: Two standard deviations below and above, on the scale of the link if there is one.
    """

    name: str
    mean: np.ndarray
    std: np.ndarray
    ends: tuple[np.ndarray, np.ndarray]
    total_std: np.ndarray | None
    samples: np.ndarray
    points: np.ndarray
    observed: np.ndarray
    truth: np.ndarray | None = None


def _belief(
    gp: Model,
    prediction: Prediction,
    paths: np.ndarray,
    shown: Slice,
    name: str,
    signal: int,
) -> _Belief:
    count = gp.values[0].size
    if (column := whole_number(signal, "signal", least=0)) >= count:
        raise ValueError(f"signal is {signal}; give a column of y, from 0 to {count - 1}")

    def pick(values: np.ndarray) -> np.ndarray:
        return values[..., column] if gp.values.ndim > 1 else values

    def drawn(values: np.ndarray) -> np.ndarray:
        return shown.whole(pick(values).T).T

    mean, std, total = drawn(prediction.mean), drawn(prediction.std), None
    ends = mean - 2 * std, mean + 2 * std
    if prediction.likelihood is not None:  # its noise depends on each exposure, and is skewed
        low, high = map(drawn, prediction.quantile(special.ndtr([-2, 2])))
        ends = low, high
    elif prediction.noise_variance is not None:
        total = drawn(prediction.total_std)
    sizes = getattr(gp, "exposure", 1.0)  # a count is drawn as the rate that the mean is of
    observed = (pick(gp.values) / np.where(sizes > 0, sizes, np.nan))[shown.chosen]
    seen = ~np.isnan(observed)
    return _Belief(name, mean, std, ends, total, drawn(paths), shown.points[seen], observed[seen])


def _maps(canvas: Canvas, belief: _Belief, heading: str) -> list[Panel]:
    """A panel for each quantity. The mean, the sample and the truth share a scale."""
    name, truth = belief.name, belief.truth
    are_few = len(belief.points) <= min(_MOST_MARKS, len(belief.mean) / 2)
    wide = [belief.samples, *[belief.observed] * are_few, *([] if truth is None else [truth])]
    wide = [values for values in wide if np.isfinite(values).any()]
    scale = colors.signal(belief.mean, *(np.array(colors.span(v, trim=0.005)) for v in wide))
    marks = partial(canvas.marks, belief.points, belief.observed, scale, f"observed {name}")
    on_mean, dots = marks(colored=True) if are_few else None, marks(colored=False)
    panels = [canvas.panel(heading, belief.mean, scale, "mean", on_mean)]
    stds = {"Standard deviation": belief.std}
    if isinstance(canvas, Plane) and belief.total_std is not None:
        stds = {"Latent std": belief.std, "Total std": belief.total_std}
    spread = colors.uncertainty(*stds.values())
    for text, values in stds.items():
        panels.append(canvas.panel(text, values, spread, "standard deviation", dots))
    if len(stds) > 1:
        noise = stds["Total std"] - belief.std
        panels.append(canvas.panel("Noise (total − latent)", noise, colors.uncertainty(noise)))
    panels.append(canvas.panel("A sample", belief.samples[0], scale, "sample"))
    if truth is not None:
        error = belief.mean - truth
        panels.append(canvas.panel("Truth", truth, scale, "truth"))
        panels.append(canvas.panel("Error (mean − truth)", error, colors.error(error), "error"))
    return panels


def _bands(line: Line, belief: _Belief) -> Panel:
    low, high = belief.ends
    traces = [line.band((low + high) / 2, (high - low) / 2, "signal ± 2σ", "rgba(33,102,172,0.24)")]
    if belief.total_std is not None:
        wide = line.band(belief.mean, 2 * belief.total_std, "with noise", "rgba(33,102,172,0.11)")
        traces.insert(0, wide)
    curves = [
        line.curve(v, "sample", color="rgba(33,102,172,0.5)", width=0.8) for v in belief.samples
    ]
    if belief.truth is not None:
        curves.append(line.curve(belief.truth, "truth", color=LINES[1], width=2, dash="dash"))
    curves.append(line.curve(belief.mean, "mean", color=LINES[0], width=2.6))
    traces += [curve | {"legendgroup": curve["name"]} for curve in curves]
    traces.append(_raised(belief, 6, line.where, line.scatter))
    view = line.view | {"yaxis": {"title": {"text": belief.name}}}
    return Panel("", traces, view, shape=line.shape)


def _raised(belief: _Belief, size: float, where: str, draw: Callable[..., Trace]) -> Trace:
    """Observations drawn at the height of their values, with the hover line `where`."""
    points = belief.points
    text = hover(where, f"{belief.name}: %{{{'xyz'[points.shape[1]]}:.5~g}}")
    marker = {
        "color": INK,
        "size": size * float(np.clip((200 / max(len(points), 1)) ** 0.3, 0.4, 1)),
    }
    style = {"name": "observations", "legendgroup": "observations", "marker": marker}
    return draw(np.column_stack([points, belief.observed]), hovertemplate=text, **style)


def _relief(plane: Plane, belief: _Belief, scale: Scale | None) -> Panel:
    text = hover("x: %{x:.5~g}, y: %{y:.5~g}", "mean: %{z:.5~g}")
    mean = {"type": "surface", "coloraxis": "coloraxis", "hovertemplate": text}
    sheet = {"type": "surface", "opacity": 0.2, "showscale": False, "hoverinfo": "skip"}
    sheet |= {"colorscale": [[0, "#66757f"], [1, "#66757f"]], "name": "± 2σ", "legendgroup": "σ"}
    traces = [plane.sheet(belief.mean) | mean]
    traces += [plane.sheet(end) | sheet for end in belief.ends]
    traces.append(_raised(belief, 2, "x: %{x:.5~g}<br>y: %{y:.5~g}", scatter))
    small = {"tickfont": {"size": 9}, "nticks": 4, "gridcolor": "#dde2e7", "showspikes": False}
    small |= {"zeroline": False, "showbackground": True, "backgroundcolor": "#f6f8f9"}
    names = {"xaxis": "x", "yaxis": "y", "zaxis": ""}
    scene: dict[str, Any] = {axis: small | {"title": {"text": t}} for axis, t in names.items()}
    sides = np.array([0.85, plane.shape]) / max(0.85, plane.shape)
    scene["aspectratio"] = {"x": sides[0], "y": sides[1], "z": 0.65}
    scene["camera"] = {"eye": {"x": -0.75, "y": -1.5, "z": 0.95}, "center": {"z": -0.12}}
    return Panel("Mean ± 2σ", traces, {"scene": scene | {"aspectmode": "manual"}}, scale)
