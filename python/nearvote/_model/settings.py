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
from nearvote._vote.weighting import implied_k, parse_weights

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
        return Candidates(parse_weights(self.weights), _parse_n_neighbors(self.n_neighbors), loss)

    def search_options(self) -> SearchOptions:
        return SearchOptions(self.algorithm, self.candidates().expected_k)

    def may_learn(self) -> bool:
        """Whoever names a k, or says anything of the distance, means the distance that they see."""
        if not isinstance(self.metric, str) or self.metric != "auto":
            return bool(self.metric == "learned")
        candidates = self.candidates()
        names_k = candidates.ks or any(implied_k(each, 2, 1) for each in candidates.schemes)
        return not (names_k or self.p != 2 or self.metric_params)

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


def _parse_n_neighbors(value: Any) -> list[int] | None:
    """The sorted candidates, or None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    is_list = isinstance(value, list | tuple | range | np.ndarray) and np.ndim(value) == 1
    if is_list and len(value) == 0:
        raise ValueError("n_neighbors must not be an empty list.")
    return sorted({require_count("n_neighbors", k) for k in (value if is_list else [value])})
