"""The rows of one region, and what they answer."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Hashes, Indices, Labels, Mask, Rows
from nearvote._search.bins import find_bins, tallied
from nearvote._search.index import hash_rows
from nearvote._search.neighbors import Neighbors, RowFacts
from nearvote.dask.sharded.outline import Outline

#: The bin, the outcome and the mass of each stand-in for some rows.
Tally = tuple[Labels, NDArray[Any], Floats]


@dataclass(frozen=True, eq=False)
class Queries:
    """Queries are rows whose neighbours are wanted. In tuning they are training rows."""

    rows: Rows
    #: The number of each query among the training rows. The shard that has it holds it out.
    numbers: Indices | None = None
    #: How much of its own mass each query loses. Without these, all its copies are held out.
    removed_masses: Floats | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: Any) -> "Queries":
        columns = (getattr(self, each.name) for each in fields(self))
        return Queries(*(None if own is None else own[places] for own in columns))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Search:
    """A search says what a shortlist must hold. This one is of the groups that vote."""

    ranks: int

    def run(
        self, shard: "Shard", queries: Queries, places: NDArray[Any], limits: Floats
    ) -> list[_core.Shortlists]:
        """``places`` are the queries' in their batch. Nothing beyond a query's limit is listed."""
        source = shard.neighbors.near(queries.rows, 1)(slice(0, len(queries)))
        priorities = shard.neighbors.facts.priorities
        return [_core.make_shortlists(source, self.ranks, places, limits, priorities)]


@dataclass(frozen=True, eq=False)
class RowSearch(Search):
    """A row search lists single rows, whatever their mass, with their numbers as priorities."""

    def run(
        self, shard: "Shard", queries: Queries, places: NDArray[Any], limits: Floats
    ) -> list[_core.Shortlists]:
        index, facts = shard.neighbors.index, shard.neighbors.facts
        distances, rows = index.nearest(queries.rows, min(self.ranks, len(facts)), True, 1)
        is_near = distances <= limits[:, None]
        numbers, sizes = facts.numbers_of(rows[is_near]), is_near.sum(axis=1)
        labels = np.zeros(len(numbers), np.int32)
        return [_core.Shortlists(1, 0, places, sizes, distances[is_near], None, numbers, labels)]


@dataclass(frozen=True, eq=False)
class HeldOutSearch(Search):
    """A held-out search is one for training rows. Ties are shared, as in all tuning."""

    #: Targets are pulled in to lie between these two.
    target_limits: Floats | None = None

    def run(
        self, shard: "Shard", queries: Queries, places: NDArray[Any], limits: Floats
    ) -> list[_core.Shortlists]:
        assert queries.numbers is not None
        voters, (is_own, rows) = (
            shard.tuning_voters(self.target_limits),
            shard.find(queries.numbers),
        )
        sources = [(~is_own, voters.near(queries.rows[~is_own], 1))]
        if len(rows) and queries.removed_masses is None:
            sources += [(is_own, voters.without_group(rows, shard.cell_hashes(), 1))]
        elif len(rows) and queries.removed_masses is not None:
            sources += [(is_own, voters.without_mass(rows, queries.removed_masses[is_own], 1))]
        return [
            _core.make_shortlists(
                source_of(slice(0, chosen.sum())), self.ranks, places[chosen], limits[chosen], None
            )
            for chosen, source_of in sources
        ]


@dataclass(frozen=True, eq=False)
class ShardFacts:
    """Shard facts are the little that the client needs to know of a shard."""

    count: int
    nbytes: int
    #: The least and the greatest of its points in each column,
    box: Floats
    #: of its rows,
    extremes: Floats
    #: and of its outcomes.
    outcome_extremes: Floats


class Shard:
    """A shard is an index of some rows, with their facts. Their numbers ascend."""

    def __init__(self, outline: Outline, rows: Rows, facts: RowFacts) -> None:
        self._outline = outline
        self.neighbors = Neighbors(outline.index_of(rows), outline.model.task, facts)
        if outline.model.bins is None:  # beside bins, only kneighbors needs the index
            self.neighbors.built()
        self._for_tuning: dict[str, Any] = {}

    def describe(self) -> ShardFacts:
        rows, facts = self.neighbors.index.rows(), self.neighbors.facts
        tables = (self._outline.points_of(rows), rows, facts.outcomes)
        return ShardFacts(len(facts), self.__sizeof__(), *map(_extremes, tables))

    def tally(self) -> Tally:
        model, facts = self._outline.model, self.neighbors.facts
        assert model.bins is not None
        _, labels, targets = model.task.for_core(facts.outcomes)
        bins = find_bins(model.bins.centres, self.neighbors.index.rows(), 1)
        return tallied(bins, targets if labels is None else labels, facts.row_masses())

    def find(self, numbers: Indices) -> tuple[Mask, Indices]:
        """Which of these rows are here, and the places of those that are."""
        own = self.neighbors.facts.numbers
        assert own is not None
        places = np.searchsorted(own, numbers).clip(max=len(own) - 1)
        return own[places] == numbers, places[own[places] == numbers]

    def cell_hashes(self) -> Hashes:
        if (hashes := self._for_tuning.get("hashes")) is None:
            hashes = self._for_tuning["hashes"] = hash_rows(self.neighbors.index.rows(), 1)
        return hashes

    def tuning_voters(self, target_limits: Floats | None) -> Neighbors:
        name = "plain" if target_limits is None else "tamed"
        if (voters := self._for_tuning.get(name)) is None:
            voters = self.neighbors.with_facts(priorities=None)
            if target_limits is not None:
                tamed = voters.facts.outcomes.clip(*target_limits)
                voters = replace(voters, facts=replace(voters.facts, outcomes=tamed))
            self._for_tuning[name] = voters
        return voters

    def end_tuning(self) -> None:
        self._for_tuning = {}

    def __sizeof__(self) -> int:
        """For Dask's decisions to spill. The core has its own copy of most of the facts."""
        index, facts = self.neighbors.index, self.neighbors.facts
        copied = [
            each for each in (facts.outcomes, facts.masses, facts.priorities) if each is not None
        ]
        held = index.nbytes if self._outline.model.bins is None else 8 * math.prod(index.shape)
        return held + 2 * sum(each.nbytes for each in copied) + 8 * len(facts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self._outline, self.neighbors.index.rows(), self.neighbors.facts)


def _extremes(table: np.ndarray) -> Floats:
    # NumPy reduces a narrow table many times faster by its columns than by its rows.
    columns = np.ascontiguousarray(table.T) if table[0].size < 16 else table.T
    return np.array([columns.min(axis=-1), columns.max(axis=-1)], float)
