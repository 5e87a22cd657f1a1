"""The parameters of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

import numpy as np

from nearvote import _core
from nearvote._base.validation import require_choice, require_count
from nearvote._search.index import SearchOptions
from nearvote._search.neighbors import TieRule
from nearvote._space.geometry import require_known_metric
from nearvote._tuning.scoring import SCORINGS
from nearvote._tuning.selection import Candidates
from nearvote._vote.weighting import parse_weights
from nearvote.weights import HigherOrder, Optimal, Uniform

TASKS = ("classification", "regression")
DISTANCE_TIES = ("share", "index", "random")
_OF_CLASSES = ("vote_ties", "class_weight")


@dataclass(frozen=True, eq=False)
class Settings:
    """Settings are the task and the estimators' parameters, as the user gave them."""

    task: str
    n_neighbors: Any = "auto"
    weights: Any = "auto"
    metric: Any = "auto"
    p: float = 2
    metric_params: Mapping[str, Any] | None = None
    column_kinds: Mapping[Any, str] | None = None
    voter_bins: Any = "auto"
    algorithm: str = "auto"
    distance_ties: str = "share"
    vote_ties: str = "first"
    class_weight: Any = None
    scoring: str | None = None
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool | int = False

    @property
    def classifies(self) -> bool:
        return require_choice("task", self.task, TASKS) == "classification"

    def parameters(self) -> dict[str, Any]:
        """The arguments of the estimator for this task."""
        others = {"task", *(() if self.classifies else _OF_CLASSES)}
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in others}

    def candidates(self) -> Candidates:
        """Also checks the parameters of the vote, so that a slip is found before any work."""
        require_choice("distance_ties", self.distance_ties, DISTANCE_TIES)
        require_choice("vote_ties", self.vote_ties, _core.VoteTies.__members__)
        require_known_metric(self.metric)
        if self.metric == "learned" and (self.p != 2 or self.metric_params):
            raise ValueError('metric="learned" takes neither p nor metric_params.')
        names = SCORINGS[self.task]
        loss = self.scoring and names[require_choice("scoring", self.scoring, names)]
        if not (self.voter_bins is None or _is_auto(self.voter_bins)):
            if require_count("voter_bins", self.voter_bins) > _core.MAX_BINS:
                raise ValueError(f"voter_bins must be at most {_core.MAX_BINS:,}.")
            if self.distance_ties != "share" or loss == "absolute_error":
                raise ValueError(
                    'A number of voter_bins needs distance_ties="share", as the rows of a bin are '
                    'tied, and a scoring other than "absolute_error", as bins have no median.'
                )
        ks = _parse_n_neighbors(self.n_neighbors)
        return Candidates(parse_weights(self.weights), ks, loss, _is_auto(self.weights))

    def predicts_medians(self) -> bool:
        """A vote that is tuned for the absolute error does, unless its weights can be negative."""
        votes = self.candidates()
        are_signed = (
            isinstance(each, HigherOrder) or min(getattr(each, "values", [0])) < 0
            for each in votes.schemes
        )
        return votes.loss == "absolute_error" and not votes.is_named and not any(are_signed)

    def most_bins(self) -> int | str | None:
        """Under a learned metric: the most bins, "auto" if tuning may choose, or None."""
        if not _is_auto(self.voter_bins):
            return self.voter_bins
        votes = self.candidates()
        # The other schemes, and a callable, have far more weights than a k of thousands can afford.
        are_short = all(type(each) in (Optimal, Uniform) for each in votes.schemes)
        suits = are_short and self.distance_ties == "share" and votes.loss != "absolute_error"
        return "auto" if suits and votes.leaves_k_open else None

    def search_options(self) -> SearchOptions:
        return SearchOptions(self.algorithm, self.candidates().expected_k)

    def may_learn(self) -> bool:
        """Whether a table of numbers gets a learned metric.

        Whoever names both k and the weights, or says anything of the distance, means the distance
        that they see.
        """
        if not _is_auto(self.metric):
            return bool(self.metric == "learned")
        votes = self.candidates()
        names_both = not votes.leaves_k_open and not votes.is_automatic
        return not (names_both or self.p != 2 or self.metric_params)

    def draw_tie_rule(self) -> TieRule:
        if self.distance_ties != "random":
            return TieRule(self.distance_ties)
        state = self.random_state
        if isinstance(state, Integral):
            state = np.random.RandomState(int(state))
        elif state is None:
            state = np.random  # as in scikit-learn, numpy.random.seed then fixes it
        elif not isinstance(state, np.random.RandomState):
            raise ValueError(f"random_state must be an int, a RandomState or None, not {state!r}.")
        return TieRule("random", int(state.randint(2**32, dtype=np.int64)))


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _parse_n_neighbors(value: Any) -> list[int] | None:
    """The sorted candidates, or None for "auto"."""
    if _is_auto(value):
        return None
    is_list = isinstance(value, list | tuple | range | np.ndarray) and np.ndim(value) == 1
    if is_list and len(value) == 0:
        raise ValueError("n_neighbors must not be an empty list.")
    return sorted({require_count("n_neighbors", k) for k in (value if is_list else [value])})
