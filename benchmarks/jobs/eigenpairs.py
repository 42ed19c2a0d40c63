"""The lowest eigenpairs of a mesh, from its arrays, Laplacian included."""

import numpy as np

import geokern as gk
from benchmarks.harness import clock
from benchmarks.subjects import mesh_arrays

COUNT = 1000


def ours(name: str, subdivisions: int) -> dict:
    vertices, faces = mesh_arrays(name, subdivisions)
    with clock(figures := {"vertices": len(vertices)}):
        mesh = gk.Mesh(vertices, faces)
        pairs = mesh.eigenpairs(COUNT)
    (stiffness, mass), residual, skew = mesh.laplacian(), 0.0, 0.0
    for first in range(0, COUNT, 50):  # in strips, so that checking does not set the peak
        vectors, values = pairs.rows[:, first : first + 50].copy(), pairs.values[first : first + 50]
        weighted = mass[:, None] * vectors
        errors = (stiffness @ vectors - weighted * values) / np.sqrt(mass)[:, None]
        residual = max(residual, np.linalg.norm(errors, axis=0).max() / pairs.values[-1])
        skew = max(skew, abs(weighted.T @ pairs.rows - np.eye(50, COUNT, first)).max())
    return figures | {"residual": residual, "skew": skew, "top": pairs.values[-1]}


def peer(name: str, subdivisions: int) -> dict:
    from geometric_kernels.spaces import Mesh

    vertices, faces = mesh_arrays(name, subdivisions)
    with clock(figures := {}):
        values = Mesh(vertices, faces).get_eigensystem(COUNT)[1]
    return figures | {"top": float(values.max())}
