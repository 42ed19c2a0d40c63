"""How a Laplacian's eigenvalues are distributed, without computing them."""

import numpy as np
from scipy import optimize
from scipy.sparse import linalg

from geokern.linalg import threads
from geokern.linalg.chebyshev import Chebyshev, series_at
from geokern.linalg.spectrum import SMALLEST, Density, Spectrum
from geokern.progress import progress

_FINE_RATIO, _FINE_SHIFTS = 1.8, 8  # the lowest eigenvalues stand apart, and need a closer look
_SHIFT_RATIO = 2.6
_NODE_RATIO = 1.05
_EXACT_VECTORS = 64
_PROBES = 128


def estimate_density(spectrum: Spectrum) -> Density:
    """A positive measure with the true sums `Σ log((λ + s′)/(λ + s))` along a ladder of shifts.

    Each sum is a difference of log-determinants, and counts the eigenvalues below about `s`. A
    smooth spectrum `f` is close to a combination of these functions, so the measure sums it too:
    to about 0.02% for a rough Matérn kernel, and 0.3% for the heat kernel.
    """
    zeros, others = spectrum.part_count, spectrum.size - spectrum.part_count
    if not others:
        return Density(np.zeros(1), np.array([float(zeros)]), spectrum.highest / 2)
    factored = spectrum.pattern is not None
    smallest = _lowest_by_solves(spectrum) if factored else _lowest_by_products(spectrum)
    lowest = max(smallest / 2, SMALLEST * spectrum.typical)
    rare = 4 * np.quantile(spectrum.matrix.diagonal(), 0.999) + spectrum.typical
    fine = lowest / 2 * _FINE_RATIO ** np.arange(_FINE_SHIFTS + 1)
    top = 2 * max(min(spectrum.highest, rare), fine[-1])
    shifts = np.append(fine[:-1], _geometric(fine[-1], top, _SHIFT_RATIO))
    nodes = _geometric(lowest, spectrum.highest, _NODE_RATIO)

    def steps(values: np.ndarray) -> np.ndarray:
        return np.log1p(np.diff(shifts)[:, None] / (values + shifts[:-1, None]))

    if factored:
        logs = [spectrum.factor(shift).log_determinant for shift in progress("spectrum", shifts)]
        design, sums = steps(nodes), np.diff(logs) - zeros * steps(np.zeros(1))[:, 0]
    else:
        variable = Chebyshev(spectrum, lowest)
        series = variable.coefficients(steps, 1e-3 * steps(np.array([spectrum.typical]))[:, 0])
        design = series_at(series, variable.variable(nodes))
        sums = series @ _moments_by_probes(variable, lowest, series.shape[1])
    design, sums = np.vstack([design, np.ones(len(nodes))]), np.append(sums, others)
    # Of the measures that fit, take the most even one, relative to the count below each node.
    scales = np.sqrt(np.interp(np.log(nodes), np.log(shifts), sums))
    system = np.vstack([design * scales / sums[:, None], 1e-9 * np.eye(len(nodes))])
    target = np.concatenate([np.ones(len(sums)), np.zeros(len(nodes))])
    counts = scales * optimize.nnls(system, target, maxiter=50 * len(nodes))[0]
    kept = counts > 0
    return Density(np.append(0.0, nodes[kept]), np.append(float(zeros), counts[kept]), lowest)


def _geometric(low: float, high: float, ratio: float) -> np.ndarray:
    return np.geomspace(low, high, int(np.ceil(np.log(high / low) / np.log(ratio))) + 1)


def _lowest_by_solves(spectrum: Spectrum) -> float:
    """Inverse iteration on a block, which is within a few percent after four steps."""
    factor = spectrum.factor(SMALLEST * spectrum.typical)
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


def _moments_by_probes(variable: Chebyshev, lowest: float, count: int) -> np.ndarray:
    """`tr Tₖ` off the null space: exact near the lowest modes, and by random signs on the rest.

    A few low modes can hold most of a kernel's trace, and probes alone would see them noisily.
    """
    random, spectrum = np.random.default_rng(0), variable.spectrum
    others = spectrum.size - spectrum.part_count
    smoother = variable.coefficients(lambda at: [(1 + at / (8 * lowest)) ** -6.0], [1e-6])[0]
    noise = spectrum.deflated(random.standard_normal((spectrum.size, min(_EXACT_VECTORS, others))))
    low = np.linalg.qr(spectrum.deflated(variable.apply(smoother, noise)))[0]
    signs = spectrum.deflated(random.choice([-1.0, 1.0], (spectrum.size, _PROBES)))
    signs -= low @ (low.T @ signs)
    vectors = np.hstack([low, signs * np.sqrt((others - low.shape[1]) / np.vdot(signs, signs))])

    def moments(columns: slice) -> list[float]:
        block = threads.block_of(vectors[:, columns])
        return [float(np.vdot(block, term)) for term in variable.terms(block, count)]

    return np.sum(threads.each(moments, threads.lane_slices(vectors.shape[1])), axis=0)
