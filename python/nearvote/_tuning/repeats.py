"""How much of each case tuning leaves out.

Whatever stays behind is an exact match that votes for the case itself. That is right for rows that
coincide by chance, as survey answers do, and wrong for copies of one observation. A whole-number
weight must equal repeated rows, so only the values can tell the two apart.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearvote import _core
from nearvote._base.types import Floats, Indices, Rows

#: Copies of less than this share of the mass do not sway the choice. A case of more is no
#: observation that was copied, but a value that is common.
_NOTABLE_SHARE = 0.1
_DISTINCT_SHARE = 0.9


@dataclass(frozen=True)
class Removal:
    masses: Floats
    #: Whether repeated rows were taken for copies, and are left out together.
    has_copies: bool


def plan_removal(
    masses: Floats, row_counts: Indices, speaker_masses: Floats, is_fine: Callable[[], bool]
) -> Removal:
    """For cases of these masses. ``is_fine`` is :func:`is_too_fine_to_coincide` of their rows."""
    # Fractional weights cannot be counts, so each row is then one observation.
    one_row = speaker_masses if (speaker_masses % 1).any() else np.ones(len(masses))
    whole = whole_masses(masses, row_counts)
    removed = np.where(one_row >= masses, whole, one_row)
    notable = _NOTABLE_SHARE * masses.sum()
    is_light = masses <= notable
    if (masses - one_row)[is_light].sum() > notable and is_fine():
        return Removal(np.where(is_light, whole, removed), True)
    return Removal(removed, False)


def whole_masses(masses: Floats, row_counts: Indices) -> Floats:
    """A little more than a sum, since a remainder from its rounding would be an exact match."""
    return np.where(row_counts > 1, masses * (1 + 1e-12), masses)


def is_too_fine_to_coincide(rows: Rows) -> bool:
    """Rows that seldom agree even in half of their columns do not agree in all by chance."""
    halves = [rows[:, first::2] for first in range(min(2, rows.shape[1]))]
    distinct = [len(np.unique(_core.hash_rows(np.ascontiguousarray(half), 1))) for half in halves]
    return max(distinct) >= _DISTINCT_SHARE * len(rows)
