"""LaplaceGP where the posterior is far from normal, against quadrature and a long chain."""

import numpy as np
import pytest
from scipy import special, stats

import geokern as gk
from tests.models.test_laplace import GRID, LINE, NODES, hamiltonian_draws
from tests.simulations import root_of

# Thirty observations at one point: the values, their size, the log likelihood and the signal.
CASES = {
    "poisson": (0, {}, lambda u: -30 * np.exp(u), np.exp),
    "negative-binomial": (0, {}, lambda u: -60 * np.log1p(np.exp(u) / 2), np.exp),
    "binomial": (5, {"trials": 5}, lambda u: 150 * special.log_expit(u), special.expit),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("at", [0, 0.1, 0.3])
def test_predictions_near_one_sided_evidence_match_quadrature(name, at):
    value, size, log_likelihood, signal = CASES[name]
    gp = gk.LaplaceGP(gk.Matern(LINE, 1.5, 1.0, 25.0), name, mean="zero")
    gp.fit(np.zeros(30), np.full(30, value), optimize=False, **size)
    found = gp.predict([at])
    slope, read = gp.kernel([0.0], [at]).item() / 25, np.linspace(-30, 30, 1201)[:, None]
    rest = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    exact = signal(slope * read + (25 - 25 * slope**2) ** 0.5 * rest).ravel()
    chances = np.repeat(special.softmax(log_likelihood(read) - read**2 / 50), 1000) / 1000
    end = float(name == "binomial")
    mean = chances @ exact
    assert found.mean[0] - end == pytest.approx(mean - end, rel=0.3)
    if at < 0.3:
        assert found.std[0] == pytest.approx((chances @ (exact - mean) ** 2) ** 0.5, rel=0.35)
    for share in (0.025, 0.975):
        assert chances @ (exact < found.quantile(share)) == pytest.approx(share, abs=0.015)


def test_one_positive_value_of_a_low_shape_skews_the_other_way():
    gp = gk.LaplaceGP(gk.Matern(LINE, 1.5, 1.0, 4.0), "gamma", mean="zero")
    gp.dispersion = 0.3
    found, latent = gp.fit([0.0], [3.0], optimize=False).predict([0.0]), np.linspace(-20, 20, 4001)
    chances = special.softmax(stats.gamma.logpdf(3, 0.3, 0, np.exp(latent) / 0.3) - latent**2 / 8)
    for share in (0.025, 0.975):
        assert chances @ (np.exp(latent) < found.quantile(share)) == pytest.approx(share, abs=0.006)


@pytest.fixture(scope="module")
def patchy():
    kernel, random = gk.Matern(GRID, 3, 6.0, 25.0), np.random.default_rng(0)
    root, seen = root_of(kernel(NODES).detach().numpy()), random.random(144) < 0.6
    y = random.poisson(np.exp(4 - NODES // 12)) * seen
    gp = gk.LaplaceGP(kernel, "poisson", mean="zero").fit(NODES[seen], y[seen], optimize=False)
    return gp, root, seen, y


def test_rates_amid_zeros_match_a_long_chain(patchy):
    gp, root, seen, y = patchy
    found = gp.predict()
    draws = hamiltonian_draws(
        root,
        lambda latent: y * latent - seen * np.exp(latent),
        lambda latent: y - seen * np.exp(latent),
        found.link,
        seen * (2 * found.mean + 0.2),
        steps=120,
    )
    wide = ~seen & (found.link_std > 1.3)
    rates, normal = np.exp(draws[:, wide]), np.exp(found.link + found.link_std**2 / 2)[wide]
    assert np.median(normal * np.expm1(found.link_std[wide] ** 2) ** 0.5 / rates.std(0)) > 1.5
    assert np.median(found.std[wide] / rates.std(0)) == pytest.approx(1, abs=0.25)
    assert np.median(found.mean[wide] / rates.mean(0)) == pytest.approx(1, abs=0.15)
    for share in (0.025, 0.975):
        below = (rates < found.quantile(share)[wide]).mean()
        assert below == pytest.approx(share, abs=0.005)


def test_paths_and_every_summary_describe_one_distribution(patchy):
    gp, _, seen, _ = patchy
    found, paths = gp.predict(), gp.sample(20_000, seed=0)(NODES)
    np.testing.assert_allclose(paths.mean(0), found.mean, rtol=0.15)
    for share in (0.05, 0.99):
        level = found.quantile(share)
        np.testing.assert_allclose(found.exceeds(level), 1 - share, rtol=1e-6)
        np.testing.assert_allclose((paths < level).mean(0), share, atol=0.006)
    covariance = gp.covariance(NODES[seen])
    assert covariance.sum() == pytest.approx(paths[:, seen].sum(axis=1).var(), rel=0.1)
    inside = gp.excursion(0.003, 0.8)
    assert (paths[:, inside] > 0.003).all(axis=1).mean() == pytest.approx(0.82, abs=0.03)


def test_leaving_one_out_is_like_fitting_without_it(patchy):
    gp, _, seen, y = patchy
    found, x = gp.leave_one_out(), NODES[seen]
    for at in np.argsort(found.link_std)[-20::6]:
        others = gk.LaplaceGP(gp.kernel, "poisson", mean="zero")
        others.fit(np.delete(x, at), np.delete(y[seen], at), optimize=False)
        again = others.predict([x[at]])
        assert found.mean[at] == pytest.approx(again.mean[0], rel=0.4)
        assert found.std[at] == pytest.approx(again.std[0], rel=0.5)


@pytest.mark.parametrize("method", ["precision", "iterative"])
def test_other_solvers_give_the_same_skew(patchy, method):
    gp, _, seen, y = patchy
    other = gk.LaplaceGP(gp.kernel, "poisson", mean="zero", method=method)
    found = other.fit(NODES[seen], y[seen], optimize=False).predict()
    np.testing.assert_allclose(found.mean, gp.predict().mean, rtol=0.25)
