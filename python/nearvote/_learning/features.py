"""How the learned metric reads a table: the knots of each column. No label is used here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearvote import _core
from nearvote._base.types import Floats, Indices, Rows
from nearvote._base.validation import MAX_MAGNITUDE

#: All numbers together get about this many knots, and each from the least to the most.
_KNOT_BUDGET, _LEAST_KNOTS, _MOST_KNOTS = 4096, 4, 256
#: Beyond this many knots, a number gets one for every so many rows.
_ENOUGH_KNOTS, _ROWS_PER_KNOT = 32, 32
#: Knots are quantiles of a sample with this many rows for each.
_SAMPLE_ROWS_PER_KNOT = 64
_MOST_CATEGORIES = 1 << 15
#: A value may be a knot if this many rows share it. A rarer one would outlive its row's removal.
MANY_ROWS = 8


@dataclass(frozen=True)
class Feature:
    """A feature is one column as the networks read it."""

    column: int
    is_category: bool
    knots: Floats  #: ascending values of a number, or the codes of the known categories
    shares: Floats  #: of the rows, at or nearest to each knot
    missing_share: float
    row_count: int  #: of which those are shares

    @property
    def level_count(self) -> int:
        """How many kinds of cell the feature tells apart."""
        has_others = self.shares.sum() + self.missing_share < 1 - 1e-9
        known = np.count_nonzero(self.shares) if self.is_category else len(self.knots)
        return int(known) + int(self.missing_share > 0) + int(has_others)


def find_features(cells: Rows, is_category: Sequence[bool], rows: Indices) -> list[Feature]:
    """The features of the columns that vary, or else of the first. `rows` are in random order."""
    numbers = max(1, len(is_category) - sum(is_category))
    affordable = min(_KNOT_BUDGET // numbers, max(len(rows) // _ROWS_PER_KNOT, _ENOUGH_KNOTS))
    knot_count = int(np.clip(affordable, _LEAST_KNOTS, _MOST_KNOTS))
    sample = cells[rows[: knot_count * _SAMPLE_ROWS_PER_KNOT]]
    features = []
    for column, holds_categories in enumerate(is_category):
        if holds_categories:
            feature = _category(column, cells[rows, column])
        else:
            feature = _number(column, sample[:, column], knot_count)
            if feature.level_count == 1 and len(sample) < len(rows):  # it may vary in a few rows
                feature = _number(column, cells[rows, column], knot_count)
        features.append(feature)
    return [feature for feature in features if feature.level_count > 1] or features[:1]


def _number(column: int, cells: Rows, knot_count: int) -> Feature:
    values = np.sort(cells).astype(np.float64)
    values = values[: np.searchsorted(values, np.nan)]
    if not len(values):
        return Feature(column, False, np.zeros(1), np.zeros(1), 1.0, len(cells))
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    chosen = np.arange(len(firsts))
    if len(firsts) > knot_count:
        # Half are quantiles of the rows and half of the distinct values, so that one common
        # value, such as 0, does not use up the knots.
        steps = np.linspace(0, 1, knot_count // 2 + 1)
        between = (steps[1:] + steps[:-1]) / 2
        by_rows = np.searchsorted(firsts, steps * (len(values) - 1), "right") - 1
        chosen = np.union1d(by_rows, (between * len(firsts)).astype(int))
    distinct, is_common = values[firsts], np.diff(firsts, append=len(values))[chosen] >= MANY_ROWS
    knots = np.unique(np.where(is_common, distinct[chosen], _round_beside(distinct, chosen)))
    ends = np.searchsorted(values, (knots[1:] + knots[:-1]) / 2)
    counts = np.diff(np.concatenate([[0], ends, [len(values)]]))
    missing_share = 1 - len(values) / len(cells)
    return Feature(column, False, knots, counts / len(cells), missing_share, len(cells))


def _round_beside(values: Floats, chosen: Indices) -> Floats:
    """A number of few bits in the gap below each chosen value, or above it if it is the last."""
    gaps = np.diff(values) if len(values) > 1 else np.abs(values) + 1
    signed = np.where(chosen < len(values) - 1, -0.5, 0.5) * gaps[np.maximum(chosen - 1, 0)]
    exponents = np.frexp(signed)[1] - 1
    rounded = np.ldexp(np.rint(np.ldexp(values[chosen] + signed, -exponents)), exponents)
    return np.clip(rounded, -MAX_MAGNITUDE, MAX_MAGNITUDE)


def recounted(feature: Feature, cells: Rows, rows: Indices) -> Feature:
    """The feature with the shares that its categories have among other rows."""
    if not feature.is_category:
        return feature
    return _category(feature.column, cells[rows, feature.column], feature.knots.astype(np.int64))


def _category(column: int, cells: Rows, known: Indices | None = None) -> Feature:
    least = 1 if known is None else known[-1] + 1
    counts = np.bincount(
        cells[(cells >= 0) & (cells < _core.MAX_CATEGORY_CODES)].astype(np.int64), minlength=least
    )
    if np.count_nonzero(counts) > _MOST_KNOTS:  # too many for a lookup table: these are references
        counts[counts == 1] = 0
    elif known is not None:  # each keeps a point of its own, where its repeats can find it
        counts = np.maximum(counts, 1)
    if known is None:
        commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
        known = np.sort(commonest[: max(1, np.count_nonzero(counts))])
    shares, missing_share = counts[known] / len(cells), float(np.isnan(cells).mean())
    return Feature(column, True, known.astype(float), shares, missing_share, len(cells))
