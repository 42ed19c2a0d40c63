"""Users' lists, tables and tensors as checked NumPy arrays."""

from collections.abc import Callable, Iterable, Mapping, Sized
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from geokern.frames import is_pandas


def real_array(x: Any, name: str, missing: bool = False) -> np.ndarray:
    """`x` as a float64 array, which may share its memory. NaN passes only if `missing` is set.

    >>> real_array([[1, 2], [3, float("inf")]], "points")
    Traceback (most recent call last):
    ValueError: points[1, 1] is inf; give finite numbers, or leave that row out
    """
    array = _numeric(x, name).astype(np.float64, copy=False)
    bad = np.isinf(array) if missing else ~np.isfinite(array)
    refuse(bad, array, name, "give finite numbers, or leave that row out")
    return array


def positive_array(x: Any, name: str) -> np.ndarray:
    """`x` as a float64 array whose entries are all finite and above zero."""
    array = _numeric(x, name).astype(np.float64, copy=False)
    refuse(~(np.isfinite(array) & (array > 0)), array, name, "it must be positive and finite")
    return array


def positive_number(x: Any, name: str) -> float:
    """`x` as one finite float above zero."""
    return _single(positive_array(x, name), name).item()


def distance_limit(distance: Any) -> float | None:
    """Users' `max_distance`, which may be 0, infinite or None."""
    if distance is None:
        return None
    array = plain_array(distance, "max_distance")
    if array.ndim or array.dtype.kind not in "iuf" or not array >= 0:
        raise ValueError(f"max_distance is {distance!r}; give a length of 0 or more, or None")
    return float(array)


def whole_number(x: Any, name: str, least: int = 1) -> int:
    """`x` as one int of at least `least`. A whole float passes, and a bool does not."""
    array = _single(_numeric(x, name), name)
    bad = ~whole(array, name) | (array < least) | (array.dtype == bool)
    refuse(bad, array, name, f"give a whole number of at least {least}")
    return int(array)


def vertex_numbers(x: Any, count: int) -> np.ndarray:
    """Vertex numbers shaped `()`, `(n,)` or `(n, 1)` as `(n,)` int64, each below `count`."""
    array = _numeric(x, "x")
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"x has shape {array.shape}; give vertex numbers shaped (n,) or (n, 1)")
    return indices(array.reshape(-1), count, "x")


def indices(x: Any, count: int, name: str, noun: str = "vertex") -> np.ndarray:
    """An array of any shape of whole numbers from 0 to `count - 1`, as int64."""
    array = _numeric(x, name)
    if array.dtype == bool and array.size:
        raise ValueError(f"{name} is a boolean mask; give {noun} numbers: np.flatnonzero({name})")
    refuse(~whole(array, name), array, name, f"a {noun} number must be a whole number")
    remedy = f"that {noun} is out of range, as they are numbered 0 to {count - 1}"
    remedy = remedy if count else f"there is no {noun}"
    refuse((array < 0) | (array >= count), array, name, remedy)
    return array.astype(np.int64)


def whole(array: np.ndarray, name: str) -> np.ndarray:
    """Which entries are whole numbers. Floats so large that they may be rounded are refused."""
    if array.dtype.kind != "f":
        return np.ones(array.shape, dtype=bool)
    finite = np.isfinite(array)
    rounded = finite & (np.abs(array) >= 2.0 ** (np.finfo(array.dtype).nmant + 1))
    refuse(rounded, array, name, f"{array.dtype} rounds numbers this large, so give integers")
    return finite & (array == np.floor(array))


def align(values: Any, count: int, find: Callable[[list], np.ndarray]) -> np.ndarray:
    """A float array with a row per vertex, from an array in order or values keyed by label.

    Vertices that a dict, Series or DataFrame leaves out are NaN. `find` numbers labels.
    """
    keyed = labelled(values)
    if keyed is None:
        array = real_array(values, "values", missing=True)
        if array.shape[:1] != (count,):
            raise ValueError(
                f"values has shape {array.shape} and the space has {count} vertices or nodes; "
                "give a value for each, or a dict keyed by those that have one"
            )
        return array
    labels, rows = keyed[0], real_array(keyed[1], "values", missing=True)
    where = find(labels)
    repeated = np.flatnonzero(np.bincount(where)[where] > 1)
    if len(repeated):
        raise ValueError(f"values has the label {labels[repeated[0]]!r} twice; give each once")
    array = np.full((count, *rows.shape[1:]), np.nan)
    array[where] = rows
    return array


def is_scalar(x: Any) -> bool:
    """Whether `x` is one number or label, and not a collection of them."""
    return isinstance(x, str) or not isinstance(x, Sized) or getattr(x, "ndim", 1) == 0


def labelled(values: Any) -> tuple[list, Any] | None:
    """The labels and the rows of a dict, Series or DataFrame; None for anything else."""
    if isinstance(values, Mapping):
        return list(values), list(values.values())
    if is_pandas(values):
        return values.index.tolist(), values
    return None


def read_only(array: np.ndarray) -> np.ndarray:
    """Lock an array that a space owns, since all that it caches depends on it."""
    array.flags.writeable = False
    return array


def plain_array(x: Any, name: str) -> np.ndarray:
    """`x` as a NumPy array of its own type, with tensors detached and masked entries NaN."""
    if hasattr(x, "detach"):
        x = x.detach().cpu()
        return (x.double() if "bfloat" in str(x.dtype) else x).numpy()
    if np.ma.is_masked(x):
        return np.where(x.mask, np.nan, x.data)
    if isinstance(x, Iterable) and not hasattr(x, "__array__") and not isinstance(x, str | bytes):
        x = list(x)
        if x and hasattr(x[0], "detach"):
            x = [plain_array(item, name) for item in x]
    try:
        array = np.asarray(x)
    except ValueError:
        raise ValueError(_ragged(x, name)) from None
    # NumPy turns numbers that are listed beside text into text.
    return np.asarray(x, dtype=object) if array.dtype.kind in "US" else array


def refuse(bad: np.ndarray, array: np.ndarray, name: str, remedy: str) -> None:
    """Raise a ValueError that names the first entry of `array` that is `bad`, if there is one."""
    if not bad.any():
        return
    where = np.unravel_index(bad.argmax(), bad.shape)
    value = array[where]
    shown = repr(str(value)) if isinstance(value, str) else str(value)
    entry = f"{name}[{', '.join(map(str, where))}]" if where else name
    raise ValueError(f"{entry} is {'NaN' if shown == 'nan' else shown}; {remedy}")


def _numeric(x: Any, name: str) -> np.ndarray:
    if isinstance(x, Mapping):
        raise ValueError(f"{name} is a dict with keys {list(x)[:5]}; give an array of numbers")
    array = plain_array(x, name)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype == object:
        real = [isinstance(item, Real | Decimal | np.bool_) for item in array.flat]
        bad = ~np.array(real, dtype=bool).reshape(array.shape)
    elif array.dtype.kind == "c" and array.imag.any():
        bad = array.imag != 0
    else:
        bad = np.ones(array.shape, dtype=bool)
    refuse(bad, array, name, "give real numbers")
    array = np.array(array.tolist()).reshape(array.shape)
    return array.astype(np.float64) if array.dtype == object else array


def _single(array: np.ndarray, name: str) -> np.ndarray:
    if array.size != 1:
        raise ValueError(f"{name} has shape {array.shape}; give a single number")
    return array.reshape(())


def _ragged(rows: Any, name: str) -> str:
    lengths = [len(row) if hasattr(row, "__len__") else "no" for row in rows]
    for number, length in enumerate(lengths):
        if length != lengths[0]:
            return (
                f"{name} is ragged: {name}[{number}] has {length} entries and {name}[0] has "
                f"{lengths[0]}; give rows of one length"
            )
    return f"{name} is ragged; give rows of one shape"
