"""A sheet of a workbook. It is turned into CSV, and so is read as if it had been saved as that."""

import csv
import io
import math
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import reduce
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from nearvote._base.spelling import Vocabulary, column_key, listing, quoted
from nearvote.cli.limits import MAX_HEADER_ROW, MAX_WORKBOOK_BYTES
from nearvote.cli.tables.decoding import PIECE_BYTES
from nearvote.cli.tables.delimited import DelimitedTable
from nearvote.cli.tables.layout import Expectation
from nearvote.cli.tables.table import Block, Table, require_width

_PIECE_CELLS = 2**18
#: Floats below this hold every whole number.
_EXACT_INTEGERS = 2**53
#: An empty cell between others counts as so many bytes of the workbook.
_EMPTY_CELL_BYTES = 10
#: This text stands in for a formula that has no stored value.
_UNCALCULATED = "#UNCALCULATED!"

# Patterns for the XML of an .xlsx file, in which a tag may have a prefix.
_TAG = rb"<(?:\w+:)?"
_FILLED_CELL = _TAG + rb'c\s[^>]*?\br="%b"[^>]*(?<!/)>(?!</)'
_SHARED_TEXT_USE = rb'\st="s"[^>]*>\s*<[^>]*>(\d+)<'
# A formula whose stored value is an empty text has the type "str".
_BARE_FORMULA = (
    rb'<((?:\w+:)?)c\b(?![^>]*t="str")[^>]*?(\sr="\w+")[^>]*(?<!/)>\s*<\1f\b[^<]*(?:</\1f>)?\s*'
    rb"(?:<\1v\s*(?:/>|></\1v>)\s*)?</\1c>"
)


def sheet_table(
    name: str, file: IO[bytes], sheet: str | None, expected: Expectation, mark: str | None
) -> Table:
    """Without ``sheet``, it is the only visible sheet that has the expected columns."""
    try:
        book = CalamineWorkbook.from_filelike(_inspected(name, file))
        titles = book.sheet_names
        if sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        elif (place := Vocabulary(titles, column_key).place(sheet)) >= 0:
            shown = [titles[place]]
        else:
            raise ValueError(f"{name} has no sheet {quoted(sheet)}, only {listing(titles)}.")
        sheets = [_load_sheet(book, title) for title in shown]
    # zipfile raises the last three for a member that is damaged, cut short or encrypted.
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(
            f"{name} cannot be read as a workbook, and a ZIP archive or a model is no table: "
            f"{error}."
        ) from None
    sheets = [each for each in sheets if each[0].end]
    if not sheets:
        raise ValueError(f"{name} is empty.")
    matching = [each for each in sheets if _has_columns(each[0], expected)] or sheets
    if len(matching) > 1:
        choices = listing([each.name for each, _ in matching])
        raise ValueError(f"{name} has several sheets. Choose one of {choices} with --sheet.")
    return _SheetTable(name, *matching[0], expected, mark or ".")


def _load_sheet(book: Any, title: str) -> tuple[Any, list[Any]]:
    """The sheet, and its merged ranges where its format tells them."""
    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        return sheet, sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(title, load_merged_cells=False), []


def _inspected(name: str, file: IO[bytes]) -> IO[bytes]:
    """The workbook as calamine may safely have it.

    calamine holds every cell of a sheet's rectangle, each with its own copy of a shared text, and
    ends the process if memory runs out. It takes a formula without a value for an empty cell, and
    refuses an archive whose two time stamps for a member differ, so the archive is written anew.
    """
    _require_small(name, file.seek(0, io.SEEK_END), "")
    if not zipfile.is_zipfile(file):
        file.seek(0)
        return file
    with zipfile.ZipFile(file) as archive:
        _require_small(name, sum(each.file_size for each in archive.infolist()), " when unpacked")
        parts = {
            each.filename: archive.open(each).read(each.file_size) for each in archive.filelist
        }
    shared = b"".join(xml for path, xml in parts.items() if "sharedstrings" in path.lower())
    lengths = [len(text) for text in re.split(_TAG + rb"si\b", shared)[1:]]
    area = text_bytes = 0
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
        for path, xml in parts.items():
            if re.search(_TAG + rb"sheetData\b", xml):
                width, height, corner = _extent(xml)
                area += width * height
                cause = f" with the empty cells, since a sheet reaches as far as {corner}"
                _require_small(name, _EMPTY_CELL_BYTES * area, cause)
                uses = map(int, re.findall(_SHARED_TEXT_USE, xml))
                text_bytes += sum(lengths[use] for use in uses if use < len(lengths))
                _require_small(name, text_bytes, " with its repeated texts written out")
                if b"f>" in xml:
                    marked = rb'<\1c\2 t="str"><\1v>%b</\1v></\1c>' % _UNCALCULATED.encode()
                    xml = re.sub(_BARE_FORMULA, marked, xml)
            archive.writestr(path, xml)
    copy.seek(0)
    return copy


def _extent(xml: bytes) -> tuple[int, int, str]:
    """How many columns and rows a sheet's cells reach, and the name of that corner."""
    columns = set(re.findall(_FILLED_CELL % rb"([A-Z]+)\d+", xml))
    letters = max(columns, key=lambda letters: (len(letters), letters), default=b"A")
    height = max(map(int, set(re.findall(_FILLED_CELL % rb"[A-Z]+(\d+)", xml))), default=1)
    width = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
    return width, height, f"{letters.decode()}{height}"


def _require_small(name: str, size: int, cause: str) -> None:
    if size > MAX_WORKBOOK_BYTES:
        raise ValueError(
            f"{name} holds {size / 1e6:,.0f} MB{cause}; the limit for a workbook is "
            f"{MAX_WORKBOOK_BYTES / 1e6:,.0f} MB. Save the table alone as CSV."
        )


def _has_columns(sheet: Any, expected: Expectation) -> bool:
    wanted = set(map(column_key, expected.names))
    rows = sheet.to_python(nrows=MAX_HEADER_ROW)
    return any(wanted <= {column_key(_text(cell, ".")) for cell in row} for row in rows)


class _SheetTable(DelimitedTable):
    """A sheet's rows as pieces of CSV, from its first row on, so that they keep their numbers."""

    def __init__(
        self, name: str, sheet: Any, merged: list[Any], expected: Expectation, mark: str
    ) -> None:
        require_width(name, sheet.width)
        self._sheet, self._merged, self._mark, self._share_done = sheet, merged, mark, 0.0
        self.name, expected = (
            f"{name}, sheet {quoted(sheet.name)}",
            replace(expected, separator=","),
        )
        super().__init__(self.name, self._csv(math.inf), expected, lambda: self._share_done)
        if merged:  # only now is it known where the titles and the header end
            pieces = self._csv(self._next_row - 1)
            super().__init__(self.name, pieces, expected, lambda: self._share_done)
        # Numbers that were typed as text cannot outvote those that the workbook holds as numbers.
        cells = (cell for row in sheet.iter_rows() for cell in row)
        if any(isinstance(cell, float | timedelta) and "." in _text(cell, ".") for cell in cells):
            self.decimal_mark = "."

    def blocks(
        self, places: Sequence[int], numbers: Collection[int] = (), coded: Collection[int] = ()
    ) -> Iterator[Block]:
        cause = "its formula has no stored value. Open the workbook in a spreadsheet and save it"
        for block in super().blocks(places, numbers, coded):
            for place, cells in block.columns.items():
                if not pa.types.is_floating(cells.type):
                    block.flag(pc.equal(cells, _UNCALCULATED).to_numpy(), place, lambda _: cause)
            yield block

    def _csv(self, first_data_row: float) -> Iterator[str]:
        size = max(2 * MAX_HEADER_ROW, _PIECE_CELLS // self._sheet.width)
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for count, row in enumerate(self._rows(first_data_row), 1):
            writer.writerow(row)
            if count % size == 0 or text.tell() > PIECE_BYTES:
                self._share_done = count / (self._sheet.end[0] + 1)
                yield text.getvalue()
                text.truncate(text.seek(0))
        self._share_done = 1.0
        yield text.getvalue()

    def _rows(self, first_data_row: float) -> Iterator[list[str]]:
        """A merged cell fills its rows and, unless it is a title or a header, its columns."""
        waiting, margin, size = sorted(self._merged, reverse=True), self._sheet.start[1], 0
        #: By column, the last row that a merged cell fills, and its text.
        filled: dict[int, tuple[int, str]] = {}
        for number, cells in enumerate(self._sheet.iter_rows(preserve_errors=True)):
            row = [cell if type(cell) is str else _text(cell, self._mark) for cell in cells]
            while waiting and waiting[-1][0][0] <= number:
                (_, left), (bottom, right) = waiting.pop()
                end = min(right if number >= first_data_row else left, margin + len(row) - 1)
                for place in range(left - margin, end - margin + 1) if left >= margin else ():
                    filled[place] = bottom, row[left - margin]
            if filled:
                filled = {place: span for place, span in filled.items() if span[0] >= number}
                for place, (_, text) in filled.items():
                    row[place], size = text, size + len(text)
                _require_small(self.name, size, " or more with its merged cells filled in")
            yield row


def _text(cell: Any, mark: str) -> str:
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) < _EXACT_INTEGERS
        return str(int(cell)) if is_whole else repr(cell).replace(".", mark)
    if isinstance(cell, timedelta):
        return _text(cell.total_seconds(), mark)
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, CellError):
        return "#N/A"  # there are ever more kinds, and each language has its own names for them
    return cell.isoformat() if isinstance(cell, date) else str(cell)
