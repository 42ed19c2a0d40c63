"""The design matrix of the constant and the covariates."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from geokern import memory
from geokern.frames import is_pandas
from geokern.spaces.numbers import plain_array, real_array, refuse

_COLLINEAR = 1e-7  # the least part of a standardised column that the earlier ones may leave


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """How a table of covariates becomes the columns of `X`, which are centred and scaled.

    Attributes:
        levels: For each column of the table, its categories, or None if it holds numbers.
        is_named: Whether the table's columns had names.
        centre: What is taken from each column of `X`; nothing without a constant.
        scale: What it is then divided by.
    """

    constant: bool
    levels: dict[Any, list | None] = field(default_factory=dict)
    is_named: bool = True
    centre: Any = 0.0
    scale: Any = 1.0

    @classmethod
    def of(cls, table: Any, count: int, constant: bool) -> FixedEffects:
        """The effects of the observations' `table`, which may be None."""
        if table is None:
            return cls(constant)
        columns = _columns(table)
        if not columns:
            raise ValueError("covariates has no columns; give at least one, or leave it out")
        levels = {name: _levels(column, name) for name, column in columns.items()}
        effects = cls(constant, levels, _is_named(table))
        if len(set(effects.names)) < len(effects.names):
            raise ValueError(f"the coefficients {effects.names} repeat a name; rename a column")
        raw = effects.matrix(table, count)
        for name, column in zip(effects.names, raw.T, strict=True):
            remedy = "give it a value, or leave that row out"
            refuse(np.isnan(column), column, f"covariates[{name!r}]", remedy)
        centre = (raw[0] + (raw - raw[0]).mean(axis=0)) * constant
        centre[: int(constant)] = 0
        scale = np.sqrt(np.mean((raw - centre) ** 2, axis=0))
        is_level = scale <= 1e-14 * np.abs(centre)
        return replace(effects, centre=centre, scale=np.where(is_level, np.inf, scale))

    def _indicated(self) -> dict[Any, list | None]:
        """The categories that get a column: all but the first, which the constant stands for."""
        found, has_baseline = {}, self.constant
        for name, levels in self.levels.items():
            found[name] = None if levels is None else levels[int(has_baseline) :]
            has_baseline |= levels is not None
        return found

    @property
    def names(self) -> list[str]:
        names = ["constant"] * self.constant
        for name, levels in self._indicated().items():
            names += [str(name)] if levels is None else [f"{name}[{level}]" for level in levels]
        return names

    def matrix(self, table: Any, count: int) -> np.ndarray:
        """`X` `(count, p)`, with NaN in the rows that lack a covariate."""
        width = len(self.names)
        memory.require(24 * count * width, f"{width:,} covariates", "use gk.White for many labels")
        parts = [np.ones((count, int(self.constant)))]
        for (name, indicated), column in zip(
            self._indicated().items(), self._picked(table), strict=True
        ):
            values = plain_array(column, f"covariates[{name!r}]")
            if values.shape not in ((), (count,)):
                raise ValueError(
                    f"covariates[{name!r}] has shape {values.shape} and there are {count} points; "
                    "give a row for each"
                )
            values = np.broadcast_to(values, count)
            if indicated is None:
                numbers = np.where(_missing(values), np.nan, values)
                parts.append(real_array(numbers, f"covariates[{name!r}]", missing=True)[:, None])
            else:
                parts.append(self._indicators(name, values, len(indicated)))
        return (np.hstack(parts) - self.centre) / self.scale

    def _picked(self, table: Any) -> list:
        """The table's columns in the order of the fit's."""
        if not self.levels:
            if table is not None:
                raise ValueError("covariates is given, but the model was fitted without any")
            return []
        if table is None:
            raise ValueError(f"the model has the covariates {list(self.levels)}; give covariates=")
        columns = _columns(table)
        if self.is_named and _is_named(table):
            for name in (name for name in self.levels if name not in columns):
                raise ValueError(f"covariates has no column {name!r}; it has {list(columns)}")
            return [columns[name] for name in self.levels]
        if len(columns) != len(self.levels):
            raise ValueError(
                f"covariates has {len(columns)} columns; give those of the fit, {list(self.levels)}"
            )
        return list(columns.values())

    def _indicators(self, name: Any, values: np.ndarray, count: int) -> np.ndarray:
        import pandas as pd

        levels, missing = self.levels[name] or [], _missing(values)
        codes = pd.Index(levels, dtype=object).get_indexer(np.fromiter(_labels(values), object))
        for row in np.flatnonzero((codes < 0) & ~missing)[:1]:
            raise ValueError(
                f"covariates[{name!r}] has the category {values[row]!r}, which the fit did not "
                f"see; it saw {levels[:20]}"
            )
        matrix = codes[:, None] == np.arange(len(levels) - count, len(levels))
        return np.where(missing[:, None], np.nan, matrix)

    def require_full_rank(self, design: np.ndarray) -> None:
        """Refuse a column of `design` that earlier ones determine, and name them."""
        if not self.levels:
            return
        names, triangle = self.names, np.linalg.qr(design, mode="r") / len(design) ** 0.5
        if len(names) > len(design):
            raise ValueError(f"{len(design)} observations cannot give the coefficients {names}")
        for at in np.flatnonzero(abs(triangle.diagonal()) < _COLLINEAR)[:1]:
            shares = np.linalg.solve(triangle[:at, :at], triangle[:at, at])
            others = [names[other] for other in np.flatnonzero(abs(shares) > 1e-6)]
            cause = f"is collinear with {others}" if others else "is the same at every observation"
            raise ValueError(
                f"the covariate {names[at]!r} {cause}, so its coefficient cannot be estimated; "
                "leave it out"
            )

    @property
    def to_units(self) -> np.ndarray:
        """The matrix from the coefficients of `X` to those of the covariates as given."""
        matrix = np.eye(len(self.names)) / self.scale
        if self.constant:
            matrix[0] -= self.centre / self.scale
        return matrix


def _is_named(table: Any) -> bool:
    if getattr(getattr(table, "dtype", None), "names", None):
        return True
    return hasattr(table, "keys") and getattr(table, "name", "") is not None


def _columns(table: Any) -> dict[Any, Any]:
    if isinstance(table, Mapping):
        return dict(table)
    if hasattr(table, "columns"):
        if not table.columns.is_unique:
            raise ValueError(f"covariates repeats a column name: {list(table.columns)}")
        return {name: table[name] for name in table.columns}
    if is_pandas(table):
        return {"x0" if table.name is None else table.name: table}
    array = plain_array(table, "covariates")
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim > 2:
        raise ValueError(f"covariates has shape {array.shape}; give a row for each point")
    columns = array.T if array.ndim == 2 else [array]
    return {f"x{index}": column for index, column in enumerate(columns)}


def _labels(values: np.ndarray) -> list:
    """Categories as numbers or text, so that a file can hold an interval, a period or a date."""
    plain = (values.astype("datetime64[us]") if values.dtype.kind == "M" else values).tolist()
    return [own if isinstance(own, str | Real | Decimal | None) else str(own) for own in plain]


def _missing(values: np.ndarray) -> np.ndarray:
    if values.dtype != object:
        return values != values
    import pandas as pd

    return pd.isna(values)


def _levels(column: Any, name: Any) -> list | None:
    """A column's categories in order, if it holds text or is categorical."""
    values = np.atleast_1d(plain_array(column, f"covariates[{name!r}]"))
    ordered = getattr(getattr(column, "dtype", None), "categories", None)
    if ordered is None and values.dtype.kind in "mM":
        raise ValueError(f"covariates[{name!r}] holds times; give numbers, such as elapsed days")
    if ordered is None and values.dtype != object:
        return None
    seen = set(_labels(values[~_missing(values)]))
    numbers = [label for label in seen if isinstance(label, Real | Decimal)]
    if ordered is None and len(numbers) == len(seen):
        return None
    if ordered is None and numbers:
        text = min(map(str, seen.difference(numbers)))
        raise ValueError(
            f"covariates[{name!r}] mixes numbers with text such as {text!r}; correct those cells, "
            "or make the column categorical"
        )
    if len(seen) < 2:
        raise ValueError(f"the covariate {name!r} is the same at every observation; leave it out")
    return (
        sorted(seen, key=str)
        if ordered is None
        else [at for at in _labels(np.asarray(ordered)) if at in seen]
    )
