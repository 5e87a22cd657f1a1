"""Keeping shards spread evenly over the workers, and the tasks that need them beside them."""

# mypy: allow-untyped-calls

from __future__ import annotations

import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed
from dask.utils import format_bytes
from distributed import Client, Future

#: By default, Dask moves results to disk once they fill this share of a worker's memory.
_SPILL_SHARE = 0.6
_PARTS_PER_MERGE = 4


def share(client: Client, value: Any) -> Future[Any]:
    """As a task's result, a value reaches each worker once, and is made again if it is lost."""
    return client.submit(partial(_itself, value), key=f"shared-{uuid.uuid4().hex}")


def submit_beside(
    client: Client, task: Callable[..., Any], *arguments: Any, **options: Any
) -> Future[Any]:
    """Submits a task that no idle worker steals, since that worker would fetch its shard.

    Stealing has no option per task. It skips the names that Dask's default configuration lists as
    instant in ``distributed.scheduler.default-task-durations``, and this is one of them.
    """
    return client.submit(task, *arguments, key=f"split-stage-{uuid.uuid4().hex}", **options)


def submit_dealt(
    client: Client, task: Callable[..., Any], sources: Sequence[Any], shared: Any
) -> list[Future[Any]]:
    """``task(source, shared)`` for each shard. A worker gets a run of them, by its threads.

    Dask's shuffle deals in runs too, so the rows seldom move again. A task only prefers its worker:
    if it insisted, the loss of that worker would leave it waiting.
    """
    threads = sorted(client.nthreads().items())
    seats = [[worker] for worker, count in threads for _ in range(count)] or [[]]
    workers = [seats[each] for each in np.arange(len(sources)) * len(seats) // len(sources)]
    shared = share(client, shared)
    return [
        submit_beside(
            client, task, source, shared, workers=own or None, allow_other_workers=bool(own)
        )
        for source, own in zip(sources, workers, strict=True)
    ]


def merged(merge: Callable[..., Any], parts: Sequence[Any], *arguments: Any) -> Delayed:
    """``merge(parts, *arguments)`` as a tree of tasks, so that none holds many parts."""
    groups = [parts[i : i + _PARTS_PER_MERGE] for i in range(0, len(parts), _PARTS_PER_MERGE)]
    tasks = [delayed(merge)(group, *arguments) for group in groups]
    return tasks[0] if len(tasks) == 1 else merged(merge, tasks, *arguments)


def least_memory_limit(client: Client) -> int:
    """0 if no worker has a limit."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return min((each["memory_limit"] for each in workers if each["memory_limit"]), default=0)


def warn_if_crowded(client: Client, shards: Sequence[Future[Any]], sizes: Sequence[int]) -> None:
    holders, limit = client.who_has(shards), least_memory_limit(client)
    held: Counter[str] = Counter()
    for shard, size in zip(shards, sizes, strict=True):
        held[min(holders.get(shard.key, ()), default=str(shard.key))] += size
    if limit and (most := max(held.values())) > _SPILL_SHARE * limit:
        warnings.warn(
            f"One worker holds {format_bytes(most)} of shards, with a memory limit of "
            f"{format_bytes(limit)}. Dask will move shards to disk, and every search will have to "
            "index them again. Add workers or memory.",
            RuntimeWarning,
            stacklevel=5,
        )


def _itself(value: Any) -> Any:
    return value
