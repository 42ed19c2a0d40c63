"""The derivative of a whole covariance matrix in each hyperparameter, for scikit-learn."""

import operator
from collections.abc import Iterator
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from geokern.kernels import Kernel, Leaf, Product, Sum, View
from geokern.kernels.profiles import matern_profile
from geokern.kernels.stationary import Stationary

Slopes = list[tuple[Tensor, Tensor]]
"""Raw parameters, each with a term `(entries of the parameter, n, n)` of the derivative."""


def gram_and_slopes(kernel: Kernel, points: Tensor) -> tuple[Tensor, Slopes]:
    """`K` at located points, and `∂K/∂ log θ` for every free `θ`: about one `K` of work each."""
    if isinstance(kernel, Leaf):
        return _of_leaf(kernel, points)
    assert isinstance(kernel, Sum | Product | View)
    parts = [gram_and_slopes(part, own) for part, own in kernel.split(points)]
    grams = [gram for gram, _ in parts]
    if isinstance(kernel, Sum):
        return reduce(operator.add, grams), [slope for _, slopes in parts for slope in slopes]
    factor = kernel.factor if isinstance(kernel, View) else 1.0
    terms = [
        (raw, reduce(operator.mul, grams[:index] + grams[index + 1 :], factor * slope))
        for index, (_, slopes) in enumerate(parts)
        for raw, slope in slopes
    ]
    return factor * reduce(operator.mul, grams), terms


@torch.enable_grad()
def _of_leaf(leaf: Leaf, points: Tensor) -> tuple[Tensor, Slopes]:
    if filters := getattr(leaf, "filtered", None):
        # With each filter's matrix stored, the kernel is a weighted sum that autograd can follow.
        filters.weights(leaf)
        if not filters._has_kept(points, points):
            filters.keep(leaf, points, points)
    with torch.no_grad():
        gram = leaf.gram(points, points)
    slopes = []
    for name in leaf.names:
        if (raw := leaf.raw(name)).requires_grad:
            terms = [gram] if name == "variance" else list(_shape_slopes(leaf, raw, points))
            slopes.append((raw, torch.stack(terms)))
    return gram, slopes


def _shape_slopes(leaf: Any, raw: Tensor, points: Tensor) -> Iterator[Tensor]:
    if leaf.rank is not None:
        basis = leaf.basis(points)
        return ((basis * change) @ basis.T for change in _tangents(leaf.weights(), raw))
    if form := leaf.closed_form():
        return _stationary_slopes(form, raw, points)
    return _tangents(leaf.gram(points, points), raw)


def _stationary_slopes(form: Stationary, raw: Tensor, points: Tensor) -> Iterator[Tensor]:
    """With `q = |e − e'|²` for embedded points, `dK = variance · m'(q) · 2 (e − e')·(de − de')`."""
    moving = form.embed(points, points[0])
    embedded = moving.detach()
    distances = torch.cdist(embedded, embedded, compute_mode="donot_use_mm_for_euclid_dist")
    _, slope = matern_profile(form.nu, distances.square_(), True)
    assert slope is not None
    slope = 2 * form.variance.detach() * slope
    for change in _tangents(moving, raw):
        total = torch.zeros_like(slope)
        for at, by in zip(embedded.T, change.T, strict=True):
            if by.any():
                total.addcmul_(at[:, None] - at, by[:, None] - by)
        yield total.mul_(slope)


def _tangents(values: Tensor, raw: Tensor) -> Iterator[Tensor]:
    """`∂values/∂raw[i]` for each `i`, as the derivative in `u` of the product `uᵀ ∂values/∂raw`."""
    probe = torch.zeros_like(values, requires_grad=True)
    (pulled,) = torch.autograd.grad(values, raw, probe, create_graph=True, materialize_grads=True)
    for entry in pulled.reshape(-1):
        yield torch.autograd.grad(entry, probe, retain_graph=True, materialize_grads=True)[0]
