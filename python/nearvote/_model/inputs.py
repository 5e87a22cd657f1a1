"""Checks and conversions of what ``fit`` is given beside X."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.missing import is_null
from nearvote._base.spelling import sorted_in_steps, text_of
from nearvote._base.types import Floats, Indices, Labels
from nearvote._base.validation import is_sparse, refuse_masked
from nearvote._space.cells import Cells, Coded, Dates, Numbers, as_coded
from nearvote._space.columns import BadCellsError, DateColumn, NumberColumn
from nearvote._space.frames import as_arrow, read_column
from nearvote._space.inference import infer_columns
from nearvote._space.table import table_of
from nearvote._vote.task import Classes, LabelColumns

# Ctrl-C cannot stop NumPy in the middle of a sort, so long ones are taken in steps.
_LABELS_PER_STEP = 2**17


def as_sample_weights(
    sample_weight: Any, row_count: int, may_all_be_zero: bool = False
) -> Floats | None:
    """A copy of the sample weights, or None where they are all 1."""
    if sample_weight is None:
        return None
    refuse_masked("sample_weight", sample_weight)
    weights = np.array(sample_weight, dtype=float)
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {row_count} rows.")
    for row in np.flatnonzero(~np.isfinite(weights) | (weights < 0))[:1]:
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {row} has {weights[row]}."
        )
    if not (weights.any() or may_all_be_zero):
        raise ValueError("sample_weight is zero for every row; at least one must be positive.")
    return None if (weights == 1).all() else weights


def weight_of_one_row(weights: Floats | None) -> float:
    """Whole weights are counts of rows. Others cannot be, and their mean counts as one row."""
    if weights is None or (weights == np.floor(weights)).all():
        return 1.0
    # Dividing by the largest keeps the sum in range, and equal weights exactly equal to their mean.
    return float(weights.max() * np.mean(weights / weights.max()))


def as_outcome_array(y: Any, row_count: int) -> NDArray[Any]:
    """A row for each row of X, with one label or target or several."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    refuse_masked("y", y)
    if (source := as_arrow(y)) is not None:  # NumPy would take a dictionary's null for a label
        for nulls in (column.nulls() for column in source.fields() or [source]):
            _refuse_missing("y", np.empty(0) if nulls is None else nulls, None)
    values = y.toarray() if is_sparse(y) else np.asarray(y)
    if values.dtype.kind == "U" and isinstance(y, list | tuple):  # NumPy turns a NaN into "nan"
        given = np.array(y, object)
        values = given if (given != given).any() else values
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise ValueError(f"y should be a 1d array or a table, but it has shape {values.shape}.")
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if len(values) != row_count:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {row_count} and {len(values)}."
        )
    return values


def as_targets(y: NDArray[Any], kept: Indices | None = None) -> Floats:
    """``kept`` says which of the rows given these are."""
    if y.dtype.kind in "mM":
        raise ValueError(f"y holds {y.dtype} values. Convert them to numbers, such as days, first.")
    try:
        targets = np.array(y, float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"The targets in y must be numbers: {error}.") from None
    if len(bad := np.argwhere(~np.isfinite(targets))):
        what = "NaN" if np.isnan(targets[tuple(bad[0])]) else "infinity"
        raise ValueError(
            f"Input y contains {what} at row {bad[0][0] if kept is None else kept[bad[0][0]]}."
        )
    return targets


def as_classes(
    y: NDArray[Any], masses: Floats | None, class_weight: Any, vote_ties: str
) -> tuple[Classes | LabelColumns, Labels]:
    """The task, and the place of each row's class."""
    if y.ndim == 1 or y.shape[1] == 1:
        classes, labels = encode_labels(y.reshape(-1))
        factors = class_weights(class_weight, classes, np.bincount(labels, masses).astype(float))
        return Classes(classes, factors, vote_ties), labels
    if vote_ties != "first":
        raise ValueError("With several label columns, vote_ties must be 'first'.")
    count = y.shape[1]
    by_column = class_weight if isinstance(class_weight, list | tuple) else [class_weight] * count
    if len(by_column) != count:
        raise ValueError(f"class_weight must hold {count} entries, one per column of y.")
    found = [as_classes(y[:, j], masses, by_column[j], vote_ties) for j in range(count)]
    columns = tuple(task for task, _ in found if isinstance(task, Classes))
    return LabelColumns(columns), np.stack([labels for _, labels in found], axis=1)


def encode_labels(y: NDArray[Any]) -> tuple[NDArray[Any], Labels]:
    """The sorted classes, and each row's place among them."""
    if y.dtype.kind == "T":  # NumPy's searchsorted misreads long texts of this type
        classes, places = encode_labels(y.astype(object))
        return classes.astype(y.dtype), places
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
        raise ValueError(
            "Unknown label type: continuous. y holds fractions, as the target of a regression "
            "does, and a classifier takes classes."
        )
    by_piece = [np.searchsorted(classes, piece).astype(np.int32) for piece in pieces]
    return classes, np.concatenate(by_piece)


def class_weights(given: Any, classes: NDArray[Any], class_masses: Floats) -> Floats | None:
    """The factor for each class under a ``class_weight`` parameter."""
    if given is None:
        return None
    if isinstance(given, str) and given == "balanced":
        return class_masses.mean() / class_masses
    if not isinstance(given, Mapping):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, not {given!r}.")
    labels = classes.tolist()
    # A fold of a cross-validation may lack a class, so only what looks like a slip is refused.
    if (unknown := set(given) - set(labels)) and set(labels) - set(given):
        raise ValueError(f"class_weight names {list(unknown)}, which are not classes of y.")
    factors = np.array([given.get(label, 1) for label in labels], float)
    if not (np.isfinite(factors).all() and (factors >= 0).all() and factors.any()):
        raise ValueError("class_weight must be finite and not negative, and not all zero.")
    return factors


def as_groups(groups: Any, row_count: int, kept: Indices | None) -> Labels | None:
    """Numbers for the groups of the kept rows, which do not depend on the order of the rows."""
    if groups is None:
        return None
    cells = as_coded(_column_beside("groups", groups, row_count))
    codes = cells.codes if kept is None else cells.codes[kept]
    _refuse_missing("groups", np.array([*map(is_null, cells.values), True])[codes], kept)
    texts = [*map(text_of, cells.values)]
    used = dict.fromkeys(texts[code] for code in np.flatnonzero(np.bincount(codes)).tolist())
    ranks = {text: rank for rank, text in enumerate(sorted_in_steps([*used]))}
    if len(ranks) < 2:
        raise ValueError("groups must hold at least 2 different values, to hold one out.")
    return np.array([ranks.get(text, -1) for text in texts], np.int32)[codes]


def as_times(time: Any, row_count: int, kept: Indices | None) -> Floats | None:
    """Numbers in the order of time, for the kept rows."""
    if time is None:
        return None
    cells = _column_beside("time", time, row_count)
    if isinstance(cells, Numbers | Dates):
        times = cells.values.astype(float)
    elif (cells := as_coded(cells)).is_ordered:
        times = np.where(cells.codes < 0, np.nan, cells.codes)
    else:
        (column,) = infer_columns(table_of([Coded(cells.codes, cells.values)]))
        # Digits in text may be a date in any order, so they are no number here.
        is_typed = isinstance(column, NumberColumn) and column.unit is None
        try:
            times = (column if is_typed or column.kind == "date" else DateColumn("")).encode(cells)
        except BadCellsError as error:
            raise ValueError(
                f"time must hold numbers or dates, but at row {error.first}, {error}."
            ) from None
    times = times if kept is None else times[kept]
    _refuse_missing("time", ~np.isfinite(times), kept)
    if times.min() == times.max():
        raise ValueError("time must hold at least 2 different values, to hold the later out.")
    return times


def _column_beside(name: str, values: Any, row_count: int) -> Cells:
    if isinstance(values, str):
        raise ValueError(f"{name} takes a value for each row, such as X[{values!r}], not a name.")
    shape = np.shape(values) if as_arrow(values) is None else (len(values),)
    if shape != (row_count,):
        raise ValueError(f"{name} has shape {shape}, but X has {row_count} rows.")
    return read_column(values)


def _refuse_missing(name: str, is_missing: NDArray[Any], kept: Indices | None) -> None:
    if len(bad := np.flatnonzero(is_missing)):
        raise ValueError(f"{name} is missing at row {bad[0] if kept is None else kept[bad[0]]}.")
