"""Cases where two features meet, and each alone would be right."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def phrases(rng, count):
    """Texts of five made-up words, and the numbers of those words."""
    words = np.array(["".join(rng.choice([*"abcdefghij"], 6)) for _ in range(500)])
    chosen = rng.integers(len(words), size=(count, 5))
    return np.array([" ".join(each) for each in words[chosen]]), chosen


def test_typicality_and_drift_agree_on_what_goes_on_with_time(rng):
    days = np.arange(2000) // 2
    X = pd.DataFrame({"year": days // 250, "season": days % 250, "serial": np.arange(2000)})
    X = X.assign(alarm=0, x=rng.normal(size=2000)).sample(frac=1, random_state=0)
    model = Regressor(metric="learned").fit(X, X["x"], time=days[X.index])
    later = X[:200].assign(year=4, season=X["season"][:200] % 30, serial=2000 + np.arange(200))
    assert np.mean(model.typicality(later) < 0.01) < 0.2
    found = model.drift(later.assign(alarm=1))
    assert found["name"][found["p_value"] < 0.001].tolist() == ["season", "alarm"]


def test_neither_an_ignored_column_nor_known_categories_drift(rng):
    X = pd.DataFrame({"x": rng.normal(size=300), "code": rng.integers(300, size=300)})
    X["colour"] = rng.choice(np.array(["red", "blue", None]), 300)
    kinds = {"code": "category"}
    plain = Regressor(1, weights="uniform", column_kinds=kinds).fit(X, X["x"])
    assert plain.columns_["kind"].tolist() == ["number", "ignored", "ignored"]
    for model in (plain, Regressor(metric="learned", column_kinds=kinds).fit(X, X["x"])):
        assert model.drift(X)["p_value"].min() > 0.5


def test_an_ordered_category_keeps_its_place_without_rows(rng):
    levels, codes = ["low", "mid", "high", "top"], rng.integers(3, size=200)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, levels, ordered=True)})
    model, asked = Regressor(metric="learned").fit(X, codes), {"grade": levels}
    before = model.embed(asked)
    assert_array_equal(model.remove(np.flatnonzero(codes == 0)).embed(asked), before)


@pytest.mark.parametrize("metric", ["auto", "learned"])
def test_an_ignored_column_changes_nothing(metric, rng):
    X = pd.DataFrame(rng.normal(size=(40, 2)), columns=["a", "b"])
    y, wider = X["a"] + rng.normal(size=40) > 0, X.assign(c=1.0)[["a", "c", "b"]]
    without = Classifier(metric=metric).fit(X, y)
    model = Classifier(metric=metric, column_kinds={"c": "ignored"}).fit(wider, y)
    assert model.estimate_ == without.estimate_
    assert_array_equal(model.predict_proba(wider + 0.1), without.predict_proba(X + 0.1))


@pytest.mark.parametrize("kind", ["text", "category"])
@pytest.mark.parametrize(("values", "rows"), [(400, 1500), (5500, 20_000)])
def test_a_lone_column_of_recurring_values_is_looked_up(kind, values, rows, rng):
    names, labels = phrases(rng, values)[0], rng.integers(3, size=values)
    old, new = rng.integers(values, size=(2, rows))
    model = Classifier(column_kinds={"name": kind}).fit({"name": names[old]}, labels[old])
    error = 1 - model.score({"name": names[new]}, labels[new])
    assert error < 0.12
    assert model.estimate_.error == pytest.approx(error, abs=0.08)


def test_columns_beside_a_text_get_no_credit_for_its_score(rng):
    texts, words = phrases(rng, 1500)
    texts[:300], words[:300] = texts[0], words[0]  # so the other columns join the rows' keys
    X = pd.DataFrame({"note": texts, "x": rng.normal(size=1500), "noise": rng.normal(size=1500)})
    y = rng.normal(0, 0.5, 500)[words].sum(axis=1) + X["x"] + rng.normal(size=1500)
    assert Regressor().fit(X, y).feature_importances_[2] < 0.03


def test_useless_categories_get_no_credit_for_the_score_of_another(rng):
    sizes = {"shop": 1500, "till": 1500, "aisle": 40}
    X = pd.DataFrame({name: rng.integers(size, size=7000) for name, size in sizes.items()})
    X["x"] = rng.normal(size=7000)
    y = rng.normal(size=1500)[X["shop"]] + X["x"] + rng.normal(size=7000)
    model = Regressor(column_kinds=dict.fromkeys(sizes, "category")).fit(X, y)
    assert model.feature_importances_[1:3].max() < 0.07


def test_an_added_weight_of_one_is_not_taken_for_no_weight():
    model = Regressor(2, weights="uniform").fit([[0], [9], [9], [9]], [0, 0, 0, 0], [0.25] * 4)
    shares = model.partial_fit([[0]], [1], sample_weight=[1]).vote_shares([[0]])
    assert shares[0, 4] == pytest.approx(4 * shares[0, 0])


@pytest.mark.parametrize("voter_bins", ["auto", 300])
def test_few_axes_must_serve_the_metric_in_use_too(voter_bins):
    """On a chequerboard the axes vary about alike, so each metric puts others first."""
    X = np.random.default_rng(5).uniform(0, 5, (4500, 2))
    y = np.floor(X).sum(axis=1) % 2
    model = Classifier(metric="learned", voter_bins=voter_bins).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.96


def test_a_usual_gap_is_typical_where_the_plain_metric_fills_it(rng):
    X = rng.normal(size=(300, 2))
    X[::3, 1] = np.nan
    model = Regressor().fit(X, np.zeros(300))
    assert model.metric_ == "euclidean"
    assert np.mean(model.typicality(X[::3] + 0.01) < 0.05) < 0.15
    assert model.typicality([[np.nan, 0]]) < 0.05


def test_intervals_come_from_earlier_rows_that_are_fewer_than_k(rng):
    X, y = rng.normal(size=(100, 2)), rng.normal(size=100)
    model = Regressor(30, weights="uniform").fit(X, y, time=np.arange(100))
    low, high = model.predict_interval(X, 0.8)
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.8, abs=0.15)
