"""The losses of many rules on some judges."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Indices
from nearvote._tuning.folds import BATCHES, Judges
from nearvote._vote.task import Classes, LabelColumns, Targets, Task, label_columns
from nearvote._vote.weighting import SourceOf, Weighting

#: By task, each name that ``scoring`` takes and the loss that it stands for.
SCORINGS = {
    "classification": {
        **dict.fromkeys(["brier", "neg_brier_score"], "brier"),
        **dict.fromkeys(["error", "accuracy"], "error"),
        **dict.fromkeys(["log_loss", "neg_log_loss"], "log_loss"),
        "balanced_accuracy": "balanced_error",
        **dict.fromkeys(["roc_auc", "roc_auc_ovr"], "rank_error"),
        "average_precision": "imprecision",
    },
    "regression": {
        **dict.fromkeys(["squared_error", "neg_mean_squared_error"], "squared_error"),
        **dict.fromkeys(["absolute_error", "neg_mean_absolute_error"], "absolute_error"),
    },
}

#: These are no sums over single judges, as each is ranked among the others.
RANKING_LOSSES = ("rank_error", "imprecision")

#: In the default's log loss, a class's share is raised by this much of its frequency. A share of 0
#: then has a finite cost, but a high one, since such rows cannot be ranked.
_LOG_FLOOR = 1e-5
#: Classes count as even up to this unevenness, which two reach at about 30% and 70%.
_EVEN = 0.2
_MOST_LOG_EMPHASIS = 4
_VOTES_PER_CALL = 2**23


@dataclass(frozen=True, eq=False)
class Scoring:
    """A scoring is a loss, and how much each judge counts in it.

    It may take several measures. Those of the default must all be good: the Brier score and, for a
    rare class, a log loss; or the squared error of each target in its own unit.
    """

    task: Task
    #: A value of SCORINGS, or None for the default.
    loss: str | None
    #: By label column, each class's share of the judges' weight.
    frequencies: Sequence[Floats]

    @classmethod
    def of(cls, task: Task, loss: str | None, judges: Sequence[Judges]) -> "Scoring":
        weights = np.concatenate([each.weights for each in judges])
        labels = np.concatenate([each.outcomes for each in judges]).reshape(len(weights), -1)
        frequencies = [
            np.bincount(labels[:, place], weights, len(column.classes)) / weights.sum()
            for place, column in enumerate(label_columns(task))
        ]
        return cls(task, loss, frequencies)

    def batch_weights(self, judges: Judges) -> Floats:
        """What the sums of each batch are divided by, for a mean."""
        labels = judges.outcomes.reshape(len(judges), -1).T
        factors = [self._class_factors(j)[labels[j]] for j in range(len(self.frequencies))]
        weights = judges.weights * np.mean(factors or [1], axis=0)
        return np.bincount(judges.batches, weights, BATCHES).astype(float)

    def reported(self, measures: Floats) -> Floats:
        """The loss that ``cv_results_`` shows, from measures along the first axis."""
        return measures.mean(axis=0) if isinstance(self.task, Targets) else measures[0]

    def deciding(self, measures: Floats) -> Floats:
        return measures if self.loss is None else self.reported(measures)[None]

    @cached_property
    def emphases(self) -> Floats:
        """How much each deciding measure counts.

        The Brier score notices even classes well, so the log loss counts only as they are uneven.
        """
        if self.loss is not None or not isinstance(self.task, Classes):
            return np.ones(1)
        shares = self._weighted_shares()
        unevenness = np.mean(1 / shares[shares > 0]) / np.count_nonzero(shares) - 1
        return np.array([1, min(unevenness, _MOST_LOG_EMPHASIS)] if unevenness > _EVEN else [1.0])

    def sums(
        self,
        candidates: Sequence[Weighting],
        source_of: SourceOf,
        judges: Judges,
        outcomes: NDArray[Any],
    ) -> Floats:
        """The weighted sums of the losses, as measures x batches x candidates.

        One search scores all the schemes. A callable needs a search of its own.
        """
        weights = judges.weights

        def sums_of(part: slice, source: _core.Source, rules: list[_core.Rule]) -> Floats:
            by_core = not isinstance(self.task, LabelColumns) and self.loss not in RANKING_LOSSES
            score = self._sums_by_core if by_core else self._sums_of_votes
            return score(source, rules, outcomes[part], weights[part], judges.batches[part])

        rules = {i: each.rule for i, each in enumerate(candidates) if each.rule is not None}
        by_candidate = {}
        if rules:
            everything = slice(0, len(judges))
            together = sums_of(everything, source_of(everything), [*rules.values()])
            by_candidate = dict(zip(rules, np.moveaxis(together, -1, 0), strict=True))
        for i in set(range(len(candidates))) - set(rules):
            parts = candidates[i].batches(source_of, len(judges))
            by_candidate[i] = sum(sums_of(part, near, [rule])[..., 0] for part, near, rule in parts)
        return np.stack([by_candidate[i] for i in range(len(candidates))], axis=-1)

    def _weighted_shares(self) -> Floats:
        shares = self.frequencies[0] * self._class_factors(0)
        return shares / shares.sum()

    def _class_factors(self, place: int) -> Floats:
        frequencies, given = self.frequencies[place], label_columns(self.task)[place].class_weights
        if self.loss == "imprecision" and len(frequencies) == 2:  # as in scikit-learn, the second's
            return np.array([0, 1 / (frequencies[1] or 1)])
        if self.loss in ("balanced_error", *RANKING_LOSSES):
            return 1 / np.where(frequencies > 0, frequencies * np.count_nonzero(frequencies), 1)
        return np.ones(len(frequencies)) if given is None else given

    def _sums_by_core(
        self,
        source: _core.Source,
        rules: list[_core.Rule],
        outcomes: NDArray[Any],
        weights: Floats,
        batches: Indices,
    ) -> Floats:
        task = self.task
        if isinstance(task, Targets) and task.predicts_medians:
            errors = np.abs(source.medians(rules) - outcomes.reshape(len(outcomes), 1, -1))
            in_batch = (batches == np.arange(BATCHES)[:, None]) * weights
            return in_batch @ np.moveaxis(errors, -1, 0)
        if not isinstance(task, Classes):
            loss = _core.Loss[self.loss or "squared_error"]
            ties = _core.VoteTies.first
            return source.losses(
                rules, loss, None, outcomes, weights, batches, BATCHES, ties, None, None
            )
        floors = None
        if len(self.emphases) > 1:
            floors = _LOG_FLOOR * self._weighted_shares() + np.finfo(float).tiny
        loss = _core.Loss[(self.loss or "brier").removeprefix("balanced_")]
        judged = (weights * self._class_factors(0)[outcomes], batches, BATCHES)
        options = (task.core_ties, task.class_weights, floors)
        return source.losses(rules, loss, outcomes, None, *judged, *options)

    def _sums_of_votes(
        self,
        source: _core.Source,
        rules: list[_core.Rule],
        outcomes: NDArray[Any],
        weights: Floats,
        batches: Indices,
    ) -> Floats:
        """For the losses that the core does not have. A few rules at a time bound the memory."""
        task, labels = self.task, outcomes.reshape(len(outcomes), -1)
        width = sum(len(column.classes) for column in label_columns(task))
        step = max(1, _VOTES_PER_CALL // (width * len(labels)))
        in_batch = (batches == np.arange(BATCHES)[:, None]).astype(float)
        sums = []
        for start in range(0, len(rules), step):
            answers = source.answers(rules[start : start + step], task.class_weights)
            by_column = task.split(answers) if isinstance(task, LabelColumns) else [answers]
            losses = np.zeros(answers.shape[:2])
            for place, (votes, own) in enumerate(zip(by_column, labels.T, strict=True)):
                factors = weights * self._class_factors(place)[own] / len(by_column)
                losses += factors[:, None] * self._losses(votes, own, weights)
            sums.append(in_batch @ losses)
        return np.concatenate(sums, axis=1)[None]

    def _losses(self, votes: Floats, labels: NDArray[Any], weights: Floats) -> Floats:
        """judges x rules, from votes of judges x rules x classes."""
        right = votes[np.arange(len(labels)), :, labels]
        if self.loss in RANKING_LOSSES:
            return _ranking_losses(votes, labels, weights, self.loss == "imprecision")
        if self.loss == "log_loss":
            return -np.log(right.clip(np.finfo(float).eps))
        if self.loss in (None, "brier"):
            return np.einsum("jrc,jrc->jr", votes, votes) - 2 * right + 1
        return (votes.argmax(axis=-1) != labels[:, None]).astype(float)


def _ranking_losses(
    votes: Floats, labels: NDArray[Any], weights: Floats, by_precision: bool
) -> Floats:
    """How each judge fares against the other classes' judges, in the vote for its own class.

    That is the share of them that outrank it, with a tie counting half, or ``by_precision`` their
    share among all who rank at least as high. The mean over a class is 1 less its ROC AUC, or 1
    less its average precision.
    """

    def weight_above(shares: Floats, among: Any, limits: Floats, side: Any) -> Floats:
        order = np.argsort(shares[among])
        below = np.r_[0, weights[among][order].cumsum()]
        return below[-1] - below[np.searchsorted(shares[among][order], limits, side)]

    losses = np.full(votes.shape[:2], 0.5)
    for label in np.unique(labels):
        is_own = labels == label
        for rule in range(votes.shape[1] if not is_own.all() else 0):
            shares = votes[:, rule, label].round(12)
            rivals = weight_above(shares, ~is_own, shares[is_own], "left")
            if by_precision:
                allies = weight_above(shares, is_own, shares[is_own], "left")
                losses[is_own, rule] = rivals / (rivals + allies)
            else:
                higher = weight_above(shares, ~is_own, shares[is_own], "right")
                losses[is_own, rule] = (rivals + higher) / (2 * weights[~is_own].sum())
    return losses
