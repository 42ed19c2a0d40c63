import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import geokern as gk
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
