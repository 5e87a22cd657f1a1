"""How a model's answers fared on held-out rows: the ground for its estimate, sets and intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.run import Run
from nearvote._base.types import Floats, Indices
from nearvote._search.neighbors import whole_rows
from nearvote._tuning.error_sizes import ErrorSizes
from nearvote._tuning.folds import BATCHES, Fold
from nearvote._tuning.selection import standard_errors
from nearvote._vote.task import Classes, LabelColumns, Targets, Task, label_columns
from nearvote._vote.weighting import Weighting
from nearvote.weights import RankWeights

#: A query's distance from the data is its mean distance over this many ranks.
DISTANCE_RANKS = 10
_VOTES_PER_STEP = 2**22
#: Choosing the best of many votes flatters about this many held-out rows. It shows on tiny tables.
_FLATTERED_ROWS = 1.0
MOST_SMOOTHING = 0.5
_SMOOTHINGS = np.geomspace(1e-6, MOST_SMOOTHING, 60)


@dataclass(frozen=True)
class Estimate:
    """An estimate of the error on new rows, from training rows that were held out.

    Attributes
    ----------
    error : float
        The share of wrong labels, or the root mean squared error.
    std_error : float
    held_out : str
        What was held out at a time: "rows", "copies" of a row, "clumps" of close rows, the given
        "groups", or the latest rows in "time".
    """

    error: float
    std_error: float
    held_out: str


@dataclass(frozen=True, eq=False)
class Calibration:
    """A calibration records the answers to held-out rows. Each array has a row for each of them.

    ``outcomes``, ``answers`` and ``supports`` have a column per label column or target.
    """

    held_out: str
    #: Their places among the model's rows.
    rows: Indices
    weights: Floats
    counts: Floats
    batches: Indices
    outcomes: NDArray[Any]
    #: The winning class's share of the vote, or the predicted target.
    answers: Floats
    #: The true class's share of the vote, or the spread of the neighbours' targets.
    supports: Floats
    #: 1 for a wrong class and 0 for the right one, or the size of the error.
    errors: Floats
    distances: Floats
    #: Sets and intervals must cover this many more of the rows, since those also chose the vote.
    flattered_rows: float = 0.0
    #: These two follow from the rows' cells, and are stored only by a model that has no rows: each
    #: row's lot among equal shares, and for each target the sizes of its errors.
    lots: Floats | None = None
    error_sizes: tuple[ErrorSizes, ...] = ()

    def after_tuning(self) -> "Calibration":
        return replace(self, flattered_rows=_FLATTERED_ROWS)

    def observations(self, chosen: Any = slice(None)) -> float:
        """How many independent rows of equal weight the chosen ones are worth."""
        weights, counts = self.weights[chosen], self.counts[chosen]
        shares = weights / (weights.sum() or 1)
        return float(1 / (shares**2 / counts).sum()) if shares.any() else 0.0

    def estimate(self, task: Task) -> Estimate:
        is_regression = isinstance(task, Targets)
        unit = float(self.errors.max()) or 1.0  # keeps the fourth powers in range
        losses = ((self.errors / unit) ** (2 if is_regression else 1)).mean(axis=1)
        mean = float(np.average(losses, weights=self.weights))
        variance = np.average((losses - mean) ** 2, weights=self.weights)
        std_error = math.sqrt(variance / max(self.observations() - 1, 1))
        if self.held_out != "rows":  # those of one batch are not independent
            sums = np.bincount(self.batches, self.weights * losses, BATCHES)[:, None]
            batch_weights = np.bincount(self.batches, self.weights, BATCHES).astype(float)
            std_error = max(std_error, float(standard_errors(sums.astype(float), batch_weights)[0]))
        if is_regression and mean > 0:
            mean, std_error = math.sqrt(mean), std_error / (2 * math.sqrt(mean))
        return Estimate(unit * mean, unit * std_error, self.held_out)

    def best_smoothing(self, task: Task) -> Floats:
        """For each label column, the one with the least log loss.

        One more row, whose class got no vote, is imagined: a sample without any proves little.
        """
        best = []
        for place, column in enumerate(label_columns(task)):
            labels, evens = self.outcomes[:, place], column.even_vote
            factors = 1 if column.class_weights is None else column.class_weights[labels]
            weights = self.weights * factors / np.sum(self.weights * factors)
            votes, even = self.supports[weights > 0, place], evens[labels[weights > 0]]
            shares = np.log(votes + _SMOOTHINGS[:, None] * (even - votes))
            fits = (shares * weights[weights > 0]).sum(axis=1) + np.log(
                _SMOOTHINGS
            ) / self.observations()
            best.append(_SMOOTHINGS[fits.argmax()] if np.count_nonzero(evens) > 1 else 0)
        return np.array(best, float)


def calibrate(
    task: Task, weighting: Weighting, d: float, folds: Sequence[Fold], held_out: str, run: Run
) -> Calibration:
    width = sum(len(column.classes) for column in label_columns(task))
    records: list[tuple[NDArray[Any], ...]] = []
    for fold in folds:
        judges, n = fold.judges, whole_rows(fold.mass)
        # A split of groups or times may have fewer rows than k, though the model has enough.
        may_shrink = held_out != "rows" and not isinstance(weighting.weights, RankWeights)
        k = min(weighting.k, max(n, 1)) if may_shrink else weighting.k
        if k > n:
            raise ValueError(
                f"k = {k} leaves no row to hold out: only {max(n, 0)} would remain to vote."
            )
        outcomes = judges.outcomes.reshape(len(judges), -1)
        with run.progress("calibrating") as progress:
            source_of = fold.reported.source_of(progress)
            step = _VOTES_PER_STEP // max(width, 1) + 1
            own_vote = Weighting.for_data(weighting.weights, k, n, d, weighting.tempers_matches)
            for part, source, rule in own_vote.batches(source_of, len(judges), step):
                *found, distances = _record(task, source, rule, outcomes[part])
                own = (judges.rows, judges.weights, judges.counts, judges.batches, outcomes)
                records.append(
                    (*(each[part] for each in own), *found, fold.distance_factor * distances)
                )
    columns: Any = map(np.concatenate, zip(*records, strict=True))
    return Calibration(held_out, *columns)


def _record(
    task: Task, source: _core.Source, rule: _core.Rule, outcomes: NDArray[Any]
) -> tuple[Floats, ...]:
    """The answers, their supports, their errors, and the distances from the data."""
    if isinstance(task, Targets):
        answers, spreads, distances = task.summary(source, rule, DISTANCE_RANKS)
        return answers, spreads, np.abs(answers - outcomes), distances
    logged, distances = source.logging_distances(DISTANCE_RANKS)
    if isinstance(task, Classes):
        by_column = [task.votes(logged, rule)]
        winners = task.winners(source, rule, by_column[0])[:, None]
    else:
        assert isinstance(task, LabelColumns)
        by_column = task.split(task.means(logged, rule))
        winners = np.stack([votes.argmax(axis=1) for votes in by_column], axis=1)
    rows = np.arange(len(outcomes))
    tops = np.stack([votes.max(axis=1) for votes in by_column], axis=1)
    right = np.stack([votes[rows, outcomes[:, j]] for j, votes in enumerate(by_column)], axis=1)
    return tops, right, (winners != outcomes).astype(float), distances
