"""What stands behind a model's answers: the rows that voted, and how typical the query is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearvote import _core
from nearvote._base.run import Run
from nearvote._base.types import Floats, Indices, Rows
from nearvote._base.validation import require_count
from nearvote._model.model import Model
from nearvote._search.neighbors import RowFacts
from nearvote._space.columns import cells_of
from nearvote._space.table import read_table
from nearvote._tuning.calibration import DISTANCE_RANKS, Calibration
from nearvote._vote.task import Targets

#: Queries are taken in steps of about this many voters or cells, which bounds the memory.
VALUES_PER_STEP = 2**22
#: A column's usual range leaves out this share of the rows at each end.
_TAIL_SHARE = 0.01


def vote_shares(model: Model, X: Any, run: Run) -> Any:
    """A CSR matrix of queries x row numbers."""
    from scipy import sparse  # slow to import, and the command does not need it

    def shares_of(source: _core.Source, rule: _core.Rule, facts: RowFacts) -> Any:
        starts, places, shares, _ = source.row_shares(rule, model.task.class_weights, 0)
        shape = (len(starts) - 1, model.row_count)
        return sparse.csr_matrix((shares, facts.numbers_of(places), starts), shape=shape)

    parts = model.consume(X, run, shares_of, VALUES_PER_STEP // model.weighting.ranks + 1)
    matrix = parts[0][1] if len(parts) == 1 else sparse.vstack([each for _, each in parts], "csr")
    if X is not None:
        return matrix
    return matrix[np.argsort(np.concatenate([places for places, _ in parts]))]


def explain(model: Model, X: Any, top: int, run: Run) -> dict[str, NDArray[Any]]:
    """The columns of a table with a line for each of each query's ``top`` weightiest rows."""
    top = min(require_count("top", top), model.row_count)

    def weightiest(source: _core.Source, rule: _core.Rule, facts: RowFacts) -> Any:
        starts, places, shares, distances = source.row_shares(rule, model.task.class_weights, top)
        rows = facts.numbers_of(places).astype(np.int64)
        return np.diff(starts), rows, facts.outcomes[places], distances, shares

    parts = model.consume(X, run, weightiest, VALUES_PER_STEP // (top + 8) + 1)
    sizes, rows, outcomes, distances, shares = map(
        np.concatenate, zip(*(found for _, found in parts), strict=True)
    )
    queries = np.r_[tuple(places for places, _ in parts)].astype(np.int64).repeat(sizes)
    if X is None:
        queries = model.training_numbers[queries]
    name, labels = (
        "target" if isinstance(model.task, Targets) else "label",
        model.task.labels(outcomes),
    )
    by_column = labels.T if labels.ndim == 2 else [labels]
    names = [name] if len(by_column) == 1 else [f"{name}_{j + 1}" for j in range(len(by_column))]
    columns = {"query": queries, "row": rows, **dict(zip(names, by_column, strict=True))}
    columns |= {"distance": distances, "share": shares}
    order = np.argsort(queries, kind="stable") if X is None else slice(None)
    return {title: values[order] for title, values in columns.items()}


def quantiles(model: Model, X: Any, levels: ArrayLike, run: Run) -> Floats:
    """queries x levels, with the targets between them where there are several."""
    wanted = np.atleast_1d(np.asarray(levels, float))
    if wanted.ndim != 1 or not ((wanted >= 0) & (wanted <= 1)).all():
        raise ValueError(f"quantiles must be a list of numbers from 0 to 1, not {levels!r}.")
    assert isinstance(model.task, Targets)
    found = model.answer(X, run, lambda source, rule: source.quantiles(rule, wanted))
    return found if model.task.shape else found[:, 0]


@dataclass(frozen=True, eq=False)
class _Extent:
    """An extent is where each column's cells usually lie.

    A metric may ignore a column or clip it, so distances alone would miss a wild cell.
    """

    low: Floats
    high: Floats
    #: What one unit of excess is in each column. It is infinite for a category, which has no size.
    units: Floats
    is_category: NDArray[np.bool_]
    is_complete: NDArray[np.bool_]

    @classmethod
    def of(cls, rows: Rows, judged: Indices, kinds: tuple[str, ...] | None) -> "_Extent":
        ordered = np.sort(rows[judged].astype(float), axis=0)  # NaN comes last
        counts = np.count_nonzero(~np.isnan(ordered), axis=0)

        def ends(ranks: Indices) -> Floats:
            places = np.array([ranks, counts - 1 - ranks]).clip(0, np.maximum(counts - 1, 0))
            return np.take_along_axis(ordered, places, axis=0)

        low, high = np.sort(ends(np.maximum(1, (_TAIL_SHARE * counts).astype(int))), axis=0)
        least, most = ends(0 * counts)
        units = np.where(high > low, high - low, np.where(most > least, most - least, 1e-150))
        is_category = np.array(kinds or ["number"] * len(low)) == "category"
        is_complete = ~np.isnan(rows.max(axis=0))
        return cls(low, high, np.where(is_category, np.inf, units), is_category, is_complete)

    def excess(self, rows: Rows) -> Floats:
        """How far out each row's wildest cell is, in usual ranges. A new kind of cell is 1."""
        found = np.zeros(len(rows))
        step = VALUES_PER_STEP // 64 // rows.shape[1] + 1
        for start in range(0, len(rows), step):
            piece = rows[start : start + step]
            beyond = np.maximum(self.low - piece, piece - self.high) / self.units
            is_new = (np.isnan(piece) & self.is_complete) | ((piece < 0) & self.is_category)
            found[start : start + step] = np.fmax(beyond, is_new).max(axis=1)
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
        calibration, distances = model.calibration(run), model.usual_distances(run)
        self._distances = _Tail(distances, calibration)
        rarities = self._distances.of_held_out(distances)
        self.extent: _Extent | None = None
        if model.space.geometry.has_columns and isinstance(
            rows := model.neighbors.index.rows(), np.ndarray
        ):
            self.extent = extent = _Extent.of(rows, calibration.rows, model.space.kinds)
            judged = rows[calibration.rows]
            excess = np.maximum(extent.excess(judged), _is_unique(judged, rows, extent))
            self._excess = _Tail(excess, calibration)
            rarities = np.minimum(rarities, self._excess.of_held_out(excess))
        self._rarities = _Tail(-rarities, calibration)

    def p_values(self, distances: Floats, rows: Rows) -> Floats:
        rarities = self._distances.of_new(distances)
        if self.extent is not None:
            rarities = np.minimum(rarities, self._excess.of_new(self.extent.excess(rows)))
        return self._rarities.of_new(-rarities * (1 + 1e-9))


def _is_unique(judged: Rows, rows: Rows, extent: _Extent) -> NDArray[np.bool_]:
    """Whether a row has a category that no other has: it would be new, had the row been."""
    found = np.zeros(len(judged), bool)
    for place in np.flatnonzero(extent.is_category):
        codes, own = (
            np.nan_to_num(each[:, place], nan=-1).astype(int) + 1 for each in (rows, judged)
        )
        found |= np.bincount(codes)[own] == 1
    return found


def typicality(model: Model, X: Any, run: Run) -> Floats:
    """For each row, the chance that one drawn like the training rows is at least as unusual."""
    if X is None:
        raise ValueError("typicality needs rows; it does not take X=None.")
    judge = model.remembered("typicality", lambda: _Typicality(model, run))

    def distances_of(source: _core.Source, rule: _core.Rule) -> Floats:
        logged, distances = source.logging_distances(DISTANCE_RANKS)
        logged.rank_distances(1)  # any consumer fills the log
        return distances

    distances = model.answer(X, run, distances_of)
    unfilled = model.space.fills is not None  # a filled gap would look as typical as can be
    rows = cells_of(read_table(X), model.space.columns) if unfilled else model.rows_of(X)
    return judge.p_values(distances, rows)
