"""Telling whether a posterior still belongs to its model's settings."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from geokern.kernels import Kernel
from geokern.models.restart import snapshot


def fingerprint(kernels: Iterable[Kernel], noise: Any, *options: str) -> tuple:
    """A value that changes when a hyperparameter, the noise or an option is set anew."""
    settings = [
        (snapshot(kernel), [getattr(leaf, "nu", None) for leaf in kernel.leaves()])
        for kernel in kernels
    ]
    return settings, None if noise is None else np.asarray(noise).tobytes(), options
