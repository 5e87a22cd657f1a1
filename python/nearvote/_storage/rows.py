"""A model's training rows as entries of its document, and back."""

from typing import Any

import numpy as np

from nearvote import _core
from nearvote._base.validation import is_sparse, require_count
from nearvote._learning.texts import TextRows, Texts
from nearvote._model.training import ADDED, TrainingRows, Weightless
from nearvote._search.neighbors import RowFacts, TieRule
from nearvote._space import sparse
from nearvote._storage.entries import Section, are_finite, is_array, require
from nearvote._tuning.clumps import UNLINKED
from nearvote._vote.task import Task, label_columns, outcome_shape

_ROW_TYPES = [np.float32, np.float64]


def entries_of(training: TrainingRows | None) -> Section:
    if training is None:
        return {"rows": None}
    facts, weightless = training.neighbors.facts, training.weightless
    return {
        "rows": _entry_of_rows(training.neighbors.index.rows()),
        "outcomes": facts.outcomes,
        "sample_weights": facts.masses,
        "row_numbers": facts.numbers,
        "groups": facts.groups,
        "times": facts.times,
        "clumps": facts.clumps,
        "folds": facts.folds,
        "bins": facts.bins,
        "fold_metrics": [metric.entries() for metric in training.fold_metrics],
        "weightless_numbers": weightless and weightless.numbers,
        "weightless_rows": weightless and _entry_of_rows(weightless.rows),
    }


def _entry_of_rows(rows: Any) -> Any:
    if isinstance(rows, TextRows):
        texts = {place: own.copy() for place, own in rows.texts.items()}
        by_place = {place: [own.utf8, own.starts] for place, own in texts.items()}
        return {"numbers": rows.numbers, "texts": by_place}
    if not is_sparse(rows):
        is_bits = rows.dtype == bool
        return {"bits": np.packbits(rows, axis=1), "width": rows.shape[1]} if is_bits else rows
    starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.uint32)
    return {"starts": starts, "columns": columns, "values": rows.data, "width": rows.shape[1]}


def rows_of(entry: Any, name: str) -> Any:
    if not isinstance(entry, dict):
        require(is_array(entry, _ROW_TYPES, (None, None)), name)
        return entry
    if "texts" in entry:
        numbers, texts = rows_of(entry["numbers"], name), {}
        for place, (utf8, starts) in entry["texts"].items():
            require(is_array(utf8, [np.uint8], (None,)), name)
            require(is_array(starts, [np.int64], (len(numbers) + 1,)), name)
            require((np.diff(starts, prepend=0, append=len(utf8)) >= 0).all(), name)
            texts[place] = Texts(utf8, starts)
        return TextRows(numbers, texts)
    width = require_count("width", entry["width"])
    if "bits" in entry:
        require(is_array(entry["bits"], [np.uint8], (None, (width + 7) // 8)), name)
        return np.unpackbits(entry["bits"], axis=1, count=width).view(bool)
    starts, columns, values = entry["starts"], entry["columns"], entry["values"]
    require(is_array(starts, [np.int64], (None,)) and is_array(columns, [np.uint32], (None,)), name)
    require(is_array(values, _ROW_TYPES, (None,)), name)
    _core.SparseRows(starts, columns, values, width)  # checks them before SciPy relies on them
    return sparse.csr((values, columns, starts), shape=(len(starts) - 1, width))


def _are_row_numbers(numbers: Any, count: int | None, row_count: int) -> bool:
    if not is_array(numbers, [np.int64], (count,)):
        return False
    return bool((np.diff(numbers, prepend=-1, append=row_count) > 0).all() and numbers.min() >= 0)


def facts_of(data: Section, count: int, task: Task, tie_rule: TieRule) -> RowFacts:
    outcomes, row_count, columns = data["outcomes"], data["row_count"], label_columns(task)
    require(
        is_array(outcomes, [np.int32 if columns else float], (count, *outcome_shape(task))),
        "outcomes",
    )
    for labels, column in zip(outcomes.reshape(count, -1).T, columns, strict=False):
        if labels.min() < 0 or labels.max() >= len(column.classes):
            raise ValueError("a label is not one of the classes")
    masses, numbers, groups, times = map(
        data.get, ["sample_weights", "row_numbers", "groups", "times"]
    )
    if masses is not None:
        require(
            is_array(masses, [float], (count,)) and are_finite([masses.sum()]), "sample_weights"
        )
    require(count <= row_count < 2**40, "row_count")
    require(numbers is None or _are_row_numbers(numbers, count, row_count), "row_numbers")
    if groups is not None:
        require(is_array(groups, [np.int32], (count,)), "groups")
        require(0 <= groups.min() <= groups.max() < row_count, "groups")
    require(
        times is None or (is_array(times, [float], (count,)) and are_finite([times.sum()])), "times"
    )
    found = {name: data[name] for name in ("clumps", "folds", "bins")}
    for name, kind, shape, least, most in [
        ("clumps", np.int32, (count, 2), UNLINKED, row_count),
        ("folds", np.int8, (count,), ADDED, np.iinfo(np.int8).max),
        ("bins", np.int32, (count,), 0, _core.MAX_BINS),
    ]:
        if (values := found[name]) is not None:
            require(is_array(values, [kind], shape), name)
            require(least <= values.min() and values.max() < most, name)
    return RowFacts(outcomes, masses, tie_rule.priorities(count), numbers, groups, times, **found)


def weightless_of(data: Section, width: int) -> Weightless | None:
    numbers, rows = data["weightless_numbers"], data["weightless_rows"]
    if numbers is None:
        return None
    require(_are_row_numbers(numbers, None, data["row_count"]), "weightless_numbers")
    rows = rows_of(rows, "weightless_rows")
    require(rows.shape == (len(numbers), width), "weightless_rows")
    return Weightless(numbers, rows)
