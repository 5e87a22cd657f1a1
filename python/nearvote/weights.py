"""Weight schemes: how much the nearest, second nearest, ... neighbour counts.

A scheme is an immutable value with a method ``rank_weights(k, n, d)``, where k is the estimator's
``n_neighbors``, n the number of training rows and d their dimension. To add one, subclass
:class:`Scheme`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nearvote._base import formulas
from nearvote._base.types import Floats
from nearvote._base.validation import require_count

__all__ = ["Bagged", "Geometric", "HigherOrder", "Optimal", "RankWeights", "Scheme", "Uniform"]


class Scheme(ABC):
    """The base of all schemes."""

    #: Each weight is multiplied by distance^-power, and the result scaled to sum to 1.
    distance_power: float = 0

    @abstractmethod
    def rank_weights(self, k: int, n: int, d: float) -> Floats:
        """The weights of ranks 1, 2, ...; they sum to 1, less a tail of at most 1e-12."""

    def implied_k(self, n: int, d: float) -> int | None:
        """The k that the scheme's own parameters fix, if they do."""
        return None


@dataclass(frozen=True)
class Uniform(Scheme):
    """Equal weights on the k nearest. ``distance_power=1`` is scikit-learn's ``"distance"``."""

    distance_power: float = 0

    def __post_init__(self) -> None:
        _check_power(self.distance_power)

    def rank_weights(self, k: int, n: int, d: float) -> Floats:
        _check_sizes(k, n, d)
        return np.full(k, 1 / k)


@dataclass(frozen=True)
class Optimal(Scheme):
    """Samworth's (2012) asymptotically optimal non-negative weights, on k ranks.

    ``dim`` replaces d, for data that lie on a surface of lower dimension.
    """

    dim: float | None = None
    distance_power: float = 0

    def __post_init__(self) -> None:
        _check_dimension(self.dim)
        _check_power(self.distance_power)

    def rank_weights(self, k: int, n: int, d: float) -> Floats:
        _check_sizes(k, n, d)
        return formulas.optimal_at(np.arange(1.0, k + 1), k, self.dim or d)


@dataclass(frozen=True)
class Bagged(Scheme):
    """The 1-nearest-neighbour rule averaged over all resamples, computed without resampling.

    Unless ``resample_size`` is given, it is the size that matches the uniform rule on k ranks.
    """

    resample_size: int | None = None
    replace: bool = True

    def __post_init__(self) -> None:
        if self.resample_size is not None:
            require_count("resample_size", self.resample_size)
        if not isinstance(self.replace, bool | np.bool_):
            raise ValueError(f"replace must be True or False, not {self.replace!r}.")

    def rank_weights(self, k: int, n: int, d: float) -> Floats:
        _check_sizes(k, n, d)
        size = self.resample_size or min(max(round(formulas.matching_fraction(k, d) * n), 1), n)
        if self.replace:
            return formulas.bagged_with_replacement(n, size)
        if size > n:
            raise ValueError(f"resample_size = {size} cannot be drawn from n = {n} rows.")
        return formulas.bagged_without_replacement(n, size)

    def implied_k(self, n: int, d: float) -> int | None:
        return None if self.resample_size is None else _matching_k(self.resample_size / n, n, d)


@dataclass(frozen=True)
class Geometric(Scheme):
    """Weights that fall by the factor 1 - ``fraction`` per rank: bagging's limit at large n.

    Unless ``fraction`` is given, it is the one that matches the uniform rule on k ranks.
    """

    fraction: float | None = None

    def __post_init__(self) -> None:
        if self.fraction is not None and not (_is_number(self.fraction) and 0 < self.fraction <= 1):
            raise ValueError(f"fraction must be above 0 and at most 1, not {self.fraction!r}.")

    def rank_weights(self, k: int, n: int, d: float) -> Floats:
        _check_sizes(k, n, d)
        return formulas.geometric(n, self.fraction or min(formulas.matching_fraction(k, d), 1))

    def implied_k(self, n: int, d: float) -> int | None:
        return None if self.fraction is None else _matching_k(self.fraction, n, d)


@dataclass(frozen=True)
class HigherOrder(Scheme):
    """Signed weights on k ranks that cancel more of the bias, at a price in variance.

    They pay off for small d and large n only. k must exceed ``order``; order 1 is ``Optimal``.
    """

    order: int = 2
    dim: float | None = None

    def __post_init__(self) -> None:
        require_count("order", self.order)
        _check_dimension(self.dim)

    def rank_weights(self, k: int, n: int, d: float) -> Floats:
        _check_sizes(k, n, d)
        if k <= self.order:
            raise ValueError(f"Weights of order {self.order} need k > {self.order}, not k = {k}.")
        return formulas.higher_order(k, self.dim or d, self.order)


@dataclass(frozen=True)
class RankWeights(Scheme):
    """Your own weights, nearest first. Passing a 1-D array as ``weights`` makes one of these."""

    values: tuple[float, ...]

    def __post_init__(self) -> None:
        values = np.asarray(self.values)
        if values.ndim != 1 or values.dtype.kind not in "biuf":
            raise ValueError("Rank weights must be a 1-D array of real numbers.")
        if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
            raise ValueError("Rank weights must be finite and not negative, and not all zero.")
        object.__setattr__(self, "values", tuple(values.astype(float).tolist()))

    def rank_weights(self, k: int, n: int, d: float) -> Floats:
        _check_sizes(k, n, d)
        if k != len(self.values):
            raise ValueError(f"There are {len(self.values)} rank weights, but n_neighbors = {k}.")
        scaled = np.divide(self.values, max(self.values))
        return scaled / scaled.sum()

    def implied_k(self, n: int, d: float) -> int | None:
        return len(self.values)


def _matching_k(fraction: float, n: int, d: float) -> int:
    return max(1, round(min(formulas.matching_fraction(1, d) / fraction, n)))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _check_power(power: float) -> None:
    if not (_is_number(power) and power >= 0):
        raise ValueError(f"distance_power must be a number, 0 or more, not {power!r}.")


def _check_dimension(dim: float | None) -> None:
    if dim is not None and not (_is_number(dim) and dim >= 0.1):
        raise ValueError(f"The dimension must be a number, 0.1 or more, not {dim!r}.")


def _check_sizes(k: int, n: int, d: float) -> None:
    _check_dimension(d)
    if require_count("k", k) > require_count("n", n):
        raise ValueError(f"k = {k} neighbours were asked of n = {n} rows.")
