"""The one function that makes a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.run import Run
from nearvote._base.types import Indices
from nearvote._model import inputs
from nearvote._model.contenders import Contender, learned_contenders
from nearvote._model.held_out import HeldOutRows
from nearvote._model.model import Model
from nearvote._model.settings import Settings
from nearvote._model.training import TrainingRows, Weightless, can_split, learned_rows
from nearvote._search.bins import BinnedIndex, Bins
from nearvote._search.index import SearchIndex
from nearvote._search.neighbors import Neighbors, RowFacts, TieRule, whole_rows
from nearvote._space.geometry import Geometry, Metric
from nearvote._space.space import Space
from nearvote._space.table import read_training_table
from nearvote._space.training import Candidate, TrainingCells, is_all_numbers, learned_kinds
from nearvote._tuning.calibration import Estimate
from nearvote._tuning.clumps import with_clumps
from nearvote._tuning.holdout import Holdout
from nearvote._tuning.selection import Choice, cheapest, choose, require_enough_mass
from nearvote._vote.task import Targets, Task, with_smoothing
from nearvote._vote.weighting import Weighting, Weights

#: A column's middle is read off this many cases.
_SCALE_SAMPLE = 1000
#: A fold metric has learned from fewer rows than the final one, and has about this much more loss.
_FOLD_METRICS_LAG = 1.03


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
    with _core.DefaultArithmetic():
        table = read_training_table(X, settings.metric)
        task, facts, unit = _read_facts(settings, table.shape[0], y, sample_weight, groups, time)
        tie_rule = settings.draw_tie_rule()
        facts = replace(facts, priorities=tie_rule.priorities(len(facts)))
        if table.is_sparse and settings.metric == "learned":
            raise ValueError('metric="learned" takes dense rows. Use "cosine" for sparse ones.')
        learns = not table.is_sparse and (
            settings.may_learn()
            or (settings.metric == "auto" and not is_all_numbers(table, settings.column_kinds))
        )
        read = TrainingCells.of(
            table,
            facts.numbers,
            settings.column_kinds,
            learns=learns,
            takes_missing=learns or settings.metric == "nan_euclidean",
            encodes=scalings is not None,
        )
        run = Run(settings.n_jobs, settings.verbose)
        fitting = _Fitting(settings, read, task, facts, tie_rule, unit, run)
        try:
            return (fitting.learned() if learns else fitting.fixed(scalings)).ready()
        except ValueError:
            read.name_bad_cell()
            raise


def _read_facts(
    settings: Settings, count: int, y: Any, sample_weight: Any, groups: Any, time: Any
) -> tuple[Task, RowFacts, float]:
    """Returns the task, the facts of the rows that have any weight, and the weight of one row."""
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
        task = Targets(values.shape[1:], settings.predicts_medians())
        outcomes = inputs.as_targets(values, kept)
    held_apart = inputs.as_groups(groups, count, kept), inputs.as_times(time, count, kept)
    return task, RowFacts(outcomes, masses, None, kept, *held_apart), unit


def _fails_in_use(
    winner: Contender, contenders: Sequence[Contender], model: Model, expected: Estimate, run: Run
) -> bool:
    """Whether the few leading axes that served the fold metrics do not serve the metric in use.

    That metric has learned from the judges, so it should do no worse on them.
    """
    rivals = [each for each in contenders if each.name == winner.name]
    if not winner.training.fold_metrics or all(e.dimension <= winner.dimension for e in rivals):
        return False
    in_use = winner.held_out.among(winner.held_out.views[0].neighbors)
    found = in_use.calibration(model.task, model.weighting, model.dimension, run)
    return found.estimate(model.task).error > expected.error + 2 * expected.std_error


@dataclass
class _Fitting:
    """A fitting holds what the steps of one fit share."""

    settings: Settings
    read: TrainingCells
    task: Task
    facts: RowFacts
    tie_rule: TieRule
    #: The sample weight that counts as one row in k.
    weight_unit: float
    run: Run

    def fixed(self, scalings: Sequence[str] | None) -> Model:
        settings = self.settings
        name = "minkowski" if settings.metric == "auto" else settings.metric
        spaces = self.read.fixed(Metric(name, settings.p, settings.metric_params), scalings)
        indexes = {title: self._index(each) for title, each in spaces.items()}
        (space, _), index = next(iter(spaces.values())), next(iter(indexes.values()))
        if settings.candidates().is_named and len(spaces) == 1:
            d, rows = index.dimension(), TrainingRows(Neighbors(index, self.task, self.facts))
            vote = settings.candidates().only_choice(whole_rows(self.facts.total_mass), d)
            assert vote is not None
            return self._model(space, rows, vote, d)
        holdout = self._holdout(index, None)
        return self._best(
            [self._rival(title, spaces[title][0], each, holdout) for title, each in indexes.items()]
        )

    def learned(self) -> Model:
        settings, read, votes = self.settings, self.read, self.settings.candidates()
        options, cells = settings.search_options(), read.cells.copy()
        holdout = self._holdout(SearchIndex(cells, Geometry(), options, 1), read.kinds)
        plain = None
        if settings.metric == "auto" and settings.most_bins() in (None, "auto"):
            found = read.plain(holdout.cases.rows[:_SCALE_SAMPLE])
            plain = found and self._rival("plain", found[0], self._index(found), holdout)
        is_foregone = not votes.is_named and votes.foregone_choice(self.task, holdout.facts, 1)
        if plain and {*read.kinds} == {"number"} and (is_foregone or not can_split(holdout)):
            return self._best([plain])

        training = learned_rows(holdout, cells, read.kinds, options, self.run)
        space = read.learned(training.neighbors.index.geometry)
        held_out = HeldOutRows.of(training, holdout, self.run)
        contenders = learned_contenders(space, training, held_out, settings)
        if not plain or not can_split(holdout):
            return self._best(contenders)
        judged_alike = held_out.among(plain.training.neighbors)
        rival = replace(plain, held_out=judged_alike, votes=contenders[0].votes)
        return self._best([*contenders, rival], retuned={"plain": plain})

    def _index(self, candidate: Candidate) -> SearchIndex:
        (space, rows), options = candidate, self.settings.search_options()
        return SearchIndex(rows, space.geometry, options, self.run.threads)

    def _holdout(self, index: SearchIndex, kinds: Sequence[str] | None) -> Holdout:
        cells, columns = self.read.cells, self.read.space.columns or ()
        holdout = Holdout.of(cells, learned_kinds(columns), self.task, self.facts, self.run.threads)
        if self.settings.candidates().leaves_k_open:
            holdout, unit = holdout.in_typical_rows()
            self.weight_unit *= unit
        return with_clumps(holdout, index, kinds)

    def _rival(self, name: str, space: Space, index: SearchIndex, holdout: Holdout) -> Contender:
        """A contender whose metric has learned nothing from the rows."""
        training = TrainingRows(Neighbors(index, self.task, holdout.facts))
        held_out = HeldOutRows.of(training, holdout, self.run)
        votes = self.settings.candidates().for_rows(holdout)
        return Contender(name, space, training, held_out, votes, index.dimension())

    def _best(
        self, contenders: Sequence[Contender], retuned: Mapping[str, Contender] | None = None
    ) -> Model:
        """Scores all alike, and takes the cheapest that is about as good as any.

        A winner that is among the ``retuned`` has only been given a short list of votes so far.
        """
        first, votes = contenders[0], self.settings.candidates()
        vote = votes.foregone_choice(self.task, first.held_out.holdout.facts, first.dimension)
        is_compared = vote and votes.is_named and len(contenders) > 1
        if vote and not (is_compared and vote[1] <= min(f.mass for f in first.held_out.folds)):
            return self._finished(first, vote)
        choices = [self._choice(each) for each in contenders]
        if contenders[-1].name == "plain" and first.training.fold_metrics:
            choices[-1] = replace(choices[-1], sums=choices[-1].sums * _FOLD_METRICS_LAG)
        place, choice = cheapest(choices, [*map(Contender.works, contenders, choices)])
        winner = contenders[place]
        losses = {
            own.name: its.loss for own, its in zip(contenders[::-1], choices[::-1], strict=True)
        }
        losses[winner.name] = choice.loss
        if retuned and winner.name in retuned:
            winner = retuned[winner.name]
            choice = self._choice(winner)

        model = self._finished(winner, (choice.weighting.weights, choice.weighting.k))
        recorded = winner.held_out.calibration(
            self.task, model.weighting, model.dimension, self.run
        )
        if _fails_in_use(winner, contenders, model, recorded.estimate(self.task), self.run):
            return self._best([each for each in contenders if each is not winner], retuned)
        model = replace(model, space_losses=losses if len(losses) > 1 else {}, recorded=recorded)
        if votes.is_named:
            return model
        task = with_smoothing(self.task, recorded.best_smoothing(self.task))
        return replace(model, task=task, tuning=choice.results, recorded=recorded.after_tuning())

    def _choice(self, contender: Contender) -> Choice:
        folds = contender.held_out.folds
        return choose(contender.votes, self.task, folds, contender.dimension, self.run)

    def _finished(self, winner: Contender, vote: tuple[Weights, int]) -> Model:
        tempers = winner.votes.tempers_matches
        model = self._model(winner.space, winner.training, vote, winner.dimension, tempers)
        if winner.layout is None:
            return model
        neighbors, binned = winner.training.neighbors, winner.held_out.views[0].neighbors.index
        assert isinstance(binned, BinnedIndex)
        # The index that tuning built is let go, since few users will ask for one.
        unbuilt = neighbors.index.unbuilt()
        neighbors = Neighbors(unbuilt, self.task, replace(neighbors.facts, bins=binned.bins))
        bins = Bins.of(binned.centres, winner.layout.most, self.task, neighbors.facts)
        return replace(model, training=replace(model.rows, neighbors=neighbors), bins=bins)

    def _model(
        self,
        space: Space,
        training: TrainingRows,
        vote: tuple[Weights, int],
        dimension: int,
        tempers_matches: bool = False,
    ) -> Model:
        facts, row_count = training.neighbors.facts, self.read.table.shape[0]
        require_enough_mass(vote[1], facts.total_mass, facts)
        if facts.numbers is not None:
            numbers = np.delete(np.arange(row_count), facts.numbers)
            weightless = Weightless(numbers, space.encode(self.read.all_cells[numbers]))
            training = replace(training, weightless=weightless)
        return Model(
            settings=self.settings,
            space=space,
            task=self.task,
            weighting=Weighting.for_data(
                *vote, whole_rows(facts.total_mass), dimension, tempers_matches
            ),
            dimension=dimension,
            tie_rule=self.tie_rule,
            row_count=row_count,
            weight_unit=self.weight_unit,
            training=training,
        )
