"""Drift names the columns that moved, and no others."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import nearvote
from model_surgery import members_of, npy, with_member
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor


def orders(count, seed=0, first_day=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "price": rng.lognormal(size=count),
            "items": rng.poisson(1, count),
            "shop": rng.choice(["web", "app", "store"], count, p=[0.6, 0.38, 0.02]),
            "town": [f"town {code}" for code in rng.zipf(1.4, count) % 900],
            "age": np.where(rng.random(count) < 0.2, np.nan, rng.normal(40, 9, count)),
            "day": np.datetime64("2024-01-01") + first_day + rng.integers(200, size=count),
            "note": ["please " * length + "hurry" for length in rng.integers(1, 9, count)],
        }
    )
    return table, table.price + (table.shop == "app") + rng.normal(0, 0.2, count) > 1.5


@pytest.fixture(scope="module")
def model():
    kinds = {"note": "text", "town": "category"}
    return Classifier(voter_bins=32, column_kinds=kinds).fit(*orders(1200))


def moved(model, X):
    found = model.drift(X)
    return found["name"][found["p_value"] < 0.001].tolist()


@pytest.mark.parametrize("count", [1, 15, 200, 3000])
def test_like_rows_and_later_dates_are_quiet(model, count):
    batches = [orders(count, seed, first_day=400 * (seed % 2))[0] for seed in range(1, 21)]
    p_values = np.array([model.drift(batch)["p_value"] for batch in batches])
    assert (p_values < 0.01).mean() <= 0.02


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("price", lambda cells: cells * 1.5),
        ("items", lambda cells: cells.clip(1)),
        ("shop", lambda cells: cells.replace("app", "store")),
        ("shop", lambda cells: cells.replace("app", "kiosk")),
        ("town", lambda cells: "town 1"),
        ("age", lambda cells: np.nan),
        ("age", lambda cells: cells.fillna(40)),
        ("day", lambda cells: cells - np.timedelta64(400, "D")),
        ("note", lambda cells: cells.str[:10]),
    ],
)
def test_the_column_that_moved_is_the_one_named(model, name, change):
    batch, _ = orders(500, seed=1)
    assert moved(model, batch.assign(**{name: change(batch[name])})) == [name]


def test_the_table_says_how_much_moved_and_how_much_it_matters(model):
    (X, _), (batch, _) = orders(1200), orders(2000, seed=1)
    batch = batch.assign(price=2 * batch.price, age=None, shop=batch.shop.replace("app", "kiosk"))
    found = pd.DataFrame(model.drift(batch)).set_index("name")
    assert [*found] == ["p_value", "size", "missing", "unseen", "importance"]
    assert found["size"].price == pytest.approx(stats.ks_2samp(X.price, batch.price)[0], abs=0.02)
    assert found["size"].age == pytest.approx(X.age.notna().mean())
    assert found.missing.to_dict() == dict.fromkeys(X, 0) | {"age": 1}
    assert found.unseen.shop == pytest.approx((batch.shop == "kiosk").mean())
    assert_array_equal(found.importance, model.feature_importances_)


def test_new_groups_and_later_counters_are_quiet():
    def visits(seed, start):
        rng = np.random.default_rng(seed)
        traits = rng.normal(size=(25, 3)).repeat(40, axis=0)
        return np.c_[traits, rng.normal(size=1000), start + np.arange(1000)]

    X, batches = visits(0, 0), [visits(seed, 1000) for seed in range(1, 9)]
    model = Regressor(5, weights="uniform").fit(X, X[:, 0], groups=X[:, 4] // 40, time=X[:, 4])
    assert [moved(model, batch) for batch in batches] == [[]] * 8
    assert moved(model, batches[0] + np.eye(5)[3] / 2) == ["3"]


def test_whole_weights_are_counts_and_updates_are_followed():
    rng = np.random.default_rng(0)
    X, Q = rng.normal(size=(2, 800, 2))
    counts, shift = 1 + 4 * (X[:, 0] > 0), np.array([0, 1])
    model = Regressor(5, weights="uniform")
    assert moved(model.fit(X, X[:, 0], counts + 0.5), Q) == []
    assert moved(model.fit(X, X[:, 0], counts), Q) == ["0"]
    assert moved(model, Q.repeat(1 + 4 * (Q[:, 0] > 0), axis=0)[::3]) == []
    assert moved(model.fit(sparse.csr_matrix(X), X[:, 0]), sparse.csr_matrix(Q + shift)) == ["1"]
    assert moved(model.partial_fit(X + shift, X[:, 0]).remove(range(800)), Q + shift) == []


def test_gaps_count_where_the_plain_metric_has_filled_them():
    rng = np.random.default_rng(0)
    X, Q = np.where(rng.random((2, 12, 2)) < 0.3, np.nan, rng.normal(size=(2, 12, 2)))
    model = Classifier().fit(X, np.arange(12) % 2)
    assert model.metric_ == "euclidean"
    found = model.drift(Q)
    assert_allclose(found["missing"], np.isnan(Q).mean(axis=0))
    assert model.drift(X)["size"].max() < 1e-12


def test_a_file_without_rows_gives_the_same_and_holds_no_cell(model, tmp_path):
    (X, _), (batch, _), path = orders(1200), orders(300, seed=1), tmp_path / "small.nv"
    model.save(path, rows=False)
    nearvote.load(path).save(path, rows=False)
    for title, values in nearvote.load(path).drift(batch).items():
        assert_array_equal(values, model.drift(batch)[title])
    content = path.read_bytes()
    edges = np.load(io.BytesIO(members_of(content)["summary/edges.npy"]))
    assert not np.isin(edges, X[["price", "items", "age"]]).any()
    for name in ("edges", "shares", "observations", "design_effects", "is_clock", "importances"):
        member = f"summary/{name}.npy"
        good = np.load(io.BytesIO(members_of(content)[member]))
        for bad in (good[:-1], np.full(good.shape, np.nan)):
            path.write_bytes(with_member(content, member, npy(bad)))
            with pytest.raises(ValueError, match=f"entry for {name} is not valid"):
                nearvote.load(path)
    model.save(path)
    assert "summary/edges.npy" not in members_of(path.read_bytes())


def test_what_has_no_columns_or_no_rows_is_refused(model):
    with pytest.raises(ValueError, match="X=None"):
        model.drift(None)
    with pytest.raises(ValueError, match="at least one row"):
        model.drift(orders(0)[0])
    distances = 1 - np.eye(4)
    graph = Regressor(1, weights="uniform", metric="precomputed").fit(distances, np.arange(4))
    with pytest.raises(ValueError, match="precomputed"):
        graph.drift(distances)
