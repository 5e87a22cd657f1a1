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
#: Rows were made if this share of one class lies between others, and hardly any of another class.
#: On a grid or a line, every class does.
_MADE_SHARE = 0.25
_CHANCE_SHARE = 0.05
_FEWEST_SAMPLED = 20
_VALUES_PER_STEP = 2**16


def find_parents(
    rows: Rows, labels: NDArray[Any], order: Indices, near: Indices, threads: int
) -> Indices | None:
    """For the rows in ``order``, the places in it of their two parents; an original is its own.

    ``near`` lists the neighbours of a sample of the rows, each after the row itself.
    """
    sample = near[:, 0]
    is_between = _ends(rows[sample], rows, near[:, 1 : _RANKS + 1])[:, 0] >= 0
    sizes = np.bincount(labels[sample])
    shares = np.bincount(labels[sample], is_between) / np.maximum(sizes, 1)
    seen = shares[sizes >= min(_FEWEST_SAMPLED, len(sample) // (2 * len(sizes)))]
    if seen.max() < _MADE_SHARE or seen.min() > _CHANCE_SHARE:
        return None

    parents = np.arange(len(order)).repeat(2).reshape(-1, 2)
    for label in np.flatnonzero(shares > _CHANCE_SHARE):
        members = np.flatnonzero(labels[order] == label)
        own, originals = rows[order[members]], np.arange(len(members))
        # The nearest rows on a line may be made too, so the search narrows to those that are not.
        while len(originals) > 2:
            ends = _ends_among(own, own[originals], threads)
            is_made = ends[originals, 0] >= 0
            if not is_made.any():
                parents[members[ends[:, 0] >= 0]] = members[originals[ends[ends[:, 0] >= 0]]]
                break
            originals = originals[~is_made]
    return parents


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
