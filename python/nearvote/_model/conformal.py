"""Sets and intervals that hold the truth as often as is asked, calibrated on held-out rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.run import Run
from nearvote._base.types import Floats, Mask, Rows
from nearvote._base.validation import require_share
from nearvote._model.error_sizes import ErrorSizes
from nearvote._model.evidence import VALUES_PER_STEP
from nearvote._model.model import Model
from nearvote._search.index import hash_rows
from nearvote._tuning.calibration import DISTANCE_RANKS, Calibration
from nearvote._vote.task import Classes, Targets

#: Many votes are unanimous, so their shares alone cannot be cut at any coverage. An unsure query's
#: are moved towards a half by at most this much, which orders equal shares and no others. Under a
#: fixed metric the far query is the unsure one. A learned metric's distances are not those in which
#: the held-out rows were judged, so there a hash of the row draws the lot.
_TIE_BREAK = 1e-9
#: The columns of wider rows are not read for signs of noise, as no single one says much.
_MOST_COLUMNS = 256
#: An interval reaches at least this share of the mean error, times the coverage.
_LEAST_FACTOR = 0.25


def predict_set(model: Model, X: Any, coverage: float, per_class: bool, run: Run) -> Mask:
    """queries x classes"""
    task, coverage = model.task, require_share("coverage", coverage)
    if not isinstance(task, Classes):
        raise ValueError("predict_set needs a model with one label column.")
    calibration = model.calibration(run)
    is_learned = model.space.geometry.is_learned
    scale = float(np.median(calibration.distances)) or float(calibration.distances.max()) or 1.0

    def doubts(shares: Floats, unsureness: Floats) -> Floats:
        return (shares - 0.5) * (_TIE_BREAK * unsureness - 1)

    def by_lot(rows: Rows) -> Floats:
        return hash_rows(rows, run.threads).astype(np.float64) * 2.0**-64

    def limits() -> Floats:
        unsureness = calibration.distances / (calibration.distances + scale)
        if is_learned:
            unsureness = by_lot(model.neighbors.index.rows()[calibration.rows])
        scores, labels = doubts(calibration.supports[:, 0], unsureness), calibration.outcomes[:, 0]
        if not per_class:
            return np.array([_quantile(scores, calibration, slice(None), coverage)])
        return np.array(
            [
                _quantile(scores, calibration, labels == place, coverage, f" of class {label!r}")
                for place, label in enumerate(task.classes.tolist())
            ]
        )

    def by_distance(source: _core.Source, rule: _core.Rule) -> Mask:
        logged, distances = source.logging_distances(DISTANCE_RANKS)
        return doubts(task.votes(logged, rule), (distances / (distances + scale))[:, None]) <= most

    most = model.remembered(f"sets {coverage} {bool(per_class)}", limits)
    if not is_learned:
        return model.answer(X, run, by_distance, VALUES_PER_STEP // len(task.classes) + 1)
    lots = by_lot(model.training_rows() if X is None else model.rows_of(X))
    return doubts(model.answer(X, run, task.votes), lots[:, None]) <= most


def predict_interval(model: Model, X: Any, coverage: float, run: Run) -> tuple[Floats, Floats]:
    """The lower and the upper ends. Each target has the coverage on its own."""
    task, coverage = model.task, require_share("coverage", coverage)
    assert isinstance(task, Targets)
    calibration = model.calibration(run)
    fitted = model.remembered("error sizes", lambda: _error_sizes(model, calibration))

    def factor(target: int) -> float:
        scores = fitted[target][1]
        # Where most answers are exact, as with a target that is mostly 0, the others set the width.
        least = _LEAST_FACTOR * coverage * np.average(scores, weights=calibration.weights)
        return max(_quantile(scores, calibration, slice(None), coverage), float(least))

    def summarise(source: _core.Source, rule: _core.Rule) -> Floats:
        logged, distances = source.logging_distances(DISTANCE_RANKS)
        return np.concatenate([*logged.means(rule, True), distances[:, None]], axis=1)

    targets = range(len(fitted))
    factors = model.remembered(f"intervals {coverage}", lambda: [*map(factor, targets)])
    means, spreads, (distances,) = np.split(model.answer(X, run, summarise).T, [len(fitted), -1])
    reads_cells = any(step.sign > 1 for sizes, _ in fitted for step in sizes.steps)
    columns = [*(model.training_rows() if X is None else model.rows_of(X)).T] if reads_cells else []
    reach = np.array(
        [factors[j] * fitted[j][0].of(spreads[j], [means[j], distances, *columns]) for j in targets]
    )
    low, high = (means - reach).T, (means + reach).T
    return (low, high) if task.shape else (low[:, 0], high[:, 0])


def _error_sizes(model: Model, held: Calibration) -> list[tuple[ErrorSizes, Floats]]:
    """For each target, the sizes, and each held-out row's error as a multiple of its size.

    The signs of noise are the prediction, the distance from the data, and then the columns.
    """
    rows, count = model.neighbors.index.rows(), held.observations()
    has_columns = model.space.geometry.has_columns and isinstance(rows, np.ndarray)
    columns = [*rows[held.rows].T] if has_columns and rows.shape[1] <= _MOST_COLUMNS else []
    fitted = []
    for errors, spreads, means in zip(held.errors.T, held.supports.T, held.answers.T, strict=True):
        signs = [means, held.distances, *columns]
        sizes = ErrorSizes(1.0, ())
        if errors.any():
            sizes = ErrorSizes.fit(errors, spreads, signs, held.weights, count)
        fitted.append((sizes, errors / sizes.of(spreads, signs)))
    return fitted


def _quantile(
    scores: Floats,
    calibration: Calibration,
    chosen: slice | NDArray[Any],
    coverage: float,
    of: str = "",
) -> float:
    """The least score that a new row's stays within, with a chance of ``coverage`` or more."""
    count = calibration.observations(chosen)
    needed = coverage / (1 - coverage)
    if count < needed * (1 - 1e-9):
        raise ValueError(
            f"There are too few rows for a coverage of {coverage:g}: it needs "
            f"{math.ceil(needed * (1 - 1e-9)):,} held-out rows{of}, and there are {count:,.0f}. "
            "Ask for less coverage, or fit on more rows."
        )
    order = np.argsort(scores[chosen])
    below = calibration.weights[chosen][order].cumsum()
    place = np.searchsorted(below / below[-1], coverage * (1 + 1 / count) - 1e-9)
    return float(scores[chosen][order[min(int(place), len(order) - 1)]])
