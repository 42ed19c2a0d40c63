"""From a table, or a file with a value for each vertex, to what a model is fitted to."""

from argparse import Namespace
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from geokern import memory
from geokern.cli.labels import lookalikes, nodes_named
from geokern.cli.messages import naming, note
from geokern.cli.parser import SIZES, given, refuse_options
from geokern.cli.places import column_named, located_by, open_table, points_in
from geokern.cli.spaces import SPACE_OPTIONS, load_space, mesh_around
from geokern.cli.stations import Stations, read_stations
from geokern.cli.times import times_in
from geokern.io import read_fields
from geokern.io.failures import reading
from geokern.io.fields.reading import chosen_fields, holds_fields
from geokern.io.formats import TABLE, format_of
from geokern.io.tables.observations import value_column
from geokern.io.tables.points import named_coordinates
from geokern.io.tables.table import Table
from geokern.spaces import DiscreteSpace, MetricGraph, Time

_CLASSIFIERS = "bernoulli", "categorical"
_BYTES_PER_CELL = 200  # a place, a time and their predictions

Columns = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Observed:
    """Rows of data, of which those in `seen` have a value.

    Attributes:
        x: Their points; with a `clock`, the named columns of their places and then their times.
        sizes: The exposure or the trials, under that name.
        skipped: How many rows, cells or vertices of the file had no value, and which of those.
        sensors: Each row's label, if a table of stations gave its place.
    """

    space: DiscreteSpace
    name: str
    x: Any
    values: np.ndarray
    seen: np.ndarray
    skipped: tuple[int, str]
    covariates: Columns = field(default_factory=dict)
    sizes: Columns = field(default_factory=dict)
    clock: Time | None = None
    sensors: np.ndarray | None = None

    @cached_property
    def _vertex_rows(self) -> list[int] | None:
        """A row for each vertex, if each has rows and they agree on its covariates."""
        if self.clock is not None or self.x.ndim > 1 or isinstance(self.space, MetricGraph):
            return None
        row_of = {label: row for row, label in enumerate(self.x.tolist())}
        if len(row_of) < len(self.space):
            return None
        seen = self.x[self.seen].tolist()
        if len(seen) == len(row_of) > len({*seen}):  # `fit` would pair the two tables by position
            return None
        last = [row_of[label] for label in self.x.tolist()]
        for column in self.covariates.values():
            if (column[last] != column)[self.seen].any():
                return None
        return [row_of[label] for label in self.space.vertex_labels]

    @property
    def has_covariates_everywhere(self) -> bool:
        return not self.covariates or self._vertex_rows is not None

    def categories(self) -> dict[str, list | None]:
        """What `Model.covariates` will be."""
        seen = rows_of(self.covariates, self.seen).items()
        return {name: sorted({*cells}) if cells.dtype == object else None for name, cells in seen}

    def arguments(self) -> dict[str, Any]:
        """Those of `fit`, which remembers covariates that are given for every vertex."""
        data = rows_of({"x": self.x, "y": self.values, **self.sizes}, self.seen)
        if not self.covariates:
            return data
        if self._vertex_rows is None or len(data["y"]) == len(self.space):
            return data | {"covariates": rows_of(self.covariates, self.seen)}
        import pandas as pd

        labels = pd.Index(list(self.space.vertex_labels))
        table = pd.DataFrame(rows_of(self.covariates, self._vertex_rows), labels)
        return data | {"covariates": table}

    def cells(self) -> Columns:
        """Each of the table's places at each of its times, in the order of the times."""
        import pandas as pd

        *names, time = self.x
        named = {} if self.sensors is None else {"node": self.sensors}
        places = pd.DataFrame(named | {name: self.x[name] for name in names}).drop_duplicates()
        stamps = pd.unique(self.x[time])
        assert self.clock is not None
        stamps = stamps[np.unique(self.clock.locate(stamps), return_index=True)[1]]
        job = f"predicting {len(places):,} places at {len(stamps):,} times"
        memory.require(_BYTES_PER_CELL * len(places) * len(stamps), job, "choose rows with --at")
        columns = {name: np.tile(places[name].to_numpy(), len(stamps)) for name in places}
        return columns | {time: stamps.repeat(len(places))}


def rows_of(data: Any, rows: Any) -> Any:
    """Some rows of an array, or of each array in a dict."""
    if isinstance(data, dict):
        return {name: rows_of(column, rows) for name, column in data.items()}
    return data[rows]


def numbers_or_categories(table: Table, column: int) -> np.ndarray:
    """A column that may hold either, with NaN or None where a cell is empty."""
    if table.is_numeric(column):
        return table.numbers(column, allow_missing=True)
    categories = table.categories(column)
    for pair in lookalikes(dict.fromkeys(categories))[:1]:
        note(f"{table.name(column)}: {pair} are separate categories")
    return categories


def read_observed(options: Namespace) -> Observed:
    path = options.observations
    if options.space is not None and holds_fields(path):
        refuse_options(options, ["time"], f"{path} is a field, which has no timestamps")
        return _from_fields(path, options)
    refuse_options(options, ["hemisphere"], f"{path} is not a CIFTI file")
    space = options.space and (
        read_stations(options.space, options) or load_space(options.space, options)
    )
    with reading(path) as file:
        if space is None:
            _check_coordinates(file, options)
        names = *options.covariate, *given(options, ["value", "time", *SIZES]).values()
        return _from_table(open_table(file, *names), space, options)


def _check_coordinates(file: Path, options: Namespace) -> None:
    if format_of(file) != TABLE or not named_coordinates(open_table(file)):
        raise ValueError(
            "has no columns x and y, easting and northing, or lon and lat; give a table with "
            "those, or two files: SPACE OBSERVATIONS"
        )
    refuse_options(options, ["kind", *SPACE_OPTIONS], "there is no file of a space")


def _from_table(
    table: Table, space: DiscreteSpace | Stations | None, options: Namespace
) -> Observed:
    named = {
        option: column_named(table, name, f"--{option}")
        for option, name in given(options, ["time", *SIZES]).items()
    }
    effects = [column_named(table, name, "--covariate") for name in options.covariate]
    taken, places = [*named.values(), *effects], located_by(table)
    if isinstance(space, Stations):
        places += table.find("id")
    if space is None:  # in the plane, z may well be the value
        places = [at for at in places if at not in table.find("z")]
    is_wide = "time" in named and not places and not table.find("id")
    if is_wide:
        refuse_options(options, ["value"], "it has no column of places, so each column is a sensor")
        columns = [at for at in table.columns if at not in taken]
        if not columns:
            raise ValueError("has no column of values")
    else:
        columns = [value_column(table, [*places, *taken], options.value)]
        if columns[0] in taken:
            raise ValueError(f"{table.name(columns[0])!r} is the value, so it has no other role")
    name = Path(options.observations).stem if is_wide else table.name(columns[0])
    values = _values(table, columns, options)
    seen = ~_missing(values)
    if not seen.any():
        raise ValueError(f"has no values in {table.listing(columns)}")
    skipped = int((~seen).sum()), "cell" if is_wide else "row"
    if not (effects or "time" in named):  # nothing is then learned from a row without a value
        table.keep(seen)
        values, seen = values[seen], seen[seen]
    if options.likelihood in _CLASSIFIERS and values.dtype != object and not (values % 1 > 0).any():
        values = np.where(seen, values, 0).astype(np.int64)
    rows = np.arange(len(table)).repeat(len(columns))

    def filled(column: int, cells: np.ndarray) -> np.ndarray:
        for row in rows[_missing(cells[rows]) & seen][:1]:
            table.refuse(row, column, "is missing beside a value; fill it in or delete the row")
        return cells[rows]

    covariates = {table.name(at): filled(at, numbers_or_categories(table, at)) for at in effects}
    sizes = {o: filled(at, table.numbers(at, True)) for o, at in named.items() if o in SIZES}
    if space is None:
        space = mesh_around(table, named_coordinates(table))
    x: Any
    sensors, clock = None, None
    if isinstance(space, Stations):
        sensors = np.tile(_headings(table, columns), len(table)) if is_wide else _labels(table)
        x, space = space.at(sensors), space.mesh
    elif is_wide:
        x = np.tile(_sensors(_headings(table, columns), space), len(table))
    else:
        x = points_in(table, space)
    if "time" in named:
        stamps, clock = times_in(table, named["time"])
        x = {key: _plain(column) for key, column in space.point_columns(x).items()}
        x[table.name(named["time"])] = stamps[rows]
    return Observed(space, name, x, values, seen, skipped, covariates, sizes, clock, sensors)


def _plain(column: Any) -> np.ndarray:
    return column if isinstance(column, np.ndarray) else np.fromiter(column, object)


def _values(table: Table, columns: list[int], options: Namespace) -> np.ndarray:
    """The cells of these columns, row by row."""
    if options.likelihood in _CLASSIFIERS:
        return np.column_stack([numbers_or_categories(table, at) for at in columns]).ravel()
    return np.column_stack([table.numbers(at, allow_missing=True) for at in columns]).ravel()


def _missing(cells: np.ndarray) -> np.ndarray:
    return (cells != cells) | np.equal(cells, np.array(None))


def _labels(table: Table) -> np.ndarray:
    if not (key := table.find("node") or table.find("id")):
        raise ValueError(f"needs a column 'node' that names the stations; it has {table.listing()}")
    return table.labels(key[0]).astype(str)


def _headings(table: Table, columns: list[int]) -> list[str]:
    """The sensors of a wide table."""
    for at in range(1, len(table.names)):  # the first may be the row numbers of pandas or R
        if not table.names[at] and table.is_numeric(at):
            raise ValueError(f"column {at + 1} has values and no heading; name its sensor")
    names = [table.name(at) for at in columns]
    if len(set(names)) < len(names):
        raise ValueError(f"has two columns for the sensor {max(names, key=names.count)!r}")
    return names


def _sensors(names: list[str], space: DiscreteSpace) -> np.ndarray:
    """The vertices or nodes that head the columns of a wide table."""
    try:
        return nodes_named(names, space)
    except ValueError as error:
        raise ValueError(
            "has no column 'node' or 'vertex' and no coordinates, so each of its columns is taken "
            f"for a sensor, but {str(error).replace(' rows ', ' columns ')}"
        ) from None


def _from_fields(path: str, options: Namespace) -> Observed:
    """Covariates and sizes are other fields of the same file."""
    fields = read_fields(path, options.hemisphere)
    with naming(path):
        covariates = {k: v for n in options.covariate for k, v in chosen_fields(fields, n).items()}
        sized = {o: chosen_fields(fields, name) for o, name in given(options, SIZES).items()}
        taken = {*covariates}.union(*sized.values())
        others = {name: values for name, values in fields.items() if name not in taken}
        if not others:
            raise ValueError("has no field left for the values")
        name, values = _only(chosen_fields(others, options.value), "--value")
        sizes = {option: _only(found, f"--{option}")[1] for option, found in sized.items()}
    space, size = load_space(options.space, options), len(values)
    if size != len(space):
        raise ValueError(f"{path}: has {size:,} values, but {space!r} needs {len(space):,}")
    if list(space.vertex_labels) != list(range(size)):
        raise ValueError(f"{path}: has no labels, but {space!r} needs a table with a 'node' column")
    seen = ~np.isnan(values) & (space.point_of_vertex >= 0)  # a file cannot omit those in no face
    skipped = size - int(seen.sum()), "point"
    return Observed(space, name, np.arange(size), values, seen, skipped, covariates, sizes)


def _only(fields: Columns, option: str) -> tuple[str, np.ndarray]:
    if len(fields) > 1:
        raise ValueError(f"has several fields, {list(fields)[:12]}; choose one with {option}")
    return next(iter(fields.items()))
