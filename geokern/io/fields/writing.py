"""Values on vertices, in the format that a file's name asks for."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from geokern.frames import is_pandas
from geokern.io.failures import FilePath
from geokern.io.fields.columns import UNNAMED, Fields, as_columns, stacked, vertex_order
from geokern.io.fields.cortex import write_cifti, write_gifti, write_mgh, write_morphometry
from geokern.io.formats import format_by_ending
from geokern.io.meshes.reading import read_mesh
from geokern.io.meshes.writing import MESH_WRITERS, write_mesh
from geokern.io.replacing import atomic
from geokern.io.tables.writing import write_table

FIELD_ENDINGS = (
    *(".csv", ".npy", ".gii", ".gii.gz", ".dscalar.nii", ".dtseries.nii", ".mgh", ".mgz"),
    *MESH_WRITERS,
)
_MORPHOMETRY = re.compile(r"[lr]h\..+|.+\.(curv|thickness|sulc|area|volume)")
_TABLE_ENDINGS = (".txt", ".tsv", ".gz", ".bz2", ".xz", ".zip")


def write_field(
    path: FilePath,
    fields: Any,
    mesh: Any = None,
    like: FilePath | None = None,
    hemisphere: str | None = None,
) -> None:
    """Write values on vertices, atomically.

    Args:
        path: Ends in .gii, .gii.gz, .dscalar.nii, .dtseries.nii, .mgh, .mgz, .npy, .csv, .ply,
            .vtk, .vtu or .vtp, or is a name of FreeSurfer's such as `lh.thickness`.
        fields: An array `(n,)` or `(n, k)`, a dict or DataFrame of them, or a `Prediction`. A
            column `vertex`, or else pandas' index, says which vertex a row is.
        mesh: The mesh, point cloud or mesh file; needed for .ply, .vtk, .vtu and .vtp.
        like: A CIFTI file whose surfaces, medial wall and time step a CIFTI result takes.
        hemisphere: `"left"` or `"right"`, to record in GIFTI or CIFTI.
    """
    ending = _ending(path)
    if hemisphere not in (None, "left", "right"):
        raise ValueError(f"hemisphere is {hemisphere!r}; give 'left' or 'right'")
    if like and not ending.endswith(".nii"):
        raise ValueError(f"{path}: is not CIFTI, so like does not apply; leave it out")
    if ending == ".csv" and _is_result(fields):  # a table can say where each row is
        return write_table(path, fields.columns())
    columns = _in_vertex_order(fields)
    count = len(next(iter(columns.values())))
    if mesh is not None:
        vertices, faces = _geometry(mesh)
        if len(vertices) != count:
            raise ValueError(f"fields have {count:,} values for {len(vertices):,} vertices")
    if ending in MESH_WRITERS:
        if mesh is None:
            raise ValueError(f"{path}: a {ending} file holds the surface too; pass it as mesh=")
        write_mesh(path, vertices, faces, columns)
    elif ending == ".csv":
        write_table(path, {"vertex": np.arange(count)} | columns if len(columns) > 1 else columns)
    else:
        with atomic(path) as draft:
            _write_values(draft, ending, columns, like, hemisphere)


def _write_values(
    file: Path, ending: str, fields: Fields, like: FilePath | None, hemisphere: str | None
) -> None:
    if ending == ".npy":
        with file.open("wb") as stream:
            np.save(stream, stacked(fields))
    elif ending.startswith(".gii"):
        write_gifti(file, fields, hemisphere)
    elif ending.endswith(".nii"):
        write_cifti(file, fields, ending == ".dtseries.nii", like, hemisphere)
    elif ending in (".mgh", ".mgz"):
        write_mgh(file, fields)
    else:
        write_morphometry(file, fields)


def _ending(path: FilePath) -> str:
    """One of `FIELD_ENDINGS`, or nothing for FreeSurfer morphometry."""
    name = Path(path).name.lower()
    ending = next(filter(name.endswith, FIELD_ENDINGS), "")
    is_other = format_by_ending(Path(name)) or name.endswith(_TABLE_ENDINGS)
    if not ending and (is_other or not _MORPHOMETRY.fullmatch(name)):
        raise ValueError(
            f"{path}: fields are written as {', '.join(FIELD_ENDINGS)}, or as FreeSurfer "
            "morphometry under a name such as lh.thickness; use one of them"
        )
    return ending


def _is_result(fields: Any) -> bool:
    return callable(getattr(fields, "columns", None))


def _in_vertex_order(fields: Any) -> Fields:
    remedy = "give every vertex a row, or write a table with io.write_table"
    if _is_result(fields):
        places, table = getattr(fields, "points", {}), fields.columns()
        if places and "vertex" not in places:
            raise ValueError(f"the rows are by {', '.join(places)}, not by vertex; {remedy}")
        # These formats hold no text, so named classes are left to their probabilities.
        fields = {
            name: column
            for name, column in table.items()
            if name == "vertex" or (name not in places and np.asarray(column).dtype.kind in "biuf")
        }
    elif is_pandas(fields):
        fields = dict(fields.items()) if fields.ndim > 1 else {fields.name: fields}
    named = dict(fields) if isinstance(fields, Mapping) else {UNNAMED: fields}
    vertices = named.pop("vertex", None)
    if not named:
        raise ValueError("fields is empty; give at least one array")
    if vertices is None:
        named = {name: _by_index(values, remedy) for name, values in named.items()}
    elif is_pandas(vertices):
        named = {name: _aligned(values, vertices) for name, values in named.items()}
    columns = as_columns(named.items())
    if vertices is None:
        return columns
    if len(vertices) != len(next(iter(columns.values()))):
        raise ValueError("the column 'vertex' is not as long as the fields")
    order = vertex_order(vertices, remedy)
    return {name: column[order] for name, column in columns.items()}


def _by_index(values: Any, remedy: str) -> Any:
    return values.iloc[vertex_order(values.index, remedy)] if is_pandas(values) else values


def _aligned(values: Any, vertices: Any) -> Any:
    is_reordered = is_pandas(values) and not values.index.equals(vertices.index)
    return values.reindex(vertices.index) if is_reordered else values


def _geometry(mesh: Any) -> tuple[np.ndarray, Any]:
    if isinstance(mesh, str | os.PathLike):
        return read_mesh(mesh)
    if hasattr(mesh, "vertices"):
        return mesh.vertices, mesh.faces
    if hasattr(mesh, "points"):
        return mesh.points, []
    raise ValueError(f"mesh must be a mesh, a point cloud or a mesh file, not {mesh!r:.60}")
