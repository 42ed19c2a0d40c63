"""Run geokern and its peers side by side, and print the tables of docs/benchmarks.md."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.tables import TABLES

_PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
_COMPILE = """
import geokern as gk
from tests.shapes import icosphere
mesh = gk.Mesh(*icosphere(5))
mesh.eigenpairs(10), mesh.filter(lambda at: 1 / (1 + at), mesh.vertices)
gp = gk.ExactGP(gk.Matern(mesh), method="filter").fit(mesh.vertices[:9], range(9), False)
gp.predict(), gp.predict([0])
gk.ExactGP(gk.Matern(mesh, 1)).fit(mesh.vertices[:9], range(9))
"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"some of {', '.join(TABLES)}; by default all")
    parser.add_argument("--write", action="store_true", help="also put the tables into the page")
    parser.add_argument("--no-peers", action="store_true", help="run only geokern's side")
    arguments = parser.parse_args()
    for name in set(arguments.tables).difference(TABLES):
        parser.error(f"there is no table {name!r}")
    if not Path(os.environ.get("GEOKERN_TEST_DATA", "-")).is_dir():
        parser.error("set GEOKERN_TEST_DATA to the folder of data that docs/benchmarks.md lists")
    subprocess.run([sys.executable, "-c", _COMPILE], check=True)
    for name in arguments.tables or TABLES:
        text = TABLES[name](not arguments.no_peers)
        print(f"## {name}\n\n{text}\n", flush=True)
        if arguments.write:
            slot = rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)"
            _PAGE.write_text(re.sub(slot, rf"\1\n{text}\n\n\2", _PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
