"""Which metrics are trained on which rows, and whether the learned one is worth keeping."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearvote._base.run import Run
from nearvote._base.types import Mask, Rows
from nearvote._search.index import SearchIndex
from nearvote._search.neighbors import Neighbors
from nearvote._space.geometry import LearnedGeometry
from nearvote._space.learner import learn_metric
from nearvote._tuning.calibration import DISTANCE_RANKS
from nearvote._tuning.cases import MAX_JUDGES
from nearvote._tuning.holdout import Fold, Holdout, Split
from nearvote._tuning.selection import Choice
from nearvote._vote.task import Classes

#: Splits are trained one after another until they have this many judges.
_ENOUGH_JUDGES = 1000
#: Rows of one period do not vote for each other in training, as later rows will have none such.
_PERIODS = 16
#: The plain metric is kept unless the learned one gains more than this share, beyond the noise.
_WORTHWHILE_GAIN = 0.01
_PROBES = 256

#: A split, and all the rows in the metric that its taught ones gave.
Trained = tuple[Split, Neighbors]


def learned(
    holdout: Holdout, neighbors: Neighbors, kinds: Sequence[str], taught: Mask | None, run: Run
) -> Neighbors:
    """All the rows of ``neighbors``, in a metric that the ``taught`` ones give."""
    cases, facts, task = holdout.cases, holdout.facts, holdout.task
    places = np.arange(len(cases)) if taught is None else np.flatnonzero(taught[cases.rows])
    rows, masses = cases.rows[places], cases.masses[places]
    if isinstance(task, Classes) and task.class_weights is not None:
        masses = masses * task.class_weights[facts.outcomes[rows]]
        rows, masses = rows[masses > 0], masses[masses > 0]
    class_count, labels, targets = task.for_core(facts.outcomes[rows])
    outcomes = labels if targets is None else targets.reshape(len(rows), -1)
    is_timed = facts.times is not None and facts.groups is None
    groups = holdout.periods[rows] * _PERIODS if is_timed else holdout.units[rows]
    cells, options = neighbors.index.rows(), neighbors.index.options
    with run.progress("learning") as progress:
        space = learn_metric(
            cells,
            kinds,
            rows,
            outcomes,
            class_count,
            masses / masses.mean(),
            groups.astype(np.int32),
            run.threads,
            progress,
        )
    return replace(
        neighbors, index=SearchIndex(cells, LearnedGeometry(space), options, run.threads)
    )


def cross_fitted(
    holdout: Holdout, neighbors: Neighbors, kinds: Sequence[str], splits: Sequence[Split], run: Run
) -> list[Trained]:
    return [(split, learned(holdout, neighbors, kinds, split.taught, run)) for split in splits]


def tuning_splits(holdout: Holdout) -> list[Split]:
    splits, judges = [], 0
    for split in holdout.judging_splits():
        if judges < _ENOUGH_JUDGES:
            splits.append(split)
            judges += int(split.judged[holdout.cases.rows].sum())
    return splits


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
