"""What jobs report in: a unit of time, and the size of their errors."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy import sparse, stats
from scipy.sparse import linalg

from tests.shapes import grid_graph


def unit() -> float:
    """The processor time of SciPy's `splu` on a 300 × 300 grid, by which machines compare."""
    matrix = sparse.csc_array(4.1 * sparse.eye_array(300**2) - grid_graph(300, 300))
    start = time.process_time()
    linalg.splu(matrix)
    return time.process_time() - start


@contextmanager
def in_units(figures: dict) -> Iterator[None]:
    """Put a block's processor time into `figures["units"]`."""
    start = time.process_time()
    yield
    figures["units"] = (time.process_time() - start) / unit()


def rmse(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def scores(errors: np.ndarray, std: np.ndarray) -> dict:
    """The RMSE, and the share of 95% intervals that hold the truth."""
    return {"RMSE": rmse(errors), "covered": float(np.mean(abs(errors) < 1.96 * std))}


def crps(errors: np.ndarray, std: np.ndarray) -> float:
    """The mean continuous ranked probability score of Gaussian predictions."""
    z = errors / std
    each = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
    return float(np.mean(std * each))
