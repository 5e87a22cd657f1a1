"""Samworth's (2012) expansion of the regret of a weighted rule, and the weights it holds for."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nearvote._base.formulas import rank_increments
from nearvote._base.types import Floats
from nearvote.theory._checks import (
    require_between,
    require_dimension,
    require_fraction,
    require_inside,
    require_size,
)


def excess_risk(weights: ArrayLike, B1: float, B2: float, n: float, d: float) -> float:
    """The leading terms of the regret: B1 sum(w_i^2) + B2 t^2, for variance and squared bias.

    ``weights`` are those of ranks 1, 2, ... and sum to 1, as a fitted ``rank_weights_`` does.
    t is the weighted mean over the ranks of n^(-2/d) (i^(1 + 2/d) - (i-1)^(1 + 2/d)).

    >>> round(excess_risk([0.01] * 100, B1=0.25, B2=0.5, n=1000, d=2), 6)
    0.0075
    """
    n, d = require_size(n), require_dimension(d)
    values = _as_weights(weights, n)
    return _combine(B1, B2, float(values @ values), _bias_factor(values, n, d))


def bagged_excess_risk(fraction: float, B1: float, B2: float, n: float, d: float) -> float:
    """What :func:`excess_risk` tends to for bagged and geometric weights as ``fraction`` falls."""
    fraction, n, d = require_fraction(fraction), require_size(n), require_dimension(d)
    return _combine(B1, B2, fraction / 2, math.gamma(2 + 2 / d) * (n * fraction) ** (-2 / d))


@dataclass(frozen=True)
class Admissibility:
    """The five quantities that must be small for the expansion to hold, and their limits.

    The *tail* is the ranks beyond n^(1 - beta).
    """

    #: sum(w_i^2) and t^2. Each must be at most ``power_limit``, which is n^-beta.
    variance: float
    squared_bias: float
    power_limit: float
    #: The tail's weight over t, the tail's share of ``variance``, and sum(w_i^3) / variance^1.5.
    #: Each must be at most ``log_limit``, which is 1 / log(n).
    tail_bias: float
    tail_variance: float
    skewness: float
    log_limit: float

    @property
    def failed(self) -> tuple[str, ...]:
        """The names of the quantities that exceed their limits."""
        limits = {
            **dict.fromkeys(["variance", "squared_bias"], self.power_limit),
            **dict.fromkeys(["tail_bias", "tail_variance", "skewness"], self.log_limit),
        }
        return tuple(name for name, limit in limits.items() if getattr(self, name) > limit)

    @property
    def admissible(self) -> bool:
        return not self.failed


def admissibility(weights: ArrayLike, n: float, d: float, beta: float = 0.1) -> Admissibility:
    """Whether non-negative weights are among those for which :func:`excess_risk` is proven.

    The theorem holds for any fixed ``beta`` between 0 and 1/2.

    >>> admissibility([1.0], n=10_000, d=2).failed
    ('variance', 'skewness')
    """
    n, d = require_between("n", n, 2), require_dimension(d)
    beta = require_inside("beta", beta, 0, 0.5)
    values = _as_weights(weights, n)
    if (values < 0).any():
        raise ValueError("Admissibility is defined only for weights that are not negative.")
    variance, bias = float(values @ values), _bias_factor(values, n, d)
    tail = values[math.ceil(n ** (1 - beta)) :]
    return Admissibility(
        variance=variance,
        squared_bias=bias**2,
        power_limit=n**-beta,
        tail_bias=float(tail.sum()) / bias,
        tail_variance=float(tail @ tail) / variance,
        skewness=float(np.sum(values**3)) / variance**1.5,
        log_limit=1 / math.log(n),
    )


def _combine(B1: float, B2: float, variance: float, bias: float) -> float:
    return require_between("B1", B1, 0) * variance + require_between("B2", B2, 0) * bias**2


def _bias_factor(weights: Floats, n: float, d: float) -> float:
    increments = rank_increments(np.arange(1.0, len(weights) + 1), 1 + 2 / d)
    return float(increments @ weights) * n ** (-2 / d)


def _as_weights(weights: ArrayLike, n: float) -> Floats:
    values = np.asarray(weights)
    if values.ndim != 1 or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise ValueError(
            "weights must be a 1-D array of finite numbers. A scheme gives one through its "
            "rank_weights(k, n, d)."
        )
    if len(values) > n:
        raise ValueError(f"There are {len(values)} weights, but only n = {n:g} rows.")
    if abs(values.sum() - 1) > 1e-6:
        raise ValueError(f"weights must sum to 1, not {values.sum():.9g}.")
    return values.astype(float)
