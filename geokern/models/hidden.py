"""The hidden coordinates of a deep Gaussian process, and where they start."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from geokern.kernels import Kernel
from geokern.models.base import to_numpy
from geokern.models.inducing import Posterior

_SLOWEST = 0.05  # of the mean speed of the starting warp


def is_flat(kernel: Kernel) -> bool:
    """Whether the kernel reads Euclidean coordinates alone, and at any position."""
    return kernel.width > 0 and all(leaf.movable or not leaf.width for leaf in kernel.leaves())


def hidden_columns(kernel: Kernel, name: str) -> np.ndarray:
    """The hidden coordinate that each column of a later layer's located points holds."""
    selected = (column for part in kernel.modules() for column in vars(part).get("columns") or ())
    widest = max([kernel.width, *(c + 1 for c in selected if isinstance(c, int))])
    for dimension in range(1, widest + 1) if is_flat(kernel) else ():
        with suppress(ValueError):
            return to_numpy(kernel.locate(np.arange(dimension)[None])[0]).astype(np.int64)
    raise ValueError(
        f"{name} is {kernel!r}; a layer after the first reads hidden coordinates, so give it a "
        "kernel on gk.Euclidean(dim), without modes or named columns"
    )


@dataclass(frozen=True, eq=False)
class Bridge:
    """A hidden layer's output: its functions' values plus `(points − centre) @ matrix`.

    The linear part keeps a deep prior from collapsing distant points onto each other.

    Attributes:
        columns: How the next kernel locates the output.
    """

    centre: np.ndarray
    matrix: np.ndarray
    columns: np.ndarray

    @classmethod
    def between(cls, kernel: Kernel, points: Tensor, columns: np.ndarray) -> "Bridge":
        """Standardised coordinates, or their principal components if there is room for fewer."""
        inputs, dimension = to_numpy(points), columns.max() + 1
        centre, matrix = inputs.mean(axis=0), np.zeros((kernel.width, dimension))
        if is_flat(kernel):
            # The parts of a sum or product each locate their own copy of a coordinate.
            own = np.sort(np.unique(inputs, axis=1, return_index=True)[1])
            spread = (inputs - inputs[0])[:, own].std(axis=0)
            scales = np.divide(1, spread, out=np.zeros(len(own)), where=spread > 0)
            axes = np.eye(len(own), dimension)
            if len(own) > dimension:
                standard = (inputs - centre)[:, own] * scales
                variances, vectors = np.linalg.eigh(standard.T @ standard / len(inputs))
                axes = (vectors / np.sqrt(variances.clip(min=1)))[:, ::-1][:, :dimension]
            matrix[own] = scales[:, None] * axes
        return cls(centre, matrix, columns)

    def linear(self, points: Tensor) -> Tensor:
        return (points - points.new_tensor(self.centre)) @ points.new_tensor(self.matrix)

    def __call__(self, points: Tensor, values: Tensor) -> Tensor:
        return (self.linear(points) + values)[..., self.columns]


def warp(coordinates: Tensor, slopes: Tensor, reach: int) -> Tensor:
    """Coordinates `(n, d)` stretched where a signal with these `slopes` `(n, d)` changes fast.

    Each becomes the distance that the signal travels along it, plus a little so that it never
    stands still, at the mean and spread that it had. The speed is a root mean square over `reach`
    neighbours on each side: a peak is flat, yet belongs to the busy stretch around it.
    """
    ordered, order = coordinates.sort(dim=0)
    squares = slopes.gather(0, order).square().T
    speed = avg_pool1d(squares, 2 * reach + 1, 1, reach, count_include_pad=False).T.sqrt()
    speed = speed + _SLOWEST * speed.mean(dim=0) + torch.finfo(speed.dtype).eps
    travelled = torch.cumulative_trapezoid(speed, ordered, dim=0)
    stretched = torch.zeros_like(coordinates).scatter(0, order[1:], travelled)
    return coordinates.mean(dim=0) + standardised(stretched) * coordinates.std(dim=0, correction=0)


def steepness(pilot: Posterior, points: Tensor) -> Tensor:
    """How fast a posterior's means change along each column of `points`, `(n, width)`."""
    moving = points.clone().requires_grad_()
    with torch.enable_grad():
        totals = pilot.average(moving).sum(dim=0)
        slopes = [torch.autograd.grad(total, moving, retain_graph=True)[0] for total in totals]
    return torch.stack(slopes).norm(dim=0)


def embedding(pilot: Posterior, points: Tensor, dimension: int) -> Tensor:
    """Coordinates `(n, dimension)`: a posterior's means, then its kernel's principal components."""
    features = pilot.features(points)
    left, sizes, _ = torch.linalg.svd(features - features.mean(dim=0), full_matrices=False)
    components = left * sizes / len(points) ** 0.5
    spare = points.new_zeros(len(points), dimension)
    return torch.cat([standardised(pilot.average(points)), components, spare], dim=1)[:, :dimension]


def standardised(values: Tensor) -> Tensor:
    """Columns with mean zero and variance one; a constant column is zero."""
    offsets = values - values[0]
    return ((offsets - offsets.mean(dim=0)) / offsets.std(dim=0, correction=0)).nan_to_num()
