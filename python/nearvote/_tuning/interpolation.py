"""Finding rows that were made between two others of their class, as SMOTE makes them.

Such a row gives both of its parents away, so it may neither judge nor vote on either of them.
"""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.types import Indices, Rows
from nearvote._search.index import SearchIndex, SearchOptions
from nearvote._space.geometry import Geometry

#: Two neighbours lie on one line with a row if the cosine between them is this close to -1.
_STRAIGHT = 2e-8
_RANKS = 48
_COLUMNS = 12
#: Rows were made if this share of a class, or of all, lies between two of its own class, and that
#: is at least this many of the sample. Chance puts up to 7% there, in two dimensions.
_MADE_SHARE, _FEWEST_MADE, _CHANCE_SHARE = 0.25, 10, 0.1
#: On a line of the data's own, rows lie between those of other classes too.
_OWN_CLASS_SHARE = 0.9
#: On a grid, a row lies a whole number of these parts of the way from one end to the other.
_GRID_PARTS = np.arange(2, 13)
_VALUES_PER_STEP = 2**16


def find_parents(
    rows: Rows, labels: NDArray[Any], order: Indices, near: Indices, threads: int
) -> Indices | None:
    """For the rows in ``order``, the places in it of their two parents; an original is its own.

    ``near`` lists the neighbours of a sample of the rows, each after the row itself.
    """
    sample, own = near[:, 0], labels[near[:, 0]]
    ends = _ends(rows[sample], rows, near[:, 1 : _RANKS + 1])
    is_between = (ends[:, 0] >= 0) & _is_irregular(*(rows[each] for each in (sample, *ends.T)))
    is_made = is_between & (labels[ends] == own[:, None]).all(axis=1)
    sizes, made = (
        np.bincount(own, minlength=labels.max() + 1),
        np.bincount(own, is_made, labels.max() + 1),
    )
    least = np.maximum(_MADE_SHARE * np.r_[sizes, len(own)], _FEWEST_MADE)
    if (np.r_[made, made.sum()] < least).all() or made.sum() < _OWN_CLASS_SHARE * is_between.sum():
        return None

    parents = np.arange(len(order)).repeat(2).reshape(-1, 2)
    for label in np.flatnonzero((made > _CHANCE_SHARE * sizes) | (sizes < _FEWEST_MADE)):
        members = np.flatnonzero(labels[order] == label)
        cells, originals = rows[order[members]], np.arange(len(members))
        # The nearest rows on a line may be made too, so the search narrows to those that are not.
        while len(originals) > 2:
            ends = _ends_among(cells, cells[originals], threads)
            is_made = ends[originals, 0] >= 0
            if not is_made.any():
                parents[members[ends[:, 0] >= 0]] = members[originals[ends[ends[:, 0] >= 0]]]
                break
            originals = originals[~is_made]
    return parents


def _is_irregular(rows: Rows, first: Rows, second: Rows) -> NDArray[np.bool_]:
    """Whether each row's line crosses the columns, and the row is at no simple fraction of it."""
    spans = second.astype(float) - first
    widest = np.abs(spans).argmax(axis=1)[:, None]
    part, span = (np.take_along_axis(each, widest, axis=1) for each in (rows - first, spans))
    parts = part / np.where(span == 0, 1, span) * _GRID_PARTS
    return (np.count_nonzero(spans, axis=1) > 1) & (np.abs(parts - parts.round()) > 1e-3).all(
        axis=1
    )


def _ends_among(queries: Rows, rows: Rows, threads: int) -> Indices:
    index = SearchIndex(rows, Geometry(), SearchOptions(expected_k=_RANKS), threads)
    return _ends(queries, rows, index.nearest(queries, min(_RANKS, len(rows)), False, threads)[1])


def _ends(queries: Rows, rows: Rows, near: Indices) -> Indices:
    """Two of each query's neighbours between which it lies, the nearer first; or -1 twice."""
    ranks = near.shape[1]
    ends = np.empty((len(queries), 2), np.int64)
    # Rows on a line stay on one when columns are dropped.
    columns = np.argsort(-rows[near[:_RANKS, -1]].astype(float).std(axis=0), kind="stable")[
        :_COLUMNS
    ]
    cells, width = rows.ravel(), rows.shape[1]
    step = _VALUES_PER_STEP // ranks**2
    for start in range(0, len(queries), step):
        part = slice(start, start + step)
        # Unlike take, NumPy's indexing by a table of places crashes if memory runs out.
        offsets = cells.take(near[part, :, None] * width + columns).astype(float)
        offsets -= queries[part].take(columns, axis=1).astype(float)[:, None]
        lengths = np.sqrt(np.square(offsets).sum(axis=2, keepdims=True))
        offsets /= np.where(lengths > 0, lengths, np.inf)
        # BLAS and einsum would end the process if memory ran out.
        products = (own[:, :, None] * own[:, None, :] for own in np.moveaxis(offsets, 2, 0).copy())
        cosines = reduce(np.add, products).reshape(len(offsets), -1)
        pairs = np.sort(np.c_[np.divmod(cosines.argmin(axis=1), ranks)], axis=1)
        is_straight = cosines.min(axis=1, keepdims=True) < _STRAIGHT - 1
        places = pairs + ranks * np.arange(len(pairs))[:, None]
        ends[part] = np.where(is_straight, near[part].take(places), -1)
    return ends
