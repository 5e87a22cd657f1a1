"""The kinds of index in the core, each with the way that rows go into it and come out again."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from nearvote import _core
from nearvote._base.types import Floats, Indices, Rows
from nearvote._base.validation import is_sparse
from nearvote._space import sparse
from nearvote._space.geometry import Bits, Computed, Geometry, Precomputed

#: A block of distances holds at most about this many, which bounds its memory.
_DISTANCES_PER_BLOCK = 2**21
#: It takes at most about this many pairs of cells to compute, so that Ctrl-C is answered.
_CELLS_PER_BLOCK = 2**26


class Store(ABC):
    """A store is a built index of the core, and the only copy of its rows."""

    core: _core.PointIndex
    algorithm = "brute"
    #: The rows, where the core cannot give them back.
    kept: Rows | None = None

    def rows(self) -> Rows:
        assert self.kept is not None
        return self.kept

    @abstractmethod
    def queries(self, coordinates: Rows, threads: int) -> "_core.Queries":
        """Some rows in the form that the core takes."""

    def can_revise_with(self, added: Rows | None) -> bool:
        """Whether a revision of this store with these rows can take the same queries."""
        return True

    @property
    def nbytes(self) -> int:
        kept = self.kept
        parts = [] if kept is None else [kept]
        if is_sparse(kept):
            parts = [getattr(kept, name) for name in ("data", "indices", "indptr")]
        return self.core.memory_bytes() + sum(part.nbytes for part in parts)


class DenseStore(Store):
    core: _core.Index

    def __init__(
        self,
        rows: Rows,
        geometry: Geometry,
        algorithm: str,
        expected_k: int,
        threads: int,
        borrows: bool,
    ) -> None:
        with _core.DefaultArithmetic():
            coordinates = geometry.embed(rows, threads)
        self.core = _core.Index(
            coordinates,
            geometry.p,
            geometry.weights,
            geometry.form,
            _core.Algorithm[algorithm],
            min(expected_k, len(rows)),
            threads,
        )
        self.algorithm = self.core.algorithm().name
        if geometry.embeds:  # an embedding cannot be undone
            self.kept = rows if borrows else rows.copy()

    def rows(self) -> Rows:
        return self.core.rows() if self.kept is None else self.kept

    def queries(self, coordinates: Rows, threads: int) -> Rows:
        return coordinates


class SparseStore(Store):
    core: _core.SparseIndex
    algorithm = "inverted"

    def __init__(self, rows: sparse.SparseRows, geometry: Geometry, threads: int) -> None:
        assert geometry.sparse_metric is not None
        self.core = _core.SparseIndex(sparse.for_core(rows), geometry.sparse_metric, threads)
        self._shape, self._type = rows.shape, rows.dtype

    def rows(self) -> sparse.SparseRows:
        starts, columns, values = self.core.rows()
        return sparse.csr((values.astype(self._type), columns, starts), shape=self._shape)

    def queries(self, coordinates: sparse.SparseRows, threads: int) -> _core.SparseRows:
        return sparse.for_core(coordinates)


class BitStore(Store):
    core: _core.BitIndex

    def __init__(self, rows: Rows, geometry: Bits, threads: int) -> None:
        self._geometry, self._width = geometry, rows.shape[1]
        self.core = _core.BitIndex(self._packed(rows, threads), geometry.bit_metric, threads)

    def rows(self) -> Rows:
        return np.unpackbits(self.core.rows(), axis=1, count=self._width).view(bool)

    def queries(self, coordinates: Rows, threads: int) -> "_core.Queries":
        if self._geometry.are_bits(coordinates):
            return self._packed(coordinates, threads)
        return _computed_rows(self._geometry, coordinates, self.rows(), threads)

    def can_revise_with(self, added: Rows | None) -> bool:
        return added is None or self._geometry.are_bits(added)

    def _packed(self, rows: Rows, threads: int) -> _core.BitRows:
        if rows.dtype != bool:
            _core.require_finite(rows, threads)
        return _core.BitRows(np.packbits(rows.astype(bool, copy=False), axis=1), self._width)


class ComputedStore(Store):
    def __init__(self, rows: Rows, geometry: Computed, threads: int) -> None:
        self._geometry, self.kept = geometry, rows.copy()
        self.core = _core.DistanceIndex(self.queries(self.kept, threads))

    def queries(self, coordinates: Rows, threads: int) -> _core.DistanceRows:
        return _computed_rows(self._geometry, coordinates, self.rows(), threads)

    def can_revise_with(self, added: Rows | None) -> bool:
        return False


class PrecomputedStore(Store):
    def __init__(self, rows: Rows, geometry: Precomputed, threads: int) -> None:
        self._columns, self._count, self.kept = geometry.columns, rows.shape[0], rows.copy()
        self.core = _core.DistanceIndex(self.queries(self.kept, threads))

    def queries(self, coordinates: Rows, threads: int) -> _core.DistanceRows:
        _require_finite(coordinates, threads)
        values = coordinates.data if is_sparse(coordinates) else coordinates
        if np.size(values) and np.min(values) < 0:
            raise ValueError("Negative values in data passed to precomputed distance matrix.")
        count = coordinates.shape[0]
        step = _DISTANCES_PER_BLOCK * count // (np.size(values) + 1) + 1
        return _core.DistanceRows(
            count, self._count, step, partial(_cut, coordinates, self._columns)
        )


def make_store(
    rows: Rows, geometry: Geometry, algorithm: str, expected_k: int, threads: int, borrows: bool
) -> Store:
    if isinstance(geometry, Precomputed):
        return PrecomputedStore(rows, geometry, threads)
    if isinstance(geometry, Bits) and geometry.are_bits(rows):
        return BitStore(rows, geometry, threads)
    if isinstance(geometry, Computed):
        return ComputedStore(rows, geometry, threads)
    if is_sparse(rows):
        return SparseStore(rows, geometry, threads)
    return DenseStore(rows, geometry, algorithm, expected_k, threads, borrows)


def _require_finite(rows: Rows, threads: int) -> None:
    if is_sparse(rows):
        sparse.for_core(rows)
    else:
        _core.require_finite(rows, threads)


def _cut(distances: Rows, columns: Indices | None, places: Indices) -> Rows | _core.SparseRows:
    block = distances[places] if columns is None else distances[places][:, columns]
    return sparse.for_core(sparse.as_sparse_rows(block)) if is_sparse(block) else block


def _computed_rows(
    geometry: Computed, queries: Rows, rows: Rows, threads: int
) -> _core.DistanceRows:
    is_dense = not is_sparse(queries)
    missing_as_0 = geometry.takes_missing_cells and is_dense
    _require_finite(np.where(np.isnan(queries), 0, queries) if missing_as_0 else queries, threads)
    count, width = rows.shape
    # The user's function may not be safe to call from several threads.
    threads = 1 if geometry.is_custom else threads
    step = min(_DISTANCES_PER_BLOCK // count, threads * _CELLS_PER_BLOCK // count // width)

    def distances(places: Indices) -> Floats:
        with _core.DefaultArithmetic():
            return geometry.pairwise(queries[places], rows)

    def block_of(places: Indices) -> Floats:
        parts = min(threads, len(places), len(places) * count * width // 2**18)
        if parts <= 1:
            return distances(places)
        with ThreadPoolExecutor(parts) as pool:
            return np.concatenate([*pool.map(distances, np.array_split(places, parts))])

    return _core.DistanceRows(queries.shape[0], count, max(step, threads), block_of)
