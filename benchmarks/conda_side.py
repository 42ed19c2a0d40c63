"""SLEPc's and CHOLMOD's sides, which run in the Python of a conda-forge environment.

`python conda_side.py JOB MATRIX.npz NUMBER...` prints the job's figures, without importing geokern.
"""

import json
import sys
import time

import numpy as np
from scipy import sparse


def _slepc(matrix: sparse.csr_array, options: str) -> dict:
    """Krylov-Schur on a shifted inverse, to the residual that geokern reaches."""
    from petsc4py import PETSc
    from slepc4py import SLEPc

    PETSc.Options().insertString(f"-eps_hermitian -st_type sinvert -eps_tol 1e-8 {options}")
    operator = PETSc.Mat().createAIJ(matrix.shape)
    operator.setUp()
    own = matrix[slice(*operator.getOwnershipRange())]
    operator.setValuesCSR(own.indptr.astype(np.int32), own.indices.astype(np.int32), own.data)
    operator.assemble()
    operator.setOption(PETSc.Mat.Option.SYMMETRIC, True)
    solver = SLEPc.EPS().create()
    solver.setOperators(operator)
    solver.setFromOptions()
    start = time.perf_counter()
    solver.solve()
    seconds = time.perf_counter() - start
    values = sorted(solver.getEigenvalue(i).real for i in range(solver.getConverged()))
    return {"seconds": seconds, "answer": values} if PETSc.COMM_WORLD.rank == 0 else {}


_CHOLESKY = "-st_ksp_type preonly -st_pc_type cholesky -st_pc_factor_mat_ordering_type nd"


def lowest(matrix: sparse.csr_array, count: float, shift: float) -> dict:
    figures = _slepc(matrix, f"{_CHOLESKY} -eps_nev {count:.0f} -eps_target {-shift}")
    return figures | {"answer": figures["answer"][: int(count)]}


def slicing(matrix: sparse.csr_array, top: float, partitions: float) -> dict:
    """All eigenpairs below `top`, with one process for each partition of the interval."""
    parts = f"-eps_krylovschur_partitions {partitions:.0f}"
    return _slepc(matrix, f"{_CHOLESKY} -eps_interval {-1e-3 * top},{top} {parts}")


def cholmod(matrix: sparse.csr_array, factors: float, columns: float) -> dict:
    """Order once, factor at several shifts, and solve with the last factor."""
    from sksparse.cholmod import analyze

    matrix, values = sparse.csc_matrix(matrix), np.ones((matrix.shape[0], int(columns)), order="F")
    start = time.perf_counter()
    factor, answer = analyze(matrix), []
    for shift in range(int(factors)):
        factor.cholesky_inplace(matrix, beta=shift * matrix.diagonal().min())
        answer.append(factor.logdet())
    if columns:
        factor(values)
    return {"seconds": time.perf_counter() - start, "answer": answer}


if __name__ == "__main__":
    job, path, *numbers = sys.argv[1:]
    if found := globals()[job](sparse.csr_array(sparse.load_npz(path)), *map(float, numbers)):
        print(json.dumps(found))
