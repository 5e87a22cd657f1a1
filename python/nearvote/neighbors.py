"""The names of :mod:`sklearn.neighbors`, answered by nearvote.

Each class is a subclass of scikit-learn's, and has its parameters, defaults and fitted attributes.
Distances are exact, rows that tie for the last ranks share them, and ``n_jobs=None`` uses every
core. ``algorithm`` and ``leaf_size`` never change an answer.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import sklearn.neighbors
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.exceptions import DataConversionWarning

from nearvote._base.run import Run
from nearvote._base.types import Floats, Mask
from nearvote._compatible import Adapter, NearestAdapter, RadiusAdapter
from nearvote._model.model import Model
from nearvote._search.index import by_query
from nearvote._space.table import Table
from nearvote._vote.task import VOTE_TOLERANCE, label_columns

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]


class _Unsupervised(Adapter):
    def fit(self, X: Any, y: Any = None) -> Any:
        """Copies and indexes the rows of X. y is ignored."""
        self._adopt(self._fit_rows(X))
        return self


class _Transformer(_Unsupervised):
    @property
    def _n_features_out(self) -> int:
        """scikit-learn's ``get_feature_names_out`` asks for this."""
        return self.fitted_model().row_count


class _Regressor(Adapter):
    def fit(self, X: Any, y: Any) -> Any:
        """Copies and indexes the rows of X, with one target or several for each."""
        self._adopt(self._fit_rows(X, y, has_outcomes=True))
        return self


class _Classifier(Adapter):
    _TASK = "classification"

    def fit(self, X: Any, y: Any) -> Any:
        """Copies and indexes the rows of X, with one label or several for each."""
        model = self._fit_rows(X, y, has_outcomes=True)
        if len(label_columns(model.task)) == 1 and np.asarray(y).ndim == 2:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Please change the "
                "shape of y to (n_samples,), for example using ravel().",
                DataConversionWarning,
                stacklevel=2,
            )
        self._adopt(model)
        return self

    def _attributes(self, model: Model) -> dict[str, Any]:
        classes = [column.classes for column in label_columns(model.task)]
        is_2d = len(classes) > 1
        own = {"classes_": classes if is_2d else classes[0], "outputs_2d_": is_2d}
        return super()._attributes(model) | own


class _NearestVote(NearestAdapter):
    weights: Any

    def _ready_to_vote(self, X: Any) -> tuple[Model, Table | None, Run]:
        """The model under the k and the weights that are set now."""
        model, table, run = self._ready(X)
        k, weights = self._checked_k(self.n_neighbors, model, table), self.weights or "uniform"
        if (k, weights) != (model.settings.n_neighbors, model.settings.weights):
            model = model.with_vote(replace(model.settings, n_neighbors=k, weights=weights))
        return model, table, run


class _RadiusVote(RadiusAdapter):
    weights: Any

    def _shares(self, X: Any) -> tuple[Model, csr_matrix, Mask]:
        """Each training row's part in each query's vote, and the queries that have no neighbour."""
        is_uniform = self.weights in (None, "uniform")
        model, (distances, rows, starts) = self._within(X, None, not is_uniform)
        sizes = np.diff(starts)
        queries = np.arange(len(sizes)).repeat(sizes)
        if is_uniform:
            weights = np.ones(len(rows))
        elif self.weights == "distance":
            # Relative to the nearest, the weights cannot overflow, and exact matches take them all.
            nearest = distances[starts[queries]]
            weights = np.divide(nearest, distances, np.ones(len(rows)), where=distances > nearest)
        else:
            weights = np.concatenate([*self.weights(by_query(distances, starts))], dtype=float)
            is_infinite = np.isinf(weights)
            weights = np.where(np.isin(queries, queries[is_infinite]), is_infinite, weights)
        totals = np.bincount(queries, weights, len(sizes))
        if len(bad := np.flatnonzero((sizes > 0) & ~(totals > 0))):
            raise ValueError(
                f"The weights function gave no weight to the neighbours of row {bad[0]}."
            )
        shares = csr_matrix(
            (weights / totals[queries], rows, starts), (len(sizes), model.row_count)
        )
        return model, shares, sizes == 0


class NearestNeighbors(
    _Unsupervised, NearestAdapter, RadiusAdapter, sklearn.neighbors.NearestNeighbors
):
    """Exact search for the nearest rows, or for those within a radius."""


class KNeighborsTransformer(_Transformer, NearestAdapter, sklearn.neighbors.KNeighborsTransformer):
    """Turns rows into a sparse graph of their nearest training rows."""


class RadiusNeighborsTransformer(
    _Transformer, RadiusAdapter, sklearn.neighbors.RadiusNeighborsTransformer
):
    """Turns rows into a sparse graph of the training rows within a radius."""


class KNeighborsClassifier(_Classifier, _NearestVote, sklearn.neighbors.KNeighborsClassifier):
    """Classification by a vote of the k nearest rows."""

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row of X or, if X is None, of each training row held out in turn."""
        model, table, run = self._ready_to_vote(X)
        return model.task.labels(model.predict(table, run))

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, or a list of those with one for each label column."""
        model, table, run = self._ready_to_vote(X)
        votes = model.probabilities(table, run)
        if self.weights in (None, "uniform"):
            # Two of five neighbours must give exactly 0.4, which a user's threshold may be.
            for own in votes if isinstance(votes, list) else [votes]:
                fractions = (own * model.weighting.k).round() / model.weighting.k
                np.copyto(own, fractions, where=np.abs(own - fractions) < VOTE_TOLERANCE)
        return votes


class KNeighborsRegressor(_Regressor, _NearestVote, sklearn.neighbors.KNeighborsRegressor):
    """Regression by the mean of the k nearest rows."""

    def predict(self, X: Any) -> Floats:
        """The targets of each row of X or, if X is None, of each training row held out in turn."""
        model, table, run = self._ready_to_vote(X)
        return model.predict(table, run)


class RadiusNeighborsRegressor(_Regressor, _RadiusVote, sklearn.neighbors.RadiusNeighborsRegressor):
    """Regression by the mean of the rows within a radius."""

    def predict(self, X: Any) -> Floats:
        """The targets of each row of X. They are NaN where no training row is within the radius."""
        model, shares, is_alone = self._shares(X)
        means = shares @ model.facts.outcomes
        if is_alone.any():
            message = (
                "One or more samples have no neighbors within specified radius; predicting NaN."
            )
            warnings.warn(message, stacklevel=2)
            means[is_alone] = np.nan
        return means


class RadiusNeighborsClassifier(
    _Classifier, _RadiusVote, sklearn.neighbors.RadiusNeighborsClassifier
):
    """Classification by a vote of the rows within a radius."""

    _MAY_BE_NONE = ("outlier_label_",)
    outlier_label_: Any

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row of X. It is ``outlier_label`` where no row is within the radius."""
        model, votes, is_alone = self._votes(X)
        labels = [
            column.classes[own.argmax(axis=1)]
            for column, own in zip(label_columns(model.task), votes, strict=True)
        ]
        for place, label in enumerate(self.outlier_label_ if is_alone.any() else ()):
            labels[place] = np.where(is_alone, label, labels[place])
        return np.stack(labels, axis=1) if len(labels) > 1 else labels[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, or a list of those with one for each label column."""
        votes = self._votes(X)[1]
        return votes if len(votes) > 1 else votes[0]

    def _votes(self, X: Any) -> tuple[Model, list[Floats], Mask]:
        model, shares, is_alone = self._shares(X)
        if is_alone.any() and self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(is_alone)}. Use a larger "
                "radius, or give an outlier_label."
            )
        votes, count = [], model.row_count
        for place, column in enumerate(label_columns(model.task)):
            labels = model.facts.outcomes.reshape(count, -1)[:, place][shares.indices]
            shape = (shares.shape[0], len(column.classes))
            own = csr_matrix((shares.data, labels, shares.indptr), shape).toarray()
            best = own.max(axis=1, keepdims=True)
            own = np.where(own >= best - VOTE_TOLERANCE, best, own)
            if is_alone.any():
                label = self.outlier_label_[place]
                own[is_alone] = column.classes == label
                if label not in column.classes:
                    message = (
                        f"Outlier label {label} is not in training classes, "
                        "so an outlier's probabilities are all 0."
                    )
                    warnings.warn(message, stacklevel=3)
            votes.append(own)
        return model, votes, is_alone

    def _attributes(self, model: Model) -> dict[str, Any]:
        return super()._attributes(model) | {"outlier_label_": self._outlier_labels(model)}

    def _outlier_labels(self, model: Model) -> list[Any] | None:
        """One for each label column."""
        given, columns = self.outlier_label, label_columns(model.task)
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            by_column = model.facts.outcomes.reshape(model.row_count, -1).T
            return [
                column.classes[np.bincount(own).argmax()]
                for column, own in zip(columns, by_column, strict=True)
            ]
        labels = list(given) if np.ndim(given) else [given] * len(columns)
        if len(labels) != len(columns):
            raise ValueError(f"outlier_label must hold {len(columns)} labels, one per column of y.")
        for label, column in zip(labels, columns, strict=True):
            if np.ndim(label):
                raise TypeError(f"An outlier label must be a single value, not {label!r}.")
            if np.append(column.classes, label).dtype.kind != column.classes.dtype.kind:
                raise TypeError(
                    f"The outlier label {label!r} is not of the type of the classes in y."
                )
        return labels


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> csr_matrix:
    """The graph from each row of X to its nearest rows. X may also be a fitted estimator."""
    distance = {"metric": metric, "p": p, "metric_params": metric_params}
    search, queries = _search_among(
        X, distance, mode, include_self, n_jobs, n_neighbors=n_neighbors
    )
    return search.kneighbors_graph(queries, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> csr_matrix:
    """The graph from each row of X to those within a radius. X may also be a fitted estimator."""
    distance = {"metric": metric, "p": p, "metric_params": metric_params}
    search, queries = _search_among(X, distance, mode, include_self, n_jobs, radius=radius)
    return search.radius_neighbors_graph(queries, radius, mode)


def _search_among(
    X: Any,
    distance: dict[str, Any],
    mode: str,
    include_self: bool | str,
    n_jobs: int | None,
    **reach: Any,
) -> tuple[Any, Any]:
    """An estimator that is fitted to X, and the queries that make its rows' graph."""
    if include_self not in (True, False, "auto"):
        raise ValueError(f"include_self must be True, False or 'auto', not {include_self!r}.")
    includes_self = mode == "connectivity" if include_self == "auto" else include_self
    if not isinstance(X, Adapter):
        X = NearestNeighbors(n_jobs=n_jobs, **distance, **reach).fit(X)
    for name, value in distance.items():
        if (own := getattr(X, name)) is not value and own != value:
            raise ValueError(f"Got {value!r} for {name}, but the estimator has {own!r}.")
    if not includes_self:
        return X, None
    rows = X.fitted_model().neighbors.index.rows()
    return X, Table(rows.shape, rows)
