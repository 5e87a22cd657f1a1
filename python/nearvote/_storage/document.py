"""A model as a document of plain values, and back. docs/model-file.md defines its entries.

The model file and a pickle both hold this document, so one migration serves both. Its names are
fixed for good; when the model's own structure changes, the mapping here follows.
"""

from dataclasses import fields
from typing import Any

import numpy as np

from nearvote import _core
from nearvote._base.runtime import thread_count
from nearvote._base.validation import require_choice, require_count
from nearvote._learning.metric import LearnedMetric
from nearvote._model.model import Model, Origin
from nearvote._model.settings import DISTANCE_TIES, TASKS, Settings
from nearvote._model.training import TrainingRows
from nearvote._search.bins import Bins
from nearvote._search.index import SearchIndex, SearchOptions
from nearvote._search.neighbors import Neighbors, TieRule, whole_rows
from nearvote._space.geometry import Geometry, LearnedGeometry, Metric, make_geometry
from nearvote._storage import columns, figures
from nearvote._storage import rows as training_rows
from nearvote._storage.entries import Document, Section, are, are_finite, is_array, require
from nearvote._storage.migration import FORMAT, VERSION, migrated
from nearvote._vote.task import Classes, LabelColumns, Targets, Task, label_columns, outcome_shape
from nearvote._vote.weighting import Weighting


def document_of(model: Model) -> Document:
    space, task, parameters = model.space, model.task, model.settings.parameters()
    geometry = space.geometry
    options = SearchOptions() if model.training is None else model.neighbors.index.options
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
            **training_rows.entries_of(model.training),
            "target_shape": task.shape if isinstance(task, Targets) else None,
            "weight_unit": model.weight_unit,
            "classes": by_label_column("classes"),
            "feature_names": space.names and np.array(space.names, object),
            "row_count": model.row_count,
        },
        "space": columns.section_of(space) | {"losses": dict(model.space_losses)},
        "search": {
            "metric": geometry.metric.name,
            "p": geometry.metric.p,
            "metric_params": geometry.metric.parameters,
            **(
                {}
                if geometry.whitening is None
                else {"whitening": geometry.whitening, "center": geometry.center}
            ),
            "axes": geometry.axes if isinstance(geometry, LearnedGeometry) else None,
            "algorithm": options.algorithm,
            "expected_k": options.expected_k,
        },
        "learned": geometry.learned.entries() if isinstance(geometry, LearnedGeometry) else None,
        "bins": model.bins and _fields_of(model.bins),
        "vote": {
            "scheme": model.weighting.weights,
            "k": model.weighting.k,
            "rank_weights": model.weighting.rank_weights,
            "tempers_matches": model.weighting.tempers_matches,
            "medians": isinstance(task, Targets) and task.predicts_medians,
            "dimension": model.dimension,
            "distance_ties": model.tie_rule.name,
            "tie_seed": model.tie_rule.seed,
            "vote_ties": getattr(model.task, "vote_ties", "first"),
            "class_weights": by_label_column("class_weights"),
            "smoothing": by_label_column("smoothing"),
        },
        "tuning": model.tuning,
        "calibration": model.recorded and figures.section_of(model.recorded),
        "summary": model.summary and _fields_of(model.summary),
        "table": model.origin and _fields_of(model.origin),
    }


def model_of(document: Document, n_jobs: int | None = None) -> Model:
    """Checks every entry, since a file may be damaged.

    The index is built when first needed, on no more threads than ``n_jobs`` stands for.
    """
    document = migrated(document)
    settings = Settings(require_choice("task", document["task"], TASKS), **document["parameters"])
    require(settings.parameters().keys() >= document["parameters"].keys(), "parameters")
    data, vote = document["data"], document["vote"]
    row_count = require_count("row_count", data["row_count"])
    rows = None if data["rows"] is None else training_rows.rows_of(data["rows"], "rows")
    geometry = _geometry(document, rows)
    width = len(geometry.learned.kinds) if isinstance(geometry, LearnedGeometry) else rows.shape[1]  # type: ignore[union-attr]
    space = columns.space_of(document["space"], data["feature_names"], geometry, width)
    task = _task(settings, data, vote)
    ties = require_choice("distance_ties", vote["distance_ties"], DISTANCE_TIES)
    require(ties != "random" or type(vote["tie_seed"]) is int, "tie_seed")
    tie_rule = TieRule(ties, vote["tie_seed"])
    dimension = require_count("dimension", vote["dimension"])
    require(dimension <= (_core.MAX_COLUMNS if geometry.is_learned else width), "dimension")
    require(are_finite([data["weight_unit"]]) and data["weight_unit"] > 0, "weight_unit")
    require(are_finite(document["space"]["losses"].values()), "losses")

    training, held = None, document["calibration"]
    if rows is not None:
        require(rows.shape[1] == width, "rows")
        # The file may come from a larger machine.
        threads = min(thread_count(settings.n_jobs), thread_count(n_jobs))
        options = SearchOptions(document["search"]["algorithm"], document["search"]["expected_k"])
        index = SearchIndex(rows, geometry, options, threads, borrows=True)
        facts = training_rows.facts_of(data, rows.shape[0], task, tie_rule)
        require((facts.folds is not None) == geometry.is_learned, "folds")
        kinds = document["space"]["kinds"]
        metrics = [LearnedMetric.of_entries(kinds, each) for each in data["fold_metrics"]]
        require(facts.folds is None or facts.folds.max() < len(metrics), "folds")
        weightless = training_rows.weightless_of(data, width)
        training = TrainingRows(Neighbors(index, task, facts), metrics, weightless)
    bins = document["bins"] and _bins(document["bins"], geometry, task, training)
    require(training or (bins and held), "rows")
    summary = document.get("summary")
    model = Model(
        settings=settings,
        space=space,
        task=task,
        weighting=_weighting(vote),
        dimension=dimension,
        tie_rule=tie_rule,
        row_count=row_count,
        training=training,
        bins=bins,
        weight_unit=float(data["weight_unit"]),
        tuning=document["tuning"] and figures.tuning_of(document["tuning"]),
        space_losses=document["space"]["losses"],
        recorded=held
        and figures.calibration_of(held, task, None if rows is None else rows.shape[0], width),
        summary=figures.summary_of(summary, space.width) if summary else None,
        origin=document["table"] and _origin(document["table"], row_count),
    )
    require(model.weighting.k <= whole_rows(model.voters.facts.total_mass), "k")
    return model


def _fields_of(value: Any) -> Section:
    return {each.name: getattr(value, each.name) for each in fields(value)}


def _geometry(document: Document, rows: Any) -> Geometry:
    search = document["search"]
    if search["metric"] == "learned":
        learned = LearnedMetric.of_entries(document["space"]["kinds"], document["learned"])
        return LearnedGeometry(learned, search["axes"] and require_count("axes", search["axes"]))
    if isinstance(search["metric"], str):  # a pickle may hold the user's own function
        for value in (search["metric_params"] or {}).values():
            require(is_array(value, [float], (None,), (None, None)), "metric_params")
    metric = Metric(search["metric"], search["p"], search["metric_params"])
    geometry = make_geometry(
        metric, rows, document["data"]["row_numbers"], document["data"]["row_count"]
    )
    if geometry.whitening is not None:
        for name in ("whitening", "center"):
            computed = getattr(geometry, name)
            stored = search.get(name, computed)
            require(is_array(stored, [float], computed.shape) and np.isfinite(stored).all(), name)
            setattr(geometry, name, stored)
    return geometry


def _task(settings: Settings, data: Section, vote: Section) -> Task:
    if not settings.classifies:
        shape = data["target_shape"]
        require(isinstance(shape, tuple) and len(shape) <= 1, "target_shape")
        return Targets(tuple(require_count("targets", n) for n in shape), bool(vote["medians"]))
    ties = require_choice("vote_ties", vote["vote_ties"], ["first", "nearest"])
    entries = (data["classes"], vote["class_weights"], vote["smoothing"])
    if not isinstance(data["classes"], list):
        return _classes(*entries, ties)
    require(are(list, entries) and len(data["classes"]) > 1, "classes")
    return LabelColumns(tuple(_classes(*own, ties) for own in zip(*entries, strict=True)))


def _classes(classes: Any, weights: Any, smoothing: Any, ties: str) -> Classes:
    require(isinstance(classes, np.ndarray) and classes.ndim == 1 and len(classes), "classes")
    if weights is not None:
        require(is_array(weights, [float], classes.shape) and weights.max() > 0, "class_weights")
    require(are_finite([smoothing]) and 0 <= smoothing < 1, "smoothing")
    return Classes(classes, weights, ties, float(smoothing))


def _weighting(vote: Section) -> Weighting:
    scheme, values, k = vote["scheme"], vote["rank_weights"], require_count("k", vote["k"])
    require(figures.is_weights(scheme), "scheme")
    require(
        is_array(values, [float], (None,)) or not hasattr(scheme, "rank_weights"), "rank_weights"
    )
    return Weighting(scheme, k, values, bool(vote["tempers_matches"]))


def _bins(section: Section, geometry: Geometry, task: Task, training: TrainingRows | None) -> Bins:
    """The core checks the values, when it builds their index."""
    bins = Bins(**section)
    require(is_array(bins.centres, [np.float32], (None, None)), "centres")
    count, axes = bins.centres.shape
    require(isinstance(geometry, LearnedGeometry) and axes <= geometry.axes, "bins")
    require(are(int, [bins.most, bins.changes, bins.row_count]), "bins")
    require(count <= bins.most <= _core.MAX_BINS and bins.row_count > 0, "bins")
    require(is_array(bins.bins, [np.int32], (None,)) and bins.bins.max() < count, "bins")
    require(is_array(bins.masses, [float], bins.bins.shape), "masses")
    targets = task.for_core(np.zeros((1, *outcome_shape(task)), np.int32))[2]
    form = (
        ([np.int32], bins.bins.shape)
        if targets is None
        else ([float], (len(bins.bins), targets.size))
    )
    require(is_array(bins.outcomes, *form), "outcomes")
    if training is not None:
        by_row = training.neighbors.facts.bins
        require(
            by_row is not None and by_row.max() < count and len(by_row) == bins.row_count, "bins"
        )
    return bins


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
