import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

import geokern as gk
from geokern.inference.likelihoods import FAMILIES
from geokern.inference.posteriors.marginals import Marginals
from tests.plot.reading import headings, positions


@pytest.mark.parametrize(("latent", "overconfidence"), [(False, 1), (True, 2)])
def test_coverage_follows_the_normal_law(latent, overconfidence):
    y = 2 * stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    prediction = gk.Prediction(np.zeros(2000), np.ones(2000), noise_variance=3.0)
    levels, inside = positions(gk.plot.calibration(prediction, y=y, latent=latent).data[3]).T
    expected = 2 * stats.norm.cdf(stats.norm.ppf((1 + levels) / 2) / overconfidence) - 1
    assert_allclose(inside, expected, atol=2e-3)


def test_without_data_each_observation_is_left_out(ard):
    shown = positions(gk.plot.calibration(ard).data[1])
    assert_allclose(shown, np.column_stack([ard.values, ard.leave_one_out().mean]), atol=1e-6)


def test_held_out_values_go_by_label(ring):
    gp = gk.ExactGP(gk.Matern(ring)).fit(["a", "g"], [0, 1], optimize=False)
    rmse = np.sqrt(np.mean((gp.predict(["b", "f"]).mean - [3, 7]) ** 2))
    for x in (None, ["f", "b"]):
        assert headings(gk.plot.calibration(gp, x, {"b": 3, "f": 7}))[0] == f"RMSE {rmse:.3g}"
    with pytest.raises(ValueError, match="y has shape"):
        gk.plot.calibration(gp, ["b", "f"], [[3], [7]])
    with pytest.raises(ValueError, match="y is None"):
        gk.plot.calibration(gp, ["b"])


@pytest.mark.parametrize(
    ("name", "level"),
    [("poisson", -2), ("poisson", 12), ("negative-binomial", 0), ("binomial", 1), ("gamma", 0)],
)
def test_quantile_residuals_are_normal_only_under_the_right_distribution(name, level):
    random, count = np.random.default_rng(1), 3000
    mean, sizes = random.normal(level, 0.5, count), random.integers(30, size=count)
    signal = np.exp(random.normal(mean, 0.4))
    sizes = np.ones(count) if name == "gamma" else sizes
    y = {
        "poisson": random.poisson(sizes * signal),
        "negative-binomial": random.poisson(sizes * random.gamma(2, signal / 2)),
        "binomial": random.binomial(sizes.astype(int), signal / (1 + signal)),
        "gamma": random.gamma(2, signal / 2),
    }[name]

    def gap(shift, y, latent=False):
        moments = torch.tensor(mean + shift), torch.full((count,), 0.16, dtype=torch.float64)
        prediction = gk.Prediction.through(FAMILIES[name](), Marginals(*moments), sizes, None, {})
        levels, inside = positions(gk.plot.calibration(prediction, y=y, latent=latent).data[3]).T
        return abs(inside - levels).max()

    assert gap(0, y) < 0.03 and gap(1, y) > 0.1
    assert gap(0, sizes * (signal / (1 + signal) if name == "binomial" else signal), True) < 0.03


def test_counts_are_checked_at_their_own_trials_and_covariates(ring):
    x, y, inputs = ring.nodes[:4], [1, 5, 0, 7], {"trials": [3, 9, 0, 8]}
    inputs["covariates"] = {"dose": [0.0, 1, 2, 4]}
    gp = gk.LaplaceGP(gk.Matern(ring), "binomial").fit(x, y, optimize=False, **inputs)
    for figure, prediction in (
        (gk.plot.calibration(gp, x, y, **inputs), gp.predict(x, **inputs)),
        (gk.plot.calibration(gp), gp.leave_one_out()),
    ):
        expected = np.column_stack([y, prediction.mean])[[0, 1, 3]]
        assert_allclose(positions(figure.data[1]), expected, rtol=1e-6)
    with pytest.raises(ValueError, match="give trials="):
        gk.plot.calibration(gp, x, y, covariates=inputs["covariates"])
    with pytest.raises(ValueError, match="trials is for a model and held-out"):
        gk.plot.calibration(gp, trials=3)


@pytest.mark.parametrize("likelihood", ["bernoulli", "categorical"])
def test_left_out_classes_are_compared_by_label(ring, likelihood):
    labels = np.repeat(["wet", "dry"], 6)
    gp = gk.LaplaceGP(gk.Matern(ring, lengthscale=2), likelihood).fit(labels, optimize=False)
    right = np.mean(gp.leave_one_out().labels == labels)
    assert right > 0.5 and headings(gk.plot.calibration(gp))[0].startswith(f"{right:.0%} right")
