"""A table gives the same model whichever library holds it, and no cell loses a row."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import nearvote
from nearvote import NeighborIndex
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from samples import labelled

SIZES = ["small", "medium", "large"]


def customers(n, seed=0):
    """As plain Python values, with None for a missing cell."""
    rng = np.random.default_rng(seed)
    columns = {
        "income": rng.lognormal(10, 1, n).round(2).tolist(),
        "children": rng.integers(4, size=n).tolist(),
        "member": (rng.random(n) < 0.3).tolist(),
        "city": rng.choice(["Oslo", "Köln", "Lyon"], n).tolist(),
        "size": rng.choice(SIZES, n).tolist(),
        "joined": [
            datetime.datetime(2020, 1, 1) + datetime.timedelta(hours=int(h))
            for h in rng.integers(9000, size=n)
        ],
        "waited": [datetime.timedelta(seconds=int(s)) for s in rng.integers(600, size=n)],
    }
    y = np.equal(columns["city"], "Oslo") ^ np.greater(columns["income"], 22_000)
    for values in columns.values():
        for row in np.flatnonzero(rng.random(n) < 0.03):
            values[row] = None
    return columns, y


def arrow(columns):
    codes = pa.array([size and SIZES.index(size) for size in columns["size"]], pa.int8())
    size = pa.DictionaryArray.from_arrays(codes, SIZES, ordered=True)
    table = pa.table(columns | {"size": size})
    return pa.concat_tables([table[:7], table[7:]])


def pandas(columns):
    return pd.DataFrame(columns).astype({"size": pd.CategoricalDtype(SIZES, ordered=True)})


FORMS = {
    "pandas": pandas,
    "pandas-nullable": lambda columns: pandas(columns).convert_dtypes(),
    "pandas-category": lambda columns: pandas(columns).astype(
        {"city": "category", "children": object}
    ),
    "pandas-arrow": lambda columns: arrow(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda columns: pl.DataFrame(columns, schema_overrides={"size": pl.Enum(SIZES)}),
    "polars-category": lambda columns: FORMS["polars"](columns).cast({"city": pl.Categorical}),
    "arrow": arrow,
}
(TRAIN, Y), (TEST, TRUTH) = customers(500), customers(200, 1)


@pytest.fixture(scope="module")
def model():
    return Classifier().fit(pandas(TRAIN), Y)


def test_a_mixed_table_gives_a_good_model_of_every_row(model):
    assert (model.metric_, model.n_samples_fit_) == ("learned", 500)
    assert model.score(pandas(TEST), TRUTH) > 0.9
    assert set(model.feature_names_in_[model.feature_importances_.argsort()[-2:]]) == {
        "city",
        "income",
    }


@pytest.mark.parametrize("form", FORMS)
def test_every_library_gives_the_same_model(model, form):
    expected = model.predict_proba(pandas(TEST))
    assert_array_equal(model.predict_proba(FORMS[form](TEST)), expected)
    assert_array_equal(
        Classifier().fit(FORMS[form](TRAIN), Y).predict_proba(pandas(TEST)), expected
    )


@pytest.mark.parametrize("dtype", [object, str])
def test_an_array_of_numbers_and_text_is_a_table(dtype):
    frame = pandas(TRAIN)[["income", "city"]].dropna()
    y, array = Y[frame.index], frame.to_numpy().astype(dtype)
    assert_array_equal(
        Classifier().fit(array, y).embed(array), Classifier().fit(frame, y).embed(frame)
    )


def test_row_order_and_threads_change_nothing(model):
    order = np.random.default_rng(0).permutation(500)
    other = Classifier(n_jobs=3).fit(pandas(TRAIN).iloc[order], Y[order])
    np.testing.assert_allclose(
        other.predict_proba(pandas(TEST)), model.predict_proba(pandas(TEST)), atol=1e-12
    )


def test_all_unseen_categories_are_alike_and_none_is_a_known_one(model):
    row = pandas(TEST).dropna()[:1]
    places = [
        tuple(model.embed(row.assign(city=city))[0])
        for city in ["Rome", "Bern", "Köln", "Lyon", "Oslo"]
    ]
    assert places[0] == places[1]
    assert len(set(places)) == 4


@pytest.mark.parametrize("name", TRAIN)
def test_a_column_with_no_value_at_all_loses_no_row(model, name):
    with pytest.warns(UserWarning, match=f"'{name}' of X, 100% of the cells are missing"):
        assert np.isfinite(model.predict_proba(pandas(TEST).assign(**{name: None}))).all()


def test_numbers_as_categories_keep_their_meaning_beside_a_missing_cell():
    codes = np.arange(120) % 3
    model = Classifier().fit(pd.DataFrame({"code": pd.Categorical(10 * codes)}), codes)
    assert model.predict(pd.DataFrame({"code": [0, 10, 20, np.nan]}))[:3].tolist() == [0, 1, 2]


def test_decimals_dates_and_times_of_day():
    frame = pd.DataFrame(
        {
            "price": [Decimal(i) / 8 for i in range(40)],
            "day": [datetime.date(2020, 1, 1 + i % 28) for i in range(40)],
            "at": [datetime.time(i % 24) for i in range(40)],
        }
    )
    model = Regressor(metric="learned").fit(frame, np.arange(40))
    for form in [
        pl.from_pandas(frame),
        pa.table(frame),
        frame.astype({"day": str, "price": float}),
    ]:
        assert_array_equal(model.embed(form), model.embed(frame))


def test_a_missing_cell_is_answered_where_the_plain_metric_was_kept(tmp_path):
    X = np.random.default_rng(0).normal(size=(8, 2))
    Regressor().fit(X, X[:, 0]).save(tmp_path / "model.nv")
    model = nearvote.load(tmp_path / "model.nv")
    assert model.metric_ == "euclidean"
    assert np.isfinite(model.predict([[np.nan, 1.0], [0.5, None]])).all()


@pytest.mark.parametrize("name", ["city", "income", "joined"])
@pytest.mark.parametrize("form", ["pandas", "polars"])
def test_a_fixed_metric_names_the_column_that_it_cannot_measure(name, form):
    with pytest.raises(ValueError, match=rf"'{name}'.*metric=\"learned\""):
        Classifier(metric="cosine").fit(FORMS[form](TRAIN)[[name]], Y)


def test_a_fixed_metric_names_a_missing_cell_of_a_query():
    frame = pd.DataFrame(labelled("normal", 40, 2)[0], columns=["a", "b"])
    model = Classifier(3, weights="uniform").fit(frame, np.arange(40) % 2)
    with pytest.raises(ValueError, match=r"row 0, column 1 \('b'\).*metric=\"learned\""):
        model.predict(frame.assign(b=np.nan))


def test_infinity_names_its_cell(model):
    frame = pandas(TRAIN)
    frame.loc[17, "income"] = -np.inf
    for call in [model.predict, lambda X: Classifier().fit(X, Y)]:
        with pytest.raises(ValueError, match=r"infinity at row 17, column 0 \('income'\)"):
            call(frame)


@pytest.mark.parametrize(
    ("change", "wanted"), [({"income": "high"}, "numbers"), ({"joined": 7}, "dates")]
)
def test_a_column_of_another_kind_is_named(model, change, wanted):
    with pytest.raises(ValueError, match=f"'{next(iter(change))}' of X must hold {wanted}"):
        model.predict(pandas(TEST).assign(**change))


def test_an_index_takes_an_arrow_table():
    index = NeighborIndex(pa.table({"a": [0.0, 1, 2], "b": [0, 1, 2]}))
    assert index.query(pa.table({"a": [0.9], "b": [1]}))[1] == 1


@pytest.mark.parametrize("categories", [20, 200])
def test_a_table_of_categories_alone_is_learned(categories):
    codes = np.random.default_rng(0).integers(categories, size=3000)
    frame = pd.DataFrame({"product": codes.astype(str), "aisle": (codes % 7).astype(str)})
    assert (
        Classifier().fit(frame[:2500], codes[:2500] % 2).score(frame[2500:], codes[2500:] % 2)
        > 0.99
    )


@pytest.mark.parametrize("name", ["income", "joined"])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_numbers_and_dates_that_came_as_text_are_what_they_say(name, library):
    texts = library({name: ["?" if value is None else str(value) for value in TRAIN[name]]})
    frame = pandas(TRAIN)[[name]]
    assert_array_equal(
        Classifier().fit(texts, Y).embed(texts), Classifier().fit(frame, Y).embed(frame)
    )


def test_a_stray_word_among_numbers_is_named():
    with pytest.raises(ValueError, match=r"'income' .* row 0, 'lots' is not a number"):
        Classifier().fit({"income": ["lots", *TRAIN["income"][1:]]}, Y)


def test_a_column_that_was_empty_takes_anything():
    model = Classifier().fit(pandas(TRAIN).assign(city=None), Y)
    assert len(model.predict(pandas(TEST))) == 200


@pytest.mark.parametrize("model", [Classifier(), Classifier(3)])
def test_reordered_columns_are_refused_whatever_their_names(model):
    X, y, _ = labelled("normal", 40, 3)
    with pytest.raises(ValueError, match=r"columns \['2', '1', '0'\]"):
        model.fit(pd.DataFrame(X), y).predict(pd.DataFrame(X)[[2, 1, 0]])


def test_a_target_of_durations_is_refused():
    with pytest.raises(ValueError, match="Convert them to numbers"):
        Regressor().fit([[0], [1]], pd.to_timedelta([1, None], "D"))
