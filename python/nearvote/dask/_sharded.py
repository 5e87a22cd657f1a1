"""Many training rows: the public classes, in the module that released pickles name."""

# mypy: allow-untyped-calls

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any, ClassVar, TypeVar

import numpy as np
from dask.delayed import delayed
from dask.utils import parse_bytes
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from nearvote._base.validation import require_count
from nearvote._classifier import WeightedNeighborsClassifier
from nearvote._estimator import NeighborsEstimator
from nearvote._model.model import Model
from nearvote._regressor import WeightedNeighborsRegressor
from nearvote._table_model import estimator_around
from nearvote._vote.task import Classes, Targets
from nearvote.dask._collections import (
    Answerer,
    AnswerForm,
    Collection,
    DaskTable,
    as_dask_table,
    map_rows,
    without_rows,
)
from nearvote.dask.sharded.fit import ShardedModel, fit_sharded
from nearvote.dask.sharded.folder import load_folder, save_folder
from nearvote.dask.sharded.router import Router
from nearvote.dask.sharded.scores import score

_Self = TypeVar("_Self", bound="_ShardedEstimator")


class _ShardedEstimator(BaseEstimator):
    """What the sharded classifier and regressor share: scikit-learn's conventions, on Dask."""

    _KIND: ClassVar[type[NeighborsEstimator]]

    _model: ShardedModel

    def __init__(self, estimator: Any = None, *, task_memory: int | str | None = None) -> None:
        self.estimator = estimator
        self.task_memory = task_memory

    def fit(
        self: _Self, X: DaskTable, y: Collection, sample_weight: Collection | None = None
    ) -> _Self:
        """Splits the rows by place, indexes them on the workers, and makes the choices left open.

        The partitions are read twice, and again if a worker is lost, so they must not change.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
        y : Dask collection with the rows of X, partitioned alike
        sample_weight : the same, default=None
        """
        estimator = self._KIND() if self.estimator is None else self.estimator
        if not isinstance(estimator, self._KIND):
            raise TypeError(
                f"{type(self).__name__} takes a {self._KIND.__name__}, not "
                f"{type(estimator).__name__}."
            )
        settings, task_bytes = clone(estimator).settings(), _parse_task_memory(self.task_memory)
        return self._adopt(fit_sharded(settings, as_dask_table(X), y, sample_weight, task_bytes))

    def kneighbors(
        self, X: DaskTable, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Collection | tuple[Collection, Collection]:
        """The distances and numbers of each query's nearest rows, ordered by (distance, row).

        Both are lazy. Rows are numbered from 0 through all the training partitions, and one of
        weight 0 is never listed. ``n_neighbors=None`` stands for ``n_neighbors_``.
        """
        default, count = self._outline().weighting.k, self._model.shard_set.router.count
        k = (
            min(default, count)
            if n_neighbors is None
            else require_count("n_neighbors", n_neighbors)
        )
        if k > count:
            raise ValueError(f"k = {k} neighbours were asked of n = {count} rows.")
        forms = [AnswerForm(np.zeros((1, k), kind)) for kind in (float, np.int64)]
        distances, rows = self._map(X, partial(_kneighbors, k), forms, votes=False)
        return (distances, rows) if return_distance else rows

    def score(self, X: DaskTable, y: Collection, sample_weight: Collection | None = None) -> float:
        """The accuracy, or R², computed now. The arguments are as for :meth:`fit`."""
        predicted, classifies = self._predict(X), self._outline().settings.classifies
        return score(self._model.shard_set.client, predicted, y, sample_weight, classifies)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model to a folder that :func:`nearvote.dask.load` reads.

        The client and every worker must see the folder at this path. If saving fails or is
        interrupted, a model that was in the folder is still there.
        """
        check_is_fitted(self, "_model")
        save_folder(self._model, path)

    def _adopt(self: _Self, model: ShardedModel) -> _Self:
        """In one step, so that a fit that fails leaves the estimator as it was."""
        estimator = estimator_around(model.shard_set.router.outline.model)
        attributes = vars(estimator) | {"columns_": estimator.columns_}
        fitted = {name: value for name, value in attributes.items() if name.endswith("_")}
        del fitted["algorithm_"]  # each shard has its own
        fitted |= {"n_shards_": len(model.shard_set.shards), "_model": model}
        fitted |= {"estimate_": model.estimate} if model.estimate else {}
        summary = model.shard_set.router.outline.model.summary
        if summary and summary.importances is not None:
            fitted["feature_importances_"] = summary.importances
        self.__dict__ = {name: own for name, own in vars(self).items() if name[-1] != "_"} | fitted
        return self

    def _outline(self) -> Model:
        check_is_fitted(self, "_model")
        return self._model.shard_set.router.outline.model

    def _map(
        self, X: DaskTable, answerer: Answerer, forms: Sequence[AnswerForm], votes: bool = True
    ) -> list[Collection]:
        estimator, X = estimator_around(self._outline()), as_dask_table(X)
        estimator.embed(without_rows(X))  # finds wrong columns now
        shards = self._model.shard_set
        router = shards.voting_router if votes else shards.shared_router
        return map_rows(X, answerer, delayed(router), forms)

    def _predict(self, X: DaskTable) -> Collection:
        return self._map(X, _predict, [AnswerForm.of_predictions(self._outline())])[0]

    def __getstate__(self) -> dict[str, Any]:
        if "_model" in vars(self):
            raise TypeError(
                f"A fitted {type(self).__name__} lives on its cluster and cannot be pickled. Use "
                "its save method, and nearvote.dask.load."
            )
        return super().__getstate__()


class ShardedClassifier(_ShardedEstimator):
    """A :class:`~nearvote.WeightedNeighborsClassifier` whose rows stay on a Dask cluster.

    Its neighbours are the exact ones among all the rows. A metric is learned from a sample.

    Parameters
    ----------
    estimator : WeightedNeighborsClassifier, default=None
        Gives the parameters, and is not changed. None stands for the default ones. Its ``n_jobs``
        is ignored.
    task_memory : int or str, default=None
        The working memory of a search task, in bytes or as in ``"100 MB"``. It sets how many
        queries are searched at a time. None is a 16th of a worker's limit, and at most 256 MiB.

    Attributes
    ----------
    n_shards_ : int
        As many as X has partitions with any weight, unless the rows are too few to fill them.
    classes_, metric_, feature_importances_, estimate_, n_neighbors_, weight_unit_, weights_, \
rank_weights_, cv_results_, dimension_, class_weight_, n_samples_fit_, n_features_in_, \
feature_names_in_, n_bins_, columns_
        As for the estimator.
    """

    _KIND = WeightedNeighborsClassifier

    def predict(self, X: DaskTable) -> Collection:
        """The class of each row of X, lazily: an array, or a series with a data frame's index."""
        return self._predict(X)

    def predict_proba(self, X: DaskTable) -> Collection:
        """The share of the vote of each of ``classes_``, in the manner of :meth:`predict`."""
        return self._map(X, _probabilities, AnswerForm.of_probabilities(self._outline()))[0]


class ShardedRegressor(_ShardedEstimator):
    """A :class:`~nearvote.WeightedNeighborsRegressor` whose rows stay on a Dask cluster.

    The parameters and attributes are those of :class:`ShardedClassifier`, without the ones about
    classes.
    """

    _KIND = WeightedNeighborsRegressor

    def predict(
        self, X: DaskTable, return_std: bool = False
    ) -> Collection | tuple[Collection, Collection]:
        """The weighted mean of the neighbours' targets and, if asked, their standard deviation.

        Both are lazy. Compute them together, or the search runs twice.
        """
        if not return_std:
            return self._predict(X)
        forms = [AnswerForm.of_predictions(self._outline())] * 2
        means, spreads = self._map(X, _means_and_spreads, forms)
        return means, spreads


def load(
    path: str | PathLike[str], *, task_memory: int | str | None = None
) -> ShardedClassifier | ShardedRegressor:
    """Reads a folder written by a sharded estimator's ``save`` onto the current cluster.

    The cluster may be of any size. No code from the folder is run. A lost shard is read again, so
    the folder must stay as it is while the model is in use.

    Raises
    ------
    ValueError
        If a file is missing, damaged, of another model or of a newer version.
    """
    model = load_folder(path, _parse_task_memory(task_memory))
    outline = model.shard_set.router.outline.model
    kind = ShardedClassifier if outline.settings.classifies else ShardedRegressor
    return kind(clone(estimator_around(outline)), task_memory=task_memory)._adopt(model)


def _parse_task_memory(value: Any) -> int | None:
    if value is None:
        return None
    size = parse_bytes(value) if isinstance(value, str) else value
    if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 1:
        raise ValueError(f"task_memory must be a positive size such as '100 MB', not {value!r}.")
    return int(size)


def _predict(X: Any, router: Router) -> list[NDArray[Any]]:
    task = router.outline.model.task
    return [task.labels(router.answer(X, task.predict))]


def _probabilities(X: Any, router: Router) -> list[NDArray[Any]]:
    task = router.outline.model.task
    assert isinstance(task, Classes)
    return [router.answer(X, task.probabilities)]


def _means_and_spreads(X: Any, router: Router) -> list[NDArray[Any]]:
    task = router.outline.model.task
    assert isinstance(task, Targets)
    return list(router.answer(X, task.means_and_spreads).swapaxes(0, 1))


def _kneighbors(k: int, X: Any, router: Router) -> list[NDArray[Any]]:
    return router.kneighbors(X, k)
