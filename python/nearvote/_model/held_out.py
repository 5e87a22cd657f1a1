"""Training rows, each answered as if it were new: in `fit`, after an update, and for ``X=None``."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearvote._base.progress import Progress
from nearvote._base.run import Run
from nearvote._base.types import Floats, Indices, Mask, Rows
from nearvote._learning.metric import LearnedMetric
from nearvote._model.training import ADDED, TRAINING, VALIDATION, TrainingRows, learn
from nearvote._search.bins import BinnedIndex, Layout, cut_bins, find_bins
from nearvote._search.index import SearchIndex
from nearvote._search.neighbors import Neighbors, whole_rows
from nearvote._space.geometry import LearnedGeometry
from nearvote._tuning.calibration import DISTANCE_RANKS, Calibration, calibrate
from nearvote._tuning.cases import MAX_JUDGES
from nearvote._tuning.folds import Fold, Judges, build_fold, draw_judges
from nearvote._tuning.holdout import SPLITS, Holdout
from nearvote._tuning.selection import LEFT_OUT, require_enough_mass
from nearvote._vote.task import Task
from nearvote._vote.weighting import SourceOf, Weighting

#: Rank weights that depend on the number of rows are computed again only where that changes one by
#: more than this.
_SAME_WEIGHTS = 1e-7
_PROBES = 256


@dataclass(frozen=True, eq=False)
class View:
    """A view is all the rows in one metric, and those of them that it has not learned from."""

    neighbors: Neighbors
    unseen: Mask


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """Held-out rows are a holdout and some views. The first is that of the metric in use."""

    holdout: Holdout
    views: Sequence[View]
    #: By row, what its weight as a judge is multiplied by.
    factors: Floats | None = None

    @classmethod
    def under(cls, neighbors: Neighbors, holdout: Holdout) -> "HeldOutRows":
        """One metric answers all the rows."""
        return cls(holdout, [View(neighbors, np.ones(len(holdout.facts), bool))])

    @classmethod
    def of(
        cls, training: TrainingRows, holdout: Holdout, run: Run, answers_all: bool = False
    ) -> "HeldOutRows":
        """Trains further fold metrics only for rows that are needed, and that all have seen."""
        neighbors, folds = training.neighbors, training.neighbors.facts.folds
        geometry = neighbors.index.geometry
        if folds is None or not isinstance(geometry, LearnedGeometry):
            return cls.under(neighbors, holdout)
        if holdout.held_out in ("copies", "clumps"):  # an added copy is no newer than the first
            folds = folds[np.unique(holdout.units, return_index=True)[1]][holdout.units]
        views = [View(neighbors, (folds == VALIDATION) | (folds == ADDED))]
        axes = geometry.axes if geometry.axes < geometry.learned.dimensions else None
        views += [
            View(_in_metric(neighbors, metric, axes, run.threads), folds == number)
            for number, metric in enumerate(training.fold_metrics)
        ]
        is_old, is_seen = folds != ADDED, folds == TRAINING
        if is_seen.any() and (answers_all or is_seen[is_old].all()):
            cover = holdout.splits if answers_all else holdout.judging_splits
            splits = [
                replace(split, training=split.training & is_old)
                if (split.training & is_old).any()
                else split
                for split in cover(is_seen)
            ]
            among = np.any([is_old, *(split.training for split in splits)], axis=0)
            cells, kinds = neighbors.index.rows(), geometry.learned.kinds
            metrics = learn(holdout, cells, kinds, splits, run, among)[1] if splits else []
            for split, metric in zip(splits, metrics, strict=True):
                views.append(
                    View(_in_metric(neighbors, metric, axes, run.threads), split.validation)
                )
            return cls(holdout, views)
        if is_old.all() or not is_seen.any() or holdout.facts.times is not None:
            return cls(holdout, views)
        # The old rows that may judge stand for all the old rows, beside the added ones.
        masses = holdout.facts.row_masses()
        factor = masses[is_old].sum() / masses[is_old & ~is_seen].sum()
        return cls(holdout, views, np.where(is_old, factor, 1.0))

    def among(self, neighbors: Neighbors) -> "HeldOutRows":
        """The same judges under a fixed metric, so that it can be compared."""
        return self._with_views([replace(view, neighbors=neighbors) for view in self.views])

    def in_few_axes(self, axes: int) -> "HeldOutRows":
        views, threads = [], self.holdout.threads
        for view in self.views:
            geometry = view.neighbors.index.geometry
            assert isinstance(geometry, LearnedGeometry)
            views.append(
                View(_in_metric(view.neighbors, geometry.learned, axes, threads), view.unseen)
            )
        return self._with_views(views)

    def binned(self, layout: Layout, in_use: Neighbors | None = None) -> "HeldOutRows":
        """Each view gets bins of its own, but for the first if they are given.

        Its judges have no part in where they lie, as new rows will have none. But cells that recur
        by chance do, since a new row will find them there.
        """
        cases, threads, views = self.holdout.cases, self.holdout.threads, []
        for number, view in enumerate(self.views):
            if number == 0 and in_use is not None:
                views.append(replace(view, neighbors=in_use))
                continue
            index, points = view.neighbors.index, self._points(number)
            assert isinstance(index.geometry, LearnedGeometry)
            seen = ~view.unseen[cases.rows] | view.unseen.all() | self.holdout.recurs
            sample = cases.rows[seen], cases.masses[seen], self.holdout.facts.outcomes
            centres = cut_bins(points, *sample, layout, threads)
            bins = BinnedIndex(index.geometry, centres, find_bins(centres, points, threads), index)
            views.append(replace(view, neighbors=replace(view.neighbors, index=bins)))
        return self._with_views(views)

    @cached_property
    def folds(self) -> list[Fold]:
        return [
            build_fold(self.holdout, self.views[number].neighbors, judges, voting)
            for number, judges, voting in self._panels
        ]

    def calibration(self, task: Task, weighting: Weighting, d: int, run: Run) -> Calibration:
        folds = [
            replace(fold, distance_factor=self._distance_factor(number))
            for (number, *_), fold in zip(self._panels, self.folds, strict=True)
        ]
        return calibrate(task, weighting, d, folds, self.holdout.held_out, run)

    def sources(
        self, weighting: Weighting, d: int, is_plain: bool, threads: int, progress: Progress
    ) -> Iterator[tuple[Indices, Weighting, SourceOf, Neighbors]]:
        """Covers all the rows in parts: their places, with a weighting, sources and voters.

        A row's copies are left out with it, except from a leave-one-out that ``is_plain``.
        """
        holdout = self.holdout
        masses = holdout.facts.row_masses()
        is_together = holdout.groups is not None or (holdout.held_out == "copies" and not is_plain)
        for view in self.views:
            voters, rows = view.neighbors, np.flatnonzero(view.unseen)
            if holdout.is_apart:
                for split in holdout.splits(view.unseen):
                    own, apart = np.flatnonzero(split.validation), np.flatnonzero(split.training)
                    others, queries = voters.among(apart), voters.index.rows()[own]
                    yield own, weighting, others.near(queries, threads, progress), others
            elif len(rows) and is_together:
                source_of = voters.without_group(rows, holdout.keys, threads, progress)
                yield rows, weighting, source_of, voters
            elif len(rows):
                for refitted, own in self._weightings_without(rows, weighting, d):
                    source_of = voters.without_mass(own, masses[own], threads, progress)
                    yield own, refitted, source_of, voters

    @cached_property
    def _panels(self) -> list[tuple[int, Judges, Mask | None]]:
        """For each fold: the number of its view, its judges, and the rows that alone vote."""
        holdout = self.holdout
        parts: list[tuple[int, Mask, Mask | None]] = []
        for number, view in enumerate(self.views):
            if holdout.is_apart:
                # A row that is held out takes those made from it along, so fewer go at a time.
                count = SPLITS * (1 if holdout.is_made is None else 3)
                splits = holdout.judging_splits(view.unseen, count)
                parts += [(number, split.validation, split.training) for split in splits]
            elif view.unseen.any():
                parts.append((number, view.unseen, None))
        if not parts:
            raise ValueError("No row has an earlier one in another group to be predicted from.")
        panels = [
            (number, draw_judges(holdout, among, MAX_JUDGES // len(parts), self.factors), voting)
            for number, among, voting in parts
        ]
        return [panel for panel in panels if len(panel[1])]

    def _with_views(self, views: Sequence[View]) -> "HeldOutRows":
        """The judges are the same, and are not drawn again."""
        other = replace(self, views=views)
        vars(other)["_panels"] = self._panels
        return other

    def _points(self, number: int) -> Rows:
        found = vars(self).setdefault("_found_points", {})
        if number not in found:
            index = self.views[number].neighbors.index
            found[number] = index.coordinates(index.rows(), self.holdout.threads)
        return found[number]

    def _distance_factor(self, number: int) -> float:
        """Each metric has a scale of its own. Rows that both learned from show the ratio."""
        in_use, view, rows = self.views[0].neighbors, self.views[number], self.holdout.cases.rows
        if view.neighbors is in_use:
            return 1.0
        probes = in_use.index.rows()[rows[~view.unseen[rows]][:_PROBES]]
        there, here = (
            float(each.source(probes, self.holdout.threads).rank_distances(DISTANCE_RANKS).mean())
            for each in (in_use, view.neighbors)
        )
        return there / here if there and here else 1.0

    def _weightings_without(
        self, rows: Indices, weighting: Weighting, d: int
    ) -> list[tuple[Weighting, Indices]]:
        """The weights that a refit without each row would use: bagged ones depend on n."""
        k, facts = weighting.k, self.holdout.facts
        remaining = facts.total_mass - facts.row_masses()[rows]
        least, most = float(remaining.min()), float(remaining.max())
        # With sample weights, the other rows share the vote however light they are.
        if facts.masses is None or len(facts) == 1:
            require_enough_mass(k, least, facts, LEFT_OUT)
        ends = [weighting.for_size(max(k, whole_rows(mass)), d) for mass in (least, most)]
        first, last = (each.rank_weights for each in ends)
        if first is None or last is None or _differ_little(first, last):
            return [(ends[0], rows)]
        is_low = remaining <= min((least + most) / 2, np.nextafter(most, least))
        halves = (rows[is_low], rows[~is_low])
        return [each for half in halves for each in self._weightings_without(half, weighting, d)]


def _in_metric(
    neighbors: Neighbors, metric: LearnedMetric, axes: int | None, threads: int
) -> Neighbors:
    rows, options = neighbors.index.rows(), neighbors.index.options
    index = SearchIndex(rows, LearnedGeometry(metric, axes), options, threads, borrows=True)
    return replace(neighbors, index=index)


def _differ_little(first: Floats, last: Floats) -> bool:
    length = max(len(first), len(last))
    padded = [np.pad(weights, (0, length - len(weights))) for weights in (first, last)]
    return bool(np.abs(padded[0] - padded[1]).max() <= _SAME_WEIGHTS)
