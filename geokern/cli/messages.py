"""Text for the terminal."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

# The library's remedies name Python keywords, which a user of the command cannot pass.
_OPTIONS = {
    r"\bweight=None\b": "--unweighted",
    r"\b(weight|value|method)=(?=['\"])|\b(modes)=(?=\d+ )": r"--\1\2 ",
    r"\b(weight|modes)=(?=[ )]|$)": r"--\1",
    r"name one, or None$": "name one, or pass --unweighted",
    r"load it as a PointCloud": "pass --kind points",
    r"make the Mesh with a larger max_distance": "pass a larger --max-distance",
}


def in_options(message: str) -> str:
    """
    >>> in_options("weight='length' is absent; pass weight= with a name, or weight=None")
    "--weight 'length' is absent; pass --weight with a name, or --unweighted"
    """
    for keyword, option in _OPTIONS.items():
        message = re.sub(keyword, option, message)
    return message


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
