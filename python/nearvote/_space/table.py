"""A user's X, whatever library made it, as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Rows
from nearvote._base.validation import is_sparse
from nearvote._space.frames import Cells, Numbers, from_numpy, library_of, read_column
from nearvote._space.sparse import as_sparse_rows
from nearvote._space.text import numbers_in

_FLOAT_TYPES = (np.dtype(np.float64), np.dtype(np.float32))


@dataclass(slots=True)
class Table:
    """The cells of X: a ``matrix`` where all are plain numbers, and otherwise its ``columns``."""

    shape: tuple[int, ...]
    matrix: Rows | None = None
    columns: Sequence[Cells] = ()
    names: list[Any] | None = None
    is_masked: bool = False
    #: SciPy's name for the format in which a sparse matrix came.
    sparse_format: str | None = None

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.matrix)

    def column(self, place: int) -> Cells:
        return self.columns[place] if self.matrix is None else Numbers(self.matrix[:, place])

    def title(self, place: int) -> str:
        """What a message calls a column."""
        return str(place) if self.names is None else repr(self.names[place])


def read_training_table(X: Any, metric: Any = None) -> Table:
    """Refuses a table past the limits before any of it is read or copied."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    rows, columns, *_ = (*shape, 0, 0)
    if rows > _core.MAX_ROWS or (columns > _core.MAX_COLUMNS and not is_sparse(X)):
        raise ValueError(
            f"X has shape {X.shape}, but at most {_core.MAX_ROWS:,} training rows and "
            f"{_core.MAX_COLUMNS:,} columns are supported."
        )
    table = bits_of(X, metric) or read_table(X)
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
    """Takes a data frame, a mapping of names to columns, or anything that makes a 2-D array."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOAT_TYPES:
        return Table(X.shape, np.ascontiguousarray(X))
    if isinstance(X, Table):
        return X
    if is_sparse(X):
        if X.ndim != 2:
            raise ValueError(f"Expected 2D array, got a sparse {X.ndim}D array instead.")
        return Table(X.shape, as_sparse_rows(X), sparse_format=X.format)
    if hasattr(X, "collect_schema") and not hasattr(X, "shape"):
        raise TypeError("X is a lazy frame; pass X.collect().")
    names = column_names(X)
    if names is None:
        return _of_array(X)
    if library_of(X) == "pandas" and all(_is_plain(dtype) for dtype in X.dtypes.tolist()):
        matrix = as_floats(X.to_numpy(np.result_type(np.float32, *X.dtypes.tolist())))
        return Table(matrix.shape, matrix, names=names)
    return table_of([*map(_read_named, columns_of(X), names)], names)


def _read_named(column: Any, name: Any) -> Cells:
    try:
        return read_column(column)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Column {name!r} of X cannot be read. {error}") from None


def column_names(X: Any) -> list[Any] | None:
    if isinstance(X, Mapping):
        return list(X)
    if not library_of(X) or not hasattr(X, "columns"):
        return None
    return list(X.column_names if hasattr(X, "column_names") else X.columns)


def columns_of(X: Any) -> list[Any]:
    """The columns of a data frame or a mapping, in the order of :func:`column_names`."""
    if hasattr(X, "items"):
        return [column for _, column in X.items()]
    return list(X.get_columns() if hasattr(X, "get_columns") else X.columns)


def table_of(columns: Sequence[Cells], names: list[Any] | None = None) -> Table:
    if len({len(column) for column in columns}) > 1:
        raise ValueError("The columns of X must be 1-D and of one length.")
    return Table((len(columns[0]) if columns else 0, len(columns)), None, columns, names)


def as_floats(array: NDArray[Any]) -> Rows:
    """As float32 where that type holds the values exactly, and otherwise as float64."""
    return np.ascontiguousarray(
        array, np.float32 if np.can_cast(array.dtype, np.float32) else float
    )


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _of_array(X: Any) -> Table:
    array = np.asarray(X)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.array(X, object)  # so that the numbers beside text stay numbers
    if array.dtype.names and array.ndim == 1:
        return table_of(
            [from_numpy(array[name]) for name in array.dtype.names], [*array.dtype.names]
        )
    if array.ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {array.ndim}D array instead. Reshape your data with "
            "X.reshape(-1, 1) if it has one column, or X.reshape(1, -1) if it has one row."
        )
    is_masked = isinstance(X, np.ma.MaskedArray)
    if _is_plain(array.dtype) or array.size == 0:
        matrix = as_floats(array)
        matrix = np.where(X.mask, np.nan, matrix) if is_masked else matrix
        return Table(array.shape, matrix, is_masked=is_masked)
    return table_of([_unless_numeric(from_numpy(cells)) for cells in (X if is_masked else array).T])


def _unless_numeric(cells: Cells) -> Cells:
    """An array has one type for all its columns, so numbers beside text come spelled as text."""
    if isinstance(cells, Numbers):
        return cells
    try:
        values = np.r_[numbers_in(cells.values), np.nan]
    except (TypeError, ValueError):
        return cells
    return cells if np.isnan(values).all() else Numbers(values[cells.codes], spelled=cells)
