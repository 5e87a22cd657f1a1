"""nearvote beside the fastest peer on each workload, in one run.

    python bench/compare.py [--varied] [--tables FOLDER] [--rounds N] [--chart FILE] [WORKLOAD ...]

Exits with 1 if one of nearvote's answers is wrong.
"""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

import workloads
from nearvote import WeightedNeighborsClassifier, build_info
from peers import front_runners
from report import show
from timing import race


def is_exact(model: WeightedNeighborsClassifier, work: workloads.Workload) -> bool:
    """Whether the neighbours of a few queries are as near as a plain scan finds them."""
    queries = work.queries[:: len(work.queries) // 16]
    table = cdist(queries, work.X)
    found = np.take_along_axis(table, model.kneighbors(queries, return_distance=False), axis=1)
    return np.allclose(found, np.sort(table)[:, : work.k], rtol=1e-14, atol=0)


def compare(work: workloads.Workload, rounds: int) -> dict[str, object]:
    fit = partial(WeightedNeighborsClassifier(work.k, weights="optimal").fit, work.X, work.y)
    model, peers = fit(), front_runners(work)
    calls = {("nearvote", "proba"): partial(model.predict_proba, work.queries)}
    for name, (refit, answer) in {"nearvote": (fit, model.predict), **peers}.items():
        calls |= {(name, "fit"): refit, (name, "predict"): partial(answer, work.queries)}
    times = pd.Series(race(calls, rounds)).unstack()
    ours, theirs = times.loc["nearvote"], times.drop("nearvote")
    fastest, per_query = theirs["predict"].min(), 1e6 / len(work.queries)
    return {
        "n": f"{len(work.X):,}",
        "Fastest peer": theirs["predict"].idxmin(),
        "Peer, µs": fastest * per_query,
        "nearvote, µs": ours["predict"] * per_query,
        "predict": fastest / ours["predict"],
        "predict_proba": fastest / ours["proba"],
        "fit + predict": (theirs["fit"] + theirs["predict"]).min() / ours.drop("proba").sum(),
        "exact": is_exact(model, work),
    }


def draw(table: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(7, 0.3 * len(table) + 1), layout="constrained")
    axes = figure.add_subplot()
    bars = axes.barh(table.index, table["predict"], color="#2a6f97")
    labels = zip(table["predict"], table["Fastest peer"], strict=True)
    axes.bar_label(bars, [f"{ratio:.1f}x {peer}" for ratio, peer in labels], padding=4, size=9)
    axes.axvline(1, color="white", linewidth=1)
    axes.set(xlabel="Speed of predict, with the fastest peer's as 1")
    axes.margins(x=0.3, y=0.02)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--varied", action="store_true", help="use the awkward shapes of data")
    parser.add_argument("--tables", type=Path, help="a folder with the real tables and texts")
    parser.add_argument("--rounds", type=int, default=3, help="how many times each is timed")
    parser.add_argument("--chart", type=Path, help="an image file to draw")
    arguments = parser.parse_args()
    suite = workloads.varied() if arguments.varied else workloads.standard(arguments.tables)
    if unknown := set(arguments.names) - set(suite):
        parser.error(f"{sorted(unknown)} are not among {list(suite)}")

    warnings.simplefilter("ignore")
    names = arguments.names or list(suite)
    table = pd.DataFrame([compare(suite[name](), arguments.rounds) for name in names], names)
    wrong = table.index[~table.pop("exact")].tolist()
    show(f"Time per query, and speed over the fastest peer's; {build_info()}", table)
    print(f"Geometric mean of predict: {np.exp(np.log(table['predict']).mean()):.1f}")
    print(f"Wrong answers: {wrong or 'none'}")
    if arguments.chart:
        draw(table, arguments.chart)
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
