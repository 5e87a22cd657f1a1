"""Finding rows that plainly come in tight clumps, such as repeated measurements of one subject.

A clump's rows would vote for each other and make the nearest row look perfect, so they are held
out together, as the user's groups are.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.types import Floats, Indices, Rows
from nearvote._search.index import SearchIndex
from nearvote._space.geometry import Geometry
from nearvote._tuning.cases import ranks_of
from nearvote._tuning.holdout import Holdout
from nearvote._tuning.interpolation import find_parents
from nearvote._vote.task import Classes, Targets

_FEWEST_CASES = 100
_SAMPLED_CASES = 200
#: The sample is searched this far, which finds clumps of up to a quarter as many rows.
_RANKS = 256
#: Clumps end in an octave of ranks whose gaps are this many times wider than those beyond it,
_GAP_RATIO = 1.5
#: if the nearest row disagrees with a query at most this much, relative to the rows just beyond,
_DISAGREEMENT_RATIO = 0.4
#: and if those disagree at least this often, so that there is something to get wrong.
_LEAST_DISAGREEMENT = 0.02
#: Where only some rows come in clumps, the others have no gap of this share of theirs.
_OWN_GAP_SHARE = 0.2
#: Clumps that a category column names, with this many rows each, are shops or sites that new rows
#: will come from too.
_ROWS_PER_SITE = 10
_CLUMPS_PER_SITE = 6
_LINKS_PER_STEP = 2**22
_SCALE_SAMPLE = 1000
#: In rough rows, no cell lies more standard deviations from the mean than this.
_ROUGH_REACH = 5
_GOLDEN_ANGLE = 2.399963


def with_clumps(holdout: Holdout, index: SearchIndex, kinds: Sequence[str] | None) -> Holdout:
    """The holdout with a group for each clump, if there are any and the user gave no groups.

    ``index`` holds all the rows. Where ``kinds`` says how a metric is to be learned from them, they
    are searched in rough coordinates, which owe nothing to their outcomes.
    """
    facts, cases = holdout.facts, holdout.cases
    is_told = facts.groups is not None or facts.times is not None
    if is_told or len(cases) < _FEWEST_CASES or not index.geometry.has_columns:
        return holdout
    if kinds is None:
        return _search(holdout, index) or holdout
    cells = index.rows()
    rows = _rough_rows(cells, kinds, cases.rows[:_SCALE_SAMPLE])
    found = _search(holdout, SearchIndex(rows, Geometry(), index.options, holdout.threads))
    if found is None or found.facts.groups is None:
        return holdout
    columns = (cells[cases.rows, place] for place, kind in enumerate(kinds) if kind == "category")
    clumps = found.facts.groups[cases.rows]
    return holdout if any(_are_sites(clumps, codes) for codes in columns) else found


def _are_sites(clumps: NDArray[Any], codes: NDArray[Any]) -> bool:
    """Whether the categories are large, and a clump is much of one and little of any other."""

    def mean_company(*keys: NDArray[Any]) -> float:
        counts = np.unique(np.nan_to_num(np.c_[keys], nan=-1), axis=0, return_counts=True)[1]
        return float(counts @ counts / len(codes))

    of_both, of_category = mean_company(clumps, codes), mean_company(codes)
    is_nested = of_both > mean_company(clumps) / 2
    return is_nested and _ROWS_PER_SITE <= of_category <= _CLUMPS_PER_SITE * of_both


def _rough_rows(cells: Rows, kinds: Sequence[str], sample: Indices) -> Rows:
    """Coordinates in which all columns count about alike, for use before a metric is learned.

    A category is an angle on a circle. A missing number is at the mean of the ``sample`` of rows.
    """
    is_category = np.array(kinds) == "category"
    known = np.ma.masked_invalid(cells[sample].astype(float))
    means, spreads = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    factors = 1 / np.where(spreads > 0, spreads, np.inf)
    rows = np.empty((len(cells), len(kinds) + is_category.sum()), np.float32)
    step = 2**16 // len(kinds) + 1
    for start in range(0, len(cells), step):
        piece, out = cells[start : start + step], rows[start : start + step]
        with np.errstate(over="ignore"):
            out[:, : len(kinds)] = ((piece - means) * factors).clip(-_ROUGH_REACH, _ROUGH_REACH)
        angles = piece[:, is_category] * _GOLDEN_ANGLE
        out[:, np.flatnonzero(is_category)], out[:, len(kinds) :] = np.cos(angles), np.sin(angles)
        out[np.isnan(out)] = 0
    return rows


def _search(holdout: Holdout, index: SearchIndex) -> Holdout | None:
    cases, threads, rows = holdout.cases, holdout.threads, index.rows()
    # Repeats and the order of the rows must not matter, so only one row of each case is looked at.
    own, outcomes = cases.rows, holdout.facts.outcomes
    if len(cases) < rows.shape[0]:
        rows, outcomes, own = rows[cases.rows], outcomes[cases.rows], np.arange(len(cases))
        index = SearchIndex(rows, index.geometry, index.options, threads)
    sample = own[:_SAMPLED_CASES]
    distances, near = index.nearest(rows[sample], min(_RANKS, len(cases) // 2), True, threads)

    # A row follows the cases that have its cells.
    def by_row(values: Indices) -> Indices:
        points = ranks_of(holdout.cell_hashes)
        by_point = np.empty((points.max() + 1, *values.shape[1:]), np.int64)
        by_point[points[cases.rows]] = values
        return by_point[points]

    task, second_groups = holdout.task, None
    parents = None
    if isinstance(task, Classes) and isinstance(rows, np.ndarray) and rows.dtype != bool:
        parents = find_parents(rows, outcomes, own, near, threads)
    if parents is not None:
        groups, second_groups = by_row(parents).T
    elif reach := _reach(distances, _disagreements(outcomes, near, isinstance(task, Targets))):
        wide_gap = float(np.quantile(_gaps(distances)[:, :reach].max(axis=1), 0.9))
        clumps = _connect(index, rows, reach, _OWN_GAP_SHARE * wide_gap, threads)[own]
        # Where classes are a clump each, as with a few photos per face, the clumps are the task.
        if clumps.max() < (2 * len(task.classes) if isinstance(task, Classes) else 2):
            return None
        groups = by_row(np.unique(clumps, return_index=True)[1][clumps])  # named by the first case
    else:
        return None
    facts = replace(holdout.facts, groups=groups.astype(np.int32))
    return replace(holdout, facts=facts, second_groups=second_groups, has_clumps=True)


def _gaps(distances: Floats) -> Floats:
    """j log(distance j + 1 / distance j) from j = 1 on, where distance 0 is a row's to itself.

    Among independent rows in d dimensions, these have the mean 1 / d at every j.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.nan_to_num(np.diff(np.log(distances[:, 1:])), nan=0, posinf=0)
    return steps * np.arange(1, steps.shape[1] + 1)


def _disagreements(outcomes: NDArray[Any], near: Indices, are_targets: bool) -> Floats:
    """By rank from 1 on: how often a row's class is not its query's, or how far off its target."""
    values = outcomes.reshape(len(outcomes), -1)[near]
    if not are_targets:
        return (values[:, 1:] != values[:, :1]).mean(axis=(0, 2))
    # As shares of the sample, outliers and units do not count.
    shares = [np.searchsorted(np.sort(own[0]), own) / own.shape[1] for own in values.T]
    return np.mean([np.abs(own[1:] - own[0]).mean(axis=1) for own in shares], axis=0)


def _reach(distances: Floats, disagreements: Floats) -> int:
    """The most rows that a clump has, roughly, or 0 if no clumps show."""
    gaps, widest, reach = _gaps(distances).mean(axis=0), _GAP_RATIO, 0
    for start in (2**octave for octave in range((len(gaps) // 3).bit_length())):
        ratio = gaps[start - 1 : 2 * start - 1].mean() / (gaps[3 * start - 1 :].mean() or np.inf)
        beyond = disagreements[2 * start - 1 : 4 * start - 1].mean()
        is_leaky = beyond >= max(_LEAST_DISAGREEMENT, disagreements[0] / _DISAGREEMENT_RATIO)
        if is_leaky and ratio >= widest:
            widest, reach = ratio, 3 * start
    return reach


def _connect(index: SearchIndex, rows: Rows, reach: int, least_gap: float, threads: int) -> Indices:
    """Numbers from 0 for the clumps. Two rows link if each is before the other's widest gap."""
    from scipy.sparse import csgraph, csr_matrix  # slow to import, and seldom needed

    count, step, links = rows.shape[0], _LINKS_PER_STEP // reach, []
    for start in range(0, count, step):
        distances, near = index.nearest(rows[start : start + step], reach + 2, True, threads)
        gaps = _gaps(distances)
        last = np.where(gaps.max(axis=1) >= least_gap, 1 + gaps.argmax(axis=1), 0)
        is_inside = (np.arange(reach + 2) <= last[:, None]) | (distances == 0)
        links.append(np.c_[start + is_inside.nonzero()[0], near[is_inside]])
    ends = np.concatenate(links).T
    graph = csr_matrix((np.ones(ends.shape[1], bool), tuple(ends)), (count, count))
    return csgraph.connected_components(graph.multiply(graph.T))[1].astype(np.int64)
