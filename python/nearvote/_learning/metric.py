"""The learned metric as a whole: columns derived from a table's cells, and networks over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from nearvote._base.progress import Progress
from nearvote._base.types import Floats, Indices, Rows
from nearvote._learning.learned import Curve, LearnedSpace, Singles
from nearvote._learning.learner import Split, TrainingSet, learn_spaces

_DAY = 86400.0
#: The cycles of a date, as (period, unit) in seconds: time of day, weekday and day of the year.
_CYCLES = ((_DAY, 1.0), (7 * _DAY, _DAY), (365.2425 * _DAY, _DAY))


@dataclass(frozen=True, eq=False)
class LearnedMetric:
    """A learned metric maps cells to coordinates, between which distance is Euclidean."""

    #: For each column "number", "date", "category", "text" or "ignored".
    kinds: tuple[str, ...]
    space: LearnedSpace

    def __post_init__(self) -> None:
        if len(self.space.importances) != len(_sources(self.kinds)):
            raise ValueError("The learned metric does not match the table's columns.")

    @property
    def dimensions(self) -> int:
        return self.space.dimensions

    @property
    def importances(self) -> Floats:
        return np.bincount(_sources(self.kinds), self.space.importances).astype(float)

    def embed(self, cells: Rows, threads: int, axes: int | None = None) -> Singles:
        """The rows' coordinates, or their first ``axes``. A row's depend on its cells alone."""
        return self.space.embed(_with_derived(cells, self.kinds), threads, axes)

    def curve(self, column: int) -> Curve:
        return self.space.curve(column)

    def entries(self) -> dict[str, Any]:
        """What a model file keeps of it, beside the kinds."""
        return {each.name: getattr(self.space, each.name) for each in fields(self.space)}

    @classmethod
    def of_entries(cls, kinds: tuple[str, ...], entries: Mapping[str, Any]) -> "LearnedMetric":
        return cls(kinds, LearnedSpace(**entries))


def learn_metrics(
    data: TrainingSet, splits: Sequence[Split], threads: int, progress: Progress = None
) -> tuple[LearnedMetric, list[LearnedMetric]]:
    """The final metric, and for each split one that its validation rows have not taught.

    With a single split, those two are one and the same.
    """
    kinds = tuple(data.kinds)
    cells = _with_derived(data.cells, kinds)
    inputs = (*kinds, *["number"] * (cells.shape[1] - len(kinds)))
    final, by_split = learn_spaces(
        replace(data, cells=cells, kinds=inputs), splits, threads, progress
    )
    metrics = {space: LearnedMetric(kinds, space) for space in (final, *by_split)}
    return metrics[final], [metrics[space] for space in by_split]


def _dates(kinds: Sequence[str]) -> Indices:
    return np.flatnonzero([kind == "date" for kind in kinds])


def _sources(kinds: Sequence[str]) -> Indices:
    """For each column that the networks read, the table's column from which it comes."""
    return np.r_[np.arange(len(kinds)), _dates(kinds).repeat(len(_CYCLES))]


def _with_derived(cells: Rows, kinds: Sequence[str]) -> Rows:
    """The table with the cycles of its dates as further columns. Each step rounds exactly."""
    if "date" not in kinds:
        return cells
    dates, (periods, units) = _dates(kinds), np.array(_CYCLES).T
    phases = np.floor(np.mod(cells[:, dates, None], periods) / units)
    return np.hstack([cells, phases.reshape(len(cells), len(dates) * len(_CYCLES))])
