"""``nearvote fit``."""

import shutil
import sys
import tempfile
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nearvote._base.run import Run
from nearvote._base.spelling import quoted
from nearvote._base.system import physical_memory
from nearvote._model.fit import fit_model
from nearvote._model.model import Model, Origin
from nearvote._model.settings import Settings
from nearvote._space.inference import infer_columns
from nearvote._space.space import feature_count
from nearvote._space.table import Table
from nearvote._space.training import is_all_numbers
from nearvote._storage.file import write_model
from nearvote._vote.weighting import NAMED_SCHEMES
from nearvote.cli.arguments import MINKOWSKI_METRICS
from nearvote.cli.examples import Examples, read_examples
from nearvote.cli.info import show_model
from nearvote.cli.limits import MAX_ENCODED_FEATURES
from nearvote.cli.messages import counted
from nearvote.cli.streams import is_standard_output, open_output
from nearvote.weights import Optimal, Uniform

# The encoded rows are held about this many times over while the scalings are compared.
_COPIES = 4
#: The most bins of a model that is written without its rows, and so must have bins.
_BINS_WITHOUT_ROWS = 4096


def run(options: Namespace) -> None:
    settings = _settings(options)
    options.metric = settings.metric
    with open_output(options.output, [options.table]) as output:
        examples = read_examples(options)
        if (k := max(options.neighbors or [1])) > (count := len(examples.outcomes)):
            raise ValueError(f"-k {k} is too large for a table of {counted(count, 'row')}.")
        model = _fitted(settings, examples, options.scale)
        if is_standard_output(options.output) or not output.readable():
            with tempfile.TemporaryFile() as file:
                write_model(model, file, options.rows)
                file.seek(0)
                shutil.copyfileobj(file, output)
        else:
            write_model(model, output, options.rows)
    stream = sys.stderr if is_standard_output(options.output) else sys.stdout
    show_model(model, options.json, stream, Run(options.threads))


def _settings(options: Namespace) -> Settings:
    task, metric = options.task or "classification", options.metric
    if options.class_weight and task == "regression":
        raise ValueError("--class-weight is for classification only.")
    if options.p is not None and metric not in ("auto", "minkowski"):
        raise ValueError("-p goes with --metric minkowski only.")
    if options.scale and metric == "learned":
        raise ValueError("--scale is for a fixed metric, since a learned one finds its own scales.")
    if options.scale == "standard" and metric in ("haversine", "nan_euclidean"):
        raise ValueError(f"--metric {metric} takes numbers as they are, and not standardised.")
    if options.scale == "degrees" and metric != "haversine":
        raise ValueError("--scale degrees goes with --metric haversine only.")
    if metric == "auto" and (options.scale or options.p is not None):
        metric = "euclidean" if options.p is None else "minkowski"
    if not options.rows and metric not in ("auto", "learned"):
        raise ValueError("--no-rows goes with a learned metric only, since no other has bins.")
    ks = options.neighbors or ["auto"]
    return Settings(
        task,
        n_neighbors=ks if len(ks) > 1 else ks[0],
        weights=_weights(options.weights, options.distance_power),
        metric=metric if options.rows else "learned",
        p=2 if options.p is None else options.p,
        voter_bins="auto" if options.rows else _BINS_WITHOUT_ROWS,
        class_weight=options.class_weight,
        scoring=options.scoring,
        n_jobs=options.threads,
        verbose=sys.stderr.isatty(),
    )


def _weights(name: str | None, power: float | None) -> Any:
    if power is None:
        return name or "auto"
    schemes = [NAMED_SCHEMES[name]] if name else [Optimal(), Uniform()]
    if not all(isinstance(scheme, Optimal | Uniform) for scheme in schemes):
        raise ValueError("--distance-power goes with --weights optimal or uniform only.")
    return [type(scheme)(distance_power=power) for scheme in schemes]  # type: ignore[call-arg]


def _fitted(settings: Settings, examples: Examples, scale: str | None) -> Model:
    table, scalings = examples.features, None
    settings = replace(settings, column_kinds=examples.column_kinds)
    is_all_named = settings.metric == "auto" and not settings.may_learn()
    if is_all_named and is_all_numbers(table, settings.column_kinds):
        settings = replace(settings, metric="euclidean")
    if settings.metric not in ("auto", "learned", "nan_euclidean"):
        _require_room(table, settings)
        both = ["standard", "none"] if settings.metric in MINKOWSKI_METRICS else ["none"]
        scalings = [scale] if scale else both
    model = fit_model(
        settings,
        table,
        examples.outcomes,
        examples.weights,
        groups=examples.groups,
        time=examples.time,
        scalings=scalings,
    )
    with suppress(ValueError):  # a k that leaves no row to hold out has no estimate
        model = replace(model, recorded=model.calibration(Run(settings.n_jobs, settings.verbose)))
    origin = Origin(examples.target, _estimate(model), examples.ids, examples.held_out_by)
    # The threads and the progress bar belong to this run only.
    return replace(model, origin=origin, settings=replace(settings, n_jobs=None, verbose=False))


def _estimate(model: Model) -> dict[str, float]:
    if (held := model.recorded) is None:
        return {}
    error = held.estimate(model.task).error
    figures = {"error": error}
    if not model.settings.classifies:
        mean = float(np.average(held.errors[:, 0], weights=held.weights))
        figures = {"squared_error": error**2, "absolute_error": mean}
    prefix = "loss_" if model.settings.metric in ("auto", "learned") else "loss_scale_"
    return figures | {prefix + name: loss for name, loss in model.space_losses.items()}


def _require_room(table: Table, settings: Settings) -> None:
    """A fixed metric makes a feature of each category."""
    columns = infer_columns(table, None, settings.column_kinds)
    if settings.metric == "haversine" and any(each.kind == "category" for each in columns):
        raise ValueError("the haversine metric takes two columns of numbers: latitude, longitude.")
    widest = max(columns, key=lambda column: feature_count([column])).name
    rows, width = table.shape[0], feature_count(columns)
    advice = f"Leave some columns out with --drop, such as {quoted(widest)}."
    if width > MAX_ENCODED_FEATURES:
        raise ValueError(
            f"the columns give {width:,} features; the limit is {MAX_ENCODED_FEATURES:,}. {advice}"
        )
    if (needed := _COPIES * 8 * rows * width) > physical_memory():
        raise ValueError(
            f"{rows:,} rows of {width:,} features need about {needed / 1e9:,.0f} GB, which is more "
            f"than this machine's memory. {advice}"
        )
