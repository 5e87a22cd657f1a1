"""The spaces that a fit chooses among, each with the votes that suit it and the work they take."""

import math
from dataclasses import dataclass, replace

from nearvote._model.held_out import HeldOutRows
from nearvote._model.settings import Settings
from nearvote._model.training import TrainingRows
from nearvote._search.bins import Layout
from nearvote._search.neighbors import whole_rows
from nearvote._space.space import Space
from nearvote._tuning.selection import Candidates
from nearvote.weights import Optimal, Uniform

#: Where all is left open, these few votes suit a learned metric and are quick to count.
_SCHEMES = (*(Optimal(distance_power=power) for power in (0, 2, 4, 8)), Uniform(distance_power=1))
_KS = (1, 2, 4, 7, 12, 20, 32, 50, 80, 140, 256)
#: The bins that are tried, from the coarsest on. More axes need more bins to divide them.
_LAYOUTS = (Layout(64, 2), Layout(256, 4), Layout(512, 8), Layout(1024, 16), Layout(4096, 16))
#: A bin has at least this many cases on average, and a table at least this many to be binned.
_CASES_PER_BIN, _FEWEST_TO_BIN = 3, 600
#: With bins, k doubles from the first of these multiples of a bin's mean mass to the second.
_REACHES = (1, 24)


@dataclass(frozen=True, eq=False)
class Contender:
    """A contender is the training rows in one space, perhaps in bins, ready to be scored."""

    name: str
    space: Space
    training: TrainingRows
    held_out: HeldOutRows
    votes: Candidates
    #: The d of the weight schemes.
    dimension: int
    layout: Layout | None = None

    def work(self, ranks: int) -> float:
        """About the nanoseconds of one answer. They are counted, so that every run agrees."""
        facts, d = self.held_out.holdout.facts, self.dimension
        embedding = 200 if self.space.geometry.is_learned else 0
        if self.layout is None:
            return embedding + 300 + 15 * ranks + 0.4 * d * math.sqrt(len(facts))
        voting_bins = 1 + ranks * self.layout.most / facts.total_mass
        return embedding + 60 + 12 * voting_bins + 0.015 * self.layout.most * (d + 4)


def learned_contenders(
    space: Space, training: TrainingRows, held_out: HeldOutRows, settings: Settings
) -> list[Contender]:
    """Each row at its own place, and then in bins, as far as the settings allow either."""
    holdout, d = held_out.holdout, training.neighbors.index.dimension()
    votes, most = settings.candidates().for_rows(holdout), settings.most_bins()
    n = max(1, whole_rows(min(fold.mass for fold in held_out.folds)))
    if votes.is_automatic:
        votes = replace(votes, schemes=list(_SCHEMES))
    own_ks = [k for k in _KS if k <= n] if votes.is_automatic and votes.ks is None else votes.ks
    unbinned = Contender("learned", space, training, held_out, replace(votes, ks=own_ks), d)
    if most is None or (most == "auto" and len(holdout.cases) < _FEWEST_TO_BIN):
        return [unbinned]

    d = min(view.neighbors.index.dimension() for view in held_out.views)
    limit = max(1, len(holdout.cases) // _CASES_PER_BIN)
    layouts = [Layout(min(each.most, limit), min(each.axes, d)) for each in _LAYOUTS]
    if most != "auto":
        layouts = [each._replace(most=min(each.most, int(most))) for each in layouts]
    contenders = [unbinned] if most == "auto" else []
    for layout in dict.fromkeys(layouts):
        low, high = (reach * n / layout.most for reach in _REACHES)
        doublings = range(math.floor(math.log2(max(low, 1))), math.ceil(math.log2(max(high, 2))))
        ks = votes.ks or [2**power for power in doublings if 2**power <= n] or [1]
        changes = {"votes": replace(votes, ks=ks), "dimension": layout.axes, "layout": layout}
        contenders.append(replace(unbinned, held_out=held_out.binned(layout), **changes))  # type: ignore[arg-type]
    return contenders
