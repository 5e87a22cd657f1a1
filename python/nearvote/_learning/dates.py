"""The numbers that dates give beside themselves. No label is used here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from nearvote._base.types import Floats, Indices, Rows

_DAY = 86400.0
#: The cycles of a date, in seconds: the time of day, the weekday and the day of the year.
_PERIODS, _UNITS = np.array([_DAY, 7 * _DAY, 365.2425 * _DAY]), np.array([1.0, _DAY, _DAY])
#: With up to five dates, this allows every pair.
_PAIRS_PER_DATE = 2
_SAMPLE_ROWS = 2048


@dataclass(frozen=True, eq=False)
class DateColumns:
    """Date columns are the cycles of each date, and then the time between some pairs of dates."""

    kinds: Sequence[str]
    #: A row of two columns for each pair.
    pairs: Indices

    def __post_init__(self) -> None:
        pairs = self.pairs
        is_valid = isinstance(pairs, np.ndarray) and pairs.dtype.kind == "i"
        if not (is_valid and pairs.shape[1:] == (2,) and np.isin(pairs, self._dates).all()):
            raise ValueError("The learned metric's pairs of dates are malformed.")

    @classmethod
    def of_table(cls, cells: Rows, kinds: Sequence[str], rows: Indices) -> "DateColumns":
        """Pairs the dates that keep closest to each other. `rows` are in random order.

        Their gap is the one that is hardest to see in the dates themselves.
        """
        dates = _dates_among(kinds)
        sample = cells[np.ix_(rows[:_SAMPLE_ROWS], dates)].T
        pairs = np.array([*combinations(range(len(dates)), 2)], np.int64).reshape(-1, 2)
        spreads = [_spread(sample[second] - sample[first]) for first, second in pairs]
        closest = np.argsort(spreads, kind="stable")[: _PAIRS_PER_DATE * len(dates)]
        return cls(kinds, dates[pairs[np.sort(closest)]])

    @property
    def sources(self) -> list[Indices]:
        """For each derived column, the table's columns from which it comes."""
        return [*self._dates.repeat(len(_PERIODS))[:, None], *self.pairs]

    def derive(self, cells: Rows) -> Floats:
        """Each step rounds exactly, so the result is the same on every CPU."""
        phases = np.floor(np.mod(cells[:, self._dates, None], _PERIODS) / _UNITS)
        gaps = cells[:, self.pairs[:, 1]] - cells[:, self.pairs[:, 0]]
        return np.hstack([phases.reshape(len(cells), len(self._dates) * len(_PERIODS)), gaps])

    @cached_property
    def _dates(self) -> Indices:
        return _dates_among(self.kinds)


def _dates_among(kinds: Sequence[str]) -> Indices:
    return np.flatnonzero([kind == "date" for kind in kinds])


def _spread(gaps: Floats) -> float:
    """Gaps that are constant, or never known, say nothing and so rank last."""
    known = gaps[~np.isnan(gaps)]
    return float(np.abs(known - np.median(known)).mean() if len(known) else 0) or np.inf
