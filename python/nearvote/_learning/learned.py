"""The learned metric, as a map from a table's cells to coordinates."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Indices, Rows

Singles = NDArray[np.float32]


class Curve(NamedTuple):
    """A curve is where the metric places each value of one column, along one line."""

    values: Floats  #: numbers in ascending order, or the codes of categories
    heights: Floats


@dataclass(frozen=True, eq=False)
class LearnedSpace:
    """A learned space is some small networks side by side, and a projection of their outputs.

    cpp/include/nearvote/embedding.hpp gives the layout of the weights. Fields that disagree, as
    those of a damaged file may, raise ValueError.
    """

    feature_columns: Indices
    is_category: NDArray[np.bool_]  #: per feature, as are the two counts
    curve_counts: Indices
    knot_counts: Indices
    knots: Floats  #: those of one feature after another
    layer_widths: Indices  #: of the hidden layers, and then of the output
    weights: Singles  #: a row per network
    projection: Singles  #: the outputs of all networks x the dimensions
    #: Whether it is one network that runs in integers. Format 2 had no such space.
    is_quantized: NDArray[np.bool_] = dataclasses.field(default_factory=lambda: np.array([False]))

    def __post_init__(self) -> None:
        kinds = {"knots": "f", "weights": "f", "projection": "f"}
        for field in dataclasses.fields(self):
            array = getattr(self, field.name)
            kind = "b" if field.name.startswith("is_") else kinds.get(field.name, "i")
            axes = 2 if field.name in ("weights", "projection") else 1
            if not (isinstance(array, np.ndarray) and array.dtype.kind == kind):
                raise ValueError(f"The learned metric's {field.name} have the wrong type.")
            if array.ndim != axes or not np.isfinite(array).all():
                raise ValueError(f"The learned metric's {field.name} are malformed.")
        if len(self.is_quantized) != 1:
            raise ValueError("The learned metric's is_quantized is malformed.")
        if (self.feature_columns < 0).any():
            raise ValueError("The learned metric names a column that the table lacks.")
        self._embedding  # noqa: B018 (the core checks the rest)

    def __reduce__(self) -> tuple[Any, ...]:
        return LearnedSpace, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @property
    def dimensions(self) -> int:
        return int(self.projection.shape[1])

    def embed(
        self, cells: Rows, threads: int, axes: int | None = None, derived: Rows | None = None
    ) -> Singles:
        """The coordinates, or the first `axes`, with the same bits on every CPU and in any batch.

        The columns of `derived` count on from those of `cells`. Neither is copied, in any strides.
        """
        return self._embedding.embed(cells, derived, axes or self.dimensions, threads)

    def curve(self, column: int) -> Curve:
        """The direction in which a column's curves vary most, over all networks.

        For a date it is the trend. A column that is not read has an empty curve.
        """
        slot_counts = self.knot_counts + _core.FIRST_KNOT_SLOT
        slot_ends, knot_ends = np.cumsum(slot_counts), np.cumsum(self.knot_counts)
        slots = self.weights[:, : slot_ends[-1] * _core.CURVES_PER_SLOT].reshape(
            len(self.weights), -1, _core.CURVES_PER_SLOT
        )
        features = np.flatnonzero(self.feature_columns == column)
        if not len(features):
            return Curve(np.empty(0), np.empty(0))
        count, knot_end = self.knot_counts[features[0]], knot_ends[features[0]]
        curves = np.hstack([own[end - count : end] for own in slots for end in slot_ends[features]])
        left, sizes, _ = np.linalg.svd(curves - curves.mean(axis=0), full_matrices=False)
        heights = left[:, 0].astype(np.float64) * sizes[0] / np.sqrt(len(slots))
        rises = heights[-1] >= heights[0]
        return Curve(self.knots[knot_end - count : knot_end], heights if rises else -heights)

    @cached_property
    def _embedding(self) -> _core.Embedding | _core.QuantizedEmbedding:
        architecture = _core.Architecture(
            self.feature_columns,
            self.is_category,
            self.curve_counts,
            self.knot_counts,
            self.knots,
            self.layer_widths,
        )
        kind = _core.QuantizedEmbedding if self.is_quantized[0] else _core.Embedding
        return kind(architecture, self.weights, self.projection)
