"""Checks of the real numbers that the formulas take."""

import math
from numbers import Real
from typing import Any


def require_between(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """A finite number from ``low`` to ``high``, both included."""
    if not (_is_finite(value) and low <= value <= high):
        limits = f"{low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a number, {limits}, not {value!r}.")
    return float(value)


def require_inside(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """A number between ``low`` and ``high``, neither included."""
    if not (_is_finite(value) and low < value < high):
        limits = f"above {low:g}" + ("" if high == math.inf else f" and below {high:g}")
        raise ValueError(f"{name} must be a number {limits}, not {value!r}.")
    return float(value)


def require_dimension(d: Any) -> float:
    """It need not be whole, as an estimate of the intrinsic dimension seldom is."""
    return require_between("d", d, 0.1)


def require_size(n: Any) -> float:
    """It need not be of an integer type, so that 1e6 will do."""
    return require_between("n", n, 1)


def require_fraction(fraction: Any) -> float:
    if not (_is_finite(fraction) and 0 < fraction <= 1):
        raise ValueError(f"fraction must be above 0 and at most 1, not {fraction!r}.")
    return float(fraction)


def require_exponent(p: Any) -> float:
    return math.inf if isinstance(p, Real) and p == math.inf else require_between("p", p, 1)


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
