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
from nearvote._search.neighbors import RowFacts, whole_rows
from nearvote._tuning.calibration import DISTANCE_RANKS, Calibration, calibrate
from nearvote._tuning.cases import MAX_JUDGES, Cases, find_cases, sample_cases
from nearvote._tuning.folds import Fold, Judges, class_boosts, draw_judges
from nearvote._tuning.holdout import Holdout
from nearvote._tuning.scoring import RANKING_LOSSES, Scoring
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
    rows: Rows
    held_out: str
    #: None unless some target lies beyond them.
    target_limits: Floats | None

    def take(self, places: Indices) -> "_HeldOutRows":
        return replace(self, judges=_take(self.judges, places), rows=self.rows[places])

    def fold(self, router: Router, ranks: int) -> Fold:
        judges, limits = self.judges, self.target_limits

        def search(_: Progress, is_tamed: bool, is_together: bool) -> SourceOf:
            removed = None if is_together else judges.observation_masses
            wanted = HeldOutSearch(ranks, limits if is_tamed else None)
            with connect(router.keys) as connection:
                lists = router.search(
                    Queries(self.rows, judges.rows, removed), wanted, connection.call
                )
            return partial(source_of, lists, router.outline.form)

        tamed = None if limits is None else judges.outcomes.clip(*limits)
        return Fold.of(judges, router.outline.mass - 1, search, self.held_out, tamed)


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
    choice = choose(plan.votes, model.task, [whole], dimension, run, score)

    ranks = choice.weighting.for_size(whole_rows(whole.mass), dimension).ranks
    task = partial(calibrate, model.task, choice.weighting, dimension, held_out=plan.held_out)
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
    draws = shard_set.map(_draw, plan.seen, plan.class_weights)
    draw = shard_set.client.compute(merged(_merge_draws, draws), sync=True)
    chosen, weights = sample_cases(draw.hashes, draw.masses, draw.boosts)
    order = draw.hashes[chosen].argsort()
    draw, weights, places = _take(draw, chosen[order]), weights[order], np.arange(len(chosen))

    # The chosen cases make a small holdout, in which a second hash shows a case of several rows.
    points, task = hash_rows(draw.rows, 1), shard_set.router.outline.model.task
    cases = Cases(places, draw.hashes, draw.masses, draw.row_masses)
    by_row = np.r_[points, points[draw.masses > draw.row_masses]]
    holdout = Holdout(task, RowFacts(draw.outcomes), by_row, cases, 1)
    vars(holdout)["held_out"] = plan.held_out  # only the sample has whole piles to tell this by
    judges = draw_judges(holdout, places >= 0, len(places), weights / draw.masses)

    limits = plan.target_limits
    extremes = np.concatenate([each.outcome_extremes for each in shard_set.facts])
    if limits is not None and (extremes.clip(*limits) == extremes).all():
        limits = None
    held = _HeldOutRows(replace(judges, rows=draw.numbers), draw.rows, plan.held_out, limits)
    # In the order of the shards, a part of the judges asks few of them. But a score of a ranking
    # is taken within each part, which must then be a random one.
    return held if plan.votes.loss in RANKING_LOSSES else held.take(order.argsort())


def _draw(shard: Shard, seen: Hashes, class_weights: Floats) -> _Draw:
    facts = shard.neighbors.facts
    cases = find_cases(shard.cell_hashes(), facts, 1)
    cases = _take(cases, np.flatnonzero(~np.isin(cases.hashes, seen)))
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
