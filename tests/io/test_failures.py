"""The readers in a process of their own: what they import, and how they meet a memory cap."""

import subprocess
import sys

import pytest

from geokern import io

CAPPED = """
import resource, sys, pandas, psutil, scipy.sparse
from geokern import io
cap = psutil.Process().memory_info().vms + 150_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    try:
        print(len((io.read_graph if path.endswith((".csv", ".mtx")) else io.read_mesh)(path)[1]))
    except ValueError as error:
        print(type(error).__name__, error)
"""


def run(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_under_a_cap_large_files_are_refused_and_small_ones_read(save):
    triangle = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
    large = [
        save("large.obj", triangle + "f 1 2 3\n" * 5_000_000),
        save("large.csv", "0,1\n" * 3_000_000),
        save(
            "large.mtx",
            "%%MatrixMarket matrix coordinate pattern general\n1000000000 1000000000 0\n",
        ),
    ]
    small = [save("small.obj", triangle + "f 1 2 3\n" * 1000), save("small.csv", "0,1\n1,2\n")]
    messages = run(CAPPED, *large, *small)
    for path, message in zip(large, messages, strict=False):
        assert message.startswith(f"TooLargeError {path}: reading it needs about")
    assert messages[3:] == ["1000", "3"]


def test_importing_is_light():
    loaded = run("import sys, geokern.io; print(*sys.modules, sep='\\n')")
    assert not {"torch", "pandas", "networkx", "trimesh", "scipy", "meshio", "nibabel"} & {*loaded}


def test_a_path_must_be_a_name():
    with pytest.raises(ValueError, match="path must be a file name, not list"):
        io.read_mesh([1, 2])
