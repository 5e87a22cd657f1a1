"""A model as a document of plain values, and back. docs/model-file.md defines its entries.

The model file and a pickle both hold this document, so one migration serves both. Its names are
fixed for good; when the model's own structure changes, the mapping here follows.
"""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.runtime import thread_count
from nearvote._base.validation import is_sparse, require_choice, require_count
from nearvote._learning.metric import LearnedMetric
from nearvote._model.model import Model, Origin, Weightless
from nearvote._model.settings import DISTANCE_TIES, TASKS, Settings
from nearvote._search.index import SearchIndex, SearchOptions
from nearvote._search.neighbors import Neighbors, RowFacts, TieRule, whole_rows
from nearvote._space import sparse
from nearvote._space.geometry import Geometry, LearnedGeometry, Metric, make_geometry
from nearvote._storage import columns
from nearvote._storage.entries import Document, Section, are, are_finite, is_array, require
from nearvote._storage.migration import FORMAT, VERSION, migrated
from nearvote._tuning.calibration import Calibration
from nearvote._tuning.holdout import BATCHES
from nearvote._vote.task import Classes, LabelColumns, Targets, Task, label_columns
from nearvote._vote.weighting import Weighting

_ROW_TYPES = [np.float32, np.float64]


def document_of(model: Model) -> Document:
    facts, space, index = model.facts, model.space, model.neighbors.index
    geometry, weightless, parameters = space.geometry, model.weightless, model.settings.parameters()
    if not isinstance(parameters["random_state"], int | np.integer):
        parameters["random_state"] = None  # a generator has done its part: it drew the tie seed

    def by_label_column(name: str) -> Any:
        values = [getattr(column, name) for column in label_columns(model.task)]
        return values if len(values) > 1 else next(iter(values), None)

    return {
        "format": FORMAT,
        "version": VERSION,
        "task": model.settings.task,
        "parameters": parameters,
        "data": {
            "rows": _entry_of_rows(index.rows()),
            "outcomes": facts.outcomes,
            "sample_weights": facts.masses,
            "weight_unit": model.weight_unit,
            "classes": by_label_column("classes"),
            "feature_names": space.names and np.array(space.names, object),
            "row_count": model.row_count,
            "row_numbers": facts.numbers,
            "groups": facts.groups,
            "times": facts.times,
            "weightless_numbers": weightless and weightless.numbers,
            "weightless_rows": weightless and _entry_of_rows(weightless.rows),
        },
        "space": columns.section_of(space) | {"losses": dict(model.space_losses)},
        "search": {
            "metric": geometry.metric.name,
            "p": geometry.metric.p,
            "metric_params": geometry.metric.parameters,
            **({} if geometry.whitening is None else {"whitening": geometry.whitening}),
            "algorithm": index.options.algorithm,
            "expected_k": index.options.expected_k,
        },
        "learned": geometry.learned.entries() if isinstance(geometry, LearnedGeometry) else None,
        "vote": {
            "scheme": model.weighting.weights,
            "k": model.weighting.k,
            "rank_weights": model.weighting.rank_weights,
            "dimension": model.dimension,
            "distance_ties": model.tie_rule.name,
            "tie_seed": model.tie_rule.seed,
            "vote_ties": getattr(model.task, "vote_ties", "first"),
            "class_weights": by_label_column("class_weights"),
            "smoothing": by_label_column("smoothing"),
        },
        "tuning": model.tuning,
        "calibration": model.recorded and _fields_of(model.recorded),
        "table": model.origin and _fields_of(model.origin),
    }


def model_of(document: Document, n_jobs: int | None = None) -> Model:
    """Checks every entry, since a file may be damaged.

    The index is built when first needed, on no more threads than ``n_jobs`` stands for.
    """
    document = migrated(document)
    settings = Settings(require_choice("task", document["task"], TASKS), **document["parameters"])
    require(settings.parameters().keys() >= document["parameters"].keys(), "parameters")
    data, search, vote = document["data"], document["search"], document["vote"]
    rows = _rows(data["rows"], "rows")
    data = data | {"rows": rows}
    space = columns.space_of(
        document["space"], data["feature_names"], _geometry(document, rows), rows.shape[1]
    )
    task = _task(settings, data, vote)

    ties = require_choice("distance_ties", vote["distance_ties"], DISTANCE_TIES)
    require(ties != "random" or type(vote["tie_seed"]) is int, "tie_seed")
    tie_rule, row_count = (
        TieRule(ties, vote["tie_seed"]),
        require_count("row_count", data["row_count"]),
    )
    facts = _facts(data, rows.shape[0], row_count, tie_rule)
    dimension = require_count("dimension", vote["dimension"])
    require(
        dimension <= (_core.MAX_COLUMNS if space.geometry.is_learned else rows.shape[1]),
        "dimension",
    )
    require(are_finite([data["weight_unit"]]) and data["weight_unit"] > 0, "weight_unit")
    require(are_finite(document["space"]["losses"].values()), "losses")

    # The file may come from a larger machine.
    threads = min(thread_count(settings.n_jobs), thread_count(n_jobs))
    options = SearchOptions(search["algorithm"], search["expected_k"])
    return Model(
        settings,
        space,
        Neighbors(SearchIndex(rows, space.geometry, options, threads), task, facts),
        task,
        _weighting(vote, facts),
        dimension,
        tie_rule,
        row_count,
        float(data["weight_unit"]),
        _weightless(data, rows.shape[1], row_count),
        document["tuning"] and _tuning(document["tuning"]),
        document["space"]["losses"],
        document["calibration"] and _calibration(document["calibration"], task, facts),
        document["table"] and _origin(document["table"], row_count),
    )


def _fields_of(value: Any) -> Section:
    return {each.name: getattr(value, each.name) for each in fields(value)}


def _entry_of_rows(rows: Any) -> Any:
    if not is_sparse(rows):
        is_bits = rows.dtype == bool
        return {"bits": np.packbits(rows, axis=1), "width": rows.shape[1]} if is_bits else rows
    starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.uint32)
    return {"starts": starts, "columns": columns, "values": rows.data, "width": rows.shape[1]}


def _rows(entry: Any, name: str) -> Any:
    if not isinstance(entry, dict):
        require(is_array(entry, _ROW_TYPES, (None, None)), name)
        return entry
    width = require_count("width", entry["width"])
    if "bits" in entry:
        require(is_array(entry["bits"], [np.uint8], (None, (width + 7) // 8)), name)
        return np.unpackbits(entry["bits"], axis=1, count=width).view(bool)
    starts, columns, values = entry["starts"], entry["columns"], entry["values"]
    require(is_array(starts, [np.int64], (None,)) and is_array(columns, [np.uint32], (None,)), name)
    require(is_array(values, _ROW_TYPES, (None,)), name)
    _core.SparseRows(starts, columns, values, width)  # checks them before SciPy relies on them
    return sparse.csr((values, columns, starts), shape=(len(starts) - 1, width))


def _geometry(document: Document, rows: Any) -> Geometry:
    search = document["search"]
    if search["metric"] == "learned":
        return LearnedGeometry(
            LearnedMetric.of_entries(document["space"]["kinds"], document["learned"])
        )
    if isinstance(search["metric"], str):  # a pickle may hold the user's own function
        for value in (search["metric_params"] or {}).values():
            require(is_array(value, [float], (None,), (None, None)), "metric_params")
    metric = Metric(search["metric"], search["p"], search["metric_params"])
    geometry = make_geometry(
        metric, rows, document["data"]["row_numbers"], document["data"]["row_count"]
    )
    if geometry.whitening is not None:
        whitening = search.get("whitening", geometry.whitening)
        require(is_array(whitening, [float], geometry.whitening.shape), "whitening")
        require(bool(np.isfinite(whitening).all()), "whitening")
        geometry.whitening = whitening
    return geometry


def _task(settings: Settings, data: Section, vote: Section) -> Task:
    outcomes, count = data["outcomes"], data["rows"].shape[0]
    if not settings.classifies:
        require(is_array(outcomes, [float], (count,), (count, None)), "outcomes")
        return Targets(outcomes.shape[1:])
    require(is_array(outcomes, [np.int32], (count,), (count, None)), "outcomes")
    ties = require_choice("vote_ties", vote["vote_ties"], ["first", "nearest"])
    entries = (data["classes"], vote["class_weights"], vote["smoothing"])
    if outcomes.ndim == 1:
        return _classes(outcomes, *entries, ties)
    require(are(list, entries) and outcomes.shape[1] > 1, "classes")
    return LabelColumns(
        tuple(_classes(*own, ties) for own in zip(outcomes.T, *entries, strict=True))
    )


def _classes(
    labels: NDArray[Any], classes: Any, weights: Any, smoothing: Any, ties: str
) -> Classes:
    require(isinstance(classes, np.ndarray) and classes.ndim == 1, "classes")
    if labels.min() < 0 or labels.max() >= len(classes):
        raise ValueError("a label is not one of the classes")
    if weights is not None:
        require(is_array(weights, [float], classes.shape) and weights.max() > 0, "class_weights")
    require(are_finite([smoothing]) and 0 <= smoothing < 1, "smoothing")
    return Classes(classes, weights, ties, float(smoothing))


def _are_row_numbers(numbers: Any, count: int | None, row_count: int) -> bool:
    if not is_array(numbers, [np.int64], (count,)):
        return False
    return bool((np.diff(numbers, prepend=-1, append=row_count) > 0).all() and numbers.min() >= 0)


def _facts(data: Section, count: int, row_count: int, tie_rule: TieRule) -> RowFacts:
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
    return RowFacts(data["outcomes"], masses, tie_rule.priorities(count), numbers, groups, times)


def _weightless(data: Section, width: int, row_count: int) -> Weightless | None:
    numbers, rows = data["weightless_numbers"], data["weightless_rows"]
    if numbers is None:
        return None
    require(_are_row_numbers(numbers, None, row_count), "weightless_numbers")
    rows = _rows(rows, "weightless_rows")
    require(rows.shape == (len(numbers), width), "weightless_rows")
    return Weightless(numbers, rows)


def _is_weights(value: Any) -> bool:
    return hasattr(value, "rank_weights") or callable(value)


def _weighting(vote: Section, facts: RowFacts) -> Weighting:
    scheme, values, k = vote["scheme"], vote["rank_weights"], require_count("k", vote["k"])
    require(_is_weights(scheme), "scheme")
    require(
        is_array(values, [float], (None,)) or not hasattr(scheme, "rank_weights"), "rank_weights"
    )
    require(k <= whole_rows(facts.total_mass), "k")
    return Weighting(scheme, k, values)


def _tuning(tuning: Section) -> Section:
    schemes = tuning["weights"]
    require(isinstance(schemes, list) and all(map(_is_weights, schemes)), "weights")
    for name, kind in {
        "n_neighbors": int,
        "loss": float,
        "std_error": float,
        "chosen": bool,
    }.items():
        require(is_array(tuning[name], [kind], (len(schemes),)), name)
    return tuning


def _calibration(section: Section, task: Task, facts: RowFacts) -> Calibration:
    found = Calibration(**section)
    require(isinstance(found.held_out, str), "held_out")
    require(is_array(found.rows, [np.int64], (None,)) and len(found.rows) > 0, "calibration")
    flat, wide = (len(found.rows),), (len(found.rows), facts.outcomes.size // len(facts))
    shapes = dict.fromkeys(["weights", "counts", "distances"], flat)
    for name, shape in (shapes | dict.fromkeys(["answers", "supports", "errors"], wide)).items():
        require(is_array(section[name], [float], shape) and np.isfinite(section[name]).all(), name)
    require(is_array(found.batches, [np.int64], flat), "batches")
    require(is_array(found.outcomes, [facts.outcomes.dtype], wide), "outcomes")
    require(found.weights.min() > 0 and found.counts.min() > 0, "weights")
    require(are_finite([found.weights.sum()]), "weights")
    require(found.errors.min() >= 0, "errors")
    require(found.distances.min() >= 0, "distances")
    limits = [(found.rows, len(facts)), (found.batches, BATCHES)]
    limits += [
        (found.outcomes[:, j], len(own.classes)) for j, own in enumerate(label_columns(task))
    ]
    require(
        all(0 <= values.min() <= values.max() < limit for values, limit in limits), "calibration"
    )
    return found


def _origin(section: Section, row_count: int) -> Origin:
    origin = Origin(**section)
    require(isinstance(origin.target, str), "target")
    require(are_finite(origin.estimate.values()), "estimate")
    require(isinstance(origin.held_out_by, str | None), "held_out_by")
    names = origin.row_names
    require(
        names is None or (isinstance(names, np.ndarray) and names.shape == (row_count,)),
        "row_names",
    )
    return origin
