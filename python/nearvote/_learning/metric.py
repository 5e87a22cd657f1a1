"""The learned metric as a whole: columns derived from a table's cells, and networks over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from nearvote._base.progress import Progress
from nearvote._base.types import Floats, Rows
from nearvote._learning.dates import DateColumns
from nearvote._learning.learned import Curve, LearnedSpace, Singles
from nearvote._learning.learner import Split, TrainingSet, learn_spaces


@dataclass(frozen=True, eq=False)
class LearnedMetric:
    """A learned metric maps cells to coordinates, between which distance is Euclidean."""

    #: For each column "number", "date", "category", "text" or "ignored".
    kinds: tuple[str, ...]
    dates: DateColumns
    space: LearnedSpace

    def __post_init__(self) -> None:
        if len(self.space.importances) != len(self.kinds) + len(self.dates.sources):
            raise ValueError("The learned metric does not match the table's columns.")

    @property
    def dimensions(self) -> int:
        return self.space.dimensions

    @property
    def importances(self) -> Floats:
        """A derived column's importance is shared by the columns from which it comes."""
        own, derived = np.split(self.space.importances.astype(float), [len(self.kinds)])
        for columns, importance in zip(self.dates.sources, derived, strict=True):
            np.add.at(own, columns, importance / len(columns))
        return own

    def embed(self, cells: Rows, threads: int, axes: int | None = None) -> Singles:
        """The rows' coordinates, or their first ``axes``. A row's depend on its cells alone."""
        return self.space.embed(_with_derived(cells, self.dates), threads, axes)

    def curve(self, column: int) -> Curve:
        return self.space.curve(column)

    def entries(self) -> dict[str, Any]:
        """What a model file keeps of it, beside the kinds."""
        networks = {each.name: getattr(self.space, each.name) for each in fields(self.space)}
        return networks | ({"date_pairs": self.dates.pairs} if len(self.dates.pairs) else {})

    @classmethod
    def of_entries(cls, kinds: tuple[str, ...], entries: Mapping[str, Any]) -> "LearnedMetric":
        """Entries of format 2 are those of the networks alone."""
        networks = dict(entries)
        dates = DateColumns(kinds, networks.pop("date_pairs", np.empty((0, 2), np.int64)))
        return cls(kinds, dates, LearnedSpace(**networks))


def learn_metrics(
    data: TrainingSet, splits: Sequence[Split], threads: int, progress: Progress = None
) -> tuple[LearnedMetric, list[LearnedMetric]]:
    """The final metric, and for each split one that its validation rows have not taught.

    With a single split, those two are one and the same.
    """
    kinds = tuple(data.kinds)
    dates = DateColumns.of_table(data.cells, kinds, data.rows)
    cells = _with_derived(data.cells, dates)
    inputs = (*kinds, *["number"] * (cells.shape[1] - len(kinds)))
    final, by_split = learn_spaces(
        replace(data, cells=cells, kinds=inputs), splits, threads, progress
    )
    metrics = {space: LearnedMetric(kinds, dates, space) for space in (final, *by_split)}
    return metrics[final], [metrics[space] for space in by_split]


def _with_derived(cells: Rows, dates: DateColumns) -> Rows:
    return np.hstack([cells, dates.derive(cells)]) if "date" in dates.kinds else cells
