"""Choosing k and the weights against all the shards, with the work shared among the workers."""

# mypy: allow-untyped-calls

import math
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
from nearvote._search.neighbors import whole_rows
from nearvote._tuning.calibration import DISTANCE_RANKS, Calibration, calibrate
from nearvote._tuning.cases import MAX_JUDGES, Cases, find_cases, ranks_of, sample_cases
from nearvote._tuning.holdout import BATCHES, Fold, Judges, Reading, class_boosts
from nearvote._tuning.repeats import read_repeats
from nearvote._tuning.scoring import Scoring
from nearvote._tuning.selection import Choice, choose, score_folds
from nearvote._vote.weighting import SourceOf, Weighting
from nearvote.dask.sharded.network import connect
from nearvote.dask.sharded.placement import merged, share
from nearvote.dask.sharded.plan import TuningPlan
from nearvote.dask.sharded.router import Router, source_of
from nearvote.dask.sharded.shard import HeldOutSearch, Queries, Shard
from nearvote.dask.sharded.shard_set import ShardSet

#: With fewer, a task costs more to start than to run.
_FEWEST_JUDGES_PER_TASK = 256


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
                with connect(router.keys) as connection:
                    lists = router.search(queries, HeldOutSearch(ranks, limits), connection.call)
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

    def score(entries: Sequence[Weighting], scoring: Scoring, *_: Any) -> tuple[Floats, Floats]:
        task, ranks = partial(score_folds, entries, scoring), max(each.ranks for each in entries)
        with run.progress(f"tuning to k = {entries[-1].k}") as progress:
            reported, deciding = zip(
                *_in_parts(shard_set, held, ranks, task, progress), strict=True
            )
        return np.sum(reported, axis=0), np.sum(deciding, axis=0)

    # This fold only describes the judges. The tasks search folds of their own.
    whole = held.fold(shard_set.router, 0)
    choice = choose(model.settings.candidates(), model.task, [whole], dimension, run, score)

    scheme, k, held_out = choice.scheme, choice.k, "copies" if plan.has_copies else "rows"
    ranks = Weighting.for_data(scheme, k, whole_rows(whole.mass), dimension).ranks
    task = partial(calibrate, model.task, scheme, k, dimension, held_out=held_out)
    with run.progress("calibrating") as progress:
        parts = _in_parts(shard_set, held, max(ranks, DISTANCE_RANKS), task, progress)
    shard_set.client.gather(shard_set.map(Shard.end_tuning))
    return choice, _joined(parts)


def _in_parts(
    shard_set: ShardSet,
    held: _HeldOutRows,
    ranks: int,
    task: Callable[..., Any],
    progress: Progress,
) -> list[Any]:
    """What ``task`` gives for each of some folds that share the judges and reach these ranks."""
    client, count, router = shard_set.client, len(held.judges), shard_set.shared_router
    for_each_thread = math.ceil(count / max(1, sum(client.nthreads().values())))
    step = min(shard_set.router.batch_size(ranks), max(for_each_thread, _FEWEST_JUDGES_PER_TASK))
    parts, shared = np.array_split(np.arange(count), math.ceil(count / step)), share(client, task)
    futures = [
        client.submit(_run, shared, held.take(own), router, ranks, pure=False) for own in parts
    ]
    if progress:
        for done, _ in enumerate(as_completed(futures), 1):
            progress(done / len(futures))
    return list(client.gather(futures))


def _run(task: Callable[..., Any], held: _HeldOutRows, router: Router, ranks: int) -> Any:
    return task(folds=[held.fold(router, ranks)], run=Run(1))


def _hold_out(shard_set: ShardSet, plan: TuningPlan) -> _HeldOutRows:
    """Draws the judges by the rule of one machine, which depends on their values alone."""
    draws = shard_set.map(_draw, plan.taught, plan.class_weights)
    draw = shard_set.client.compute(merged(_merge_draws, draws), sync=True)
    chosen, weights = sample_cases(draw.hashes, draw.masses, draw.boosts)
    draw, places = _take(draw, chosen), np.arange(len(chosen))

    cases, points = (
        Cases(places, draw.hashes, draw.masses, draw.row_masses),
        hash_rows(draw.rows, 1),
    )
    # A second entry for a case shows that it has several rows.
    by_row = np.r_[points, points[draw.masses > draw.row_masses]]
    removed = read_repeats(cases, by_row, plan.target_limits is None).observation_masses
    batches, counts = draw.hashes.argsort().argsort() % BATCHES, draw.masses / removed
    if plan.has_copies:
        batches, counts = ranks_of(points) % BATCHES, np.ones(len(places))

    limits = plan.target_limits
    extremes = np.concatenate([each.outcome_extremes for each in shard_set.facts])
    if limits is not None and (extremes.clip(*limits) == extremes).all():
        limits = None
    judges = Judges(draw.numbers, draw.outcomes, weights, batches, counts)
    held = _HeldOutRows(judges, Queries(draw.rows, draw.numbers, removed), plan.has_copies, limits)
    # In the order of the shards, a part of the judges asks few of them. But an AUC is taken within
    # each part, which must then be a random one.
    ranks_judges = shard_set.router.outline.model.settings.candidates().loss == "rank_error"
    return held.take(draw.hashes.argsort()) if ranks_judges else held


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
