"""What a model knows of its held-out rows and its columns, as entries of its document."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearvote._model.summary import MISSING, RANGES, ColumnSummary
from nearvote._storage.entries import Section, are_finite, is_array, require
from nearvote._tuning.calibration import Calibration
from nearvote._tuning.error_sizes import ErrorSizes, Step
from nearvote._tuning.folds import BATCHES
from nearvote._vote.task import Targets, Task, label_columns, outcome_shape


def is_weights(value: Any) -> bool:
    return hasattr(value, "rank_weights") or callable(value)


def tuning_of(tuning: Section) -> Section:
    schemes = tuning["weights"]
    require(isinstance(schemes, list) and all(map(is_weights, schemes)), "weights")
    for name, kind in {
        "n_neighbors": int,
        "loss": float,
        "std_error": float,
        "chosen": bool,
    }.items():
        require(is_array(tuning[name], [kind], (len(schemes),)), name)
    return tuning


def section_of(calibration: Calibration) -> Section:
    sizes = [
        vars(each) | {"steps": [vars(step) for step in each.steps]}
        for each in calibration.error_sizes
    ]
    return vars(calibration) | {"error_sizes": sizes}


def calibration_of(section: Section, task: Task, rows: int | None, columns: int) -> Calibration:
    """The model has that many ``rows``, or None, and a row has that many ``columns``."""
    require(is_array(section["weights"], [float], (None,)) and len(section["weights"]), "weights")
    count, regresses = len(section["weights"]), isinstance(task, Targets)
    width = int(np.prod(outcome_shape(task)))
    sizes = tuple(_error_sizes(each, count, columns) for each in section["error_sizes"])
    found = replace(Calibration(**section), error_sizes=sizes)
    require(isinstance(found.held_out, str), "held_out")
    require(are_finite([found.flattered_rows]) and found.flattered_rows >= 0, "flattered_rows")
    flat, wide, is_bare = (count,), (count, width), rows is None
    telling = (0,) if is_bare and regresses else wide
    shapes = {"weights": flat, "counts": flat, "distances": flat, "answers": telling}
    shapes |= {"supports": wide, "errors": wide} | ({} if found.lots is None else {"lots": flat})
    for name, shape in shapes.items():
        require(is_array(section[name], [float], shape) and np.isfinite(section[name]).all(), name)
    require(is_array(found.outcomes, [float if regresses else np.int32], telling), "outcomes")
    require(is_array(found.rows, [np.int64], (0,) if is_bare else flat), "calibration")
    require(is_array(found.batches, [np.int64], flat), "batches")
    require(len(sizes) == (width if is_bare and regresses else 0), "error_sizes")
    require(found.weights.min() > 0 and found.counts.min() > 0, "weights")
    require(are_finite([found.weights.sum()]), "weights")
    require(found.errors.min() >= 0, "errors")
    require(found.distances.min() >= 0, "distances")
    limits = [(found.batches, BATCHES), *([] if rows is None else [(found.rows, rows)])]
    limits += [
        (found.outcomes[:, j], len(own.classes)) for j, own in enumerate(label_columns(task))
    ]
    require(
        all(0 <= values.min() <= values.max() < limit for values, limit in limits), "calibration"
    )
    return found


def summary_of(section: Section, columns: int) -> ColumnSummary:
    summary = ColumnSummary(**section)
    edges, by_event = summary.edges, (columns, MISSING + 1)
    require(is_array(edges, [float], (columns, RANGES - 1)), "edges")
    require((edges[:, 1:] >= edges[:, :-1]).all(), "edges")
    require(is_array(summary.is_clock, [bool], (columns,)), "is_clock")
    limits = {
        "shares": (by_event, 0, 1),
        "observations": (by_event, 0, 2**53),
        "design_effects": (by_event, 1, 2**53),
    } | ({} if summary.importances is None else {"importances": ((columns,), 0, 1)})
    for name, (shape, low, high) in limits.items():
        values = section[name]
        require(
            is_array(values, [float], shape) and low <= values.min() <= values.max() <= high, name
        )
    return summary


def _error_sizes(entry: Section, count: int, columns: int) -> ErrorSizes:
    sizes = replace(ErrorSizes(**entry), steps=tuple(Step(**step) for step in entry["steps"]))
    require(is_array(sizes.scores, [float], (count,)) and (sizes.scores >= 0).all(), "scores")
    require(are_finite([sizes.floor]) and sizes.least_target in (0, -np.inf), "error_sizes")
    for step in sizes.steps:
        require(type(step.covariate) is int and 0 <= step.covariate < 2 + columns, "covariate")
        require(
            all(is_array(each, [float], (None,)) for each in (step.edges, step.factors)), "steps"
        )
        require(len(step.factors) > len(step.edges) and (step.factors > 0).all(), "steps")
    return sizes
