"""The second reading of the training partitions, which sends each row to its shard.

Dask's shuffle moves the rows, by way of the workers' disks. The data frame that it sees has a line
for each packet, which is the rows of one partition that go to one shard.
"""

# mypy: allow-untyped-calls

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed, delayed

import dask
from nearvote._search.neighbors import RowFacts
from nearvote.dask._collections import blaming
from nearvote.dask.sharded.cuts import places_by_region, region_count
from nearvote.dask.sharded.outline import Outline
from nearvote.dask.sharded.plan import Plan, outcomes_of
from nearvote.dask.sharded.shard import Shard
from nearvote.dask.sharded.summary import read_examples


@dataclass(frozen=True)
class _Extent:
    """An extent says which of all the rows a partition holds, and which of those with weight."""

    number: int
    rows: range
    voting_rows: range


def shuffled(
    partitions: Sequence[Sequence[Any]], sizes: Sequence[tuple[int, int]], plan: Plan
) -> list[Delayed]:
    """The packets of each shard. ``sizes`` has each partition's rows, and those with weight."""
    shared = delayed(replace(plan, tuning=None), traverse=False)
    starts, frames = np.cumsum([(0, 0), *sizes], axis=0).tolist(), []
    for number, parts in enumerate(partitions):
        extent = _Extent(number, *map(range, starts[number], starts[number + 1]))
        if extent.voting_rows:
            frames.append(delayed(_pack)(shared, extent, *parts))
    count = region_count(plan.cuts)
    with dask.config.set({"dataframe.convert-string": False}):  # a packet is not text
        frame = dd.from_delayed(frames, _frame_of([]), verify_meta=False)
        divisions = [*range(count), count - 1]
        return list(
            frame.set_index("shard", divisions=divisions, shuffle_method="p2p").to_delayed()
        )


def unpack(packets: pd.DataFrame, outline: Outline) -> Shard | None:
    """None if the region has no rows."""
    # Arrow keeps the memory that the shuffle has freed. Dask counts it, and would spill shards.
    pa.default_memory_pool().release_unused()
    parts = sorted(map(pickle.loads, packets["packet"]), key=lambda part: part[1].numbers[0])
    if not parts:
        return None
    rows, facts = zip(*parts, strict=True)
    by_name = {each.name: [getattr(own, each.name) for own in facts] for each in fields(RowFacts)}
    joined = {name: np.concatenate(own) for name, own in by_name.items() if own[0] is not None}
    if "masses" in joined and (joined["masses"] == 1).all():
        del joined["masses"]
    return Shard(outline, np.concatenate(rows), RowFacts(**joined))


def _pack(plan: Plan, extent: _Extent, X: Any, y: Any, sample_weight: Any) -> pd.DataFrame:
    outline, model = plan.outline, plan.outline.model
    with blaming(f"partition {extent.number}"):
        examples, kept = read_examples(X, y, sample_weight)
        if (len(X), len(kept)) != (len(extent.rows), len(extent.voting_rows)):
            raise ValueError(
                f"It had {len(extent.rows)} rows when it was first read, and has changed. The "
                "training data must stay the same while the model is in use."
            )
        rows, outcomes = outline.rows_of(examples.X), outcomes_of(examples.y, model.task)
        points = outline.points_of(rows)
    is_plain = sample_weight is None and model.weight_unit == 1
    facts = RowFacts(
        outcomes,
        None if is_plain else examples.weights / model.weight_unit,
        model.tie_rule.priorities(len(kept), extent.voting_rows.start),
        extent.rows.start + kept,
    )
    # The seed makes a shard that is built again get the same rows.
    rng = np.random.default_rng(extent.number)
    regions = enumerate(places_by_region(plan.cuts, points, np.arange(len(kept)), rng))
    return _frame_of(
        [(shard, pickle.dumps((rows[own], facts.take(own)))) for shard, own in regions if len(own)]
    )


def _frame_of(packets: Sequence[tuple[int, bytes]]) -> pd.DataFrame:
    frame = pd.DataFrame(packets, columns=["shard", "packet"])
    return frame.astype({"shard": np.int64, "packet": object})
