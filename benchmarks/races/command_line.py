"""Each command as a whole process, beside the script that a user would otherwise write."""

import compileall
import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import geokern as gk
from benchmarks import subjects
from benchmarks.harness import clock
from benchmarks.races import Race
from benchmarks.subjects import Subject
from geokern import io

OURS, SURFACES, REGRESSION = (
    "geokern",
    "benchmarks.scripts.surfaces",
    "benchmarks.scripts.regression",
)
FOLDER = subjects.MADE / "command_line"
OUT = FOLDER / "out.csv"
SAMPLES = 10


def process(module: str, *arguments: object) -> str:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def timed(module: str, *arguments: object) -> tuple[dict, str]:
    """The figures of a process, and what it printed."""
    # Installing gave the peers their bytecode, and a clone may have none.
    compileall.compile_dir(Path(gk.__file__).parent, quiet=1)
    with clock(figures := {}):
        printed = process(module, *arguments)
    return figures, printed


def mesh_file(subject: Subject) -> Path:
    """The mesh without its unused vertices, which the peers cannot take."""
    if not (path := FOLDER / f"{subject.path.stem}.ply").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        io.write_mesh(path, *subject.arrays())
    return path


def observations(subject: Subject, count: int) -> Path:
    """A wave across the mesh, with noise."""
    vertices, random = io.read_mesh(mesh_file(subject))[0], np.random.default_rng(0)
    seen = random.choice(len(vertices), count, replace=False)
    wave = np.sin(8 * vertices[seen].sum(axis=1) / np.ptp(vertices, axis=0).sum())
    path = FOLDER / "observations.csv"
    io.write_table(path, {"vertex": seen, "value": wave + random.normal(0, 0.05, count)})
    return path


def fit_command(module: str, subject: Subject, count: int) -> list:
    """The words of a fit. The last is the model that it saves."""
    inputs = mesh_file(subject), observations(subject, count)
    saved = FOLDER / f"{subject.path.stem}.{module}"
    if module == OURS:
        return [OURS, "fit", *inputs, "--out", OUT, "--save", saved]
    return [module, "fit", *inputs, OUT, saved]


def fit(module: str, subject: Subject, count: int) -> dict:
    figures, _ = timed(*fit_command(module, subject, count))
    return figures | {"answer": pd.read_csv(OUT)["mean"]}


def predict(module: str, subject: Subject, count: int) -> dict:
    *_, saved = command = fit_command(module, subject, count)
    if not saved.exists():
        process(*command)
    option = ["--out"] if module == OURS else []
    return timed(module, "predict", saved, *option, OUT)[0] | {"answer": pd.read_csv(OUT)["mean"]}


def sample(module: str, subject: Subject) -> dict:
    path = mesh_file(subject)
    lengthscale = gk.Mesh.load(path).extent / 20
    words = ["sample_scipy", path, lengthscale, SAMPLES]
    if module == OURS:
        words = ["sample", path, "--lengthscale", lengthscale, "--num", SAMPLES, "--out"]
    return timed(module, *words, OUT)[0]


def eigen(module: str, command: str, subject: Subject, count: int) -> dict:
    option = ["--num"] if module == OURS else []
    figures, printed = timed(module, command, mesh_file(subject), *option, count)
    # LaPy's Laplacian is the plain cotangent one, so its values differ.
    return figures if "lapy" in command else figures | {"answer": np.array(printed.split(), float)}


def info(module: str, command: str, subject: Subject) -> dict:
    figures, printed = timed(module, command, subject.path)
    return figures | {"answer": float(re.search(r"area +(\S+)", printed)[1])}


def _model_race(job: Callable, subject: Subject, count: int) -> Race:
    """The peer's kernel is truncated and its search differs, so the means agree only roughly."""
    operation = f"`geokern {job.__name__}`, {count:,} values"
    peers = {"geometric_kernels + GPyTorch": partial(job, REGRESSION)}
    return Race(operation, subject.title, partial(job, OURS), peers, (subject, count), 0.2)


RACES = [
    _model_race(fit, subjects.SMALL_SCAN, 200),
    _model_race(fit, subjects.TERRAIN, 1000),
    _model_race(predict, subjects.SMALL_SCAN, 200),
    Race(
        f"`geokern sample`, {SAMPLES} prior paths",
        subjects.PART.title,
        partial(sample, OURS),
        {"SciPy": partial(sample, SURFACES)},
        (subjects.PART,),
    ),
    *(
        Race(
            f"`geokern eigen`, {count} values",
            subject.title,
            partial(eigen, OURS, "eigen"),
            {
                "SciPy": partial(eigen, SURFACES, "eigen_scipy"),
                "LaPy": partial(eigen, SURFACES, "eigen_lapy"),
            },
            (subject, count),
            1e-4,
        )
        for subject, count in ((subjects.SMALL_SCAN, 20), (subjects.SCAN, 200))
    ),
    *(
        Race(
            "`geokern info`",
            subject.title,
            partial(info, OURS, "info"),
            {"trimesh": partial(info, SURFACES, "info_trimesh")},
            (subject,),
            1e-5,
        )
        for subject in (subjects.SMALL_PART, subjects.PART)
    ),
]
