"""Uniform, optimal and bagged weights on real tables, over random splits into halves."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import StandardScaler

from nearvote import WeightedNeighborsClassifier, theory
from reproduction.findings import Findings, draw_estimates, new_figure
from reproduction.simulation import Floats, Simulation, mean
from workloads import read_table

DEFAULT_NAMES = ("glass", "yeast", "segment")
SPLITS = 400
CANDIDATES = (*range(1, 11), 12, 14, 17, 20, 24, 29, 35, 42, 50)
RIVALS = ("optimal, matched", "bagged, matched", "optimal, tuned", "bagged, tuned")
# Half of them must leave room for a candidate and its matching support.
_FEWEST_ROWS = 6


class Table(NamedTuple):
    X: Floats
    y: NDArray[np.intp]


def find_table(folder: Path, name: str) -> Table:
    """Reads NAME.csv or NAME.csv.gz."""
    paths = [path for end in ("csv", "csv.gz") if (path := folder / f"{name}.{end}").is_file()]
    if not paths:
        raise ValueError(f"{folder} holds neither {name}.csv nor {name}.csv.gz.")
    try:
        table = Table(*read_table(paths[0]))
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{paths[0]} must hold numeric features and a full column named label: {error}"
        ) from error
    if len(table.X) < _FEWEST_ROWS or not (table.X.size and np.isfinite(table.X).all()):
        raise ValueError(f"{paths[0]} needs {_FEWEST_ROWS} rows or more, of finite features.")
    return table


def split_errors(table: Table, rng: np.random.Generator) -> list[float]:
    """The uniform k, then the test errors of the uniform rule and of RIVALS."""
    train, test = np.array_split(rng.permutation(len(table.y)), 2)
    X = StandardScaler().fit(table.X[train]).transform(table.X)

    def fitted(ks: int | list[int], weights: str) -> WeightedNeighborsClassifier:
        model = WeightedNeighborsClassifier(
            ks, weights=weights, vote_ties="nearest", scoring="error", n_jobs=1
        )
        return model.fit(X[train], table.y[train])

    ks = [k for k in CANDIDATES if 2 * k < len(train)]
    uniform = fitted(ks, "uniform")
    k, d = uniform.n_neighbors_, uniform.dimension_
    models = [
        uniform,
        fitted(theory.support_from_k(k, d), "optimal"),
        fitted(k, "bagged"),
        fitted([theory.support_from_k(each, d) for each in ks], "optimal"),
        fitted(ks, "bagged"),
    ]
    return [k, *(1 - model.score(X[test], table.y[test]) for model in models)]


def run(simulation: Simulation, tables: Mapping[str, Table]) -> Findings:
    rows = []
    figure, (ax,) = new_figure()
    for place, (name, table) in enumerate(tables.items()):
        results = simulation.repeat(f"table {name}", partial(split_errors, table), SPLITS)
        uniform, *rivals = 100 * results[:, 1:].T
        row = {
            "table": f"{name} ({len(table.X):,} by {table.X.shape[1]})",
            "median k": f"{np.median(results[:, 0]):g}",
            "uniform": f"{mean(uniform):.2f}",
        }
        for i, (rival, errors) in enumerate(zip(RIVALS, rivals, strict=True)):
            change = mean(errors - uniform)
            row[rival] = f"{change:+.2f}"
            style = {"color": f"C{i % 2}", "fmt": "os"[i // 2], "label": None if place else rival}
            draw_estimates(ax, [place + 0.12 * (i - 1.5)], [change], **style)
        rows.append(row)
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.set_xticks(range(len(tables)), list(tables))
    ax.set(ylabel="test error less uniform's, in points")
    ax.legend()
    return Findings(rows, figure)
