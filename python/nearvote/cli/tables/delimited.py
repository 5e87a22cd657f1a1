"""CSV and TSV, parsed by pyarrow a piece at a time. Every cell stays text."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nearvote.cli.limits import MAX_LINE_LENGTH
from nearvote.cli.messages import counted
from nearvote.cli.tables.layout import Expectation, find_layout, split_rows
from nearvote.cli.tables.table import Block, Fault, Mask, Table

_TOTAL = r"^((grand |sub)?totals?|sum|summe|gesamt|totale|totaal|average|mean):?$"


class DelimitedTable(Table):
    separator: str

    def __init__(
        self,
        name: str,
        pieces: Iterator[str],
        expected: Expectation,
        share_read: Callable[[], float | None],
        notes: list[str],
    ) -> None:
        head = next(pieces)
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
        self._notes = notes

    def type_of(self, place: int) -> pa.DataType:
        return pa.string()

    def share_read(self) -> float | None:
        return self._share_read()

    def blocks(self, places: Sequence[int]) -> Iterator[Block]:
        unfinished, count, first, last = "", 0, 0, 0
        for piece, following in pairwise(chain(filter(None, self._pieces), [""])):
            is_last = not following or following.isspace()
            text = unfinished + piece + ("\n" if not following and piece[-1] != "\n" else "")
            _require_short_lines(text, self.name, self._next_row)
            rows, ragged, unfinished = self._parse(text)
            block = self._block(rows, ragged, places, is_last)
            if len(block):
                count += len(block)
                first, last = first or block.row_numbers[0], block.row_numbers[-1]
                yield block
            if len(unfinished) > MAX_LINE_LENGTH:
                break
        if unfinished:
            raise ValueError(f"{self.name}, row {self._next_row}: a quote is never closed.")
        if count and (empty := last - first + 1 - count):
            self._notes.append(f"{self.name}: skipped {counted(empty, 'empty row')}.")

    def _parse(self, text: str) -> tuple[pa.Table, dict[int, list[str]], str]:
        """The whole rows, the cells of those of another width, and the unfinished row's text.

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
        self, rows: pa.Table, ragged: dict[int, list[str]], places: Sequence[int], is_last: bool
    ) -> Block:
        misfits = {at: len(cells) for at, cells in ragged.items() if self._misfits(cells, places)}
        is_misfit = np.zeros(len(rows), bool)
        is_misfit[list(misfits)] = True
        filled = _filled_rows(rows) | is_misfit
        positions = np.flatnonzero(filled)
        columns = {place: pc.utf8_trim_whitespace(rows.column(place)) for place in places}
        block = Block(columns, self._next_row + np.arange(len(rows))).only(filled)
        self._next_row += len(rows)

        def widths(row: int) -> str:
            found = counted(misfits[int(positions[row])], "cell")
            return f"it has {found}, but the table has {counted(len(self.header), 'column')}"

        if misfits:
            block.faults.append(Fault(is_misfit[filled], None, widths))
        if is_last and len(block) > 1 and _is_total(rows, positions[-1]):
            is_total = positions == positions[-1]
            block.faults.append(Fault(is_total, None, lambda _: "it looks like a row of totals"))
        return block

    def _misfits(self, cells: list[str], places: Sequence[int]) -> bool:
        """Whether a row of another width may have its cells under the wrong names."""
        width = len(self.header)
        if len(cells) < width:
            return any(cells) and any(self.header[len(cells) :])
        # Had a stray separator pushed an empty cell out, it would be the last column's. That is no
        # matter for a column in use, where an empty cell is bad anyway.
        return any(cells[width:]) or (any(cells) and width - 1 not in places)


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


def _close_up_quotes(text: str, separator: str) -> str:
    """pyarrow takes a quote for part of the cell if a space comes before it."""
    if '"' not in text or f'{separator} "' not in text or separator == " ":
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


def _filled_rows(rows: pa.Table) -> Mask:
    filled = np.zeros(len(rows), bool)
    for cells in rows.itercolumns():
        if filled.all():
            break
        filled |= pc.not_equal(pc.utf8_trim_whitespace(cells), "").to_numpy()
    return filled


def _is_total(rows: pa.Table, position: int) -> bool:
    """Whether the row opens with a word such as Total, which no other row has in that column."""
    for cells in rows.itercolumns():
        if word := cells[position].as_py().strip():
            is_total = re.match(_TOTAL, word, re.IGNORECASE)
            return bool(is_total) and pc.sum(pc.equal(cells, cells[position])).as_py() == 1
    return False
