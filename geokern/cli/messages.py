"""Text for the terminal."""

import sys


def printable(text: object) -> str:
    """`text` without the control characters by which a label could steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in str(text))


def note(text: object) -> None:
    """Say something on stderr, which leaves stdout to results."""
    print(printable(text), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
