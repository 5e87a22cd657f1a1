"""The tables of docs/dask.md, from clusters on this machine. Needs Linux and 5 GB of memory."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster, Worker, wait

import nearvote.dask
from nearvote import WeightedNeighborsClassifier, build_info
from nearvote.dask import ShardedClassifier
from nearvote.dask._budget import Budget
from timing import race, seconds
from workloads import Array, two_gaussians

#: Training rows, features, queries and k. One process takes a few seconds over each.
MANY_QUERIES = [(10**6, 3, 16_000_000, 15), (100_000, 16, 600_000, 30)]
QUERY_PARTITIONS = 32

FEATURES, K = 4, 30
#: The large training set.
WORKERS, WORKER_MEMORY, SHARDS, SHARD_ROWS, QUERIES = 8, 900 * 10**6, 40, 10**6, 30_000
#: The traffic, with a worker for each shard.
SHARD_COUNTS = [2, 4, 8, 16, 32]
TRAFFIC_CASES = [(K, "random"), (K, "sorted"), (1000, "random"), (1000, "sorted")]
#: The estimate.
BIG_ROWS, BIG_WORKERS, BIG_THREADS, BIG_QUERIES = 10**9, 100, 4, 10**6


@dataclass(frozen=True)
class Costs:
    """In seconds of one core, and bytes."""

    fit_per_row: float
    held_per_row: float
    search_per_query_and_shard: float
    coordination_per_task: float


@contextmanager
def local_cluster(workers: int, memory: int = 0, processes: bool = True) -> Iterator[Client]:
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=processes,
            protocol="tcp://",
            memory_limit=memory,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(lambda: nearvote.dask.__name__)  # imports are not timed
        yield client


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def mb(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def classifier(k: int) -> WeightedNeighborsClassifier:
    return WeightedNeighborsClassifier(k, weights="optimal")


def labelled_rows(seed: int, count: int) -> Array:
    """Features, and last a label of 0 or 1 that depends on the first."""
    rows = np.random.default_rng(seed).standard_normal((count, FEATURES + 1), np.float32)
    rows[:, -1] = rows[:, 0] + rows[:, -1] > 0
    return rows


def new_queries(count: int) -> Array:
    return np.random.default_rng(2**32).standard_normal((count, FEATURES), np.float32)


def bytes_sent(dask_worker: Worker) -> int:
    """What it wrote to its connections, in answer to other workers, since it was last asked."""
    log = dask_worker.transfer_outgoing_log
    return sum(log.popleft()["compressed"] for _ in range(len(log)))


def peak_memory() -> int:
    """Of this process. getrusage would start from the peak of its parent."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def worker_seconds(client: Client) -> float:
    return sum(client.run(time.process_time).values())


def tasks_run(client: Client) -> int:
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def race_one_process(client: Client, n: int, d: int, count: int, k: int) -> list[object]:
    work = two_gaussians(n, d, count, k)
    model = classifier(k).fit(work.X, work.y)
    parts = np.split(work.queries, QUERY_PARTITIONS)
    held = client.scatter(parts, hash=False)
    queries = da.concatenate([da.from_delayed(each, parts[0].shape, np.float32) for each in held])
    found = nearvote.dask.predict(model, queries.blocks[0]).compute()
    np.testing.assert_array_equal(found, model.predict(parts[0]))
    # Each round drops its result, so the next sends the model and builds its index again.
    calls = {
        "process": lambda: model.predict(work.queries),
        "dask": lambda: wait(nearvote.dask.predict(model, queries).persist()),
    }
    one, many = race(calls, rounds=2).values()
    return [f"{n:,} x {d}", k, f"{count:,}", f"{one:.1f} s", f"{many:.1f} s", f"{many / one:.2f}"]


def many_queries() -> None:
    with local_cluster(int(build_info()["threads"])) as client:
        rows = [race_one_process(client, *each) for each in MANY_QUERIES]
    print_table(["Training rows", "k", "Queries", "One process", "Dask", "Ratio"], rows)


def coordination_per_task(client: Client, model: ShardedClassifier) -> float:
    """The client and the scheduler share this process, and tiny batches give it no other work."""
    tasks, start = tasks_run(client), time.process_time()
    wait(model.predict(da.from_array(new_queries(24 * 32), (32, -1))))
    return (time.process_time() - start) / (tasks_run(client) - tasks)


def large_training_set() -> Costs:
    shape, n = (SHARD_ROWS, FEATURES + 1), SHARDS * SHARD_ROWS
    parts = [dask.delayed(labelled_rows)(seed, SHARD_ROWS) for seed in range(SHARDS)]
    table = da.concatenate([da.from_delayed(part, shape, np.float32) for part in parts])
    X, y, queries = table[:, :-1], table[:, -1].astype(np.int64), new_queries(QUERIES)
    model, found = ShardedClassifier(classifier(K)), []
    with local_cluster(WORKERS, WORKER_MEMORY) as client:
        workers, own_memory = client.run(os.getpid), psutil.Process().memory_info().rss
        started = worker_seconds(client)
        fit = seconds(lambda: model.fit(X, y))
        fitted = worker_seconds(client)
        growth = psutil.Process().memory_info().rss - own_memory
        predict = seconds(lambda: found.append(model.predict(da.from_array(queries)).compute()))
        costs = Costs(
            (fitted - started) / n,
            sum(shard.nbytes for shard in model._shard_set.shards) / n,
            (worker_seconds(client) - fitted) / QUERIES / SHARDS,
            coordination_per_task(client, model),
        )
        peak = max(client.run(peak_memory).values())
        if client.run(os.getpid) != workers:
            raise RuntimeError("A worker outgrew its limit and was restarted.")

    rows, labels = dask.compute(X, y, scheduler="threads")
    single = classifier(K)
    single_fit = seconds(lambda: single.fit(rows, labels))
    single_predict = seconds(lambda: found.append(single.predict(queries)))
    print_table(
        ["Measure", "Result"],
        [
            ["Training set", f"{n:,} x {FEATURES} in {SHARDS} shards, {mb(X.nbytes + y.nbytes)}"],
            [f"Memory limit of each of {WORKERS} workers", mb(WORKER_MEMORY)],
            ["Highest peak of a worker", mb(peak)],
            ["Growth of the client in `fit`", mb(max(growth, 0))],
            ["`fit`", f"{fit:.1f} s (one process: {single_fit:.1f} s)"],
            [f"{QUERIES:,} queries", f"{predict:.1f} s (one process: {single_predict:.2f} s)"],
            ["Labels that differ from one process's", np.count_nonzero(found[0] != found[1])],
        ],
    )
    return costs


def bytes_per_query(client: Client, shards: int, k: int, order: str) -> float:
    count, shard_rows = 1000, 2000
    rows = labelled_rows(0, shard_rows * shards)
    rows = rows[rows[:, 0].argsort()] if order == "sorted" else rows
    table = da.from_array(rows, (shard_rows, -1))
    model = ShardedClassifier(classifier(k)).fit(table[:, :-1], table[:, -1])
    client.run(bytes_sent)
    wait(model.predict(da.from_array(new_queries(count))))
    return sum(client.run(bytes_sent).values()) / count


def traffic() -> float:
    """Returns the bytes per query and worker at k = K, in the largest cluster."""
    sizes = {}
    for shards in SHARD_COUNTS:
        # Workers in one process start faster, and over TCP they send the same bytes.
        with local_cluster(shards, processes=False) as client:
            sizes[shards] = [bytes_per_query(client, shards, *case) for case in TRAFFIC_CASES]
    print_table(
        ["Shards", *(f"k = {k}, {order}" for k, order in TRAFFIC_CASES)],
        [[shards, *(f"{size:,.0f}" for size in row)] for shards, row in sizes.items()],
    )
    return sizes[SHARD_COUNTS[-1]][0] / SHARD_COUNTS[-1]


def estimate(costs: Costs, bytes_per_query_and_worker: float) -> None:
    cores, shards = BIG_WORKERS * BIG_THREADS, BIG_ROWS // SHARD_ROWS
    batch = batch_size()
    tasks = math.ceil(BIG_QUERIES / batch) * (3 * BIG_WORKERS + 4)
    search = costs.search_per_query_and_shard * shards * BIG_QUERIES / cores
    print_table(
        ["Cost", "Measured", "Multiplied by", "Estimate"],
        [
            [
                "Shards in memory",
                f"{costs.held_per_row:.0f} bytes per row",
                f"{BIG_ROWS // BIG_WORKERS:,} rows per worker",
                f"{mb(costs.held_per_row * BIG_ROWS / BIG_WORKERS)} per worker",
            ],
            [
                "`fit`, on the workers",
                f"{costs.fit_per_row * 1e6:.2f} µs per row",
                f"{BIG_ROWS // cores:,} rows per core",
                f"{costs.fit_per_row * BIG_ROWS / cores:.0f} s",
            ],
            [
                "Search",
                f"{costs.search_per_query_and_shard * 1e6:.1f} µs per query and shard",
                f"{BIG_QUERIES:,} queries x {shards:,} shards / {cores} cores",
                f"{search:.0f} s",
            ],
            [
                "Client and scheduler",
                f"{costs.coordination_per_task * 1e3:.1f} ms per task",
                f"{tasks:,} tasks, for batches of {batch:,}",
                f"{costs.coordination_per_task * tasks:.0f} s",
            ],
            [
                "Network",
                f"{bytes_per_query_and_worker:.0f} bytes per query and worker",
                f"{BIG_QUERIES:,} queries",
                f"{mb(bytes_per_query_and_worker * BIG_QUERIES)} per worker",
            ],
        ],
    )


def batch_size() -> int:
    """What the estimators would choose for the cluster of the estimate, by default."""
    masses = [[SHARD_ROWS] * (BIG_ROWS // SHARD_ROWS // BIG_WORKERS)] * BIG_WORKERS
    return Budget(None, 8 * FEATURES, 0, 1).batch_size(masses, K, memory=0)


if __name__ == "__main__":
    many_queries()
    estimate(large_training_set(), traffic())
