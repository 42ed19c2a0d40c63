import shutil
from pathlib import Path

import numpy as np
import pytest

from geokern.cli import main
from geokern.io import write_mesh
from tests.shapes import icosphere

DATA = Path(__file__).parents[2] / "data"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """A working folder with a ball, a road network, and observations on each."""
    monkeypatch.chdir(tmp_path)
    vertices, faces = icosphere(2)
    write_mesh("ball.ply", vertices, faces)
    np.savetxt("ball.xyz", vertices)
    noise = np.random.default_rng(0).normal(0, 0.05, len(vertices))
    rows = [f"{i},{vertices[i, 2] + noise[i]:.4f}" for i in range(0, len(vertices), 4)]
    Path("heights.csv").write_text("\n".join(["vertex,height", *rows, ""]))
    for name in ("edges", "nodes", "observations"):
        shutil.copy(DATA / f"roads_{name}.csv", f"{name}.csv")


@pytest.fixture
def geokern(capsys):
    """Runs a command that must succeed, and returns its stdout and stderr."""

    def run(command):
        status, printed = main(command.split()), capsys.readouterr()
        assert status == 0, printed.err
        return printed

    return run


@pytest.fixture
def refusal(capsys):
    """Runs a command that must be refused before it changes a file, and returns the one line."""

    def contents():
        return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}

    def run(command):
        before = contents()
        status, printed = main(command.split()), capsys.readouterr()
        assert status == 2 and not printed.out and contents() == before
        (line,) = printed.err.splitlines()
        assert line.startswith("geokern: error: ") and "GEOKERN_TRACEBACK" not in line
        return line

    return run
