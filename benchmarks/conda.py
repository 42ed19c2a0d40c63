"""Calling `conda_side.py` in the environment that GEOKERN_CONDA names, if it names one."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from scipy import sparse

_PROCESSES = 2


def in_conda(matrix: sparse.csr_array, top: float) -> dict:
    """SLEPc's figures, if any. Its clock leaves out the launch and passing the matrix."""
    if "GEOKERN_CONDA" not in os.environ:
        return {}
    programs = Path(os.environ["GEOKERN_CONDA"], "bin")
    launch = programs / "mpiexec", "--allow-run-as-root", "--oversubscribe", "-n", str(_PROCESSES)
    side = programs / "python", Path(__file__).with_name("conda_side.py")
    environment = os.environ | {"OMPI_MCA_btl": "self,sm", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(path := Path(folder, "matrix.npz"), matrix, compressed=False)
        output = subprocess.check_output([*launch, *side, path, str(top)], env=environment)
    return json.loads(output)
