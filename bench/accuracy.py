"""Test error, Brier score and fit time of nearvote's defaults, beside scikit-learn.

    python bench/accuracy.py FOLDER

FOLDER holds tables as .csv.gz files, with numeric features and a column named "label".
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from nearvote import WeightedNeighborsClassifier
from report import show
from workloads import Array, read_table

GRID = {"n_neighbors": [1, 3, 5, 9, 15, 25, 41, 61], "weights": ["uniform", "distance"]}
MODELS = {
    "k=5": KNeighborsClassifier,
    "grid search": lambda: GridSearchCV(KNeighborsClassifier(), GRID),
    "nearvote": WeightedNeighborsClassifier,
}
MOST_ROWS = 3000
# Added to both sides of a ratio, so that a table with almost no errors does not rule the mean.
FLOORS = pd.Series({"error": 1e-3, "Brier": 1e-3, "fit time": 0})


def standardized_splits(X: Array, y: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
    splitter = ShuffleSplit(
        n_splits=8 if len(y) < 1200 else 2,
        train_size=min(MOST_ROWS, 2 * len(y) // 3),
        test_size=min(MOST_ROWS, len(y) // 3),
        random_state=0,
    )
    for train, test in splitter.split(X):
        scaled = StandardScaler().fit(X[train]).transform(X)
        yield scaled[train], y[train], scaled[test], y[test]


def measure(model: Any, X: Array, y: Array, queries: Array, truth: Array) -> dict[str, float]:
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    misses = model.predict_proba(queries) - (model.classes_ == truth[:, None])
    return {
        "error": 1 - model.score(queries, truth),
        "Brier": np.square(misses).sum() / len(truth),
        "fit time": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.glob("*.csv.gz"))
    if not paths:
        parser.error("the folder holds no .csv.gz file")
    warnings.filterwarnings("ignore", "The least populated class")
    runs = pd.DataFrame(
        {"Table": path.name.removesuffix(".csv.gz"), "Model": name} | measure(make(), *split)
        for path in paths
        for split in standardized_splits(*read_table(path))
        for name, make in MODELS.items()
    )
    means = runs.groupby(["Table", "Model"], sort=False).mean()
    show("Test error, %", 100 * means["error"].unstack())
    ratios = (means + FLOORS) / (means + FLOORS).xs("grid search", level="Model")
    show(
        "Geometric mean of the ratios to the grid search",
        np.exp(np.log(ratios).groupby("Model", sort=False).mean()),
    )


if __name__ == "__main__":
    main()
