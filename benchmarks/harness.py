"""Running one side of a comparison in a fresh process."""

import multiprocessing
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

Figures = dict[str, Any]

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["benchmarks.imports"])
_limit = 0.0


@contextmanager
def clock(figures: Figures) -> Iterator[None]:
    """Time a block into `figures["seconds"]`. The process ends if the block passes its limit."""
    signal.setitimer(signal.ITIMER_REAL, _limit)
    start = time.perf_counter()
    yield
    figures["seconds"] = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)


def measure(job: Callable, *arguments: Any, limit: float = 0.0) -> Figures:
    """The figures that `job` returns, with the peak memory of its process in `"GB"`.

    Args:
        limit: Seconds on the clock after which the job is stopped, and has no figures.
    """
    os.environ["TQDM_DISABLE"] = "1"
    receiver, sender = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=_run, args=(job, arguments, limit, sender))
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        if process.exitcode != -signal.SIGALRM:
            raise RuntimeError(f"{job}{arguments} failed with status {process.exitcode}") from None
        return {}
    finally:
        process.join(10)
        with suppress(ProcessLookupError):  # with any program that the job started
            os.killpg(process.pid, signal.SIGKILL)


def _run(job: Callable, arguments: tuple, limit: float, sender: Connection) -> None:
    global _limit
    _limit = limit
    os.setpgrp()
    figures = job(*arguments)
    sender.send({"GB": _peak_bytes() / 1e9} | figures)


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
