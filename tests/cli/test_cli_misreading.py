"""Files that could be read in a plausible but wrong way, which no message would give away."""

import json
import subprocess
import sys
import time
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cli_support import (
    TEST,
    TRAIN,
    enter_project,
    reads_workbooks,
    refusal,
    save,
    succeeds,
    text_of,
    with_column,
)

FIT = "fit table --target label --metric euclidean -k 3 -o new.nv --json"
FEATURES = ["Größe", "income", "city"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)


def fitted(content=None, flags=""):
    if content is not None:
        save("table", content)
    return json.loads(succeeds(f"{FIT} {flags}").text)


def typed(rows):
    frame = pd.DataFrame(rows[1:], columns=rows[0]).astype({"Größe": float, "income": float})
    return pa.Table.from_pandas(frame.drop(columns="id"))


@pytest.mark.parametrize("header", [["2021", "2022"], ["a", "b"], ["", "b"]])
def test_a_class_named_like_the_target_does_not_move_the_header(header):
    rows = [[f"{i % 7}.5%", f"{i % 5}.5%", "label" if i % 9 == 4 else "no"] for i in range(40)]
    facts = fitted([[*header, "label"], *rows])
    assert (facts["features"], facts["rows"]) == (list(filter(None, header)), 40)


def test_a_class_is_not_taken_for_the_target_column():
    assert "there is no column 'yes'" in refusal("fit train.csv --target yes -o new.nv")


@pytest.mark.parametrize("marker", ["NA", "N/A", "null", "NaN", "?", "#N/A", r"\N"])
def test_a_missing_label_is_no_class(marker):
    rows = [*TRAIN[:4], [*TRAIN[4][:-1], marker], *TRAIN[5:]]
    save("table", rows)
    assert f"row 5, column 'label': {marker!r} stands for a missing value" in refusal(FIT)
    assert fitted(flags="--allow-bad-rows")["classes"] == ["007", "früh", "yes"]
    assert marker in fitted(flags="--text label")["classes"]


def test_text_in_parquet_is_never_a_missing_cell():
    pq.write_table(typed(TRAIN).set_column(3, "label", [["NA", "EU"] * 45]), "table")
    assert fitted()["classes"] == ["EU", "NA"]


def test_a_repeated_header_is_no_row():
    save("table", 2 * text_of([["colour", "label"], *[["red", "a"], ["blue", "b"]] * 5]))
    assert "row 12: it repeats the header" in refusal(FIT)
    assert fitted(flags="--allow-bad-rows")["classes"] == ["a", "b"]


@pytest.mark.parametrize("place", [1, 12, 31])
def test_a_row_of_empty_cells_keeps_its_place(place):
    expected = succeeds("predict model.nv test.csv").rows
    expected.insert(place, [""])
    save("table", [*TEST[:place], [""] * 5, *TEST[place:]])
    outcome = succeeds("predict model.nv table")
    assert outcome.rows == expected
    assert f"row {place + 1}." in outcome.messages
    assert fitted()["rows"] == 30


def test_a_blank_line_is_a_row_only_in_a_table_of_one_column():
    fitted([["x", "label"], *([i / 2, "ab"[i > 4]] for i in range(10))])
    save("table", "x\n\n0.1\n\n9\n")
    assert succeeds("predict new.nv table").rows[1:] == [[""], ["a"], [""], ["b"]]
    save("table", "x,z\n\n0.1,1\n9,1\n\n")
    outcome = succeeds("predict new.nv table")
    assert outcome.rows[1:] == [["a"], ["b"]]
    assert "skipped 1 blank line. The first is table, row 2." in outcome.messages


@pytest.mark.parametrize(("one", "other", "third"), [("1.1", "1.10", "1.100"), ("7", "007", "07")])
def test_spellings_that_training_told_apart_are_not_compared_as_numbers(one, other, third):
    fitted(with_column(TRAIN, "version", [one, other] * 45), "--text version")
    save("table", with_column(TEST, "version", [third] * 30))
    assert f"{third!r} is not one of the model's categories" in refusal("predict new.nv table")


def test_a_typed_number_finds_its_category():
    fitted(with_column(TRAIN, "code", ["007", "1.50"] * 45), "--text code")
    save("new.csv", with_column(TEST, "code", ["007", "1.50"] * 15))
    pq.write_table(typed(TEST).append_column("code", [[7, 1.5] * 15]), "new.pq")
    assert succeeds("predict new.nv new.pq").text == succeeds("predict new.nv new.csv").text


def test_a_few_digits_that_parquet_holds_as_text_are_categories():
    pq.write_table(typed(TRAIN).append_column("version", [["1.1", "1.10"] * 45]), "table")
    assert fitted()["categories"]["version"] == ["1.1", "1.10"]


@pytest.mark.parametrize("word", ["average", "total", "Sum"])
def test_a_known_category_is_no_row_of_totals(word):
    fitted([["kind", "label"], *[["poor", "a"], [word, "b"]] * 5])
    save("table", [["kind"], ["poor"], [word]])
    assert succeeds("predict new.nv table").rows[1:] == [["a"], ["b"]]


@pytest.mark.parametrize("name", ["amount_paid", "bid", "price_index", "rows_sold", "zip code"])
def test_a_name_that_only_ends_like_an_id_is_a_feature(name):
    amounts = np.random.default_rng(0).choice(np.arange(10**6, 9 * 10**6, 100), 90, replace=False)
    assert fitted(with_column(TRAIN, name, amounts))["features"] == [*FEATURES, name]


def test_fractions_and_flags_are_no_ids():
    rows = with_column(
        with_column(TRAIN, "pipe_id", np.arange(90) % 7 + 0.5), "has_id", [0, 1] * 45
    )
    assert fitted(rows)["features"] == [*FEATURES, "pipe_id", "has_id"]


@pytest.mark.parametrize("flags", ["", "--decimal ,"])
@pytest.mark.parametrize("name", ["new.pq", pytest.param("new.xlsx", marks=reads_workbooks)])
def test_typed_numbers_have_no_decimal_mark(flags, name):
    fitted([["x", "label"], *([10 * i + 0.5, "low" if i < 50 else "high"] for i in range(200))])
    pq.write_table(pa.table({"x": [Decimal("1.900")]}), "new.pq")
    pd.DataFrame({"x": [1.901]}).to_excel("new.xlsx", index=False)
    assert succeeds(f"predict new.nv {name} {flags}").rows[1:] == [["low"]]


@pytest.mark.parametrize("name", ["parts/one.parquet", "parts"])
def test_parquet_checksums_are_checked(name):
    path = Path("parts/one.parquet")
    path.parent.mkdir()
    pq.write_table(typed(TEST), path, compression="none", write_page_checksum=True)
    value = np.float64(TEST[9][2]).tobytes()
    path.write_bytes(path.read_bytes().replace(value, np.float64(1).tobytes()))
    assert "CRC checksum" in refusal(f"predict model.nv {name}")


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([uuid.UUID(int=2**127 + i).bytes for i in range(90)], pa.uuid()),
        pa.array([bytes([255, i]) for i in range(90)]),
        pa.array([{"a": i} for i in range(90)]),
        pa.array([list(range(i % 4 + 1)) for i in range(90)]),
        pa.array([f"{i} words of prose " * 50 for i in range(90)]),
        pa.nulls(90),
    ],
    ids=lambda cells: str(cells.type),
)
def test_a_column_of_another_type_is_left_out(cells):
    pq.write_table(typed(TRAIN).append_column("extra", cells), "table")
    outcome = succeeds(FIT)
    assert json.loads(outcome.text)["features"] == FEATURES
    assert "column 'extra' is not used" in outcome.messages


def test_a_uuid_is_kept_as_its_text():
    ids = [uuid.UUID(int=2**127 + i) for i in range(30)]
    cells = pa.array([each.bytes for each in ids], pa.uuid())
    pq.write_table(typed(TEST).append_column("id", cells), "table")
    rows = succeeds("predict model.nv table --keep id").rows[1:]
    assert [row[0] for row in rows] == list(map(str, ids))


def test_a_format_is_known_though_its_first_bytes_come_one_by_one():
    pq.write_table(typed(TEST), "table")
    content = Path("table").read_bytes()
    line = [sys.executable, "-m", "nearvote", "predict", "model.nv", "-"]
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        for byte in content[:5]:
            process.stdin.write(bytes([byte]))
            time.sleep(0.4)
        assert process.communicate(content[5:])[0] == succeeds("predict model.nv table").data
