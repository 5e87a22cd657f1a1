"""The training set of a fitted estimator, as the core holds it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.progress import Progress, part_of
from nearvote._base.types import Floats, Indices, Rows
from nearvote._index import NeighborIndex
from nearvote._vote.weighting import SourceOf

_MASS_RULE = (
    "A sample weight counts as that many rows, so the weights must add up to at least the number "
    "of neighbours. If only their ratios matter, scale them to a mean of 1."
)


def whole_rows(mass: float) -> int:
    """How many whole rows a total mass stands for, forgiving the rounding of its sum."""
    return math.floor(min(mass * (1 + 1e-12), 2.0**53))


@dataclass(frozen=True)
class Census:
    """How much training data there is."""

    rows: int
    mass: float
    is_weighted: bool

    def require_rows(self, k: int, mass: float, when: str = "") -> None:
        """Refuses a k beyond ``mass``, which is the total or what remains of it ``when``."""
        if k <= whole_rows(mass):
            return
        if not self.is_weighted:
            raise ValueError(f"n_neighbors = {k} is more than n_samples = {mass:.0f}{when}.")
        raise ValueError(f"k = {k} is more than the total mass of {mass:g}{when}. {_MASS_RULE}")


class TrainingSet:
    """An index with each row's outcome and mass.

    ``outcomes`` holds int32 class numbers if ``class_count`` is positive, and float64 targets if it
    is 0. ``priorities`` ranks equally distant rows, and None makes them share their ranks.
    """

    def __init__(
        self,
        index: NeighborIndex,
        outcomes: NDArray[Any],
        class_count: int,
        masses: Floats | None,
        priorities: Floats | None,
    ) -> None:
        self.index = index
        self.outcomes = outcomes
        self.class_count = class_count
        self.masses = masses
        self.total_mass = float(
            len(outcomes) if masses is None else masses.sum(dtype=np.longdouble)
        )
        labels, targets = (outcomes, None) if class_count else (None, outcomes)
        self.electorate = _core.Electorate(
            index._core, class_count, labels, targets, masses, priorities
        )

    def census(self) -> Census:
        return Census(len(self.outcomes), self.total_mass, self.masses is not None)

    def row_masses(self) -> Floats:
        return np.ones(len(self.outcomes)) if self.masses is None else self.masses

    def near(self, queries: Rows, threads: int, progress: Progress = None) -> SourceOf:
        """The neighbourhoods of new rows."""
        embedded = self.index._embed(queries, threads)

        def source_of(part: slice) -> _core.Source:
            if part.start == 0 and part.stop < len(embedded):
                _core.require_finite(embedded, threads)  # so that an error names the batch's row
            shown = part_of(progress, part.start, part.stop - part.start, max(len(embedded), 1))
            return self.electorate.query_batch(embedded[part], threads, shown)

        return source_of

    def left_out(
        self, rows: Indices, removed_masses: Floats, threads: int, progress: Progress = None
    ) -> SourceOf:
        """The neighbourhoods of training rows, each with that much of its own mass removed."""

        def source_of(part: slice) -> _core.Source:
            shown = part_of(progress, part.start, part.stop - part.start, len(rows))
            return self.electorate.leave_one_out(rows[part], removed_masses[part], threads, shown)

        return source_of


def tie_priorities(rule: str, seed: int | None, count: int, first_row: int = 0) -> Floats | None:
    """The priorities of ``count`` rows from ``first_row`` on, under a ``distance_ties`` rule."""
    if rule == "share":
        return None
    if rule == "index":
        return np.arange(first_row, first_row + count, dtype=float)
    # The raw stream, unlike Generator's methods, is the same in every NumPy release.
    stream = np.random.PCG64(seed).advance(first_row)
    return (stream.random_raw(count) >> np.uint64(11)) * 2.0**-53
