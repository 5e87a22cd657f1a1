"""The training rows of a fitted model, each answered as if it had been held out."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nearvote._base.progress import Progress
from nearvote._base.run import Run
from nearvote._base.types import Floats, Indices
from nearvote._model.learning import cross_fitted, folds_of, on_scale_of
from nearvote._search.index import SearchIndex
from nearvote._search.neighbors import Neighbors, RowFacts, whole_rows
from nearvote._space.geometry import Geometry
from nearvote._space.space import Space
from nearvote._tuning.calibration import Calibration, calibrate
from nearvote._tuning.clumps import with_clumps
from nearvote._tuning.holdout import Holdout, Split
from nearvote._tuning.selection import LEFT_OUT, require_enough_mass
from nearvote._vote.task import Task
from nearvote._vote.weighting import SourceOf, Weighting

#: Rank weights that depend on the number of rows are computed again only where that changes one by
#: more than this.
_SAME_WEIGHTS = 1e-7


class HeldOutRows:
    """Held-out rows are a model's training rows, seen without their own part in it.

    A learned metric is trained again for each split, once. ``has_clumps`` says that tuning found
    some, which :meth:`sources` then holds out too.
    """

    def __init__(
        self,
        neighbors: Neighbors,
        task: Task,
        weighting: Weighting,
        dimension: int,
        space: Space,
        has_clumps: bool,
    ) -> None:
        self._neighbors, self._facts, self._task = neighbors, neighbors.facts, task
        self._weighting, self._dimension, self._kinds = weighting, dimension, space.kinds
        self._space, self._has_clumps = space, has_clumps
        self._geometries: list[Geometry] = []

    def calibration(self, run: Run, relearns: bool = True) -> Calibration:
        """Unless it ``relearns``, a learned metric judges rows that it has learned from."""
        holdout, neighbors = self._holdout(run, seeks_clumps=True), self._neighbors
        if self._kinds is None or not relearns:
            folds = holdout.folds(neighbors)
        else:
            trained = cross_fitted(holdout, neighbors, self._kinds, holdout.judging_splits(), run)
            folds = on_scale_of(neighbors, holdout, trained, folds_of(holdout, trained))
        vote = (self._weighting.weights, self._weighting.k, self._dimension)
        return calibrate(self._task, *vote, folds, holdout.held_out, run)

    def sources(
        self, run: Run, progress: Progress
    ) -> Iterator[tuple[Indices, Weighting, SourceOf, RowFacts]]:
        """Covers the rows in parts: their places, with a weighting, sources and voters."""
        threads, facts, masses = run.threads, self._facts, self._facts.row_masses()
        is_grouped = facts.groups is not None or facts.times is not None or self._has_clumps
        if not is_grouped and self._kinds is None:
            for weighting, rows in self._weightings_without(np.arange(len(facts))):
                source_of = self._neighbors.without_mass(rows, masses[rows], threads, progress)
                yield rows, weighting, source_of, facts
            return

        holdout = self._holdout(run, self._has_clumps)
        for split, neighbors in self._neighbors_by_split(holdout, run):
            rows = np.flatnonzero(split.judged)
            if holdout.is_apart:
                queries = neighbors.index.rows()[rows]
                neighbors = holdout.among(neighbors, np.flatnonzero(split.taught))
                source_of = neighbors.near(queries, threads, progress)
            elif is_grouped:
                source_of = neighbors.without_group(rows, holdout.keys, threads, progress)
            else:
                source_of = neighbors.without_mass(rows, masses[rows], threads, progress)
            yield rows, self._weighting, source_of, neighbors.facts

    def _holdout(self, run: Run, seeks_clumps: bool) -> Holdout:
        index, space = self._neighbors.index, self._space
        holdout = Holdout.of(index.rows(), self._task, self._facts, run.threads)
        if not seeks_clumps:
            return holdout
        # Where the plain metric was kept, the clumps were sought before that was known.
        kinds = space.kinds if space.fills is None else ("number",) * space.width
        return with_clumps(holdout, index, kinds)

    def _neighbors_by_split(self, holdout: Holdout, run: Run) -> Iterator[tuple[Split, Neighbors]]:
        everything, index = np.ones(len(self._facts), bool), self._neighbors.index
        is_split = holdout.is_apart or self._kinds is not None
        splits = holdout.splits() if is_split else [Split(everything, everything)]
        if self._kinds is None:
            yield from ((split, self._neighbors) for split in splits)
            return
        if not self._geometries:
            trained = cross_fitted(holdout, self._neighbors, self._kinds, splits, run)
            self._geometries = [neighbors.index.geometry for _, neighbors in trained]
        for split, geometry in zip(splits, self._geometries, strict=True):
            own = SearchIndex(index.rows(), geometry, index.options, run.threads)
            yield split, replace(self._neighbors, index=own)

    def _weightings_without(self, rows: Indices) -> list[tuple[Weighting, Indices]]:
        """The weights that a refit without each row would use: bagged ones depend on n."""
        scheme, k, facts = self._weighting.weights, self._weighting.k, self._facts
        remaining = facts.total_mass - facts.row_masses()[rows]
        least, most = float(remaining.min()), float(remaining.max())
        # With sample weights, the other rows share the vote however light they are.
        if facts.masses is None or len(facts) == 1:
            require_enough_mass(k, least, facts, LEFT_OUT)
        ends = [
            Weighting.for_data(scheme, k, max(k, whole_rows(mass)), self._dimension)
            for mass in (least, most)
        ]
        first, last = (each.rank_weights for each in ends)
        if first is None or last is None or _differ_little(first, last):
            return [(ends[0], rows)]
        is_low = remaining <= min((least + most) / 2, np.nextafter(most, least))
        return [*self._weightings_without(rows[is_low]), *self._weightings_without(rows[~is_low])]


def _differ_little(first: Floats, last: Floats) -> bool:
    length = max(len(first), len(last))
    padded = [np.pad(weights, (0, length - len(weights))) for weights in (first, last)]
    return bool(np.abs(padded[0] - padded[1]).max() <= _SAME_WEIGHTS)
