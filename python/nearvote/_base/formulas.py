"""The weight of each rank under each scheme, in forms that keep full precision at any size.

n is the number of training rows, d their dimension, and ranks count from 1.
"""

import math

import numpy as np

from nearvote._base.types import Floats

#: A long tail is cut where at most this much weight is left.
TAIL = 1e-12


def rank_increments(ranks: Floats, exponent: float) -> Floats:
    """i^exponent - (i-1)^exponent, without the cancellation."""
    with np.errstate(divide="ignore"):
        return -(ranks**exponent) * np.expm1(exponent * np.log1p(-1 / ranks))


def optimal_at(ranks: Floats, support: int, d: float) -> Floats:
    """Samworth's weights: (d+2) / (2K) times 1 less the mean of (t/K)^(2/d) over [i-1, i].

    The logarithm of that mean is built from a series about the midpoint, whose terms fall by a
    factor of 9 or more from rank 2 on. Rank 1 has a closed form.
    """
    e = 2 / d
    middle = np.maximum(ranks, 2) - 0.5
    term, series = np.ones_like(middle), np.zeros_like(middle)
    unsettled = np.arange(len(middle))  # the higher the rank, the fewer terms it needs
    for j in range(2, 200, 2):
        term = term * ((e - j + 2) * (e - j + 1) / (j * (j + 1) * 4) / middle[unsettled] ** 2)
        series[unsettled] += term
        goes_on = np.abs(term) > 1e-17 * np.abs(series[unsettled])
        unsettled, term = unsettled[goes_on], term[goes_on]
        if not len(term):
            break
    near_end = 2 * middle > support
    log_place = np.where(near_end, np.log1p((middle - support) / support), np.log(middle / support))
    log_mean = e * log_place + np.log1p(series)
    log_mean[ranks == 1] = -e * math.log(support) - math.log1p(e)
    return -(d + 2) / (2 * support) * np.expm1(log_mean)


def matching_fraction(k: float, d: float) -> float:
    """The resample fraction whose bagged rule matches the uniform rule on k ranks; uncapped."""
    share = d / (d + 4)
    return math.exp(share * (math.log(2) + 2 * math.lgamma(2 + 2 / d))) / k


def _length_with_replacement(n: int, size: int) -> int:
    return min(n, math.ceil(-n * math.expm1(math.log(TAIL) / size)))


def bagged_with_replacement(n: int, size: int) -> Floats:
    """The weight beyond rank i is (1 - i/n)^size."""
    before = np.arange(_length_with_replacement(n, size), dtype=float)
    with np.errstate(divide="ignore"):
        return -np.exp(size * np.log1p(-before / n)) * np.expm1(size * np.log1p(-1 / (n - before)))


def bagged_without_replacement(n: int, size: int) -> Floats:
    """C(n-i, size-1) / C(n, size), by a recurrence: log-gamma loses ten digits at large n."""
    rows_left = n - np.arange(min(n - size + 1, _length_with_replacement(n, size)), dtype=float)
    tail_after = np.cumprod((rows_left - size) / rows_left)
    weights = np.r_[1, tail_after[:-1]] * size / rows_left
    return weights[: np.count_nonzero(tail_after > TAIL) + 1]


def geometric(n: int, fraction: float) -> Floats:
    """In proportion to (1 - fraction)^i, over all n ranks."""
    if fraction == 1:
        return np.ones(1)
    decay = math.log1p(-fraction)
    length = math.ceil(math.log(TAIL + (1 - TAIL) * math.exp(n * decay)) / decay)
    ranks = np.arange(min(n, length) if length > 0 else n)
    return -fraction * np.exp(ranks * decay) / math.expm1(n * decay)


def higher_order(support: int, d: float, order: int) -> Floats:
    """The signed weights of least variance that cancel the first order - 1 terms of the bias.

    They are a combination of the increments of (i/K)^(1 + 2l/d), l = 0..order, which sums to 1,
    falls to zero at the end of the support, and is orthogonal to the order statistics' moments.
    """
    ranks = np.arange(1.0, support + 1)
    exponents = 1 + 2 * np.arange(order + 1) / d
    basis = np.array([rank_increments(ranks, e) / float(support) ** e for e in exponents])
    conditions = [np.ones(order + 1), exponents]
    for e in exponents[1:order] - 1:
        moment = np.cumprod(np.r_[1, 1 + e / ranks[:-1]])
        conditions.append(basis @ (moment / moment[-1]))
    if np.linalg.cond(conditions) > 1e12:
        raise ValueError(
            f"Weights of order {order} cannot be computed accurately in {d:g} dimensions."
        )
    return np.linalg.solve(conditions, np.eye(order + 1)[0]) @ basis
