"""Plain dense formulas that the library is tested against."""

from types import SimpleNamespace

import numpy as np
from scipy import linalg
from scipy.sparse.csgraph import connected_components


def all_eigenpairs(space):
    stiffness, mass = space.laplacian()
    root = np.sqrt(mass)
    values, vectors = linalg.eigh(stiffness.toarray() / np.outer(root, root), driver="evd")
    values[: connected_components(stiffness != 0)[0]] = 0  # a root magnifies their rounding
    return values.clip(min=0), vectors / root[:, None], mass


def matern_weights(values, nu, lengthscale, dimension):
    if np.isinf(nu):
        return np.exp(-(lengthscale**2) * values / 2)
    return (1 + lengthscale**2 * values / (2 * nu)) ** -(nu + dimension / 2)


def spectral_matrix(pairs, weights, variance=1.0):
    _, vectors, mass = pairs
    matrix = (vectors[:, : len(weights)] * weights) @ vectors[:, : len(weights)].T
    return matrix * variance / np.average(np.diag(matrix), weights=mass)


def matern_matrix(space, nu, lengthscale, variance=1.0, modes=None, pairs=None):
    pairs = pairs or all_eigenpairs(space)
    weights = matern_weights(pairs[0][:modes], nu, lengthscale, space.dimension)
    return spectral_matrix(pairs, weights, variance)


def posterior(matrix, observed, y, noise, constant=True):
    """The posterior over all rows of a prior covariance `matrix`, given values at some."""
    count = len(observed)
    covariance = matrix[np.ix_(observed, observed)] + np.diag(np.broadcast_to(noise, count))
    factor = linalg.cho_factor(covariance)
    ones = linalg.cho_solve(factor, np.ones(count))
    level = ones @ y / ones.sum() if constant else 0.0
    weights = linalg.cho_solve(factor, y - level)
    gains = linalg.cho_solve(factor, matrix[observed])
    log_determinant = 2 * np.log(np.diag(factor[0])).sum()
    return SimpleNamespace(
        level=level,
        mean=level + matrix[:, observed] @ weights,
        std=np.sqrt((np.diag(matrix) - (matrix[observed] * gains).sum(axis=0)).clip(min=0)),
        covariance=lambda rows: (
            matrix[np.ix_(rows, rows)] - matrix[rows][:, observed] @ gains[:, rows]
        ),
        log_likelihood=-((y - level) @ weights + log_determinant + count * np.log(2 * np.pi)) / 2,
    )


def tolerance_errors(prediction, exact):
    """Root mean squares of the mean's error in deviations, and the deviation's relative error."""
    errors = (prediction.mean - exact.mean) / exact.std, prediction.std / exact.std - 1
    return tuple(float(np.sqrt(np.mean(error**2))) for error in errors)


def assert_covariance(samples, expected, slack=0.0):
    """Every entry of the second moment of `samples` `(num, n)` is within five standard errors."""
    variances = np.diag(expected)
    scale = np.sqrt(np.outer(variances, variances))
    fourth = (samples**2).T @ samples**2 / len(samples)  # products of paths have heavy tails
    spread = np.maximum(scale**2 + expected**2, fourth - expected**2)
    allowed = 5 * np.sqrt(spread / len(samples)) + slack * scale
    np.testing.assert_array_less(np.abs(samples.T @ samples / len(samples) - expected), allowed)
