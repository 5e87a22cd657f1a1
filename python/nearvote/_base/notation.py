"""Numbers and dates as people type them: 1.234,5 and ($12.00) and 12 kg; 3/31/24 2:05 PM."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone


@dataclass(frozen=True)
class Notation:
    """A notation settles what a cell alone may leave open. None stands for not known."""

    decimal_mark: str | None = None
    #: "dmy" or "mdy"; or "ymd", under which 20240131 is a date.
    date_order: str | None = None


class DoubtError(ValueError):
    """A cell has two readings. ``field`` names the part of a notation that would choose, if any."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


#: The units of a time of day or a duration, which is read as seconds, and of true and false.
CLOCK, FLAG = "h:mm", "true or false"
TWO_MARKS = "may have a decimal mark or a thousands separator"
FLAGS = {"true": 1, "false": 0}
PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
CURRENCY = re.compile(
    r"[A-Z]{0,2}[$\xa2-\xa5\u0e3f\u20a0-\u20bf\uffe0\uffe1\uffe5\uffe6]"
    r"|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|(?:Rs|Rp|kr|Fr)\.?"
)
#: Full-width digits and signs, the typographic minus and apostrophe, and spaces that do not break.
_ASCII_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2212\u2019\xa0\u202f\u2009", "-'   "
)
_DIGITS = {
    ".": r"(?:\d+|[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?|\.\d+",
    ",": r"(?:\d+|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d*)?|,\d+",
}
_TO_PLAIN = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
#: Such as kg, m2, /month and sq ft.
_UNIT = r"(?:[^\W\d_]|\xb0|/(?=[a-z]))[^\s\d()]{0,11}(?:(?<=m)[23]|(?: [a-z]{1,6}\.?){1,2})?"
_AMOUNT = {
    mark: re.compile(
        rf"(?P<sign>[-+(]?)(?:(?P<before>{CURRENCY.pattern}) *(?P<late_sign>[-(]?))?"
        rf"(?P<digits>{digits})(?P<exponent>[eE][-+]?\d{{1,4}})?(?P<last_sign>-?) *"
        rf"(?P<after>%|{CURRENCY.pattern}|{_UNIT})?(?P<bracket>\)?)"
    )
    for mark, digits in _DIGITS.items()
}
_TIME = (
    r"(?P<hour>\d{1,4}):(?P<minute>[0-5]\d)(?::(?P<second>(?:[0-5]\d|60)(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)?"
)
_CLOCK = re.compile(rf"(?:(?P<days>-?\d{{1,6}}) days?,? \+?)?{_TIME}", re.IGNORECASE)


def number_in(text: str, mark: str | None) -> tuple[float, str] | None:
    """The number that a trimmed text holds and its unit, which may be empty. Otherwise None."""
    if mark != "," and PLAIN_NUMBER.fullmatch(text):
        return float(text), ""
    if text.lower() in FLAGS:
        return FLAGS[text.lower()], FLAG
    if ":" in text:
        clock = _CLOCK.fullmatch(text)
        return clock and (_elapsed(clock, int(clock["days"] or 0)).total_seconds(), CLOCK)
    if mark:
        return _amount(text, mark)
    with_point, with_comma = _amount(text, "."), _amount(text, ",")
    if with_point and with_comma and "," in text and with_point != with_comma:
        raise DoubtError(TWO_MARKS, "decimal_mark")
    return with_point or with_comma


def is_number(text: str) -> bool:
    """With either decimal mark, and any unit."""
    return bool(number_in(text, ".") or number_in(text, ","))


def _amount(text: str, mark: str) -> tuple[float, str] | None:
    parts = _AMOUNT[mark].fullmatch(text if text.isascii() else text.translate(_ASCII_FORMS))
    if not parts:
        return None
    sign, before, late_sign, digits, exponent, last_sign, after, bracket = parts.groups("")
    signs, unit = sign + late_sign + last_sign + bracket, before + after
    # Accountants put a minus last, but so does the grade 2-.
    is_grade = last_sign and mark not in digits
    if signs not in ("", "+", "-", "()") or is_grade:
        return None
    power = int(exponent[1:] or 0) - 2 * (unit == "%")
    value = float(f"{digits.translate(_TO_PLAIN[mark])}e{power}")
    is_plural = len(unit) > 3 and unit.endswith("s")
    return value if signs in ("", "+") else -value, unit[:-1] if is_plural else unit


def decimal_mark_shown(texts: Iterable[str]) -> str | None:
    """The mark that most of these numbers call for, if any does."""
    votes, has_dollars = {".": 0, ",": 0}, False
    for text in texts:
        if "." in text or "," in text or not text.isascii():
            with_point, with_comma = _amount(text, "."), _amount(text, ",")
            if with_point and with_comma and with_point != with_comma:
                has_dollars |= with_point[1] in ("$", "\xa3")  # those go with a decimal point
            elif with_point != with_comma:
                votes["." if with_point else ","] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) or has_dollars else None


_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DAY, _MONTH = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
_YEAR, _FULL_YEAR = r"(?P<year>\d{4}|\d\d)", r"(?P<year>\d{4})"
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
DATE_START = re.compile(rf"-?\d+\D|{_WEEKDAY}(?:\d|{_MONTH_NAME}[-/ ])", re.IGNORECASE)
_ZONE = r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>[01]\d):?(?P<minutes>\d\d)?)?"
_ZONE += r"(?P<zone_name>(?<= )(?-i:[A-Z]{1,3}T))?"


def _form(day: str) -> re.Pattern[str]:
    return re.compile(rf"{day}(?:[t ,]+{_TIME}{_ZONE})?", re.IGNORECASE)


_CLEAR_FORMS = [
    _form(rf"{_FULL_YEAR}[-/.]{_MONTH}[-/.]{_DAY}"),
    _form(rf"{_DAY}\.{_MONTH}\.{_FULL_YEAR}"),
    _form(rf"(?P<day>\d\d)\.(?P<month>\d\d)\.{_YEAR}"),
    _form(rf"{_WEEKDAY}{_DAY}[-. ]*{_MONTH_NAME}[-, ]*{_YEAR}"),
    _form(rf"{_WEEKDAY}{_MONTH_NAME} {_DAY}(?:st|nd|rd|th)?,? {_FULL_YEAR}"),
    re.compile(rf"{_WEEKDAY}{_MONTH_NAME} +{_DAY} {_TIME}{_ZONE} {_FULL_YEAR}", re.IGNORECASE),
]
_ORDERED_FORMS = {
    "dmy": _form(rf"{_DAY}[-/]{_MONTH}[-/]{_YEAR}"),
    "mdy": _form(rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}"),
    "ymd": _form(rf"{_FULL_YEAR}(?P<month>\d\d)(?P<day>\d\d)"),
}
#: 2024-03, 03/2024 and Mar 2024.
_WHOLE_MONTH = re.compile(
    r"((?:19|20)\d\d)-(0[1-9]|1[0-2])"
    rf"|(0[1-9]|1[0-2]|(?:{'|'.join(_MONTHS)})[a-z]*)[-/ ]((?:19|20)\d\d)",
    re.IGNORECASE,
)
#: Two digits stand for one of these years. The rest are as likely a birth as a due date.
_USUAL_YEARS = (1969, 2039)


def has_date_form(text: str) -> bool:
    return any(form.fullmatch(text) for form in (*_CLEAR_FORMS, _ORDERED_FORMS["dmy"]))


def is_whole_month(text: str) -> bool:
    return bool(_WHOLE_MONTH.fullmatch(text))


def date_in(text: str, order: str | None, years: tuple[int, int] | None = None) -> datetime | None:
    """The date that a trimmed text holds, or None. ``years`` are those that two digits may mean."""
    if text[4:5] == "-" == text[7:8] and text[10:11] in "T ":
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if whole := _WHOLE_MONTH.fullmatch(text):
        return datetime(int(whole[1] or whole[4]), _month_number(whole[2] or whole[3]), 1)
    for form in (_ORDERED_FORMS[order], *_CLEAR_FORMS) if order else _CLEAR_FORMS:
        if parts := form.fullmatch(text):
            return _date(parts, years)
    if order in ("dmy", "mdy") or not _ORDERED_FORMS["dmy"].fullmatch(text):
        return None
    day_first, month_first = date_in(text, "dmy", years), date_in(text, "mdy", years)
    if day_first and month_first and day_first != month_first:
        raise DoubtError("may have the day or the month first", "date_order")
    return day_first or month_first


def date_order_shown(texts: Iterable[str]) -> str | None:
    """The order of day and month that most of these dates call for, if any does."""
    found = filter(None, map(_ORDERED_FORMS["dmy"].fullmatch, texts))
    lead = sum((int(parts["day"]) > 12) - (int(parts["month"]) > 12) for parts in found)
    return None if lead == 0 else "dmy" if lead > 0 else "mdy"


def _date(parts: re.Match[str], years: tuple[int, int] | None) -> datetime | None:
    year = int(parts["year"]) if len(parts["year"]) > 2 else _full_year(int(parts["year"]), years)
    if parts["zone_name"]:
        raise DoubtError("names its time zone in letters, which several zones share. Use an offset")
    zone = None
    if int(parts["hour"] or 0) > (12 if parts["half"] else 24):
        return None
    if parts["utc"] or parts["sign"]:
        offset = timedelta(hours=int(parts["hours"] or 0), minutes=int(parts["minutes"] or 0))
        zone = timezone(-offset if parts["sign"] == "-" else offset)
    try:
        day = datetime(year, _month_number(parts["month"]), int(parts["day"]), tzinfo=zone)
        return day + _elapsed(parts) if parts["hour"] else day
    except (ValueError, OverflowError):
        return None


def _month_number(month: str) -> int:
    return int(month) if month.isdigit() else _MONTHS.index(month[:3].casefold()) + 1


def _full_year(digits: int, years: tuple[int, int] | None) -> int:
    for first, last in (years or _USUAL_YEARS, _USUAL_YEARS):
        if found := range(first + (digits - first) % 100, last + 1, 100):
            break
    if len(found) != 1:
        raise DoubtError("leaves its century open. Write the years with four digits")
    return found[0]


def _elapsed(time: re.Match[str], days: int = 0) -> timedelta:
    hour = int(time["hour"])
    if half := time["half"]:
        hour = hour % 12 + 12 * (half.lower() == "pm")
    return timedelta(days, float(time["second"] or 0), minutes=int(time["minute"]), hours=hour)
