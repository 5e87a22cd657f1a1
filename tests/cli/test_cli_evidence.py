"""Sets, intervals, typicality and neighbours in ``predict``, and their figures in ``evaluate``."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import nearvote
from cli_support import TEST, TRAIN, enter_project, refusal, save, succeeds, with_cell, with_column
from nearvote.cli import queries, ranking
from samples import labelled


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)
    monkeypatch.setattr(queries, "_BATCH_CELLS", 400)


def written(line):
    succeeds(f"predict {line} -o out.parquet")
    return pd.read_parquet("out.parquet")


def read(name):
    return pd.read_csv(name, dtype={"label": str})


def test_sets_and_typicality_are_the_models():
    model, frame = nearvote.load("model.nv"), read("test.csv")
    for flag, per_class in [("", False), ("--per-class", True)]:
        sets = [list(model.classes_[row]) for row in model.predict_set(frame, 0.95, per_class)]
        line = f"model.nv test.csv --coverage 0.95 {flag} --typicality"
        assert list(map(list, written(line)["prediction_set"])) == sets
        texts = [row[1] for row in succeeds(f"predict {line}").rows[1:]]
        assert texts == ["{" + "|".join(each) + "}" for each in sets]
    assert written(line)["typicality"].tolist() == model.typicality(frame).tolist()
    assert "too few rows" in refusal("predict model.nv test.csv --coverage 0.999")


def test_intervals_and_quantiles_are_the_models():
    succeeds("fit train.csv --target Größe --task regression -o size.nv")
    model, frame = nearvote.load("size.nv"), read("test.csv")
    out = written("size.nv test.csv --coverage 0.8 --quantiles 0.25,0.5")
    low, high = model.predict_interval(frame, 0.8)
    assert np.array_equal(out[["prediction_low", "prediction_high"]], np.c_[low, high])
    expected = model.predict_quantiles(frame, [0.25, 0.5])
    assert np.array_equal(out[["quantile_0.25", "quantile_0.5"]], expected)
    facts = json.loads(succeeds("evaluate size.nv test.csv --coverage 0.8 --json").text)
    assert facts["coverage"] == frame["Größe"].between(low, high).mean()
    assert facts["mean_interval_width"] == pytest.approx(np.mean(high - low))


@pytest.mark.parametrize("flags", ["", "--id name"])
def test_a_neighbour_is_named_as_in_the_training_file(flags):
    rows = with_column(TRAIN, "name", [f"=P{i}" for i in range(90)])
    rows = with_cell(with_cell(rows, 3, "label", ""), 9, "income", "lots")
    save("old.csv", [["A title"], *rows[:20], [], *rows[20:]])
    succeeds(f"fit old.csv --target label -k 1 --allow-bad-rows -o new.nv {flags}")
    save("new.csv", [rows[0], rows[1], rows[10], rows[40]])
    header, *found = succeeds("predict new.nv new.csv --explain 2").rows
    assert header[1:5] == [f"neighbor_1{end}" for end in ["", "_label", "_distance", "_share"]]
    names = ["'=P0", "'=P9", "'=P39"] if flags else ["3", "12", "43"]
    labels = [rows[place][4] for place in (1, 10, 40)]
    expected = zip(names, labels, strict=True)
    assert [row[1:] for row in found] == [[*each, "0", "1", "", "", "", ""] for each in expected]


def test_the_neighbours_are_those_of_explain_and_bad_rows_have_none():
    save("new.csv", with_cell(TEST, 5, "income", "lots"))
    out = written("model.nv new.csv --explain 3 --coverage 0.9 --typicality --allow-bad-rows")
    assert out.iloc[3].isna().all()
    found = pd.DataFrame(nearvote.load("model.nv").explain(read("test.csv").drop(3), top=3))
    found["row"] += 2
    for name, end in [
        ("row", ""),
        ("label", "_label"),
        ("distance", "_distance"),
        ("share", "_share"),
    ]:
        columns = out.drop(3)[[f"neighbor_{rank}{end}" for rank in (1, 2, 3)]]
        assert columns.to_numpy().ravel().tolist() == found[name].tolist()


def test_a_label_with_a_bar_is_quoted_in_a_set():
    save("old.csv", [["x", "label"], *([i + 0.5, ["a|b", "=c"][i % 2]] for i in range(40))])
    succeeds("fit old.csv --target label -k 4 --weights uniform -o new.nv")
    assert succeeds("predict new.nv old.csv --coverage 0.9").rows[9][1] == '{=c|"a|b"}'


def test_several_label_columns_are_predicted():
    X, y, Q = labelled("normal", 80, 3)
    model = nearvote.WeightedNeighborsClassifier(5).fit(X, np.c_[y, X[:, 0] > 0])
    model.save("python.nv")
    np.save("new.npy", Q)
    out = written("python.nv new.npy --proba --explain 1")
    assert np.array_equal(out[["prediction_1", "prediction_2"]], model.predict(Q))
    assert np.array_equal(out[["proba_2_0", "proba_2_1"]], model.predict_proba(Q)[1])
    assert out["neighbor_1"].tolist() == model.explain(Q, top=1)["row"].tolist()


@pytest.mark.parametrize("classes", [["007", "früh", "yes"], ["007", "yes"]])
def test_log_loss_auc_and_coverage_agree_with_scikit_learn(classes, monkeypatch):
    for name, rows in [("old.csv", TEST), ("new.csv", TRAIN)]:
        save(name, [row for row in rows if row[-1] in ["label", *classes]])
    succeeds("fit old.csv --target label --drop Größe --metric euclidean -o new.nv")
    facts = json.loads(succeeds("evaluate new.nv new.csv --json").text)
    model, frame = nearvote.load("new.nv"), read("new.csv")
    shares, truth = model.predict_proba(frame), frame["label"].to_numpy()[:, None] == model.classes_
    assert facts["log_loss"] == pytest.approx(metrics.log_loss(frame["label"], shares))
    scores = shares if len(classes) > 2 else shares[:, 1]
    auc = metrics.roc_auc_score(frame["label"], scores, multi_class="ovr")
    assert facts["auc"] == pytest.approx(auc)
    assert facts["coverage"] == model.predict_set(frame, 0.9)[truth].mean()


def test_the_auc_of_many_rows_is_counted_in_bins(monkeypatch):
    monkeypatch.setattr(ranking, "_KEPT_CELLS", 3000)
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([0.1, 1, 3], 5000)
    truth = (rng.random((5000, 1)) > shares.cumsum(axis=1)).sum(axis=1)
    gathered = ranking.Ranking(3)
    for rows in np.array_split(np.arange(5000), 7):
        gathered.add(truth[rows], shares[rows])
    expected = metrics.roc_auc_score(truth, shares, multi_class="ovr")
    assert gathered.area() == pytest.approx(expected, abs=1e-3)


def test_the_picture_shows_the_figures_and_labels_as_typed(monkeypatch):
    monkeypatch.setitem(pytest.importorskip("matplotlib").rcParams, "svg.fonttype", "none")
    save("old.csv", [[*row[:-1], row[-1].replace("yes", r"$\yes$")] for row in TRAIN])
    succeeds("fit old.csv --target label -k 5 -o new.nv")
    facts = json.loads(succeeds("evaluate new.nv old.csv --plot out.svg --json").text)
    drawn = Path("out.svg").read_text(encoding="utf-8")
    assert f"AUC {facts['auc']:.3f}" in drawn
    assert r">$\yes$<" in drawn
    succeeds("fit train.csv --target income --task regression -k 5 -o new.nv")
    succeeds("evaluate new.nv test.csv --plot out.png")
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    assert ".png, .svg or .pdf" in refusal("evaluate new.nv test.csv --plot out.csv")
    assert "no column" in refusal("evaluate model.nv test.csv --target wage --plot other.png")
    assert not Path("other.png").exists()
