"""The client's handle on the shards: it cuts queries into batches and submits their tasks.

Searches are submitted as futures rather than left in a lazy graph, because a data frame's graph
cannot say on which worker a task belongs. The scheduler would then copy shards to the queries.
"""

# mypy: allow-untyped-calls

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any

from distributed import Client, Future, wait

from nearvote import _core
from nearvote._progress import Progress
from nearvote._selection import FOLDS
from nearvote._training import Census
from nearvote.dask import _exchange
from nearvote.dask._shard import Batch

#: Turns the merged lists of a batch into its result. The slice is the batch's place in its block.
Conclusion = Callable[[_core.Shortlists, slice], Any]

#: By default a task works in this share of a worker's memory, and at most so many bytes.
_TASK_SHARE_OF_MEMORY = 1 / 16
_MAX_TASK_BYTES = 2**28
#: A task needs all the shards of its site in memory. Dask begins to spill at this share.
_SITE_SHARE_OF_MEMORY = 0.6
#: A site's drafts, ordered lists and old and new merge; or the second round's replies and their
#: merge. In multiples of k entries per query.
_LISTS_PER_TASK = _exchange.MILESTONE_GROWTH + 3


@dataclass(frozen=True)
class HeldShard:
    future: Future[Any]
    first_row: int
    census: Census
    nbytes: int


@dataclass(frozen=True)
class Block:
    """Queries that are held together: a future of a Batch of any size."""

    future: Future[Any]
    size: int


@dataclass(frozen=True)
class _Site:
    worker: str | None
    shards: list[HeldShard]


class ShardSet:
    """``query_bytes`` is the size of a query, and ``target_count`` is 0 for classes."""

    def __init__(
        self,
        client: Client,
        shards: Sequence[HeldShard],
        query_bytes: int,
        target_count: int,
        task_bytes: int | None,
    ) -> None:
        self.client = client
        self.shards = shards
        self._query_bytes = query_bytes
        # Distance, mass and priority; then a label, or the mean and variance of each target.
        entry_bytes = 24 + max(4, 16 * target_count)
        rows = sum(shard.census.rows for shard in shards)
        rows_per_rank = max(1, rows / sum(shard.census.mass for shard in shards))
        self._rank_bytes = entry_bytes * rows_per_rank
        self._task_bytes = task_bytes

    def map(self, task: Callable[..., Any], *arguments: Sequence[Any]) -> list[Future[Any]]:
        """Submits ``task(shard, ...)`` beside each shard, with its entry of each argument."""
        return [
            self._submit_to(worker, task, shard.future, *own)
            for worker, shard, *own in zip(self._holders(), self.shards, *arguments, strict=True)
        ]

    def search(
        self,
        blocks: Sequence[Block],
        ranks: int,
        conclusion: Conclusion,
        progress: Progress = None,
    ) -> list[list[Future[Any]]]:
        """The finished results of each block's batches, which begin at multiples of FOLDS."""
        workers = self.client.scheduler_info()["workers"].values()
        memory = min((each["memory_limit"] for each in workers if each["memory_limit"]), default=0)
        # Enough batches to keep every thread busy, and few enough that none runs far ahead.
        window = 2 * max((each["nthreads"] for each in workers), default=1) + 2
        step = self._batch_size(self._sites(memory), ranks, memory)
        parts = [
            (number, slice(start, min(start + step, block.size)))
            for number, block in enumerate(blocks)
            for start in range(0, max(block.size, 1), step)
        ]
        shared = self.client.submit(_keep, conclusion, pure=False)
        results: list[list[Future[Any]]] = [[] for _ in blocks]
        running: deque[Future[Any]] = deque()
        for turn, (number, part) in enumerate(parts):
            if len(running) == window:
                finish([running.popleft()])
                if progress:
                    progress((turn - window + 1) / len(parts))
            batch = self.client.submit(Batch.take, blocks[number].future, part, pure=False)
            lists, merger = self._submit_search(batch, ranks, self._sites(memory), turn)
            running.append(self._submit_to(merger, _conclude, lists, ranks, shared, part))
            results[number].append(running[-1])
        finish(running)
        return results

    def _holders(self) -> list[str | None]:
        """Where each shard is now. Those of a lost worker are first built again by Dask."""
        futures = [shard.future for shard in self.shards]
        finish(futures)
        holders = self.client.who_has(futures)
        return [min(holders.get(future.key, ()), default=None) for future in futures]

    def _sites(self, memory: int) -> list[_Site]:
        by_worker = defaultdict(list)
        for worker, shard in zip(self._holders(), self.shards, strict=True):
            by_worker[worker].append(shard)
        room = _SITE_SHARE_OF_MEMORY * memory or float("inf")
        sites: list[_Site] = []
        for worker, shards in by_worker.items():
            taken = room
            for shard in shards:
                if taken + shard.nbytes >= room:
                    sites.append(_Site(worker, []))
                    taken = 0
                sites[-1].shards.append(shard)
                taken += shard.nbytes
        return sites

    def _batch_size(self, sites: Sequence[_Site], ranks: int, memory: int) -> int:
        by_default = min(_TASK_SHARE_OF_MEMORY * memory or _MAX_TASK_BYTES, _MAX_TASK_BYTES)
        plans = _plans_for(sites, ranks)
        offered = sum(plan[0] + len(plan) for plan in plans) if plans else len(sites) * ranks
        per_query = (offered + _LISTS_PER_TASK * ranks) * self._rank_bytes + 2 * self._query_bytes
        return FOLDS * max(1, int((self._task_bytes or by_default) / per_query / FOLDS))

    def _submit_search(
        self, batch: Future[Any], ranks: int, sites: Sequence[_Site], turn: int
    ) -> tuple[list[Future[Any]], str | None]:
        """Futures of shortlists that hold the nearest groups, and the worker to merge them."""

        def at(site: _Site, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
            shards = [shard.future for shard in site.shards]
            return self._submit_to(site.worker, task, shards, batch, *arguments)

        merger = sites[turn % len(sites)].worker
        plans = _plans_for(sites, ranks)
        if plans is None:
            return [at(site, _exchange.search_site, ranks) for site in sites], merger
        offers = [at(s, _exchange.make_offer, plan) for s, plan in zip(sites, plans, strict=True)]
        weighed = self._submit_to(merger, _exchange.weigh_offers, offers, plans)
        *requests, heads = (
            self._submit_to(merger, getitem, weighed, i) for i in range(len(sites) + 1)
        )
        replies = [
            at(site, _exchange.answer_request, ranks, request)
            for site, request in zip(sites, requests, strict=True)
        ]
        return [heads, *replies], merger

    def _submit_to(
        self, worker: str | None, task: Callable[..., Any], *arguments: Any
    ) -> Future[Any]:
        """The task may still run elsewhere, or the loss of its worker would leave it waiting."""
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self.client.submit(task, *arguments, pure=False, **place)


def finish(futures: Sequence[Future[Any]]) -> None:
    """Waits for the futures and raises the first one's error, but fetches no result."""
    if any(future.status != "finished" for future in futures):
        wait(list(futures))
    for future in futures:
        if future.status == "error":
            future.result()


def _plans_for(sites: Sequence[_Site], ranks: int) -> list[list[int]] | None:
    masses = [sum(shard.census.mass for shard in site.shards) for site in sites]
    return _exchange.plan_levels(masses, ranks)


def _keep(conclusion: Conclusion) -> Conclusion:
    """As a task's result, it reaches each worker once rather than with every batch."""
    return conclusion


def _conclude(
    lists: Sequence[_core.Shortlists], ranks: int, conclusion: Conclusion, part: slice
) -> Any:
    return conclusion(_core.merge_shortlists(lists, ranks), part)
