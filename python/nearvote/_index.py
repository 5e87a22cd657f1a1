"""Exact nearest-neighbour search."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from numpy.typing import ArrayLike

from nearvote import _core
from nearvote._base.progress import Progress
from nearvote._base.runtime import thread_count
from nearvote._base.types import Floats, Indices, Rows
from nearvote._base.validation import as_rows, as_training_rows, require_choice, require_count
from nearvote._space.geometry import make_geometry


class NeighborIndex:
    """An exact search structure over its own copy of the rows of ``X``.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    metric, p, metric_params, algorithm, n_jobs
        As for :class:`WeightedNeighborsClassifier`.
    expected_k : int, default=16
        The k for which ``algorithm="auto"`` chooses. Any k can be queried.

    Examples
    --------
    >>> NeighborIndex([[0.0], [1.0], [5.0]]).query([[4.0]], k=2)
    (array([[1., 3.]]), array([[2, 1]]))
    """

    def __init__(
        self,
        X: ArrayLike,
        *,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        algorithm: str = "auto",
        expected_k: int = 16,
        n_jobs: int | None = None,
    ) -> None:
        rows = as_training_rows(X)
        require_choice("algorithm", algorithm, _core.Algorithm.__members__)
        threads = thread_count(n_jobs)
        self.n_jobs = n_jobs
        self.shape = rows.shape
        self._names = _column_names(X)
        self._geometry = make_geometry(metric, p, metric_params, rows)
        self._options = {
            "metric": metric,
            "p": p,
            "metric_params": deepcopy(metric_params),
            "algorithm": algorithm,
            "expected_k": require_count("expected_k", expected_k),
        }
        self._core = _core.Index(
            self._geometry.embed(rows, threads),
            self._geometry.p,
            self._geometry.weights,
            self._geometry.form,
            _core.Algorithm[algorithm],
            min(expected_k, len(rows)),
            threads,
        )
        # The core can give its rows back, but an embedding cannot be undone.
        self._unembedded = rows.copy() if self._geometry.embeds else None

    @property
    def algorithm(self) -> str:
        """``"kd_tree"`` or ``"brute"``: the one in use."""
        return self._core.algorithm().name

    @property
    def nbytes(self) -> int:
        """The memory held, the copy of the data included."""
        unembedded = 0 if self._unembedded is None else self._unembedded.nbytes
        return self._core.memory_bytes() + unembedded

    def rows(self) -> Rows:
        """A copy of the rows, in the order given."""
        return self._core.rows() if self._unembedded is None else self._unembedded.copy()

    def query(self, queries: ArrayLike | None, k: int = 1) -> tuple[Floats, Indices]:
        """The distances and row numbers of each query's k nearest, ordered by (distance, row).

        With ``queries=None`` each row of the index is a query, and is not its own neighbour.
        """
        if self._names and (names := _column_names(queries)) and names != self._names:
            raise ValueError(f"The queries have the columns {names}, but X had {self._names}.")
        rows = None if queries is None else as_rows(queries)
        return self._neighbors(rows, k, True, thread_count(self.n_jobs))

    def _embed(self, queries: Rows, threads: int) -> Rows:
        if queries.shape[1] != self.shape[1]:
            raise ValueError(
                f"X has {queries.shape[1]} features, but the index is expecting {self.shape[1]} "
                "features as input."
            )
        return self._geometry.embed(queries, threads)

    def _neighbors(
        self,
        queries: Rows | None,
        k: int,
        with_distances: bool,
        threads: int,
        progress: Progress = None,
    ) -> tuple[Floats, Indices]:
        available = self.shape[0] - (queries is None)
        if require_count("k", k) > available:
            others = "other " if queries is None else ""
            raise ValueError(f"k = {k} neighbours were asked of n = {available} {others}rows.")
        embedded = None if queries is None else self._embed(queries, threads)
        return self._core.neighbors(embedded, k, with_distances, threads, progress)

    def __getstate__(self) -> dict[str, Any]:
        return {"X": self.rows(), "n_jobs": self.n_jobs, "names": self._names, **self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        arguments = {name: value for name, value in state.items() if name != "names"}
        NeighborIndex.__init__(self, **arguments)
        self._names = state["names"]


def _column_names(table: Any) -> list[Any]:
    return list(getattr(table, "columns", ()))
