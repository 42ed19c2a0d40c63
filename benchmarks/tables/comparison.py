"""The one shape of the timed tables that have peers."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from benchmarks.harness import Figures, measure
from benchmarks.tables.cells import accuracy, peak, seconds, table


class Peer(NamedTuple):
    """A job and its arguments, or figures that were measured separately, in units."""

    name: str
    job: tuple | Figures
    against: str = "seconds"
    """Which of our figures its seconds are divided by."""


class Row(NamedTuple):
    """Our job and its arguments. Of several `runs`, the one with the median time counts."""

    title: str
    job: tuple
    peers: list[Peer] | Callable[[Figures], list[Peer]]
    runs: int = 1


_once = cache(measure)  # for a peer's job that several rows share


def _cells(row: Row, with_peers: bool) -> dict[str, str]:
    runs = sorted((measure(*row.job) for _ in range(row.runs)), key=lambda run: run["seconds"])
    ours, times, ratios, others = runs[row.runs // 2], [], [], []
    for name, job, against in row.peers(ours) if callable(row.peers) else row.peers:
        theirs = job if isinstance(job, dict) else _once(*job) if with_peers else {}
        if "seconds" in theirs:
            time, ratio = seconds(theirs), theirs["seconds"] / ours[against]
        elif "units" in theirs:
            time, ratio = f"{theirs['units']} units", theirs["units"] / ours["units"]
        else:
            continue
        times.append(f"{name}, {time}")
        ratios.append(f"**{ratio:,.1f}×**" if ratio >= 1 else f"**{ratio:.2g}×**")
        others.append(theirs)
    return {
        "job": row.title,
        "geokern": seconds(ours) + (f", {ours['units']:,.1f} units" if "units" in ours else ""),
        "peer and its time": "<br>".join(times) or "not run",
        "ratio": "<br>".join(ratios),
        "accuracy, ours (peer's)": accuracy(ours, *others),
        "peak": peak(ours),
    }


def compare(rows: list[Row], with_peers: bool) -> str:
    return table([_cells(row, with_peers) for row in rows])
