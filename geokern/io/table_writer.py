"""Results as CSV that reads back exactly, and that a spreadsheet opens without running a label."""

import re
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from geokern.io.cells import protect
from geokern.io.failures import FilePath
from geokern.io.replacing import atomic

# Also what another locale's spreadsheet, or our reader, would take for a separator or a comment.
_NEEDS_QUOTES = re.compile(r'[,;|"\t\r\n]|^[\s#%/]|\s$')
_BATCH = 2**16


def write_table(path: FilePath, columns: Mapping[str, Any]) -> None:
    """Write columns of equal length as UTF-8 CSV, atomically.

    Floats have all their digits, and NaN and None are empty. Text that begins like a formula gets
    a leading apostrophe, which this package's readers remove.
    """
    arrays = [
        np.asarray(values) if hasattr(values, "shape") else np.fromiter(values, object)
        for values in columns.values()
    ]
    shapes = {name: array.shape for name, array in zip(columns, arrays, strict=True)}
    if len(set(shapes.values())) != 1 or arrays[0].ndim != 1:
        raise ValueError(f"columns must be one or more vectors of one length, not shaped {shapes}")
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        stream.write(",".join(map(_cell, columns)) + "\n")
        for start in range(0, len(arrays[0]), _BATCH):
            cells = [_cells(array[start : start + _BATCH]) for array in arrays]
            stream.write("\n".join(map(",".join, zip(*cells, strict=True))) + "\n")


def _cells(values: np.ndarray) -> list[str]:
    is_plain = values.dtype.kind in "iuf" and not np.isnan(values).any()
    return list(map(str if is_plain else _cell, values.tolist()))


def _cell(value: Any) -> str:
    if value is None or isinstance(value, Number):
        return "" if value is None or value != value else str(value)
    text = protect(str(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
