"""What it means that a case is heavier than one row, and so how much of it to hold out.

Whatever stays behind is an exact match that votes for the case itself. That is right for rows that
coincide by chance, as survey answers do, and wrong for copies of one observation. A whole-number
weight must equal repeated rows, so only the values can tell the two apart.
"""

from dataclasses import dataclass

import numpy as np

from nearvote._base.types import Floats, Hashes
from nearvote._tuning.cases import Cases, ranks_of

#: Repeats that make up less of the mass than this cannot sway a choice.
_NOTABLE_SHARE = 0.02
#: Copies never disagree. Repeats are coincidences if this share of them shares its cells with rows
#: of another outcome.
_DISAGREEING_SHARE = 0.2
#: k is counted in the lightest case only while the median one is at most this many times heavier.
_MAX_TYPICAL_COUNT = 16
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Repeats:
    """Repeats are the mass of each case beyond one observation."""

    #: The mass of one observation of each case.
    observation_masses: Floats
    #: Whether they may be copies, which must be held out together.
    may_be_copies: bool


def are_counts(masses: Floats) -> bool:
    """Whether all are whole multiples of the lightest, in whatever unit."""
    counts = masses / masses.min()
    return bool((np.abs(counts - counts.round()) <= _ROUNDING).all())


def typical_mass(cases: Cases) -> float:
    """The mass that counts as one row when k is tuned. It scales with the weights."""
    lightest = float(cases.masses.min())
    if lightest == cases.masses.max():
        return lightest
    median = float(np.quantile(cases.masses, 0.5, method="lower"))
    is_fine = median <= _MAX_TYPICAL_COUNT * lightest * (1 + _ROUNDING) and are_counts(cases.masses)
    return lightest if is_fine else median


def read_repeats(cases: Cases, cell_hashes: Hashes, classifies: bool) -> Repeats:
    """``cell_hashes`` has an entry for every row."""
    masses = cases.masses
    if len(cases) == 1:  # something must stay behind to vote
        return Repeats(np.minimum(masses, 1), may_be_copies=False)
    # Where each class has one row per place, the table may be a summary whose weights are counts.
    is_counted = (classifies and len(cases) == len(cell_hashes)) or are_counts(masses)
    observations = np.maximum(masses.min(), 0 * masses if is_counted else cases.row_masses)
    is_repeated = masses > observations * (1 + _ROUNDING)
    if (masses - observations).sum() < _NOTABLE_SHARE * masses.sum():
        return Repeats(observations, may_be_copies=False)
    points = ranks_of(cell_hashes[cases.rows])
    disagrees = np.bincount(points)[points] > 1
    are_coincidences = (
        masses[disagrees].sum() >= _DISAGREEING_SHARE * masses[disagrees | is_repeated].sum()
    )
    return Repeats(observations, may_be_copies=not are_coincidences)
