"""Sets and intervals that hold the truth as often as is asked, calibrated on held-out rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.run import Run
from nearvote._base.types import Floats, Mask, Rows
from nearvote._base.validation import require_share
from nearvote._learning.texts import numbers_of
from nearvote._model.evidence import VALUES_PER_STEP
from nearvote._model.model import Batch, Model
from nearvote._search.index import hash_rows
from nearvote._tuning.calibration import DISTANCE_RANKS, Calibration
from nearvote._tuning.error_sizes import ErrorSizes
from nearvote._vote.task import Classes, Targets

#: Many votes are unanimous, so their shares alone cannot be cut at any coverage. An unsure query's
#: are moved towards a half by at most this much, which orders equal shares and no others. Under a
#: fixed metric the far query is the unsure one. A learned metric's distances need not be those in
#: which the held-out rows were judged, so there a hash of the row draws the lot.
_TIE_BREAK = 1e-9
#: The columns of wider rows are no covariates of the noise, as no single one says much.
_MOST_COLUMNS = 256
#: An interval reaches at least this share of the mean error, times the coverage.
_LEAST_FACTOR = 0.25


def predict_set(model: Model, X: Any, coverage: float, per_class: bool, run: Run) -> Mask:
    """queries x classes. Each set holds the predicted class."""
    task, coverage = model.task, require_share("coverage", coverage)
    if not isinstance(task, Classes):
        raise ValueError("predict_set needs a model with one label column.")
    calibration = _complete_calibration(model, run)
    lots = calibration.lots
    scale = model.remembered("distance scale", lambda: _scale_of(calibration.distances))

    def doubts(shares: Floats, unsureness: Floats) -> Floats:
        return (shares - 0.5) * (_TIE_BREAK * unsureness - 1)

    def limits() -> Floats:
        unsureness = calibration.distances / (calibration.distances + scale)
        scores = doubts(calibration.supports[:, 0], unsureness if lots is None else lots)
        if not per_class:
            return np.array([_quantile(scores, calibration, slice(None), coverage)])
        labels = calibration.outcomes[:, 0]
        return np.array(
            [
                _quantile(scores, calibration, labels == place, coverage, f" of class {label!r}")
                for place, label in enumerate(task.classes.tolist())
            ]
        )

    def sets_of(batch: Batch) -> Mask:
        if rows is None:
            logged, distances = batch.source.logging_distances(DISTANCE_RANKS)
            votes = task.votes(logged, batch.rule)
            unsureness = distances / (distances + scale)
        else:
            votes, unsureness = task.votes(batch.source, batch.rule), _lots(rows[batch.places], run)
        sets = doubts(votes, unsureness[:, None]) <= most
        sets[np.arange(len(sets)), task.winners(batch.source, batch.rule, votes)] = True
        return sets

    most = model.remembered(f"sets {coverage} {bool(per_class)}", limits)
    queries = model.queries(X)
    rows = None if lots is None else model.query_rows(queries)
    return model.collect(queries, run, sets_of, VALUES_PER_STEP // len(task.classes) + 1)


def predict_interval(model: Model, X: Any, coverage: float, run: Run) -> tuple[Floats, Floats]:
    """The lower and the upper ends. Each target has the coverage on its own."""
    task, coverage = model.task, require_share("coverage", coverage)
    assert isinstance(task, Targets)
    calibration = _complete_calibration(model, run)
    by_target = calibration.error_sizes

    def factor(sizes: ErrorSizes) -> float:
        # Where most answers are exact, as with a target that is mostly 0, the others set the width.
        least = _LEAST_FACTOR * coverage * np.average(sizes.scores, weights=calibration.weights)
        return max(_quantile(sizes.scores, calibration, slice(None), coverage), float(least))

    def ends_of(batch: Batch) -> Floats:
        answers, spreads, distances = task.summary(batch.source, batch.rule, DISTANCE_RANKS)
        columns = [] if rows is None else [*rows[batch.places].T]
        ends = np.empty((len(answers), 2, len(by_target)))
        for j, sizes in enumerate(by_target):
            reach = factors[j] * sizes.of(spreads[:, j], [answers[:, j], distances, *columns])
            ends[:, 0, j] = np.maximum(answers[:, j] - reach, sizes.least_target)
            ends[:, 1, j] = np.maximum(answers[:, j] + reach, sizes.least_target)
        return ends

    factors = model.remembered(f"intervals {coverage}", lambda: [*map(factor, by_target)])
    queries = model.queries(X)
    reads_cells = any(step.covariate > 1 for sizes in by_target for step in sizes.steps)
    rows = numbers_of(model.query_rows(queries)) if reads_cells else None
    low, high = model.collect(queries, run, ends_of).swapaxes(0, 1)
    return (low, high) if task.shape else (low[:, 0], high[:, 0])


def without_rows(model: Model) -> Model:
    """A binned model with all that its answers, sets and intervals need, and no training row."""
    if model.bins is None:
        raise ValueError(
            "Only a binned model can be saved without its rows, and this one's rows vote from "
            "their own places. Fit it with a number for voter_bins, such as 1024."
        )
    calibration, nothing = _complete_calibration(model, Run(model.settings.n_jobs)), np.empty(0)
    calibration = replace(calibration, rows=nothing.astype(np.int64))
    if isinstance(model.task, Targets):  # either would give the held-out rows' targets away
        calibration = replace(calibration, outcomes=nothing, answers=nothing)
    origin = model.origin and replace(model.origin, row_names=None)
    return replace(model, training=None, recorded=calibration, origin=origin)


def _complete_calibration(model: Model, run: Run) -> Calibration:
    """The calibration, with what sets or intervals take from the cells of its rows."""

    def complete() -> Calibration:
        held = model.calibration(run)
        if model.training is None:
            return held
        if isinstance(model.task, Targets):
            return replace(held, error_sizes=_error_sizes(model, held))
        if not model.space.geometry.is_learned:
            return held
        return replace(held, lots=_lots(model.neighbors.index.rows()[held.rows], run))

    return model.remembered("complete calibration", complete)


def _scale_of(distances: Floats) -> float:
    return float(np.median(distances)) or float(distances.max()) or 1.0


def _lots(rows: Rows, run: Run) -> Floats:
    """From 0 to 1. With so few bits, a stored lot cannot show that a given row was held out."""
    return (hash_rows(rows, run.threads) >> np.uint64(50)).astype(np.float64) * 2.0**-14


def _error_sizes(model: Model, held: Calibration) -> tuple[ErrorSizes, ...]:
    """The covariates are the prediction, the distance from the data, and then the columns."""
    rows, count = numbers_of(model.neighbors.index.rows()), held.observations()
    has_columns = model.space.geometry.has_columns and isinstance(rows, np.ndarray)
    columns = [*rows[held.rows].T] if has_columns and rows.shape[1] <= _MOST_COLUMNS else []
    are_signed = model.facts.outcomes.reshape(len(model.facts), -1).min(axis=0) < 0
    by_target = zip(held.errors.T, held.supports.T, held.answers.T, are_signed, strict=True)
    return tuple(
        replace(
            ErrorSizes.fit(
                errors,
                spreads,
                [means, held.distances, *columns],
                held.weights,
                count,
                hides_cells=model.bins is not None,
            ),
            least_target=-math.inf if is_signed else 0.0,
        )
        for errors, spreads, means, is_signed in by_target
    )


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
    level = coverage * (1 + 1 / count) + calibration.flattered_rows / count
    place = np.searchsorted(below / below[-1], level - 1e-9)
    return float(scores[chosen][order[min(int(place), len(order) - 1)]])
