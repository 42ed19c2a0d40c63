"""The tables of the documentation: which sides each row compares, and how it is shown."""

import math
from collections.abc import Callable
from functools import partial

from benchmarks import jobs
from benchmarks.harness import measure, ratio, seconds, table
from benchmarks.races import ratios
from benchmarks.subjects import mesh_arrays


def _beside(peer: dict | None, ours: dict, key: str = "seconds") -> str:
    missing = peer is None or math.isinf(peer["seconds"])
    return "not run" if missing else f"{seconds(peer)}, {ratio(peer, {'seconds': ours[key]})}"


def _eigenpairs_row(title: str, arrays: Callable) -> dict:
    job = jobs.eigenpairs
    ours = measure(job.ours, arrays)
    size = ours["vertices"]
    peer = measure(job.peer, arrays) if size < 50_000 else None
    slepc = [measure(job.slepc, arrays, ours["top"], n) if size < 500_000 else None for n in (1, 2)]
    return {
        "mesh": title,
        "vertices": f"{size:,}",
        "geokern": seconds(ours),
        "geometric_kernels": _beside(peer, ours),
        "SLEPc": _beside(slepc[0], ours, "solving"),
        "SLEPc, 2 processes": _beside(slepc[1], ours, "solving"),
        "residual": f"{ours['residual']:.0e}",
        "orthonormal to": f"{ours['skew']:.0e}",
        "peak (result)": f"{ours['GB']:.1f} GB ({size * 8e-6:.1f})",
    }


def eigenpairs() -> str:
    meshes = {
        "teddy.obj, subdivided 2×": partial(mesh_arrays, "teddy.obj", 2),
        "mountain.obj": partial(mesh_arrays, "mountain.obj"),
        "fandisk.obj, subdivided 1×": partial(mesh_arrays, "fandisk.obj", 1),
        "S1_pial_lh.ply": partial(mesh_arrays, "S1_pial_lh.ply"),
        "generated hills": jobs.eigenpairs.hills,
    }
    return table([_eigenpairs_row(*mesh) for mesh in meshes.items()])


def growth() -> str:
    rows = []
    for case in jobs.growth.CASES:
        sizes = case.small, case.large
        small, large = (measure(jobs.growth.costs, case.method, *own)["costs"] for own in sizes)
        row = {"computation": case.method}
        for name, before, after in zip("Nn", *sizes, strict=True):
            row[f"`{name}`"] = f"{before:,}" + f" → {after:,}" * (after != before)
        names = "a step", "deviations", "memory"
        for name, before, after, stated in zip(names, small, large, case.stated, strict=True):
            row[name] = f"{after / before:.1f}× ({stated:,.0f})"
        rows.append(row | {"memory at the larger size": f"{large[2] / 1e9:.2f} GB"})
    return table(rows)


def _fit_row(job: str, ours: dict, peer: dict | None) -> dict:
    return {
        "job": job,
        "computation": ours["computation"],
        "geokern": seconds(ours),
        "peer": seconds(peer) if peer else "not run",
        "ratio": ratio(peer, ours) if peer else "",
        "RMSE (peer)": f"{ours['RMSE']:.4f}"
        + (f" ({peer['RMSE']:.4f})" if peer and "RMSE" in peer else ""),
        "95% intervals cover": f"{ours['covered']:.1%}",
        "peak": f"{ours['GB']:.1f} GB",
    }


def _cortex(name: str, count: int, more: int | None = None) -> str:
    cases = [(count, None), (count, 1.5)] + [(more, None)] * bool(more)
    ours = [measure(jobs.whole.cortex_ours, name, *job) for job in cases]
    peer = measure(
        jobs.whole.cortex_peer, name, count, limit=max(300, round(45 * ours[0]["seconds"]))
    )
    return table(
        [
            _fit_row(f"{seen:,} observed, ν = {nu or 1}", own, peer if seen == count else None)
            for (seen, nu), own in zip(cases, ours, strict=True)
        ]
    )


def fsaverage5() -> str:
    return _cortex("fsaverage5", 2000)


def s1() -> str:
    return _cortex("S1", 5000, 30_000)


def graphs() -> str:
    grid, factor = measure(jobs.whole.graph_ours, "grid", 600_000), measure(jobs.whole.grid_factor)
    social, free = (
        measure(jobs.whole.graph_ours, name, 2000) for name in ("musae_facebook", "scale-free")
    )
    peer = measure(
        jobs.whole.graph_peer, "musae_facebook", 2000, limit=round(12 * social["seconds"])
    )
    rows = []
    for name, ours, lengthscale, beside in (
        (
            "1000 × 1000 grid, 600,000 observed",
            grid,
            20,
            f"{grid['seconds'] / factor['seconds']:.1f} times one `splu` ({seconds(factor)})",
        ),
        (
            "musae_facebook, 2,000 observed",
            social,
            3,
            f"{ratio(peer, social)} the peer ({seconds(peer)})",
        ),
        (
            "scale-free, 100,000 nodes, 2,000 observed",
            free,
            2,
            f"{free['seconds'] / grid['seconds']:.2f} times the grid",
        ),
    ):
        rows.append(
            {
                "graph": name,
                "computation": ours["computation"],
                "geokern": seconds(ours),
                "beside": beside,
                "ℓ (true)": f"{ours['lengthscale']:.4g} ({lengthscale})",
                **{
                    f"worst {key}": f"{ours[key]:.2%}" if key in ours else ""
                    for key in ("gram error", "deviation error")
                },
                "95% intervals cover": f"{ours['covered']:.1%}",
                "peak": f"{ours['GB']:.1f} GB",
            }
        )
    return table(rows)


def euclidean() -> str:
    rows = []
    kriging = [(case, nu) for nu in (2.5, math.inf) for case in ("clean", "gap", "gap and noise")]
    for case, nu in [*kriging, ("Boston", 2.5)]:
        ours, peer = (
            measure(side, case, nu)
            for side in (jobs.euclidean.regression_ours, jobs.euclidean.regression_peer)
        )
        rows.append(
            {
                "job": "Boston, with ARD" if case == "Boston" else f"kriging, {case}",
                "kernel": "Matérn 5/2" if nu == 2.5 else "RBF",
                "geokern": seconds(ours),
                "scikit-learn": seconds(peer),
                "ratio": ratio(peer, ours),
                "log likelihood (peer)": f"{ours['likelihood']:.2f} ({peer['likelihood']:.2f})",
                "fitted noise": f"{ours['noise']:.3g}",
            }
        )
    return table(rows)


def structure() -> str:
    done = map(measure, (jobs.euclidean.molene, jobs.euclidean.trend, jobs.euclidean.dragon))
    return table(
        [
            {
                "job": own["job"],
                "computation": own["computation"],
                "geokern": seconds(own),
                "peak": f"{own['GB']:.1f} GB",
            }
            for own in done
        ]
    )


def _worst(cells: list[dict]) -> str:
    kernel, mean, deviation = (
        max(own[key] for own in cells) for key in ("kernel", "mean", "deviation")
    )
    return f"kernel {kernel:.3%}, mean {mean:.4f} deviations, deviation {deviation:.3%}"


def sweep() -> str:
    parts = []
    for name, title in (("slivers", "A CAD part with slivers"), ("roads", "Minnesota's roads")):
        found = measure(jobs.sweep.sweep, name)
        rows = [
            {"ν": nu}
            | {
                f"ℓ = {edges:.0f} edges": own["computation"]
                for edges, own in zip(found["edges"], cells, strict=True)
            }
            for nu, cells in zip(("0.5", "1", "1.5", "2.5", "∞"), found["cells"], strict=True)
        ]
        worst = _worst([own for cells in found["cells"] for own in cells])
        parts += [f"{title}, {found['points']:,} points. Worst errors: {worst}.", table(rows)]
    return "\n\n".join(parts)


def fractional() -> str:
    return f"Errors: {_worst([measure(jobs.sweep.cortex, 1.5)])}."


TABLES = {
    own.__name__: own
    for own in (
        ratios,
        eigenpairs,
        growth,
        fsaverage5,
        s1,
        graphs,
        euclidean,
        structure,
        sweep,
        fractional,
    )
}
