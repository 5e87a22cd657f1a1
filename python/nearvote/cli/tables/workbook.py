"""A sheet of a workbook. It is turned into CSV, and so is read as if it had been saved as that."""

import csv
import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from itertools import islice
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from nearvote._base.spelling import Vocabulary, column_key, listing, quoted
from nearvote.cli.limits import MAX_HEADER_ROW, MAX_WORKBOOK_BYTES
from nearvote.cli.tables.delimited import DelimitedTable
from nearvote.cli.tables.layout import Expectation
from nearvote.cli.tables.table import Table, require_width

_PIECE_CELLS = 2**18
#: Floats below this hold every whole number.
_EXACT_INTEGERS = 2**53


def sheet_table(
    name: str, file: IO[bytes], sheet: str | None, expected: Expectation, mark: str | None
) -> Table:
    """Without ``sheet``, it is the only visible sheet that has the expected columns."""
    try:
        _require_small(name, file)
        book = CalamineWorkbook.from_filelike(file)
        titles = book.sheet_names
        if sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        elif (place := Vocabulary(titles, column_key).place(sheet)) >= 0:
            shown = [titles[place]]
        else:
            raise ValueError(f"{name} has no sheet {quoted(sheet)}, only {listing(titles)}.")
        sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in shown]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{name} cannot be read as a workbook, and a ZIP archive or a model is no table: "
            f"{error}."
        ) from None
    sheets = [each for each in sheets if each.end]
    if not sheets:
        raise ValueError(f"{name} is empty.")
    chosen, *others = [each for each in sheets if _has_columns(each, expected)] or sheets
    if others:
        choices = listing([each.name for each in [chosen, *others]])
        raise ValueError(f"{name} has several sheets. Choose one of {choices} with --sheet.")
    require_width(name, chosen.width)
    text = _SheetText(chosen, mark or ".")
    table = DelimitedTable(
        f"{name}, sheet {quoted(chosen.name)}",
        iter(text),
        replace(expected, separator=","),
        lambda: text.share_done,
    )
    # Numbers that were typed as text cannot outvote those that the workbook holds as numbers.
    table.decimal_mark = "." if text.has_fractions else None
    return table


def _require_small(name: str, file: IO[bytes]) -> None:
    """A sheet is read whole, and an archive states beforehand how large that will be."""
    size = file.seek(0, io.SEEK_END)
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            size = max(size, sum(member.file_size for member in archive.infolist()))
    file.seek(0)
    if size > MAX_WORKBOOK_BYTES:
        raise ValueError(
            f"{name} holds {size / 1e6:,.0f} MB when unpacked; the limit for a workbook is "
            f"{MAX_WORKBOOK_BYTES / 1e6:,.0f} MB. Save the sheet as CSV."
        )


def _has_columns(sheet: Any, expected: Expectation) -> bool:
    wanted = set(map(column_key, expected.names))
    rows = sheet.to_python(nrows=MAX_HEADER_ROW)
    return any(wanted <= {column_key(_text(cell, ".")) for cell in row} for row in rows)


class _SheetText:
    """A sheet's rows as pieces of CSV, from its first row on, so that they keep their numbers."""

    def __init__(self, sheet: Any, mark: str) -> None:
        self._sheet = sheet
        self._mark = mark
        self.share_done = 0.0
        self.has_fractions = any(
            isinstance(cell, float) and cell % 1 for row in sheet.iter_rows() for cell in row
        )

    def __iter__(self) -> Iterator[str]:
        rows, height = self._sheet.iter_rows(preserve_errors=True), self._sheet.end[0] + 1
        size = max(2 * MAX_HEADER_ROW, _PIECE_CELLS // self._sheet.width)
        for start in range(0, height, size):
            text = io.StringIO()
            cells = ([_text(cell, self._mark) for cell in row] for row in islice(rows, size))
            csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(cells)
            self.share_done = min((start + size) / height, 1)
            yield text.getvalue()


def _text(cell: Any, mark: str) -> str:
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) < _EXACT_INTEGERS
        return str(int(cell)) if is_whole else repr(cell).replace(".", mark)
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, CellError):
        return cell.value
    return cell.isoformat() if isinstance(cell, date) else str(cell)
