"""The lowest eigenpairs of a mesh, from its arrays, Laplacian included."""

import time
from collections.abc import Callable

import numpy as np

import geokern as gk
from benchmarks.conda import in_conda
from benchmarks.harness import clock

COUNT = 1000


def ours(arrays: Callable) -> dict:
    vertices, faces = arrays()
    with clock(figures := {}):
        mesh = gk.Mesh(vertices, faces)
        mesh.laplacian()
        start = time.perf_counter()
        pairs = mesh.eigenpairs(COUNT)
        figures["solving"] = time.perf_counter() - start
    (stiffness, mass), residual, skew = mesh.laplacian(), 0.0, 0.0
    for first in range(0, COUNT, 50):  # in strips, so that checking does not set the peak
        vectors, values = pairs.rows[:, first : first + 50].copy(), pairs.values[first : first + 50]
        weighted = mass[:, None] * vectors
        errors = (stiffness @ vectors - weighted * values) / np.sqrt(mass)[:, None]
        residual = max(residual, np.linalg.norm(errors, axis=0).max() / pairs.values[-1])
        skew = max(skew, abs(weighted.T @ pairs.rows - np.eye(50, COUNT, first)).max())
    return figures | {"residual": residual, "skew": skew, "top": pairs.values[-1]}


def peer(arrays: Callable) -> dict:
    from geometric_kernels.spaces import Mesh

    vertices, faces = arrays()
    with clock(figures := {}):
        Mesh(vertices, faces).get_eigensystem(COUNT)
    return figures


def slepc(arrays: Callable, top: float) -> dict:
    """Spectrum slicing, which is given the Laplacian and the highest eigenvalue wanted."""
    matrix = gk.Mesh(*arrays()).spectrum.matrix
    figures = in_conda(matrix, top * (1 + 1e-6))
    if "answer" in figures and len(figures["answer"]) != COUNT:
        raise RuntimeError(f"SLEPc found {len(figures['answer'])} eigenvalues up to geokern's last")
    return figures
