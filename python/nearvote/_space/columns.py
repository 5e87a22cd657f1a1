"""From a table's own columns to the rows that an estimator sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.spelling import Vocabulary
from nearvote._base.types import Floats


@dataclass(frozen=True)
class NumberColumn:
    """Becomes one feature: (value - center) * factor."""

    name: str
    center: float = 0.0
    factor: float = 1.0

    @property
    def width(self) -> int:
        return 1

    @property
    def is_scaled(self) -> bool:
        return (self.center, self.factor) != (0, 1)


@dataclass(frozen=True)
class TextColumn:
    """Becomes one feature per category: 1 for the row's own, 0 for the others."""

    name: str
    categories: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.categories)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.categories)


Column = NumberColumn | TextColumn


def encoded_width(columns: Sequence[Column]) -> int:
    return sum(column.width for column in columns)


def encode(columns: Sequence[Column], values: Sequence[NDArray[Any]]) -> Floats:
    """``values`` holds each column's numbers, or its places among the categories (-1 for none)."""
    rows = np.empty((len(values[0]), encoded_width(columns)))
    start = 0
    for column, cells in zip(columns, values, strict=True):
        if isinstance(column, TextColumn):
            rows[:, start : start + column.width] = cells[:, None] == np.arange(column.width)
        else:
            rows[:, start] = (cells - column.center) * column.factor if column.is_scaled else cells
        start += column.width
    return rows
