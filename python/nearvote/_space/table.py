"""A user's X, whatever library made it, as a table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.missing import is_null
from nearvote._base.notation import Notation
from nearvote._base.spelling import element_names
from nearvote._base.types import Rows
from nearvote._base.validation import is_sparse
from nearvote._learning.texts import TextRows
from nearvote._space.cells import Cells, Numbers, Vectors, as_coded
from nearvote._space.frames import (
    arrow_record,
    as_arrow,
    is_pandas,
    pandas_columns,
    pandas_names,
    pandas_record,
    read_column,
)
from nearvote._space.sparse import as_sparse_rows

_FLOAT_TYPES = (np.dtype(np.float64), np.dtype(np.float32))


@dataclass(slots=True)
class Table:
    """A table holds the cells of X: as a matrix of floats, as columns, or as one row's values."""

    shape: tuple[int, ...]
    matrix: Rows | None = None
    #: Whatever :func:`read_column` takes. Beside a matrix, they have digits that floats lose.
    columns: Sequence[Any] | NDArray[Any] = ()
    names: list[Any] | None = None
    record: list[Any] | None = None
    is_masked: bool = False
    #: SciPy's name for the format in which a sparse matrix came.
    sparse_format: str | None = None
    #: False for a text file or an array, which cannot hold numbers as numbers beside text.
    has_types: bool = True
    #: What is known, apart from the cells, of how they are written.
    notation: Notation = Notation()  # noqa: RUF009 (it is frozen)
    #: Whether the matrix is what a model's columns have already made of the cells.
    is_read: bool = False
    #: Whether the caller is looking for odd rows, and so needs no warning of their gaps.
    may_be_odd: bool = False

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.matrix)

    def column(self, place: int) -> Cells:
        try:
            if self.record is not None:
                return read_column(self.record[place : place + 1])
            if len(self.columns):
                return read_column(self.columns[place])
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"Column {self.title(place)} of X cannot be read. {error}") from None
        assert self.matrix is not None
        return Numbers(self.matrix[:, place])

    def title(self, place: int) -> str:
        """What a message calls a column."""
        return str(place) if self.names is None else repr(self.names[place])

    def taken(self, places: list[int], names: list[Any] | None) -> "Table":
        """The columns at these places, under other names."""
        shape = (self.shape[0], len(places))
        if self.record is not None:
            return Table(shape, names=names, record=[self.record[place] for place in places])
        if len(self.columns):
            columns = [self.columns[place] for place in places]
            return replace(self, shape=shape, matrix=None, columns=columns, names=names)
        assert self.matrix is not None
        return replace(self, shape=shape, matrix=self.matrix[:, places], names=names)


def read_training_table(X: Any, metric: Any = None) -> Table:
    """Refuses a table past the limits before any of it is read or copied."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    rows, columns, *_ = (*shape, 0, 0)
    if rows > _core.MAX_ROWS or (columns > _core.MAX_COLUMNS and not is_sparse(X)):
        raise ValueError(
            f"X has shape {X.shape}, but at most {_core.MAX_ROWS:,} training rows and "
            f"{_core.MAX_COLUMNS:,} columns are supported."
        )
    table = bits_of(X, metric) or flattened(read_table(X))
    for size, noun in zip(table.shape, ["sample", "feature"], strict=True):
        if size == 0:
            raise ValueError(
                f"X has 0 {noun}(s) (shape={table.shape}) while a minimum of 1 is required."
            )
    return table


def bits_of(X: Any, metric: Any) -> Table | None:
    """An array of bits as booleans, if the metric counts bits: floats take four times more."""
    if type(X) is not np.ndarray or X.ndim != 2 or metric not in ("hamming", "jaccard"):
        return None
    are_bits = X.dtype.kind in "biu" and X.size > 0 and X.min() >= 0 and X.max() <= 1
    return Table(X.shape, np.ascontiguousarray(X, bool)) if are_bits else None


def read_table(X: Any) -> Table:
    """Takes a data frame, a dict of columns, records, texts, or anything that makes a 2-D array."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOAT_TYPES:
        return Table(X.shape, X)
    if isinstance(X, Table):
        return X
    if type(X) is dict:
        values = list(X.values())
        if any(map(_is_one_value, values)):
            return Table((1, len(values)), None, (), list(X), values)
        return table_of(values, list(X))
    if is_pandas(X) and hasattr(type(X), "columns"):
        return _of_pandas(X)
    if isinstance(X, TextRows):
        return Table(X.shape, X, is_read=True)  # type: ignore[arg-type]
    if is_sparse(X):
        if X.ndim != 2:
            raise ValueError(f"Expected 2D array, got a sparse {X.ndim}D array instead.")
        return Table(X.shape, as_sparse_rows(X), sparse_format=X.format)
    if isinstance(X, Mapping):
        return read_table(dict(X))
    if hasattr(X, "collect_schema") and not hasattr(X, "shape"):
        raise TypeError("X is a lazy frame; pass X.collect().")
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return _of_records(X)
    if (source := as_arrow(X)) is not None and source.format == "+s":
        names, record = source.names(), arrow_record(source) if len(source) == 1 else None
        return Table(
            (len(source), len(names)), None, () if record else source.fields(), names, record
        )
    if source is not None or is_pandas(X) or (isinstance(X, list | tuple) and _holds_texts(X)):
        return _of_one_column(read_column(X if source is None else source))
    return _of_array(X)


def table_of(columns: Sequence[Any], names: list[Any] | None = None) -> Table:
    if len({len(column) for column in columns}) > 1:
        raise ValueError("The columns of X must be 1-D and of one length.")
    return Table((len(columns[0]) if columns else 0, len(columns)), None, columns, names)


def flattened(table: Table, widths: Sequence[int] | None = None) -> Table:
    """Each column of vectors becomes a column for each element, and every column is read.

    ``widths`` gives the length of each column's vectors, or 0. Otherwise the vectors show it.
    """
    if table.matrix is not None and widths is None:
        return table
    columns: list[Any] = []
    names, matrix = [], None
    for place, name in enumerate(table.names or range(table.shape[1])):
        try:
            cells: Any = table.column(place)
        except TypeError:  # it is refused only if it is used
            cells = table.columns[place] if table.record is None else [table.record[place]]
        width = widths[place] if widths else _width_of(cells)
        if not width:
            columns.append(cells)
            names.append(name)
            continue
        if not isinstance(cells, Vectors) and not as_coded(cells).counted():
            cells = Vectors(np.zeros(len(cells), np.int64), np.empty(0))
        if not isinstance(cells, Vectors) or not np.isin(cells.lengths, [0, width]).all():
            raise ValueError(f"Column {name!r} of X must hold lists of {width} numbers.")
        matrix = cells.matrix(width)
        columns += list(matrix.T)
        names += element_names(str(name), width)
    whole = as_floats(matrix) if matrix is not None and table.shape[1] == 1 else None
    shape, named = (table.shape[0], len(columns)), table.names and names
    return replace(table, shape=shape, matrix=whole, columns=columns, names=named, record=None)


def _width_of(cells: Any) -> int:
    """The one length of a column's vectors, or 0."""
    width = int(cells.lengths.max(initial=0)) if isinstance(cells, Vectors) else 0
    return width if width and np.isin(cells.lengths, [0, width]).all() else 0


def as_floats(array: NDArray[Any]) -> Rows:
    """As float32 where that type holds the values exactly, and otherwise as float64."""
    return np.asarray(array, np.float32 if np.can_cast(array.dtype, np.float32) else float)


def _of_pandas(frame: Any) -> Table:
    names, count = pandas_names(frame), len(frame.index)
    if count == 1:
        return Table((1, len(names)), None, (), names, pandas_record(frame))
    if isinstance(columns := pandas_columns(frame), np.ndarray):
        return replace(_of_array(columns.T), names=names)
    return Table((count, len(names)), None, columns, names)


def _is_one_value(value: Any) -> bool:
    return not hasattr(value, "__len__") or isinstance(value, str | bytes)


def _of_records(records: Sequence[Any]) -> Table:
    """A key that a record lacks is a missing cell."""
    if not all(issubclass(kind, Mapping) for kind in {*map(type, records)}):
        raise ValueError("X is a list of records, so each of its items must be a dict.")
    names = list(records[0])
    if len(records) == 1:
        return Table((1, len(names)), names=names, record=list(records[0].values()))
    if len(names) > 1 and {*map(len, records)} == {len(names)}:
        with suppress(KeyError):  # a record at a time is many times quicker than a column at a time
            cells = list(chain.from_iterable(map(itemgetter(*names), records)))
            return table_of([cells[place :: len(names)] for place in range(len(names))], names)
    names = list({name: None for record in records for name in record})
    return table_of([[record.get(name) for record in records] for name in names], names)


def _holds_texts(cells: Sequence[Any]) -> bool:
    """Whether the first cell that is not a null is text."""
    present = (cell for cell in cells if hasattr(cell, "__len__") or not is_null(cell))
    return isinstance(next(present, None), str)


def _of_one_column(cells: Cells) -> Table:
    """A bare column of numbers could as well be a row, but one of texts or vectors could not."""
    if isinstance(cells, Numbers):
        return _of_array(cells.values)
    return flattened(table_of([cells]))


def _of_array(X: Any) -> Table:
    array = np.asarray(X)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.array(X, object)  # so that the numbers beside text stay numbers
    is_masked = isinstance(X, np.ma.MaskedArray)
    cells = X if is_masked else array
    if array.dtype.names and array.ndim == 1:
        table = table_of([cells[name] for name in array.dtype.names], [*array.dtype.names])
        return replace(table, is_masked=is_masked)
    if array.ndim == 1 and array.dtype.kind in "OUT" and _holds_texts(array):  # type: ignore[arg-type]
        return table_of([cells])
    if array.ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {array.ndim}D array instead. Reshape your data with "
            "X.reshape(-1, 1) if it has one column, or X.reshape(1, -1) if it has one row."
        )
    if array.dtype.kind not in "biuf" and array.size:
        record = cells[0].tolist() if len(array) == 1 and array.dtype.kind in "OU" else None
        return Table(array.shape, None, cells.T, record=record, has_types=False)
    matrix = np.where(X.mask, np.nan, as_floats(array)) if is_masked else as_floats(array)
    exact = cells.T if array.dtype.kind in "biu" else ()
    return Table(array.shape, matrix, exact, is_masked=is_masked)
