"""What is held out together, and whether the estimate is then the error on new rows."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearvote import NeighborIndex
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from samples import labelled, shifted_classes, visits

METRICS = ["euclidean", "learned"]


@pytest.mark.parametrize("kind", ["normal", "lattice"])
@pytest.mark.parametrize(("rows", "groups"), [(200, 40), (2400, 3)], ids=["small", "large"])
def test_holding_groups_out_equals_refitting(kind, rows, groups):
    X, y, _ = labelled(kind, rows, 6)
    names = np.array([f"site {number}" for number in np.arange(rows) % groups])
    mass = 1 + np.arange(rows) % 2
    expected = np.empty((rows, 3))
    for own in names == np.unique(names)[:, None]:
        others = Classifier(7, weights="optimal").fit(X[~own], y[~own], mass[~own])
        expected[own] = others.predict_proba(X[own])
    model = Classifier(7, weights="optimal").fit(X, y, mass, groups=names)
    assert_allclose(model.predict_proba(None), expected, rtol=0, atol=1e-12)
    assert_allclose(model.vote_shares(None) @ np.eye(3)[y], expected, rtol=0, atol=1e-12)
    tuned = Classifier([7, 9], weights="optimal").fit(X, y, mass, groups=names)
    brier = np.average(((expected - np.eye(3)[y]) ** 2).sum(axis=1), weights=mass)
    assert tuned.cv_results_["loss"][0] == pytest.approx(brier)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("is_told", [True, False])
def test_visits_of_one_subject_do_not_vouch_for_each_other(metric, is_told):
    (X, y, who), (Q, truth, _) = visits(400, seed=2), visits(3000, each=1, seed=1)
    model = Classifier(metric=metric).fit(X, y, groups=who if is_told else None)
    error, estimate = 1 - model.score(Q, truth), model.estimate_
    assert estimate.held_out == ("groups" if is_told else "clumps")
    assert error < 0.29
    assert abs(estimate.error - error) < 3 * estimate.std_error < 0.13


@pytest.mark.parametrize(("d", "jitter", "most"), [(2, 0.01, 5), (20, 0.4, 8), (8, 0.1, 40)])
def test_augmented_rows_do_not_collapse_the_vote(d, jitter, most):
    (X, y), rng = shifted_classes(300, d, seed=3), np.random.default_rng(0)
    drawn = np.arange(300).repeat(rng.integers(most // 2, most + 1, 300))
    augmented = X[drawn] + jitter * rng.normal(size=(len(drawn), d))
    model = Classifier(metric="euclidean").fit(augmented, y[drawn])
    assert model.estimate_.error > 0.17
    new = shifted_classes(2000, d)
    assert model.score(*new) > Classifier(1, weights="uniform").fit(X, y).score(*new) + 0.03


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("d", [4, 12])
def test_rows_made_between_others_do_not_vouch_for_their_parents(metric, d):
    (X, y), rng = shifted_classes(1500, d, share=0.08), np.random.default_rng(0)
    rare = X[y == 1]
    first = rng.integers(len(rare), size=len(X) - 2 * len(rare))
    second = NeighborIndex(rare).query(None, 5)[1][first, rng.integers(5, size=len(first))]
    made = rare[first] + rng.random((len(first), 1)) * (rare[second] - rare[first])
    model = Classifier(metric=metric).fit(np.r_[X, made], np.r_[y, np.ones(len(made), int)])
    error = 1 - model.score(*shifted_classes(3000, d))
    assert error < 0.3
    assert model.estimate_.error == pytest.approx(error, abs=0.08)


def test_clumps_do_not_depend_on_the_order_of_the_rows():
    X, y, who = visits(200)
    first, second = (Classifier(metric="l2").fit(X[o], y[o]) for o in (slice(None), who.argsort()))
    assert_allclose(first.cv_results_["loss"], second.cv_results_["loss"], rtol=1e-12)


@pytest.mark.parametrize("d", [1, 2, 10])
def test_independent_rows_are_no_clumps(d):
    assert Classifier(metric="l2").fit(*shifted_classes(1000, d)).estimate_.held_out == "rows"


def test_a_clump_that_is_a_class_is_the_task():
    X, _, who = visits(100)
    assert Classifier(metric="euclidean").fit(X, who).estimate_.error == 0


def random_walk(n, seed):
    """Rows close in time have like targets, which says little about later ones."""
    rng = np.random.default_rng(seed)
    X = np.c_[np.arange(n) / 100, rng.normal(size=n)]
    return X, X[:, 1] + np.sin(X[:, 0] * 5) + 0.1 * rng.normal(size=n)


@pytest.mark.parametrize("metric", METRICS)
def test_with_time_the_estimate_is_for_later_rows(metric):
    X, y = random_walk(2500, 0)
    order = np.random.default_rng(0).permutation(2000)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(order, "h")
    model = Regressor(metric=metric).fit(X[order], y[order], time=days)
    later = np.sqrt(np.mean((model.predict(X[2000:]) - y[2000:]) ** 2))
    assert model.estimate_.held_out == "time"
    assert model.estimate_.error == pytest.approx(later, rel=0.3)
    assert Regressor(metric="euclidean").fit(X[order], y[order]).estimate_.error < later / 2


def test_with_time_and_groups_voters_are_earlier_and_of_other_groups():
    X, y, who = visits(60)
    time = np.arange(300) // 2
    model = Classifier(3, weights="uniform").fit(X, y, groups=who, time=time)
    queries, voters = model.vote_shares(None).nonzero()
    assert (who[queries] != who[voters]).all()
    assert (time[voters] < time[queries])[time[queries] >= 30].all()


def test_no_row_is_answered_by_a_metric_that_it_taught():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 40)), rng.integers(2, size=300)
    model = Classifier(metric="learned").fit(X, y)
    assert model.score(None, y) < 0.6
    assert model.estimate_.error > 0.4


def test_groups_and_time_pass_through_a_pipeline_and_routing():
    X, y, who = visits(100)
    pipeline = make_pipeline(StandardScaler(), Classifier(metric="euclidean"))
    pipeline.fit(X, y, weightedneighborsclassifier__time=np.arange(500))
    assert pipeline[-1].estimate_.held_out == "time"
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline[-1].set_fit_request(groups=True)
        options = {"cv": GroupKFold(2), "params": {"groups": who}, "return_estimator": True}
        fitted = cross_validate(pipeline, X, y, **options)["estimator"]
    assert [each[-1].estimate_.held_out for each in fitted] == ["groups", "groups"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"groups": [1, 2]}, r"groups has shape \(2,\)"),
        ({"groups": ["a"] * 40}, "at least 2 different"),
        ({"groups": [None, *"abc" * 13]}, "groups is missing at row 0"),
        ({"time": np.r_[1, np.nan, np.ones(38)]}, "time is missing at row 1"),
        ({"time": ["soon"] * 40}, "numbers or dates"),
        ({"time": np.zeros(40)}, "at least 2 different"),
    ],
)
def test_bad_groups_and_times(given, message):
    with pytest.raises(ValueError, match=message):
        Classifier().fit(*labelled("normal", 40, 2)[:2], **given)


@pytest.mark.parametrize("metric", METRICS)
def test_sets_cover_new_subjects_at_a_given_k_too(metric):
    (X, y, _), (Q, truth, _) = visits(400, seed=2), visits(2000, each=1, seed=1)
    sets = Classifier(5, weights="uniform", metric=metric).fit(X, y).predict_set(Q)
    assert sets[np.arange(2000), truth].mean() > 0.85


def test_shops_that_a_column_names_are_no_clumps():
    rng = np.random.default_rng(0)
    shop, free = rng.integers(60, size=2000), rng.normal(size=2000)
    frame = pd.DataFrame(rng.normal(size=(60, 4))[shop], columns=[*"abcd"])
    frame = frame.assign(shop=pd.Categorical(shop), free=free)
    model = Regressor().fit(frame, 2 * rng.normal(size=60)[shop] + 0.3 * free)
    assert model.estimate_.held_out == "rows"


def test_groups_that_follow_each_other_in_time_all_get_answers():
    X, y, _ = labelled("normal", 300, 2)
    model = Classifier(3, weights="uniform").fit(
        X, y, groups=np.arange(300) // 100, time=range(300)
    )
    queries, voters = model.vote_shares(None).nonzero()
    assert (len(set(queries)), (queries // 100 == voters // 100).any()) == (300, False)
