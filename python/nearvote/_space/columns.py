"""The kinds of column that a model knows. Each reads its own cells, in training and later.

A cell becomes a number: NaN if it is missing, seconds since 1970 for a date, and for a category its
place among the known ones, or -1 if it is none of them.
"""

import datetime
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from nearvote._base import notation
from nearvote._base.missing import is_missing, is_null
from nearvote._base.notation import CLOCK, CURRENCY, FLAG, DoubtError, Notation
from nearvote._base.spelling import EXACT_IN_FLOAT, Vocabulary, quoted, text_of
from nearvote._base.types import Mask, Rows
from nearvote._learning.texts import TextRows, Texts
from nearvote._space.cells import Cells, Dates, Numbers, Strings, as_coded, seconds_of
from nearvote._space.table import Table

DURATION_TYPES = (datetime.timedelta, np.timedelta64, datetime.time)
NUMBER_TYPES = (Real, Decimal, np.bool_, *DURATION_TYPES)
_EXACT_IN_FLOAT32 = 2**24
_REMEDIES = {
    "decimal_mark": ". Convert the column to numbers first",
    "date_order": ". Convert the column to dates first",
}


class BadCellsError(ValueError):
    """Some cells are not of their column's kind. The message is about the first."""

    def __init__(self, rows: Mask, describe: Callable[[int], str], values: NDArray[Any]) -> None:
        """``describe`` takes a row. ``values`` are those of all the rows, with NaN for these."""
        self.rows, self.describe, self.values = rows, describe, values
        self.first = int(rows.argmax())
        #: Set if a cell is open to doubt. Then ``rows`` are the doubtful ones alone.
        self.doubt: DoubtError | None = None
        super().__init__(describe(self.first))


@dataclass(frozen=True)
class Column:
    """A column is what a model knows of one of its inputs."""

    kind: ClassVar[str]
    name: str

    @property
    def remark(self) -> str:
        """What a user should know of how it is read. It holds no cell."""
        return ""

    def cell(self, value: Any) -> float:
        """Raises a ValueError that completes a sentence about the value."""
        raise NotImplementedError

    def settled(self, cells: Cells, given: Notation) -> "Column":
        """The column under the ``given`` notation, or else its own, or else that of the cells."""
        return self

    def encode(self, cells: Cells) -> NDArray[Any]:
        coded, errors = as_coded(cells), {}
        try:
            return self._numbers_for(coded.values, coded.is_declared).take(coded.codes)
        except ValueError:
            found = np.full(len(coded.values) + 1, np.nan)
        for code, value in enumerate(coded.values):
            try:
                found[code] = self.cell(value)
            except ValueError as error:
                errors[code] = error
        doubts = [code for code, error in errors.items() if isinstance(error, DoubtError)]

        def describe(row: int) -> str:
            code = coded.codes[row]
            return f"{quoted(text_of(coded.values[code]))} {errors[code]}"

        for codes in (doubts, list(errors)):
            if (rows := np.isin(coded.codes, codes)).any():
                bad = BadCellsError(rows, describe, found.take(coded.codes))
                first = errors[coded.codes[bad.first]]
                bad.doubt = first if isinstance(first, DoubtError) else None
                raise bad
        return found.take(coded.codes)

    def _numbers_for(self, values: list[Any], are_declared: bool) -> NDArray[Any]:
        """The last number is for the code -1."""
        return np.array([*map(self.cell, values), math.nan], float)


@dataclass(frozen=True)
class NumberColumn(Column):
    """A column of numbers. Under a fixed metric it is the feature (value - center) * factor."""

    kind = "number"
    center: float = 0.0
    factor: float = 1.0
    #: What the training cells had beside their digits, such as "$" or "kg". None if not text.
    unit: str | None = None
    decimal_mark: str | None = None

    @property
    def is_scaled(self) -> bool:
        return (self.center, self.factor) != (0, 1)

    @property
    def remark(self) -> str:
        notes = [self.unit and f"in {self.unit}", self.decimal_mark == "," and "a decimal comma"]
        return "; ".join(note for note in notes if note)

    def cell(self, value: Any) -> float:
        if type(value) is float or (type(value) is int and -1e300 < value < 1e300):
            return value if self.unit != "%" else self._share(value)
        if is_missing(value):
            return math.nan
        if isinstance(value, DURATION_TYPES):
            return seconds_of(value)
        if isinstance(value, NUMBER_TYPES):
            number: Any = Decimal(value) if isinstance(value, int) else value  # it cannot overflow
            return self.cell(float(number))
        text = text_of(value)
        if not (found := notation.number_in(text, self.decimal_mark)):
            under = f" where the decimal mark is {self.decimal_mark!r}"
            raise ValueError("is not a number" + under * notation.is_number(text))
        number, unit = found
        if not unit:
            return self.cell(number)
        is_symbol = unit == "%" or CURRENCY.fullmatch(unit)
        is_open = not self.unit if is_symbol else unit in (CLOCK, FLAG) and self.unit is None
        if unit != self.unit and not is_open:
            raise ValueError("is not a number" + f" in {self.unit}" * bool(self.unit))
        return number

    def _share(self, number: float) -> float:
        if abs(number) > 1:
            raise DoubtError("lacks the % of the training cells, and is too large for a share")
        return number

    def settled(self, cells: Cells, given: Notation) -> "NumberColumn":
        if isinstance(cells, Numbers) and given.decimal_mark != ",":
            return self  # plain numbers do not show what a comma would mean
        mark = given.decimal_mark or self.decimal_mark
        if not mark and any("," in text or text.count(".") > 1 for text in texts_in(cells)):
            mark = notation.decimal_mark_shown(texts_in(cells))
        return self if mark == self.decimal_mark else replace(self, decimal_mark=mark)

    def encode(self, cells: Cells) -> NDArray[Any]:
        if isinstance(cells, Numbers) and not (self.unit == "%" and (abs(cells.values) > 1).any()):
            return cells.values
        return super().encode(cells)


@dataclass(frozen=True)
class DateColumn(Column):
    """A column of dates, with their times or without."""

    kind = "date"
    date_order: str | None = None
    #: None where that is not known, and both are taken.
    has_zone: bool | None = None
    #: The first and last year that two digits may stand for.
    years: tuple[int, int] | None = None

    @property
    def remark(self) -> str:
        order = {"dmy": "the day first", "mdy": "the month first"}.get(self.date_order or "")
        return "; ".join(note for note in [order, self.has_zone and "with a time zone"] if note)

    def date(self, value: Any) -> Any:
        """The date that a cell holds, or None."""
        if isinstance(value, datetime.date | np.datetime64):
            return value
        if hasattr(value, "to_timestamp"):  # one of pandas' periods
            return value.to_timestamp()
        return notation.date_in(text_of(value), self.date_order, self.years)

    def cell(self, value: Any) -> float:
        if is_missing(value):
            return math.nan
        if (date := self.date(value)) is None:
            under = f" with {self.remark.partition(';')[0]}" if self.date_order else ""
            raise ValueError("is not a date" + under * notation.has_date_form(text_of(value)))
        if self.has_zone == (getattr(date, "tzinfo", None) is None):
            own, others = ("no", "one") if self.has_zone else ("a", "none")
            raise DoubtError(f"has {own} time zone, but the training dates have {others}")
        return seconds_of(date)

    def settled(self, cells: Cells, given: Notation) -> "DateColumn":
        order = given.date_order or self.date_order or notation.date_order_shown(texts_in(cells))
        return self if order == self.date_order else replace(self, date_order=order)

    def encode(self, cells: Cells) -> NDArray[Any]:
        if isinstance(cells, Dates) and self.has_zone in (None, cells.has_zone):
            return cells.values
        return super().encode(cells)


@dataclass(frozen=True)
class CategoryColumn(Column):
    """A column of categories. Under a fixed metric each is a feature: 1 for the row's own, or 0."""

    kind = "category"
    #: None holds the place of one whose last row was removed.
    categories: tuple[str | None, ...] = ()
    #: A learned metric takes the place of an ordered category as a number.
    is_ordered: bool = False

    @property
    def known(self) -> list[str]:
        return [category for category in self.categories if category is not None]

    @property
    def remark(self) -> str:
        is_alike = bool(self.look_alikes())
        notes = [self.is_ordered and "ordered", is_alike and "some differ only in their spelling"]
        return "; ".join(note for note in notes if note)

    def look_alikes(self) -> list[list[str]]:
        return self._vocabulary.look_alikes()

    def cell(self, value: Any) -> float:
        text = str(value) if type(value) is int else value
        if type(text) is str and (place := self._places.get(text)) is not None:
            return place
        if is_null(value):
            return math.nan
        if (found := self._vocabulary.place(value)) >= 0:
            return self._places[self._vocabulary.texts[found]]
        if isinstance(value, float) and abs(value) > EXACT_IN_FLOAT:
            raise DoubtError("is a float that has lost its last digits. Keep such codes as text")
        return math.nan if self.is_ordered or is_missing(text_of(value)) else -1

    def _numbers_for(self, values: list[Any], are_declared: bool) -> NDArray[Any]:
        last, found = self._last_matched[0]
        if values is not last:
            # Most values are spelled as they were in training, and need no call of their own.
            found = np.array([*map(self._places.get, values), None], float)
            for code in np.flatnonzero(np.isnan(found[:-1])).tolist():
                found[code] = self.cell(values[code])
            found = found.astype(np.float32) if len(self.categories) <= _EXACT_IN_FLOAT32 else found
            if are_declared:
                self._last_matched[0] = values, found
        return found

    @cached_property
    def _last_matched(self) -> list[tuple[Any, Any]]:
        """A frame's categories and their places. The batches of one frame share those."""
        return [(None, None)]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {text: place for place, text in enumerate(self.categories) if text is not None}

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.known)


@dataclass(frozen=True)
class TextColumn(Column):
    """A column of free text, from whose words a metric learns."""

    kind = "text"

    def texts(self, cells: Cells) -> Texts:
        if isinstance(cells, Strings):
            return Texts(*cells.source.texts())
        coded = as_coded(cells)
        texts = [v if type(v) is str else "" if is_null(v) else text_of(v) for v in coded.values]
        distinct = [text.encode(errors="replace") for text in (*texts, "")]
        each = [distinct[code] for code in coded.codes.tolist()]
        starts = np.cumsum([0, *map(len, each)], dtype=np.int64)
        return Texts(np.frombuffer(b"".join(each), np.uint8), starts)


@dataclass(frozen=True)
class IgnoredColumn(Column):
    """A column that is not read. Its every cell is 0."""

    kind = "ignored"
    reason: str = ""

    @property
    def remark(self) -> str:
        return self.reason

    def cell(self, value: Any) -> float:
        return 0.0


COLUMN_TYPES = {
    each.kind: each
    for each in (NumberColumn, DateColumn, CategoryColumn, TextColumn, IgnoredColumn)
}


def texts_in(cells: Cells) -> list[str]:
    """The different texts of a column, trimmed."""
    values = () if isinstance(cells, Numbers | Dates) else as_coded(cells).values
    return [value.strip() for value in values if isinstance(value, str)]


def cells_of(table: Table, columns: Sequence[Column] | None, by_rows: bool = True) -> Rows:
    """The matrix that these columns make of a table's cells. None takes a number in every one.

    It is in C order if it must be ``by_rows``, and otherwise in whatever order is quickest.
    """
    matrix = table.matrix
    if matrix is not None and (table.is_read or all(map(_takes_floats, columns or ()))):
        return np.ascontiguousarray(matrix) if by_rows and type(matrix) is np.ndarray else matrix
    values: list[NDArray[Any] | Texts] = []
    for place, column in enumerate(columns or [NumberColumn("")] * table.shape[1]):
        if isinstance(column, IgnoredColumn):
            values.append(np.zeros(table.shape[0], bool))
            continue
        cells = table.column(place)
        try:
            if isinstance(column, TextColumn):
                values.append(column.texts(cells))
            else:
                values.append(column.settled(cells, table.notation).encode(cells))
        except ValueError as error:
            raise _refusal(table.title(place), column, error) from None
    return side_by_side(values, table.shape, by_rows)


def _takes_floats(column: Column) -> bool:
    return type(column) is NumberColumn and column.unit != "%"


def _refusal(title: str, column: Column, error: ValueError) -> ValueError:
    wanted = {"category": "categories", "text": "text"}.get(column.kind, f"{column.kind}s")
    if not isinstance(error, BadCellsError):
        return ValueError(f"Column {title} of X must hold {wanted}, but {error}.")
    advice = ". Correct it, or name the column's kind to fit in column_kinds"
    if error.doubt:
        advice = _REMEDIES.get(error.doubt.field or "", "")
    return ValueError(
        f"Column {title} of X must hold {wanted}, but at row {error.first}, {error}{advice}."
    )


def side_by_side(columns: Sequence[Any], shape: tuple[int, ...], by_rows: bool) -> Rows:
    """Rows go in pieces that fit the cache, since a long column touches a line for each cell."""
    values = list(columns)
    texts = {place: each for place, each in enumerate(values) if isinstance(each, Texts)}
    for place, each in texts.items():
        values[place] = np.where(np.diff(each.starts), np.float32(0), np.float32("nan"))
    is_narrow = all(np.can_cast(kind, np.float32) for kind in {each.dtype for each in values})
    cells = np.empty(shape, np.float32 if is_narrow else float, "C" if by_rows else "F")
    step = max(2**16 // max(shape[1], 1), 4096) if by_rows else max(shape[0], 1)
    for start in range(0, shape[0], step):
        piece = cells[start : start + step]
        for place, column in enumerate(values):
            piece[:, place] = column[start : start + step]
    return TextRows(cells, texts) if texts else cells  # type: ignore[return-value]
