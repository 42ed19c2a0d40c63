"""Text for the terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Put `path` before any complaint inside that does not begin with it."""
    try:
        yield
    except ValueError as error:
        if str(error).startswith(f"{path}: "):
            raise
        raise ValueError(f"{path}: {error}") from error


def show(text: object, stream: TextIO) -> None:
    """Print `text` without what the stream cannot encode, or what could steer a terminal."""
    safe = "".join(c if c.isprintable() or c == "\n" else "?" for c in str(text))
    encoding = stream.encoding or "utf-8"
    print(safe.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def note(text: object) -> None:
    """Say something on stderr, which leaves stdout to results."""
    show(text, sys.stderr)


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
