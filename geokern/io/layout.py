"""Where a delimited text file's table is: its separator, its header and its first row of data."""

import csv
import re
from collections.abc import Callable
from typing import NamedTuple

from geokern.io.cells import is_number, unprotect

Recogniser = Callable[[list[str]], int]
"""Given a row's cells in lower case, how surely they are the wanted header; 0 if they are not."""

SPACES = " "
COMMENT_MARKS = ("#", "%", "//")
# Earlier ones are less likely to be part of a cell.
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
_SPACED_DECIMAL_COMMA = re.compile(r"([^\s,;|]+\s+){2}\d+(,\d+)?")


class Layout(NamedTuple):
    separator: str
    names: list[str]  # the header's cells; none without a header
    start: int  # how many lines come before the data
    is_recognised: bool  # whether the header was known by its names, or only taken for one


def split(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    if separator == SPACES:
        line = line.replace("\t", " ").strip()
    reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(COMMENT_MARKS)


def find_layout(lines: list[str], recognise: Recogniser) -> Layout:
    """The layout of the table that begins with `lines`."""
    content = {number: line for number, line in enumerate(lines) if line.strip(' \t,;|"')}
    body = {number: line for number, line in content.items() if not is_comment(line)}
    if not body:
        raise ValueError("has no rows of data")
    separator = _likely_separator(list(body.values()))
    return _known_header(content, separator, recognise) or _unknown_header(body, separator)


def _likely_separator(lines: list[str]) -> str:
    """The separator that splits most of the later lines, which are past any title."""
    lines = lines[len(lines) // 2 :]
    for separator in _SEPARATORS:
        widths = [len(split(line, separator)) for line in lines]
        if 2 * sum(width > 1 for width in widths) > len(lines):
            break
    else:
        return _SEPARATORS[0]
    words = [line.split() for line in lines]
    if separator in "\t," and all(
        len(row) > max(1, width - (separator == ","))
        for row, width in zip(words, widths, strict=True)
    ):
        # In "1 2 0,5" and "1 2<tab>0.5", the spaces separate.
        if all(is_number(word) and not word.endswith(",") for row in words for word in row):
            return SPACES
    if separator == "," and all(_SPACED_DECIMAL_COMMA.fullmatch(line.strip()) for line in lines):
        return SPACES
    return separator


def _known_header(lines: dict[int, str], likely: str, recognise: Recogniser) -> Layout | None:
    """The row that looks most like the wanted header, even if it is written as a comment."""
    best, best_rank = None, ()
    for separator in _SEPARATORS if likely == SPACES else _SEPARATORS[:-1]:
        for number, line in lines.items():
            names = split(line.lstrip(" #%/"), separator)
            sureness = recognise([name.lower() for name in names])
            if not sureness:
                continue
            several, words = sum(map(bool, names)) > 1, not any(map(is_number, names))
            below = [lines[later] for later in range(number + 1, number + 4) if later in lines]
            fits = any(len(split(row, separator)) == len(names) for row in below)
            rank = (several, not is_comment(line), words, fits, separator == likely, sureness)
            if rank > best_rank and (fits or separator == likely or not below):
                best, best_rank = (
                    Layout(separator, [*map(unprotect, names)], number + 1, True),
                    rank,
                )
    return best


def _unknown_header(lines: dict[int, str], separator: str) -> Layout:
    """Skip one-cell titles, and take a row of words above columns of numbers for a header."""
    rows = {number: split(line, separator) for number, line in lines.items()}
    start = next((number for number, row in rows.items() if sum(map(bool, row)) > 1), min(rows))
    rows = {number: row for number, row in rows.items() if number >= start}
    first = next((number for number, row in rows.items() if any(map(is_number, row))), start)
    above = [number for number in rows if number < first]
    below = [row for number, row in rows.items() if number >= first]
    has_numbers = all(all(map(is_number, row[:2])) or any(map(is_number, row[2:])) for row in below)
    if above and has_numbers:
        header = rows[above[-1]]
        if not any(sum(map(bool, rows[number])) == len(header) for number in above[:-1]):
            return Layout(separator, [*map(unprotect, header)], above[-1] + 1, False)
    return Layout(separator, [], start, False)
