"""A table of named sensors with two coordinates, in place of a space."""

from argparse import Namespace
from typing import NamedTuple

import numpy as np

from geokern.cli.parser import refuse_options
from geokern.cli.places import numbers_in, open_table
from geokern.cli.spaces import SPACE_OPTIONS, mesh_around
from geokern.io import kind_of
from geokern.io.failures import reading
from geokern.io.formats import TABLE, format_of
from geokern.io.tables.points import named_coordinates
from geokern.spaces import Mesh


class Stations(NamedTuple):
    """A mesh around the sensors, and each one's coordinates by its label."""

    mesh: Mesh
    places: dict[str, np.ndarray]

    def at(self, labels: np.ndarray) -> np.ndarray:
        """The coordinates `(n, 2)` of the sensors with these labels."""
        names, rows = np.unique(labels, return_inverse=True)
        for name in (name for name in names.tolist() if name not in self.places):
            raise ValueError(
                f"names the sensor {name!r}, which is not in the table of stations; that has "
                f"labels such as {next(iter(self.places))!r}"
            )
        return np.array([self.places[name] for name in names.tolist()])[rows]


def read_stations(path: str, options: Namespace) -> Stations | None:
    """None unless the file has a column `node` or `id` and just two coordinates."""
    if options.kind or kind_of(path) != "points":
        return None
    with reading(path) as file:
        if format_of(file) != TABLE:
            return None
        table = open_table(file)
        key, pair = table.find("node") or table.find("id"), named_coordinates(table)
        if not (key and pair) or table.find("x", "y", "z"):
            return None
        refuse_options(options, SPACE_OPTIONS, "it is a table of stations")
        labels = table.labels(key[0]).astype(str).tolist()
        places: dict[str, np.ndarray] = {}
        for row, place in enumerate(numbers_in(table, pair)):
            if places.setdefault(labels[row], place) is not place:
                table.refuse(row, key[0], "is there twice; give each station one row")
        return Stations(mesh_around(table, pair), places)
