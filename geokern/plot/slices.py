"""The part of a fitted model that one picture shows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from geokern.inference.data.alignment import table_at_vertices
from geokern.kernels import Kernel, Leaf
from geokern.kernels.algebra import Composite, View
from geokern.kernels.points.columns import row_count
from geokern.kernels.points.tensors import to_numpy
from geokern.models.base import Model
from geokern.plot.canvases.base import Canvas
from geokern.plot.canvases.choose import canvas_for, space_of
from geokern.spaces import DiscreteSpace, Space, Time


class Part(NamedTuple):
    """An elementary kernel, its place in located points, and the users' columns that it reads."""

    leaf: Leaf
    where: slice
    columns: tuple


@dataclass(frozen=True)
class Slice:
    """One space of a model, with any other inputs held fixed.

    Attributes:
        x: What to ask the model for.
        chosen: Which observations lie in the slice.
        points: Where they are, as located points of `space`.
        fixed: The value of each other input.
    """

    space: Space
    canvas: Canvas
    x: Any
    chosen: np.ndarray
    points: np.ndarray
    fixed: dict[Any, Any]

    def covariates(self, table: Any) -> Any:
        """Users' covariates as the model takes them at `x`; a function is called on the points."""
        if callable(table):
            if self.canvas.x is None:
                raise ValueError(
                    f"covariates is a function; give a row for each point of {self.space!r}"
                )
            return self.canvas.evaluate(table)
        if table is None or not isinstance(self.space, DiscreteSpace):
            return table
        if self.canvas.x is not None and row_count(table) == len(self.space):
            raise ValueError(
                f"covariates has a row for each node, but {self.space!r} is drawn between them "
                "too; give a function of the points, or single values"
            )
        if self.canvas.x is not None or not self.fixed:
            return table
        vertices = self.space.vertex_numbers(next(iter(self.x.values())))
        return table_at_vertices(self.space, table, vertices, "covariates")

    def whole(self, values: np.ndarray) -> np.ndarray:
        """Values at `x`, with the row for each point that the canvas takes."""
        return self.canvas.visible(values) if self.x is None else self.canvas.from_table(values)


def parts_of(kernel: Kernel) -> list[Part]:
    """The parts that read points. Their `columns` are empty if they read all."""
    placed = zip(kernel.placed(), _columns(kernel), strict=True)
    return [Part(leaf, where, tuple(read)) for (leaf, where), read in placed if leaf.width]


def points_of(space: Space, canvas: Canvas) -> Any:
    """The points that a canvas draws, as kernels and models take them."""
    return space.as_given(canvas.x) if space.has_coordinates else canvas.x


def has_coordinates(leaf: Leaf) -> bool:
    return leaf.space is not None and leaf.space.has_coordinates


def _columns(kernel: Kernel, read: Sequence[Any] = ()) -> Iterator[Sequence[Any]]:
    if isinstance(kernel, View) and kernel.columns is not None:
        read = [read[c] if read and not isinstance(c, str) else c for c in kernel.columns]
    if isinstance(kernel, Composite):
        for part in kernel.parts:
            yield from _columns(part, read)
    else:
        yield read


def slice_of(gp: Model, at: Any, **look: Any) -> Slice:
    """The model's one space; or its first that `at` leaves free, a discrete one if there is any.

    `look` is passed on to `canvas_for`.
    """
    located, parts = to_numpy(gp.points), parts_of(gp.kernel)
    if at is not None and (not isinstance(at, Mapping) or gp.kernel.space is not None):
        raise ValueError(
            f"at is {at!r}; give a dict such as {{'hour': 8}} for a kernel on several columns, "
            "and leave it out otherwise"
        )
    if gp.kernel.space is not None or not all(part.columns for part in parts):
        space = space_of(gp.kernel)
        points = located[:, : space.width]
        canvas = canvas_for(space, around=points, **look)
        return Slice(
            space, canvas, points_of(space, canvas), np.ones(len(points), bool), points, {}
        )
    drawn = _drawn_part(parts, at or {})
    others = [part for part in parts if part.columns != drawn.columns]
    fixed = _busiest(others, located, at or {}) | dict(at or {})
    if overlap := [column for column in drawn.columns if column in fixed]:
        raise ValueError(f"the column {overlap[0]!r} is both drawn and held fixed; use plot.field")
    space = space_of(drawn.leaf)
    canvas = canvas_for(space, around=located[:, drawn.where], **look)
    x = canvas.table(drawn.columns)
    if space.has_coordinates:
        x = {column: space.as_given(values) for column, values in x.items()}
    x |= {column: [value] * len(x[drawn.columns[0]]) for column, value in fixed.items()}
    first = to_numpy(gp.kernel.locate({column: values[:1] for column, values in x.items()}))
    same = [_is_at(part, located, first) for part in others]
    chosen = np.all([np.ones(len(located), bool), *same], axis=0)
    return Slice(space, canvas, x, chosen, located[chosen, drawn.where], fixed)


def _is_at(part: Part, located: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Which located points are at `place`. Weights within a cell round differently each time."""
    rounding = 1e-8 * isinstance(part.leaf.space, DiscreteSpace)
    return (abs(located[:, part.where] - place[:, part.where]) <= rounding).all(axis=1)


def _drawn_part(parts: list[Part], at: Mapping) -> Part:
    read = list(dict.fromkeys(column for part in parts for column in part.columns))
    free = [
        part for part in parts if part.leaf.space is not None and not set(part.columns) & set(at)
    ]
    if not free or not set(at) <= set(read):
        raise ValueError(f"at is {at!r}; give some of the columns {read}, and leave a space free")
    return min(free, key=lambda part: has_coordinates(part.leaf))


def _busiest(parts: list[Part], located: np.ndarray, at: Mapping) -> dict[Any, Any]:
    """For the columns that `at` lacks, the most observed values; of equals, the latest."""
    places: dict[Any, int] = {}
    for leaf, where, columns in parts:
        lacking = [column for column in columns if column not in at]
        # Labels are located as themselves only if they are numbers.
        are_numbers = leaf.space is None and (abs(located[:, where]) < 2**53).all()
        if lacking and not ((has_coordinates(leaf) or are_numbers) and len(columns) == leaf.width):
            wanted = "label" if leaf.space is None else f"point of {leaf.space!r}"
            raise ValueError(f"at lacks {lacking}; give the {wanted} to draw for")
        places |= {column: where.start + columns.index(column) for column in lacking}
    if not places:
        return {}
    rows, counts = np.unique(located.take(list(places.values()), 1), axis=0, return_counts=True)
    spaces: dict = {column: part.leaf.space for part in parts for column in part.columns}
    return {
        column: spaces[column].timestamps(value)[0] if isinstance(spaces[column], Time) else value
        for column, value in zip(places, rows[counts == counts.max()][-1].tolist(), strict=True)
    }
