"""Which separator a text file uses, and which of its rows is the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nearvote._base import missing
from nearvote._base.spelling import column_key
from nearvote.cli.limits import MAX_COLUMNS, MAX_HEADER_ROW

_SEPARATORS = ",;\t|"
#: So many rows below a would-be header show how wide the table is.
_WITNESSES = 20
#: Digits and no letter but an exponent's, whatever signs stand around them; or a truth value.
_NUMBER = re.compile(r"(?i)\W*\d[\W\d]*(e[-+]?\d+)?|true|false")


@dataclass(frozen=True)
class Expectation:
    """What the options and the model say of a table before it is opened."""

    names: Sequence[str]
    separator: str | None
    has_header: bool
    #: How many numbers a row holds, at least. This serves where no names are known.
    numbers: int = 0
    #: The model's categories and classes, which are data whatever they spell.
    values: Sequence[str] = ()


@dataclass(frozen=True)
class Layout:
    """How a text file is split into cells, and where its rows start."""

    separator: str
    header: list[str]
    #: The number of the first row below the header, and where in the text it starts.
    first_row: int
    start: int


@dataclass(frozen=True)
class _Row:
    """A row that is not empty, with its number and the place in the text where it ends."""

    number: int
    end: int
    cells: list[str]


def split_rows(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)  # lines are limited elsewhere, with a clearer message
    for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
        yield [cell.strip() for cell in cells]


def find_layout(text: str, expected: Expectation) -> Layout | None:
    """The likeliest layout of a file that starts with ``text``, or None if it has no cells."""
    by_names = expected.names and expected.has_header
    candidates: list[tuple[tuple[float, ...], Layout]] = []
    for separator in expected.separator or _SEPARATORS:
        if rows := _first_rows(text, separator):
            candidates.append((_by_names if by_names else _by_shape)(rows, separator, expected))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _first_rows(text: str, separator: str) -> list[_Row]:
    stream = io.StringIO(text)
    rows = []
    for number, cells in enumerate(split_rows(iter(stream.readline, ""), separator), 1):
        if any(cells):
            rows.append(_Row(number, stream.tell(), cells))
            if len(rows) == MAX_HEADER_ROW + _WITNESSES or len(cells) > MAX_COLUMNS:
                break
    return rows


def _by_names(
    rows: list[_Row], separator: str, expected: Expectation
) -> tuple[tuple[float, ...], Layout]:
    """The header is the first row that spans the table and has the most of the names.

    Directly below a row that spans the table, a single name may be a value in a cell. It is taken
    for one if there is a number beside it, or if it recurs below.
    """
    keys = set(map(column_key, expected.names))

    def spans(place: int) -> bool:
        return _spans(rows[place].cells, rows[place + 1 : place + 1 + _WITNESSES], separator)

    def is_value(place: int, name: str) -> bool:
        row = rows[place]
        if not place or rows[place - 1].number < row.number - 1 or not spans(place - 1):
            return False
        recurs = any(name in below.cells for below in rows[place + 1 :])
        return recurs or _count_numbers(row.cells) > 0

    def merit(place: int) -> tuple[int, bool]:
        found = {key: cell for cell in rows[place].cells if (key := column_key(cell)) in keys}
        if not found or (len(found) == 1 and is_value(place, *found.values())):
            return 0, False
        return len(found), spans(place)

    merits = []
    for place in range(min(len(rows), MAX_HEADER_ROW)):
        merits.append(merit(place))
        if merits[-1] == (len(keys), True):
            break
    place = merits.index(max(merits))
    if not merits[place][0]:  # the header then serves only to list the columns in an error
        place = next(filter(spans, range(len(merits))), 0)
    layout = _below_header(rows, place, separator)
    return (*merits[place], len(layout.header) > 1), layout


def _spans(cells: list[str], below: list[_Row], separator: str) -> bool:
    """Whether a row is as wide as those below, and has a cell over most of their columns."""
    if not below:
        return True
    in_use = {place for row in below for place, cell in enumerate(row.cells) if cell}
    is_as_wide = len(_header(cells, below, separator)) == _usual_width(below)
    return is_as_wide and 2 * sum(map(bool, cells)) > min(len(in_use), _usual_width(below))


def _by_shape(
    rows: list[_Row], separator: str, expected: Expectation
) -> tuple[tuple[float, ...], Layout]:
    """The table starts at the first row that is as wide as most, and that is no padded title."""
    width = _usual_width(rows)
    full = [row for row in rows if len(row.cells) == width]
    cells = [cell for row in full for cell in row.cells]
    merit = (width >= expected.numbers, _count_numbers(cells) / len(cells), len(full), width)

    def is_title(row: _Row) -> bool:
        filled = sum(map(bool, row.cells))
        if not any(map(_is_word, row.cells)):
            return False
        if len(row.cells) != width:
            return 2 * _count_numbers(row.cells) <= filled < min(width, expected.numbers + 1)
        return _count_numbers(row.cells) == 0 and filled < min(width, expected.numbers)

    place = next((i for i, row in enumerate(rows) if not is_title(row)), 0)
    if expected.has_header and _is_header(rows[place].cells, rows[place + 1 :]):
        return merit, _below_header(rows, place, separator)
    filled = max(_filled_width(row.cells) for row in full)
    names = [f"column{i + 1}" if i < max(filled, expected.numbers) else "" for i in range(width)]
    if expected.has_header and place:
        return merit, Layout(separator, names, rows[place - 1].number + 1, rows[place - 1].end)
    return merit, Layout(separator, names, 1, 0)


def _is_header(cells: list[str], below: list[_Row]) -> bool:
    filled = [cell for cell in cells if cell]
    if filled != [str(i) for i in range(len(filled))]:
        return _count_numbers(cells) == 0 and any(map(_is_word, cells))
    # pandas numbers unnamed columns from 0, but a short row of integers can look the same.
    if len(filled) < 4 and all(cell.isdecimal() for row in below for cell in row.cells):
        raise ValueError(
            f"the first row, {','.join(cells)}, may be a header or data. Name the columns with "
            "--features, or use --no-header."
        )
    return True


def _below_header(rows: list[_Row], place: int, separator: str) -> Layout:
    row = rows[place]
    header = _header(row.cells, rows[place + 1 : place + 1 + _WITNESSES], separator)
    return Layout(separator, header, row.number + 1, row.end)


def _header(cells: list[str], below: list[_Row], separator: str) -> list[str]:
    """One name for each cell of a usual row, where the difference has an innocent cause."""
    width = _usual_width(below) if below else len(cells)
    if width <= len(cells):
        return cells[: max(width, _filled_width(cells))]
    if all(_filled_width(row.cells) <= len(cells) for row in below):
        return cells + [""] * (width - len(cells))
    # R gives its row names no header cell. With commas, a decimal comma would look the same.
    has_row_names = (
        len({row.cells[0] for row in below if len(row.cells) == width}) == len(below) > 1
    )
    if has_row_names and width == len(cells) + 1 and separator != ",":
        return ["", *cells]
    return cells


def _usual_width(rows: list[_Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def _filled_width(cells: list[str]) -> int:
    return next((len(cells) - i for i, cell in enumerate(reversed(cells)) if cell), 0)


def _is_word(cell: str) -> bool:
    return cell.lower() not in missing.WORDS and not _NUMBER.fullmatch(cell)


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
