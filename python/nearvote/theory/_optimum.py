"""The parameters that minimise the expansion, the conversions between them, and what they gain."""

import math

from nearvote._base.formulas import matching_fraction
from nearvote._base.validation import require_choice
from nearvote.theory._checks import (
    require_between,
    require_dimension,
    require_fraction,
    require_inside,
    require_size,
)


def optimal_k(B1: float, B2: float, n: float, d: float) -> float:
    """The best k for uniform weights, from 1 to n. It is not rounded."""
    return min(max(_unbounded_k(B1, B2, n, d), 1.0), float(n))


def optimal_support(B1: float, B2: float, n: float, d: float) -> int:
    """k*, the best ``n_neighbors`` for optimal weights, from 1 to n."""
    return max(math.floor(min(_unbounded_k(B1, B2, n, d) * _support_per_k(d), n)), 1)


def optimal_fraction(B1: float, B2: float, n: float, d: float) -> float:
    """q, the best resample size over n for bagged weights, from 1/n to 1."""
    return min(max(matching_fraction(_unbounded_k(B1, B2, n, d), d), 1 / n), 1.0)


def support_from_k(k: float, d: float) -> int:
    """The k* that matches the uniform rule on k ranks: if k is the best, so is k*.

    >>> support_from_k(31, d=10)
    56
    """
    return math.floor(require_between("k", k, 1) * _support_per_k(d))


def fraction_from_k(k: float, d: float) -> float:
    """The q that matches the uniform rule on k ranks, capped at 1."""
    return min(matching_fraction(require_between("k", k, 1), require_dimension(d)), 1.0)


def k_from_support(support: float, d: float) -> float:
    """The uniform k that matches optimal weights on ``support`` ranks. It is not rounded."""
    return max(require_between("support", support, 1) / _support_per_k(d), 1.0)


def k_from_fraction(fraction: float, d: float) -> float:
    """The uniform k that matches a bagged rule. It is not rounded."""
    return matching_fraction(1, require_dimension(d)) / require_fraction(fraction)


def regret_ratio(scheme: str, d: float) -> float:
    """The limit of the regret of ``"optimal"`` or ``"bagged"`` weights over that of uniform ones.

    It is the same for every distribution, and for any k to which the scheme is matched.

    >>> round(regret_ratio("optimal", 2), 3), round(regret_ratio("bagged", 1), 3)
    (0.924, 1.176)
    """
    require_choice("scheme", scheme, ["optimal", "bagged"])
    d = require_dimension(d)
    # Matching scales both terms of the expansion alike, so the ratio is that of sum(w_i^2).
    if scheme == "bagged":
        return matching_fraction(1, d) / 2
    return 2 * (d + 2) / (d + 4) / _support_per_k(d)


def _support_per_k(d: float) -> float:
    d = require_dimension(d)
    return (2 * (d + 4) / (d + 2)) ** (d / (d + 4))


def _unbounded_k(B1: float, B2: float, n: float, d: float) -> float:
    B1, n, d = require_inside("B1", B1, 0), require_size(n), require_dimension(d)
    if require_between("B2", B2, 0) == 0:
        raise ValueError(
            "B2 = 0: the leading term of the bias vanishes, so the expansion falls for ever as k "
            "grows and has no optimum. Two Gaussian classes with equal priors are such a case."
        )
    share = d / (d + 4)
    return (d * B1 / (4 * B2)) ** share * n ** (1 - share)
