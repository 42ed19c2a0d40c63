"""Make the files in this folder. Run `python -m data.make_data` from the repository's root."""

import sys
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra, minimum_spanning_tree
from scipy.spatial import Delaunay

from tests.shapes import grid_mesh, uneven_sphere

# Each limb is a chain of balls `x, y, z, radius`, mirrored in x. The figure is a dancer, z up and
# facing -y, whose hands almost meet above the head.
TRUNK = [(0, 0, 0.80, 0.150), (0, 0, 0.98, 0.128), (0, -0.005, 1.17, 0.150)]
NECK = [(0, 0, 1.25, 0.060), (0, 0, 1.45, 0.055)]
HEAD = [(0, -0.015, 1.50, 0.112), (0, 0, 1.545, 0.128)]
ARM = [
    (0.13, 0, 1.245, 0.078),
    (0.28, -0.01, 1.37, 0.064),
    (0.365, -0.02, 1.55, 0.056),
    (0.31, -0.03, 1.73, 0.052),
    (0.18, -0.04, 1.845, 0.045),
    (0.072, -0.04, 1.875, 0.061),
]
LEG = [
    (0.09, 0, 0.76, 0.105),
    (0.115, -0.01, 0.58, 0.090),
    (0.10, -0.015, 0.41, 0.068),
    (0.092, 0.01, 0.27, 0.069),
    (0.068, 0.01, 0.075, 0.052),
    (0.145, -0.12, 0.048, 0.048),
]


def figure_depth(points):
    """Roughly the signed distance to the figure: its limbs' distances under a smooth minimum."""
    points = np.concatenate([np.abs(points[..., :1]), points[..., 1:]], axis=-1)
    limbs = []
    for chain in map(np.array, (TRUNK, NECK, HEAD, ARM, LEG)):
        steps = np.linspace(0, len(chain) - 1, 24 * len(chain))
        balls = np.column_stack([np.interp(steps, range(len(chain)), c) for c in chain.T])
        for _ in range(60):
            balls[1:-1] = (balls[:-2] + balls[1:-1] + balls[2:]) / 3
        limbs.append(
            np.min([np.linalg.norm(points - b[:3], axis=-1) - b[3] for b in balls], axis=0)
        )
    return -np.logaddexp.reduce(-50 * np.array(limbs)) / 50


def surface_net(depth, axes):
    """A vertex in each grid cell that `depth = 0` crosses, and a quad across each cut edge."""
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    inside = depth(grid) < 0
    quads = []
    for axis in range(3):
        u, v = np.roll(np.eye(3, dtype=int), -axis, axis=0)[1:]
        cut = np.argwhere(np.diff(inside, axis=axis))
        ring = cut[:, None] - np.array([0 * u, u, u + v, v])
        quads.append(np.where(inside[tuple(cut.T)][:, None, None], ring, ring[:, ::-1]))
    cells, quads = np.unique(np.concatenate(quads).reshape(-1, 3), axis=0, return_inverse=True)
    return (grid[tuple(cells.T)] + grid[tuple(cells.T + 1)]) / 2, quads.reshape(-1, 4)


def relax(depth, vertices, polygons, rounds):
    """Even out a mesh: move each vertex towards its neighbours, then back to `depth = 0`."""
    ends = (polygons.ravel(), np.roll(polygons, 1, axis=1).ravel())
    links = sparse.csr_array((np.ones(polygons.size), ends))
    nudges = 1e-4 * np.vstack([np.zeros(3), np.eye(3)])
    for _ in range(rounds):
        vertices = (vertices + links @ vertices / links.sum(axis=1)[:, None]) / 2
        probes = depth(vertices[:, None] + nudges)
        slope = (probes[:, 1:] - probes[:, :1]) / 1e-4
        vertices = vertices - probes[:, :1] * slope / (slope**2).sum(axis=1, keepdims=True)
    return vertices


def figure():
    # A plane of the grid runs between the hands, so that no cell holds both.
    axes = [0.032 * np.arange(low, high) for low, high in ((-15, 16), (-8, 8), (-2, 64))]
    vertices, quads = surface_net(figure_depth, axes)
    vertices = relax(figure_depth, vertices, quads, 6)
    diagonals = np.linalg.norm(vertices[quads[:, :2]] - vertices[quads[:, 2:]], axis=2).round(6)
    quads = np.where(diagonals[:, :1] <= diagonals[:, 1:], quads, np.roll(quads, 1, axis=1))
    faces = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return relax(figure_depth, vertices, faces, 6), faces


def figure_signal(vertices, faces):
    """Warm in one hand and foot and cold in the others, fading with distance along the surface."""
    one, other = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    lengths = np.linalg.norm(vertices[one] - vertices[other], axis=1)
    links = sparse.csr_array((lengths, (one, other)))
    sources = [(0.01, -0.04, 1.875), (-0.01, -0.04, 1.875), (0.1, 0, 0), (-0.1, 0, 0), (0, 0, 1.7)]
    nearest = [np.linalg.norm(vertices - source, axis=1).argmin() for source in sources]
    widths = np.array([[0.5], [0.5], [0.4], [0.4], [0.25]])
    signal = [2.0, -2.0, -1.5, 1.5, 0.8] @ np.exp(
        -((dijkstra(links, indices=nearest) / widths) ** 2) / 2
    )
    links.data[:] = 1
    for _ in range(10):  # paths along edges zigzag, which leaves ripples
        signal = links @ signal / links.sum(axis=1)
    return signal


def terrain():
    vertices, faces = grid_mesh(40, 30)
    x, y = vertices[:, 0] * 4, vertices[:, 1] * 3
    hills = [(1.0, 2.0, 0.9, 0.55), (2.9, 0.9, 0.7, 0.5), (3.1, 2.4, 0.4, 0.35)]
    z = sum(top * np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * w**2)) for a, b, top, w in hills)
    return np.column_stack([x, y, z + 0.06 * np.sin(4 * x + 2 * y) * np.cos(3 * y)]), faces


def roads(rng):
    """A town's junctions, and its roads, which cross the river at two bridges only."""
    places = 10 * grid_mesh(20, 16)[0][:, :2] * [1, 0.8] + rng.uniform(-0.17, 0.17, (320, 2))
    bank = places[:, 0] - 5 - 0.9 * np.sin(0.8 * places[:, 1])
    places, east = places[np.abs(bank) > 0.2], bank[np.abs(bank) > 0.2] > 0
    pairs = Delaunay(places).simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    lengths = np.linalg.norm(places[pairs[:, 0]] - places[pairs[:, 1]], axis=1)
    crossing = east[pairs[:, 0]] != east[pairs[:, 1]]
    links = sparse.csr_array((lengths * ~crossing, tuple(pairs.T)), shape=(len(places),) * 2)
    links.eliminate_zeros()
    keep = minimum_spanning_tree(links).toarray()[tuple(pairs.T)] > 0
    keep |= ~crossing & (lengths < 0.72) & (rng.random(len(pairs)) < 0.72)
    for height in (1.5, 6.5):
        away = np.abs(places[pairs, 1].mean(axis=1) - height) + lengths
        keep[np.where(crossing, away, np.inf).argmin()] = True
    return places, pairs[keep], lengths[keep]


def road_speeds(places, pairs, lengths):
    """Free flow at 60, less two jams that spread along the roads and not across the river."""
    links = sparse.csr_array((lengths, tuple(pairs.T)), shape=(len(places),) * 2)
    assert connected_components(links, directed=False)[0] == 1
    jams = [np.linalg.norm(places - jam, axis=1).argmin() for jam in ((4.3, 4.0), (8.5, 1.5))]
    return 60 - [42, 25] @ np.exp(-((dijkstra(links, directed=False, indices=jams) / 2) ** 2) / 2)


def write_ply(path, vertices, faces):
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    records = np.empty(len(faces), dtype=[("count", "u1"), ("corners", "<i4", 3)])
    records["count"], records["corners"] = 3, faces
    path.write_bytes(header.encode() + vertices.astype("<f4").tobytes() + records.tobytes())


def write_obj(path, vertices, faces):
    with path.open("w", newline="\n") as file:
        np.savetxt(file, vertices, "v %.4f %.4f %.4f")
        np.savetxt(file, faces + 1, "f %d %d %d")


def write_csv(path, header, formats, *columns):
    np.savetxt(path, np.column_stack(columns), formats, header=header, comments="")


def main(folder):
    rng = np.random.default_rng(0)
    vertices, faces = figure()
    truth = figure_signal(vertices, faces)
    seen = np.sort(rng.choice(len(vertices), 60, replace=False))
    noisy = truth[seen] + 0.1 * rng.standard_normal(len(seen))
    write_ply(folder / "figure.ply", vertices, faces)
    write_csv(folder / "figure_truth.csv", "vertex,value", "%d,%.4f", range(len(truth)), truth)
    write_csv(folder / "figure_observations.csv", "vertex,value", "%d,%.3f", seen, noisy)

    write_ply(folder / "sphere.ply", *uneven_sphere())
    write_obj(folder / "terrain.obj", *terrain())

    rng = np.random.default_rng(1)
    places, pairs, lengths = roads(rng)
    seen = np.sort(rng.choice(len(places), 80, replace=False))
    speeds = road_speeds(places, pairs, lengths)[seen] + 1.5 * rng.standard_normal(len(seen))
    weights = lengths.mean() / lengths
    write_csv(folder / "roads_edges.csv", "source,target,weight", "%d,%d,%.3f", pairs, weights)
    write_csv(folder / "roads_nodes.csv", "node,x,y", "%d,%.3f,%.3f", range(len(places)), places)
    write_csv(folder / "roads_observations.csv", "node,speed", "%d,%.1f", seen, speeds)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
