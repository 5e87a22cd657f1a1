"""What every part of a sharded model knows: the model without its rows."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearvote import _core
from nearvote._base.run import Run
from nearvote._base.types import Floats, Rows
from nearvote._model.conformal import without_rows
from nearvote._model.drift import kept_summary
from nearvote._model.model import Model
from nearvote._model.training import ADDED, TrainingRows
from nearvote._search.index import SearchIndex
from nearvote._search.neighbors import Neighbors, RowFacts
from nearvote._space.geometry import Geometry
from nearvote._space.table import read_table
from nearvote._storage.document import document_of, model_of
from nearvote._storage.entries import Document

#: Far more than the rounding of a chord between two rows that were scaled to length 1.
_CHORD_ROUNDING = 1e-7


@dataclass(frozen=True, eq=False)
class Outline:
    """An outline is a model in which bins, or one row of the total mass, stand in for the shards.

    So its space, task and weighting are checked, saved and described as any model's are.
    """

    model: Model

    @classmethod
    def of(cls, model: Model, total_mass: float, **changes: Any) -> "Outline":
        """From the model of a sample, with the fields that differ for the whole."""
        if model.space.geometry.is_learned:  # its importances need the sample's rows
            changes["summary"] = kept_summary(model, Run(1))
        if model.bins is not None:
            return cls(replace(without_rows(model), **changes))
        index, task = model.neighbors.index, changes.get("task", model.task)
        folds = np.array([ADDED], np.int8) if index.geometry.is_learned else None
        outcomes = np.zeros_like(model.facts.outcomes[:1])
        facts = RowFacts(outcomes, np.array([total_mass]), folds=folds)
        one = SearchIndex(index.rows()[:1].copy(), index.geometry, index.options, 1)
        training = TrainingRows(Neighbors(one, task, facts))
        return cls(replace(model, training=training, recorded=None, **changes))

    @property
    def mass(self) -> float:
        """That of all the rows."""
        return self.model.voters.facts.total_mass

    @property
    def geometry(self) -> Geometry:
        """That of the shards' rows, which under a learned metric are coordinates."""
        return Geometry() if self.model.space.geometry.is_learned else self.model.space.geometry

    def rows_of(self, X: Any) -> Rows:
        """X as the shards hold it. A row is embedded once, and not by each shard that it asks."""
        model, table = self.model, read_table(X)
        rows = model.rows_of(table)
        if model.space.geometry.is_learned:
            return model.learned.embed(rows, 1)
        if model.space.columns is None:  # columns have checked their own cells
            model.space.name_bad_cell(table)
        return rows

    @property
    def form(self) -> _core.DistanceForm:
        """The form in which the shards' distances are reported, once they are merged.

        A form may round two distances to one value, which a merge would take for a tie. The cosine
        form never does, and it is part of the metric, so the shards apply it themselves.
        """
        return _core.DistanceForm.plain if self._is_cosine else self.model.space.geometry.form

    def index_of(self, rows: Rows) -> SearchIndex:
        geometry = copy.copy(self.geometry)
        geometry.form = geometry.form if self._is_cosine else _core.DistanceForm.plain
        return SearchIndex(rows, geometry, self.model.settings.search_options(), 1)

    def points_of(self, rows: Rows) -> Rows:
        """Where rows lie among the cuts and the boxes, whose distance is a plain Minkowski one."""
        points = self.index_of(rows).coordinates(rows, 1)
        if not self._is_cosine:
            return points.astype(np.result_type(points, np.float32), copy=False)
        with _core.DefaultArithmetic():
            points = points.astype(float)
            points /= np.maximum(np.abs(points).max(axis=1, keepdims=True), 5e-324)
            return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1)

    def between_points(self, distances: Floats) -> Floats:
        """How far apart the points of two rows can be, if a shard reports these distances."""
        return np.sqrt(2 * distances) + _CHORD_ROUNDING if self._is_cosine else distances

    @property
    def _is_cosine(self) -> bool:
        return self.model.space.geometry.form == _core.DistanceForm.cosine

    def __reduce__(self) -> tuple[Any, ...]:
        return _outline_of, (document_of(self.model),)


def _outline_of(document: Document) -> Outline:
    return Outline(model_of(document))
