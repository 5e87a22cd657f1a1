"""Finding a batch's neighbours by asking only the shards that can hold them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.run import Run
from nearvote._base.types import Floats, Indices, Rows
from nearvote.dask.sharded.network import Caller, connect
from nearvote.dask.sharded.outline import Outline
from nearvote.dask.sharded.shard import Queries, RowSearch, Search

#: Each round asks this many times as many shards as all the rounds before it. Where boxes cannot
#: prune, it then brings back about that many times k entries, however many shards there are.
_ROUND_GROWTH = 3
_MOST_SHARDS_PER_ROUND = 64
#: A merge rewrites every query's list, so it is not worth lower limits to a round that asks
#: fewer shards than this for the average query.
_WORTH_A_MERGE = 0.25
#: A task holds the old and the new merge, and a round's replies, each of up to k entries a query.
_LISTS_PER_QUERY = 2 + _ROUND_GROWTH

#: From a batch's lists, and the number of each of its queries, to arrays with a line for each.
_Read = Callable[[_core.Shortlists, Indices], list[NDArray[Any]]]
_Compute = Callable[[_core.Source, _core.Rule], NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Router:
    """A router knows the box and the Dask key of every shard. It is all that a task needs."""

    outline: Outline
    keys: list[str]
    #: shards x 2 corners x columns
    boxes: Floats
    #: The rows in all the shards.
    count: int
    #: The working memory of a task.
    task_bytes: int

    def batch_size(self, ranks: int) -> int:
        model = self.outline.model
        entries = _LISTS_PER_QUERY * ranks * max(1, self.count / self.outline.mass)
        # A distance, a mass and perhaps a priority; then a label, or each target's two moments.
        entry_bytes = 16 if model.tie_rule.name == "share" else 24
        entry_bytes += 4 if model.settings.classifies else 16 * model.outcome_count
        copies = 2 + min(len(self.keys), _MOST_SHARDS_PER_ROUND)
        query_bytes = 8 * self.boxes.shape[2] + 16
        return max(1, int(self.task_bytes / (entries * entry_bytes + copies * query_bytes)))

    def search(self, queries: Queries, search: Search, call: Caller) -> _core.Shortlists:
        """A query asks its nearest shard first, and then the others in rounds, nearest first.

        Each round lowers the limit that the query's last rank sets, and a shard whose box lies
        beyond that limit is never asked. One that touches it is, since it may hold a tied row.
        """
        count, tree, points = len(queries), self._box_tree(), self._points_of(queries.rows)
        limits, goes_on = np.full(count, np.inf), np.ones(count, bool)
        found: list[_core.Shortlists] = []
        first, width = 0, 1
        while True:
            reaches = np.where(goes_on, self.outline.between_points(limits), -1)
            visitors = tree.queries_by_box(points, reaches, first, width)
            calls = {
                shard: partial(
                    search.run, queries=queries.take(own), places=own, limits=limits[own]
                )
                for shard, own in enumerate(visitors)
                if len(own)
            }
            found += [lists for reply in call(calls) for lists in reply]
            goes_on = np.bincount(np.concatenate(visitors), minlength=count) == width
            first, width = (
                first + width,
                min(_ROUND_GROWTH * (first + width), _MOST_SHARDS_PER_ROUND),
            )
            if first >= len(self.keys) or not goes_on.any():
                return _core.merge_shortlists(found, count, search.ranks)
            if first > 1:  # until then each query has one list
                if goes_on.mean() * width < _WORTH_A_MERGE:
                    continue
                found = [_core.merge_shortlists(found, count, search.ranks)]
            for places, distances in (lists.reaches(search.ranks) for lists in found):
                limits[places] = distances

    def answer(self, X: Any, compute: _Compute) -> NDArray[Any]:
        """What ``compute`` gives for each row of X, under the model's weighting."""
        if self.outline.model.bins is not None:
            return self.outline.model.answer(X, Run(1), compute)
        search = Search(self.outline.model.weighting.ranks)
        return self._in_batches(X, search, partial(self._vote, compute))[0]

    def kneighbors(self, X: Any, k: int) -> list[NDArray[Any]]:
        """The distances and the numbers of the k nearest rows."""
        return self._in_batches(X, RowSearch(k), partial(self._nearest, k))

    def _in_batches(self, X: Any, search: Search, read: _Read) -> list[NDArray[Any]]:
        """Works only inside a task. The arrays of all the batches are joined in the order of X.

        Batches follow the order of the shards. So if the queries lie as the training rows do, a
        batch is run beside the shards that it needs, and few of its lists cross the network.
        """
        rows = self.outline.rows_of(X)
        batch_count = -(-len(rows) // self.batch_size(search.ranks))
        order = self._by_home_shard(rows) if batch_count > 1 else np.arange(len(rows))
        jobs = [
            partial(self._read_batch, rows.take(own, axis=0), own, search, read)
            for own in np.array_split(order, batch_count)
        ]
        with connect(self.keys) as connection:
            found = connection.spread(jobs)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return [np.concatenate(parts)[places] for parts in zip(*found, strict=True)]

    def _read_batch(
        self, rows: Rows, numbers: Indices, search: Search, read: _Read, call: Caller
    ) -> list[NDArray[Any]]:
        return read(self.search(Queries(rows), search, call), numbers)

    def _vote(
        self, compute: _Compute, lists: _core.Shortlists, numbers: Indices
    ) -> list[NDArray[Any]]:
        sources = partial(source_of, lists, self.outline.form)
        parts = self.outline.model.weighting.batches(sources, len(lists), numbers=numbers)
        return [np.concatenate([compute(source, rule) for _, source, rule in parts])]

    def _nearest(self, k: int, lists: _core.Shortlists, numbers: Indices) -> list[NDArray[Any]]:
        distances = lists.source(0, len(lists), self.outline.form).rank_distances(k)
        return [distances, lists.priorities().reshape(-1, k).astype(np.int64)]

    def _by_home_shard(self, rows: Rows) -> Indices:
        limits = np.full(len(rows), np.inf)
        return np.concatenate(self._box_tree().queries_by_box(self._points_of(rows), limits, 0, 1))

    def _box_tree(self) -> _core.BoxTree:
        geometry = self.outline.geometry
        return _core.BoxTree(self.boxes, geometry.p, geometry.weights)

    def _points_of(self, rows: Rows) -> Floats:
        return self.outline.points_of(rows).astype(float, copy=False)


def source_of(lists: _core.Shortlists, form: _core.DistanceForm, part: slice) -> _core.Source:
    return lists.source(part.start, part.stop - part.start, form)
