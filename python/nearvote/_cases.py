"""The training rows on which candidates are scored.

The choice depends on the rows' values alone: neither their order nor whether a row is repeated or
given a whole-number weight changes it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._types import Floats, Indices, Rows

MAX_CASES = 10_000


@dataclass(frozen=True)
class Cases:
    """A case stands for all the rows with the same features and outcome. Their order is random."""

    rows: Indices
    #: One unit of mass, since a weight of 3 means three rows; or all there is, if less.
    removed_masses: Floats
    weights: Floats


def case_hashes(rows: Rows, outcomes: NDArray[Any], threads: int) -> NDArray[np.uint64]:
    of_outcomes = _core.hash_rows(outcomes.reshape(len(rows), -1).astype(float), threads)
    # The odd factor keeps a feature and an outcome from standing in for each other.
    return _core.hash_rows(rows, threads) + of_outcomes * np.uint64(0x9E3779B97F4A7C15)


def choose_cases(hashes: NDArray[np.uint64], masses: Floats) -> Cases:
    """Up to MAX_CASES by priority sampling, which keeps heavy cases and leaves sums unbiased."""
    order = np.flatnonzero(masses)
    order = order[np.argsort(hashes[order])]
    hashes = hashes[order]
    starts = np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1]])
    case_masses = np.add.reduceat(masses[order], starts)
    kept, weights = np.arange(len(starts)), case_masses
    if len(starts) > MAX_CASES:
        priorities = case_masses / ((hashes[starts] + 1.0) * 2.0**-64)
        best = np.argpartition(-priorities, MAX_CASES)
        kept = np.sort(best[:MAX_CASES])
        weights = np.maximum(case_masses[kept], priorities[best[MAX_CASES]])
    # A case's heaviest row speaks for it. Only rules that do not share ties tell its rows apart.
    ends = np.r_[starts[1:], len(order)]
    rows = order[starts[kept]]
    removed = np.minimum(case_masses[kept], 1)
    for i in np.flatnonzero(ends[kept] - starts[kept] > 1):
        members = np.sort(order[starts[kept[i]] : ends[kept[i]]])
        rows[i] = members[masses[members].argmax()]
        if case_masses[kept[i]] < 1 + 1e-12:  # a remainder from rounding would be an exact match
            removed[i] = case_masses[kept[i]] * (1 + 1e-12)
    return Cases(rows, removed, weights)
