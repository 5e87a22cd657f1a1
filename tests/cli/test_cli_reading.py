"""Tables as people save them give the clean table's result, or a message that names the cause."""

import csv
import gzip
import unicodedata
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cli_support import (
    TEST,
    TRAIN,
    enter_project,
    refusal,
    save,
    succeeds,
    text_of,
    with_cell,
    with_column,
)
from nearvote.cli import limits
from nearvote.cli.tables import decoding

FIT = "fit saved.csv --target label --metric euclidean -k 5 --weights optimal -o saved.nv"
PREDICT = "predict model.nv saved.csv --proba"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)


def numbers_as(rows, write):
    return [rows[0]] + [[id_, write(a), write(b), *rest] for id_, a, b, *rest in rows[1:]]


def comma(number):
    return number.replace(".", ",")


def grouped(number):
    return f"{float(number):,.2f}"


def continental(number):
    return grouped(number).translate(str.maketrans(",.", ".,"))


def accounting(number):
    return f"(${grouped(number[1:])})" if number[0] == "-" else f"${grouped(number)}"


def frame_of(rows):
    frame = pd.DataFrame(rows[1:], columns=rows[0])
    return frame.astype({"id": int, "Größe": float, "income": float})


def typed_parquet(rows):
    columns = dict(zip(rows[0], zip(*rows[1:], strict=True), strict=True))
    columns["id"] = list(map(int, columns["id"]))
    columns["income"] = list(map(Decimal, columns["income"]))
    columns["city"] = pa.array(columns["city"]).dictionary_encode()
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink, row_group_size=7)
    return sink.getvalue().to_pybytes()


WAYS = {
    "semicolons": lambda rows: text_of(rows, ";"),
    "tabs": lambda rows: text_of(rows, "\t"),
    "bars": lambda rows: text_of(rows, "|"),
    "decimal commas": lambda rows: text_of(numbers_as(rows, comma), ";"),
    "quoted decimal commas": lambda rows: numbers_as(rows, comma),
    "thousands commas": lambda rows: numbers_as(rows, grouped),
    "thousands points": lambda rows: text_of(numbers_as(rows, continental), ";"),
    "accounting": lambda rows: numbers_as(rows, accounting),
    "exponents": lambda rows: numbers_as(rows, lambda number: f"{float(number):.6E}"),
    "typographic minus": lambda rows: text_of(rows).replace("-", "\N{MINUS SIGN}"),
    "minus at the end": lambda rows: numbers_as(rows, lambda n: n[1:] + "-" if "-" in n else n),
    "full-width digits": lambda rows: numbers_as(
        rows, lambda number: "".join(chr(ord(sign) + 0xFEE0) for sign in number)
    ),
    "all quoted": lambda rows: text_of(rows, quoting=csv.QUOTE_ALL),
    "spaces": lambda rows: text_of(rows).replace(",", " , "),
    "spaces before quotes": lambda rows: text_of(rows, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "crlf": lambda rows: text_of(rows).replace("\n", "\r\n"),
    "cr": lambda rows: text_of(rows).replace("\n", "\r"),
    "crlf twice translated": lambda rows: text_of(rows).replace("\n", "\r\r\n"),
    "no last line end": lambda rows: text_of(rows).rstrip(),
    "byte-order mark": lambda rows: text_of(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: text_of(rows, "\t").replace("\n", "\r\n").encode("utf-16"),
    "decomposed accents": lambda rows: unicodedata.normalize("NFD", text_of(rows)),
    "title": lambda rows: "People, by label; 2024\n\n" + text_of(rows),
    "padded title": lambda rows: [["label", "", "", "", ""], [""] * 5, *rows],
    "title with a lone quote": lambda rows: 'Sizes of 5" and more\n' + text_of(rows),
    "export details": lambda rows: [["Target", "label", "set by", "me", "on", "Monday"], *rows],
    "two-row header": lambda rows: [["Who", "Size", "Money", "Place", "Result"], *rows],
    "sep line": lambda rows: "sep=;\n" + text_of(rows, ";"),
    "blank lines": lambda rows: [[], rows[0], [], *rows[1:5], ["  "], *rows[5:], []],
    "empty margins": lambda rows: [["", *row, ""] for row in rows],
    "separator after data only": lambda rows: [rows[0], *([*row, ""] for row in rows[1:])],
    "other case": lambda rows: [[f" {name.upper()} " for name in rows[0]], *rows[1:]],
    "pandas index": lambda rows: frame_of(rows).to_csv(),
    "R row names": lambda rows: text_of(
        [rows[0], *([f"r{i}", *row] for i, row in enumerate(rows[1:]))], "\t"
    ),
    "gzip": lambda rows: gzip.compress(text_of(rows, "\t").encode("utf-16")),
    "parquet": lambda rows: frame_of(rows).set_axis(range(len(rows) - 1, 0, -1)).to_parquet(),
    "typed parquet": typed_parquet,
}


@pytest.mark.parametrize("way", WAYS)
def test_a_way_of_saving_changes_nothing(way):
    clean = succeeds("predict model.nv test.csv --proba").text
    save("saved.csv", WAYS[way](TRAIN))
    succeeds(FIT)
    assert succeeds("predict saved.nv test.csv --proba").text == clean
    save("saved.csv", WAYS[way](TEST))
    assert succeeds(PREDICT).text == clean
    scores = [succeeds(f"evaluate model.nv {name}").text for name in ("saved.csv", "test.csv")]
    assert scores[0] == scores[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("size", [150, 151, 217])
def test_pieces_may_end_anywhere(monkeypatch, encoding, size):
    notes = [f'a "b",\nc{"ü" * i}\n\nd' for i in range(30)]
    save("saved.csv", text_of(with_column(TEST, "note", notes)).encode(encoding))
    whole = succeeds(PREDICT + " --keep note")
    assert [row[0] for row in whole.rows[1:]] == notes
    monkeypatch.setattr(decoding, "PIECE_BYTES", size)
    assert succeeds(PREDICT + " --keep note").text == whole.text


@pytest.mark.parametrize(
    ("encoding", "word", "line"),
    [
        ("cp1252", "año", 3),
        ("cp1251", "Москва", 3),
        ("cp932", "東京", 3),
        ("utf-16-le", "ano", 1),
        ("utf-16-be", "ano", 1),
        ("utf-32", "año", 1),
    ],
)
def test_other_encodings_must_be_named(encoding, word, line):
    rows = [["size", "label"], *([i + 0.5, ["plain", word][i % 2]] for i in range(30))]
    save("saved.csv", text_of(rows).encode(encoding))
    assert f"line {line}: the text is not UTF-8" in refusal(FIT)
    assert "--encoding cp1252" in refusal(FIT)
    assert f"'{word}'" in succeeds(f"{FIT} --encoding {encoding}").text


def test_accents_far_below_a_plain_start(monkeypatch):
    monkeypatch.setattr(decoding, "PIECE_BYTES", 100)
    text = text_of([["x", "label"], *([i / 8, "a"] for i in range(40)), [9.5, "früh"]])
    save("saved.csv", text)
    assert "'früh'" in succeeds(FIT).text
    save("saved.csv", text.encode("cp1252"))
    assert "line 42: the text is not UTF-8. Name its encoding with --encoding" in refusal(FIT)


def test_a_mark_that_could_be_either_is_asked_about():
    save("saved.csv", "x;label\n1,250;a\n2,500;b\n")
    assert "row 2, column 'x': '1,250' may have a decimal mark" in refusal(FIT)
    save("new.csv", "x\tz\n987\t1\n1.250\t1\n")
    assert "'1.250' may have a decimal mark" in refusal("fit new.csv --target z -o saved.nv")
    save("new.csv", "x\n2.4\n")
    for mark, label in [(",", "b"), (".", "a")]:
        succeeds(f"{FIT} -k 1 --decimal {mark}")
        assert succeeds("predict saved.nv new.csv").rows[1] == [label]


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("income", "", "the cell is empty"),
        ("income", "abc", "'abc' is not a number"),
        ("income", "NaN", "'NaN' stands for a missing value"),
        ("income", "#DIV/0!", "'#DIV/0!' stands for a missing value"),
        ("income", "1e200", "'1e200' is too large"),
        ("income", "12,5", "'12,5' is not a number where the decimal mark is '.'"),
        ("city", "", "the cell is empty"),
    ],
)
def test_a_bad_cell_is_named_or_let_through(column, cell, cause):
    save("saved.csv", "A title\n\n" + text_of(with_cell(TEST, 5, column, cell)))
    for line in [FIT, PREDICT, "evaluate model.nv saved.csv"]:
        assert f"saved.csv, row 7, column '{column}': {cause}" in refusal(line)
    assert not Path("saved.nv").exists()

    expected = succeeds("predict model.nv test.csv").rows
    expected[4] = [""]
    outcome = succeeds("predict model.nv saved.csv --allow-bad-rows")
    assert outcome.rows == expected
    assert "1 bad row" in outcome.messages
    assert '"rows": 29' in succeeds(FIT + " --allow-bad-rows --json").text


def test_a_null_in_parquet_is_named():
    frame = frame_of(TEST)
    frame.loc[2, "income"] = None
    frame.to_parquet("new.pq")
    assert "row 3, column 'income': the cell is empty" in refusal("predict model.nv new.pq")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ([*TEST[:3], TEST[3][:3], *TEST[4:]], "row 4: it has 3 cells, but the table has 5"),
        ([*TEST[:3], [*TEST[3], "5"], *TEST[4:]], "row 4: it has 6 cells"),
        ([*TEST, ["Total", "1.5", "9.5", "Köln", "yes"]], "row 32: it looks like a row of totals"),
        (text_of(TEST) + text_of(TEST), "row 32: it repeats the header"),
        (text_of(TEST[:9]) + '"' + text_of(TEST[9:]), "row 10: a quote is never closed"),
        (text_of(TEST).replace("\n1004", '\n"1004').replace("\n1009", '\n"1009'), "row 5: a quote"),
        (text_of(TEST, " "), "name their --separator"),
        (with_column(TEST, "income", range(30)), "2 columns are called 'income'"),
        (TEST[1:], "there is no column"),
        (gzip.compress(text_of(TEST).encode())[:-30], "truncated or damaged gzip"),
        (frame_of(TEST).to_parquet()[:-30], "cannot be read as Parquet"),
        (b"PK\x03\x04" + bytes(30), "a workbook"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "the text is not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_a_broken_table_is_refused_with_its_cause(content, cause):
    save("saved.csv", content)
    assert cause in refusal(FIT)
    assert cause in refusal(PREDICT + " -o out.csv")
    assert not Path("out.csv").exists()


def test_a_table_without_a_header():
    save("saved.csv", [row[1:4] for row in TEST[1:]])
    clean = succeeds("predict model.nv test.csv --proba").text
    assert succeeds(PREDICT + " --no-header").text == clean
    save("saved.csv", [row[1:] for row in TRAIN[1:]])
    succeeds(FIT + " --no-header --target column4")
    assert succeeds("predict saved.nv test.csv --proba --features Größe,income,city").text == clean


def test_tables_beyond_the_limits_are_refused():
    save("saved.csv", [["label", *(f"x{i}" for i in range(limits.MAX_COLUMNS))]])
    assert "10,001 columns; the limit is 10,000" in refusal(FIT)
    save("saved.csv", text_of(TEST) + "9" * (limits.MAX_LINE_LENGTH + 1))
    assert "row 32: the line is longer than the limit" in refusal(PREDICT)
    save("saved.csv", [["kind", "label"], *([f"k{i // 3}", "ab"[i % 2]] for i in range(3003))])
    assert "1,001 categories; the limit is 1,000" in refusal(FIT)
    save("saved.csv", [["x", "label"], *([i / 2, f"c{i}"] for i in range(5001))])
    assert "5,001 classes; the limit is 5,000" in refusal(FIT)
