"""From a block's arrays to the cells that a model's columns read, with an account of bad ones."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearvote._base import missing, notation
from nearvote._base.notation import Notation
from nearvote._base.spelling import quoted, tidy
from nearvote._base.types import Floats, Mask
from nearvote._space.cells import Cells, Coded, Strings, Vectors, as_coded
from nearvote._space.columns import BadCellsError, Column, DateColumn, texts_in
from nearvote._space.frames import read_column
from nearvote._space.inference import infer_columns
from nearvote._space.table import table_of
from nearvote.cli.limits import MAX_MAGNITUDE
from nearvote.cli.messages import counted, tell
from nearvote.cli.tables.kinds import as_text, holds_text, holds_vectors
from nearvote.cli.tables.table import Block, Table

#: About so many of a column's cells have a say on the decimal mark, and so many on a quick cast.
_WITNESSES, _PROBED = 2_000, 64
_OPTIONS = {
    "decimal_mark": ". Name the file's decimal mark: --decimal . or --decimal ,",
    "date_order": ". Say which: --date-order dmy or --date-order mdy",
}


def only(cells: Cells, rows: Mask) -> Cells:
    """These rows. Only the values that they have remain."""
    if isinstance(cells, Coded | Strings | Vectors):
        cells = as_coded(cells)
        codes = cells.codes[rows]
        stays = cells.is_ordered | (np.bincount(codes + 1, minlength=len(cells.values) + 1)[1:] > 0)
        return _with_values(replace(cells, codes=codes), stays.tolist())
    return replace(cells, values=cells.values[rows])


def without(cells: Coded, words: Collection[str], known: Collection[str] = ()) -> Coded:
    """The cells with one of these ``words``, in any case, become missing unless it is ``known``."""
    stays = [type(v) is not str or v.lower() not in words or v in known for v in cells.values]
    return _with_values(cells, stays)


def _with_values(cells: Coded, stays: list[bool]) -> Coded:
    if all(stays):
        return cells
    places = np.append(np.where(stays, np.cumsum(stays) - 1, -1), -1)
    values = [value for value, kept in zip(cells.values, stays, strict=True) if kept]
    return replace(cells, codes=places[cells.codes], values=values)


class CellReader:
    """Reads columns of one table. What is wrong with a cell goes to its block's ``faults``.

    A missing cell is a fault only if ``require`` says so.
    """

    def __init__(self, table: Table, options: Namespace, remedy: str) -> None:
        """``remedy`` says what ``--allow-bad-rows`` does to a row."""
        self.table = table
        self.bad_row_count = 0
        named = {word.strip().lower() for word in options.missing}
        #: In lower case: what stands for no value among categories, and among numbers or dates. A
        #: format with types has a null of its own.
        self.markers = (missing.TEXT_FILE_MARKERS if table.separator else frozenset()) | named
        self.missing_words = missing.WORDS | named
        self._named_order: str | None = options.date_order
        self._shown_order: str | None = None
        #: By place, a cell such as 1.250 in a file that has not shown its decimal mark.
        self._doubtful: dict[int, str] = {}
        self._allows_bad_rows: bool = options.allow_bad_rows
        self._remedy = remedy
        self._first_fault = ""
        self._empty_row_count = 0
        self._first_empty_row = ""

    @property
    def notation(self) -> Notation:
        return Notation(self.table.decimal_mark, self._named_order)

    def where(self, place: int) -> str:
        return f"{self.table.name}, column {quoted(self.table.header[place])}"

    def texts(self, block: Block, place: int) -> pa.ChunkedArray:
        return as_text(block.columns[place], self.where(place))

    def spelled(self, block: Block, place: int) -> Coded:
        """The cells as text, of which each is there once. Only an empty cell is missing."""
        is_text = self.table.type_of(place) == pa.string()
        cells = as_coded(read_column(block.columns[place] if is_text else self.texts(block, place)))
        tidied = [*map(tidy, cells.values)]
        places = {text: i for i, text in enumerate(filter(None, dict.fromkeys(tidied)))}
        return Coded(np.array([*(places.get(t, -1) for t in tidied), -1])[cells.codes], [*places])

    def cells(
        self, block: Block, place: int, kind: str | None, known: Collection[str] | None = ()
    ) -> Cells:
        """For a column of this kind, if that is known.

        A word for no value is a missing cell, unless it is ``known``. None knows them all.
        """
        array = block.columns[place]
        if array.type == pa.uuid():
            array = self.texts(block, place)
        elif self.table.type_of(place) != pa.string() or pa.types.is_floating(array.type):
            return read_column(array)
        may_cast = kind in ("number", "date") or (not kind and self.table.separator)
        if may_cast and (cast := self._cast(array, place, kind)) is not None:
            return read_column(cast)
        # A lone question mark is left to the column, which decides as it does for a data frame.
        markers = self.markers - {"?"} if known is not None else set()
        if kind == "text" and array.type == pa.string():
            if pc.any(
                pc.less_equal(pc.binary_length(array), max(map(len, {"", *markers})))
            ).as_py():
                array = pc.if_else(_is_among(array, markers), None, array)
            return read_column(array)
        is_ordered = self.table.categorical.get(place)
        if is_ordered and pa.types.is_dictionary(array.type):
            array = array.cast(pa.dictionary(pa.int32(), pa.string(), ordered=True))
        cells = replace(as_coded(read_column(array)), is_declared=is_ordered is not None)
        return without(cells, markers, known or ())

    def _cast(self, texts: pa.ChunkedArray, place: int, kind: str | None) -> pa.ChunkedArray | None:
        """Plain numbers and ISO dates, which pyarrow reads as a column would, but far sooner."""
        numbers = [pa.float64()] * (kind != "date" and place not in self._doubtful)
        dates = [pa.timestamp("us"), pa.timestamp("us", "UTC")] * (kind != "number")

        def cast(chunk: pa.Array, to: pa.DataType) -> pa.Array:
            if isinstance(chunk, pa.DictionaryArray):
                return cast(chunk.dictionary, to).take(chunk.indices)
            plain = chunk
            if to in numbers and self.table.decimal_mark == ",":
                plain = pc.replace_substring(pc.replace_substring(chunk, ".", "?"), ",", ".")
            with suppress(pa.ArrowInvalid):
                return plain.cast(to)
            return pc.if_else(_is_among(chunk, self.missing_words), None, plain).cast(to)

        for to in (*numbers, *dates):
            with suppress(pa.ArrowInvalid):
                cast(texts[:_PROBED].cast(pa.string()), to)  # a failing cast is slow
                found = pa.chunked_array([cast(chunk, to) for chunk in texts.chunks], to)
                return found if kind or found.null_count < len(found) else None
        return None

    def settle_decimal_mark(self, block: Block, places: Sequence[int]) -> None:
        """One mark serves a whole text file. The first block to show one decides."""
        table, numbers = self.table, {}
        if table.decimal_mark or not table.separator:
            return
        spread = np.arange(0, len(block), len(block) // _WITNESSES + 1)
        for place in places:
            if not pa.types.is_floating((array := block.columns[place]).type):
                texts = texts_in(read_column(array.take(spread)))
                texts = [text for text in texts if text.lower() not in self.missing_words]
                found = [*filter(notation.is_number, texts)]
                numbers[place] = found if 2 * len(found) > len(texts) else []
        table.decimal_mark = notation.decimal_mark_shown(t for ts in numbers.values() for t in ts)
        # 1.250 is a thousand and more only in countries whose files are not split by commas.
        self._doubtful = {
            place: text
            for place, texts in numbers.items()
            for text in reversed(texts)
            if not table.decimal_mark and table.separator != "," and {".", ","} & {*text}
            if notation.number_in(text, ".") != notation.number_in(text, ",")
        }

    def settle_date_order(self, cells: Cells) -> None:
        """The first dates to show an order serve the file's columns that know none."""
        self._shown_order = self._shown_order or notation.date_order_shown(texts_in(cells))

    def read(
        self, block: Block, place: int, column: Column, cells: Cells, advice: str = ""
    ) -> NDArray[Any]:
        """What the column makes of the cells. Doubt is an error even if bad rows are allowed."""
        is_open = column.kind == "number" and getattr(column, "decimal_mark", None) != ","
        if is_open and not self.table.decimal_mark and (text := self._doubtful.get(place)):
            row = pc.index(self.texts(block, place), text).as_py()
            cause = f"{quoted(text)} {notation.TWO_MARKS}{_OPTIONS['decimal_mark']}"
            raise ValueError(f"{self._cell(block, row, place)}: {cause}")
        if isinstance(column, DateColumn) and not column.date_order:
            column = replace(column, date_order=self._shown_order)
        try:
            values = column.settled(cells, self.notation).encode(cells)
        except BadCellsError as error:
            if error.doubt:
                cause = f"{error}{_OPTIONS.get(error.doubt.field or '', '.')}"
                raise ValueError(f"{self._cell(block, error.first, place)}: {cause}") from None
            describe, values = error.describe, error.values
            block.flag(error.rows, place, lambda row: describe(row) + advice)
        except ValueError as error:
            raise ValueError(f"{self.where(place)}: {error}.") from None
        if column.kind == "number" and values.dtype.kind == "f":
            limit = MAX_MAGNITUDE / max(2 * abs(getattr(column, "factor", 1)), 1)  # once scaled
            is_large = np.abs(values) > np.float64(limit)
            block.flag(
                is_large, place, lambda row: f"{quoted(self._text(block, row, place))} is too large"
            )
        return values

    def numbers(self, block: Block, place: int, may_be_dates: bool = False) -> Floats:
        """A column that is no feature. A missing cell is a fault."""
        cells = self.cells(block, place, None if may_be_dates else "number")
        table = replace(table_of([cells]), notation=self.notation)
        (column,) = infer_columns(table) if may_be_dates else [None]
        if not isinstance(column, DateColumn):
            (column,) = infer_columns(table, None, {0: "number"})
        values = self.read(block, place, column, cells).astype(float)
        self.require(block, place, values)
        return values

    def vectors(self, block: Block, place: int, width: int) -> NDArray[Any]:
        """A matrix with a row for each list. A missing list is a row of missing numbers."""
        if not holds_vectors(self.table.type_of(place)):
            raise ValueError(f"{self.where(place)} must hold lists of {width:,} numbers.")
        cells = read_column(block.columns[place])
        assert isinstance(cells, Vectors)
        matrix, lengths = cells.matrix(width), cells.lengths
        block.flag(
            (lengths != width) & (lengths > 0),
            place,
            lambda row: f"its list has {counted(lengths[row], 'number')}, and not {width:,}",
        )
        is_large = np.asarray(np.any(np.abs(matrix) > np.float64(MAX_MAGNITUDE), axis=1))
        block.flag(is_large, place, lambda _: "its list has a number that is too large")
        return matrix

    def require(self, block: Block, place: int, values: Any, advice: str = "") -> None:
        """Makes a fault of each missing cell among the ``values`` read from this column."""
        if isinstance(values, Coded):
            is_missing = values.codes < 0
        else:
            is_missing = np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)

        def describe(row: int) -> str:
            if not holds_text(self.table.type_of(place)):
                return f"a number is missing{advice}"
            text = self._text(block, row, place)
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

    def _text(self, block: Block, row: int, place: int) -> str:
        return as_text(block.columns[place][row : row + 1], self.where(place))[0].as_py()

    def _cell(self, block: Block, row: int, place: int | None) -> str:
        column = "" if place is None else f", column {quoted(self.table.header[place])}"
        return self.table.locate(block.row_numbers[row]) + column


def _is_among(texts: pa.Array, words: Collection[str]) -> pa.Array:
    return pc.is_in(pc.ascii_lower(texts), pa.array([*words], texts.type))
