"""LaplaceGP against long chains, SciPy's distributions and sdmTMB."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats

import geokern as gk
from geokern.inference.likelihoods import FAMILIES
from geokern.inference.links import Logit
from geokern.inference.posteriors.marginals import Marginals
from tests import reference
from tests.shapes import grid_graph
from tests.simulations import root_of

LINE, GRID = gk.Euclidean(1), gk.Graph(grid_graph(12, 12))
FIELD = root_of(reference.matern_matrix(GRID, 2, 4)) @ np.random.default_rng(0).normal(size=144)
NODES = np.arange(144)


def hamiltonian_draws(root, log_density, score, centre, curvature, chains=200, steps=60):
    """Draws of `η = root w` for `w ~ N(0, I)`. `centre` and `curvature` only set the pace."""
    random = np.random.default_rng(0)
    metric = np.linalg.cholesky(np.linalg.inv(np.eye(root.shape[1]) + root.T * curvature @ root))
    w = np.tile(np.linalg.lstsq(root, centre, rcond=1e-6)[0], (chains, 1)) * 0.9

    def energy(w, momentum):
        return ((w**2).sum(1) + (momentum**2).sum(1)) / 2 - log_density(w @ root.T).sum(1)

    draws = []
    for _ in range(steps):
        momentum, moved = random.normal(size=w.shape), w
        before, size = energy(w, momentum), random.uniform(0.15, 0.3)
        for leap in range(8):
            force = (score(moved @ root.T) @ root - moved) @ metric
            momentum = momentum + size * force * (0.5 if leap in (0, 7) else 1)
            moved = moved + size * momentum @ metric.T * (leap < 7)
        accepted = np.log(random.random(chains)) < before - energy(moved, momentum)
        draws.append(w := np.where(accepted[:, None], moved, w))
    return np.vstack(draws[20:]) @ root.T


def assert_matches_chain(found, prior, design, log_density, score, curvature):
    root = np.hstack([root_of(prior), 30 * design])  # a flat prior, in effect
    draws = hamiltonian_draws(root, log_density, score, found.link, curvature)
    errors = (found.link - draws.mean(0)) / draws.std(0), found.link_std / draws.std(0) - 1
    assert abs(errors[0]).max() < 0.1
    assert abs(errors[1]).max() < 0.1


def test_binary_values_match_a_long_chain():
    random = np.random.default_rng(1)
    x = np.sort(random.uniform(0, 10, 200))
    y = random.random(200) < special.expit(2.5 * np.sin(x) - 1)
    kernel = gk.Matern(LINE, 1.5, 1.5, 4.0)
    found = gk.LaplaceGP(kernel, "bernoulli").fit(x, y, optimize=False).predict(x)
    chances = found.probabilities
    assert_matches_chain(
        found,
        kernel(x).detach().numpy(),
        np.ones((200, 1)),
        lambda latent: y * latent - np.logaddexp(0, latent),
        lambda latent: y - special.expit(latent),
        chances.prod(axis=1),
    )


def test_separated_classes_match_sequential_expectation_propagation():
    x = np.random.default_rng(0).random(120)
    kernel, signs = gk.Matern(gk.Euclidean(1), 2.5, 0.5, 300.0), np.sign(x - 0.4)
    covariance, mean = kernel(x).detach().numpy(), np.zeros(120)
    sites, steps = np.zeros((120, 2)), np.linspace(-8, 8, 1001)
    for at in np.tile(np.arange(120), 8):
        old = np.array([mean[at], 1]) / covariance[at, at]
        pull, precision = old - sites[at]
        latent = pull / precision + steps / precision**0.5
        chances = special.softmax(special.log_expit(signs[at] * latent) - steps**2 / 2)
        centre = chances @ latent
        change = np.array([centre, 1]) / (chances @ (latent - centre) ** 2) - old
        sites[at] += change
        own = covariance[at].copy()
        covariance -= np.outer(own, own) * change[1] / (1 + change[1] * own[at])
        mean = covariance @ sites[:, 0]
    gp = gk.LaplaceGP(kernel, "bernoulli", mean="zero").fit(x, signs, optimize=False)
    found, std = gp.predict(x), np.diag(covariance) ** 0.5
    assert (abs(found.link - mean) < 0.05 * std).all()
    np.testing.assert_allclose(found.link_std, std, rtol=0.02)


@pytest.mark.parametrize("std", [0, 1e-3, 0.5, 3, 20, 300])
def test_probabilities_are_right_however_wide_the_link_is(std):
    means = np.linspace(-3, 3, 25) * (1 + std)
    steps = np.linspace(-10, 10, 40_001)
    chances, shares = special.expit(means[:, None] + std * steps), special.softmax(-(steps**2) / 2)
    found = Logit().moments(torch.tensor(means), torch.full((25,), std**2.0, dtype=torch.float64))
    np.testing.assert_allclose(found[0], chances @ shares, rtol=1e-5)
    np.testing.assert_allclose(found[1], chances**2 @ shares - (chances @ shares) ** 2, 1e-4, 1e-13)


def test_sudden_infant_deaths_match_a_long_chain(real_data):
    graph = gk.Graph.load(real_data / "graphs/nc_sids_edges.csv")
    table = pd.read_csv(real_data / "graphs/nc_sids_nodes.csv")
    deaths, births, z = table["SID74"].to_numpy(), table["BIR74"].to_numpy(), table[["x"]] + 80
    gp = gk.LaplaceGP(gk.Matern(graph) + gk.White(graph), "poisson")
    gp.fit(deaths, exposure=births, covariates=z)
    assert gp.predict(exposure=births).mean.sum() == pytest.approx(667, rel=0.01)
    found = gp.fit(deaths, optimize=False, exposure=births, covariates=z).predict()
    assert_matches_chain(
        found,
        gp.kernel(table["id"]).detach().numpy(),
        np.column_stack([np.ones(100), z]),
        lambda latent: deaths * latent - births * np.exp(latent),
        lambda latent: deaths - births * np.exp(latent),
        births * found.mean,
    )


@pytest.mark.parametrize(
    ("name", "scipy"),
    [
        ("poisson", lambda latent: stats.poisson(7 * np.exp(latent))),
        ("negative-binomial", lambda latent: stats.nbinom(2, 2 / (2 + 7 * np.exp(latent)))),
        ("binomial", lambda latent: stats.binom(7, special.expit(latent))),
        ("gamma", lambda latent: stats.gamma(2, scale=np.exp(latent) / 2)),
    ],
)
def test_each_family_has_its_density_and_moments(name, scipy):
    family, latent, y = FAMILIES[name](), np.array([-2.0, 0.3, 1.5]), np.array([1.0, 4.0, 7.0])
    sizes = np.full(3, 7.0 if family.size else 1.0)
    found = family.log_density(*map(torch.tensor, (y, sizes, latent))).detach()
    density = scipy(latent).logpdf if name == "gamma" else scipy(latent).logpmf
    np.testing.assert_allclose(found, density(y))
    moments = torch.tensor(latent), torch.full((3,), 0.25, dtype=torch.float64)
    prediction = gk.Prediction.through(family, Marginals(*moments), sizes, None, {})
    spread = scipy(latent + 0.5 * stats.norm.ppf((np.arange(20_000)[:, None] + 0.5) / 20_000))
    np.testing.assert_allclose(prediction.mean, spread.mean().mean(0), rtol=1e-3)
    np.testing.assert_allclose(prediction.std, spread.mean().std(0), rtol=3e-3)
    total = spread.var().mean(0) + spread.mean().var(0)
    np.testing.assert_allclose(prediction.total_std**2, total, rtol=5e-3)
    np.testing.assert_allclose(
        prediction.quantile(0.9), np.quantile(spread.mean(), 0.9, 0), rtol=1e-3
    )
    np.testing.assert_allclose(prediction.exceeds(prediction.quantile(0.9)), 0.1)


@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_paths_and_covariance_describe_the_same_signal_as_the_mean(name):
    y = np.random.default_rng(0).binomial(3, special.expit(FIELD))
    sizes = {FAMILIES[name].size: 3}
    gp = gk.LaplaceGP(gk.Matern(GRID, 2, 4), name).fit(NODES[::3], y[::3], False, **sizes)
    found, covariance = gp.predict(NODES[:5]), gp.covariance(NODES[:5])
    np.testing.assert_allclose(np.diag(covariance), found.std**2, rtol=1e-6)
    reference.assert_covariance(gp.sample(4000, seed=0)(NODES[:5]) - found.mean, covariance, 0.03)


def test_no_exposure_says_nothing():
    counts = np.random.default_rng(0).poisson(np.exp(1 + FIELD)) * (NODES % 3 > 0)
    model = gk.LaplaceGP(gk.Matern(GRID, 2, 4, 1), "poisson")
    kept = NODES % 3 > 0
    without = model.fit(NODES[kept], counts[kept], optimize=False).predict()
    found = model.fit(NODES, counts, optimize=False, exposure=1.0 * kept).predict()
    np.testing.assert_allclose([found.mean, found.std], [without.mean, without.std], rtol=1e-9)
    assert (model.leave_one_out().mean[~kept] == 0).all()


@pytest.mark.parametrize("priors", ["weak", None])
def test_separation_only_zeros_and_counts_of_a_million_converge(priors):
    random, kernel = np.random.default_rng(0), gk.Matern(GRID, 2)
    z = random.normal(size=144)
    gp = gk.LaplaceGP(kernel, "bernoulli", priors=priors).fit(NODES, z > 0, covariates={"z": z})
    assert (gp.predict().labels == (z > 0)).mean() > 0.97
    assert 3 < gp.coefficients.loc["z", "estimate"] < np.inf
    counts = random.poisson(20, 144) * (NODES >= 72)
    rates = gk.LaplaceGP(kernel, "poisson", priors=priors).fit(counts).predict().quantile(0.5)
    assert rates[:48].max() < 0.2 and 17 < rates[84:].mean() < 23
    rates = (
        gk.LaplaceGP(kernel, "poisson", priors=priors).fit(np.zeros(144)).predict().quantile(0.5)
    )
    assert rates.max() < 0.01
    counts = random.poisson(1e6 * np.exp(FIELD))
    found = gk.LaplaceGP(kernel, "poisson", priors=priors).fit(counts).predict()
    np.testing.assert_allclose(found.link, np.log(counts), atol=1e-4)
    np.testing.assert_allclose(found.link_std, counts**-0.5, rtol=0.01)


def test_leave_one_out_is_close_to_refitting():
    counts = np.random.default_rng(0).poisson(2 * np.exp(FIELD))
    gp = gk.LaplaceGP(gk.Matern(GRID, 2, 4, 1), "poisson")
    found = gp.fit(NODES, counts, optimize=False, exposure=2).leave_one_out()
    for left in (0, 77, int(counts.argmax())):
        kept = left != NODES
        exact = gp.fit(NODES[kept], counts[kept], False, exposure=2).predict([left], exposure=2)
        assert abs(found.link[left] - exact.link[0]) < 0.05 * exact.link_std[0]
        assert found.total_std[left] == pytest.approx(exact.total_std[0], rel=0.05)


@pytest.mark.parametrize("name", ["poisson", "negative-binomial", "binomial", "gamma"])
def test_intervals_cover_the_link(name):
    root, shares, dispersions = root_of(reference.matern_matrix(GRID, 2, 4, 0.5)), [], []
    for seed in range(10):
        random = np.random.default_rng(seed)
        link = 1 + root @ random.normal(size=144)
        x = np.tile(NODES[::2], 3)
        noisy = random.gamma(3, np.exp(link[x]) / 3)
        y = {
            "poisson": random.poisson(np.exp(link[x])),
            "negative-binomial": random.poisson(noisy),
            "binomial": random.binomial(5, special.expit(link[x])),
            "gamma": noisy,
        }[name]
        gp = gk.LaplaceGP(gk.Matern(GRID, 2), name).fit(
            x, y, trials=5 if name == "binomial" else None
        )
        found = gp.predict()
        shares.append(np.mean(abs(found.link - link) < 1.96 * found.link_std))
        dispersions.append(getattr(gp, "dispersion", 3))
    assert 0.9 < np.mean(shares) < 0.985
    assert np.median(dispersions) == pytest.approx(3, rel=0.35)


def test_classes_keep_their_labels_and_their_regions():
    names = np.array(["north", "middle", "south"])[NODES // 48]
    labels = np.where(NODES % 5 == 0, names, None)
    gp = gk.LaplaceGP(gk.Matern(GRID, 2), "categorical").fit(labels)
    found = gp.predict()
    assert found.classes.tolist() == ["middle", "north", "south"]
    assert (found.labels == names).mean() > 0.9
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1)
    assert gp.coefficients.index.tolist() == [("constant", name) for name in found.classes]


@pytest.mark.parametrize("shares", [[0.7, 0.2, 0.1], [0.8, 0.2]])
def test_many_labels_give_the_shares_of_their_classes(shares):
    random = np.random.default_rng(0)
    x, y = random.integers(144, size=2000), random.choice(len(shares), 2000, p=shares)
    found = gk.LaplaceGP(gk.Matern(GRID, 2), "categorical").fit(x, y).predict().probabilities
    np.testing.assert_allclose(found.mean(axis=0), np.bincount(y) / 2000, atol=0.02)


@pytest.mark.parametrize("name", ["negative-binomial", "gamma"])
def test_a_strong_dispersion_is_not_taken_for_a_white_field(name):
    random = np.random.default_rng(0)
    y = 200 * random.gamma(0.2, 5, 144)
    gp = gk.LaplaceGP(gk.Matern(GRID), name).fit(y if name == "gamma" else random.poisson(y))
    assert gp.dispersion == pytest.approx(0.2, rel=0.4)
    assert gp.predict().mean.max() < 1000


def test_a_low_shape_does_not_pull_the_constant_down():
    y = np.random.default_rng(0).gamma(0.1, 10 * np.exp(5), 144)
    constant = gk.LaplaceGP(gk.Matern(GRID, 2), "gamma").fit(y).coefficients.loc["constant"]
    assert constant["estimate"] == pytest.approx(5, abs=1)


def test_copied_positive_values_count_once():
    y = np.random.default_rng(0).gamma(6, np.exp(FIELD[::2]) / 6)
    model, rows = gk.LaplaceGP(gk.Matern(GRID, 2), "gamma"), np.r_[:72, :10]
    clean = model.fit(NODES[::2], y).dispersion
    assert model.fit(NODES[::2][rows], y[rows]).dispersion == pytest.approx(clean)
    assert "copied rows       10" in model.summary() and len(model.leave_one_out()) == 82


def test_counts_that_are_all_zero_give_small_rates_and_standard_deviations():
    random = np.random.default_rng(0)
    x, kind = random.integers(144, size=1000), np.where(np.arange(1000) < 10, "b", "a")
    gp = gk.LaplaceGP(gk.Matern(GRID, 2), "poisson")
    gp.fit(x, random.poisson(3, 1000) * (kind == "a"), covariates={"kind": kind})
    found = gp.predict([0], covariates={"kind": "b"})
    assert found.mean < 0.3 and found.std < 2
    found = gp.fit(random.poisson(5 * (NODES >= 96))).predict(NODES[:48])
    assert found.mean.max() < 0.2 and found.std.max() < 10


@pytest.mark.parametrize("name", ["poisson", "binomial"])
@pytest.mark.parametrize("peak", [200, 1000])
def test_means_beside_a_hot_spot_add_up_to_the_counts(name, peak):
    """The posterior expects the constant's score, the counts less their means, to be about zero."""
    counts = peak * (NODES == 65) + 30 * (NODES == 66)
    size = {"trials": 10**4} if name == "binomial" else {}
    gp = gk.LaplaceGP(gk.Matern(GRID), name).fit(counts, **size)
    found = gp.predict(**size)
    assert found.link_std.max() > 3
    assert found.mean.sum() == pytest.approx(counts.sum(), abs=3)
    assert found.std[counts == 0].max() < 1  # that of a rate after a zero, under a level prior
    stds = np.diag(gp.covariance(NODES[:9])) ** 0.5 * size.get("trials", 1)
    np.testing.assert_allclose(stds, found.std[:9], rtol=0.01)


def test_a_dispersion_is_set_frozen_and_fitted_afresh():
    counts = np.random.default_rng(0).negative_binomial(2, 2 / (2 + np.exp(1 + FIELD)))
    gp = gk.LaplaceGP(gk.Matern(GRID, 2), "negative-binomial").fit(counts)
    first, before = gp.dispersion, gp.predict().total_std
    assert "dispersion" in gp.intervals().index
    gp.dispersion = 50
    assert (gp.predict().noise_variance < before**2).mean() > 0.9
    assert gp.fit(counts).dispersion == first
    gp.dispersion = 50
    assert gp.freeze("dispersion").fit(counts).dispersion == pytest.approx(50)


@pytest.fixture(scope="module")
def cod(real_data):
    def read(name):
        return pd.read_csv(real_data / f"anchors/pcod{name}.csv")

    mesh = gk.Mesh(read("_mesh_vertices").to_numpy(), read("_mesh_triangles").to_numpy())
    fits = read("_sdmtmb_fits").set_index(["model", "term"]).sort_index()
    return mesh, read(""), fits, read("_sdmtmb_predictions")


@pytest.mark.parametrize(
    "name",
    [
        "gaussian_log_positive_density",
        "binomial",
        "nbinom2_rounded_density",
        "binomial_space_time_iid",
    ],
)
def test_maximum_likelihood_matches_sdmtmb_on_pacific_cod(cod, name):
    (mesh, tows, fits, sites), xy, depth = cod, ["x", "y"], ["depth_scaled", "depth_scaled2"]
    field, y, family = gk.Matern(mesh, 1), tows["present"], "binomial"
    kernel = field.on(xy)
    if "time" in name:
        yearly = gk.Matern(mesh, 1)
        yearly.log_lengthscale = field.log_lengthscale
        kernel = kernel + gk.White().on("year") * yearly.on(xy)
    if "nbinom" in name:
        y, family = tows["density"].round(), "negative-binomial"
    gp = gk.LaplaceGP(kernel, family, priors=None)
    if "gaussian" in name:
        tows = tows[tows["density"] > 0]
        y, gp = np.log(tows["density"]), gk.ExactGP(kernel, priors=None)
    found, theirs = gp.fit(tows, y, covariates=tows[depth]).coefficients, fits.loc[name]
    estimates, errors = theirs.loc[["(Intercept)", *depth], ["estimate", "std.error"]].to_numpy().T
    assert (abs(found["estimate"] - estimates) < 0.25 * errors).all()
    np.testing.assert_allclose(found["std"], errors, rtol=0.1)
    lengthscale = gp.kernel.leaves()[0].lengthscale
    assert 2 * lengthscale == pytest.approx(theirs.loc["range", "estimate"], rel=0.1)
    if name == "binomial":
        link = gp.predict(sites, covariates=sites).link
        assert np.sqrt(np.mean(((link - sites["link"]) / sites["link_se"]) ** 2)) < 0.1


@pytest.mark.parametrize(
    ("name", "y", "options", "message"),
    [
        ("normal", [1, 2], {}, "likelihood is 'normal'"),
        ("poisson", [1, 0.5], {}, r"y\[1\] is 0.5; give whole counts"),
        ("poisson", [1, 2], {"exposure": [1, 0]}, "its exposure is 0"),
        ("poisson", [0, 0], {"exposure": 0}, "exposure is 0 for every observation"),
        ("poisson", [1, 2], {"exposure": [1, -1]}, r"exposure\[1\] is -1"),
        ("poisson", [1, 2], {"trials": 3}, "has no trials"),
        ("binomial", [1, 2], {}, "more than its trials"),
        ("binomial", [1, 2], {"trials": 2.5}, "give whole numbers"),
        ("gamma", [1, 0], {}, "values above 0"),
        ("bernoulli", ["a", "a"], {}, "at least two"),
    ],
)
def test_refusals(name, y, options, message):
    with pytest.raises(ValueError, match=message):
        gk.LaplaceGP(gk.Matern(GRID), name).fit([0, 1], y, **options)


def test_maximum_likelihood_gives_separated_classes_their_own_labels():
    x = np.sort(np.random.default_rng(0).random(80)) * 10
    side = 3 * np.sin(0.8 * x) > 1
    gp = gk.LaplaceGP(gk.Matern(LINE, 1.5), "bernoulli", priors=None).fit(x, side)
    np.testing.assert_array_equal(gp.predict(x).labels, side)


def test_a_rate_without_exposure_exceeds_only_negative_levels():
    gp = gk.LaplaceGP(gk.Matern(LINE, 1.5, 1.0), "poisson").fit([0, 1], [3, 0], optimize=False)
    found = gp.predict([0, 0, 0, 0, 0], exposure=[0, 0, 0, 0, 1]).exceeds([-1, 0, 1, np.nan, 0])
    np.testing.assert_array_equal(found, [1, 0, 0, np.nan, 1])
