"""``nearvote info``, which is also what ``nearvote fit`` prints."""

import math
import sys
from argparse import Namespace
from typing import Any, TextIO

from nearvote._base.spelling import listing
from nearvote._space.columns import NumberColumn, TextColumn
from nearvote._table_model import TableModel
from nearvote.cli.messages import counted, labelled, show, show_json
from nearvote.cli.models import columns_of, estimator_of, label_texts, metric_of
from nearvote.cli.streams import load_model


def run(options: Namespace) -> None:
    show_model(load_model(options.model), options.json, sys.stdout)


def show_model(model: Any, as_json: bool, stream: TextIO) -> None:
    facts = _facts(model)
    if as_json:
        show_json(facts, stream)
    else:
        show(labelled(_lines(facts)), stream)


def _facts(model: Any) -> dict[str, Any]:
    estimator, columns = estimator_of(model), columns_of(model)
    has_classes = hasattr(estimator, "classes_")
    is_scaled = any(
        isinstance(column, NumberColumn) and column.is_scaled for column in columns or []
    )
    return {
        "task": "classification" if has_classes else "regression",
        "target": model.target if isinstance(model, TableModel) else None,
        "classes": label_texts(estimator) if has_classes else None,
        "rows": model.n_samples_fit_,
        "feature_count": model.n_features_in_,
        "features": columns and [column.name for column in columns],
        "categories": {
            column.name: column.categories
            for column in columns or []
            if isinstance(column, TextColumn)
        },
        "scale": "standard" if is_scaled else "none",
        "metric": metric_of(estimator),
        "k": model.n_neighbors_,
        "weights": repr(model.weights_),
        "leave_one_out": model.estimate if isinstance(model, TableModel) else _tuned_loss(model),
    }


def _tuned_loss(estimator: Any) -> dict[str, float]:
    results = getattr(estimator, "cv_results_", None)
    loss = float(results["loss"][results["chosen"].argmax()]) if results else math.nan
    return {"loss": loss} if math.isfinite(loss) else {}


def _lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    estimate, classes, features = facts["leave_one_out"], facts["classes"], facts["features"]
    scaling = "standardised" if facts["scale"] == "standard" else "none"
    if {"loss_scale_standard", "loss_scale_none"} <= estimate.keys():
        scaling += (
            f" (loss {estimate['loss_scale_standard']:.4g} standardised, "
            f"{estimate['loss_scale_none']:.4g} unscaled)"
        )
    one_hot = [f"{name} ({len(texts)})" for name, texts in facts["categories"].items()]
    lines = {
        "task": facts["task"],
        "target": facts["target"],
        "classes": classes and f"{len(classes):,}: {listing(classes)}",
        "rows": f"{facts['rows']:,}",
        "features": f"{len(features):,}: {listing(features, 30)}"
        if features
        else counted(facts["feature_count"], "unnamed column"),
        "one-hot": ", ".join(one_hot),
        "scaling": scaling,
        "metric": facts["metric"],
        "k": f"{facts['k']:,}",
        "weights": facts["weights"],
        "estimated error": _estimated_error(estimate),
    }
    return [(label, text) for label, text in lines.items() if text]


def _estimated_error(estimate: dict[str, float]) -> str | None:
    if "error" in estimate:
        return f"{estimate['error']:.2%} (leave-one-out)"
    if {"squared_error", "absolute_error"} <= estimate.keys():
        root = math.sqrt(estimate["squared_error"])
        return f"RMSE {root:.4g}, MAE {estimate['absolute_error']:.4g} (leave-one-out)"
    return (
        f"{estimate['loss']:.4g} (leave-one-out loss in tuning)" if estimate.get("loss") else None
    )
