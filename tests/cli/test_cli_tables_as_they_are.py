"""Missing cells, dates, vectors, groups and time reach the model as they do from Python."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nearvote
from cli_support import refusal, save, succeeds
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote._search import index
from nearvote.cli.arguments import METRICS

FIT = "fit table --target label -o new.nv --json"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def customers(count=120):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "spent": rng.normal(50, 20, count).round(2),
            "plan": rng.choice(["basic", "none", "plus"], count),
            "children": rng.choice(["1", "2", "more"], count),
            "joined": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(rng.integers(900, size=count), "D"),
        }
    )
    labels = np.where(frame["spent"] + 60 * (frame["plan"] == "plus") > 80, "stay", "leave")
    return frame.mask(rng.random(frame.shape) < 0.2), labels


FRAME, LABELS = customers()


def write(frame, labels=LABELS, **options):
    frame.assign(label=labels).to_csv("table", index=False, **options)


def fitted(flags=""):
    outcome = succeeds(f"{FIT} {flags}")
    return json.loads(outcome.text) | {"messages": outcome.messages}


def shares(flags=""):
    rows = succeeds(f"predict new.nv table --proba {flags}").rows[1:]
    return np.array([row[1:] for row in rows], float)


@pytest.fixture(scope="module")
def estimator():
    return Classifier().fit(FRAME, LABELS)


@pytest.mark.parametrize("marker", ["", "NA", "n/a", "?", "NULL", "nan", "#N/A", r"\N"])
def test_it_is_the_estimator_however_a_missing_cell_is_spelled(estimator, marker):
    write(FRAME, na_rep=marker)
    facts = fitted()
    assert (facts["rows"], facts["features"], facts["metric"]) == (120, list(FRAME), "learned")
    assert facts["estimate"]["error"] == estimator.estimate_.error
    importances = dict(zip(FRAME, estimator.feature_importances_, strict=True))
    assert facts["importances"] == pytest.approx(importances)
    assert list(facts["importances"]) == sorted(importances, key=importances.get, reverse=True)
    assert shares() == pytest.approx(estimator.predict_proba(FRAME), abs=1e-12)


def test_parquet_gives_the_same_model(estimator):
    FRAME.assign(label=LABELS).to_parquet("table")
    fitted()
    assert shares() == pytest.approx(estimator.predict_proba(FRAME), abs=1e-12)


def test_a_model_from_python_takes_the_file(estimator):
    estimator.save("new.nv")
    write(FRAME, na_rep="NA", date_format="%d %b %Y")
    assert shares() == pytest.approx(estimator.predict_proba(FRAME), abs=1e-12)


def test_another_word_for_a_missing_cell_can_be_named(estimator):
    write(FRAME, na_rep="k.A.")
    assert "'k.A.' is not a" in refusal(FIT)
    fitted("--missing k.A.")
    assert shares("--missing k.A.") == pytest.approx(estimator.predict_proba(FRAME), abs=1e-12)


def test_a_row_of_missing_cells_is_answered():
    write(FRAME)
    fitted()
    save("table", "spent,plan,children,joined\n,,,\nNA,?,-,none\n")
    first, second = shares()
    assert first.tolist() == second.tolist()


def test_a_fixed_metric_names_the_way_out():
    write(FRAME)
    assert "--metric learned" in refusal(f"{FIT} --metric l2")
    whole = FRAME.drop(columns="joined").dropna()
    assert fitted("--metric l2 --allow-bad-rows")["rows"] == len(whole)


def test_naming_k_and_the_weights_fixes_the_metric_only_for_numbers():
    write(FRAME)
    assert fitted("-k 5 --weights uniform")["metric"] == "learned"
    write(FRAME[["spent"]].fillna(50))
    assert fitted("-k 5 --weights uniform")["metric"] == "euclidean"


def test_a_new_category_is_answered_aloud(estimator):
    estimator.save("new.nv")
    changed = FRAME.replace("plus", "gold")
    write(changed)
    assert "The first is 'gold'" in succeeds("predict new.nv table").messages
    assert not succeeds("predict new.nv table --allow-new-categories").messages
    assert shares() == pytest.approx(estimator.predict_proba(changed), abs=1e-12)


def test_the_order_of_day_and_month_is_shown_or_asked_for(estimator):
    estimator.save("new.nv")
    write(FRAME, date_format="%m/%d/%Y")
    assert shares() == pytest.approx(estimator.predict_proba(FRAME), abs=1e-12)
    early = FRAME[FRAME["joined"].dt.day <= 12]
    write(early, "stay", date_format="%d/%m/%Y")
    assert "column 'joined'" in refusal("predict new.nv table")
    assert shares("--date-order dmy") == pytest.approx(estimator.predict_proba(early), abs=1e-12)
    save("table", "spent,plan,children,joined\n1,plus,1,2023-02-30\n")
    assert "row 2, column 'joined': '2023-02-30' is not a date" in refusal("predict new.nv table")


def visits():
    """Each of 40 patients is seen 5 times, and the labels are chance."""
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(40, 3)).repeat(5, axis=0) + rng.normal(0, 0.05, (200, 3))
    frame = pd.DataFrame(rows.round(4), columns=[*"abc"])
    return frame, rng.choice(["ill", "well"], 40).repeat(5), np.arange(40).repeat(5)


@pytest.mark.parametrize(
    ("name", "form", "flags"),
    [
        ("patient_id", "{}", ""),
        ("PatientID", "P{}", ""),
        ("patientid", "P{}", "--features a,b,c"),
        ("who", "P{}", "--group who"),
    ],
)
def test_a_repeated_id_is_the_group_and_no_feature(name, form, flags):
    frame, labels, patients = visits()
    frame["visit_id"] = [*range(199), 7]
    write(frame.assign(**{name: [form.format(each) for each in patients]}), labels)
    facts = fitted(flags)
    assert facts["features"] == [*"abc"]
    assert (facts["estimate"]["held_out"], facts["estimate"]["column"]) == ("groups", name)
    assert facts["estimate"]["error"] > 0.25
    assert f"whole groups, by {name!r}" in succeeds("info new.nv").text


@pytest.mark.parametrize("start", [0.5, pd.Timestamp("2024-01-01")])
def test_time_is_the_estimators(start):
    frame, labels, _ = visits()
    steps = np.random.default_rng(2).permutation(200)
    times = start + (steps if start == 0.5 else pd.to_timedelta(steps, "h"))
    write(frame := frame.assign(seen=times), labels)
    facts, expected = fitted("--time seen"), Classifier().fit(frame, labels, time=times).estimate_
    assert [*nearvote.load("new.nv").feature_names_in_] == [*"abc", "seen"]
    assert (facts["estimate"]["held_out"], facts["estimate"]["error"]) == ("time", expected.error)


def test_sample_weights_are_the_estimators():
    frame, labels, patients = visits()
    write(frame.assign(count=patients % 3), labels)
    fitted("--sample-weight count -k 7 --weights uniform --scale none")
    expected = Classifier(7, weights="uniform").fit(frame, labels, patients % 3)
    assert shares() == pytest.approx(expected.predict_proba(frame), abs=1e-12)
    write(frame.assign(count=patients - 1), labels)
    assert "row 2, column 'count': a weight cannot" in refusal(f"{FIT} --sample-weight count")


@pytest.mark.parametrize("metric", METRICS[2:])
def test_every_metric_takes_a_column_of_vectors(metric):
    kind = pa.list_(pa.float32()) if len(metric) % 2 else pa.list_(pa.float64(), 2)
    rows = np.random.default_rng(3).uniform(-1, 1, (120, 2)).astype(np.float32)
    rows[rows < -0.5] = 0
    table = pa.table({"vector": pa.array(rows.tolist(), kind), "label": LABELS})
    pq.write_table(table, "table")
    assert fitted(f"--metric {metric} -k 5 --weights uniform --scale none")["features"] == [
        "vector"
    ]
    expected = Classifier(5, weights="uniform", metric=metric).fit(rows, LABELS)
    assert shares() == pytest.approx(expected.predict_proba(rows), abs=1e-12)
    for frame in [table, table.to_pandas()]:
        assert nearvote.load("new.nv").predict_proba(frame) == pytest.approx(shares(), abs=1e-12)
    expected.save("new.nv")
    assert shares() == pytest.approx(expected.predict_proba(rows), abs=1e-12)


def test_vectors_mix_with_other_columns_and_may_be_missing():
    vectors = np.random.default_rng(3).normal(size=(120, 3)).tolist()
    vectors[4] = None
    FRAME.assign(vector=vectors, label=LABELS).to_parquet("table")
    facts = fitted("--metric learned")
    assert (facts["rows"], facts["feature_count"]) == (120, 7)
    assert set(facts["importances"]) == {*FRAME, "vector"}
    assert shares() == pytest.approx(
        nearvote.load("new.nv").predict_proba(pd.read_parquet("table"))
    )
    vectors[6] = [1.0]
    FRAME.assign(vector=vectors).to_parquet("table")
    assert "row 7, column 'vector': its list has 1 number" in refusal("predict new.nv table")


def test_one_fixed_metric_takes_missing_cells():
    frame = FRAME[["spent"]].assign(age=FRAME["spent"][::-1].to_numpy())
    write(frame)
    fitted("--metric nan_euclidean -k 5 --weights uniform")
    expected = Classifier(5, weights="uniform", metric="nan_euclidean").fit(frame, LABELS)
    assert shares() == pytest.approx(expected.predict_proba(frame), abs=1e-12)


def test_haversine_takes_degrees_when_told():
    places = pd.DataFrame(np.random.default_rng(4).uniform(-1, 1, (120, 2)) * [90, 180])
    write(places.set_axis(["lat", "lon"], axis=1))
    assert "column 'lat': a latitude in radians" in refusal(f"{FIT} --metric haversine")
    fitted("--metric haversine --scale degrees -k 5 --weights uniform")
    radians = np.radians(places.to_numpy())
    expected = Classifier(5, weights="uniform", metric="haversine").fit(radians, LABELS)
    assert shares() == pytest.approx(expected.predict_proba(radians), abs=1e-12)


def test_info_builds_no_index_under_a_fixed_metric(monkeypatch):
    Classifier(metric="cosine").fit(np.eye(6), [0, 1] * 3).save("new.nv")
    monkeypatch.setattr(index.SearchIndex, "core", None)
    monkeypatch.setattr(index._core, "Index", None)
    assert "cosine" in succeeds("info new.nv").text


def test_a_file_of_version_1_gives_its_old_answers():
    old = Path(__file__).parents[1] / "models" / "v1_command"
    recorded = json.loads(old.with_suffix(".json").read_text(encoding="utf-8"))
    pd.DataFrame(recorded["queries"]).to_csv("table", index=False)
    save("new.nv", old.with_suffix(".nv").read_bytes())
    assert succeeds("predict new.nv table").rows[1:] == [[y] for y in recorded["predictions"]]
    assert shares() == pytest.approx(np.array(recorded["shares"]), abs=1e-12)
    assert "estimated error" in succeeds("info new.nv").text
