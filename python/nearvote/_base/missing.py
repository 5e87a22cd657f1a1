"""The ways in which people and programs write that a cell has no value."""

from typing import Any

_SPREADSHEET_ERRORS = {
    *["#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!"],
    *["#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#python!"],
    "#getting_data",
}
#: In lower case, what is missing even among categories.
MARKERS = frozenset(
    {"", "n/a", "n.a.", "nan", "null", "(null)", "<na>", "\\n", "?", *_SPREADSHEET_ERRORS}
)
#: NA is also a country's code, so it is missing among categories only where there is no null.
TEXT_FILE_MARKERS = MARKERS | {"na"}
#: These are missing among numbers or dates, though they could name a category.
WORDS = TEXT_FILE_MARKERS | {
    *["none", "nil", "nat", "missing", "unknown", "undefined", "0000-00-00", "0000-00-00 00:00:00"],
    *[".", "..", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"],
}


def is_null(value: Any) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA, which cannot say if it equals itself."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def is_missing(value: Any, words: frozenset[str] = WORDS) -> bool:
    return value.strip().lower() in words if isinstance(value, str) else is_null(value)
