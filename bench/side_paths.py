"""What copies, weights, quantiles and explanations cost beside a plain ``predict_proba``.

    taskset -c 0 python bench/side_paths.py

The outcomes are noise, so that no vote can stop early. The last table has few points with heavy
piles of rows, as coarse measurements give.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from nearvote import WeightedNeighborsClassifier, WeightedNeighborsRegressor
from report import show
from timing import race
from workloads import Array

QUERIES = 10_000


def variations(X: Array, queries: Array, k: int) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(1)
    labels, targets = rng.integers(2, size=len(X)), rng.normal(size=len(X))
    with_copies = X.copy()
    with_copies[1::1000] = X[:-1:1000]

    def classifier(
        rows: Array, weights: str = "optimal", masses: Array | None = None
    ) -> WeightedNeighborsClassifier:
        return WeightedNeighborsClassifier(k, weights=weights).fit(rows, labels, masses)

    plain = classifier(X)
    regressor = WeightedNeighborsRegressor(k, weights="optimal").fit(X, targets)
    methods = {
        "plain": plain.predict_proba,
        "copies": classifier(with_copies).predict_proba,
        "sample weights": classifier(X, masses=rng.lognormal(0, 0.5, len(X))).predict_proba,
        "distance weights": classifier(X, "distance").predict_proba,
        "means": regressor.predict,
        "quantiles": partial(regressor.predict_quantiles, quantiles=[0.1, 0.9]),
        "explain": plain.explain,
    }
    return {name: partial(method, queries) for name, method in methods.items()}


def measure(rows: int, points: int, columns: int, k: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    places = rng.normal(size=(points + QUERIES, columns)).astype(np.float32)
    distinct = rng.permutation(np.unique(places[QUERIES:], axis=0))
    X = distinct if points == rows else distinct[rng.integers(len(distinct), size=rows)]
    times = race(variations(X, places[:QUERIES], k))
    plain = times.pop("plain")
    return {"plain, µs": plain / QUERIES * 1e6} | {name: t / plain for name, t in times.items()}


if __name__ == "__main__":
    tables = {
        "1 column, k = 256": (300_000, 300_000, 1, 256),
        "2 columns, k = 256": (300_000, 300_000, 2, 256),
        "3 columns, k = 15": (300_000, 300_000, 3, 15),
        "8 columns, k = 100": (300_000, 300_000, 8, 100),
        "32 columns, k = 30": (100_000, 100_000, 32, 30),
        "500 piles, k = 3,000": (100_000, 500, 4, 3000),
    }
    results = {title: measure(*table) for title, table in tables.items()}
    show("Multiples of the plain time", pd.DataFrame.from_dict(results, orient="index"))
