"""Bins: each training row votes from the centre of its bin, so a large k costs a few points."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Indices, Labels, Rows
from nearvote._base.validation import MAX_MAGNITUDE
from nearvote._search.index import SearchIndex
from nearvote._search.neighbors import Neighbors, RowFacts
from nearvote._space.geometry import LearnedGeometry
from nearvote._vote.task import Classes, Targets, Task

#: The bins are cut on a sample with at most this many rows for each.
_SAMPLE_ROWS_PER_BIN = 24
#: It is drawn from this many times as many rows, to find enough of a rare class.
_MOST_OVERSAMPLING = 16
#: Rows are embedded this many at a time, so that their coordinates stay in the cache.
ROWS_PER_STEP = 2**15


class Layout(NamedTuple):
    """A layout is the most bins, and how many of the metric's leading axes they divide."""

    most: int
    axes: int


def cut_bins(
    points: Rows, rows: Indices, masses: Floats, outcomes: Any, layout: Layout, threads: int
) -> Rows:
    """The centres. ``rows`` lists distinct rows of ``points`` in random order, with their masses.

    Each class counts as the square root of its mass, so that a rare one gets finer bins.
    """
    size = layout.most * _SAMPLE_ROWS_PER_BIN
    rows, masses = rows[: size * _MOST_OVERSAMPLING], masses[: size * _MOST_OVERSAMPLING]
    are_classes = outcomes.ndim == 1 and outcomes.dtype.kind == "i"
    classes = outcomes[rows] if are_classes else np.zeros(len(rows), int)
    # Rounding drops the last bits, in which a weight and that many repeats may differ.
    totals = np.bincount(classes, masses / masses.max())
    roots = np.sqrt(totals).astype(np.float32).astype(float)[classes]
    drawn = np.argsort(np.arange(1, len(rows) + 1) * roots, kind="stable")[:size]
    shares = masses[drawn] / np.bincount(classes[drawn], masses[drawn])[classes[drawn]]
    shares *= roots[drawn]
    shares = (shares / shares.max()).astype(np.float32).astype(float).clip(1e-12)
    return _core.cut_bins(points[rows[drawn], : layout.axes], shares, layout.most, threads)


def find_bins(centres: Rows, points: Rows, threads: int) -> Labels:
    """The bin of each row, which is that of the nearest centre."""
    index = _core.BinIndex(centres, np.arange(len(centres), dtype=np.int32))
    return index.find_bins(points[:, : centres.shape[1]], threads)


def without_empty_bins(centres: Rows, bins: Labels) -> tuple[Rows, Labels]:
    is_used = np.bincount(bins, minlength=len(centres)) > 0
    if is_used.all():
        return centres, bins
    return centres[is_used], (is_used.cumsum(dtype=np.int32) - 1)[bins]


class BinnedIndex(SearchIndex):
    """A binned index has each row of another index, which it never builds, at its bin's centre.

    ``base`` is None where the rows are those of a :class:`Bins`, which have no cells.
    """

    algorithm = "brute"
    is_sparse = False

    def __init__(
        self, geometry: LearnedGeometry, centres: Rows, bins: Labels, base: SearchIndex | None
    ) -> None:
        self.geometry, self._learned, self._base = geometry, geometry, base
        self.centres, self.bins = without_empty_bins(centres, bins)

    @cached_property
    def core(self) -> _core.PointIndex:
        return _core.BinIndex(self.centres, self.bins)

    def rows(self) -> Rows:
        assert self._base is not None
        return self._base.rows()

    def among(self, places: Indices) -> SearchIndex:
        assert self._base is not None
        return BinnedIndex(self._learned, self.centres, self.bins[places], self._base.among(places))

    def coordinates(self, rows: Rows, threads: int) -> Rows:
        return self._learned.learned.embed(rows, threads, self.centres.shape[1])

    def for_core(self, coordinates: Rows, threads: int) -> Rows:
        return coordinates

    def own_queries(self, places: Indices, threads: int) -> Rows:
        return self.coordinates(self.rows()[places], threads)

    def points(self, threads: int) -> Rows:
        """All the coordinates of each row's own place."""
        if "_points" not in vars(self):
            self._points = self.geometry.embed(self.rows(), threads)
        return self._points


@dataclass(frozen=True, eq=False)
class Bins:
    """Bins are their centres, and a few weighted stand-ins for their rows, which vote as those do.

    A bin has one stand-in for each of its classes. For targets it has two, a standard deviation
    below and above the mean.
    """

    centres: Rows
    #: The most bins that were asked for, and how many rows have come or gone since they were cut.
    most: int
    changes: int
    row_count: int
    #: For each stand-in. The outcomes are in the core's form.
    bins: Labels
    outcomes: NDArray[Any]
    masses: Floats

    @classmethod
    def of(cls, centres: Rows, most: int, task: Task, facts: RowFacts, changes: int = 0) -> "Bins":
        """Tallies the rows, whose ``facts`` give their bins."""
        assert facts.bins is not None
        _, labels, targets = task.for_core(facts.outcomes)
        tally = tallied(facts.bins, targets if labels is None else labels, facts.row_masses())
        return cls(centres, most, changes, len(facts), *tally)

    @property
    def layout(self) -> Layout:
        return Layout(self.most, self.centres.shape[1])

    def voters(self, geometry: LearnedGeometry, task: Task) -> Neighbors:
        form = task if isinstance(task, Classes) else Targets(self.outcomes.shape[1:])
        index = BinnedIndex(geometry, self.centres, self.bins, None)
        return Neighbors(index, form, RowFacts(self.outcomes, self.masses))


def tallied(bins: Labels, outcomes: Any, masses: Floats) -> tuple[Labels, NDArray[Any], Floats]:
    """The stand-ins of some rows. Those of several tallies, end to end, tally to their sum."""
    if outcomes.dtype.kind == "i":
        width = int(outcomes.max()) + 1
        keys, places = bins.astype(np.int64) * width + outcomes, None
        if keys.max() > 8 * len(keys):  # with many classes, most pairs do not occur
            places, keys = np.unique(keys, return_inverse=True)
        totals = np.bincount(keys, masses)
        used = np.flatnonzero(totals)
        own, labels = np.divmod(used if places is None else places[used], width)
        return own.astype(np.int32), labels.astype(np.int32), totals[used].astype(float)
    totals = np.bincount(bins, masses)
    used, shares = np.flatnonzero(totals), masses / totals[bins]
    ends = []
    for targets in outcomes.reshape(len(bins), -1).T:
        means = np.bincount(bins, shares * targets)
        gaps = targets - means[bins]
        # A second pass takes out the rounding, so that equal targets keep their exact value.
        means += np.bincount(bins, shares * gaps)
        gaps = targets - means[bins]
        unit = np.abs(gaps).max() or 1.0
        spreads = unit * np.sqrt(np.bincount(bins, shares * (gaps / unit) ** 2))
        ends.append(np.r_[(means - spreads)[used], (means + spreads)[used]])
    limited = np.stack(ends, axis=1).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    return np.tile(used, 2).astype(np.int32), limited, np.tile(totals[used] / 2, 2)
