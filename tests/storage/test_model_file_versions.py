"""Files that released versions wrote must load for good. Never rewrite those in tests/models.

Each JSON file holds queries, and the answers that the model gave before it was saved.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearvote
from model_surgery import members_of
from nearvote._storage.migration import VERSION

FOLDER = Path(__file__).parents[1] / "models"
MODELS = sorted(FOLDER.glob("*.nv"))


def test_every_version_has_a_file():
    documents = [json.loads(members_of(path.read_bytes())["model.json"]) for path in MODELS]
    assert {document["version"] for document in documents} == set(range(1, VERSION + 1))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_an_old_file_gives_its_old_answers(path):
    record = json.loads(path.with_suffix(".json").read_bytes())
    model, queries = nearvote.load(path), pd.DataFrame(record["queries"])
    assert (model.n_neighbors_, repr(model.weights_)) == (record["k"], record["weights"])
    if "shares" in record:
        assert model.predict(queries).tolist() == record["predictions"]
        np.testing.assert_allclose(model.predict_proba(queries), record["shares"], atol=1e-12)
    else:
        np.testing.assert_allclose(model.predict(queries), record["predictions"], atol=1e-12)
    if "sets" in record:
        assert model.predict_set(queries, 0.8).tolist() == record["sets"]
    if "intervals" in record:
        old = np.array(record["intervals"])
        if np.min(model.training_targets_) >= 0:  # later releases cut these at 0
            old = old.clip(0)
        np.testing.assert_allclose(model.predict_interval(queries, 0.8), old)


PICKLES = json.loads((FOLDER / "v1_pickles.json").read_bytes())
needs_numpy_2 = pytest.mark.skipif(np.__version__ < "2", reason="the pickles hold NumPy 2's arrays")


@needs_numpy_2
@pytest.mark.parametrize("name", PICKLES)
def test_an_old_pickle_gives_its_old_answers(name):
    record, old = PICKLES[name], pickle.loads((FOLDER / f"v1_{name}.pickle").read_bytes())
    for model in [old, pickle.loads(pickle.dumps(old))]:
        ask = getattr(model, record["method"])
        np.testing.assert_allclose(ask(record["queries"]), record["answers"], atol=1e-12)
        if name != "index":
            assert model.n_neighbors_ == record["k"]
            assert model.kneighbors(record["queries"], 3)[1].tolist() == record["neighbors"]
            np.testing.assert_allclose(ask(None)[:8], record["left_out"], atol=1e-12)


@needs_numpy_2
def test_an_old_model_with_weightless_rows_gives_evidence():
    model = pickle.loads((FOLDER / "v1_classifier.pickle").read_bytes())
    assert 0 < model.estimate_.std_error < 0.2
    assert np.isfinite(model.typicality(PICKLES["classifier"]["queries"])).all()
