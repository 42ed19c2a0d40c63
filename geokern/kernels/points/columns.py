"""Reading columns of an array, a dict or a DataFrame."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import torch

from geokern.frames import is_pandas
from geokern.spaces.numbers import is_scalar


def row_labels(x: Any) -> Any:
    """The index of a Series or DataFrame, or of the first Series in a dict; otherwise None."""
    columns = x.values() if isinstance(x, Mapping) else [x]
    return next((column.index for column in columns if is_pandas(column)), None)


def row_count(x: Any) -> int:
    """The number of points in `x`, whatever they are."""
    if isinstance(x, Mapping):
        return next((len(column) for column in x.values() if not is_scalar(column)), min(len(x), 1))
    return 1 if is_scalar(x) else len(x)


def select(x: Any, columns: list) -> Any:
    """One column of `x` as it is, so that labels survive, or several side by side."""
    if isinstance(x, list | tuple):
        x = np.array(x, dtype=object)
    picked = [_column(x, column) for column in columns]
    if len(picked) == 1:
        return picked[0]
    if len(lengths := {row_count(column) for column in picked}) > 1:
        raise ValueError(f"the columns {columns} of x differ in length: {sorted(lengths)}")
    if all(isinstance(column, torch.Tensor) for column in picked):
        return torch.column_stack(picked)
    return np.column_stack(picked)


def _of_table(x: Any, name: Any) -> Any:
    """A named column. In a dict, a scalar is repeated and Series go by the first one's index."""
    column = x[name]
    if is_scalar(column):
        return [column[()] if isinstance(column, np.ndarray) else column] * row_count(x)
    if not is_pandas(column) or column.index.equals(rows := row_labels(x)):
        return column
    if not column.index.is_unique or len(column) != len(rows) or not rows.isin(column.index).all():
        raise ValueError(
            f"the column {name!r} of x has another index than the first; give a DataFrame"
        )
    return column.loc[rows]


def _column(x: Any, column: Any) -> Any:
    names = list(x.keys()) if hasattr(x, "keys") and getattr(x, "ndim", 2) == 2 else None
    if names is not None:
        if column in names:
            return _of_table(x, column)
        if isinstance(column, Integral) and -len(names) <= int(column) < len(names):
            return _of_table(x, names[int(column)])
        raise ValueError(f"x has no column {column!r}; it has {names}")
    if not isinstance(column, Integral):
        raise ValueError(
            f"the kernel reads the column {column!r}, but x is a {type(x).__name__} without column "
            "names; pass a dict or DataFrame, or number the columns in .on()"
        )
    table = (x if isinstance(x, torch.Tensor) else np.asarray(x)).reshape(
        row_count(x), *(np.shape(x)[1:2] or (1,))
    )
    if not -table.shape[1] <= int(column) < table.shape[1]:
        raise ValueError(f"x has no column {column}; its shape is {tuple(np.shape(x))}")
    values = table[:, int(column)]
    return values.tolist() if values.dtype == object else values
