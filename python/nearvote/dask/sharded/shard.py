"""One partition's index, and the batches of queries that it answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Indices, Rows
from nearvote._index import NeighborIndex
from nearvote._search.neighbors import tie_priorities
from nearvote._space.geometry import Geometry
from nearvote._tuning.cases import case_hashes
from nearvote.dask._collections import blaming
from nearvote.dask._survey import Partition


@dataclass(frozen=True)
class Blueprint:
    """What all the shards of a model have in common."""

    geometry: Geometry
    algorithm: str
    expected_k: int
    tie_rule: tuple[str, int | None]
    classes: NDArray[Any] | None
    is_tuned: bool


@dataclass(frozen=True)
class Absences:
    """The queries at ``places`` of a batch are these rows of a shard, and lose that much mass."""

    places: Indices
    rows: Indices
    removed_masses: Floats

    def among(self, places: Indices) -> "Absences":
        _, own, new_places = np.intersect1d(self.places, places, True, return_indices=True)
        return Absences(new_places, self.rows[own], self.removed_masses[own])


@dataclass(frozen=True)
class Batch:
    """Queries, already embedded. In tuning they are training rows, absent from some shards."""

    rows: Rows
    #: By the shard's first row.
    absences: Mapping[int, Absences] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __sizeof__(self) -> int:
        return self.rows.nbytes

    def for_shards(self, first_rows: Iterable[int]) -> "Batch":
        """Without the absences of other shards, which ``take`` would cut for nothing."""
        own = {row: self.absences[row] for row in first_rows if row in self.absences}
        return Batch(self.rows, own)

    def take(self, places: Indices | slice) -> "Batch":
        """The queries at ascending places."""
        if isinstance(places, slice):
            places = np.arange(*places.indices(len(self)))
        absences = {shard: each.among(places) for shard, each in self.absences.items()}
        return Batch(self.rows[places], absences)


class Shard:
    """Its index holds embedded rows under a plain Minkowski distance, on which ties are defined."""

    def __init__(
        self, partition: Partition, blueprint: Blueprint, number: int, row_range: range
    ) -> None:
        if partition is None or len(partition.rows) != len(row_range):
            raise ValueError(
                f"Partition {number} had {len(row_range)} rows when it was first read, and has "
                "changed. The training data must stay the same while the model is in use."
            )
        geometry, classes = blueprint.geometry, blueprint.classes
        self.first_row = row_range.start
        self.masses = partition.masses
        self.mass = float(len(row_range) if self.masses is None else self.masses.sum())
        self.outcomes = partition.outcomes
        if classes is not None and partition.classes is not None:
            places = np.searchsorted(classes, partition.classes).astype(np.int32)
            self.outcomes = places[partition.outcomes]
        self.hashes = np.empty(0, np.uint64)
        if blueprint.is_tuned:
            self.hashes = case_hashes(partition.rows, self.outcomes, 1)
        with blaming(f"partition {number}"):
            self.index = NeighborIndex(
                geometry.embed(partition.rows, 1),
                p=geometry.p,
                metric_params={"w": geometry.weights},
                algorithm=blueprint.algorithm,
                expected_k=blueprint.expected_k,
                n_jobs=1,
            )
            self._class_count = 0 if classes is None else len(classes)
            self._tie_rule = blueprint.tie_rule
            self._seat_voters()

    def row_masses(self) -> Floats:
        return np.ones(len(self.outcomes)) if self.masses is None else self.masses

    def shortlists(self, batch: Batch, ranks: int) -> _core.Shortlists:
        """The groups that cover each query's first ``ranks`` ranks in this shard."""
        own = batch.absences.get(self.first_row)
        if own is None or len(own.places) == 0:
            return self._voters.near(batch.rows, ranks, 1)
        others = np.delete(np.arange(len(batch)), own.places)
        parts = [
            self._voters.near(batch.rows[others], ranks, 1).spread(others, len(batch)),
            self._voters.left_out(own.rows, own.removed_masses, ranks, 1).spread(
                own.places, len(batch)
            ),
        ]
        return _core.merge_shortlists(parts, ranks)

    def _seat_voters(self) -> None:
        priorities = tie_priorities(*self._tie_rule, len(self.outcomes), self.first_row)
        self._voters = _core.Shard(
            self.index._core, self._class_count, self.outcomes, self.masses, priorities
        )

    def __sizeof__(self) -> int:
        """For Dask's decisions to spill or move. The core has its own copy of the row facts."""
        facts = [self.outcomes, self.outcomes, *([] if self.masses is None else [self.masses] * 3)]
        priorities = 0 if self._tie_rule[0] == "share" else 8 * len(self.outcomes)
        return self.index.nbytes + self.hashes.nbytes + sum(f.nbytes for f in facts) + priorities

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_voters"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._seat_voters()
