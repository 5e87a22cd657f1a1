"""The client's handle on the shards."""

# mypy: allow-untyped-calls

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from distributed import Client, Future, get_client

from nearvote.dask.sharded.network import ShardServer, require_internals, tie_to_shards
from nearvote.dask.sharded.outline import Outline
from nearvote.dask.sharded.placement import (
    least_memory_limit,
    share,
    submit_beside,
    warn_if_crowded,
)
from nearvote.dask.sharded.router import Router
from nearvote.dask.sharded.shard import Shard, ShardFacts

#: By default a task works in this share of a worker's memory, and at most so many bytes.
_TASK_SHARE_OF_MEMORY = 1 / 16
_MAX_TASK_BYTES = 2**28


class ShardSet:
    """A shard set is the futures of a model's shards, and a router for the tasks that use them."""

    def __init__(
        self,
        client: Client,
        shards: Sequence[Future[Any]],
        outline: Outline,
        task_bytes: int | None,
    ) -> None:
        """Waits for the shards. A future whose result is None is left out."""
        self.client = client
        found = client.gather([submit_beside(client, _describe, shard) for shard in shards])
        self.shards = [shard for shard, facts in zip(shards, found, strict=True) if facts]
        self.facts: list[ShardFacts] = [facts for facts in found if facts]
        warn_if_crowded(client, self.shards, [each.nbytes for each in self.facts])

        client.register_plugin(ShardServer())
        usual = int(_TASK_SHARE_OF_MEMORY * least_memory_limit(client)) or _MAX_TASK_BYTES
        self.router = Router(
            outline,
            [str(shard.key) for shard in self.shards],
            np.array([each.box for each in self.facts]),
            sum(each.count for each in self.facts),
            task_bytes or min(usual, _MAX_TASK_BYTES),
        )
        self.adopt(outline)

    def adopt(self, outline: Outline) -> None:
        """Takes an outline with another vote. A task gets the router from ``shared_router``.

        A vote gets it from ``voting_router``, which with bins does not wait for a lost shard.
        """
        self.router = replace(self.router, outline=outline)
        self.shared_router = self.client.submit(_after, self.router, self.map(bool), pure=False)
        tie_to_shards(self.client, self.shared_router, self.router.keys)
        has_bins = outline.model.bins is not None
        self.voting_router = share(self.client, self.router) if has_bins else self.shared_router

    def map(self, task: Callable[..., Any], *arguments: Any) -> list[Future[Any]]:
        """Submits ``task(shard, *arguments)`` beside each shard."""
        return [submit_beside(self.client, task, shard, *arguments) for shard in self.shards]


def current_client() -> Client:
    try:
        client = get_client()
    except ValueError:
        raise RuntimeError(
            "The shards live on Dask's workers: create a distributed.Client first."
        ) from None
    require_internals(client)
    return client


def _describe(shard: Shard | None) -> ShardFacts | None:
    return shard.describe() if shard else None


def _after(router: Router, shards_are_built: Sequence[bool]) -> Router:
    return router
