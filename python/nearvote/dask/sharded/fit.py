"""From Dask collections to a sharded model."""

# mypy: allow-untyped-calls

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import delayed

from nearvote._base.run import Run
from nearvote._model.settings import Settings
from nearvote._search.bins import tallied
from nearvote._search.neighbors import whole_rows
from nearvote._tuning.calibration import Estimate
from nearvote._tuning.selection import require_enough_mass
from nearvote._vote.task import with_smoothing
from nearvote._vote.weighting import Weighting
from nearvote.dask._collections import DaskTable, partitions_beside, partitions_of
from nearvote.dask.sharded.outline import Outline
from nearvote.dask.sharded.placement import merged, submit_dealt
from nearvote.dask.sharded.plan import Plan, make_plan
from nearvote.dask.sharded.shard import Shard, Tally
from nearvote.dask.sharded.shard_set import ShardSet, current_client
from nearvote.dask.sharded.shuffle import shuffled, unpack
from nearvote.dask.sharded.summary import merge_summaries, sample_size, summarize
from nearvote.dask.sharded.tuning import tune


@dataclass(frozen=True, eq=False)
class ShardedModel:
    """A sharded model is the shards, whose router holds the vote, and what tuning found."""

    shard_set: ShardSet
    estimate: Estimate | None
    #: Drawn at fit. It tells this model's files from those of any other.
    token: str


def fit_sharded(
    settings: Settings, X: DaskTable, y: Any, sample_weight: Any, task_bytes: int | None
) -> ShardedModel:
    settings.search_options()  # finds a slip in the parameters before any work
    if settings.predicts_medians():
        raise ValueError(
            'A sharded estimator cannot predict the medians that scoring="absolute_error" calls '
            "for, since shards merge tied rows into their mean. Use the default scoring."
        )
    beside = partitions_beside(X, "y", y), partitions_beside(X, "sample_weight", sample_weight)
    partitions, client = list(zip(partitions_of(X), *beside, strict=True)), current_client()

    size, shared = sample_size(X.shape[1], X.npartitions), delayed(settings, traverse=False)
    read = [delayed(summarize)(i, shared, size, *parts) for i, parts in enumerate(partitions)]
    counts, summaries = ([each[place] for each in read] for place in (0, 1))
    counted, summary = client.compute([delayed(counts), merged(merge_summaries, summaries, size)])
    sizes = counted.result()
    row_count, shard_count = sum(rows for rows, _ in sizes), sum(voting > 0 for _, voting in sizes)
    if row_count == 0:
        raise ValueError("The training data is empty: no partition of X has a row.")
    if shard_count == 0:
        raise ValueError("sample_weight is zero for every row; at least one must be positive.")
    whole = (settings.draw_tie_rule(), row_count, shard_count)
    plan = client.submit(make_plan, summary, settings, *whole, pure=False).result()
    del summary

    shards = submit_dealt(
        client, unpack, client.compute(shuffled(partitions, sizes, plan)), plan.outline
    )
    shard_set = ShardSet(client, shards, plan.outline, task_bytes)
    outline, estimate = _settle_vote(shard_set, plan, Run(1, settings.verbose))
    shard_set.adopt(outline)
    return ShardedModel(shard_set, estimate, uuid.uuid4().hex)


def _settle_vote(shard_set: ShardSet, plan: Plan, run: Run) -> tuple[Outline, Estimate | None]:
    model, estimate, count = plan.outline.model, plan.estimate, shard_set.router.count
    if model.bins is not None:
        tallies = merged(_summed, shard_set.map(Shard.tally))
        bins, outcomes, masses = shard_set.client.compute(tallies, sync=True)
        summed = replace(model.bins, row_count=count, bins=bins, outcomes=outcomes, masses=masses)
        model = replace(model, bins=summed)
    elif not model.space.geometry.is_learned:
        extremes = np.concatenate([each.extremes for each in shard_set.facts])
        model = replace(model, dimension=model.space.geometry.dimension(extremes))
    facts, vote, d = model.voters.facts, model.weighting, model.dimension
    if plan.tuning:
        choice, calibration = tune(shard_set, plan.tuning, d, run)
        task = with_smoothing(model.task, calibration.best_smoothing(model.task))
        vote, estimate = choice.weighting, calibration.estimate(task)
        model = replace(model, task=task, tuning=choice.results)
    mass, n = facts.total_mass, whole_rows(facts.total_mass)
    scheme, k = model.settings.candidates().only_choice(n, d) or (vote.weights, vote.k)
    require_enough_mass(k, mass, facts if mass != count else replace(facts, masses=None))
    weighting = Weighting.for_data(scheme, k, n, d, vote.tempers_matches)
    return Outline(replace(model, weighting=weighting)), estimate


def _summed(tallies: Sequence[Tally]) -> Tally:
    return tallied(*map(np.concatenate, zip(*tallies, strict=True)))
