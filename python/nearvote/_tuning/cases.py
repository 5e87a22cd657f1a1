"""The training rows on which candidates are scored.

The choice depends on the rows' values alone: neither their order nor whether a row is repeated or
given a whole-number weight changes it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Indices, Rows
from nearvote._search.neighbors import TrainingSet
from nearvote._tuning.repeats import Removal, is_too_fine_to_coincide, plan_removal

MAX_CASES = 10_000
_FILTER_BITS = 20
_ROWS_PER_SORT = 20_000

Hashes = NDArray[np.uint64]


@dataclass(frozen=True)
class Cases:
    """A case stands for all the rows with the same features and outcome. Their order is random."""

    rows: Indices
    removal: Removal
    weights: Floats


@dataclass(frozen=True)
class Members:
    """The rows of positive mass that some cases have in a table, summed up by case."""

    #: Of the cases that have any, among the cases asked for.
    places: Indices
    counts: Indices
    masses: Floats
    #: A case's first heaviest row speaks for it. Only rules that do not share ties tell its rows
    #: apart.
    speakers: Indices
    speaker_masses: Floats


def case_hashes(rows: Rows, outcomes: NDArray[Any], threads: int) -> Hashes:
    of_outcomes = _core.hash_rows(outcomes.reshape(len(rows), -1).astype(float), threads)
    # The odd factor keeps a feature and an outcome from standing in for each other.
    return _core.hash_rows(rows, threads) + of_outcomes * np.uint64(0x9E3779B97F4A7C15)


def choose_cases(rows: Rows, training: TrainingSet, threads: int) -> Cases:
    """``rows`` are those that ``training`` was made from."""
    hashes, masses = case_hashes(rows, training.outcomes, threads), training.row_masses()
    chosen, weights = sample_cases(*total_by_case(hashes, masses))
    members = members_of(chosen, hashes, masses)

    def is_fine() -> bool:
        return is_too_fine_to_coincide(training.index._embed(rows[members.speakers], threads))

    removal = plan_removal(members.masses, members.counts, members.speaker_masses, is_fine)
    return Cases(members.speakers, removal, weights)


def total_by_case(hashes: Hashes, masses: Floats) -> tuple[Hashes, Floats]:
    """The hashes of the cases that have any mass, ascending, and those masses."""
    # One range of hashes at a time, because Ctrl-C cannot stop NumPy in the middle of a sort.
    bits = min(max((len(hashes) // _ROWS_PER_SORT).bit_length(), 1), 8)
    ranges = _top_bits(hashes, bits).astype(np.uint8)
    ends = np.bincount(ranges).cumsum()
    cases, totals = [], []
    for rows in np.split(np.argsort(ranges, kind="stable"), ends[:-1]):
        order = rows[masses[rows] > 0]
        order = order[np.argsort(hashes[order])]
        starts = _starts_of_runs(hashes[order])
        cases.append(hashes[order[starts]])
        totals.append(np.add.reduceat(masses[order], starts))
    return np.concatenate(cases), np.concatenate(totals)


def case_priorities(cases: Hashes, case_masses: Floats) -> Floats:
    return case_masses / ((cases.astype(float) + 1) * 2.0**-64)


def sample_cases(cases: Hashes, case_masses: Floats) -> tuple[Hashes, Floats]:
    """Up to MAX_CASES by priority sampling, which keeps heavy cases and leaves sums unbiased.

    Only the MAX_CASES + 1 of highest priority bear on the sample and its weights.
    """
    if len(cases) <= MAX_CASES:
        return cases, case_masses
    priorities = case_priorities(cases, case_masses)
    best = np.argpartition(-priorities, MAX_CASES)
    kept = np.sort(best[:MAX_CASES])
    return cases[kept], np.maximum(case_masses[kept], priorities[best[MAX_CASES]])


def members_of(cases: Hashes, hashes: Hashes, masses: Floats) -> Members:
    """Which of the ascending ``cases`` these rows hold."""
    # A table of the hashes' top bits spares most rows the binary search.
    possible = np.zeros(2**_FILTER_BITS, bool)
    possible[_top_bits(cases, _FILTER_BITS)] = True
    rows = np.flatnonzero(possible[_top_bits(hashes, _FILTER_BITS)] & (masses > 0))
    places = np.searchsorted(cases, hashes[rows]).clip(max=len(cases) - 1)
    found = cases[places] == hashes[rows]
    order = np.argsort(places[found], kind="stable")
    rows, places = rows[found][order], places[found][order]

    starts = _starts_of_runs(places)
    counts = np.diff(starts, append=len(rows))
    heaviest = np.maximum.reduceat(masses[rows], starts)
    leaders = np.flatnonzero(masses[rows] == np.repeat(heaviest, counts))
    speakers = rows[leaders[np.searchsorted(leaders, starts)]]
    return Members(
        places[starts], counts, np.add.reduceat(masses[rows], starts), speakers, heaviest
    )


def _top_bits(hashes: Hashes, count: int) -> Indices:
    """Signed, since NumPy 2.4 crashes if memory runs out while it converts an unsigned index."""
    return (hashes >> np.uint64(64 - count)).view(np.int64)


def _starts_of_runs(values: NDArray[Any]) -> Indices:
    return np.flatnonzero(np.r_[len(values) > 0, values[1:] != values[:-1]])
