"""The pickles of release 0.2 give their old answers. tests/frozen_models.py made them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import nearvote
from frozen_models import QUERIES, answers, unpacked

FOLDER = Path(__file__).parents[1] / "models" / "v2_pickles"
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))

pytestmark = [
    pytest.mark.skipif(np.__version__ < "2", reason="the pickles hold NumPy 2's arrays"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]


def assert_old_answers(name, model):
    record = json.loads((FOLDER / f"{name}.json").read_bytes())
    found = answers(name, model, QUERIES[record["table"]])
    for key, old in record["answers"].items():
        new, old = np.array(found[key]), np.array(old)
        if key == "sets":  # later releases add the predicted class to a set that lacks it
            winners = np.eye(old.shape[1], dtype=bool)[np.argmax(found["predict_proba"], 1)]
            new, old = new | winners, old | winners
        if key == "intervals" and name != "auto_regressor":  # and cut those of positive targets
            new, old = new.clip(0), old.clip(0)
        if old.dtype.kind == "f":
            np.testing.assert_allclose(new, old, rtol=1e-12, atol=1e-12, err_msg=key)
        else:
            np.testing.assert_array_equal(new, old, err_msg=key)


@pytest.mark.parametrize("name", NAMES)
def test_an_old_pickle_answers_as_it_did_and_can_be_stored_again(name, tmp_path):
    model = unpacked(FOLDER / f"{name}.pickle.xz")
    assert_old_answers(name, model)
    assert_old_answers(name, pickle.loads(pickle.dumps(model)))
    if hasattr(model, "save"):
        model.save(tmp_path / "model.nv")
        assert_old_answers(name, nearvote.load(tmp_path / "model.nv"))


def test_an_old_model_takes_more_rows():
    model = unpacked(FOLDER / "learned_classifier.pickle.xz")
    model.partial_fit(QUERIES["mixed"], ["new"] * 14)
    assert model.kneighbors(QUERIES["mixed"], 1)[1].ravel().tolist() == [*range(90, 104)]
