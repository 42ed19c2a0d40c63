"""Every public operation beside its fastest peer. Each module here lists its `RACES`."""

import pkgutil
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from benchmarks.harness import Figures, measure, ratio, seconds, table

_REPEATS = 8
_PATIENCE = 5  # a slow peer is stopped after this many times geokern's time


@dataclass(frozen=True)
class Race:
    """One job, done by geokern and by each peer.

    A side takes `arguments`, does the job under `harness.clock`, and returns its figures. An
    `"answer"` among them must match geokern's, which shows that both sides did the same job. An
    optional peer that is not installed returns `{"seconds": inf}`.

    Attributes:
        peers: By name, the likely fastest first: a later one is stopped once it has lost.
        tolerance: How far answers may differ, as a share of the largest entry.
    """

    operation: str
    subject: str
    ours: Callable[..., Figures]
    peers: dict[str, Callable[..., Figures]]
    arguments: tuple = ()
    tolerance: float = 1e-6

    def run(self) -> tuple[float, dict[str, str]]:
        """The ratio to the fastest peer, and the row that shows it."""
        ours, peers = measure(self.ours, *self.arguments, repeats=_REPEATS), {}
        limit = max(4.0, _PATIENCE * ours["seconds"])
        for name, side in self.peers.items():
            peers[name] = peer = measure(side, *self.arguments, limit=limit, repeats=_REPEATS)
            limit = min(limit, max(2.0, 1.2 * peer["seconds"]))
            if "answer" in peer:
                self._compare(name, np.asarray(ours["answer"]), np.asarray(peer["answer"]))
        times = ", ".join(f"{name} {seconds(own)}" for name, own in peers.items())
        print(f"  {self.operation}, {self.subject}: {seconds(ours)}; {times}", file=sys.stderr)
        best = min(peers, key=lambda name: peers[name]["seconds"])
        return peers[best]["seconds"] / ours["seconds"], {
            "operation": self.operation,
            "input": self.subject,
            "geokern": seconds(ours),
            "fastest peer": best,
            "its time": seconds(peers[best]),
            "ratio": ratio(peers[best], ours),
        }

    def _compare(self, name: str, ours: np.ndarray, theirs: np.ndarray) -> None:
        difference = np.abs(ours - theirs).max() / np.abs(theirs).max()
        if not difference <= self.tolerance:
            raise RuntimeError(
                f"{self.operation}, {self.subject}: the answer of {name} is off by {difference:.2g}"
            )


def ratios(pattern: str = "") -> str:
    """The table, worst first, of the races whose `module: operation, input` has this pattern."""
    results = [
        race.run()
        for module in pkgutil.iter_modules(__path__)
        for race in import_module(f"{__name__}.{module.name}").RACES
        if re.search(pattern, f"{module.name}: {race.operation}, {race.subject}")
    ]
    return table([row for _, row in sorted(results, key=lambda result: result[0])])
