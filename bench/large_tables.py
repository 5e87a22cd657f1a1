"""The learned metric on long and on wide tables.

    python bench/large_tables.py [--rows 10000 100000 1000000] [--fashion] [--vectors X.npy y.npy]

Long tables are synthetic, with 20 mixed columns, and stand beside gradient boosting. Wide ones
stand beside the plain metric.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from accuracy import BOOSTING, measure
from nearvote import WeightedNeighborsClassifier
from report import show
from workloads import Array, fashion_mnist

LONG_QUERIES, WIDE_QUERIES = 50_000, 3000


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


def compare_long(sizes: list[int]) -> None:
    queries, truth = mixed_table(LONG_QUERIES, seed=1)
    rows = {}
    for size in sizes:
        X, y = mixed_table(size, seed=2)
        for name, model in (
            (BOOSTING, HistGradientBoostingClassifier(random_state=0)),
            ("nearvote", WeightedNeighborsClassifier()),
        ):
            rows[f"{size:,} rows, {name}"] = measure(model, X, queries, y, truth)
    show("Mixed columns; times in seconds", pd.DataFrame(rows).T)


def compare_wide(title: str, X: Array, y: Array, queries: Array, truth: Array) -> None:
    rows = {
        f'metric="{metric}"': measure(
            WeightedNeighborsClassifier(metric=metric), X, queries, y, truth
        )
        for metric in ("euclidean", "auto")
    }
    show(f"{title}; times in seconds", pd.DataFrame(rows).T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[10**4, 10**5, 10**6])
    parser.add_argument("--fashion", action="store_true", help="add Fashion-MNIST")
    parser.add_argument("--vectors", type=Path, nargs=2, help="add .npy files of rows and classes")
    options = parser.parse_args()
    if options.rows:
        compare_long(options.rows)
    if options.fashion:
        compare_wide("Fashion-MNIST", *fashion_mnist("train"), *fashion_mnist("t10k"))
    if options.vectors:
        X, y = map(np.load, options.vectors)
        test, train = np.split(np.random.default_rng(0).permutation(len(y)), [WIDE_QUERIES])
        compare_wide(options.vectors[0].name, X[train], y[train], X[test], y[test])


if __name__ == "__main__":
    main()
