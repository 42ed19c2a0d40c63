"""Choosing how a space is drawn."""

from dataclasses import replace
from os import PathLike
from typing import Any, cast

import numpy as np

from geokern.io import read_mesh
from geokern.kernels import Kernel
from geokern.plot.canvases.base import Canvas
from geokern.plot.canvases.grids import Dates, Line, Plane, Raster, Scattered
from geokern.plot.canvases.layout import graph_layout
from geokern.plot.canvases.maps import Map
from geokern.plot.canvases.roads import Roads
from geokern.plot.canvases.shapes import Dots, Network, Surface, shown_vertices
from geokern.plot.canvases.solids import Solid
from geokern.plot.colors import span
from geokern.spaces import Box, Cells, Curves, DiscreteSpace, Euclidean, Mesh, Space, Time
from geokern.spaces.coordinates import coordinates, east_and_north, unit_rows, unwrapped_degrees
from geokern.spaces.geometry.covering import pixel_of

_WIDEST_MAP = 0.3  # the cosine of the angle from its centre
_POLAR = 80  # degrees of latitude, beyond which a map in degrees is too distorted


def canvas_for(
    space: Any,
    dim: int | None = None,
    bounds: Any = None,
    x: Any = None,
    around: np.ndarray | None = None,
    surface: Any = None,
    through: Any = None,
) -> Canvas:
    """The canvas of a space, given users' `dim`, `bounds`, `x`, `surface` and `through`.

    Euclidean space with no bounds is drawn a little beyond the points `around`.
    """
    if not isinstance(space, Space):
        raise ValueError(f"space is a {type(space).__name__}; give one such as a Mesh or a Graph")
    shape = space.geometry()
    corners = shape.corners.shape[1] if isinstance(shape, Cells) else 0
    is_graph = corners == 2 or isinstance(shape, Curves)
    if surface is not None and corners not in (1, 3):
        raise ValueError(f"surface is for a mesh or point cloud; leave it out on {space!r}")
    if through is not None and corners != 4:
        raise ValueError(f"through is for a solid; leave it out on {space!r}")
    if dim not in (None, 2, 3) or (dim is not None and not is_graph):
        raise ValueError(f"dim is {dim!r}; give 2 or 3 for a graph, and leave it out otherwise")
    if isinstance(shape, Box):
        return _box(space, shape, bounds, x, around)
    if bounds is not None or x is not None:
        raise ValueError(f"bounds and x are for Euclidean space; leave them out on {space!r}")
    if isinstance(shape, Curves):
        return Roads(cast(DiscreteSpace, space), shape, dim)
    if surface is not None:
        shape = replace(shape, positions=_other_positions(surface))
    elif corners == 3 and (flat := _map(cast(DiscreteSpace, space), shape)):
        return flat
    return _cells(space, shape, dim, through)


def _map(space: DiscreteSpace, cells: Cells) -> Map | None:
    """A map of triangles that lie in the plane, or that cover data on one side of the globe."""
    positions = _checked_positions(space, cells)
    shown = shown_vertices(space, cells)
    if not (isinstance(space, Mesh) and space.radius):
        is_flat = not np.ptp(positions[shown, 2])
        return Map(space, replace(cells, positions=positions[:, :2])) if is_flat else None
    centre = unit_rows(positions[shown].mean(axis=0)[None])
    if space.core is None or (positions[shown] @ centre.T).min() < _WIDEST_MAP * space.radius:
        return None
    degrees, stretch = unwrapped_degrees(positions[shown])
    if np.abs(degrees[:, 1]).max() > _POLAR:  # as it looks from above its centre
        plane = positions @ np.vstack(east_and_north(centre)).T
        return Map(space, replace(cells, positions=plane), " km")
    plane = np.zeros((len(positions), 2))
    plane[shown] = degrees
    return Map(space, replace(cells, positions=plane), "°", stretch)


def _checked_positions(space: Any, cells: Cells) -> np.ndarray:
    solid = coordinates(cells.positions, "positions")
    if len(solid) != len(space):
        raise ValueError(
            f"the surface to draw on has {len(solid):,} vertices; give one with those of {space!r}"
        )
    return solid


def _other_positions(surface: Any) -> np.ndarray:
    if isinstance(surface, str | PathLike):
        return read_mesh(surface)[0]
    return coordinates(getattr(surface, "vertices", surface), "surface")


def _cells(space: Any, cells: Cells, dim: int | None, through: Any) -> Canvas:
    positions, corners = cells.positions, cells.corners.shape[1]
    if corners == 2:
        if positions is None or dim not in (None, positions.shape[1]):
            positions = graph_layout(space, int(dim or 2))
        return Network(space, replace(cells, positions=positions))
    solid = _checked_positions(space, cells)
    if corners == 1:
        return Dots(space, replace(cells, positions=solid if np.ptp(solid[:, 2]) else solid[:, :2]))
    cells = replace(cells, positions=solid)
    if corners == 4:
        return Solid(space, cells, through)
    is_globe = isinstance(space, Mesh) and space.radius and np.array_equal(solid, space.vertices)
    return Surface(space, cells, bool(is_globe))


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


def _box(space: Space, shape: Box, bounds: Any, x: Any, around: np.ndarray | None) -> Canvas:
    if shape.dim > 2:
        raise ValueError(
            f"{space!r} cannot be drawn; draw a slice in one or two dimensions with plot.field, "
            "or see plot.relevance and plot.calibration"
        )
    points = None if x is None else space.locate(x)
    if points is not None and not len(points):
        raise ValueError("x is empty; give at least one point")
    if bounds is not None and isinstance(space, Time):
        bounds = space.locate(bounds).T
    box = shape.bounds if bounds is None else Euclidean(shape.dim, bounds).bounds
    if box is None:
        seen = around if points is None else points
        if seen is None:
            raise ValueError(f"{space!r} has no bounds; give bounds=(low, high), or the points x")
        box = np.array([span(column) for column in seen.T])
        box += np.diff(box) * [-0.06, 0.06]
    if isinstance(space, Time):
        return Dates(space, box, points)
    if shape.dim == 1:
        return Line(box, points)
    if points is None:
        return Plane(box)
    pixel = pixel_of(points) if len(np.unique(points, axis=0)) == len(points) else None
    return Scattered(box, points) if pixel is None else Raster(box, points, pixel)
