"""One column of pandas, polars, pyarrow or NumPy, read as numbers or as categories.

None of the three libraries is imported: a column is asked for what it holds.
"""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

_EPOCH = np.datetime64(0, "s")
_SECOND = np.timedelta64(1, "s")
_NUMBER_TYPES = (Real, Decimal, np.bool_)
_DATE_TYPES = (datetime.date, np.datetime64)
_DURATION_TYPES = (datetime.timedelta, np.timedelta64, datetime.time)


@dataclass(frozen=True)
class Categories:
    """A column of categories: each cell's place among ``values``, or -1 if it is missing."""

    codes: NDArray[Any]
    values: list[Any]
    is_ordered: bool = False
    #: False for plain text, which may yet be numbers or dates.
    is_declared: bool = True

    def __len__(self) -> int:
        return len(self.codes)


@dataclass(frozen=True)
class Numbers:
    """A column of numbers, with NaN for a missing cell.

    ``unit`` is "date" for seconds since 1970 in UTC, "duration" for seconds, and otherwise None.
    """

    values: NDArray[Any]
    unit: str | None = None
    #: The text that the numbers were read from, for a model that knows the column as text.
    spelled: Categories | None = None

    def __len__(self) -> int:
        return len(self.values)


Cells = Numbers | Categories


def library_of(data: Any) -> str:
    """The package that defines the type of ``data``, or the type that it derives from."""
    homes = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((home for home in homes if home in _READERS), "")


def read_column(column: Any) -> Cells:
    if isinstance(column, Cells):
        return column
    if reader := _READERS.get(library_of(column)):
        return reader(column)
    return from_numpy(np.array(column, object) if isinstance(column, list | tuple) else column)


def from_numpy(column: Any) -> Cells:
    values = np.asarray(column)
    if values.ndim != 1:
        raise ValueError("The columns of X must be 1-D and of one length.")
    if isinstance(column, np.ma.MaskedArray) and column.mask.any():
        values = np.array(column.tolist(), object)
    kind = values.dtype.kind
    if kind in "biuf":
        return Numbers(values)
    if kind == "M":
        return Numbers((values - _EPOCH) / _SECOND, "date")
    if kind == "m":
        return Numbers(values / _SECOND, "duration")
    if kind == "c":
        raise ValueError("Complex data not supported.")
    return from_objects(values.tolist())


def from_objects(cells: list[Any]) -> Cells:
    """The types of the cells that are present decide what the column is."""
    places: dict[Any, int] = {}
    try:
        codes = np.array([places.setdefault(cell, len(places)) for cell in cells], np.int64)
    except TypeError as error:
        raise TypeError(
            f"A cell's argument must be a string, a date or a number: {error}"
        ) from None
    is_present = np.array([not _is_missing(value) for value in places], bool)
    values = [value for value, present in zip(places, is_present, strict=True) if present]
    return _by_type(np.where(is_present, is_present.cumsum() - 1, -1)[codes], values)


def _by_type(codes: NDArray[Any], values: list[Any], is_declared: bool = False) -> Cells:
    for types, unit in [
        (_DURATION_TYPES, "duration"),
        (_NUMBER_TYPES, None),
        (_DATE_TYPES, "date"),
    ]:
        if values and all(isinstance(value, types) for value in values):
            convert = float if unit is None else _seconds
            return Numbers(np.array([*map(convert, values), np.nan])[codes], unit)
    return (
        Categories(codes, values, False, is_declared)
        if values
        else Numbers(np.full(len(codes), np.nan))
    )


def _is_missing(value: Any) -> bool:
    """None, NaN, NaT or pandas' NA, which cannot say whether it equals itself."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _seconds(value: Any) -> float:
    if isinstance(value, datetime.time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, _DURATION_TYPES):
        return float(np.timedelta64(value) / _SECOND)
    if getattr(value, "tzinfo", None):
        return float(value.timestamp())
    return float((np.datetime64(value) - _EPOCH) / _SECOND)


def _from_pandas(column: Any) -> Cells:
    dtype = column.dtype
    if dtype.name == "category":
        held = column.array if hasattr(column, "array") else column
        return Categories(held.codes, held.categories.tolist(), bool(held.ordered))
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(column.array.__arrow_array__())
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_numpy(column.to_numpy())
    if dtype.kind in "biuf":
        return Numbers(column.to_numpy(float, na_value=np.nan))
    if dtype.kind == "M":  # it has a time zone
        return from_numpy(column.array.tz_convert(None).to_numpy())
    if dtype.name.startswith("period"):
        return from_numpy(column.array.to_timestamp().to_numpy())
    try:
        codes, values = column.factorize()
    except TypeError:
        return from_objects(column.tolist())  # which names the cause
    return _by_type(codes, values.tolist())


def _from_polars(column: Any) -> Cells:
    kind = str(column.dtype.base_type())
    if kind == "Enum":
        codes = column.to_physical().cast(int).fill_null(-1).to_numpy()
        return Categories(codes, column.dtype.categories.to_list(), is_ordered=True)
    if kind in ("String", "Categorical"):
        texts = column.cast(str)
        values = texts.drop_nulls().unique().to_list()
        codes = texts.replace_strict(values, range(len(values)), default=-1, return_dtype=int)
        return _by_type(codes.to_numpy(), values, kind == "Categorical")
    if kind in ("Boolean", "Decimal", "Null"):
        column = column.cast(float)
    return from_numpy(column.to_numpy())


def _from_arrow(column: Any) -> Cells:
    kind = str(column.type)
    if is_text := kind.endswith(("string", "string_view")):
        column = column.cast("large_string").dictionary_encode()
    if not hasattr(column.type, "index_type"):
        if kind == "bool" or kind.startswith("decimal"):
            column = column.cast("float64")
        return from_numpy(column.to_numpy(zero_copy_only=False))
    if hasattr(column, "chunks"):
        column = column.unify_dictionaries().combine_chunks()
    values = column.dictionary.to_pylist()
    codes = column.indices.cast("int32").fill_null(-1).to_numpy()
    if None in values:
        codes = np.where(codes == values.index(None), -1, codes)
    return Categories(codes, values, column.type.ordered, not is_text)


_READERS = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}
