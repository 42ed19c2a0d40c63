"""Sharing the cores between independent tasks, without BLAS's own threads fighting them."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import joblib
import scipy.linalg  # noqa: F401 - loads SciPy's BLAS, so that the controller finds it
from threadpoolctl import ThreadpoolController

from geokern.progress import progress

_local = threading.local()
_limiting = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def count() -> int:
    """How many threads to use: as many as the user allows BLAS, and one inside a task."""
    if getattr(_local, "busy", False):
        return 1
    return (
        min((library["num_threads"] for library in _blas().info()), default=0) or joblib.cpu_count()
    )


@contextmanager
def quiet_blas() -> Iterator[None]:
    """Keep NumPy's and SciPy's BLAS on one thread, as its idle threads spin against torch's."""
    # The setting is the whole process's, so a second caller would take our limit for the user's.
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _limiting.release()


@contextmanager
def single() -> Iterator[None]:
    """Keep this thread's work, and BLAS, on one core, and then restore the user's setting."""
    before, _local.busy = getattr(_local, "busy", False), True
    try:
        with quiet_blas():
            yield
    finally:
        _local.busy = before


def each(function: Callable, items: Iterable, label: str | None = None) -> list:
    """`[function(item) for item in items]` on all the threads, with a progress bar if labelled."""
    items = list(items)

    def collect(results: Iterator) -> list:
        return list(progress(label, results, len(items)) if label else results)

    if len(items) < 2 or (workers := count()) == 1:
        return collect(map(function, items))
    pool = ThreadPoolExecutor(workers, initializer=setattr, initargs=(_local, "busy", True))
    with single():
        try:
            return collect(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)
