"""Measuring regret: the integral of |2 eta - 1| over where a rule and the Bayes rule differ."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from nearvote import WeightedNeighborsClassifier
from nearvote.weights import Scheme
from reproduction.problems import Problem
from reproduction.simulation import Floats, Trial


class Rule(NamedTuple):
    weights: str | Scheme
    k: int


def regret_trial(
    problem: Problem, rules: Sequence[Rule], n: int, queries: int, expected_regret: float
) -> Trial:
    """A trial that gives each rule's regret on one training sample, and at the same queries.

    The queries' offsets from the boundary follow a logistic law, one in each of its quantile
    strata, and are weighted back to the problem's own law. ``expected_regret`` sets that law's
    width, which bears on the noise but not on the mean.
    """
    # The regret is 4 B1 times the mean squared error of the score on the boundary.
    width = math.sqrt(expected_regret / (4 * problem.risk_constants().B1))

    def trial(rng: np.random.Generator) -> Floats:
        X, y = problem.sample(n, rng)
        quantiles = (np.arange(queries) + rng.random(queries)) / queries
        points, eta, density = problem.layers(width * logit(quantiles), rng)
        mass = density * width / (quantiles * (1 - quantiles)) / queries
        # Giving tied votes to one class would move the threshold by 1/(2k) at even k, which adds
        # to the bias or offsets it, and changes the regret by as much as the weights do.
        models = (
            WeightedNeighborsClassifier(k, weights=weights, vote_ties="nearest", n_jobs=1)
            for weights, k in rules
        )
        wrong = np.array([model.fit(X, y).predict(points) != (eta > 0.5) for model in models])
        return wrong @ (np.abs(2 * eta - 1) * mass)

    return trial
