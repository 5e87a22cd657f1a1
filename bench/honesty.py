"""Hunts for awkward tables and updates on which the estimate or the coverage is off.

    python bench/honesty.py [--tables 60] [--first-seed 0]

Each seed draws a kind of table, a size and a change to the model. The claims are then checked on
new rows, in units of their noise. It exits with 1 if any is further off than chance explains.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from nearvote import WeightedNeighborsClassifier, WeightedNeighborsRegressor
from nearvote._base.run import Run
from report import show

COVERAGE, NEW_ROWS, FALSE_ALARMS = 0.9, 6000, 0.01
SIZES = [60, 300, 1500, 4000, 8000]
CHANGES = ["none", "none", "more rows", "new region", "filled column", "removal"]

#: Takes a generator and a number of rows, and gives a table and a noiseless score for each row.
Kind = Callable[[np.random.Generator, int], tuple[pd.DataFrame, np.ndarray]]


def numbers(rng: np.random.Generator, n: int, d: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(n, d))).add_prefix("x")


def smooth(rng: np.random.Generator, n: int) -> tuple[pd.DataFrame, np.ndarray]:
    X = numbers(rng, n, 6)
    return X * 10.0 ** rng.integers(-3, 4, 6), (X.x0 * X.x1 + X.x2).to_numpy()


def chequered(rng: np.random.Generator, n: int) -> tuple[pd.DataFrame, np.ndarray]:
    X = numbers(rng, n, 2)
    return X, 2 * np.sign(np.sin(3 * X.x0) * np.sin(3 * X.x1)).to_numpy()


def wide(rng: np.random.Generator, n: int) -> tuple[pd.DataFrame, np.ndarray]:
    X = numbers(rng, n, 60)
    return X, X.to_numpy()[:, :20].sum(axis=1) / 3


def many_categories(rng: np.random.Generator, n: int) -> tuple[pd.DataFrame, np.ndarray]:
    count = int(rng.choice([30, (n - NEW_ROWS) // 5 + 2, n - NEW_ROWS]))
    X, shop = numbers(rng, n, 2), rng.integers(count, size=n)
    return X.assign(shop=pd.Categorical(shop)), X.x0.to_numpy() + 2 * rng.normal(size=count)[shop]


def dated_with_gaps(rng: np.random.Generator, n: int) -> tuple[pd.DataFrame, np.ndarray]:
    X, day = numbers(rng, n, 3), rng.integers(19_000, 20_000, n)
    score = X.x0.to_numpy() + np.sin(day / 50) + (day % 7 == 2)
    return X.mask(rng.random(X.shape) < 0.2).assign(day=pd.to_datetime(day, unit="D")), score


def coarse(rng: np.random.Generator, n: int) -> tuple[pd.DataFrame, np.ndarray]:
    X = numbers(rng, n, 4).round()
    return X, (X.x0 - X.x1 * X.x2).to_numpy()


KINDS: list[Kind] = [smooth, chequered, wide, many_categories, dated_with_gaps, coarse]


def trial(seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    kind, n, change = KINDS[seed % len(KINDS)], int(rng.choice(SIZES)), str(rng.choice(CHANGES))
    X, score = kind(rng, n + NEW_ROWS)
    y = score + rng.choice([0.05, 1]) * rng.normal(size=len(X))
    classes = int(rng.choice([0, 2, 5]))
    if classes:
        y = np.digitize(y, np.quantile(y, np.sort(rng.uniform(0.1, 0.95, classes - 1))))
    is_first = {"more rows": rng.random(len(X)) < 0.4, "new region": score < np.median(score) + 0.1}
    is_first |= {"filled column": rng.random(len(X)) < 0.5}
    first = is_first.get(change, np.ones(len(X), bool))
    if change == "filled column":
        X.loc[first, "x0"] = np.nan
    is_old = np.arange(len(X)) < n
    model = (WeightedNeighborsClassifier if classes else WeightedNeighborsRegressor)()
    model.fit(X[is_old & first], y[is_old & first])
    if (is_old & ~first).any():
        model.partial_fit(X[is_old & ~first], y[is_old & ~first])
    if change == "removal":
        model.remove(np.arange(0, n, 2))
    facts = {"kind": kind.__name__, "rows": n, "classes": classes, "change": change}
    return facts | {"bins": model.n_bins_ or 0} | misses(model, X[n:], y[n:])


def misses(model: Any, X: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    """Both are positive where the model is worse than it says."""
    estimate, judges = model.estimate_, model.fitted_model().calibration(Run()).observations()
    if isinstance(model, WeightedNeighborsClassifier):
        error = 1 - model.score(X, y)
        covered = (model.predict_set(X, COVERAGE) & (y[:, None] == model.classes_)).any(axis=1)
        # A sample without any error has a standard error of 0, so the true rate's is the floor.
        noise = max(estimate.std_error, np.sqrt(error * (1 - error) / judges), 1e-9)
        noise = np.hypot(noise, np.sqrt(error * (1 - error) / len(y)))
    else:
        squares, (low, high) = (model.predict(X) - y) ** 2, model.predict_interval(X, COVERAGE)
        error, covered = np.sqrt(squares.mean()), (low <= y) & (y <= high)
        spread = squares.std() / (2 * error)
        noise = np.hypot(
            max(estimate.std_error, spread / np.sqrt(judges)), spread / np.sqrt(len(y))
        )
    coverage_noise = np.sqrt(COVERAGE * (1 - COVERAGE) * (1 / judges + 1 / len(y)))
    return {
        "estimate": estimate.error,
        "error": error,
        "estimate's miss": (error - estimate.error) / noise,
        "coverage": covered.mean(),
        "coverage's miss": (COVERAGE - covered.mean()) / coverage_noise,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.tables)
    table = pd.DataFrame({seed: trial(seed) for seed in seeds}).T.infer_objects()
    # A set always holds the predicted class, so it may rightly cover more than was asked.
    worst = np.maximum(table["estimate's miss"].abs(), table["coverage's miss"])
    limit = norm.isf(FALSE_ALARMS / (3 * len(table)))
    show("The furthest off", table.loc[worst.nlargest(8).index])
    show("All", table.filter(like="miss").agg(["mean", "std", "min", "max"]))
    print(
        f"{(worst > limit).sum()} of {len(table)} are off by more than {limit:.1f} times the noise."
    )
    return int((worst > limit).any())


if __name__ == "__main__":
    sys.exit(main())
