"""Finding, among the shards, the very cases on which one machine would tune.

A case's priority grows with its total mass, and its rows may lie in many shards, in none of which
it stands out. So the sample takes three steps:

1. The best cases of each shard give a floor under the priority that the sample needs.
2. A case above the floor has, in some shard, at least that shard's part of it: a contender.
3. The contenders' masses are added up over all shards, and sampled as on one machine.
"""

# mypy: allow-untyped-calls

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from distributed import Client, Future
from numpy.typing import NDArray

from nearvote import _cases
from nearvote._base.types import Floats, Indices, Rows
from nearvote._tuning.cases import Hashes, Members
from nearvote._tuning.repeats import is_too_fine_to_coincide, plan_removal, whole_masses
from nearvote.dask._shard import Absences, Batch, Shard
from nearvote.dask._shard_set import Block, ShardSet

#: Ascending hashes of cases, and their masses.
Tally = tuple[Hashes, Floats]

_TALLIES_PER_TASK = 16
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Sample:
    """The features of the cases stay on the workers."""

    queries: Block
    outcomes: NDArray[Any]
    weights: Floats
    has_copies: bool


def draw_sample(shard_set: ShardSet, shares_ties: bool) -> Sample:
    client, shards = shard_set.client, shard_set.shards
    cases, weights = _choose_cases(shard_set)
    shared_cases = client.submit(np.asarray, cases, pure=False)
    members = client.gather(shard_set.map(_find_members, [shared_cases] * len(shards)))

    speakers = _speakers(members, len(cases))
    speaks = [speakers[each.places] == number for number, each in enumerate(members)]
    rows = [each.speakers[own] for each, own in zip(members, speaks, strict=True)]
    order = np.concatenate([each.places[own] for each, own in zip(members, speaks, strict=True)])
    features = client.submit(_assemble, shard_set.map(_features, rows), order.argsort(), pure=False)
    removal = plan_removal(
        *_totals(members, len(cases)),
        lambda: client.submit(is_too_fine_to_coincide, features, pure=False).result(),
    )
    removals = _removals(members, removal.masses, None if shares_ties else speaks)
    absences = {
        shard.first_row: Absences(each.places[lost > 0], each.speakers[lost > 0], lost[lost > 0])
        for shard, each, lost in zip(shards, members, removals, strict=True)
    }
    batch = client.submit(Batch, features, absences, pure=False)
    outcomes = np.concatenate(client.gather(shard_set.map(_outcomes, rows)))[order.argsort()]
    return Sample(Block(batch, len(cases)), outcomes, weights, removal.has_copies)


def _choose_cases(shard_set: ShardSet) -> Tally:
    client, shards = shard_set.client, shard_set.shards
    leaders = _reduce(client, _best_of_sum, shard_set.map(_best_of_shard))
    floor = client.submit(_floor, leaders, pure=False).result() * (1 - _ROUNDING)
    total = sum(shard.census.mass for shard in shards)
    floors = [floor * shard.census.mass / total for shard in shards]
    contenders = _reduce(client, _union, shard_set.map(_cases_above, floors))
    tally = _reduce(client, _sum, shard_set.map(_tally_of, [contenders] * len(shards)))
    return client.submit(_sample, tally, pure=False).result()


def _speakers(members: Sequence[Members], case_count: int) -> Indices:
    """The shard that holds each case's first heaviest row."""
    heaviest, holders = np.zeros(case_count), np.zeros(case_count, np.int64)
    for number, each in enumerate(members):
        wins = each.speaker_masses > heaviest[each.places]
        heaviest[each.places[wins]] = each.speaker_masses[wins]
        holders[each.places[wins]] = number
    return holders


def _totals(members: Sequence[Members], case_count: int) -> tuple[Floats, Indices, Floats]:
    """Over all shards, each case's mass, its number of rows, and its heaviest row's mass."""
    masses, heaviest = np.zeros((2, case_count))
    counts = np.zeros(case_count, np.int64)
    for each in members:
        masses[each.places] += each.masses
        counts[each.places] += each.counts
        np.maximum.at(heaviest, each.places, each.speaker_masses)
    return masses, counts, heaviest


def _removals(
    members: Sequence[Members], removed: Floats, speaks: Sequence[NDArray[np.bool_]] | None
) -> list[Floats]:
    """The mass that each shard's members lose. Where rows rank one by one, only speakers do."""
    owed = removed.copy()
    if speaks is not None:
        return [owed[each.places] * own for each, own in zip(members, speaks, strict=True)]
    removals = []
    for each in members:
        is_used_up = owed[each.places] >= each.masses
        whole = whole_masses(each.masses, each.counts)
        removals.append(np.where(is_used_up, whole, owed[each.places]))
        owed[each.places] = (owed[each.places] - each.masses).clip(0)
    return removals


def _reduce(
    client: Client, combine: Callable[[list[Any]], Any], parts: list[Future[Any]]
) -> Future[Any]:
    while len(parts) > 1:
        parts = [
            client.submit(combine, parts[start : start + _TALLIES_PER_TASK], pure=False)
            for start in range(0, len(parts), _TALLIES_PER_TASK)
        ]
    return parts[0]


def _best(tally: Tally) -> Tally:
    cases, masses = tally
    if len(cases) <= _cases.MAX_CASES:
        return tally
    best = np.argpartition(-_cases.case_priorities(*tally), _cases.MAX_CASES)
    kept = np.sort(best[: _cases.MAX_CASES + 1])
    return cases[kept], masses[kept]


def _sum(tallies: Sequence[Tally]) -> Tally:
    cases, masses = zip(*tallies, strict=True)
    return _cases.total_by_case(np.concatenate(cases), np.concatenate(masses))


def _best_of_shard(shard: Shard) -> Tally:
    return _best(_cases.total_by_case(shard.hashes, shard.row_masses()))


def _best_of_sum(tallies: Sequence[Tally]) -> Tally:
    return _best(_sum(tallies))


def _floor(best: Tally) -> float:
    return 0 if len(best[0]) <= _cases.MAX_CASES else _cases.case_priorities(*best).min()


def _cases_above(shard: Shard, floor: float) -> Hashes:
    cases, masses = _cases.total_by_case(shard.hashes, shard.row_masses())
    return cases[_cases.case_priorities(cases, masses) >= floor]


def _union(parts: Sequence[Hashes]) -> Hashes:
    return np.unique(np.concatenate(parts))


def _find_members(shard: Shard, cases: Hashes) -> Members:
    return _cases.members_of(cases, shard.hashes, shard.row_masses())


def _tally_of(shard: Shard, cases: Hashes) -> Tally:
    members = _find_members(shard, cases)
    return cases[members.places], members.masses


def _sample(tally: Tally) -> Tally:
    return _cases.sample_cases(*tally)


def _features(shard: Shard, rows: Indices) -> Rows:
    return shard.index.rows()[rows]


def _outcomes(shard: Shard, rows: Indices) -> NDArray[Any]:
    return shard.outcomes[rows]


def _assemble(features: Sequence[Rows], order: Indices) -> Rows:
    return np.concatenate(features)[order]
