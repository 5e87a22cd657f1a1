"""From a block's cells to numbers, dates, vectors and categories, with an account of bad cells."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearvote._base import missing
from nearvote._base.spelling import Vocabulary, quoted, tidy
from nearvote._base.types import Floats, Indices, Mask
from nearvote._space.frames import Categories
from nearvote.cli.limits import MAX_MAGNITUDE
from nearvote.cli.messages import counted, tell
from nearvote.cli.tables.dates import Dates, as_dates, has_two_readings, order_shown, parse_dates
from nearvote.cli.tables.kinds import as_text, holds_dates, holds_numbers, holds_vectors
from nearvote.cli.tables.numbers import AmbiguousNumberError, as_floats, decimal_mark, parse_numbers
from nearvote.cli.tables.table import Block, Table


class Texts(Categories):
    """A column of text, as its different texts and each row's place among them, or -1."""

    def mapped(self, places: Sequence[int]) -> Indices:
        """Each row's entry in ``places``, which has one for each text, or -1 if it is missing."""
        return np.array([*places, -1])[self.codes]

    def without(self, absent: Collection[str]) -> "Texts":
        """The same column, with these texts as missing cells."""
        kept = {text: i for i, text in enumerate(t for t in self.values if t not in absent)}
        return Texts(self.mapped([kept.get(text, -1) for text in self.values]), list(kept))

    def only(self, rows: Mask) -> "Texts":
        """These rows. Their texts are sorted, so that the order of the rows has no bearing."""
        codes = self.codes[rows]
        texts = sorted(self.values[code] for code in np.unique(codes[codes >= 0]).tolist())
        places = {text: place for place, text in enumerate(texts)}
        return Texts(self.mapped([places.get(text, -1) for text in self.values])[rows], texts)


#: One column's numbers, dates, vectors (as a matrix) or text.
Values = NDArray[Any] | Texts


def only(values: Values, rows: Mask) -> Values:
    if rows.all():
        return values
    return values.only(rows) if isinstance(values, Texts) else values[rows]


class CellReader:
    """Reads columns of one table. What is wrong with a cell goes to its block's ``faults``.

    A missing cell becomes NaN, NaT or the code -1. It is a fault only if ``require`` says so.
    """

    def __init__(self, table: Table, options: Namespace, remedy: str) -> None:
        """``remedy`` says what ``--allow-bad-rows`` does to a row."""
        self.table = table
        self.bad_row_count = 0
        named = {word.strip().lower() for word in options.missing}
        #: In lower case: what stands for no value among categories, and among numbers or dates. A
        #: format with types has a null of its own, so its text is never taken for one.
        self._missing_markers = (missing.MARKERS if table.separator else frozenset()) | named
        self.missing_words = missing.WORDS | named
        self._date_order: str | None = options.date_order
        self._allows_bad_rows: bool = options.allow_bad_rows
        self._remedy = remedy
        self._first_fault = ""
        self._empty_row_count = 0
        self._first_empty_row = ""

    def where(self, place: int) -> str:
        return f"{self.table.name}, column {quoted(self.table.header[place])}"

    def texts(self, block: Block, place: int) -> pa.ChunkedArray:
        return as_text(block.columns[place], self.where(place))

    def is_missing(self, texts: pa.ChunkedArray) -> Mask:
        """Among numbers or dates."""
        found = pc.is_in(pc.ascii_lower(texts), pa.array(self.missing_words, texts.type))
        return found.to_numpy(zero_copy_only=False)

    def settle_decimal_mark(self, block: Block, places: Sequence[int]) -> None:
        """One mark serves a whole file. The first block to show one decides."""
        if self.table.decimal_mark:
            return
        written = [place for place in places if not holds_numbers(block.columns[place].type)]
        try:
            columns = ((place, self.texts(block, place)) for place in written)
            self.table.decimal_mark = decimal_mark(columns, self.table.separator)
        except AmbiguousNumberError as error:
            place, text = error.args
            row = pc.index(self.texts(block, place), text).as_py()
            raise ValueError(
                f"{self._cell(block, row, place)}: {quoted(text)} may have a decimal mark or a "
                "thousands separator. Name the file's decimal mark: --decimal . or --decimal ,"
            ) from None

    def settle_date_order(self, block: Block, places: Sequence[int]) -> None:
        """One order of day and month serves a whole file. The first cells to show one decide."""
        for place in places:
            if not self._date_order and not holds_dates(block.columns[place].type):
                self._date_order = order_shown(self.texts(block, place))

    def numbers(
        self, block: Block, place: int, advice: str = "", limit: float = MAX_MAGNITUDE
    ) -> Floats:
        cells, mark = block.columns[place], self.table.decimal_mark
        if holds_numbers(cells.type):
            values = as_floats(cells)
            is_bad = np.abs(values) > np.float64(limit)
        else:
            texts = self.texts(block, place)
            values = parse_numbers(texts, mark or ".", self.is_missing)
            is_bad = ~(np.abs(values) <= limit)
            is_bad[is_bad] = ~self.is_missing(texts.filter(is_bad))

        def describe(row: int) -> str:
            text = self.texts(block, place)[row].as_py()
            if not np.isnan(values[row]):
                return f"{quoted(text)} is too large"
            if mark and ("," if mark == "." else ".") in text and text[-1].isdigit():
                return f"{quoted(text)} is not a number where the decimal mark is {mark!r}"
            return f"{quoted(text)} is not a number{advice}"

        block.flag(is_bad, place, describe)
        return values

    def dates(self, block: Block, place: int) -> Dates:
        if holds_dates(block.columns[place].type):
            return as_dates(block.columns[place])
        texts = self.texts(block, place)
        if not self._date_order and (is_unclear := has_two_readings(texts)).any():
            row = int(is_unclear.argmax())
            raise ValueError(
                f"{self._cell(block, row, place)}: {quoted(texts[row].as_py())} may have the day "
                "or the month first. Say which: --date-order dmy or --date-order mdy"
            )
        dates = parse_dates(texts, self._date_order or "dmy")
        is_bad = np.isnat(dates) & ~self.is_missing(texts)
        block.flag(is_bad, place, lambda row: f"{quoted(texts[row].as_py())} is not a date")
        return dates

    def vectors(self, block: Block, place: int, width: int) -> NDArray[Any]:
        """A matrix with a row for each list. A missing list is a row of missing numbers."""
        cells = block.columns[place]
        if not holds_vectors(cells.type):
            raise ValueError(f"{self.where(place)} must hold lists of {width:,} numbers.")
        lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
        fits = lengths == width
        values = as_floats(pc.list_flatten(cells if fits.all() else cells.filter(fits)))
        matrix = values.reshape(-1, width)
        if not fits.all():
            matrix = np.full((len(block), width), np.nan, values.dtype)
            matrix[fits] = values.reshape(-1, width)
        block.flag(
            ~fits & (lengths > 0),
            place,
            lambda row: f"its list has {counted(lengths[row], 'number')}, and not {width:,}",
        )
        is_large = np.asarray(np.any(np.abs(matrix) > np.float64(MAX_MAGNITUDE), axis=1))
        block.flag(is_large, place, lambda _: "its list has a number that is too large")
        return matrix

    def categories(self, block: Block, place: int) -> Texts:
        """As typed: only an empty cell is missing."""
        texts = self.texts(block, place).cast(pa.large_string())
        typed = pc.unique(texts)
        tidied = [tidy(text) for text in typed.to_pylist()]
        places = {text: i for i, text in enumerate(filter(None, dict.fromkeys(tidied)))}
        codes = np.array([places.get(text, -1) for text in tidied])
        return Texts(codes[pc.index_in(texts, typed).to_numpy()], list(places))

    def without_markers(self, column: Texts, known: Vocabulary | None = None) -> Texts:
        """Texts such as NA become missing cells.

        Given the texts that a model has ``known``, so does any word for no value that is not one.
        """
        markers = self.missing_words if known else self._missing_markers
        absent = {text for text in column.values if text.lower() in markers}
        return column.without({text for text in absent if not (known and known.matches(text))})

    def places_in(self, known: Vocabulary, column: Texts, place: int) -> list[int]:
        """Of each of the column's texts, or -1. A typed number has no spelling to go by."""
        kind = self.table.type_of(place)
        is_typed = holds_numbers(kind) and kind != pa.bool_()
        return [
            known.place(float(text) if is_typed and not known.matches(text) else text)
            for text in column.values
        ]

    def require(self, block: Block, place: int, values: Any, advice: str = "") -> None:
        """Makes a fault of each missing cell among the ``values`` read from this column."""
        if isinstance(values, Texts):
            is_missing = values.codes < 0
        else:
            is_missing = np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)

        def describe(row: int) -> str:
            if holds_vectors(block.columns[place].type):
                return f"a number is missing{advice}"
            text = self.texts(block, place)[row].as_py()
            cause = f"{quoted(text)} stands for a missing value" if text else "the cell is empty"
            return cause + advice

        block.flag(is_missing, place, describe)

    def good_rows(self, block: Block) -> Mask:
        """The rows without a fault. Unless bad rows are allowed, the first of them is an error."""
        is_faulty = np.zeros(len(block), bool)
        for fault in block.faults:
            is_faulty |= fault.rows
        is_bad = is_faulty
        if block.empty_rows is not None and (empty := block.empty_rows).any():
            is_bad = is_faulty & ~empty
            self._empty_row_count += int(empty.sum())
            if not self._first_empty_row:
                row = int(empty.argmax())
                fate = self._remedy if is_faulty[row] else "are answered like any other"
                where = self.table.locate(block.row_numbers[row])
                self._first_empty_row = f"such rows {fate}. The first is {where}."
        if is_bad.any() and not self._first_fault:
            row = int(is_bad.argmax())
            fault = next(fault for fault in block.faults if fault.rows[row])
            self._first_fault = f"{self._cell(block, row, fault.place)}: {fault.describe(row)}."
            if not self._allows_bad_rows:
                raise ValueError(
                    f"{self._first_fault} With --allow-bad-rows, such rows {self._remedy}."
                )
        self.bad_row_count += int(np.count_nonzero(is_bad))
        return ~is_faulty

    def report_bad_rows(self) -> None:
        if self._empty_row_count:
            tell(f"{counted(self._empty_row_count, 'empty row')}; {self._first_empty_row}")
        if self.bad_row_count:
            count = counted(self.bad_row_count, "bad row")
            tell(f"{count}; such rows {self._remedy}. For one, {self._first_fault}")

    def _cell(self, block: Block, row: int, place: int | None) -> str:
        column = "" if place is None else f", column {quoted(self.table.header[place])}"
        return self.table.locate(block.row_numbers[row]) + column
