"""Progress on stderr, for work that turns out to be long."""

from collections.abc import Iterable

from tqdm import tqdm

_QUIET_SECONDS = 2.0


def progress(label: str, steps: Iterable | None = None, total: int | None = None) -> tqdm:
    """A bar that appears after two seconds and clears itself; `TQDM_DISABLE=1` hides it."""
    return tqdm(steps, desc=label, total=total, delay=_QUIET_SECONDS, leave=False, mininterval=0.5)
