"""Training rows with their outcomes, and the neighbourhoods of queries among them."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.progress import Progress, part_of
from nearvote._base.types import Floats, Hashes, Indices, Labels, Rows
from nearvote._search.index import SearchIndex
from nearvote._vote.task import Task
from nearvote._vote.weighting import SourceOf


def whole_rows(mass: float) -> int:
    """How many whole rows a total mass stands for, forgiving the rounding of its sum."""
    return math.floor(min(mass * (1 + 1e-12), 2.0**53))


@dataclass(frozen=True, eq=False)
class RowFacts:
    """Row facts are what is known of each training row beside its cells."""

    #: The place of each row's class, or its targets.
    outcomes: NDArray[Any]
    #: None where all are 1.
    masses: Floats | None = None
    #: Of equally distant rows the lower ranks first. None makes them share their ranks.
    priorities: Floats | None = None
    #: What the user calls each row, ascending. None where that is its place.
    numbers: Indices | None = None
    #: Rows with equal groups are held out together.
    groups: Labels | None = None
    times: Floats | None = None
    #: Two clumps for each row, where a fit has found any. They differ for a row made from two.
    clumps: Labels | None = None
    #: Under a learned metric, which of the metrics has not learned from the row.
    folds: NDArray[np.int8] | None = None
    bins: Labels | None = None

    def __len__(self) -> int:
        return len(self.outcomes)

    @cached_property
    def total_mass(self) -> float:
        return float(len(self) if self.masses is None else self.masses.sum())

    def row_masses(self) -> Floats:
        return np.ones(len(self)) if self.masses is None else self.masses

    def numbers_of(self, places: NDArray[Any]) -> NDArray[Any]:
        return places if self.numbers is None else self.numbers[places]

    def take(self, places: Indices) -> "RowFacts":
        held = {each.name: getattr(self, each.name) for each in fields(self)}
        taken = {name: values[places] for name, values in held.items() if values is not None}
        return RowFacts(**taken | {"numbers": self.numbers_of(places)})


@dataclass(frozen=True, eq=False)
class Neighbors:
    """Neighbors are an index and the facts of its rows. They make neighbourhood sources."""

    index: SearchIndex
    task: Task
    facts: RowFacts

    @cached_property
    def electorate(self) -> _core.Electorate:
        facts = self.facts
        outcomes = self.task.for_core(facts.outcomes)
        return _core.Electorate(self.index.core, *outcomes, facts.masses, facts.priorities)

    @cached_property
    def _settled(self) -> _core.Electorate:
        """The electorate of an index that can search for its own rows."""
        index = self.index.settled()
        return (self if index is self.index else replace(self, index=index)).electorate

    def built(self) -> "Neighbors":
        """Builds what the first search would, and so checks the rows and takes a copy of them."""
        self.electorate  # noqa: B018
        return self

    def among(self, places: Indices) -> "Neighbors":
        """Some of the rows, in an index of their own."""
        return Neighbors(self.index.among(places), self.task, self.facts.take(places))

    def with_facts(self, **changes: Any) -> "Neighbors":
        if all(getattr(self.facts, name) is value for name, value in changes.items()):
            return self
        return replace(self, facts=replace(self.facts, **changes))

    def source(self, queries: Rows, threads: int) -> _core.Source:
        """The neighbourhoods of new rows, all in one."""
        given = self.index.for_core(self.index.coordinates(queries, threads), threads)
        return self.electorate.query_batch(given, threads, None)

    def near(self, queries: Rows, threads: int, progress: Progress = None) -> SourceOf:
        """The same, for any part of them."""
        index, total = self.index, queries.shape[0]
        # A fixed metric maps them all at once, so that its errors give a row's true number.
        whole = None if index.geometry.is_learned else index.coordinates(queries, threads)

        def source_of(part: slice) -> _core.Source:
            shown = part_of(progress, part.start, part.stop - part.start, max(total, 1))
            points = index.coordinates(queries[part], threads) if whole is None else whole[part]
            given = index.for_core(points, threads)
            return self.electorate.query_batch(given, threads, shown)

        return source_of

    def without_mass(
        self, rows: Indices, removed_masses: Floats, threads: int, progress: Progress = None
    ) -> SourceOf:
        """The neighbourhoods of training rows, each with that much of its own mass removed."""

        def source_of(part: slice) -> _core.Source:
            shown = part_of(progress, part.start, part.stop - part.start, len(rows))
            own, removed = self.index.own_queries(rows[part], threads), removed_masses[part]
            return self._settled.leave_one_out(rows[part], removed, threads, shown, own)

        return source_of

    def without_group(
        self, rows: Indices, keys: Hashes, threads: int, progress: Progress = None
    ) -> SourceOf:
        """The same, each without any of the rows that have its key. Every row has one."""

        def source_of(part: slice) -> _core.Source:
            shown = part_of(progress, part.start, part.stop - part.start, len(rows))
            own = self.index.own_queries(rows[part], threads)
            return self._settled.leave_groups_out(rows[part], keys, threads, shown, own)

        return source_of


@dataclass(frozen=True)
class TieRule:
    """A tie rule is a ``distance_ties`` parameter, with the seed that was drawn for it."""

    name: str = "share"
    seed: int | None = None

    def priorities(self, count: int, first_row: int = 0) -> Floats | None:
        if self.name == "share":
            return None
        if self.name == "index":
            return np.arange(first_row, first_row + count, dtype=float)
        # The raw stream, unlike Generator's methods, is the same in every NumPy release.
        stream = np.random.PCG64(self.seed).advance(first_row)
        return (stream.random_raw(count) >> np.uint64(11)) * 2.0**-53
