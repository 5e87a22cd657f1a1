"""Hunts for tables on which nearvote is slower than scikit-learn's best algorithm, or wrong.

    python bench/awkward.py [--first SEED] [--count N] [--show N]

Each seed makes one table: a shape of data, up to two quirks, and a way for the queries to differ.
Both libraries run on one thread and are timed by CPU time. Exits with 1 if it finds such a table.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from nearvote import WeightedNeighborsClassifier
from report import show
from workloads import SHAPES, Array, Workload

QUERIES = 256
MOST_VALUES = 4_000_000
#: With more columns, scikit-learn's trees lose to its scan and take long to build.
MOST_TREE_COLUMNS = 40


def _one_hot(rng: Generator, n: int, d: int) -> Array:
    rows = np.zeros((n, d))
    for columns in np.array_split(np.arange(d), min(d, rng.integers(2, 5))):
        rows[np.arange(n), rng.choice(columns, n)] = 1
    return rows


def _in_a_column(values: Callable[[Generator, Array], Array]) -> Callable[..., Array]:
    def quirk(rng: Generator, rows: Array) -> Array:
        column = rng.integers(rows.shape[1])
        rows[:, column] = values(rng, rows[:, column])
        return rows

    return quirk


def _fill(rng: Generator, values: Array) -> Array:
    is_missing = rng.random(values.shape) < rng.choice([0.01, 0.2, 0.6])
    return np.where(is_missing, rng.choice([-9999, 1e20, 9.97e36]), values)


ALL_SHAPES = SHAPES | {"normal": lambda rng, n, d: rng.normal(size=(n, d)), "one-hot": _one_hot}

QUIRKS: dict[str, Callable[[Generator, Array], Array]] = {
    "days in ns": _in_a_column(lambda rng, x: 1.7e18 + 864e11 * rng.integers(30, size=len(x))),
    "seconds": _in_a_column(lambda rng, x: 1.7e9 + 3e7 * rng.random(len(x))),
    "an ID": _in_a_column(lambda rng, x: rng.permutation(len(x))),
    "a huge constant": _in_a_column(lambda rng, x: np.full(len(x), 1e30 / 3)),
    "a fill value": _in_a_column(_fill),
    "fill values": lambda rng, rows: np.where(rng.random(rows.shape) < 0.02, 1e20, rows),
    "offset": lambda rng, rows: rows + 10.0 ** rng.integers(2, 7),
    "tiny": lambda rng, rows: rows * 1e-30,
    "decades": lambda rng, rows: rows * 10.0 ** rng.uniform(-30, 0, (len(rows), 1)),
    "rounded": lambda rng, rows: rows.round(),
    "copies": lambda rng, rows: rows[rng.integers(len(rows) // 20, size=len(rows))],
    "half zeros": lambda rng, rows: rows * (rng.random((len(rows), 1)) < 0.5),
}

QUERY_KINDS: dict[str, Callable[[Generator, Array], Array]] = {
    "alike": lambda rng, rows: rows,
    "later": _in_a_column(lambda rng, x: x + np.ptp(x)),
    "wrong unit": lambda rng, rows: rows * rng.choice([1e-3, 255, 1e3, 1e9]),
    "noise": lambda rng, rows: rows.mean() + rows.std() * rng.normal(size=rows.shape),
    "zeros": lambda rng, rows: 0 * rows,
}


@dataclass
class Case:
    title: str
    metric: str
    work: Workload


def make_case(seed: int) -> Case:
    rng = np.random.default_rng(seed)
    d = int(rng.choice([1, 2, 3, 5, 8, 16, 30, 60, 150, 400, 1000]))
    n = min(int(rng.choice([3000, 20_000, 60_000])), MOST_VALUES // d)
    shape, kind = rng.choice(list(ALL_SHAPES)), rng.choice([*QUERY_KINDS, "alike", "alike"])
    quirks = rng.choice(list(QUIRKS), rng.integers(3), replace=False)
    rows = ALL_SHAPES[shape](rng, n + QUERIES, d)
    for quirk in quirks:
        rows = QUIRKS[quirk](rng, rows)
    rows[n:] = QUERY_KINDS[kind](rng, rows[n:])
    if rng.random() < 0.5 and np.abs(rows).max() < 1e38:
        rows = rows.astype(np.float32)
    metric = str(rng.choice(["euclidean"] * 4 + ["cosine", "manhattan"]))
    k = int(rng.choice([1, 5, 15, 100]))
    title = (
        f"{n:,} x {d} {rows.dtype} {', '.join([shape, *quirks])}; queries {kind}; {metric} k={k}"
    )
    return Case(title, metric, Workload(rows[:n], rng.integers(2, size=n), rows[n:], k))


def cpu_microseconds(predict: Callable[[Array], object], queries: Array) -> float:
    """Per query. A call that is quick enough to be repeated keeps its better time."""
    times: list[float] = []
    while len(times) < 2 and sum(times) < 0.1:
        start = time.process_time()
        predict(queries)
        times.append(time.process_time() - start)
    return min(times) / len(queries) * 1e6


def is_exact(model: WeightedNeighborsClassifier, case: Case) -> bool:
    queries = case.work.queries[:3]
    table = cdist(queries, case.work.X, case.metric.replace("manhattan", "cityblock"))
    table = np.nan_to_num(table, nan=1)  # the cosine distance to a row of zeros
    found = np.take_along_axis(table, model.kneighbors(queries, return_distance=False), axis=1)
    slack = 1e-13 if case.metric == "cosine" else 0  # SciPy's formula cancels
    return np.allclose(found, np.sort(table)[:, : case.work.k], rtol=1e-13, atol=slack)


def measure(seed: int) -> dict[str, object]:
    case = make_case(seed)
    X, y, queries, k = case.work.X, case.work.y, case.work.queries, case.work.k
    model = WeightedNeighborsClassifier(k, weights="uniform", metric=case.metric, n_jobs=1).fit(
        X, y
    )
    takes_a_tree = case.metric != "cosine" and X.shape[1] <= MOST_TREE_COLUMNS
    peers = [
        KNeighborsClassifier(k, metric=case.metric, algorithm=algorithm).fit(X, y)
        for algorithm in ["brute"] + ["kd_tree"] * takes_a_tree
    ]
    ours = cpu_microseconds(model.predict, queries)
    theirs = min(cpu_microseconds(peer.predict, queries) for peer in peers)
    return {
        "Table": case.title,
        "scikit-learn, µs": theirs,
        "nearvote, µs": ours,
        "Ratio": theirs / ours,
        "exact": is_exact(model, case),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="how many seeds to try")
    parser.add_argument("--show", type=int, default=15, help="how many of the worst to list")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    with threadpool_limits(1), np.errstate(all="ignore"):
        table = pd.DataFrame(map(measure, seeds), seeds)
    wrong, ratios = table.index[~table.pop("exact")].tolist(), table["Ratio"]
    show("The worst tables, by seed", table.nsmallest(arguments.show, "Ratio"))
    print(f"Geometric mean: {np.exp(np.log(ratios).mean()):.1f}")
    print(f"Slower than scikit-learn: {(ratios < 1).sum()} of {len(table)}")
    print(f"Wrong answers: {wrong or 'none'}")
    return int(bool(wrong) or ratios.min() < 1)


if __name__ == "__main__":
    sys.exit(main())
