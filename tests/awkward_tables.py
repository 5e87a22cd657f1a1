"""Seeded tables with columns of many kinds and spellings, and the containers that hold them."""

import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

#: Each makes a cell from a whole number below 1,000.
MAKERS = {
    "fraction": lambda n: n / 8,
    "count": lambda n: n % 50,
    "flag": lambda n: n % 3 == 0,
    "dollars": lambda n: f"${n * 12.5:,.2f}",
    "share": lambda n: f"{n / 10}%",
    "weight": lambda n: f"{n / 4} kg",
    "american": lambda n: f"{datetime.date(2020, 1, 1) + datetime.timedelta(n):%m/%d/%Y}",
    "moment": lambda n: datetime.datetime(2020, 1, 1) + datetime.timedelta(hours=7 * n),
    "day": lambda n: datetime.date(1965, 1, 1) + datetime.timedelta(9 * n),
    "clock": lambda n: datetime.time(n % 24, n % 60),
    "wait": lambda n: datetime.timedelta(minutes=11 * n),
    "city": lambda n: ["Köln", "New York", "東京", "a,b"][n % 4],
    "rooms": lambda n: ["1", "2", "more"][n % 3],
    "review": lambda n: " ".join(
        ["dull", "fine", "a", "plot", "très"][n // d % 5] for d in (1, 5, 25, 125)
    ),
    "code": lambda n: f"K{n % 30}",
}


def awkward_table(seed, rows=120):
    """As plain Python values, with None for a missing cell; and labels."""
    rng, columns = np.random.default_rng(seed), {}
    for name in rng.permutation([*MAKERS])[:9].tolist():
        numbers, is_missing = rng.integers(1000, size=rows), rng.random(rows) < rng.choice([0, 0.1])
        columns[name] = [
            None if m else MAKERS[name](int(n)) for n, m in zip(numbers, is_missing, strict=True)
        ]
    return columns, np.where(numbers % 12 < 5, "no", "yes")


def as_csv(columns):
    return pd.DataFrame(columns).to_csv(index=False)


def _in_chunks(table):
    return pa.concat_tables([table[:7], table[7:]])


CONTAINERS = {
    "dict": dict,
    "records": lambda columns: pa.table(columns).to_pylist(),
    "pandas": pd.DataFrame,
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow-backed": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": lambda columns: _in_chunks(pa.table(columns)),
    "csv": lambda columns: pd.read_csv(io.StringIO(as_csv(columns))),
    "polars csv": lambda columns: pl.read_csv(as_csv(columns).encode()),
}
