"""What a model knows of each of its input columns, and the step from a table to its cells.

The cells are a matrix with one column per input column. A missing cell is NaN, a date is in seconds
since 1970, and a category is its place among the known ones, or -1 if it is none of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.types import Floats, Indices, Rows
from nearvote._space.frames import Categories, Cells, Numbers
from nearvote._space.table import Table
from nearvote._space.text import dates_in, numbers_in, reading_of

# With so short a factor, scaling is exact for whole numbers: equal distances stay equal.
_FACTOR_BITS = 24
_EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True)
class NumberColumn:
    """A column of numbers. Under a fixed metric it is the feature (value - center) * factor."""

    name: str
    center: float = 0.0
    factor: float = 1.0

    @property
    def is_scaled(self) -> bool:
        return (self.center, self.factor) != (0, 1)


@dataclass(frozen=True)
class DateColumn:
    """A column of dates or times, which only a learned metric takes."""

    name: str


@dataclass(frozen=True)
class TextColumn:
    """A column of categories. Under a fixed metric each is a feature: 1 for the row's own, or 0."""

    name: str
    categories: tuple[str, ...]
    #: A learned metric takes the place of an ordered category as a number.
    is_ordered: bool = False

    @cached_property
    def places(self) -> dict[str, int]:
        return {category: place for place, category in enumerate(self.categories)}


Column = NumberColumn | DateColumn | TextColumn


def kind_of(column: Column) -> str:
    """How a learned metric takes the column: as a "number", a "date" or a "category"."""
    if isinstance(column, TextColumn) and not column.is_ordered:
        return "category"
    return "date" if isinstance(column, DateColumn) else "number"


def describe_columns(table: Table, rows: Indices | None) -> tuple[Column, ...]:
    """The columns of a training table, with the categories that occur in these rows."""
    columns = []
    for place in range(table.shape[1]):
        name = str(table.names[place] if table.names else place)
        try:
            columns.append(_described(name, table.column(place), rows))
        except ValueError as error:
            raise ValueError(
                f"Column {table.title(place)} of X is of mixed kinds: {error}."
            ) from None
    return tuple(columns)


def _described(name: str, cells: Cells, rows: Indices | None) -> Column:
    if isinstance(cells, Numbers):
        if np.isnan(cells.values[:1]).all() and np.isnan(cells.values).all():
            return TextColumn(name, ())  # nothing shows its kind, and this one takes any cell
        return DateColumn(name) if cells.unit == "date" else NumberColumn(name)
    if cells.is_ordered:
        return TextColumn(name, tuple(map(category_text, cells.values)), True)
    codes = cells.codes if rows is None else cells.codes[rows]
    seen = [
        cells.values[code] for code in np.flatnonzero(np.bincount(codes.astype(np.intp) + 1)[1:])
    ]
    if (reading := reading_of(cells, seen, len(codes))) != "category":
        return DateColumn(name) if reading == "date" else NumberColumn(name)
    return TextColumn(name, tuple(sorted({*map(category_text, seen)})))


def category_text(value: Any) -> str:
    """A whole number has one text, since a missing cell turns a column of them to floats."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Real | np.bool_) and float(value).is_integer():
        return str(int(value))  # type: ignore[arg-type]
    return str(value)


def cells_of(table: Table, columns: Sequence[Column] | None) -> Rows:
    """``columns`` is None where the model takes a number in every one."""
    wants_numbers = columns is None or all(isinstance(each, NumberColumn) for each in columns)
    if table.matrix is not None and wants_numbers:
        return table.matrix
    values = []
    for place in range(table.shape[1]):
        cells, column = table.column(place), columns[place] if columns else None
        try:
            if isinstance(column, TextColumn):
                values.append(_places(cells, column))
            else:
                values.append(
                    as_dates(cells) if isinstance(column, DateColumn) else _numbers(cells)
                )
        except (TypeError, ValueError) as error:
            wanted = "dates" if isinstance(column, DateColumn) else "numbers"
            raise ValueError(
                f"Column {table.title(place)} of X must hold {wanted}: {error}."
            ) from None
    return _side_by_side(values, table.shape)


def _side_by_side(values: list[NDArray[Any]], shape: tuple[int, ...]) -> Rows:
    """In pieces that fit the cache, since writing a long column touches a line for each cell."""
    is_narrow = all(np.can_cast(column.dtype, np.float32) for column in values)
    cells = np.empty(shape, np.float32 if is_narrow else float)
    step = max(2**16 // max(shape[1], 1), 4096)
    for start in range(0, shape[0], step):
        piece = cells[start : start + step]
        for place, column in enumerate(values):
            piece[:, place] = column[start : start + step]
    return cells


def _numbers(cells: Cells) -> NDArray[Any]:
    if isinstance(cells, Categories):
        return np.r_[numbers_in(cells.values), np.nan][cells.codes]
    if cells.unit == "date" and not np.isnan(cells.values).all():
        raise ValueError("it holds dates")
    return cells.values


def as_dates(cells: Cells) -> NDArray[Any]:
    """Seconds since 1970, from dates or from their ISO 8601 text."""
    if isinstance(cells, Categories):
        return np.r_[dates_in(cells.values), np.nan][cells.codes]
    if cells.unit != "date" and not np.isnan(cells.values).all():
        raise ValueError("it holds numbers")
    return cells.values


def as_categories(cells: Cells) -> Categories:
    if isinstance(cells, Categories):
        return cells
    if cells.spelled:
        return cells.spelled
    values, codes = np.unique(cells.values, return_inverse=True)
    return Categories(np.where(np.isnan(cells.values), -1, codes), values.tolist())


def _places(cells: Cells, column: TextColumn) -> NDArray[Any]:
    given, unseen = as_categories(cells), np.nan if column.is_ordered else -1
    places = [column.places.get(category_text(value), unseen) for value in given.values]
    kind = np.float32 if len(column.categories) <= _EXACT_IN_FLOAT32 else float
    return np.array([*places, np.nan], kind)[given.codes]


def encoded_width(columns: Sequence[Column]) -> int:
    return sum(len(each.categories) if isinstance(each, TextColumn) else 1 for each in columns)


def encode(columns: Sequence[Column], cells: Rows) -> Rows:
    """The features that a fixed metric sees: scaled numbers, and 0 or 1 for each category."""
    if all(isinstance(column, NumberColumn) and not column.is_scaled for column in columns):
        return cells
    rows = np.empty((len(cells), encoded_width(columns)))
    start = 0
    for column, values in zip(columns, cells.T, strict=True):
        if isinstance(column, TextColumn):
            count = len(column.categories)
            rows[:, start : start + count] = values[:, None] == np.arange(count)
            start += count
        elif isinstance(column, NumberColumn):
            rows[:, start] = (values.astype(float) - column.center) * column.factor
            start += 1
    return rows


def scaled(columns: Sequence[Column], cells: Rows, scaling: str) -> tuple[Column, ...]:
    """The columns with their numbers in "standard" units, from "degrees" to radians, or "none"."""
    if scaling == "degrees":
        return tuple(NumberColumn(column.name, factor=math.pi / 180) for column in columns)
    return tuple(map(_standardised, columns, cells.T) if scaling == "standard" else columns)


def _standardised(column: Column, values: Floats) -> Column:
    """One-hot features stay 0 and 1, so two categories are as far apart as two typical numbers."""
    if not isinstance(column, NumberColumn):
        return column
    ordered = np.sort(values).astype(float)  # sums then round alike in every order of the rows
    center = float(ordered[len(ordered) // 2])
    spread = float(np.std(ordered - center))
    if spread == 0:
        return column
    mantissa, exponent = math.frexp(1 / spread)
    factor = math.ldexp(round(mantissa * 2**_FACTOR_BITS), exponent - _FACTOR_BITS)
    return replace(column, center=center, factor=factor)
