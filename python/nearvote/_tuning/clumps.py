"""Finding rows that plainly come in tight clumps, such as repeated measurements of one subject.

A clump's rows would vote for each other and make the nearest row look perfect, so they are held
out together, as the user's groups are.
"""

import numpy as np

from nearvote._base.types import Floats, Indices, Labels, Rows
from nearvote._search.index import SearchIndex
from nearvote._tuning.cases import ranks_of
from nearvote._tuning.holdout import Holdout
from nearvote._vote.task import Classes, Targets

#: A clump has at most half this many other rows. The outer half shows how distances grow beyond it.
_RANKS = 48
_FEWEST_CASES = 100
_SAMPLED_CASES = 200
#: Among independent rows in d dimensions, j d log(distance j + 1 / distance j) is exponential with
#: mean 1. A gap is a value that chance gives to one row in a hundred, at this ratio or more.
_GAP_SURPRISE = 8
_GAP_RATIO = 1.5
#: Clumps matter if this share of the rows has one,
_CLUMPED_SHARE = 0.3
#: and if a clump's rows disagree at most this much, relative to the rows just beyond it.
_DISAGREEMENT_RATIO = 0.2
_QUERIES_PER_STEP = 2**16


def find_clumps(holdout: Holdout, index: SearchIndex, rows: Rows) -> Labels | None:
    """A group for each row, or None if the rows do not come in clumps. ``index`` holds ``rows``."""
    cases, threads = holdout.cases, holdout.threads
    if len(cases) < _FEWEST_CASES:
        return None
    # Repeats and the order of the rows must not matter, so only one row of each case is looked at.
    numbers = np.arange(len(cases))
    if len(cases) < rows.shape[0]:
        rows = rows[cases.rows]
        index = SearchIndex(rows, index.geometry, index.options, threads)
        own, outcomes = numbers, holdout.facts.outcomes[cases.rows]
    else:
        own, outcomes = cases.rows, holdout.facts.outcomes

    sample = own[:_SAMPLED_CASES]
    distances, near = index.nearest(rows[sample], _RANKS + 1, True, threads)
    sizes = _clump_sizes(distances)
    if np.mean(sizes > 1) < _CLUMPED_SHARE:
        return None
    values = outcomes.reshape(len(outcomes), -1)
    gaps = values[near].astype(float) - values[sample, None]
    is_regression = isinstance(holdout.task, Targets)
    differences = (gaps / (values.std(axis=0) + 1e-300)) ** 2 if is_regression else gaps != 0
    ranks, ends = np.arange(_RANKS + 1), sizes[:, None]
    inside = differences[(ranks > 0) & (ranks < ends)].mean()
    beyond = differences[(ends > 1) & (ranks >= ends) & (ranks < 2 * ends)].mean()
    if inside >= _DISAGREEMENT_RATIO * beyond:
        return None

    clumps = _connect(index, rows, threads)[own]
    # Where most classes are one clump each, as with a few photos per face, the clumps are the task.
    if isinstance(holdout.task, Classes) and clumps.max() < 2 * len(holdout.task.classes):
        return None
    # A clump is named by its first case, and a row follows the cases that have its cells.
    first_cases = np.unique(clumps, return_index=True)[1][clumps]
    points = ranks_of(holdout.cell_hashes)
    by_point = np.empty(points.max() + 1, np.int32)
    by_point[points[cases.rows]] = first_cases
    return by_point[points] if first_cases.any() else None


def _clump_sizes(distances: Floats) -> Indices:
    """How many of each query's nearest rows, itself included, lie before its widest gap."""
    half = _RANKS // 2
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.nan_to_num(np.diff(np.log(distances[:, 1:])), nan=0, posinf=0)
    terms = steps * np.arange(1, _RANKS)
    inverse_dimension = terms[:, half:].mean()
    steps, terms = steps[:, :half], terms[:, :half]
    is_gap = (steps > np.log(_GAP_RATIO)) & (terms > _GAP_SURPRISE * inverse_dimension)
    return np.where(is_gap.any(axis=1), (terms * is_gap).argmax(axis=1) + 2, 1)


def _connect(index: SearchIndex, rows: Rows, threads: int) -> Indices:
    """Numbers from 0 for the sets of rows that their clumps link."""
    from scipy.sparse import coo_matrix, csgraph  # slow to import, and seldom needed

    count, links = rows.shape[0], []
    for start in range(0, count, _QUERIES_PER_STEP):
        queries = rows[start : start + _QUERIES_PER_STEP]
        distances, near = index.nearest(queries, _RANKS + 1, True, threads)
        is_linked = (np.arange(_RANKS + 1) < _clump_sizes(distances)[:, None]) | (distances == 0)
        links.append(np.c_[start + is_linked.nonzero()[0], near[is_linked]])
    ends = np.concatenate(links).T
    graph = coo_matrix((np.ones(ends.shape[1], bool), ends), (count, count))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.int64)
