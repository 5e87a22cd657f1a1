"""What release 0.2 wrote of its sharded estimators. tests/frozen_models.py made the files."""

import json
from pathlib import Path

import numpy as np
from sklearn.base import clone

import nearvote.dask
from frozen_models import sharded_answers, unpacked

FOLDER = Path(__file__).parents[1] / "models" / "v2_pickles"


def test_an_old_folder_gives_its_old_answers(client):
    models = [
        nearvote.dask.load(FOLDER / f"sharded_{each}") for each in ("classifier", "regressor")
    ]
    found = sharded_answers(*models)
    for key, old in json.loads((FOLDER / "sharded.answers").read_bytes()).items():
        np.testing.assert_allclose(found[key], old, rtol=1e-12, atol=1e-12, err_msg=key)


def test_old_unfitted_estimators_keep_their_parameters():
    classifier, regressor = map(clone, unpacked(FOLDER / "sharded.pickle.xz"))
    assert (classifier.estimator.metric, regressor.task_memory) == ("learned", "10 MB")
