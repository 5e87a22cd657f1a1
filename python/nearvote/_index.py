"""Exact nearest-neighbour search."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike, NDArray

from nearvote._base.runtime import thread_count
from nearvote._base.types import Floats, Indices, Rows
from nearvote._search.index import SearchIndex, SearchOptions, by_query
from nearvote._space.geometry import Metric, make_geometry
from nearvote._space.space import require_true_zeros
from nearvote._space.table import flattened, read_table, read_training_table
from nearvote._space.training import numeric_rows


class NeighborIndex:
    """An exact search structure over its own copy of the rows of ``X``.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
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
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        algorithm: str = "auto",
        expected_k: int = 16,
        n_jobs: int | None = None,
    ) -> None:
        table = read_training_table(X, metric)
        rows = numeric_rows(table)
        geometry = make_geometry(Metric(metric, p, metric_params), rows)
        require_true_zeros(table, geometry)
        options = SearchOptions(algorithm, expected_k)
        self.n_jobs = n_jobs
        self.shape = rows.shape
        self._names = table.names or []
        self._index = SearchIndex(rows, geometry, options, thread_count(n_jobs))
        self._index.core  # noqa: B018 (builds it)

    @property
    def algorithm(self) -> str:
        """``"kd_tree"``, ``"brute"`` or, for sparse rows, ``"inverted"``: the one in use."""
        return self._index.algorithm

    @property
    def nbytes(self) -> int:
        """The memory held, the copy of the data included."""
        return self._index.nbytes

    def rows(self) -> Rows:
        """A copy of the rows, in the order given."""
        store = self._index.store
        return store.rows() if store.kept is None else store.kept.copy()

    def query(self, queries: ArrayLike | None, k: int = 1) -> tuple[Floats, Indices]:
        """The distances and row numbers of each query's k nearest, ordered by (distance, row).

        With ``queries=None`` each row of the index is a query, and is not its own neighbour.
        """
        return self._index.nearest(self._rows_of(queries), k, True, thread_count(self.n_jobs))

    def query_radius(
        self, queries: ArrayLike | None, radius: ArrayLike
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each query, an array of distances and one of rows: all at most ``radius`` away.

        ``radius`` is one number, or one per query. The rest is as for :meth:`query`.
        """
        found = self._index.within(self._rows_of(queries), radius, True, thread_count(self.n_jobs))
        return by_query(found[0], found[2]), by_query(found[1], found[2])

    def _rows_of(self, queries: ArrayLike | None) -> Rows | None:
        if queries is None:
            return None
        table = flattened(read_table(queries))
        if self._names and table.names and table.names != self._names:
            raise ValueError(
                f"The queries have the columns {table.names}, but X had {self._names}."
            )
        if table.shape[1] != self.shape[1]:
            raise ValueError(
                f"X has {table.shape[1]} features, but the index is expecting "
                f"{self.shape[1]} features as input."
            )
        require_true_zeros(table, self._index.geometry)
        return numeric_rows(table)

    def __getstate__(self) -> dict[str, Any]:
        """Released pickles have these keys, which the migration of an estimator's reads too."""
        metric, options = self._index.geometry.metric, self._index.options
        return {
            "X": self._index.rows(),
            "n_jobs": self.n_jobs,
            "names": self._names,
            "metric": metric.name,
            "p": metric.p,
            "metric_params": metric.parameters,
            "algorithm": options.algorithm,
            "expected_k": options.expected_k,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        arguments = {name: value for name, value in state.items() if name != "names"}
        NeighborIndex.__init__(self, **arguments)
        self._names = state["names"]
