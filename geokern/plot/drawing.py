"""Choosing how a space is drawn."""

from typing import Any

import numpy as np

from geokern.kernels import Kernel
from geokern.plot.canvas import Canvas
from geokern.plot.colors import span
from geokern.plot.grids import Line, Plane, Scattered
from geokern.plot.layout import graph_layout
from geokern.plot.shapes import Dots, Network, Surface
from geokern.spaces import Euclidean, Graph, Mesh, PointCloud, Space


def canvas_for(
    space: Any,
    dim: int | None = None,
    bounds: Any = None,
    x: Any = None,
    around: np.ndarray | None = None,
) -> Canvas:
    """The canvas of a space, given users' `dim`, `bounds` and `x`.

    Euclidean space with no bounds is drawn a little beyond the points `around`.
    """
    if dim not in (None, 2, 3) or (dim is not None and not isinstance(space, Graph)):
        raise ValueError(f"dim is {dim!r}; give 2 or 3 for a graph, and leave it out otherwise")
    if isinstance(space, Euclidean):
        return _euclidean(space, bounds, x, around)
    if bounds is not None or x is not None:
        raise ValueError(f"bounds and x are for Euclidean space; leave them out on {space!r}")
    if isinstance(space, Mesh):
        return Surface(space)
    if isinstance(space, PointCloud):
        return Dots(space, space.points if np.ptp(space.points[:, 2]) else space.points[:, :2])
    if isinstance(space, Graph):
        given = space.positions
        if given is not None and dim in (None, given.shape[1]):
            return Network(space, given)
        return Network(space, graph_layout(space, int(dim or 2)))
    raise ValueError(
        f"space is a {type(space).__name__}; give a Mesh, Graph, PointCloud or Euclidean"
    )


def space_of(kernel: Any) -> Space:
    """The one space that a kernel's pictures are drawn on."""
    if not isinstance(kernel, Kernel):
        raise ValueError(f"kernel is a {type(kernel).__name__}; give one such as gk.Matern(space)")
    if kernel.space is None:
        raise ValueError(
            f"{kernel!r} does not live on a single space; evaluate it at the points you want and "
            "draw the values with plot.field, or with plot.animate over time"
        )
    return kernel.space


def _euclidean(space: Euclidean, bounds: Any, x: Any, around: np.ndarray | None) -> Canvas:
    if space.dim > 2:
        raise ValueError(
            f"{space!r} cannot be drawn; draw a slice in one or two dimensions with plot.field, "
            "or see plot.relevance and plot.calibration"
        )
    points = None if x is None else space.locate(x)
    if points is not None and not len(points):
        raise ValueError("x is empty; give at least one point")
    box = space.bounds if bounds is None else Euclidean(space.dim, bounds).bounds
    if box is None:
        seen = around if points is None else points
        if seen is None:
            raise ValueError(f"{space!r} has no bounds; give bounds=(low, high), or the points x")
        box = np.array([span(column) for column in seen.T])
        box += np.diff(box) * [-0.06, 0.06]
    if space.dim == 1:
        return Line(box, points)
    return Plane(box) if points is None else Scattered(box, points)
