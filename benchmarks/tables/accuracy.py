"""The tables of coverage, the optimum and the tolerance."""

from benchmarks import jobs
from benchmarks.harness import measure
from benchmarks.tables.cells import table


def honesty(_: bool) -> str:
    job, rows = jobs.honesty, []
    for name in ("graph", "mesh", "plane"):
        cells = {f"{n} observed": measure(job.coverage, name, n)["cell"] for n in (10, 30, 100)}
        last = {"constant / coefficient / lengthscale": measure(job.parameters, name)["cell"]}
        rows.append({"space": name} | cells | last)
    others = [
        {"signal on the mesh": kind if isinstance(kind, str) else f"Matérn, ν = {kind}"}
        | {f"{n} observed": measure(job.coverage, "mesh", n, kind)["cell"] for n in (30, 100)}
        for kind in (0.5, 4, "bumps", "a front")
    ]
    crps = []
    for signal in ("thickness", "sulc", "smooth"):
        found = measure(job.smoothness, signal)
        one, two, default = (f"{score:.5f}" for score in found["scores"].values())
        chosen = f"{default} (ν = {found['nu']:g})"
        crps.append({"CRPS on fsaverage5": signal, "ν = 1": one, "ν = 2": two, "default": chosen})
    demo, decisions = (measure(own)["text"] for own in (job.demo, job.decisions))
    return "\n\n".join([table(rows), table(others), demo, table(crps), decisions])


def optimum(_: bool) -> str:
    return f"The default does so in {measure(jobs.honesty.optimum)['reached']} of the 200."


def _worst(cells: list[dict]) -> str:
    kernel, mean, std = (max(own[key] for own in cells) for key in ("kernel", "mean", "deviation"))
    return f"kernel {kernel:.3%}, mean {mean:.4f} standard deviations, standard deviation {std:.3%}"


def sweep(_: bool) -> str:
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
