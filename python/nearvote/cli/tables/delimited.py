"""CSV and TSV, parsed by pyarrow a piece at a time."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nearvote._base.types import Indices, Mask
from nearvote.cli.limits import MAX_LINE_LENGTH
from nearvote.cli.messages import counted, tell
from nearvote.cli.tables.decoding import line_count
from nearvote.cli.tables.layout import Expectation, find_layout, split_rows
from nearvote.cli.tables.table import Block, Table

_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|totale|totaal):?")
#: A piece is parsed by several threads, each taking so many bytes.
_THREAD_BYTES = 2**19
#: Until a file has shown its decimal mark, this one lets only whole numbers be parsed as floats.
_NO_MARK = "\x1a"
_CODED_TEXT = pa.dictionary(pa.int32(), pa.string())

#: The whole rows, the cells of those of another width, and the text of an unfinished row.
_Parsed = tuple[pa.Table, dict[int, list[str]], str]


class DelimitedTable(Table):
    """A text file. A blank line is no row, unless the table has just one column."""

    separator: str

    def __init__(
        self,
        name: str,
        pieces: Iterator[str],
        expected: Expectation,
        share_read: Callable[[], float | None],
    ) -> None:
        head = next(pieces, "")
        _require_short_lines(head, name, 1)
        try:
            layout = find_layout(head, expected)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if layout is None:
            raise ValueError(f"{name} is empty.")
        super().__init__(name, layout.header)
        self.separator = layout.separator
        self._pieces = chain([head[layout.start :]], pieces)
        self._next_row = layout.first_row
        self._share_read = share_read
        self._known_values = {value.lower() for value in expected.values}
        self._has_words_in_header = any(name[:1].isalpha() for name in self.header)
        #: The decimal marks under which some cell was more than a plain number.
        self._failed_marks: set[str] = set()
        self._blank_lines = self._first_blank_line = 0

    def type_of(self, place: int) -> pa.DataType:
        return pa.string()

    def share_read(self) -> float | None:
        return self._share_read()

    def blocks(
        self, places: Sequence[int], numbers: Collection[int] = (), coded: Collection[int] = ()
    ) -> Iterator[Block]:
        unfinished = ""
        for piece, following in pairwise(chain(filter(None, self._pieces), [""])):
            is_last = not following or following.isspace()
            text = unfinished + piece + ("\n" if not following and piece[-1] != "\n" else "")
            _require_short_lines(text, self.name, self._next_row)
            parsed = self._parse_regular(text, numbers, coded) or self._parse(text)
            rows, ragged, unfinished = parsed
            columns = {place: place in coded and place not in numbers for place in places}
            block = self._block(text, rows, ragged, columns, is_last)
            if len(block):
                yield block
            if len(unfinished) > MAX_LINE_LENGTH:
                break
        if unfinished:
            raise ValueError(f"{self.locate(self._next_row)}: a quote is never closed.")
        if self._blank_lines:
            first = self.locate(self._first_blank_line)
            tell(f"skipped {counted(self._blank_lines, 'blank line')}. The first is {first}.")

    def _parse_regular(
        self, text: str, numbers: Collection[int], coded: Collection[int]
    ) -> _Parsed | None:
        """The quick way, for text in which each line is a row of the table's width.

        A line end within quotes shows as a row too few. So that a quote that is still open does
        too, an empty row is appended.
        """
        has_quotes, mark, content = '"' in text, self.decimal_mark or _NO_MARK, text.encode()
        if not text.endswith("\n") or (has_quotes and _has_spaced_quotes(content, self.separator)):
            return None
        floats = () if mark in self._failed_marks else numbers
        types = {str(place): pa.string() for place in range(len(self.header))}
        types |= {str(place): _CODED_TEXT for place in coded if place not in numbers}
        types |= {str(place): pa.float64() for place in floats}
        appended = self.separator * (len(types) - 1) + "\n" if has_quotes else ""
        try:
            rows = pa.csv.read_csv(
                pa.BufferReader(content + appended.encode()),
                pa.csv.ReadOptions(
                    use_threads=len(text) > _THREAD_BYTES,
                    block_size=_THREAD_BYTES,
                    column_names=list(types),
                ),
                pa.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                pa.csv.ConvertOptions(
                    check_utf8=False, column_types=types, null_values=[""], decimal_point=mark
                ),
            )
        except pa.ArrowInvalid:
            if not floats:
                return None
            self._failed_marks.add(mark)
            return self._parse_regular(text, numbers, coded)
        if has_quotes and len(rows) != line_count(content) + 1:
            return None
        return (rows[:-1] if has_quotes else rows), {}, ""

    def _parse(self, text: str) -> _Parsed:
        """The way that takes any text.

        Only the parser knows if the text ends inside quotes. Either way, the appended marker makes
        the last row too wide, so the parser hands that row back.
        """
        marker = 'x"' + self.separator * len(self.header)
        names = [str(place) for place in range(len(self.header))]
        refused: dict[int, str] = {}

        def set_aside(row: pa.csv.InvalidRow) -> str:
            refused[row.number - 1] = row.text
            return "skip"

        content = (_close_up_quotes(text, self.separator) + marker).encode()
        rows = pa.csv.read_csv(
            pa.BufferReader(content),
            pa.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            pa.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pa.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
        if '"' in text and len(rows) + len(refused) <= text.count("\n"):
            self._refuse_stray_quotes(text)
        unfinished = refused.popitem()[1].removesuffix(marker)
        ragged = dict(zip(refused, split_rows(iter(refused.values()), self.separator), strict=True))
        return (_with_rows(rows, ragged) if ragged else rows), ragged, unfinished

    def _refuse_stray_quotes(self, text: str) -> None:
        """Two of them would make one cell of all the rows between, and pyarrow would allow it."""
        within_cells = 0
        for cell in re.finditer(_quoted_cell(self.separator) + "(?= *(.?))", text):
            if "\n" in cell[1] and cell[2] not in ("", self.separator) and self.separator != " ":
                row = self._next_row + text.count("\n", 0, cell.start()) - within_cells
                raise ValueError(f"{self.name}, row {row}: a quote is never closed.")
            within_cells += cell[1].count("\n")

    def _block(
        self,
        text: str,
        rows: pa.Table,
        ragged: dict[int, list[str]],
        is_coded: dict[int, bool],
        is_last: bool,
    ) -> Block:
        """``is_coded`` has an entry for each column that is wanted."""
        row_numbers = np.arange(self._next_row, self._next_row + len(rows))
        self._next_row += len(rows)
        widths = np.zeros(len(rows), int)
        for position, cells in ragged.items():
            widths[position] = len(cells) * self._misfits(cells)
        is_empty = _empty_rows(rows) & (widths == 0)
        if is_empty.any() and len(self.header) > 1:
            is_row = ~self._skip_blank_lines(text, row_numbers, is_last)
            rows, row_numbers = rows.filter(is_row), row_numbers[is_row]
            widths, is_empty = widths[is_row], is_empty[is_row]
        columns = {place: trimmed(rows[place], is_coded[place]) for place in is_coded}
        block = Block(columns, row_numbers, is_empty)
        width = counted(len(self.header), "column")
        block.flag(
            widths > 0,
            None,
            lambda row: f"it has {counted(widths[row], 'cell')}, but the table has {width}",
        )
        block.flag(self._repeated_headers(rows), None, lambda _: "it repeats the header")
        if is_last and len(filled := np.flatnonzero(~is_empty)) > 1:
            is_total = (np.arange(len(rows)) == filled[-1]) & self._is_total(rows, filled[-1])
            block.flag(is_total, None, lambda _: "it looks like a row of totals")
        return block

    def _skip_blank_lines(self, text: str, row_numbers: Indices, is_last: bool) -> Mask:
        """Which rows are blank lines. pyarrow gives the same for a row of empty cells."""
        lines = re.sub(_quoted_cell(self.separator), "x", text).split("\n")[: len(row_numbers)]
        is_blank = np.array([not line.strip() and self.separator not in line for line in lines])
        # Those that end the file move no row from its place, and are not worth a message.
        end = np.flatnonzero(~is_blank).max(initial=0) if is_last else len(lines)
        if len(skipped := row_numbers[:end][is_blank[:end]]):
            self._blank_lines += len(skipped)
            self._first_blank_line = self._first_blank_line or skipped[0]
        return is_blank

    def _repeated_headers(self, rows: pa.Table) -> Mask:
        """Files that were joined end to end have them."""
        repeats = np.full(len(rows), self._has_words_in_header)
        for name, cells in zip(self.header, rows.itercolumns(), strict=True):
            if not repeats.any() or cells.type == pa.float64():
                return np.zeros(len(rows), bool)
            repeats &= pc.equal(trimmed(cells), name).to_numpy()
        return repeats

    def _is_total(self, rows: pa.Table, position: int) -> bool:
        """Whether a row opens with a word such as Total, new to its column and to the model."""
        for cells in rows.itercolumns():
            if (cell := cells[position].as_py()) is not None and (word := str(cell).strip()):
                is_new = word.lower() not in self._known_values
                is_alone = pc.sum(pc.equal(cells, cell)).as_py() == 1
                return bool(_TOTAL.fullmatch(word)) and is_new and is_alone
        return False

    def _misfits(self, cells: list[str]) -> bool:
        """Whether a row of another width may have its cells under the wrong names.

        An empty cell too many may be a missing value that a stray separator has pushed out.
        """
        width = len(self.header)
        if len(cells) < width:
            return any(cells) and any(self.header[len(cells) :])
        return any(cells)


def _require_short_lines(text: str, name: str, first_row: int) -> None:
    start = 0
    while len(text) - start > MAX_LINE_LENGTH:
        end = text.rfind("\n", start, start + MAX_LINE_LENGTH + 1)
        if end < 0:
            row = first_row + text.count("\n", 0, start)
            raise ValueError(
                f"{name}, row {row}: the line is longer than the limit of {MAX_LINE_LENGTH:,} "
                "characters."
            )
        start = end + 1


def _has_spaced_quotes(content: bytes, separator: str) -> bool:
    """pyarrow takes a quote for part of the cell if a space comes before it."""
    if separator == " " or b" " not in content:
        return False
    codes = np.frombuffer(content, np.uint8)  # several times quicker than a search for three bytes
    found = (codes[1:-1] == ord(" ")) & (codes[2:] == ord('"'))
    return bool(found.any() and (codes[:-2][found] == separator.encode()[-1]).any())


def _close_up_quotes(text: str, separator: str) -> str:
    if not _has_spaced_quotes(text.encode(), separator):
        return text
    return re.sub(_quoted_cell(separator), r"\1", text)


def _quoted_cell(separator: str) -> str:
    return rf'(?<![^\n{re.escape(separator)}]) *("[^"]*(?:""[^"]*)*"?)'


def _with_rows(rows: pa.Table, ragged: dict[int, list[str]]) -> pa.Table:
    """Puts the ragged rows back in their places, cut or padded."""
    columns = {
        name: [cells[place] if place < len(cells) else "" for cells in ragged.values()]
        for place, name in enumerate(rows.column_names)
    }
    positions = np.r_[np.delete(np.arange(len(rows) + len(ragged)), list(ragged)), list(ragged)]
    return pa.concat_tables([rows, pa.table(columns, rows.schema)]).take(np.argsort(positions))


def trimmed(cells: pa.ChunkedArray, is_coded: bool = False) -> pa.ChunkedArray:
    """Text without the spaces around it. Coded text is a dictionary, whose entries may repeat."""
    if is_coded and cells.type == pa.string():
        cells = cells.dictionary_encode()
    if cells.type != _CODED_TEXT:
        return pc.utf8_trim_whitespace(cells) if cells.type == pa.string() else cells
    chunks = [(chunk.indices, pc.utf8_trim_whitespace(chunk.dictionary)) for chunk in cells.chunks]
    coded = [pa.DictionaryArray.from_arrays(*chunk, safe=False) for chunk in chunks]
    return pa.chunked_array(coded, _CODED_TEXT)


def _empty_rows(rows: pa.Table) -> Mask:
    is_empty = np.ones(len(rows), bool)
    for cells in rows.itercolumns():
        if not is_empty.any():
            break
        is_text = cells.type != pa.float64()
        is_empty &= (pc.equal(trimmed(cells), "") if is_text else cells.is_null()).to_numpy()
    return is_empty
