"""Pictures of given values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from geokern import memory
from geokern.frames import is_pandas
from geokern.plot import colors as scales
from geokern.plot.canvases.base import Canvas, is_empty
from geokern.plot.canvases.choose import canvas_for
from geokern.plot.colors import Scale
from geokern.plot.figure import Figure, label, plain
from geokern.plot.panels import Trace, arrange, compose
from geokern.spaces import Space
from geokern.spaces.numbers import plain_array, real_array

_MOST_COLUMNS = 16
_MOST_CLASSES = 48


def field(
    space: Space,
    values: Any,
    *,
    name: str | None = None,
    title: str | None = None,
    colors: Any = None,
    limits: tuple[float, float] | None = None,
    classes: bool = False,
    dim: int | None = None,
    x: Any = None,
    bounds: Any = None,
    surface: Any = None,
    through: Any = None,
) -> Figure:
    """Draw values on a space.

    Args:
        space: Any space, but Euclidean space only in 1D or 2D.
        values: An array in the order of the vertices or nodes, or a dict or Series keyed by them.
            Missing values are grey. Several columns give a panel each, on one scale. On Euclidean
            space, a function of the coordinates or the values at `x`.
        name: What the values are, for the heading and for hovering.
        title: The figure's title.
        colors: A plotly colour scale. By default, values on both sides of zero get a diverging
            one, and others a sequential one.
        limits: The values at the two ends of the scale.
        classes: Treat numbers as names of classes, as text and booleans are.
        dim: Lay a graph out in 2 or 3 dimensions. By default its positions are used.
        x: The points of Euclidean space that `values` belong to.
        bounds: The part of Euclidean space to draw.
        surface: Other positions of the same vertices to draw on, such as an inflated cortex: a
            mesh, its file, or an array `(n, 3)`.
        through: The position at which a solid is sliced; by default its centre.
    """
    canvas = canvas_for(space, dim, bounds, x, surface=surface, through=through)
    table, scale = _table(canvas, values, classes, colors, limits)
    if table.shape[1] > _MOST_COLUMNS:
        raise ValueError(
            f"values has {table.shape[1]} columns; give at most {_MOST_COLUMNS}, or use animate"
        )
    name = getattr(values, "name", None) if name is None and isinstance(values, pd.Series) else name
    word = "value" if name is None else plain(name)
    headings = [plain(column) for column in getattr(values, "columns", [])]
    if not headings:
        several = [f"{word} {index}" for index in range(table.shape[1])]
        headings = several if table.shape[1] > 1 else ["" if name is None else word]
    panels = zip(headings, table.T, strict=True)
    return arrange([canvas.panel(text, column, scale, word) for text, column in panels], title)


def animate(
    space: Space,
    values: Any,
    times: Any = None,
    *,
    name: str | None = None,
    title: str | None = None,
    colors: Any = None,
    limits: tuple[float, float] | None = None,
    classes: bool = False,
    dim: int | None = None,
    x: Any = None,
    bounds: Any = None,
    surface: Any = None,
    through: Any = None,
) -> Figure:
    """Draw a field that changes in time, with a slider, a play button and one colour scale.

    `values` has a row for each vertex or node and a column for each of `times`, which are by
    default a DataFrame's columns or 0, 1, 2, ... The other arguments are those of `field`.
    """
    canvas = canvas_for(space, dim, bounds, x, surface=surface, through=through)
    table, scale = _table(canvas, values, classes, colors, limits)
    times = list(getattr(values, "columns", range(table.shape[1])) if times is None else times)
    if len(times) != table.shape[1]:
        raise ValueError(
            f"times has {len(times)} entries and values has {table.shape[1]} columns; give a "
            "column for each time"
        )
    memory.require(80 * table.size, f"an animation of {len(times):,} times", "give fewer")
    word = "value" if name is None else plain(name)
    frames = [canvas.draw(column, scale, word) for column in table.T]
    layers = [layer for layer in zip(*frames, strict=True) if not all(map(is_empty, layer))]
    first = canvas.framed("" if name is None else word, [layer[0] for layer in layers], scale)
    data, layout = compose([first], title)
    changes = {index: found for index, layer in enumerate(layers) if (found := _changes(layer))}
    steps = [
        {"name": str(step), "traces": list(changes), "data": [c[step] for c in changes.values()]}
        for step in range(len(times))
    ]
    layout["margin"]["b"] += 80
    layout["template"]["layout"]["height"] += 80
    return Figure(data=data, layout=layout | _controls(times, first.has_ticks), frames=steps)


def _table(
    canvas: Canvas, values: Any, classes: bool, colors: Any, limits: Any
) -> tuple[np.ndarray, Scale]:
    """Users' values as numbers `(n, m)`, and their scale."""
    values, names = (values, None) if callable(values) else _encode(values, classes)
    table = canvas.align(values)
    if table.ndim > 2 or not np.isfinite(table).any():
        raise ValueError(
            f"values has shape {table.shape} and {np.isfinite(table).sum()} numbers; give a value, "
            "or a row of values, for at least one point"
        )
    scale = scales.signal(table) if names is None else scales.categories(names)
    if colors is not None:
        scale = replace(scale, colors=colors)
    if limits is not None:
        ends = real_array(limits, "limits")
        if ends.shape != (2,) or ends[0] >= ends[1]:
            raise ValueError(f"limits is {limits!r}; give (low, high) with low < high")
        scale = replace(scale, low=float(ends[0]), high=float(ends[1]))
    return table.reshape(len(table), -1), scale


def _encode(values: Any, classes: bool) -> tuple[Any, list | None]:
    """Classes as their positions in a sorted list, keyed as they were; numbers as they are."""
    keyed = isinstance(values, Mapping)
    array = plain_array(list(values.values()) if keyed else values, "values")
    kind = pd.api.types.infer_dtype(array.ravel(), skipna=True)
    if not classes and kind not in ("string", "boolean"):
        return values, None
    codes, names = pd.factorize(array.ravel(), sort=True)
    if not 0 < len(names) <= _MOST_CLASSES:
        raise ValueError(
            f"values has {len(names):,} classes; give 1 to {_MOST_CLASSES} of them, or numbers"
        )
    numbers = np.where(codes < 0, np.nan, codes).reshape(array.shape)
    keys = list(values) if keyed else values.index if is_pandas(values) else None
    return numbers if keys is None else pd.DataFrame(numbers, index=keys), names.tolist()


def _changes(layer: tuple[Trace, ...]) -> list[Trace]:
    """What each frame must say about one trace: nothing of what stays the same."""

    def same(first: Any, second: Any) -> bool:
        if isinstance(first, dict):
            return first is second or all(same(first[key], second[key]) for key in first)
        return first is second or np.array_equal(first, second)

    moving = [key for key in layer[0] if not all(same(layer[0][key], t[key]) for t in layer)]
    return [{key: trace[key] for key in ["type", *moving]} for trace in layer] if moving else []


def _controls(times: list, below_ticks: bool) -> dict[str, Any]:
    def run(duration: int) -> dict[str, Any]:
        frame = {"duration": duration, "redraw": True}
        return {"mode": "immediate", "frame": frame, "transition": {"duration": 0}}

    labels = [plain(label(time)) for time in times]
    steps = [
        {"label": text, "method": "animate", "args": [[str(step)], run(0)]}
        for step, text in enumerate(labels)
    ]
    buttons = [
        {"label": "Play", "method": "animate", "args": [None, run(150) | {"fromcurrent": True}]},
        {"label": "Pause", "method": "animate", "args": [[None], run(0)]},
    ]
    place = {"y": 0, "yanchor": "top", "x": 0.16}
    drop = 36 * below_ticks
    slider = {"steps": steps, "len": 0.84, "currentvalue": {"prefix": "time: "}, "pad": {"t": drop}}
    menu = {"type": "buttons", "buttons": buttons, "direction": "left", "showactive": False}
    menu |= {"xanchor": "right", "pad": {"t": drop + 18, "r": 16}}
    return {"sliders": [place | slider], "updatemenus": [place | menu]}
