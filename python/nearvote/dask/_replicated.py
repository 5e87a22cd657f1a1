"""Many queries: every worker holds the whole model, and answers partitions of X."""

# mypy: allow-untyped-calls

import copy
import hashlib
import pickle
import sys
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from dask.delayed import Delayed, delayed
from distributed import get_client
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

import dask
from nearvote._adapters import model_inside
from nearvote._model import conformal
from nearvote._model.model import Model
from nearvote._table_model import TableModel
from nearvote.dask._collections import (
    AnswerForm,
    Collection,
    DaskTable,
    as_dask_table,
    map_rows,
    without_rows,
)


def predict(model: Any, X: DaskTable) -> Collection:
    """``model.predict`` on each partition of X, lazily.

    Parameters
    ----------
    model : fitted estimator, TableModel, or Pipeline that ends in one
        Copied now, so a later refit changes nothing. Its ``n_jobs`` and ``verbose`` are ignored.
    X : Dask array or data frame of shape (n_queries, n_features)

    Returns
    -------
    An array for an array. For a data frame, a series named "prediction" with the same index, or a
    data frame where there are several targets or label columns.
    """
    return _map_method(model, "predict", X, [AnswerForm.of_predictions(_inside(model))])[0]


def predict_proba(model: Any, X: DaskTable) -> Collection | list[Collection]:
    """``model.predict_proba`` on each partition of X, lazily, with the arguments of `predict`.

    The columns of a data frame are ``model.classes_``. With several label columns, the result is a
    list with a collection for each.
    """
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"model must be a classifier, but this {type(model).__name__} is not.")
    results = _map_method(model, "predict_proba", X, AnswerForm.of_probabilities(_inside(model)))
    return results if len(results) > 1 else results[0]


class Parcel:
    """A parcel is a pickled model that is opened by the first task that needs it.

    Opening builds the index, which would stall a worker's event loop if it happened on arrival.
    """

    def __init__(self, pickled: bytes, opened_bytes: int) -> None:
        self._pickled = pickled
        self._opened_bytes = opened_bytes
        self._lock = threading.Lock()
        self._model: Any = None

    def open(self) -> Any:
        with self._lock:
            if self._model is None:
                self._model = pickle.loads(self._pickled)
            return self._model

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._pickled, self._opened_bytes)

    def __sizeof__(self) -> int:
        return len(self._pickled) + self._opened_bytes


def _inside(holder: Any) -> Model:
    last = holder
    while isinstance(last, Pipeline):
        last = last[-1]
    if not hasattr(last, "fitted_model"):
        raise TypeError(
            "model must be a nearvote estimator, a TableModel or a Pipeline that ends in one, not "
            f"a {type(last).__name__}. A sharded estimator has its own methods for predicting."
        )
    return model_inside(holder)


def _map_method(
    holder: Any, method: str, X: DaskTable, forms: Sequence[AnswerForm]
) -> list[Collection]:
    X, holder = as_dask_table(X), _on_one_thread(holder)
    if not isinstance(holder, Pipeline):  # scikit-learn's transformers refuse a table without rows
        holder.predict(without_rows(X))  # finds wrong columns now
    return map_rows(X, partial(_call, method), _parcel_of(holder), forms)


def _call(method: str, partition: Any, parcel: Parcel) -> list[NDArray[Any]]:
    answers = getattr(parcel.open(), method)(partition)
    return answers if isinstance(answers, list) else [answers]


def _on_one_thread(holder: Any) -> Any:
    """A twin that predicts on one thread. It shares the rows, or with bins goes without them."""
    if isinstance(holder, Pipeline):
        twin, (name, last) = copy.copy(holder), holder.steps[-1]
        twin.steps = [*holder.steps[:-1], (name, _on_one_thread(last))]
        return twin
    model = holder.fitted_model()
    if model.bins is not None and model.recorded is not None:
        model = conformal.without_rows(model)
    if isinstance(holder, TableModel):
        return TableModel(replace(model, settings=replace(model.settings, n_jobs=1, verbose=False)))
    # copy.copy would go by way of the pickled state, and build a second index.
    twin = object.__new__(type(holder))
    vars(twin).update(vars(holder), n_jobs=1, verbose=False, _model=model)
    return twin


def _parcel_of(holder: Any) -> Delayed:
    """A task rather than scattered data, so that the scheduler can replace a lost copy."""
    pickled, model = cloudpickle.dumps(holder), model_inside(holder)
    opened_bytes = len(pickled)
    if model.bins is None:
        opened_bytes = model.neighbors.index.nbytes + 2 * model.facts.outcomes.nbytes
    key = f"nearvote-model-{hashlib.sha256(pickled).hexdigest()}"
    try:
        client = get_client()
    except ValueError:
        return delayed(Parcel)(pickled, opened_bytes, dask_key_name=key)
    # Sent now, the model stays out of the graph of every computation that uses it.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        return delayed(client.submit(Parcel, pickled, opened_bytes, key=key))
