"""Rows of cells in which some columns hold free text."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.types import Hashes, Indices, Rows


@dataclass(frozen=True, eq=False)
class Texts:
    """Texts are one column in Arrow's layout. A missing cell is an empty text."""

    utf8: NDArray[np.uint8]
    #: Where each text starts, and where the last one ends.
    starts: Indices

    def __getitem__(self, places: slice | Indices) -> "Texts":
        if isinstance(places, slice):
            first, end, _ = places.indices(len(self.starts) - 1)
            return Texts(self.utf8, self.starts[first : end + 1])
        lengths = np.diff(self.starts)[places]
        starts = np.r_[0, lengths.cumsum()]
        shifts = np.repeat(self.starts[:-1][places] - starts[:-1], lengths)
        return Texts(self.utf8[np.arange(starts[-1]) + shifts], starts)

    def copy(self) -> "Texts":
        """It holds no byte of any other text."""
        return Texts(
            self.utf8[self.starts[0] : self.starts[-1]].copy(), self.starts - self.starts[0]
        )


@dataclass(frozen=True, eq=False)
class TextRows:
    """Text rows are a matrix of cells, and by its place each column of text.

    The matrix holds 0 for a text, or NaN where it is missing.
    """

    numbers: Rows
    texts: Mapping[int, Texts]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, places: slice | Indices) -> "TextRows":
        texts = {column: own[places] for column, own in self.texts.items()}
        return TextRows(self.numbers[places], texts)

    def copy(self) -> "TextRows":
        return TextRows(self.numbers.copy(), {j: own.copy() for j, own in self.texts.items()})

    def followed_by(self, more: "TextRows") -> "TextRows":
        texts = {}
        for column, own in self.texts.items():
            first, second = own.copy(), more.texts[column].copy()
            starts = np.r_[first.starts, second.starts[1:] + first.starts[-1]]
            texts[column] = Texts(np.r_[first.utf8, second.utf8], starts)
        return TextRows(np.concatenate([self.numbers, more.numbers]), texts)

    def text_hashes(self, threads: int) -> Hashes:
        """Rows with equal texts get equal hashes, on every machine."""
        from zlib import crc32

        hashes = np.zeros(len(self), np.uint64)
        for own in self.texts.values():
            found = [crc32(own.utf8[a:b].data) for a, b in pairwise(own.starts.tolist())]
            hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + np.array(found, np.uint64)
        return hashes


def numbers_of(rows: Any) -> Any:
    """The rows without their texts."""
    return rows.numbers if isinstance(rows, TextRows) else rows
