"""Bringing what earlier releases saved or pickled up to the current version of the document."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearvote._base.validation import require_count
from nearvote._storage import columns
from nearvote._storage.entries import Document, require

FORMAT = "nearvote model"
VERSION = 3


def require_known_version(document: Document, kind: str = FORMAT, newest: int = VERSION) -> int:
    require(document["format"] == kind, "format")
    if (version := require_count("version", document["version"])) > newest:
        raise ValueError(
            f"it is in version {version} of the format, and this nearvote reads up to version "
            f"{newest}. Install a newer nearvote."
        )
    return version


def migrated(document: Document) -> Document:
    for step in (_from_version_1, _from_version_2)[require_known_version(document) - 1 :]:
        document = step(document)
    return document


def _from_version_2(old: Document) -> Document:
    learned = old["learned"] and dict(old["learned"])
    if learned:
        del learned["date_columns"], learned["importances"]
    data, search, held = old["data"], old["search"] | {"axes": None}, old["calibration"]
    count = len(data["outcomes"])
    if search["metric"] == "mahalanobis":
        search["center"] = np.quantile(data["rows"], 0.5, axis=0, method="lower").astype(float)
    # Its metric learned from every row, and it knew of clumps only that there were some.
    has_clumps = held is not None and held["held_out"] == "clumps"
    found = {
        "target_shape": data["outcomes"].shape[1:],
        "clumps": np.full((count, 2), -1, np.int32) if has_clumps else None,
        "folds": np.full(count, -1, np.int8) if learned else None,
        "bins": None,
        "fold_metrics": [],
    }
    return old | {
        "version": 3,
        "data": data | found,
        "space": columns.from_version_2(old["space"]),
        "search": search,
        "learned": learned,
        "bins": None,
        "vote": old["vote"] | {"tempers_matches": False, "medians": False},
        "calibration": held and held | {"flattered_rows": 0.0, "lots": None, "error_sizes": []},
    }


def _from_version_1(old: Document) -> Document:
    """Its sample weights are masses as they stand, and its rows of weight 0 stay in the index."""
    data, table = dict(old["data"]), old["table"]
    data |= {"weight_unit": 1.0, "row_count": len(data["rows"])}
    data |= dict.fromkeys(
        ["row_numbers", "groups", "times", "weightless_numbers", "weightless_rows"]
    )
    described = table and table["columns"]
    if table:
        data["feature_names"] = np.array([column["name"] for column in described], object)
    vote = {"vote_ties": old["parameters"].get("vote_ties", "first"), "smoothing": 0.0}
    return old | {
        "version": 2,
        "data": data,
        "space": {"columns": described, "kinds": None, "fills": None, "losses": {}},
        "learned": None,
        "vote": old["vote"] | vote,
        "calibration": None,
        "table": table and {"target": table["target"], "estimate": table["estimate"]},
    }


def document_of_old_pickle(
    task: str, parameters: Mapping[str, Any], state: Mapping[str, Any]
) -> Document:
    """Release 0.1 pickled an estimator's attributes. They hold all of a version 1 document."""
    index, outcomes, masses = state["_data"]
    search = index.__getstate__()
    return {
        "format": FORMAT,
        "version": 1,
        "task": task,
        "parameters": dict(parameters),
        "data": {
            "rows": search["X"],
            "outcomes": outcomes,
            "sample_weights": masses,
            "classes": state.get("classes_"),
            "feature_names": state.get("feature_names_in_"),
        },
        "search": search,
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
        "table": None,
    }
