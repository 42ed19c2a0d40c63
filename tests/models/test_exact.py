import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import geokern as gk
from geokern.inference.parameters import Parameters
from tests import reference
from tests.shapes import grid_graph, icosphere

MESH, LINE, PLANE = gk.Mesh(*icosphere(2)), gk.Euclidean(1), gk.Euclidean(2)
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.permutation(162)[:80]
Y = (np.sin(3 * MESH.vertices[:, 0]) + MESH.vertices[:, 1])[ROWS] + 0.2 * RANDOM.standard_normal(80)


def fitted(y=Y, **options):
    return gk.ExactGP(gk.Matern(MESH), **options).fit(ROWS, y)


@pytest.mark.parametrize("mean", ["constant", "zero"])
@pytest.mark.parametrize(
    "noise", [None, 0.05, np.linspace(0.02, 0.06, 80)], ids=["free", "frozen", "known"]
)
def test_a_fit_finds_the_maximum_of_the_dense_likelihood(mean, noise):
    pairs = reference.all_eigenpairs(MESH)

    def loss(logs):
        lengthscale, variance, free = np.exp(logs)
        matrix = reference.matern_matrix(MESH, 1, lengthscale, variance, pairs=pairs)
        own = free if noise is None else noise
        return -reference.posterior(matrix, ROWS, Y, own, mean == "constant").log_likelihood

    gp = gk.ExactGP(gk.Matern(MESH, 1), noise, mean, priors=None)
    gp = (gp if noise is None else gp.freeze("noise_variance")).fit(ROWS, Y)
    best = optimize.minimize(loss, [0, 0, -3], method="Nelder-Mead", bounds=[(-20, 9)] * 3)
    assert gp.log_marginal_likelihood() == pytest.approx(-best.fun, abs=0.01)
    assert gp.history["log_likelihood"].is_monotonic_increasing
    assert gp.history["variance"].iloc[-1] == pytest.approx(gp.kernel.variance)
    assert noise is None or np.array_equal(gp.noise_variance, noise)


def test_a_fit_follows_the_ridge_between_lengthscale_and_variance_to_its_top():
    random = np.random.default_rng(13)
    x = random.uniform(0, 5, (470, 2))
    y = np.sin(x.sum(axis=1)) + 0.1 * random.normal(size=470)
    gp = gk.ExactGP(gk.Matern(PLANE, nu=1.5), priors=None).fit(x, y)
    start = gp.kernel.variance * sk.Matern(gp.kernel.lengthscale) + sk.WhiteKernel(0.01)
    best = GaussianProcessRegressor(start).fit(x, y - gp.constant)
    assert gp.kernel.lengthscale == pytest.approx(best.kernel_.k1.k2.length_scale, rel=0.01)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e8)])
def test_the_units_of_the_values_do_not_matter(scale, offset):
    plain, other = fitted().predict(), fitted(Y * scale + offset).predict()
    np.testing.assert_allclose((other.mean - offset) / scale, plain.mean, atol=1e-4)
    np.testing.assert_allclose(other.total_std / scale, plain.total_std, rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_units_of_length_do_not_matter(scale):
    gp = gk.ExactGP(gk.Matern(gk.Mesh(MESH.vertices * scale, MESH.faces))).fit(ROWS, Y)
    assert gp.kernel.lengthscale / scale == pytest.approx(fitted().kernel.lengthscale, rel=1e-4)


def test_each_fit_starts_afresh_and_leaves_the_given_kernel_alone():
    kernel = gk.Matern(MESH)
    gp, before = gk.ExactGP(kernel), repr(kernel)
    paths = gp.fit(ROWS[:30], 50 * Y[:30]).sample(2, seed=0)
    values = paths()
    assert gp.fit(ROWS, Y).kernel.hyperparameters() == fitted().kernel.hyperparameters()
    assert repr(kernel) == before
    np.testing.assert_array_equal(paths(), values)


def test_hyperparameters_that_are_set_or_frozen_are_honoured():
    gp = gk.ExactGP(gk.Matern(MESH, lengthscale=0.3).freeze("lengthscale")).fit(ROWS, Y)
    assert gp.kernel.lengthscale == pytest.approx(0.3)
    gp.kernel.lengthscale, gp.kernel.variance, gp.noise_variance = 0.8, 2.0, 0.1
    exact = reference.posterior(reference.matern_matrix(MESH, 1, 0.8, 2.0), ROWS, Y, 0.1)
    np.testing.assert_allclose(gp.predict().mean, exact.mean, atol=1e-9)
    assert gp.fit(ROWS, Y, optimize=False).log_marginal_likelihood() == pytest.approx(
        exact.log_likelihood
    )
    assert gp.freeze().fit(ROWS, Y).log_marginal_likelihood() == pytest.approx(exact.log_likelihood)


def test_a_failed_fit_loses_nothing():
    gp = fitted()
    before = gp.predict().mean
    with pytest.raises(ValueError, match=r"y\[1\] is NaN"):
        gp.fit([0, 1], [1.0, np.nan])
    np.testing.assert_array_equal(gp.predict().mean, before)


def test_a_learned_smoothness_is_recovered():
    graph = gk.Graph(grid_graph(24, 24))
    y = gk.Matern(graph, 3.3, 4).sample(4, seed=0)().detach().numpy().T
    gp = gk.ExactGP(gk.Matern(graph, 1, learn_nu=True)).fit(graph.nodes, y)
    assert (gp.kernel.nu, gp.kernel.lengthscale) == pytest.approx((3.3, 4), rel=0.1)


@pytest.mark.parametrize("y", [[3.0], [3.0, 3.0, 3.0], [0.0, 0.0]])
def test_data_without_spread_gives_its_value_everywhere(y):
    prediction = gk.ExactGP(gk.Matern(MESH)).fit(range(len(y)), y).predict()
    np.testing.assert_allclose(prediction.mean, y[0], atol=1e-9)
    assert np.isfinite(prediction.total_std).all()


def test_known_noise_needs_the_new_noise_for_total_std():
    gp = fitted(noise_variance=np.full(80, 0.04))
    with pytest.raises(ValueError, match=r"predict\(x, noise_variance"):
        _ = gp.predict().total_std
    prediction = gp.predict([0, 1], noise_variance=[0.5, 0.25])
    np.testing.assert_allclose(prediction.total_std**2 - prediction.std**2, [0.5, 0.25])


def test_labels_go_in_and_come_out():
    graph = gk.Graph(grid_graph(2, 2), nodes=["007", "NA", "b", "a"])
    values, nodes = {"a": 1.0, "007": 5.0, "b": 2.0}, ["007", "a", "b"]
    frames = [
        gk.ExactGP(gk.Matern(graph)).fit(nodes, y).predict().to_frame()
        for y in ([5.0, 1.0, 2.0], values, pd.Series(values))
    ]
    assert frames[0].columns.tolist() == ["node", "mean", "std", "total_std"]
    assert frames[0]["node"].tolist() == graph.nodes
    assert frames[0].equals(frames[1])
    assert frames[0].equals(frames[2])


def ripple(points):
    return np.sinc(np.hypot(*points.T) / np.pi)


@pytest.mark.parametrize(("gap", "noise"), [(False, 0), (True, 0), (True, 0.2)])
def test_kriging(gap, noise):
    random = np.random.default_rng(0)
    x = random.uniform([-15, -15], [25, 5], (400, 2))
    grid = np.stack(np.meshgrid(np.linspace(-15, 25, 100), np.linspace(-15, 5, 100)), -1).reshape(
        -1, 2
    )
    in_gap = (grid > [5, -5]).all(axis=1)
    x = x[~(x > [5, -5]).all(axis=1)] if gap else x
    y = (ripple(x) - ripple(x).mean()) / ripple(x).std() + noise * random.standard_normal(len(x))
    gp = gk.ExactGP(gk.Heat(PLANE)).fit(x, y)
    prediction = gp.predict(grid)
    np.testing.assert_allclose(
        prediction.total_std**2 - prediction.std**2, gp.noise_variance, atol=1e-14
    )
    if gap:
        assert prediction.std[in_gap].mean() > 3 * prediction.std[~in_gap].mean()
    if not noise:
        np.testing.assert_allclose(gp.predict(x).mean, y, atol=1e-3)
        return
    assert gp.noise_variance**0.5 == pytest.approx(noise, rel=0.15)
    peer = GaussianProcessRegressor(1.0 * sk.RBF() + sk.WhiteKernel()).fit(x, y)
    plain = gk.ExactGP(gk.Heat(PLANE), priors=None).fit(x, y)
    assert plain.log_marginal_likelihood() >= peer.log_marginal_likelihood_value_ - 1e-3


def test_a_trend_is_recovered_beside_a_field_on_a_large_space():
    graph, random = gk.Graph(grid_graph(80, 80)), np.random.default_rng(0)
    table = pd.DataFrame({"node": graph.nodes, "age": random.uniform(20, 80, 6400)})
    field = gk.Matern(graph, 2, 8).sample(1, seed=0)()[0].detach().numpy()
    y = field + 0.05 * table["age"] + 0.1 * random.standard_normal(6400)
    gp = gk.ExactGP(gk.Matern(graph).on("node") + gk.Linear(LINE).on("age")).fit(table, y)
    assert gp.computation == "precision"
    assert gp.kernel[0].lengthscale == pytest.approx(8, rel=0.2)
    older = gp.predict({"node": [5, 5], "age": [30, 31]}).mean
    assert older[1] - older[0] == pytest.approx(0.05, rel=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_runs_on_cuda():
    gp = gk.ExactGP(gk.Matern(MESH)).to("cuda").fit(ROWS, Y)
    np.testing.assert_allclose(gp.predict().mean, fitted().predict().mean, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gk.ExactGP(MESH), "give a geokern kernel"),
        (lambda: gk.ExactGP(gk.Matern(MESH)).predict(), "call fit"),
        (lambda: gk.ExactGP(gk.Matern(MESH)).fit([], []), "y is empty"),
        (lambda: gk.ExactGP(gk.Matern(MESH)).fit([0, 1], [1]), "x has 2 points"),
        (lambda: gk.ExactGP(gk.Matern(MESH)).fit(np.arange(162) < 80, Y), "boolean mask"),
        (
            lambda: gk.ExactGP(gk.Matern(MESH)).fit([0, 1], pd.Series([1, 2], [1, 0])),
            "another order",
        ),
        (lambda: gk.ExactGP(gk.Matern(MESH)).freeze("noise_variance"), "before freezing"),
        (lambda: fitted(mean="linear"), "mean is 'linear'"),
        (lambda: fitted(method="cg"), "method is 'cg'"),
        (lambda: fitted(noise_variance=-1), "noise_variance is -1"),
        (lambda: fitted(noise_variance=[1, 2]), "each of the 80 points"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


TIMES = np.linspace(0, 10, 150)
WAVE = np.sin(TIMES) + 0.1 * np.random.default_rng(0).standard_normal(150)


@pytest.mark.parametrize(
    ("options", "noise", "scale", "outlier"),
    [
        ({}, None, 1, 1e5),
        ({"variance": 1}, None, 1e6, 10),
        ({}, 0.1, 1e-4, 10),
        ({}, 0.0, 1, 10),
        ({"variance": 1}, np.full(151, 1e12), 1e7, 10),
        ({"lengthscale": 1e4}, None, 1, 10),
        ({"lengthscale": 1e-3}, None, 1, 10),
        ({"lengthscale": 50}, None, 1, 10),
    ],
)
def test_an_outlier_or_a_start_in_other_units_does_not_flatten_the_fit(
    options, noise, scale, outlier
):
    gp = gk.ExactGP(gk.Matern(LINE, **options), noise)
    gp.fit(np.append(TIMES, outlier), scale * np.append(WAVE, WAVE[-1]))
    assert np.std(gp.predict(TIMES).mean / scale - np.sin(TIMES)) < 0.04


def test_a_free_period_fits_as_well_as_a_frozen_one():
    random = np.random.default_rng(0)
    hours = random.uniform(0, 8760, 200)
    y = np.sin(2 * np.pi * hours / 24) + np.sin(hours / 900) + 0.1 * random.standard_normal(200)
    free, frozen = (gk.ExactGP(gk.Periodic(LINE, 24) + gk.Matern(LINE)) for _ in range(2))
    best = frozen.freeze("period").fit(hours, y).log_marginal_likelihood()
    assert free.fit(hours, y).log_marginal_likelihood() > best - 0.5


@pytest.mark.parametrize("rest", [gk.Constant(), gk.Matern(LINE)], ids=repr)
def test_a_trend_far_from_its_origin_keeps_the_noise(rest):
    seconds, random = 1.7e9 + np.linspace(0, 1e4, 200), np.random.default_rng(0)
    line = 5e-4 * (seconds - 1.7e9)
    gp = gk.ExactGP(gk.Linear(LINE) + rest).fit(seconds, line + 0.1 * random.standard_normal(200))
    assert gp.noise_variance == pytest.approx(0.01, rel=0.2)
    assert np.std(gp.predict(seconds).mean - line) < 0.03


def test_a_series_of_noise_goes_by_label_as_the_values_do():
    graph = gk.Graph(grid_graph(2, 2), nodes=list("abcd"))
    table = pd.DataFrame({"y": [1.0, 2, 3, 9], "noise": [0.01, 0.01, 0.01, 50]}, index=list("abcd"))
    gp = gk.ExactGP(gk.Matern(graph), table["noise"]).fit(list("dcba"), table["y"])
    assert gp.noise_variance.tolist() == [50, 0.01, 0.01, 0.01]


def test_a_default_noise_is_not_carried_to_other_data():
    gp = gk.ExactGP(gk.Matern(LINE)).fit(TIMES, 1e3 * WAVE, optimize=False)
    assert gp.fit(TIMES, WAVE, optimize=False).noise_variance == pytest.approx(0.1 * WAVE.var())


def test_a_fitted_model_goes_to_another_process():
    gp = fitted()
    np.testing.assert_allclose(pickle.loads(pickle.dumps(gp)).predict().mean, gp.predict().mean)


def test_conflicting_values_without_noise_are_refused():
    with pytest.raises(ValueError, match="observations 0 and 2 give one point different values"):
        gk.ExactGP(gk.Matern(LINE), 0).freeze("noise_variance").fit([1, 2, 1], [1, 2, 3])


def test_the_search_does_not_rest_where_the_noise_has_no_slope():
    roads, table = gk.Graph.load("data/roads_edges.csv"), pd.read_csv("data/roads_observations.csv")
    free, frozen = (gk.ExactGP(gk.Matern(roads, 2), noise, priors=None) for noise in (None, 0.7))
    best = (
        frozen.freeze("noise_variance").fit(table["node"], table["speed"]).log_marginal_likelihood()
    )
    assert free.fit(table["node"], table["speed"]).log_marginal_likelihood() > best - 0.01


@pytest.mark.parametrize("model", [gk.ExactGP, gk.SparseGP])
def test_an_unset_noise_does_not_drown_a_kernel_that_is_kept(model):
    x = np.linspace(0, 1, 30)
    gp = model(gk.Matern(gk.Euclidean(1))).fit(x, 1000 * x, optimize=False)
    assert gp.kernel.variance == 1 and gp.noise_variance == pytest.approx(0.1)
    assert abs(gp.predict(x).mean - 1000 * x).max() < 50


def test_a_fit_that_runs_out_of_runs_says_so(monkeypatch):
    monkeypatch.setattr("geokern.inference.search.Search.run", lambda self, survey: True)
    with pytest.warns(UserWarning, match="stopped before the likelihood"):
        gk.ExactGP(gk.Matern(gk.Euclidean(1))).fit([0, 1, 2], [1, 3, 2])


def test_a_few_thousand_points_are_fitted_exactly_without_their_eigenpairs(monkeypatch):
    monkeypatch.delattr("geokern.spaces.discrete.lowest_eigenpairs")
    random, waves = np.random.default_rng(0), np.pi * np.arange(55) / 55
    cosines = np.cos(np.outer(np.arange(55) + 0.5, waves))
    cosines /= np.linalg.norm(cosines, axis=0)
    values = np.add.outer(*[2 - 2 * np.cos(waves)] * 2).ravel()
    vectors, seen = np.kron(cosines, cosines), random.choice(55**2, 150, replace=False)
    y = (vectors @ (random.standard_normal(55**2) / (0.04 + values)))[seen]
    y += 0.3 * random.standard_normal(150)
    gp = gk.ExactGP(gk.Matern(gk.Graph(grid_graph(55, 55)), 2), priors=None).fit(seen, y)

    def exact(lengthscale):
        weights = reference.matern_weights(values, 2, lengthscale, 0)
        weights *= gp.kernel.variance / weights.mean()
        matrix = (vectors[seen] * weights) @ vectors[seen].T
        return reference.posterior(matrix, np.arange(150), y, gp.noise_variance)

    found, best = gp.predict(seen), exact(gp.kernel.lengthscale)
    np.testing.assert_allclose([found.mean, found.std], [best.mean, best.std], atol=1e-7)
    assert gp.log_marginal_likelihood() == pytest.approx(best.log_likelihood, abs=1e-6)
    for factor in (0.97, 1.03):
        assert exact(factor * gp.kernel.lengthscale).log_likelihood < best.log_likelihood


def test_intervals_withstand_rounding_in_the_gradient(monkeypatch):
    clean, rough = (gk.ExactGP(gk.Matern(LINE, 1.5)).fit(TIMES, WAVE) for _ in range(2))
    wanted, random = clean.intervals()["std"], np.random.default_rng(0)
    gradient = Parameters.gradient
    monkeypatch.setattr(
        Parameters, "gradient", lambda *own: gradient(*own) + random.normal(0, 0.02, 3)
    )
    np.testing.assert_allclose(rough.intervals()["std"], wanted, rtol=0.15)


@pytest.mark.parametrize("jitter", [1e-12, 1e-8])
def test_jittered_repeats_fit_as_exact_repeats_do(jitter):
    random = np.random.default_rng(0)
    sites = np.tile(random.random((6, 2)), (20, 1))
    moved, y = sites + jitter * random.normal(size=(120, 2)), 3 * sites[:, 0]
    y += 0.1 * random.normal(size=120)
    found, wanted = (gk.ExactGP(gk.Matern(PLANE, 1.5)).fit(x, y) for x in (moved, sites))
    assert found.kernel.lengthscale == pytest.approx(wanted.kernel.lengthscale, rel=0.05)
