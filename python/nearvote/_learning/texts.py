"""Rows of cells in which some columns hold free text."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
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
        places = np.flatnonzero(places) if places.dtype == bool else places
        firsts, ends = self.starts[:-1][places], self.starts[1:][places]
        starts = np.r_[0, np.cumsum(ends - firsts)]
        rows = np.where(places < 0, places + len(self.starts) - 1, places)
        return Texts(_core.gather_texts(self.arrays, rows, starts[-1]), starts)

    @property
    def arrays(self) -> tuple[NDArray[np.uint8], Indices]:
        """The texts as the core takes them."""
        return self.utf8, self.starts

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

    @property
    def nbytes(self) -> int:
        texts = self.texts.values()
        return self.numbers.nbytes + sum(array.nbytes for own in texts for array in own.arrays)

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
        hashes = np.zeros(len(self), np.uint64)
        for _, own in sorted(self.texts.items()):
            hashes = _core.hash_texts(own.arrays, hashes, threads)
        return hashes


def numbers_of(rows: Any) -> Any:
    """The rows without their texts."""
    return rows.numbers if isinstance(rows, TextRows) else rows
