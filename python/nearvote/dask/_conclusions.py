"""What a worker makes of the merged shortlists of a batch: answers, or candidates' losses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats
from nearvote._estimator import Answer, collect
from nearvote._tuning.selection import Contest
from nearvote._vote.weighting import SourceOf, Weighting


class Prediction:
    def __init__(self, weighting: Weighting, answer: Answer, form: _core.DistanceForm) -> None:
        self._weighting = _ingredients(weighting)
        self._answer = answer
        self._form = form

    def __call__(self, lists: _core.Shortlists, part: slice) -> NDArray[Any]:
        source_of = _sources_of(lists, self._form)
        return collect(Weighting(*self._weighting), source_of, len(lists), self._answer)


class Scoring:
    def __init__(
        self, contest: Contest, candidates: Sequence[Weighting], form: _core.DistanceForm
    ) -> None:
        self._contest = contest
        self._candidates = [_ingredients(candidate) for candidate in candidates]
        self._form = form

    def __call__(self, lists: _core.Shortlists, part: slice) -> Floats:
        whole = self._contest
        own = replace(whole, outcomes=whole.outcomes[part], case_weights=whole.case_weights[part])
        candidates = [Weighting(*candidate) for candidate in self._candidates]
        return own.score(candidates, _sources_of(lists, self._form))


def _ingredients(weighting: Weighting) -> tuple[Any, int, Floats | None]:
    """A weighting holds a rule of the core, which cannot be pickled."""
    return weighting.weights, weighting.k, weighting.rank_weights


def _sources_of(lists: _core.Shortlists, form: _core.DistanceForm) -> SourceOf:
    return lambda part: lists.source(part.start, part.stop - part.start, form)
