"""Flows on the edges of a graph, against the dense Hodge decomposition."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

import geokern as gk
from tests import reference
from tests.kernels.flows.reference import hodge_matrix, incidence
from tests.solvers.test_contract import assert_gradient

GRAPH = nx.gnm_random_graph(24, 60, seed=1)
GRAPH.add_edges_from(nx.complete_graph(range(24, 29)).edges)  # apart, with dependent triangles
EDGES = gk.Edges(GRAPH)
PAIRS, PARTS = EDGES.pairs, ["gradient", "curl", "harmonic"]


@pytest.mark.parametrize("nu", [1, 1.7, np.inf])
@pytest.mark.parametrize("part", PARTS)
def test_each_part_is_its_share_of_the_hodge_spectrum(part, nu):
    found = gk.Matern(EDGES, nu, 0.8, part=part)(PAIRS).detach()
    np.testing.assert_allclose(found, hodge_matrix(EDGES, part, nu, 0.8), atol=1e-10)


def test_the_default_is_the_sum_of_the_parts_that_exist():
    assert {*map(tuple, EDGES.triangles)} == {
        tuple(sorted(clique)) for clique in nx.enumerate_all_cliques(GRAPH) if len(clique) == 3
    }
    kernel = gk.Heat(EDGES, 0.8, 6.0)
    expected = sum(2 * hodge_matrix(EDGES, part, np.inf, 0.8) for part in PARTS)
    np.testing.assert_allclose(kernel(PAIRS).detach(), expected, atol=1e-10)
    assert [leaf.part for leaf in kernel.parts] == PARTS
    assert gk.Edges(GRAPH, triangles=[]).parts == ["gradient", "harmonic"]
    assert gk.Edges(nx.path_graph(4)).parts == ["gradient"]


def test_samples_have_no_divergence_or_no_curl_and_change_sign_with_the_edge():
    down, up = incidence(EDGES)
    for part, operators in zip(PARTS, ([up], [down.T], [up, down.T]), strict=True):
        paths = gk.Matern(EDGES, part=part).sample(3, seed=0)
        flows = paths().detach().numpy()
        assert flows.std() > 0.3 and max(abs(own @ flows.T).max() for own in operators) < 1e-12
        np.testing.assert_array_equal(paths(PAIRS[:, ::-1]).detach(), -flows)


@pytest.mark.parametrize("method", ["modes", "precision", "dense"])
def test_the_posterior_its_parts_its_divergence_and_its_curl(method):
    random, (down, up) = np.random.default_rng(0), incidence(EDGES)
    rows, y, signs = random.permutation(70)[:40], random.normal(size=40), random.choice([1, -1], 40)
    x = [tuple(PAIRS[row][::sign]) for row, sign in zip(rows, signs, strict=True)]
    gp = gk.ExactGP(gk.Matern(EDGES, 2, 1.5, 3.0), 0.1, method=method).fit(x, signs * y, False)
    matrices = {part: hodge_matrix(EDGES, part, 2, 1.5) for part in PARTS}
    data = sum(matrices.values()), rows, y, 0.1, False
    exact = reference.posterior(*data)
    assert gp.log_marginal_likelihood() == pytest.approx(exact.log_likelihood, abs=1e-6)
    for points, reader in ((None, np.eye(70)), (EDGES.divergence(), -down.T), (EDGES.curl(), up)):
        found, covariance = gp.predict(points), exact.covariance(np.arange(70))
        np.testing.assert_allclose(found.mean, reader @ exact.mean, atol=1e-7)
        np.testing.assert_allclose(found.std**2, np.diag(reader @ covariance @ reader.T), atol=1e-7)
    for part, matrix in matrices.items():
        found, own = gp.predict(component=part), reference.posterior(*data, part=matrix)
        np.testing.assert_allclose([found.mean, found.std], [own.mean, own.std], atol=1e-7)


def test_many_harmonic_flows_are_a_markov_field_with_the_same_posterior(monkeypatch):
    monkeypatch.setattr("geokern.spaces.flows.edges._SMALL_COMPLEX", 0)
    monkeypatch.setattr("geokern.spaces.flows.edges._MOST_HARMONICS", 0)
    edges, y = gk.Edges(GRAPH), np.random.default_rng(0).normal(size=40)
    kernel = gk.Matern(edges, part="harmonic")
    assert kernel.rank is None
    expected = hodge_matrix(edges, "harmonic", 1, 1)
    np.testing.assert_allclose(kernel(PAIRS).detach(), expected, atol=1e-6)
    ours, exact = (
        gk.ExactGP(gk.Matern(own, 1), method=method).fit(PAIRS[:40], y)
        for own, method in ((edges, "precision"), (EDGES, "modes"))
    )
    assert ours.log_marginal_likelihood() == pytest.approx(
        exact.log_marginal_likelihood(), abs=0.02
    )
    np.testing.assert_allclose(ours.predict().std, exact.predict().std, rtol=0.03)


def test_a_large_complex_is_filtered_or_factored_to_the_same_kernel(monkeypatch):
    monkeypatch.setattr("geokern.kernels.spectral.SMALL_SPACE", 0)
    monkeypatch.setattr("geokern.linalg.laplacian.SMALL_SPACE", 0)
    edges, (down, up) = gk.Edges(GRAPH), incidence(EDGES)
    x, reader = (
        np.vstack([PAIRS, edges.divergence(), edges.curl()]),
        np.vstack([np.eye(70), -down.T, up]),
    )
    for part, nu in (("gradient", np.inf), ("gradient", 1.5), ("curl", 2)):
        kernel = gk.Matern(edges, nu, 1.0, part=part)
        expected = reader @ hodge_matrix(edges, part, nu, 1.0) @ reader.T
        assert kernel.rank is None
        with torch.no_grad():
            np.testing.assert_allclose(kernel(x), expected, atol=2e-3 * expected.max())
            np.testing.assert_allclose(kernel.diag(x), np.diag(expected), rtol=3e-3, atol=1e-4)
    with pytest.raises(ValueError, match="nu=1 or nu=2"):
        gk.Heat(edges, part="curl")(x)


@pytest.mark.parametrize("method", ["modes", "precision"])
def test_heads_and_flows_are_one_field(method):
    edges = gk.Edges(nx.convert_node_labels_to_integers(nx.grid_2d_graph(5, 6)))
    reader = np.vstack([np.eye(30), incidence(edges)[0]])
    matrix = reader @ reference.matern_matrix(edges.graph, 2, 3.0) @ reader.T
    x, rows = np.vstack([edges.values(), edges.pairs]), np.array([0, 7, 22, *range(30, 79, 2)])
    y = (reader @ (100 + np.sin(np.arange(30))))[rows]
    exact = reference.posterior(matrix, rows, y, 0.01, False, reader.sum(axis=1))
    kernel = gk.Matern(edges, 2, 3.0, part="potential")
    found = gk.ExactGP(kernel, 0.01, method=method).fit(x[rows], y, False).predict(x)
    np.testing.assert_allclose([found.mean, found.std], [exact.mean, exact.std], atol=1e-7)
    with pytest.raises(ValueError, match="part='potential'"):
        gk.ExactGP(gk.Matern(edges)).fit(x[rows], y)
    with pytest.raises(ValueError, match="mean='zero'"):
        gk.ExactGP(kernel).fit(edges.pairs[:3], y[3:6])


def test_a_fit_finds_that_exchange_rates_have_no_curl():
    edges, prices = gk.Edges(nx.complete_graph(9)), np.random.default_rng(0).normal(size=9)
    rates = np.diff(prices[edges.pairs])[:, 0]
    gp = gk.ExactGP(gk.Matern(edges)).fit(np.where(np.arange(36) < 20, rates, np.nan))
    np.testing.assert_allclose(gp.predict().mean, rates, atol=1e-4)
    assert gp.suggest(2).shape == (2, 2)


def test_labels_tables_time_and_saving(tmp_path):
    edges = gk.Edges(nx.triangular_lattice_graph(2, 4).to_directed())
    flows = pd.DataFrame(edges.pairs[:9, ::-1], columns=["source", "target"])
    flows["hour"], y = np.arange(9.0), np.arange(9.0)
    kernel = gk.Matern(edges, 1).on(["source", "target"]) * gk.Heat(gk.Euclidean(1)).on("hour")
    for x, gp in (
        (flows, gk.ExactGP(kernel)),
        (flows[["target", "source"]], gk.ExactGP(gk.Matern(edges))),
    ):
        gp.fit(x, y, optimize=False).save(tmp_path / "flow.gk")
        for twin in (gk.load(tmp_path / "flow.gk"), pickle.loads(pickle.dumps(gp))):
            np.testing.assert_allclose(twin.predict(x).mean, gp.predict(x).mean, atol=1e-9)
    np.testing.assert_allclose(gp.predict().mean[:9], -gp.predict(x).mean)
    assert gp.predict(edges.divergence([(0, 0)])).to_frame()["target"].tolist() == ["divergence"]


def test_the_adapters_read_pairs():
    kernel, expected = gk.Matern(EDGES, 2, 1.5), sum(hodge_matrix(EDGES, p, 2, 1.5) for p in PARTS)
    np.testing.assert_allclose(gk.adapters.to_sklearn(kernel)(PAIRS), expected, atol=1e-9)
    found = gk.adapters.to_gpytorch(kernel)(torch.tensor(PAIRS * 1.0)).to_dense()
    np.testing.assert_allclose(found.detach(), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EDGES.locate([(24, 0)]), r"x\[0\] is \(24, 0\), which is no edge"),
        (lambda: EDGES.locate([(3, 3)]), "no edge"),
        (lambda: EDGES.locate([(3, 99)]), "unknown node"),
        (lambda: EDGES.locate([0, 1, 2]), "ordered pair"),
        (lambda: EDGES.curl([1000]), "triangle is out of range"),
        (lambda: EDGES.curl(EDGES.triangles[:1]), "row numbers"),
        (lambda: gk.Edges(GRAPH, []).locate(EDGES.curl()), "there is no triangle"),
        (lambda: gk.Edges(GRAPH, [(0, 24, 25)]), "no edge of the graph"),
        (lambda: gk.Edges(nx.empty_graph(3)), "no edge"),
        (lambda: gk.Matern(gk.Edges(GRAPH, []), part="curl"), "has only 'gradient', 'harmonic'"),
        (lambda: gk.Matern(EDGES.graph, part="curl"), "gk.Edges or gk.Tangents"),
        (lambda: gk.Matern(EDGES, modes=4), "no modes"),
        (lambda: gk.ExactGP(gk.Matern(EDGES)).fit({(25, 24): 1, (24, 25): -1}), "twice"),
        (
            lambda: gk.ExactGP(gk.Matern(EDGES)).fit(
                {(25, 24): 1}, covariates={"c": {(25, 24): 1}}
            ),
            r"own direction.*covariates=table",
        ),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("method", ["precision", "filter"])
def test_the_gradient_of_the_likelihood(method, monkeypatch):
    monkeypatch.setattr("geokern.spaces.flows.edges._SMALL_COMPLEX", 0)
    monkeypatch.setattr("geokern.spaces.flows.edges._MOST_HARMONICS", 0)
    edges, y = gk.Edges(GRAPH), np.random.default_rng(0).normal(size=50)
    parts = PARTS if method == "precision" else ["gradient"]
    kernel = sum(gk.Matern(edges, 2, 1.5, part=part) for part in parts)
    model = gk.ExactGP(kernel, 0.1, method=method).fit(PAIRS[:50], y, optimize=False)
    assert_gradient(model, method, 1e-4 if method == "precision" else 3e-3)


@pytest.mark.parametrize("keyed", [dict, pd.Series])
def test_flows_keyed_by_reversed_pairs_have_the_other_sign(keyed):
    (a, b), (c, d), (e, f) = PAIRS[[7, 3, 30]].tolist()
    noise = pd.Series({(b, a): 0.1, (c, d): 0.2, (e, f): 0.3})
    gp = gk.ExactGP(kernel := gk.Matern(EDGES, 1, 0.8), noise)
    gp.fit(keyed({(b, a): 1.0, (c, d): 2.0, (f, e): -3.0}), optimize=False)
    across = kernel(PAIRS, PAIRS[[7, 3, 30]]).detach().numpy()
    weights = np.linalg.solve(across[[7, 3, 30]] + np.diag([0.1, 0.2, 0.3]), [-1, 2, 3])
    np.testing.assert_allclose(gp.predict().mean, across @ weights, atol=1e-6)
