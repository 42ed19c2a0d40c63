"""The checks of maps, roads, anisotropy and barriers, which are not timed."""

import numpy as np

from benchmarks import jobs
from benchmarks.harness import measure
from benchmarks.tables.cells import accuracy, findings

_SCARS = 12  # seeds


def domain_checks(_: bool) -> str:
    return findings(_maps() | _roads() | _stretched() | _scar())


def _maps() -> dict[str, str]:
    rows = {}
    for name, clusters in (("uniform", 0), ("clustered", 12)):
        own = measure(jobs.maps.closed_form, clusters)
        errors = (f"{where} {mean:.3f}, {std:.1%}" for where, (mean, std) in own["errors"].items())
        title = f"2,000 {name} points: error of the mean, and of the standard deviation"
        rows[title] = f"{'; '.join(errors)}; {own['vertices']:,} vertices"
    error = measure(jobs.maps.globe)["error"]
    return rows | {"the globe against its Legendre series": f"kernel within {error:.4f}"}


def _roads() -> dict[str, str]:
    ours, theirs = measure(jobs.roads.traffic, 0.5), jobs.roads.traffic_metricgraph(0.5)
    return {"PeMS at ν = 0.5, with MetricGraph's in brackets": accuracy(ours, theirs)}


def _listed(runs: list[dict], key: str, style: str = ".2f") -> str:
    return ", ".join(format(own[key], style) for own in runs)


def _stretched() -> dict[str, str]:
    job = jobs.anisotropy
    planes, fibres = ([measure(own, seed) for seed in range(3)] for own in (job.plane, job.fibres))
    return {
        "a plane stretched 3 times at 30°": f"ratio {_listed(planes, 'ratio')}; angle "
        f"{_listed(planes, 'angle', '.1f')}; kernel within {planes[0]['kernel error']:.3f}",
        "RMSE with fibres, ms": f"{_listed(fibres, 'fibres')} with `anisotropy`; "
        f"{_listed(fibres, 'plain')} without",
    }


def _scar() -> dict[str, str]:
    runs = [measure(jobs.anisotropy.scar, seed) for seed in range(_SCARS)]
    plain, rows = np.array([own["plain"] for own in runs]), {}
    for name, title in (("scale", "with `scale`"), ("cut out", "with its faces cut out")):
        errors = np.array([own[name] for own in runs])
        gains = plain / errors
        rows[f"RMSE near a scar {title}, median of {_SCARS} seeds"] = (
            f"{np.median(errors):.1f} ms against {np.median(plain):.1f} ms; {np.median(gains):.1f} "
            f"times smaller (from {gains.min():.1f} to {gains.max():.1f}; {(gains >= 3).sum()} "
            "seeds reach 3)"
        )
    bounds = measure(jobs.anisotropy.scar_variance)
    title = "prior variance on and beside the scar, over that elsewhere"
    return rows | {title: "from {least:.2f} to {most:.2f}".format(**bounds)}
