"""Checks and conversions of what users pass in. The core checks that features are finite."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from nearvote import _core
from nearvote._base.types import Floats, Labels, Rows

_FLOAT_TYPES = (np.dtype(np.float64), np.dtype(np.float32))
# Ctrl-C cannot stop NumPy in the middle of a sort, so long ones are taken in steps.
_LABELS_PER_STEP = 2**17


def is_plain_table(X: Any) -> bool:
    """Whether X can skip scikit-learn's checks, which cost more than a small prediction."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOAT_TYPES and X.size > 0


def as_training_rows(X: Any) -> Rows:
    """Refuses a table past the limits before any of it is read or copied."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    rows, columns, *_ = (*shape, 0, 0)
    if rows > _core.MAX_ROWS or columns > _core.MAX_COLUMNS:
        raise ValueError(
            f"X has shape {X.shape}, but at most {_core.MAX_ROWS:,} training rows and "
            f"{_core.MAX_COLUMNS:,} columns are supported."
        )
    return as_rows(X, min_rows=1)


def as_rows(X: Any, *, min_rows: int = 0) -> Rows:
    """X as float32 where that type holds its values exactly, and otherwise as float64."""
    if not is_plain_table(X):
        _refuse_masked("X", X)
        for name, dtype in getattr(getattr(X, "dtypes", None), "items", tuple)():
            if dtype.kind in "mM":
                raise ValueError(
                    f"Column {name!r} of X holds {dtype}; convert it to numbers first."
                )
        X = check_array(X, ensure_all_finite=False, ensure_min_samples=min_rows, input_name="X")
        if X.dtype.kind in "mM":
            raise ValueError(f"Input X holds {X.dtype} values; convert them to numbers first.")
        X = X.astype(np.float32 if np.can_cast(X.dtype, np.float32) else float, "C", copy=False)
    return np.ascontiguousarray(X)


def _refuse_masked(name: str, values: Any) -> None:
    if np.ma.is_masked(values):
        place = zip(["row", "column"], np.argwhere(np.atleast_1d(values.mask))[0], strict=False)
        where = ", ".join(f"{axis} {index}" for axis, index in place)
        raise ValueError(f"Input {name} contains a masked value at {where}.")


def require_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}.")
    return int(value)


def require_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def as_masses(sample_weight: Any, row_count: int) -> Floats | None:
    """A copy of the sample weights, or None where they are all 1."""
    if sample_weight is None:
        return None
    _refuse_masked("sample_weight", sample_weight)
    masses = np.array(sample_weight, dtype=float)
    if masses.ndim == 0:
        masses = np.full(row_count, masses)
    if masses.shape != (row_count,):
        raise ValueError(f"sample_weight has shape {masses.shape}, but X has {row_count} rows.")
    if len(bad := np.flatnonzero(~np.isfinite(masses) | (masses < 0))):
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {bad[0]} has {masses[bad[0]]}."
        )
    if not masses.any():
        raise ValueError("sample_weight is zero for every row; at least one must be positive.")
    return None if (masses == 1).all() else masses


def encode_labels(y: Any) -> tuple[NDArray[Any], Labels]:
    """The sorted classes, and each row's place among them."""
    if issparse(y) or np.asarray(y).shape[1:] not in ((), (1,)):
        raise ValueError(
            "y should be a 1d array with one label per row. Multi-label and multi-output "
            "classification are not supported: fit one classifier per column."
        )
    _refuse_masked("y", y)
    given, y = y, np.asarray(y)
    if y.dtype.kind == "U" and isinstance(given, list | tuple):  # NumPy turns a NaN into "nan"
        y = np.asarray(given, object) if any(label != label for label in given) else y
    y = column_or_1d(y, warn=True) if y.ndim != 1 else y
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported as class labels.")
    pieces = np.array_split(y, 1 + len(y) // _LABELS_PER_STEP)
    try:
        classes = np.unique(np.concatenate([np.unique(piece) for piece in pieces]))
    except TypeError as error:
        raise ValueError(
            "The labels in y cannot be sorted: some are missing, or they are of mixed types."
        ) from error
    is_real = classes.dtype.kind == "O" and all(isinstance(label, float) for label in classes)
    values = classes.astype(float) if is_real else classes
    if (values != values).any() or (values.dtype.kind == "f" and np.isinf(values).any()):
        raise ValueError("Input y contains NaN or infinity, which is not a class label.")
    if values.dtype.kind == "f" and (values % 1).any():
        check_classification_targets(values)
    places = [np.searchsorted(classes, piece).astype(np.int32) for piece in pieces]
    return classes, np.concatenate(places)


def as_targets(y: Any) -> Floats:
    """A copy of regression targets, in the shape given."""
    _refuse_masked("y", y)
    return check_array(y, ensure_2d=False, dtype=np.float64, order="C", copy=True, input_name="y")


def count_varying_columns(rows: Rows, masses: Floats | None, weights: Floats | None) -> int:
    """The columns that bear on distances between rows of positive mass; at least 1."""
    present = np.arange(len(rows)) if masses is None else np.flatnonzero(masses)
    first = rows[present[0]]
    undecided = np.arange(rows.shape[1]) if weights is None else np.flatnonzero(weights)
    candidates = len(undecided)
    # Most columns show a second value early, and the rest are read in pieces of bounded size.
    start, step = 0, 64
    while len(undecided) and start < len(present):
        piece = rows[np.ix_(present[start : start + step], undecided)]
        undecided = undecided[(piece == first[undecided]).all(axis=0)]
        start, step = start + step, min(4 * step, 2**20 // max(len(undecided), 1))
    return max(1, candidates - len(undecided))
