"""The table of large jobs, which have no peer."""

from functools import partial

from benchmarks.harness import measure
from benchmarks.jobs import counts, flows, maps, roads, sensors, whole
from benchmarks.tables.cells import accuracy, peak, seconds, table

_JOBS = {
    "1000 × 1000 grid, 600,000 observed": (whole.graph_ours, "grid", 600_000),
    "a 317 × 317 grid, a Poisson count at each node": (counts.grid, 317),
    "musae_facebook, 80% observed": (whole.graph_ours, "musae_facebook", 17_976),
    "S1, 30,000 observed, ν = 1.5": (whole.cortex_ours, "S1", 30_000, (1.5,)),
    "S1, 100,000 observed, a sum of two fields": (whole.cortex_ours, "S1", 100_000, (1, 1)),
    "a million scattered points": (maps.scattered, 10**6),
    "a city of 100,800 streets": (roads.city, 225),
    "AQI-36, 238,000 observed": (sensors.air_quality,),
    "300 sensors × 2,000 steps": (sensors.product, partial(sensors.network, 300, 2000)),
    "fsaverage5 × 40, 30,000 scattered": (sensors.cortex_in_time, 30_000, 40),
    "a grid of 501,000 edges": (flows.grid_ours, 501),
    "2,000 vectors on fsaverage5": (flows.cortex, 2000),
}


def _row(title: str, job: tuple) -> dict[str, str]:
    found = measure(*job)
    solver = f"{found['computation']} solver" if "computation" in found else ""
    result = "; ".join(filter(None, [accuracy(found), solver]))
    return {"job": title, "geokern": seconds(found), "peak": peak(found), "result": result}


def large(_: bool) -> str:
    return table([_row(*case) for case in _JOBS.items()])
