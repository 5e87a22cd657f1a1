"""The fitted model."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.progress import Progress
from nearvote._base.run import Run
from nearvote._base.types import Floats, Indices, Rows
from nearvote._base.validation import require_count
from nearvote._model.held_out import HeldOutRows
from nearvote._model.settings import Settings
from nearvote._search.index import Within, as_radii
from nearvote._search.neighbors import Neighbors, RowFacts, TieRule, whole_rows
from nearvote._space.geometry import LearnedGeometry
from nearvote._space.space import Space
from nearvote._space.sparse import stacked
from nearvote._space.table import read_table
from nearvote._tuning.calibration import Calibration, Estimate
from nearvote._tuning.selection import require_enough_mass
from nearvote._vote.task import Classes, LabelColumns, Task, label_columns, with_smoothing
from nearvote._vote.weighting import SourceOf, Weighting

T = TypeVar("T")

#: Computes something for each query of a source, whose voters are rows with these facts.
Consumer = Callable[[_core.Source, _core.Rule, RowFacts], T]
#: The places of some queries in a batch, and what was computed for them.
Part = tuple[slice | Indices, T]


@dataclass(frozen=True, eq=False)
class Weightless:
    """Weightless rows had a sample weight of 0. They are kept only to answer ``X=None``."""

    numbers: Indices
    rows: Rows


@dataclass(frozen=True, eq=False)
class Origin:
    """An origin is what the command knows of the table from which it made a model."""

    target: str
    #: The figures that it printed.
    estimate: Mapping[str, float] = field(default_factory=dict)
    #: What the table calls each row, by row number.
    row_names: NDArray[Any] | None = None
    #: The column that gave the time, or else the groups.
    held_out_by: str | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """A model is a space, the training rows in it, a task and a weighting. It never changes."""

    settings: Settings
    space: Space
    neighbors: Neighbors
    task: Task
    weighting: Weighting
    #: The d of the weight schemes.
    dimension: int
    tie_rule: TieRule
    #: One more than the highest row number.
    row_count: int
    #: The sample weight that counts as one row in k.
    weight_unit: float = 1.0
    weightless: Weightless | None = None
    #: The estimators' ``cv_results_``, where there was a choice.
    tuning: dict[str, Any] | None = None
    #: The held-out loss in each space that was tried, by its name.
    space_losses: Mapping[str, float] = field(default_factory=dict)
    #: Tuning leaves one behind. Otherwise :meth:`calibration` makes it when it is first needed.
    recorded: Calibration | None = None
    origin: Origin | None = None

    @property
    def facts(self) -> RowFacts:
        return self.neighbors.facts

    @property
    def bin_count(self) -> int | None:
        return None

    @property
    def algorithm(self) -> str:
        return self.neighbors.index.algorithm

    def ready(self) -> "Model":
        """Builds what the first prediction would, and so checks the rows."""
        self.neighbors.built()
        return self

    @property
    def importances(self) -> Floats | None:
        geometry = self.space.geometry
        return geometry.learned.importances if isinstance(geometry, LearnedGeometry) else None

    def rows_of(self, X: Any) -> Rows:
        table = read_table(X)
        if (rows := self.space.as_they_are(table)) is not None:
            return rows
        with _core.DefaultArithmetic():
            return self.space.rows(table)

    def embed(self, X: Any, run: Run) -> Rows:
        """The coordinates in which neighbours are found."""
        if X is None:
            raise ValueError("embed needs rows; it does not take X=None.")
        table = read_table(X)
        rows = self.rows_of(table)
        self.space.name_bad_cell(table)
        coordinates = self.neighbors.index.coordinates(rows, run.threads)
        return coordinates.copy() if coordinates is table.matrix else coordinates

    def predict(self, X: Any, run: Run) -> NDArray[Any]:
        """An outcome for each row: the place of its class, or its targets."""
        return self.answer(X, run, self.task.predict)

    def probabilities(self, X: Any, run: Run) -> Any:
        """queries x classes, or a list of those with one for each label column."""
        task = self.task
        if isinstance(task, LabelColumns):
            by_column = task.split(self.answer(X, run, task.means))
            return [*map(Classes.smoothed, task.columns, by_column)]
        assert isinstance(task, Classes)
        return self.answer(X, run, task.probabilities)

    def answer(
        self,
        X: Any,
        run: Run,
        compute: Callable[[_core.Source, _core.Rule], NDArray[Any]],
        step: int | None = None,
    ) -> NDArray[Any]:
        """What ``compute`` gives for each row of X, in order."""
        rule = self.weighting.rule
        if X is not None and rule is not None and step is None and not run.verbose:
            # The usual call takes the shortest way, since one row is answered in microseconds.
            rows = self.rows_of(X)
            try:
                return compute(self.neighbors.source(rows, run.threads), rule)
            except ValueError:
                self.space.name_bad_cell(read_table(X))
                raise
        parts = self.consume(X, run, lambda source, rule, _: compute(source, rule), step)
        return parts[0][1] if len(parts) == 1 else joined(parts)

    def consume(
        self, X: Any, run: Run, consumer: Consumer[T], step: int | None = None
    ) -> list[Part[T]]:
        """Runs a consumer over the rows of X, at most ``step`` at a time.

        None stands for the training rows, each held out in turn.
        """
        if X is None:
            with run.progress("predicting") as progress:
                return [
                    (places[part], consumer(source, rule, facts))
                    for places, weighting, source_of, facts in self._held_out(run, progress)
                    for part, source, rule in weighting.batches(source_of, len(places), step)
                ]
        table = read_table(X)
        queries, facts = self.rows_of(table), self.neighbors.facts
        try:
            with run.progress("predicting") as progress:
                source_of = self.neighbors.near(queries, run.threads, progress)
                batches = self.weighting.batches(source_of, table.shape[0], step)
                return [(part, consumer(source, rule, facts)) for part, source, rule in batches]
        except ValueError:
            self.space.name_bad_cell(table)
            raise

    def kneighbors(
        self, X: Any, k: int | None, with_distances: bool, run: Run
    ) -> tuple[Floats, Indices]:
        """The distances and numbers of each query's nearest rows, ordered by (distance, row)."""
        index = self.neighbors.index
        if k is None:  # heavy rows cover the model's k with fewer of them
            k = min(self.weighting.k, max(1, index.shape[0] - (X is None)))
        k = require_count("n_neighbors", k)

        def search(queries: Rows | None) -> tuple[Floats, Indices]:
            with run.progress("searching") as progress:
                distances, places = index.nearest(queries, k, with_distances, run.threads, progress)
            return distances, self.facts.numbers_of(places)

        if X is not None:
            table = read_table(X)
            queries = self.rows_of(table)
            try:
                return search(queries)
            except ValueError:
                self.space.name_bad_cell(table)
                raise
        if self.weightless is None:
            return search(None)
        places, found = self._places_in_output, [search(None), search(self.weightless.rows)]
        rows = joined([(own, numbers) for own, (_, numbers) in zip(places, found, strict=True)])
        if not with_distances:
            return found[0][0], rows
        return joined([(own, each) for own, (each, _) in zip(places, found, strict=True)]), rows

    def radius_neighbors(self, X: Any, radius: Any, with_distances: bool, run: Run) -> Within:
        """The rows at most ``radius`` from each query, by number, ordered by (distance, row)."""

        def search(queries: Rows | None, radii: Any) -> Within:
            found = self.neighbors.index.within(queries, radii, with_distances, run.threads)
            return found[0], self.facts.numbers_of(found[1]), found[2]

        if X is not None:
            table = read_table(X)
            queries = self.rows_of(table)
            try:
                return search(queries, radius)
            except ValueError:
                self.space.name_bad_cell(table)
                raise
        if self.weightless is None:
            return search(None, radius)
        places = self._places_in_output
        count = sum(map(len, places))
        radii = np.broadcast_to(as_radii(radius, count), count)
        found = [search(None, radii[places[0]]), search(self.weightless.rows, radii[places[1]])]
        queries = np.concatenate(
            [own.repeat(np.diff(each[2])) for own, each in zip(places, found, strict=True)]
        )
        order = np.argsort(queries, kind="stable")
        distances, rows = np.r_[found[0][0], found[1][0]], np.r_[found[0][1], found[1][1]]
        starts = np.searchsorted(queries[order], np.arange(count + 1))
        return distances[order] if with_distances else distances, rows[order], starts

    def training_rows(self) -> Rows:
        """The rows that ``X=None`` stands for."""
        rows = self.neighbors.index.rows()
        if self.weightless is None:
            return rows
        return stacked(rows, self.weightless.rows)[np.argsort(np.r_[self._places_in_output])]

    def training_outcomes(self) -> NDArray[Any]:
        """The label or target of each row by its number. It is masked where no row votes."""
        labels = self.task.labels(self.facts.outcomes).copy()
        if self.facts.numbers is None and len(labels) == self.row_count:
            return labels
        by_number = np.ma.array(
            np.zeros((self.row_count, *labels.shape[1:]), labels.dtype), mask=True
        )
        by_number[self.facts.numbers_of(np.arange(len(labels)))] = labels
        return by_number

    def calibration(self, run: Run) -> Calibration:
        if self.recorded is not None:
            return self.recorded
        return self.remembered("calibration", lambda: self._held_out_rows.calibration(run))

    def usual_distances(self, run: Run) -> Floats:
        """For each held-out row of the calibration, how far from the data a row like it lies.

        A learned metric has two measures of that. The folds' metrics never saw the rows, but are
        not the final one; the final one has learned from them. Each rank takes the larger.
        """
        held_out = self.calibration(run).distances
        if not self.space.geometry.is_learned:
            return held_out
        in_final = self._held_out_rows.calibration(run, relearns=False).distances
        levels = np.searchsorted(np.sort(held_out), held_out, "right") / len(held_out)
        return np.maximum(held_out, np.quantile(in_final, levels, method="higher"))

    def estimate(self, run: Run) -> Estimate:
        return self.calibration(run).estimate(self.task)

    def remembered(self, name: str, compute: Callable[[], T]) -> T:
        """Something that follows from the model alone, computed when it is first needed."""
        if name not in self._found:
            self._found[name] = compute()
        return self._found[name]

    def with_vote(self, settings: Settings) -> "Model":
        """The same rows under the k, weights and ``vote_ties`` of other settings, without tuning.

        What they leave to be chosen stays as it is.
        """
        candidates, task = settings.candidates(), self.task
        if isinstance(task, Classes):
            task = replace(task, vote_ties=settings.vote_ties)
        scheme = candidates.schemes[0] if len(candidates.schemes) == 1 else self.weighting.weights
        n = whole_rows(self.facts.total_mass)
        named = replace(candidates, schemes=[scheme]).only_choice(n, self.dimension)
        k = named[1] if named else self.weighting.k
        if (scheme, k) == (self.weighting.weights, self.weighting.k):
            return replace(self, settings=settings, task=task)
        require_enough_mass(k, self.facts.total_mass, self.facts)
        weighting = Weighting.for_data(scheme, k, n, self.dimension)
        task = with_smoothing(task, np.zeros(len(label_columns(task))))
        return replace(
            self, settings=settings, task=task, weighting=weighting, tuning=None, recorded=None
        )

    @cached_property
    def _found(self) -> dict[str, Any]:
        return {}

    @cached_property
    def _held_out_rows(self) -> HeldOutRows:
        vote = (self.task, self.weighting, self.dimension)
        has_clumps = self.recorded is not None and self.recorded.held_out == "clumps"
        return HeldOutRows(self.neighbors, *vote, self.space, has_clumps)

    @cached_property
    def training_numbers(self) -> Indices:
        """The numbers of the rows that ``X=None`` stands for: all but the removed ones."""
        return np.sort(np.r_[self._numbers_by_kind])

    @cached_property
    def _numbers_by_kind(self) -> tuple[Indices, Indices]:
        """Of the voting rows, and of the weightless ones."""
        voting = self.facts.numbers_of(np.arange(len(self.facts)))
        return voting, voting[:0] if self.weightless is None else self.weightless.numbers

    @cached_property
    def _places_in_output(self) -> tuple[Indices, Indices]:
        """Where the voting rows and the weightless ones stand among the answers to ``X=None``."""
        numbers, (voting, others) = self.training_numbers, self._numbers_by_kind
        return np.searchsorted(numbers, voting), np.searchsorted(numbers, others)

    def _held_out(
        self, run: Run, progress: Progress
    ) -> Iterator[tuple[Indices, Weighting, SourceOf, RowFacts]]:
        """Covers the training rows with neighbourhoods that they had no part in."""
        voting, weightless = self._places_in_output
        if self.weightless is not None:
            source_of = self.neighbors.near(self.weightless.rows, run.threads)
            yield weightless, self.weighting, source_of, self.facts
        for rows, weighting, source_of, facts in self._held_out_rows.sources(run, progress):
            yield voting[rows], weighting, source_of, facts


def joined(parts: list[Part[NDArray[Any]]]) -> NDArray[Any]:
    """The parts' rows, each in its place."""
    like = parts[0][1]
    whole = np.empty((sum(len(rows) for _, rows in parts), *like.shape[1:]), like.dtype)
    for places, rows in parts:
        whole[places] = rows
    return whole
