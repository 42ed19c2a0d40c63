"""Sensors over time: fit on default settings, and fill the gaps with standard deviations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, spatial

import geokern as gk
from benchmarks.harness import clock
from benchmarks.jobs.inputs import cortex, data_file
from benchmarks.jobs.measures import rmse, scores
from benchmarks.peers import vecchia

HOURS = gk.Time("h")


class Readings(NamedTuple):
    """A table of times by sensors, the cells to withhold, and the sensors' east and north."""

    table: pd.DataFrame
    hidden: np.ndarray
    places: pd.DataFrame | None


def molene(hours: int) -> Readings:
    """Hourly temperatures at 32 stations, with 30% withheld."""
    table = pd.read_csv(data_file("graphs/molene_temperature.csv"), index_col=0)[:hours]
    table.index = pd.date_range("2014-01-01", periods=len(table), freq="h")
    nodes = pd.read_csv(data_file("graphs/molene_nodes.csv"), index_col=0)
    places = pd.DataFrame({"east": nodes["x"] * np.cos(np.radians(48)), "north": nodes["y"]})
    return Readings(table, np.random.default_rng(0).random(table.shape) < 0.3, places)


def _autoregressed(innovations: np.ndarray, lengthscale: float) -> np.ndarray:
    """Series along axis 0 with unit variance and about the Matérn covariance with ν = 1.5."""
    decay = np.exp(-(3**0.5) / lengthscale)
    series = signal.lfilter([1], [1, -2 * decay, decay**2], innovations, axis=0)[100:]
    return series / series.std()


def network(sensors: int, steps: int) -> Readings:
    """Sensors in a square with a tenth of their values withheld, from a product plus noise."""
    random = np.random.default_rng(0)
    places = pd.DataFrame(random.random((sensors, 2)), columns=["east", "north"])
    scaled = spatial.distance.cdist(places, places) * 3**0.5 / 0.15
    root = np.linalg.cholesky((1 + scaled) * np.exp(-scaled))
    values = _autoregressed(random.standard_normal((steps + 100, sensors)) @ root.T, 8)
    values += 0.2 * random.standard_normal(values.shape)
    table = pd.DataFrame(values, pd.date_range("2024-01-01", periods=steps, freq="h"))
    return Readings(table, random.random(table.shape) < 0.1, places)


def _filled(kernel: gk.Kernel, readings: Readings) -> tuple[dict, pd.DataFrame]:
    """The figures of a fit without the hidden cells, and its errors there."""
    table, hidden, places = readings
    x, truth = gk.from_wide(table.where(hidden), places)
    with clock(figures := {}):
        gp = gk.ExactGP(kernel).fit(*gk.from_wide(table.mask(hidden), places))
        prediction = gp.predict(x)
    errors = prediction.mean - truth
    figures |= {"computation": gp.computation} | scores(errors, prediction.total_std)
    return figures, x.assign(error=errors)


def product(readings: Callable[[], Readings], nu_in_time: float | None = None) -> dict:
    space = gk.Matern(gk.Euclidean(2), 1.5).on(["east", "north"])
    return _filled(space * gk.Matern(HOURS, nu_in_time).on("time"), readings())[0]


def molene_sum(hours: int) -> dict:
    """Space × time on the graph of stations, with their effects and a daily cycle."""
    table, hidden, _ = molene(hours)
    graph = gk.Graph.load(data_file("graphs/molene_edges.csv"))
    kernel = (
        gk.Matern(graph).on("node") * gk.Matern(HOURS).on("time")
        + gk.White(graph).on("node")
        + gk.Periodic(HOURS, 24).freeze("period").on("time")
    )
    return _filled(
        kernel, Readings(table.set_axis(table.columns.astype(int), axis=1), hidden, None)
    )[0]


def botorch(readings: Callable[[], Readings]) -> dict:
    """The means of `LatentKroneckerGP`, with Matérn 3/2 twice, as its documentation fits it."""
    import gpytorch
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models.latent_kronecker_gp import LatentKroneckerGP
    from botorch.models.transforms import Normalize

    table, hidden, places = readings()
    x, y = torch.tensor(places.to_numpy()), torch.tensor(table.mask(hidden).to_numpy().T)
    centre, scale = y.nanmean(), y[~y.isnan()].std()
    times = torch.linspace(0, 1, len(table), dtype=torch.float64)[:, None]
    torch.manual_seed(0)
    with clock(figures := {}):
        model = LatentKroneckerGP(
            x,
            times,
            (y - centre) / scale,
            covar_module_X=gpytorch.kernels.MaternKernel(1.5),
            covar_module_T=gpytorch.kernels.ScaleKernel(gpytorch.kernels.MaternKernel(1.5)),
            input_transform=Normalize(2),
            outcome_transform=None,
        )
        with model.use_iterative_methods():
            fit_gpytorch_mll(gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model))
            with torch.no_grad():
                mean = centre + scale * model.posterior(x, times).mean
    errors = (mean.reshape(y.shape).numpy().T - table.to_numpy())[hidden]
    return figures | {"RMSE": rmse(errors)}


def gpboost(readings: Callable[[], Readings]) -> dict:
    """Another model: one Matérn 3/2 with a range in time and a range in space."""
    table, hidden, places = readings()
    hour, sensor = np.indices(table.shape)
    x, y = np.dstack([hour, places.to_numpy()[sensor]]), table.to_numpy()
    figures, mean, std = vecchia.fit_and_predict(
        x[~hidden], y[~hidden], x[hidden], cov_function="matern_space_time"
    )
    return figures | scores(mean - y[hidden], std)


def air_quality() -> dict:
    """AQI-36 by two exponential products of space and time, and a series for each station.

    The mean absolute error is that of the withheld values in March, June, September and December.
    """
    table = pd.read_csv(data_file("anchors/aqi36_pm25.csv"), index_col=0, parse_dates=True)
    hidden = pd.read_csv(data_file("anchors/aqi36_withheld.csv")).to_numpy(bool)
    nodes = pd.read_csv(data_file("anchors/aqi36_nodes.csv"), index_col=0)
    places = pd.DataFrame({"east": nodes["lon"] * np.cos(np.radians(40)), "north": nodes["lat"]})
    spaces = [gk.Matern(gk.Euclidean(2), 0.5).on(["east", "north"]) for _ in range(2)]
    spaces.append(gk.White().on("node"))
    kernel = sum(space * gk.Matern(HOURS, 0.5).on("time") for space in spaces)
    figures, cells = _filled(kernel, Readings(table, hidden, places))
    return figures | {"MAE": cells["error"][cells["time"].dt.month % 3 == 0].abs().mean()}


def cortex_in_time(count: int, frames: int) -> dict:
    """Scattered observations of a field on fsaverage5 that changes, and then its middle frame."""
    mesh, random = gk.Mesh.load(cortex("fsaverage5", 0)[0]), np.random.default_rng(0)
    values = _autoregressed(gk.Matern(mesh, 1, 20).sample(frames + 100, 0)().detach().numpy(), 8)
    kernel = gk.Matern(mesh, 1).on("vertex") * gk.Matern(HOURS).on("time")
    times = pd.date_range("2024-01-01", periods=frames, freq="h")
    frame, vertex = np.divmod(random.permutation(values.size)[:count], len(mesh))
    y = values[frame, vertex] + 0.2 * random.standard_normal(count)
    with clock(figures := {}):
        gp = gk.ExactGP(kernel).fit({"vertex": vertex, "time": times[frame]}, y)
        found = gp.predict({"vertex": np.arange(len(mesh)), "time": times[frames // 2]})
    figures |= {"computation": gp.computation}
    return figures | scores(found.mean - values[frames // 2], found.std)
