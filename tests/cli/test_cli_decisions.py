"""Thresholds, reasons, baselines and the columns that moved."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score

import nearvote
from cli_support import called, refusal, succeeds

NAMES = ["=amount", "007", "noise"]


def claims(count, seed):
    """The rare class comes first in the alphabet."""
    rng = np.random.default_rng(seed)
    amount, region = rng.normal(size=count).round(3), rng.choice(["east", "west", "sea"], count)
    risk = amount + 1.5 * (region == "sea") + rng.normal(0, 0.7, count)
    table = pd.DataFrame(dict(zip(NAMES, [amount, region, rng.normal(size=count)], strict=True)))
    return table.assign(label=np.where(risk > 2.2, "a=claim", "none"), cost=risk.round(3))


TRAIN, TEST = claims(600, 0), claims(200, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decisions")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        TRAIN.to_csv("train.csv", index=False)
        TEST.to_csv("test.csv", index=False)
        TEST[:12].to_csv("few.csv", index=False)
        succeeds("fit train.csv --target label --drop cost -o learned.nv")
        succeeds("fit train.csv --target label --drop cost --metric euclidean -o fixed.nv")
        succeeds("fit train.csv --target cost --drop label --task regression --no-rows -o small.nv")
    return folder


@pytest.fixture(autouse=True)
def _inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def table(line):
    return pd.read_csv(io.BytesIO(succeeds(line).data), dtype={"reason_1": str, "reason_2": str})


def test_a_threshold_decides_and_the_evidence_follows_it():
    found = table(
        "predict learned.nv test.csv --threshold a=claim=0.15 --proba --coverage 0.8 --explain 2"
    )
    is_flagged = found["proba_a=claim"] >= 0.15
    assert (is_flagged & (found["proba_a=claim"] < 0.5)).any()
    assert_array_equal(found.prediction, np.where(is_flagged, "a=claim", "none"))
    assert found.prediction_set[is_flagged].str.contains("a=claim").all()
    assert (found.neighbor_1_label[is_flagged] == "a=claim").all()
    plain = table("predict learned.nv test.csv --explain 2")
    assert_array_equal(found.neighbor_1[~is_flagged], plain.neighbor_1[~is_flagged])
    strict = table("predict learned.nv test.csv --threshold none=0.85")
    assert_array_equal(strict.prediction, found.prediction)


@pytest.mark.parametrize("name", ["learned.nv", "fixed.nv"])
def test_reasons_are_the_largest_contributions_to_the_prediction(name):
    model, options = nearvote.load(name), "--reasons 2 --threshold a=claim=0.1"
    succeeds(f"predict {name} few.csv {options} -o out.parquet")
    found, values = pd.read_parquet("out.parquet"), model.contributions(TEST[:12])
    assert_allclose(values.sum(axis=2), model.predict_proba(TEST[:12]))
    own = values[np.arange(12), np.searchsorted(model.classes_, found.prediction), :-1]
    for rank, places in enumerate(np.argsort(-own).T[:2], 1):
        best = own[np.arange(12), places]
        assert_allclose(found[f"reason_{rank}_contribution"], np.where(best > 0, best, np.nan))
        assert found[f"reason_{rank}"][best > 0].tolist() == [NAMES[j] for j in places[best > 0]]
    assert {"'=amount", "007"} <= {*table(f"predict {name} few.csv {options}").reason_1}
    assert model.feature_importances_.argmin() == 2


def test_reasons_for_several_targets_or_labels_go_by_size_or_by_class():
    X = TRAIN[["cost", "noise"]]
    nearvote.WeightedNeighborsRegressor(9, weights="uniform").fit(X, X).save("targets.nv")
    nearvote.WeightedNeighborsClassifier(9, weights="uniform").fit(X, X > 0).save("labels.nv")
    for name in ("targets.nv", "labels.nv"):
        found = table(f"predict {name} few.csv --reasons 1")
        assert [found.reason_1_1.mode()[0], found.reason_1_2.mode()[0]] == ["cost", "noise"]
        assert (found.reason_1_1_contribution < 0).any() == (name == "targets.nv")


@pytest.mark.parametrize("metric", ["learned", "euclidean"])
def test_reasons_beside_free_text_dates_and_bad_rows(metric):
    def worded(rows):
        notes = [f"the car was {label} on road {i}" for i, label in enumerate(rows.label)]
        return rows.assign(note=notes, day=np.datetime64("2024-01-01") + np.arange(len(rows)) % 50)

    worded(TRAIN).to_csv("worded.csv", index=False)
    worded(TEST[:6]).assign(noise=["x", 1, 1, 1, 1, 1]).to_csv("new.csv", index=False)
    succeeds(f"fit worded.csv --target label --drop cost --metric {metric} -o worded.nv")
    options = "--allow-bad-rows --reasons 1 --threshold a=claim=0.1 --explain 1"
    found = table(f"predict worded.nv new.csv {options}")
    assert found.iloc[0].isna().all()
    assert ("note" in {*found.reason_1}) == (metric == "learned")
    assert "differ" not in succeeds("evaluate worded.nv worded.csv").text


def test_bad_thresholds_and_impossible_reasons_are_refused():
    assert "no class 'yes'" in refusal("predict fixed.nv few.csv --threshold yes=0.2")
    assert "twice" in refusal("predict fixed.nv few.csv --threshold none=0.2 --threshold none=0.3")
    assert "classifier" in refusal("predict small.nv few.csv --threshold none=0.2")
    assert "saved without them" in refusal("predict small.nv few.csv --reasons 1")
    for text in ("none", "none=2"):
        with pytest.raises(SystemExit, match="2"):
            called(f"predict fixed.nv few.csv --threshold {text}")


def test_the_baseline_stands_beside_the_error():
    rare = (TRAIN.label != "none").mean()
    assert f"{rare:.2%}, by always giving 'none'" in succeeds("info fixed.nv").text
    facts = json.loads(succeeds("info small.nv --json").text)
    assert facts["baseline"]["error"] == pytest.approx(TRAIN.cost.std(ddof=0))
    facts = json.loads(succeeds("evaluate small.nv test.csv --json").text)
    expected = np.sqrt(np.mean((TEST.cost - TRAIN.cost.mean()) ** 2))
    assert facts["baseline_error"] == pytest.approx(expected)


def test_evaluate_tells_how_the_rare_class_fares():
    model, is_rare = nearvote.load("learned.nv"), (TEST.label != "none").to_numpy()
    facts = json.loads(succeeds("evaluate learned.nv test.csv --json").text)
    precision = average_precision_score(is_rare, model.predict_proba(TEST)[:, 0])
    assert facts["average_precision"] == pytest.approx(precision)
    assert facts["baseline_error"] == pytest.approx(is_rare.mean())
    sets = model.predict_set(TEST)
    assert_allclose(facts["class_coverage"], [sets[is_rare, 0].mean(), sets[~is_rare, 1].mean()])
    assert f"{precision:.4f}, for 'a=claim'" in succeeds("evaluate learned.nv test.csv").text


@pytest.mark.parametrize(
    ("name", "column", "cells"),
    [
        ("learned.nv", "=amount", None),
        ("small.nv", "007", "lake"),
        ("fixed.nv", "007", "sea"),
        ("fixed.nv", "noise", TEST.noise + 1),
    ],
)
def test_evaluate_names_the_columns_that_moved(name, column, cells):
    assert "differ" not in succeeds(f"evaluate {name} test.csv").text
    TEST.assign(**{column: cells}).to_csv("moved.csv", index=False)
    (found,) = json.loads(succeeds(f"evaluate {name} moved.csv --json").text)["drift"]
    assert (found["name"], found["missing"]) == (column, cells is None)
    assert succeeds(f"evaluate {name} moved.csv").text.splitlines()[-1].startswith(column)
