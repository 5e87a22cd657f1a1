"""Times and memory on local Dask clusters. Needs Linux and 5 GB of memory."""

import argparse
import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster, wait

import dask
import nearvote.dask
from nearvote import WeightedNeighborsClassifier, build_info
from nearvote.dask import ShardedClassifier
from nearvote.dask.sharded.network import connect
from nearvote.dask.sharded.router import Router
from nearvote.dask.sharded.shard import Queries, Search
from timing import race
from workloads import Array, two_gaussians

CORES = int(build_info()["threads"])
#: Training rows, features, queries and k. One process takes a few seconds over each.
MANY_QUERIES = [(10**6, 3, 16_000_000, 15), (100_000, 16, 600_000, 30)]
QUERY_PARTITIONS = 32

FEATURES, K, ROWS, SHARDS = 4, 30, 8_000_000, 16
#: Training rows, features, queries and k, for the sharded search. Boxes prune only the first.
SEARCHES = [(ROWS, FEATURES, 10**6, K), (400_000, 64, 8000, K), (400_000, 64, 2000, 1000)]
SHARD_COUNTS = [4, 16, 64]
#: The training set that is larger than any worker.
WORKERS, WORKER_MEMORY, LARGE_SHARDS, SHARD_ROWS = 8, 900 * 10**6, 40, 10**6
#: The cluster of the estimate, and its queries: a partition for each core, of a million each.
BIG_SHARDS, BIG_WORKERS, BIG_CORES, BIG_QUERIES = 1000, 100, 400, 4 * 10**8
MESSAGES = 1000

COMPARED = ["CPU, one process", "CPU, cluster", "Ratio", "Ratio of elapsed times"]


@contextmanager
def local_cluster(workers: int, memory: int = 0) -> Iterator[Client]:
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(lambda: nearvote.dask.__name__)  # imports are not timed
        logging.getLogger("distributed.shuffle").setLevel(logging.ERROR)
        yield client


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def mb(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def classifier(k: int) -> WeightedNeighborsClassifier:
    return WeightedNeighborsClassifier(k, weights="optimal")


def labelled_rows(seed: int, count: int, width: int = FEATURES) -> Array:
    """Features, and last a label of 0 or 1 that depends on the first."""
    rows = np.random.default_rng(seed).standard_normal((count, width + 1), np.float32)
    rows[:, -1] = rows[:, 0] + rows[:, -1] > 0
    return rows


def new_queries(count: int, width: int = FEATURES) -> Array:
    return np.random.default_rng(2**32).standard_normal((count, width), np.float32)


def examples(table: Any) -> tuple[Any, Any]:
    return table[:, :-1], table[:, -1].astype(np.int64)


def on_workers(client: Client, rows: Array, partitions: int) -> da.Array:
    parts = np.array_split(rows, partitions)
    held = zip(client.scatter(parts, hash=False), parts, strict=True)
    return da.concatenate([da.from_delayed(each, part.shape, part.dtype) for each, part in held])


def router_of(model: ShardedClassifier) -> Router:
    return model._model.shard_set.router


def peak_memory() -> int:
    """Of this process. getrusage would start from the peak of its parent."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def worker_seconds(client: Client) -> float:
    return sum(client.run(time.process_time).values())


def cpu_seconds(client: Client, work: Callable[[], object]) -> tuple[float, float]:
    """Of the workers; and of this process, which holds the client and the scheduler."""
    workers, own = worker_seconds(client), time.process_time()
    work()
    return worker_seconds(client) - workers, time.process_time() - own


def compared(
    client: Client, one: Callable[[], object], many: Callable[[], object], rounds: int
) -> list[str]:
    """The CPU times of one process and the cluster, their ratio, and that of the elapsed times."""
    cpu: list[list[float]] = [[], []]
    calls = {
        0: lambda: cpu[0].append(cpu_seconds(client, one)[1]),
        1: lambda: cpu[1].append(sum(cpu_seconds(client, many))),
    }
    elapsed = race(calls, rounds)
    alone, spread = map(min, cpu)
    return [
        f"{alone:.1f} s",
        f"{spread:.1f} s",
        f"{spread / alone:.1f}",
        f"{elapsed[1] / elapsed[0]:.1f}",
    ]


def race_replicated(client: Client, n: int, d: int, count: int, k: int) -> list[object]:
    work = two_gaussians(n, d, count, k)
    model = classifier(k).fit(work.X, work.y)
    queries = on_workers(client, work.queries, QUERY_PARTITIONS)
    found = nearvote.dask.predict(model, queries.blocks[0]).compute()
    np.testing.assert_array_equal(found, model.predict(work.queries[: len(found)]))
    # Each round drops its result, so the next sends the model and builds its index again.
    times = compared(
        client,
        lambda: model.predict(work.queries),
        lambda: wait(nearvote.dask.predict(model, queries).persist()),
        rounds=2,
    )
    return [f"{n:,} x {d}", k, f"{count:,}", *times]


def many_queries() -> None:
    with local_cluster(CORES) as client:
        rows = [race_replicated(client, *each) for each in MANY_QUERIES]
    print_table(["Training rows", "k", "Queries", *COMPARED], rows)


def race_sharded(client: Client, n: int, d: int, count: int, k: int) -> list[object]:
    table, asked = labelled_rows(0, n, d), new_queries(count, d)
    single = classifier(k).fit(*examples(table))
    model = ShardedClassifier(classifier(k)).fit(*examples(on_workers(client, table, SHARDS)))
    queries = on_workers(client, asked, 2 * CORES)
    np.testing.assert_array_equal(model.predict(queries).compute(), single.predict(asked))
    times = compared(
        client, lambda: single.predict(asked), model.predict(queries).compute, rounds=2
    )
    return [f"{n:,} x {d}", k, f"{count:,}", *times]


def search() -> None:
    with local_cluster(CORES) as client:
        rows = [race_sharded(client, *each) for each in SEARCHES]
    print_table(["Training rows", "k", "Queries", *COMPARED], rows)


def race_tuning(client: Client, table: Array, metric: str, order: str) -> list[object]:
    rows = table[table[:, 0].argsort()] if order == "sorted" else table
    single, held = WeightedNeighborsClassifier(metric=metric), on_workers(client, rows, SHARDS)
    model, X, y = ShardedClassifier(single), *map(np.ascontiguousarray, examples(rows))
    times = compared(client, lambda: single.fit(X, y), lambda: model.fit(*examples(held)), rounds=1)
    np.testing.assert_equal(model.metric_, single.metric_)
    return [metric, order, *times, single.n_neighbors_, model.n_neighbors_]


def tuning() -> None:
    table = labelled_rows(0, ROWS)
    with local_cluster(CORES) as client:
        cases = product(("auto", "euclidean"), ("random", "sorted"))
        rows = [race_tuning(client, table, *each) for each in cases]
    print_table(["`metric`", "Rows", *COMPARED, "k, one process", "k, cluster"], rows)


def shards_per_query(router: Router, queries: Array) -> float:
    """Runs as a task, and counts the queries in every call that a search makes."""
    asked: list[int] = []

    def counting(calls: Any) -> Any:
        asked.extend(len(each.keywords["places"]) for each in calls.values())
        return connection.call(calls)

    with connect(router.keys) as connection:
        router.search(Queries(queries), Search(K), counting)
    return sum(asked) / len(queries)


def routing() -> None:
    table, queries, rows = labelled_rows(0, ROWS), new_queries(50_000), []
    smallest = ROWS // max(SHARD_COUNTS)
    cases = {(count, n) for count in SHARD_COUNTS for n in (count * smallest, ROWS)}
    with local_cluster(CORES) as client:
        for count, n in sorted(cases):
            held = on_workers(client, table[:n], count)
            model = ShardedClassifier(classifier(K)).fit(*examples(held))
            searched = client.submit(shards_per_query, router_of(model), queries).result()
            excess = max(each.count for each in model._model.shard_set.facts) * count / n
            rows.append([model.n_shards_, f"{n:,}", f"{searched:.2f}", f"{excess:.2f}"])
    print_table(["Shards", "Rows", "Shards searched per query", "Largest shard / mean"], rows)


def generated(shards: int, shard_rows: int) -> da.Array:
    parts = [dask.delayed(labelled_rows)(seed, shard_rows) for seed in range(shards)]
    shape = (shard_rows, FEATURES + 1)
    return da.concatenate([da.from_delayed(part, shape, np.float32) for part in parts])


def memory() -> None:
    (X, y), queries = examples(generated(LARGE_SHARDS, SHARD_ROWS)), new_queries(200_000)
    model = ShardedClassifier(classifier(K))
    with local_cluster(WORKERS, WORKER_MEMORY) as client:
        workers, own_memory = client.run(os.getpid), psutil.Process().memory_info().rss
        model.fit(X, y)
        growth = psutil.Process().memory_info().rss - own_memory
        found = model.predict(da.from_array(queries, (len(queries) // WORKERS, -1))).compute()
        peak = max(client.run(peak_memory).values())
        if client.run(os.getpid) != workers:
            raise RuntimeError("A worker outgrew its limit and was restarted.")
    expected = classifier(K).fit(*dask.compute(X, y, scheduler="threads")).predict(queries)
    size = f"{len(y):,} x {FEATURES} in {LARGE_SHARDS} shards, {mb(X.nbytes + y.nbytes)}"
    print_table(
        ["Measure", "Result"],
        [
            ["Training set", size],
            [f"Memory limit of each of {WORKERS} workers", mb(WORKER_MEMORY)],
            ["Highest peak of a worker, the shuffle included", mb(peak)],
            ["Growth of the client in `fit`", mb(max(growth, 0))],
            [f"Of {len(queries):,} labels, those unlike one process's", np.sum(found != expected)],
        ],
    )


def send_messages(router: Router, count: int) -> None:
    """Runs as a task, and asks a shard of another worker for one query's list at a time."""
    query = {"queries": Queries(new_queries(1)), "places": [0], "limits": [np.inf]}
    with connect(router.keys) as connection:
        here = connection.server.worker.address
        shard = next(i for i, address in enumerate(connection.addresses) if address != here)
        for _ in range(count):
            connection.call({shard: partial(Search(K).run, **query)})


def estimate() -> None:
    """Small shards show the costs that go by tasks and messages, and large ones those by rows."""
    many, few = SHARD_COUNTS[-1], ROWS // SHARD_ROWS
    small, large = ShardedClassifier(classifier(K)), ShardedClassifier(classifier(K))
    with local_cluster(CORES) as client:
        small.fit(*examples(generated(2, 100)))  # the first fit loads more code
        packets, fit_tasks = cpu_seconds(
            client, lambda: small.fit(*examples(generated(many, 1000)))
        )
        single_queries = da.from_array(new_queries(400), (1, -1))
        _, tasks = cpu_seconds(client, small.predict(single_queries).compute)
        sending = (send_messages, router_of(small), MESSAGES)
        messages, _ = cpu_seconds(client, lambda: client.submit(*sending).result())
        fit, _ = cpu_seconds(client, lambda: large.fit(*examples(generated(few, SHARD_ROWS))))
        held = sum(each.nbytes for each in large._model.shard_set.facts) / ROWS

        # A partition asks each shard as few queries as one would in the large cluster.
        partition = BIG_QUERIES // BIG_CORES * few // BIG_SHARDS
        queries = on_workers(client, new_queries(50 * partition), 50)
        searching, _ = cpu_seconds(client, large.predict(queries).compute)
        batch = replace(router_of(large), keys=[""] * BIG_SHARDS).batch_size(K)

    per_row, per_packet = fit / ROWS, packets / many**2
    per_query, per_message = searching / len(queries), messages / MESSAGES
    batches, rows = BIG_QUERIES / batch, BIG_SHARDS * SHARD_ROWS
    rounds = 3  # of a batch in few dimensions; at the worst, each reaches every worker
    on_cores = f"/ {BIG_CORES} cores"
    costs = [
        ("`fit`: rows", per_row, "row", rows / BIG_CORES, f"{rows:,} {on_cores}"),
        (
            "`fit`: shuffle",
            per_packet,
            "packet",
            BIG_SHARDS**2 / BIG_CORES,
            f"{BIG_SHARDS**2:,} {on_cores}",
        ),
        (
            "`fit`: client and scheduler",
            fit_tasks / many,
            "partition",
            BIG_SHARDS,
            f"{BIG_SHARDS:,}",
        ),
        (
            "`predict`: search",
            per_query,
            "query",
            BIG_QUERIES / BIG_CORES,
            f"{BIG_QUERIES:,} {on_cores}",
        ),
        (
            "`predict`: messages",
            per_message,
            "message",
            batches * rounds * BIG_WORKERS / BIG_CORES,
            f"{math.ceil(batches):,} batches x {rounds} rounds x {BIG_WORKERS} workers {on_cores}",
        ),
        (
            "`predict`: client and scheduler",
            tasks / len(single_queries),
            "partition",
            BIG_CORES,
            f"{BIG_CORES}",
        ),
    ]
    memory_row = [
        f"{held:.0f} bytes per row",
        f"{rows // BIG_WORKERS:,}",
        mb(held * rows / BIG_WORKERS),
    ]
    print_table(
        ["Cost", "Measured", "Multiplied by", "Estimate"],
        [
            ["A worker's shards", *memory_row],
            *(
                [
                    name,
                    f"{cost * 1e6:,.{1 if cost < 1e-4 else 0}f} µs per {unit}",
                    how,
                    f"{cost * count:.0f} s",
                ]
                for name, cost, unit, count, how in costs
            ),
        ],
    )


TABLES = {each.__name__: each for each in (many_queries, search, tuning, routing, memory, estimate)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TABLES, help="print this table alone")
    only = parser.parse_args().only
    for name in [only] if only else TABLES:
        TABLES[name]()
