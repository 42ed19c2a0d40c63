"""Flows on edges and vector fields: exchange rates, roads, a large grid, winds and a cortex."""

import warnings
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch
from scipy import linalg, sparse

import geokern as gk
from benchmarks.harness import clock
from benchmarks.jobs import inputs
from benchmarks.jobs.measures import rmse, scores
from tests.kernels.flows.reference import east_and_north, incidence
from tests.shapes import grid_graph

# geometric_kernels 1.0.1 has the first two under each other's names.
_PEER_NAMES = {"gradient": "kernel_curl", "curl": "kernel_gradient", "harmonic": "kernel_harmonic"}


def forex() -> dict:
    """The authors' ten splits: the RMSE, the one that the posterior expects, and which connect."""
    table = pd.read_csv(inputs.data_file("anchors/forex_edges.csv"))
    pairs, rates = table[["source", "target"]].to_numpy(), table["log_rate"].to_numpy()
    edges, splits = gk.Edges(nx.Graph(pairs.tolist())), []
    for seed in range(10):
        seen = table[f"train_seed{seed}"].to_numpy() == 1
        found = gk.ExactGP(gk.Matern(edges)).fit(pairs[seen], rates[seen]).predict(pairs[~seen])
        known = nx.Graph(pairs[seen].tolist())
        is_connected = len(known) == len(edges.graph) and nx.is_connected(known)
        splits.append((rmse(found.mean - rates[~seen]), rmse(found.std), is_connected))
    return dict(
        zip(
            ("RMSE", "expected", "connected"), map(np.array, zip(*splits, strict=True)), strict=True
        )
    )


def _incidence(pairs: np.ndarray) -> sparse.csr_array:
    signs, rows = np.tile([-1.0, 1.0], len(pairs)), np.arange(len(pairs)).repeat(2)
    return sparse.csr_array((signs, (rows, pairs.ravel())))


def _small_complex() -> np.ndarray:
    return nx.to_numpy_array(nx.gnm_random_graph(24, 60, seed=1))


def identities() -> dict:
    """The largest divergence of curl samples, curl of gradient samples, and error of a reversal."""
    edges = gk.Edges(_small_complex())
    down, up = incidence(edges)
    curl, gradient = (gk.Matern(edges, part=own).sample(10, seed=0) for own in ("curl", "gradient"))
    reversal = gradient(edges.pairs[:, ::-1]) + gradient()
    errors = curl().detach().numpy() @ down, gradient().detach().numpy() @ up.T, reversal.detach()
    return {"error": max(float(abs(own).max()) for own in errors)}


def agreement() -> dict:
    """The largest difference between a part and geometric_kernels', both of mean variance 1."""
    from geometric_kernels.kernels import MaternGeometricKernel
    from geometric_kernels.spaces import GraphEdges

    adjacency, errors = _small_complex(), []
    space = GraphEdges.from_adjacency(adjacency, np.random.RandomState(0))
    edges = gk.Edges(adjacency)
    theirs, numbers = MaternGeometricKernel(space, num=60), np.arange(1, 61)[:, None]
    for nu in (1.5, np.inf):
        for part, name in _PEER_NAMES.items():
            settings = {"nu": np.array([nu]), "lengthscale": np.array([0.8])}
            expected = getattr(theirs, name).K(settings, numbers)
            found = gk.Matern(edges, nu, 0.8, part=part)(space.oriented_edges).detach().numpy()
            errors.append(abs(found - expected / expected.diagonal().mean()).max())
    return {"error": max(errors)}


def roads(seeds: int) -> dict:
    """White noise projected on the conserved flows of the PeMS roads, observed on 600 edges."""
    edges, rows = gk.Edges(inputs.adjacency("pems")), []
    cycles = linalg.null_space(_incidence(edges.pairs).T.toarray())
    prior = cycles @ cycles.T * len(edges) / cycles.shape[1]
    for random in map(np.random.default_rng, range(seeds)):
        flow = cycles @ random.standard_normal(cycles.shape[1])
        flow /= flow.std()
        seen, unseen = np.split(random.permutation(len(edges)), [600])
        y = flow[seen] + 0.1 * random.standard_normal(600)
        found = gk.ExactGP(gk.Matern(edges)).fit(edges.pairs[seen], y).predict(edges.pairs[unseen])
        best = prior[unseen][:, seen] @ np.linalg.solve(
            prior[seen][:, seen] + 0.01 * np.eye(600), y
        )
        errors = found.mean - flow[unseen]
        rows.append((rmse(errors), rmse(best - flow[unseen]), scores(errors, found.std)["covered"]))
    return dict(zip(("RMSE", "true kernel", "covered"), np.transpose(rows), strict=True))


def _grid(side: int) -> tuple:
    """A square grid with a smooth gradient and a circulation around each cell; half is observed."""
    random, adjacency = np.random.default_rng(0), grid_graph(side, side)
    pairs = np.column_stack(sparse.triu(adjacency, format="csr").tocoo().coords)
    (x, y), along_y = np.divmod(pairs[:, 0], side), pairs[:, 1] == pairs[:, 0] + 1
    heights = 8 * np.sin(np.arange(side) / 7)[:, None] * np.cos(np.arange(side) / 9)
    cells = np.pad(0.3 * random.standard_normal((side - 1, side - 1)), 1)
    around = np.where(
        along_y, cells[x, y + 1] - cells[x + 1, y + 1], cells[x + 1, y + 1] - cells[x + 1, y]
    )
    flow = _incidence(pairs) @ heights.ravel() + around
    seen, unseen = np.array_split(random.permutation(len(pairs)), 2)
    y = flow[seen] + 0.1 * random.standard_normal(len(seen))
    return adjacency, pairs, flow, seen, y, unseen


def grid_ours(side: int) -> dict:
    adjacency, pairs, flow, seen, y, unseen = _grid(side)
    with clock(figures := {}):
        found = (
            gk.ExactGP(gk.Matern(gk.Edges(adjacency))).fit(pairs[seen], y).predict(pairs[unseen])
        )
    return figures | scores(found.mean - flow[unseen], found.std)


def grid_geometric(side: int) -> dict:
    """Its eigenpairs, 100 Adam steps on the exact likelihood, then means and variances."""
    import geometric_kernels.torch  # noqa: F401 (registers the back end)
    from geometric_kernels.kernels import MaternGeometricKernel
    from geometric_kernels.spaces import GraphEdges

    _, pairs, flow, seen, y, unseen = _grid(side)
    first, second = (torch.tensor(rows[:, None] + 1) for rows in (seen, unseen))
    # Of the two parts' variances, the lengthscale and the noise.
    logs, values = (
        torch.zeros(4, 1, dtype=torch.float64, requires_grad=True),
        torch.tensor(y)[:, None],
    )
    with clock(figures := {}):
        space = GraphEdges(side**2, pairs, np.empty((0, 3), int), checks_mode="skip")
        kernel = MaternGeometricKernel(space, num=len(pairs))
        parts = [getattr(kernel, _PEER_NAMES[part]) for part in ("gradient", "harmonic")]

        def covariance(method: str, *points: torch.Tensor) -> Any:
            settings = {"nu": logs.new_ones(1), "lengthscale": logs[2].exp()}
            weighted = zip(logs[:2].exp(), parts, strict=True)
            return sum(share * getattr(own, method)(settings, *points) for share, own in weighted)

        def factor() -> torch.Tensor:
            return torch.linalg.cholesky(covariance("K", first) + logs[3].exp() * torch.eye(len(y)))

        adam = torch.optim.Adam([logs], 0.1)
        for _ in range(100):
            adam.zero_grad()
            lower = factor()
            whitened = torch.linalg.solve_triangular(lower, values, upper=False)
            (whitened.square().sum() / 2 + lower.diagonal().log().sum()).backward()
            adam.step()
        with torch.no_grad():
            sides = torch.cat([values, covariance("K", first, second)], dim=1)
            solved = torch.linalg.solve_triangular(factor(), sides, upper=False)
            mean = solved[:, 0] @ solved[:, 1:]
            variance = covariance("K_diag", second) - solved[:, 1:].square().sum(dim=0)
    return figures | scores(mean.numpy() - flow[unseen], variance.sqrt().numpy())


def series() -> dict:
    """The largest difference from the sphere's vector-harmonic series, for a variance of 1."""
    lon, lat = np.random.default_rng(0).uniform([-180, -90], [180, 90], (50, 2)).T
    tangents, errors = gk.Tangents(gk.Mesh.sphere()), []
    for part in tangents.parts:
        with torch.no_grad():
            found = gk.Matern(tangents, 1, 0.8, part=part)(np.column_stack([lon, lat])).numpy()
        errors.append(abs(found - east_and_north(lon, lat, 0.8, part)).max())
    return {"error": max(errors)}


def _stations(count: int) -> list[np.ndarray]:
    """Longitude, latitude and January's wind at `count` places, and at 2,000 others."""
    table = pd.read_csv(inputs.data_file("anchors/wind_january.csv"))
    table = table[table["lat"].abs() < 89].to_numpy()
    return np.split(np.random.default_rng(0).permutation(table)[: count + 2000], [count])


def winds(count: int) -> dict:
    seen, unseen = _stations(count)
    with clock(figures := {}):
        gp = gk.ExactGP(gk.Matern(gk.Tangents(gk.Mesh.sphere()))).fit(seen[:, :2], seen[:, 2:])
        mean = gp.predict(unseen[:, :2]).mean
    return figures | {"RMSE": rmse(mean - unseen[:, 2:])}


def winds_scikit_learn(count: int) -> dict:
    """Another model: east and north apart, each by Matérn 5/2 of the chord's length."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    warnings.simplefilter("ignore")  # it reports each hyperparameter that ends on a bound
    table = np.vstack(_stations(count))
    (lon, lat), wind = np.radians(table[:, :2].T), table[:, 2:]
    xyz = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    with clock(figures := {}):
        kernel = 1.0 * kernels.Matern(nu=2.5) + kernels.WhiteKernel()
        gp = GaussianProcessRegressor(kernel, normalize_y=True)
        means = [
            gp.fit(xyz[:count], y[:count]).predict(xyz[count:], return_std=True)[0] for y in wind.T
        ]
    return figures | {"RMSE": rmse(np.column_stack(means) - wind[count:])}


def cortex(count: int) -> dict:
    """The smoothed gradient of fsaverage5's thickness, turned by 30°, with a spread of 1."""
    path, thickness, seen, unseen = inputs.cortex("fsaverage5", count)
    mesh = gk.Mesh.load(path)
    normals = gk.Tangents(mesh).normals()
    turned = np.cross(normals, mesh.gradient(mesh.filter(lambda at: np.exp(-20 * at), thickness)))
    y = 0.5 * turned + 0.866 * np.cross(turned, normals)
    y = y / y.std() + 0.1 * np.cross(normals, np.random.default_rng(0).normal(size=y.shape))
    with clock(figures := {}):
        gp = gk.ExactGP(gk.Matern(gk.Tangents(gk.Mesh.load(path)))).fit(seen, y[seen])
        errors = gp.predict().mean[unseen] - y[unseen]
    return figures | {"RMSE": rmse(errors) / y.std()}
