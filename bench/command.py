"""Speed and memory of the command, as Markdown tables.

Every figure but the in-memory one is of a whole process: it starts, loads the model, reads the file
and writes the predictions. With --tables, it compares the command's errors with the estimators'.
With --boosting, it races the default model against a short script of pyarrow and CatBoost.
"""

import argparse
import json
import math
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from sklearn.neighbors import KNeighborsClassifier

import nearvote
from timing import race
from workloads import Array, two_gaussians

COLUMNS = ["x", "y", "z"]
TRAINING_ROWS = 10**6
SMALL_ROWS = 500
K = 15
TEST_SHARE = 0.25
IN_MEMORY = "`model.predict(X)`, in memory"

# In one call, scikit-learn would hold every row's neighbours: 0.8 GB for each million rows.
PEER = """
import sys, joblib, numpy as np, pandas as pd
path, table, output = sys.argv[1:]
model, rows = joblib.load(path), pd.read_parquet(table).to_numpy()
parts = np.array_split(rows, len(rows) // 250_000 + 1)
predictions = np.concatenate([model.predict(part) for part in parts])
pd.DataFrame({"prediction": predictions}).to_csv(output, index=False)
"""
BOOSTING = """
import sys, catboost, pyarrow as pa, pyarrow.csv, pyarrow.parquet as pq
path, source, output = sys.argv[1:]
model, is_csv = catboost.CatBoostClassifier().load_model(path), source.endswith(".csv")
table = pa.csv.read_csv(source) if is_csv else pq.read_table(source)
labels = model.predict(table.select(model.feature_names_).to_pandas(strings_to_categorical=True))
answers = pa.table({"id": table["id"], "prediction": labels.ravel()})
(pa.csv.write_csv if is_csv else pq.write_table)(answers, output)
"""
BOOSTING_TRAINING_ROWS = 10**5
# Linux counts a parent's memory in its child's peak, so a small process stands between them.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_megabytes(*arguments: str | Path) -> float:
    """Runs Python with these arguments."""
    line = [sys.executable, "-S", "-c", METER, sys.executable, *arguments]
    peak = int(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def timed(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, tuple[float, float]]:
    """The best seconds by the clock, and of CPU time, which other work hardly moves."""
    used = dict.fromkeys(calls, math.inf)

    def metered(name: str) -> None:
        before = sum(os.times()[:4])  # of this process and its children
        calls[name]()
        used[name] = min(used[name], sum(os.times()[:4]) - before)

    times = race({name: partial(metered, name) for name in calls}, rounds)
    return {name: (times[name], used[name]) for name in calls}


def write_tables(folder: Path, queries: Array, count: int, with_csv: bool) -> None:
    table = pa.table(list(queries.T), COLUMNS)
    table = pa.concat_tables([table] * -(-count // len(table)))[:count]
    pq.write_table(table, folder / "new.parquet")
    if with_csv:
        pyarrow.csv.write_csv(table, folder / "new.csv")


def measure(
    folder: Path,
    model: nearvote.WeightedNeighborsClassifier,
    queries: Array,
    count: int,
    options: argparse.Namespace,
) -> list[str]:
    """The table's rows for one size. Beyond ``queries``, they are repeated and CSV is not read."""
    fits = count <= len(queries)
    write_tables(folder, queries, count, with_csv=fits)
    command = ["-m", "nearvote", "predict", folder / "model.nv"]
    parquet, csv = folder / "new.parquet", folder / "new.csv"
    lines = {
        "nearvote, Parquet to Parquet": [*command, parquet, "-o", folder / "out.parquet"],
        "nearvote, Parquet to CSV": [*command, parquet, "-o", folder / "out.csv"],
    }
    if fits:
        lines["nearvote, CSV to CSV"] = [*command, csv, "-o", folder / "out2.csv"]

    def run(name: str) -> None:
        subprocess.run([sys.executable, *lines[name]], check=True)

    def in_memory() -> None:
        for start in range(0, count, len(queries)):
            model.predict(queries[: count - start])

    calls: dict[str, Callable[[], None]] = {name: partial(run, name) for name in lines}
    times = timed({IN_MEMORY: in_memory, **calls}, options.rounds)
    expected = model.predict(queries[:count])
    written = pq.read_table(folder / "out.parquet")["prediction"]
    assert len(written) == count
    assert np.array_equal(written[: len(expected)], expected)
    if count <= options.peer_rows:
        peer = "pandas and scikit-learn, Parquet to CSV"
        lines[peer] = ["-c", PEER, folder / "model.joblib", parquet, folder / "peer.csv"]
        times |= timed({peer: partial(run, peer)}, rounds=1)
    peaks = {name: peak_megabytes(*line) for name, line in lines.items()}
    return [
        f"| {count:,} | {name} | {time:.2f} | {cpu:.2f} | {times[IN_MEMORY][0] / time:.2f} | "
        + (f"{peaks[name]:,.0f} |" if name in peaks else "|")
        for name, (time, cpu) in times.items()
    ]


def start_up(folder: Path, rounds: int) -> list[str]:
    """Whole runs on a small table, against what scikit-learn takes before it can begin."""
    work = two_gaussians(SMALL_ROWS, len(COLUMNS), 1, K, "float64")
    table, model = folder / "small.csv", folder / "small.nv"
    pd.DataFrame(work.X, columns=COLUMNS).assign(label=work.y).to_csv(table, index=False)
    command = [sys.executable, "-m", "nearvote"]
    lines = {
        "`import sklearn.neighbors`": [sys.executable, "-c", "import sklearn.neighbors"],
        "`nearvote fit`": [*command, "fit", table, "--target", "label", "-o", model],
        "`nearvote predict`": [*command, "predict", model, table],
        "`nearvote evaluate`": [*command, "evaluate", model, table],
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    times = timed({name: partial(run, line) for name, line in lines.items()}, rounds)
    rows = (f"| {name} | {time:.2f} | {cpu:.2f} |" for name, (time, cpu) in times.items())
    return [
        f"| Run, on {SMALL_ROWS} rows | Seconds | CPU seconds |",
        "| --- | ---: | ---: |",
        *rows,
        "",
    ]


def compare_tables(folder: Path, data: Path) -> None:
    """Each table's target is ``label``. Those in a folder called regression have numbers there."""
    print("| Table | Rows | Used | Command | Estimator |\n| --- | ---: | ---: | ---: | ---: |")
    for path in sorted(data.glob("*.csv*")):
        frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
        is_test = np.random.default_rng(0).random(len(frame)) < TEST_SHARE
        train, test = frame[~is_test], frame[is_test]
        train.to_csv(folder / "train.csv", index=False)
        test.to_csv(folder / "test.csv", index=False)
        is_regression = data.name == "regression"
        model, task = folder / "table.nv", ["--task", "regression"] * is_regression
        used = facts_from("fit", folder / "train.csv", "--target", "label", "-o", model, *task)
        scores = facts_from("evaluate", model, folder / "test.csv")
        kind = "WeightedNeighborsRegressor" if is_regression else "WeightedNeighborsClassifier"
        estimator = getattr(nearvote, kind)().fit(train.drop(columns="label"), train["label"])
        answers, truth = estimator.predict(test.drop(columns="label")), test["label"].to_numpy()
        error = (
            np.mean((answers - truth) ** 2) ** 0.5 if is_regression else np.mean(answers != truth)
        )
        print(
            f"| {path.name.partition('.')[0]} | {len(train):,} | {used['rows']:,} | "
            f"{scores['rmse' if is_regression else 'error']:.4g} | {error:.4g} |",
            flush=True,
        )


def customers(count: int, categories: int, seed: int) -> pa.Table:
    """Ten numbers and some columns of categories, of which a few bear on the label."""
    rng = np.random.default_rng(seed)
    numbers, codes = (
        rng.normal(size=(10, count)).round(4),
        rng.integers(12, size=(categories, count)),
    )
    odds = numbers[0] + numbers[1] * numbers[2] + (codes % 3 - 1).sum(axis=0)
    kinds = pa.array([f"kind {code}" for code in range(12)])
    return pa.table(
        {"id": np.arange(count), "label": (odds > rng.logistic(size=count)).astype(int)}
        | {f"x{place}": column for place, column in enumerate(numbers)}
        | {f"c{place}": kinds.take(column) for place, column in enumerate(codes)}
    )


def against_boosting(folder: Path, categories: int, count: int, rounds: int) -> Iterator[str]:
    """Both models have their default settings. Both programs keep an ID beside the prediction."""
    from catboost import CatBoostClassifier

    train = customers(min(count, BOOSTING_TRAINING_ROWS), categories, 0).to_pandas()
    X, text = train.drop(columns=["id", "label"]), [f"c{place}" for place in range(categories)]
    nearvote.WeightedNeighborsClassifier().fit(X, train["label"]).save(folder / "model.nv")
    booster = CatBoostClassifier(cat_features=text, verbose=0, allow_writing_files=False)
    booster.fit(X, train["label"]).save_model(str(folder / "model.cbm"))
    new = customers(count, categories, 1)
    truth, new = new["label"].to_numpy(), new.drop_columns("label")
    formats = {
        "parquet": (pq.write_table, pq.read_table),
        "csv": (pyarrow.csv.write_csv, pyarrow.csv.read_csv),
    }
    for suffix, (write, read) in formats.items():
        source, output = folder / f"new.{suffix}", folder / f"out.{suffix}"
        write(new, source)
        command = ["-m", "nearvote", "predict", folder / "model.nv", source, "--keep", "id"]
        lines = {
            "nearvote": [*command, "-o", output],
            "pyarrow and CatBoost": ["-c", BOOSTING, folder / "model.cbm", source, output],
        }
        run = partial(subprocess.run, check=True)
        calls = {name: partial(run, [sys.executable, *line]) for name, line in lines.items()}
        for name, (time, cpu) in timed(calls, rounds).items():
            peak = peak_megabytes(*lines[name])
            error = np.mean(read(output)["prediction"].to_numpy() != truth)
            yield (
                f"| {count:,} | {categories} | {suffix} | {name} | {time:.2f} | {cpu:.2f} | "
                f"{peak:,.0f} | {error:.2%} |"
            )


def facts_from(*arguments: str | Path) -> dict[str, Any]:
    line = [sys.executable, "-m", "nearvote", *arguments, "--json"]
    return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, nargs="+", default=[1e6, 1e7, 1e8])
    parser.add_argument("--peer-rows", type=float, default=1e7, help="the most to give the peer")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--tables", type=Path, help="compare errors on this folder's tables instead"
    )
    parser.add_argument(
        "--boosting", type=float, metavar="ROWS", help="race CatBoost on so many rows instead"
    )
    options = parser.parse_args()
    if options.boosting:
        print("| Rows | Text columns | Format | Run | Seconds | CPU seconds | Peak MB | Error |")
        print("| ---: | ---: | --- | --- | ---: | ---: | ---: | ---: |")
        with tempfile.TemporaryDirectory() as name:
            for categories in (0, 3):
                rows = against_boosting(
                    Path(name), categories, int(options.boosting), options.rounds
                )
                print(*rows, sep="\n", flush=True)
        return
    if options.tables:
        with tempfile.TemporaryDirectory() as name:
            compare_tables(Path(name), options.tables)
        return
    counts = list(map(int, options.rows))
    work = two_gaussians(TRAINING_ROWS, len(COLUMNS), min(max(counts), 10**7), K, "float64")
    model = nearvote.WeightedNeighborsClassifier(K, weights="uniform").fit(work.X, work.y)
    packages = ["nearvote", "pyarrow", "pandas", "scikit-learn"]
    print(
        f"{os.cpu_count()} cores, {platform.machine()} ({nearvote.build_info()['simd']}); "
        f"{', '.join(f'{name} {version(name)}' for name in packages)}.\n"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(*start_up(folder, options.rounds), sep="\n")
        print("| Rows | Run | Seconds | CPU seconds | Speed, against in memory | Peak MB |")
        print("| ---: | --- | ---: | ---: | ---: | ---: |")
        named = pd.DataFrame(work.X, columns=COLUMNS)
        type(model)(**model.get_params()).fit(named, work.y).save(folder / "model.nv")
        joblib.dump(KNeighborsClassifier(K, n_jobs=-1).fit(work.X, work.y), folder / "model.joblib")
        for count in counts:
            print(*measure(folder, model, work.queries, count, options), sep="\n", flush=True)


if __name__ == "__main__":
    main()
