"""Files to spaces, results to files, and models to and from files."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import csv as arrow_csv
from scipy import sparse

import geokern as gk
from benchmarks import subjects
from benchmarks.harness import clock
from benchmarks.races import Race
from benchmarks.subjects import Subject
from geokern import io


@contextmanager
def scratch(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, name)


def loading(module: str, read: Callable[[Any, str], Any], subject: Subject) -> dict:
    """Time `read(module, path)`, which gives `(vertices, faces)`, an adjacency or points."""
    library, path = import_module(module), str(subject.path)
    with clock(figures := {}):
        found = read(library, path)
    return figures | {"answer": _summary(subject, found)}


def _summary(subject: Subject, found: Any) -> Any:
    """What does not depend on how a reader numbers the vertices."""
    if subject.kind == "Mesh":
        a, b, c = np.asarray(found[0], float)[np.asarray(found[1]).T]
        return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum()
    if subject.kind == "Graph":
        degrees = sparse.csr_array(found).sum(axis=1) - found.diagonal()
        return np.sort(degrees[degrees > 0])
    return found


def _geokern(library: Any, path: str, kind: str) -> Any:
    space = getattr(library, kind).load(path)
    if kind == "Mesh":
        return space.vertices, space.faces
    return space.points if kind == "PointCloud" else space.adjacency


def _trimesh(trimesh: Any, path: str) -> tuple:
    mesh = trimesh.load_mesh(path, process=path.lower().endswith(".stl"))  # STL must be welded
    return mesh.vertices, mesh.faces


def _trimesh_points(trimesh: Any, path: str) -> np.ndarray:
    return trimesh.load(path, process=False).vertices


def _meshio(meshio: Any, path: str) -> tuple:
    mesh = meshio.read(path)
    return mesh.points, mesh.cells_dict["triangle"]


def _pcu(pcu: Any, path: str) -> tuple:
    vertices, faces = pcu.load_mesh_vf(path)
    if path.lower().endswith(".stl"):
        return pcu.deduplicate_mesh_vertices(vertices, faces, 1e-9, return_index=False)
    return vertices, faces


def _pcu_points(pcu: Any, path: str) -> np.ndarray:
    return pcu.load_mesh_v(path)


def _potpourri(potpourri: Any, path: str) -> tuple:
    return potpourri.read_mesh(path)


def _loadtxt(numpy: Any, path: str) -> np.ndarray:
    return numpy.loadtxt(path)


def _pandas_points(pandas: Any, path: str) -> np.ndarray:
    return pandas.read_csv(path, sep=" ", header=None, engine="pyarrow").to_numpy()


def _pandas(pandas: Any, path: str) -> sparse.csr_array:
    edges = pandas.read_csv(path, engine="pyarrow" if Path(path).stat().st_size > 1e5 else "c")
    ends, nodes = pandas.factorize(edges.iloc[:, :2].to_numpy().ravel(), sort=True)
    weights = edges["weight"].to_numpy() if "weight" in edges else np.ones(len(edges))
    forward = sparse.csr_array((weights, (ends[::2], ends[1::2])), shape=(len(nodes),) * 2)
    return forward.maximum(forward.T)


def _networkx(networkx: Any, path: str) -> sparse.csr_array:
    edges = pd.read_csv(path)
    graph = networkx.from_pandas_edgelist(edges, *edges.columns[:2], list(edges)[2:] or None)
    return networkx.to_scipy_sparse_array(graph)


def _load_race(subject: Subject, peers: dict[str, tuple[str, Callable]]) -> Race:
    sides = {name: partial(loading, *peer) for name, peer in peers.items()}
    ours = partial(loading, "geokern", partial(_geokern, kind=subject.kind))
    ending = Path(subject.file).suffix[1:].upper()
    return Race(f"load {ending}", subject.title, ours, sides, (subject,))


_MESH_READERS = {
    "point-cloud-utils": ("point_cloud_utils", _pcu),
    "potpourri3d": ("potpourri3d", _potpourri),  # which geometric_kernels calls
    "trimesh": ("trimesh", _trimesh),
    "meshio": ("meshio", _meshio),
}
# meshio refuses an OBJ file that has more normals than vertices.
_SCAN_READERS = {name: peer for name, peer in _MESH_READERS.items() if name != "meshio"}
_GRAPH_READERS = {"pandas + SciPy": ("pandas", _pandas), "networkx": ("networkx", _networkx)}
_TABLE_READERS = {"pandas": ("pandas", _pandas_points), "NumPy": ("numpy", _loadtxt)}
_CLOUD_READERS = {
    "point-cloud-utils": ("point_cloud_utils", _pcu_points),
    "trimesh": ("trimesh", _trimesh_points),
}


def _results(subject: Subject) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    vertices, faces = subject.arrays()
    mean, std = np.random.default_rng(0).random((2, len(vertices)))
    return vertices, faces, {"mean": mean, "std": std}


def writing_mesh(subject: Subject, peer: bool = False) -> dict:
    import meshio

    vertices, faces, fields = _results(subject)
    cells = {"triangle": faces.astype(np.int32)}
    with scratch("out.ply") as path:
        with clock(figures := {}):
            if peer:
                meshio.write_points_cells(path, vertices, cells, fields)
            else:
                io.write_mesh(path, vertices, faces, fields)
        return figures | {"answer": io.read_points(path)}


def writing_table(write: Callable[[Path, dict], None], subject: Subject) -> dict:
    vertices, _, fields = _results(subject)
    with scratch("out.csv") as path:
        with clock(figures := {}):
            write(path, {"vertex": np.arange(len(vertices))} | fields)
        return figures | {"answer": io.read_observations(path, "std").values}


def _to_csv(path: Path, columns: dict) -> None:
    pd.DataFrame(columns).to_csv(path, index=False)


def _arrow_csv(path: Path, columns: dict) -> None:
    arrow_csv.write_csv(pyarrow.table(columns), path)


def _observations(count: int) -> tuple[np.ndarray, np.ndarray]:
    x = np.random.default_rng(0).random((count, 2))
    return x, np.sin(6 * x[:, 0]) * x[:, 1]


def _round_trip(save: Callable, load: Callable, mean: Callable, predict: bool) -> dict:
    """Time saving and loading, and with `predict` also the first prediction afterwards."""
    with scratch("model") as path, clock(figures := {}):
        save(path)
        again = load(path)
        answer = mean(again) if predict else None
    return figures | {"answer": answer if predict else mean(again)}


def saving_ours(count: int, predict: bool) -> dict:
    x, y = _observations(count)
    kernel = gk.Matern(gk.Euclidean(2), nu=1.5, lengthscale=0.3, variance=1.0)
    gp = gk.ExactGP(kernel, noise_variance=0.01, mean="zero").fit(x, y, optimize=False)
    return _round_trip(gp.save, gk.load, lambda again: again.predict(x[:10]).mean, predict)


def saving_sklearn(count: int, predict: bool) -> dict:
    import joblib
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    x, y = _observations(count)
    gp = GaussianProcessRegressor(kernels.Matern(0.3), alpha=0.01, optimizer=None).fit(x, y)

    def mean(again: Any) -> np.ndarray:
        return again.predict(x[:10], return_std=True)[0]

    return _round_trip(partial(joblib.dump, gp), joblib.load, mean, predict)


def saving_gpytorch(count: int, predict: bool) -> dict:
    import gpytorch
    import torch

    class Model(gpytorch.models.ExactGP):
        def __init__(self, x: Any, y: Any) -> None:
            super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
            self.kernel = gpytorch.kernels.MaternKernel(1.5)

        def forward(self, x: Any) -> Any:
            return gpytorch.distributions.MultivariateNormal(0 * x[:, 0], self.kernel(x))

    x, y = map(torch.tensor, _observations(count))
    gp = Model(x, y).double().initialize(**{"kernel.lengthscale": 0.3, "likelihood.noise": 0.01})

    def load(path: Path) -> Model:
        *data, state = torch.load(path)
        again = Model(*data).double()
        again.load_state_dict(state)
        return again.eval()

    def mean(again: Model) -> np.ndarray:
        with torch.no_grad(), gpytorch.settings.max_cholesky_size(count):
            return torch.stack(again(x[:10]).confidence_region()).mean(dim=0).numpy()

    return _round_trip(lambda path: torch.save((x, y, gp.state_dict()), path), load, mean, predict)


RACES = [
    *(
        _load_race(subject, _SCAN_READERS if subject is subjects.SMALL_SCAN else _MESH_READERS)
        for subject in subjects.MESHES
    ),
    *(_load_race(subject, _GRAPH_READERS) for subject in subjects.GRAPHS),
    _load_race(subjects.SMALL_CLOUD, _CLOUD_READERS),
    _load_race(subjects.CLOUD, _TABLE_READERS),
    Race(
        "write PLY",
        subjects.PART.title,
        writing_mesh,
        {"meshio": partial(writing_mesh, peer=True)},
        (subjects.PART,),
    ),
    Race(
        "write CSV",
        subjects.PART.title,
        partial(writing_table, io.write_table),
        {"pyarrow": partial(writing_table, _arrow_csv), "pandas": partial(writing_table, _to_csv)},
        (subjects.PART,),
    ),
    *(
        Race(
            "save, load and predict" if predict else "save and load",
            f"plane, {count:,} observations",
            saving_ours,
            {"scikit-learn + joblib": saving_sklearn, "GPyTorch + torch.save": saving_gpytorch},
            (count, predict),
        )
        for count, predict in ((200, False), (2000, False), (2000, True))
    ),
]
