"""The client's handle on the shards: it cuts queries into batches and submits their tasks.

Searches are submitted as futures rather than left in a lazy graph, because a data frame's graph
cannot say on which worker a task belongs. The scheduler would then copy shards to the queries.
"""

# mypy: allow-untyped-calls

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any

from distributed import Client, Future, wait

from nearvote import _core
from nearvote._base.progress import Progress
from nearvote._search.neighbors import Census
from nearvote._tuning.selection import FOLDS
from nearvote.dask import _exchange
from nearvote.dask._budget import Budget
from nearvote.dask._placement import least_memory_limit, preferring, unstealable_key
from nearvote.dask._shard import Batch
from nearvote.dask._site import search_site

#: Turns the merged lists of a batch into its result. The slice is the batch's place in its block.
Conclusion = Callable[[_core.Shortlists, slice], Any]

#: A task needs all the shards of its site in memory, beside the interpreter and other tasks.
_SITE_SHARE_OF_MEMORY = 0.5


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

    def masses(self) -> list[float]:
        return [shard.census.mass for shard in self.shards]


class ShardSet:
    def __init__(self, client: Client, shards: Sequence[HeldShard], budget: Budget) -> None:
        self.client = client
        self.shards = shards
        self._budget = budget

    def map(self, task: Callable[..., Any], *arguments: Sequence[Any]) -> list[Future[Any]]:
        """Submits ``task(shard, ...)`` beside each shard, with its entry of each argument."""
        return [
            self._submit_beside_shards(worker, task, shard.future, *own)
            for worker, shard, *own in zip(self.holders(), self.shards, *arguments, strict=True)
        ]

    def search(
        self,
        blocks: Sequence[Block],
        ranks: int,
        conclusion: Conclusion,
        progress: Progress = None,
    ) -> list[list[Future[Any]]]:
        """The finished results of each block's batches, which begin at multiples of FOLDS."""
        memory = least_memory_limit(self.client)
        threads = max(self.client.nthreads().values(), default=1)
        # Enough batches to keep every thread busy, and few enough that none runs far ahead.
        window = 2 * threads + 2
        # A batch occupies one thread of each worker, so even a few queries make one per thread.
        for_each_thread = FOLDS * math.ceil(max(1, sum(b.size for b in blocks)) / threads / FOLDS)
        masses = [site.masses() for site in self._sites(memory)]
        step = min(self._budget.batch_size(masses, ranks, memory), for_each_thread)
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

    def holders(self) -> list[str | None]:
        """Where each shard is now. Those of a lost worker are first built again by Dask."""
        futures = [shard.future for shard in self.shards]
        finish(futures)
        holders = self.client.who_has(futures)
        return [min(holders.get(future.key, ()), default=None) for future in futures]

    def _sites(self, memory: int) -> list[_Site]:
        by_worker = defaultdict(list)
        for worker, shard in zip(self.holders(), self.shards, strict=True):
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

    def _submit_search(
        self, batch: Future[Any], ranks: int, sites: Sequence[_Site], turn: int
    ) -> tuple[list[Future[Any]], str | None]:
        """Futures of shortlists that hold the nearest groups, and the worker to merge them."""

        def at(site: _Site, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
            shards = [shard.future for shard in site.shards]
            return self._submit_beside_shards(site.worker, task, shards, batch, *arguments)

        merger = sites[turn % len(sites)].worker
        plans = _exchange.plan_levels([sum(site.masses()) for site in sites], ranks)
        if plans is None:
            return [at(site, search_site, ranks) for site in sites], merger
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
        return self.client.submit(task, *arguments, pure=False, **preferring(worker))

    def _submit_beside_shards(
        self, worker: str | None, task: Callable[..., Any], *arguments: Any
    ) -> Future[Any]:
        return self.client.submit(task, *arguments, key=unstealable_key(), **preferring(worker))


def finish(futures: Sequence[Future[Any]]) -> None:
    """Waits for the futures and raises the first one's error, but fetches no result."""
    if any(future.status != "finished" for future in futures):
        wait(list(futures))
    for future in futures:
        if future.status == "error":
            future.result()


def _keep(conclusion: Conclusion) -> Conclusion:
    """As a task's result, it reaches each worker once rather than with every batch."""
    return conclusion


def _conclude(
    lists: Sequence[_core.Shortlists], ranks: int, conclusion: Conclusion, part: slice
) -> Any:
    return conclusion(_core.merge_shortlists(lists, ranks), part)
