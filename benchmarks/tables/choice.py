"""The table of the choice of solver, beside every method that can be forced."""

from benchmarks.harness import measure
from benchmarks.jobs.choice import Case, simulated, solved
from benchmarks.tables.cells import seconds, table
from geokern.linalg.blocks import SMALL_SPACE
from geokern.solvers.choose import METHODS

CASES = [
    Case("spot", "default", "rough", 2000),
    Case("spot", "Heat", "smooth", 300),
    Case("spot", "ν = 1.5", "rough", 2500),
    Case("fsaverage5", "default", "smooth", 300),
    Case("fsaverage5", "ν = 1.5", "rough", 300),
    Case("fsaverage5", "ν = 1.5", "smooth", 1000),
    Case("fsaverage5", "learn_nu", "rough", 8000),
    Case("fsaverage5", "Heat", "rough", 2000),
    Case("fsaverage5, subdivided", "learn_nu", "rough", 1000),
    Case("fsaverage5, subdivided", "learn_nu", "smooth", 1000),
    Case("fsaverage5, subdivided", "Heat", "rough", 1000),
    Case("fsaverage5, subdivided", "Heat", "smooth", 1000),
    Case("Minnesota, subdivided", "default", "rough", 3000),
    Case("Minnesota, subdivided", "ν = 1.5", "smooth", 2000),
    Case("Minnesota, subdivided", "Heat", "rough", 3000),
    Case("Cora", "default", "rough", 2000),
    Case("scale-free", "default", "smooth", 1000),
    Case("scale-free", "default", "rough", 5000),
    Case("scale-free", "Heat", "rough", 4000),
    Case("Molene", "default", "rough", 6000, 300),
    Case("Molene", "Heat", "smooth", 1000, 300),
    Case("small world", "default", "rough", 16_000, 100),
    Case("small world", "ν = 1.5", "smooth", 3000, 100),
    Case("fsaverage5", "default", "rough", 1500, 40),
    Case("scale-free", "ν = 1.5", "rough", 4000, 4),
]
_SHARE = 0.5  # of the choice's time, after which a forced method is stopped


def _row(case: Case) -> dict:
    values = measure(simulated, case)["values"]
    chosen, times = measure(solved, case, values, "auto"), {}
    for method in METHODS[1:]:
        run = measure(solved, case, values, method, limit=_SHARE * chosen["seconds"])
        if "computation" in run:
            times[method] = run["seconds"]
    is_exact = case.frames == 1 and values.size <= SMALL_SPACE
    outside = {"filter", "iterative"} if is_exact else set()
    ratios = (
        f"`{method}`{'†' * (method in outside)} {chosen['seconds'] / times[method]:.1f}×"
        for method in sorted(times, key=times.__getitem__)
    )
    return {
        "space": f"{case.space} ({values.shape[1]:,})" + f" × {case.frames}" * (case.frames > 1),
        "kernel": case.kernel,
        "signal": case.signal,
        "observed": f"{case.count:,}",
        "solver": chosen["computation"],
        "time": seconds(chosen),
        "forced methods at least twice as fast": ", ".join(ratios) or "none",
    }


def choice(_: bool) -> str:
    return table([_row(case) for case in CASES])
