"""Choosing the features of a training table. What kind of column each is, the estimators decide."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.spelling import element_names, quoted
from nearvote._base.types import Mask
from nearvote._space.cells import Cells, Numbers, Vectors, as_coded
from nearvote._space.columns import CategoryColumn, Column
from nearvote._space.inference import infer_columns
from nearvote._space.table import Table, as_floats, table_of
from nearvote.cli import roles
from nearvote.cli.limits import MAX_CATEGORIES
from nearvote.cli.messages import tell
from nearvote.cli.models import check_latitudes
from nearvote.cli.tables.cells import CellReader, only
from nearvote.cli.tables.table import Block

_NEEDS_LEARNING = " (a fixed metric takes no missing cell, but --metric learned does)"
#: Where so large a share of a column's lists have one length, the rest are bad cells.
_NEARLY_ALL = 0.9


class Features:
    """The columns that a model is fitted on. Those that are left out are named in messages.

    Under a fixed metric that is also dates, free text and mostly empty columns, and a missing cell
    is bad.
    """

    def __init__(
        self, reader: CellReader, block: Block, places: list[int], options: Namespace
    ) -> None:
        self._reader, self._block, self._options = reader, block, options
        self._is_fixed = options.metric not in ("auto", "learned")
        self._takes_missing = not self._is_fixed or options.metric == "nan_euclidean"
        find, self._header = reader.table.find, reader.table.header
        self._kinds = dict.fromkeys(find(options.numeric), "number")
        self._kinds |= dict.fromkeys(find(options.text), "category")
        self._insisted = {*self._kinds, *find(options.features)}
        self._time = find([options.time])[0] if options.time else None
        #: By place, a column's cells, or the matrix of its vectors.
        self._found: dict[int, Cells | NDArray[Any]] = {}
        for place in places:
            self._take(place)
        plain = {p: cells for p, cells in self._found.items() if isinstance(cells, Cells)}
        named = {i: self._kinds[place] for i, place in enumerate(plain) if place in self._kinds}
        columns = dict(
            zip(plain, infer_columns(self._table([*plain.values()]), None, named), strict=True)
        )
        for place, cells in list(self._found.items()):
            if isinstance(cells, Cells):
                self._check(place, columns[place], cells)
            else:
                self._require(place, cells)
        if all(self._kinds.get(place) == "ignored" for place in self._found):
            raise ValueError(f"{reader.table.name} has no column to use as a feature.")

    @property
    def column_kinds(self) -> dict[str, str] | None:
        kinds = {self._header[p]: kind for p, kind in self._kinds.items() if p in self._found}
        return kinds or None

    def table(self, rows: Mask) -> Table:
        columns: list[Any] = []
        names = []
        for place, cells in self._found.items():
            if isinstance(cells, Cells):
                columns.append(cells if rows.all() else only(cells, rows))
                names.append(self._header[place])
                continue
            matrix = cells if rows.all() else cells[rows]
            columns += list(matrix.T)
            names += element_names(self._header[place], matrix.shape[1])
            if len(self._found) == 1:
                return Table(matrix.shape, as_floats(matrix), names=names)
        return self._table(columns, names)

    def _table(self, columns: list[Any], names: list[str] | None = None) -> Table:
        has_types = self._reader.table.separator is None
        return replace(
            table_of(columns, names), has_types=has_types, notation=self._reader.notation
        )

    def _take(self, place: int) -> None:
        name, kind = self._header[place], self._kinds.get(place)
        if not name:
            return self._leave_out(place, "it has no name")
        try:
            cells = self._reader.cells(self._block, place, kind, None if kind == "category" else ())
        except TypeError:
            what = self._reader.table.type_of(place)
            return self._leave_out(place, f"it holds {what}, which is neither numbers nor text")
        if isinstance(cells, Vectors):
            counts = np.bincount(cells.lengths[cells.lengths > 0], minlength=1)
            if counts.max() <= _NEARLY_ALL * counts.sum():
                return self._leave_out(place, "its lists differ in length")
            self._found[place] = self._reader.vectors(self._block, place, int(counts.argmax()))
        elif place not in {*self._insisted, self._time} and roles.is_id(
            self._reader, self._block, place
        ):
            flag = "--numeric" if isinstance(cells, Numbers) else "--text"
            self._leave_out(place, "it is an ID", flag)
        else:
            self._found[place] = cells
        return None

    def _check(self, place: int, column: Column, cells: Cells) -> None:
        """Leaves the column out, or else flags its bad cells."""
        block, name, is_insisted = self._block, self._header[place], place in self._insisted
        is_unfit = column.kind == "ignored" or (self._is_fixed and column.kind in ("date", "text"))
        is_empty = is_unfit and not as_coded(cells).counted()
        if is_unfit and (is_empty or not is_insisted):
            what = "dates" if column.kind == "date" else "free text"
            reason = f"it holds {what}, which only a learned metric takes"
            reason = column.remark if column.kind == "ignored" else reason
            return self._leave_out(place, reason, None if is_empty else "--text", stays=True)
        # Under a fixed metric, a category such as NA serves better than a bad row would.
        if is_unfit or (self._is_fixed and column.kind == "category"):
            self._kinds[place] = "category"
            cells = self._found[place] = self._reader.cells(block, place, "category", None)
            (column,) = infer_columns(self._table([cells], [name]), None, {0: "category"})
        if column.kind == "text":
            return None
        advice = (
            f" (if the column holds categories, add --text {quoted(name)}; if that stands for no "
            "value, name it with --missing)"
        )
        fault_count = len(block.faults)
        values = self._reader.read(block, place, column, cells, advice * (column.kind == "number"))
        if not is_insisted and (why := self._why_unused(place, column, values)):
            del block.faults[fault_count:]
            flag = "--numeric" if column.kind == "number" else "--text"
            return self._leave_out(place, why, flag, stays=column.kind == "category")
        if isinstance(column, CategoryColumn):
            self._check_categories(place, column)
        return self._require(place, values)

    def _why_unused(self, place: int, column: Column, values: NDArray[Any]) -> str | None:
        name, missing = self._header[place], np.count_nonzero(np.isnan(values))
        if not self._takes_missing and 2 * missing > len(values):
            return "most of its cells are empty"
        if isinstance(column, CategoryColumn):
            is_constant = len(column.categories) == 1 < len(values) and not missing
            return "it is the same in every row" if is_constant else None
        if column.kind != "number" or place == self._time:
            return None
        if (counts_rows := roles.counts_rows(name, values)) is None:
            raise ValueError(
                f"{self._reader.where(place)}: its whole numbers all differ and are in order, so "
                f"it may be an ID. Leave the column out with --drop {quoted(name)}, or use it as "
                f"it is with --numeric {quoted(name)}."
            )
        return "it looks like a row number or an ID" if counts_rows else None

    def _check_categories(self, place: int, column: CategoryColumn) -> None:
        name, count = quoted(self._header[place]), len(column.categories)
        if self._is_fixed and count > MAX_CATEGORIES:
            raise ValueError(
                f"column {name} has {count:,} categories; the limit is {MAX_CATEGORIES:,} under a "
                f"fixed metric. Use --metric learned, or --drop {name}."
            )
        if alike := column.look_alikes():
            pair = " and ".join(map(quoted, alike[0][:2]))
            tell(f"{self._reader.where(place)}: {pair} look alike, but are different categories.")

    def _require(self, place: int, values: NDArray[Any]) -> None:
        if not self._takes_missing:
            self._reader.require(self._block, place, values, _NEEDS_LEARNING)
        if self._options.metric == "haversine" and place == next(iter(self._found)):
            factor = np.pi / 180 if self._options.scale == "degrees" else 1
            check_latitudes(self._block, place, values, factor)

    def _leave_out(
        self, place: int, reason: str, flag: str | None = None, stays: bool = False
    ) -> None:
        """A column that ``stays`` in a learned model is an ignored one, as in the estimators'."""
        name = quoted(self._header[place]) if self._header[place] else place + 1
        advice = f" To use it, add {flag} {name}." if flag else ""
        tell(f"column {name} is not used: {reason}.{advice}")
        self._kinds[place] = "ignored"
        if self._is_fixed or not stays:
            self._found.pop(place, None)
