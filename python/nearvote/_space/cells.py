"""The cells of one column as its library holds them, before anything is made of their text."""

import datetime
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.missing import is_null
from nearvote._base.spelling import EXACT_IN_FLOAT
from nearvote._base.types import Floats, Indices, Mask

_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=datetime.timezone.utc)
#: The first and last second that Python's dates reach.
_CALENDAR = (-62_135_596_800, 253_402_300_799)


@dataclass(frozen=True)
class Numbers:
    """Numbers of any of NumPy's real types, or durations in seconds. NaN is a missing cell."""

    values: NDArray[Any]

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class Dates:
    """Dates are seconds since 1970, in UTC if they have a zone. NaN is a missing cell."""

    values: Floats
    has_zone: bool = False

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class Coded:
    """Coded cells give each cell's place among some values of any type, or -1 for none.

    A value may be unused, there twice, or a null.
    """

    codes: NDArray[Any]
    values: list[Any]
    #: Whether the table says that they are categories.
    is_declared: bool = False
    is_ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def counted(self, rows: Indices | None = None) -> Counter[Any]:
        """How many of these rows have each value but the nulls."""
        codes = self.codes if rows is None else self.codes[rows]
        counts = np.bincount(codes.astype(np.intp) + 1)[1:].tolist()
        found: Counter[Any] = Counter()
        for value, count in zip(self.values, counts, strict=False):
            if count and (type(value) is str or not is_null(value)):
                found[value] += count
        return found


@dataclass(frozen=True)
class Strings:
    """Strings are plain text that still lies in Arrow's buffers."""

    source: _core.ArrowColumn

    def __len__(self) -> int:
        return len(self.source)

    @cached_property
    def coded(self) -> Coded:
        found = self.source.distinct_texts()
        assert found is not None
        return Coded(*found)


@dataclass(frozen=True)
class Vectors:
    """Vectors are a list of numbers for each row. A missing list has the length 0."""

    lengths: Indices
    elements: NDArray[Any]

    def __len__(self) -> int:
        return len(self.lengths)

    def matrix(self, width: int) -> NDArray[Any]:
        """A row for each list. It is all NaN for a list of another length."""
        fits = self.lengths == width
        if fits.all():
            return self.elements.reshape(-1, width)
        found = np.full((len(self), width), np.nan, np.result_type(self.elements, np.float32))
        found[fits] = self.elements[fits.repeat(self.lengths)].reshape(-1, width)
        return found


Cells = Numbers | Dates | Coded | Strings | Vectors


def as_coded(cells: Cells) -> Coded:
    if isinstance(cells, Coded):
        return cells
    if isinstance(cells, Strings):
        return cells.coded
    if isinstance(cells, Vectors):
        raise ValueError("its cells are lists, which must be of one length in every row")
    codes, firsts = _core.distinct_items(cells.values)
    values = cells.values[firsts]
    if isinstance(cells, Numbers):
        return Coded(codes, values.tolist())
    epoch = _EPOCH_IN_UTC if cells.has_zone else _EPOCH
    seconds = values.clip(*_CALENDAR).tolist()
    return Coded(codes, [None if s != s else epoch + datetime.timedelta(0, s) for s in seconds])


def with_nulls(cells: Numbers | Dates | Coded, nulls: Mask | None) -> Numbers | Dates | Coded:
    """The same cells, of which these are missing. No whole number loses a digit by it."""
    if nulls is None or not nulls.any():
        return cells
    if isinstance(cells, Dates):
        return Dates(np.where(nulls, np.nan, cells.values), cells.has_zone)
    if isinstance(cells, Numbers):
        values = cells.values
        if values.dtype.kind not in "iu" or _fit_in_floats(values[~nulls]):
            return Numbers(np.where(nulls, np.nan, values))
        cells = as_coded(cells)
    return Coded(np.where(nulls, -1, cells.codes), cells.values)


def _fit_in_floats(whole: NDArray[Any]) -> bool:
    return max(-int(whole.min(initial=0)), int(whole.max(initial=0))) <= EXACT_IN_FLOAT


def seconds_of(value: Any) -> float:
    """A date in seconds since 1970, or a time of day or a duration in seconds."""
    if isinstance(value, datetime.datetime):
        epoch = _EPOCH if value.tzinfo is None else _EPOCH_IN_UTC
        return datetime.datetime.__sub__(value, epoch).total_seconds()
    if isinstance(value, datetime.date):
        return (value - _EPOCH.date()).total_seconds()
    if isinstance(value, datetime.time):
        return seconds_of(datetime.datetime.combine(_EPOCH, value, None))
    if hasattr(value, "to_numpy"):  # pandas' durations have nanoseconds
        value = value.to_numpy()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return float(seconds_in(np.array([value]))[0])


def seconds_in(times: NDArray[Any]) -> Floats:
    """Of NumPy's dates or durations. A date is cut to microseconds, which floats hold exactly."""
    if times.dtype.kind == "M":
        is_fine = np.datetime_data(times.dtype)[0] in ("ns", "ps", "fs", "as")
        times = (times.astype("M8[us]") if is_fine else times) - np.datetime64(0, "s")
    return times / np.timedelta64(1, "s")
