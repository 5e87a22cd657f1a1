"""A training table as cells, and the spaces that it can have without learning."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from nearvote._base.types import Floats, Indices, Rows
from nearvote._learning.texts import numbers_of
from nearvote._space.cells import Coded, as_coded
from nearvote._space.columns import CategoryColumn, Column, IgnoredColumn, NumberColumn, cells_of
from nearvote._space.geometry import Geometry, Metric, make_geometry
from nearvote._space.inference import infer_columns, named_kinds
from nearvote._space.space import (
    USE_LEARNED,
    Space,
    features_of,
    require_true_zeros,
    require_valid_cells,
)
from nearvote._space.table import Table

#: A space, and the training rows that have any weight, as its geometry takes them.
Candidate = tuple[Space, Rows]
#: With so short a factor, scaling is exact for whole numbers: equal distances stay equal.
_FACTOR_BITS = 24
#: A column's middle is rounded to about this part of its spread, so that it is no row's own cell.
_MIDDLE_PARTS = 256


def is_all_numbers(table: Table, column_kinds: Mapping[Any, str] | None) -> bool:
    """Whether a fixed metric takes every column. A missing cell must not change the metric."""
    try:
        number_columns(table, column_kinds)
    except ValueError:
        return False
    return True


def numeric_rows(table: Table) -> Rows:
    return cells_of(table, number_columns(table))


def number_columns(
    table: Table, column_kinds: Mapping[Any, str] | None = None
) -> tuple[Column, ...] | None:
    """The columns as a fixed metric takes them. It refuses any but numbers."""
    if table.matrix is not None and not column_kinds:
        return None
    columns, named = [*infer_columns(table, None, column_kinds)], named_kinds(table, column_kinds)
    for place, column in enumerate(columns):
        if column.kind == "number" or named[place] == "ignored":
            continue
        cells = table.column(place)
        values = [*as_coded(cells).counted()]
        is_declared = isinstance(cells, Coded) and cells.is_declared
        if named[place] or (values and not (is_declared and isinstance(values[0], Real))):
            what = "dates" if column.kind == "date" else "text or categories"
            raise ValueError(
                f"Column {table.title(place)} of X holds {what}, which a fixed metric could not "
                f"convert to numbers. {USE_LEARNED}"
            )
        columns[place] = NumberColumn(column.name)
    return tuple(columns)


@dataclass(frozen=True, eq=False)
class TrainingCells:
    """Training cells are a table that has been read, and the columns that were found in it."""

    table: Table
    #: The rows that have any weight, or None for all.
    numbers: Indices | None
    takes_missing: bool
    #: Its geometry is yet to be chosen.
    space: Space
    all_cells: Rows
    #: Those of the rows that have any weight.
    cells: Rows

    @classmethod
    def of(
        cls,
        table: Table,
        numbers: Indices | None,
        column_kinds: Mapping[Any, str] | None,
        *,
        learns: bool,
        takes_missing: bool,
        encodes: bool,
    ) -> "TrainingCells":
        """A fixed metric takes categories only if it ``encodes`` them, as a feature for each."""
        if table.is_sparse and column_kinds:
            raise ValueError("column_kinds is for dense tables, and X is sparse.")
        # As in scikit-learn, columns count as named only if every name is text.
        is_named = bool(table.names) and all(isinstance(name, str) for name in table.names or ())
        columns: tuple[Column, ...] | None = None
        if not (learns or encodes):
            columns = number_columns(table, column_kinds)
        elif encodes or column_kinds or table.matrix is None or np.isnan(table.matrix[0]).any():
            columns = infer_columns(table, numbers, column_kinds)
        if table.names and not is_named:  # they are kept so that their order can be checked
            columns = columns or tuple(NumberColumn(str(name)) for name in table.names)
        elif not encodes and all(each == NumberColumn(each.name) for each in columns or ()):
            columns = None
        everything = cells_of(table, columns)
        cells = everything if numbers is None else everything[numbers]
        if learns or columns or numbers is not None:
            require_valid_cells(everything, table, takes_missing)
        gaps = _usual_gaps(columns, numbers_of(cells)) if takes_missing else None
        names = tuple(table.names or ()) if is_named else None
        space = Space(table.shape[1], Geometry(), names, columns, usual_gaps=gaps)
        return cls(table, numbers, takes_missing, space, everything, cells)

    @property
    def kinds(self) -> tuple[str, ...]:
        """How a learned metric takes each column."""
        return learned_kinds(self.space.columns or ()) or ("number",) * self.space.width

    def name_bad_cell(self) -> None:
        require_valid_cells(self.all_cells, self.table, self.takes_missing)

    def learned(self, geometry: Geometry) -> Space:
        return replace(self.space, geometry=geometry, kinds=self.kinds)

    def plain(self, sample: Indices) -> Candidate | None:
        """The rival of a learned metric, which measures the numbers alone.

        The ``sample`` of rows gives each column's middle, which stands in for a missing cell.
        """
        columns, cells = self.space.columns, numbers_of(self.cells)
        if columns and all(each.kind != "number" for each in columns):
            return None
        reason = "the plain distance between the numbers did as well"
        columns = columns and tuple(
            each if each.kind in ("number", "ignored") else IgnoredColumn(each.name, reason)
            for each in columns
        )
        fills = _middles(cells[sample])
        is_blank = np.isnan(fills)
        fills[is_blank] = np.nan_to_num(_middles(cells[:, is_blank]))
        fills[[place for place, each in enumerate(columns or ()) if each.kind != "number"]] = 0
        space = replace(self.space, columns=columns, fills=fills)
        rows = space.encode(cells)
        return replace(space, geometry=make_geometry(Metric(), rows)), rows

    def fixed(self, metric: Metric, scalings: Sequence[str] | None) -> dict[str, Candidate]:
        """The table under a fixed metric, by the name of each scaling that makes a difference."""
        columns = self.space.columns
        by_scaling = {"none": columns}
        if columns and scalings:
            by_scaling = {each: _scaled(columns, self.cells, each) for each in scalings}
            if all(own == columns for own in by_scaling.values()):
                by_scaling = {"none": columns}
        candidates = {}
        for title, own in by_scaling.items():
            rows = features_of(own, self.cells) if own else self.cells
            geometry = make_geometry(metric, rows, self.numbers, self.table.shape[0])
            require_true_zeros(self.table, geometry)
            candidates[title] = replace(self.space, geometry=geometry, columns=own), rows
        return candidates


def learned_kinds(columns: Sequence[Column]) -> tuple[str, ...]:
    is_ordered = (isinstance(each, CategoryColumn) and each.is_ordered for each in columns)
    return tuple("number" if o else each.kind for each, o in zip(columns, is_ordered, strict=True))


def _usual_gaps(columns: Sequence[Column] | None, cells: Rows) -> Floats:
    """By Good and Turing, a new row's category is unseen as often as a training row's is unique."""
    gaps = np.zeros((2, cells.shape[1]))
    if isinstance(cells, np.ndarray) and np.isnan(cells.max()):
        gaps[0] = np.isnan(cells).mean(axis=0)
    for place, kind in enumerate(learned_kinds(columns or ())):
        if kind == "category":
            counts = np.bincount(cells[cells[:, place] >= 0, place].astype(np.intp))
            gaps[1, place] = np.count_nonzero(counts == 1) / len(cells)
    return gaps


def _middles(cells: Rows) -> Floats:
    """Each column's median, rounded to a power of two. NaN for a column without a number."""
    ordered = np.sort(cells, axis=0).astype(float)  # NaN comes last
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0) - 1, 0)
    low, middle, high = (ordered[last * part // 4, np.arange(len(last))] for part in (1, 2, 3))
    whole_range = ordered[last, np.arange(len(last))] - ordered[0]
    spread = np.where(high > low, high - low, np.where(whole_range > 0, whole_range, abs(middle)))
    step = np.ldexp(1.0, np.frexp(np.maximum(spread, 1e-300) / _MIDDLE_PARTS)[1])
    return np.round(middle / step) * step


def _scaled(columns: Sequence[Column], cells: Rows, scaling: str) -> tuple[Column, ...]:
    """The columns with their numbers in "standard" units, from "degrees" to radians, or "none"."""

    def scaled(column: Column, values: Floats) -> Column:
        if not isinstance(column, NumberColumn) or scaling == "none":
            return column
        if scaling == "degrees":
            return replace(column, factor=math.pi / 180)
        ordered = np.sort(values).astype(float)  # sums then round alike in every order of the rows
        if (spread := float(np.std(ordered - ordered[len(ordered) // 2]))) == 0:
            return column
        center = float(_middles(ordered[:, None])[0])
        mantissa, exponent = math.frexp(1 / spread)
        factor = math.ldexp(round(mantissa * 2**_FACTOR_BITS), exponent - _FACTOR_BITS)
        return replace(column, center=center, factor=factor)

    return tuple(map(scaled, columns, cells.T))
