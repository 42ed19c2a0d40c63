"""From the arguments of `fit` and `predict` to located points and rows of the design matrix."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from geokern.frames import is_pandas
from geokern.inference.data import alignment
from geokern.inference.data.observations import Observations, PerRow, checked_values
from geokern.inference.fixed_effects import FixedEffects
from geokern.inference.likelihoods import Likelihood
from geokern.kernels import Kernel
from geokern.kernels.points.columns import row_count, row_labels
from geokern.kernels.points.tensors import to_numpy
from geokern.models.wide import cells_for
from geokern.spaces import DiscreteSpace, Space
from geokern.spaces.numbers import plain_array, real_array, refuse


def observe(
    kernel: Kernel,
    x: Any,
    y: Any,
    covariates: Any,
    constant: bool,
    encode: Callable[[Any, int], np.ndarray] | None = None,
    family: Likelihood | None = None,
) -> tuple[Observations, PerRow]:
    """Check the arguments of `fit`. `encode` turns so many labels into numbers.

    `family` is the likelihood, unless the values are the signal plus noise.

    Without `y`, `x` holds a value for each vertex or node, and NaN where there is none; or it is a
    table with a row for each time and a column for each sensor.
    """
    if y is None and is_pandas(x):
        x, y = cells_for(kernel, x)
    if (is_whole := y is None) and encode is None:
        x = alignment.in_own_direction(kernel.space, x, signed=True)
    points, table, per_row = _rows(kernel, x, y, covariates)
    _check_vectors(vectors := kernel.vectors(points), family, table)
    y = per_row(x if is_whole else y, "y")
    y = y if encode is None else encode(y, len(points))
    values = checked_values(y, len(points), missing=is_whole)
    if vectors:
        rows_of_space, numbers = vectors[0].observed(vectors[1], values)
        points, values = kernel.repeated(points, vectors[0], rows_of_space), numbers.ravel()
        per_row = partial(_for_each_number, per_row, numbers.shape)
    effects, design = _design(kernel.level(points), table, constant)
    _require_estimable(effects, design, values)
    names = alignment.column_names(x) if kernel.reads_by_position and not is_whole else None
    everywhere = _everywhere(kernel, effects, covariates, points, design)
    return Observations(points, values, effects, design, names, everywhere), per_row


def _rows(kernel: Kernel, x: Any, y: Any, covariates: Any) -> tuple[Tensor, Any, PerRow]:
    """The located points, their covariates, and what puts further data in their order."""
    if y is None:
        space, vertices = _observed_vertices(kernel, x)

        def per_row(data: Any, name: str) -> Any:
            data = data if data is x else alignment.in_own_direction(space, data, signed=False)
            return alignment.at_vertices(space, data, vertices, name)

        table = alignment.table_at_vertices(space, covariates, vertices, "covariates")
        return kernel.at_vertices(vertices), table, per_row
    points, rows = kernel.locate(x).detach(), None
    if row_labels(x) is None and is_pandas(y) and alignment.in_order_of(x, y) is y:
        rows = y.index
    table = alignment.table_in_order_of(x, covariates, "covariates", rows)
    return points, table, partial(alignment.in_order_of, x, rows=rows)


def _check_vectors(
    vectors: tuple[Space, np.ndarray] | None, family: Likelihood | None, table: Any
) -> None:
    """If the values are vectors, refuse what needs one number at each point."""
    if vectors and family is not None:
        raise ValueError(
            f"the {family.name} likelihood takes one number at each point, and the values on "
            f"{vectors[0]!r} are vectors; use gk.ExactGP, or give x=tangents.along(x, directions)"
        )
    if vectors and table is not None:
        raise ValueError("covariates add one number to each point, and these values are vectors")


def _design(level: np.ndarray, table: Any, constant: bool) -> tuple[FixedEffects, np.ndarray]:
    """The fixed effects and their matrix. The constant adds only to the rows that are `level`."""
    if constant and not level.all() and (table is not None or not level.any()):
        raise ValueError(
            "a constant mean needs observed values of the potential beside the flows, and no "
            "covariates; give mean='zero'"
        )
    effects = FixedEffects.of(table, len(level), constant)
    design = effects.matrix(table, len(level))
    design[:, : int(constant)] *= level[:, None]
    return effects, design


def _require_estimable(effects: FixedEffects, design: np.ndarray, values: np.ndarray) -> None:
    """Each signal's own rows must determine its coefficients."""
    for seen in np.unique(~np.isnan(values), axis=1).T if values.ndim > 1 else [slice(None)]:
        if not len(design[seen]):
            raise ValueError("a column of the values is NaN everywhere; leave that signal out")
        effects.require_full_rank(design[seen])


def _for_each_number(per_row: PerRow, shape: tuple[int, ...], data: Any, name: str) -> Any:
    """What is given for each vector, such as its noise, holds for each of its numbers."""
    own = per_row(data, name)
    return np.repeat(plain_array(own, name), shape[1]) if np.shape(own) == shape[:1] else own


def _observed_vertices(kernel: Kernel, values: Any) -> tuple[DiscreteSpace, np.ndarray]:
    space = kernel.space
    if not isinstance(space, DiscreteSpace):
        raise ValueError("y is None; give the points x and their values y: fit(x, y)")
    places = alignment.vertex_places(space, values, "values")
    rows = plain_array(list(values.values()) if isinstance(values, Mapping) else values, "values")
    if rows.dtype == object:
        import pandas as pd

        missing = pd.isna(rows)
    else:
        missing = rows != rows
    is_seen = ~missing.reshape(len(rows), -1).all(axis=1)
    vertices = np.flatnonzero(np.append(is_seen, False)[places] & (space.point_of_vertex >= 0))
    if not len(vertices):
        raise ValueError("values is NaN at every vertex or node; give at least one observation")
    return space, vertices


def _is_per_vertex(kernel: Kernel, table: Any) -> bool:
    return isinstance(kernel.space, DiscreteSpace) and row_count(table) == len(kernel.space)


def _everywhere(
    kernel: Kernel, effects: FixedEffects, table: Any, points: Tensor, design: np.ndarray
) -> np.ndarray | None:
    """The design at each row of the Laplacian, if the observations or the `table` give all."""
    if not effects.levels or not isinstance(space := kernel.space, DiscreteSpace):
        return None
    reader, whole = space.interpolation(to_numpy(points[:, : space.width])), None
    if (np.diff(reader.indptr) == 1).all() and len(np.unique(reader.indices)) == space.mode_count:
        whole = np.empty((space.mode_count, design.shape[1]))
        whole[reader.indices] = design
    elif _is_per_vertex(kernel, table):
        try:
            own = alignment.table_at_vertices(space, table, space.first_vertex, "covariates")
            whole = effects.matrix(own, space.mode_count)
        except ValueError:  # the rows are not the vertices, or have categories that were not seen
            return None
    return whole if whole is not None and np.allclose(reader @ whole, design) else None


@dataclass(frozen=True, eq=False)
class Targets:
    """Where a model is asked.

    Attributes:
        inputs: The located points that lie in the space, followed by their rows of the design.
        kept: Which of the points that were asked for those are.
        per_row: Puts further data in the order of all that were asked for.
        shape: That of one value. For vectors, `inputs` has a row for each component.
    """

    inputs: Tensor
    kept: np.ndarray
    per_row: PerRow
    shape: tuple[int, ...] = ()

    def spread(self, values: Tensor) -> Tensor:
        """A row for each point that was asked for, with NaN outside the space; components last."""
        if self.shape:
            values = values.unflatten(0, (int(self.kept.sum()), *self.shape)).movedim(1, -1)
        if self.kept.all():
            return values
        whole = values.new_full((len(self.kept), *values.shape[1:]), torch.nan)
        whole[self.kept] = values
        return whole


def targets(
    kernel: Kernel, data: Observations, x: Any, covariates: Any, needs_design: bool = True
) -> Targets:
    """Check the arguments of `predict`. Without `x`, it is asked at every vertex or node."""
    per_row: PerRow
    if x is None:
        space = kernel.whole_space()
        kept, points = space.point_of_vertex >= 0, kernel.everywhere()
        table = alignment.table_at_vertices(space, covariates, np.flatnonzero(kept), "covariates")
        per_row = partial(_for_all_vertices, space)
    else:
        x = alignment.in_column_order(x, data.columns)
        kept, per_row = ~kernel.outside(x), partial(alignment.in_order_of, x)
        kept |= not kept.any()  # so that positions in other units get the space's refusal
        points = kernel.locate(x if kept.all() else alignment.take_rows(x, np.flatnonzero(kept)))
        kept = np.ones(len(points), bool) if kept.all() else kept
        table = alignment.table_in_order_of(x, covariates, "covariates")
        if table is not None and not kept.all():
            table = alignment.take_rows(table, np.flatnonzero(kept))
    points, shape = kernel.by_component(points)
    if not needs_design:
        design = np.zeros((len(points), data.design.shape[1]))
    elif table is None and data.everywhere is not None:
        space = kernel.whole_space()
        design = space.interpolation(to_numpy(points[:, : space.width])) @ data.everywhere
    else:
        design = data.effects.matrix(table, len(points))
    design[:, : int(data.effects.constant)] *= kernel.level(points)[:, None]
    inputs = torch.cat([points.detach(), points.new_tensor(design)], dim=1)
    return Targets(inputs, kept, per_row, shape)


def _for_all_vertices(space: DiscreteSpace, data: Any, name: str) -> Any:
    """A vertex that is not part of the space needs no value, and gets 1."""
    if np.ndim(data) == 0 and not isinstance(data, Mapping):
        return data
    used, whole = np.flatnonzero(space.point_of_vertex >= 0), np.ones(len(space))
    whole[used] = plain_array(alignment.at_vertices(space, data, used, name), name)
    return whole


def checked_sizes(per_row: PerRow, given: Any, name: str | None, count: int) -> np.ndarray:
    """The exposure or the trials of each of `count` points; by default 1."""
    if given is None or name is None:
        return np.ones(count)
    sizes = real_array(per_row(given, name), name)
    refuse(sizes < 0, sizes, name, "it cannot be negative")
    if sizes.shape not in ((), (count,)):
        raise ValueError(
            f"{name} has shape {sizes.shape}; give one number, or one for each of {count} points"
        )
    return np.broadcast_to(sizes, count).copy()
