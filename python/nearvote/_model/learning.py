"""Which metrics are trained on which rows, and whether the learned one is worth keeping."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from nearvote._base.run import Run
from nearvote._base.types import Rows
from nearvote._search.index import SearchIndex
from nearvote._search.neighbors import Neighbors
from nearvote._space.geometry import LearnedGeometry
from nearvote._space.learned import LearnedSpace
from nearvote._space.learner import NETWORKS, Learner, TrainingSet
from nearvote._tuning.calibration import DISTANCE_RANKS
from nearvote._tuning.cases import MAX_JUDGES
from nearvote._tuning.holdout import Fold, Holdout, Split
from nearvote._tuning.selection import Choice
from nearvote._vote.task import Classes

#: A network is denied about this many units (rows or groups), within these numbers of parts.
_HELD_UNITS, _MOST_PARTS = 1250, 20
#: The networks' own metrics are searched until they have about this many judges.
_ENOUGH_JUDGES = 4000
#: Rows of one period do not vote for each other in training, as later rows will have none such.
_PERIODS = 16
#: The plain metric is kept unless the learned one gains more than this share, beyond the noise.
_WORTHWHILE_GAIN = 0.01
_PROBES = 256
#: In training, even a row of a class of weight 0 has this share of the mean mass.
_LEAST_MASS = 1e-6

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
            self._learner = Learner(data, places, run.threads)
            self._learner.train(progress)
        self._splits = splits

    def cross_fitted(self) -> Iterator[Trained]:
        """Valid only before :meth:`finish`."""
        for number, split in enumerate(self._splits):
            yield split, self._in_space(self._learner.space_of(number))

    def finish(self) -> Neighbors:
        """All the rows, in the metric that all of them have taught."""
        return self._in_space(self._learner.finish())

    def _in_space(self, space: LearnedSpace) -> Neighbors:
        whole = self._neighbors.index
        index = SearchIndex(whole.rows(), LearnedGeometry(space), whole.options, self._threads)
        return replace(self._neighbors, index=index)


def _training_set(holdout: Holdout, cells: Rows, kinds: Sequence[str]) -> TrainingSet:
    facts, task = holdout.facts, holdout.task
    rows, masses = holdout.cases.rows, holdout.cases.masses
    if isinstance(task, Classes) and task.class_weights is not None:
        masses = masses * task.class_weights[facts.outcomes[rows]]
    masses = np.maximum(masses / masses.mean(), _LEAST_MASS)
    class_count, labels, targets = task.for_core(facts.outcomes[rows])
    outcomes = labels if targets is None else targets.reshape(len(rows), -1)
    is_timed = facts.times is not None and facts.groups is None
    groups = holdout.periods[rows] * _PERIODS if is_timed else holdout.units[rows]
    return TrainingSet(cells, kinds, rows, outcomes, class_count, masses, groups.astype(np.int32))


def cross_fitted(
    holdout: Holdout, neighbors: Neighbors, kinds: Sequence[str], splits: Sequence[Split], run: Run
) -> list[Trained]:
    return list(Learning(holdout, neighbors, kinds, splits, run).cross_fitted())


def tuning_splits(holdout: Holdout) -> list[Split]:
    """A split for each network, or with times the few latest ones."""
    if holdout.facts.times is not None:
        return holdout.judging_splits()
    parts = np.clip((holdout.units.max() + 1) // _HELD_UNITS, NETWORKS, _MOST_PARTS)
    return holdout.judging_splits(int(parts))[:NETWORKS]


def with_enough_judges(holdout: Holdout, trained: Iterable[Trained]) -> list[Trained]:
    """The first few. Each costs an index of all the rows."""
    kept, units = [], 0
    for split, neighbors in trained:
        kept.append((split, neighbors))
        units += np.count_nonzero(np.bincount(holdout.units[split.judged]))
        if units >= _ENOUGH_JUDGES:
            break
    return kept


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
    return gain > max(_WORTHWHILE_GAIN, noise)
