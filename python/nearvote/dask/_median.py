"""The exact median of each column over all partitions, found a byte at a time."""

# mypy: allow-untyped-calls

from collections.abc import Sequence

import numpy as np
from dask.delayed import Delayed
from distributed import Client, as_completed
from numpy.typing import NDArray

from nearvote._base.types import Floats, Indices
from nearvote.dask._survey import Partition

_SIGN = np.uint64(1 << 63)

#: The bits of float64 values, changed so that they sort as the values do.
Keys = NDArray[np.uint64]


def lower_medians(client: Client, partitions: Sequence[Delayed], shape: tuple[int, int]) -> Floats:
    """What ``numpy.quantile(rows, 0.5, axis=0, method="lower")`` gives on one machine."""
    row_count, columns = shape
    held = client.compute(list(partitions))
    prefixes = np.zeros(columns, np.uint64)
    # The median's rank among the keys that begin with the prefix.
    ranks = np.full(columns, (row_count - 1) // 2)
    for shift in range(56, -1, -8):
        futures = client.map(_count_next_bytes, held, prefixes=prefixes, shift=shift, pure=False)
        counts = np.zeros((columns, 256), np.int64)
        for _, part in as_completed(futures, with_results=True):
            counts += part
        is_below = counts.cumsum(axis=1) <= ranks[:, None]
        ranks = ranks - (counts * is_below).sum(axis=1)
        prefixes = prefixes << np.uint64(8) | is_below.sum(axis=1).astype(np.uint64)
    return np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(float)


def _count_next_bytes(partition: Partition, prefixes: Keys, shift: int) -> Indices:
    counts = []
    for column, prefix in zip(partition.rows.T, prefixes, strict=True):
        bits = column.astype(float).view(np.uint64)
        heads = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> np.uint64(shift)
        next_bytes = heads[heads >> np.uint64(8) == prefix].astype(np.uint8)
        counts.append(np.bincount(next_bytes, minlength=256))
    return np.array(counts)
