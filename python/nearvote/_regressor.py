"""The regressor."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from nearvote._base.types import Floats
from nearvote._estimator import NeighborsEstimator
from nearvote._model import conformal, evidence
from nearvote._vote.task import Targets


class WeightedNeighborsRegressor(RegressorMixin, NeighborsEstimator):
    """Exact weighted nearest-neighbour regression that chooses its own k and weights.

    The parameters and attributes are those of :class:`WeightedNeighborsClassifier`, without the
    ones about classes, except for:

    Parameters
    ----------
    scoring : {"squared_error", "absolute_error"}, default=None
        The loss that tuning minimises, averaged over the targets. None is the squared error, with
        outlying targets pulled in and each target in its own unit.

    Examples
    --------
    >>> model = WeightedNeighborsRegressor(2, weights="uniform")
    >>> model.fit([[0], [1], [5]], [10, 20, 90]).predict([[0.2]], return_std=True)
    (array([15.]), array([5.]))
    """

    _TASK = "regression"

    def __init__(
        self,
        n_neighbors: Any = "auto",
        *,
        weights: Any = "auto",
        metric: Any = "auto",
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        column_kinds: Mapping[Any, str] | None = None,
        voter_bins: int | str | None = "auto",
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
        self.column_kinds = column_kinds
        self.voter_bins = voter_bins
        self.algorithm = algorithm
        self.distance_ties = distance_ties
        self.scoring = scoring
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> "WeightedNeighborsRegressor":
        """Copies and indexes the data, and makes the choices that were left open.

        The arguments are those of :meth:`WeightedNeighborsClassifier.fit`, with y of shape
        (n_samples,) or (n_samples, n_targets).
        """
        self._fit(X, y, sample_weight, groups, time)
        return self

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "WeightedNeighborsRegressor":
        """Adds rows, as :meth:`WeightedNeighborsClassifier.partial_fit` does."""
        self._partial_fit(X, y, None, sample_weight)
        return self

    def predict(
        self, X: ArrayLike | None = None, return_std: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        """The weighted mean of the neighbours' targets, or their median under an absolute error.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            None stands for each training row, held out in turn.
        return_std : bool, default=False
            Also return the weighted standard deviation of those targets. It is their spread, not
            the standard error of the mean.
        """
        model, table, run = self._ready(X)
        if not return_std:
            return model.predict(table, run)
        assert isinstance(model.task, Targets)
        both = model.answer(table, run, model.task.means_and_spreads)
        return both[:, 0].copy(), both[:, 1].copy()

    def predict_interval(
        self, X: ArrayLike | None = None, coverage: float = 0.9
    ) -> tuple[Floats, Floats]:
        """The ends of an interval for each row, which holds the target for that share of new rows.

        It is wider where the neighbours' targets spread more.
        """
        model, table, run = self._ready(X)
        return conformal.predict_interval(model, table, coverage, run)

    def predict_quantiles(
        self, X: ArrayLike | None = None, quantiles: ArrayLike = (0.1, 0.5, 0.9)
    ) -> Floats:
        """The weighted quantiles of the neighbours' targets, of shape (n_queries, n_quantiles).

        With several targets the shape is (n_queries, n_targets, n_quantiles). Unlike
        :meth:`predict_interval`, they are not calibrated.
        """
        model, table, run = self._ready(X)
        return evidence.quantiles(model, table, quantiles, run)

    @property
    def training_targets_(self) -> Floats:
        """The target of each training row, by its number. It is masked where a row has no vote."""
        return self.fitted_model().training_outcomes()
