"""Files that released versions wrote must load for good. Never rewrite those in tests/models.

Each JSON file holds queries, and the answers that the model gave before it was saved.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearvote
from model_surgery import members_of
from nearvote._storage.file import VERSION

MODELS = sorted((Path(__file__).parents[1] / "models").glob("*.nv"))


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
