"""Tables of nothing but numbers, read with no string made for a cell."""

import warnings
from contextlib import suppress
from io import BytesIO
from itertools import zip_longest

import numpy as np

from geokern.io.failures import require_memory
from geokern.io.layout import SPACES
from geokern.io.scanning import blocks, parse_numbers

_NUMERALS = b"0123456789.eE+-"


def read_plain(
    body: bytes, separator: str, sample: list[list[str]], width: int
) -> list[np.ndarray] | None:
    """The columns, as int64 or float64, if every line of `body` is a full row of plain numbers.

    `sample` holds the cells of the first rows.
    """
    if not body or (separator == ";" and b"." in body):
        return None
    gaps = body.translate(None, _NUMERALS)
    if gaps.translate(None, b" \t\n" + separator.encode()) or _has_odd_integer(body, separator):
        return None
    count = gaps.count(b"\n") + 1
    require_memory(45 * width * count)
    columns = zip_longest(*filter(None, sample), fillvalue="0.")
    whole = ["".join(cells).replace("-", "").isdecimal() for cells in columns]
    is_tidy = gaps + b"\n" == (separator * (width - 1) + "\n").encode() * count
    if is_tidy and len(set(whole)) == 1:
        with suppress(ValueError):
            values = parse_numbers(body.replace(separator.encode(), b" "), whole[0])
            # An integer that is too large comes back as the largest.
            if len(values) == count * width and -1e18 < values.min() <= values.max() < 1e18:
                return list(values.reshape(count, width).T)
    for kinds in (whole, [False] * width):
        fields = [(str(column), "i8" if kind else "f8") for column, kind in enumerate(kinds)]
        delimiter = None if separator == SPACES else separator
        # Before 2.3, NumPy only warns when it rounds 1.5 to an integer.
        with suppress(ValueError, DeprecationWarning), warnings.catch_warnings(action="error"):
            rows = np.loadtxt(BytesIO(body), fields, None, delimiter, ndmin=1)
            is_full = len(rows) == count and len(fields) == width
            return [rows[name] for name, _ in fields] if is_full else None
    return None


def _has_odd_integer(body: bytes, separator: str) -> bool:
    """Whether a cell would not print back as it is written: 007, +7 or -0."""
    for block in blocks(body):
        letters = np.frombuffer(b"\n" + block + b"\n\n", np.uint8)
        before, first, second, third = letters[:-3], letters[1:-2], letters[2:-1], letters[3:]
        begins = (before <= ord(" ")) | (before == ord(separator))
        zeros = (first == ord("0")) & (second - ord("0") < 10)
        minus_zero = (first == ord("-")) & (second == ord("0")) & (third != ord("."))
        if (begins & (zeros | minus_zero | (first == ord("+")))).any():
            return True
    return False
