"""Exact search among rows."""

from dataclasses import dataclass
from functools import cached_property

from nearvote import _core
from nearvote._base.progress import Progress
from nearvote._base.types import Floats, Hashes, Indices, Rows
from nearvote._base.validation import require_choice, require_count
from nearvote._space.geometry import Geometry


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

    It borrows the rows until it is first used. Then it is built, and has its own copy.
    """

    def __init__(
        self, rows: Rows, geometry: Geometry, options: SearchOptions, threads: int
    ) -> None:
        self.shape = rows.shape
        self.geometry = geometry
        self.options = options
        self._rows: Rows | None = rows
        self._threads = threads

    @cached_property
    def core(self) -> _core.Index:
        rows, geometry = self._rows, self.geometry
        assert rows is not None
        core = _core.Index(
            self.coordinates(rows, self._threads),
            geometry.p,
            geometry.weights,
            geometry.form,
            _core.Algorithm[self.options.algorithm],
            min(self.options.expected_k, len(rows)),
            self._threads,
        )
        # The core can give its rows back, but an embedding cannot be undone.
        self._rows = rows.copy() if geometry.embeds else None
        return core

    @property
    def algorithm(self) -> str:
        return self.core.algorithm().name

    @property
    def nbytes(self) -> int:
        return self.core.memory_bytes() + (0 if self._rows is None else self._rows.nbytes)

    def rows(self) -> Rows:
        """The rows in the order given. The caller must not change them."""
        return self.core.rows() if self._rows is None else self._rows

    def coordinates(self, rows: Rows, threads: int) -> Rows:
        if not self.geometry.embeds:
            return rows
        with _core.DefaultArithmetic():
            return self.geometry.embed(rows, threads)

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
        coordinates = None if queries is None else self.coordinates(queries, threads)
        return self.core.neighbors(coordinates, k, with_distances, threads, progress)


def hash_rows(rows: Rows, threads: int) -> Hashes:
    """Equal rows get equal hashes."""
    return _core.hash_rows(rows, threads)
