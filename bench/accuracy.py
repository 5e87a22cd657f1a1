"""The accuracy and speed of nearvote's defaults, beside gradient boosting and tuned k-NN.

    python bench/accuracy.py --classes FOLDER ... --targets FOLDER ...

Each folder is one group of tables: .csv.gz files with a column named "label". They are taken as
they are, with text and empty cells.
"""

import argparse
import json
import os
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from nearvote import WeightedNeighborsClassifier, WeightedNeighborsRegressor
from report import show
from workloads import Array, read_frame

GRID = {"n_neighbors": [1, 3, 5, 9, 15, 25, 41, 61], "weights": ["uniform", "distance"]}
MOST_TRAINING_ROWS, MOST_TEST_ROWS = 10_000, 5000
# A table with fewer rows than this is split several times.
SMALL_TABLE, SMALL_TABLE_SPLITS = 1200, 4
# Added to both sides of a ratio, so that a table with almost no errors does not rule the mean.
FLOOR = 0.005
# On one thread, CPU time is the same measure, and other programs disturb it less.
CLOCK = time.process_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter
BOOSTING = "HistGradientBoosting"


def nearvote(X: pd.DataFrame, regresses: bool) -> Any:
    return WeightedNeighborsRegressor() if regresses else WeightedNeighborsClassifier()


def boosting(X: pd.DataFrame, regresses: bool) -> Any:
    kind = HistGradientBoostingRegressor if regresses else HistGradientBoostingClassifier
    return kind(random_state=0)


def catboost(X: pd.DataFrame, regresses: bool) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = list(X.select_dtypes("category"))
    as_codes = FunctionTransformer(lambda X: X.assign(**{name: X[name].cat.codes for name in text}))
    kind = CatBoostRegressor if regresses else CatBoostClassifier
    model = kind(cat_features=text, verbose=0, allow_writing_files=False, random_seed=0)
    return make_pipeline(as_codes, model)


def tuned_neighbors(X: pd.DataFrame, regresses: bool) -> Any:
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    prepare = make_column_transformer(
        (one_hot, make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    model = KNeighborsRegressor() if regresses else KNeighborsClassifier()
    splits = ShuffleSplit(5 if len(X) < SMALL_TABLE else 1, test_size=0.2, random_state=0)
    return make_pipeline(prepare, GridSearchCV(model, GRID, cv=splits))


MODELS: dict[str, Callable[[pd.DataFrame, bool], Any]] = {
    "CatBoost": catboost,
    BOOSTING: boosting,
    "tuned k-NN": tuned_neighbors,
    "nearvote": nearvote,
}


def splits_of(path: Path, regresses: bool) -> Iterator[list[Any]]:
    X, labels = read_frame(path)
    y = labels.astype(float) if regresses else pd.factorize(labels, sort=True)[0]
    train, test = min(MOST_TRAINING_ROWS, 2 * len(y) // 3), min(MOST_TEST_ROWS, len(y) // 3)
    for seed in range(SMALL_TABLE_SPLITS if len(y) < SMALL_TABLE else 1):
        yield train_test_split(X, y, train_size=train, test_size=test, random_state=seed)


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    time.sleep(0.02)  # the threads of the last call may still be spinning
    start = CLOCK()
    return call(*arguments), CLOCK() - start


def measure(model: Any, X: Any, queries: Any, y: Array, truth: Array) -> dict[str, float]:
    """For targets, the error is the RMSE as a share of their standard deviation."""
    _, fit = timed(model.fit, X, y)
    answers, predict = timed(model.predict, queries)
    times = {"fit": fit, "predict": predict}
    if y.dtype.kind == "f":
        return {"error": np.sqrt(np.mean((answers - truth) ** 2)) / truth.std()} | times
    shares, is_right = model.predict_proba(queries), np.unique(y) == truth[:, None]
    return times | {
        "error": np.mean(answers.ravel() != truth),
        "Brier": np.square(shares - is_right).sum(axis=1).mean(),
        "log loss": -np.log((shares * is_right).sum(axis=1).clip(1e-15)).mean(),
    }


def compare(folder: Path, regresses: bool, kept: dict[str, Any]) -> None:
    """``kept`` holds the figures of the slow models by table, and gains those that it lacks."""
    rows = {}
    for path in sorted(folder.glob("*.csv.gz")):
        table, splits = path.name.removesuffix(".csv.gz"), list(splits_of(path, regresses))
        for name, make in MODELS.items():
            known = {} if name in (BOOSTING, "nearvote") else kept.setdefault(name, {})
            if table not in known:
                runs = [measure(make(split[0], regresses), *split) for split in splits]
                known[table] = pd.DataFrame(runs).mean().to_dict()
            rows[table, name] = known[table]
    means = pd.DataFrame(rows).T.rename_axis(["Table", "Model"])
    show(f"{folder}: test error, %", 100 * means["error"].unstack()[list(MODELS)])

    def ratios(figures: pd.DataFrame, base: str) -> pd.DataFrame:
        logs = np.log(figures / figures.xs(base, level="Model"))
        return np.exp(logs.groupby("Model", sort=False).mean())

    summary = [
        ratios(means.filter(["error", "Brier"]) + FLOOR, "CatBoost"),
        means.filter(["log loss"]).groupby("Model", sort=False).mean(),
        ratios(means[["fit", "predict"]], BOOSTING),
    ]
    show(f"Errors as ratios to CatBoost's, and times to {BOOSTING}'s", pd.concat(summary, axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=Path, nargs="+", default=[], metavar="FOLDER")
    parser.add_argument("--targets", type=Path, nargs="+", default=[], metavar="FOLDER")
    parser.add_argument("--keep", type=Path, help="a JSON file for the slow models' figures")
    options = parser.parse_args()
    groups = [(each, False) for each in options.classes] + [
        (each, True) for each in options.targets
    ]
    if not groups or not all(any(folder.glob("*.csv.gz")) for folder, _ in groups):
        parser.error("name one or more folders that hold .csv.gz files")
    warnings.filterwarnings("ignore", "The least populated class")
    keep = options.keep
    kept = json.loads(keep.read_text(encoding="utf-8")) if keep and keep.exists() else {}
    for folder, regresses in groups:
        compare(folder, regresses, kept)
        if keep:
            keep.write_text(json.dumps(kept, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
