"""The distinct training rows, and the sample of them that judges candidates.

All of it depends on the rows' values alone: neither their order nor whether a row is repeated or
given a whole-number weight changes it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Hashes, Indices
from nearvote._search.neighbors import RowFacts

MAX_JUDGES = 10_000
_ROWS_PER_SORT = 20_000
# An odd factor keeps a feature and an outcome from standing in for each other in a hash.
_ODD_FACTOR = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Cases:
    """A case stands for all the rows with the same cells, outcome, group and time.

    The cases are in the order of their hashes, which is as good as random.
    """

    #: One row of each.
    rows: Indices
    hashes: Hashes
    masses: Floats
    #: The mass of each case's heaviest row.
    row_masses: Floats

    def __len__(self) -> int:
        return len(self.rows)


def hash_values(values: NDArray[Any], threads: int) -> Hashes:
    """One hash for each row of outcomes, groups or times."""
    return _core.hash_rows(values.reshape(len(values), -1).astype(float), threads)


def find_cases(cell_hashes: Hashes, facts: RowFacts, threads: int) -> Cases:
    hashes = cell_hashes
    for values in (facts.outcomes, facts.groups, facts.times):
        if values is not None:
            hashes = hashes * _ODD_FACTOR + hash_values(values, threads)
    order, starts = runs_of_equal(hashes)
    masses, rows = facts.row_masses()[order], order[starts]
    totals, heaviest = np.add.reduceat(masses, starts), np.maximum.reduceat(masses, starts)
    if not totals.all():  # a model of the first format keeps its rows of weight 0
        rows, totals, heaviest = (values[totals > 0] for values in (rows, totals, heaviest))
    return Cases(rows, hashes[rows], totals, heaviest)


def runs_of_equal(hashes: Hashes) -> tuple[Indices, Indices]:
    """The order that sorts the hashes, and where in it each run of equal ones starts."""
    # One range of hashes at a time, because Ctrl-C cannot stop NumPy in the middle of a sort.
    bits = min(max((len(hashes) // _ROWS_PER_SORT).bit_length(), 1), 8)
    ranges = (hashes >> np.uint64(64 - bits)).astype(np.uint8)
    pieces = np.split(np.argsort(ranges, kind="stable"), np.bincount(ranges).cumsum()[:-1])
    order = np.concatenate([piece[np.argsort(hashes[piece])] for piece in pieces])
    ordered = hashes[order]
    return order, np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])


def ranks_of(hashes: Hashes) -> Indices:
    """Each hash's place among the distinct ones."""
    order, starts = runs_of_equal(hashes)
    ranks = np.empty(len(hashes), np.int64)
    ranks[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(hashes)))
    return ranks


def sample_cases(
    hashes: Hashes, masses: Floats, boosts: Floats | float, size: int = MAX_JUDGES
) -> tuple[Indices, Floats]:
    """The places of up to ``size`` cases, and weights that leave sums over them unbiased.

    This is priority sampling: a case's chance is in proportion to its mass times its boost.
    """
    if len(hashes) <= size:
        return np.arange(len(hashes)), masses
    # The factor decouples the draw from the order of the hashes, by which rows are split.
    draws = ((hashes * _ODD_FACTOR).astype(float) + 1) * 2.0**-64
    priorities = masses * boosts / draws
    best = np.argpartition(-priorities, size)
    kept = np.sort(best[:size])
    return kept, np.maximum(masses, priorities[best[size]] / boosts)[kept]
