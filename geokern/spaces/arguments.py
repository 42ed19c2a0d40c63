"""Checks of the counts and positive numbers that configure a space, kernel or model."""

from typing import Any

import numpy as np

from geokern.spaces.numbers import real_array, refuse


def whole_number(value: Any, name: str, least: int = 1) -> int:
    """`value` as an int of at least `least`."""
    whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if not (whole or (isinstance(value, float) and value.is_integer())) or value < least:
        raise ValueError(f"{name} is {value!r}; give a whole number of at least {least}")
    return int(value)


def positive_array(value: Any, name: str) -> np.ndarray:
    """`value` as a float64 array of finite, positive numbers."""
    array = real_array(value, name, missing=True)
    refuse(~(array > 0), array, name, "give a positive number")
    return array


def positive_number(value: Any, name: str) -> float:
    """`value` as one finite, positive float."""
    array = positive_array(value, name)
    if array.size != 1:
        raise ValueError(f"{name} is {array.tolist()}; give one positive number")
    return float(array.item())
