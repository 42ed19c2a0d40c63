import gpytorch
import mpmath
import numpy as np
import pytest
import torch
from sklearn.gaussian_process import kernels as sk

import geokern as gk

X, Y = np.random.default_rng(0).uniform(-2, 2, (2, 30, 3))
SPACE, LINE, SCALES = gk.Euclidean(3), gk.Euclidean(1), [0.4, 1.0, 3.0]


def same(kernel, expected, x=X, y=Y):
    for first, second in ((x, y), (x, x)):
        np.testing.assert_allclose(
            kernel(first, second).detach(), expected(first, second), rtol=0, atol=1e-10
        )


@pytest.mark.parametrize("lengthscale", [0.01, 0.7, SCALES])
@pytest.mark.parametrize("nu", [0.5, 0.9, 1, 1.5, 2, 2.5, 3.3, 7.5, np.inf])
def test_matern_matches_scikit_learn(nu, lengthscale):
    same(gk.Matern(SPACE, nu, lengthscale, 1.7), 1.7 * sk.Matern(lengthscale, nu=nu))


@pytest.mark.parametrize("nu", [0.5, 2.5, np.inf])
def test_large_matrices_and_their_gradients_match_scikit_learn(nu):
    x, y = np.random.default_rng(1).uniform(-2, 2, (2, 1030, 3))
    ours, theirs = gk.Matern(SPACE, nu, 0.7, 1.7), 1.7 * sk.Matern(0.7, nu=nu)
    same(ours, theirs, x, y)
    weights = np.random.default_rng(2).random((500, 500))
    slopes = torch.autograd.grad(
        (ours(x[:500]) * torch.tensor(weights)).sum(), [*ours.parameters()]
    )
    expected = np.tensordot(weights, theirs(x[:500], eval_gradient=True)[1])
    np.testing.assert_allclose(torch.stack(slopes), expected, rtol=1e-9)


def test_the_others_and_their_algebra_match_scikit_learn():
    same(gk.Heat(SPACE, SCALES), sk.RBF(SCALES))
    same(gk.Periodic(LINE, 1.3, 0.8), sk.ExpSineSquared(0.8, 1.3), X[:, :1], Y[:, :1])
    ours = (gk.Linear(SPACE) + gk.Constant(4)) ** 2 * gk.Heat(SPACE, 2) + 3 * gk.Matern(
        SPACE, 1.5, 1
    )
    same(ours, sk.DotProduct(2) ** 2 * sk.RBF(2) + 3 * sk.Matern(1, nu=1.5))


def test_matches_gpytorch():
    def of(peer, **values):
        peer = peer.double().initialize(
            **{k: torch.tensor(v, dtype=torch.float64) for k, v in values.items()}
        )
        return lambda a, b: peer(torch.tensor(a), torch.tensor(b)).to_dense().detach()

    kernels = gpytorch.kernels
    for nu in (1.5, 2.5):
        same(
            gk.Matern(SPACE, nu, SCALES),
            of(kernels.MaternKernel(nu, ard_num_dims=3), lengthscale=SCALES),
        )
    same(gk.Heat(SPACE, 0.7), of(kernels.RBFKernel(), lengthscale=0.7))
    same(gk.Linear(SPACE, variance=0.3), of(kernels.LinearKernel(), variance=0.3))
    # GPyTorch's periodic lengthscale is the square of the usual one.
    same(
        gk.Periodic(SPACE, 1.3, 0.8),
        of(kernels.PeriodicKernel(), lengthscale=0.64, period_length=1.3),
    )


@pytest.mark.parametrize("nu", [0.05, 49.3, 50.5, 300])
def test_extreme_smoothness_matches_arbitrary_precision(nu):
    distances = np.array([1e-9, 1e-3, 0.3, 1, 2.5, 6, 20])
    with mpmath.workdps(40):
        zs = [mpmath.sqrt(2 * nu) * r for r in distances]
        expected = [float(2 * (z / 2) ** nu * mpmath.besselk(nu, z) / mpmath.gamma(nu)) for z in zs]
    found = gk.Matern(LINE, nu, 1.0)([0.0], distances)[0].detach()
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("nu", [0.3, 0.5, 1, 1.5, 2.2, 80, np.inf])
def test_gradients_in_the_points_are_right_and_finite_at_zero_distance(nu):
    kernel, x = gk.Matern(SPACE, nu, SCALES), torch.tensor(X[:4], requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: kernel(x, Y[:3]), x)
    slopes = torch.autograd.grad(kernel(x[[0, 0, 1]]).sum(), [x, *kernel.parameters()])
    assert all(slope.isfinite().all() for slope in slopes)


@torch.no_grad()
def test_a_utm_offset_loses_nothing():
    x, offset = np.round(X * 1024) / 1024, np.array([665_187.0, 5_648_349.0, 241.0])
    for kernel in (gk.Matern(SPACE, 0.5, 0.7), gk.Heat(SPACE, SCALES), gk.Periodic(SPACE, 0.77)):
        np.testing.assert_allclose(kernel(x + offset), kernel(x), rtol=0, atol=1e-14)


def test_modes_in_a_wide_box_approach_the_closed_form():
    box, x = gk.Euclidean(2, bounds=(-8, 8)), X[:, :2]
    matrix = gk.Heat(box, [0.8, 1.2], modes=900)(x).detach().numpy()
    np.testing.assert_allclose(matrix / matrix[0, 0], sk.RBF([0.8, 1.2])(x), atol=1e-6)


def test_box_eigenpairs_are_orthonormal_sines():
    pairs = gk.Euclidean(2, bounds=[(0, 1), (1, 3)]).eigenpairs(12)
    orders = np.arange(1, 13)
    np.testing.assert_allclose(
        pairs.values, np.sort(np.pi**2 * np.add.outer(orders**2, orders**2 / 4), axis=None)[:12]
    )
    middles = (np.arange(40) + 0.5) / 40
    functions = pairs(np.stack(np.meshgrid(middles, 1 + 2 * middles), axis=-1).reshape(-1, 2))
    np.testing.assert_allclose(functions.T @ functions * 2 / 1600, np.eye(12), atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gk.Matern(SPACE)(X[:, :2]), r"shape \(n, 3\)"),
        (lambda: gk.Matern(LINE)([1, np.nan]), r"x\[1\] is NaN"),
        (lambda: gk.Matern(SPACE, lengthscale=[1, 2]), "lengthscale must be 3 numbers"),
        (lambda: gk.Matern(SPACE, learn_nu=True), "learn_nu"),
        (lambda: gk.Matern(SPACE, modes=5), "needs bounds"),
        (lambda: gk.Matern(gk.Euclidean(1, (0, 1)), modes=5)([2.0]), "outside the bounds"),
        (lambda: gk.Euclidean(1, (1, 0)), "low < high"),
        (lambda: gk.Periodic(LINE, -1), "period is -1"),
        (lambda: gk.Periodic(LINE, None), "period is None"),
        (lambda: gk.Matern(LINE) ** 0.5, "power is 0.5"),
        (lambda: -2 * gk.Matern(LINE), "factor is -2"),
        (lambda: gk.Matern(LINE).on("hour")({"day": [1]}), "no column 'hour'"),
        (lambda: gk.Matern(LINE).on("hour")(X), "without column names"),
        (lambda: gk.Matern(LINE).on(3)(X), "no column 3"),
        (lambda: gk.Matern(LINE).freeze("period"), "no hyperparameter 'period'"),
        (lambda: gk.Matern(LINE).sample(1)(), "x is needed"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
