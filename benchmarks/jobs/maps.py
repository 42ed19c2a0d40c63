"""Meshes around coordinates: satellite temperatures, the plane's closed form, and the globe's."""

import itertools

import numpy as np
import pandas as pd
import shapely
from scipy import linalg

import geokern as gk
from benchmarks.harness import clock
from benchmarks.jobs import inputs
from benchmarks.jobs.measures import crps, in_units, rmse, scores
from benchmarks.peers import vecchia
from tests.reference import plane_matern, sphere_matern


def _satellite() -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    table = pd.read_csv(inputs.data_file("anchors/heaton_satellite.csv"))
    return table[["lon", "lat"]], table["temp"].to_numpy(), table["test"].to_numpy() == 1


def _scores(errors: np.ndarray, std: np.ndarray) -> dict:
    return scores(errors, std) | {"CRPS": crps(errors, std)}


def satellite() -> dict:
    """A field with a vertex on each pixel and a coarse one, of one anisotropy, and a trend."""
    places, y, test = _satellite()
    with in_units(figures := {}), clock(figures):
        fine = gk.Matern(gk.Mesh.around(places), 1, anisotropy=True)
        coarse = gk.Matern(gk.Mesh.around(places, edge=15), 1, anisotropy=fine)
        gp = gk.ExactGP(coarse + fine).fit(places[~test], y[~test], covariates=places[~test])
        prediction = gp.predict(places[test], covariates=places[test])
    return figures | _scores(y[test] - prediction.mean, prediction.total_std)


def satellite_gpboost() -> dict:
    """Vecchia's approximation of an exponential kernel, with the same trend."""
    places, y, test = _satellite()
    xy = (places - places.mean()).to_numpy()
    figures, mean, std = vecchia.fit_and_predict(
        xy[~test], y[~test], xy[test], (xy[~test], xy[test]), 200, cov_function="exponential"
    )
    return figures | _scores(y[test] - mean, std)


def closed_form(clusters: int) -> dict:
    """The worst errors against the plane's posterior, of 2,000 uniform or clustered points."""
    random = np.random.default_rng(0)
    xy = random.random((2000, 2))
    if clusters:
        xy = xy[random.integers(clusters, size=len(xy))] + random.normal(0, 0.03, xy.shape)
    hull, box = shapely.MultiPoint(xy).convex_hull, xy.min(axis=0) + np.ptp(xy, axis=0) * [[0], [1]]
    spread = random.uniform(*box, (1000, 2))
    rim = shapely.line_interpolate_point(hull.exterior, np.linspace(0, 1, 300), normalized=True)
    targets = {
        "inside": spread[shapely.contains_xy(hull, spread)],
        "beside the data": xy[:500] + random.normal(0, 0.01, (500, 2)),
        "on the hull": shapely.get_coordinates(rim),
    }
    mesh, errors = gk.Mesh.around(xy), {name: [] for name in targets}
    for lengthscale, noise in itertools.product((0.05, 0.15, 0.5), (0.03, 0.1)):
        covariance = plane_matern(xy, xy, lengthscale) + noise**2 * np.eye(len(xy))
        root, white = linalg.cholesky(covariance, lower=True), random.standard_normal(len(xy))
        gp = gk.ExactGP(gk.Matern(mesh, 1, lengthscale, 1), noise**2, mean="zero")
        gp.fit(xy, root @ white, optimize=False)
        for name, at in targets.items():
            half = linalg.solve_triangular(root, plane_matern(xy, at, lengthscale), lower=True)
            found, std = gp.predict(at), np.sqrt(1 - (half**2).sum(axis=0))
            errors[name].append(
                [rmse((found.mean - white @ half) / std), rmse(found.std / std - 1)]
            )
    return {"vertices": len(mesh), "errors": {k: np.max(own, axis=0) for k, own in errors.items()}}


def _catches() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The places and logarithms of 2,143 trawl catches, and the tenth that is withheld."""
    table = pd.read_csv(inputs.data_file("anchors/pcod.csv"))
    test = np.random.default_rng(0).permutation(len(table)) < len(table) // 10
    return table[["x", "y"]].to_numpy(), np.log1p(table["density"].to_numpy()), test


def survey() -> dict:
    """A default fit, then the withheld catches and a map at every vertex."""
    xy, y, test = _catches()
    with clock(figures := {}):
        gp = gk.ExactGP(gk.Matern(gk.Mesh.around(xy))).fit(xy[~test], y[~test])
        found, _ = gp.predict(xy[test]), gp.predict()
    return figures | scores(found.mean - y[test], found.total_std)


def survey_gpboost() -> dict:
    """Predictions at the same places."""
    xy, y, test = _catches()
    wanted, count = np.vstack([xy[test], gk.Mesh.around(xy).vertices[:, :2]]), test.sum()
    figures, mean, std = vecchia.fit_and_predict(xy[~test], y[~test], wanted)
    return figures | scores(mean[:count] - y[test], std[:count])


def scattered(count: int) -> dict:
    """Noisy values of a few waves at uniform points, on default settings."""
    random = np.random.default_rng(0)
    xy = random.random((count, 2))
    y = np.sin(xy @ random.normal(0, 30, (2, 20))).sum(1) + random.normal(size=count)
    with clock(figures := {}):
        prediction = gk.ExactGP(gk.Matern(gk.Mesh.around(xy))).fit(xy, y).predict()
    return figures | {"vertices": len(prediction.mean)}


def globe() -> dict:
    """The largest error of the kernel, at the poles, across the date line and at random places."""
    random, mesh = np.random.default_rng(0), gk.Mesh.sphere()
    places = [[179, 10], [-179, 10], [181, 12], [0, 90], [120, 90], [30, 80], [77, -90], [5, -75]]
    places = np.vstack([places, random.uniform([-180, -90], [180, 90], (100, 2))])
    errors = (
        gk.Matern(mesh, nu, lengthscale)(places).detach() - sphere_matern(places, nu, lengthscale)
        for nu, lengthscale in itertools.product((1, 2), (0.2, 0.5, 1))
    )
    return {"error": max(float(own.abs().max()) for own in errors)}
