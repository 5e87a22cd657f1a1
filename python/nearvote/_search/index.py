"""Exact search among rows."""

from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.progress import Progress
from nearvote._base.types import Floats, Hashes, Indices, Rows
from nearvote._base.validation import is_sparse, require_choice, require_count
from nearvote._learning.texts import TextRows
from nearvote._search.stores import BitStore, Store, make_store
from nearvote._space import sparse
from nearvote._space.geometry import Geometry

#: An index is built anew once more than one row in this many has been added or removed. Until then
#: each update builds only the added rows, and few queries come near a changed one. Up to
#: _NARROW_COLUMNS a query is so quick that even those few show. bench/updates.py times both sides.
_REBUILD_ONE_IN, _REBUILD_NARROW_ONE_IN = 100, 500
_NARROW_COLUMNS = 6

#: The distances and rows found for all queries, one after another, and where each query's start.
Within = tuple[Floats, Indices, Indices]


@dataclass(frozen=True)
class SearchOptions:
    """Search options bear on an index's speed, never on its answers."""

    algorithm: str = "auto"
    #: The k for which ``algorithm="auto"`` chooses.
    expected_k: int = 16

    def __post_init__(self) -> None:
        require_choice("algorithm", self.algorithm, _core.Algorithm.__members__)
        require_count("expected_k", self.expected_k)


class SearchIndex:
    """A search index finds the nearest of some rows under a geometry.

    It borrows the rows until it is first used. Then it is built, and has its own copy. With
    ``borrows`` it may go on borrowing them, which suits rows that nobody else can change.
    """

    def __init__(
        self,
        rows: Rows,
        geometry: Geometry,
        options: SearchOptions,
        threads: int,
        *,
        borrows: bool = False,
    ) -> None:
        self.shape = rows.shape
        self.geometry = geometry
        self.options = options
        self.is_sparse = is_sparse(rows)
        self._content: Rows | Store = rows
        self._threads, self._borrows = threads, borrows
        self._building = Lock()

    @property
    def store(self) -> Store:
        if isinstance(content := self._content, Store):
            return content
        with self._building:
            if not isinstance(content := self._content, Store):
                choices = self.options.algorithm, self.options.expected_k
                content = make_store(content, self.geometry, *choices, self._threads, self._borrows)
                self._content = content
            return content

    @property
    def core(self) -> _core.PointIndex:
        return self.store.core

    @property
    def algorithm(self) -> str:
        return self.store.algorithm

    @property
    def nbytes(self) -> int:
        return self.store.nbytes

    def rows(self) -> Rows:
        """The rows in the order given. The caller must not change them."""
        content = self._content
        return content.rows() if isinstance(content, Store) else content

    def among(self, places: Indices) -> "SearchIndex":
        """An index of some of the rows."""
        chosen, geometry = self.rows()[places], self.geometry.among(places)
        return SearchIndex(chosen, geometry, self.options, self._threads, borrows=True)

    def unbuilt(self) -> "SearchIndex":
        """An index of the same rows that holds nothing else until it is used."""
        return SearchIndex(self.rows(), self.geometry, self.options, self._threads, borrows=True)

    def own_queries(self, places: Indices, threads: int) -> Rows | None:
        """From where these rows ask when they are held out, if not from where they vote."""
        return None

    @cached_property
    def deepest_k(self) -> float:
        """The most neighbours that every row is known to have. Only a graph sets a limit."""
        if not self.is_sparse or self.geometry.has_columns:
            return np.inf
        graph: Any = self.rows()
        columns = getattr(self.geometry, "columns", None)
        return float(np.diff((graph if columns is None else graph[:, columns]).indptr).min() - 1)

    def conformed(self, rows: Any) -> Rows:
        """The rows made sparse or dense, as this index's are. Distances may be either."""
        if is_sparse(rows) == self.is_sparse or not self.geometry.has_columns:
            return rows
        return sparse.csr(rows) if self.is_sparse else rows.toarray()

    def coordinates(self, rows: Rows, threads: int) -> Rows:
        rows = self.conformed(rows)
        if not self.geometry.embeds or self.is_sparse:
            return rows
        with _core.DefaultArithmetic():
            return self.geometry.embed(rows, threads)

    def for_core(self, coordinates: Rows, threads: int) -> "_core.Queries":
        """Queries in the form that :attr:`core` takes."""
        return self.store.queries(coordinates, threads)

    def nearest(
        self,
        queries: Rows | None,
        k: int,
        with_distances: bool,
        threads: int,
        progress: Progress = None,
    ) -> tuple[Floats, Indices]:
        """With ``queries=None`` each row is a query, and is not its own neighbour."""
        available = self.shape[0] - (queries is None)
        if require_count("k", k) > available:
            others = "other " if queries is None else ""
            raise ValueError(f"k = {k} neighbours were asked of n = {available} {others}rows.")
        if queries is None:
            return self.settled().core.neighbors(None, k, with_distances, threads, progress)
        given = self.for_core(self.coordinates(queries, threads), threads)
        return self.core.neighbors(given, k, with_distances, threads, progress)

    def within(
        self, queries: Rows | None, radius: Any, with_distances: bool, threads: int
    ) -> Within:
        """The rows at most ``radius`` from each query, ordered by (distance, row)."""
        radii = as_radii(radius, self.shape[0] if queries is None else queries.shape[0])
        if queries is None:
            return self.settled().core.within(None, radii, with_distances, threads)
        given = self.for_core(self.coordinates(queries, threads), threads)
        return self.core.within(given, radii, with_distances, threads)

    def settled(self) -> "SearchIndex":
        """An index of the same rows that can search for its own."""
        return self

    @cached_property
    def first_row_and_varying_columns(self) -> tuple[Rows, Indices]:
        rows = self.rows()
        return rows[:1].copy(), self.geometry.varying_columns(rows)

    def dimension(self) -> int:
        """The d of the weight schemes."""
        return self.geometry.dimension(self.rows())

    def revised(self, removed: Indices, added: Rows | None, threads: int) -> "SearchIndex":
        """An index without the rows at the ascending places ``removed``, plus ``added``."""
        return _revision_of(self, removed, added, threads)


class _Revision(SearchIndex):
    """A revision is an index that shares a built one, and lists the few rows that differ."""

    def __init__(
        self, base: SearchIndex, removed: Indices, added: Rows | None, threads: int
    ) -> None:
        self._base, self._removed, self._added = base, removed, added
        self.geometry, self.options, self.is_sparse = base.geometry, base.options, base.is_sparse
        self._threads = threads
        self._kept_count = base.shape[0] - len(removed)
        self.shape = (self._kept_count + (0 if added is None else added.shape[0]), base.shape[1])

    @property
    def store(self) -> Store:
        return self._base.store

    @cached_property
    def core(self) -> _core.PointIndex:
        if self._added is None:
            return _core.RevisedIndex(self._base.core, self._removed, None)
        added = SearchIndex(self._added, self.geometry, self.options, self._threads)
        return _core.RevisedIndex(self._base.core, self._removed, added.core)

    def rows(self) -> Rows:
        rows = self._base.rows()
        if len(self._removed):
            rows = rows[np.delete(np.arange(rows.shape[0]), self._removed)]
        return rows if self._added is None else stacked(rows, self._added)

    def for_core(self, coordinates: Rows, threads: int) -> "_core.Queries":
        queries = self.store.queries(coordinates, threads)
        if isinstance(queries, _core.DistanceRows):  # those are distances to the rows of the base
            return self._rebuilt.for_core(coordinates, threads)
        return queries

    @cached_property
    def _rebuilt(self) -> SearchIndex:
        return self.unbuilt()

    def settled(self) -> SearchIndex:
        return self._rebuilt

    def dimension(self) -> int:
        """A column that only the removed rows made vary counts until the index is built anew."""
        if self.geometry.is_learned:
            return self.geometry.dimension(np.empty((0, self.shape[1])))
        added = self._added
        if added is not None and len(self.geometry.varying_columns(added)) == self.shape[1]:
            return self.shape[1]
        first_row, varying = self._base.first_row_and_varying_columns
        if added is None:
            return max(1, len(varying))
        more = self.geometry.varying_columns(stacked(first_row, added))
        return max(1, len(varying) + len(np.setdiff1d(more, varying, assume_unique=True)))

    def revised(self, removed: Indices, added: Rows | None, threads: int) -> SearchIndex:
        of_base, of_added = np.split(removed, [np.searchsorted(removed, self._kept_count)])
        # A kept row's place in the base is its place here, plus the removed rows before it.
        kept_before = self._removed - np.arange(len(self._removed))
        of_base = of_base + np.searchsorted(kept_before, of_base, side="right")
        if (earlier := self._added) is not None:
            earlier = earlier[np.delete(np.arange(earlier.shape[0]), of_added - self._kept_count)]
            added = earlier if added is None else stacked(earlier, added)
        return _revision_of(self._base, np.union1d(self._removed, of_base), added, threads)


def _revision_of(
    base: SearchIndex, removed: Indices, added: Rows | None, threads: int
) -> SearchIndex:
    added = None if added is None or added.shape[0] == 0 else added.copy()
    # Asking the store would build it, which a binned model may never need.
    store = None if base.geometry.is_learned else base.store
    can_revise = store is None or store.can_revise_with(added)
    if added is not None and can_revise and isinstance(store, BitStore):
        added = added.astype(bool)
    revision = _Revision(base, removed, added, threads)
    changes = len(removed) + (0 if added is None else added.shape[0])
    one_in = _REBUILD_NARROW_ONE_IN if base.shape[1] <= _NARROW_COLUMNS else _REBUILD_ONE_IN
    if can_revise and changes * one_in <= base.shape[0]:
        return revision
    return revision.settled()


def as_radii(radius: Any, count: int) -> Floats:
    """One radius for all of ``count`` queries, or one for each."""
    radii = np.asarray(radius)
    is_valid = radii.dtype.kind in "iuf" and radii.shape in [(), (1,), (count,)]
    if not is_valid or not (radii >= 0).all():
        raise ValueError(
            f"radius must be a number of at least 0, or one for each of the "
            f"{count} queries, not {radius!r}."
        )
    return radii.astype(float).reshape(-1)


def by_query(values: NDArray[Any], starts: Indices) -> NDArray[Any]:
    """An array of objects, with a view of each query's values."""
    ends = starts.tolist()
    return np.fromiter(map(values.__getitem__, map(slice, ends, ends[1:])), object, len(ends) - 1)


def stacked(first: Any, second: Any) -> Rows:
    """Both are of one form: dense, sparse, or with texts."""
    if isinstance(first, TextRows):
        return first.followed_by(second)  # type: ignore[return-value]
    return sparse.stacked(first, second)


def hash_rows(rows: Rows, threads: int) -> Hashes:
    """Equal rows get equal hashes."""
    if isinstance(rows, TextRows):
        return hash_rows(rows.numbers, threads) ^ rows.text_hashes(threads)
    if is_sparse(rows):
        return sparse.for_core(rows).hashes(threads)
    if rows.dtype == bool:  # the core takes floats, so those are made a piece at a time
        pieces = np.array_split(rows, rows.size // 2**20 + 1)
        return np.concatenate([hash_rows(piece.astype(np.float32), threads) for piece in pieces])
    return _core.hash_rows(rows, threads)
