"""What a user ends up with under the default metric. Each bound is near the best possible error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits

from nearvote import WeightedNeighborsClassifier, WeightedNeighborsRegressor


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted_on_half(X, y, **arguments):
    """A model of the first half of the rows, and its error or RMSE on the second."""
    half, regresses = len(y) // 2, y.dtype.kind == "f"
    model = (WeightedNeighborsRegressor if regresses else WeightedNeighborsClassifier)()
    answers = model.fit(X[:half], y[:half], **arguments).predict(X[half:])
    if regresses:
        return model, np.sqrt(np.mean((answers - y[half:]) ** 2, axis=0))
    return model, np.mean(answers != y[half:])


def test_an_interaction_is_found_among_noise_in_any_units(rng, simd):
    X = rng.normal(size=(2000, 12))
    y = (X[:, 3] * X[:, 8] > 0).astype(int)
    model, error = fitted_on_half(X * 10.0 ** np.linspace(-140, 140, 12), y)
    assert model.metric_ == "learned"
    assert error < 0.05
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[[3, 8]].sum() > 0.9


def test_sharp_thresholds_are_learned(rng):
    X = rng.lognormal(0, 2, (4000, 6))
    assert fitted_on_half(X, ((X[:, 0] > 3) & (X[:, 1] < 1.5)).astype(int))[1] < 0.01


def test_a_missing_cell_is_evidence(rng):
    X, y = rng.normal(size=(800, 3)), rng.integers(2, size=800)
    X[y == 1, 1] = np.nan
    assert fitted_on_half(X, y)[1] < 0.01


@pytest.mark.parametrize("count", [1200, 8000])
def test_many_categories_are_learned_and_identifiers_are_not(rng, count):
    shops = rng.integers(count // 30, size=count)
    X = pd.DataFrame({"id": [f"r{i}" for i in range(count)], "shop": shops.astype(str)})
    X["x"] = rng.normal(size=count)
    y = rng.normal(size=count)[shops] + X["x"].to_numpy() + rng.normal(0, 0.3, count)
    model, error = fitted_on_half(X, y)
    assert error < 0.42
    assert model.feature_importances_[0] < 0.01


def test_the_hour_and_the_weekday_of_a_date_are_learned(rng):
    times = pd.to_datetime(rng.integers(1_600_000_000, 1_700_000_000, 3000), unit="s")
    y = np.asarray((times.day_of_week < 5) & (times.hour >= 9) & (times.hour < 17), int)
    assert fitted_on_half(pd.DataFrame({"when": times}), y)[1] < 0.02


def test_targets_count_alike_in_any_units_and_beside_an_outlier(rng):
    X = rng.uniform(-1, 1, (2000, 8))
    y = np.column_stack([1e-6 * X[:, 0], 1e6 * np.abs(X[:, 1])])
    y[0, 1] = 1e12
    model = WeightedNeighborsRegressor().fit(X[:1000], y[:1000])
    errors = np.median(np.abs(model.predict(X[1000:]) - y[1000:]), axis=0)
    assert (errors < [0.05e-6, 0.05e6]).all()


def test_weights_decide_what_is_learned(rng):
    X, is_heavy = rng.normal(size=(1500, 6)), rng.random(1500) < 0.4
    y = np.where(is_heavy, X[:, 0], X[:, 1]) > 0
    model = WeightedNeighborsClassifier().fit(X, y, sample_weight=np.where(is_heavy, 1, 0.01))
    assert model.feature_importances_.argmax() == 0


def test_images_keep_their_fine_detail(rng):
    X, y = load_digits(return_X_y=True)
    order = rng.permutation(len(y))
    noise = rng.normal(0, 100, (len(y), 3))
    assert fitted_on_half(np.hstack([X, noise])[order], y[order])[1] < 0.04


def test_a_few_cells_with_many_rows_each_stay_apart(rng):
    codes = rng.integers(5, size=(8000, 2))
    odds = rng.choice([0.1, 0.9], (5, 5))
    y = (rng.random(8000) < odds[codes[:, 0], codes[:, 1]]).astype(int)
    assert fitted_on_half(pd.DataFrame(codes).astype(str), y)[1] < 0.12


def test_a_lookup_table_is_reproduced(rng):
    codes = rng.integers(40, size=1600)
    assert fitted_on_half(pd.DataFrame({"code": codes.astype(str)}), codes * 7 % 3)[1] == 0


def test_two_groups_are_enough_to_learn_from(rng):
    X = rng.normal(size=(600, 8))
    assert fitted_on_half(X, X[:, 0], groups=np.arange(300) % 2)[1] < 0.2


def test_one_column_is_found_among_more_columns_than_rows(rng):
    X = rng.normal(size=(160, 300))
    assert fitted_on_half(X, (X[:, 7] > 0).astype(int))[1] < 0.1


def test_the_plain_metric_is_kept_where_there_is_nothing_to_learn(rng):
    X, centres = rng.uniform(size=(3000, 2)), rng.uniform(size=(150, 2))
    y = np.square(X[:, None] - centres).sum(axis=2).argmin(axis=1) % 2
    assert WeightedNeighborsClassifier().fit(X, y).metric_ != "learned"


@pytest.mark.parametrize("metric", ["auto", "learned"])
def test_random_labels_are_estimated_as_chance(rng, metric):
    X, y = rng.normal(size=(1000, 20)), rng.integers(2, size=1000)
    model = WeightedNeighborsClassifier(metric=metric).fit(X, y)
    assert model.estimate_.error == pytest.approx(0.5, abs=0.05)
    assert np.mean(model.predict(None) != y) == pytest.approx(0.5, abs=0.05)


def test_order_threads_and_repeats_leave_the_metric_as_it_is(rng):
    X = pd.DataFrame({"x": rng.normal(size=400), "kind": rng.choice(list("abcd"), 400)})
    y, counts = X["x"].to_numpy() ** 2 + (X["kind"] == "a").to_numpy(), rng.integers(1, 4, 400)
    weighted = WeightedNeighborsRegressor(n_jobs=1).fit(X, y, sample_weight=counts)
    rows = rng.permutation(np.arange(400).repeat(counts))
    repeated = WeightedNeighborsRegressor(n_jobs=3).fit(X.iloc[rows], y[rows])
    assert_array_equal(weighted.embed(X), repeated.embed(X))
    assert weighted.n_neighbors_ == repeated.n_neighbors_
