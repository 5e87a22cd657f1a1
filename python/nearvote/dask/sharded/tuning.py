"""Choosing k and the weights against all the shards, with the work shared among the workers."""

# mypy: allow-untyped-calls

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from distributed import as_completed
from numpy.typing import NDArray

from nearvote._base.progress import Progress
from nearvote._base.run import Run
from nearvote._base.types import Floats, Hashes, Indices, Rows
from nearvote._search.index import hash_rows
from nearvote._tuning.calibration import DISTANCE_RANKS, Calibration, calibrate
from nearvote._tuning.cases import MAX_JUDGES, Cases, find_cases, ranks_of, sample_cases
from nearvote._tuning.holdout import BATCHES, Fold, Judges, Reading, class_boosts
from nearvote._tuning.repeats import read_repeats
from nearvote._tuning.scoring import Scoring
from nearvote._tuning.selection import Choice, choose, score_folds
from nearvote._vote.weighting import SourceOf, Weighting
from nearvote.dask.sharded.placement import merged
from nearvote.dask.sharded.plan import TuningPlan
from nearvote.dask.sharded.router import Router, source_of
from nearvote.dask.sharded.shard import HeldOutSearch, Queries, Shard
from nearvote.dask.sharded.shard_set import ShardSet


@dataclass(frozen=True, eq=False)
class _Draw:
    """A draw is the cases of some shards that may be among the judges, a row of each field each.

    Equal rows lie in one shard, so each shard knows the whole mass of its cases. A pile that is too
    heavy for one shard counts as a case in each.
    """

    numbers: Indices
    hashes: Hashes
    masses: Floats
    row_masses: Floats
    boosts: Floats
    outcomes: NDArray[Any]
    rows: Rows

    def __sizeof__(self) -> int:
        return sum(each.nbytes for each in vars(self).values())


@dataclass(frozen=True, eq=False)
class _HeldOutRows:
    """Held-out rows are judges with all that a task needs to make a fold of them."""

    judges: Judges
    queries: Queries
    has_copies: bool
    #: None unless some target lies beyond them.
    target_limits: Floats | None

    def take(self, places: Indices) -> "_HeldOutRows":
        return replace(self, judges=_take(self.judges, places), queries=self.queries.take(places))

    def fold(self, router: Router, ranks: int) -> Fold:
        def reading(queries: Queries, limits: Floats | None) -> Reading:
            def search(progress: Progress) -> SourceOf:
                lists = router.search(queries, HeldOutSearch(ranks, limits), router.connect())
                return partial(source_of, lists, router.outline.form)

            truth = self.judges.outcomes
            return Reading(search, truth if limits is None else truth.clip(*limits))

        ways = [replace(self.queries, removed_masses=None)] * self.has_copies + [self.queries]
        deciding = [reading(way, self.target_limits) for way in ways]
        reported = deciding[0] if self.target_limits is None else reading(ways[0], None)
        return Fold(self.judges, router.outline.model.facts.total_mass - 1, reported, deciding)


def tune(
    shard_set: ShardSet, plan: TuningPlan, dimension: int, run: Run
) -> tuple[Choice, Calibration]:
    model, held = shard_set.router.outline.model, _hold_out(shard_set, plan)

    def in_parts(title: str, ranks: int, task: Callable[[list[Fold]], Any]) -> list[Any]:
        """What ``task`` gives for folds that share the judges among them."""
        client, count = shard_set.client, len(held.judges)
        parts = max(
            -(-count // shard_set.router.batch_size(ranks)),
            min(sum(client.nthreads().values()), BATCHES),
        )
        shared = client.submit(partial, task, pure=False)  # reaches each worker once
        futures = [
            client.submit(
                _run, shared, held.take(places), shard_set.shared_router, ranks, pure=False
            )
            for places in np.array_split(np.arange(count), min(parts, count))
        ]
        with run.progress(title) as progress:
            for done, _ in enumerate(as_completed(futures) if progress else (), 1):
                progress(done / len(futures))  # type: ignore[misc]
            return list(client.gather(futures))

    def score(entries: Sequence[Weighting], scoring: Scoring, *_: Any) -> tuple[Floats, Floats]:
        task = partial(_score, entries, scoring)
        found = in_parts(
            f"tuning to k = {entries[-1].k}", max(each.ranks for each in entries), task
        )
        reported, deciding = (np.sum(each, axis=0) for each in zip(*found, strict=True))
        return reported, deciding

    # This fold only describes the judges. The tasks search folds of their own.
    whole = held.fold(shard_set.router, 0)
    choice = choose(model.settings.candidates(), model.task, [whole], dimension, run, score)
    vote = (choice.scheme, choice.k, dimension)
    ranks = Weighting.for_data(
        choice.scheme, choice.k, max(1, int(whole.mass * (1 + 1e-12))), dimension
    ).ranks
    held_out = "copies" if plan.has_copies else "rows"
    task = partial(_calibrate, model.task, vote, held_out)
    parts = in_parts("calibrating", max(ranks, DISTANCE_RANKS), task)
    shard_set.client.gather(shard_set.map(Shard.end_tuning))
    return choice, _joined(parts)


def _run(task: Callable[[list[Fold]], Any], held: _HeldOutRows, router: Router, ranks: int) -> Any:
    return task([held.fold(router, ranks)])


def _score(entries: Sequence[Weighting], scoring: Scoring, folds: list[Fold]) -> Any:
    return score_folds(entries, scoring, folds, Run(1))


def _calibrate(
    task: Any, vote: tuple[Any, int, int], held_out: str, folds: list[Fold]
) -> Calibration:
    return calibrate(task, *vote, folds, held_out, Run(1))


def _hold_out(shard_set: ShardSet, plan: TuningPlan) -> _HeldOutRows:
    """Draws the judges by the rule of one machine, which depends on their values alone."""
    draws = shard_set.map(_draw, plan.taught, plan.class_weights)
    draw = shard_set.client.compute(merged(_merge_draws, draws), sync=True)
    draw = _take(draw, np.argsort(draw.hashes))
    chosen, weights = sample_cases(draw.hashes, draw.masses, draw.boosts)
    draw, places = _take(draw, chosen), np.arange(len(chosen))

    cases, points = (
        Cases(places, draw.hashes, draw.masses, draw.row_masses),
        hash_rows(draw.rows, 1),
    )
    # A second entry for a case shows that it has several rows.
    by_row = np.r_[points, points[draw.masses > draw.row_masses]]
    removed = read_repeats(cases, by_row, plan.target_limits is None).observation_masses
    batches, counts = places % BATCHES, draw.masses / removed
    if plan.has_copies:
        batches, counts = ranks_of(points) % BATCHES, np.ones(len(places))

    limits = plan.target_limits
    extremes = np.concatenate([each.outcome_extremes for each in shard_set.facts])
    if limits is not None and (extremes.clip(*limits) == extremes).all():
        limits = None
    judges = Judges(draw.numbers, draw.outcomes, weights, batches, counts)
    return _HeldOutRows(judges, Queries(draw.rows, draw.numbers, removed), plan.has_copies, limits)


def _draw(shard: Shard, taught: Hashes, class_weights: Floats) -> _Draw:
    facts = shard.neighbors.facts
    cases = find_cases(shard.cell_hashes(), facts, 1)
    cases = _take(cases, np.flatnonzero(~np.isin(cases.hashes, taught)))
    boosts = np.ones(len(cases))
    if len(class_weights):
        boosts = class_boosts(class_weights, facts.outcomes[cases.rows])
    kept = sample_cases(cases.hashes, cases.masses, boosts, MAX_JUDGES + 1)[0]
    cases, rows = _take(cases, kept), cases.rows[kept]
    own = (boosts[kept], facts.outcomes[rows], shard.neighbors.index.rows()[rows])
    return _Draw(facts.numbers_of(rows), cases.hashes, cases.masses, cases.row_masses, *own)


def _merge_draws(parts: Sequence[_Draw]) -> _Draw:
    """One more case than is needed stays, since it sets the weights of the others."""
    draw = _joined(parts)
    return _take(draw, sample_cases(draw.hashes, draw.masses, draw.boosts, MAX_JUDGES + 1)[0])


def _take(record: Any, places: Indices) -> Any:
    """Of a dataclass whose fields are arrays of one length."""
    return replace(record, **{f.name: getattr(record, f.name)[places] for f in fields(record)})


def _joined(records: Sequence[Any]) -> Any:
    """Dataclasses as one, with their arrays end to end."""
    names = [name for name, value in vars(records[0]).items() if isinstance(value, np.ndarray)]
    arrays = {name: np.concatenate([getattr(each, name) for each in records]) for name in names}
    return replace(records[0], **arrays)
