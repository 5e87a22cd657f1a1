"""Taking Dask collections apart, and putting answers in the same form."""

# mypy: allow-untyped-calls

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import make_meta
from dask.delayed import Delayed
from numpy.typing import NDArray

Table: TypeAlias = da.Array | dd.DataFrame
Collection: TypeAlias = da.Array | dd.DataFrame | dd.Series


def as_table(X: Any) -> Table:
    """X, with whole rows in each partition."""
    _require_collection("X", X)
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and features, not {X.ndim}.")
    return _with_whole_rows("X", X)


def stand_in(X: Table) -> Any:
    """A table with the columns of X and no rows."""
    rows = np.empty((0, len(X.columns) if isinstance(X, dd.DataFrame) else X.shape[1]))
    return pd.DataFrame(rows, columns=X.columns) if isinstance(X, dd.DataFrame) else rows


def partitions_of(collection: Collection) -> list[Delayed]:
    # The optimiser may merge small partitions, and not in the same way for X as for y.
    partitions = collection.to_delayed(optimize_graph=False)
    return list(partitions.flat) if isinstance(collection, da.Array) else partitions


def partitions_beside(X: Table, name: str, column: Any) -> list[Delayed]:
    """The partitions of y or of the sample weights that go with those of X."""
    _require_collection(name, column)
    column = _with_whole_rows(name, column)
    if isinstance(X, da.Array) and isinstance(column, da.Array):
        rows, values = X.shape[0], column.shape[0]
        if rows == values:
            column = column.rechunk({0: X.chunks[0]})
        elif not np.isnan(rows + values):
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: {rows} and {values}."
            )
    if column.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions but {name} has {column.npartitions}. They must be "
            "partitioned alike, as columns of one data frame are."
        )
    return partitions_of(column)


@contextmanager
def blaming(partition: str) -> Iterator[None]:
    """Says where an error arose, since the row that it names is counted from there."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {partition}: {error}") from error


@dataclass(frozen=True)
class Layout:
    """The form of a result: an array, a series or a data frame like the queries."""

    #: One possible answer, as an array of one row.
    example: NDArray[Any]
    columns: NDArray[Any] | None = None

    def arrange(self, answers: NDArray[Any], index: Any = None) -> Any:
        """An array if there is no index."""
        answers = answers.reshape(len(answers), *self.example.shape[1:])
        if index is None:
            return answers
        if answers.ndim == 2:
            return pd.DataFrame(answers, index, self.columns)
        # Left to itself, pandas would give an empty partition of text another type.
        return pd.Series(answers, index, pd.Series(self.example).dtype, "prediction")

    def meta(self, X: Table) -> Any:
        """Dask's description of the result for X: a partition with no rows."""
        index = make_meta(X).index if isinstance(X, dd.DataFrame) else None
        return self.arrange(self.example[:0], index)

    def chunks(self, row_counts: tuple[float, ...]) -> tuple[tuple[float, ...], ...]:
        return (row_counts, *((width,) for width in self.example.shape[1:]))


def index_of(partition: Any) -> Any:
    return partition.index if isinstance(partition, pd.DataFrame) else None


def _require_collection(name: str, value: Any) -> None:
    if not isinstance(value, da.Array | dd.DataFrame | dd.Series):
        raise TypeError(
            f"{name} must be a Dask array or data frame, not {type(value).__name__}. "
            "dask.array.from_array and dask.dataframe.from_pandas make one."
        )


def _with_whole_rows(name: str, collection: Any) -> Any:
    if not isinstance(collection, da.Array):
        return collection
    if collection.ndim not in (1, 2):
        raise ValueError(f"{name} must have 1 or 2 dimensions, not {collection.ndim}.")
    if np.isnan(collection.shape[1:]).any():
        raise ValueError(f"The width of {name} is unknown: call {name}.compute_chunk_sizes().")
    return collection if collection.numblocks[1:] in ((), (1,)) else collection.rechunk({1: -1})
