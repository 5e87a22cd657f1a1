"""Everything about speed and memory but the race with the peers.

python bench/aspects.py [--tables FOLDER] [ASPECT ...]
"""

import argparse
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier

from nearvote import NeighborIndex, _core
from nearvote import WeightedNeighborsClassifier as Classifier
from report import show
from timing import THREADS, race, seconds
from workloads import Workload, shaped, standard, two_gaussians, varied

Suite = Mapping[str, Callable[[], Workload]]
Rows = Iterator[tuple[str, dict[str, Any]]]

SPREAD = ["3d-k15", "3d-k1000", "8d-k100", "16d-k30", "128d-k30"]
#: Two VNNI instructions of 64 products in each cycle, on a core of 3.3 GHz.
BYTE_PRODUCTS_PER_MICROSECOND = 2 * 64 * 3300


def ours(work: Workload, **options: Any) -> Classifier:
    return Classifier(work.k, **{"weights": "optimal"} | options)


def microseconds(work: Workload, models: Mapping[str, Any], budget: float = 1) -> dict[str, float]:
    """Each model's time per query, on as many queries as it answers in about `budget` seconds."""
    calls, counts = {}, {}
    for name, model in models.items():
        model.fit(work.X, work.y)
        trial = seconds(partial(model.predict, work.queries[:256]))
        queries = work.queries[: int(256 * max(budget / trial, 1))]
        calls[name], counts[name] = partial(model.predict, queries), len(queries)
    return {name: 1e6 * time / counts[name] for name, time in race(calls).items()}


def with_ratio(times: dict[str, float]) -> dict[str, float]:
    first, second = times.values()
    return times | {"Ratio": first / second}


def limit(suite: Suite) -> Rows:
    """The time of the byte products alone at the machine's peak rate, µs per query"""
    for name in ["16d-k30", "128d-k30", "fashion", "packages-384d", "banking-384d"]:
        if name not in suite:
            continue
        work = suite[name]()
        (n, d), options = work.X.shape, (_core.DistanceForm.plain, _core.Algorithm.auto, work.k)
        axes = _core.Index(work.X, 2, None, *options, THREADS).axis_count()
        width = min(axes + 1, d) if axes else d
        per_column = n / (THREADS * BYTE_PRODUCTS_PER_MICROSECOND)
        row = {"Columns scanned": width, "All columns": per_column * d}
        row |= {"Those scanned": per_column * width} | microseconds(work, {"Measured": ours(work)})
        yield name, row | {"Share": f"{row['Those scanned'] / row['Measured']:.0%}"}


def threads(suite: Suite) -> Rows:
    """One thread against two, µs per query"""
    for name in SPREAD:
        work = suite[name]()
        models = {"1 thread": ours(work, n_jobs=1), "2 threads": ours(work, n_jobs=2)}
        yield name, with_ratio(microseconds(work, models, budget=10))


def small_batches(_: Suite) -> Rows:
    """One call of predict at k = 15, µs"""
    for n, d in [(1000, 4), (1000, 64), (10**6, 3)]:
        work = two_gaussians(n, d, 100, 15, "float64")
        model = ours(work).fit(work.X, work.y)
        peer = KNeighborsClassifier(work.k).fit(work.X, work.y)
        calls = {f"Batch of {m}": partial(model.predict, work.queries[:m]) for m in (1, 10, 100)}
        calls["scikit-learn, batch of 1"] = partial(peer.predict, work.queries[:1])
        times = {name: min(timeit.repeat(call, number=200)) / 200 for name, call in calls.items()}
        yield f"n = {n:,}, d = {d}", {name: 1e6 * time for name, time in times.items()}


def metrics(suite: Suite) -> Rows:
    """Other metrics against the faster of scikit-learn's tree and scan, µs per query"""
    for name in ["3d-k15", "16d-k30", "128d-k30"]:
        work = suite[name]()
        d = work.X.shape[1]
        for metric in ["manhattan", "chebyshev"]:
            models = {
                algorithm: KNeighborsClassifier(
                    work.k, metric=metric, algorithm=algorithm, n_jobs=-1
                )
                for algorithm in ["kd_tree"] * (d <= 64) + ["brute"] * (d > 4)
            }
            times = microseconds(work, {**models, "nearvote": ours(work, metric=metric)})
            own = times.pop("nearvote")
            yield (
                f"{name}, {metric}",
                with_ratio({"scikit-learn": min(times.values()), "nearvote": own}),
            )


def cosine(suite: Suite) -> Rows:
    """Cosine against Euclidean distance: µs per query, and the index over the float32 data"""
    for name in ["128d-k30", *sorted({"packages-384d", "banking-384d"} & set(suite))]:
        work = suite[name]()
        models = {metric: ours(work, metric=metric) for metric in ["cosine", "euclidean"]}
        sizes = {
            f"{m} index": NeighborIndex(work.X, metric=m).nbytes / work.X.nbytes for m in models
        }
        yield name, with_ratio(microseconds(work, models)) | sizes


def learned_shapes(_: Suite) -> Rows:
    """Rows like those of a learned metric, against gradient boosting, µs per query"""
    for n, d, k in [(1000, 8, 15), (30_000, 16, 50), (30_000, 48, 200), (10**6, 24, 50)]:
        work = shaped("learned", n, d, 5000, k, "float32")
        model = ours(work)
        row = {"Index build, ms": 1e3 * race({0: partial(NeighborIndex, work.X)})[0]}
        boosting = HistGradientBoostingClassifier(early_stopping=False)
        boosting.fit(work.X[:30_000], work.y[:30_000])  # more rows would not slow its 100 trees
        for name, each in {"nearvote": model.fit(work.X, work.y), "boosting": boosting}.items():
            times = race({m: partial(each.predict, work.queries[:m]) for m in (100, 5000)})
            row |= {f"{name}, {m:,} queries": 1e6 * time / m for m, time in times.items()}
        yield f"n = {n:,}, d = {d}, k = {k}", row


def bagged(suite: Suite) -> Rows:
    """Bagged against optimal weights at the same n_neighbors, µs per query"""
    for name in [*SPREAD, *({"letter"} & set(suite))]:
        work = suite[name]()
        models = {"bagged": ours(work, weights="bagged"), "optimal": ours(work)}
        yield name, with_ratio(microseconds(work, models))


def automatic(suite: Suite) -> Rows:
    """What algorithm="auto" chooses, and its time over the better one's, µs per query"""
    for name, make in {**suite, **varied()}.items():
        work = make()
        times = microseconds(work, {a: ours(work, algorithm=a) for a in ("kd_tree", "brute")})
        chosen = ours(work).fit(work.X, work.y).algorithm_
        yield name, {**times, "Chosen": chosen, "Ratio": times[chosen] / min(times.values())}


def duplicates(suite: Suite) -> Rows:
    """A million rows on few points, µs per query at k = 15"""
    work = suite["3d-k15"]()
    for points in [8, 1000, 100_000, len(work.X)]:
        piled = Workload(work.X[np.arange(len(work.X)) % points], work.y, work.queries, work.k)
        rules = {ties: ours(work, distance_ties=ties) for ties in ["share", "index"]}
        yield f"{points:,} points", microseconds(piled, rules)


def size(_: Suite) -> Rows:
    """Ten times the rows"""
    for n, d, k in [(10**6, 3, 15), (10**7, 3, 15), (10**5, 128, 30), (10**6, 128, 30)]:
        work = two_gaussians(n, d, 10**6 // d, k)
        yield (
            f"n = {n:,}, d = {d}",
            {
                "fit, s": race({"fit": partial(ours(work).fit, work.X, work.y)})["fit"],
                "Index / (2 x data + 16 n)": NeighborIndex(work.X).nbytes
                / (2 * work.X.nbytes + 16 * n),
                **microseconds(work, {"predict, µs": ours(work)}, budget=5),
            },
        )


def query_memory(_: Suite) -> Rows:
    """Growth of the resident peak during predict, in MB, on 100,000 rows of 3 columns"""
    script = Path(__file__).with_name("query_memory.py")
    for k in [10, 1000, 10_000]:
        outputs = {
            f"{count:,} queries": subprocess.check_output(
                [sys.executable, script, str(k), str(count)]
            )
            for count in [10_000, 100_000]
        }
        yield f"k = {k:,}", {name: float(output) for name, output in outputs.items()}


def defaults(suite: Suite) -> Rows:
    """Defaults on both sides: ours tunes itself, and scikit-learn's takes k = 5"""
    for name, make in suite.items():
        work = make()
        models = {"scikit-learn": KNeighborsClassifier(), "nearvote": Classifier()}
        fits = race({key: partial(m.fit, work.X, work.y) for key, m in models.items()}, rounds=1)
        yield (
            name,
            {
                "Our k": models["nearvote"].n_neighbors_,
                **{f"{key} fit, s": time for key, time in fits.items()},
                **{f"{key}, µs": time for key, time in microseconds(work, models).items()},
            },
        )


ASPECTS = [
    *(limit, threads, small_batches, metrics, cosine, learned_shapes, bagged, automatic),
    *(duplicates, size, query_memory, defaults),
]


def main() -> None:
    aspects = {aspect.__name__: aspect for aspect in ASPECTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ASPECT", help=", ".join(aspects))
    parser.add_argument("--tables", type=Path, help="a folder with the real tables and texts")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(aspects):
        parser.error(f"{sorted(unknown)} are not among {list(aspects)}")
    for name in arguments.names or aspects:
        rows = dict(aspects[name](standard(arguments.tables)))
        show(str(aspects[name].__doc__), pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
