"""The mean distance to the nearest of n uniform points in the cube, against its lower bound."""

import math

import numpy as np

from nearvote import NeighborIndex, theory
from reproduction.findings import Findings, draw_estimates, new_figure
from reproduction.simulation import Estimate, Simulation, mean

TRIALS = {100: 200, 1000: 50, 100_000: 8}
DIMENSIONS = (1, 10, 20)
NORMS = {"maximum norm": math.inf, "Euclidean": 2}
QUERIES = 500


def measure(simulation: Simulation, d: int, n: int, p: float) -> Estimate:
    def trial(rng: np.random.Generator) -> float:
        index = NeighborIndex(rng.random((n, d)), p=p, expected_k=1, n_jobs=1)
        return float(index.query(rng.random((QUERIES, d)))[0].mean())

    return mean(simulation.repeat(f"curse {d} {n}", trial, TRIALS[n]))


def run(simulation: Simulation) -> Findings:
    rows = {(d, n): {"d": f"{d}", "n": f"{n:,}"} for d in DIMENSIONS for n in TRIALS}
    figure, axes = new_figure(len(NORMS))
    for (norm, p), ax in zip(NORMS.items(), axes, strict=True):
        for i, n in enumerate(TRIALS):
            distances = [measure(simulation, d, n, p) for d in DIMENSIONS]
            for d, distance in zip(DIMENSIONS, distances, strict=True):
                bound = theory.nearest_distance_bound(d, n, p)
                digits = 3 - math.floor(math.log10(bound))
                rows[d, n][f"{norm}, bound"] = f"{bound:.{digits}f}"
                rows[d, n][f"{norm}, measured"] = f"{distance:.{digits}f}"
            every_d = range(1, DIMENSIONS[-1] + 1)
            ax.plot(every_d, [theory.nearest_distance_bound(d, n, p) for d in every_d], f"C{i}")
            draw_estimates(ax, DIMENSIONS, distances, color=f"C{i}", label=f"n = {n:,}")
        ax.set(title=norm, xlabel="d", ylabel="distance to the nearest", xticks=[1, 5, 10, 15, 20])
    axes[0].legend(title="lines: lower bound")
    return Findings(list(rows.values()), figure)
