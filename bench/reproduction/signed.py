"""The faster rate of signed weights of order 2, in one dimension."""

import numpy as np

from nearvote._base.formulas import rank_increments
from nearvote.weights import HigherOrder, Optimal, Scheme
from reproduction.findings import Findings, draw_estimates, new_figure
from reproduction.problems import Circle
from reproduction.regret import Rule, regret_trial
from reproduction.simulation import Estimate, Simulation, log_slope, mean, paired_ratio

TRIALS = {300: 3000, 1000: 3000, 3000: 3000, 10_000: 3000, 30_000: 1500, 100_000: 1000}
#: By the order of the first term of the bias that the scheme leaves.
SCHEMES: dict[int, Scheme] = {1: Optimal(dim=1), 2: HigherOrder(2, dim=1)}
QUERIES = 24
RATIO = "signed / optimal"
PROBLEM = Circle()
# Large enough for the weights to have their limiting shape.
_REFERENCE_SUPPORT = 10_000


def best_support(order: int, n: int) -> tuple[int, float]:
    """The support that minimises the leading terms of the regret, and their sum there."""
    B1, B2 = PROBLEM.risk_constants(order)
    size = _REFERENCE_SUPPORT
    weights = SCHEMES[order].rank_weights(size, size, 1)
    moment = weights @ rank_increments(np.arange(1.0, size + 1), 1 + 2 * order) / n ** (2 * order)
    # As the support is scaled by s, the first term goes as 1/s and the second as s^(4 order).
    variance, squared_bias = B1 * (weights @ weights), B2 * moment**2
    scale = (variance / (4 * order * squared_bias)) ** (1 / (4 * order + 1))
    return round(scale * size), float(variance / scale + squared_bias * scale ** (4 * order))


def run(simulation: Simulation) -> Findings:
    sizes = list(TRIALS)
    rows = []
    measured: dict[str, list[Estimate]] = {"optimal": [], "signed": [], RATIO: []}
    predicted: dict[str, list[float]] = {name: [] for name in measured}
    for n in sizes:
        supports, expected = zip(*(best_support(order, n) for order in SCHEMES), strict=True)
        rules = [Rule(*rule) for rule in zip(SCHEMES.values(), supports, strict=True)]
        trial = regret_trial(PROBLEM, rules, n, QUERIES, expected[0])
        optimal, signed = simulation.repeat(f"signed {n}", trial, TRIALS[n]).T
        row = {"n": f"{n:,}", "supports": " and ".join(f"{each:,}" for each in supports)}
        for name, found, value, unit, spec in [
            ("optimal", mean(optimal), expected[0], 1e-6, ".1f"),
            ("signed", mean(signed), expected[1], 1e-6, ".1f"),
            (RATIO, paired_ratio(signed, optimal), expected[1] / expected[0], 1, ".3f"),
        ]:
            measured[name].append(found)
            predicted[name].append(value)
            row[name] = f"{found.over(unit):{spec}} ({value / unit:{spec}})"
        rows.append(row)

    rates = [-4 * order / (4 * order + 1) for order in SCHEMES]
    limits = dict(zip(measured, [*rates, rates[1] - rates[0]], strict=True))
    for label, start in [("slope", 0), (f"slope from {sizes[-3]:,}", -3)]:
        slopes = {name: log_slope(sizes[start:], each[start:]) for name, each in measured.items()}
        rows.append(
            {"n": label} | {name: f"{slopes[name]:.3f} ({limits[name]:.3f})" for name in slopes}
        )

    figure, (left, right) = new_figure(2)
    for i, (name, ax) in enumerate(zip(measured, [left, left, right], strict=True)):
        ax.semilogx(sizes, predicted[name], color=f"C{i}", linewidth=1)
        draw_estimates(ax, sizes, measured[name], color=f"C{i}", label=name)
    left.set(xlabel="n", ylabel="regret", yscale="log")
    left.legend(title="lines: leading terms")
    right.set(xlabel="n", ylabel=RATIO)
    return Findings(rows, figure)
