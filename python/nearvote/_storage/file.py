"""Saving and loading models. docs/model-file.md defines the format.

This is the one place that maps the file's names to an estimator's state. The names are fixed for
good; when the state changes, the mapping follows.
"""

import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from nearvote._base.atomic import replacing
from nearvote._base.runtime import thread_count
from nearvote._base.validation import as_masses, require_choice, require_count
from nearvote._classifier import WeightedNeighborsClassifier
from nearvote._index import NeighborIndex
from nearvote._regressor import WeightedNeighborsRegressor
from nearvote._search.neighbors import whole_rows
from nearvote._space.columns import Column, NumberColumn, TextColumn, encoded_width
from nearvote._storage.archive import Archive, write_archive
from nearvote._storage.values import ValueWriter, read_value
from nearvote._table_model import TableModel
from nearvote.weights import Scheme

FORMAT = "nearvote model"
VERSION = 1

Model = WeightedNeighborsClassifier | WeightedNeighborsRegressor | TableModel

ESTIMATORS: dict[str, Any] = {
    "classification": WeightedNeighborsClassifier,
    "regression": WeightedNeighborsRegressor,
}
_SEARCH_OPTIONS = ["metric", "p", "metric_params", "algorithm", "expected_k"]

#: A part of the document: names and their values.
Section = dict[str, Any]


def save(model: Any, path: str | PathLike[str]) -> None:
    """Writes a fitted model. If that fails, whatever was at ``path`` is still there."""
    with replacing(path) as file:
        write_model(model, file)


def write_model(model: Any, file: BinaryIO) -> None:
    estimator = model.estimator if isinstance(model, TableModel) else model
    task = next((task for task, kind in ESTIMATORS.items() if type(estimator) is kind), None)
    if task is None:
        raise ValueError(
            f"A model file holds no code, so it cannot hold the subclass {type(model).__name__}."
        )
    check_is_fitted(estimator, "weights_")
    values = ValueWriter()
    document: dict[str, Any] = {"format": FORMAT, "version": VERSION, "task": task}
    for title, section in _sections(estimator).items():
        document[title] = section and {
            name: values.write(value, f"{title}/{name}") for name, value in section.items()
        }
    document["table"] = _table_section(model) if isinstance(model, TableModel) else None
    write_archive(file, document, values.arrays)


def load(path: str | PathLike[str]) -> Model:
    """Reads a model written by ``model.save`` or by ``nearvote fit``.

    No code from the file is run, nothing is tuned again, and the predictions are those of the model
    that was saved.

    Returns
    -------
    model : WeightedNeighborsClassifier, WeightedNeighborsRegressor or TableModel
        The last for a file made by the command.

    Raises
    ------
    ValueError
        If the file is not a model, or is truncated, damaged, oversized or of a newer version.
    """
    with Path(path).open("rb") as file:
        return read_model(file, str(path))


def read_model(file: BinaryIO, name: str) -> Model:
    try:
        return _model(Archive(file))
    except MemoryError:
        raise
    # Given malformed input, zipfile, json and NumPy raise a dozen kinds of error between them.
    except Exception as error:
        cause = str(error) if isinstance(error, ValueError) else f"it is malformed ({error!r})"
        raise ValueError(f"Cannot load {name}: {cause.rstrip('.')}.") from error


def _sections(estimator: Any) -> dict[str, Section | None]:
    state = estimator.__getstate__()
    index, outcomes, masses = state["_data"]
    search = index.__getstate__()
    if given := search["metric_params"]:
        arrays = {
            name: np.array(value, float) for name, value in given.items() if value is not None
        }
        search["p"] = arrays.pop("p")[()] if "p" in arrays else search["p"]
        search["metric_params"] = arrays
    parameters = estimator.get_params(deep=False)
    if not isinstance(parameters["random_state"], int | np.integer):
        parameters["random_state"] = None  # a generator has done its part: it drew the tie seed
    return {
        "parameters": parameters,
        "data": {
            "rows": search["X"],
            "outcomes": outcomes,
            "sample_weights": masses,
            "classes": state.get("classes_"),
            "feature_names": state.get("feature_names_in_"),
        },
        "search": {name: search[name] for name in _SEARCH_OPTIONS},
        "vote": {
            "scheme": state["weights_"],
            "k": state["n_neighbors_"],
            "rank_weights": state["rank_weights_"],
            "dimension": state["dimension_"],
            "distance_ties": state["_tie_rule"][0],
            "tie_seed": state["_tie_rule"][1],
            "class_weights": state.get("class_weight_"),
        },
        "tuning": state.get("cv_results_"),
    }


def _table_section(model: TableModel) -> Section:
    columns = [
        {"name": column.name, "categories": column.categories}
        if isinstance(column, TextColumn)
        else {"name": column.name, "center": column.center, "factor": column.factor}
        for column in model.columns
    ]
    return {"target": model.target, "columns": columns, "estimate": model.estimate}


def _model(archive: Archive) -> Model:
    document = archive.document()
    _require(document["format"] == FORMAT, "format")
    if (version := require_count("version", document["version"])) > VERSION:
        raise ValueError(
            f"it is in version {version} of the format, and this nearvote reads up to version "
            f"{VERSION}. Install a newer nearvote."
        )

    def section(title: str) -> Section:
        return {name: read_value(node, archive.array) for name, node in document[title].items()}

    task = require_choice("task", document["task"], ESTIMATORS)
    estimator = ESTIMATORS[task](**section("parameters"))
    data, vote = section("data"), section("vote")
    state = {**vars(estimator), **_data_state(data), **_vote_state(vote)}
    count = state["n_samples_fit_"]
    _require(state["dimension_"] <= state["n_features_in_"], "dimension")
    if task == "classification":
        state |= _class_state(data["classes"], vote["class_weights"])
        _require(_is_array(data["outcomes"], [np.int32], (count,)), "outcomes")
    else:
        _require(_is_array(data["outcomes"], [float], (count,), (count, None)), "outcomes")
    if document["tuning"] is not None:
        state["cv_results_"] = _tuning_results(section("tuning"))
    masses = data["sample_weights"]
    _require(masses is None or _is_array(masses, [float], (count,)), "sample_weights")
    masses = as_masses(masses, count)
    _require(state["n_neighbors_"] <= whole_rows(count if masses is None else masses.sum()), "k")
    index = _index(data["rows"], section("search"), estimator.n_jobs)
    estimator.__setstate__({**state, "_data": (index, data["outcomes"], masses)})
    return estimator if document["table"] is None else _table_model(estimator, document["table"])


def _data_state(data: Section) -> Section:
    _require(_is_array(data["rows"], [np.float32, float], (None, None)), "rows")
    count, width = data["rows"].shape
    state = {"n_samples_fit_": count, "n_features_in_": width}
    if (names := data["feature_names"]) is not None:
        _require(_is_array(names, [object], (width,)) and _are(str, names), "feature_names")
        state["feature_names_in_"] = names
    return state


def _vote_state(vote: Section) -> Section:
    _require(isinstance(vote["scheme"], Scheme), "scheme")
    _require(_is_array(vote["rank_weights"], [float], (None,)), "rank_weights")
    ties = require_choice("distance_ties", vote["distance_ties"], ["share", "index", "random"])
    _require(ties != "random" or type(vote["tie_seed"]) is int, "tie_seed")
    return {
        "weights_": vote["scheme"],
        "n_neighbors_": require_count("k", vote["k"]),
        "rank_weights_": vote["rank_weights"],
        "dimension_": require_count("dimension", vote["dimension"]),
        "_tie_rule": (ties, vote["tie_seed"]),
    }


def _class_state(classes: Any, weights: Any) -> Section:
    _require(isinstance(classes, np.ndarray) and classes.ndim == 1, "classes")
    _require(weights is None or _is_array(weights, [float], classes.shape), "class_weights")
    return {"classes_": classes, "class_weight_": weights}


def _tuning_results(tuning: Section) -> Section:
    schemes = tuning["weights"]
    _require(isinstance(schemes, list) and _are(Scheme, schemes), "weights")
    for name, kind in {"n_neighbors": int, "loss": float, "std_error": float}.items():
        _require(_is_array(tuning[name], [kind], (len(schemes),)), name)
    _require(_is_array(tuning["chosen"], [bool], (len(schemes),)), "chosen")
    return tuning


def _index(rows: NDArray[Any], search: Section, n_jobs: Any) -> NeighborIndex:
    for value in (search["metric_params"] or {}).values():
        _require(_is_array(value, [float], (None,), (None, None)), "metric_params")
    # The file may come from a larger machine.
    threads = min(thread_count(n_jobs), thread_count(None))
    return NeighborIndex(rows, n_jobs=threads, **{name: search[name] for name in _SEARCH_OPTIONS})


def _table_model(estimator: Any, table: Section) -> TableModel:
    columns = [_column(entry) for entry in table["columns"]]
    _require(encoded_width(columns) == estimator.n_features_in_, "columns")
    _require(len({column.name for column in columns}) == len(columns), "columns")
    _require(isinstance(table["target"], str), "target")
    _require(_are_finite(table["estimate"].values()), "estimate")
    return TableModel(estimator, columns, table["target"], table["estimate"])


def _column(entry: Mapping[str, Any]) -> Column:
    _require(isinstance(entry["name"], str), "name")
    if "categories" in entry:
        categories = entry["categories"]
        _require(isinstance(categories, list) and _are(str, categories), "categories")
        return TextColumn(entry["name"], tuple(categories))
    _require(_are_finite([entry["center"], entry["factor"]]), "center or factor")
    return NumberColumn(entry["name"], float(entry["center"]), float(entry["factor"]))


def _require(holds: bool, name: str) -> None:
    if not holds:
        raise ValueError(f"its entry for {name} is not valid")


def _are(kind: type, values: Any) -> bool:
    return all(isinstance(value, kind) for value in values)


def _are_finite(values: Any) -> bool:
    return all(type(value) in (int, float) and math.isfinite(value) for value in values)


def _is_array(value: Any, dtypes: list[type], *shapes: tuple[int | None, ...]) -> bool:
    """None in a shape stands for any length."""
    if not isinstance(value, np.ndarray) or value.dtype not in dtypes:
        return False
    return any(
        len(shape) == value.ndim
        and all(wanted in (None, length) for wanted, length in zip(shape, value.shape, strict=True))
        for shape in shapes
    )
