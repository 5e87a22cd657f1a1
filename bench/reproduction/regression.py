"""Consistency and the rate of uniform regression, for a function that is only Lipschitz."""

import numpy as np

from nearvote import WeightedNeighborsRegressor, theory
from reproduction.findings import Findings, draw_estimates, new_figure
from reproduction.simulation import Estimate, Floats, Simulation, log_slope, mean

TRIALS = {100: 200, 1000: 100, 10_000: 40, 100_000: 12, 1_000_000: 4}
DIMENSIONS = (3, 6)
FIXED_K = 5
NOISE = 0.5
QUERIES = 4000


def _truth(X: Floats) -> Floats:
    return np.linalg.norm(X - 0.5, axis=1)


def measure(simulation: Simulation, d: int, n: int) -> list[Estimate]:
    """The excess squared error with k growing at the theory's rate, and with k fixed."""

    def trial(rng: np.random.Generator) -> Floats:
        X, queries = rng.random((n, d)), rng.random((QUERIES, d))
        y = _truth(X) + NOISE * rng.standard_normal(n)
        ks = (theory.lipschitz_k(n, d), FIXED_K)
        models = (WeightedNeighborsRegressor(k, weights="uniform", n_jobs=1) for k in ks)
        predictions = np.array([model.fit(X, y).predict(queries) for model in models])
        return np.square(predictions - _truth(queries)).mean(axis=1)

    return [mean(each) for each in simulation.repeat(f"regression {d} {n}", trial, TRIALS[n]).T]


def run(simulation: Simulation) -> Findings:
    sizes = list(TRIALS)
    rows = [{"n": f"{n:,}"} for n in sizes]
    slopes, limits = {"n": "slope"}, {"n": "slope, theory"}
    figure, (ax,) = new_figure()
    for i, d in enumerate(DIMENSIONS):
        growing, fixed = zip(*(measure(simulation, d, n) for n in sizes), strict=True)
        for name, found, slope, marker in [
            (f"d = {d}, growing k", growing, -2 / (d + 2), "o"),
            (f"d = {d}, k = {FIXED_K}", fixed, 0, "x"),
        ]:
            for row, error in zip(rows, found, strict=True):
                row[name] = f"{error:.5f}"
            slopes[name], limits[name] = f"{log_slope(sizes, found):.3f}", f"{slope:.3f}"
            draw_estimates(ax, sizes, found, color=f"C{i}", fmt=marker, label=name)
        ax.loglog(sizes, [NOISE**2 * theory.lipschitz_rate(n, d) for n in sizes], color=f"C{i}")
    ax.axhline(NOISE**2 / FIXED_K, color="0.4", linestyle=":")
    ax.set(xlabel="n", ylabel="excess squared error")
    ax.legend(title="lines: noise variance / k")
    return Findings([*rows, slopes, limits], figure)
