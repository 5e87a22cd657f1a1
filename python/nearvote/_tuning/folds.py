"""The one builder of folds: some held-out rows, and the way to their neighbourhoods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.progress import Progress
from nearvote._base.types import Floats, Indices, Mask
from nearvote._search.neighbors import Neighbors
from nearvote._tuning.cases import ranks_of, sample_cases
from nearvote._tuning.holdout import Holdout
from nearvote._vote.task import Classes
from nearvote._vote.weighting import SourceOf

#: The judges are dealt into this many batches, whose spread gives the standard errors.
BATCHES = 32
#: A row that may join a clump is far easier than one that is new, so it only breaks near ties.
_EMPHASIS_OF_JOINING = 0.15

#: Makes the judges' sources. It takes the progress bar, whether the targets' outliers are pulled
#: in, and whether a judge's whole unit is absent or only one observation of it.
Search = Callable[[Progress, bool, bool], SourceOf]


@dataclass(frozen=True, eq=False)
class Judges:
    """Judges are held-out cases, on whose answers a rule is scored."""

    rows: Indices
    outcomes: NDArray[Any]
    weights: Floats
    batches: Indices
    #: How many independent observations each stands for, and the mass of one.
    counts: Floats
    observation_masses: Floats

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
    #: Brings the fold's distances to the scale of the metric in use.
    distance_factor: float = 1.0

    @classmethod
    def of(
        cls, judges: Judges, mass: float, search: Search, held_out: str, tamed: Floats | None
    ) -> "Fold":
        """``tamed`` is the judges' targets with outliers pulled in, if any row has an outlier.

        Copies and clumps are read both ways, since a new row may belong to one too. A ``held_out``
        of "groups" stands for any unit that is read in one way.
        """

        def reading(is_tamed: bool, is_together: bool, emphasis: float = 1.0) -> Reading:
            truth = tamed if is_tamed and tamed is not None else judges.outcomes
            return Reading(lambda shown: search(shown, is_tamed, is_together), truth, emphasis)

        is_together, is_tamed = held_out != "rows", tamed is not None
        reported = reading(False, is_together)
        deciding = [reading(True, is_together) if is_tamed else reported]
        if emphasis := {"copies": 1.0, "clumps": _EMPHASIS_OF_JOINING}.get(held_out):
            deciding.append(reading(is_tamed, False, emphasis))
        return cls(judges, mass, reported, deciding)

    @property
    def has_outliers(self) -> bool:
        """Whether the deciding readings have them pulled in."""
        return self.reported not in self.deciding


def build_fold(holdout: Holdout, neighbors: Neighbors, judges: Judges, voting: Mask | None) -> Fold:
    """``neighbors`` hold all the rows, in a metric that has learned from no judge.

    Only the ``voting`` rows vote. If that is None, each judge is answered by all but its own unit.
    """
    facts, threads, tamed = holdout.facts, holdout.threads, holdout.tamed_outcomes
    truth = None if tamed is facts.outcomes else tamed[judges.rows]
    # Only shared ties make the losses independent of the order of the rows.
    neighbors = neighbors.with_facts(priorities=None)
    voters = [neighbors, neighbors.with_facts(outcomes=tamed)]
    if voting is not None:
        queries, places = neighbors.index.rows()[judges.rows], np.flatnonzero(voting)
        apart = neighbors.among(places)
        voters = [apart, apart if truth is None else apart.with_facts(outcomes=tamed[places])]
        mass = min(apart.facts.total_mass, apart.index.deepest_k)
        search = partial(_search_apart, voters, queries, threads)
        return Fold.of(judges, mass, search, "groups", truth)

    def search_within(shown: Progress, is_tamed: bool, is_together: bool) -> SourceOf:
        if is_together:
            return voters[is_tamed].without_group(judges.rows, holdout.keys, threads, shown)
        return voters[is_tamed].without_mass(judges.rows, judges.observation_masses, threads, shown)

    groups = holdout.groups
    absent = 1 if groups is None else float(np.bincount(groups, facts.masses).max())
    mass = min(facts.total_mass - absent, neighbors.index.deepest_k)
    return Fold.of(judges, mass, search_within, holdout.held_out, truth)


def _search_apart(
    voters: Sequence[Neighbors],
    queries: Any,
    threads: int,
    shown: Progress,
    is_tamed: bool,
    _: bool,
) -> SourceOf:
    return voters[is_tamed].near(queries, threads, shown)


def draw_judges(holdout: Holdout, among: Mask, size: int, factors: Floats | None = None) -> Judges:
    """Up to ``size`` cases of these rows. ``factors``, by row, multiply their weights."""
    cases, facts, is_made = holdout.cases, holdout.facts, holdout.is_made
    outcomes = facts.outcomes
    pool = np.flatnonzero((among if is_made is None else among & ~is_made)[cases.rows])
    boosts: Floats | float = 1.0
    if isinstance(holdout.task, Classes) and len(pool) > size:
        labels = outcomes[cases.rows[pool]]
        boosts = class_boosts(np.bincount(labels, cases.masses[pool]), labels)
    chosen, weights = sample_cases(cases.hashes[pool], cases.masses[pool], boosts, size)
    places = pool[chosen]
    rows, counts = cases.rows[places], np.ones(len(places))
    observations = holdout.repeats.observation_masses[places]
    weights = weights if factors is None else weights * factors[rows]
    if is_made is not None:  # the originals of a class count for its made rows too
        masses = facts.row_masses()
        totals = [np.bincount(outcomes, masses * each)[outcomes[rows]] for each in (1, ~is_made)]
        weights = weights * totals[0] / totals[1]
    if facts.times is not None:
        # Rows close in time err alike, so a batch is a stretch of time.
        earlier = np.searchsorted(np.sort(holdout.periods[rows]), holdout.periods[rows])
        batches = earlier * BATCHES // max(len(rows), 1)
    elif holdout.held_out == "rows":
        batches, counts = np.arange(len(rows)) % BATCHES, cases.masses[places] / observations
    else:
        batches = holdout.units[rows] if len(rows) == 0 else ranks_of(holdout.keys[rows]) % BATCHES
    # Only the ratios of the weights matter, and large ones would overflow a sum of losses.
    return Judges(
        rows, outcomes[rows], weights / cases.masses.mean(), batches, counts, observations
    )


def class_boosts(class_masses: NDArray[Any], labels: NDArray[Any]) -> Floats:
    """Half of a sample is spread evenly over the classes, so that a rare one is seen."""
    return 1 + class_masses.sum() / np.count_nonzero(class_masses) / class_masses[labels]
