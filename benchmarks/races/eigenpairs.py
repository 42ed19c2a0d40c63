"""The lowest eigenpairs of a space. Its Laplacian is made before the clock starts."""

import numpy as np
from scipy import linalg as dense
from scipy import sparse
from scipy.sparse import linalg

from benchmarks import subjects
from benchmarks.conda import in_conda
from benchmarks.harness import clock
from benchmarks.races import Race
from benchmarks.subjects import Subject

COUNT = 100


def ours(subject: Subject) -> dict:
    space = subject.space()
    space.laplacian()
    with clock(figures := {}):
        values = space.eigenpairs(COUNT).values
    return figures | {"answer": values}


def _operator(subject: Subject) -> tuple[sparse.csr_array, float]:
    """The symmetric form of the Laplacian, and a shift just below its spectrum."""
    spectrum = subject.space().spectrum
    return spectrum.matrix, 1e-6 * spectrum.typical


def arpack(subject: Subject) -> dict:
    matrix, shift = _operator(subject)
    with clock(figures := {}):
        values, _ = linalg.eigsh(matrix.tocsc(), COUNT, sigma=-shift, tol=1e-8)
    return figures | {"answer": np.sort(values)}


def arpack_by_products(subject: Subject) -> dict:
    matrix, _ = _operator(subject)
    with clock(figures := {}):
        linalg.eigsh(matrix, COUNT, which="SA", tol=1e-8)
    return figures


def lapack(subject: Subject) -> dict:
    matrix, _ = _operator(subject)
    with clock(figures := {}):
        values, _ = dense.eigh(matrix.toarray(), subset_by_index=(0, COUNT - 1))
    return figures | {"answer": values}


def slepc(subject: Subject) -> dict:
    matrix, shift = _operator(subject)
    return in_conda("lowest", matrix, COUNT, shift)


def lapy(subject: Subject) -> dict:
    from lapy import Solver, TriaMesh

    solver = Solver(TriaMesh(*subject.arrays()), lump=True)
    with clock(figures := {}):
        solver.eigs(COUNT)
    return figures


def pygsp(subject: Subject) -> dict:
    from pygsp.graphs import Graph

    graph = Graph(*subject.arrays())
    with clock(figures := {}):
        graph.compute_fourier_basis(COUNT)
    return figures


def _peers(subject: Subject) -> dict:
    peers = {"SLEPc": slepc, "SciPy": arpack}
    if subject is subjects.SMALL_SOCIAL:
        peers["SciPy, dense"] = lapack
    if subject is subjects.SOCIAL:
        peers["SciPy, unshifted"] = arpack_by_products
    return peers | {"Mesh": {"LaPy": lapy}, "Graph": {"pygsp": pygsp}}.get(subject.kind, {})


RACES = [
    Race(f"{COUNT} eigenpairs", subject.title, ours, _peers(subject), (subject,))
    for subject in (*subjects.MESHES, *subjects.GRAPHS, *subjects.CLOUDS)
]
