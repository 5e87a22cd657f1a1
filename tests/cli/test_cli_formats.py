"""Every format gives the answers that the same table gives as CSV."""

import io
import json
import zipfile
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import nearvote
from cli_support import (
    TEST,
    TRAIN,
    enter_project,
    reads_workbooks,
    refusal,
    save,
    succeeds,
    text_of,
)
from nearvote.cli.tables import columnar
from samples import labelled

X, Y, Q = labelled("normal", 80, 3)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)


def frame_of(rows):
    frame = pd.DataFrame(rows[1:], columns=rows[0])
    return frame.astype({"id": int, "Größe": float, "income": float})


def compressed(name):
    def write(rows, path):
        with pa.output_stream(path, compression=name) as file:
            file.write(text_of(rows).encode())

    return write


def as_parts(rows, path):
    """Twelve parts, so that an order by the names as text would be another."""
    Path(path).mkdir()
    Path(path, "_SUCCESS").touch()
    for number, places in enumerate(np.array_split(np.arange(len(rows) - 1), 12)):
        frame_of(rows).iloc[places].to_parquet(f"{path}/part.{number}.parquet", index=False)


def as_arrow_stream(rows, path):
    table = pa.Table.from_pandas(frame_of(rows))
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=7)


def as_records(rows, path):
    kinds = list(zip(rows[0], [">i4", "f8", ">f8", "U9", "U9"], strict=True))
    np.save(path, np.array(list(map(tuple, rows[1:])), kinds))


WRITERS = {
    **{f"csv.{name}": compressed(name) for name in ["gzip", "bz2", "zstd", "lz4"]},
    "csv.br": compressed("brotli"),
    "parts": as_parts,
    "feather": lambda rows, path: frame_of(rows).to_feather(path),
    "arrows": as_arrow_stream,
    "npy": as_records,
    "xlsx": lambda rows, path: frame_of(rows).to_excel(path, index=False, startrow=2, startcol=1),
}


@pytest.mark.parametrize(
    "suffix", [pytest.param(each, marks=[reads_workbooks] * (each == "xlsx")) for each in WRITERS]
)
def test_a_format_changes_nothing(suffix, monkeypatch):
    monkeypatch.setattr(columnar, "_BATCH_ROWS", 13)
    WRITERS[suffix](TRAIN, f"old.{suffix}")
    WRITERS[suffix](TEST, f"new.{suffix}")
    succeeds(f"fit old.{suffix} --target label --metric euclidean -k 5 --weights optimal -o new.nv")
    expected = succeeds("predict model.nv test.csv --proba --keep id").text
    assert succeeds(f"predict new.nv new.{suffix} --proba --keep id").text == expected


@pytest.mark.parametrize("suffix", [suffix for suffix in WRITERS if suffix != "parts"])
def test_a_truncated_file_is_refused_by_name(suffix):
    path = Path(f"new.{suffix}")
    WRITERS[suffix](TEST, str(path))
    path.write_bytes(path.read_bytes()[:-40])
    assert f"error: {path} " in refusal(f"predict model.nv {path} -o out.csv")
    assert not Path("out.csv").exists()


def test_a_partition_is_a_column():
    frame = frame_of(TEST).assign(code=["007", "a/b", None] * 10, year=[2025, 2026] * 15)
    frame.to_parquet("parts", partition_cols=["city", "code", "year"], index=False)
    succeeds("predict model.nv parts --keep id,code,year -o out.parquet")
    out = pd.read_parquet("out.parquet").sort_values("id", ignore_index=True)
    assert out[["id", "code", "year"]].equals(frame[["id", "code", "year"]])
    assert [[label] for label in out["prediction"]] == succeeds("predict model.nv test.csv").rows[
        1:
    ]


def test_a_bad_cell_is_named_by_its_part():
    as_parts(TEST, "parts")
    frame_of(TEST[:4]).assign(income=[1, np.inf, 3]).to_parquet("parts/part.10.parquet")
    part = Path("parts/part.10.parquet")
    assert f"{part}, row 2, column 'income'" in refusal("predict model.nv parts -o o")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda: Path("parts/notes.txt").write_text("hello"),
            "notes.txt cannot be read as Parquet",
        ),
        (lambda: Path("parts/_delta_log").mkdir(), "is a Delta table"),
        (lambda: pq.write_table(pa.table({"x": [1]}), "parts/x.parquet"), "not parts of one table"),
        (lambda: [part.unlink() for part in Path("parts").iterdir()], "without Parquet parts"),
    ],
)
def test_a_folder_that_is_no_table_is_refused(change, cause):
    as_parts(TEST, "parts")
    change()
    assert cause in refusal("predict model.nv parts")


def test_an_output_cannot_go_among_the_parts():
    as_parts(TEST, "parts")
    assert "part of the input" in refusal("predict model.nv parts -o parts/part.1.parquet")


def save_book(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")


@reads_workbooks
def test_the_sheet_is_the_one_with_the_columns():
    expected = succeeds("predict model.nv test.csv").text
    save_book(Notes=[["Read me"]], New=TEST)
    assert succeeds("predict model.nv book.xlsx").text == expected
    save_book(Old=TRAIN, New=TEST)
    assert "one of 'Old', 'New' with --sheet" in refusal("predict model.nv book.xlsx")
    assert succeeds("predict model.nv book.xlsx --sheet new").text == expected
    assert "has no sheet 'Last'" in refusal("predict model.nv book.xlsx --sheet Last")
    assert "--sheet is for workbooks" in refusal("predict model.nv test.csv --sheet New")


@reads_workbooks
def test_a_sheet_keeps_its_row_numbers_and_its_cells(monkeypatch):
    monkeypatch.setattr("nearvote.cli.tables.workbook._PIECE_CELLS", 1)
    notes = [7, "a\nb", date(2024, 3, 1), True, 0.25] * 60
    rows = [[*TEST[0], "note"], *([*TEST[1], note] for note in notes)]
    save_book(New=[[], [], *rows])
    kept = [row[0] for row in succeeds("predict model.nv book.xlsx --keep note").rows[1:]]
    assert kept == ["7", "a\nb", "2024-03-01", "TRUE", "0.25"] * 60
    rows[250][2] = "lots"
    save_book(New=[[], [], *rows])
    message = refusal("predict model.nv book.xlsx -o out.csv")
    assert "book.xlsx, sheet 'New', row 253, column 'income'" in message


def test_python_3_10_says_how_to_read_a_workbook(monkeypatch):
    save_book(New=TEST)
    monkeypatch.setattr("nearvote.cli.tables.reading.sys", SimpleNamespace(version_info=(3, 10)))
    assert "use a later Python, or save the sheet as CSV" in refusal("predict model.nv book.xlsx")


@reads_workbooks
def test_a_large_workbook_is_refused_unread(monkeypatch):
    monkeypatch.setattr("nearvote.cli.tables.workbook.MAX_WORKBOOK_BYTES", 10**6)
    with zipfile.ZipFile("book.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet1.xml", bytes(2 * 10**6))
    assert "holds 2 MB when unpacked; the limit" in refusal("predict model.nv book.xlsx")


@pytest.mark.parametrize("order", "CF")
def test_a_matrix_is_matched_by_position(order):
    model = nearvote.WeightedNeighborsClassifier(3).fit(X, Y)
    model.save("python.nv")
    np.save("new.npy", np.asarray(Q, order=order))
    assert succeeds("predict python.nv new.npy").rows[1:] == [[str(y)] for y in model.predict(Q)]
    np.save("old.npy", np.c_[Y, X])
    facts = json.loads(
        succeeds("fit old.npy --target column1 -k 3 --scale none -o new.nv --json").text
    )
    assert facts["features"] == ["column2", "column3", "column4"]
    expected = nearvote.load("new.nv").predict(Q)
    assert succeeds("predict new.nv new.npy").rows[1:] == [[str(y)] for y in expected]


@pytest.mark.parametrize(
    ("array", "cause"), [(np.zeros((2, 2, 2)), "its shape is"), (np.array([{}]), "pickled objects")]
)
def test_an_array_that_is_no_table_is_refused(array, cause):
    content = io.BytesIO()
    np.save(content, array)
    save("new.npy", content.getvalue())
    assert cause in refusal("predict model.nv new.npy")
