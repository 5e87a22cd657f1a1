"""How typical a query is of the training rows, as a p-value."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearvote._base.run import Run
from nearvote._base.types import Floats, Indices, Mask, Rows
from nearvote._learning.texts import numbers_of
from nearvote._model.model import Batch, Model
from nearvote._model.samples import weighted_sample
from nearvote._model.summary import are_clocks
from nearvote._model.training import ADDED, VALIDATION
from nearvote._space.columns import cells_of
from nearvote._tuning.calibration import DISTANCE_RANKS, Calibration
from nearvote._tuning.cases import MAX_JUDGES

#: Cells are compared in steps of about this many, which stay in the cache.
_CELLS_PER_STEP = 2**16
#: A column's usual range leaves out this share of the rows at each end.
_TAIL_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class _Extent:
    """An extent is where each column's cells usually lie.

    A metric may ignore a column or clip it, so distances alone would miss a wild cell.
    """

    low: Floats
    high: Floats
    #: What one unit of excess is in each column. It is infinite for a category, which has no size.
    units: Floats
    is_category: Mask
    is_complete: Mask
    #: The excess of a new category: the share of the held-out rows whose category was not new.
    novelties: Floats

    @classmethod
    def of(cls, model: Model, rows: Rows, judged: Indices, run: Run) -> "_Extent":
        times, sample = model.facts.times, judged
        if times is not None:  # only the latest rows judge, but last year's seasons will return
            sample = weighted_sample(rows, model.facts.row_masses(), MAX_JUDGES, run.threads)[0]
        ordered = np.sort(rows[sample].astype(float), axis=0)  # NaN comes last
        counts = np.count_nonzero(~np.isnan(ordered), axis=0)

        def ends(ranks: Indices) -> Floats:
            places = np.array([ranks, counts - 1 - ranks]).clip(0, np.maximum(counts - 1, 0))
            return np.take_along_axis(ordered, places, axis=0)

        low, high = np.sort(ends(np.maximum(1, (_TAIL_SHARE * counts).astype(int))), axis=0)
        least, most = ends(0 * counts)
        units = np.where(high > low, high - low, np.where(most > least, most - least, 1e-150))
        kinds = np.array(model.space.kinds or ["number"] * len(low))
        # Time goes on, so a date is usual for as long again as the training rows span.
        is_clock = are_clocks([*kinds], rows[sample], None if times is None else times[sample])
        high = np.where(is_clock, 2 * np.fmax.reduce(rows) - np.fmin.reduce(rows), high)
        is_category = (kinds == "category") | (kinds == "ignored")
        is_complete = ~np.isnan(rows.max(axis=0)) & (kinds != "ignored")
        if model.space.fills is not None and model.space.usual_gaps is not None:
            is_complete &= model.space.usual_gaps[0] == 0  # the stored rows have theirs filled
        novelties = is_category - _are_unique(rows[judged], rows, is_category).mean(axis=0)
        units = np.where(is_category, np.inf, units)
        return cls(low, high, units, is_category, is_complete, novelties)

    def excess(self, rows: Rows) -> Floats:
        """How far out each row's wildest cell is, in usual ranges. A new kind is up to 1."""
        found = np.zeros(len(rows))
        step = _CELLS_PER_STEP // rows.shape[1] + 1
        for start in range(0, len(rows), step):
            piece = rows[start : start + step]
            beyond = np.maximum(self.low - piece, piece - self.high) / self.units
            novelty = (np.isnan(piece) & self.is_complete) + (piece < 0) * self.novelties
            found[start : start + step] = np.fmax(beyond, novelty).max(axis=1)
        return found


class _Tail:
    """A tail gives a score's p-value: the share of held-out rows that score at least as high."""

    def __init__(self, scores: Floats, calibration: Calibration) -> None:
        order = np.argsort(scores)
        self._one_row = 1 / (calibration.observations() + 1)
        shares = calibration.weights[order] / calibration.weights.sum() * (1 - self._one_row)
        self._scores, self._from = scores[order], np.r_[shares[::-1].cumsum()[::-1], 0]

    def of_held_out(self, scores: Floats) -> Floats:
        return self._from[np.searchsorted(self._scores, scores)]

    def of_new(self, scores: Floats) -> Floats:
        """A new row counts itself, as each held-out one does."""
        return np.minimum(self.of_held_out(scores) + self._one_row, 1)


class _Typicality:
    """Typicality takes the rarer of a query's distance and excess, and calibrates that again."""

    def __init__(self, model: Model, run: Run) -> None:
        calibration, distances = model.calibration(run), _usual_distances(model, run)
        self._distances = _Tail(distances, calibration)
        rarities = self._distances.of_held_out(distances)
        self.extent: _Extent | None = None
        rows = numbers_of(model.neighbors.index.rows())
        if model.space.geometry.has_columns and isinstance(rows, np.ndarray):
            self.extent = extent = _Extent.of(model, rows, calibration.rows, run)
            judged = rows[calibration.rows]
            novelty = _are_unique(judged, rows, extent.is_category) * extent.novelties
            excess = np.maximum(extent.excess(judged), novelty.max(axis=1))
            self._excess = _Tail(excess, calibration)
            rarities = np.minimum(rarities, self._excess.of_held_out(excess))
        self._rarities = _Tail(-rarities, calibration)

    def p_values(self, distances: Floats, rows: Rows) -> Floats:
        rarities = self._distances.of_new(distances)
        if self.extent is not None:
            rarities = np.minimum(rarities, self._excess.of_new(self.extent.excess(rows)))
        return self._rarities.of_new(-rarities * (1 + 1e-9))


def _usual_distances(model: Model, run: Run) -> Floats:
    """For each held-out row of the calibration, how far from the data a row like it lies.

    Fold metrics never saw their rows, but are not the metric in use, which has learned from them.
    Each rank then takes the larger of the two distances.
    """
    held_out = model.calibration(run)
    folds, distances = model.facts.folds, held_out.distances
    if folds is None or np.isin(folds[held_out.rows], (VALIDATION, ADDED)).all():
        return distances
    in_use = model.held_out_rows(run, learns=False)
    there = in_use.calibration(model.task, model.weighting, model.dimension, run).distances
    levels = np.searchsorted(np.sort(distances), distances, "right") / len(distances)
    return np.maximum(distances, np.quantile(there, levels, method="higher"))


def _are_unique(judged: Rows, rows: Rows, is_category: Mask) -> Mask:
    """Whether each cell is a category that no other row has: it would be new, had the row been."""
    found = np.zeros(judged.shape, bool)
    for place in np.flatnonzero(is_category):
        codes, own = (
            np.nan_to_num(each[:, place], nan=-2).astype(int) + 2 for each in (rows, judged)
        )
        found[:, place] = (np.bincount(codes)[own] == 1) | (own == 1)
    return found


def typicality(model: Model, X: Any, run: Run) -> Floats:
    """For each row, the chance that one drawn like the training rows is at least as unusual."""
    if X is None:
        raise ValueError("typicality needs rows; it does not take X=None.")
    judge = model.remembered("typicality", lambda: _Typicality(model, run))

    def distances_of(batch: Batch) -> Floats:
        logged, distances = batch.source.logging_distances(DISTANCE_RANKS)
        logged.rank_distances(1)  # any consumer fills the log
        return distances

    queries = model.queries(X)
    distances = model.collect(queries, run, distances_of)
    unfilled = model.space.fills is not None  # a filled gap would look as typical as can be
    rows = (
        cells_of(model.space.arranged(queries.table), model.space.columns)
        if unfilled
        else queries.rows
    )
    return judge.p_values(distances, numbers_of(rows))
