"""From arrays to a Laplacian, and from positions to points of a surface."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csgraph

import geokern as gk
from benchmarks import subjects
from benchmarks.harness import clock
from benchmarks.races import Race
from benchmarks.subjects import Subject


def laplacian(subject: Subject) -> dict:
    space = subject.space()
    with clock(figures := {}):
        stiffness, mass = space.laplacian()
    return figures | {"answer": _summary(subject, stiffness, mass)}


def _summary(subject: Subject, stiffness: Any, mass: np.ndarray) -> np.ndarray:
    """The triangles of a cloud turn on rounding, so clouds are compared by their area."""
    return mass.sum() if subject.kind == "PointCloud" else stiffness.diagonal()


def robust(subject: Subject) -> dict:
    import robust_laplacian

    arrays = [np.array(array) for array in subject.arrays()]
    name = "mesh_laplacian" if subject.kind == "Mesh" else "point_cloud_laplacian"
    with clock(figures := {}):
        stiffness, mass = getattr(robust_laplacian, name)(*arrays)
    return figures | {"answer": _summary(subject, stiffness, mass.diagonal())}


def cotangent(library: str, subject: Subject) -> dict:
    """The plain cotangent matrix, which has negative weights where a mesh is not Delaunay."""
    import lapy
    import potpourri3d

    vertices, faces = subject.arrays()
    mesh = lapy.TriaMesh(vertices, faces)
    with clock(figures := {}):
        if library == "LaPy":
            lapy.Solver(mesh, lump=True)
        else:
            potpourri3d.cotan_laplacian(vertices, faces), potpourri3d.vertex_areas(vertices, faces)
    return figures


def scipy_laplacian(subject: Subject) -> dict:
    (adjacency,) = subject.arrays()
    with clock(figures := {}):
        stiffness = csgraph.laplacian(adjacency).tocsr()
    return figures | {"answer": stiffness.diagonal()}


def pygsp_laplacian(subject: Subject) -> dict:
    from pygsp import graphs

    graph = graphs.Graph(*subject.arrays())
    with clock(figures := {}):
        graph.compute_laplacian()
    return figures | {"answer": graph.L.diagonal()}


def _positions(subject: Subject, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A mesh, and positions about a fifth of an edge away from it."""
    (vertices, faces), random = subject.arrays(), np.random.default_rng(0)
    corners = vertices[faces[random.integers(len(faces), size=count)]]
    inside = np.einsum("nc,nck->nk", random.dirichlet([1, 1, 1], count), corners)
    edge = np.median(np.linalg.norm(corners[:, 0] - corners[:, 1], axis=1))
    return vertices, faces, inside + 0.2 * edge * random.standard_normal(inside.shape)


def locating(subject: Subject, count: int) -> dict:
    vertices, faces, positions = _positions(subject, count)
    mesh = gk.Mesh(vertices, faces)
    with clock(figures := {}):
        points = mesh.locate(positions)
    nearest = mesh.interpolation(points) @ vertices
    return figures | {"answer": np.linalg.norm(nearest - positions, axis=1)}


def pcu_locating(subject: Subject, count: int) -> dict:
    from point_cloud_utils import closest_points_on_mesh

    vertices, faces, positions = _positions(subject, count)
    with clock(figures := {}):
        distances, _, _ = closest_points_on_mesh(positions, vertices, faces)
    return figures | {"answer": distances}


_COTANGENT = {name: partial(cotangent, name) for name in ("LaPy", "potpourri3d")}
_GRAPH_PEERS = {"pygsp": pygsp_laplacian, "SciPy": scipy_laplacian}

RACES = [
    *(
        Race("Laplacian", each.title, laplacian, {"robust_laplacian": robust}, (each,))
        for each in subjects.MESHES
    ),
    *(
        Race("Laplacian", each.title, laplacian, {"robust_laplacian": robust}, (each,), 1e-2)
        for each in subjects.CLOUDS
    ),
    *(
        Race("Laplacian, against plain cotangents", each.title, laplacian, _COTANGENT, (each,))
        for each in (subjects.SCAN, subjects.PART)
    ),
    *(
        Race("Laplacian", each.title, laplacian, _GRAPH_PEERS, (each,))
        for each in (subjects.SMALL_ROADS, subjects.ROADS, subjects.SOCIAL)
    ),
    *(
        Race(
            f"locate {count:,} positions",
            each.title,
            locating,
            {"point-cloud-utils": pcu_locating},
            (each, count),
        )
        for each, count in ((subjects.SMALL_SCAN, 1000), (subjects.PART, 100_000))
    ),
]
