"""Whether each column of a batch is spread as it was in the training rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.run import Run
from nearvote._base.types import Floats, Indices, Mask
from nearvote._base.validation import is_sparse
from nearvote._learning.texts import TextRows, numbers_of
from nearvote._model.contributions import cells_in, importances
from nearvote._model.model import Model
from nearvote._model.samples import weighted_sample
from nearvote._model.summary import MISSING, RANGES, UNSEEN, ColumnSummary, are_clocks
from nearvote._space.columns import NumberColumn, cells_of
from nearvote._space.space import Space
from nearvote._space.table import read_table

MOST_COLUMNS = 10_000
#: The summary rests on about this many cells, and on a number of rows within these limits.
_SAMPLED_CELLS, _SAMPLED_ROWS = 2**21, (2000, 50_000)
_CELLS_PER_STEP = 2**22
#: An edge lies this far from one cell to the next. No round number would be safe from being a cell.
_EDGE_PLACE = (math.sqrt(5) - 1) / 2


def can_drift(model: Model) -> bool:
    return model.space.geometry.has_columns and model.space.width <= MOST_COLUMNS


def kept_summary(model: Model, run: Run) -> ColumnSummary | None:
    """All that importances and drift need once the rows are gone."""
    if not can_drift(model):
        return None
    return replace(_summary_of(model, run), importances=importances(model, run))


def drift(model: Model, X: Any, run: Run) -> dict[str, NDArray[Any]]:
    """The columns of a table with a line for each of the model's columns."""
    if X is None:
        raise ValueError("drift needs rows; it does not take X=None.")
    tally = DriftTally(model, run)
    tally.add(X)
    shares = importances(model, run)
    unknown = np.full(model.space.width, np.nan)
    return tally.columns() | {"importance": unknown if shares is None else shares.copy()}


class DriftTally:
    """A drift tally counts the cells of some batches in the ranges of a model's summary."""

    def __init__(self, model: Model, run: Run) -> None:
        if not can_drift(model):
            raise ValueError(
                f"drift takes at most {MOST_COLUMNS:,} columns, and no precomputed distances. "
                "typicality judges whole rows under any metric."
            )
        self._space, self._summary = model.space, _summary_of(model, run)
        self._is_category = _are_of_kind(model.space, "category")
        self._counts = np.zeros((model.space.width, MISSING + 1))
        self._rows = 0

    def add(self, X: Any) -> None:
        space, table = self._space, self._space.arranged(read_table(X))
        if table.is_sparse and space.columns:
            table = replace(table, matrix=table.matrix.toarray())  # type: ignore[union-attr]
        cells, step = cells_of(table, space.columns, False), _CELLS_PER_STEP // space.width + 1
        columns = space.described_columns()
        for start in range(0, table.shape[0], step):
            for j, given in enumerate(_values(cells[start : start + step]).T):
                values, column = given, columns[j]
                if space.fills is not None:  # the stored rows have their gaps filled too
                    values = np.where(np.isnan(given), space.fills[j], given)
                    self._counts[j, MISSING] += np.isnan(given).sum()
                elif isinstance(column, NumberColumn) and not space.geometry.is_learned:
                    values = (given - column.center) * column.factor
                places = _ranges(values, self._summary.edges[j], self._is_category[j])
                self._counts[j] += np.bincount(places, minlength=MISSING + 1)
        self._rows += table.shape[0]

    def columns(self) -> dict[str, NDArray[Any]]:
        """Each event has a likelihood-ratio test, and a column's p-value is Bonferroni's."""
        if not self._rows:
            raise ValueError("drift needs at least one row.")
        summary, is_category = self._summary, self._is_category
        shares, rows = _events(self._counts, self._rows, is_category)
        usual, known, new = summary.shares, summary.observations, rows / summary.design_effects
        changes = np.where((known > 0) & (new > 0), shares - usual, 0)
        changes[summary.is_clock, :RANGES] = changes[summary.is_clock, :RANGES].clip(0)
        changes[:, UNSEEN] = changes[:, UNSEEN].clip(0)  # a batch may well keep to known ones
        pooled = (known * usual + new * shares) / np.maximum(known + new, 1e-300)
        evidence = known * _divergence(usual, pooled) + new * _divergence(shares, pooled)
        strongest = np.where(changes != 0, evidence, 0).max(axis=1).clip(0)
        tests = 2 + np.count_nonzero(np.diff(usual[:, :RANGES] * ~is_category[:, None]), axis=1)
        tests += is_category * np.count_nonzero(usual[:, :RANGES], axis=1)
        of_sets = is_category * np.abs(changes[:, :RANGES]).sum(axis=1) / 2
        return {
            "name": np.array([each.name for each in self._space.described_columns()], object),
            "p_value": np.minimum(tests * np.array([*map(math.erfc, np.sqrt(strongest))]), 1),
            "size": np.maximum(np.abs(changes).max(axis=1), of_sets),
            "missing": shares[:, MISSING],
            "unseen": shares[:, UNSEEN],
        }


def _divergence(shares: Floats, others: Floats) -> Floats:
    """Kullback and Leibler's, between coins with these chances."""
    own, other = (np.array([each, 1 - each]).clip(1e-300) for each in (shares, others))
    return np.sum(own * np.log(own / other), axis=0)


def _are_of_kind(space: Space, kind: str) -> Mask:
    return np.array([each.kind == kind for each in space.described_columns()])


def _values(cells: Any) -> Floats:
    """A text counts by its length."""
    values = np.array(cells.toarray() if is_sparse(cells) else numbers_of(cells), float, order="F")
    for place, texts in cells.texts.items() if isinstance(cells, TextRows) else ():
        values[:, place] += np.diff(texts.starts)
    return values


def _ranges(values: Floats, edges: Floats, is_category: bool) -> Indices:
    """Categories are dealt into sets by their codes: picking the common ones would bias them."""
    if is_category:
        places = np.where(values < 0, UNSEEN, values % RANGES)
    else:
        places = np.searchsorted(edges, values)
    return np.where(np.isnan(values), MISSING, places).astype(np.intp)


def _events(counts: NDArray[Any], total: Any, is_category: Any) -> tuple[Floats, Floats]:
    """Each event's share, and the rows that it is a share of: for a range, those in any range."""
    inside = counts[:, :RANGES]
    below = inside.cumsum(axis=1)
    hits = np.c_[np.where(np.reshape(is_category, (-1, 1)), inside, below), counts[:, RANGES:]]
    rows = np.where(np.arange(MISSING + 1) < RANGES, below[:, -1:], np.reshape(total, (-1, 1)))
    return (hits / np.where(rows > 0, rows, 1)).clip(0, 1), rows


def _summary_of(model: Model, run: Run) -> ColumnSummary:
    return model.summary or model.remembered("summary", lambda: _summarize(model, run))


def _summarize(model: Model, run: Run) -> ColumnSummary:
    space, facts, rows = model.space, model.facts, model.neighbors.index.rows()
    # Only whole weights are counts of rows. Others say what matters, and not what to expect.
    weights = facts.row_masses() * model.weight_unit
    weights = weights if np.allclose(weights, weights.round(), 1e-12, 0) else np.ones(len(facts))
    size = int(np.clip(_SAMPLED_CELLS // space.width, *_SAMPLED_ROWS))
    places, shares = weighted_sample(rows, weights, size, run.threads)
    cells = np.asfortranarray(cells_in(space, _values(rows[places])))
    # Equal rows were merged, though each is an observation. Unequal weights make for fewer.
    observations = min(weights.sum() ** 2 / np.square(weights).sum(), size)
    groups = None if facts.groups is None else np.unique(facts.groups[places], False, True)[1]
    is_category, found = _are_of_kind(space, "category"), []
    for values, has_codes in zip(cells.T, is_category, strict=True):
        edges = _edges(values[:0] if has_codes else values, shares)
        ranges = _ranges(values, edges, has_codes)
        counts = np.bincount(ranges, shares, MISSING + 1)[None]
        (usual,), (among,) = _events(counts, 1.0, has_codes)
        effects = np.ones(MISSING + 1)
        if groups is not None:
            effects = _design_effects(ranges, groups, shares, usual, has_codes)
        found.append((edges, usual, among * observations / effects, effects))
    edges, usual, known, effects = map(np.array, zip(*found, strict=True))
    if space.usual_gaps is not None:
        usual[:, UNSEEN] = space.usual_gaps[1]
    if space.fills is not None:  # the stored rows no longer show their gaps
        usual[:, MISSING] = 0 if space.usual_gaps is None else space.usual_gaps[0]
        known[:, MISSING] *= space.usual_gaps is not None
    known[_are_of_kind(space, "ignored")] = 0  # a batch's cells are not read, nor are its gaps
    kinds = [each.kind for each in space.described_columns()]
    is_clock = are_clocks(kinds, cells, None if facts.times is None else facts.times[places])
    return ColumnSummary(edges, usual, known, effects, is_clock)


def _edges(values: Floats, shares: Floats) -> Floats:
    """Of the gaps between cells, those that come nearest to making ranges of equal shares."""
    edges, is_known = np.full(RANGES - 1, np.inf), np.flatnonzero(~np.isnan(values))
    distinct, owners = np.unique(values[is_known], return_inverse=True)
    if len(distinct) > 1:
        below = np.bincount(owners, shares[is_known]).cumsum()
        levels = np.arange(1, RANGES) / RANGES * below[-1]
        gaps = np.unique(np.interp(levels, below[:-1], np.arange(len(below) - 1)).round()).astype(
            int
        )
        edges[: len(gaps)] = distinct[gaps] + _EDGE_PLACE * (distinct[gaps + 1] - distinct[gaps])
    elif len(distinct):  # a constant has a range to itself, which float32's rounding stays within
        edges[:2] = distinct[0] + np.array([-1, 1]) * (1e-6 * abs(distinct[0]) or 1e-300)
    return edges


def _design_effects(
    ranges: Indices, groups: Indices, shares: Floats, usual: Floats, is_category: bool
) -> Floats:
    """By how much the likeness of a group's rows raises the variance of each event's share."""
    width = MISSING + 1
    counts = np.bincount(groups * width + ranges, shares, (groups.max() + 1) * width)
    by_group = counts.reshape(-1, width)
    own, rows = _events(by_group, by_group.sum(axis=1), is_category)
    independent = usual * (1 - usual) * rows.sum(axis=0) * np.square(shares).sum()
    grouped = np.square((own - usual) * rows).sum(axis=0)
    return np.maximum(grouped / np.where(independent > 1e-15, independent, np.inf), 1)
