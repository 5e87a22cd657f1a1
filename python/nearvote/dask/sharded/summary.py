"""The first reading of the training partitions: what every shard must know of the others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Rows
from nearvote._base.validation import as_masses, as_rows, as_targets, encode_labels
from nearvote._search.neighbors import Census
from nearvote.dask._collections import blaming


@dataclass(frozen=True)
class Partition:
    """Some training rows, checked. The outcomes are targets, or places among its own classes."""

    rows: Rows
    outcomes: NDArray[Any]
    classes: NDArray[Any] | None
    masses: Floats | None

    def __sizeof__(self) -> int:
        return sum(each.nbytes for each in vars(self).values() if each is not None)


@dataclass(frozen=True)
class Summary:
    """Of a partition that has rows."""

    census: Census
    classes: NDArray[Any] | None
    class_masses: Floats | None
    outcome_shape: tuple[int, ...]
    #: Each column's least and greatest value among the rows of positive mass; empty without any.
    extremes: Floats


def read_partition(
    number: int, classifies: bool, X: Any, y: Any, sample_weight: Any = None
) -> Partition | None:
    """None if it has no rows."""
    with blaming(f"partition {number}"):
        for name, column in [("y", y), ("sample_weight", sample_weight)]:
            if column is not None and len(column) != len(X):
                raise ValueError(
                    f"X and {name} have inconsistent numbers of samples: {len(X)} and "
                    f"{len(column)}. They must be partitioned alike."
                )
        if len(X) == 0:
            return None
        rows = as_rows(X)
        _core.require_finite(rows, 1)
        classes, outcomes = encode_labels(y) if classifies else (None, as_targets(y))
        # Only the whole set needs some mass.
        if sample_weight is not None and not np.asarray(sample_weight, float).any():
            return Partition(rows, outcomes, classes, np.zeros(len(rows)))
        return Partition(rows, outcomes, classes, as_masses(sample_weight, len(rows)))


def summarize(partition: Partition | None) -> Summary | None:
    if partition is None:
        return None
    rows, masses = partition.rows, partition.masses
    mass = float(len(rows)) if masses is None else math.fsum(masses)
    present = rows if masses is None else rows[masses > 0]
    extremes = np.array([present.min(axis=0), present.max(axis=0)] if len(present) else present)
    class_masses = None
    if partition.classes is not None:
        class_masses = np.bincount(partition.outcomes, masses).astype(float)
    return Summary(
        Census(len(rows), mass, masses is not None),
        partition.classes,
        class_masses,
        partition.outcomes.shape[1:],
        extremes.astype(float),
    )


def total_census(summaries: Sequence[Summary]) -> Census:
    if not summaries:
        raise ValueError("The training data is empty: no partition of X has a row.")
    parts = [summary.census for summary in summaries]
    if not any(part.mass for part in parts):
        raise ValueError("sample_weight is zero for every row; at least one must be positive.")
    return Census(
        sum(part.rows for part in parts),
        math.fsum(part.mass for part in parts),
        any(part.is_weighted for part in parts),
    )
