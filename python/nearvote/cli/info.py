"""``nearvote info``, which is also what ``nearvote fit`` prints."""

import math
import sys
from argparse import Namespace
from dataclasses import asdict
from typing import Any, TextIO

import numpy as np

from nearvote._base.run import Run
from nearvote._base.spelling import listing, quoted, source_columns
from nearvote._model.contributions import importances
from nearvote._model.model import Model
from nearvote._space.columns import CategoryColumn, NumberColumn
from nearvote._vote.task import Classes, LabelColumns
from nearvote.cli.messages import baseline_text, counted, grid, labelled, rounded, show, show_json
from nearvote.cli.models import by_table_column, constant_answer, label_texts
from nearvote.cli.streams import load_model

_FEATURES_SHOWN = 30
_HELD_OUT = {
    "rows": "single rows",
    "copies": "single rows, each with its copies",
    "clumps": "clumps of rows that lie close together",
    "groups": "whole groups",
    "time": "later rows, predicted from earlier ones",
}


def run(options: Namespace) -> None:
    show_model(load_model(options.model, builds_index=False), options.json, sys.stdout, Run())


def show_model(model: Model, as_json: bool, stream: TextIO, run: Run) -> None:
    facts = _facts(model, run)
    if as_json:
        show_json(facts, stream)
    else:
        show([*labelled(_lines(facts)), *_importance_lines(facts["importances"])], stream)


def _facts(model: Model, run: Run) -> dict[str, Any]:
    space, task, origin = model.space, model.task, model.origin
    columns, geometry = space.columns or (), space.geometry
    is_scaled = any(isinstance(column, NumberColumn) and column.is_scaled for column in columns)
    ignored = {column.name for column in columns if column.kind == "ignored"}
    estimate = model.recorded and asdict(model.recorded.estimate(task))
    return {
        "task": model.settings.task,
        "target": origin and origin.target,
        "classes": label_texts(task.classes) if isinstance(task, Classes) else None,
        "rows": model.voting_rows,
        "feature_count": space.width - len(ignored),
        "features": space.names and [n for n, _ in source_columns(space.names) if n not in ignored],
        "kinds": {column.name: column.kind for column in columns},
        "categories": {
            column.name: column.known for column in columns if isinstance(column, CategoryColumn)
        },
        "scale": ("degrees" if geometry.name == "haversine" else "standard")
        if is_scaled
        else "none",
        "metric": geometry.name + (f", p = {geometry.p:g}" if geometry.name == "minkowski" else ""),
        "k": model.weighting.k,
        "bins": model.bin_count,
        "weights": repr(model.weighting.weights),
        "estimate": estimate and {**estimate, "column": origin and origin.held_out_by},
        "baseline": _baseline(model),
        "importances": _importances(model, run),
        "leave_one_out": dict(origin.estimate) if origin else _tuned_loss(model),
    }


def _baseline(model: Model) -> dict[str, Any] | None:
    """The error of one answer for all, on the rows of the estimate where the model has those."""
    task, held, facts = model.task, model.recorded, model.voters.facts
    if held is None or isinstance(task, LabelColumns):
        return None
    answer, truth, weights = constant_answer(model), held.outcomes, held.weights
    if not truth.size:
        truth, weights = facts.outcomes.reshape(len(facts), -1), facts.row_masses()
    if isinstance(task, Classes):
        error = np.average(truth[:, 0] != answer, weights=weights)
        return {"error": error, "class": label_texts(task.classes)[answer]}
    squares = np.square(truth - answer).mean(axis=1)
    return {"error": math.sqrt(np.average(squares, weights=weights / weights.sum())), "class": None}


def _importances(model: Model, run: Run) -> dict[str, float] | None:
    """The largest first. Under a fixed metric they could take longer than the fit."""
    if not model.space.geometry.is_learned or (shares := importances(model, run)) is None:
        return None
    names, sums = by_table_column(model, shares)
    return dict(sorted(zip(names, sums.tolist(), strict=True), key=lambda pair: -pair[1]))


def _tuned_loss(model: Model) -> dict[str, float]:
    results = model.tuning
    loss = float(results["loss"][results["chosen"].argmax()]) if results else math.nan
    return {"loss": loss} if math.isfinite(loss) else {}


def _lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    losses, classes, features = facts["leave_one_out"], facts["classes"], facts["features"]
    scaling = {"standard": "standardised", "degrees": "degrees to radians"}.get(facts["scale"])
    if {"loss_scale_standard", "loss_scale_none"} <= losses.keys():
        scaling = (
            f"{scaling or 'none'} (loss {losses['loss_scale_standard']:.4g} standardised, "
            f"{losses['loss_scale_none']:.4g} unscaled)"
        )
    metric = facts["metric"]
    if {"loss_learned", "loss_plain"} <= losses.keys():
        metric += f" (loss {losses['loss_learned']:.4g} learned, {losses['loss_plain']:.4g} plain)"
    categories = [f"{name} ({len(texts):,})" for name, texts in facts["categories"].items()]
    lines = {
        "task": facts["task"],
        "target": facts["target"],
        "classes": classes and f"{len(classes):,}: {listing(classes)}",
        "rows": f"{facts['rows']:,}",
        "features": f"{len(features):,}: {listing(features, _FEATURES_SHOWN)}"
        if features
        else counted(facts["feature_count"], "unnamed column"),
        "categories" if facts["metric"] == "learned" else "one-hot": ", ".join(categories),
        "not used": listing([name for name, kind in facts["kinds"].items() if kind == "ignored"]),
        "dates": listing([name for name, kind in facts["kinds"].items() if kind == "date"]),
        "free text": listing([name for name, kind in facts["kinds"].items() if kind == "text"]),
        "scaling": scaling,
        "metric": metric,
        "k": f"{facts['k']:,}",
        "weights": facts["weights"],
        "bins": facts["bins"] and f"{facts['bins']:,}",
        **_estimate_lines(facts),
    }
    return [(label, text) for label, text in lines.items() if text]


def _estimate_lines(facts: dict[str, Any]) -> dict[str, str]:
    """A file of version 1 has no standard error, and was always judged on single rows."""
    estimate, figures = facts["estimate"] or {}, facts["leave_one_out"]
    is_regression = facts["task"] == "regression"
    error = estimate.get("error", figures.get("error"))
    if error is None and "squared_error" in figures:
        error = math.sqrt(figures["squared_error"])
    if error is None:
        return {"loss in tuning": f"{figures['loss']:.4g}"} if figures.get("loss") else {}
    text = f"RMSE {rounded(error)}" if is_regression else f"{error:.2%}"
    if (spread := estimate.get("std_error")) is not None:
        text += f" +/- {rounded(spread, 2)}" if is_regression else f" +/- {spread:.2%}"
    if "absolute_error" in figures:
        text += f", MAE {rounded(figures['absolute_error'])}"
    by = f", by {quoted(estimate['column'])}" if estimate.get("column") else ""
    lines = {"estimated error": text}
    if baseline := facts["baseline"]:
        lines["baseline error"] = baseline_text(baseline["error"], baseline["class"])
    return lines | {"held out": _HELD_OUT[estimate.get("held_out", "rows")] + by}


def _importance_lines(importances: dict[str, float] | None) -> list[str]:
    if not importances:
        return []
    rows = [[name, f"{share:.1%}"] for name, share in importances.items()]
    if len(rows) > _FEATURES_SHOWN:
        rest = list(importances.values())[_FEATURES_SHOWN:]
        rows[_FEATURES_SHOWN:] = [[f"({len(rest):,} more)", f"{sum(rest):.1%}"]]
    return ["", *grid([["column", "importance"], *rows])]
