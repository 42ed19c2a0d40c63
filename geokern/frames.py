"""Recognising pandas objects, without the time that importing pandas takes."""

from typing import Any


def is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")
