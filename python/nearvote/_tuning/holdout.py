"""Which training rows are held out together: for tuning, the figures and ``X=None``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.types import Floats, Hashes, Indices, Labels, Mask, Rows
from nearvote._learning.texts import TextRows, numbers_of
from nearvote._search.index import hash_rows
from nearvote._search.neighbors import RowFacts
from nearvote._tuning.cases import Cases, find_cases, hash_values, ranks_of
from nearvote._tuning.repeats import Repeats, fills_a_grid, read_repeats, typical_mass
from nearvote._vote.task import Targets, Task

SPLITS = 5
#: A search that passes over a larger group costs more than an index without it.
_MAX_GROUP_IN_INDEX = 512
#: With times, earlier periods are held out too until they have this many cases.
_ENOUGH_LATE_CASES = 300
#: At most this many targets at each end, and one in a hundred, can be outliers. More that lie far
#: out together are an effect, such as that of a rare flag.
_MOST_OUTLIERS = 3
_FEWEST_TO_TAME = 20


@dataclass(frozen=True, eq=False)
class Split:
    """A split is some validation rows, and the training rows that cannot give them away."""

    training: Mask
    validation: Mask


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

    @classmethod
    def of(
        cls, cells: Rows, kinds: Sequence[str] | None, task: Task, facts: RowFacts, threads: int
    ) -> "Holdout":
        """``kinds`` are those of the columns. Without them all are numbers."""
        numbers, kinds = numbers_of(cells), kinds or ()
        if "ignored" in kinds and {*kinds} != {"ignored"}:  # they must not sway how rows are dealt
            numbers = numbers.compress([kind != "ignored" for kind in kinds], axis=1)
            kinds = [kind for kind in kinds if kind != "ignored"]
        hashes = hash_rows(numbers, threads)
        named = [place for place, kind in enumerate(kinds) if kind == "category"]
        if isinstance(cells, TextRows):  # the texts count as one more category
            of_texts = cells.text_hashes(threads)
            hashes, named = hashes ^ of_texts, [*named, numbers.shape[1]]
            numbers = np.c_[numbers, of_texts.astype(float)]
        cases = find_cases(hashes, facts, threads)
        return cls(task, facts, hashes, cases, threads, fills_a_grid(numbers, named, cases))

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
        classifies = not isinstance(self.task, Targets)
        return read_repeats(self.cases, self.cell_hashes, classifies, self.is_grid)

    @cached_property
    def held_out(self) -> str:
        """What is held out at a time, in a word."""
        if self.facts.times is not None:
            return "time"
        if self.groups is not None:
            return "clumps" if self.facts.groups is None else "groups"
        has_two_points = bool((self.cell_hashes != self.cell_hashes[0]).any())
        return "copies" if self.repeats.may_be_copies and has_two_points else "rows"

    @property
    def groups(self) -> Labels | None:
        """By row: the user's groups, or else the clumps."""
        facts = self.facts
        return facts.groups if facts.clumps is None else facts.clumps[:, 0]

    @cached_property
    def is_made(self) -> Mask | None:
        """By row, whether it was made from two others. None where no row was."""
        clumps = self.facts.clumps
        is_made = None if clumps is None else clumps[:, 0] != clumps[:, 1]
        return is_made if is_made is not None and is_made.any() else None

    @cached_property
    def keys(self) -> Hashes:
        """By row. Rows with equal keys never lie on two sides of a split."""
        return self.cell_hashes if self.groups is None else hash_values(self.groups, self.threads)

    @cached_property
    def units(self) -> Indices:
        """By row, the keys as numbers from 0, in an order that is as good as random."""
        return ranks_of(self.keys)

    @cached_property
    def recurs(self) -> Mask:
        """By case, whether its cells were observed more than once, and not as mere copies."""
        if self.held_out != "rows":
            return np.zeros(len(self.cases), bool)
        units, counts = (
            self.units[self.cases.rows],
            self.cases.masses / self.repeats.observation_masses,
        )
        return np.bincount(units, counts)[units] > 1.5

    @cached_property
    def is_apart(self) -> bool:
        """Whether the validation rows of a split are left out of its index, too."""
        if self.facts.times is not None or self.is_made is not None:
            return True
        groups = self.groups
        return (
            groups is not None and np.bincount(groups[self.cases.rows]).max() > _MAX_GROUP_IN_INDEX
        )

    @cached_property
    def periods(self) -> Floats:
        """By row, the share of the cases that are earlier."""
        times = self.facts.times
        assert times is not None
        return np.searchsorted(np.sort(times[self.cases.rows]), times) / len(self.cases)

    def split_off(self, validation: Mask) -> Split:
        """The split that holds out these whole units, and the rows that were made from them."""
        if self.facts.clumps is None or self.is_made is None:
            return Split(~validation, validation)
        first, second = self.facts.clumps.T
        is_held = np.bincount(first, validation, int(second.max()) + 1) > 0
        return Split(~validation & ~is_held[second], validation)

    def splits(self, among: Mask, count: int = SPLITS) -> list[Split]:
        """Splits that hold out each of these rows once, the latest first.

        Each holds out about one unit in ``count``. Rows with no earlier ones to be predicted from,
        such as the first, are predicted from later ones.
        """
        everything = np.ones(len(among), bool)
        by_unit = by_time = [Split(everything, everything)]
        if self.groups is not None or self.facts.times is None:
            is_among = np.bincount(self.units, among) > 0
            parts = max(1, round(count * is_among.mean()), min(count, 2) * int(is_among.all()))
            dealt = np.where(is_among, (is_among.cumsum() - 1) % parts, -1)[self.units]
            by_unit = [self.split_off(dealt == part) for part in range(parts)]
        if self.facts.times is not None:
            blocks = self._blocks
            by_time = [
                Split(blocks < block if block else blocks > 0, blocks == block)
                for block in reversed(range(SPLITS))
            ]
        splits = [
            Split(both if (both := a.training & b.training).any() else b.training, validation)
            for a in by_time
            for b in by_unit
            if (validation := a.validation & b.validation & among).any()
        ]
        if splits and not any(split.training.any() for split in splits):
            raise ValueError("There are too few different rows to hold any out.")
        return splits

    def judging_splits(self, among: Mask, count: int = SPLITS) -> list[Split]:
        """Those of :meth:`splits` on which choices and figures rest. With times, the latest."""
        if self.facts.times is None:
            return [split for split in self.splits(among, count) if split.training.any()]
        return [
            split
            for split in self.splits(among & self._is_late, count)
            if split.training.any()
            and self.periods[split.training].max() < self.periods[split.validation].min()
        ]

    @cached_property
    def _blocks(self) -> Indices:
        blocks = (self.periods * SPLITS).astype(int)
        return np.where(self.periods == self.periods.max(), SPLITS - 1, blocks)

    @cached_property
    def _is_late(self) -> Mask:
        from_block = np.bincount(self._blocks[self.cases.rows], minlength=SPLITS)[::-1].cumsum()
        first = SPLITS - 1 - np.searchsorted(from_block, _ENOUGH_LATE_CASES)
        return self._blocks >= max(int(first), 1)

    @cached_property
    def tamed_outcomes(self) -> NDArray[Any]:
        """Targets with their outliers pulled in, so that one of them cannot decide for all."""
        outcomes = self.facts.outcomes
        if not isinstance(self.task, Targets) or len(self.cases) < _FEWEST_TO_TAME:
            return outcomes
        tamed = outcomes.clip(*target_limits(outcomes[self.cases.rows]))
        return outcomes if np.array_equal(tamed, outcomes) else tamed


def target_limits(targets: Floats) -> Floats:
    """The least and the greatest value of each target that would not be an outlier.

    An outlier lies beyond nearly all the other targets by more than their whole range.
    """
    rank = int(np.clip(len(targets) // 100, 1, _MOST_OUTLIERS))
    ends = [rank, len(targets) - 1 - rank]
    low, high = np.partition(targets, ends, axis=0)[ends]
    reach = np.where(high > low, high - low, np.inf)
    return np.array([low - reach, high + reach])
