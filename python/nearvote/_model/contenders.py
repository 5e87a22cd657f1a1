"""The spaces that a fit chooses among, each with the votes that suit it and the work they take."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nearvote._base.types import Floats
from nearvote._model.held_out import HeldOutRows
from nearvote._model.settings import Settings
from nearvote._model.training import TrainingRows
from nearvote._search.bins import Layout
from nearvote._search.neighbors import whole_rows
from nearvote._space.space import Space
from nearvote._tuning.selection import Candidates, Choice
from nearvote._vote.task import Classes
from nearvote.weights import Optimal, Uniform

#: Where all is left open, these few votes suit a learned metric and are quick to count.
_SCHEMES = (*(Optimal(distance_power=power) for power in (0, 2, 4, 8)), Uniform(distance_power=1))
_KS = (1, 2, 4, 7, 12, 20, 32, 50, 80, 140, 256)
#: A search among the rows is also tried on this many leading axes alone.
_FEW_AXES = (6, 12)
#: The bins that are tried, from the coarsest on. More axes need more bins to divide them.
_LAYOUTS = (Layout(64, 2), Layout(256, 4), Layout(512, 8), Layout(1024, 16), Layout(4096, 16))
#: A bin has at least this many cases on average. A smaller table is quick enough as it is.
_CASES_PER_BIN, _FEWEST_TO_HURRY = 4, 600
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

    def works(self, choice: Choice) -> Floats:
        """About the nanoseconds of one answer, for each of the votes that were scored.

        The terms were fitted to times on one core. They are counted and not timed, so that every
        run makes the same choice. Under a fixed metric only the vote that it chose competes.
        """
        holdout, d = self.held_out.holdout, self.dimension
        ranks = np.array([entry.ranks for entry in choice.entries])
        measures = [getattr(entry.weights, "distance_power", 1) > 0 for entry in choice.entries]
        if self.layout is None:
            axis_work = 0.35 * len(holdout.cases) ** 0.65 + 0.6 * ranks * measures
            work = 350 + 12 * ranks + d * axis_work
        else:
            classes = len(holdout.task.classes) if isinstance(holdout.task, Classes) else 1
            bins = 1 + ranks * self.layout.most / holdout.facts.total_mass
            work = 110 + (7 + 12 * math.sqrt(classes)) * bins + 0.015 * self.layout.most * (d + 4)
        if self.space.geometry.is_learned:
            return work + 200
        return np.where(choice.results["chosen"], work, np.inf)


def learned_contenders(
    space: Space, training: TrainingRows, held_out: HeldOutRows, settings: Settings
) -> list[Contender]:
    """The rows in all the axes, in a few, and in bins, as far as the settings allow each."""
    holdout, d = held_out.holdout, training.neighbors.index.dimension()
    votes, most = settings.candidates().for_rows(holdout), settings.most_bins()
    n = max(1, whole_rows(min(fold.mass for fold in held_out.folds)))
    if votes.is_automatic:
        votes = replace(votes, schemes=list(_SCHEMES))
    own_ks = [k for k in _KS if k <= n] if votes.is_automatic and votes.ks is None else votes.ks
    whole = Contender("learned", space, training, held_out, replace(votes, ks=own_ks), d)
    if most is None or (most == "auto" and len(holdout.cases) < _FEWEST_TO_HURRY):
        return [whole]

    d = min(view.neighbors.index.dimension() for view in held_out.views)
    contenders = []
    if most == "auto":
        contenders = [whole, *(_in_few_axes(whole, axes) for axes in _FEW_AXES if 1.3 * axes < d)]
    limit = min(
        max(1, len(holdout.cases) // _CASES_PER_BIN), math.inf if most == "auto" else int(most)
    )
    layouts = [Layout(int(min(each.most, limit)), min(each.axes, d)) for each in _LAYOUTS]
    if most == "auto":  # the few axes do better than many more axes in no more bins
        pairs = zip([Layout(0, 0), *layouts], layouts, strict=False)
        layouts = [layout for before, layout in pairs if layout.most > 1.3 * before.most]
    for layout in dict.fromkeys(layouts):
        low, high = (reach * n / layout.most for reach in _REACHES)
        doublings = range(math.floor(math.log2(max(low, 1))), math.ceil(math.log2(max(high, 2))))
        ks = votes.ks or [2**power for power in doublings if 2**power <= n] or [1]
        binned, own = held_out.binned(layout), replace(votes, ks=ks)
        contenders.append(Contender("learned", space, training, binned, own, layout.axes, layout))
    return contenders


def _in_few_axes(whole: Contender, axes: int) -> Contender:
    held_out = whole.held_out.in_few_axes(axes)
    neighbors = held_out.views[0].neighbors
    space = replace(whole.space, geometry=neighbors.index.geometry)
    training = replace(whole.training, neighbors=neighbors)
    votes = replace(whole.votes, ks=whole.votes.ks and [k for k in whole.votes.ks if k <= 80])
    return Contender(whole.name, space, training, held_out, votes, axes)
