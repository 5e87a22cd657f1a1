"""What it means that a case is heavier than one row, and so how much of it to hold out.

Whatever stays behind is an exact match that votes for the case itself. That is right for rows that
coincide by chance, as survey answers do, and wrong for copies of one observation. A whole-number
weight must equal repeated rows, so only the values can tell the two apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nearvote._base.types import Floats, Hashes, Rows
from nearvote._tuning.cases import Cases, ranks_of

#: Repeats that make up less of the mass than this cannot sway a choice.
_NOTABLE_SHARE = 0.02
#: Copies never disagree. Repeats are coincidences if this share of them shares its cells with rows
#: of another outcome.
_DISAGREEING_SHARE = 0.2
#: k is counted in the cases' common measure only while the median case is at most this many.
_MAX_TYPICAL_COUNT = 16
#: A common measure goes into the lightest case at most this often.
_MOST_COUNT = 10_000
#: On a grid, no number takes more values than this, and this share of all combinations occurs.
_MOST_GRID_VALUES, _GRID_SHARE = 256, 0.25
#: A grid is seen many times over if this share of the mass is that of repeated cases.
_REVISITED_SHARE = 0.9
_MOST_GRID_CELLS = 2**16
_ROUNDING = 1e-11


@dataclass(frozen=True, eq=False)
class Repeats:
    """Repeats are the mass of each case beyond one observation."""

    #: The mass of one observation of each case.
    observation_masses: Floats
    #: Whether they may be copies, which must be held out together.
    may_be_copies: bool


def common_measure(masses: Floats) -> float:
    """The greatest mass of which all are whole multiples, or 0 if there is none worth the name.

    It is 2 for a table given twice, and it scales with the weights.
    """
    measure = lightest = float(masses.min())
    while measure * _MOST_COUNT >= lightest:
        counts = masses / measure
        misses = np.abs(counts - counts.round())
        if (is_off := misses > _ROUNDING * counts).any():
            # Euclid's step, on a fresh ratio so that its rounding does not pile up.
            ratio = float(masses[is_off.argmax()] / measure)
            parts = Fraction(ratio).limit_denominator(_MOST_COUNT).denominator
            measure = measure / parts if parts > 1 else 0.0
        else:
            return measure
    return 0.0


def typical_mass(cases: Cases) -> float:
    """The mass that counts as one row when k is tuned. It scales with the weights."""
    measure = common_measure(cases.masses)
    if measure == cases.masses.max():
        return measure
    median = float(np.quantile(cases.masses, 0.5, method="lower"))
    return measure if median <= _MAX_TYPICAL_COUNT * measure * (1 + _ROUNDING) else median


def fills_a_grid(cells: Rows, category_places: Sequence[int], cases: Cases) -> bool:
    """Whether the columns take few values, and most of their combinations occur."""
    if not isinstance(cells, np.ndarray) or len(cases) > _MOST_GRID_CELLS:
        return False
    combinations = 1
    for place in range(cells.shape[1]):
        values = len(np.unique(cells[cases.rows, place]))
        combinations *= values
        is_continuous = values > _MOST_GRID_VALUES and place not in category_places
        if is_continuous or combinations * _GRID_SHARE > len(cases):
            return False
    return True


def read_repeats(
    cases: Cases, cell_hashes: Hashes, classifies: bool, is_grid: bool = False
) -> Repeats:
    """``cell_hashes`` has an entry for every row, and ``is_grid`` is :func:`fills_a_grid`."""
    masses = cases.masses
    if len(cases) == 1:  # something must stay behind to vote
        return Repeats(np.minimum(masses, 1), may_be_copies=False)
    measure = common_measure(masses)
    # Where each class has one row per place, the table may be a summary whose weights are counts.
    is_summary = classifies and measure > 0 and len(cases) == len(cell_hashes)
    is_counted = is_summary or measure == masses.min()
    observations = np.maximum(measure, 0 * masses if is_counted else cases.row_masses)
    is_repeated = masses > observations * (1 + _ROUNDING)
    if (masses - observations).sum() < _NOTABLE_SHARE * masses.sum():
        return Repeats(observations, may_be_copies=False)
    # On a full grid that is seen many times over, a new row will coincide with old ones.
    if is_grid and masses[is_repeated].sum() >= _REVISITED_SHARE * masses.sum():
        return Repeats(observations, may_be_copies=False)
    points = ranks_of(cell_hashes[cases.rows])
    disagrees = np.bincount(points)[points] > 1
    are_coincidences = (
        masses[disagrees].sum() >= _DISAGREEING_SHARE * masses[disagrees | is_repeated].sum()
    )
    return Repeats(observations, may_be_copies=not are_coincidences)
