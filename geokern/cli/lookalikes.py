"""Labels that differ although a person would read them as one."""

import unicodedata
from collections.abc import Iterable


def appearance(label: str) -> str:
    """A label without its case, spacing, final full stop or choice of Unicode form.

    >>> appearance("Sa\\u0303o\\u00a0PAULO.") == appearance("São Paulo")
    True
    """
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def lookalikes(nodes: Iterable[object]) -> list[str]:
    """Each text label that looks like an earlier one, with that one, in escapes that differ."""
    first: dict[str, str] = {}
    pairs = ((first.setdefault(appearance(n), n), n) for n in nodes if isinstance(n, str))
    return [f"{earlier!a} and {node!a}" for earlier, node in pairs if earlier != node]
