"""The manual's new kernel and space, at a size where the sparse computations take over.

The contracts of kernels, spaces and solvers hold them too, under names that begin with "new".
"""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import linalg

import geokern as gk
from geokern.linalg.blocks import SMALL_SPACE
from tests import reference
from tests.extensions import SOURCES, Poisson, box

SOLID = box(11, 14, 27)
SIDES = np.ptp(SOLID.vertices, axis=0)
SEEN = np.random.default_rng(0).choice(len(SOLID), 60, replace=False)
TRUTH = np.cos(np.pi * SOLID.vertices / SIDES).sum(axis=1)
VALUES = TRUTH[SEEN]


def test_they_are_as_short_as_the_page_says():
    kernel, _, space = (len(source.splitlines()) for source in SOURCES)
    assert kernel <= 10 and space <= 40


def test_a_box_has_the_spectrum_of_its_cosines():
    assert len(SOLID) > SMALL_SPACE and SOLID.volume == pytest.approx(SIDES.prod())
    orders = np.argwhere(np.ones((9, 9, 9)))
    expected = np.sort(((np.pi * orders / SIDES) ** 2).sum(axis=1))[:20]
    np.testing.assert_allclose(SOLID.eigenpairs(20).values, expected, rtol=0.025)


def test_the_kernel_on_a_box_is_its_cosine_series():
    orders = np.argwhere(np.ones((6, 8, 16)))
    waves, centre = np.pi * orders / SIDES, len(SOLID) // 2
    weights = np.exp(-1.2 * np.linalg.norm(waves, axis=1))
    points = SOLID.vertices[[centre, *SEEN], None]
    cosines = (np.cos(points * waves) * np.where(orders, 2**0.5, 1)).prod(axis=2)
    expected = cosines[1:] * weights @ cosines[0] / weights.sum()
    found = Poisson(SOLID, 1.2)([centre], SEEN)[0].detach()
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("method", ["auto", "precision", "filter", "dense"])
def test_each_computation_gives_the_posterior_of_superlu(method):
    """At ν = ½ the covariance is `c A⁻¹ M A⁻¹`, with `A = L + M / ℓ²`."""
    kernel, (stiffness, mass) = gk.Matern(SOLID, lengthscale=0.8), SOLID.laplacian()
    rows = [*SEEN, *range(0, len(SOLID), 100)]
    factor = linalg.splu(sparse.csc_array(stiffness + sparse.diags_array(mass / 0.8**2)))
    halves = factor.solve(sparse.eye_array(len(SOLID), format="csc")[:, rows].toarray())
    matrix = halves.T * mass @ halves
    matrix *= kernel.diag(rows[:1]).item() / matrix[0, 0]
    exact = reference.posterior(matrix, np.arange(len(SEEN)), VALUES, 0.01)
    gp = gk.ExactGP(kernel, 0.01, method=method).fit(SEEN, VALUES, optimize=False)
    assert max(reference.tolerance_errors(gp.predict(rows), exact)) < 0.01
    assert gp.log_marginal_likelihood() == pytest.approx(exact.log_likelihood, abs=0.1)


def test_filters_and_eigenpairs_fit_the_kernel_alike():
    whole = gk.ExactGP(Poisson(SOLID), method="filter").fit(SEEN, VALUES)
    truncated = gk.ExactGP(Poisson(SOLID, modes=100), method="modes").fit(SEEN, VALUES)
    assert whole.kernel.lengthscale == pytest.approx(truncated.kernel.lengthscale, rel=0.1)
    prediction = whole.predict()
    assert np.std(prediction.mean - truncated.predict().mean) < 0.05 * TRUTH.std()
    assert np.mean(abs(prediction.mean - TRUTH) < 2 * prediction.total_std) > 0.9
