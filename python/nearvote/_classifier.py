"""The classifier."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from nearvote._base.types import Mask
from nearvote._estimator import NeighborsEstimator
from nearvote._model import conformal
from nearvote._model.model import Model
from nearvote._vote.task import label_columns


class WeightedNeighborsClassifier(ClassifierMixin, NeighborsEstimator):
    """Exact weighted nearest-neighbour classification that chooses its own k and weights.

    Parameters
    ----------
    n_neighbors : int, list of int or "auto", default="auto"
        k, or the candidates from which held-out rows choose.
    weights : scheme, str, list, ndarray or callable, default="auto"
        A scheme from :mod:`nearvote.weights`; one of "uniform", "distance", "optimal", "bagged",
        "geometric" and "higher_order"; a list of candidates; a 1-D array of rank weights; or a
        function from an array of distances to an array of weights.
    metric : str or callable, default="auto"
        "auto" learns a metric from the table, and keeps it unless the plain one does as well. On
        a table of numbers it is the Minkowski distance if both k and the weights, another ``p`` or
        ``metric_params`` are given. "learned" always learns. Other names fix the metric.
    p : float, default=2
        The Minkowski exponent, above 0 and up to ``numpy.inf``.
    metric_params : dict, default=None
        ``{"w": feature_weights}``, or for Mahalanobis ``{"V": covariance}`` or ``{"VI": inverse}``.
    column_kinds : dict, default=None
        "number", "date", "category", "text" or "ignored" for some columns, by name or position.
        The kinds of the others are inferred.
    voter_bins : int, "auto" or None, default="auto"
        Under a learned metric, rows may vote from the centres of their bins, which predicts faster.
        "auto" leaves it to tuning, a number is the most bins, and None keeps each row in its place.
    algorithm : {"auto", "kd_tree", "brute"}, default="auto"
        Changes the speed, never the answer.
    distance_ties : {"share", "index", "random"}, default="share"
        Equally distant rows share their ranks' weight, or rank by row number, or at random.
    vote_ties : {"first", "nearest"}, default="first"
        Of classes with equal scores, the first of ``classes_`` wins, or the one met first.
    class_weight : dict or "balanced", default=None
        Multiplies each class's score.
    scoring : {"brier", "error", "log_loss", "balanced_accuracy", "roc_auc", \
"average_precision"}, default=None
        What tuning goes by. None asks for a good Brier score and a good log loss.
    random_state : int, RandomState or None, default=None
        Seeds ``distance_ties="random"``. Nothing else depends on it.
    n_jobs : int, default=None
        Threads. None means all that OpenMP, affinity and the container's quota allow.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    columns_ : dict of columns
        How each column is read.
    metric_ : str
        "learned", or the name of the fixed metric in use.
    feature_importances_ : ndarray of shape (n_features,)
        The mean size of each column's contributions. They sum to 1.
    estimate_ : Estimate
        The ``error`` to expect on new rows, its ``std_error``, and what was ``held_out``.
    n_neighbors_ : int
    n_bins_ : int, or None where the rows are not binned
    weight_unit_ : float
        The sample weight, or the number of repeats, that counts as one row in k.
    weights_ : scheme or callable
    rank_weights_ : ndarray, or None for a callable
    algorithm_ : str
    cv_results_ : dict of columns
        Every candidate's held-out loss. Set only where there was a choice.
    dimension_ : int
        The number of coordinates that vary: the d of the weight schemes.
    class_weight_ : ndarray of shape (n_classes,), or None
    n_samples_fit_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> model = WeightedNeighborsClassifier(3, weights="optimal")
    >>> model.fit([[0], [1], [2], [3]], ["a", "a", "b", "b"]).predict([[1.2]]).tolist()
    ['a']
    """

    _TASK = "classification"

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
        vote_ties: str = "first",
        class_weight: Mapping[Any, float] | str | None = None,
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
        self.vote_ties = vote_ties
        self.class_weight = class_weight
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
    ) -> "WeightedNeighborsClassifier":
        """Copies and indexes the data, and makes the choices that were left open.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
            Under a learned metric it may hold text, categories, dates and missing cells.
        y : array-like of shape (n_samples,) or (n_samples, n_label_columns)
        sample_weight : array-like of shape (n_samples,), default=None
            Whole numbers are counts: 3 is three copies of the row, and 0 is none. If any weight is
            fractional, only their ratios matter.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as a patient's visits, are held out together.
        time : array-like of shape (n_samples,), default=None
            Numbers or dates. Choices and estimates then rest on predicting later rows from earlier.
        """
        shaped = y if hasattr(y, "shape") else np.asarray(y[:1] if isinstance(y, list) else y)
        if shaped.shape[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Please change the "
                "shape of y to (n_samples,), for example using ravel().",
                DataConversionWarning,
                stacklevel=2,
            )
        self._fit(X, y, sample_weight, groups, time)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> "WeightedNeighborsClassifier":
        """Adds rows, numbered on from the last. On an estimator that is not fitted, it fits.

        The metric, k and the weights stay, and the answers are those of a new fit with them. y may
        bring new classes, and ``classes`` adds some to ``classes_`` before any row has them.
        """
        self._partial_fit(X, y, classes, sample_weight)
        return self

    def predict(self, X: ArrayLike | None = None) -> NDArray[Any]:
        """The class of each row of X or, if X is None, of each training row held out in turn."""
        model, table, run = self._ready(X)
        return model.task.labels(model.predict(table, run))

    def predict_proba(self, X: ArrayLike | None = None) -> Any:
        """The share of the vote of each of ``classes_``, with X as for :meth:`predict`.

        A tuned model spreads a small part evenly, so that no probability is exactly 0 or 1. With
        several label columns, the result is a list with an array for each.
        """
        model, table, run = self._ready(X)
        return model.probabilities(table, run)

    def predict_set(
        self, X: ArrayLike | None = None, coverage: float = 0.9, per_class: bool = False
    ) -> Mask:
        """For each row of X, the classes that it may well have.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
        coverage : float, default=0.9
            The share of new rows whose set holds their true class. A set always holds the
            predicted class, so a very accurate model covers more.
        per_class : bool, default=False
            Give that coverage to the rows of each class, however rare.

        Returns
        -------
        ndarray of bool, of shape (n_queries, n_classes)
        """
        model, table, run = self._ready(X)
        return conformal.predict_set(model, table, coverage, per_class, run)

    @property
    def training_labels_(self) -> NDArray[Any]:
        """The label of each training row, by its number. It is masked where a row has no vote."""
        return self.fitted_model().training_outcomes()

    def _attributes(self, model: Model) -> dict[str, Any]:
        columns = label_columns(model.task)
        classes, weights = (
            [each.classes for each in columns],
            [each.class_weights for each in columns],
        )
        return super()._attributes(model) | {
            "classes_": classes if len(columns) > 1 else classes[0],
            "class_weight_": weights if len(columns) > 1 else weights[0],
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
