"""The one way to hold rows out: for tuning, the estimate, calibration and ``X=None``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.progress import Progress
from nearvote._base.types import Floats, Hashes, Indices, Mask, Rows
from nearvote._search.index import hash_rows
from nearvote._search.neighbors import Neighbors, RowFacts
from nearvote._tuning.cases import (
    MAX_JUDGES,
    Cases,
    find_cases,
    hash_values,
    ranks_of,
    sample_cases,
)
from nearvote._tuning.repeats import Repeats, fills_a_grid, read_repeats, typical_mass
from nearvote._vote.task import Classes, Targets, Task
from nearvote._vote.weighting import SourceOf

#: The judges are dealt into this many batches, whose spread gives the standard errors.
BATCHES = 32
SPLITS = 5
#: A search that passes over a larger group costs more than an index without it.
_MAX_GROUP_IN_INDEX = 512
#: With times, earlier periods are judged too until there are this many judges.
_ENOUGH_LATE_JUDGES = 300
#: A row that may join a clump is far easier than one that is new, so it only breaks near ties.
_EMPHASIS_OF_JOINING = 0.15
#: A target is an outlier if it lies beyond the middle 98% by more than their whole range.
_TAIL_SHARE = 0.01
_FEWEST_TO_TAME = 20


@dataclass(frozen=True, eq=False)
class Split:
    """A split says which rows a metric may learn from, and which rows then judge it."""

    taught: Mask
    judged: Mask


@dataclass(frozen=True, eq=False)
class Judges:
    """Judges are held-out cases, on whose answers a rule is scored."""

    rows: Indices
    outcomes: NDArray[Any]
    weights: Floats
    batches: Indices
    #: How many independent observations each stands for.
    counts: Floats

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True, eq=False)
class Reading:
    """A reading is one view of what the judges' neighbourhoods and right answers are."""

    source_of: Callable[[Progress], SourceOf]
    outcomes: NDArray[Any]
    #: How much it counts in a choice.
    emphasis: float = 1.0


@dataclass(frozen=True, eq=False)
class Fold:
    """A fold is some judges, and the way to their neighbourhoods without themselves."""

    judges: Judges
    #: The least mass that remains to vote on a judge.
    mass: float
    #: The reading behind every figure that is reported.
    reported: Reading
    #: Those under which a rule must do well. They may include the reported one.
    deciding: Sequence[Reading]
    #: Brings the fold's distances to the scale of the final model's.
    distance_factor: float = 1.0

    @property
    def has_outliers(self) -> bool:
        """Whether the deciding readings have them pulled in."""
        return self.reported not in self.deciding


@dataclass(frozen=True, eq=False)
class Holdout:
    """A holdout knows which training rows must be kept from voting on which others."""

    task: Task
    facts: RowFacts
    cell_hashes: Hashes
    cases: Cases
    threads: int
    #: Whether the rows take few values, and in most of their combinations.
    is_grid: bool = False
    #: Whether the groups were found in the rows, and not given.
    has_clumps: bool = False
    #: By row. A row that was made from two others is in both of their groups, and never judges.
    second_groups: Indices | None = None

    @classmethod
    def of(cls, cells: Rows, task: Task, facts: RowFacts, threads: int) -> "Holdout":
        hashes = hash_rows(cells, threads)
        cases = find_cases(hashes, facts, threads)
        return cls(task, facts, hashes, cases, threads, fills_a_grid(cells, cases))

    def in_typical_rows(self) -> tuple["Holdout", float]:
        """The same with the masses in units of a typical row, and that unit."""
        cases, unit = self.cases, typical_mass(self.cases)
        if unit == 1:
            return self, unit
        masses = self.facts.row_masses() / unit
        facts = replace(self.facts, masses=None if (masses == 1).all() else masses)
        cases = replace(cases, masses=cases.masses / unit, row_masses=cases.row_masses / unit)
        return replace(self, facts=facts, cases=cases), unit

    @cached_property
    def repeats(self) -> Repeats:
        return read_repeats(
            self.cases, self.cell_hashes, not isinstance(self.task, Targets), self.is_grid
        )

    @property
    def held_out(self) -> str:
        """What is held out at a time, in a word."""
        if self.facts.times is not None:
            return "time"
        if self.facts.groups is not None:
            return "clumps" if self.has_clumps else "groups"
        return "copies" if self._holds_copies_out else "rows"

    @cached_property
    def keys(self) -> Hashes:
        """By row. Rows with equal keys never lie on two sides of a split."""
        groups = self.facts.groups
        return self.cell_hashes if groups is None else hash_values(groups, self.threads)

    @cached_property
    def units(self) -> Indices:
        """By row, the keys as numbers from 0."""
        return ranks_of(self.keys)

    @cached_property
    def is_apart(self) -> bool:
        """Whether the judged rows of a split are left out of its index, too."""
        groups = self.facts.groups
        if self.facts.times is not None or self.second_groups is not None:
            return True
        return (
            groups is not None and np.bincount(groups[self.cases.rows]).max() > _MAX_GROUP_IN_INDEX
        )

    @cached_property
    def periods(self) -> Floats:
        """By row, the share of the cases that are earlier."""
        times = self.facts.times
        assert times is not None
        return np.searchsorted(np.sort(times[self.cases.rows]), times) / len(self.cases)

    def splits(self, count: int = SPLITS) -> list[Split]:
        """Splits that judge every row once, the latest first.

        Rows with no earlier ones to be taught by, such as the first, are taught by later ones.
        """
        everything = np.ones(len(self.facts), bool)
        by_unit = by_time = [Split(everything, everything)]
        if self.facts.groups is not None or self.facts.times is None:
            parts = self.units % count
            by_unit = [Split(parts != part, parts == part) for part in range(count)]
        if self.facts.times is not None:
            blocks = (self.periods * count).astype(int)
            blocks = np.where(self.periods == self.periods.max(), count - 1, blocks)
            by_time = [
                Split(blocks < block if block else blocks > 0, blocks == block)
                for block in reversed(range(count))
            ]
        both = [
            Split(
                a.taught & b.taught if (a.taught & b.taught).any() else b.taught,
                a.judged & b.judged,
            )
            for a in by_time
            for b in by_unit
            if (a.judged & b.judged).any()
        ]
        if not any(split.taught.any() for split in both):
            raise ValueError("There are too few different rows to hold any out.")
        return both

    def judging_splits(self, count: int = SPLITS) -> list[Split]:
        """Those of :meth:`splits` on which choices rest. With times, these are the latest."""
        splits = [split for split in self.splits(count) if split.taught.any()]
        if self.facts.times is None:
            return [*map(self._without_made_rows, splits)]
        chosen: list[Split] = []
        judges, start = 0, 1.0
        for split in splits:
            latest = self.periods[split.judged].max()
            is_forward = self.periods[split.taught].max() < self.periods[split.judged].min()
            if is_forward and (judges < _ENOUGH_LATE_JUDGES or latest >= start):
                chosen.append(split)
                judges += int(split.judged[self.cases.rows].sum())
                start = min(start, self.periods[split.judged].min())
        if not chosen:
            raise ValueError("No row has an earlier one in another group to be predicted from.")
        return chosen

    def folds(self, neighbors: Neighbors) -> list[Fold]:
        """The folds for a metric that has learned nothing from the rows."""
        if not self.is_apart:
            return [self.fold(neighbors, None)]
        splits = self.judging_splits()
        return [self.fold(neighbors, split, MAX_JUDGES // len(splits)) for split in splits]

    def fold(self, neighbors: Neighbors, split: Split | None, size: int = MAX_JUDGES) -> Fold:
        """``neighbors`` hold all the rows. Their metric has learned from no judged row."""
        places, judges = self._judges(split, size)
        # Only shared ties make the losses independent of the order of the rows.
        neighbors = neighbors.with_facts(priorities=None)
        ways: list[Callable[[Neighbors, Progress], SourceOf]]
        if split is not None and self.is_apart:
            queries, taught = neighbors.index.rows()[judges.rows], np.flatnonzero(split.taught)
            neighbors = self.among(neighbors, taught)
            mass, tamed = neighbors.facts.total_mass, self.tamed_outcomes[taught]
            ways = [lambda voters, shown: voters.near(queries, self.threads, shown)]
        else:
            mass, tamed = self._least_remaining_mass(), self.tamed_outcomes
            ways = self._ways_to_leave_out(places, judges.rows)

        mass = min(mass, neighbors.index.deepest_k)
        reported = Reading(partial(ways[0], neighbors), judges.outcomes)
        voters, truth = neighbors.with_facts(outcomes=tamed), self.tamed_outcomes[judges.rows]
        emphases = [1.0, _EMPHASIS_OF_JOINING if self.has_clumps else 1.0]
        is_tamed = self.tamed_outcomes is not self.facts.outcomes
        deciding = [
            Reading(partial(way, voters), truth, emphasis)
            for way, emphasis in zip(ways, emphases, strict=False)
        ]
        return Fold(judges, mass, reported, deciding if is_tamed else [reported, *deciding[1:]])

    def among(self, neighbors: Neighbors, places: Indices) -> Neighbors:
        """Some of the rows, in an index of their own."""
        return Neighbors(
            neighbors.index.among(places), neighbors.task, neighbors.facts.take(places)
        )

    def _without_made_rows(self, split: Split) -> Split:
        groups, others = self.facts.groups, self.second_groups
        if groups is None or others is None:
            return split
        is_judged = np.bincount(groups, split.judged, len(self.cases)) > 0
        return Split(split.taught & ~is_judged[others], split.judged & (groups == others))

    @cached_property
    def _holds_copies_out(self) -> bool:
        has_two_points = bool((self.cell_hashes != self.cell_hashes[0]).any())
        return self.repeats.may_be_copies and has_two_points

    def _ways_to_leave_out(
        self, places: Indices, rows: Indices
    ) -> list[Callable[[Neighbors, Progress], SourceOf]]:
        """Copies and clumps are read both ways, since a new row may belong to one too."""

        def together(voters: Neighbors, shown: Progress) -> SourceOf:
            return voters.without_group(rows, self.keys, self.threads, shown)

        def alone(voters: Neighbors, shown: Progress) -> SourceOf:
            removed = self.repeats.observation_masses[places]
            return voters.without_mass(rows, removed, self.threads, shown)

        if self.facts.groups is not None and not self.has_clumps:
            return [together]
        return [together, alone] if self._holds_copies_out or self.has_clumps else [alone]

    def _least_remaining_mass(self) -> float:
        if self.facts.groups is None:
            return self.facts.total_mass - 1
        return self.facts.total_mass - float(
            np.bincount(self.facts.groups, self.facts.masses).max()
        )

    def _judges(self, split: Split | None, size: int) -> tuple[Indices, Judges]:
        """Their places among the cases, too."""
        cases, outcomes = self.cases, self.facts.outcomes
        pool = np.arange(len(cases)) if split is None else np.flatnonzero(split.judged[cases.rows])
        boosts: Floats | float = 1.0
        if isinstance(self.task, Classes) and len(pool) > size:
            labels = outcomes[cases.rows[pool]]
            boosts = class_boosts(np.bincount(labels, cases.masses[pool]), labels)
        chosen, weights = sample_cases(cases.hashes[pool], cases.masses[pool], boosts, size)
        places = pool[chosen]
        rows, counts = cases.rows[places], np.ones(len(places))
        if self.second_groups is not None:  # the originals of a class count for its made rows too
            masses, is_original = self.facts.row_masses(), self.facts.groups == self.second_groups
            totals = [
                np.bincount(outcomes, masses * each)[outcomes[rows]] for each in (1, is_original)
            ]
            weights = weights * totals[0] / totals[1]
        if self.facts.times is not None:
            # Rows close in time err alike, so a batch is a stretch of time.
            earlier = np.searchsorted(np.sort(self.periods[rows]), self.periods[rows])
            batches = earlier * BATCHES // len(rows)
        elif self.held_out == "rows":
            batches = np.arange(len(rows)) % BATCHES
            counts = cases.masses[places] / self.repeats.observation_masses[places]
        else:
            batches = ranks_of(self.keys[rows]) % BATCHES
        # Only the ratios of the weights matter, and large ones would overflow a sum of losses.
        return places, Judges(rows, outcomes[rows], weights / cases.masses.mean(), batches, counts)

    @cached_property
    def tamed_outcomes(self) -> NDArray[Any]:
        """Targets with their outliers pulled in, so that one of them cannot decide k for all."""
        outcomes, count = self.facts.outcomes, len(self.cases)
        if not isinstance(self.task, Targets) or count < _FEWEST_TO_TAME:
            return outcomes
        tamed = outcomes.clip(*target_limits(outcomes[self.cases.rows]))
        return outcomes if np.array_equal(tamed, outcomes) else tamed


def class_boosts(class_masses: NDArray[Any], labels: NDArray[Any]) -> Floats:
    """Half of a sample is spread evenly over the classes, so that a rare one is seen."""
    return 1 + class_masses.sum() / np.count_nonzero(class_masses) / class_masses[labels]


def target_limits(targets: Floats) -> Floats:
    """The least and the greatest value of each target that would not be an outlier."""
    rank = max(1, int(_TAIL_SHARE * len(targets)))
    ends = [rank, len(targets) - 1 - rank]
    low, high = np.partition(targets, ends, axis=0)[ends]
    reach = np.where(high > low, high - low, np.inf)
    return np.array([low - reach, high + reach])
