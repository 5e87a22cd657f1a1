"""Measured regret against the expansion as n grows, in the Gaussian model."""

from nearvote import theory
from nearvote.weights import Optimal, Uniform
from reproduction.findings import Findings, draw_estimates, new_figure
from reproduction.problems import Gaussian
from reproduction.regret import Rule, regret_trial
from reproduction.simulation import Estimate, Simulation, log_slope, mean

#: The number of training samples at each n. Large ones cost more, and get fewer.
TRIALS = {300: 4000, 1000: 4000, 3000: 3000, 10_000: 3000, 30_000: 1500, 100_000: 1000}
QUERIES = {1: 16, 2: 48}
SCHEMES = {"uniform": Uniform(), "optimal": Optimal()}


def measure(simulation: Simulation, d: int, n: int) -> dict[str, tuple[Estimate, float]]:
    """Each scheme's regret at its best k, and the expansion's value for the same weights."""
    problem = Gaussian(theory.GaussianModel(d))
    constants = problem.risk_constants()
    ks = {
        "uniform": round(theory.optimal_k(*constants, n, d)),
        "optimal": theory.optimal_support(*constants, n, d),
    }
    expected = {
        name: theory.excess_risk(scheme.rank_weights(ks[name], n, d), *constants, n, d)
        for name, scheme in SCHEMES.items()
    }
    rules = [Rule(scheme, ks[name]) for name, scheme in SCHEMES.items()]
    trial = regret_trial(problem, rules, n, QUERIES[d], expected["uniform"])
    regrets = simulation.repeat(f"expansion {d} {n}", trial, TRIALS[n])
    return {name: (mean(regrets[:, i]), expected[name]) for i, name in enumerate(SCHEMES)}


def run(simulation: Simulation) -> Findings:
    sizes = list(TRIALS)
    rows = [{"n": f"{n:,}"} for n in sizes]
    slopes, late_slopes = {"n": "slope"}, {"n": f"slope from {sizes[-3]:,}"}
    limits = {"n": "slope, theory"}
    figure, axes = new_figure(len(QUERIES))
    for d, ax in zip(QUERIES, axes, strict=True):
        results = [measure(simulation, d, n) for n in sizes]
        for i, name in enumerate(SCHEMES):
            regrets, expected = zip(*(found[name] for found in results), strict=True)
            column = f"{name}, d = {d}"
            for row, regret, value in zip(rows, regrets, expected, strict=True):
                row[column] = f"{regret.over(value):.2f}"
            slopes[column] = f"{log_slope(sizes, regrets):.3f}"
            late_slopes[column] = f"{log_slope(sizes[-3:], regrets[-3:]):.3f}"
            limits[column] = f"{-4 / (d + 4):.3f}"
            ax.loglog(sizes, expected, color=f"C{i}", linewidth=1, label=f"{name}, expansion")
            draw_estimates(ax, sizes, regrets, color=f"C{i}", label=f"{name}, measured")
        ax.set(title=f"d = {d}", xlabel="n", ylabel="regret")
    axes[0].legend()
    return Findings([*rows, slopes, late_slopes, limits], figure)
