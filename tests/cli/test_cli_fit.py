"""What ``nearvote fit`` makes of a table's columns, and what it chooses."""

import json

import numpy as np
import pandas as pd
import pytest

import nearvote
from cli_support import TRAIN, enter_project, refusal, save, succeeds, with_cell, with_column
from nearvote._vote.weighting import NAMED_SCHEMES
from nearvote.cli.arguments import SCHEMES

FEATURES = ["Größe", "income", "city"]
RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)


def fit_line(rows, flags):
    save("table.csv", rows)
    return f"fit table.csv --target label -o new.nv --json {flags}"


def fitted(rows=TRAIN, flags=""):
    outcome = succeeds(fit_line(rows, flags))
    return json.loads(outcome.text) | {"messages": outcome.messages}


def test_it_standardises_where_that_helps_and_only_there():
    assert fitted(flags="--metric euclidean")["scale"] == "standard"
    signal, noise = RNG.normal(size=300), RNG.normal(0, 1e-3, (300, 8))
    rows = [[*"abcdefghi", "label"], *np.c_[signal, noise, signal > 0].tolist()]
    facts = fitted(rows, "--metric euclidean")
    assert facts["scale"] == "none"
    assert facts["leave_one_out"]["loss_scale_none"] < facts["leave_one_out"]["loss_scale_standard"]


def test_the_estimate_is_the_leave_one_out_error():
    error = fitted(flags="--metric euclidean")["leave_one_out"]["error"]
    labels = [row[-1] for row in TRAIN[1:]]
    assert error == pytest.approx(np.mean(nearvote.load("new.nv").predict() != labels))


def test_flags_override_each_choice():
    flags = "-k 7 --weights uniform --distance-power 2 --scale none --metric manhattan"
    facts = fitted(flags=flags + " --class-weight balanced")
    assert (facts["k"], facts["scale"], facts["metric"]) == (7, "none", "manhattan")
    model = nearvote.load("new.nv")
    assert model.weights_ == nearvote.weights.Uniform(distance_power=2)
    assert model.estimator.class_weight == "balanced"
    assert fitted(flags="-k 3,8 --scoring error")["k"] in (3, 8)


def test_every_named_scheme_is_on_offer():
    assert list(NAMED_SCHEMES) == SCHEMES
    for name, scheme in NAMED_SCHEMES.items():
        assert fitted(flags=f"--weights {name}")["weights"] == repr(scheme)


def test_flags_select_and_drop_columns():
    assert fitted(flags="--drop income --drop CITY")["features"] == ["Größe"]
    assert fitted(flags="--features city,income")["features"] == ["city", "income"]
    assert fitted(flags="--numeric id")["features"] == ["id", *FEATURES]
    assert "no column 'wage'" in refusal(fit_line(TRAIN, "--drop wage"))
    assert "cannot also be a feature" in refusal(fit_line(TRAIN, "--features label"))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("n", range(90)),
        ("n", RNG.permutation(150)[:90]),
        ("n", [*range(88), 3, 4]),
        ("index", [*range(45), *range(45)]),
        ("customerId", RNG.integers(20, size=90)),
        ("order_id", [10**18 + i for i in range(90)]),
        ("order no", RNG.choice(10**5, 90, replace=False)),
        ("name", [f"P-{i}" for i in range(90)]),
        ("day", [f"2024-03-{i % 9 + 1:02}" for i in range(90)]),
        ("blank", [""] * 90),
        ("remarks", ["", "", "call back"] * 30),
        ("source", ["survey"] * 90),
    ],
)
def test_columns_that_are_no_features_are_left_out_aloud(name, cells):
    facts = fitted(with_column(TRAIN, name, cells), "--metric euclidean -k 3")
    assert facts["features"] == FEATURES
    assert f"column '{name}' is not used" in facts["messages"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (np.sort(RNG.choice(10**6, 90, replace=False)), "may be an ID"),
        (["3 lb", *(f"{i}.5 kg" for i in range(89))], "'3 lb' is not a number in kg"),
        ([f"1/{i % 12 + 1}/2024" for i in range(90)], "'1/2/2024' may have the day or the month"),
    ],
)
def test_doubtful_columns_are_asked_about(cells, cause):
    rows = with_column(TRAIN, "extra", cells)
    assert cause in refusal(fit_line(rows, ""))
    assert fitted(rows, "--drop extra")["features"] == FEATURES


def test_categories_that_look_alike_stay_apart_aloud():
    facts = fitted(with_column(TRAIN, "hue", ["red", "Red", "blue"] * 30), "--metric euclidean")
    assert facts["categories"]["hue"] == ["blue", "Red", "red"]
    assert "'Red' and 'red' look alike" in facts["messages"]


def test_whole_measurements_are_features():
    rows = with_column(TRAIN, "price", RNG.choice(10**5, 90, replace=False))
    assert fitted(with_column(rows, "age", RNG.integers(18, 80, 90)))["feature_count"] == 5


def test_one_stray_word_does_not_make_categories():
    rows = with_cell(with_column(TRAIN, "rooms", [1, 2, 3] * 30), 9, "rooms", "many")
    assert "row 9, column 'rooms': 'many' is not a number" in refusal(fit_line(rows, ""))
    assert fitted(rows, "--text rooms")["categories"]["rooms"] == ["1", "2", "3", "many"]


def test_a_continuous_target_needs_a_task():
    assert "Add --task regression" in refusal(fit_line(TRAIN, "--target income"))
    facts = fitted(flags="--target Größe --task regression")
    assert facts["task"] == "regression"
    assert facts["categories"]["label"] == ["007", "früh", "yes"]
    assert facts["leave_one_out"]["squared_error"] < 2


@pytest.mark.parametrize(
    "labels", [["007", "7", "7.0"], ["yes", "no", "none"], ["TRUE", "FALSE"], ["-1", "10", "2"]]
)
def test_labels_come_back_as_typed(labels):
    rows = [["x", "label"], *([i + 0.5, label] for i, label in enumerate(labels * 2))]
    fitted(rows, "-k 1")
    assert succeeds("predict new.nv table.csv").rows[1:] == [[label] for label in labels * 2]
    assert json.loads(succeeds("evaluate new.nv table.csv --json").text)["accuracy"] == 1


def test_a_rare_spelling_of_a_label_is_asked_about():
    rows = with_cell(TRAIN, 9, "label", "Yes")
    assert "'Yes' may be a slip for 'yes'" in refusal(fit_line(rows, ""))
    assert fitted(rows, "--text label")["classes"] == ["007", "Yes", "früh", "yes"]


def test_words_in_column_names_may_be_joined_otherwise():
    rows = [[1.5, 2.5, "a"], [2.5, 1.5, "b"]]
    fitted([["unit price", "x1_1", "label"], *rows], "-k 1")
    for name in ["unit_price", "UnitPrice", "unit.price"]:
        save("new.csv", [[name, "x1_1", "label"], *rows])
        assert succeeds("predict new.nv new.csv").text == "prediction\na\nb\n"
    save("new.csv", [["unit price", "x11", "label"], *rows])
    assert "no column 'x1_1'" in refusal("predict new.nv new.csv")


def test_the_order_of_the_rows_changes_no_prediction():
    answers = []
    for rows in (TRAIN, [TRAIN[0], *sorted(TRAIN[1:], key=lambda row: row[-1])]):
        fitted(rows)
        answers.append(nearvote.load("new.nv").predict_proba(pd.read_csv("test.csv")))
    assert answers[0] == pytest.approx(answers[1], abs=1e-12)


def test_a_model_without_rows_gives_all_but_explanations():
    assert fitted(flags="--no-rows")["bins"] == nearvote.load("new.nv").n_bins_ > 0
    assert "accuracy" in succeeds("evaluate new.nv test.csv").text
    assert len(succeeds("predict new.nv test.csv --proba --coverage 0.8").rows) == 31
    assert "saved without them" in refusal("predict new.nv test.csv --explain 1")
    assert "learned metric only" in refusal(fit_line(TRAIN, "--no-rows --metric cosine"))


def test_tiny_tables():
    assert "no rows to learn from" in refusal(fit_line(TRAIN[:1], ""))
    assert "no column to use" in refusal(fit_line([row[-1:] for row in TRAIN], ""))
    assert fitted(TRAIN[:2])["k"] == 1
    assert "-k 200 is too large" in refusal(fit_line(TRAIN, "-k 200"))
