"""Tables on which the default must give a good model, and figures that describe that model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV

import nearvote
from nearvote import NeighborIndex
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote._model import training
from samples import labelled, noisy_wave, shifted_classes, visits


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def assert_honest(model, Q, truth):
    """Within a fifth or three standard errors, and with the coverage that was asked."""
    answers = model.predict(Q)
    if isinstance(model, Classifier):
        error = np.mean(answers != truth)
        covered = (model.predict_set(Q) & (truth[:, None] == model.classes_)).any(axis=1)
    else:
        error, (low, high) = np.sqrt(np.mean((answers - truth) ** 2)), model.predict_interval(Q)
        covered = (low <= truth) & (truth <= high)
    estimate = model.estimate_
    assert abs(estimate.error - error) < max(0.2 * error, 3 * estimate.std_error, 0.01)
    assert covered.mean() > 0.865


def subscribers(rng, n):
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["calls", "bill", "tenure"])
    X["plan"] = rng.choice(["day", "night", "flat"], n)
    return X, (X["calls"] * X["bill"] + (X["plan"] == "flat") > rng.logistic(size=n)).to_numpy()


@pytest.mark.parametrize("odd", ["missing", "date"])
def test_one_odd_column_leaves_the_plain_metric_in_the_running(rng, odd):
    y = rng.integers(500, size=3000)
    X = pd.DataFrame(rng.normal(size=(500, 48))[y] + 0.8 * rng.normal(size=(3000, 48)))
    X = X.add_prefix("v")
    if odd == "date":
        X["seen"] = pd.to_datetime(rng.integers(19_000, 20_000, 3000), unit="D")
    else:
        X.iloc[3, 3] = np.nan
    assert Classifier().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.85


def test_naming_k_alone_keeps_the_learned_metric(rng):
    X, y = subscribers(rng, 900)
    search = GridSearchCV(Classifier(), {"n_neighbors": [30, 90]}, cv=2).fit(X, y)
    assert search.best_estimator_.metric_ == "learned"
    assert Classifier(5, weights="uniform").fit(X, y).metric_ == "learned"
    assert Classifier(5, weights="uniform").fit(X.drop(columns="plan"), y).metric_ == "euclidean"


def test_a_rare_flag_is_no_outlier(rng):
    X = np.c_[rng.normal(size=(12_000, 3)), rng.random(12_000) < 0.005]
    y = X[:, 0] - 150 * X[:, 3] + 0.3 * rng.normal(size=12_000)
    errors = Regressor().fit(X[:4000], y[:4000]).predict(X[4000:]) - y[4000:]
    assert np.sqrt(np.mean(errors**2)) < 1


@pytest.mark.parametrize("parameters", [{}, {"voter_bins": None}, {"metric": "euclidean"}], ids=str)
def test_a_known_row_gets_its_chance_and_not_its_label(parameters):
    (X, y), new = shifted_classes(2500, shift=1), shifted_classes(4000, shift=1)
    model = Classifier(**parameters).fit(X, y)
    assert model.score(X, y) < model.score(*new) + 0.08
    assert model.score(X + 1e-4, y) < model.score(*new) + 0.08


def test_weights_that_are_named_give_a_match_the_whole_vote():
    X, y = shifted_classes(300, shift=1)
    assert Classifier(weights="distance", metric="euclidean").fit(X, y).score(X, y) == 1


def test_the_absolute_error_is_tuned_and_answered_by_medians(rng):
    X = rng.normal(size=(400, 2))
    y = rng.lognormal(X[:, 0], 1.5) * (rng.random(400) < 0.7)
    model = Regressor([3, 25], weights="optimal", scoring="absolute_error").fit(X, y)
    assert_array_equal(model.predict(X + 0.1), model.predict_quantiles(X + 0.1, 0.5)[:, 0])
    assert model.cv_results_["loss"].min() == pytest.approx(np.abs(model.predict(None) - y).mean())


@pytest.mark.parametrize("classes", [2, 3])
def test_the_average_precision_is_scikit_learns(classes):
    X, y, _ = labelled("rounded", 300, 3, classes)
    model = Classifier([4, 15], weights="uniform", scoring="average_precision").fit(X, y)
    for k, loss in zip([4, 15], model.cv_results_["loss"], strict=True):
        shares = Classifier(k, weights="uniform").fit(X, y).predict_proba(None).round(12)
        scores = [average_precision_score(y == c, shares[:, c]) for c in range(classes)]
        assert loss == pytest.approx(1 - (scores[1] if classes == 2 else np.mean(scores)))


@pytest.mark.parametrize(("rows", "side"), [(1500, 5), (5500, 10)])
def test_the_figures_of_a_chequerboard(rng, rows, side):
    X = rng.uniform(0, side, (rows + 3000, 2))
    y = np.floor(X).sum(axis=1) % 2 == 0
    model = Classifier(metric="learned").fit(X[:rows], y[:rows])
    assert model.estimate_.error > 0.8 * (1 - model.score(X[rows:], y[rows:])) - 0.01
    assert model.predict_set(X[rows:])[np.arange(3000), 1 * y[rows:]].mean() > 0.88


def test_the_figures_with_about_as_many_categories_as_rows(rng):
    store, x = rng.integers(6000, size=9000), rng.normal(size=9000)
    X = pd.DataFrame({"store": pd.Categorical(store), "x": x})
    y = x + 2 * rng.normal(size=6000)[store] + 0.3 * rng.normal(size=9000)
    assert_honest(Regressor().fit(X[:6000], y[:6000]), X[6000:], y[6000:])


def test_intervals_cover_after_tuning_on_twenty_rows():
    Q, truth = noisy_wave(400)
    ends = [Regressor().fit(*noisy_wave(20, seed)).predict_interval(Q) for seed in range(30)]
    assert np.mean([(low <= truth) & (truth <= high) for low, high in ends]) > 0.88


@pytest.mark.parametrize("rows", [1200, 6000])
@pytest.mark.parametrize("change", ["classes", "column", "removal"])
def test_an_update_is_judged_by_the_metric_in_use(rng, rows, change, monkeypatch):
    X, y = rng.normal(size=(3 * rows, 6)), rng.integers(6, size=3 * rows)
    X[np.arange(len(y)), y] += 3
    first = np.arange(len(y)) < rows
    if change == "classes":
        first = (np.arange(len(y)) < 2 * rows) & (y < 3)
    elif change == "column":
        X[first, :3] = np.nan
    model = Classifier(metric="learned").fit(X[first], y[first])
    monkeypatch.delattr(training, "learn_metrics")
    if change == "removal":
        model.remove(np.arange(rows // 2))
    else:
        later = ~first & (np.arange(len(y)) < 2 * rows)
        model.partial_fit(X[later], y[later])
    Q, truth = X[2 * rows :], y[2 * rows :]
    if change == "column":  # new rows are like the old and the added ones together
        Q[::2, :3] = np.nan
    assert_honest(model, Q, truth)
    assert 0.02 < np.mean(model.typicality(Q) < 0.1) < 0.15


def test_clumps_outlast_an_update_and_saving(tmp_path):
    (X, y, who), (Q, truth, _) = visits(400, seed=2), visits(3000, each=1, seed=1)
    model = Classifier(metric="euclidean").fit(X[who < 200], y[who < 200])
    model.partial_fit(X[who >= 200], y[who >= 200]).save(tmp_path / "model.nv")
    model = nearvote.load(tmp_path / "model.nv")
    assert model.estimate_.held_out == "clumps"
    assert_honest(model, Q, truth)
    queries, voters = model.vote_shares(None).nonzero()
    who = np.r_[who[who < 200], who[who >= 200]]
    assert (who[queries] != who[voters]).all()


def test_topics_are_no_clumps(rng):
    topic = rng.integers(150, size=3000)
    X = rng.normal(size=(150, 40))[topic] + rng.normal(size=(3000, 40))
    assert Classifier(metric="cosine").fit(X, topic % 30).estimate_.held_out == "rows"


@pytest.mark.parametrize("classes", [2, 120])
def test_made_rows_are_found_among_any_number_of_classes(rng, classes):
    y = np.arange(1200) % classes
    X = rng.normal(size=(1200, 5))
    assert Classifier(metric="euclidean").fit(X, y).estimate_.held_out == "rows"
    first = rng.choice(np.flatnonzero(y > 0), 1500)
    second = first.copy()
    for label in range(1, classes):
        own = np.flatnonzero(y == label)
        second[y[first] == label] = own[
            NeighborIndex(X[own]).query(X[first[y[first] == label]], 2)[1][:, 1]
        ]
    made = X[first] + rng.random((1500, 1)) * (X[second] - X[first])
    model = Classifier(metric="euclidean").fit(np.r_[X, made], np.r_[y, y[first]])
    assert model.estimate_.held_out == "clumps"
    own_votes = model.vote_shares(None)[first, 1200 + np.arange(1500)]
    assert np.mean(own_votes > 0) < 0.1


def test_an_interval_of_counts_starts_at_zero(rng):
    X = rng.normal(size=(1200, 2))
    low, high = (
        Regressor().fit(X[:800], rng.poisson(np.exp(X[:800, 0] - 1))).predict_interval(X[800:])
    )
    assert 0 == low.min() < high.min()


@pytest.mark.parametrize("as_dates", [True, False])
def test_time_that_goes_on_is_not_unusual(rng, as_dates):
    X, y = subscribers(rng, 2400)
    day = np.arange(2400) // 6
    X["day"] = pd.to_datetime(19_000 + day, unit="D") if as_dates else day
    model = Classifier().fit(X[:1800], y[:1800], time=day[:1800])
    assert np.mean(model.typicality(X[1800:]) < 0.05) < 0.12


@pytest.mark.filterwarnings("ignore:In column")
def test_a_new_category_is_noticed_beside_one_that_is_always_new(rng):
    X, y = subscribers(rng, 2400)
    X["order"] = pd.Categorical(np.arange(2400))
    model = Classifier(metric="learned").fit(X[:1800], y[:1800])
    assert np.mean(model.typicality(X[1800:].assign(plan="trial")) < 0.05) > 0.9


def test_mahalanobis_ties_survive_an_update_and_saving(rng, tmp_path):
    model = Classifier(3, weights="uniform", metric="mahalanobis")
    model.set_params(metric_params={"V": [[3, 1.1], [1.1, 2]]})
    model.fit(rng.integers(9, size=(250, 2)), rng.integers(2, size=250))
    model.partial_fit(rng.integers(7, 20, (400, 2)), rng.integers(2, size=400))
    model.save(tmp_path / "model.nv")
    Q = rng.integers(40, size=(300, 2)) / 2
    assert_allclose(
        nearvote.load(tmp_path / "model.nv").predict_proba(Q), model.predict_proba(Q), 0
    )


@pytest.mark.parametrize("metric", ["auto", "euclidean"])
def test_a_training_row_is_not_answered_by_its_copy(metric):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 3)), rng.integers(2, size=400)
    twins = rng.random(400) < 0.7
    X, y = np.r_[X, X[twins]], np.r_[y, y[twins]]
    model = Classifier(metric=metric, weights="distance").fit(X, y)
    assert np.mean(model.predict(None) != y) > 0.4


def test_the_strata_of_many_flags_are_no_clumps(rng):
    flags, size = rng.random((2500, 10)) < 0.2, rng.lognormal(0, 2.5, 2500)
    y = 9 * flags @ rng.normal(size=10) + rng.logistic(size=2500) > 0
    assert Classifier().fit(np.c_[flags, size], y).estimate_.held_out == "rows"
