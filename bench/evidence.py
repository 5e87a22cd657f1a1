"""Whether nearvote's sets, intervals, probabilities and estimates are honest, and what they cost.

    python bench/evidence.py --classes FOLDER... --targets FOLDER... --in-time FILE...

The folders hold tables as for accuracy.py. A file after --in-time has its rows in time order.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from nearvote import WeightedNeighborsClassifier, WeightedNeighborsRegressor
from report import show
from timing import race
from workloads import read_frame

COVERAGE = 0.9
MOST_ROWS, MOST_QUERIES = 10_000, 5000
TIMED_QUERIES = 20_000
#: A small table is split several times, since one split says little.
SMALL, SMALL_SPLITS = 1200, 4

Figures = dict[str, float]


def error_of(model: Any, X: pd.DataFrame, y: np.ndarray) -> float:
    if isinstance(model, WeightedNeighborsClassifier):
        return float(np.mean(model.predict(X) != y))
    return float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))


def honesty(model: Any, X: pd.DataFrame, y: np.ndarray, is_covered: np.ndarray) -> Figures:
    """Misses are in units of their noise, to which the held-out rows and the test rows both add."""
    held_out = len(model.fitted_model().recorded.rows)
    noise = np.sqrt(COVERAGE * (1 - COVERAGE) * (1 / held_out + 1 / len(y)))
    estimate = model.estimate_
    miss = estimate.error - error_of(model, X, y)
    return {
        "coverage %": 100 * is_covered.mean(),
        "its miss / noise": (is_covered.mean() - COVERAGE) / noise,
        "estimate's miss / its std_error": miss / estimate.std_error if estimate.std_error else 0,
        "typicality < 0.1, %": 100 * np.mean(model.typicality(X) <= 0.1),
    }


def log_loss(model: Any, X: pd.DataFrame, y: np.ndarray) -> float:
    shares = (model.predict_proba(X) * (y[:, None] == model.classes_)).sum(axis=1)
    return float(-np.log(shares.clip(1e-15)).mean())


def of_classes(X: pd.DataFrame, Q: pd.DataFrame, y: np.ndarray, truth: np.ndarray) -> Figures:
    model = WeightedNeighborsClassifier().fit(X, y)
    sets = model.predict_set(Q, COVERAGE)
    return honesty(model, Q, truth, (sets & (truth[:, None] == model.classes_)).any(axis=1)) | {
        "classes per set": sets.sum(axis=1).mean(),
        "log loss": log_loss(model, Q, truth),
        "boosting's": log_loss(HistGradientBoostingClassifier(random_state=0).fit(X, y), Q, truth),
    }


def of_targets(X: pd.DataFrame, Q: pd.DataFrame, y: np.ndarray, truth: np.ndarray) -> Figures:
    model = WeightedNeighborsRegressor().fit(X, y)
    low, high = model.predict_interval(Q, COVERAGE)
    taught, held, y_taught, y_held = train_test_split(X, y, test_size=0.2, random_state=0)
    boosting = HistGradientBoostingRegressor(random_state=0).fit(taught, y_taught)
    errors = np.sort(np.abs(boosting.predict(held) - y_held))
    reach = errors[int(np.ceil((len(errors) + 1) * COVERAGE)) - 1]
    return honesty(model, Q, truth, (low <= truth) & (truth <= high)) | {
        "width / split-conformal boosting's": np.mean(high - low) / (2 * reach)
    }


def over_folder(folder: Path, measure: Callable[..., Figures]) -> pd.DataFrame:
    tables = {}
    for path in sorted(folder.glob("*.csv.gz")):
        X, y = read_frame(path)
        sizes = {
            "train_size": min(MOST_ROWS, 2 * len(y) // 3),
            "test_size": min(MOST_QUERIES, len(y) // 3),
        }
        seeds = range(SMALL_SPLITS if len(y) < SMALL else 1)
        runs = [measure(*train_test_split(X, y, random_state=seed, **sizes)) for seed in seeds]
        tables[path.name.removesuffix(".csv.gz")] = pd.DataFrame(runs).mean()
    table = pd.DataFrame(tables).T
    show(f"{folder.name}", pd.concat([table, table.mean().to_frame("mean").T]))
    return table


def in_time(path: Path) -> Figures:
    """The last fifth of the rows is the future."""
    X, y = read_frame(path)
    is_regression = y.dtype.kind in "if" and len(np.unique(y)) > 100
    make = WeightedNeighborsRegressor if is_regression else WeightedNeighborsClassifier
    now = 4 * len(y) // 5
    timed, untimed = make().fit(X[:now], y[:now], time=np.arange(now)), make().fit(X[:now], y[:now])
    return {
        "estimate with time=": timed.estimate_.error,
        "its std_error": timed.estimate_.std_error,
        "error on later rows": error_of(timed, X[now:], y[now:]),
        "estimate without": untimed.estimate_.error,
        "that model's error": error_of(untimed, X[now:], y[now:]),
    }


def costs(path: Path, is_regression: bool) -> Figures:
    X, y = read_frame(path)
    make = WeightedNeighborsRegressor if is_regression else WeightedNeighborsClassifier
    count = min(MOST_ROWS, 2 * len(y) // 3)
    model = make().fit(X[:count], y[:count])
    Q = X[count:].sample(TIMED_QUERIES, replace=True, random_state=0)
    own = ["predict_interval", "predict_quantiles"] if is_regression else ["predict_set"]
    base = "predict" if is_regression else "predict_proba"
    names = [base, *own, "typicality", "explain", "vote_shares"]
    times = race({name: lambda name=name: getattr(model, name)(Q) for name in names})
    return {name: times[name] / times[base] for name in names[1:]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["--classes", "--targets", "--in-time"]:
        parser.add_argument(name, type=Path, nargs="+", default=[])
    parser.add_argument("--costs", action="store_true", help="time each output instead")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    folders = [(each, False) for each in options.classes] + [(e, True) for e in options.targets]
    if options.costs:
        paths = [(path, kind) for each, kind in folders for path in sorted(each.glob("*.csv.gz"))]
        table = pd.DataFrame({path.name: costs(path, kind) for path, kind in paths}).T
        show("Time, as a multiple of predict_proba's or predict's", table.agg(["median", "max"]))
        return
    for folder, is_regression in folders:
        over_folder(folder, of_targets if is_regression else of_classes)
    if options.in_time:
        show("In time", pd.DataFrame({path.name: in_time(path) for path in options.in_time}).T)


if __name__ == "__main__":
    main()
