"""Kriging and ARD regression by dense factors: fit, then mean and standard deviation."""

import statistics
import timeit
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

import geokern as gk
from benchmarks.harness import clock
from benchmarks.jobs.inputs import data_file

_REPEATED_SECONDS = 5


def _timed(job: Callable[[], float]) -> dict:
    """The log likelihood that it returns. A short job's time is the median of five more runs."""
    with clock(figures := {}):
        figures["log likelihood"] = job()
    if figures["seconds"] < _REPEATED_SECONDS:
        figures["seconds"] = statistics.median(timeit.repeat(job, number=1, repeat=5))
    return figures


def ripple(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    x = random.uniform([-15, -15], [25, 5], (count, 2))
    y = np.sinc(np.hypot(*x.T) / np.pi)
    y = (y - y.mean()) / y.std() + 0.2 * random.standard_normal(count)
    grid = np.meshgrid(np.linspace(-15, 25, 100), np.linspace(-15, 5, 100))
    return x, y, np.stack(grid, axis=-1).reshape(-1, 2)


def boston() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table = pd.read_csv(data_file("tables/boston_house_prices.csv"), skiprows=1).to_numpy()
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    return table[:, :-1], table[:, -1], table[:, :-1]


def ours(inputs: Callable, ard: bool) -> dict:
    x, y, wanted = inputs()

    def job() -> float:
        gp = gk.ExactGP(gk.Matern(gk.Euclidean(x.shape[1]), ard=ard)).fit(x, y)
        gp.predict(wanted)
        return gp.log_marginal_likelihood()

    return _timed(job)


def scikit_learn(inputs: Callable, ard: bool) -> dict:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    warnings.simplefilter("ignore")  # it reports each hyperparameter that ends on a bound
    x, y, wanted = inputs()
    shape = kernels.Matern(np.ones(x.shape[1]) if ard else 1.0, nu=2.5)

    def job() -> float:
        gp = GaussianProcessRegressor(1.0 * shape + kernels.WhiteKernel()).fit(x, y)
        gp.predict(wanted, return_std=True)
        return gp.log_marginal_likelihood_value_

    return _timed(job)


def gpboost(inputs: Callable, ard: bool) -> dict:
    from gpboost import GPModel

    x, y, wanted = inputs()

    def job() -> float:
        gp = GPModel(gp_coords=x, cov_function="matern" + "_ard" * ard, cov_fct_shape=2.5)
        gp.fit(y=y, X=np.ones((len(x), 1)))
        gp.predict(gp_coords_pred=wanted, X_pred=np.ones((len(wanted), 1)), predict_var=True)
        return -gp.get_current_neg_log_likelihood()

    return _timed(job)
