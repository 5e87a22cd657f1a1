"""The error of the uniform rule at fixed k and large n, against its limit and the bounds."""

from collections.abc import Sequence

import numpy as np

from nearvote import WeightedNeighborsClassifier, theory
from reproduction.findings import Findings, draw_estimates, new_figure
from reproduction.simulation import Floats, Simulation, mean

MODEL = theory.GaussianModel(d=2)
KS = (1, 2, 3, 4, 5, 6, 15, 16)


def errors(
    simulation: Simulation, ks: Sequence[int], vote_ties: str, n: int, trials: int
) -> Floats:
    """As (trials, ks). The samples depend on neither k nor ``vote_ties``, so results are paired."""

    def trial(rng: np.random.Generator) -> Floats:
        X, y = MODEL.sample(n, rng)
        queries, _ = MODEL.sample(n // 2, rng)
        eta = MODEL.eta(queries)
        models = (
            WeightedNeighborsClassifier(k, weights="uniform", vote_ties=vote_ties, n_jobs=1)
            for k in ks
        )
        wrong = np.array([model.fit(X, y).predict(queries) != (eta > 0.5) for model in models])
        return MODEL.bayes_risk() + wrong @ np.abs(2 * eta - 1) / len(eta)

    return simulation.repeat(f"fixed k {n}", trial, trials)


def run(simulation: Simulation) -> Findings:
    trials = {ties: errors(simulation, KS, ties, 100_000, 20).T for ties in ("nearest", "first")}
    measured = {ties: [*map(mean, columns)] for ties, columns in trials.items()}
    by_k = dict(zip(KS, trials["nearest"], strict=True))
    bayes, nearest = MODEL.bayes_risk(), MODEL.limiting_risk(1)
    limits = [MODEL.limiting_risk(k) for k in KS]
    rows = [
        {
            "k": f"{k}",
            "limit": f"{limits[i]:.4f}",
            **{f'`"{ties}"`': f"{found[i]:.4f}" for ties, found in measured.items()},
            '`"nearest"`, less k - 1': "" if k % 2 else f"{mean(by_k[k] - by_k[k - 1]):+.5f}",
            "DGL bound": f"{theory.dgl_bound(bayes, k, nearest):.3f}",
        }
        for i, k in enumerate(KS)
    ]

    figure, (ax,) = new_figure()
    every_k = range(1, KS[-1] + 1)
    ax.plot(every_k, [MODEL.limiting_risk(k) for k in every_k], linewidth=1, label="limit")
    draw_estimates(ax, KS, measured["nearest"], color="C0", label='vote_ties="nearest"')
    draw_estimates(ax, KS[1::2], measured["first"][1::2], color="C1", label='vote_ties="first"')
    ceiling = theory.cover_hart_bound(bayes)
    ax.axhline(ceiling, color="0.4", linestyle="--", label=f"Cover-Hart bound, {ceiling:.4f}")
    ax.axhline(bayes, color="0.4", linestyle=":", label=f"Bayes error, {bayes:.4f}")
    ax.set(xlabel="k", ylabel="error rate", xticks=every_k)
    ax.legend(loc="center right")
    return Findings(rows, figure)
