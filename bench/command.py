"""Speed and memory of ``nearvote predict``, as the Markdown table of docs/command.md.

Every figure but the in-memory one is of a whole process: it starts, loads the model, reads the file
and writes the predictions.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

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
K = 15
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
    peaks: dict[str, float] = {}

    def run(name: str) -> None:
        peaks[name] = max(peaks.get(name, 0), peak_megabytes(*lines[name]))

    def in_memory() -> None:
        for start in range(0, count, len(queries)):
            model.predict(queries[: count - start])

    calls: dict[str, Callable[[], None]] = {name: partial(run, name) for name in lines}
    times = race({IN_MEMORY: in_memory, **calls}, options.rounds)
    expected = model.predict(queries[:count])
    written = pq.read_table(folder / "out.parquet")["prediction"]
    assert len(written) == count
    assert np.array_equal(written[: len(expected)], expected)
    if count <= options.peer_rows:
        peer = "pandas and scikit-learn, Parquet to CSV"
        lines[peer] = ["-c", PEER, folder / "model.joblib", parquet, folder / "peer.csv"]
        times |= race({peer: partial(run, peer)}, rounds=1)
    return [
        f"| {count:,} | {name} | {time:.2f} | {times[IN_MEMORY] / time:.2f} | "
        + (f"{peaks[name]:,.0f} |" if name in peaks else "|")
        for name, time in times.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, nargs="+", default=[1e6, 1e7, 1e8])
    parser.add_argument("--peer-rows", type=float, default=1e7, help="the most to give the peer")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    counts = list(map(int, options.rows))
    work = two_gaussians(TRAINING_ROWS, len(COLUMNS), min(max(counts), 10**7), K, "float64")
    model = nearvote.WeightedNeighborsClassifier(K, weights="uniform").fit(work.X, work.y)
    packages = ["nearvote", "pyarrow", "pandas", "scikit-learn"]
    print(
        f"{os.cpu_count()} cores, {platform.machine()} ({nearvote.build_info()['simd']}); "
        f"{', '.join(f'{name} {version(name)}' for name in packages)}.\n\n"
        "| Rows | Run | Seconds | Speed, against in memory | Peak MB |\n"
        "| ---: | --- | ---: | ---: | ---: |"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        named = pd.DataFrame(work.X, columns=COLUMNS)
        type(model)(**model.get_params()).fit(named, work.y).save(folder / "model.nv")
        joblib.dump(KNeighborsClassifier(K, n_jobs=-1).fit(work.X, work.y), folder / "model.joblib")
        for count in counts:
            print(*measure(folder, model, work.queries, count, options), sep="\n", flush=True)


if __name__ == "__main__":
    main()
