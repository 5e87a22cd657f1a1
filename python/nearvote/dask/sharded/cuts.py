"""Splitting space into regions that hold about equally many rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nearvote._base.types import Indices, Mask, Rows
from nearvote._search.index import hash_rows
from nearvote._space.geometry import Geometry

#: Equal points stay together unless they make up more than this share of a region.
_HEAVY_PILE = 1 / 8
#: A column's spread is read off about this many points.
_SPREAD_SAMPLE = 1000


@dataclass(frozen=True)
class Cut:
    """A cut parts points by their value in one column. None in its place is a whole region.

    Points that lie on the cut are parted by their hashes, and one heavy pile of equal points by
    lot. So the sides are balanced whatever the data.
    """

    column: int
    value: float
    hash: int
    #: The share that goes to the low side of the points with that value and that hash.
    share: float
    low: "Cut | None" = None
    high: "Cut | None" = None

    def is_low(self, points: Rows, places: Indices, rng: np.random.Generator) -> Mask:
        values = points[places, self.column]
        is_low, ties = values < np.float64(self.value), values == np.float64(self.value)
        hashes, pivot = hash_rows(points[places[ties]], 1), np.uint64(self.hash)
        is_low[ties] = np.where(
            hashes == pivot, rng.random(len(hashes)) < self.share, hashes < pivot
        )
        return is_low


def plan_cuts(sample: Rows, regions: int, geometry: Geometry) -> Cut | None:
    """Cuts into that many regions, or fewer if the sample runs out."""
    if regions == 1 or len(sample) < 2:
        return None
    column = _widest_column(sample[:: len(sample) // _SPREAD_SAMPLE + 1], geometry)
    values, rank = sample[:, column], max(1, len(sample) * (regions // 2) // regions)
    value = np.partition(values, rank)[rank]
    hashes, rank = np.sort(hash_rows(sample[values == value], 1)), rank - (values < value).sum()
    before, pile = (hashes < hashes[rank]).sum(), (hashes == hashes[rank]).sum()
    share = (rank - before) / pile if pile > _HEAVY_PILE * len(sample) / regions else 0
    cut = Cut(column, float(value), int(hashes[rank]), float(share))
    is_low = cut.is_low(sample, np.arange(len(sample)), np.random.default_rng(len(sample)))
    return replace(
        cut,
        low=plan_cuts(sample[is_low], regions // 2, geometry),
        high=plan_cuts(sample[~is_low], regions - regions // 2, geometry),
    )


def places_by_region(
    cut: Cut | None, points: Rows, places: Indices, rng: np.random.Generator
) -> Iterator[Indices]:
    """Those of ``places`` that lie in each region, from the lowest region to the highest."""
    if cut is None:
        yield places
        return
    is_low = cut.is_low(points, places, rng)
    yield from places_by_region(cut.low, points, places[is_low], rng)
    yield from places_by_region(cut.high, points, places[~is_low], rng)


def region_count(cut: Cut | None) -> int:
    return 1 if cut is None else region_count(cut.low) + region_count(cut.high)


def _widest_column(sample: Rows, geometry: Geometry) -> int:
    spreads = np.abs(sample - sample.mean(axis=0, dtype=float)).mean(axis=0)
    if (weights := geometry.weights) is not None:
        spreads *= np.where(weights > 0, weights ** (1 / geometry.p), 0)
    return int(spreads.argmax())
