"""Many queries: every worker holds the whole model, and answers partitions of X."""

# mypy: allow-untyped-calls

import copyreg
import hashlib
import io
import pickle
import sys
import threading
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from distributed import get_client
from sklearn.utils.validation import check_is_fitted

from nearvote._classifier import WeightedNeighborsClassifier
from nearvote._estimator import NeighborsEstimator
from nearvote._index import NeighborIndex
from nearvote._regressor import WeightedNeighborsRegressor
from nearvote.dask._collections import (
    Collection,
    Layout,
    Table,
    as_table,
    blaming,
    index_of,
    stand_in,
)


def predict(
    model: WeightedNeighborsClassifier | WeightedNeighborsRegressor, X: Table
) -> Collection:
    """``model.predict`` on each partition of X, lazily.

    Parameters
    ----------
    model : fitted WeightedNeighborsClassifier or WeightedNeighborsRegressor
        Copied now, so a later refit changes nothing. Its ``n_jobs`` and ``verbose`` are ignored.
    X : Dask array or data frame of shape (n_queries, n_features)

    Returns
    -------
    An array for an array. For a data frame, a series named "prediction" with the same index, or a
    data frame where there are several targets.
    """
    _require_fitted(model, WeightedNeighborsClassifier, WeightedNeighborsRegressor)
    if isinstance(model, WeightedNeighborsClassifier):
        return _map_partitions(model, "predict", X, Layout(model.classes_[:1]))
    return _map_partitions(model, "predict", X, Layout(model._training.outcomes[:1].copy()))


def predict_proba(model: WeightedNeighborsClassifier, X: Table) -> Collection:
    """``model.predict_proba`` on each partition of X, lazily, with the arguments of `predict`.

    The columns of a data frame are ``model.classes_``.
    """
    _require_fitted(model, WeightedNeighborsClassifier)
    layout = Layout(np.zeros((1, len(model.classes_))), model.classes_)
    return _map_partitions(model, "predict_proba", X, layout)


class Parcel:
    """A pickled model that travels as bytes, and is opened by the first task that needs it.

    Opening builds the index, which would stall a worker's event loop if it happened on arrival.
    """

    def __init__(self, pickled: bytes, opened_bytes: int) -> None:
        self._pickled = pickled
        self._opened_bytes = opened_bytes
        self._lock = threading.Lock()
        self._model: NeighborsEstimator | None = None

    def open(self) -> Any:
        with self._lock:
            if self._model is None:
                self._model = pickle.loads(self._pickled)
            return self._model

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._pickled, self._opened_bytes)

    def __sizeof__(self) -> int:
        return len(self._pickled) + self._opened_bytes


class _OneThreadPickler(cloudpickle.Pickler):
    """The copy uses one thread, both to build its index and to predict."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, NeighborsEstimator | NeighborIndex):
            return super().reducer_override(value)
        state = value.__getstate__() | {"n_jobs": 1}
        if isinstance(value, NeighborsEstimator):
            state["verbose"] = False
        return copyreg.__newobj__, (type(value),), state  # type: ignore[attr-defined]


def _require_fitted(model: Any, *kinds: type) -> None:
    if not isinstance(model, kinds):
        raise TypeError(
            f"model must be a {' or a '.join(kind.__name__ for kind in kinds)}, not "
            f"{type(model).__name__}. A sharded estimator has its own methods for predicting."
        )
    check_is_fitted(model, "_weighting")


def _parcel_of(model: NeighborsEstimator) -> Delayed:
    """A task rather than scattered data, so that the scheduler can replace a lost copy."""
    stream = io.BytesIO()
    _OneThreadPickler(stream, pickle.HIGHEST_PROTOCOL).dump(model)
    pickled, training = stream.getvalue(), model._training
    opened_bytes = training.index.nbytes + 2 * training.outcomes.nbytes
    key = f"nearvote-model-{hashlib.sha256(pickled).hexdigest()}"
    try:
        client = get_client()
    except ValueError:
        return delayed(Parcel)(pickled, opened_bytes, dask_key_name=key)
    # Sent now, the model stays out of the graph of every computation that uses it.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        return delayed(client.submit(Parcel, pickled, opened_bytes, key=key))


def _answer_partition(partition: Any, parcel: Parcel, method: str, layout: Layout) -> Any:
    with blaming("a partition of X"):
        return layout.arrange(getattr(parcel.open(), method)(partition), index_of(partition))


def _map_partitions(model: NeighborsEstimator, method: str, X: Table, layout: Layout) -> Collection:
    X = as_table(X)
    model._as_queries(stand_in(X))
    arguments = (_answer_partition, _parcel_of(model), method, layout)
    if not isinstance(X, da.Array):
        return X.map_partitions(*arguments, meta=layout.meta(X))
    drop_axis = [1] if layout.example.ndim == 1 else []
    return X.map_blocks(
        *arguments, chunks=layout.chunks(X.chunks[0]), drop_axis=drop_axis, meta=layout.meta(X)
    )
