"""Calls from a task to shards on any worker, which bypass the scheduler as Dask's shuffle does.

Which shards a query needs shows only as it is searched, so no graph could hold these calls. A task
that depended on all the shards would instead have them copied to its worker.
"""

# mypy: allow-untyped-calls

from __future__ import annotations

import asyncio
import inspect
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar, cast

import numpy as np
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

from nearvote.dask.sharded.shard import Shard

T = TypeVar("T")

#: Runs some calls, each on the shard of its number.
Caller = Callable[[Mapping[int, Callable[[Shard], Any]]], list[Any]]

#: The key of a shard, and what to call with it.
_Call = tuple[str, Callable[[Shard], Any]]

#: The scheduler looks for lost shards this often.
_WATCH_SECONDS = 0.2

# Dask has no public way to call another worker, or to depend on a result without fetching it.
# These are all the internals that stand in: attributes, and methods with their count of arguments.
_OF_WORKERS = dict.fromkeys(["data", "handlers", "plugins", "rpc.limit", "state.nthreads"])
_OF_SCHEDULER = {
    "tasks": None,
    "client_desires_keys": 2,
    "remove_client": 1,
    "stimulus_retry": 2,
    "transitions": 2,
}


class _LostShardError(Exception):
    """A shard is not where the scheduler said it was."""


@dataclass(frozen=True)
class _Job:
    """A job is work that calls shards, with the key and the worker of each."""

    work: Callable[[Caller], Any]
    keys: Sequence[str]
    addresses: Sequence[str]


class ShardServer(WorkerPlugin):
    """A shard server runs calls on its worker's shards, and jobs that make such calls.

    A task waits for jobs, and a job for calls. So none of them may take all the threads or
    connections that the next one needs.
    """

    name = "nearvote-shards"
    idempotent = True

    def setup(self, worker: Worker) -> None:
        self.worker, threads = worker, worker.state.nthreads
        self._loop = asyncio.get_running_loop()
        self._call_pool = ThreadPoolExecutor(threads, f"{self.name}-call")
        self._job_pool = ThreadPoolExecutor(threads, f"{self.name}-job")
        # A shard that Dask has spilled is read only when there is a thread to search it.
        self._free_threads = asyncio.Semaphore(threads)
        self._job_connections = asyncio.Semaphore(worker.rpc.limit // 2)
        self._losses, self._is_closed = 0, False
        worker.handlers["nearvote_serve"] = self._reply

    def teardown(self, worker: Worker) -> None:
        self._is_closed = True
        for pool in (self._call_pool, self._job_pool):
            pool.shutdown(wait=False, cancel_futures=True)

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs it on the worker's event loop, from another thread."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def holders(self, keys: Sequence[str]) -> dict[str, list[str]]:
        return await self.worker.scheduler.who_has(keys=list(keys))

    async def send(self, address: str, requests: Sequence[_Call | _Job]) -> list[Any]:
        """Has the server at ``address`` run them. A request that meets a lost shard gives None."""
        try:
            if address == self.worker.address:
                return await self._serve(requests)
            async with self._job_connections if isinstance(requests[0], _Job) else nullcontext():
                peer = self.worker.rpc(address)
                return await peer.nearvote_serve(requests=to_serialize(requests))
        except OSError:
            return [None] * len(requests)
        except (RuntimeError, asyncio.CancelledError):
            if not self._is_closed:
                raise
            # A worker that closes shuts its pools and connections under the requests that remain.
            return [None] * len(requests)

    async def _reply(self, requests: Sequence[_Call | _Job]) -> Any:
        return to_serialize(await self.send(self.worker.address, requests))

    async def _serve(self, requests: Sequence[_Call | _Job]) -> list[Any]:
        runs = (self._run(one) if isinstance(one, _Job) else self._call(*one) for one in requests)
        try:
            return await asyncio.gather(*runs)
        except OSError as error:
            # It travels as a result, since the sender takes a raised one for a broken connection.
            return [error] * len(requests)

    async def _call(self, key: str, call: Callable[[Shard], Any]) -> Any:
        async with self._free_threads:
            if not isinstance(shard := self.worker.data.get(key), Shard):
                return None
            return await asyncio.wrap_future(self._call_pool.submit(call, shard))

    async def _run(self, job: _Job) -> Any:
        losses_before = self._losses

        def run() -> Any:
            # Else every job in the queue would wait out its own timeout on the same dead worker.
            if self._losses > losses_before:
                return None
            try:
                return job.work(Connection(self, job.keys, job.addresses).call)
            except _LostShardError:
                self._losses += 1
                return None

        return await asyncio.wrap_future(self._job_pool.submit(run))


@dataclass(frozen=True)
class Connection:
    """A connection is a way from one worker's server to the shards."""

    server: ShardServer
    keys: Sequence[str]
    addresses: Sequence[str]

    def call(self, calls: Mapping[int, Callable[[Shard], T]]) -> list[T]:
        """Runs each call on the shard of its number."""
        return self._ask([(shard, (self.keys[shard], call)) for shard, call in calls.items()])

    def spread(self, jobs: Sequence[Callable[[Caller], T]]) -> list[T]:
        """Deals jobs evenly along the shards, in order, and runs each beside its shard.

        A worker without shards keeps its jobs, or the others would have its work on top of theirs.
        """
        if len(jobs) == 1 or self.server.worker.address not in self.addresses:
            return [job(self.call) for job in jobs]
        # Without the random start, tasks with fewer jobs than shards would all pick the same ones.
        start = np.random.default_rng().integers(len(self.keys))
        shards = (start + len(self.keys) * np.arange(len(jobs))) // len(jobs)
        sent = (_Job(job, self.keys, self.addresses) for job in jobs)
        return self._ask(list(zip(shards, sent, strict=True)))

    def _ask(self, requests: Sequence[tuple[int, _Call | _Job]]) -> list[Any]:
        """Each request goes to the worker of a shard, and all of one worker's in one message."""
        by_worker: dict[str, dict[int, _Call | _Job]] = defaultdict(dict)
        for place, (shard, request) in enumerate(requests):
            by_worker[self.addresses[shard]][place] = request

        async def everywhere() -> list[list[Any]]:
            messages = (self.server.send(to, [*own.values()]) for to, own in by_worker.items())
            return await asyncio.gather(*messages)

        replies = chain.from_iterable(self.server.wait_for(everywhere()))
        results = dict(zip(chain.from_iterable(by_worker.values()), replies, strict=True))
        for result in results.values():
            if result is None or isinstance(result, OSError):
                raise result or _LostShardError
        return [results[place] for place in range(len(requests))]


@contextmanager
def connect(keys: Sequence[str]) -> Iterator[Connection]:
    """Works only inside a task. If a shard is lost, the task starts again."""
    server = cast(ShardServer, get_worker().plugins[ShardServer.name])
    holders = server.wait_for(server.holders(keys))
    try:
        if not all(holders.values()):
            raise _LostShardError
        yield Connection(server, keys, [min(holders[key]) for key in keys])
    except _LostShardError:
        time.sleep(_WATCH_SECONDS)
        raise Reschedule from None


def require_internals(client: Client) -> None:
    """Without this check, a Dask that has changed could leave a search waiting for ever."""
    on_workers = client.run(
        lambda dask_worker: _lacking(dask_worker, _OF_WORKERS), on_error="ignore"
    )
    own = client.run_on_scheduler(lambda dask_scheduler: _lacking(dask_scheduler, _OF_SCHEDULER))
    if lacking := sorted({*own, *chain.from_iterable(on_workers.values())}):
        raise RuntimeError(
            f"The sharded estimators need {', '.join(lacking)}, which distributed "
            f"{version('distributed')} has changed or lacks. Install a newer nearvote or an "
            "older Dask. nearvote.dask.predict needs none of them."
        )


def _lacking(server: Any, needed: Mapping[str, int | None]) -> list[str]:
    lacking = []
    for name, argument_count in needed.items():
        try:
            found = attrgetter(name)(server)
            if argument_count:
                inspect.signature(found).bind(*range(argument_count))
        except (AttributeError, TypeError):
            lacking.append(f"{type(server).__name__}.{name}")
    return lacking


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
