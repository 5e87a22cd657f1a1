"""The regret of optimal and bagged weights relative to uniform ones."""

from typing import NamedTuple

import numpy as np

from nearvote import plot, theory
from reproduction.findings import Findings, draw_estimates, new_figure
from reproduction.problems import Ball
from reproduction.regret import Rule, regret_trial
from reproduction.simulation import Estimate, Simulation, mean, paired_ratio

SCHEMES = ("optimal", "bagged")


class Setting(NamedTuple):
    d: int
    n: int
    queries: int
    trials: int


# A boundary of more dimensions has more independent parts, so it takes more queries and fewer
# training samples.
SETTINGS = (
    Setting(d=1, n=10_000, queries=32, trials=8000),
    Setting(d=2, n=10_000, queries=200, trials=2000),
    Setting(d=4, n=100_000, queries=3000, trials=150),
    Setting(d=6, n=100_000, queries=6000, trials=40),
    Setting(d=6, n=1_000_000, queries=5000, trials=30),
)


class Ratios(NamedTuple):
    k: int
    uniform_over_expansion: Estimate
    over_uniform: dict[str, Estimate]


def measure(simulation: Simulation, setting: Setting) -> Ratios:
    """Uniform weights at the theory's best k, and the other schemes matched to that k."""
    d, n, queries, trials = setting
    problem = Ball(d)
    constants = problem.risk_constants()
    k = round(theory.optimal_k(*constants, n, d))
    expected = theory.excess_risk(np.full(k, 1 / k), *constants, n, d)
    rules = [Rule("uniform", k), Rule("optimal", theory.support_from_k(k, d)), Rule("bagged", k)]
    trial = regret_trial(problem, rules, n, queries, expected)
    uniform, *others = simulation.repeat(f"ratios {d} {n}", trial, trials).T
    ratios = {name: paired_ratio(each, uniform) for name, each in zip(SCHEMES, others, strict=True)}
    return Ratios(k, mean(uniform).over(expected), ratios)


def run(simulation: Simulation) -> Findings:
    results = {setting: measure(simulation, setting) for setting in SETTINGS}
    rows = []
    for (d, n, _, _), found in results.items():
        row = {"d": f"{d}", "n": f"{n:,}", "k": f"{found.k:,}"}
        for scheme in SCHEMES:
            row[scheme] = f"{found.over_uniform[scheme]:.3f}"
            row[f"{scheme}, theory"] = f"{theory.regret_ratio(scheme, d):.3f}"
        rows.append(row | {"uniform / expansion": f"{found.uniform_over_expansion:.2f}"})

    figure, (ax,) = new_figure()
    plot.regret_ratios(np.geomspace(1, 20, 100), ax=ax)
    largest = {each.d: results[each] for each in sorted(results, key=lambda setting: setting.n)}
    for i, scheme in enumerate(SCHEMES):
        ratios = [found.over_uniform[scheme] for found in largest.values()]
        draw_estimates(ax, list(largest), ratios, color=f"C{i}", label=f"{scheme}, measured")
    ax.legend()
    return Findings(rows, figure)
