"""Numbers out of text, without a Python loop over them."""

import re
import warnings
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

_BLOCK = 2**18
_NUMBER = re.compile(rb"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_INTEGER = re.compile(rb"[-+]?\d+")
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # those that are exact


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
    parts = [_parse_block(block, whole) for block in blocks(text or b" ")]
    return np.concatenate(parts)


def _parse_block(block: bytes, whole: bool) -> np.ndarray:
    if block and not whole:
        with suppress(ValueError):
            return _short_decimals(block)
    return _parse_plainly(block, whole)


def _short_decimals(text: bytes) -> np.ndarray:
    """Decimals as `digits × 10^power`, since NumPy reads integers eight times faster than floats.

    Both factors are exact, so the result is rounded once and is the nearest float (Clinger).

    Raises:
        ValueError: For longer numbers and for anything unusual.
    """
    padded = b" " + text + b" "
    spaced = padded.replace(b"e", b" ").replace(b"E", b" ")  # an exponent is a word of its own
    letters, written = np.frombuffer(spaced, np.uint8), np.frombuffer(padded, np.uint8)
    ink = letters > ord(" ")
    bounds = np.flatnonzero(ink[1:] != ink[:-1])
    before, last = bounds[::2], bounds[1::2]
    points, marks = np.flatnonzero(letters == ord(".")), np.flatnonzero(letters != written)
    pointed, exponents = np.searchsorted(last, points), np.searchsorted(last, marks)
    digits_expected = np.concatenate([last, points + 1, marks - 1])
    if (
        (last - before).max(initial=0) > 18
        or (letters[digits_expected] - np.uint8(ord("0")) > 9).any()
        or not (ink[marks + 1].all() and np.diff(pointed).all())
        or (np.diff(exponents) == 1).any()
    ):
        raise ValueError
    values = _parse_plainly(spaced.replace(b".", b""), whole=True).astype(np.float64)
    if len(values) != len(last):
        raise ValueError
    decimals = np.zeros(len(last), np.int64)
    decimals[pointed] = last[pointed] - points
    decimals[exponents - 1] -= values[exponents].clip(-999, 999).astype(np.int64)
    is_exact = abs(values).max(initial=0) < 2**53 and abs(decimals).max(initial=0) < 23
    if not is_exact or decimals[exponents].any():
        raise ValueError
    values /= _POWERS_OF_TEN.take(decimals, mode="clip")
    values[exponents - 1] *= _POWERS_OF_TEN.take(-decimals[exponents - 1], mode="clip")
    zeros = np.flatnonzero(values == 0)
    values[zeros[letters[before[zeros] + 1] == ord("-")]] = -0.0
    return np.delete(values, exponents) if len(exponents) else values


def _parse_plainly(text: bytes, whole: bool) -> np.ndarray:
    dtype = np.int64 if whole else np.float64
    if not text or text.isspace():
        return np.empty(0, dtype)
    try:
        if text.rstrip().endswith((b"-", b"+")):  # which NumPy reads as the integer 0
            raise ValueError
        with warnings.catch_warnings(action="error"):  # before 2.3, NumPy only warns of bad text
            return np.fromstring(text, dtype, sep=" ")
    except (ValueError, DeprecationWarning):
        valid, kind = (_INTEGER, "a whole number") if whole else (_NUMBER, "a number")
        words = (match[0] for match in re.finditer(rb"\S+", text))
        word = next((word for word in words if not valid.fullmatch(word)), b"")
        raise ValueError(f"has {word[:30].decode('latin-1')!r} where {kind} belongs") from None


def parse_words(text: bytes, count: int, whole: bool = False) -> np.ndarray:
    """`parse_numbers` of a text that is known to have `count` words."""
    if len(values := _parse_block(text, whole)) != count:
        raise ValueError("has a word that is not one number; it is cut off or damaged")
    return values


def word_starts(letters: np.ndarray) -> np.ndarray:
    """Where each word of a byte array begins."""
    ink = letters > ord(" ")
    ink[1:] &= ~ink[:-1]
    return np.flatnonzero(ink)


def parse_rows(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers in `text`, and how many of them are on each line."""
    values, widths = [np.empty(0)], [np.empty(0, np.int64)]
    for block in blocks(text):
        letters = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
        before = np.searchsorted(word_starts(letters), np.flatnonzero(letters == ord("\n")))
        values.append(parse_words(block, before[-1]))
        widths.append(np.diff(before, prepend=0))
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
