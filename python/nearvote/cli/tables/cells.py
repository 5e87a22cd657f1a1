"""From a block's cells to values, with an account of the cells that are bad."""

from argparse import Namespace
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearvote._base.spelling import Vocabulary, listing, quoted, tidy
from nearvote._base.types import Floats, Indices
from nearvote._space.encoding import TextColumn
from nearvote.cli.limits import MAX_MAGNITUDE
from nearvote.cli.messages import counted, tell
from nearvote.cli.tables.numbers import AmbiguousNumberError, as_floats, decimal_mark, parse_numbers
from nearvote.cli.tables.table import Block, Fault, Mask, Table

SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
MISSING = {
    "",
    "na",
    "n/a",
    "nan",
    "null",
    "none",
    "?",
    "-",
    ".",
    *map(str.lower, SPREADSHEET_ERRORS),
}


def holds_numbers(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def as_text(cells: pa.ChunkedArray, where: str) -> pa.ChunkedArray:
    """A missing value becomes empty text."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_null(cells, nan_is_null=True), None, cells)
    try:
        return cells.cast(pa.string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise ValueError(
            f"{where} holds {cells.type}, which is neither numbers nor text."
        ) from None


class CellReader:
    """Reads columns of one table. What is wrong with a cell goes to its block's ``faults``."""

    def __init__(self, table: Table, options: Namespace, remedy: str) -> None:
        """``remedy`` says what ``--allow-bad-rows`` does to a row."""
        self.table = table
        self.bad_row_count = 0
        self._mark: str | None = options.decimal
        self._allows_bad_rows: bool = options.allow_bad_rows
        self._remedy = remedy
        self._first_fault = ""

    def where(self, place: int) -> str:
        return f"{self.table.name}, column {quoted(self.table.header[place])}"

    def texts(self, block: Block, place: int) -> pa.ChunkedArray:
        return as_text(block.columns[place], self.where(place))

    def settle_decimal_mark(self, block: Block, places: Sequence[int]) -> None:
        """One mark serves a whole file. The first block to show one decides."""
        if self._mark:
            return
        written = [place for place in places if not holds_numbers(block.columns[place].type)]
        try:
            columns = ((place, self.texts(block, place)) for place in written)
            self._mark = decimal_mark(columns, self.table.separator)
        except AmbiguousNumberError as error:
            place, text = error.args
            row = pc.index(self.texts(block, place), text).as_py()
            raise ValueError(
                f"{self._cell(block, row, place)}: {quoted(text)} may have a decimal mark or a "
                "thousands separator. Name the file's decimal mark: --decimal . or --decimal ,"
            ) from None

    def values(self, block: Block, place: int) -> Floats:
        """NaN stands for whatever is not a number."""
        if holds_numbers(block.columns[place].type):
            return as_floats(block.columns[place])
        return parse_numbers(self.texts(block, place), self._mark or ".")

    def check_numbers(
        self,
        block: Block,
        place: int,
        values: Floats,
        advice: str = "",
        limit: float = MAX_MAGNITUDE,
    ) -> None:
        def describe(row: int) -> str:
            text = self.texts(block, place)[row].as_py()
            if not text:
                return "the cell is empty"
            if not np.isnan(values[row]):
                return f"{quoted(text)} is too large"
            if self._mark and ("," if self._mark == "." else ".") in text and text[-1].isdigit():
                return f"{quoted(text)} is not a number where the decimal mark is {self._mark!r}"
            return f"{quoted(text)} is not a number{'' if text.lower() in MISSING else advice}"

        self.flag(block, ~(np.abs(values) <= limit), place, describe)

    def distinct(self, block: Block, place: int) -> tuple[list[str], Indices]:
        """The column's different texts, and each row's place among them."""
        texts = self.texts(block, place)
        typed = pc.unique(texts)
        tidied = [tidy(text) for text in typed.to_pylist()]
        places = {text: i for i, text in enumerate(dict.fromkeys(tidied))}
        codes = np.array([places[text] for text in tidied])[pc.index_in(texts, typed).to_numpy()]
        found = list(places)

        def describe(row: int) -> str:
            text = found[codes[row]]
            return f"{text} is a spreadsheet's error" if text else "the cell is empty"

        is_bad = np.array([not text or text in SPREADSHEET_ERRORS for text in found])
        self.flag(block, is_bad[codes], place, describe)
        return found, codes

    def check_labels(
        self, block: Block, place: int, texts: list[str], codes: Indices, known: Vocabulary
    ) -> None:
        """Words such as NA stand for no label, unless they are ``known`` as classes."""
        is_missing = np.array(
            [text.lower() in MISSING and not known.matches(text) for text in texts]
        )
        self.flag(
            block,
            is_missing[codes],
            place,
            lambda row: f"{quoted(texts[codes[row]])} stands for a missing label",
        )

    def categories(self, block: Block, place: int, column: TextColumn, allows_new: bool) -> Indices:
        """Each row's place among the column's categories, or -1."""
        found, codes = self.distinct(block, place)
        places = np.array([column.vocabulary.place(text) for text in found])[codes]

        def describe(row: int) -> str:
            return (
                f"{quoted(found[codes[row]])} is not one of the model's categories, "
                f"{listing([*column.categories], 6)} (--allow-new-categories accepts it)"
            )

        if not allows_new:
            self.flag(block, places < 0, place, describe)
        return places

    @staticmethod
    def flag(block: Block, rows: Mask, place: int | None, describe: Callable[[int], str]) -> None:
        if rows.any():
            block.faults.append(Fault(rows, place, describe))

    def good_rows(self, block: Block) -> Mask:
        """The rows without a fault. Unless bad rows are allowed, the first of them is an error."""
        good = block.good_rows()
        if block.faults and not self._first_fault:
            row = int(good.argmin())
            fault = next(fault for fault in block.faults if fault.rows[row])
            self._first_fault = f"{self._cell(block, row, fault.place)}: {fault.describe(row)}."
            if not self._allows_bad_rows:
                raise ValueError(
                    f"{self._first_fault} With --allow-bad-rows, such rows {self._remedy}."
                )
        self.bad_row_count += len(block) - int(good.sum())
        return good

    def report_bad_rows(self) -> None:
        if self.bad_row_count:
            count = counted(self.bad_row_count, "bad row")
            tell(f"{count}; such rows {self._remedy}. For one, {self._first_fault}")

    def _cell(self, block: Block, row: int, place: int | None) -> str:
        column = "" if place is None else f", column {quoted(self.table.header[place])}"
        return f"{self.table.name}, row {block.row_numbers[row]}{column}"
