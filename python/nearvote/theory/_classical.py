"""Limits and bounds of Cover and Hart (1967), and of Devroye, Györfi and Lugosi (1996).

They describe n tending to infinity, and do not bound the error at any one n.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from nearvote._base.types import Floats
from nearvote._base.validation import require_count
from nearvote.theory._checks import require_between, require_dimension, require_size


def bayes_risk(eta: ArrayLike, mass: ArrayLike | None = None) -> float:
    """The least error of any rule for two classes: the mean of min(eta, 1 - eta).

    ``eta`` holds a class's probability at points drawn from the features' distribution, or at the
    nodes of a quadrature rule whose weights are ``mass``.
    """
    values = _as_probabilities(eta)
    return _mean(np.minimum(values, 1 - values), mass)


def limiting_risk(eta: ArrayLike, k: int, mass: ArrayLike | None = None) -> float:
    """The error of the uniform rule at fixed k as n grows, with arguments as :func:`bayes_risk`.

    For even k it is that of k - 1, which holds under ``vote_ties="nearest"``.

    >>> round(limiting_risk(0.1, k=3), 4)
    0.1224
    """
    values = _as_probabilities(eta)
    majority = (require_count("k", k) + 1) // 2
    minority = np.minimum(values, 1 - values)
    upset = betainc(majority, majority, minority)
    return _mean(minority + (1 - 2 * minority) * upset, mass)


def cover_hart_bound(bayes_risk: float, n_classes: int = 2) -> float:
    """The most that the limiting error of the 1-nearest-neighbour rule can be."""
    chance = _chance_error(n_classes)
    risk = require_between("bayes_risk", bayes_risk, 0, chance)
    return risk * (2 - risk / chance)


def bayes_risk_bracket(nearest_risk: float, n_classes: int = 2) -> tuple[float, float]:
    """The least and greatest Bayes error that a limiting 1-nearest-neighbour error allows.

    An error worse than that of guessing, which an estimate can be, is taken as equal to it.
    """
    chance = _chance_error(n_classes)
    risk = min(require_between("nearest_risk", nearest_risk, 0, 1), chance)
    return risk / (1 + math.sqrt(1 - risk / chance)), risk


def dgl_bound(bayes_risk: float, k: int, nearest_risk: float | None = None) -> float:
    """An upper bound on :func:`limiting_risk`: the Bayes error plus 1 / sqrt(e k).

    Given the limiting error R1 at k = 1, it adds sqrt(2 R1 / k) instead if that is less. An even k
    counts as k - 1.
    """
    risk = require_between("bayes_risk", bayes_risk, 0, 0.5)
    odd_k = (require_count("k", k) - 1) | 1
    scale = 1 / math.e
    if nearest_risk is not None:
        scale = min(scale, 2 * require_between("nearest_risk", nearest_risk, risk, 1))
    return risk + math.sqrt(scale / odd_k)


def lipschitz_k(n: float, d: float) -> int:
    """n^(2/(d+2)), rounded: the order of the best k if the regression function is Lipschitz."""
    return round(1 / lipschitz_rate(n, d))


def lipschitz_rate(n: float, d: float) -> float:
    """n^(-2/(d+2)): the order of the excess squared error at :func:`lipschitz_k`, for d >= 3."""
    return require_size(n) ** (-2 / (require_dimension(d) + 2))


def _chance_error(n_classes: int) -> float:
    if require_count("n_classes", n_classes) < 2:
        raise ValueError("n_classes must be 2 or more, not 1.")
    return 1 - 1 / n_classes


def _as_probabilities(eta: ArrayLike) -> Floats:
    values = np.atleast_1d(np.asarray(eta, float))
    if values.ndim != 1 or values.size == 0 or not ((values >= 0) & (values <= 1)).all():
        raise ValueError("eta must be a probability, or a 1-D array of them, each from 0 to 1.")
    return values


def _mean(values: Floats, mass: ArrayLike | None) -> float:
    if mass is None:
        return float(values.mean())
    masses = np.atleast_1d(np.asarray(mass, float))
    if masses.shape != values.shape:
        raise ValueError(f"mass has shape {masses.shape}, but eta has shape {values.shape}.")
    if not (np.isfinite(masses).all() and (masses >= 0).all() and masses.any()):
        raise ValueError("mass must be finite and not negative, and not all zero.")
    return float(np.average(values, weights=masses))
