"""Checks of a document's entries."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

#: A part of the document: names and their values.
Section = dict[str, Any]
#: The format, the version, the task, and sections or None by their titles.
Document = dict[str, Any]


def require(holds: Any, name: str) -> None:
    if not holds:
        raise ValueError(f"its entry for {name} is not valid")


def are(kind: type, values: Iterable[Any]) -> bool:
    return all(isinstance(value, kind) for value in values)


def are_finite(values: Iterable[Any]) -> bool:
    return all(isinstance(value, int | float) and math.isfinite(value) for value in values)


def is_array(value: Any, dtypes: Sequence[Any], *shapes: tuple[int | None, ...]) -> bool:
    """None in a shape stands for any length."""
    if not isinstance(value, np.ndarray) or value.dtype not in dtypes:
        return False
    return any(
        len(shape) == value.ndim
        and all(wanted in (None, length) for wanted, length in zip(shape, value.shape, strict=True))
        for shape in shapes
    )
