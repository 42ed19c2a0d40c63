"""Pairing users' values with their points. Labels are honoured, or the ambiguity is refused."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from geokern.frames import is_pandas
from geokern.kernels.points.columns import row_count, row_labels
from geokern.spaces import DiscreteSpace, Edges
from geokern.spaces.numbers import plain_array


def is_default(index: Any) -> bool:
    """Whether a pandas index only counts the rows."""
    return getattr(index, "start", None) == 0 and index.step == 1


def in_order_of(x: Any, data: Any, name: str = "y", rows: Any = None) -> Any:
    """`data` with a row for each point of `x`.

    A dict goes by the points' own labels. A Series or DataFrame goes by the index that it shares
    with `x`, or by the points' labels if its index holds those. `rows` stands in for the index of
    an `x` that has none.
    """
    if isinstance(data, Mapping):
        labels = _point_labels(x)
        if labels is None:
            raise ValueError(f"{name} is a dict, but x has several columns; give an array")
        for missing in (label for label in labels if label not in data):
            raise ValueError(f"{name} has no value for {missing!r}; give one for each point of x")
        return [data[label] for label in labels]
    if not is_pandas(data):
        return data
    index, own = data.index, row_labels(x)
    if index.equals(rows if own is None else own):
        return data
    is_plain = is_default(index) and len(index) == row_count(x)
    by_point = None if is_plain else _places(index, _point_labels(x))
    if own is None and (by_point is not None or rows is None):
        return _beside_array(x, data, name, by_point)
    by_row = _places(index, rows if own is None else own)
    if is_default(index) and is_default(own) and by_point is None:
        by_row = None  # rows that are only counted, and differ in number, are not the same rows
    if by_point is not None and index.name is not None and index.name == getattr(x, "name", None):
        by_row = None
    found = [places for places in (by_row, by_point) if places is not None]
    if not found:
        raise ValueError(
            f"{name}'s index holds neither the index of the rows nor the points of x, so it is "
            f"unclear which value belongs to which; pass {name}.to_numpy() to go by position"
        )
    if not np.array_equal(found[0], found[-1]):
        raise ValueError(
            f"{name}'s index holds both the index of x and its points, so it is unclear which "
            f"value belongs to which; pass {name}.loc[x.index] or {name}.loc[x] as an array"
        )
    return data.iloc[found[0]]


def _beside_array(x: Any, data: Any, name: str, by_point: np.ndarray | None) -> Any:
    is_numeric = data.index.dtype.kind in "iuf"
    if by_point is None:
        labels = [] if is_numeric else _point_labels(x) or []
        if data.index.isin(labels).any() and data.index.tolist() != labels:
            raise ValueError(
                f"{name}'s index holds some points of x, but not each of them once; give a value "
                f"for each, or pass {name}.to_numpy() to go by position"
            )
        return data
    if is_numeric and len(data) == len(by_point) and (by_point != np.arange(len(data))).any():
        raise ValueError(
            f"{name}'s index holds the points of x in another order, so it is unclear which value "
            f"belongs to which; pass {name}.loc[x] to go by label, or .to_numpy() to go by position"
        )
    return data.iloc[by_point]


def _point_labels(x: Any) -> list | None:
    """The points themselves, if each is one label or number."""
    if isinstance(x, list) and not any(isinstance(item, list | np.ndarray) for item in x[:1]):
        return x
    if isinstance(x, Mapping):
        return _point_labels(*x.values()) if len(x) == 1 else None
    array = plain_array(x, "x")
    return array.ravel().tolist() if array.shape[1:] in ((), (1,)) else None


def _places(index: Any, labels: Any) -> np.ndarray | None:
    """Where each label is in a pandas index, if each is there once."""
    if labels is None or not index.is_unique:
        return None
    places = index.get_indexer(labels)
    return None if (places < 0).any() else places


def table_in_order_of(x: Any, table: Any, name: str, rows: Any = None) -> Any:
    """`in_order_of` for a table, which may be a dict of columns."""
    if not isinstance(table, Mapping):
        return in_order_of(x, table, name, rows)
    rows = row_labels(table) if rows is None else rows
    return {key: in_order_of(x, column, f"{name}[{key!r}]", rows) for key, column in table.items()}


def at_vertices(space: DiscreteSpace, data: Any, vertices: np.ndarray, name: str) -> Any:
    """The rows for some `vertices` of `data`, which has a row for each or is keyed by label."""
    if np.ndim(data) == 0 and not isinstance(data, Mapping):
        return data
    places = vertex_places(space, data, name)[vertices]
    for vertex in vertices[places < 0][:1]:
        label = space.as_given(space.vertex_points(np.array([vertex]))).tolist()[0][0]
        raise ValueError(f"{name} has no row for {label!r}; give one for each vertex or node")
    return take_rows(list(data.values()) if isinstance(data, Mapping) else data, places)


def in_own_direction(space: Any, data: Any, signed: bool) -> Any:
    """On `Edges`, numbers that are keyed by pairs in either direction as a whole-space array."""
    if isinstance(space, Edges) and _is_keyed(data, len(space)):
        return space.flows(data, signed)
    return data


def _is_keyed(data: Any, count: int) -> bool:
    if is_pandas(data):
        return not (is_default(data.index) and len(data) == count)
    return isinstance(data, Mapping)


def table_at_vertices(space: DiscreteSpace, table: Any, vertices: np.ndarray, name: str) -> Any:
    """`at_vertices` for a table, which may be a dict of columns."""
    if not isinstance(table, Mapping):
        return at_vertices(space, table, vertices, name)
    return {
        key: at_vertices(space, own, vertices, f"{name}[{key!r}]") for key, own in table.items()
    }


def vertex_places(space: DiscreteSpace, data: Any, name: str) -> np.ndarray:
    """For each vertex its row of `data`, or −1."""
    if _is_keyed(data, len(space)):
        labels = list(data) if isinstance(data, Mapping) else data.index.tolist()
        if len(set(labels)) < len(labels):
            raise ValueError(f"{name} has a label twice; give each vertex or node one row")
        places = space.align(dict(zip(labels, range(len(labels)), strict=True)))
        return np.nan_to_num(places, nan=-1).astype(np.int64)
    if row_count(data) != len(space):
        raise ValueError(
            f"{name} has {row_count(data):,} rows and the space has {len(space):,} vertices or "
            "nodes; give a row for each, or give the points x too"
        )
    return np.arange(len(space))


def take_rows(data: Any, rows: np.ndarray) -> Any:
    """Some rows of an array, list, Series, DataFrame or dict of columns."""
    if isinstance(data, Mapping):
        return {key: take_rows(own, rows) if np.ndim(own) else own for key, own in data.items()}
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    return data.iloc[rows] if is_pandas(data) else plain_array(data, "x")[rows]


def column_names(x: Any) -> list | None:
    """Those of a DataFrame or dict."""
    return list(x.keys()) if hasattr(x, "keys") and getattr(x, "ndim", 2) == 2 else None


def in_column_order(x: Any, names: list | None) -> Any:
    """`x` with its named columns in the order of the `names` that a model was fitted with."""
    own = column_names(x)
    if own is None or names is None or own == names or not set(own) & set(names):
        return x
    if not set(names) <= set(own):
        if own == names[: len(own)]:
            return x
        raise ValueError(
            f"x has the columns {own}, and the model was fitted with {names} and reads them by "
            "position; give those columns, or an array"
        )
    return {name: x[name] for name in names} if isinstance(x, Mapping) else x[names]
