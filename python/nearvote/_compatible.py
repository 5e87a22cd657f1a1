"""What the classes of :mod:`nearvote.neighbors` share: scikit-learn's searches, run by a model."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils.validation import check_array

from nearvote._base.run import Run
from nearvote._base.validation import is_sparse
from nearvote._holder import ModelHolder
from nearvote._index import NeighborIndex
from nearvote._model.fit import fit_model
from nearvote._model.model import Model
from nearvote._model.settings import Settings
from nearvote._search.index import Within, by_query
from nearvote._space.table import Table, bits_of, read_table

#: So many rows and neighbours show whether a tree has the same metric.
_CHECKED_NEIGHBORS = 16
_TREES = ("kd_tree", "ball_tree")
_NAMES_OF_EXPONENTS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


class Adapter(ModelHolder):
    """An adapter goes before one of scikit-learn's classes, and takes over its fit and searches.

    The parameters, their checks, the tags and the graph methods stay scikit-learn's own.
    """

    _TASK: ClassVar[str] = "regression"

    algorithm: str
    metric: Any
    metric_params: Mapping[str, Any] | None
    n_jobs: int | None
    n_neighbors: Any
    p: Any
    radius: Any

    def _fit_rows(self, X: Any, y: Any = None, *, has_outcomes: bool = False) -> Model:
        """The fitted model, which the estimator has not yet adopted."""
        self._validate_params()  # type: ignore[attr-defined]
        if isinstance(X, Adapter):
            X = X.fitted_model().neighbors.index.rows()
        elif isinstance(X, BallTree | KDTree):
            X = self._rows_in(X)
        table = self._table_of(X)
        # As in scikit-learn, a k beyond the rows is refused only by a search.
        k = min(getattr(self, "n_neighbors", None) or 1, table.shape[0])
        settings = Settings(
            self._TASK,
            n_neighbors=k,
            weights=getattr(self, "weights", None) or "uniform",
            metric=self._metric(),
            p=self._exponent(),
            metric_params=self.metric_params,
            algorithm="auto" if self.algorithm == "ball_tree" else self.algorithm,
            n_jobs=self.n_jobs,
        )
        return fit_model(settings, table, y if has_outcomes else np.zeros(table.shape[0]))

    def _metric(self) -> Any:
        """On signed rows, scikit-learn's Bray-Curtis distance is not SciPy's."""
        is_bray_curtis = self.metric == "braycurtis" and not self.metric_params
        return DistanceMetric.get_metric(self.metric) if is_bray_curtis else self.metric

    def _rows_in(self, tree: Any) -> NDArray[Any]:
        """scikit-learn would search a tree under the tree's metric, whatever the estimator's is."""
        rows, k = np.asarray(tree.data), min(_CHECKED_NEIGHBORS, len(tree.data))
        own = {"metric": self._metric(), "p": self.p or 2, "metric_params": self.metric_params}
        queries = rows[:: len(rows) // _CHECKED_NEIGHBORS + 1]
        if not np.allclose(
            NeighborIndex(rows, **own).query(queries, k)[0], tree.query(queries, k)[0]
        ):
            raise ValueError(
                f"The tree's metric is not the estimator's, {self.metric!r}. Give both the same."
            )
        return rows

    def _exponent(self) -> Any:
        p = (self.metric_params or {}).get("p", self.p)
        if self.p is not None and "p" in (self.metric_params or {}):
            message = "Parameter p is found in metric_params, so the estimator's own p is ignored."
            warnings.warn(message, SyntaxWarning, stacklevel=4)
        if self.metric == "minkowski" and p is not None and p < 1 and self.algorithm in _TREES:
            raise ValueError(
                f'algorithm="{self.algorithm}" does not support 0 < p < 1 for the Minkowski '
                'metric. To resolve this problem either set p >= 1 or algorithm="brute".'
            )
        return p

    def _table_of(self, X: Any) -> Table:
        if bits := bits_of(X, self.metric):
            return bits
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size > 0
        if is_sparse(X) and X.ndim == 2 and 0 not in X.shape:
            return read_table(X)
        if is_plain and (self.metric == "nan_euclidean" or np.isfinite(X.max() - X.min())):
            return read_table(X)  # scikit-learn's checks cost more than a small search
        finite = "allow-nan" if self.metric == "nan_euclidean" else True
        checked = check_array(
            X, accept_sparse=True, ensure_all_finite=finite, estimator=self, input_name="X"
        )
        return replace(
            read_table(checked), names=read_table(X).names if hasattr(X, "columns") else None
        )

    def _attributes(self, model: Model) -> dict[str, Any]:
        metric = model.space.geometry.metric
        name = self.metric if self.metric == "braycurtis" else metric.name
        parameters = dict(metric.parameters or {})
        if name == "minkowski":
            if "w" in parameters or metric.p not in _NAMES_OF_EXPONENTS:
                parameters = {"p": metric.p, "w": None} | parameters
            else:
                name = _NAMES_OF_EXPONENTS[metric.p]
        effective = {"effective_metric_": name, "effective_metric_params_": parameters}
        return super()._attributes(model) | effective

    def _ready(self, X: Any) -> tuple[Model, Table | None, Run]:
        model = self.fitted_model()
        if X is None or isinstance(X, Table):
            return model, X, Run(self.n_jobs)
        if type(X) is not np.ndarray or model.space.names:
            self._check_names(X)
        return model, self._arranged(model, self._table_of(X)), Run(self.n_jobs)


class NearestAdapter(Adapter):
    """This adds the search for a number of neighbours."""

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and rows of each query's nearest, ordered by (distance, row).

        With ``X=None`` each training row is a query, and is not its own neighbour.
        """
        model, table, run = self._ready(X)
        k = self._checked_k(self.n_neighbors if n_neighbors is None else n_neighbors, model, table)
        distances, rows = model.kneighbors(table, k, bool(return_distance), run)
        return (distances, rows) if return_distance else rows

    @staticmethod
    def _checked_k(k: Any, model: Model, table: Table | None) -> int:
        if not isinstance(k, Integral):
            raise TypeError(f"n_neighbors must be an integer, not {k!r}.")
        if int(k) > model.row_count - (table is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if table is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {model.row_count}."
            )
        return int(k)


class RadiusAdapter(Adapter):
    """This adds the search within a radius."""

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[NDArray[Any], NDArray[Any]] | NDArray[Any]:
        """For each query, the distances and rows of all that are at most ``radius`` away.

        They are always ordered by (distance, row). With ``X=None`` each training row is a query,
        and is not its own neighbour.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows, starts = self._within(X, radius, bool(return_distance))[1]
        if not return_distance:
            return by_query(rows, starts)
        return by_query(distances, starts), by_query(rows, starts)

    def _within(self, X: Any, radius: Any, with_distances: bool) -> tuple[Model, Within]:
        model, table, run = self._ready(X)
        radius = self.radius if radius is None else radius
        return model, model.radius_neighbors(table, radius, with_distances, run)
