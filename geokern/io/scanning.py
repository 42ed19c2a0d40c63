"""Numbers out of raw bytes, without a Python loop over them."""

import re
import struct
import warnings
from codecs import BOM_UTF8
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

_BLOCK = 2**21
_NUMBER = re.compile(rb"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_INTEGER = re.compile(rb"[-+]?\d+")


def unix_lines(text: bytes) -> bytes:
    """`text` without a byte-order mark, and with every kind of line end as a line feed."""
    text = text.removeprefix(BOM_UTF8)
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def blocks(text: bytes, start: int = 0) -> Iterator[bytes]:
    """Pieces of whole lines, small enough that arrays of their length stay in the cache."""
    while start < len(text):
        stop = text.find(b"\n", start + _BLOCK) + 1 or len(text)
        yield text[start:stop]
        start = stop


def parse_numbers(text: bytes, whole: bool = False) -> np.ndarray:
    """The numbers in `text`, separated by white space: float64, or int64 if `whole`."""
    dtype = np.int64 if whole else np.float64
    if not text or text.isspace():
        return np.empty(0, dtype)
    try:
        with warnings.catch_warnings(action="error"):  # before 2.3, NumPy only warns of bad text
            return np.fromstring(text, dtype, sep=" ")
    except (ValueError, DeprecationWarning):
        valid, kind = (_INTEGER, "a whole number") if whole else (_NUMBER, "a number")
        words = (match[0] for match in re.finditer(rb"\S+", text))
        word = next((word for word in words if not valid.fullmatch(word)), b"")
        raise ValueError(f"has {word[:30].decode('latin-1')!r} where {kind} belongs") from None


def word_starts(letters: np.ndarray) -> np.ndarray:
    """Where each word of a byte array begins."""
    ink = letters > ord(" ")
    ink[1:] &= ~ink[:-1]
    return np.flatnonzero(ink)


def parse_rows(text: bytes, whole: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers in `text`, and how many of them are on each line."""
    values, widths = [parse_numbers(b"", whole)], [np.empty(0, np.int64)]
    for block in blocks(text):
        letters = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
        before = np.searchsorted(word_starts(letters), np.flatnonzero(letters == ord("\n")))
        values.append(parse_numbers(block, whole))
        widths.append(np.diff(before, prepend=0))
        if len(values[-1]) != before[-1]:
            raise ValueError("has a word that is not one number; it is cut off or damaged")
    return np.concatenate(values), np.concatenate(widths)


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Where each of consecutive runs of the given sizes begins."""
    return np.cumsum(sizes) - sizes


def runs(starts: np.ndarray, sizes: np.ndarray, step: int = 1) -> np.ndarray:
    """The concatenation of `start + step * arange(size)` over `starts` and `sizes`."""
    places = np.repeat(starts - step * offsets(sizes), sizes)
    places += np.arange(0, step * len(places), step)
    return places


def integers(values: np.ndarray, what: str) -> np.ndarray:
    """`values` as int64, if nothing is lost by that."""
    with np.errstate(invalid="ignore"):
        result = values.astype(np.int64, copy=False)
    if values.dtype.kind == "f" and (wrong := result != values).any():
        raise ValueError(f"has {values[wrong][0]} as {what}, which must be a whole number")
    return result


class Cursor:
    """A position in binary data. It checks every claimed count before anything is allocated."""

    def __init__(self, data: bytes | memoryview, position: int = 0) -> None:
        self.data = data
        self.position = position

    @property
    def left(self) -> int:
        return len(self.data) - self.position

    def expect(self, size: int, what: str) -> None:
        if not 0 <= size <= self.left:
            raise ValueError(f"ends before {what}: it is cut off, or its header is wrong")

    def take(self, dtype: DTypeLike, count: int, what: str) -> np.ndarray:
        """The next `count` items, as a read-only view."""
        size = np.dtype(dtype).itemsize * count
        self.expect(size, what)
        self.position += size
        return np.frombuffer(self.data, dtype, count, self.position - size)

    def records(
        self, layout: list[tuple[np.dtype | None, np.dtype]], count: int, what: str
    ) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """The next `count` records, each field as its values and, for a list, their lengths.

        `layout` gives each field's type of length (None for a scalar) and type of value. Records
        that are all shaped like the first are one view; others take a loop over their lengths.
        """
        self.expect(count * sum((size or item).itemsize for size, item in layout), what)
        first = Cursor(self.data, self.position)._measure(layout, min(count, 1), what)
        shapes = first[0].tolist() if count else [1] * len(layout)
        fields: list = []
        for number, (size, item) in enumerate(layout):
            fields += [(f"size{number}", size)] if size else []
            fields.append((f"item{number}", item, (shapes[number],)))
        if np.dtype(fields).itemsize * count <= self.left:
            table = np.frombuffer(self.data, fields, count, self.position)
            lists = [number for number, (size, _) in enumerate(layout) if size]
            if all((table[f"size{number}"] == shapes[number]).all() for number in lists):
                self.position += table.nbytes
                return [
                    (table[f"item{number}"], np.full(count, shapes[number]) if size else None)
                    for number, (size, _) in enumerate(layout)
                ]
        return self._uneven_records(layout, count, what)

    def _uneven_records(
        self, layout: list[tuple[np.dtype | None, np.dtype]], count: int, what: str
    ) -> list[tuple[np.ndarray, np.ndarray | None]]:
        start = self.position
        lengths = self._measure(layout, count, what)
        heads = np.array([size.itemsize if size else 0 for size, _ in layout])
        spans = heads + lengths * [item.itemsize for _, item in layout]
        starts = start + offsets(spans.ravel()).reshape(spans.shape) + heads
        fields = []
        for number, (size, item) in enumerate(layout):
            # An item may begin at any byte, so view the data with a stride of one byte.
            anywhere = np.ndarray((len(self.data) - item.itemsize + 1,), item, self.data, 0, (1,))
            places = runs(starts[:, number], lengths[:, number], item.itemsize)
            fields.append((anywhere[places], lengths[:, number] if size else None))
        return fields

    def _measure(
        self, layout: list[tuple[np.dtype | None, np.dtype]], count: int, what: str
    ) -> np.ndarray:
        """Pass over `count` records, and return the length of each field in each."""
        steps = [
            (
                struct.Struct(size.str[0].replace("|", "<") + size.char) if size else None,
                item.itemsize,
            )
            for size, item in layout
        ]
        data, position, lengths = self.data, self.position, []
        try:
            for _ in range(count):
                for head, width in steps:
                    length = 1
                    if head:
                        length = max(int(head.unpack_from(data, position)[0]), 0)
                        position += head.size
                    lengths.append(length)
                    position += length * width
        except (struct.error, OverflowError, ValueError):
            position = len(data) + 1
        self.expect(position - self.position, what)
        self.position = position
        return np.array(lengths, np.int64).reshape(count, len(layout))
