"""The rows that a model holds, and which of them each of its metrics has learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearvote._base.run import Run
from nearvote._base.types import Indices, Mask, Rows
from nearvote._learning.learner import TrainingSet
from nearvote._learning.metric import LearnedMetric, learn_metrics
from nearvote._search.index import SearchIndex, SearchOptions
from nearvote._search.neighbors import Neighbors
from nearvote._space.geometry import LearnedGeometry
from nearvote._tuning.holdout import Holdout, Split
from nearvote._vote.task import Classes, Targets

#: A row's fold is the number of a fold metric that never saw it, or one of these: every metric
#: learned from it; the metric in use held it out; it was added after that was learned.
TRAINING, VALIDATION, ADDED = -1, -2, -3

#: From this many units on, some never teach the metric, so the figures are exactly its own. A
#: smaller table cannot spare them, and is cross-fitted on this many folds.
_FEWEST_TO_SPARE, _FOLDS = 5000, 4
_VALIDATION_SHARE, _VALIDATION_UNITS = 0.1, (1000, 50_000)
#: With fewer cases than this, a metric cannot be both trained and validated.
_FEWEST_TO_SPLIT = 10
#: Rows of one period do not vote for each other in training, as later rows will have none such.
_PERIODS = 16
#: With times, the metric in use trains for at most this many times the steps of a fold metric.
_LONGER_TRAINING = 4
#: Training counts a row as from this little to this much, relative to the mean, even at weight 0.
_MASS_LIMITS = (1e-6, 1e4)


@dataclass(frozen=True, eq=False)
class Weightless:
    """Weightless rows had a sample weight of 0. They are kept only to answer ``X=None``."""

    numbers: Indices
    rows: Rows


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Training rows are all that a model has of its table beyond what it needs to answer."""

    neighbors: Neighbors
    #: Trained as the metric in use was, each without one fold, whose rows it answers in its place.
    fold_metrics: Sequence[LearnedMetric] = ()
    weightless: Weightless | None = None


def can_split(holdout: Holdout) -> bool:
    return len(holdout.cases) >= _FEWEST_TO_SPLIT and bool(holdout.units.any())


def learned_rows(
    holdout: Holdout, cells: Rows, kinds: Sequence[str], options: SearchOptions, run: Run
) -> TrainingRows:
    """The rows under a metric that is learned from them. They borrow ``cells``."""
    everything = np.ones(len(holdout.facts), bool)
    folds = np.full(len(everything), TRAINING, np.int8)
    splits: list[Split] = []
    if not can_split(holdout):  # without a split there is next to no training
        metric, fold_metrics = learn(holdout, cells, kinds, splits, run)
        folds[:] = VALIDATION
    elif holdout.facts.times is not None:
        # The figures are those of predicting later rows, but the metric needs the latest most.
        splits = holdout.judging_splits(everything)
        fold_metrics = learn(holdout, cells, kinds, splits, run)[1] if splits else []
        # Only later rows show when training starts to learn the past by heart.
        most = _LONGER_TRAINING * fold_metrics[0].steps if fold_metrics else 0
        metric = learn(holdout, cells, kinds, [_validation_split(holdout)], run, most_steps=most)[0]
    elif holdout.units.max() < _FEWEST_TO_SPARE:
        splits = holdout.judging_splits(everything, _FOLDS)
        metric, fold_metrics = learn(holdout, cells, kinds, splits, run)
    else:
        split = _validation_split(holdout)
        metric, fold_metrics = learn(holdout, cells, kinds, [split], run)[0], []
        folds[split.validation] = VALIDATION
    for number, split in enumerate(splits):
        folds[split.validation] = number
    index = SearchIndex(cells, LearnedGeometry(metric), options, run.threads, borrows=True)
    neighbors = Neighbors(index, holdout.task, replace(holdout.facts, folds=folds))
    return TrainingRows(neighbors, fold_metrics)


def _validation_split(holdout: Holdout) -> Split:
    units = int(holdout.units.max()) + 1
    count = min(np.clip(_VALIDATION_SHARE * units, *_VALIDATION_UNITS), units / _FOLDS)
    return holdout.split_off(holdout.units < count)


def learn(
    holdout: Holdout,
    cells: Rows,
    kinds: Sequence[str],
    splits: Sequence[Split],
    run: Run,
    among: Mask | None = None,
    most_steps: int = 0,
) -> tuple[LearnedMetric, list[LearnedMetric]]:
    """A metric from all the splits, and one from each. Only rows ``among`` these teach them."""
    data = replace(_training_set(holdout, cells, kinds, among), most_steps=most_steps)
    is_original = True if holdout.is_made is None else ~holdout.is_made[data.rows]
    places = [
        (
            np.flatnonzero(split.training[data.rows]),
            np.flatnonzero(split.validation[data.rows] & is_original),
        )
        for split in splits
    ]
    with run.progress("learning") as progress:
        return learn_metrics(data, places, run.threads, progress)


def _training_set(
    holdout: Holdout, cells: Rows, kinds: Sequence[str], among: Mask | None
) -> TrainingSet:
    facts, task, cases = holdout.facts, holdout.task, holdout.cases
    chosen = slice(None) if among is None else among[cases.rows]
    rows, masses = cases.rows[chosen], cases.masses[chosen]
    repeated = 1 - holdout.repeats.observation_masses[chosen] / masses
    if isinstance(task, Classes) and task.class_weights is not None:
        masses = masses * task.class_weights[facts.outcomes[rows]]
    masses = np.clip(masses / (masses.mean() or 1), *_MASS_LIMITS)
    given = holdout.tamed_outcomes if isinstance(task, Targets) else facts.outcomes
    class_count, _, targets = task.for_core(given[rows])
    outcomes = given[rows] if targets is None else targets.reshape(len(rows), -1)
    repeats, groups = np.zeros(len(rows)), holdout.units[rows]
    if holdout.held_out == "rows":  # equal cells are then a coincidence, and fair evidence
        repeats, groups = masses * repeated, np.arange(len(rows))
    elif facts.times is not None and facts.groups is None:
        groups = (holdout.periods[rows] * _PERIODS).astype(np.int64)
    if np.count_nonzero(np.bincount(groups)) <= 2:  # with one held out, no row would have a voter
        groups = np.arange(len(rows))
    known = (outcomes, class_count, masses, repeats, groups.astype(np.int32))
    return TrainingSet(cells, kinds, rows, *known)
