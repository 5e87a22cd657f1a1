"""Checks of the plain arguments that users pass in."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

#: No cell, target or weight may be larger, so that its square is finite.
MAX_MAGNITUDE = 1e150


def require_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}.")
    return int(value)


def require_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def require_share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a number between 0 and 1, such as 0.9, not {value!r}.")
    return float(value)


def refuse_masked(name: str, values: Any) -> None:
    if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray) and values.mask.any():
        place = zip(["row", "column"], np.argwhere(np.atleast_1d(values.mask))[0], strict=False)
        where = ", ".join(f"{axis} {index}" for axis, index in place)
        raise ValueError(f"Input {name} contains a masked value at {where}.")


def is_sparse(values: Any) -> bool:
    """Whether this is one of SciPy's sparse types. Importing SciPy to ask would slow the start."""
    return hasattr(values, "tocsr")
