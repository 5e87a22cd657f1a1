"""The one function that makes a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.run import Run
from nearvote._base.types import Indices, Rows
from nearvote._model import inputs, learning
from nearvote._model.model import Model, Weightless
from nearvote._model.settings import Settings
from nearvote._search.index import SearchIndex
from nearvote._search.neighbors import Neighbors, RowFacts, TieRule, whole_rows
from nearvote._space.geometry import Geometry, Metric
from nearvote._space.space import Space
from nearvote._space.table import Table, read_training_table
from nearvote._space.training import TrainingCells
from nearvote._tuning.calibration import calibrate
from nearvote._tuning.clumps import with_clumps
from nearvote._tuning.holdout import Fold, Holdout
from nearvote._tuning.selection import Choice, choose, require_enough_mass
from nearvote._vote.task import Targets, Task, with_smoothing
from nearvote._vote.weighting import Weighting, Weights

#: With fewer cases than this, a metric cannot be both taught and judged.
_FEWEST_TO_SPLIT = 10
#: A column's middle is read off this many cases.
_SCALE_SAMPLE = 1000


@dataclass(frozen=True, eq=False)
class _Trial:
    """A trial is the training rows in one space, with the best vote that was found there."""

    space: Space
    neighbors: Neighbors
    dimension: int
    scheme: Weights
    k: int
    choice: Choice | None = None
    folds: Sequence[Fold] = ()
    #: The held-out loss in each of the spaces that it was compared with, and in its own.
    losses: dict[str, float] = field(default_factory=dict)


def fit_model(
    settings: Settings,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    time: Any = None,
    scalings: Sequence[str] | None = None,
) -> Model:
    """Copies and indexes the data, and makes the choices that the settings leave open.

    ``scalings`` lets a fixed metric take text, as a feature for each category. It lists some of
    "standard", "none" and "degrees", and held-out rows choose among them.
    """
    settings.search_options()  # finds a slip in the parameters before any work
    run = Run(settings.n_jobs, settings.verbose)
    with _core.DefaultArithmetic():
        table = read_training_table(X, settings.metric)
        task, facts, unit = _read_facts(settings, table.shape[0], y, sample_weight, groups, time)
        tie_rule = settings.draw_tie_rule()
        facts = replace(facts, priorities=tie_rule.priorities(len(facts)))
        return _Fitting(settings, table, task, facts, scalings, run).model(tie_rule, unit)


def _read_facts(
    settings: Settings, count: int, y: Any, sample_weight: Any, groups: Any, time: Any
) -> tuple[Task, RowFacts, float]:
    """Of the rows that have any weight; and the weight that counts as one row."""
    values = inputs.as_outcome_array(y, count)
    weights = inputs.as_sample_weights(sample_weight, count)
    kept: Indices | None = None
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        values, weights = values[kept], weights[kept]
    unit = inputs.weight_of_one_row(weights)
    masses = None if weights is None or (weights == unit).all() else weights / unit
    task: Task
    outcomes: NDArray[Any]
    if settings.classifies:
        task, outcomes = inputs.as_classes(
            values, masses, settings.class_weight, settings.vote_ties
        )
    else:
        task, outcomes = Targets(values.shape[1:]), inputs.as_targets(values, kept)
    held_apart = inputs.as_groups(groups, count, kept), inputs.as_times(time, count, kept)
    return task, RowFacts(outcomes, masses, None, kept, *held_apart), unit


class _Fitting:
    """A fitting holds what the steps of one fit share."""

    def __init__(
        self,
        settings: Settings,
        table: Table,
        task: Task,
        facts: RowFacts,
        scalings: Sequence[str] | None,
        run: Run,
    ) -> None:
        self.settings, self.table, self.task, self.facts = settings, table, task, facts
        self.scalings, self.run, self.candidates = scalings, run, settings.candidates()
        self.learns = settings.may_learn() and not table.is_sparse
        takes_missing = self.learns or settings.metric == "nan_euclidean"
        if table.is_sparse and settings.metric == "learned":
            raise ValueError('metric="learned" takes dense rows. Use "cosine" for sparse ones.')
        self.read = TrainingCells.of(
            table,
            facts.numbers,
            settings.column_kinds,
            learns=self.learns,
            takes_missing=takes_missing,
            encodes=scalings is not None,
        )
        self.space, self.cells, self.all_cells = (
            self.read.space,
            self.read.cells,
            self.read.all_cells,
        )
        self.held_out = ""

    def model(self, tie_rule: TieRule, weight_unit: float) -> Model:
        try:
            trial, unit = self._best_trial()
            # Clumps are found again when they are needed, so only the user's groups are kept.
            neighbors = trial.neighbors.with_facts(groups=self.facts.groups).built()
        except ValueError:
            self.read.name_bad_cell()
            raise
        task, facts, calibration = self.task, neighbors.facts, None
        require_enough_mass(trial.k, facts.total_mass, facts)
        n, vote = whole_rows(facts.total_mass), (trial.scheme, trial.k, trial.dimension)
        is_tuned = trial.choice is not None and not self._is_all_named()
        if trial.choice is not None:
            calibration = calibrate(task, *vote, trial.folds, self.held_out, self.run)
            task = with_smoothing(task, calibration.best_smoothing(task)) if is_tuned else task
        return Model(
            self.settings,
            trial.space,
            neighbors,
            task,
            Weighting.for_data(trial.scheme, trial.k, n, trial.dimension),
            trial.dimension,
            tie_rule,
            self.table.shape[0],
            weight_unit * unit,
            self._weightless(trial.space),
            trial.choice.results if trial.choice and is_tuned else None,
            trial.losses,
            calibration,
        )

    def _is_all_named(self) -> bool:
        return self.candidates.only_choice(2, 1) is not None

    def _best_trial(self) -> tuple[_Trial, float]:
        """And the mass that counts as one row in its k."""
        fixed = self._fixed_spaces()
        if self._is_all_named() and len(fixed) == 1:
            ((space, neighbors),) = fixed.values()
            return self._tuned(space, neighbors, None), 1.0

        holdout, unit = Holdout.of(self.cells, self.task, self.facts, self.run.threads), 1.0
        if self.candidates.leaves_k_open:
            holdout, unit = holdout.in_typical_rows()
        if self.learns:
            unlearned = self._neighbors(self.cells, Geometry(), self.facts)
            holdout = with_clumps(holdout, unlearned.index, self.read.kinds)
        else:
            holdout = with_clumps(holdout, next(iter(fixed.values()))[1].index, None)
        self.held_out = holdout.held_out
        fixed = {
            name: (space, replace(neighbors, facts=holdout.facts))
            for name, (space, neighbors) in fixed.items()
        }
        if self.learns:
            return self._learned_or_plain(holdout), unit
        trials = {name: self._tuned(*each, holdout) for name, each in fixed.items()}
        losses = {name: each.choice.loss for name, each in trials.items() if each.choice}
        best = trials[min(losses, key=losses.__getitem__, default=next(iter(trials)))]
        return replace(best, losses=losses if len(losses) > 1 else {}), unit

    def _fixed_spaces(self) -> dict[str, tuple[Space, Neighbors]]:
        """The spaces in the running that need no learning, by name. No index is built yet."""
        settings = self.settings
        name = "minkowski" if settings.metric == "auto" else settings.metric
        metric = Metric(name, settings.p, settings.metric_params)
        found = {} if self.learns else self.read.fixed(metric, self.scalings)
        return {
            title: (space, self._neighbors(rows, space.geometry, self.facts))
            for title, (space, rows) in found.items()
        }

    def _neighbors(self, rows: Rows, geometry: Geometry, facts: RowFacts) -> Neighbors:
        index = SearchIndex(rows, geometry, self.settings.search_options(), self.run.threads)
        return Neighbors(index, self.task, facts)

    def _tuned(self, space: Space, neighbors: Neighbors, holdout: Holdout | None) -> _Trial:
        """The best vote under a metric that has not learned from the rows."""
        # A built index would have to copy its rows to give them back.
        d = space.geometry.dimension(neighbors.index.rows() if space.columns else self.cells)
        foregone = self.candidates.foregone_choice(self.task, neighbors.facts, d)
        is_compared = self._is_all_named() and len(self.scalings or ()) > 1 and not self.learns
        if holdout is None or (foregone and not (is_compared and foregone[1] < len(self.facts))):
            assert foregone is not None
            return _Trial(space, neighbors, d, *foregone)
        folds = holdout.folds(neighbors)
        choice = choose(self.candidates, self.task, folds, d, self.run)
        return _Trial(space, neighbors, d, choice.scheme, choice.k, choice, folds)

    def _learned_or_plain(self, holdout: Holdout) -> _Trial:
        run, kinds, candidates = self.run, self.read.kinds, self.candidates
        plain = None
        if self.settings.metric == "auto" and (
            rival := self.read.plain(holdout.cases.rows[:_SCALE_SAMPLE])
        ):
            plain = rival[0], self._neighbors(rival[1], rival[0].geometry, holdout.facts)
        unlearned = self._neighbors(self.cells, Geometry(), holdout.facts)

        def finished(training: learning.Learning) -> tuple[Space, Neighbors]:
            final = training.finish()
            return self.read.learned(final.index.geometry), final

        is_too_small = len(holdout.cases) < _FEWEST_TO_SPLIT or not holdout.units.any()
        is_foregone = is_too_small or candidates.foregone_choice(self.task, holdout.facts, 1)
        if is_foregone and plain:
            return self._tuned(*plain, holdout)
        splits = [] if is_too_small else learning.tuning_splits(holdout)
        training = learning.Learning(holdout, unlearned, kinds, splits, run)
        if is_foregone:
            return self._tuned(*finished(training), holdout)

        trained = training.cross_fitted()
        folds = learning.folds_of(holdout, trained)
        d = trained[0][1].index.geometry.dimension(self.cells)
        candidates = learning.shortlist(candidates, folds)
        choice = choose(candidates, self.task, folds, d, run)
        losses = {"learned": choice.loss}
        if plain:
            plain_folds = learning.folds_of(holdout, [(split, plain[1]) for split, _ in trained])
            plain_d = plain[0].geometry.dimension(self.cells)
            plain_choice = choose(candidates, self.task, plain_folds, plain_d, run)
            losses["plain"] = plain_choice.loss
            if not learning.is_worth_keeping(choice, plain_choice):
                return replace(self._tuned(*plain, holdout), losses=losses)
        space, final = finished(training)
        folds = learning.on_scale_of(final, holdout, trained, folds)
        return _Trial(space, final, d, choice.scheme, choice.k, choice, folds, losses)

    def _weightless(self, space: Space) -> Weightless | None:
        if self.facts.numbers is None:
            return None
        numbers = np.delete(np.arange(self.table.shape[0]), self.facts.numbers)
        return Weightless(numbers, space.encode(self.all_cells[numbers]))
