"""Metrics, as a Minkowski distance between rows that may first be embedded in another space."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nearvote import _core
from nearvote._base.types import Floats, Rows
from nearvote._base.validation import require_choice
from nearvote._space.learned import LearnedSpace

_EXPONENTS = {
    **dict.fromkeys(["euclidean", "l2"], 2.0),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], 1.0),
    **dict.fromkeys(["chebyshev", "infinity"], np.inf),
}


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric is a distance as the user names it, which is all that a model file needs of it."""

    name: str = "minkowski"
    p: float = 2
    parameters: Mapping[str, Any] | None = None


class Geometry:
    """A geometry is a Minkowski distance between rows, which a subclass may first embed."""

    form = _core.DistanceForm.plain
    embeds = False
    is_learned = False
    #: Whether a row's cells are features, and not its distances to the other rows.
    has_columns = True
    metric = Metric()

    def __init__(self, p: float = 2.0, weights: Floats | None = None) -> None:
        self.p = p
        self.weights = weights

    def embed(self, rows: Rows, threads: int) -> Rows:
        """A row's image never depends on the other rows of the batch."""
        return rows

    @property
    def name(self) -> str:
        """The metric's name, or the usual one for its exponent."""
        names = {1.0: "manhattan", 2.0: "euclidean", np.inf: "chebyshev"}
        return (
            names.get(self.p, "minkowski") if self.metric.name == "minkowski" else self.metric.name
        )

    def dimension(self, rows: Rows) -> int:
        """The d of the weight schemes: the columns that bear on distances; at least 1."""
        undecided = np.flatnonzero(np.ones(rows.shape[1]) if self.weights is None else self.weights)
        candidates = len(undecided)
        # Most columns show a second value early, and the rest are read in pieces of bounded size.
        start, step = 0, 64
        while len(undecided) and start < len(rows):
            piece = rows[start : start + step, undecided]
            undecided = undecided[(piece == rows[0, undecided]).all(axis=0)]
            start, step = start + step, min(4 * step, 2**20 // max(len(undecided), 1))
        return max(1, candidates - len(undecided))


class LearnedGeometry(Geometry):
    """A learned geometry is the Euclidean distance in a space that was fitted to the outcomes."""

    embeds = is_learned = True
    metric = Metric("learned")

    def __init__(self, space: LearnedSpace) -> None:
        super().__init__()
        self.space = space

    def embed(self, rows: Rows, threads: int) -> Rows:
        return self.space.embed(rows, threads)

    def dimension(self, rows: Rows) -> int:
        return self.space.dimensions


class _Embedding(Geometry):
    embeds = True

    def embed(self, rows: Rows, threads: int) -> Rows:
        _core.require_finite(rows, threads)
        return self._map(rows.astype(float, copy=False), threads)

    def _map(self, rows: Floats, threads: int) -> Floats:
        raise NotImplementedError


class _Cosine(_Embedding):
    form = _core.DistanceForm.cosine

    def _map(self, rows: Floats, threads: int) -> Floats:
        largest = np.abs(rows).max(axis=1, keepdims=True)
        if not largest.all():
            raise ValueError(
                f"Row {largest.argmin()} of X is all zeros, so it has no cosine distance."
            )
        # Dividing by the largest first keeps the squares in range, and gives multiples of one row
        # the very same image.
        scaled = rows / largest
        scaled /= np.sqrt(np.square(scaled).sum(axis=1, keepdims=True))
        return scaled


class _Haversine(_Embedding):
    form = _core.DistanceForm.arc

    def _map(self, rows: Floats, threads: int) -> Floats:
        if rows.shape[1] != 2:
            raise ValueError("The haversine metric needs 2 columns: latitude and longitude.")
        latitude, longitude = np.ascontiguousarray(rows.T)
        if len(bad := np.flatnonzero(np.abs(latitude) > np.pi / 2 + 1e-6)):
            raise ValueError(
                f"Row {bad[0]} of X has latitude {latitude[bad[0]]:g}. The haversine metric takes "
                "(latitude, longitude) in radians; convert degrees with numpy.radians."
            )
        ring = np.cos(latitude)
        return np.c_[ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]


class _Mahalanobis(_Embedding):
    def __init__(self, parameters: Mapping[str, Any], training_rows: Rows) -> None:
        super().__init__()
        if len(parameters) != 1:
            raise ValueError(
                "The mahalanobis metric needs metric_params={'V': covariance} or {'VI': inverse}."
            )
        ((name, given),) = parameters.items()
        self._whitening = _whitening(name, np.asarray(given, float), training_rows.shape[1])
        # Whitening rounds in proportion to a row's size, so any offset is taken away first.
        self._center = np.quantile(training_rows, 0.5, axis=0, method="lower").astype(float)

    def _map(self, rows: Floats, threads: int) -> Floats:
        return _core.map_rows(rows - self._center, self._whitening, threads)


def _whitening(name: str, matrix: Floats, columns: int) -> Floats:
    """A with A A' = VI, from V or VI. A singular VI is allowed: it ignores some directions."""
    if matrix.shape != (columns, columns) or not np.isfinite(matrix).all():
        raise ValueError(f"metric_params[{name!r}] must be a finite {columns} x {columns} matrix.")
    # With a unit diagonal, columns on very different scales do not spoil the eigenvalues.
    scales = np.sqrt(np.abs(np.diag(matrix)))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / np.outer(scales, scales))
    noise = 16 * columns * np.finfo(float).eps
    if name == "VI" and values[0] >= -noise:
        return scales[:, None] * vectors * np.sqrt(values.clip(0))
    if name == "V" and values[0] > noise:
        return vectors / np.sqrt(values) / scales[:, None]
    raise ValueError(f"metric_params[{name!r}] must be positive definite.")


def make_geometry(metric: Metric, rows: Rows) -> Geometry:
    geometry = _geometry_of(metric.name, metric.p, metric.parameters, rows)
    # The copy is safe from later changes to the user's dict, and holds nothing but arrays.
    given = {} if metric.parameters is None else metric.parameters
    arrays = {name: np.array(value, float) for name, value in given.items() if value is not None}
    p = float(arrays.pop("p")) if "p" in arrays else metric.p
    geometry.metric = Metric(metric.name, p, arrays or None)
    return geometry


def _geometry_of(metric: Any, p: Any, parameters: Mapping[str, Any] | None, rows: Rows) -> Geometry:
    embeddings = {"cosine": _Cosine, "haversine": _Haversine}
    require_choice("metric", metric, ["minkowski", *_EXPONENTS, *embeddings, "mahalanobis"])
    if not isinstance(parameters, Mapping | None):
        raise ValueError(f"metric_params must be a dict or None, not {parameters!r}.")
    parameters = {name: value for name, value in (parameters or {}).items() if value is not None}
    known = {"minkowski": "w p", "mahalanobis": "V VI", "cosine": "", "haversine": ""}
    if unknown := set(parameters) - set(known.get(metric, "w").split()):
        raise ValueError(f"The {metric} metric takes no metric_params {sorted(unknown)}.")
    if metric in embeddings:
        return embeddings[metric]()
    if metric == "mahalanobis":
        return _Mahalanobis(parameters, rows)

    p = _EXPONENTS.get(metric, parameters.get("p", p))
    if not isinstance(p, Real) or not float(p) >= 1:
        raise ValueError(f"p must be a number of at least 1, not {p!r}.")
    if "w" not in parameters:
        return Geometry(float(p))
    weights = np.array(parameters["w"], float)
    if weights.shape != rows.shape[1:]:
        raise ValueError(f"metric_params['w'] must hold {rows.shape[1]} weights, one per column.")
    return Geometry(float(p), weights)
