"""Leave-one-out losses of fitted estimators, on one sample of their training rows."""

from collections.abc import Collection

from nearvote._base.runtime import thread_count
from nearvote._base.types import Rows
from nearvote._estimator import NeighborsEstimator
from nearvote._vote.weighting import Weighting
from nearvote._tuning.cases import choose_cases


class LeaveOneOut:
    """An estimator's own ``cv_results_`` would not do for comparing scalings.

    It samples rows by their values, which scaling changes, so the samples' noise would decide.
    """

    def __init__(self, estimator: NeighborsEstimator, rows: Rows) -> None:
        self._threads = thread_count(estimator.n_jobs)
        self._cases = choose_cases(rows, estimator._training, self._threads)

    def losses(self, estimator: NeighborsEstimator, names: Collection[str]) -> dict[str, float]:
        """The mean of each loss, by its name in ``scoring``; none if k leaves no row to spare."""
        training, cases, k = estimator._training, self._cases, estimator.n_neighbors_
        others = estimator.n_samples_fit_ - 1
        if k > others:
            return {}
        weighting = Weighting.for_data(estimator.weights_, k, others, estimator.dimension_)
        source_of = training.left_out(cases.rows, cases.removal.masses, self._threads)
        outcomes = training.outcomes[cases.rows]
        means = {}
        for name in sorted(names):
            contest = estimator._contest(estimator._SCORINGS[name], outcomes, cases.weights)
            sums = contest.score([weighting], source_of)
            means[name] = float(sums.sum() / contest.fold_weights().sum())
        return means
