"""Dates as people write them: 2024-03-31T14:05Z, 31.03.2024, 3/31/24 2:05 PM, 31 Mar 2024."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearvote._base.types import Mask
from nearvote.cli.tables.numbers import matching

Dates = NDArray[np.datetime64]

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)", r"(?P<year>\d{4}|\d\d)"
_MONTH_NAME = rf"(?P<month_name>{'|'.join(_MONTHS)})[a-z]*\.?"
_TIME = (
    r"(?:[t ,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_CLEAR_FORMS = [
    rf"(?P<year>\d{{4}})[-/.]{_MONTH}[-/.]{_DAY}",
    rf"{_DAY}\.{_MONTH}\.(?P<year>\d{{4}})",
    rf"(?P<day>\d\d)\.(?P<month>\d\d)\.{_YEAR}",
    rf"{_DAY}[-. ]*{_MONTH_NAME}[-, ]*{_YEAR}",
    rf"{_MONTH_NAME} {_DAY},? (?P<year>\d{{4}})",
]
#: The form that has two readings, by the name that ``--date-order`` gives each.
_ORDERED_FORMS = {
    "dmy": rf"{_DAY}[-/]{_MONTH}[-/]{_YEAR}",
    "mdy": rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}",
}
#: As in POSIX, the two-digit years from this one on are those of the 1900s.
_PIVOT_YEAR = 69


def is_date(texts: pa.ChunkedArray) -> Mask:
    """By its form alone."""
    forms = [*_CLEAR_FORMS, _ORDERED_FORMS["dmy"]]
    return np.any([matching(texts, _pattern(form)) for form in forms], axis=0)


def order_shown(texts: pa.ChunkedArray) -> str | None:
    """The order of day and month in which more of these are dates, if there is one."""
    counts = {order: (~np.isnat(parse_dates(texts, order))).sum() for order in _ORDERED_FORMS}
    return None if counts["dmy"] == counts["mdy"] else max(counts, key=counts.__getitem__)


def has_two_readings(texts: pa.ChunkedArray) -> Mask:
    day_first, month_first = (parse_dates(texts, order) for order in _ORDERED_FORMS)
    return ~np.isnat(day_first) & ~np.isnat(month_first) & (day_first != month_first)


def parse_dates(texts: pa.ChunkedArray, order: str) -> Dates:
    """NaT stands for whatever is not a date. A time with an offset is converted to UTC."""
    with suppress(pa.ArrowInvalid):
        return as_dates(pc.if_else(pc.equal(texts, ""), None, texts))
    encoded = pc.utf8_lower(texts).dictionary_encode().combine_chunks()
    dates = np.full(len(encoded.dictionary), np.datetime64("NaT"), "datetime64[us]")
    for rows, fields in _matches(encoded.dictionary, [*_CLEAR_FORMS, _ORDERED_FORMS[order]]):
        dates[rows] = _assembled(fields)
    return dates[encoded.indices.to_numpy()]


def as_dates(cells: pa.ChunkedArray) -> Dates:
    return cells.cast(pa.timestamp("us"), safe=False).to_numpy()


def _pattern(form: str) -> str:
    return f"(?i)^{form}{_TIME}$"


def _matches(texts: pa.Array, forms: list[str]) -> Iterator[tuple[Mask, dict[str, pa.Array]]]:
    for form in forms:
        found = pc.extract_regex(texts, _pattern(form))
        if found.null_count < len(found):
            fields = dict(zip(found.type.names, found.drop_null().flatten(), strict=True))
            yield found.is_valid().to_numpy(zero_copy_only=False), fields


def _assembled(fields: dict[str, pa.Array]) -> Dates:
    def number(name: str, kind: str = "int64") -> NDArray[Any]:
        return pc.utf8_lpad(fields[name], 1, "0").cast(kind).to_numpy()

    year, day, hour, minute = map(number, ["year", "day", "hour", "minute"])
    second = number("second", "float64")
    is_short = pc.binary_length(fields["year"]).to_numpy() == 2
    year = year + is_short * np.where(year < _PIVOT_YEAR, 2000, 1900)
    if "month" in fields:
        month = number("month")
    else:
        month = pc.index_in(fields["month_name"], pa.array(_MONTHS)).to_numpy() + 1
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    has_half = matching(fields["half"], ".")
    is_valid = (month >= 1) & (month <= 12) & (days.astype(months.dtype) == months)
    is_valid &= (hour <= np.where(has_half, 12, 24)) & (minute < 60) & (second < 61)
    hour = np.where(has_half, hour % 12 + 12 * matching(fields["half"], "p"), hour)
    zone = 60 * number("zone_hour") + number("zone_minute")
    minutes = 60 * hour + minute + np.where(matching(fields["sign"], "-"), zone, -zone)
    since_midnight = np.round((60 * minutes + second) * 1e6).astype("timedelta64[us]")
    return np.where(is_valid, days + since_midnight, np.datetime64("NaT"))
