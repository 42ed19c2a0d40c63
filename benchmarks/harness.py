"""Running one side of a comparison in a fresh process, and printing tables."""

import json
import os
import subprocess
import sys
from importlib import import_module
from typing import Any


def measure(job: str, *arguments: Any, limit: float | None = None) -> dict[str, Any]:
    """The figures that `module.function` of `benchmarks.jobs` returns, and its peak in `"GB"`.

    A job that passes `limit` seconds is stopped, and reported as having taken at least the time
    since it announced its start.
    """
    print(f"  {job}{arguments}", end=" ", file=sys.stderr, flush=True)
    command = [sys.executable, "-m", "benchmarks.harness", job, json.dumps(arguments)]
    quiet = os.environ | {"TQDM_DISABLE": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=quiet) as process:
        assert process.stdout is not None
        if limit is not None:
            process.stdout.readline()
        try:
            process.wait(limit)
        except subprocess.TimeoutExpired:
            process.kill()
            figures = {"seconds": limit, "stopped": True}
        else:
            if process.returncode:
                raise RuntimeError(f"{job}{arguments} failed with status {process.returncode}")
            figures = json.loads(process.stdout.read().splitlines()[-1])
    print(figures, file=sys.stderr, flush=True)
    return figures


def seconds(figures: dict[str, Any], key: str = "seconds") -> str:
    value = figures[key]
    return "over " * ("stopped" in figures) + (
        f"{value:,.0f} s" if value >= 100 else f"{value:.3g} s"
    )


def ratio(peer: dict[str, Any], ours: dict[str, Any], key: str = "seconds") -> str:
    return "over " * ("stopped" in peer) + f"**{peer[key] / ours[key]:,.1f}×**"


def table(rows: list[dict[str, Any]]) -> str:
    """Markdown, with the columns of the first row."""
    lines = [
        list(rows[0]),
        ["---"] * len(rows[0]),
        *([row[name] for name in rows[0]] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def peak_bytes() -> int:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


if __name__ == "__main__":
    module, function = sys.argv[1].split(".")
    run = getattr(import_module(f"benchmarks.jobs.{module}"), function)
    print(json.dumps(run(*json.loads(sys.argv[2])) | {"GB": peak_bytes() / 1e9}))
