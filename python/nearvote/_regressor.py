"""The regressor."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin

from nearvote import _core
from nearvote._base.types import Floats
from nearvote._base.validation import as_targets
from nearvote._estimator import NeighborsEstimator


class WeightedNeighborsRegressor(MultiOutputMixin, RegressorMixin, NeighborsEstimator):
    """Exact weighted nearest-neighbour regression that chooses its own k and weights.

    The parameters and attributes are those of :class:`WeightedNeighborsClassifier`, without the
    ones about classes, except for:

    Parameters
    ----------
    scoring : {"squared_error", "absolute_error"}, default=None
        The loss that tuning minimises, averaged over the targets. None is the squared error.

    Examples
    --------
    >>> model = WeightedNeighborsRegressor(2, weights="uniform")
    >>> model.fit([[0], [1], [5]], [10, 20, 90]).predict([[0.2]], return_std=True)
    (array([15.]), array([5.]))
    """

    _SCORINGS: ClassVar[Mapping[str, _core.Loss]] = {
        **dict.fromkeys(["squared_error", "neg_mean_squared_error"], _core.Loss.squared_error),
        **dict.fromkeys(["absolute_error", "neg_mean_absolute_error"], _core.Loss.absolute_error),
    }

    def __init__(
        self,
        n_neighbors: Any = "auto",
        *,
        weights: Any = "auto",
        metric: str = "minkowski",
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        algorithm: str = "auto",
        distance_ties: str = "share",
        scoring: str | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.distance_ties = distance_ties
        self.scoring = scoring
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "WeightedNeighborsRegressor":
        """Copies and indexes the data, and makes the choices that were left open.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's mass: 3 is the same as three copies of the row, and 0 as none.
        """
        self._fit(X, y, sample_weight)
        return self

    def predict(
        self, X: ArrayLike | None = None, return_std: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        """The weighted mean of the neighbours' targets.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            None stands for each training row, left out in turn.
        return_std : bool, default=False
            Also return the weighted standard deviation of those targets. It is their spread, not
            the standard error of the mean.
        """
        found = self._answer(X, means_and_spreads if return_std else means)
        if self._training.outcomes.ndim == 1:
            found = found[..., 0]
        return (found[:, 0].copy(), found[:, 1].copy()) if return_std else found

    def _fit_outcomes(self, y: Any) -> NDArray[Any]:
        return as_targets(y)


def means(source: _core.Source, rule: _core.Rule) -> Floats:
    """queries x targets"""
    return source.means(rule, False)[0]


def means_and_spreads(source: _core.Source, rule: _core.Rule) -> Floats:
    """queries x 2 x targets"""
    return np.stack(source.means(rule, True), axis=1)
