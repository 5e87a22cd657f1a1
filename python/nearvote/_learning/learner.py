"""Training the networks of a learned metric, and merging them into one space.

Each network learns from the training rows of one split, whose validation rows show when to stop.
The networks' outputs side by side are the metric, and one fast network then learns to imitate it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.progress import Progress, part_of
from nearvote._base.types import Floats, Indices, Labels, Rows
from nearvote._learning.distillation import distilled
from nearvote._learning.features import MANY_ROWS, find_features, recounted
from nearvote._learning.learned import LearnedSpace, Singles
from nearvote._learning.recipe import Blueprint, padded
from nearvote._learning.schedule import EarlyStopping, Schedule

#: A single split has this many networks. Several splits have at least the second number in all.
_NETWORKS = (2, 4)
#: A class is drawn more often by this power of how much rarer it is than the commonest one.
_BALANCING_POWER = 0.5
_MOST_REPEATS = 32
#: The trees that find the steps of the curves.
_TREES, _TREE_ROWS = 12, 4096
_AXIS_ROWS = 1000
#: The last principal axes are dropped while their variance is below this, and this share of all.
_DROPPED_VARIANCE, _DROPPED_SHARE = 0.1, 0.02
#: All the rows vote more densely than a batch, so finer axes pay more than training could see. Each
#: axis is divided by this power of its variance, down to this share of the first one's.
_WHITENING_POWER, _LEAST_STRETCHED_SHARE = 0.1, 1e-3
#: On fewer rows than this, distillation would take longer than the training did.
_LEAST_DISTILLED_ROWS = 256
#: A student is refused if its loss exceeds its teachers' by this share and this amount.
_LOST_SHARE, _LOST_AMOUNT = 0.15, 0.001
_TINY = 1e-30

#: The places in a training set's `rows` of some training rows, and of some validation rows.
Split = tuple[Indices, Indices]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A training set is some distinct `rows` of `cells` in random order, and a fact for each."""

    cells: Rows
    #: For each column "number", "date" or "category".
    kinds: Sequence[str]
    rows: Indices
    #: Class numbers, or with a `class_count` of 0, a column for each target, with its outliers
    #: pulled in.
    outcomes: NDArray[Any]
    class_count: int
    #: Positive, and about 1 for a typical row.
    masses: Floats
    #: The part of each mass that may vote for its own row: repeats that are not mere copies.
    repeat_masses: Floats
    #: Rows of one group do not vote for each other.
    groups: Labels
    #: A limit on the training beyond the schedule's own, or 0 for none.
    most_steps: int = 0


def learn_spaces(
    data: TrainingSet, splits: Sequence[Split], threads: int, progress: Progress = None
) -> tuple[LearnedSpace, list[LearnedSpace], int]:
    """The final space, for each split one that its validation rows did not teach, and the steps.

    With a single split, those two are one and the same. With several, the final space merges the
    very networks of the others, and has at least as many axes. Without splits nothing can show
    what training gains, and there is next to none.
    """
    ensemble = _Ensemble(data, splits or [(np.arange(len(data.rows)), np.arange(0))], threads)
    ensemble.train(progress)
    count = len(splits) if len(splits) > 1 else 0
    by_split = [ensemble.merged(slice(split, None, count)) for split in range(count)]
    final = ensemble.final(max((space.dimensions for space in by_split), default=1))
    return final, [final] if len(splits) == 1 else by_split, ensemble.steps


class _Ensemble:
    """An ensemble is the networks of one metric, in training. They take the splits in turn."""

    def __init__(self, data: TrainingSet, splits: Sequence[Split], threads: int) -> None:
        self._data, self._threads = data, threads
        self._networks = range(max(_NETWORKS[len(splits) > 1], len(splits)))
        self._known = np.flatnonzero(np.bincount(np.concatenate([split[0] for split in splits])))
        repeats = data.masses / (data.masses - data.repeat_masses).clip(_TINY)
        counts = np.rint(repeats.clip(1, MANY_ROWS)).astype(int)

        def observed(places: Indices) -> Indices:
            """With all cells that recur by chance: a new row must find their categories apart."""
            places = np.r_[places, np.setdiff1d(np.flatnonzero(counts > 1), places, True)]
            return data.rows[places].repeat(counts[places])

        is_category = [kind == "category" for kind in data.kinds]
        features = find_features(data.cells, is_category, observed(self._known))
        self._blueprint = Blueprint.for_table(features, round(repeats[self._known].sum()))
        self._schedule = Schedule(
            len(splits[0][0]), self._blueprint.slot_count, not data.class_count, data.most_steps
        )
        self._rows = self._located_rows()

        self._training: list[Indices] = []
        self._validations: list[tuple[Indices, int]] = []
        samples, voters = [], self._schedule.voters
        balanced = [[_balanced(data, places, split[0]) for places in split] for split in splits]
        for network in self._networks:
            turn, split = divmod(network, len(splits))
            training, validation = balanced[split]
            # Networks that share a split take different samples of it.
            samples.append(np.roll(splits[split][0], turn * _TREE_ROWS)[-_TREE_ROWS:])
            validation = np.roll(validation, turn * voters)[:voters]
            self._training.append(training)
            self._validations.append((np.r_[validation, training[-voters:]], len(validation)))

        outcomes = _tree_outcomes(data)
        trees = math.ceil(_TREES / len(outcomes))
        self._gains = self._rows.split_gains(samples, outcomes, trees, threads)
        by_split = [
            [recounted(feature, data.cells, rows) for feature in features]
            for rows in (observed(training) for training, _ in splits)
        ]
        recipes = [
            self._blueprint.recipe(
                by_split[network % len(splits)], gains, network, self._schedule.dropout
            )
            for network, gains in enumerate(self._gains)
        ]
        self._trainer = _core.Trainer(self._rows, recipes)
        self.steps, self._loss = 0, math.inf  # of the best round

    def train(self, progress: Progress) -> None:
        """Trains for as long as the validation rows gain, and then anneals the learning rate."""
        schedule, trainer = self._schedule, self._trainer
        sizes = [size for _, size in self._validations]
        if all(sizes):
            stopping = EarlyStopping()
            best = [trainer.parameters(network) for network in self._networks]
            for start, end in schedule.rounds():
                shown = part_of(progress, start, end - start, schedule.most_steps)
                losses = trainer.train(
                    self._training,
                    schedule.round(start, end),
                    self._validations,
                    self._threads,
                    shown,
                )
                by_scale = np.average(np.reshape(losses, (len(sizes), -1)), axis=0, weights=sizes)
                if stopping.is_best(by_scale.min(), end):
                    best = [trainer.parameters(network) for network in self._networks]
                    self.steps, self._loss = end, by_scale.min()
                if stopping.is_done:
                    break
            for network, parameters in enumerate(best):
                trainer.restore(network, parameters)
        shown = part_of(progress, 2, 1, 3)
        trainer.train(self._training, schedule.annealing(self.steps), [], self._threads, shown)

    def merged(self, networks: slice, least_axes: int = 1) -> LearnedSpace:
        """The networks' outputs on their principal axes, so that what they share is kept once."""
        weights = [self._trainer.weights(network) for network in self._networks[networks]]
        whole = self._blueprint.space(weights)
        # The sample comes from rows that these networks trained on.
        places = np.concatenate([own[:_AXIS_ROWS] for own in self._training[networks]])
        factor = np.float32(len(weights) ** -0.5)
        points = whole.embed(self._cells(np.unique(places)), self._threads) * factor
        most = min(whole.dimensions, self._blueprint.most_dimensions)
        axes, variances = _core.principal_axes(points, most)
        order = np.argsort(-variances, kind="stable")
        rest = np.cumsum(variances[order][::-1])[::-1]
        kept = np.count_nonzero(rest > min(_DROPPED_VARIANCE, _DROPPED_SHARE * rest[0]))
        order = order[: max(kept, least_axes)]
        stretches = factor * _stretches(variances[order])
        return replace(whole, projection=(axes[order] * stretches[:, None]).T.copy())

    def final(self, least_axes: int) -> LearnedSpace:
        """All the networks merged, and distilled into one unless that loses too much."""
        teachers = self.merged(slice(None), least_axes)
        if len(self._known) < _LEAST_DISTILLED_ROWS or not self.steps:
            return teachers
        places = _balanced(self._data, self._known, self._known)
        course = self._schedule.distillation(self.steps)
        student = distilled(
            teachers,
            self._blueprint,
            self._gains.mean(axis=0),
            self._data.cells,
            self._data.rows[places],
            course,
            self._threads,
        )
        # With several splits the teachers know these rows, and their loss on them is too low.
        bearable = max(self._loss_in(teachers), self._loss) * (1 + _LOST_SHARE) + _LOST_AMOUNT
        return student if self._loss_in(student) <= bearable else teachers

    def _loss_in(self, space: LearnedSpace) -> float:
        places, size = self._validations[0]
        points = np.zeros((len(places), padded(space.dimensions)), np.float32)
        points[:, : space.dimensions] = space.embed(self._cells(places), self._threads)
        return self._rows.validate(places, size, points)

    def _cells(self, places: Indices) -> Rows:
        return self._data.cells[self._data.rows[places]]

    def _located_rows(self) -> _core.LocatedRows:
        data = self._data
        classes = data.outcomes if data.class_count else None
        targets = None if data.class_count else _standardised(data.outcomes, self._known)
        facts = (classes, targets, data.masses, data.repeat_masses, data.groups)
        architecture = self._blueprint.architecture
        return _core.LocatedRows(architecture, data.cells, data.rows, *facts, self._threads)


def _stretches(variances: Singles) -> Singles:
    """Factors that whiten some axes a little, and keep their order and their total variance."""
    shares = (variances / (variances.max() or 1)).clip(_LEAST_STRETCHED_SHARE)
    stretches: Singles = shares**-_WHITENING_POWER
    return stretches * np.float32(math.sqrt(shares.sum() / (shares * stretches**2).sum()))


def _balanced(data: TrainingSet, places: Indices, training: Indices) -> Indices:
    """The places, with the classes that are rare in training repeated so that batches hold them."""
    if not data.class_count:
        return places
    counts = np.bincount(data.outcomes[training], minlength=data.class_count)
    repeats = ((counts.max() / counts.clip(1)) ** _BALANCING_POWER).astype(int)
    # A row's copies do not vote for it, so a class of a few rows would only be learned by heart.
    repeats = np.minimum(repeats, counts // MANY_ROWS).clip(1, _MOST_REPEATS)
    if repeats.max() == 1:
        return places
    return np.random.default_rng(0).permutation(places.repeat(repeats[data.outcomes[places]]))


def _tree_outcomes(data: TrainingSet) -> Indices:
    """The classes or targets that trees are grown for. Of two classes, one says it all."""
    count = 1 if data.class_count == 2 else data.class_count or data.outcomes.shape[1]
    return np.arange(min(count, _TREES))


def _standardised(targets: Floats, rows: Indices) -> Floats:
    """Each target with unit variance among the given rows."""
    targets = targets - targets[rows].mean(axis=0)
    largest = np.abs(targets[rows]).max(axis=0)
    largest[largest == 0] = 1
    # Within these limits the squares stay in range, even those of other rows in float32.
    targets = np.clip(targets, -1e3 * largest, 1e3 * largest) / largest
    spread = targets[rows].std(axis=0)
    return targets / np.where(spread > 0, spread, 1)
