"""The lowest eigenpairs of a space, from its Laplacian."""

from scipy import sparse
from scipy.sparse import linalg

from benchmarks import subjects
from benchmarks.harness import clock
from benchmarks.races import Race
from benchmarks.subjects import Subject


def ours(subject: Subject, count: int) -> dict:
    space = subject.space()
    space.laplacian()
    with clock(figures := {}):
        values = space.eigenpairs(count).values
    return figures | {"answer": values}


def arpack(subject: Subject, count: int) -> dict:
    stiffness, mass = subject.space().laplacian()
    with clock(figures := {}):
        scales = sparse.diags_array(mass**-0.5)
        matrix = (scales @ stiffness @ scales).tocsc()
        values, _ = linalg.eigsh(matrix, count, sigma=-1e-6 * matrix.diagonal().min() - 1e-9)
    return figures | {"answer": sorted(values)}


RACES = [
    Race("100 eigenpairs", subject.title, ours, {"SciPy": arpack}, (subject, 100))
    for subject in (subjects.SMALL_SCAN, subjects.SCAN)
]
