"""What each column of a training table is. docs/columns.md states these rules."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any
from zlib import crc32

import numpy as np

from nearvote._base import missing, notation
from nearvote._base.notation import CURRENCY, FLAG, PLAIN_NUMBER, DoubtError, Notation
from nearvote._base.spelling import (
    EXACT_IN_FLOAT,
    in_order,
    listing,
    source_columns,
    text_of,
    value_key,
)
from nearvote._base.types import Indices
from nearvote._base.validation import require_choice
from nearvote._space.cells import Cells, Coded, Dates, Numbers, Strings, Vectors, as_coded
from nearvote._space.columns import (
    COLUMN_TYPES,
    NUMBER_TYPES,
    BadCellsError,
    CategoryColumn,
    Column,
    DateColumn,
    IgnoredColumn,
    NumberColumn,
    TextColumn,
    texts_in,
)
from nearvote._space.table import Table

#: So few different values can be categories whatever they look like.
_FEW = 20
#: Values repeat if each has this many rows on average.
_REPEATS = 3
#: A word among numbers is stray in this many cells; among many numbers, also in this share.
_STRAY_CELLS, _STRAY_SHARE = 2, 0.05
#: Words help where over this share of the rows have a value that too few others have to learn it.
_RARE_SHARE, _RARE_ROWS = 0.02, 5
#: Texts with so many words on average are sentences, unless each has so many rows.
_SENTENCE_WORDS, _STOCK_PHRASE_ROWS = 4, 100
#: A column with this share of different values names its rows.
_NEARLY_ALL = 0.9
#: A spelling is a slip if another of the same word is so many times as common.
_SLIP_RATIO = 10
#: About so many of a column's different values show what it holds.
_WITNESSES = 2000
#: Such as V57, 85123A and 02134-1234, which show that the numbers beside them are codes too.
_CODE = re.compile(r"[A-Z][^a-z]*\d.*|\d+[A-Z]\w*|\d+([-/]\d+)+|\d+(\.\d+){2,}")
#: The part of a reference that varies: C-1234, or a UUID or hash.
_SERIAL = re.compile(r"[\da-fA-F]*\d[-\da-fA-F]*|(?<![^-])[a-fA-F]{4,}(?![^-])")
_MEASUREMENT = re.compile(r"\D*\d[\d,]*[.,]\d+\D*")
#: In scripts without spaces, a word has about two characters.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\W\d_]+")
#: The kinds whose cells have a notation, if they come as text.
_WRITTEN = ("number", "date")
_SECONDS_IN_DECADE = 10 * 365.2425 * 86400


def infer_columns(
    table: Table, rows: Indices | None = None, column_kinds: Mapping[Any, str] | None = None
) -> tuple[Column, ...]:
    """The columns that these rows show, or that ``column_kinds`` names.

    A cell that does not fit its column, or is open to doubt, is refused when the column reads it.
    """
    names, named = table.names or range(table.shape[1]), named_kinds(table, column_kinds)
    found: list[tuple[Column, Cells | None]] = []
    for place, (name, kind) in enumerate(zip(map(str, names), named, strict=True)):
        cells = None if kind == "ignored" else table.column(place)
        if isinstance(cells, Vectors):
            raise ValueError(f"Column {table.title(place)} of X holds lists that differ in length.")
        if cells is None:
            found.append((IgnoredColumn(name, "column_kinds names it"), cells))
        else:
            column = _inferred(name, cells, rows, kind, table.has_types)
            found.append((column.settled(cells, table.notation), cells))
    is_written = any(isinstance(cells, Coded | Strings) for c, cells in found if c.kind in _WRITTEN)
    shown = _notation_of(found) if is_written else Notation()
    return tuple(_completed(column, cells, shown) for column, cells in found)


def named_kinds(table: Table, column_kinds: Mapping[Any, str] | None) -> list[str | None]:
    """The kind of each column that has been given one, by its name or else by its position."""
    kinds: list[str | None] = [None] * table.shape[1]
    if not isinstance(column_kinds, Mapping | None):
        raise ValueError(f"column_kinds must be a dict or None, not {column_kinds!r}.")
    names = table.names or []
    for key, kind in (column_kinds or {}).items():
        require_choice(f"column_kinds[{key!r}]", kind, COLUMN_TYPES)
        places = [place for place, name in enumerate(names) if name == key]
        if not places and isinstance(key, int | np.integer) and 0 <= key < len(kinds):
            places = [int(key)]
        stems = (s for s, width in source_columns([*map(str, names)]) for _ in range(width or 1))
        if not (places := places or [place for place, stem in enumerate(stems) if stem == key]):
            columns = listing([*map(str, names)]) or f"numbered from 0 to {len(kinds) - 1}"
            raise ValueError(f"column_kinds names {key!r}, but the columns of X are {columns}.")
        for place in places:
            kinds[place] = kind
    return kinds


def _inferred(
    name: str, cells: Cells, rows: Indices | None, kind: str | None, has_types: bool
) -> Column:
    if isinstance(cells, Numbers | Dates):
        if not kind and np.isnan(cells.values[:1]).all() and np.isnan(cells.values).all():
            return IgnoredColumn(name, "it is empty")
        if isinstance(cells, Dates) and kind in (None, "date"):
            return DateColumn(name, has_zone=cells.has_zone)
        if isinstance(cells, Numbers) and kind in (None, "number"):
            return NumberColumn(name)
    coded = as_coded(cells)
    if coded.is_ordered and kind in (None, "category"):
        levels = dict.fromkeys(text_of(v) for v in coded.values if not missing.is_null(v))
        return CategoryColumn(name, tuple(levels), is_ordered=True)
    counts, markers = coded.counted(rows), frozenset({""}) if kind else missing.MARKERS
    is_as_typed = bool(kind) or coded.is_declared
    if not kind:
        if all(missing.is_missing(value, markers) for value in counts):
            return IgnoredColumn(name, "it is empty")
        kind = "category" if coded.is_declared else _kind_of(counts, has_types)
    if kind == "number":
        return NumberColumn(name, unit=_unit_of(_witnesses(counts)))
    if kind == "date":
        is_compact = any(text_of(value)[:8].isdigit() for value in _witnesses(counts))
        return DateColumn(name, "ymd" if is_compact and not any(map(_is_date, counts)) else None)
    if kind == "category":
        spellings: Counter[str] = Counter()
        for value, count in counts.items():
            if (text := text_of(value)).lower() not in markers:
                spellings[text] += count
        texts = in_order([*spellings])
        return CategoryColumn(
            name, tuple(texts if is_as_typed else _without_slips(texts, spellings))
        )
    return TextColumn(name) if kind == "text" else IgnoredColumn(name, "it names single rows")


def _without_slips(texts: list[str], counts: Counter[str]) -> Iterator[str]:
    """A rare "Red" among many "red" is no category, so its cells match the usual spelling.

    The texts are in order, which puts those of one value together.
    """
    for key, run in groupby(texts, value_key):
        alike = list(run)
        if len(alike) > 1 and isinstance(key, str) and len(key) > 1:
            usual = max(alike, key=counts.__getitem__)
            if counts[usual] >= _SLIP_RATIO * (sum(map(counts.__getitem__, alike)) - counts[usual]):
                alike = [usual]
        yield from alike


def _witnesses(values: Iterable[Any]) -> list[Any]:
    """A sample of a column's different values that does not depend on the order of its rows."""
    present = [value for value in values if not missing.is_missing(value)]
    if (step := len(present) // _WITNESSES) < 2:
        return present
    return [v for v in present if crc32(str(v).encode(errors="replace")) % step == 0] or present


def _kind_of(counts: Counter[Any], has_types: bool) -> str:
    """Takes how often each value occurs."""
    values = _witnesses(counts)
    rows = sum(counts[value] for value in values)
    texts = [text_of(value) for value in values]
    # Among months, a season such as 2012-13 is no stray cell: it shows that they are all seasons.
    are_months = bool(texts) and all(map(notation.is_whole_month, texts))
    if are_months or 2 * sum(counts[value] for value in values if _is_date(value)) > rows:
        return "date"
    repeats = rows >= _REPEATS * len(values)
    units = [*map(_unit_in, values)]
    usual = Counter(unit for unit in units if unit is not None).most_common(1)
    if not usual or 2 * units.count(None) >= len(values):
        return _kind_of_words(counts, values)
    fitting = (usual[0][0], "" if usual[0][0] != FLAG else FLAG)
    strays = [
        value
        for value, unit in zip(values, units, strict=True)
        if unit not in fitting and not (unit and (unit == "%" or CURRENCY.fullmatch(unit)))
    ]
    are_whole = sum("." in text or "," in text for text in texts) <= len(strays)
    if strays:
        codes = sum(bool(_CODE.fullmatch(text_of(value))) for value in strays)
        most = max(_STRAY_CELLS, _STRAY_SHARE * rows * (len(values) > _FEW))
        are_common = repeats and sum(counts[value] for value in strays) > most
        is_code = codes > _STRAY_CELLS and (repeats or are_whole)
        are_words = are_common or is_code or usual[0][0] == FLAG or 2 * len(strays) >= len(values)
        return _kind_of_words(counts, values) if are_words else "number"
    is_text = all(isinstance(value, str | bytes) for value in values)
    if not (has_types and is_text and all(map(PLAIN_NUMBER.fullmatch, texts))):
        return "number"
    # The table could have held them as numbers, but for a word that stands for no value.
    has_word = any(missing.is_missing(value) and text_of(value) for value in counts)
    is_lossy = len(set(map(float, texts))) < len(set(texts))
    is_padded = are_whole and any(
        (text[0] == "0" and text != "0") or float(text) > EXACT_IN_FLOAT for text in texts
    )
    are_codes = is_padded or (repeats and (is_lossy or (are_whole and not has_word)))
    return _kind_of_words(counts, values) if are_codes else "number"


def _kind_of_words(counts: Counter[Any], values: list[Any]) -> str:
    """``values`` are the witnesses."""
    if not values:
        return "category"
    rows, texts = sum(counts[value] for value in values), [text_of(v)[:200] for v in values]
    words = [len(_WORD.findall(text)) for text in texts]
    are_sentences = sum(words) >= _SENTENCE_WORDS * len(values)
    if len(counts) <= _FEW and (rows >= 2 * len(values) or not are_sentences):
        return "category"
    has_phrases = 2 * sum(count > 1 for count in words) >= len(words)
    if len({_SERIAL.sub("", text) for text in texts}) <= max(2, len(values) // _FEW):
        if rows < _REPEATS * len(values) and all(map(_MEASUREMENT.fullmatch, texts)):
            return "number"  # its cells are then refused, and not lost in silence
        is_spaced = 2 * sum(" " in text for text in texts) > len(values)
        if not (is_spaced and has_phrases):
            return "ignored" if len(values) > _NEARLY_ALL * rows else "category"
    rare = sum(counts[value] for value in values if counts[value] < _RARE_ROWS)
    if are_sentences and rows < _STOCK_PHRASE_ROWS * len(values):
        return "text"
    is_text = rare > _RARE_SHARE * rows if has_phrases else 2 * len(values) > rows
    return "text" if is_text else "category"


def _is_date(value: Any) -> bool:
    is_typed = isinstance(value, datetime.date | np.datetime64) or hasattr(value, "to_timestamp")
    return is_typed or (isinstance(value, str | bytes) and notation.has_date_form(text_of(value)))


def _unit_in(value: Any) -> str | None:
    """None if the value is not a number."""
    if isinstance(value, NUMBER_TYPES):
        return FLAG if isinstance(value, bool | np.bool_) else ""
    text = text_of(value)
    found = notation.number_in(text, ".") or notation.number_in(text, ",")
    return found and found[1]


def _unit_of(values: list[Any]) -> str | None:
    """The commonest unit. A currency counts even if most cells go without."""
    if not any(isinstance(value, str | bytes) for value in values):
        return None
    counts = Counter(unit for unit in map(_unit_in, values) if unit is not None)
    units = sorted(counts, key=lambda unit: (-counts[unit], unit)) or [""]
    return units[0] or next(filter(CURRENCY.fullmatch, units), "")


def _notation_of(found: list[tuple[Column, Cells | None]]) -> Notation:
    """What the columns of a table agree on. Fractions that came as numbers had a point."""
    marks, orders = set(), set()
    for column, cells in found:
        if isinstance(column, DateColumn):
            orders.add(column.date_order)
        elif isinstance(column, NumberColumn) and isinstance(cells, Numbers):
            has_fractions = cells.values.dtype.kind == "f" and np.modf(cells.values)[0] > 0
            marks.add("." if np.any(has_fractions) else None)
        elif isinstance(column, NumberColumn) and cells is not None:
            marks.add(
                column.decimal_mark or notation.decimal_mark_shown(_witnesses(texts_in(cells)))
            )
    agreed = (each - {None, "ymd"} for each in (marks, orders))
    return Notation(*(each.pop() if len(each) == 1 else None for each in agreed))


def _completed(column: Column, cells: Cells | None, shown: Notation) -> Column:
    """With the table's notation where the column shows none, and with what its dates show."""
    if isinstance(column, NumberColumn) and column.unit is not None:
        return replace(column, decimal_mark=column.decimal_mark or shown.decimal_mark)
    if not isinstance(column, DateColumn) or cells is None:
        return column
    column = replace(column, date_order=column.date_order or shown.date_order)
    if not isinstance(cells, Dates):
        column = replace(column, has_zone=_has_zone(column, as_coded(cells)))
    try:
        seconds = column.encode(cells)
    except BadCellsError as error:
        seconds = error.values
    if np.isnan(seconds).all():
        return column
    first, last = (int(end(seconds) // _SECONDS_IN_DECADE) for end in (np.nanmin, np.nanmax))
    return replace(column, years=(1960 + 10 * first, 1999 + 10 * last))


def _has_zone(column: DateColumn, cells: Coded) -> bool:
    zones = []
    for value in _witnesses(cells.counted()):
        with suppress(DoubtError):
            zones.append(getattr(column.date(value), "tzinfo", None) is not None)
    return 2 * sum(zones) > len(zones)
