"""Parquet, Arrow and NumPy files, as Spark, pandas, polars and NumPy write them."""

from argparse import Namespace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from cli_support import succeeds
from nearvote import WeightedNeighborsRegressor
from nearvote.cli.tables.layout import Expectation
from nearvote.cli.tables.reading import open_table


@pytest.fixture(autouse=True)
def model_of_x(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = WeightedNeighborsRegressor(1, weights="uniform")
    model.fit({"x": np.arange(5.0)}, np.arange(5)).save("x.nv")


def kept(path, names):
    return [row[:-1] for row in succeeds(f"predict x.nv {path} --keep {names}").rows[1:]]


def blocks_of(path, **how):
    unset = dict.fromkeys(["sheet", "encoding", "decimal"])
    with open_table(Namespace(table=path, threads=1, **unset), Expectation(["x"], None, True)) as t:
        yield from t.blocks(range(len(t.header)), **how)


def test_int96_times_span_the_calendar():
    times = [datetime(1, 1, 2), datetime(9999, 12, 31, 23, 59, 59, 999_999)]
    table = pa.table({"x": [0, 1], "valid": times})
    Path("parts").mkdir()
    pq.write_table(table, "parts/0", use_deprecated_int96_timestamps=True, store_schema=False)
    for path in ["parts", "parts/0"]:
        assert [datetime.fromisoformat(cell) for (cell,) in kept(path, "valid")] == times


def test_a_duration_is_written_in_seconds():
    spans = [timedelta(minutes=90), None, timedelta(seconds=-2)]
    columns = {unit: pa.array(spans, pa.duration(unit)) for unit in ["s", "ms", "us", "ns"]}
    pq.write_table(pa.table({"x": [0, 1, 2], **columns}), "spans")
    assert kept("spans", "s,ms,us,ns") == [["5400"] * 4, [""] * 4, ["-2"] * 4]


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream", "write_parquet"])
@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["Bergen", " Oslo"]), pl.String])
def test_the_categories_of_polars(write, kind):
    frame = pl.DataFrame({"x": [0, 1, 2], "city": pl.Series([" Oslo", None, "Bergen"], dtype=kind)})
    getattr(frame, write)("cities")
    assert kept("cities", "city") == [["Oslo"], [""], ["Bergen"]]


def test_only_a_partition_may_start_with_an_underscore():
    pd.DataFrame({"x": [0, 1], "_site": ["a", "b"]}).to_parquet("parts", partition_cols=["_site"])
    Path("parts/_temporary").mkdir()
    for hidden in ["_temporary/part", "_SUCCESS", "_site=a/.part.crc"]:
        Path("parts", hidden).write_text("no table")
    assert kept("parts", "_site") == [["a"], ["b"]]


@pytest.mark.parametrize("name", [None, "key"])
@pytest.mark.parametrize("order", [1, -1])
def test_an_index_that_only_some_parts_store_is_no_column(name, order):
    frame = pd.DataFrame({"x": range(6)}).rename_axis(name)
    Path("parts").mkdir()
    for number, part in enumerate([frame[:2], frame.iloc[[2, 3, 5]]][::order]):
        part.to_parquet(f"parts/{number}")
    assert sorted(kept("parts", "x")) == [[x] for x in "01235"]
    assert {len(block.columns) for block in blocks_of("parts")} == {1}


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    ("name", "kind", "value", "text"),
    [
        ("高さ", "i2", 7, "7"),
        ("Größe\\", "f4", 0.5, "0.5"),
        ("at", "M8[h]", "2024-03-01T05", "2024-03-01 05:00:00"),
        ("at", "M8[10s]", "2024-03-01T05:00:20", "2024-03-01 05:00:20"),
        ("at", "M8[M]", "2024-03", "2024-03-01"),
        ("span", "m8[D]", 2, "172800"),
    ],
)
def test_a_field_of_numpy_records(name, kind, value, text):
    records = np.zeros(1, [("x", "f8"), (name, kind), *((f"more_{i}", "u1") for i in range(600))])
    records[name] = value
    np.save("records.npy", records)
    assert kept("records.npy", f"'{name}'") == [[text]]


def as_parts(table, path):
    Path(path).mkdir()
    pq.write_table(table[:3], f"{path}/0", use_dictionary=False)
    pq.write_table(table[3:], f"{path}/1")


WRITERS = {
    "csv": pa.csv.write_csv,
    "parquet": pq.write_table,
    "delta": lambda table, path: pq.write_table(
        table, path, use_dictionary=False, column_encoding={"word": "DELTA_BYTE_ARRAY"}
    ),
    "parts": as_parts,
    "feather": pa.feather.write_feather,
}


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("odd", ["b", "b\nc"])
def test_coded_text_is_the_same_text(form, odd):
    WRITERS[form](pa.table({"x": range(6), "word": ["a", " a", odd, "", "a ", odd]}), "words")
    columns = [block.columns[1] for block in blocks_of("words", coded=[1])]
    assert {cells.type for cells in columns} == {pa.dictionary(pa.int32(), pa.string())}
    assert [cell for cells in columns for cell in cells.to_pylist()] == [*"aa", odd, "", "a", odd]


@pytest.mark.parametrize("write", [pq.write_table, pa.feather.write_feather])
def test_a_long_text_in_every_row_is_never_spelled_out_at_once(write):
    count = 100_000
    texts = pa.DictionaryArray.from_arrays(np.zeros(count, "i4"), ["long " * 20_000])
    write(pa.table({"x": np.arange(count), "text": texts}), "long")
    coded = list(blocks_of("long", coded=[1]))
    assert sum(map(len, coded)) == count
    assert sum(block.columns[1].nbytes for block in coded) < 10**7
    assert next(blocks_of("long")).columns[1].nbytes < 10**8


@pytest.mark.parametrize("threads", [1, 2])
def test_a_quoted_line_end_may_fall_between_the_parsers_threads(threads, monkeypatch):
    """Either half of the cell would pass for a row."""
    Path("halves").write_text("x,note\n" + "0,n\n" * 5 + '1,"a\n2,b"\n' + "3,n\n" * 5)
    for size in range(12, 40):
        monkeypatch.setattr("nearvote.cli.tables.delimited._THREAD_BYTES", size)
        assert (
            kept(f"halves --threads {threads}", "note") == [["n"]] * 5 + [["a\n2,b"]] + [["n"]] * 5
        )
