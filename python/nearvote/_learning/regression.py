"""A small dense regression whose inputs come in pairs, and which pairs are worth keeping."""

import numpy as np
from threadpoolctl import threadpool_limits

from nearvote._base.types import Floats, Indices

#: The penalty on the squares of standardised coefficients.
_PENALTY, _NEWTON_STEPS = 50.0, 5
_SMALL = 1e-6


class PairedRegression:
    """For each output a ridge or logistic regression, with two inputs from each term.

    A term's features are one line that all outputs read, and then one line for each output.
    """

    def __init__(
        self, features: list[Floats], targets: Floats, masses: Floats, is_logistic: bool
    ) -> None:
        coefficients, covariances = [], []
        with threadpool_limits(1, "blas"):  # BLAS would round differently on more threads
            for output, own_targets in enumerate(targets):
                inputs = np.vstack([term[[0, 1 + output]] for term in features])
                inputs -= inputs.mean(axis=1, keepdims=True)
                spreads = inputs.std(axis=1).clip(_SMALL)
                inputs /= spreads[:, None]
                found, covariance = _solve(inputs, own_targets, masses, is_logistic)
                coefficients.append(found / spreads)
                covariances.append(covariance / np.outer(spreads, spreads))
        self._coefficients, self._covariances = np.array(coefficients), np.array(covariances)

    def effect(self, term: int, features: Floats) -> Floats:
        """What a term's features add to each output."""
        of_shared, of_own = self._coefficients[:, 2 * term : 2 * term + 2].T[:, :, None]
        return np.asarray(of_shared * features[0] + of_own * features[1:])

    def best_terms(self, most: int, least_evidence: Floats) -> Indices:
        """Drops the weakest term again and again, and lets the others take over what they can.

        A term's evidence is its Wald statistic, as a multiple of what chance would give. Each term
        has its own least evidence.
        """
        coefficients, covariances = self._coefficients[:, :, None], self._covariances
        kept = np.arange(coefficients.shape[1]).reshape(-1, 2)
        while len(kept):
            inverses = np.linalg.inv(covariances[:, kept[:, :, None], kept[:, None]])
            own = coefficients[:, kept]
            evidence = (own * (inverses @ own)).mean(axis=(0, 2, 3)) / least_evidence[
                kept[:, 0] // 2
            ]
            worst = evidence.argmin()
            if evidence[worst] >= 1 and len(kept) <= most:
                break
            shares = covariances[:, :, kept[worst]] @ inverses[:, worst]
            coefficients = coefficients - shares @ own[:, worst]
            covariances = covariances - shares @ covariances[:, kept[worst]]
            kept = np.delete(kept, worst, axis=0)
        return kept[:, 0] // 2


def _solve(
    inputs: Floats, targets: Floats, masses: Floats, is_logistic: bool
) -> tuple[Floats, Floats]:
    """The coefficients of standardised inputs, by Newton's method, and their covariance."""
    penalties = np.append(np.full(len(inputs), _PENALTY), _SMALL)
    inputs = np.vstack([inputs, np.ones(len(targets))])
    coefficients = np.zeros(len(inputs))
    for _ in range(_NEWTON_STEPS if is_logistic else 1):
        fitted, curvatures = coefficients @ inputs, masses
        if is_logistic:
            fitted = (1 + np.tanh(fitted / 2)) / 2
            curvatures = masses * fitted * (1 - fitted)
        rooted = inputs * np.sqrt(curvatures)
        covariance = np.linalg.inv(rooted @ rooted.T + np.diag(penalties))
        slopes = inputs @ (masses * (targets - fitted)) - penalties * coefficients
        coefficients += covariance @ slopes
    if not is_logistic:
        errors = targets - coefficients @ inputs
        covariance *= max(np.average(errors**2, weights=masses), _SMALL)
    return coefficients[:-1], np.asarray(covariance[:-1, :-1], float)
