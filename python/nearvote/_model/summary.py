"""What a model can keep of its training columns without keeping any cell."""

from dataclasses import dataclass

from nearvote._base.types import Floats, Mask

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
