"""Which metrics are trained on which rows, and whether the learned one is worth keeping."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearvote._base.run import Run
from nearvote._base.types import Rows
from nearvote._learning.learner import TrainingSet
from nearvote._learning.metric import LearnedMetric, learn_metrics
from nearvote._search.index import SearchIndex
from nearvote._search.neighbors import Neighbors, whole_rows
from nearvote._space.geometry import LearnedGeometry
from nearvote._tuning.calibration import DISTANCE_RANKS
from nearvote._tuning.cases import MAX_JUDGES
from nearvote._tuning.holdout import Fold, Holdout, Split
from nearvote._tuning.selection import Candidates, Choice
from nearvote._vote.task import Classes, Targets
from nearvote._vote.weighting import AUTO_SCHEMES
from nearvote.weights import Optimal, Uniform

#: The units (rows or groups) are dealt into parts, of which enough are held out to have this many
#: judges. The fewer those parts, the more networks share one, and the more like the final metric is
#: the one that is judged.
_ENOUGH_JUDGES = 1500
_FEWEST_PARTS, _MOST_PARTS = 4, 20
#: Rows of one period do not vote for each other in training, as later rows will have none such.
_PERIODS = 16
#: The plain metric is kept unless the learned one gains more than this share of the loss, and this
#: share of that gain's standard error. The final metric is a little better than the judged ones.
_WORTHWHILE_GAIN, _NOISE_SHARE = 0.01, 0.25
_PROBES = 256
#: Training counts a row as from this little to this much, relative to the mean, even at weight 0.
_MASS_LIMITS = (1e-6, 1e4)
_SCHEMES = (*(Optimal(distance_power=power) for power in (0, 2, 4, 8)), Uniform(distance_power=1))
_KS = (1, 2, 4, 7, 12, 20, 32, 50, 80, 140, 256)

#: A split, and all the rows in the metric that its taught ones gave.
Trained = tuple[Split, Neighbors]


class Learning:
    """A learning is one metric in the making, whose networks each leave out a split's judges."""

    def __init__(
        self,
        holdout: Holdout,
        neighbors: Neighbors,
        kinds: Sequence[str],
        splits: Sequence[Split],
        run: Run,
    ) -> None:
        """Without splits nothing can show what training gains, and there is next to none."""
        self._neighbors, self._threads = neighbors, run.threads
        data = _training_set(holdout, neighbors.index.rows(), kinds)
        places = [
            (np.flatnonzero(split.taught[data.rows]), np.flatnonzero(split.judged[data.rows]))
            for split in splits
        ]
        with run.progress("learning") as progress:
            self._final, self._by_split = learn_metrics(data, places, run.threads, progress)
        self._splits = splits

    def cross_fitted(self) -> list[Trained]:
        """All the rows in each split's metric. It must come before :meth:`finish`."""
        return [
            (split, self._in_space(self._by_split[number], borrows=True))
            for number, split in enumerate(self._splits)
        ]

    def finish(self) -> Neighbors:
        """All the rows, in the metric that all of them have taught. It ends the learning."""
        return self._in_space(self._final, borrows=False)

    def _in_space(self, space: LearnedMetric, borrows: bool) -> Neighbors:
        whole, geometry = self._neighbors.index, LearnedGeometry(space)
        index = SearchIndex(whole.rows(), geometry, whole.options, self._threads, borrows=borrows)
        return replace(self._neighbors, index=index)


def _training_set(holdout: Holdout, cells: Rows, kinds: Sequence[str]) -> TrainingSet:
    facts, task = holdout.facts, holdout.task
    cases, rows = holdout.cases, holdout.cases.rows
    masses = cases.masses
    if isinstance(task, Classes) and task.class_weights is not None:
        masses = masses * task.class_weights[facts.outcomes[rows]]
    masses = np.clip(masses / masses.mean(), *_MASS_LIMITS)
    class_count, _, targets = task.for_core(facts.outcomes[rows])
    outcomes = facts.outcomes[rows] if targets is None else targets.reshape(len(rows), -1)
    if isinstance(task, Targets):
        outcomes = holdout.tamed_outcomes[rows].reshape(len(rows), -1)
    repeats, groups = np.zeros(len(rows)), holdout.units[rows]
    if holdout.held_out == "rows":  # equal cells are then a coincidence, and fair evidence
        repeats = masses * (1 - holdout.repeats.observation_masses / cases.masses)
        groups = np.arange(len(rows))
    elif facts.times is not None and facts.groups is None:
        groups = (holdout.periods[rows] * _PERIODS).astype(np.int64)
    if np.count_nonzero(np.bincount(groups)) <= 2:  # with one held out, no row would have a voter
        groups = np.arange(len(rows))
    known = (outcomes, class_count, masses, repeats, groups.astype(np.int32))
    return TrainingSet(cells, kinds, rows, *known)


def shortlist(candidates: Candidates, folds: Sequence[Fold]) -> Candidates:
    """Where all is left open, the few votes that suit a learned metric and are quick to count."""
    if candidates.ks is not None or candidates.schemes != list(AUTO_SCHEMES):
        return candidates
    most = max(1, whole_rows(min(fold.mass for fold in folds)))
    return replace(candidates, schemes=list(_SCHEMES), ks=[k for k in _KS if k <= most])


def cross_fitted(
    holdout: Holdout, neighbors: Neighbors, kinds: Sequence[str], splits: Sequence[Split], run: Run
) -> list[Trained]:
    return Learning(holdout, neighbors, kinds, splits, run).cross_fitted()


def tuning_splits(holdout: Holdout) -> list[Split]:
    """One, two or four splits, so that the networks divide evenly. With times, the latest."""
    if holdout.facts.times is not None:
        return holdout.judging_splits()
    units = int(holdout.units.max()) + 1
    parts = int(np.clip(units // _ENOUGH_JUDGES, _FEWEST_PARTS, _MOST_PARTS))
    needed = _ENOUGH_JUDGES * parts / units
    return holdout.judging_splits(parts)[: 1 if needed <= 1 else 2 if needed <= 2 else 4]


def folds_of(holdout: Holdout, trained: Sequence[Trained]) -> list[Fold]:
    size = MAX_JUDGES // len(trained)
    return [holdout.fold(neighbors, split, size) for split, neighbors in trained]


def on_scale_of(
    final: Neighbors, holdout: Holdout, trained: Sequence[Trained], folds: Sequence[Fold]
) -> list[Fold]:
    """Each metric has a scale of its own. Rows that both learned from show the ratio."""

    def typical_distance(neighbors: Neighbors, probes: Rows) -> float:
        source = neighbors.near(probes, holdout.threads)(slice(0, len(probes)))
        return float(source.rank_distances(DISTANCE_RANKS).mean())

    rescaled, rows = [], holdout.cases.rows
    for (split, own), fold in zip(trained, folds, strict=True):
        probes = final.index.rows()[rows[split.taught[rows]][:_PROBES]]
        there, here = typical_distance(final, probes), typical_distance(own, probes)
        rescaled.append(replace(fold, distance_factor=there / here if there and here else 1.0))
    return rescaled


def is_worth_keeping(learned_choice: Choice, plain_choice: Choice) -> bool:
    gain, noise = learned_choice.gain_over(plain_choice)
    return gain > max(_WORTHWHILE_GAIN, _NOISE_SHARE * noise)
