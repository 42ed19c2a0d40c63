"""Triangle meshes."""

from functools import cached_property
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse, spatial

from geokern.io import read_mesh
from geokern.io.positions import diagonal
from geokern.spaces.cell_space import CellSpace
from geokern.spaces.coordinates import (
    EARTH_RADIUS,
    are_degrees,
    by_axis,
    coordinates,
    in_degrees,
    on_sphere,
)
from geokern.spaces.discrete import Resolution
from geokern.spaces.geometry import surface
from geokern.spaces.geometry.laplacians import mesh_laplacian
from geokern.spaces.geometry.welding import triangles_in, weld_mesh
from geokern.spaces.numbers import (
    distance_limit,
    indices,
    plain_array,
    positive_number,
    read_only,
    real_array,
)
from geokern.spaces.shapes import Cells

_NEAR = 0.02  # of the bounding diagonal


class Mesh(CellSpace):
    """A surface of triangles. Its points are vertex numbers, or positions `(n, 3)` on or near it.

    Faces may be flipped, repeated, thin or non-manifold. A vertex in no face keeps its number and
    is NaN in whole-mesh results. On a planar mesh, positions may be `(n, 2)` and must be inside.

    Args:
        vertices: Coordinates `(n, 3)`, or `(n, 2)` in the plane.
        faces: Vertex numbers `(m, 3)`, counted from 0.
        weld: Treat boundary vertices at the same position (texture seams) as one point.
        max_distance: How far from the surface a position may be. By default, 2% of the bounding
            diagonal or two local edges, whichever is more; past the edge of a planar mesh, none.

    Attributes:
        core: On a mesh from `around`, which vertices cover the data and are not margin.
        radius: On a mesh of the globe or of a part of it, its radius.

    Examples:
        >>> Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]], [[0, 1, 2], [1, 3, 2]])
        Mesh(4 vertices, 2 faces)
    """

    width = 6  # three rows of the Laplacian, then their barycentric weights
    radius: float | None = None
    _crowded: np.ndarray | None = None  # if the core is mostly empty, its part without outliers

    def __init__(
        self, vertices: Any, faces: Any, weld: bool = True, max_distance: float | None = None
    ):
        self.vertices = coordinates(vertices, "vertices")
        self.faces = _checked_faces(faces, len(self.vertices))
        self.weld = bool(weld)
        self.max_distance = distance_limit(max_distance)
        self._connect(*weld_mesh(self.vertices, self.faces, self.weld))
        if not any(_have_area(self._points[some]) for some in (self._cells[:1], self._cells)):
            raise ValueError("faces have no area; give triangles whose corners are not in line")

    @classmethod
    def load(
        cls, path: str | PathLike[str], weld: bool = True, max_distance: float | None = None
    ) -> Self:
        """Read a mesh file. Vertices count from 0 in the file's order."""
        vertices, faces = read_mesh(path)
        return cls(vertices, faces, weld, max_distance)

    @classmethod
    def from_trimesh(cls, mesh: Any, weld: bool = True, max_distance: float | None = None) -> Self:
        """Copy a `trimesh.Trimesh`, or anything else with `.vertices` and `.faces`."""
        if not (hasattr(mesh, "vertices") and hasattr(mesh, "faces")):
            raise ValueError(
                f"mesh is a {type(mesh).__name__}, which has no vertices and faces; "
                "give a Trimesh (a scene's is scene.to_mesh())"
            )
        return cls(mesh.vertices, mesh.faces, weld, max_distance)

    @classmethod
    def around(cls, xy: Any, edge: float | None = None) -> Self:
        """A mesh over the positions `xy` `(n, 2)`, which stands in for the whole plane.

        A margin of ever longer edges keeps the boundary from inflating the variance at the data.
        `edge` is the length of the edges over their convex hull. By default it is about a sixth
        of the distance between the positions beside them, and longer away from them; and the pixels
        of a raster are vertices.

        If a table's columns or its CRS say that they are longitudes and latitudes, the mesh lies on
        the globe, and `edge` and lengthscales are in kilometres. A bare array is planar.
        """
        from geokern.spaces.geometry import covering, globe

        points = real_array(by_axis(xy, [2]), "xy")
        if points.shape[1:] != (2,):
            raise ValueError(f"xy has shape {points.shape}; give rows of x, y, shaped (n, 2)")
        if not (points != points[:1]).any():
            raise ValueError(f"xy has {len(points[:1])} distinct positions; give at least 2")
        radius, edge = EARTH_RADIUS if are_degrees(xy) else None, _checked_edge(edge)
        vertices, faces, core, crowded = (
            globe.around(points, edge and edge / radius)
            if radius
            else covering.around(points, edge)
        )
        mesh = cls(vertices * (radius or 1), faces, weld=False)
        mesh.core, mesh.radius = None if core is None else read_only(core), radius
        mesh._crowded = crowded
        return mesh

    @classmethod
    def from_polygon(cls, polygon: Any, edge: float | None = None) -> Self:
        """A planar mesh of a shapely polygon with its holes, or of several polygons.

        Every corner is kept. By default `edge` gives about 20,000 vertices inside.
        """
        from geokern.spaces.geometry import meshing

        return cls(*meshing.within(meshing.as_polygon(polygon), _checked_edge(edge)), weld=False)

    @classmethod
    def sphere(cls, edge: float | None = None, radius: float = 1.0) -> Self:
        """A globe, whose positions may also be longitude and latitude in degrees, `(n, 2)`.

        `edge` and lengthscales are in the unit of `radius`. By default edges span about 1°.
        """
        from geokern.spaces.geometry import globe

        radius, edge = positive_number(radius, "radius"), _checked_edge(edge)
        vertices, faces = globe.whole(edge and edge / radius)
        mesh = cls(radius * vertices, faces, weld=False)
        mesh.radius = radius
        return mesh

    @classmethod
    def join(cls, *meshes: Mesh) -> Mesh:
        """Meshes as the separate parts of one. Each one's vertex numbers follow the last one's."""
        if not meshes or not all(isinstance(mesh, Mesh) for mesh in meshes):
            raise ValueError("join takes one or more meshes, as in Mesh.join(left, right)")
        faces, rows, vertices, points = [], [], 0, 0
        for mesh in meshes:
            faces.append(mesh.faces + vertices)
            rows.append(np.where(mesh.point_of_vertex < 0, -1, mesh.point_of_vertex + points))
            vertices, points = vertices + len(mesh), points + mesh.mode_count
        limits = [mesh.max_distance for mesh in meshes if mesh.max_distance is not None]
        fields: dict[str, Any] = {
            "vertices": np.vstack([m.vertices for m in meshes]),
            "faces": np.vstack(faces),
        }
        fields |= {"weld": False, "max_distance": max(limits, default=None)}
        if all(mesh.core is not None for mesh in meshes):
            fields["core"] = read_only(np.concatenate([mesh.core for mesh in meshes]))
        if len({mesh.radius for mesh in meshes}) == 1:
            fields["radius"] = meshes[0].radius
        return Mesh.from_record(fields | {"point_of_vertex": np.concatenate(rows)})

    def restrict(self, mask: Any) -> Mesh:
        """The faces whose corners are all in `mask`, a boolean for each vertex.

        Vertices keep their numbers, and those that are left in no face are NaN in results.
        """
        keep = self.align(mask)
        if keep.ndim != 1 or not np.isin(keep, (0, 1)).all():
            raise ValueError(f"mask must be True or False for each of the {len(self):,} vertices")
        faces = self.faces[keep[self.faces].all(axis=1)]
        used = np.unique(triangles_in(self.point_of_vertex, faces))
        if not len(used):
            raise ValueError("mask leaves no face; it is True at the vertices to keep")
        kept = np.isin(self.point_of_vertex, used) & (keep > 0)
        rows = np.where(kept, np.searchsorted(used, self.point_of_vertex), -1)
        changes = {"faces": faces, "point_of_vertex": rows}
        return Mesh.from_record(Mesh.arguments(self) | self._extras() | changes)

    def __repr__(self) -> str:
        unused = int((self.point_of_vertex < 0).sum())
        counts = {"welded": len(self) - unused - len(self._points), "unused": unused}
        notes = "".join(f", {count:,} {word}" for word, count in counts.items() if count)
        return f"Mesh({len(self):,} vertices, {len(self.faces):,} faces{notes})"

    def arguments(self) -> dict[str, Any]:
        names = "vertices", "faces", "weld", "max_distance"
        return {name: getattr(self, name) for name in names}

    def _extras(self) -> dict[str, Any]:
        extras = {"core": self.core, "radius": self.radius, "crowded": self._crowded}
        return {name: value for name, value in extras.items() if value is not None}

    def to_record(self) -> dict[str, Any]:
        return super().to_record() | self._extras()

    @classmethod
    def from_record(cls, fields: dict[str, Any]) -> Self:
        """Observations are saved as rows, so the saved rows hold, however welding has changed."""
        arguments = dict(fields)
        rows = np.array(arguments.pop("point_of_vertex"))
        core, radius = arguments.pop("core", None), arguments.pop("radius", None)
        crowded = arguments.pop("crowded", None)
        mesh = cls(**arguments)
        if not np.array_equal(rows, mesh.point_of_vertex):
            mesh._connect(rows, triangles_in(rows, mesh.faces))
        mesh.core, mesh.radius, mesh._crowded = core, radius, crowded
        return mesh

    def geometry(self) -> Cells:
        has_core = self.core is not None and self.core[self.faces].all(axis=1).any()
        return Cells(self.vertices, self.faces, self.core if has_core else None)

    @cached_property
    def is_planar(self) -> bool:
        """Whether all faces have one `z`."""
        return bool(np.ptp(self._points[:, 2]) == 0)

    @property
    def point_headings(self) -> tuple[tuple[str, ...], ...]:
        pair = [("x", "y")] if self.is_planar else [("lon", "lat")] if self.radius else []
        return *super().point_headings, *pair

    def vertex_columns(self, vertices: np.ndarray, count: int) -> list:
        if count != 2 or not self.radius:
            return super().vertex_columns(vertices, count)
        return list(in_degrees(self.vertices[vertices]).T)

    @cached_property
    def extent(self) -> float:
        """The side of a square of this area, less any margin and the way to outliers."""
        kept = self.core if self._crowded is None else self._crowded
        counted = slice(None) if kept is None else kept[self.first_vertex]
        return float(self._laplacian[1][counted].sum() or self.volume) ** 0.5

    @property
    def longest_lengthscale(self) -> float:
        return max(super().longest_lengthscale, self.volume**0.5)

    def finest_gap(self, points: np.ndarray) -> float | None:
        if self._crowded is None:
            return None
        places = np.unique(self.interpolation(points) @ self._points, axis=0)
        gaps = spatial.KDTree(places).query(places, [2])[0]
        return 2 * float(np.median(gaps)) if len(places) > 1 else None

    @property
    def variance_quadrature(self) -> tuple[np.ndarray, np.ndarray] | None:
        """With a margin, the variance is that in the whole plane."""
        return None if self.core is None else self.plane_quadrature

    @property
    def plane_quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues and weights for `∫ f(λ) dλ / 4π`, the variance of a field in the plane."""
        logs, step = np.linspace(-20, 30, 201, retstep=True)
        eigenvalues = np.exp(logs) / self.extent**2
        return eigenvalues, eigenvalues * step / (4 * np.pi)

    def assemble(self) -> tuple[sparse.csr_array, np.ndarray]:
        return mesh_laplacian(self._points, self._cells)

    def gradient(self, values: Any, at: Literal["vertices", "faces"] = "vertices") -> np.ndarray:
        """The surface gradient of a field with a value per vertex, in its units per unit length.

        Returns a vector `(m, 3)` for each of `.faces`, or their area-weighted mean `(n, 3)` around
        each vertex. Fields `(n, k)` give `(m, 3, k)` or `(n, 3, k)`.
        """
        if at not in ("vertices", "faces"):
            raise ValueError(f"at is {at!r}; give 'vertices' or 'faces'")
        field = self.align(values)
        if field.ndim > 2:
            raise ValueError(f"values has shape {field.shape}; give fields shaped (n,) or (n, k)")
        shape = (-1, 3, *field.shape[1:])
        if at == "faces":
            return (surface.face_gradients(self.vertices, self.faces)[0] @ field).reshape(shape)
        rows = field[self.first_vertex]
        gradients = (surface.point_gradients(self._points, self._cells) @ rows).reshape(shape)
        # A weight of exactly zero is not stored, and would hide a missing value.
        missing = np.isnan(gradients).any(axis=1) | np.isnan(rows)
        return self._per_vertex(np.where(missing[:, None], np.nan, gradients))

    def gradient_operator(self) -> sparse.csr_array:
        """The sparse matrix `(3 n, rows)` from a value per row of the Laplacian to `gradient`.

        Row `3 i + k` is coordinate `k` at vertex `i`, and is empty if that vertex is in no face.
        """
        used = np.flatnonzero(self.point_of_vertex >= 0)
        entries = np.ones(len(used)), (used, self.point_of_vertex[used])
        vertices = sparse.coo_array(entries, shape=(len(self), self.mode_count))
        spreading = sparse.kron(vertices, sparse.eye_array(3), format="csr")
        return sparse.csr_array(spreading @ surface.point_gradients(self._points, self._cells))

    def distance(self, sources: Any) -> np.ndarray:
        """The geodesic distance `(n,)` from every vertex to the nearest of the vertices `sources`.

        It is typically right to a few percent, and is inf on parts that have no source.
        """
        rows = self.point_of_vertex[self.vertex_numbers(sources)]
        return self._per_vertex(surface.geodesic_distance(self._points, self._cells, rows))

    def _per_vertex(self, per_row: np.ndarray) -> np.ndarray:
        return self.spread(per_row[self.point_of_vertex[self.point_of_vertex >= 0]])

    @cached_property
    def _mean_edges(self) -> np.ndarray:
        a, b, c = (self._points.take(corner, axis=0) for corner in self._cells.T)
        return sum(np.sqrt(np.einsum("fk,fk->f", s, s)) for s in (b - a, c - b, a - c)) / 3  # type: ignore[return-value]

    @cached_property
    def typical_edge(self) -> float:
        """The median length of the faces' edges."""
        return float(np.median(self._mean_edges))

    @property
    def resolution(self) -> Resolution:
        remedy = "refine the mesh, as with edge={} in Mesh.around, Mesh.from_polygon or Mesh.sphere"
        return Resolution(self.typical_edge, "the mesh's edges", remedy)

    @cached_property
    def _allowed_distance(self) -> np.ndarray:
        """How far a position may be from each triangle."""
        size = diagonal(self._points)
        if self.max_distance is not None:
            # A position that is on the surface comes out a rounding error away from it.
            return np.full(len(self._cells), self.max_distance + 1e-9 * size)
        return np.maximum(_NEAR * size, 2 * self._mean_edges)

    def _read(self, x: Any) -> tuple[np.ndarray, bool]:
        """On the globe, a table's longitudes and latitudes go before its x and y."""
        return super()._read(by_axis(x, [2, 3], degrees=True) if self.radius else x)

    def _search(self, given: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self.radius and given.shape[1] == 2:
            bulge = self._mean_edges.max() ** 2 / (3 * self.radius)  # of the sphere over a face
            face, weights, distance = self._tree.closest(self.radius * on_sphere(given, "x"), bulge)
            return face, weights, distance > bulge
        if self.is_planar:
            level, reach = self._points[0, 2], (self.max_distance or 0) + self._rounding
            feet = np.column_stack([given[:, :2], np.full(len(given), level)])
            face, weights, distance = self._tree.closest(feet, reach)
            beyond = distance > reach
            distance = np.abs(given[:, 2:] - level).sum(axis=1)
        else:
            face, weights, distance = self._tree.closest(given, self._allowed_distance.max())
            beyond = np.zeros(len(given), dtype=bool)
        if len(far := np.flatnonzero(distance > self._allowed_distance[face])):
            face, _, distance = self._tree.closest(given[far[:1]])
            raise ValueError(
                f"x[{far[0]}] = {given[far[0]].tolist()} is {distance[0]:.4g} from the surface, "
                f"more than max_distance = {self._allowed_distance[face[0]]:.4g} ({len(far):,} of "
                f"{len(given):,} positions are too far); give positions in the mesh's units "
                "and frame, or a larger max_distance"
            )
        return face, weights, beyond


def _have_area(corners: np.ndarray) -> bool:
    return bool(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).any())


def _checked_faces(faces: Any, count: int) -> np.ndarray:
    array = plain_array(faces, "faces")
    if array.size == 0:
        raise ValueError("faces is empty; give triangles, or use PointCloud for points alone")
    if array.shape[1:] != (3,):
        raise ValueError(f"faces has shape {array.shape}; give triangles, shaped (m, 3)")
    return read_only(indices(array, count, "faces"))


def _checked_edge(edge: Any) -> float | None:
    return None if edge is None else positive_number(edge, "edge")
