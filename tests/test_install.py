"""The package works when it is installed, away from the checkout. Nothing is downloaded."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir")
JOB = """
import geokern as gk
mesh = gk.Mesh([[0, 0, 0], [2, 0, 0], [0, 3, 0]], [[0, 1, 2]])
print(gk.__file__, mesh.laplacian()[1].sum(), sep="\\n")
"""


def run(*command, cwd, **variables):
    # Inside a git hook, GIT_DIR and the like would point git at the checkout.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    result = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def as_wheel(source):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", "dist", ".", cwd=source)
    return next(source.glob("dist/geokern-*-py3-none-any.whl"))


def as_git_url(source):
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *author, "commit", "--no-gpg-sign", "--message", "Snapshot", cwd=source)
    return f"git+{source.as_uri()}"


def modules(folder):
    return {path.relative_to(folder) for path in (folder / "geokern").rglob("*.py")}


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_installed_copy_is_whole_and_runs(package, tmp_path):
    # Building from a copy leaves no build folders in the checkout.
    source, target = tmp_path / "source", tmp_path / "target"
    shutil.copytree(
        ROOT / "geokern", source / "geokern", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    install = (sys.executable, "-m", "pip", "install", *OFFLINE, "--no-compile")
    run(*install, "--target", target, package(source), cwd=tmp_path)

    assert modules(target) == modules(source)
    assert (target / "geokern" / "py.typed").exists()
    output = run(sys.executable, "-c", JOB, cwd=tmp_path, PYTHONPATH=str(target))
    imported, area = output.splitlines()
    assert Path(imported) == target / "geokern" / "__init__.py"
    assert float(area) == pytest.approx(3)
