"""Calls from a task to shards on any worker, which bypass the scheduler as Dask's shuffle does.

Which shards a query needs shows only as it is searched, so no graph could hold these calls. A task
that depended on all the shards would instead have them copied to its worker.
"""

# mypy: allow-untyped-calls

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, NoReturn, TypeVar

from distributed import (
    Client,
    Future,
    Reschedule,
    Scheduler,
    Worker,
    WorkerPlugin,
    get_worker,
    wait,
)
from distributed.protocol.serialize import to_serialize
from distributed.utils import sync

from nearvote.dask.sharded.shard import Shard

T = TypeVar("T")

#: The key of a shard, and what to call with it.
_Call = tuple[str, Callable[[Shard], Any]]

#: The scheduler looks for lost shards this often.
_WATCH_SECONDS = 0.2


class ShardServer(WorkerPlugin):
    """A shard server runs calls on its worker's shards.

    It has threads of its own, since Dask's may all be taken by tasks that wait for such calls.
    """

    name = "nearvote-shards"
    idempotent = True

    def setup(self, worker: Worker) -> None:
        self._worker = worker
        self._pool = ThreadPoolExecutor(worker.state.nthreads, self.name)
        # A shard that Dask has spilled is read only when there is a thread to search it.
        self._free_threads = asyncio.Semaphore(worker.state.nthreads)
        worker.handlers["nearvote_call"] = self._reply

    def teardown(self, worker: Worker) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    async def serve(self, calls: Sequence[_Call]) -> list[Any]:
        """A shard that is not here gives None."""
        return await asyncio.gather(*(self._run(*call) for call in calls))

    async def _reply(self, calls: Sequence[_Call]) -> Any:
        return to_serialize(await self.serve(calls))

    async def _run(self, key: str, call: Callable[[Shard], Any]) -> Any:
        async with self._free_threads:
            if not isinstance(shard := self._worker.data.get(key), Shard):
                return None
            return await asyncio.wrap_future(self._pool.submit(call, shard))


class Connection(Generic[T]):
    """A connection is one task's way to the shards. If one is lost, the task starts again."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._worker, self._keys = get_worker(), keys
        holders = sync(self._worker.loop, self._worker.scheduler.who_has, keys=list(keys))
        if not all(holders.values()):
            _start_again()
        self._addresses = [min(holders[key]) for key in keys]

    def call(self, calls: Mapping[int, Callable[[Shard], T]]) -> list[T]:
        """Runs each call on the shard of its number. The results are in no fixed order."""
        by_worker: dict[str, list[_Call]] = defaultdict(list)
        for number, call in calls.items():
            by_worker[self._addresses[number]].append((self._keys[number], call))

        async def everywhere() -> list[list[Any]]:
            return await asyncio.gather(*(self._send(*each) for each in by_worker.items()))

        results = [result for part in sync(self._worker.loop, everywhere) for result in part]
        if any(result is None for result in results):
            _start_again()
        return results

    async def _send(self, address: str, calls: list[_Call]) -> list[Any]:
        if address == self._worker.address:
            server = self._worker.plugins[ShardServer.name]
            return await server.serve(calls)  # type: ignore[attr-defined]
        try:
            return await self._worker.rpc(address).nearvote_call(calls=to_serialize(calls))
        except OSError:
            return [None]


def tie_to_shards(client: Client, anchor: Future[Any], keys: Sequence[str]) -> None:
    """Makes a task that depends on ``anchor`` depend on the shards too, without fetching them.

    The anchor's own task must depend on every shard, by way of results that nobody keeps.
    """
    wait(anchor)  # until then the scheduler may not have heard of it
    client.run_on_scheduler(_watch, anchor.key, list(keys), wait=False)


async def _watch(anchor: str, keys: list[str], dask_scheduler: Scheduler) -> None:
    """Keeps the shards while any graph has the anchor, and drops the anchor while one is lost.

    Dask then holds the anchor's dependents back until the shard is built again, or fails them with
    the shard's error.
    """
    tasks, owner = dask_scheduler.tasks, f"owner-of-{anchor}"
    dask_scheduler.client_desires_keys(keys, owner)
    while anchor in tasks:
        if tasks[anchor].state == "memory" and any(tasks[key].state != "memory" for key in keys):
            dask_scheduler.transitions({anchor: "released"}, f"shard-lost-{time.time()}")
        if tasks[anchor].state == "waiting":
            # Dask passes an error only to the tasks that were already waiting when it came.
            for key in (key for key in keys if tasks[key].state == "erred"):
                dask_scheduler.stimulus_retry([key], owner)
        await asyncio.sleep(_WATCH_SECONDS)
    dask_scheduler.remove_client(owner)


def _start_again() -> NoReturn:
    time.sleep(_WATCH_SECONDS)
    raise Reschedule
