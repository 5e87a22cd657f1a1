"""The ways in which people and programs write that a cell has no value. All are in lower case."""

_SPREADSHEET_ERRORS = {"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
#: These are missing even among categories or labels.
MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "null", "(null)", "<na>", "\\n", "?", *_SPREADSHEET_ERRORS}
)
#: These are missing among numbers or dates, though they could name a category.
WORDS = MARKERS | {
    *["none", "nil", "nat", "missing", "unknown", "undefined", "0000-00-00"],
    *[".", "..", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"],
}
