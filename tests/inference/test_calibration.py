"""Default fits on data that is drawn from the model: honest intervals, and the best optimum."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import geokern as gk
from geokern.inference.priors import log_uniform, noise_prior, signal_prior
from tests import reference, simulations
from tests.shapes import grid_graph, grid_mesh

LINE = gk.Euclidean(1)
SQUARE = gk.Mesh(*grid_mesh(20, 20))
SMOOTH = np.sin(4 * SQUARE.vertices[:, 0]) * np.cos(3 * SQUARE.vertices[:, 1])
SEEN = np.random.default_rng(0).choice(400, 100, replace=False)
NOISY = SMOOTH[SEEN] + 0.2 * np.random.default_rng(1).normal(size=100)


@pytest.mark.parametrize(("name", "count"), [("graph", 10), ("mesh", 30), ("plane", 10)])
def test_intervals_cover_the_signal(name, count):
    everywhere, observed, _ = simulations.coverage(name, count, range(40))
    assert 0.89 <= everywhere <= 0.98
    assert 0.89 <= observed <= 0.98


@pytest.mark.parametrize("kind", [0.5, "bumps"])
def test_intervals_cover_rougher_and_smoother_signals(kind):
    assert 0.89 <= simulations.coverage("mesh", 50, range(12), kind)[0] <= 0.98


def test_intervals_cover_the_coefficients_and_the_lengthscale():
    shares = simulations.parameter_coverage("plane", 60, range(50))
    assert (shares >= 0.88).all() and shares.mean() < 0.99


@pytest.mark.parametrize("seed", range(8))
def test_the_search_reaches_the_best_of_random_starts(seed):
    _, kernel, x, y = simulations.problem(seed)
    gp = gk.ExactGP(kernel).fit(x, y)
    assert simulations.reached(gp) > simulations.best_of_random_starts(gp, 5) - 0.5


def test_a_default_fit_is_the_mode_of_the_dense_posterior_and_has_its_curvature():
    pairs, spread = reference.all_eigenpairs(SQUARE), np.log(NOISY.var())
    priors = signal_prior(spread), log_uniform(SQUARE.spacing, 0.2), noise_prior(spread)

    def loss(logs):
        matrix = reference.matern_matrix(SQUARE, 1, *np.exp(logs[1::-1]), pairs=pairs)
        found = reference.posterior(
            matrix[np.ix_(SEEN, SEEN)], np.arange(100), NOISY, np.exp(logs[2])
        )
        return sum(p.penalty(at)[0] for p, at in zip(priors, logs, strict=True)) - found.restricted

    table = gk.ExactGP(gk.Matern(SQUARE, 1)).fit(SEEN, NOISY).intervals()
    assert table.index.tolist() == ["variance", "lengthscale", "noise_variance"]
    mode, steps = np.log(table["estimate"].to_numpy()), 0.01 * np.eye(3)
    assert loss(mode) < optimize.minimize(loss, mode, tol=1e-2).fun + 0.01
    sides = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [
        [sum(a * b * loss(mode + a * i + b * j) for a, b in sides) for i in steps] for j in steps
    ]
    std = np.sqrt(np.diag(np.linalg.inv(np.array(hessian) / 4e-4)))
    np.testing.assert_allclose(np.log(table["upper"] / table["estimate"]), 1.96 * std, rtol=0.03)


def test_a_slow_and_a_fast_wave_are_told_apart():
    random = np.random.default_rng(4)
    x = random.uniform(0, 10, 150)
    y = 2 * np.sin(x / 1.5) + 0.3 * np.sin(25 * x) + 0.03 * random.normal(size=150)
    gp = gk.ExactGP(gk.Heat(LINE) + gk.Heat(LINE)).fit(x, y)
    lengthscales = sorted(part.lengthscale for part in gp.kernel.parts)
    assert lengthscales == pytest.approx([0.06, 2.9], rel=0.15)
    assert gp.log_marginal_likelihood() > 78


@pytest.mark.parametrize(("start", "priors"), [(0.8, "weak"), (1.2, None), (2.2, "weak")])
def test_a_period_is_found_from_a_start_on_another_peak(start, priors):
    random = np.random.default_rng(0)
    x = random.uniform(0, 20, 50)
    y = np.exp(np.sin(2 * np.pi * x / 1.3)) + 0.1 * random.normal(size=50)
    gp = gk.ExactGP(gk.Periodic(LINE, start), priors=priors).fit(x, y)
    assert gp.kernel.period == pytest.approx(1.3, rel=0.005)


def test_each_coordinate_finds_its_period():
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, (80, 2))
    y = np.sin(2 * np.pi * x / [1, 3]).sum(axis=1) + 0.1 * random.normal(size=80)
    gp = gk.ExactGP(gk.Periodic(gk.Euclidean(2), [1.2, 2.4])).fit(x, y)
    np.testing.assert_allclose(gp.kernel.period, [1, 3], rtol=0.01)


def test_noise_does_not_draw_a_period_away():
    x, y = np.random.default_rng(0).uniform(0, 20, 50), np.random.default_rng(1).normal(size=50)
    assert gk.ExactGP(gk.Periodic(LINE, 2)).fit(x, y).kernel.period == pytest.approx(2, rel=0.15)


def test_a_product_has_one_free_variance_and_starts_from_distinct_times():
    random = np.random.default_rng(0)
    v, t = np.repeat(SEEN, 40), np.tile(np.arange(40.0), 100)
    y = np.sin(6 * SQUARE.vertices[v, 0] + t / 4) + 0.05 * random.normal(size=len(v))
    gp = gk.ExactGP(gk.Matern(SQUARE).on("v") * gk.Matern(LINE).on("t")).fit({"v": v, "t": t}, y)
    assert gp.kernel[1].variance == 1 and "Matern[1].variance" not in gp.intervals().index
    assert gp.kernel[1].lengthscale > 5


def test_the_data_chooses_the_smoothness_unless_it_is_given():
    rough = simulations.domain("mesh")[3] @ np.random.default_rng(0).normal(size=400)
    gp = gk.ExactGP(gk.Matern(SQUARE))
    assert gp.fit(SEEN, SMOOTH[SEEN]).kernel.nu == 2 and "nu = 2" in gp.summary()
    assert gp.fit(rough).kernel.nu == 1 and "nu = 1" in gp.summary()
    assert gk.ExactGP(gk.Matern(SQUARE, 1)).fit(SEEN, SMOOTH[SEEN]).kernel.nu == 1


def test_predictions_average_over_a_smoothness_that_is_in_doubt(tmp_path):
    x, y = SEEN[:30], NOISY[:30]
    gp, *sides = (gk.ExactGP(gk.Matern(SQUARE, nu)).fit(x, y) for nu in (None, 1, 2))
    smoother = special.expit(simulations.reached(sides[1]) - simulations.reached(sides[0]) - 1)
    assert 0.1 < smoother < 0.9 and "a weight of" in gp.summary()
    one, two = (side.predict() for side in sides)
    mean = one.mean + smoother * (two.mean - one.mean)
    first, second = (own.std**2 + (own.mean - mean) ** 2 for own in (one, two))
    found = gp.predict()
    np.testing.assert_allclose(found.mean, mean, atol=2e-3)
    np.testing.assert_allclose(found.std**2, first + smoother * (second - first), rtol=0.02)
    gp.save(tmp_path / "gp.geokern")
    np.testing.assert_allclose(gk.load(tmp_path / "gp.geokern").predict().std, found.std)


def test_freezing_after_a_fit_keeps_what_it_found(tmp_path):
    gp = gk.ExactGP(gk.Matern(SQUARE)).fit(SEEN[:12], NOISY[:12])
    table, std = gp.intervals(), gp.predict().std
    gp.freeze("noise_variance", "lengthscale").save(tmp_path / "gp.geokern")
    loaded = gk.load(tmp_path / "gp.geokern")
    pd.testing.assert_frame_equal(loaded.intervals(), table)
    np.testing.assert_allclose(loaded.predict().std, std)


def test_exact_values_are_interpolated():
    found = gk.ExactGP(gk.Matern(SQUARE)).fit(SEEN, SMOOTH[SEEN]).predict(SEEN)
    assert abs(found.mean - SMOOTH[SEEN]).max() < 0.01 * SMOOTH.std()


def test_exact_values_that_share_triangles_keep_the_variance():
    mesh = gk.Mesh.from_polygon(np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]]), edge=0.08)
    path, x = gk.Matern(mesh, 1, 0.3).sample(1, 0), 0.4 * np.random.default_rng(0).random((300, 2))
    signal, y = (path(at)[0].detach().numpy() for at in (np.arange(len(mesh)), x))
    gp = gk.ExactGP(gk.Matern(mesh, 1)).fit(x, y)
    found = gp.predict()
    assert 0.4 < gp.kernel.variance < 2.5
    assert np.mean(abs(found.mean - signal) < 2 * found.total_std) > 0.9


def test_few_or_equal_values_leave_wide_intervals():
    kernel = gk.Matern(gk.Graph(nx.path_graph(100)))
    assert gk.ExactGP(kernel).fit([5] * 5, [1, 2, 3, 4, 5]).predict().std.min() > 0.63
    for x, y in ([5], [3.0]), ([5, 9, 20], [3.0] * 3), ([5, 5], [0.0, 0.0]):
        for mean in ("constant", "zero"):
            gp = gk.ExactGP(kernel, mean=mean).fit(x, y)
            assert gp.predict().std[-1] > 0.5 and "no spread" in gp.summary()
    gp = gk.LaplaceGP(kernel, "gamma").fit([5, 9, 20], [3.0] * 3)
    assert gp.predict().std[-1] > 0.5 and "no spread" in gp.summary()


def test_a_uniform_flow_is_fitted_although_its_components_are_equal():
    kernel = gk.Matern(gk.Tangents(gk.Mesh(*grid_mesh(6, 6))), nu=1)
    found = gk.ExactGP(kernel).fit(range(0, 36, 3), np.ones((12, 2))).predict(range(0, 36, 3))
    np.testing.assert_allclose(found.mean, 1, atol=0.02)


def test_an_unobserved_part_has_the_variance_of_the_kernel_and_of_the_constant():
    stray = [[2, 2, 0], [2.001, 2, 0], [2, 2.001, 0]]
    mesh = gk.Mesh(np.r_[SQUARE.vertices, stray], np.r_[SQUARE.faces, [[400, 401, 402]]])
    gp = gk.ExactGP(gk.Matern(mesh, 1), priors=None).fit(SEEN, NOISY)
    variance = gp.kernel.variance + gp.coefficients.loc["constant", "std"] ** 2
    assert gp.predict([402]).std[0] ** 2 == pytest.approx(variance, rel=1e-3)


def test_a_summary_folds_a_long_kernel():
    kernel = gk.Matern(gk.Euclidean(30), ard=True) + gk.Linear(gk.Euclidean(30)) * gk.Constant()
    x = np.random.default_rng(0).normal(size=(5, 30))
    gp = gk.ExactGP(kernel).fit(x, x[:, 0], optimize=False)
    lines = gp.summary().splitlines()
    assert max(map(len, lines)) <= 101 and repr(gp.kernel) in " ".join(gp.summary().split())
    assert sum(line.split()[:1] in (["+"], ["*"]) for line in lines) == 2


def test_copied_rows_are_counted_once():
    rows, model = np.r_[:100, :10], gk.ExactGP(gk.Matern(SQUARE))
    clean = model.fit(SEEN, NOISY).predict()
    np.testing.assert_allclose(model.fit(SEEN[rows], NOISY[rows]).predict().std, clean.std)
    assert "copied rows       10" in model.summary()
    assert len(model.leave_one_out()) == 110
    model.fit(np.r_[SEEN, SEEN, SEEN[0]], np.r_[NOISY, NOISY, 0.5].round(3))  # one true repeat
    assert model.noise_variance**0.5 == pytest.approx(0.2, rel=0.25)


@pytest.mark.parametrize("copy", [lambda y: y.round(6), np.float32, lambda y: (y + 32) - 32])
def test_copies_that_were_rounded_on_the_way_count_once(copy):
    gp = gk.ExactGP(gk.Matern(SQUARE, 1)).fit(
        np.r_[SEEN, SEEN[:10]], np.r_[NOISY, copy(NOISY[:10])]
    )
    clean = gk.ExactGP(gk.Matern(SQUARE, 1)).fit(SEEN, NOISY)
    assert gp.noise_variance == pytest.approx(clean.noise_variance)


def test_zeros_at_a_few_stations_are_not_copies():
    random = np.random.default_rng(0)
    y = np.where(random.random(200) < 0.7, 0, random.gamma(2, 2, 200))
    gp = gk.ExactGP(gk.Matern(LINE)).fit(np.repeat([0.0, 1], 100), y)
    np.testing.assert_allclose(gp.predict([0, 1]).mean, y.reshape(2, -1).mean(axis=1), atol=0.3)


@pytest.mark.parametrize("reading", [lambda y: y.round(1), lambda y: y.clip(min=0)])
def test_readings_that_honestly_repeat_are_all_kept(reading):
    x = np.repeat(SEEN[:40], 4)
    y = reading(SMOOTH[x] + 0.2 * np.random.default_rng(0).normal(size=160))
    assert len(set(zip(x, y, strict=True))) < 150
    gp = gk.ExactGP(gk.Matern(SQUARE)).fit(x, y)
    assert "copied" not in gp.summary() and 0.1 < gp.noise_variance**0.5 < 0.25


def test_a_slope_does_not_depend_on_where_its_covariate_is_zero():
    random = np.random.default_rng(0)
    x, z = random.uniform(0, 10, 100), random.normal(size=100)
    y, errors = np.sin(x) + 2 * z + 0.3 * random.normal(size=100), []
    for shift in (0, 100):
        gp = gk.ExactGP(gk.Matern(LINE).on(0) + gk.Linear(LINE).on(1)).fit(np.c_[x, z + shift], y)
        errors.append(np.sqrt([-1, 1] @ gp.covariance([[5, shift], [5, shift + 1]]) @ [-1, 1]))
        gp = gk.ExactGP(gk.Matern(LINE)).fit(x, y, covariates=pd.Series(z + 1e6 * shift, name="z"))
        errors.append(gp.coefficients.loc["z", "std"])
    np.testing.assert_allclose(errors, errors[0], rtol=0.03)


def test_a_mixture_gives_one_posterior_to_predictions_covariances_and_paths():
    gp = gk.ExactGP(gk.Matern(gk.Graph(grid_graph(6, 6)))).fit(range(0, 36, 4), NOISY[:9])
    assert "a mixture over" in gp.summary()
    found, covariance = gp.predict(range(6)), gp.covariance(range(6))
    np.testing.assert_allclose(np.diag(covariance), found.std**2)
    reference.assert_covariance(gp.sample(4000, seed=0)(range(6)) - found.mean, covariance)
    gp.kernel.lengthscale = gp.kernel.lengthscale * 1.01
    assert "taken as known" in gp.summary() and gp.intervals().empty
