"""The accuracy and speed of the default model, beside the defaults of CatBoost and LightGBM.

    python bench/accuracy.py FOLDER ... [--long FOLDER ...] [--cache FOLDER] [--neighbors]

Each folder is a group of tables: .csv or .csv.gz files with a column named "label". That is a
target if the name of the file or of its folder holds "regression", and else a class.
public_tables.py makes such folders.

Every model has all cores. The rivals' frames are prepared off the clock, so tables with free text,
whose encoding would be most of their time, are left out of the speed table.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from report import show
from rivals import BOOSTERS, Entry, Split, enter
from timing import race
from workloads import read_frame

MODELS = ("nearvote", *BOOSTERS)
MOST_TRAINING_ROWS, MOST_TEST_ROWS, LONG_TEST_ROWS = 10_000, 5000, 40_000
# A table with fewer rows than this is split several times.
SMALL_TABLE, SMALL_TABLE_SPLITS = 1200, 4
BATCH, SINGLE_ROWS = 50_000, 30
# Added to both sides of a ratio, so that a table with almost no errors does not rule the mean.
FLOOR = 0.005


def tables_in(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.csv"), *folder.glob("*.csv.gz")])


def splits_of(path: Path, is_long: bool) -> Iterator[Split]:
    X, labels = read_frame(path)
    regresses = "regression" in f"{path.resolve().parent.name}/{path.name}"
    y = labels.astype(float) if regresses else pd.factorize(labels, sort=True)[0]
    test = min(MOST_TEST_ROWS, len(y) // 3)
    if is_long:
        test = LONG_TEST_ROWS if len(y) > 3 * LONG_TEST_ROWS else len(y) // 5
    train = len(y) - test if is_long else min(MOST_TRAINING_ROWS, 2 * len(y) // 3)
    for seed in range(SMALL_TABLE_SPLITS if len(y) < SMALL_TABLE else 1):
        yield Split(*train_test_split(X, y, train_size=train, test_size=test, random_state=seed))


def microseconds(entries: dict[str, Entry]) -> dict[str, dict[str, float]]:
    """By model, for a row of a batch and for a row alone, each in the model's fastest form."""
    batches, singles = {}, {}
    for name in MODELS:
        answer = entries[name].answer
        for form, queries in enumerate(entries[name].queries):
            # A copy lays the batch out as one that was read from a file.
            batch = queries.iloc[np.arange(BATCH) % len(queries)].copy()
            rows = [batch.iloc[i : i + 1] for i in range(SINGLE_ROWS)]
            batches[name, form] = partial(answer, batch)
            singles[name, form] = partial(lambda call, rows: [*map(call, rows)], answer, rows)
    times = {
        "Batch": pd.Series(race(batches)) / BATCH,
        "One row": pd.Series(race(singles)) / SINGLE_ROWS,
    }
    return (1e6 * pd.DataFrame(times).groupby(level=0).min()).to_dict("index")


def measure(path: Path, is_long: bool, models: Sequence[str], cache: Path | None) -> pd.DataFrame:
    """A row for each model. The losses are means over the splits, and the first split is timed."""
    rows = []
    for place, split in enumerate(splits_of(path, is_long)):
        entries = {name: enter(name, split, cache) for name in models}
        times = {} if place or split.texts else microseconds(entries)
        for name, entry in entries.items():
            figures = entry.losses(split.truth) | times.get(name, {})
            rows.append({"Model": name, "fit": entry.fit_seconds} | figures)
    return pd.DataFrame(rows).groupby("Model", sort=False).mean()


def geometric_means(figures: pd.DataFrame, by: str | list[str]) -> pd.DataFrame:
    return np.exp(np.log(figures).groupby(by, sort=False).mean())


def by_model(figures: pd.Series) -> pd.DataFrame:
    """A column for each model, with the tables and the models in the order in which they ran."""
    models = figures.index.unique("Model")
    return pd.DataFrame({name: figures.xs(name, level="Model") for name in models})


def show_flat(title: str, table: pd.DataFrame) -> None:
    flat = table.reset_index()
    show(title, flat.set_index(flat.columns[0]))


def show_accuracy(figures: pd.DataFrame) -> None:
    errors, fits = 100 * by_model(figures["Error"]), by_model(figures["fit"])
    show_flat("Test error in %, and time of fit", errors.join(fits.add_suffix(", s")))
    losses = figures.filter(["Error", "Brier", "Log loss", "1 - AUC"]) + FLOOR
    ratios = losses / losses.groupby(["Group", "Table"]).transform(of_model, "CatBoost")
    fit = figures["fit"]
    ratios["fit"] = fit / fit.groupby(["Group", "Table"]).transform(of_model, "LightGBM")
    title = "Losses as ratios to CatBoost's, and fit to LightGBM's: geometric means"
    show_flat(title, geometric_means(ratios, ["Group", "Model"]))


def of_model(figures: pd.Series, name: str) -> float:
    return figures.xs(name, level="Model").item()


def show_speed(figures: pd.DataFrame) -> None:
    for column, title in (("Batch", f"in a frame of {BATCH:,} rows"), ("One row", "alone")):
        times = by_model(figures[column].dropna())
        times["Speed-up"] = times[list(BOOSTERS)].min(axis=1) / times["nearvote"]
        show_flat(f"µs for a row {title}, and the speed-up on the faster booster", times)
        means = geometric_means(times, "Group")
        means["At worst"] = times["Speed-up"].groupby("Group").min()
        means.loc["All tables"] = [*np.exp(np.log(times).mean()), times["Speed-up"].min()]
        show("Their geometric means", means)


def compare(
    folders: Sequence[Path],
    long_folders: Sequence[Path],
    cache: Path | None,
    models: Sequence[str] = MODELS,
) -> None:
    tables = {}
    for folder in [*folders, *long_folders]:
        for path in tables_in(folder):
            print(f"Measuring {path}", file=sys.stderr)
            key = folder.resolve().name, path.name.split(".")[0]
            tables[key] = measure(path, folder in long_folders, models, cache)
    figures = pd.concat(tables, names=["Group", "Table"])
    show_accuracy(figures)
    if "Batch" in figures:
        show_speed(figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    groups = {"type": Path, "nargs": "*", "default": [], "metavar": "FOLDER"}
    parser.add_argument("folders", **groups, help=f"up to {MOST_TRAINING_ROWS:,} rows train")
    parser.add_argument("--long", **groups, help="groups in which all but the test rows train")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keeps CatBoost's models")
    parser.add_argument("--neighbors", action="store_true", help="add scikit-learn's tuned k-NN")
    options = parser.parse_args()
    folders = options.folders + options.long
    if not folders or not all(map(tables_in, folders)):
        parser.error("name one or more folders that hold .csv or .csv.gz files")
    models = (*MODELS, "tuned k-NN") if options.neighbors else MODELS
    compare(options.folders, options.long, options.cache, models)


if __name__ == "__main__":
    main()
