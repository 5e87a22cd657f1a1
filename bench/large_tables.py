"""The default model on long and on wide tables. Linux only.

    python bench/large_tables.py [--rows 1e4 1e5 1e6 1e7] [--boosters]
    python bench/large_tables.py --rows [--fashion] [--vectors X.npy y.npy]

Long tables are synthetic, with 20 mixed columns. The last one's model is also timed through each
kind of table. Wide tables stand beside the plain metric.
"""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nearvote
from nearvote import WeightedNeighborsClassifier
from query_memory import extra_megabytes
from reading import BATCH, time_forms
from report import show
from rivals import BOOSTERS, Entry, Split, enter
from timing import race, seconds
from workloads import Array, fashion_mnist

LONG_QUERIES, WIDE_QUERIES = 200_000, 3000


def mixed_table(rows: int, seed: int) -> tuple[pd.DataFrame, Array]:
    """Curves, thresholds, products and categories set the odds. Half of the columns are noise."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0)
    x = rng.normal(size=(14, rows))
    sizes = (2, 3, 8, 20, 50, 200)
    codes = [rng.integers(size, size=rows) for size in sizes]
    log_odds = (
        np.sin(2 * x[0])
        + x[1] * x[2]
        + 2.0 * ((x[3] > 0.5) & (x[4] < 0))
        + np.abs(x[5])
        + effects.normal(size=8)[codes[2]] * x[6]
        + effects.normal(0, 0.7, 200)[codes[5]]
        + (codes[0] == 1) * (x[0] > 0)
        - 1.3
    )
    x[[1, 8]] = np.exp(x[[1, 8]])
    x[5, rng.random(rows) < 0.1] = np.nan
    columns = {f"x{i}": values * 10.0 ** (i % 5) for i, values in enumerate(x)}
    columns |= {f"c{size}": pd.Categorical(own) for size, own in zip(sizes, codes, strict=True)}
    return pd.DataFrame(columns), (rng.logistic(0, 0.5, rows) < log_odds).astype(int)


def measure(entry: Entry, truth: Array) -> dict[str, float]:
    calls = [partial(entry.answer, queries) for queries in entry.queries]
    return {
        "Error, %": 100 * entry.losses(truth)["Error"],
        "fit, s": entry.fit_seconds,
        "µs a query": min(race(dict(enumerate(calls))).values()) / len(truth) * 1e6,
    }


def footprint(model: WeightedNeighborsClassifier, queries: pd.DataFrame) -> dict[str, Any]:
    figures = {
        "k": model.n_neighbors_,
        "Bins": model.n_bins_ or "none",
        "Extra MB of predict": extra_megabytes(partial(model.predict, queries)),
    }
    if model.n_bins_ is None:
        return figures
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.nearvote")
        model.save(path, rows=False)
        return figures | {
            "File without rows, MB": path.stat().st_size / 1e6,
            "Its load, ms": 1e3 * race({"load": partial(nearvote.load, path)})["load"],
        }


def compare_long(sizes: list[int], boosters: tuple[str, ...]) -> None:
    queries, truth = mixed_table(LONG_QUERIES, seed=1)
    ours, theirs = {}, {}
    for size in sizes:
        X, y = mixed_table(size, seed=2)
        split = Split(X, queries, y, truth)
        entry = enter("nearvote", split)
        ours[f"{size:,}"] = measure(entry, truth) | footprint(entry.model, queries)
        for name in boosters:
            theirs[f"{size:,}, {name}"] = measure(enter(name, split), truth)
    title = f"By training rows, with {LONG_QUERIES:,} queries"
    show(title, pd.DataFrame.from_dict(ours, orient="index"))
    if theirs:
        show("The boosters", pd.DataFrame.from_dict(theirs, orient="index"))
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    show(f"predict_proba after {sizes[-1]:,} rows", time_forms(entry.answer, queries[:BATCH]))


def compare_wide(title: str, X: Array, y: Array, queries: Array, truth: Array) -> None:
    rows = {}
    for metric in ("euclidean", "auto"):
        model = WeightedNeighborsClassifier(metric=metric)
        entry = Entry(model, seconds(partial(model.fit, X, y)), [queries])
        rows[f'metric="{metric}"'] = measure(entry, truth)
    show(title, pd.DataFrame.from_dict(rows, orient="index"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, nargs="*", default=[1e4, 1e5, 1e6])
    parser.add_argument("--boosters", action="store_true", help="add them on the long tables")
    parser.add_argument("--fashion", action="store_true", help="add Fashion-MNIST")
    parser.add_argument("--vectors", type=Path, nargs=2, help="add .npy files of rows and classes")
    options = parser.parse_args()
    if options.rows:
        compare_long([*map(int, options.rows)], BOOSTERS if options.boosters else ())
    if options.fashion:
        compare_wide("Fashion-MNIST", *fashion_mnist("train"), *fashion_mnist("t10k"))
    if options.vectors:
        X, y = map(np.load, options.vectors)
        test, train = np.split(np.random.default_rng(0).permutation(len(y)), [WIDE_QUERIES])
        compare_wide(options.vectors[0].name, X[train], y[train], X[test], y[test])


if __name__ == "__main__":
    main()
