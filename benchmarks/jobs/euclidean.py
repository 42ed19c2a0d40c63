"""Small jobs in Euclidean space, and points in and on it. Each time is the median of five runs."""

import statistics
import timeit
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

import geokern as gk
from benchmarks.harness import clock
from benchmarks.jobs import inputs
from benchmarks.subjects import data_file


def _median(job: Callable[[], dict]) -> dict:
    figures = job()
    return figures | {"seconds": statistics.median(timeit.repeat(job, number=1, repeat=5))}


def _ripple(case: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    x = random.uniform([-15, -15], [25, 5], (400, 2))
    x = x if case == "clean" else x[~(x > [5, -5]).all(axis=1)]
    y = np.sinc(np.hypot(*x.T) / np.pi)
    y = (y - y.mean()) / y.std() + (0.2 * random.standard_normal(len(x)) if "noise" in case else 0)
    grid = np.meshgrid(np.linspace(-15, 25, 100), np.linspace(-15, 5, 100))
    return x, y, np.stack(grid, axis=-1).reshape(-1, 2)


def _boston() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table = pd.read_csv(data_file("tables/boston_house_prices.csv"), skiprows=1).to_numpy()
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    return table[:, :-1], table[:, -1], table[:, :-1]


def regression_ours(case: str, nu: float) -> dict:
    x, y, wanted = _boston() if case == "Boston" else _ripple(case)
    space = gk.Euclidean(x.shape[1])

    def job() -> dict:
        gp = gk.ExactGP(gk.Matern(space, nu, ard=case == "Boston")).fit(x, y)
        gp.predict(wanted)
        return {"likelihood": gp.log_marginal_likelihood(), "noise": gp.noise_variance**0.5}

    return _median(job)


def regression_peer(case: str, nu: float) -> dict:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    warnings.simplefilter("ignore")  # it reports each hyperparameter that ends on a bound
    x, y, wanted = _boston() if case == "Boston" else _ripple(case)
    lengthscale = np.ones(13) if case == "Boston" else 1.0
    shape = kernels.RBF(lengthscale) if np.isinf(nu) else kernels.Matern(lengthscale, nu=nu)

    def job() -> dict:
        gp = GaussianProcessRegressor(1.0 * shape + kernels.WhiteKernel()).fit(x, y)
        gp.predict(wanted, return_std=True)
        return {"likelihood": gp.log_marginal_likelihood_value_}

    return _median(job)


def _finished(name: str, job: Callable[[], "gk.ExactGP"]) -> dict:
    with clock(figures := {"job": name}):
        gp = job()
    return figures | {"computation": gp.computation}


def molene() -> dict:
    values = pd.read_csv(data_file("graphs/molene_temperature.csv"), index_col=0).to_numpy()
    x = dict(zip(("hour", "node"), np.indices(values.shape).reshape(2, -1), strict=True))
    graph = gk.Graph.load(data_file("graphs/molene_edges.csv"))
    kernel = gk.Matern(graph).on("node") * gk.Matern(gk.Euclidean(1)).on("hour")
    return _finished(
        "Molene, 23,808 temperatures: graph × time",
        lambda: gk.ExactGP(kernel).fit(x, values.ravel()),
    )


def trend() -> dict:
    path, thickness, seen, _ = inputs.cortex("S1", 30_000)

    def job() -> "gk.ExactGP":
        mesh = gk.Mesh.load(path)
        x = np.column_stack([np.arange(len(mesh)), mesh.vertices])
        gp = gk.ExactGP(gk.Matern(mesh).on(0) + gk.Linear(gk.Euclidean(3)).on([1, 2, 3]))
        gp.fit(x[seen], thickness[seen]).predict(x)
        return gp

    return _finished(
        "S1 thickness, 30,000 observed: mesh + linear trend, predicted everywhere", job
    )


def dragon() -> dict:
    scores = {}

    def job() -> "gk.ExactGP":
        cloud, random = (
            gk.PointCloud.load(data_file("meshes/dragon1.xyz")),
            np.random.default_rng(0),
        )
        signal, seen = np.sin(cloud.points).sum(axis=1), random.permutation(len(cloud))[:2000]
        gp = gk.ExactGP(gk.Matern(cloud)).fit(
            seen, signal[seen] + 0.1 * random.standard_normal(2000)
        )
        scores["RMSE"] = np.sqrt(np.mean((gp.predict().mean - signal) ** 2)) / signal.std()
        return gp

    return (
        _finished("dragon1.xyz, 100,000 points, 2,000 observed, predicted everywhere", job) | scores
    )
