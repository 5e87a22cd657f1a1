"""Metrics by name, as geometries. Most are a Minkowski distance, perhaps after an embedding."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from nearvote import _core
from nearvote._base.types import Floats, Indices, Rows
from nearvote._base.validation import is_sparse, require_choice
from nearvote._learning.metric import LearnedMetric
from nearvote._space import sparse
from nearvote._space.distances import COMPUTED_METRICS, Pairwise, custom_distances, named_distances

_EXPONENTS = {
    **dict.fromkeys(["euclidean", "l2"], 2.0),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], 1.0),
    **dict.fromkeys(["chebyshev", "infinity"], np.inf),
}
_NOT_FOR_SPARSE = (
    "Metric {!r} not valid for sparse input. Use 'cosine', or 'euclidean' or 'manhattan' without "
    "weights, or pass X.toarray()."
)
_SPARSE_METRICS = {1.0: _core.SparseMetric.manhattan, 2.0: _core.SparseMetric.euclidean}


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric is a distance as the user names it, which is all that a model file needs of it."""

    #: A name, or the user's own function or DistanceMetric object.
    name: Any = "minkowski"
    p: float = 2
    parameters: Mapping[str, Any] | None = None


class Geometry:
    """A geometry is a Minkowski distance between rows, which a subclass may first embed."""

    form = _core.DistanceForm.plain
    embeds = False
    is_learned = False
    #: Whether ``p``, ``weights`` and ``form`` describe it, as the dense index needs them to.
    is_minkowski = True
    takes_missing_cells = False
    #: Whether a row's cells are features, and not its distances to the other rows.
    has_columns = True
    metric = Metric()
    #: Mahalanobis distance's map and origin. A model file keeps them: another CPU, or other rows
    #: after an update, would give other rounding, and so break ties in another way.
    whitening: Floats | None = None
    center: Floats | None = None

    def __init__(self, p: float = 2.0, weights: Floats | None = None) -> None:
        self.p = p
        self.weights = weights

    def embed(self, rows: Rows, threads: int) -> Rows:
        """A row's image never depends on the other rows of the batch."""
        return rows

    def among(self, places: Indices) -> "Geometry":
        """The geometry of an index of some of the rows."""
        return self

    @property
    def sparse_metric(self) -> _core.SparseMetric | None:
        """What an inverted index calls this distance, if it can measure it."""
        if self.metric.name == "cosine":
            return _core.SparseMetric.cosine
        is_plain = type(self) is Geometry and self.weights is None
        return _SPARSE_METRICS.get(self.p) if is_plain else None

    @property
    def takes_sparse_rows(self) -> bool:
        return self.sparse_metric is not None

    @property
    def name(self) -> str:
        """The metric's name, or the usual one for its exponent."""
        if not isinstance(self.metric.name, str):
            return "custom"
        names = {1.0: "manhattan", 2.0: "euclidean", np.inf: "chebyshev"}
        return (
            names.get(self.p, "minkowski") if self.metric.name == "minkowski" else self.metric.name
        )

    def dimension(self, rows: Rows) -> int:
        """The d of the weight schemes: the columns that bear on distances; at least 1."""
        return max(1, len(self.varying_columns(rows)))

    def varying_columns(self, rows: Rows) -> Indices:
        if is_sparse(rows):
            return sparse.varying_columns(rows)
        candidates = np.flatnonzero(
            np.ones(rows.shape[1]) if self.weights is None else self.weights
        )
        undecided = candidates
        # Most columns show a second value early, and the rest are read in pieces of bounded size.
        start, step = 0, 64
        while len(undecided) and start < len(rows):
            piece = rows[start : start + step, undecided]
            undecided = undecided[(piece == rows[0, undecided]).all(axis=0)]
            start, step = start + step, min(4 * step, 2**20 // max(len(undecided), 1))
        return np.setdiff1d(candidates, undecided, assume_unique=True)


class LearnedGeometry(Geometry):
    """A learned geometry is the Euclidean distance in a space that was fitted to the outcomes."""

    embeds = is_learned = takes_missing_cells = True
    metric = Metric("learned")

    def __init__(self, learned: LearnedMetric, axes: int | None = None) -> None:
        """It measures along all the metric's axes, or along that many leading ones."""
        super().__init__()
        self.learned, self.axes = learned, min(axes or learned.dimensions, learned.dimensions)

    def embed(self, rows: Rows, threads: int) -> Rows:
        return self.learned.embed(rows, threads, self.axes)

    def dimension(self, rows: Rows) -> int:
        return self.axes


class _Embedding(Geometry):
    embeds = True

    def embed(self, rows: Rows, threads: int) -> Rows:
        _core.require_finite(rows, threads)
        return self._map(rows.astype(float, copy=False), threads)

    def _map(self, rows: Floats, threads: int) -> Floats:
        raise NotImplementedError


class _Cosine(Geometry):
    """The core scales the rows to length 1 as it reads them."""

    form = _core.DistanceForm.cosine


class _SquaredEuclidean(Geometry):
    form = _core.DistanceForm.squared


class _Correlation(_Embedding):
    """Correlation is the cosine distance between rows less their means."""

    form = _core.DistanceForm.cosine

    def _map(self, rows: Floats, threads: int) -> Floats:
        # Taking the first cell away beforehand leaves exact zeros of a constant row.
        gaps = (rows - rows[:, :1]) / 4  # a quarter stays within the range that the core takes
        return gaps - gaps.mean(axis=1, keepdims=True)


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
        if is_sparse(training_rows):
            raise ValueError(_NOT_FOR_SPARSE.format("mahalanobis"))
        if len(parameters) != 1:
            raise ValueError(
                "The mahalanobis metric needs metric_params={'V': covariance} or {'VI': inverse}."
            )
        ((name, given),) = parameters.items()
        self.whitening = _whitening(name, np.asarray(given, float), training_rows.shape[1])
        # Whitening rounds in proportion to a row's size, so any offset is taken away first.
        # The centre is a round number of each column's units, and so no row's own cell.
        middles = np.quantile(training_rows, 0.5, axis=0, method="lower").astype(float)
        units = np.ldexp(1.0, -np.frexp(np.abs(self.whitening).max(axis=1))[1])
        self.center = middles - np.fmod(middles, units)

    def _map(self, rows: Floats, threads: int) -> Floats:
        assert self.whitening is not None
        assert self.center is not None
        return _core.map_rows(rows - self.center, self.whitening, threads)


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


class Computed(Geometry):
    """A computed geometry gets its distances from a function, a block at a time."""

    is_minkowski = False

    def __init__(self, pairwise: Pairwise, p: float = np.nan) -> None:
        super().__init__(p)
        self.pairwise = pairwise

    @property
    def is_custom(self) -> bool:
        return not isinstance(self.metric.name, str)

    @property
    def takes_sparse_rows(self) -> bool:
        return self.is_custom


class _NanEuclidean(Computed):
    takes_missing_cells = True


class Bits(Computed):
    """Hamming or Jaccard distance, which the core counts wherever the rows are bits."""

    def __init__(self, name: str) -> None:
        super().__init__(named_distances(name))
        self.bit_metric = _core.BitMetric[name]

    def are_bits(self, rows: Rows) -> bool:
        """Jaccard distance takes every value but 0 as a set bit."""
        if rows.dtype == bool or self.bit_metric == _core.BitMetric.jaccard:
            return True
        return np.count_nonzero(rows) == np.count_nonzero(rows == 1)


class Precomputed(Geometry):
    """In a precomputed geometry, a row's cells are its distances to the rows that fit was given."""

    is_minkowski = has_columns = False
    takes_sparse_rows = True
    #: The column of each row of the index. None where it holds them all.
    columns: Indices | None = None

    def among(self, places: Indices) -> "Precomputed":
        part = copy(self)
        part.columns = places if self.columns is None else self.columns[places]
        return part

    def dimension(self, rows: Rows) -> int:
        return int(rows.shape[1])


def make_geometry(
    metric: Metric, rows: Rows, numbers: Indices | None = None, row_count: int | None = None
) -> Geometry:
    """``numbers`` says which of the ``row_count`` rows given to fit these are, if not all."""
    if not isinstance(metric.parameters, Mapping | None):
        raise ValueError(f"metric_params must be a dict or None, not {metric.parameters!r}.")
    name, p, given = metric.name, metric.p, dict(metric.parameters or {})
    if isinstance(name, str) and name == "pyfunc":
        name = given.pop("func", None)
    geometry: Geometry
    if callable(name) or hasattr(name, "pairwise"):
        geometry = Computed(custom_distances(name, given))
    else:
        name = "minkowski" if require_choice("metric", name, _PARAMETERS) == "p" else name
        given = {key: value for key, value in given.items() if value is not None}
        if unknown := set(given) - set(_PARAMETERS[name]):
            raise ValueError(f"The {name} metric takes no metric_params {sorted(unknown)}.")
        p = given.pop("p", p)
        # The copy is safe from later changes to the user's dict, and holds nothing but arrays.
        given = {key: np.array(value, float) for key, value in given.items()}
        geometry = _named_geometry(name, p, given, rows)
    geometry.metric = Metric(name, p, given or None)
    if is_sparse(rows) and not geometry.takes_sparse_rows:
        raise ValueError(_NOT_FOR_SPARSE.format(geometry.name))
    if geometry.has_columns:
        return geometry
    if rows.shape[1] != (count := row_count or rows.shape[0]):
        raise ValueError(
            f"Precomputed distances must be square, but X has shape {(count, rows.shape[1])}."
        )
    return geometry if numbers is None else geometry.among(numbers)


_WITHOUT_PARAMETERS: dict[str, Callable[[], Geometry]] = {
    "cosine": _Cosine,
    "correlation": _Correlation,
    "haversine": _Haversine,
    "precomputed": Precomputed,
    **{name: partial(Bits, name) for name in _core.BitMetric.__members__},
    **{name: partial(Computed, named_distances(name)) for name in COMPUTED_METRICS},
    "nan_euclidean": partial(_NanEuclidean, named_distances("nan_euclidean")),
}
#: Each metric's name, and the metric_params that it takes.
_PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["minkowski", "p"], ("w", "p")),
    **dict.fromkeys([*_EXPONENTS, "sqeuclidean"], ("w",)),
    "seuclidean": ("V",),
    "mahalanobis": ("V", "VI"),
    **dict.fromkeys(_WITHOUT_PARAMETERS, ()),
}


def require_known_metric(name: Any) -> None:
    if isinstance(name, str):
        require_choice("metric", name, ["auto", "learned", "pyfunc", *_PARAMETERS])


def _named_geometry(name: str, p: Any, parameters: dict[str, Floats], rows: Rows) -> Geometry:
    if name in _WITHOUT_PARAMETERS:
        return _WITHOUT_PARAMETERS[name]()
    if name == "mahalanobis":
        return _Mahalanobis(parameters, rows)
    for key, values in parameters.items():
        if values.shape != rows.shape[1:]:
            raise ValueError(
                f"metric_params[{key!r}] must hold {rows.shape[1]} weights, one per column."
            )
    if name == "seuclidean":
        if "V" not in parameters or not (parameters["V"] > 0).all():
            raise ValueError("The seuclidean metric needs metric_params={'V': variances above 0}.")
        return Geometry(2.0, 1 / parameters["V"])
    if name == "sqeuclidean":
        return _SquaredEuclidean(2.0, parameters.get("w"))
    p = _EXPONENTS.get(name, p)
    if not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be a number above 0, not {p!r}.")
    if float(p) < 1:
        return Computed(named_distances("minkowski", p=float(p), **parameters), float(p))
    return Geometry(float(p), parameters.get("w"))
