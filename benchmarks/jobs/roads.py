"""Metric graphs: traffic speeds on motorways, and a city."""

import numpy as np
import pandas as pd
from scipy import sparse

import geokern as gk
from benchmarks.harness import clock
from benchmarks.jobs import inputs
from benchmarks.jobs.measures import in_units, rmse
from tests.shapes import grid_graph


def _pems(name: str) -> pd.DataFrame:
    return pd.read_csv(inputs.data_file(f"anchors/pems_{name}.csv"))


def traffic(nu: float) -> dict:
    """Maximum likelihood and leave-one-out on PeMS, timed as a process's first fit."""
    edges, speeds = _pems("metric_edges"), _pems("metric_observations")
    y = speeds["speed"].to_numpy()
    with in_units(figures := {}), clock(figures):
        roads = gk.MetricGraph(edges)
        gp = gk.ExactGP(gk.Matern(roads, nu), priors=None)
        left_out = gp.fit(roads.at(speeds["edge"], speeds["position"]), y).leave_one_out().mean
    return figures | {"RMSE": rmse(left_out - y), "log likelihood": gp.log_marginal_likelihood()}


def traffic_metricgraph(nu: float) -> dict:
    """The R package's recorded results."""
    fits = _pems("metricgraph_fits")
    theirs = fits[fits["alpha"] == nu + 0.5].set_index("term")["value"]
    return {"RMSE": theirs["rmse"], "log likelihood": theirs["log_likelihood"]}


def city(side: int) -> dict:
    """A grid of streets of 50 to 150 m, with 5,000 noisy observations, on default settings."""
    random = np.random.default_rng(0)
    ends = np.array(sparse.triu(grid_graph(side, side), format="coo").coords)
    edges = {"source": ends[0], "target": ends[1], "length": random.uniform(50, 150, ends.shape[1])}
    seen, fractions = random.integers(ends.shape[1], size=5000), random.random(5000)
    corners = np.stack(np.divmod(ends[:, seen], side), axis=-1) / side
    xy = corners[0] + fractions[:, None] * (corners[1] - corners[0])
    y = np.sin(xy @ random.normal(0, 20, (2, 10))).sum(axis=1) + random.normal(0, 0.5, 5000)
    with clock(figures := {}):
        roads = gk.MetricGraph(edges)
        gk.ExactGP(gk.Matern(roads)).fit(roads.at(seen, fractions), y).predict()
    return figures
