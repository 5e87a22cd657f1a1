"""The cells that come through Arrow's interface are those that pyarrow itself lists."""

import datetime
import gc
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from nearvote import _core
from nearvote._space.cells import Vectors, as_coded, seconds_of
from nearvote._space.frames import read_column
from nearvote._space.table import read_table

WHOLE = [3, None, 0, 127, 3, 5, None, 9, 1, 0, 88]
TEXTS = [None if n is None else "ü" * (n % 20) + str(n) for n in WHOLE]
START = datetime.datetime(1969, 12, 1)


def each(make):
    return [None if number is None else make(number) for number in WHOLE]


ARRAYS = [
    *(pa.array(WHOLE, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
    pa.array(each(lambda n: 2**63 + n), pa.uint64()),
    *(pa.array(each(lambda n: n / 4), kind) for kind in ("float32", "float64")),
    pa.array(each(lambda n: n % 2 == 1)),
    *(pa.array(TEXTS, kind) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    pa.array(TEXTS).dictionary_encode(),
    pa.array(TEXTS).dictionary_encode("encode"),
    pa.array(TEXTS).dictionary_encode().cast(pa.dictionary(pa.uint8(), pa.string(), True)),
    pa.array(WHOLE).dictionary_encode(),
    pa.array(each(lambda n: Decimal(-n) / 8), pa.decimal128(9, 3)),
    pa.array(each(lambda n: Decimal(10**25 - n)), pa.decimal128(30, 2)),
    pa.array(each(lambda n: Decimal(-n) / 10), pa.decimal256(40, 1)),
    *(
        pa.array(each(lambda n: START + datetime.timedelta(n)), pa.timestamp(unit, zone))
        for unit, zone in [("s", None), ("ms", "UTC"), ("ns", None)]
    ),
    *(pa.array(each(lambda n: n * 1500), kind) for kind in (pa.duration("ms"), pa.time32("ms"))),
    pa.array(WHOLE, pa.date32()),
    *(
        pa.array(each(lambda n: [n, n / 2]), kind)
        for kind in (pa.list_(pa.float32()), pa.large_list(pa.float64()), pa.list_(pa.float64(), 2))
    ),
    pa.nulls(len(WHOLE)),
]


def plain(value):
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return seconds_of(value)
    return None if value != value else value


def listed(cells):
    if isinstance(cells, Vectors):
        return [row if row[0] == row[0] else None for row in cells.matrix(2).tolist()]
    coded = as_coded(cells)
    return [plain([*coded.values, None][code]) for code in coded.codes]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: str(array.type))
def test_slices_and_chunks_of_every_type(array):
    chunked = pa.chunked_array([array[9:], array[:0], array[1:9]])
    for column in (array, array[3:], array[:0], chunked, chunked[1:4]):
        assert listed(read_column(column)) == [*map(plain, column.to_pylist())]
    for row, value in enumerate(array.to_pylist()):
        table = read_table(pa.record_batch({"a": array}).to_struct_array()[row : row + 1])
        assert listed(table.column(0)) == [plain(value)]


@pytest.mark.parametrize("library", [pa.array, pl.Series])
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("rows", [slice(None), slice(2, 6)])
def test_texts_outlive_their_table(library, kind, rows):
    utf8, starts = _core.ArrowColumn(library(pa.array(TEXTS, kind))[rows]).texts()
    gc.collect()
    found = [utf8[start:end].tobytes().decode() for start, end in zip(starts, starts[1:])]  # noqa: B905, RUF007
    assert found == [text or "" for text in TEXTS[rows]]


def test_texts_are_equal_only_if_all_their_bytes_are():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(["a", "\0"], size)) for size in rng.integers(19, size=5000)]
    codes, found = _core.ArrowColumn(pa.array(texts)).distinct_texts()
    assert found == [*dict.fromkeys(texts)]
    assert [found[code] for code in codes] == texts


def test_chunks_may_have_more_categories_than_their_index_type_counts():
    kind = pa.dictionary(pa.int8(), pa.string())
    column = pa.chunked_array([pa.array([f"{p}{i}" for i in range(100)], kind) for p in "ab"])
    assert listed(read_column(column)) == column.to_pylist()


def test_an_index_outside_the_dictionary_is_refused():
    with pytest.raises(ValueError, match="outside its dictionary"):
        read_column(pa.DictionaryArray.from_arrays([0, 2], ["a", "b"], safe=False))
