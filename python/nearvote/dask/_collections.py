"""Taking Dask collections apart, and putting answers in the same form."""

# mypy: allow-untyped-calls

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.dispatch import make_meta
from dask.delayed import Delayed
from numpy.typing import NDArray

from nearvote._model.model import Model
from nearvote._vote.task import label_columns, outcome_shape

DaskTable: TypeAlias = da.Array | dd.DataFrame
Collection: TypeAlias = da.Array | dd.DataFrame | dd.Series

#: Takes a partition that has rows, and whatever answers it. Gives an array for each result.
Answerer = Callable[[Any, Any], Sequence[NDArray[Any]]]


@dataclass(frozen=True)
class AnswerForm:
    """An answer form gives a result its type, its width and the names of its columns."""

    #: One possible answer, as an array of one row.
    example: NDArray[Any]
    columns: NDArray[Any] | None = None
    #: The type of each label column in a data frame.
    label_types: Sequence[Any] = ()

    @classmethod
    def of_predictions(cls, model: Model) -> "AnswerForm":
        types = [_frame_type(each.classes) for each in label_columns(model.task)]
        outcome = np.zeros((1, *outcome_shape(model.task)), np.int32 if types else float)
        return cls(model.task.labels(outcome), None, types)

    @classmethod
    def of_probabilities(cls, model: Model) -> list["AnswerForm"]:
        """One for each label column."""
        by_column = [each.classes for each in label_columns(model.task)]
        return [cls(np.zeros((1, len(classes))), classes) for classes in by_column]

    def like(self, partition: Any, answers: NDArray[Any]) -> Any:
        """An array for an array, and otherwise a series or data frame with the same index."""
        answers = answers.reshape(len(answers), *self.example.shape[1:])
        if not isinstance(partition, pd.DataFrame):
            return answers
        if answers.ndim == 2:
            frame = pd.DataFrame(answers, partition.index, self.columns)
            return frame.astype(dict(enumerate(self.label_types))) if self.label_types else frame
        return pd.Series(answers, partition.index, [*self.label_types, None][0], "prediction")


def _frame_type(labels: NDArray[Any]) -> Any:
    """Dask needs it before any answer exists, and can tell Parquet nothing of mere objects."""
    dtype = pd.Series(labels).infer_objects().dtype
    if dtype == np.dtype(object) and not isinstance(labels[0], str):
        with suppress(pa.ArrowException, OverflowError):
            kind = pa.array(labels).type
            if not (pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)):
                return pd.ArrowDtype(kind)
    return dtype


def as_dask_table(X: Any) -> DaskTable:
    """X, with whole rows in each partition."""
    _require_collection("X", X)
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and features, not {X.ndim}.")
    return _with_whole_rows("X", X)


def without_rows(X: DaskTable) -> Any:
    """A table in memory that has the columns of X."""
    if not isinstance(X, dd.DataFrame):
        return np.empty((0, X.shape[1]), X.dtype)
    frame = make_meta(X).copy()
    for place, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):  # Dask puts a word for those it does not know
            frame.isetitem(place, pd.Categorical([]))
    return frame


def map_rows(
    X: DaskTable, answerer: Answerer, held: Delayed, forms: Sequence[AnswerForm]
) -> list[Collection]:
    """A lazy collection for each form, partitioned like X. Several results must be numbers."""
    if len(forms) == 1:
        return [_map(X, forms[0], answerer, held)]
    # A collection has one result for each partition, so several travel side by side.
    ends = np.cumsum([form.example.size for form in forms])
    joined = _map(X, AnswerForm(np.zeros((1, ends[-1]))), partial(_side_by_side, answerer), held)
    return [
        _map(joined, form, _take_columns, (slice(end - form.example.size, end), form.example.dtype))
        for form, end in zip(forms, ends, strict=True)
    ]


def partitions_of(collection: Collection) -> list[Delayed]:
    # The optimiser may merge small partitions, and not in the same way for X as for y.
    partitions = collection.to_delayed(optimize_graph=False)
    return list(partitions.flat) if isinstance(collection, da.Array) else partitions


def partitions_beside(X: Collection, name: str, column: Any) -> list[Delayed] | list[None]:
    """The partitions of y or of the sample weights that go with those of X."""
    if column is None and name != "y":
        return [None] * X.npartitions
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


def _map(X: Any, form: AnswerForm, answerer: Answerer, argument: Any) -> Collection:
    task = partial(_answer_partition, answerer, form)
    meta = form.like(without_rows(X), form.example[:0])
    if isinstance(X, dd.DataFrame):
        return X.map_partitions(task, argument, meta=meta)
    chunks = (X.chunks[0], *((width,) for width in meta.shape[1:]))
    drop_axis = [1] if meta.ndim == 1 else []
    return X.map_blocks(task, argument, chunks=chunks, drop_axis=drop_axis, meta=meta)


def _answer_partition(answerer: Answerer, form: AnswerForm, partition: Any, argument: Any) -> Any:
    if partition.shape[0] == 0:
        return form.like(partition, form.example[:0])
    with blaming("a partition of X"):
        return form.like(partition, *answerer(partition, argument))


def _side_by_side(answerer: Answerer, partition: Any, held: Any) -> list[NDArray[Any]]:
    return [np.column_stack(answerer(partition, held))]


def _take_columns(partition: Any, wanted: tuple[slice, np.dtype[Any]]) -> list[NDArray[Any]]:
    columns, dtype = wanted
    return [np.asarray(partition)[:, columns].astype(dtype)]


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
