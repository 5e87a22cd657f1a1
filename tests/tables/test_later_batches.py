"""A later batch is read as the training table was, whatever form it takes."""

import datetime
import pickle
import threading
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.neighbors
from numpy.testing import assert_array_equal

import nearvote
import nearvote.neighbors
from nearvote import WeightedNeighborsClassifier as Classifier

ROWS = 60
Y = np.arange(ROWS) % 2
SIZES = np.random.default_rng(0).normal(size=ROWS).round(3)
BIG = 2**62 + 1
DAYS = [datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)]


def fitted(X, **kinds):
    return Classifier(3, weights="uniform", metric="learned", column_kinds=kinds).fit(X, Y)


def cells(model, X):
    return model.fitted_model().rows_of(X)[:, 0].tolist()


SPELLINGS = [
    [[False, True], ["False", "TRUE"], [0, 1], [0.0, 1.0]],
    [[999, 1001], ["00999", "01001"], [999.0, 1001.0], [Decimal("999.00"), Decimal("1001.00")]],
    [[0.1, 0.7], np.float32([0.1, 0.7]), ["0.10", ".7"], [Decimal("0.1"), Decimal("0.7")]],
    [[BIG, BIG + 1], [str(BIG), str(BIG + 1)], [Decimal(BIG), Decimal(BIG + 1)]],
    [DAYS, np.array(DAYS, "M8[ns]"), ["2024-01-31", "1 Feb 2024"]],
    [["Köln", "Oslo"], [" KÖLN", "oslo "], ["Ko\N{COMBINING DIAERESIS}ln", "Oslo"]],
]


@pytest.mark.parametrize("spellings", SPELLINGS, ids=lambda spellings: str(spellings[0][0]))
def test_a_category_is_a_value_and_not_its_spelling(spellings):
    for known in spellings:
        model = fitted(pd.DataFrame({"x": pd.Series(known)[Y]}), x="category")
        for later in spellings:
            for library in (dict, pd.DataFrame, pl.DataFrame, pa.table):
                assert cells(model, library({"x": later})) == [0, 1]
            assert cells(model, pd.DataFrame({"x": later}, dtype="category")[1:]) == [1]
            assert cells(model, {"x": later[1]}) == [1]


def test_spellings_that_training_told_apart_stay_apart():
    model = fitted({"x": ["007", "7"] * 30})
    assert cells(model, {"x": ["007", "7", 7, "07"]}) == [0, 1, 1, -1]


def test_long_integers_keep_their_digits_beside_a_missing_cell():
    model, later = Classifier(3, metric="learned", column_kinds={0: "category"}), [BIG + 1, None]
    model.fit((BIG + Y)[:, None], Y)
    for column in (later, pd.array(later), pl.Series(later), pa.array(later)):
        assert_array_equal(cells(model, {"x": column}), [1, np.nan])
    with pytest.raises(ValueError, match=r"'x' .* lost its last digits"):
        model.predict(pd.DataFrame({"x": [float(BIG), np.nan]}))


@pytest.mark.parametrize(
    "form", [list, pa.array, pl.Series, lambda ids: pd.array(ids, "Int64[pyarrow]")]
)
def test_long_ids_stay_different_groups(form):
    groups = form([BIG + row % 10 for row in range(ROWS)])
    model = Classifier(metric="euclidean").fit(SIZES[:, None], Y, groups=groups)
    assert len(set(model.fitted_model().facts.groups)) == 10


def test_a_null_among_dictionary_labels_is_refused():
    with pytest.raises(ValueError, match="y is missing at row 1"):
        Classifier(1).fit([[0], [1]], pa.chunked_array([pa.array(["a", None]).dictionary_encode()]))


def test_one_row_is_read_in_the_notation_of_the_training_table(tmp_path):
    born = pd.date_range("1935-01-13", periods=ROWS, freq="370D")
    X = {"born": born.strftime("%d/%m/%Y"), "load": [f"{n},5 kg" for n in range(ROWS)]}
    fitted(X).save(tmp_path / "model.nv")
    model = nearvote.load(tmp_path / "model.nv").fitted_model()
    expected = [pd.Timestamp("1938-02-01").timestamp(), 1250]
    assert model.rows_of({"born": "01/02/38", "load": "1.250 kg"}).tolist() == [expected]


@pytest.mark.parametrize(
    ("known", "later", "cause"),
    [
        (pd.date_range("2024", periods=ROWS, tz="Asia/Tokyo"), DAYS[0], "has no time zone"),
        (pd.date_range("2024", periods=ROWS), "2024-01-01T09:00+09:00", "has a time zone"),
        (pd.date_range("2024", periods=ROWS), 20240131, "is not a date"),
        (pd.date_range("2024", periods=ROWS), "20240131", "is not a date"),
        (pd.date_range("2024", periods=ROWS), "1/2/2024", "may have the day or the month first"),
        ([f"{n}.5%" for n in range(ROWS)], 83.7, "lacks the %"),
        (SIZES, "3 kg", "is not a number"),
    ],
)
def test_a_doubtful_cell_is_named(known, later, cause):
    model = fitted({"x": known})
    for X in ({"x": later}, pd.DataFrame({"x": [later] * 2})):
        with pytest.raises(ValueError, match=f"Column 'x' .* row 0, '.*' {cause}"):
            model.predict(X)


def test_zones_may_differ_between_batches():
    times = pd.date_range("2024", periods=ROWS, freq="h", tz="UTC")
    model = fitted({"x": times})
    assert cells(model, {"x": times.tz_convert("Asia/Tokyo")}) == cells(model, {"x": times})


FRAME = pd.DataFrame(
    {
        "size": SIZES,
        "plan": pd.Categorical(np.array(["basic", "plus", None])[np.arange(ROWS) % 3]),
        "day": pd.date_range("2024", periods=ROWS),
        "month": pd.period_range("2020-01", periods=ROWS, freq="M"),
        "wait": pd.to_timedelta(np.arange(ROWS), "ns"),
        "visits": pd.array([None, *range(1, ROWS)], "Int32"),
        "town": pd.array(["Oslo", None, "Bern"] * 20, "string"),
        "ref": [f"C-{row}" for row in range(ROWS)],
    }
)


@pytest.fixture(scope="module")
def model():
    return fitted(FRAME)


def test_records_and_single_rows_are_read_like_the_frame(model):
    read, records = model.fitted_model().rows_of, FRAME.to_dict("records")
    expected = read(FRAME)
    assert_array_equal(read(records), expected)
    assert_array_equal(
        read([{k: v for k, v in r.items() if pd.notna(v)} for r in records]), expected
    )
    for row in range(4):
        one = FRAME[row : row + 1]
        for X in (one, one.to_numpy(), records[row], [dict(reversed(records[row].items()))]):
            assert_array_equal(read(X), expected[row : row + 1])


def test_columns_are_matched_by_name(model):
    other = (
        FRAME.iloc[:, ::-1].drop(columns="ref").assign(extra=[{}] * ROWS).rename(columns=str.upper)
    )
    assert_array_equal(model.predict_proba(other), model.predict_proba(FRAME))
    with pytest.raises(ValueError, match="no column 'size'"):
        model.predict({"plan": "plus"})
    with pytest.raises(ValueError, match="size"):
        model.predict(FRAME.drop(columns="size"))


def test_far_more_gaps_than_in_training_bring_a_warning(model):
    with pytest.warns(UserWarning, match="'town' of X, 100% of the cells have a category"):
        model.predict(FRAME.assign(town="Rome"))
    with pytest.warns(UserWarning, match="'size' of X, 50% of the cells are missing"):
        model.predict(FRAME.assign(size=FRAME["size"].mask(Y == 1)))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.predict(FRAME)
        model.typicality(FRAME.assign(town="Rome"))
        model.predict(FRAME[:3].assign(town="Rome"))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_vectors_is_a_column_for_each_element(library):
    vectors = np.c_[SIZES, Y, SIZES[::-1]]
    X = library({"kind": ["a", "b", "c"] * 20, "vector": vectors.tolist()})
    model = fitted(X)
    assert [*model.feature_names_in_] == ["kind", "vector[0]", "vector[1]", "vector[2]"]
    read = model.fitted_model().rows_of
    assert_array_equal(read(X)[:, 1:], vectors)
    assert_array_equal(read({"vector": vectors[1], "kind": "b"}), read(X[1:2]))
    assert_array_equal(read({"vector": None, "kind": "b"}), [[1, *[np.nan] * 3]])
    with pytest.raises(ValueError, match="'vector' of X must hold lists of 3 numbers"):
        model.predict({"vector": [1.0], "kind": "b"})


def test_a_column_that_is_not_used_is_not_stored():
    X = {"size": SIZES, "email": [f"p{row // 3}@example.org" for row in range(ROWS)]}
    assert b"example.org" not in pickle.dumps(fitted(X, email="ignored"))


def test_a_removed_row_leaves_neither_its_category_nor_its_number(tmp_path):
    salaries = np.random.default_rng(1).lognormal(10, 1, ROWS).round(2)
    X = pd.DataFrame(
        {"who": [f"p{row // 2:02}@example.org" for row in range(ROWS)], "pay": salaries}
    )
    fitted(X).remove(np.arange(30)).save(tmp_path / "model.nv")
    content = (tmp_path / "model.nv").read_bytes()
    assert [who.encode() in content for who in X["who"]] == [False] * 30 + [True] * 30
    assert not any(salary.tobytes() in content for salary in salaries[:30])
    assert cells(nearvote.load(tmp_path / "model.nv"), X[28:33]) == [-1, -1, 15, 15, 16]


def test_a_bare_column_of_texts_is_a_table():
    rng = np.random.default_rng(0)
    texts = [" ".join([*rng.choice([*"abcdefgh"], 5), ["bad", "good"][label]]) for label in Y]
    model = fitted(texts)
    assert model.columns_["kind"].tolist() == ["text"]
    for hold in (tuple, np.array, pd.Series, pl.Series, pa.array):
        assert_array_equal(model.embed(hold(texts)), model.embed(texts))
    assert model.predict(["so very good", "rather bad"]).tolist() == [1, 0]


def test_a_masked_cell_of_named_records_is_missing():
    records = np.ma.array(np.zeros(3, [("a", int), ("b", int)]), mask=[(0, 0), (0, 1), (0, 0)])
    with pytest.raises(ValueError, match=r"masked value at row 1, column 1"):
        Classifier(1, weights="uniform").fit(records, [0, 1, 0])


def test_a_column_may_have_the_name_of_another_librarys_attribute():
    names = ["column_names", "collect_schema", "tocsr", "ndim", "array"]
    X = pd.DataFrame(np.c_[(SIZES,) * 5], columns=names)
    assert [*fitted(X).feature_names_in_] == names


def test_threads_that_read_dates_leave_the_warning_filters_alone():
    times = pd.date_range("2024", periods=5000, freq="min", tz="UTC")
    model, before = fitted({"x": times[:ROWS]}), list(warnings.filters)
    X = {"x": times.astype(str).tolist()}
    threads = [threading.Thread(target=model.predict, args=[X]) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        [*map(step, threads)]
    assert warnings.filters == before


def test_a_tree_of_another_metric_is_refused():
    tree = sklearn.neighbors.BallTree(np.c_[SIZES, SIZES[::-1]], metric="manhattan")
    assert nearvote.neighbors.NearestNeighbors(p=1).fit(tree).n_samples_fit_ == ROWS
    with pytest.raises(ValueError, match="tree's metric"):
        nearvote.neighbors.NearestNeighbors().fit(tree)
