"""Keeping shards spread evenly over the workers, and the tasks that need them beside them.

A task only *prefers* its worker: if it insisted, the loss of that worker would leave it waiting.
"""

# mypy: allow-untyped-calls

import heapq
import uuid
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dask.utils import format_bytes
from distributed import Client

#: By default, Dask moves results to disk once they fill this share of a worker's memory.
_SPILL_SHARE = 0.6


def preferring(worker: str | None) -> dict[str, Any]:
    """Keywords for ``Client.submit`` and ``dask.annotate``."""
    return {"workers": [worker], "allow_other_workers": True} if worker else {}


def unstealable_key() -> str:
    """An idle worker that stole a search would fetch all its shards, on top of its own.

    Stealing has no option per task. It skips the names that Dask's default configuration lists as
    instant in ``distributed.scheduler.default-task-durations``, and this is one of them.
    """
    return f"split-stage-{uuid.uuid4().hex}"


def deal(row_counts: Sequence[int], threads: Mapping[str, int]) -> list[str | None]:
    """A worker for each shard in turn: the one with the fewest rows per thread so far."""
    if not threads:
        return [None] * len(row_counts)
    loads = sorted((0.0, worker) for worker in threads)
    chosen: list[str | None] = []
    for rows in row_counts:
        load, worker = loads[0]
        heapq.heapreplace(loads, (load + rows / threads[worker], worker))
        chosen.append(worker)
    return chosen


def least_memory_limit(client: Client) -> int:
    """0 if no worker has a limit."""
    workers = client.scheduler_info()["workers"].values()
    return min((each["memory_limit"] for each in workers if each["memory_limit"]), default=0)


def warn_if_crowded(holdings: Iterable[tuple[str | None, int]], memory_limit: int) -> None:
    """``holdings`` has each shard's worker and bytes."""
    held: Counter[str | None] = Counter()
    for worker, size in holdings:
        held[worker] += size
    if memory_limit and (most := max(held.values())) > _SPILL_SHARE * memory_limit:
        warnings.warn(
            f"One worker holds {format_bytes(most)} of shards, with a memory limit of "
            f"{format_bytes(memory_limit)}. Dask will move shards to disk, and every search will "
            "have to index them again. Add workers or memory, or use smaller partitions.",
            RuntimeWarning,
            stacklevel=3,
        )
