"""How many queries a task can take within its memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from nearvote._tuning.selection import FOLDS
from nearvote.dask._exchange import MILESTONE_GROWTH, plan_levels

#: By default a task works in this share of a worker's memory, and at most so many bytes.
_TASK_SHARE_OF_MEMORY = 1 / 16
_MAX_TASK_BYTES = 2**28
#: A site's drafts, ordered lists and old and new merge; or the second round's replies and their
#: merge. In multiples of k entries per query.
_LISTS_PER_TASK = MILESTONE_GROWTH + 3
#: A site remembers where each of its shards' heads ends.
_POSITION_BYTES = 16


@dataclass(frozen=True)
class Budget:
    #: None for the default.
    task_bytes: int | None
    query_bytes: int
    #: 0 for classes.
    target_count: int
    mean_row_mass: float

    def batch_size(self, shard_masses: Sequence[Sequence[float]], ranks: int, memory: int) -> int:
        """A multiple of FOLDS. The masses are by site, and ``memory`` is a worker's limit or 0."""
        by_default = min(_TASK_SHARE_OF_MEMORY * memory or _MAX_TASK_BYTES, _MAX_TASK_BYTES)
        plans = plan_levels([sum(site) for site in shard_masses], ranks)
        offered = sum(p[0] + len(p) for p in plans) if plans else len(shard_masses) * ranks
        entries = (offered + _LISTS_PER_TASK * ranks) * max(1, 1 / self.mean_row_mass)
        # Distance, mass and priority; then a label, or the mean and variance of each target.
        per_query = entries * (24 + max(4, 16 * self.target_count)) + 2 * self.query_bytes
        per_query += _POSITION_BYTES * max(map(len, shard_masses))
        return FOLDS * max(1, int((self.task_bytes or by_default) / per_query / FOLDS))
