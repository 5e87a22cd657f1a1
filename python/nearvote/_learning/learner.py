"""Training the networks of a learned metric, and merging them into one space.

Each network learns from most of the rows and is judged on others, which show when to stop. Those
that were denied the same rows give a metric that these rows may judge. Then all of them finish
on all the rows, and their outputs side by side are the final metric.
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
from nearvote._learning.features import MANY_ROWS, find_features, recounted
from nearvote._learning.learned import LearnedSpace, Singles
from nearvote._learning.recipe import Blueprint

#: The networks and the rows of a batch. On a small table networks differ more and overfit sooner,
#: so there are more of them, and their batches are smaller and noisier.
_SMALL_TABLE, _ON_SMALL_TABLES, _ON_OTHERS = 3000, (8, 128), (4, 256)
#: Training takes at most this many passes over the rows, within these numbers of steps. On a table
#: with more than _LONG_TABLE rows, the upper limit grows with this power of their number.
_MOST_EPOCHS, _STEP_LIMITS, _LONG_TABLE, _STEP_GROWTH = 100, (300, 600), 10_000, 0.6
#: The networks are judged after ever longer stints. Training stops when _PATIENCE of them in a row
#: end this share above the best loss. A loss that is merely flat may yet fall to an interaction.
_FIRST_STINT, _STINT_GROWTH, _PATIENCE, _CLEAR_RISE = 10, 1.5, 3, 0.03
_LEAST_STEPS = 250
#: The first stint is a pass over the rows, or this share of all steps if that is less.
_LONGEST_FIRST_STINT = 1 / 8
_JUDGED_ROWS, _VOTING_ROWS = 512, 768
#: What is judged is a running average of the parameters, over this share of the steps so far.
_AVERAGED_SHARE = 0.15
#: The pace rises over the first steps, and then falls slowly.
_WARM_UP_STEPS, _COOLING_STEPS, _COOLING_POWER = 10, 100, 0.15
#: The finish is this share of the best number of steps, at a pace that falls from this one to 0.
_FINISH_SHARE, _FINISH_PACE = 0.25, 0.5

#: The weights at which the networks' early state may join the final one. Each is judged among this
#: many voters, with the distances multiplied by whichever of these factors suits it.
_EARLY_SHARES, _MOST_VOTING_ROWS, _SHARPNESSES = (0.0, 0.8, 2.0), 3072, (0.5, 1.0, 2.0)

#: The trees that find the steps of the curves.
_TREES, _TREE_ROWS = 12, 4096
_AXIS_ROWS = 1000
#: The last principal axes are dropped while their variance is below this, and this share of all.
_DROPPED_VARIANCE, _DROPPED_SHARE = 0.1, 0.02
_SALIENCE_ROWS = 512
_TINY = 1e-30

Places = NDArray[np.uint32]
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


def learn_spaces(
    data: TrainingSet, splits: Sequence[Split], threads: int, progress: Progress = None
) -> tuple[LearnedSpace, list[LearnedSpace]]:
    """The final space, and for each split one that its validation rows have not taught.

    With a single split, those two are one and the same. Without splits nothing can show what
    training gains, and there is next to none.
    """
    learner = Learner(data, splits, threads)
    learner.train(progress)
    by_split = [] if len(splits) == 1 else [*map(learner.space_of, range(len(splits)))]
    final = learner.finish()
    return final, [final] if len(splits) == 1 else by_split


class Learner:
    """A learner is the networks of one metric, in training."""

    def __init__(
        self, data: TrainingSet, splits: Sequence[tuple[Indices, Indices]], threads: int
    ) -> None:
        """Each split is the places in `data.rows` of some taught rows, and of some held ones."""
        splits = splits or [(np.arange(len(data.rows)), np.arange(0))]
        self._data, self._threads, self._split_count = data, threads, len(splits)
        count, self._batch_rows = _ON_SMALL_TABLES if len(data.rows) < _SMALL_TABLE else _ON_OTHERS
        self._networks = range(max(count, len(splits)))
        self._taught, self._held = [], []
        for network in self._networks:
            turn, split = divmod(network, len(splits))
            taught, held = (places.astype(np.uint32) for places in splits[split])
            # Networks that share a split take different samples from the ends of these.
            self._taught.append(np.roll(taught, turn * _TREE_ROWS))
            self._held.append(np.roll(held, turn * _JUDGED_ROWS)[:_JUDGED_ROWS])
        self._steps, self._early_share = 0, 0.0
        self._least_dimensions = 1  # the final space keeps as many axes as any judged one
        self._early: list[Singles] = []

        table, is_category = data.cells, [kind == "category" for kind in data.kinds]
        repeats = data.masses / (data.masses - data.repeat_masses).clip(_TINY)
        self._known = np.unique(np.concatenate([training for training, _ in splits]))
        features = find_features(table, is_category, _observed(data, repeats, self._known))
        self._blueprint = Blueprint(features, round(repeats[self._known].sum()))
        classes = data.outcomes if data.class_count else None
        targets = None if data.class_count else _standardised(data.outcomes, self._known)
        facts = (classes, targets, data.masses, data.repeat_masses, data.groups)
        examples = _core.Examples(self._blueprint.architecture, table, data.rows, *facts, threads)
        outcomes = _tree_outcomes(data)
        samples = [taught[-_TREE_ROWS:] for taught in self._taught]
        gains = examples.split_gains(samples, outcomes, math.ceil(_TREES / len(outcomes)), threads)
        self._examples = examples
        own = [
            [recounted(feature, table, rows) for feature in features]
            for rows in (_observed(data, repeats, training) for training, _ in splits)
        ]
        recipes = [
            self._blueprint.recipe(own[network % len(splits)], gains[network], network)
            for network in self._networks
        ]
        self._trainer = _core.Trainer(examples, recipes)

    def space_of(self, split: int) -> LearnedSpace:
        """A metric that the split's held rows have not taught, until :meth:`finish`."""
        space = self._merged(self._networks[split :: self._split_count])
        self._least_dimensions = max(self._least_dimensions, space.dimensions)
        return space

    def finish(self) -> LearnedSpace:
        """Trains all networks a little further on all the rows, and merges them."""
        everyone = np.arange(len(self._data.rows), dtype=np.uint32)
        steps = max(_FIRST_STINT, int(_FINISH_SHARE * self._steps))
        paces = _FINISH_PACE * _pace(self._steps + _WARM_UP_STEPS) * np.linspace(1, 0, steps)
        taught = self._taught if self._split_count == 1 else [everyone] * len(self._networks)
        self._trainer.train(taught, self._batch_rows, paces, 1.0, [], self._threads)
        merged = self._merged(self._networks, self._least_dimensions)
        return replace(merged, importances=self._importances(self._known))

    def train(self, progress: Progress = None) -> None:
        """Trains for as long as the held rows gain."""
        if not all(len(held) for held in self._held):
            return
        trainer, trials = self._trainer, self._trials(_VOTING_ROWS)
        ends = _stint_ends(max(map(len, self._taught)), self._batch_rows)
        best_loss, worse_stints = math.inf, 0
        best = [trainer.parameters(network) for network in self._networks]
        for start, end in zip([0, *ends], ends, strict=False):
            paces, averaging = _pace(np.arange(start, end) + 1), min(1, 1 / (_AVERAGED_SHARE * end))
            shown = part_of(progress, start, end - start, ends[-1])
            losses = trainer.train(
                self._taught, self._batch_rows, paces, averaging, trials, self._threads, shown
            )
            loss = min(map(self._pooled, np.reshape(losses, (len(trials), -1)).T))
            self._early = self._early or [trainer.weights(network) for network in self._networks]
            worse_stints = worse_stints + 1 if loss > best_loss * (1 + _CLEAR_RISE) else 0
            if loss < best_loss:
                best_loss, self._steps = loss, end
                best = [trainer.parameters(network) for network in self._networks]
            if worse_stints >= _PATIENCE and end >= _LEAST_STEPS:
                break
        for network, parameters in enumerate(best):
            trainer.restore(network, parameters)
        if self._steps > ends[0]:
            self._early_share = self._best_early_share()

    def _best_early_share(self) -> float:
        """The weight at which the networks' early state best joins their present one.

        A batch is too sparse to reward fine detail, so training discards it. Among all the rows it
        may pay, and the early state still has it.
        """
        trials = self._trials(_MOST_VOTING_ROWS)
        outputs = [
            self._side_by_side([self._trainer.weights(network), self._early[network]]).embed(
                self._data.cells[self._data.rows[rows]], self._threads
            )
            for network, (rows, _) in enumerate(trials)
        ]
        width = self._blueprint.layer_widths[-1]

        def loss(share: float, sharpness: float) -> float:
            factors = np.repeat([1, share], width).astype(np.float32) * np.float32(sharpness)
            points = [
                own * factors if share else own[:, :width] * factors[:width] for own in outputs
            ]
            return self._pooled(self._examples.judge(trials, points, self._threads))

        best_loss, best_share = math.inf, 0.0
        for share in _EARLY_SHARES:
            if (found := min(loss(share, each) for each in _SHARPNESSES)) >= best_loss:
                break
            best_loss, best_share = found, share
        return best_share

    def _trials(self, voters: int) -> list[tuple[Places, int]]:
        pairs = zip(self._held, self._taught, strict=True)
        return [(np.concatenate([held, taught[-voters:]]), len(held)) for held, taught in pairs]

    def _pooled(self, losses: Sequence[float] | Floats) -> float:
        return float(np.average(losses, weights=[len(held) for held in self._held]))

    def _side_by_side(self, weights: Sequence[Singles]) -> LearnedSpace:
        blueprint, columns = self._blueprint, len(self._data.kinds)
        return LearnedSpace(
            np.full(columns, 1 / columns),
            blueprint.columns,
            blueprint.is_category,
            blueprint.curve_counts,
            blueprint.knot_counts,
            blueprint.knots,
            blueprint.layer_widths,
            np.stack(weights),
            np.eye(len(weights) * blueprint.layer_widths[-1], dtype=np.float32),
        )

    def _merged(self, networks: Sequence[int], least: int = 1) -> LearnedSpace:
        """The networks' outputs on their principal axes, so that what they share is kept once."""
        data, weights = self._data, [self._trainer.weights(network) for network in networks]
        if self._early_share:
            weights += [self._early[network] for network in networks]
        whole = self._side_by_side(weights)
        factors = np.full(whole.dimensions, 1 / math.sqrt(len(networks)), np.float32)
        factors[len(networks) * whole.layer_widths[-1] :] *= self._early_share
        sample = data.cells[data.rows[self._known[:_AXIS_ROWS]]]
        points = whole.embed(sample, self._threads) * factors
        most = min(whole.dimensions, self._blueprint.most_dimensions)
        projection = _core.principal_axes(points, most).T * factors[:, None]
        variances = replace(whole, projection=projection).embed(sample, self._threads).var(axis=0)
        rest = np.cumsum(variances[::-1])[::-1]
        kept = np.count_nonzero(rest > min(_DROPPED_VARIANCE, _DROPPED_SHARE * rest[0]))
        return replace(whole, projection=projection[:, : max(kept, least)].copy())

    def _importances(self, rows: Indices) -> Floats:
        """Each column's share in the squares of how much the loss responds to it."""
        sample = rows[:_SALIENCE_ROWS]
        saliences = sum(self._trainer.differentiate(each, sample)[2] for each in self._networks)
        squares = np.square(saliences) + _TINY
        totals = np.bincount(self._blueprint.columns, squares, len(self._data.kinds))
        return totals / totals.sum()


def _observed(data: TrainingSet, repeats: Floats, places: Indices) -> Indices:
    """The table's rows at these places, each as often as it was observed, up to many times."""
    return data.rows[places].repeat(np.rint(repeats[places].clip(1, MANY_ROWS)).astype(int))


def _pace(step: Any) -> Any:
    return np.minimum(step / _WARM_UP_STEPS, 1) * (1 + step / _COOLING_STEPS) ** -_COOLING_POWER


def _stint_ends(row_count: int, batch_rows: int) -> list[int]:
    """The steps after which the networks are judged."""
    epoch = max(1.0, row_count / batch_rows)
    growth = max(1.0, row_count / _LONG_TABLE) ** _STEP_GROWTH
    ends = [float(np.clip(_MOST_EPOCHS * epoch, *_STEP_LIMITS)) * growth]
    while ends[-1] / _STINT_GROWTH >= max(_FIRST_STINT, min(epoch, ends[0] * _LONGEST_FIRST_STINT)):
        ends.append(ends[-1] / _STINT_GROWTH)
    return [int(end) for end in reversed(ends)]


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
