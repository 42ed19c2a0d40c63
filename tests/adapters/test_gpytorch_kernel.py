import copy
import pickle

import gpytorch
import networkx as nx
import numpy as np
import pytest
import torch
from gpytorch.distributions import MultivariateNormal
from gpytorch.models.deep_gps import DeepGP, DeepGPLayer
from gpytorch.variational import CholeskyVariationalDistribution, VariationalStrategy
from torch.testing import assert_close

import geokern as gk
from geokern.adapters import to_gpytorch
from tests.adapters.stock import NOISE, Exact, assert_matches, observations, reference, train

LINE = gk.Euclidean(1)


@pytest.fixture(params=["modes", "whole", "euclidean", "constant", "composed"])
def kernel(request, sphere):
    return {
        "modes": gk.Matern(sphere, modes=4),
        "whole": gk.Heat(sphere),
        "euclidean": gk.Matern(LINE, lengthscale=100.0),
        "constant": gk.Constant(2.0),
        "composed": gk.Heat(sphere, modes=9) * gk.Periodic(LINE, 70.0) + 1e-5 * gk.Linear(LINE),
    }[request.param]


def vertices(*shape):
    return torch.tensor(np.random.default_rng(shape).integers(642, size=(*shape, 1))).double()


@pytest.mark.parametrize(
    ("left", "right"), [((), ()), ((3,), ()), ((), (3,)), ((2, 1), (2, 3)), ((1,), (1,))]
)
def test_batches_broadcast_in_matrices_and_paired_values(kernel, left, right):
    x1, x2, adapter = vertices(*left, 3), 641 - vertices(*right, 3), to_gpytorch(kernel)
    rows = (x.reshape(-1, 3, 1) for x in torch.broadcast_tensors(x1, x2))
    expected = torch.stack([kernel(a, b) for a, b in zip(*rows, strict=True)])
    expected = expected.reshape(*torch.broadcast_shapes(left, right), 3, 3)
    assert_close(adapter(x1, x2).to_dense(), expected)
    assert_close(adapter(x1, x2, diag=True), expected.diagonal(dim1=-2, dim2=-1))
    assert_close(adapter(x1, x2).diagonal(), expected.diagonal(dim1=-2, dim2=-1))


def test_operator_algebra_and_its_gradients(kernel):
    x, right = vertices(2, 7), torch.linspace(-1, 1, 14).double().reshape(7, 2)
    operator = to_gpytorch(kernel)(x).evaluate_kernel()
    dense, eye = torch.stack([kernel(x[0]), kernel(x[1])]), torch.eye(7).double()
    noisy = operator.add_jitter(0.5)
    pairs = [
        (operator @ right, dense @ right),
        (to_gpytorch(kernel)(x[0]) @ right[:, 0], dense[0] @ right[:, 0]),
        (operator[1, 2:5, :3].to_dense(), dense[1, 2:5, :3]),
        (operator[0, [1, 2], [3, 4]], dense[0, [1, 2], [3, 4]]),
        ((-2 * operator).to_dense(), -2 * dense),
        ((operator * dense + dense).to_dense(), dense * dense + dense),
        (operator.sum(0).to_dense(), dense.sum(0)),
        (noisy.solve(right), torch.linalg.solve(dense + eye / 2, right.expand(2, 7, 2))),
        (noisy.logdet(), torch.logdet(dense + eye / 2)),
        (noisy.inv_quad(right[:, 0]), (dense + eye / 2).inverse() @ right[:, 0] @ right[:, 0]),
    ]
    parameters = list(kernel.parameters())
    for found, expected in pairs:
        assert_close(found, expected)
        gradients = (
            torch.autograd.grad(value.square().sum(), parameters, retain_graph=True)
            for value in (found, expected)
        )
        assert_close(*gradients)


def test_parameters_are_shared_and_copies_are_not(sphere):
    kernel, (x, y) = gk.Matern(sphere, modes=25).freeze("variance"), observations(sphere, 40)
    model = Exact(x, y, to_gpytorch(kernel))
    start, twin = kernel.lengthscale, copy.deepcopy(model)
    train(model, lambda: -model.log_likelihood(), 5)
    assert kernel.lengthscale != start == twin.covar_module.kernel.lengthscale
    assert kernel.variance == 1
    assert twin.covar_module.kernel.space is sphere
    assert sum(value.numel() for value in model.covar_module.state_dict().values()) == 2
    twin.load_state_dict(model.state_dict())
    assert_close(twin.log_likelihood(), model.log_likelihood())
    assert_close(pickle.loads(pickle.dumps(model.covar_module))(x).to_dense(), kernel(x))


def test_active_dims_and_columns(sphere):
    place, time = gk.Matern(sphere, modes=25), gk.Periodic(LINE, 24.0)
    where, y = observations(sphere, 60)
    x = torch.column_stack([torch.linspace(0, 50, 60).double(), y, where])
    expected = reference(place(where) * time(x[:, 0]), y[:50])
    for kernel in (
        to_gpytorch(place, active_dims=[2]) * to_gpytorch(time, active_dims=[0]),
        to_gpytorch(place.on(2) * time.on(0)),
        to_gpytorch(place.on(0) * time.on(1), active_dims=[2, 0]),
    ):
        assert_matches(Exact(x[:50], y[:50], kernel).results(x[50:]), expected)


def test_string_labels_go_through_encode():
    graph = gk.Graph(nx.path_graph(["e", "b", "d", "a", "c"]))
    kernel, labels = gk.Matern(graph), ["a", "e", "c"]
    assert_close(to_gpytorch(kernel)(torch.tensor(graph.encode(labels))).to_dense(), kernel(labels))


def test_positions_on_a_mesh(sphere):
    kernel, x = gk.Matern(sphere), torch.tensor(sphere.vertices[sphere.faces[:5]].mean(axis=1))
    assert_close(to_gpytorch(kernel)(x).to_dense(), kernel(x))


def test_bad_input_is_refused(sphere):
    adapter = to_gpytorch(gk.Matern(sphere, modes=4))
    for bad in (1.5, 642.0, -1.0):
        with pytest.raises(ValueError, match=f"{bad:g}"):
            gpytorch.kernels.ScaleKernel(adapter)(torch.tensor([0.0, bad])).to_dense()
    with pytest.raises(ValueError, match="x1 has 2 and x2 has 3"):
        adapter(vertices(2), vertices(3), diag=True)
    with pytest.raises(ValueError, match="geokern kernel"):
        to_gpytorch(gpytorch.kernels.RBFKernel())


def test_labels_that_float32_rounds_are_refused():
    adapter = to_gpytorch(gk.Matern(gk.Graph(nx.path_graph([0, 2**24, 2**24 + 1]))))
    assert adapter(torch.tensor([0, 2**24 + 1])).to_dense().shape == (2, 2)
    with pytest.raises(ValueError, match="float64"):
        adapter(torch.tensor([0.0, 2**24 + 1])).to_dense()


def test_inducing_point_kernel(sphere):
    kernel, (x, y) = gk.Matern(sphere, modes=25), observations(sphere, 200)
    tests, inducing = torch.arange(42.0, 60).double(), torch.arange(25.0).double()
    model = Exact(x, y, None)
    model.covar_module = gpytorch.kernels.InducingPointKernel(
        to_gpytorch(kernel), inducing.clone(), model.likelihood
    )
    # As many inducing points as the rank leave nothing out.
    assert_matches(model.results(tests), reference(kernel(torch.cat([x, tests])), y), 1e-5)
    start = model.log_likelihood().item()
    train(model, lambda: -model.log_likelihood(), 10)
    assert model.log_likelihood() > start
    assert_close(model.covar_module.inducing_points[:, 0], inducing)


class Variational(gpytorch.models.ApproximateGP):
    def __init__(self, kernel, inducing):
        distribution = gpytorch.variational.NaturalVariationalDistribution(len(inducing))
        super().__init__(VariationalStrategy(self, inducing, distribution, False))
        self.kernel = to_gpytorch(kernel)

    def forward(self, x):
        return MultivariateNormal(torch.zeros_like(x[..., 0]), self.kernel(x))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_approximate_gp_reaches_the_exact_posterior(sphere, dtype):
    kernel, (x, y) = gk.Matern(sphere, lengthscale=1.0, modes=25), observations(sphere, 200)
    tests = torch.arange(100.0, 130).double()
    mean, covariance, _ = reference(kernel(torch.cat([x, tests])), y)
    model, likelihood = (
        Variational(kernel, torch.arange(42.0)),
        Exact(x, y.to(dtype), None).likelihood,
    )
    model = model.double() if dtype == torch.float64 else model
    bound = gpytorch.mlls.VariationalELBO(likelihood, model, len(y))
    step = gpytorch.optim.NGD(model.variational_parameters(), len(y), lr=1.0)
    (-bound(model(x.to(dtype)), y.to(dtype))).backward()
    step.step()
    posterior = model.eval()(tests.to(dtype))
    assert kernel.raw("lengthscale").grad.isfinite()
    np.testing.assert_allclose(posterior.mean.detach(), mean, atol=1e-3)
    np.testing.assert_allclose(posterior.variance.detach(), np.diag(covariance), atol=1e-3)


class Layer(DeepGPLayer):
    def __init__(self, kernel, inducing, outputs, movable):
        batch = torch.Size([] if outputs is None else [outputs])
        distribution = CholeskyVariationalDistribution(len(inducing), batch_shape=batch)
        strategy = VariationalStrategy(self, inducing.expand(*batch, -1, -1), distribution, movable)
        super().__init__(strategy, inducing.shape[-1], outputs)
        self.kernel = gpytorch.kernels.ScaleKernel(to_gpytorch(kernel), batch_shape=batch)

    def forward(self, x):
        return MultivariateNormal(x.sum(dim=-1) * (x.shape[-1] == 2), self.kernel(x))


class Deep(DeepGP):
    def __init__(self, mesh):
        super().__init__()
        self.first = Layer(gk.Heat(mesh, 0.5, modes=49), torch.arange(42.0)[:, None], 2, False)
        self.second = Layer(gk.Matern(gk.Euclidean(2), 2.5, 1.0), torch.randn(8, 2), None, True)
        self.likelihood = gpytorch.likelihoods.GaussianLikelihood()
        self.likelihood.noise = NOISE

    def forward(self, x):
        return self.second(self.first(x))


def test_deep_gp_from_a_mesh_trains(sphere):
    torch.manual_seed(0)
    (x, y), model = observations(sphere, 120), Deep(sphere).double()
    inducing = model.second.variational_strategy.inducing_points
    start = inducing.detach().clone()
    bound = gpytorch.mlls.DeepApproximateMLL(
        gpytorch.mlls.VariationalELBO(model.likelihood, model, len(y))
    )
    train(model, lambda: -bound(model(x[:, None]), y), 50, rate=0.05)
    with torch.no_grad():
        errors = model.eval()(x[:, None]).mean.mean(dim=0) - y
    assert errors.square().mean().sqrt() < 0.5 * y.std()
    assert not torch.equal(inducing, start)
