"""The fitted model."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.progress import Progress
from nearvote._base.run import Run
from nearvote._base.types import Floats, Indices, Rows
from nearvote._base.validation import require_count
from nearvote._model.held_out import HeldOutRows
from nearvote._model.settings import Settings
from nearvote._model.summary import ColumnSummary
from nearvote._model.training import TrainingRows
from nearvote._search.bins import ROWS_PER_STEP, BinnedIndex, Bins
from nearvote._search.index import Within, as_radii, stacked
from nearvote._search.neighbors import Neighbors, RowFacts, TieRule, whole_rows
from nearvote._space.geometry import LearnedGeometry
from nearvote._space.space import Space
from nearvote._space.table import read_table
from nearvote._tuning.calibration import Calibration, Estimate
from nearvote._tuning.clumps import with_clumps
from nearvote._tuning.holdout import Holdout
from nearvote._tuning.selection import require_enough_mass
from nearvote._vote.task import (
    Classes,
    LabelColumns,
    Task,
    label_columns,
    outcome_shape,
    with_smoothing,
)
from nearvote._vote.weighting import SourceOf, Weighting

T = TypeVar("T")


class Queries(NamedTuple):
    """Queries are an X that has been read. For ``X=None`` they have neither table nor rows."""

    table: Any
    rows: Rows | None
    size: int


class Batch(NamedTuple):
    """A batch is some of the queries of one call, with their neighbourhoods."""

    #: Their places among all the queries.
    places: slice | Indices
    source: _core.Source
    rule: _core.Rule
    voters: Neighbors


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """A model is a space, some voters in it, a task and a weighting. It never changes.

    The voters are its training rows, or their bins. A model with bins can do without the rows.
    """

    settings: Settings
    space: Space
    task: Task
    weighting: Weighting
    #: The d of the weight schemes.
    dimension: int
    tie_rule: TieRule
    #: One more than the highest row number.
    row_count: int
    training: TrainingRows | None
    bins: Bins | None = None
    #: The sample weight that counts as one row in k.
    weight_unit: float = 1.0
    #: The estimators' ``cv_results_``, where there was a choice.
    tuning: dict[str, Any] | None = None
    #: The held-out loss in each space that was tried, by its name.
    space_losses: Mapping[str, float] = field(default_factory=dict)
    #: Tuning leaves one behind. Otherwise :meth:`calibration` makes it when it is first needed.
    recorded: Calibration | None = None
    origin: Origin | None = None
    #: It stands in for the training columns, where those are gone.
    summary: ColumnSummary | None = None

    @property
    def rows(self) -> TrainingRows:
        if self.training is None:
            raise ValueError(
                "This needs the model's training rows, and it was saved without them. It still "
                "gives predictions, probabilities, sets and intervals for new rows."
            )
        return self.training

    @property
    def neighbors(self) -> Neighbors:
        """The training rows, each at its own place."""
        return self.rows.neighbors

    @property
    def facts(self) -> RowFacts:
        return self.rows.neighbors.facts

    @cached_property
    def voters(self) -> Neighbors:
        """Those that answer a query. In bins, they stand in for the rows."""
        return self.neighbors if self.bins is None else self.bins.voters(self.learned, self.task)

    @cached_property
    def row_voters(self) -> Neighbors:
        """The same vote, cast by the training rows themselves."""
        neighbors, bins = self.neighbors, self.facts.bins
        if self.bins is None or bins is None:
            return neighbors
        index = BinnedIndex(self.learned, self.bins.centres, bins, neighbors.index)
        return replace(neighbors, index=index)

    @property
    def learned(self) -> LearnedGeometry:
        assert isinstance(self.space.geometry, LearnedGeometry)
        return self.space.geometry

    @property
    def bin_count(self) -> int | None:
        return None if self.bins is None else len(self.bins.centres)

    @property
    def voting_rows(self) -> int:
        return len(self.facts) if self.bins is None else self.bins.row_count

    @property
    def outcome_count(self) -> int:
        """How many label columns or targets it predicts."""
        return int(np.prod(outcome_shape(self.task)))

    @property
    def algorithm(self) -> str:
        return self.voters.index.algorithm

    def ready(self) -> "Model":
        """Builds what the first prediction would, and so checks the voters."""
        self.voters.built()
        return self

    def rows_of(self, X: Any) -> Rows:
        """The queries as the geometry takes them."""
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
        if self.bins is not None:
            return self.learned.embed(rows, run.threads)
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
        self, X: Any, run: Run, compute: Callable[[_core.Source, _core.Rule], NDArray[Any]]
    ) -> NDArray[Any]:
        """What ``compute`` gives for each row of X, in order."""
        table, rule = None if X is None else read_table(X), self.weighting.rule
        if table is None or rule is None or table.shape[0] > ROWS_PER_STEP or run.verbose:
            queries = self.queries(table)
            return self.collect(queries, run, lambda batch: compute(batch.source, batch.rule))
        # The usual call takes the shortest way, since one row is answered in microseconds.
        rows = self.rows_of(table)
        try:
            return compute(self.voters.source(rows, run.threads), rule)
        except ValueError:
            self.space.name_bad_cell(table)
            raise

    def queries(self, X: Any) -> Queries:
        if X is None:
            return Queries(None, None, len(self.training_numbers))
        rows = self.rows_of(table := read_table(X))
        return Queries(table, rows, rows.shape[0])

    def query_rows(self, queries: Queries) -> Rows:
        """Their rows, which for ``X=None`` are the training rows."""
        if queries.rows is not None:
            return queries.rows
        rows, weightless = self.neighbors.index.rows(), self.rows.weightless
        if weightless is None:
            return rows
        return stacked(rows, weightless.rows)[np.argsort(np.r_[self._places_in_output])]

    def collect(
        self,
        queries: Queries,
        run: Run,
        compute: Callable[[Batch], NDArray[Any]],
        step: int | None = None,
        by_rows: bool = False,
    ) -> NDArray[Any]:
        """One array of what ``compute`` gives for each batch of :meth:`consume`."""
        whole: list[NDArray[Any]] = []

        def keep(batch: Batch) -> None:
            found = compute(batch)
            if len(found) == queries.size and isinstance(batch.places, slice):
                whole.append(found)
                return
            if not whole:
                whole.append(np.empty((queries.size, *found.shape[1:]), found.dtype))
            whole[0][batch.places] = found

        self.consume(queries, run, keep, step, by_rows)
        return whole[0]

    def consume(
        self,
        queries: Queries,
        run: Run,
        consumer: Callable[[Batch], T],
        step: int | None = None,
        by_rows: bool = False,
    ) -> list[T]:
        """Runs a consumer over the queries, at most ``step`` at a time.

        With ``by_rows`` the voters are the training rows, even where bins could stand in for them.
        """
        table, rows, count = queries
        if rows is None:
            with run.progress("predicting") as progress:
                return [
                    consumer(Batch(places[part], source, rule, voters))
                    for places, weighting, source_of, voters in self._held_out(run, progress)
                    for part, source, rule in weighting.batches(source_of, len(places), step)
                ]
        voters = self.row_voters if by_rows else self.voters
        if self.space.geometry.is_learned:  # the coordinates of a long batch are never all held
            step = min(step or count, ROWS_PER_STEP)
        try:
            with run.progress("predicting") as progress:
                batches = self.weighting.batches(
                    voters.near(rows, run.threads, progress), count, step
                )
                return [consumer(Batch(*each, voters)) for each in batches]
        except ValueError:
            self.space.name_bad_cell(table)
            raise

    def kneighbors(
        self, X: Any, k: int | None, with_distances: bool, run: Run
    ) -> tuple[Floats, Indices]:
        """The distances and numbers of each query's nearest rows, ordered by (distance, row)."""
        index, weightless = self.neighbors.index, self.rows.weightless
        if k is None:  # heavy rows cover the model's k with fewer of them
            k = min(self.weighting.k, max(1, index.shape[0] - (X is None)))
        k = require_count("n_neighbors", k)

        def search(queries: Rows | None) -> tuple[Floats, Indices]:
            with run.progress("searching") as progress:
                distances, places = index.nearest(queries, k, with_distances, run.threads, progress)
            return distances, self.facts.numbers_of(places)

        if X is not None:
            return self._naming_bad_cells(X, search)
        if weightless is None:
            return search(None)
        order = np.argsort(np.r_[self._places_in_output])
        found: Any = zip(search(None), search(weightless.rows), strict=True)
        distances, rows = map(np.concatenate, found)
        return distances[order] if with_distances else distances, rows[order]

    def radius_neighbors(self, X: Any, radius: Any, with_distances: bool, run: Run) -> Within:
        """The rows at most ``radius`` from each query, by number, ordered by (distance, row)."""

        def search(queries: Rows | None, radii: Any = radius) -> Within:
            found = self.neighbors.index.within(queries, radii, with_distances, run.threads)
            return found[0], self.facts.numbers_of(found[1]), found[2]

        if X is not None:
            return self._naming_bad_cells(X, search)
        if (weightless := self.rows.weightless) is None:
            return search(None)
        places = self._places_in_output
        count = sum(map(len, places))
        radii = np.broadcast_to(as_radii(radius, count), count)
        found = [search(None, radii[places[0]]), search(weightless.rows, radii[places[1]])]
        queries = np.concatenate(
            [own.repeat(np.diff(each[2])) for own, each in zip(places, found, strict=True)]
        )
        order = np.argsort(queries, kind="stable")
        distances, rows = np.r_[found[0][0], found[1][0]], np.r_[found[0][1], found[1][1]]
        starts = np.searchsorted(queries[order], np.arange(count + 1))
        return distances[order] if with_distances else distances, rows[order], starts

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
        def calibrate() -> Calibration:
            found = self.held_out_rows(run).calibration(
                self.task, self.weighting, self.dimension, run
            )
            return found.after_tuning() if self.tuning else found

        return self.recorded or self.remembered("calibration", calibrate)

    def held_out_rows(
        self, run: Run, answers_all: bool = False, learns: bool = True
    ) -> HeldOutRows:
        """For the figures, or with ``answers_all`` for ``X=None``.

        The figures always reckon with clumps. ``X=None`` does only if a fit has found some, so that
        with k and the weights named it is the plain leave-one-out. Unless it ``learns``, the
        metric in use answers every row, even one that it has learned from.
        """
        index = self.neighbors.index
        kinds = self.space.kinds if self.space.geometry.is_learned else None
        holdout = Holdout.of(index.rows(), kinds, self.task, self.facts, run.threads)
        if self.facts.clumps is not None or not answers_all:
            holdout = with_clumps(holdout, index, kinds)
        if not learns:
            return HeldOutRows.under(self.row_voters, holdout)
        held_out = HeldOutRows.of(self.rows, holdout, run, answers_all)
        return held_out if self.bins is None else held_out.binned(self.bins.layout, self.row_voters)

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
        candidates, task, old = settings.candidates(), self.task, self.weighting
        if isinstance(task, Classes):
            task = replace(task, vote_ties=settings.vote_ties)
        scheme = candidates.schemes[0] if len(candidates.schemes) == 1 else old.weights
        tempers = old.tempers_matches and candidates.is_automatic
        n = whole_rows(self.voters.facts.total_mass)
        named = replace(candidates, schemes=[scheme]).only_choice(n, self.dimension)
        k = named[1] if named else old.k
        if (scheme, k) == (old.weights, old.k) and tempers == old.tempers_matches:
            return replace(self, settings=settings, task=task)
        require_enough_mass(k, self.facts.total_mass, self.facts)
        model = self
        if self.bins is not None and settings.most_bins() is None:
            rows = replace(self.rows, neighbors=self.neighbors.with_facts(bins=None))
            model = replace(
                self, training=rows, bins=None, dimension=rows.neighbors.index.dimension()
            )
        return replace(
            model,
            settings=settings,
            task=with_smoothing(task, np.zeros(len(label_columns(task)))),
            weighting=Weighting.for_data(scheme, k, n, model.dimension, tempers),
            tuning=None,
            recorded=None,
        )

    @cached_property
    def training_numbers(self) -> Indices:
        """The numbers of the rows that ``X=None`` stands for: all but the removed ones."""
        return np.sort(np.r_[self._numbers_by_kind])

    @cached_property
    def _found(self) -> dict[str, Any]:
        return {}

    @cached_property
    def _numbers_by_kind(self) -> tuple[Indices, Indices]:
        """Of the voting rows, and of the weightless ones."""
        voting, weightless = self.facts.numbers_of(np.arange(len(self.facts))), self.rows.weightless
        return voting, voting[:0] if weightless is None else weightless.numbers

    @cached_property
    def _places_in_output(self) -> tuple[Indices, Indices]:
        """Where the voting rows and the weightless ones stand among the answers to ``X=None``."""
        numbers, (voting, others) = self.training_numbers, self._numbers_by_kind
        return np.searchsorted(numbers, voting), np.searchsorted(numbers, others)

    def _naming_bad_cells(self, X: Any, search: Callable[[Rows], T]) -> T:
        queries = self.rows_of(table := read_table(X))
        try:
            return search(queries)
        except ValueError:
            self.space.name_bad_cell(table)
            raise

    def _held_out(
        self, run: Run, progress: Progress
    ) -> Iterator[tuple[Indices, Weighting, SourceOf, Neighbors]]:
        """Covers the training rows with neighbourhoods that they had no part in."""
        (voting, others), weightless = self._places_in_output, self.rows.weightless
        if weightless is not None:
            source_of = self.row_voters.near(weightless.rows, run.threads)
            yield others, self.weighting, source_of, self.row_voters
        held_out = self.remembered("held out", lambda: self.held_out_rows(run, answers_all=True))
        is_plain = self.settings.candidates().is_named
        parts = held_out.sources(self.weighting, self.dimension, is_plain, run.threads, progress)
        for rows, weighting, source_of, voters in parts:
            yield voting[rows], weighting, source_of, voters
