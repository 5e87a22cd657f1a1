"""What every part of a sharded model knows: the model without its rows."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearvote import _core
from nearvote._base.types import Floats, Rows
from nearvote._model.model import Model
from nearvote._search.index import SearchIndex
from nearvote._search.neighbors import Neighbors, RowFacts
from nearvote._storage.document import document_of, model_of
from nearvote._storage.entries import Document

#: Far more than the rounding of a chord between two rows that were scaled to length 1.
_CHORD_ROUNDING = 1e-7


@dataclass(frozen=True, eq=False)
class Outline:
    """An outline is a model in which one row, of the total mass, stands in for all the shards.

    So its space, task and weighting are checked, saved and described as any model's are.
    """

    model: Model

    @classmethod
    def of(cls, model: Model, total_mass: float, **changes: Any) -> "Outline":
        """From the model of a sample, with the fields that differ for the whole."""
        index, task = model.neighbors.index, changes.get("task", model.task)
        row = index.rows()[:1].copy()
        if index.geometry.name == "mahalanobis":  # it is centred on the median of a model's rows
            row = np.quantile(index.rows(), [0.5], axis=0, method="lower")
        facts = RowFacts(np.zeros_like(model.facts.outcomes[:1]), np.array([total_mass]))
        options = changes.get("settings", model.settings).search_options()
        neighbors = Neighbors(SearchIndex(row, index.geometry, options, 1), task, facts)
        return cls(replace(model, neighbors=neighbors, recorded=None, **changes))

    @property
    def form(self) -> _core.DistanceForm:
        """The form in which the shards' distances are reported, once they are merged.

        A form may round two distances to one value, which a merge would take for a tie. The cosine
        form never does, and it is part of the metric, so the shards apply it themselves.
        """
        return _core.DistanceForm.plain if self._is_cosine else self.model.space.geometry.form

    def index_of(self, rows: Rows) -> SearchIndex:
        geometry = copy.copy(self.model.space.geometry)
        geometry.form = geometry.form if self._is_cosine else _core.DistanceForm.plain
        return SearchIndex(rows, geometry, self.model.neighbors.index.options, 1)

    def points_of(self, rows: Rows) -> Rows:
        """Where rows lie among the cuts and the boxes, whose distance is a plain Minkowski one."""
        points = self.model.neighbors.index.coordinates(rows, 1)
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
