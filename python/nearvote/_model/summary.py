"""What a model can keep of its training columns without keeping any cell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearvote._base.types import Floats, Mask, Rows

#: A column's cells are counted in this many ranges, or sets of categories.
RANGES = 20
#: After the ranges come two more counts.
UNSEEN, MISSING = RANGES, RANGES + 1


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """A column summary is how each training column is spread. Each array has a row per column.

    An event is that a cell lies in or below a range, is in a set of categories, is an unseen
    category, or is missing.
    """

    #: Where one range ends and the next begins: between two cells, or at infinity.
    edges: Floats
    #: For each event, its share of the training rows and how many independent rows show that.
    shares: Floats
    observations: Floats
    #: For each event, how many rows of one group tell as much as one independent row.
    design_effects: Floats
    #: Whether a column goes on with time, so that later values are to be expected.
    is_clock: Mask
    importances: Floats | None = None


def are_clocks(kinds: Sequence[str], cells: Rows, times: Floats | None) -> Mask:
    """Whether each column is a date, or a number that rises with the rows' times."""
    found = np.array(kinds) == "date"
    if times is not None:
        for place in np.flatnonzero(np.array(kinds) == "number"):
            # Among rows of one time, any order will do.
            values = cells[np.lexsort((cells[:, place], times)), place].astype(float)
            steps = np.diff(values[~np.isnan(values)])
            found[place] = steps.any() and steps.min() >= 0
    return found
