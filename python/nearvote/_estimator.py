"""What the classifier and the regressor share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from nearvote import _core
from nearvote._base.progress import Progress, progress_bar
from nearvote._base.runtime import thread_count
from nearvote._base.types import Floats, Indices, Rows
from nearvote._base.validation import (
    as_masses,
    as_rows,
    as_training_rows,
    count_varying_columns,
    require_choice,
    require_count,
)
from nearvote._index import NeighborIndex
from nearvote._search.neighbors import Census, TrainingSet, tie_priorities, whole_rows
from nearvote._vote.weighting import (
    AUTO_SCHEMES,
    SourceOf,
    Weighting,
    Weights,
    implied_k,
    parse_weights,
)
from nearvote._tuning.cases import choose_cases
from nearvote._tuning.selection import FIRST_RANGE, Contest, choose
from nearvote.weights import Optimal, Uniform

#: Computes one row of a result per query of a source.
Answer = Callable[[_core.Source, _core.Rule], NDArray[Any]]

_LEFT_OUT = ", with one row left out"


@dataclass(frozen=True)
class Options:
    """The parameters that tuning reads, checked. ``ks=None`` means "auto"."""

    schemes: list[Weights]
    ks: list[int] | None
    loss: _core.Loss

    @property
    def expected_k(self) -> int:
        return max(self.ks) if self.ks else FIRST_RANGE // 2

    def foregone_choice(
        self, census: Census, d: int, class_count: int
    ) -> tuple[Weights, int] | None:
        """The scheme and k if no tuning is needed. Refuses a k for which the data is too small."""
        schemes, ks, n = self.schemes, self.ks, whole_rows(census.mass)
        census.require_rows(1, census.mass)
        if len(schemes) == 1:
            only_k = ks[0] if ks and len(ks) == 1 else implied_k(schemes[0], n, d)
            if only_k:
                return schemes[0], only_k
        if census.rows == 1 or ks == [n]:  # no row can be left out
            return schemes[0], ks[0] if ks else 1
        # Where most rows have no classmate, each left-out one is wrong at any k, and a loss is
        # least where the vote says least.
        if ks is None and 4 * class_count > 3 * n and isinstance(schemes[0], Optimal | Uniform):
            return schemes[0], 1
        census.require_rows(max(ks or [1]), census.mass - 1, _LEFT_OUT)
        return None


@dataclass(frozen=True)
class Trial:
    """The cases of a training set, wherever it is held, and the way to score candidates on them."""

    contest: Contest
    score: Callable[[Sequence[Weighting], Progress], Floats]
    has_copies: bool


class NeighborsEstimator(BaseEstimator):
    """Fitting, tuning, searching and pickling. Subclasses say what the outcomes are.

    The sharded estimators of :mod:`nearvote.dask` call the steps that need no ``_training``.
    """

    #: The names that ``scoring`` takes; the first is the default.
    _SCORINGS: ClassVar[Mapping[str, _core.Loss]]

    n_neighbors: Any
    weights: Any
    metric: str
    p: float
    metric_params: Mapping[str, Any] | None
    algorithm: str
    distance_ties: str
    scoring: str | None
    random_state: Any
    n_jobs: int | None
    verbose: bool | int

    def _fit_outcomes(self, y: Any) -> NDArray[Any]:
        """Checks y, sets the attributes that describe it, and returns the outcomes."""
        raise NotImplementedError

    def _class_count(self) -> int:
        return 0

    def _weigh_classes(self, outcomes: NDArray[Any], masses: Floats | None) -> None:
        """Called once the outcomes and masses are known to match."""

    def _contest(self, loss: _core.Loss, outcomes: NDArray[Any], weights: Floats) -> Contest:
        return Contest(loss, outcomes, weights, _core.VoteTies.first, None)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        draft = object.__new__(type(self))
        draft.__dict__ = {name: kept for name, kept in vars(self).items() if name != "cv_results_"}
        draft._fit_in_place(X, y, sample_weight)
        self.__dict__ = draft.__dict__

    def _options(self) -> Options:
        schemes, ks = parse_weights(self.weights), _parse_n_neighbors(self.n_neighbors)
        scoring = next(iter(self._SCORINGS)) if self.scoring is None else self.scoring
        loss = self._SCORINGS[require_choice("scoring", scoring, self._SCORINGS)]
        require_choice("distance_ties", self.distance_ties, ["share", "index", "random"])
        return Options(schemes, ks, loss)

    def _draw_tie_rule(self) -> tuple[str, int | None]:
        seed = None
        if self.distance_ties == "random":
            seed = int(check_random_state(self.random_state).randint(2**32, dtype=np.int64))
        return self.distance_ties, seed

    def _fit_in_place(self, X: Any, y: Any, sample_weight: Any) -> None:
        options = self._options()
        rows = as_training_rows(X)
        validate_data(self, X, y, skip_check_array=True)
        outcomes = self._fit_outcomes(y)
        if len(outcomes) != len(rows):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {len(rows)} and {len(outcomes)}."
            )
        masses = as_masses(sample_weight, len(rows))
        self._weigh_classes(outcomes, masses)

        index = NeighborIndex(
            rows,
            metric=self.metric,
            p=self.p,
            metric_params=self.metric_params,
            algorithm=self.algorithm,
            expected_k=options.expected_k,
            n_jobs=self.n_jobs,
        )
        self._tie_rule = self._draw_tie_rule()
        self._hold(index, outcomes, masses)
        self.dimension_ = count_varying_columns(rows, masses, index._geometry.weights)
        self._weighting = self._settle(
            options, self._training.census(), lambda: self._trial(rows, options.loss)
        )

    def _hold(self, index: NeighborIndex, outcomes: NDArray[Any], masses: Floats | None) -> None:
        priorities = tie_priorities(*self._tie_rule, len(outcomes))
        self._training = TrainingSet(index, outcomes, self._class_count(), masses, priorities)
        self.algorithm_ = index.algorithm

    def _weighting_for(
        self, scheme: Weights, k: int, census: Census, mass: float, when: str = ""
    ) -> Weighting:
        census.require_rows(k, mass, when)
        return Weighting.for_data(scheme, k, whole_rows(mass), self.dimension_)

    def _settle(self, options: Options, census: Census, trial: Callable[[], Trial]) -> Weighting:
        """Fixes the scheme and k, by a trial if they are open, and sets their attributes."""
        choice = options.foregone_choice(census, self.dimension_, self._class_count())
        scheme, k = choice or self._tune(options, census, trial())
        weighting = self._weighting_for(scheme, k, census, census.mass)
        self.n_samples_fit_ = census.rows
        self.weights_, self.n_neighbors_, self.rank_weights_ = scheme, k, weighting.rank_weights
        return weighting

    def _tune(self, options: Options, census: Census, trial: Trial) -> tuple[Weights, int]:
        def scorer(candidates: Sequence[Weighting]) -> Floats:
            with progress_bar(f"tuning to k = {candidates[-1].k}", self.verbose) as progress:
                return trial.score(candidates, progress)

        n, schemes = whole_rows(census.mass) - 1, options.schemes
        if trial.has_copies and tuple(schemes) == AUTO_SCHEMES:
            # Queries may be copies too. The trial has none, so it cannot credit an exact match.
            schemes = [scheme for scheme in AUTO_SCHEMES if scheme.distance_power > 0]
        scheme, k, self.cv_results_ = choose(
            schemes, options.ks, n, self.dimension_, scorer, trial.contest.fold_weights()
        )
        return scheme, k

    def _trial(self, rows: Rows, loss: _core.Loss) -> Trial:
        training, threads = self._training, thread_count(self.n_jobs)
        cases = choose_cases(rows, training, threads)
        contest = self._contest(loss, training.outcomes[cases.rows], cases.weights)

        def score(candidates: Sequence[Weighting], progress: Progress) -> Floats:
            source_of = training.left_out(cases.rows, cases.removal.masses, threads, progress)
            return contest.score(candidates, source_of)

        return Trial(contest, score, cases.removal.has_copies)

    def _as_queries(self, X: Any) -> Rows:
        if "_weighting" not in vars(self):
            check_is_fitted(self, "_weighting")
        return self._as_rows_like_training(X)

    def _as_rows_like_training(self, X: Any) -> Rows:
        # scikit-learn's checks cost more than a small prediction, so a plain array skips them.
        if type(X) is not np.ndarray or "feature_names_in_" in vars(self):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        rows = as_rows(X)
        if rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return rows

    def _answer(self, X: Any, answer: Answer) -> NDArray[Any]:
        """The answers for the rows of X or, if it is None, for each training row left out."""
        if X is None:
            return self._answer_left_out(answer)
        queries = self._as_queries(X)
        with progress_bar("predicting", self.verbose) as progress:
            source_of = self._training.near(queries, thread_count(self.n_jobs), progress)
            return collect(self._weighting, source_of, len(queries), answer)

    def _answer_left_out(self, answer: Answer) -> NDArray[Any]:
        check_is_fitted(self, "_weighting")
        training, threads = self._training, thread_count(self.n_jobs)
        masses = training.row_masses()
        parts, orders = [], []
        with progress_bar("predicting", self.verbose) as progress:
            for weighting, rows in self._weightings_without(masses):
                source_of = training.left_out(rows, masses[rows], threads, progress)
                parts.append(collect(weighting, source_of, len(rows), answer))
                orders.append(rows)
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)[np.argsort(np.concatenate(orders))]

    def _weightings_without(self, masses: Floats) -> list[tuple[Weighting, Indices]]:
        """The weights that a refit without each row would use: bagged ones depend on n."""
        census = self._training.census()
        remaining = census.mass - masses

        def weighting(mass: float) -> Weighting:
            return self._weighting_for(self.weights_, self.n_neighbors_, census, mass, _LEFT_OUT)

        least, most = weighting(remaining.min()), weighting(remaining.max())
        if np.array_equal(least.rank_weights, most.rank_weights):  # type: ignore[arg-type]
            return [(least, np.arange(len(masses)))]
        sizes = np.array([whole_rows(mass) for mass in remaining])
        return [(weighting(size), np.flatnonzero(sizes == size)) for size in np.unique(sizes)]

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Floats, Indices] | Indices:
        """The nearest training rows of each query, ordered by (distance, row).

        Sample weights and ``distance_ties`` bear on votes only, not on this list.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            None stands for the training rows, none of which is then its own neighbour.
        n_neighbors : int, default=None
            None stands for ``n_neighbors_``.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only if ``return_distance`` is true.
        rows : ndarray of shape (n_queries, n_neighbors)
        """
        check_is_fitted(self, "_weighting")
        queries = None if X is None else self._as_queries(X)
        k = self.n_neighbors_ if n_neighbors is None else require_count("n_neighbors", n_neighbors)
        with progress_bar("searching", self.verbose) as progress:
            distances, rows = self._training.index._neighbors(
                queries, k, bool(return_distance), thread_count(self.n_jobs), progress
            )
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
    ) -> csr_matrix:
        """:meth:`kneighbors` as a sparse matrix of shape (n_queries, n_samples_fit_).

        Its entries are ones, or distances with ``mode="distance"``.
        """
        require_choice("mode", mode, ["connectivity", "distance"])
        found = self.kneighbors(X, n_neighbors, return_distance=mode == "distance")
        values, rows = found if isinstance(found, tuple) else (np.ones(found.shape), found)
        starts = np.arange(len(rows) + 1) * rows.shape[1]
        shape = (len(rows), self.n_samples_fit_)
        return csr_matrix((values.ravel(), rows.ravel(), starts), shape=shape)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the fitted model to a file that :func:`nearvote.load` and the command read."""
        from nearvote._storage.file import save

        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        """Data and parameters only: the core's structures are built again on loading."""
        state = dict(super().__getstate__())
        if training := state.pop("_training", None):
            del state["_weighting"]
            state["_data"] = (training.index, training.outcomes, training.masses)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        data = state.pop("_data", None)
        super().__setstate__(state)
        if data:
            self._hold(*data)
            self._weighting = Weighting(self.weights_, self.n_neighbors_, self.rank_weights_)


def _parse_n_neighbors(value: Any) -> list[int] | None:
    """The sorted candidates, or None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    is_list = isinstance(value, list | tuple | range | np.ndarray) and np.ndim(value) == 1
    if is_list and len(value) == 0:
        raise ValueError("n_neighbors must not be an empty list.")
    return sorted({require_count("n_neighbors", k) for k in (value if is_list else [value])})


def collect(weighting: Weighting, source_of: SourceOf, count: int, answer: Answer) -> NDArray[Any]:
    """The answers to ``count`` queries, in order."""
    parts = [answer(source, rule) for _, source, rule in weighting.batches(source_of, count)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
