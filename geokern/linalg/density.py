"""How a Laplacian's eigenvalues are distributed, without computing them."""

from collections.abc import Callable

import numpy as np
from scipy import optimize
from scipy.sparse import linalg

from geokern.linalg import threads
from geokern.linalg.chebyshev import Chebyshev
from geokern.linalg.spectrum import Density, Spectrum
from geokern.progress import progress

_SHIFT_RATIO = 3.0
_NODE_RATIO = 1.08
_SMALLEST = 1e-11  # of a typical eigenvalue; below this a shifted factor is singular to rounding
_EXACT_VECTORS = 64
_PROBES = 128


def estimate_density(spectrum: Spectrum) -> Density:
    """A positive measure with the true sums `Σ log((λ + 3s)/(λ + s))` at shifts `s` a factor 3 apart.

    Each sum is a difference of log-determinants, and counts the eigenvalues below about `s`. A
    smooth spectrum `f` is close to a combination of these functions, so the measure sums it too.
    """
    zeros, others = spectrum.part_count, spectrum.size - spectrum.part_count
    if not others:
        return Density(np.zeros(1), np.array([float(zeros)]), spectrum.highest / 2)
    factored = spectrum.pattern is not None
    smallest = _lowest_by_solves(spectrum) if factored else _lowest_by_products(spectrum)
    lowest = max(smallest / 2, _SMALLEST * spectrum.typical)
    top = min(
        spectrum.highest, 4 * np.quantile(spectrum.matrix.diagonal(), 0.999) + spectrum.typical
    )
    shifts = _geometric(lowest, max(top, lowest * _SHIFT_RATIO), _SHIFT_RATIO)

    def steps(values: np.ndarray) -> np.ndarray:
        return np.log1p(np.diff(shifts)[:, None] / (values + shifts[:-1, None]))

    if factored:
        logs = [spectrum.factor(shift).log_determinant for shift in progress("spectrum", shifts)]
        sums = np.diff(logs) - zeros * steps(np.zeros(1))[:, 0]
    else:
        sums = _sums_by_probes(spectrum, steps, lowest)
    nodes = _geometric(lowest, spectrum.highest, _NODE_RATIO)
    design, sums = np.vstack([steps(nodes), np.ones(len(nodes))]), np.append(sums, others)
    # Of the measures that fit, take the most even one, relative to the count below each node.
    scales = np.sqrt(np.interp(np.log(nodes), np.log(shifts), sums))
    system = np.vstack([design * scales / sums[:, None], 1e-9 * np.diag(np.ones(len(nodes)))])
    target = np.concatenate([np.ones(len(sums)), np.zeros(len(nodes))])
    counts = scales * optimize.nnls(system, target, maxiter=50 * len(nodes))[0]
    kept = counts > 0
    return Density(np.append(0.0, nodes[kept]), np.append(float(zeros), counts[kept]), lowest)


def _geometric(low: float, high: float, ratio: float) -> np.ndarray:
    return np.geomspace(low, high, int(np.ceil(np.log(high / low) / np.log(ratio))) + 1)


def _lowest_by_solves(spectrum: Spectrum) -> float:
    """Inverse iteration on a block, which is within a few percent after three steps."""
    factor = spectrum.factor(_SMALLEST * spectrum.typical)
    vectors = np.random.default_rng(0).random((spectrum.size, 4)) - 0.5
    for _ in range(4):
        vectors = spectrum.deflated(factor.solve(spectrum.deflated(vectors)))
        vectors /= np.linalg.norm(vectors, axis=0)
    return float((vectors * (spectrum.matrix @ vectors)).sum(axis=0).min())


def _lowest_by_products(spectrum: Spectrum) -> float:
    def product(vector: np.ndarray) -> np.ndarray:
        lifted = spectrum.nulls @ (spectrum.nulls.T @ vector)
        return spectrum.matrix @ vector + spectrum.highest / 2 * lifted

    operator = linalg.LinearOperator(spectrum.matrix.shape, product, dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(spectrum.size)
    return float(
        linalg.eigsh(operator, 1, which="SA", v0=start, ncv=min(40, spectrum.size), tol=0.02)[0][0]
    )


def _sums_by_probes(spectrum: Spectrum, steps: Callable, lowest: float) -> np.ndarray:
    """`tr steps(S)`: exact on a subspace near the lowest modes, by random signs on the rest.

    A few low modes can hold most of a kernel's trace, and probes alone would see them noisily.
    """
    random, series = np.random.default_rng(0), Chebyshev(spectrum, lowest)
    smoother = series.coefficients(lambda at: [(1 + at / (8 * lowest)) ** -6.0], [1e-4])
    noise = spectrum.deflated(random.standard_normal((spectrum.size, _EXACT_VECTORS)))
    low = np.linalg.qr(spectrum.deflated(series.apply(smoother[0], noise)))[0]
    signs = spectrum.deflated(random.choice([-1.0, 1.0], (spectrum.size, _PROBES)))
    vectors = np.hstack([low, (signs - low @ (low.T @ signs)) / np.sqrt(_PROBES)])
    coefficients = series.coefficients(steps, 1e-2 * steps(np.array([spectrum.typical]))[:, 0])

    def moments(columns: slice) -> list[float]:
        block = threads.block_of(vectors[:, columns])
        return [float(np.vdot(block, term)) for term in series.terms(block, coefficients.shape[1])]

    sums = coefficients @ np.sum(
        threads.each(moments, threads.lane_slices(vectors.shape[1])), axis=0
    )
    return sums * (spectrum.size - spectrum.part_count) / np.vdot(vectors, vectors)
