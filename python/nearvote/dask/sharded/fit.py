"""From Dask collections to a sharded model."""

# mypy: allow-untyped-calls

import uuid
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import delayed

from nearvote._base.run import Run
from nearvote._model.settings import Settings
from nearvote._search.neighbors import whole_rows
from nearvote._tuning.calibration import Estimate
from nearvote._tuning.selection import require_enough_mass
from nearvote._vote.task import with_smoothing
from nearvote._vote.weighting import Weighting
from nearvote.dask._collections import DaskTable, partitions_beside, partitions_of
from nearvote.dask.sharded.outline import Outline
from nearvote.dask.sharded.placement import merged, submit_dealt
from nearvote.dask.sharded.plan import Plan, make_plan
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
    model, estimate = plan.outline.model, plan.estimate
    mass, candidates = model.facts.total_mass, model.settings.candidates()
    extremes = np.concatenate([each.extremes for each in shard_set.facts])
    n, dimension = whole_rows(mass), model.space.geometry.dimension(extremes)
    scheme, k = candidates.only_choice(n, dimension) or (model.weighting.weights, model.weighting.k)
    if plan.tuning:
        choice, calibration = tune(shard_set, plan.tuning, dimension, run)
        task = with_smoothing(model.task, calibration.best_smoothing(model.task))
        scheme, k, estimate = choice.scheme, choice.k, calibration.estimate(task)
        model = replace(model, task=task, tuning=choice.results)
    is_weighted = mass != shard_set.router.count
    require_enough_mass(k, mass, model.facts if is_weighted else replace(model.facts, masses=None))
    weighting = Weighting.for_data(scheme, k, n, dimension)
    return Outline(replace(model, weighting=weighting, dimension=dimension)), estimate
