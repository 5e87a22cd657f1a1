"""Which pairs of dates give the time between them. No label is used here."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from nearvote._base.types import Floats, Indices, Rows

#: With up to five dates, this allows every pair.
_PAIRS_PER_DATE = 2
_SAMPLE_ROWS = 2048


def dates_among(kinds: Sequence[str]) -> Indices:
    return np.flatnonzero([kind == "date" for kind in kinds])


def find_date_pairs(cells: Rows, kinds: Sequence[str], rows: Indices) -> Indices:
    """Pairs the dates that keep closest to each other. `rows` are in random order.

    Their gap is the one that is hardest to see in the dates themselves.
    """
    dates = dates_among(kinds)
    sample = cells[np.ix_(rows[:_SAMPLE_ROWS], dates)].T
    pairs = np.array([*combinations(range(len(dates)), 2)], np.int64).reshape(-1, 2)
    spreads = [_spread(sample[second] - sample[first]) for first, second in pairs]
    closest = np.argsort(spreads, kind="stable")[: _PAIRS_PER_DATE * len(dates)]
    return dates[pairs[np.sort(closest)]]


def _spread(gaps: Floats) -> float:
    """Gaps that are constant, or never known, say nothing and so rank last."""
    known = gaps[~np.isnan(gaps)]
    return float(np.abs(known - np.median(known)).mean() if len(known) else 0) or np.inf
