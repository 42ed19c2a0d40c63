"""Which options the user gave."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any


def given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that the user gave."""
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def refuse_options(options: Namespace, names: Iterable[str], reason: str) -> None:
    """An option that would have no effect is a misunderstanding, so it is never ignored."""
    for name in given(options, names):
        raise ValueError(f"--{name.replace('_', '-')} does not apply: {reason}; leave it out")
