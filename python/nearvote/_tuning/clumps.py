"""Finding rows that give each other away, and must be held out together as a group's are.

There are two rules. Near-copies go together, if most rows have some and share their outcome with
them. And a row that was made between two others goes with both, which ``interpolation`` finds.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Indices, Rows
from nearvote._search.index import SearchIndex
from nearvote._space.geometry import Geometry
from nearvote._tuning.cases import ranks_of
from nearvote._tuning.holdout import Holdout
from nearvote._tuning.interpolation import find_parents
from nearvote._vote.task import Classes

#: Stands for the clump of a row that was added after they were found.
UNLINKED = -1
_FEWEST_CASES = 100
_SAMPLED_CASES = 200
#: The sample is searched this far, which finds clumps of up to half as many rows.
_RANKS = 128
#: A row's near-copies are those before a gap in its neighbours' distances that is this many times
#: the usual one. Chance leaves so wide a gap at one rank in 55.
_WIDE_GAP = 4
#: The distance grows by this factor across it, and is within this share of the last rank's before.
_CLEAR_STEP, _CLOSE = 1.2, 0.55
#: Their outcomes differ from the row's by at most this share of what the next rows' do. On real
#: tables of rows that are merely alike it is 0.64 or more, and on jittered copies 0.47 or less.
_SHARED_OUTCOME = 0.55
#: Fewer clumps than this are the shape of the data, which new rows will have too. So are those
#: that a class names, or a category with this many rows, such as a shop.
_FEWEST_CLUMPS, _ROWS_PER_SITE, _CLUMPS_PER_NAME = 30, 10, 3
_LINKS_PER_STEP = 2**22
_SCALE_SAMPLE = 1000
#: In rough rows, no cell lies more standard deviations from the mean than this.
_ROUGH_REACH = 5
_GOLDEN_ANGLE = 2.399963


def with_clumps(holdout: Holdout, index: SearchIndex, kinds: Sequence[str] | None) -> Holdout:
    """The holdout with the clump of each row, if there are any and the user gave no groups.

    Clumps that are known stay, and are linked anew if rows were added. ``index`` holds all the
    rows. Where ``kinds`` says how a metric is learned from them, they are searched in rough
    coordinates, which owe nothing to their outcomes.
    """
    facts, cases = holdout.facts, holdout.cases
    if facts.clumps is not None and facts.clumps.min() > UNLINKED:
        return holdout
    is_told = facts.groups is not None or facts.times is not None
    is_measurable = index.geometry.has_columns and "text" not in (kinds or ())
    is_sought = is_measurable and not is_told and len(cases) >= _FEWEST_CASES
    if not is_sought or (clumps := _clumps_of_cases(holdout, index, kinds)) is None:
        return replace(holdout, facts=replace(facts, clumps=None))
    points = ranks_of(holdout.cell_hashes)  # a row follows the cases that have its cells
    by_point = np.empty((points.max() + 1, 2), np.int32)
    by_point[points[cases.rows]] = clumps
    return replace(holdout, facts=replace(facts, clumps=by_point[points]))


def _clumps_of_cases(
    holdout: Holdout, index: SearchIndex, kinds: Sequence[str] | None
) -> Indices | None:
    """For each case, the places among the cases of two that name its clumps."""
    cases, threads, cells = holdout.cases, holdout.threads, index.rows()
    # Repeats and the order of the rows must not matter, so only one row of each case is looked at.
    rows, own, outcomes = cells, cases.rows, holdout.facts.outcomes
    if kinds is not None or len(cases) < cells.shape[0]:
        rows = cells[own] if kinds is None else _rough_rows(cells, kinds, own)
        own, outcomes = np.arange(len(cases)), outcomes[own]
        geometry = index.geometry if kinds is None else Geometry()
        index = SearchIndex(rows, geometry, index.options, threads)
    sample = rows[own[:_SAMPLED_CASES]]
    distances, near = index.nearest(sample, min(_RANKS, len(cases) // 2), True, threads)

    if isinstance(holdout.task, Classes) and isinstance(rows, np.ndarray) and rows.dtype != bool:
        places = [place for place, kind in enumerate(kinds or ()) if kind != "category"]
        numbers = rows if kinds is None or len(places) == rows.shape[1] else rows.take(places, 1)
        if (
            numbers.shape[1] > 1
            and (found := find_parents(numbers, outcomes, own, near, threads)) is not None
        ):
            return found
    reach = distances.shape[1] // 2 - 1
    wide_gap = _WIDE_GAP * (_gaps(distances)[:, reach:].mean() or np.inf)
    counts = _near_copy_counts(distances[:, : reach + 2], wide_gap, _CLEAR_STEP)
    # These forms of distance grow as its square.
    is_squared = index.geometry.form in (_core.DistanceForm.cosine, _core.DistanceForm.squared)
    counts *= (
        distances[np.arange(len(counts)), counts] < _CLOSE ** (1 + is_squared) * distances[:, -1]
    )
    # Rows that were added on their own do not make the known clumps any less real.
    is_known = holdout.facts.clumps is not None
    if not counts.any() or not (is_known or _give_each_other_away(outcomes[near], counts)):
        return None
    reach = min(reach, 2 * int(np.quantile(counts[counts > 0], 0.9)))
    clumps = _connect(index, rows, reach, wide_gap, threads)[own]
    sizes = np.bincount(clumps)
    # Clumps beyond the sample's reach are chains of links, as along one number among many flags.
    if np.count_nonzero(sizes > 1) < _FEWEST_CLUMPS or sizes[clumps].mean() > _RANKS / 2:
        return None
    if isinstance(holdout.task, Classes) and _are_named(clumps, outcomes[own], 1):
        return None
    for place in np.flatnonzero([kind == "category" for kind in kinds or ()]):
        if _are_named(clumps, cells[cases.rows, place], _ROWS_PER_SITE):
            return None
    return np.unique(clumps, return_index=True)[1][clumps, None].repeat(2, axis=1)


def _give_each_other_away(outcomes: NDArray[Any], counts: Indices) -> bool:
    """From the outcomes of each sampled row and its neighbours, and its number of near-copies."""
    rows, outcomes = np.flatnonzero(counts), outcomes.reshape(*outcomes.shape[:2], -1)
    own, around = outcomes[rows, :1], outcomes[rows[:, None], counts[rows, None] + np.arange(5)]
    gaps = np.abs(own - around) if outcomes.dtype.kind == "f" else own != around
    last_copy, beyond = gaps[:, 0].mean(axis=0), gaps[:, 1:].mean(axis=(0, 1))
    return 2 * len(rows) > len(counts) and bool((last_copy < _SHARED_OUTCOME * beyond).any())


def _are_named(clumps: Indices, codes: NDArray[Any], least_rows: int) -> bool:
    """Whether a clump is much of the rows of one code, and little of any other's."""

    def mean_company(*keys: NDArray[Any]) -> float:
        counts = np.unique(np.nan_to_num(np.c_[keys], nan=-1), axis=0, return_counts=True)[1]
        return float(counts @ counts / len(codes))

    of_both, of_code = mean_company(clumps, codes), mean_company(codes)
    is_nested = of_both > mean_company(clumps) / 2
    return is_nested and least_rows <= of_code <= _CLUMPS_PER_NAME * of_both


def _rough_rows(cells: Rows, kinds: Sequence[str], rows: Indices) -> Rows:
    """Coordinates of these rows, which are in random order, where all columns count about alike.

    A category is an angle on a circle, and a missing number is at the mean.
    """
    is_category = np.array(kinds) == "category"
    known = np.ma.masked_invalid(cells[rows[:_SCALE_SAMPLE]].astype(float))
    means, spreads = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    factors = 1 / np.where(spreads > 0, spreads, np.inf)
    rough = np.empty((len(rows), len(kinds) + is_category.sum()), np.float32)
    step = 2**16 // len(kinds) + 1
    for start in range(0, len(rows), step):
        piece, out = cells[rows[start : start + step]], rough[start : start + step]
        with np.errstate(over="ignore"):
            out[:, : len(kinds)] = ((piece - means) * factors).clip(-_ROUGH_REACH, _ROUGH_REACH)
        angles = piece[:, is_category] * _GOLDEN_ANGLE
        out[:, np.flatnonzero(is_category)], out[:, len(kinds) :] = np.cos(angles), np.sin(angles)
        out[np.isnan(out)] = 0
    return rough


def _gaps(distances: Floats) -> Floats:
    """j log(distance j + 1 / distance j) from j = 1 on, where distance 0 is a row's to itself.

    Among independent rows in d dimensions, these are exponential with the mean 1 / d at every j.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.nan_to_num(np.diff(np.log(distances[:, 1:])), nan=0, posinf=0)
    return steps * np.arange(1, steps.shape[1] + 1)


def _near_copy_counts(distances: Floats, wide_gap: float, step: float = 1) -> Indices:
    """How many neighbours each row has before its widest gap, of those that are wide enough."""
    gaps = _gaps(distances)
    least = np.maximum(wide_gap, np.log(step) * np.arange(1, gaps.shape[1] + 1))
    wide = np.where(gaps >= least, gaps, 0)
    return np.where(wide.any(axis=1), 1 + wide.argmax(axis=1), 0)


def _connect(index: SearchIndex, rows: Rows, reach: int, wide_gap: float, threads: int) -> Indices:
    """Numbers from 0 for the clumps. Two rows link if each is a near-copy of the other."""
    from scipy.sparse import csgraph, csr_matrix  # slow to import, and seldom needed

    count, step, links = rows.shape[0], _LINKS_PER_STEP // reach, []
    for start in range(0, count, step):
        distances, near = index.nearest(rows[start : start + step], reach + 2, True, threads)
        # Once clumps are known to be there, a narrower gap is evidence enough.
        last = _near_copy_counts(distances, wide_gap / 2)
        is_inside = (np.arange(reach + 2) <= last[:, None]) | (distances == 0)
        links.append(np.c_[start + is_inside.nonzero()[0], near[is_inside]])
    ends = np.concatenate(links).T
    graph = csr_matrix((np.ones(ends.shape[1], bool), tuple(ends)), (count, count))
    return csgraph.connected_components(graph.multiply(graph.T))[1].astype(np.int64)
