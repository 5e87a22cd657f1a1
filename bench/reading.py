"""What reading a table costs before a model sees it, for a batch and for one row.

    taskset -c 0 python bench/reading.py [NUMBERS CATEGORIES]

The table has so many columns of numbers, and of categories with 2,000 values each. Both are read
as a learned metric takes them.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from nearvote import WeightedNeighborsClassifier
from report import show
from timing import race

BATCH, TRAINING_ROWS, SINGLE_ROWS, VALUES = 50_000, 4_000, 200, 2_000


def table(numbers: int, categories: int) -> pd.DataFrame:
    """As ``read_csv`` leaves it, with a block of memory for each column."""
    rng = np.random.default_rng(0)
    columns = [pd.Series(rng.normal(size=BATCH), name=f"x{j}") for j in range(numbers)]
    for j in range(categories):
        codes = rng.permutation(TRAINING_ROWS) % VALUES
        texts = [f"c{code}" for code in np.resize(codes, BATCH)]
        columns.append(pd.Series(texts, dtype="category", name=f"c{j}"))
    return pd.concat(columns, axis=1)


def forms(frame: pd.DataFrame) -> dict[str, Any]:
    categories = list(frame.select_dtypes("category"))
    texts = frame.astype(dict.fromkeys(categories, "str"))
    return {
        "pandas, categorical": frame,
        "pandas, str": texts,
        "pandas, object": frame.astype(dict.fromkeys(categories, object)),
        "polars, categorical": pl.from_pandas(texts).cast({pl.String: pl.Categorical}),
        "polars, string": pl.from_pandas(texts),
        "Arrow, dictionary": pa.table(frame),
        "Arrow, string": pa.table(texts),
        "NumPy": np.ascontiguousarray(frame.to_numpy()),
        "records": frame.to_dict("records"),
    }


def time_forms(call: Callable[[Any], object], frame: pd.DataFrame) -> pd.DataFrame:
    batches, singles = {}, {}
    for name, whole in forms(frame).items():
        rows = [whole[i] if name == "records" else whole[i : i + 1] for i in range(SINGLE_ROWS)]
        batches[name], singles[name] = partial(call, whole), lambda rows=rows: [*map(call, rows)]
    return pd.DataFrame(
        {
            "In a batch, ns a row": pd.Series(race(batches)) / len(frame) * 1e9,
            "One row, us": pd.Series(race(singles)) / SINGLE_ROWS * 1e6,
        }
    )


def measure(numbers: int, categories: int) -> pd.DataFrame:
    frame = table(numbers, categories)
    labels = np.arange(TRAINING_ROWS) % 2
    estimator = WeightedNeighborsClassifier(5, weights="uniform", metric="learned")
    return time_forms(estimator.fit(frame[:TRAINING_ROWS], labels).fitted_model().rows_of, frame)


if __name__ == "__main__":
    for shape in [tuple(map(int, sys.argv[1:]))] if sys.argv[1:] else [(0, 9), (15, 5), (74, 0)]:
        show(f"{shape[0]} numbers and {shape[1]} categories", measure(*shape))
