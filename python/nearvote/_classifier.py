"""The classifier."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin

from nearvote import _core
from nearvote._base.types import Floats
from nearvote._base.validation import encode_labels, require_choice
from nearvote._estimator import NeighborsEstimator, Options
from nearvote._tuning.selection import Contest

_VOTE_TIES = dict(_core.VoteTies.__members__)


class WeightedNeighborsClassifier(ClassifierMixin, NeighborsEstimator):
    """Exact weighted nearest-neighbour classification that chooses its own k and weights.

    Parameters
    ----------
    n_neighbors : int, list of int or "auto", default="auto"
        k, or the candidates from which leave-one-out chooses.
    weights : scheme, str, list, ndarray or callable, default="auto"
        A scheme from :mod:`nearvote.weights`; one of "uniform", "distance", "optimal", "bagged",
        "geometric" and "higher_order"; a list of candidates; a 1-D array of rank weights; or a
        function from an array of distances to an array of weights.
    metric : str, default="minkowski"
        Or "euclidean", "manhattan", "chebyshev", "cosine", "mahalanobis", "haversine".
    p : float, default=2
        The Minkowski exponent, from 1 to ``numpy.inf``.
    metric_params : dict, default=None
        ``{"w": feature_weights}``, or for Mahalanobis ``{"V": covariance}`` or ``{"VI": inverse}``.
    algorithm : {"auto", "kd_tree", "brute"}, default="auto"
        Changes the speed, never the answer.
    distance_ties : {"share", "index", "random"}, default="share"
        Equally distant rows share their ranks' weight, or rank by row number, or at random.
    vote_ties : {"first", "nearest"}, default="first"
        Of classes with equal scores, the first of ``classes_`` wins, or the one met first.
    class_weight : dict or "balanced", default=None
        Multiplies each class's score.
    scoring : {"brier", "error", "log_loss"}, default=None
        The loss that tuning minimises. None is the Brier score.
    random_state : int, RandomState or None, default=None
        Seeds ``distance_ties="random"``. Nothing else is random.
    n_jobs : int, default=None
        Threads. None means all that OpenMP, affinity and the container's quota allow.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_neighbors_ : int
    weights_ : scheme or callable
    rank_weights_ : ndarray, or None for a callable
    algorithm_ : str
    cv_results_ : dict of columns
        Every candidate's leave-one-out loss. Set only where there was a choice.
    dimension_ : int
        The number of non-constant columns: the d of the weight schemes.
    class_weight_ : ndarray of shape (n_classes,), or None
    n_samples_fit_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> model = WeightedNeighborsClassifier(3, weights="optimal")
    >>> model.fit([[0], [1], [2], [3]], ["a", "a", "b", "b"]).predict([[1.2]]).tolist()
    ['a']
    """

    _SCORINGS: ClassVar[Mapping[str, _core.Loss]] = {
        **dict.fromkeys(["brier", "neg_brier_score"], _core.Loss.brier),
        **dict.fromkeys(["error", "accuracy"], _core.Loss.error),
        **dict.fromkeys(["log_loss", "neg_log_loss"], _core.Loss.log_loss),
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
        self.algorithm = algorithm
        self.distance_ties = distance_ties
        self.vote_ties = vote_ties
        self.class_weight = class_weight
        self.scoring = scoring
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "WeightedNeighborsClassifier":
        """Copies and indexes the data, and makes the choices that were left open.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's mass: 3 is the same as three copies of the row, and 0 as none.
        """
        self._fit(X, y, sample_weight)
        return self

    def predict(self, X: ArrayLike | None = None) -> NDArray[Any]:
        """The class of each row of X or, if X is None, of each training row left out in turn."""
        return self._answer(X, self._elect)

    def predict_proba(self, X: ArrayLike | None = None) -> Floats:
        """The share of the vote of each of ``classes_``, with X as for :meth:`predict`."""
        return self._answer(X, self._vote_shares)

    def _elect(self, source: _core.Source, rule: _core.Rule) -> NDArray[Any]:
        return self.classes_.take(source.classes(rule, self._vote_ties(), self.class_weight_))

    def _vote_shares(self, source: _core.Source, rule: _core.Rule) -> Floats:
        return source.probabilities(rule, self.class_weight_)

    def _options(self) -> Options:
        self._vote_ties()
        return super()._options()

    def _vote_ties(self) -> _core.VoteTies:
        return _VOTE_TIES[require_choice("vote_ties", self.vote_ties, _VOTE_TIES)]

    def _fit_outcomes(self, y: Any) -> NDArray[Any]:
        self.classes_, labels = encode_labels(y)
        return labels

    def _class_count(self) -> int:
        return len(self.classes_)

    def _weigh_classes(self, outcomes: NDArray[Any], masses: Floats | None) -> None:
        self.class_weight_: Floats | None = None
        if self.class_weight is not None:
            class_masses = np.bincount(outcomes, masses).astype(float)
            self.class_weight_ = class_weights(self.class_weight, self.classes_, class_masses)

    def _contest(self, loss: _core.Loss, outcomes: NDArray[Any], weights: Floats) -> Contest:
        if self.class_weight_ is not None:
            weights = weights * self.class_weight_[outcomes]
        return Contest(loss, outcomes, weights, self._vote_ties(), self.class_weight_)


def class_weights(given: Any, classes: NDArray[Any], class_masses: Floats) -> Floats:
    """The factor for each class under a ``class_weight`` parameter."""
    present = class_masses > 0
    if isinstance(given, str) and given == "balanced":
        return class_masses[present].mean() / np.where(present, class_masses, np.inf)
    if not isinstance(given, Mapping):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, not {given!r}.")
    labels = classes.tolist()
    # A fold of a cross-validation may lack a class, so only what looks like a slip is refused.
    if (unknown := set(given) - set(labels)) and set(labels) - set(given):
        raise ValueError(f"class_weight names {list(unknown)}, which are not classes of y.")
    factors = np.array([given.get(label, 1) for label in labels], float)
    if not (np.isfinite(factors).all() and (factors >= 0).all() and factors[present].any()):
        raise ValueError("class_weight must be finite and not negative, and not all zero.")
    return factors
