"""SLEPc's side, which runs in the Python of a conda-forge environment.

`mpiexec python conda_side.py MATRIX.npz TOP` prints its figures, without importing geokern.
"""

import json
import sys
import time

import numpy as np
from scipy import sparse

_OPTIONS = (
    "-eps_hermitian -st_type sinvert -eps_tol 1e-8 "
    "-st_ksp_type preonly -st_pc_type cholesky -st_pc_factor_mat_ordering_type nd"
)


def slicing(matrix: sparse.csr_array, top: float) -> dict:
    """All eigenpairs below `top`, with one process for each partition of the interval.

    This is Krylov-Schur on a shifted inverse, to the residual that geokern reaches.
    """
    from petsc4py import PETSc
    from slepc4py import SLEPc

    parts = f"-eps_krylovschur_partitions {PETSc.COMM_WORLD.size}"
    PETSc.Options().insertString(f"{_OPTIONS} -eps_interval {-1e-3 * top},{top} {parts}")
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


if __name__ == "__main__":
    path, top = sys.argv[1:]
    if found := slicing(sparse.csr_array(sparse.load_npz(path)), float(top)):
        print(json.dumps(found))
