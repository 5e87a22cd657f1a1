"""What partial_fit and remove cost beside a fit, and how they slow predict.

python bench/updates.py [COLUMNS ...]

A model of a million rows takes steps of 100 rows for a whole cycle: up to and including the step
that builds its index anew. predict is timed just before that step, when it is slowest.
"""

import sys
from copy import copy
from functools import partial

import numpy as np
import pandas as pd

from nearvote import WeightedNeighborsClassifier
from report import show
from timing import race, seconds
from workloads import two_gaussians

ROWS, STEP = 1_000_000, 100


def measure(columns: int) -> dict[str, float]:
    steps = 21 if columns <= 6 else 101  # the length of a cycle
    work = two_gaussians(ROWS + STEP * steps, columns, 100_000 if columns <= 4 else 5000, 15)
    fresh = WeightedNeighborsClassifier(work.k, weights="optimal")
    fit = race({"fit": partial(fresh.fit, work.X[:ROWS], work.y[:ROWS])}, 2)["fit"]
    result = {"fit, ms": fit * 1e3}
    for name in ("partial_fit", "remove"):
        model, total = copy(fresh), 0.0
        for step, rows in enumerate(np.arange(STEP * steps).reshape(steps, STEP)):
            if step == steps - 1:
                times = race({each: partial(each.predict, work.queries) for each in (model, fresh)})
                result[f"predict after {name} / before"] = times[model] / times[fresh]
            if name == "remove":
                total += seconds(partial(model.remove, rows))
            else:
                total += seconds(
                    partial(model.partial_fit, work.X[ROWS + rows], work.y[ROWS + rows])
                )
        result[f"{name} / fit"] = total / steps / fit
    return result


if __name__ == "__main__":
    results = {f"{columns} columns": measure(int(columns)) for columns in sys.argv[1:] or [3, 16]}
    show(
        "Steps of 100 rows on a million, at k = 15", pd.DataFrame.from_dict(results, orient="index")
    )
