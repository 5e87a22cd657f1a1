"""Taking the cells of a column from NumPy, from Python's objects, or through Arrow's interface.

No table library is imported. pandas is asked only for the arrays that it holds its columns in.
"""

import weakref
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from nearvote import _core
from nearvote._base.missing import is_null
from nearvote._base.spelling import EXACT_IN_FLOAT
from nearvote._space.cells import (
    Cells,
    Coded,
    Dates,
    Numbers,
    Strings,
    Vectors,
    as_coded,
    seconds_in,
    with_nulls,
)

_ARROW_TEXTS = ("u", "U", "vu", "z", "Z", "vz")
_ARROW_TIME_UNITS = {"D": "D", "s": "s", "m": "ms", "u": "us", "n": "ns"}
#: By the id of an object that cannot change, its items, for as long as it lives.
_LISTS: dict[int, list[Any]] = {}


def read_column(column: Any) -> Cells:
    if type(column) is np.ndarray:
        return _from_numpy(column)
    if isinstance(column, Cells):
        return column
    if isinstance(column, list | tuple):
        return _from_objects(column)
    if is_pandas(column):
        return _from_pandas(getattr(column, "array", column))
    if (source := as_arrow(column)) is not None:
        return _from_arrow(source)
    cells = _from_numpy(np.asarray(column))
    if isinstance(column, np.ma.MaskedArray) and isinstance(cells, Numbers | Dates | Coded):
        return with_nulls(cells, np.ma.getmaskarray(column))
    return cells


def is_pandas(data: Any) -> bool:
    return _is_of_pandas(type(data))  # type: ignore[arg-type]


@lru_cache
def _is_of_pandas(kind: type) -> bool:
    return any(base.__module__.partition(".")[0] == "pandas" for base in kind.__mro__)


def as_arrow(data: Any) -> _core.ArrowColumn | None:
    """A table or a column that offers Arrow's interface, as the core takes it."""
    if isinstance(data, _core.ArrowColumn):
        return data
    if is_pandas(data):  # it would copy every column that Arrow does not hold already
        array = getattr(data, "array", data)
        is_held = hasattr(getattr(array, "dtype", None), "pyarrow_dtype")
        data = array.__arrow_array__() if is_held else None
    offers = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
    return _core.ArrowColumn(data) if offers else None


def _from_numpy(values: np.ndarray) -> Cells:
    kind = values.dtype.kind
    if values.ndim == 2 and kind in "biuf":
        return Vectors(np.full(len(values), values.shape[1]), values.ravel())
    if values.ndim != 1:
        raise ValueError("The columns of X must be 1-D and of one length.")
    if kind in "biuf":
        return Numbers(values)
    if kind in "Mm":
        return (Dates if kind == "M" else Numbers)(seconds_in(values))
    if kind == "c":
        raise ValueError("Complex data not supported.")
    return as_coded(Numbers(values)) if kind in "USV" else _from_objects(values.tolist())


def _from_objects(cells: Sequence[Any]) -> Cells:
    if cells and type(cells[0]) is float and {*map(type, cells)} == {float}:
        return Numbers(np.fromiter(cells, float, len(cells)))
    try:
        return Coded(*_core.distinct_objects(tuple(cells)))
    except TypeError as error:
        with suppress(TypeError, ValueError):
            lists = [
                np.asarray(c if hasattr(c, "__len__") or not is_null(c) else []) for c in cells
            ]
            elements = np.concatenate([each for each in lists if len(each)] or [np.empty(0)])
            elements = elements.astype(float) if elements.dtype == object else elements
            if elements.ndim == 1 and elements.dtype.kind in "biuf":
                return Vectors(np.array([*map(len, lists)]), elements)
        raise TypeError(
            f"A cell's argument must be a string, a date or a number: {error}"
        ) from None


def _from_arrow(source: _core.ArrowColumn) -> Cells:
    kind = source.format
    if kind in _ARROW_TEXTS:
        return Strings(source)
    if source.is_coded:
        if not source.is_ordered and (texts := source.distinct_texts()):
            return Coded(*texts, is_declared=True)
        found = source.dictionary()
        assert found is not None
        entries = as_coded(_from_arrow(found[1]))
        codes = np.append(entries.codes, -1)[found[0]]
        return Coded(codes, entries.values, True, source.is_ordered)
    if kind == "n":
        return Numbers(np.full(len(source), np.nan, np.float32))
    nulls = source.nulls()
    if (values := source.values()) is not None:
        return with_nulls(_typed(values, kind), nulls)
    if (lists := source.lists()) and isinstance(elements := _from_arrow(lists[1]), Numbers):
        if nulls is None:
            return Vectors(lists[0], elements.values)
        return Vectors(lists[0] * ~nulls, elements.values[~nulls.repeat(lists[0])])
    raise TypeError("Its cells are neither numbers, dates, text nor lists of numbers.")


def _typed(values: np.ndarray, kind: str) -> Numbers | Dates | Coded:
    """``kind`` is Arrow's format, such as "tsu:UTC" for a time in microseconds with a zone."""
    if kind[0] == "t":
        is_date = kind[1] in "ds"
        unit = f"{'M' if is_date else 'm'}8[{_ARROW_TIME_UNITS[kind[2]]}]"
        seconds = seconds_in(values.astype(np.int64, copy=False).view(unit))
        return Dates(seconds, has_zone=len(kind) > 4) if is_date else Numbers(seconds)
    if values.dtype.kind != "V":
        return Numbers(values)
    if kind[0] != "d":
        return as_coded(Numbers(values))
    scale = int(kind.split(",")[1])
    if values.itemsize == 16 and 0 <= scale <= 22:  # a quotient of exact floats rounds correctly
        low, high = values.view(np.int64).reshape(-1, 2).T
        if (high == low >> 63).all() and (np.abs(low) < EXACT_IN_FLOAT).all():
            return Numbers(low / 10.0**scale)
    coded = as_coded(Numbers(values))
    digits = (int.from_bytes(value, "little", signed=True) for value in coded.values)
    return Coded(coded.codes, [Decimal(f"{each}e{-scale}") for each in digits])


def _from_pandas(array: Any) -> Cells:
    dtype = array.dtype
    if hasattr(array, "categories"):
        return Coded(array.codes, _listed(array.categories), True, bool(array.ordered))
    if hasattr(array, "to_timestamp"):  # a period counts as its start
        return _from_pandas(array.to_timestamp())
    if "pyarrow" in getattr(dtype, "storage", "") and (source := as_arrow(array.__arrow_array__())):
        return _from_arrow(source)
    if getattr(dtype, "tz", None):
        return Dates(seconds_in(np.asarray(array.tz_convert(None))), has_zone=True)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return with_nulls(Numbers(array.to_numpy(dtype.numpy_dtype, na_value=0)), array.isna())
    return _from_numpy(np.asarray(array))


def _listed(items: Any) -> list[Any]:
    """The same list at every call, so that a model need match a frame's categories only once."""
    if (found := _LISTS.get(id(items))) is None:
        found = _LISTS[id(items)] = items.tolist() if is_pandas(items) else items.to_pylist()
        weakref.finalize(items, _LISTS.pop, id(items), None)
    return found


def pandas_names(frame: Any) -> list[Any]:
    names = frame.columns.values
    is_in_arrow = getattr(names.dtype, "storage", None) == "pyarrow"
    return _listed(names.__arrow_array__()) if is_in_arrow else frame.columns.tolist()


def pandas_columns(frame: Any) -> Any:
    """The array of each column of a data frame. Numbers in one block stay together, as a matrix."""
    blocks, numbers, rows = _blocks_of(frame)
    if len(blocks) == 1 and type(blocks[0]) is np.ndarray and blocks[0].dtype.kind in "biuf":
        return frame.to_numpy().T
    return [
        blocks[at] if blocks[at].ndim == 1 else blocks[at][row]
        for at, row in zip(numbers, rows, strict=True)
    ]


def pandas_record(frame: Any) -> list[Any]:
    """The values of a data frame that has one row."""
    blocks, numbers, rows = _blocks_of(frame)
    return [
        block.item(row) if type(block := blocks[at]) is np.ndarray else _only_value(block, row)
        for at, row in zip(numbers, rows, strict=True)
    ]


def _blocks_of(frame: Any) -> tuple[list[Any], Sequence[int], Sequence[int]]:
    """A data frame's arrays; and for each column, its array's number and its own row in that."""
    try:
        # The public way makes a series of each column, which takes longer than a prediction does.
        manager = frame._mgr
        arrays = [block.values for block in manager.blocks]
        return arrays, manager.blknos.tolist(), manager.blklocs.tolist()
    except AttributeError:
        arrays = [column.array for _, column in frame.items()]
        return arrays, range(len(arrays)), [0] * len(arrays)


def _only_value(array: Any, row: int) -> Any:
    dtype = array.dtype
    if (categories := getattr(dtype, "categories", None)) is not None:
        code = array.codes.item()
        return None if code < 0 else _listed(categories)[code]
    if getattr(dtype, "storage", None) == "pyarrow":
        return array.__arrow_array__().to_pylist()[0]
    return array[0] if array.ndim == 1 else array[row, 0]


def arrow_record(source: _core.ArrowColumn) -> list[Any] | None:
    """The values of a table that has one row. None if one of them is a list, or cannot be read."""
    values = source.first_row()
    try:
        for place in [i for i, value in enumerate(values) if type(value) is _core.ArrowColumn]:
            cells = as_coded(_from_arrow(values[place]))
            values[place] = [*cells.values, None][cells.codes[0]]
    except (TypeError, ValueError):
        return None
    return values
