"""Numbers and dates that a table holds as text, as a CSV reader leaves them when in any doubt."""

import warnings
from typing import Any

import numpy as np

from nearvote._base.missing import WORDS
from nearvote._base.types import Floats
from nearvote._space.frames import Categories, Numbers, from_numpy

#: Up to this many different numbers serve as categories, so their text is taken at its word.
_FEW_VALUES = 20
#: Whole numbers are codes, such as postal ones, if each has this many rows on average.
_ROWS_PER_CODE = 3


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() in WORDS


def numbers_in(values: list[Any]) -> Floats:
    return np.array([np.nan if _is_blank(value) else float(value) for value in values], float)


def dates_in(values: list[Any]) -> Floats:
    """Seconds since 1970, from ISO 8601 text."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy warns that it turns a time zone into UTC
        dates = np.array([None if _is_blank(each) else each for each in values], "datetime64[us]")
    seconds = from_numpy(dates)
    assert isinstance(seconds, Numbers)
    return seconds.values


def reading_of(cells: Categories, values: list[Any], row_count: int) -> str:
    """Whether a column with these different values holds a "number", a "date" or a "category".

    As categories, numbers or dates that seldom repeat would tell a model nothing.
    """
    values = [value for value in values if not _is_blank(value)]
    if cells.is_declared or not values:
        return "category"
    try:
        numbers = numbers_in(values)
    except (TypeError, ValueError):
        if sum(isinstance(value, float) and value % 1 != 0 for value in values) > _FEW_VALUES:
            stray = next(value for value in values if not isinstance(value, int | float))
            raise ValueError(f"it holds numbers, and also {stray!r}") from None
        return "date" if _are_dates(values) else "category"
    are_codes = not (numbers % 1).any() and row_count >= _ROWS_PER_CODE * len(values)
    # Two texts of one value, such as 1.1 and 1.10, would be merged.
    is_lossless = len(np.unique(numbers)) == len(values) and np.abs(numbers).max() < 2**53
    return "number" if len(values) > _FEW_VALUES and is_lossless and not are_codes else "category"


def _are_dates(values: list[Any]) -> bool:
    if not all(isinstance(value, str) and value[4:5] == "-" == value[7:8] for value in values):
        return False
    try:
        dates_in(values)
    except ValueError:
        return False
    return True
