"""What the command needs to know of a model, whether it or Python made it."""

from typing import Any

from nearvote._space.columns import Column, NumberColumn
from nearvote._table_model import TableModel


def estimator_of(model: Any) -> Any:
    return model.estimator if isinstance(model, TableModel) else model


def columns_of(model: Any) -> list[Column] | None:
    """None for a model that was fitted on a plain array."""
    if isinstance(model, TableModel):
        return list(model.columns)
    names = getattr(model, "feature_names_in_", None)
    return None if names is None else [NumberColumn(name) for name in names]


def metric_of(estimator: Any) -> str:
    """The one it was fitted with, which ``set_params`` does not change."""
    index = estimator._training.index
    name = index._options["metric"]
    return f"{name}, p = {index._geometry.p:g}" if name == "minkowski" else name


def target_count(estimator: Any) -> int:
    outcomes = estimator._training.outcomes
    return outcomes.size // len(outcomes)


def label_texts(estimator: Any) -> list[str]:
    return [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
        for label in estimator.classes_
    ]
