"""The tasks by which workers find the nearest groups of a batch, sending little else.

A *site* is the shards of one worker. They are searched and merged there. Each of m sites could then
send its k nearest, but only about k / m of those matter. So where it pays, there are two rounds:

1. Each site offers the *head* of its list, a little more than its fair share, and the positions of
   a few *milestones* further on.
2. Heads and milestones each limit how far away the k-th neighbour can be. A site whose head ends
   short of that limit is asked for the rest, up to the limit.

With rows in random order the second round is nearly empty. With rows sorted by place it asks the
few sites near the query. Every task can be run again from its arguments alone.

A position is a distance or, where ties are not shared, the complex number distance + i * priority:
NumPy orders those by their real and then their imaginary part.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Indices
from nearvote.dask._shard import Batch, Shard
from nearvote.dask._site import head_mass, head_of, search_site

Positions = NDArray[Any]

#: Each milestone lies at this many times the mass of the last. Whatever the order of the rows, the
#: second round then brings at most (this + 1) * k.
MILESTONE_GROWTH = 4
#: A second round costs more tasks, so it must at least halve what is sent.
_WORTHWHILE_SAVING = 2


@dataclass(frozen=True)
class Offer:
    head: _core.Shortlists
    #: milestones x queries
    milestones: Positions

    def __sizeof__(self) -> int:
        return self.head.__sizeof__() + self.milestones.nbytes


@dataclass(frozen=True)
class Request:
    """For the entries of some queries that lie beyond ``after`` and up to ``until``."""

    places: Indices
    after: Positions
    until: Positions


def plan_levels(site_masses: Sequence[float], ranks: int) -> list[list[int]] | None:
    """For each site, the mass of its head and then of its milestones. None means one round."""
    total = math.fsum(site_masses)
    plans = []
    for mass in site_masses:
        levels = [head_mass(mass / total, ranks)]
        while levels[-1] < ranks:
            levels.append(min(ranks, MILESTONE_GROWTH * levels[-1]))
        plans.append(levels)
    offered = sum(levels[0] + len(levels) - 1 for levels in plans)
    return plans if _WORTHWHILE_SAVING * offered <= ranks * len(plans) else None


def make_offer(shards: Sequence[Shard], batch: Batch, levels: Sequence[int]) -> Offer:
    nearest = search_site(shards, batch, levels[-1])
    milestones = np.array([nearest.positions_at(level) for level in levels[1:]])
    return Offer(head_of(nearest, levels[0]), milestones)


def weigh_offers(
    offers: Sequence[Offer], plans: Sequence[Sequence[int]]
) -> list[_core.Shortlists | Request]:
    """A request to each site, and last the merged heads."""
    ranks = plans[0][-1]
    heads = _core.merge_shortlists([offer.head for offer in offers], ranks)
    ends = [offer.head.positions_at(plan[0]) for offer, plan in zip(offers, plans, strict=True)]
    milestones = [
        row for offer, end in zip(offers, ends, strict=True) for row in (end, *offer.milestones)
    ]
    gains = np.concatenate([np.diff(plan, prepend=0) for plan in plans])
    limits = heads.positions_at(ranks)
    limits = np.minimum(limits, _where_gains_reach(ranks, np.stack(milestones, axis=1), gains))

    requests = []
    for end in ends:
        places = np.flatnonzero(end < limits)
        requests.append(Request(places, end[places], limits[places]))
    return [*requests, heads]


def answer_request(
    shards: Sequence[Shard], batch: Batch, ranks: int, request: Request
) -> _core.Shortlists:
    asked = batch.for_shards(shard.first_row for shard in shards).take(request.places)
    nearest = search_site(shards, asked, ranks)
    return nearest.between(request.after, request.until).spread(request.places, len(batch))


def _where_gains_reach(mass: int, milestones: Positions, gains: Indices) -> Positions:
    """Passing a query's milestone j proves that ``gains[j]`` more mass lies no further away."""
    order = milestones.argsort(axis=1)
    enough = (gains[order].cumsum(axis=1) >= mass).argmax(axis=1)
    queries = np.arange(len(milestones))
    return milestones[queries, order[queries, enough]]
