"""What ``contributions`` costs beside CatBoost's own SHAP values, and how far its sampling errs.

    python bench/contributions.py [--rows 6000] [--queries 200] [--trees 1000] [--table FILE]

The table is synthetic, with 20 mixed columns, or a CSV file whose last column is the class. The
error is against plain sampling with 2,000 background rows.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, Pool

from large_tables import mixed_table
from nearvote import WeightedNeighborsClassifier
from report import show
from timing import THREADS, race
from workloads import Array

JUDGED_QUERIES, REFERENCE_ROWS = 20, 2000


def reference(model: WeightedNeighborsClassifier, X: pd.DataFrame, query: pd.DataFrame) -> Array:
    """Shapley values of the last class by plain sampling: a random order for each of many rows."""
    rng, width = np.random.default_rng(0), X.shape[1]
    rows = rng.permutation(len(X))[:REFERENCE_ROWS]
    turns = rng.random((len(rows), width)).argsort(axis=1)
    turns, rows = np.r_[turns, width - 1 - turns], np.r_[rows, rows]
    both, steps = pd.concat([X, query]), np.arange(width + 1)
    mixtures = {
        name: both[name].array[np.where(turns[:, [j]] < steps, len(X), rows[:, None]).ravel()]
        for j, name in enumerate(X)
    }
    answers = model.predict_proba(pd.DataFrame(mixtures))[:, -1].reshape(len(rows), -1)
    return np.take_along_axis(np.diff(answers), turns, axis=1).mean(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--trees", type=int, default=1000, help="CatBoost's default is 1000")
    parser.add_argument("--table")
    options = parser.parse_args()
    count = options.rows + options.queries
    if options.table:
        table = pd.read_csv(options.table).sample(frac=1, random_state=0)[:count]
        X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    else:
        X, y = mixed_table(count, seed=0)
    texts = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    X = X.assign(**{name: X[name].astype(object).map(str).astype("category") for name in texts})
    Q, X, y = X[: options.queries], X[options.queries :], y[options.queries :]

    ours = WeightedNeighborsClassifier(n_jobs=THREADS).fit(X, y)
    theirs = CatBoostClassifier(
        options.trees, thread_count=THREADS, verbose=False, allow_writing_files=False
    ).fit(X, y, cat_features=texts)
    shap = partial(theirs.get_feature_importance, type="ShapValues", thread_count=THREADS)
    calls = {}
    for size in (1, len(Q)):
        calls["nearvote", size] = partial(ours.contributions, Q[:size])
        calls["CatBoost", size] = partial(shap, Pool(Q[:size], cat_features=texts))
    rows: dict[str, dict[str, str]] = {"nearvote": {}, "CatBoost": {}}
    for (name, size), seconds in race(calls).items():
        rows[name][f"ms a row, {size:,} at a time"] = f"{1e3 * seconds / size:.2f}"
    show("Shapley values", pd.DataFrame(rows).T)

    found = ours.contributions(Q[:JUDGED_QUERIES])[:, -1, :-1]
    errors = found - [reference(ours, X, Q[i : i + 1]) for i in range(len(found))]
    rms, largest = np.sqrt(np.mean(errors**2)), np.abs(found).max(axis=1).mean()
    print(f"error: {rms:.4f} RMS, {np.abs(errors).max():.4f} at most")
    print(f"a row's largest contribution: {largest:.4f} on average")


if __name__ == "__main__":
    main()
