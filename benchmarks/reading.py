"""Time and peak memory of the file readers as files grow: `python -m benchmarks.reading`.

Each file is generated, read once in a new process, and deleted. The figures leave out imports.
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np
import psutil

from geokern import io

FRACTIONS = (1 / 16, 1 / 4, 1)
BATCH = 2**16


def terrain(count: int) -> tuple[np.ndarray, np.ndarray]:
    """A square of about `count` vertices with random heights, and twice as many triangles."""
    side = int(np.ceil(count**0.5))
    rows, columns = np.divmod(np.arange(side * side), side)
    vertices = np.column_stack([rows, columns, np.random.default_rng(0).random(side * side)])
    corner = np.flatnonzero((rows < side - 1) & (columns < side - 1))[:, None]
    return vertices, (corner + np.array([0, side, 1, 1, side, side + 1])).reshape(-1, 3)


def write_rows(stream: IO[str], pattern: str, rows: np.ndarray) -> None:
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        stream.write(pattern * len(batch) % tuple(batch.ravel().tolist()))


def write_ply(path: Path, count: int) -> None:
    io.write_mesh(path, *terrain(count))


def write_obj(path: Path, count: int) -> None:
    vertices, faces = terrain(count)
    with path.open("w") as stream:
        write_rows(stream, "v %.6f %.6f %.6f\n", vertices)
        write_rows(stream, "f %d %d %d\n", faces + 1)


def write_stl(path: Path, count: int) -> None:
    vertices, faces = terrain(count)
    facets = np.zeros(len(faces), [("points", "<f4", (4, 3)), ("attribute", "<u2")])
    facets["points"][:, 1:] = vertices.astype(np.float32)[faces]
    path.write_bytes(bytes(80) + len(faces).to_bytes(4, "little") + facets.tobytes())


def edge_writer(pattern: str) -> Callable[[Path, int], None]:
    """Random edges with weights, five to a node, each listed in one direction."""

    def write(path: Path, count: int) -> None:
        random = np.random.default_rng(0)
        ends = np.sort(random.integers(count // 5, size=(count, 2)))
        with path.open("w") as stream:
            stream.write("source,target,weight\n")
            write_rows(stream, pattern, np.column_stack([ends, random.integers(999, size=count)]))

    return write


CASES = {
    "ply": ("binary PLY", write_ply, ".ply", 2_000_000),
    "obj": ("OBJ", write_obj, ".obj", 2_000_000),
    "stl": ("binary STL", write_stl, ".stl", 2_000_000),
    "edges": ("edge list, integer labels", edge_writer("%d,%d,1.%d\n"), ".csv", 10_000_000),
    "labels": ("edge list, text labels", edge_writer("n%d,n%d,1.%d\n"), ".csv", 10_000_000),
}


def measure(path: Path) -> tuple[float, float]:
    """Seconds to read `path`, and the most by which resident memory grew, sampled every 2 ms."""
    for library in ("pandas", "scipy.sparse.csgraph", "scipy.spatial"):
        import_module(library)
    read: Callable[[Path], Any] = io.read_graph if path.suffix == ".csv" else io.read_mesh
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    read(path)
    seconds = time.perf_counter() - start
    done.set()
    return seconds, max(sizes) - sizes[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size")
    options = parser.parse_args()
    print("| File | Vertices or edges | File, MB | Seconds | Peak memory, MB |")
    print("|---|---:|---:|---:|---:|")
    for title, write, ending, largest in map(CASES.__getitem__, options.only):
        for fraction in FRACTIONS:
            count = round(largest * fraction * options.scale)
            with (
                tempfile.TemporaryDirectory() as folder,
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh,
            ):
                path = Path(folder, "input" + ending)
                write(path, count)
                seconds, peak = fresh.submit(measure, path).result()
                size = path.stat().st_size
            cells = f"{title} | {count:,} | {size / 1e6:,.0f} | {seconds:.2f} | {peak / 1e6:,.0f}"
            print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    main()
