"""The search of a site: the shards that one worker holds."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from nearvote import _core
from nearvote.dask._shard import Batch, Shard

#: A head exceeds the fair share by this many standard deviations of a Poisson count.
_HEAD_MARGIN = 2.5
#: A distance, a mass and a label.
_LEAST_ENTRY_BYTES = 20


def head_mass(share_of_rows: float, ranks: int) -> int:
    """Seldom less than what this share of the rows, in random order, has among the nearest."""
    fair = ranks * share_of_rows
    return min(ranks, math.ceil(fair + _HEAD_MARGIN * math.sqrt(fair) + 1))


def head_of(lists: _core.Shortlists, mass: int) -> _core.Shortlists:
    return lists.between(np.full(len(lists), -np.inf), lists.positions_at(mass))


def search_site(shards: Sequence[Shard], batch: Batch, ranks: int) -> _core.Shortlists:
    """The groups that cover each query's first ``ranks`` ranks among these shards.

    A search costs about in proportion to its depth. So each shard is searched for its head, and
    again in full only for the queries whose head ends short of the last rank of all the heads.
    """
    total = math.fsum(shard.mass for shard in shards)
    depths = [head_mass(shard.mass / total, ranks) for shard in shards]
    if 2 * sum(depths) > ranks * len(shards):
        return _merged((shard.shortlists(batch, ranks) for shard in shards), ranks)
    ends = []

    def heads() -> Iterator[_core.Shortlists]:
        for shard, depth in zip(shards, depths, strict=True):
            # With a rank to spare, a rounded sum of masses cannot make the shard look exhausted.
            lists = shard.shortlists(batch, depth + 1)
            ends.append(lists.positions_at(depth))
            yield head_of(lists, depth)

    def heads_and_tails() -> Iterator[_core.Shortlists]:
        nearest = _merged(heads(), ranks)
        limits = nearest.positions_at(ranks)
        yield nearest
        del nearest
        for shard, end in zip(shards, ends, strict=True):
            if len(places := np.flatnonzero(end < limits)):
                lists = shard.shortlists(batch.for_shards([shard.first_row]).take(places), ranks)
                yield lists.between(end[places], limits[places]).spread(places, len(batch))

    return _merged(heads_and_tails(), ranks)


def _merged(parts: Iterable[_core.Shortlists], ranks: int) -> _core.Shortlists:
    """Merges whenever two full lists' worth has piled up, however many parts there are."""
    pile: list[_core.Shortlists] = []
    piled_bytes = 0
    for lists in parts:
        pile.append(lists)
        piled_bytes += lists.__sizeof__()
        if len(pile) > 1 and piled_bytes >= 2 * _LEAST_ENTRY_BYTES * ranks * len(lists):
            pile = [_core.merge_shortlists(pile, ranks)]
            piled_bytes = pile[0].__sizeof__()
    return pile[0] if len(pile) == 1 else _core.merge_shortlists(pile, ranks)
