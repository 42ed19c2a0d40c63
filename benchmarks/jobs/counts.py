"""`LaplaceGP` on Poisson counts, on default settings unless a job says otherwise."""

import numpy as np
import pandas as pd
from scipy import fft
from threadpoolctl import threadpool_limits

import geokern as gk
from benchmarks.harness import clock
from benchmarks.jobs.inputs import data_file
from benchmarks.jobs.measures import scores, unit
from benchmarks.peers import vecchia
from tests.shapes import grid_graph


def _anchor(name: str) -> pd.DataFrame:
    return pd.read_csv(data_file(f"anchors/poisson{name}.csv"))


def poisson() -> dict:
    """From the mesh's arrays to 2,000 standard errors, in units of one `splu`, on one thread."""
    (_, train), (_, test) = _anchor("").groupby("test")
    vertices, triangles = _anchor("_mesh_vertices"), _anchor("_mesh_triangles")
    with threadpool_limits(1):
        one_unit = unit()
        with clock(figures := {}):
            mesh = gk.Mesh(vertices[["x", "y"]].to_numpy(), triangles.to_numpy())
            gp = gk.LaplaceGP(gk.Matern(mesh, nu=1), "poisson")
            gp.fit(train[["x", "y"]], train["count"], covariates=train[["z1", "z2"]])
            found = gp.predict(test[["x", "y"]], covariates=test)
    figures["units"] = figures["seconds"] / one_unit
    return figures | scores(found.link - test["true_link"].to_numpy(), found.link_std)


def poisson_gpboost() -> dict:
    (_, train), (_, test) = _anchor("").groupby("test")
    (x, wanted), covariates = (
        (train[names].to_numpy(), test[names].to_numpy()) for names in (["x", "y"], ["z1", "z2"])
    )
    figures, link, std = vecchia.fit_and_predict(
        x, train["count"].to_numpy(), wanted, covariates, counts=True
    )
    return figures | scores(link - test["true_link"].to_numpy(), std)


def _field(side: int) -> tuple[np.ndarray, np.ndarray]:
    """A Matérn link with ν = 2 and ℓ = 10 on a grid, by the cosine transform, and its counts."""
    random, waves = np.random.default_rng(0), 2 - 2 * np.cos(np.pi * np.arange(side) / side)
    path = fft.idctn(
        random.normal(size=(side, side)) / (0.04 + np.add.outer(waves, waves)), norm="ortho"
    )
    link = 1 + 0.7 * path.ravel() / path.std()
    return link, random.poisson(np.exp(link))


def grid(side: int) -> dict:
    graph, (link, counts) = gk.Graph(grid_graph(side, side)), _field(side)
    with clock(figures := {}):
        found = gk.LaplaceGP(gk.Matern(graph), "poisson").fit(counts).predict()
    return figures | scores(found.link - link, found.link_std)


def grid_gpboost(side: int) -> dict:
    link, counts = _field(side)
    xy = np.column_stack(np.divmod(np.arange(side**2), side)).astype(float)
    figures, found, std = vecchia.fit_and_predict(xy, counts, xy, counts=True)
    return figures | scores(found - link, std)
