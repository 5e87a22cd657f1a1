"""Scores: further columns that sum up what a row's text, or its categories, say of its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Indices, Rows
from nearvote._learning.texts import TextRows, numbers_of

Tokens = NDArray[np.uint32]
#: How much the highest scores of many classes are stretched.
LEAD_GAIN = 4.0


class TokenTable(NamedTuple):
    """A token table is a row of numbers for each of some tokens, rounded to a byte each."""

    tokens: Tokens  #: in ascending order
    values: NDArray[np.int8]  #: one row after another
    units: NDArray[np.float32]  #: what a value of 1 is worth in each column

    @classmethod
    def of_numbers(cls, tokens: Tokens, numbers: NDArray[Any]) -> "TokenTable":
        """Of equal tokens, the first counts."""
        tokens, firsts = np.unique(tokens, return_index=True)
        largest = np.abs(numbers).max(axis=0, initial=np.finfo(np.float32).eps)
        units = (largest / np.iinfo(np.int8).max).astype(np.float32)
        return cls(tokens, np.rint(numbers[firsts] / units).astype(np.int8).ravel(), units)


@dataclass(frozen=True, eq=False)
class Source:
    """A source is the part of a table that one scorer reads: a text, or terms of categories."""

    text_column: int | None
    #: The columns whose cells, with the text, make up a row's key.
    columns: tuple[int, ...]
    #: Each is two places in `columns`, which are equal for a category alone.
    terms: tuple[tuple[int, int], ...] = ()

    def for_core(self, kinds: Sequence[str]) -> _core.TokenSource:
        return _core.TokenSource([(j, kinds[j] == "date") for j in self.columns], self.terms)

    def read(
        self, cells: Rows | TextRows, kinds: Sequence[str], rows: Indices
    ) -> tuple[Tokens, Indices, Tokens]:
        """The keys of some rows, where each row's tokens start, and those tokens."""
        texts = None
        if isinstance(cells, TextRows) and self.text_column is not None:
            texts = cells.texts[self.text_column].arrays
        return self.for_core(kinds).read(numbers_of(cells), texts, rows)

    @property
    def scored_columns(self) -> Indices:
        """A column comes once for each term that it is in."""
        if self.text_column is not None:
            return np.array([self.text_column])
        return np.array([self.columns[place] for term in self.terms for place in term], np.int64)


@dataclass(frozen=True, eq=False)
class Scorer:
    """A scorer sums the weights of a row's tokens. derived_columns.hpp has the definition."""

    source: Source
    weights: TokenTable
    #: The out-of-fold scores of the rows that taught the weights, by the rows' keys.
    known_rows: TokenTable
    lead_gain: float = 0.0

    @property
    def kinds(self) -> list[str]:
        """The kinds of the columns that it gives: its scores, and a text's length and identity."""
        of_text = [] if self.source.text_column is None else ["number", "category"]
        return ["number"] * len(self.weights.units) + of_text

    def for_core(self, kinds: Sequence[str]) -> _core.Scorer:
        source = self.source
        return _core.Scorer(
            source.for_core(kinds),
            source.text_column,
            self.weights,
            self.known_rows,
            self.lead_gain,
        )

    def entries(self) -> list[Any]:
        source = self.source
        tables = [*self.weights, *self.known_rows]
        return [source.text_column, source.columns, source.terms, *tables, self.lead_gain]

    @classmethod
    def of_entries(cls, kinds: Sequence[str], entries: Sequence[Any]) -> "Scorer":
        """Raises ValueError where the core would not notice that they are damaged."""
        source, (*arrays, lead_gain) = Source(*entries[:3]), entries[3:]
        types = [getattr(array, "dtype", None) for array in arrays]
        if not (
            types == [np.uint32, np.int8, np.float32] * 2
            and all(array.ndim == 1 and np.isfinite(array).all() for array in arrays)
            and 0 <= lead_gain <= LEAD_GAIN
            and all(j in range(len(kinds)) for j in source.columns)
            and all(place in range(len(source.columns)) for term in source.terms for place in term)
            and source.text_column in [None, *(j for j, k in enumerate(kinds) if k == "text")]
        ):
            raise ValueError("The learned metric's scores are malformed.")
        return cls(source, TokenTable(*arrays[:3]), TokenTable(*arrays[3:]), lead_gain)


def commonest(counts: Indices | Floats, limit: int) -> Indices:
    """The places of the greatest counts, in ascending order. Of equal ones, the first are taken."""
    return np.sort(np.argsort(-counts, kind="stable")[:limit])
