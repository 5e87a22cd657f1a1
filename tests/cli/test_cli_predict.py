"""What ``predict`` and ``evaluate`` write, with models from the command and from Python."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import nearvote
from cli_support import TEST, enter_project, refusal, save, succeeds, with_cell, with_column
from nearvote._search import index
from nearvote.cli import queries
from nearvote.cli.tables import columnar
from samples import labelled
from subprocesses import posix_only

X, Y, Q = labelled("normal", 80, 3)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)


def column(outcome, place=0):
    return [row[place] for row in outcome.rows[1:]]


@pytest.mark.parametrize("name", ["o.csv", "o.TSV", "o.csv.gz", "o.tsv.gz", "o.parquet"])
def test_the_name_of_the_output_gives_its_format(name):
    line = "predict model.nv test.csv --keep id,city"
    expected = succeeds(line).rows
    succeeds(f"{line} -o {name}")
    if name.endswith("parquet"):
        out = pd.read_parquet(name)
    else:
        out = pd.read_csv(name, sep="\t" if "tsv" in name.lower() else ",", dtype=str)
    assert [list(out), *out.to_numpy().tolist()] == expected
    assert not name.endswith("gz") or gzip.decompress(Path(name).read_bytes())


def test_one_thread_builds_the_index_if_one_is_asked_for(monkeypatch):
    make_store, asked = index.make_store, []

    def recording(rows, geometry, algorithm, expected_k, threads, borrows):
        asked.append(threads)
        return make_store(rows, geometry, algorithm, expected_k, threads, borrows)

    monkeypatch.setattr(index, "make_store", recording)
    succeeds("predict model.nv test.csv --threads 1")
    assert asked == [1]


def test_batches_keep_the_order_of_the_rows(monkeypatch):
    frame = pd.read_csv("test.csv")
    frame.loc[[0, 11, 12, 13, 29], "income"] = None
    frame.to_parquet("new.parquet")
    line = "predict model.nv new.parquet --keep id --proba --allow-bad-rows"
    whole = succeeds(line)
    assert column(whole) == [row[0] for row in TEST[1:]]
    assert [i for i, label in enumerate(column(whole, 1)) if not label] == [0, 11, 12, 13, 29]
    monkeypatch.setattr(columnar, "_BATCH_ROWS", 11)
    monkeypatch.setattr(queries, "_BATCH_CELLS", 30)
    assert succeeds(line).text == whole.text


def test_parquet_keeps_the_types_of_labels_and_kept_columns():
    table = pa.table({"x": [0.5, 1.5], "day": pa.array([1, 2], pa.date32()), "label": [10, 2]})
    pq.write_table(table, "typed.parquet")
    succeeds("fit typed.parquet --target label -k 1 -o typed.nv")
    succeeds("predict typed.nv typed.parquet --keep day -o out.parquet")
    expected = pa.table({"day": table["day"], "prediction": table["label"]})
    assert pq.read_table("out.parquet") == expected


def test_no_rows_give_a_header():
    save("none.csv", TEST[:1])
    assert succeeds("predict model.nv none.csv --keep id").text == "id,prediction\n"
    assert "no rows to evaluate" in refusal("evaluate model.nv none.csv")


def test_formulas_stay_text_and_numbers_stay_numbers():
    formulas = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", '=HYPERLINK("a","b")']
    harmless = ["-1", "+2.5", "-1e-3", "-", "a=b", "a;=1", 'say "hi"']
    texts = formulas + harmless
    save("odd.csv", [["x", "=name", "y"], *([i + 0.5, t, t] for i, t in enumerate(texts))])
    succeeds("fit odd.csv --target y --features x -k 1 -o odd.nv")
    outcome = succeeds("predict odd.nv odd.csv --keep =name")
    assert outcome.rows[0] == ["'=name", "prediction"]
    assert column(outcome, 0) == column(outcome, 1) == [f"'{t}" for t in formulas] + harmless
    assert '"a;=1"' in outcome.text
    succeeds("predict odd.nv odd.csv -o out.parquet")
    assert pd.read_parquet("out.parquet")["prediction"].tolist() == texts


def test_control_characters_do_not_reach_the_terminal():
    save("odd.csv", [["x", "y\x1b[2J"], *([i + 0.5, f"\x1b[31mgrün {i % 2}"] for i in range(9))])
    for line in ["fit odd.csv --target 'y\x1b[2J' -o odd.nv", "evaluate odd.nv odd.csv"]:
        outcome = succeeds(line)
        assert r"\x1b[31m" in outcome.text
        assert "\x1b" not in outcome.text + outcome.messages


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o test.csv", "would replace the input test.csv"),
        pytest.param("-o link.csv", "would replace the input test.csv", marks=posix_only),
        ("-o model.nv --format csv", "would replace the input model.nv"),
        ("-o out.xlsx", "not a format"),
        ("-o nowhere/out.csv", "nowhere/out.csv: No such file"),
        ("-o out.csv --keep wage", "no column 'wage'"),
    ],
)
def test_a_refusal_changes_no_file(flags, cause):
    if "link.csv" in flags:
        Path("link.csv").symlink_to("test.csv")
    save("out.csv", "old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in refusal(f"predict model.nv test.csv {flags}")
    assert "would replace" in refusal("fit train.csv --target label -o ./train.csv")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_kept_column_cannot_hide_the_prediction():
    save("new.csv", with_column(TEST, "prediction", range(30)))
    assert "two columns called" in refusal("predict model.nv new.csv --keep prediction")


def test_a_new_category_is_an_error_unless_allowed():
    save("new.csv", with_cell(with_cell(TEST, 3, "city", "Oslo"), 2, "city", " KÖLN"))
    assert "row 3, column 'city': 'Oslo' is not one of" in refusal("predict model.nv new.csv")
    model = nearvote.load("model.nv")
    row = model.transform(pd.read_csv("test.csv"))[[1]]
    row[:, 2:] = 0
    shares = succeeds("predict model.nv new.csv --allow-new-categories --proba").rows[2][1:]
    assert list(map(float, shares)) == model.estimator.predict_proba(row)[0].tolist()


def test_a_model_from_a_data_frame_is_matched_by_name():
    model = nearvote.WeightedNeighborsClassifier().fit(pd.DataFrame(X, columns=[*"abc"]), Y)
    model.save("python.nv")
    frame = pd.DataFrame(Q, columns=[*"abc"])
    frame.assign(z=1)[[*"zcab"]].to_csv("new.csv")
    assert column(succeeds("predict python.nv new.csv")) == list(map(str, model.predict(frame)))
    assert json.loads(succeeds("info python.nv --json").text)["k"] == model.n_neighbors_


@pytest.mark.parametrize("header", [["p", "q", "r"], True, False])
def test_a_model_from_an_array_is_matched_by_position(header):
    model = nearvote.WeightedNeighborsRegressor(3).fit(X, X[:, :2])
    model.save("python.nv")
    pd.DataFrame(Q).to_csv("new.csv", header=header, index=False)
    outcome = succeeds("predict python.nv new.csv")
    assert outcome.rows[0] == ["prediction_1", "prediction_2"]
    assert np.array(outcome.rows[1:], float).tolist() == model.predict(Q).tolist()
    assert "takes 3 unnamed columns" in refusal("predict python.nv test.csv")
    assert "--proba is for classification" in refusal("predict python.nv new.csv --proba")


def test_a_table_in_place_of_the_model_is_refused():
    assert "test.csv: it is not a nearvote model" in refusal("predict test.csv model.nv")


def test_class_metrics_agree_with_scikit_learn(monkeypatch):
    monkeypatch.setattr(queries, "_BATCH_CELLS", 50)
    succeeds("fit test.csv --target label --drop Größe -o model.nv")
    facts = json.loads(succeeds("evaluate model.nv train.csv --json").text)
    frame, model = pd.read_csv("train.csv", dtype={"label": str}), nearvote.load("model.nv")
    pair = frame["label"], model.predict(frame)
    truth = frame["label"].to_numpy()[:, None] == model.classes_
    assert facts["labels"] == model.classes_.tolist()
    assert facts["confusion_matrix"] == metrics.confusion_matrix(*pair).tolist()
    assert facts["accuracy"] == model.score(frame, frame["label"]) < 1
    assert facts["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(*pair))
    assert facts["macro_f1"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
    assert facts["precision"] == pytest.approx(metrics.precision_score(*pair, average=None))
    assert facts["brier"] == pytest.approx(((model.predict_proba(frame) - truth) ** 2).sum() / 90)
    lines = [line.split() for line in succeeds("evaluate model.nv train.csv").text.splitlines()]
    assert lines[-1][:4] == ["yes", *map(str, facts["confusion_matrix"][2])]


def test_regression_metrics_agree_with_scikit_learn(monkeypatch):
    monkeypatch.setattr(queries, "_BATCH_CELLS", 50)
    succeeds("fit train.csv --target Größe --task regression -o size.nv")
    facts = json.loads(succeeds("evaluate size.nv test.csv --json").text)
    frame = pd.read_csv("test.csv", dtype={"label": str})
    pair = frame["Größe"], nearvote.load("size.nv").predict(frame)
    assert facts["rmse"] == pytest.approx(metrics.root_mean_squared_error(*pair))
    assert facts["mae"] == pytest.approx(metrics.mean_absolute_error(*pair))
    assert facts["r2"] == pytest.approx(metrics.r2_score(*pair))


def test_a_label_that_the_model_lacks_counts_as_an_error():
    save("new.csv", with_cell(TEST, 2, "label", "other"))
    outcome = succeeds("evaluate model.nv new.csv --json")
    assert "no class 'other'" in outcome.messages
    facts = json.loads(outcome.text)
    assert (facts["labels"][-1], facts["recall"][-1], facts["rows"]) == ("other", 0, 30)
