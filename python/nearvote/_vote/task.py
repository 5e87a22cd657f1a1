"""What is predicted: a class, some targets, or a class in each of several label columns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Labels

#: Shares of a vote this close are tied, as in the core.
VOTE_TOLERANCE = 1e-12

#: The number of classes, and then the labels or the targets.
CoreOutcomes = tuple[int, Labels | None, Floats | None]


class Task(ABC):
    """A task turns the outcomes of a query's neighbours into an answer."""

    #: The factor of each class's score, where there is one label column and they were asked for.
    class_weights: Floats | None = None

    @abstractmethod
    def for_core(self, outcomes: NDArray[Any]) -> CoreOutcomes:
        """The outcomes as an electorate takes them."""

    @abstractmethod
    def predict(self, source: _core.Source, rule: _core.Rule) -> NDArray[Any]:
        """An outcome for each query. That of a class is its place."""

    def labels(self, outcomes: NDArray[Any]) -> NDArray[Any]:
        """Outcomes as the user gave them."""
        return outcomes


@dataclass(frozen=True, eq=False)
class Targets(Task):
    """Regression. ``shape`` is that of one row's outcome: () or (targets,)."""

    shape: tuple[int, ...]
    #: The answer is the neighbours' weighted median, which suits the absolute error, or their mean.
    predicts_medians: bool = False

    def for_core(self, outcomes: NDArray[Any]) -> CoreOutcomes:
        return 0, None, outcomes

    def predict(self, source: _core.Source, rule: _core.Rule) -> Floats:
        answers = _medians(source, rule) if self.predicts_medians else source.means(rule, False)[0]
        return answers if self.shape else answers[:, 0]

    def means_and_spreads(self, source: _core.Source, rule: _core.Rule) -> Floats:
        """The answers and their spreads, as queries x 2 x the shape of an outcome."""
        means, spreads = source.means(rule, True)
        both = np.stack([_medians(source, rule) if self.predicts_medians else means, spreads], 1)
        return both if self.shape else both[..., 0]

    def summary(
        self, source: _core.Source, rule: _core.Rule, ranks: int
    ) -> tuple[Floats, Floats, Floats]:
        """The answers and the spreads of the targets, and the mean distance over these ranks."""
        logged, distances = source.logging_distances(ranks)
        means, spreads = logged.means(rule, True)
        return _medians(source, rule) if self.predicts_medians else means, spreads, distances


def _medians(source: _core.Source, rule: _core.Rule) -> Floats:
    return source.quantiles(rule, np.array([0.5]))[..., 0]


@dataclass(frozen=True, eq=False)
class Classes(Task):
    """Classification with one label per row."""

    classes: NDArray[Any]
    class_weights: Floats | None = None
    vote_ties: str = "first"
    #: The share of each probability that is spread evenly over the classes, and not voted on.
    smoothing: float = 0.0

    @cached_property
    def core_ties(self) -> _core.VoteTies:
        return _core.VoteTies[self.vote_ties]

    @cached_property
    def even_vote(self) -> Floats:
        """The vote that knows nothing. A class of weight 0 has no part in it."""
        is_eligible = np.ones(len(self.classes), bool)
        if self.class_weights is not None:
            is_eligible = self.class_weights > 0
        return is_eligible / is_eligible.sum()

    def for_core(self, outcomes: NDArray[Any]) -> CoreOutcomes:
        return len(self.classes), outcomes, None

    def predict(self, source: _core.Source, rule: _core.Rule) -> Labels:
        return source.classes(rule, self.core_ties, self.class_weights)

    def labels(self, outcomes: NDArray[Any]) -> NDArray[Any]:
        return self.classes.take(outcomes)

    def votes(self, source: _core.Source, rule: _core.Rule) -> Floats:
        """Each class's share of the vote, before any smoothing."""
        return source.probabilities(rule, self.class_weights)

    def winners(self, source: _core.Source, rule: _core.Rule, votes: Floats) -> NDArray[Any]:
        """What :meth:`predict` gives. The ``votes`` mostly spare it the search."""
        return votes.argmax(axis=1) if self.vote_ties == "first" else self.predict(source, rule)

    def probabilities(self, source: _core.Source, rule: _core.Rule) -> Floats:
        return self.smoothed(self.votes(source, rule))

    def smoothed(self, votes: Floats) -> Floats:
        """Changes ``votes`` in place. The order of the classes stays as it is."""
        if self.smoothing:
            kept, added = self._smoothing_terms
            votes *= kept
            votes += added
        return votes

    @cached_property
    def _smoothing_terms(self) -> tuple[Floats, Floats]:
        """As arrays, since converting a scalar takes NumPy as long as smoothing one row does."""
        return np.array(1 - self.smoothing), self.smoothing * self.even_vote[None]


@dataclass(frozen=True, eq=False)
class LabelColumns(Task):
    """Classification with several labels per row.

    The core sees a target of 0 or 1 for each class of each column, so one search serves them all.
    """

    columns: tuple[Classes, ...]

    @cached_property
    def _ends(self) -> NDArray[Any]:
        return np.cumsum([len(column.classes) for column in self.columns])

    def for_core(self, outcomes: NDArray[Any]) -> CoreOutcomes:
        targets = np.zeros((len(outcomes), self._ends[-1]))
        np.put_along_axis(targets, outcomes + np.r_[0, self._ends[:-1]], 1, axis=1)
        return 0, None, targets

    def predict(self, source: _core.Source, rule: _core.Rule) -> Labels:
        by_column = self.split(source.means(rule, False)[0])
        return np.stack([votes.argmax(axis=-1) for votes in by_column], axis=-1).astype(np.int32)

    def labels(self, outcomes: NDArray[Any]) -> NDArray[Any]:
        labels = [each.labels(outcomes[..., place]) for place, each in enumerate(self.columns)]
        return np.stack(labels, axis=-1)

    def means(self, source: _core.Source, rule: _core.Rule) -> Floats:
        return source.means(rule, False)[0]

    def split(self, means: Floats) -> list[Floats]:
        """Each column's vote, as the core would give it, from the means along the last axis."""
        by_column = []
        for column, part in zip(self.columns, np.split(means, self._ends[:-1], -1), strict=True):
            scores = part.clip(0) * (1 if column.class_weights is None else column.class_weights)
            scores = np.where(scores.any(axis=-1, keepdims=True), scores, column.even_vote)
            votes = scores / scores.sum(axis=-1, keepdims=True)
            best = votes.max(axis=-1, keepdims=True)
            by_column.append(np.where(votes >= best - VOTE_TOLERANCE, best, votes))
        return by_column


def label_columns(task: Task) -> tuple[Classes, ...]:
    """Empty for regression."""
    if isinstance(task, LabelColumns):
        return task.columns
    return (task,) if isinstance(task, Classes) else ()


def outcome_shape(task: Task) -> tuple[int, ...]:
    """That of one row's label, labels or targets."""
    if isinstance(task, Targets):
        return task.shape
    return (len(task.columns),) if isinstance(task, LabelColumns) else ()


def with_smoothing(task: Task, shares: Floats) -> Task:
    columns = [
        replace(column, smoothing=float(share))
        for column, share in zip(label_columns(task), shares, strict=True)
    ]
    if isinstance(task, LabelColumns):
        return LabelColumns(tuple(columns))
    return columns[0] if columns else task
