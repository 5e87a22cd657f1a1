"""Many training rows: one index per partition, and a merge of their nearest groups."""

# mypy: allow-untyped-calls

import uuid
from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, TypeVar

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.base import annotate
from dask.delayed import Delayed, delayed
from dask.utils import parse_bytes
from distributed import Client, get_client
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from nearvote import _core
from nearvote._base.progress import Progress, progress_bar
from nearvote._base.types import Floats
from nearvote._base.validation import count_varying_columns, require_choice
from nearvote._classifier import WeightedNeighborsClassifier
from nearvote._estimator import Answer, NeighborsEstimator, Trial
from nearvote._regressor import WeightedNeighborsRegressor, means, means_and_spreads
from nearvote._space.geometry import Geometry, make_geometry
from nearvote._vote.weighting import Weighting
from nearvote.dask._budget import Budget
from nearvote.dask._collections import (
    Collection,
    Layout,
    Table,
    as_table,
    blaming,
    index_of,
    partitions_beside,
    partitions_of,
    stand_in,
)
from nearvote.dask._conclusions import Prediction, Scoring
from nearvote.dask._median import lower_medians
from nearvote.dask._placement import (
    deal,
    least_memory_limit,
    preferring,
    unstealable_key,
    warn_if_crowded,
)
from nearvote.dask._sampling import draw_sample
from nearvote.dask._shard import Batch, Blueprint, Shard
from nearvote.dask._shard_set import Block, HeldShard, ShardSet, finish
from nearvote.dask._survey import Summary, read_partition, summarize, total_census

_Self = TypeVar("_Self", bound="_ShardedEstimator")


class _ShardedEstimator(BaseEstimator):
    """Runs the steps of ``estimator``'s own fit and predict on a copy of it that holds no data."""

    _KIND: ClassVar[type[NeighborsEstimator]]

    def __init__(self, estimator: Any = None, *, task_memory: int | str | None = None) -> None:
        self.estimator = estimator
        self.task_memory = task_memory

    def fit(self: _Self, X: Table, y: Collection, sample_weight: Collection | None = None) -> _Self:
        """Builds an index of each partition on the workers, and makes the choices left open.

        The partitions are read twice, and again if a worker is lost, so they must not change.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
        y : Dask collection with the rows of X, partitioned alike
        sample_weight : the same, default=None
        """
        model, task_bytes = self._blank_model(), _parse_task_memory(self.task_memory)
        options = model._options()
        require_choice("algorithm", model.algorithm, _core.Algorithm.__members__)
        X = as_table(X)
        partitions = _training_partitions(model, X, y, sample_weight)
        validate_data(model, stand_in(X), skip_check_array=True)
        width = model.n_features_in_
        geometry = _geometry_of(model, np.zeros(width))
        client = _current_client()

        found = client.compute([delayed(summarize)(each) for each in partitions], sync=True)
        summaries = {number: summary for number, summary in enumerate(found) if summary}
        census = total_census([*summaries.values()])
        if model.metric == "mahalanobis":
            filled = [partitions[number] for number in summaries]
            geometry = _geometry_of(model, lower_medians(client, filled, (census.rows, width)))
        _describe_data(model, [*summaries.values()], geometry)
        blueprint = Blueprint(
            geometry,
            model.algorithm,
            options.expected_k,
            model._draw_tie_rule(),
            getattr(model, "classes_", None),
            is_tuned=options.foregone_choice(census, model.dimension_, model._class_count())
            is None,
        )
        outcome_shape = next(iter(summaries.values())).outcome_shape
        target_count = 0 if blueprint.classes is not None else int(np.prod(outcome_shape))
        shards = _build_shards(client, partitions, summaries, blueprint)
        budget = Budget(task_bytes, 8 * width, target_count, census.mass / census.rows)
        shard_set = ShardSet(client, shards, budget)
        holdings = zip(shard_set.holders(), [shard.nbytes for shard in shards], strict=True)
        warn_if_crowded(holdings, least_memory_limit(client))
        weighting = model._settle(
            options, census, lambda: _trial(model, options.loss, shard_set, geometry.form)
        )

        fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = kept | fitted
        self.n_shards_ = len(shards)
        self._model, self._geometry, self._weighting = model, geometry, weighting
        self._shard_set, self._outcome_shape = shard_set, outcome_shape
        return self

    def _blank_model(self) -> NeighborsEstimator:
        if self.estimator is None:
            return self._KIND()
        if not isinstance(self.estimator, self._KIND):
            raise TypeError(
                f"{type(self).__name__} takes a {self._KIND.__name__}, not "
                f"{type(self.estimator).__name__}."
            )
        return clone(self.estimator)

    def _fitted_model(self) -> Any:
        check_is_fitted(self, "_weighting")
        return self._model

    def _answer(self, X: Table, answer: Answer, layouts: Sequence[Layout]) -> list[Collection]:
        """A collection per layout. Where there are several, they run along an answer's axis 1."""
        X, model, client = as_table(X), self._model, self._shard_set.client
        model._as_rows_like_training(stand_in(X))
        partitions = partitions_of(X)
        embed = delayed(_Embedder(model, self._geometry), traverse=False)
        futures = client.compute(
            [embed(each, number) for number, each in enumerate(partitions)]
            + [delayed(index_of)(each) for each in partitions]
        )
        batches, indexes = futures[: len(partitions)], futures[len(partitions) :]
        sizes = client.gather(client.map(len, batches, pure=False))
        with progress_bar("predicting", model.verbose) as progress:
            answers = self._shard_set.search(
                [Block(*each) for each in zip(batches, sizes, strict=True)],
                self._weighting.ranks,
                Prediction(self._weighting, answer, self._geometry.form),
                progress,
            )

        results: list[Collection] = []
        for place, layout in enumerate(layouts):
            name = f"nearvote-answers-{uuid.uuid4().hex}"
            keys = [(name, i, 0)[: layout.example.ndim + 1] for i in range(len(partitions))]
            column = place if len(layouts) > 1 else None
            joined = [
                client.submit(_join, parts, index, layout, column, key=key)
                for parts, index, key in zip(answers, indexes, keys, strict=True)
            ]
            meta = layout.meta(X)
            if isinstance(X, da.Array):
                graph = dict(zip(keys, joined, strict=True))
                results.append(da.Array(graph, name, layout.chunks(tuple(sizes)), meta=meta))
            else:
                divisions = X.divisions if X.known_divisions else None
                results.append(dd.from_delayed(joined, meta, divisions, verify_meta=False))
        return results

    def __getstate__(self) -> dict[str, Any]:
        if "_shard_set" in vars(self):
            raise TypeError(
                f"A fitted {type(self).__name__} lives on its cluster and cannot be pickled. Keep "
                "n_neighbors_ and weights_, and give them to the next fit to skip the tuning."
            )
        return super().__getstate__()


class ShardedClassifier(_ShardedEstimator):
    """A :class:`~nearvote.WeightedNeighborsClassifier` whose rows stay on a Dask cluster.

    Its choices and answers are those of ``estimator`` fitted to all the rows on one machine.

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
        The partitions that have any mass.
    classes_, n_neighbors_, weights_, rank_weights_, cv_results_, dimension_, class_weight_, \\
n_samples_fit_, n_features_in_, feature_names_in_
        As for the estimator.
    """

    _KIND = WeightedNeighborsClassifier

    def predict(self, X: Table) -> Collection:
        """The class of each row of X: an array, or a series with the index of a data frame.

        The search runs now. Its answers stay on the workers, partitioned like X.
        """
        model = self._fitted_model()
        return self._answer(X, model._elect, [Layout(model.classes_[:1])])[0]

    def predict_proba(self, X: Table) -> Collection:
        """The share of the vote of each of ``classes_``, in the manner of :meth:`predict`."""
        model = self._fitted_model()
        layout = Layout(np.zeros((1, len(model.classes_))), model.classes_)
        return self._answer(X, model._vote_shares, [layout])[0]


class ShardedRegressor(_ShardedEstimator):
    """A :class:`~nearvote.WeightedNeighborsRegressor` whose rows stay on a Dask cluster.

    The parameters and attributes are those of :class:`ShardedClassifier`, without the ones about
    classes.
    """

    _KIND = WeightedNeighborsRegressor

    def predict(
        self, X: Table, return_std: bool = False
    ) -> Collection | tuple[Collection, Collection]:
        """The weighted mean of the neighbours' targets and, if asked, their standard deviation.

        The search runs now. Its answers stay on the workers, partitioned like X.
        """
        self._fitted_model()
        layout = Layout(np.zeros((1, *self._outcome_shape)))
        if not return_std:
            return self._answer(X, means, [layout])[0]
        mean, spread = self._answer(X, means_and_spreads, [layout, layout])
        return mean, spread


class _Embedder:
    def __init__(self, model: NeighborsEstimator, geometry: Geometry) -> None:
        self._model = model
        self._geometry = geometry

    def __call__(self, partition: Any, number: int) -> Batch:
        with blaming(f"partition {number}"):
            rows = self._model._as_rows_like_training(partition)
            _core.require_finite(rows, 1)
            return Batch(self._geometry.embed(rows, 1))


def _current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise RuntimeError(
            "The shards live on Dask's workers: create a distributed.Client before calling fit."
        ) from None


def _parse_task_memory(value: Any) -> int | None:
    if value is None:
        return None
    size = parse_bytes(value) if isinstance(value, str) else value
    if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 1:
        raise ValueError(f"task_memory must be a positive size such as '100 MB', not {value!r}.")
    return int(size)


def _training_partitions(
    model: NeighborsEstimator, X: Table, y: Any, sample_weight: Any
) -> list[Delayed]:
    columns = [partitions_of(X), partitions_beside(X, "y", y)]
    if sample_weight is not None:
        columns.append(partitions_beside(X, "sample_weight", sample_weight))
    classifies = isinstance(model, WeightedNeighborsClassifier)
    return [
        delayed(read_partition)(number, classifies, *parts)
        for number, parts in enumerate(zip(*columns, strict=True))
    ]


def _geometry_of(model: NeighborsEstimator, medians: Floats) -> Geometry:
    """Beside their width, a geometry takes only their median from the training rows."""
    return make_geometry(model.metric, model.p, model.metric_params, medians[None])


def _describe_data(
    model: NeighborsEstimator, summaries: Sequence[Summary], geometry: Geometry
) -> None:
    """Sets the attributes that one machine would read off the rows themselves."""
    extremes = np.concatenate([summary.extremes for summary in summaries])
    model.dimension_ = count_varying_columns(extremes, None, geometry.weights)
    if isinstance(model, WeightedNeighborsClassifier):
        # Each class of a partition stands in for its rows, with their total mass.
        labels = model._fit_outcomes(np.concatenate([each.classes for each in summaries]))
        model._weigh_classes(labels, np.concatenate([each.class_masses for each in summaries]))


def _build_shards(
    client: Client,
    partitions: Sequence[Delayed],
    summaries: dict[int, Summary],
    blueprint: Blueprint,
) -> list[HeldShard]:
    shared = delayed(blueprint, traverse=False)
    workers = deal([summary.census.rows for summary in summaries.values()], client.nthreads())
    plans, tasks, first_row = [], [], 0
    for (number, summary), worker in zip(summaries.items(), workers, strict=True):
        rows = range(first_row, first_row + summary.census.rows)
        first_row = rows.stop
        if summary.census.mass > 0:
            plans.append((rows.start, summary.census))
            arguments = (partitions[number], shared, number, rows)
            with annotate(**preferring(worker)):
                tasks.append(delayed(Shard)(*arguments, dask_key_name=unstealable_key()))
    # Fusing tasks would lose their annotations.
    futures = client.compute(tasks, optimize_graph=False)
    finish(futures)
    sizes = client.nbytes([future.key for future in futures], summary=False)
    return [
        HeldShard(future, *plan, sizes[future.key])
        for future, plan in zip(futures, plans, strict=True)
    ]


def _trial(
    model: NeighborsEstimator, loss: _core.Loss, shard_set: ShardSet, form: _core.DistanceForm
) -> Trial:
    sample = draw_sample(shard_set, model.distance_ties == "share")
    contest = model._contest(loss, sample.outcomes, sample.weights)

    def score(candidates: Sequence[Weighting], progress: Progress) -> Floats:
        ranks = max(candidate.ranks for candidate in candidates)
        scoring = Scoring(contest, candidates, form)
        (losses,) = shard_set.search([sample.queries], ranks, scoring, progress)
        return np.sum(shard_set.client.gather(losses), axis=0)

    return Trial(contest, score, sample.has_copies)


def _join(parts: Sequence[NDArray[Any]], index: Any, layout: Layout, column: int | None) -> Any:
    answers = np.concatenate(parts if column is None else [part[:, column] for part in parts])
    return layout.arrange(answers, index)
