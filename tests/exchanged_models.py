"""Shows that a model saved on one platform answers alike on the others. Not collected by pytest.

``python exchanged_models.py save FOLDER/PLATFORM`` fits models, and saves each with its answers.
``python exchanged_models.py check FOLDER`` loads those of every platform, and compares.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nearvote
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor

ROWS, QUERIES = 400, 200
CITIES = np.array(["Köln", "New York", "Zürich", "東京"])
#: The promise of docs/guarantees.md.
SCORE_TOLERANCE = 1e-12


def mixed(cells):
    """A table of numbers, text, dates and missing cells."""
    return {
        "size": cells[:, 0],
        "income": np.where(cells[:, 3] > 0.85, np.nan, cells[:, 1] * cells[:, 1] * 1e5),
        "city": CITIES[(cells[:, 2] * len(CITIES)).astype(int)],
        "day": (cells[:, 4] * 1000).astype(np.int64).astype("datetime64[D]"),
    }


def on_a_grid(cells):
    """Rows with many equal distances, which a different rounding would tell apart."""
    return np.floor(cells * 5) / 10


def mostly_zero(cells):
    return sparse.csr_array(np.where(cells > 0.5, cells, 0))


#: Each model, and how its rows are made from random cells, in ways that round alike anywhere.
CASES = {
    "learned": (Classifier(metric="learned"), mixed),
    "learned_regression": (Regressor(metric="learned"), mixed),
    "binned": (Classifier(voter_bins=32), mixed),
    "tuned": (Classifier(metric="euclidean"), lambda cells: cells.astype(np.float32)),
    "tied": (Classifier(8, weights="uniform"), on_a_grid),
    "optimal": (Classifier(30, weights="optimal", metric="manhattan"), on_a_grid),
    "cubic": (Classifier(8, weights="distance", p=3), on_a_grid),
    "cosine": (Classifier(8, weights="uniform", metric="cosine"), on_a_grid),
    "mahalanobis": (
        Classifier(
            8, weights="uniform", metric="mahalanobis", metric_params={"V": np.eye(6) + 0.3}
        ),
        on_a_grid,
    ),
    "haversine": (Classifier(8, weights="uniform", metric="haversine"), lambda cells: cells[:, :2]),
    "sparse": (Classifier(8, weights="distance", metric="cosine"), mostly_zero),
}


def answers(model, X):
    neighbors = model.kneighbors(X, 5, return_distance=False)
    if isinstance(model, Regressor):
        return {"neighbors": neighbors, "scores": model.predict(X)}
    return {"neighbors": neighbors, "scores": model.predict_proba(X), "labels": model.predict(X)}


def save(folder):
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    cells, queries = rng.random((ROWS, 6)), rng.random((QUERIES, 6))
    targets = cells[:, 0] + cells[:, 1] * cells[:, 2] + rng.normal(0, 0.1, ROWS)
    labels = np.array(["früh", "no", "yes"])[np.digitize(targets, [0.5, 1])]
    for name, (model, rows_of) in CASES.items():
        model.fit(rows_of(cells), targets if isinstance(model, Regressor) else labels)
        model.save(folder / f"{name}.nv")
        np.savez(folder / f"{name}.npz", queries=queries, **answers(model, rows_of(queries)))


def check(folder):
    platforms = sorted(folder.iterdir())
    assert len(platforms) > 1, f"{folder} must hold the models of several platforms"
    for platform in platforms:
        for name, (_, rows_of) in CASES.items():
            expected = np.load(platform / f"{name}.npz")
            found = answers(nearvote.load(platform / f"{name}.nv"), rows_of(expected["queries"]))
            case = f"{name} from {platform.name}"
            assert_allclose(
                found.pop("scores"), expected["scores"], 0, SCORE_TOLERANCE, False, case
            )
            for kind, values in found.items():
                assert_array_equal(values, expected[kind], f"{kind} of {case}")
        print(f"ok: {len(CASES)} models from {platform.name}")


if __name__ == "__main__":
    {"save": save, "check": check}[sys.argv[1]](Path(sys.argv[2]))
