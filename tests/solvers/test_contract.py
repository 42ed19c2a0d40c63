"""One contract for every way of solving, against the dense reference."""

from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pytest

import geokern as gk
from geokern.models.latent import Findings
from tests import reference
from tests.extensions import Poisson, box
from tests.shapes import grid_graph, icosphere, uneven_sphere

MESH = gk.Mesh(*uneven_sphere(3))
ROADS = gk.Graph(nx.disjoint_union(nx.grid_2d_graph(18, 20), nx.empty_graph(2)), normalized=True)
HUBS = gk.Graph(nx.barabasi_albert_graph(400, 3, seed=0))
HUBS.spectrum.pattern = None  # as if its factor filled in
LINE = gk.Euclidean(1)
SOLID = box(6, 7, 9)


@dataclass
class Case:
    method: str
    kernel: Any
    x: Any
    matrix: np.ndarray
    count: int
    repeats: bool = True
    first: Any = None  # the covariance of part 0, for a sum
    unseen: int = 0  # first rows that are never observed, even without repeats

    @property
    def error(self):
        return 3e-3 if self.method in ("filter", "iterative") else 1e-6


def on_vertices(method, space, nu, lengthscale, count, modes=None):
    kernel = gk.Matern(space, nu, lengthscale, 2.0, modes)
    matrix = reference.matern_matrix(space, nu, lengthscale, 2.0, modes)
    return Case(method, kernel, np.arange(len(space)), matrix, count)


def with_new_kernel(method, space):
    pairs = reference.all_eigenpairs(space)
    matrix = reference.spectral_matrix(pairs, np.exp(-0.3 * np.sqrt(pairs[0])), 2.0)
    return Case(method, Poisson(space, 0.3, 2.0), np.arange(len(space)), matrix, 100)


def on_positions(method):
    random = np.random.default_rng(0)
    corners, weights = MESH.faces[random.integers(1280, size=300)], random.dirichlet([1] * 3, 300)
    reader = np.zeros((300, len(MESH)))
    np.put_along_axis(reader, corners, weights, axis=1)
    matrix = reader @ reference.matern_matrix(MESH, 1, 0.7) @ reader.T
    return Case(method, gk.Matern(MESH, 1, 0.7), reader @ MESH.vertices, matrix, 120)


def with_trend(method, offset=0):
    x = np.column_stack([np.arange(len(MESH)), MESH.vertices[:, :2] + offset])
    kernel = (
        gk.Linear(gk.Euclidean(2)).on([1, 2]) + 3 * gk.Matern(MESH, 1, 0.5).on(0) + gk.Constant()
    )
    return Case(
        method,
        kernel,
        x,
        3 * reference.matern_matrix(MESH, 1, 0.5) + x[:, 1:] @ x[:, 1:].T + 1,
        200,
        first=x[:, 1:] @ x[:, 1:].T,
    )


def two_scales(method):
    kernel = gk.Matern(MESH, 2, 0.9) + 2 * gk.Matern(MESH, 1, 0.2, 0.3) + gk.White(MESH, 0.1)
    coarse, fine = reference.matern_matrix(MESH, 2, 0.9), reference.matern_matrix(MESH, 1, 0.2, 0.6)
    matrix = coarse + fine + 0.1 * np.eye(len(MESH))
    return Case(method, kernel, np.arange(len(MESH)), matrix, 300, first=coarse)


def two_meshes():
    coarse = gk.Mesh(*icosphere(1), max_distance=0.2)
    reader = coarse.interpolation(coarse.locate(MESH.vertices)).toarray()
    first = reader @ reference.matern_matrix(coarse, 1, 1.5) @ reader.T
    kernel = gk.Matern(coarse, 1, 1.5) + gk.Matern(MESH, 1, 0.3)
    matrix = first + reference.matern_matrix(MESH, 1, 0.3)
    return Case("precision", kernel, MESH.vertices, matrix, 150, first=first)


def by_year(method):
    """A field for each year beside a lasting one, a year's effect, and a slope that varies.

    The first rows are in a year of their own, which is never observed.
    """
    random, graph = np.random.default_rng(0), gk.Graph(grid_graph(5, 6))
    x = np.column_stack([random.integers(30, size=200), random.integers(2001, 2005, 200)])
    x[:3, 1] = 1999
    x = np.column_stack([x, random.normal(size=200)])
    nodes, same = np.ix_(*[x[:, 0].astype(int)] * 2), np.equal.outer(x[:, 1], x[:, 1])
    lasting, yearly = (reference.matern_matrix(graph, nu, 3)[nodes] for nu in (2, 1))
    kernel = (
        gk.White(variance=0.5).on(1) * gk.Matern(graph, 1, 3).on(0)
        + gk.Matern(graph, 2, 3).on(0) * (gk.Constant() + gk.Linear(LINE).on(2))
        + gk.White(variance=0.2).on(1)
    )
    matrix = 0.5 * same * yearly + lasting * (1 + np.outer(x[:, 2], x[:, 2])) + 0.2 * same
    return Case(method, kernel, x, matrix, 90, first=0.5 * same * yearly)


def stretched(method, nu):
    """Fibres around the z axis, and a lengthscale that halves towards one side."""
    centres = MESH.vertices[MESH.faces].mean(axis=1)
    fibres, scale = np.cross(centres, [0, 0, 1]), 0.75 + centres[:, 0] / 4
    kernel = gk.Matern(MESH, nu, 0.6, anisotropy=fibres, scale=scale, ratio=2.5)
    variances = kernel.diag().detach().numpy()
    matrix = reference.stretched_matrix(MESH, nu, 0.6, fibres, 2.5, scale, variances)
    return Case(method, kernel, np.arange(len(MESH)), matrix, 100)


def on_grid(method, count):
    graph, hours = gk.Graph(grid_graph(3, 4)), np.arange(15.0)
    x = np.stack(np.meshgrid(np.arange(12), hours, indexing="ij"), axis=-1).reshape(-1, 2)
    lags = np.subtract.outer(hours, hours)
    in_time = np.exp(-(lags**2) / 50 - 2 * np.sin(np.pi * lags / 6) ** 2)
    kernel = 2 * (
        gk.Heat(LINE, 5).on(1) * gk.Matern(graph, 2, 3).on(0) * gk.Periodic(LINE, 6).on(1)
    )
    return Case(
        method, kernel, x, 2 * np.kron(reference.matern_matrix(graph, 2, 3), in_time), count, False
    )


def sensors(method, missing):
    """Ten stations at irregular times. The first rows are early, late, and at a new station."""
    random, graph = np.random.default_rng(0), gk.Graph(grid_graph(3, 4))
    hours = np.cumsum(random.uniform(0.2, 2, 20))
    x = np.stack(np.meshgrid(np.arange(10), hours, indexing="ij"), axis=-1).reshape(-1, 2)
    x = np.vstack([[[2, -1.0], [3, hours[-1] + 2], [11, hours[4] + 0.1]], x])
    nodes, lags = np.ix_(*[x[:, 0].astype(int)] * 2), abs(np.subtract.outer(x[:, 1], x[:, 1]))
    scaled, same = lags * 3**0.5 / 4, np.eye(12)[nodes]
    matrix = 2 * reference.matern_matrix(graph, 2, 3)[nodes] * (1 + scaled) * np.exp(-scaled)
    kernel = 2 * gk.Matern(graph, 2, 3).on(0) * gk.Matern(LINE, 1.5, 4).on(1)
    own = gk.White(variance=0.3).on(0) * (gk.Constant() + gk.Matern(LINE, 2.5, 2).on(1))
    scaled, count = lags * 5**0.5 / 2, round(200 * (1 - missing))
    total = matrix + 0.3 * same * (1 + (1 + scaled + scaled**2 / 3) * np.exp(-scaled))
    if method == "kronecker":
        return Case(method, kernel + own, x, total, count, False, matrix, unseen=3)
    daily = gk.Periodic(LINE, 6, 1.5, 0.7).on(1) * gk.Matern(LINE, 0.5, 30).on(1)
    total += 0.7 * np.exp(-2 * np.sin(np.pi * lags / 6) ** 2 / 1.5**2 - lags / 30)
    total += 0.2 * (lags == 0)
    daily += gk.White(LINE, 0.2).on(1)
    return Case(method, kernel + daily + own, x, total, count, missing == 0.3, matrix, unseen=3)


def with_slopes(method, missing):
    """A slope for each station."""
    case, graph = sensors("kronecker", missing), gk.Graph(grid_graph(3, 4))
    nodes, hours = case.x[:, 0].astype(int), case.x[:, 1] - 10
    slopes = reference.matern_matrix(graph, 1, 2, 0.01)[np.ix_(nodes, nodes)]
    case.kernel += gk.Matern(graph, 1, 2, 0.01).on(0) * gk.Linear(LINE, 10).on(1)
    case.method, case.matrix = method, case.matrix + slopes * np.outer(hours, hours)
    return case


CASES = {
    "modes, 50": lambda: on_vertices("modes", MESH, 1.5, 0.6, 50),
    "modes, 2000": lambda: on_vertices("modes", MESH, 1.5, 0.6, 2000),
    "truncated, 50": lambda: on_vertices("modes", MESH, 2.5, 0.6, 50, modes=100),
    "truncated, 2000": lambda: on_vertices("modes", MESH, 2.5, 0.6, 2000, modes=100),
    "dense": lambda: on_vertices("dense", ROADS, 2, 6, 500),
    "precision 1": lambda: on_vertices("precision", ROADS, 1, 6, 100),
    "precision 2": lambda: on_vertices("precision", MESH, 1, 0.6, 2000),
    "precision 3": lambda: on_vertices("precision", MESH, 2, 0.6, 50),
    "filter by factors": lambda: on_vertices("filter", MESH, 1.5, 0.6, 200),
    "filter for heat": lambda: on_vertices("filter", ROADS, np.inf, 3, 200),
    "filter by products": lambda: on_vertices("filter", HUBS, 2, 2, 150),
    **{f"positions, {m}": lambda m=m: on_positions(m) for m in ("modes", "precision", "filter")},
    **{f"trend, {m}": lambda m=m: with_trend(m) for m in ("modes", "precision", "filter")},
    **{
        f"new space, {m}": lambda m=m: on_vertices(m, SOLID, 0.5, 0.4, 100)
        for m in ("modes", "precision", "filter", "dense")
    },
    **{
        f"new kernel, {m}": lambda m=m: with_new_kernel(m, SOLID)
        for m in ("modes", "filter", "dense")
    },
    **{f"two scales, {m}": lambda m=m: two_scales(m) for m in ("precision", "filter", "dense")},
    **{f"by year, {m}": lambda m=m: by_year(m) for m in ("precision", "dense")},
    "stretched, precision": lambda: stretched("precision", 2),
    "stretched, dense": lambda: stretched("dense", 1),
    "two meshes": two_meshes,
    "few modes added": lambda: Case(
        "modes",
        gk.Matern(MESH, 1, 0.6, modes=16) + gk.Constant(),
        np.arange(len(MESH)),
        1 + (first := reference.matern_matrix(MESH, 1, 0.6, modes=16)),
        500,
        first=first,
    ),
    "distant trend": lambda: with_trend("modes", 100),
    "full grid": lambda: on_grid("kronecker", 180),
    "grid with gaps": lambda: on_grid("kronecker", 140),
    **{
        f"sensors, {m:.0%} missing": lambda m=m: sensors("state-space", m) for m in (0.01, 0.3, 0.6)
    },
    "sensors with slopes": lambda: with_slopes("state-space", 0.3),
    "every sensor at every time": lambda: sensors("kronecker", 0),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return fitted(CASES[request.param]())


def fitted(case):
    random = np.random.default_rng(1)
    choices = np.arange(3 * case.repeats or case.unseen, len(case.x))
    case.rows = random.choice(choices, case.count, replace=case.repeats)
    values, vectors = np.linalg.eigh(case.matrix)
    signals = (vectors * values.clip(min=0) ** 0.5) @ random.standard_normal((len(values), 2))
    case.z = 30 + random.normal(size=(len(case.x), 2))
    signals += case.z @ [[0.5, 1], [-1, 0]]
    case.y = 5 + signals[case.rows] + 0.2 * random.standard_normal((case.count, 2))
    case.noise = random.uniform(0.02, 0.08, case.count) if case.repeats else 0.04
    case.exact = [
        reference.posterior(case.matrix, case.rows, y, case.noise, covariates=case.z)
        for y in case.y.T
    ]
    case.gp = gk.ExactGP(case.kernel, case.noise, method=case.method)
    case.gp.fit(case.x[case.rows], case.y, optimize=False, covariates=case.z[case.rows])
    return case


def test_mean_standard_deviation_and_likelihood(case):
    assert case.gp.computation == case.method
    assert case.method in case.gp.summary()
    prediction = case.gp.predict(case.x, covariates=case.z)
    for signal, exact in enumerate(case.exact):
        np.testing.assert_allclose(prediction.mean[:, signal], exact.mean, rtol=0, atol=case.error)
        np.testing.assert_allclose(prediction.std[:, signal], exact.std, rtol=case.error)
    expected = sum(exact.log_likelihood for exact in case.exact)
    slack = 0.1 if case.error > 1e-6 else 1e-6
    assert case.gp.log_marginal_likelihood() == pytest.approx(expected, abs=slack)


def test_coefficients_are_those_of_generalised_least_squares(case):
    for signal, exact in enumerate(case.exact):
        table = case.gp.coefficients.xs(signal, level="signal")
        assert table.index.tolist() == ["constant", "x0", "x1"]
        assert (abs(table["estimate"] - exact.coefficients) < case.error * exact.errors).all()
        np.testing.assert_allclose(table["std"], exact.errors, rtol=case.error)


def test_one_part_of_a_sum(case):
    if case.first is None:
        with pytest.raises(ValueError, match="component is for a sum"):
            case.gp.predict(case.x, component=0)
        return
    data = case.matrix, case.rows, case.y[:, 0], case.noise
    exact = reference.posterior(*data, covariates=case.z, part=case.first)
    parts = [case.gp.predict(case.x, component=at) for at in range(len(case.kernel.parts))]
    scale = exact.std.max()
    np.testing.assert_allclose(parts[0].mean[:, 0], exact.mean, atol=case.error * max(scale, 1))
    np.testing.assert_allclose(parts[0].std[:, 0], exact.std, atol=case.error * scale)
    fixed = np.column_stack([np.ones(len(case.z)), case.z]) @ case.exact[0].coefficients
    total = fixed + sum(part.mean[:, 0] for part in parts)
    np.testing.assert_allclose(total, case.exact[0].mean, atol=10 * case.error)


def test_covariance_and_paths(case):
    rows, exact = np.append(case.rows[:3], np.arange(6)), case.exact[1]
    expected, x, z = exact.covariance(rows), case.x[rows], case.z[rows]
    found = case.gp.covariance(x, covariates=z), case.gp.covariance(x[:4], x, covariates=(z[:4], z))
    for own in found:
        np.testing.assert_allclose(own, expected[: len(own)], rtol=case.error, atol=case.error)
    paths = case.gp.sample(800, seed=0)
    values = paths(x, covariates=z)
    reference.assert_covariance(values[..., 1] - exact.mean[rows], expected, slack=0.05)
    np.testing.assert_allclose(paths(x[2:4], covariates=z[2:4]), values[:, 2:4], atol=1e-8)


def test_leave_one_out(case):
    found, exact = case.gp.leave_one_out(), case.exact[0]
    fixed = exact.level + case.z[case.rows] @ exact.coefficients[1:]
    noise, y = np.broadcast_to(case.noise, case.count), case.y[:, 0] - fixed
    for left in (0, case.count - 1):
        kept = np.arange(case.count) != left
        others = reference.posterior(case.matrix, case.rows[kept], y[kept], noise[kept], False)
        row = case.rows[left]
        assert found.mean[left, 0] == pytest.approx(fixed[left] + others.mean[row], abs=case.error)
        assert found.total_std[left, 0] ** 2 == pytest.approx(
            others.std[row] ** 2 + noise[left], rel=2 * case.error
        )


def assert_gradient(model, method, error):
    """The solver's own gradient against differences of the dense solver's values."""
    model.method = method
    marginal = model._marginal(Findings(is_estimated=True))
    parameters = marginal.parameters()
    marginal.settle(fitting=True)
    assert marginal.solver.name == method
    gradient = marginal.evaluate(parameters, gradient=True).gradient
    marginal.method, here, step, values = "dense", parameters.position(), 1e-4, []
    marginal.settle(fitting=True)
    for direction in np.random.default_rng(0).uniform(-1, 1, (2, len(here))):
        for side in (1, -1):
            parameters.move(here + side * step * direction)
            values.append(marginal.evaluate(parameters).value)
        expected = (values[-2] - values[-1]) / (2 * step)
        assert gradient @ direction == pytest.approx(expected, abs=100 * error, rel=error + 1e-5)


@pytest.mark.parametrize("priors", ["weak", None])
def test_gradient_of_the_gaussian_likelihood(case, priors):
    model = gk.ExactGP(case.kernel, 0.04, method=case.method, priors=priors)
    model.fit(case.x[case.rows], case.y, optimize=False, covariates=case.z[case.rows])
    assert_gradient(model, case.method, case.error)


def test_laplace_and_its_gradient(case, monkeypatch):
    monkeypatch.setattr("geokern.inference.laplace._CONVERGED", 1e-7)  # for the differences
    if case.method == "kronecker":  # it needs equal noise
        return
    rows, random = case.rows[:120], np.random.default_rng(0)
    counts = random.poisson(np.exp(np.sin(case.y[:120, 0])) * 3)
    priors = ["weak", None][case.count % 100 == 0]
    models = [
        gk.LaplaceGP(case.kernel, "negative-binomial", priors=priors, method=method)
        for method in (case.method, "dense")
    ]
    found, dense = (
        model.fit(case.x[rows], counts, False, covariates=case.z[rows]).predict(
            case.x[:20], covariates=case.z[:20]
        )
        for model in models
    )
    np.testing.assert_allclose(found.link, dense.link, atol=10 * case.error)
    np.testing.assert_allclose(found.link_std, dense.link_std, rtol=10 * case.error)
    assert_gradient(models[0], case.method, 10 * case.error)


@pytest.mark.parametrize("method", ["precision", "filter"])
@pytest.mark.parametrize("smooth", [False, True])
def test_every_solver_finds_the_same_fit(method, smooth):
    """A smooth signal without noise drives the lengthscale up and the noise to zero."""
    random = np.random.default_rng(0)
    rows, (x, y, z) = random.permutation(len(MESH))[:200], MESH.vertices.T
    signal = x + y * z
    if not smooth:
        signal = np.sin(5 * x) * np.cos(4 * y) + 0.2 * random.standard_normal(len(MESH))
    fits = [
        gk.ExactGP(gk.Matern(MESH, 2), method=m, priors=None).fit(rows, signal[rows])
        for m in ("modes", method)
    ]
    assert fits[1].log_marginal_likelihood() > fits[0].log_marginal_likelihood() - 0.2
    errors = [np.sqrt(np.mean((gp.predict().mean - signal) ** 2)) for gp in fits]
    assert errors[1] < 1.02 * errors[0]


def test_an_ill_conditioned_precision_is_noticed():
    path, rows = gk.Graph(grid_graph(6000, 1)), np.array([0, 3000, 5999])
    kernel, y = gk.Matern(path, 3, 3000), np.array([1.0, -1.0, 0.5])
    with pytest.raises(ValueError, match="sparse precision"):
        gk.ExactGP(kernel, 0.01, method="precision").fit(rows, y, optimize=False)
    gp = gk.ExactGP(kernel, 0.01, "zero").fit(rows, y, optimize=False)
    orders = np.arange(300)
    cosines = np.cos(np.pi * np.outer(np.arange(6000) + 0.5, orders) / 6000) * np.where(
        orders, 2**0.5, 1
    )
    weights = reference.matern_weights(2 - 2 * np.cos(np.pi * orders / 6000), 3, 3000, 0)
    matrix = (cosines[:: 3000 // 10] * weights / weights.sum()) @ cosines[::300].T
    cross = (cosines[::300] * weights / weights.sum()) @ cosines[rows].T
    gram = (cosines[rows] * weights / weights.sum()) @ cosines[rows].T + 0.01 * np.eye(3)
    expected = np.sqrt(np.diag(matrix - cross @ np.linalg.solve(gram, cross.T)))
    np.testing.assert_allclose(gp.predict().std[::300], expected, rtol=0.02)


@pytest.mark.parametrize(
    ("method", "kernel"),
    [
        ("precision", gk.Matern(MESH, 1.5)),
        ("precision", gk.Matern(MESH, modes=20)),
        ("precision", gk.Matern(gk.Graph(nx.star_graph(1500)))),
        ("filter", gk.Matern(LINE)),
        ("modes", gk.Matern(LINE)),
        ("kronecker", gk.Matern(MESH)),
    ],
)
def test_a_method_that_does_not_apply_says_what_it_needs(method, kernel):
    with pytest.raises(ValueError, match=f"method='{method}' needs"):
        gk.ExactGP(kernel, method=method).fit([0, 1, 2], [1, 2, 4])


def test_a_job_too_large_is_refused_with_its_estimate():
    x = np.linspace(0, 1, 300_000)
    with pytest.raises(ValueError, match=r"300,000 observations needs about [\d,.]+ GB.*SparseGP"):
        gk.ExactGP(gk.Heat(LINE)).fit(x, x)
