"""Sets, intervals, p-values and the estimate keep their promises on new rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nearvote
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from samples import noisy_wave, shifted_classes, visits

KINDS = {
    "tuned": {"metric": "euclidean"},
    "learned": {"metric": "learned"},
    "given": {"n_neighbors": 5, "weights": "uniform"},
    "given-learned": {"n_neighbors": 5, "weights": "uniform", "metric": "learned"},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shift", [1.5, 6], ids=["noisy", "clean"])
def test_sets_cover(kind, shift):
    (X, y), (Q, truth) = shifted_classes(2000, shift=shift), shifted_classes(5000, shift=shift)
    model = Classifier(**KINDS[kind]).fit(X, y)
    for coverage in [0.8, 0.9]:
        sets = model.predict_set(Q, coverage)
        assert sets[np.arange(5000), model.predict(Q)].all()
        expected = max(coverage, model.score(Q, truth))
        assert sets[np.arange(5000), truth].mean() == pytest.approx(expected, abs=0.035)


def test_sets_by_class_cover_a_rare_class():
    (X, y), (Q, truth) = (shifted_classes(n, share=0.04) for n in (5000, 10_000))
    model = Classifier(metric="euclidean").fit(X, y)
    assert model.predict_set(Q)[truth == 1, 1].mean() < 0.5
    sets = model.predict_set(Q, per_class=True)
    assert sets[truth == 1, 1].mean() == pytest.approx(0.9, abs=0.06)
    assert sets[truth == 0, 0].mean() > 0.88


def test_sets_cover_new_subjects():
    (X, y, who), (Q, truth, _) = visits(500), visits(3000, each=1, seed=1)
    sets = Classifier(metric="euclidean").fit(X, y, groups=who).predict_set(Q)
    assert sets[np.arange(3000), truth].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_cover_and_follow_the_noise(kind):
    (X, y), (Q, truth) = noisy_wave(2000), noisy_wave(5000)
    low, high = Regressor(**KINDS[kind]).fit(X, y).predict_interval(Q)
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.9, abs=0.03)
    widths = high - low
    assert widths[Q[:, 1] > 1].mean() > 1.6 * widths[Q[:, 1] < -1].mean()


def test_small_tables_cover_on_average():
    Q, truth = noisy_wave(300)
    ends = [
        Regressor(3, weights="uniform").fit(*noisy_wave(19, s)).predict_interval(Q)
        for s in range(150)
    ]
    assert 0.89 < np.mean([(low <= truth) & (truth <= high) for low, high in ends]) < 0.94


def test_each_target_has_intervals_in_its_own_unit():
    (X, y), (Q, _) = noisy_wave(500), noisy_wave(20)
    low, high = Regressor(9, weights="uniform").fit(X, np.c_[y, 1024 * y]).predict_interval(Q)
    assert_array_equal(1024 * (high - low)[:, 0], (high - low)[:, 1])


@pytest.mark.parametrize("k", [1, 5])
def test_an_interval_has_a_width_where_neighbours_agree_by_chance(k):
    X, y = noisy_wave(1000)
    mostly_zero = np.where(np.arange(1000) % 100 == 0, y, 0)
    for targets in [y, mostly_zero]:
        low, high = Regressor(k, weights="distance").fit(X, targets).predict_interval(X)
        assert (high - low).min() > 1e-6


def test_too_few_rows_for_the_coverage():
    X, y = shifted_classes(60, share=0.1)
    with pytest.raises(
        ValueError, match=r"too few rows .* needs 99 held-out rows, and there are 60"
    ):
        Regressor(3).fit(X, y).predict_interval(X, 0.99)
    with pytest.raises(ValueError, match="needs 9 held-out rows of class 1"):
        Classifier(3).fit(X, y).predict_set(X, per_class=True)
    with pytest.raises(ValueError, match="coverage must be a number between 0 and 1"):
        Classifier(3).fit(X, y).predict_set(X, 90)


@pytest.mark.parametrize("kind", KINDS)
def test_typicality_is_a_p_value_that_notices_any_column(kind):
    (X, y), (Q, _) = shifted_classes(2000, shift=3), shifted_classes(4000, shift=3)
    X[:, 3], Q[:, 3] = 1e-6 * X[:, 3], 1e-6 * Q[:, 3]  # no metric heeds this column
    model = Classifier(**KINDS[kind]).fit(X, y)
    p_values = model.typicality(Q)
    for level in [0.01, 0.1, 0.5]:
        assert level / 3 < np.mean(p_values <= level) < 1.15 * level + 0.01
    for column in range(4):
        assert model.typicality(Q[:50] + 30 * X.std(axis=0) * np.eye(4)[column]).max() < 0.01


@pytest.mark.parametrize("kind", ["learned", "given-learned"])
def test_typicality_holds_where_a_learned_metric_draws_each_class_together(kind):
    (X, y), (Q, _) = shifted_classes(2000, shift=6), shifted_classes(4000, shift=6)
    assert np.mean(Classifier(**KINDS[kind]).fit(X, y).typicality(Q) <= 0.1) < 0.125


def test_a_new_kind_of_cell_is_not_typical():
    X, y = shifted_classes(600)
    frame = pd.DataFrame(
        {"x": X[:, 0], "z": X[:, 1], "colour": np.where(X[:, 2] > 0, "red", "tan")}
    )
    model = Classifier().fit(frame, y)
    assert np.median(model.typicality(frame)) > 0.3
    for change in [{"colour": "mauve"}, {"z": np.nan}]:
        assert model.typicality(frame.assign(**change)).max() < 0.02


def test_the_estimate_is_unbiased_and_knows_its_noise():
    Q, truth = shifted_classes(5000, seed=99)
    models = [Classifier(metric="l2").fit(*shifted_classes(300, seed=seed)) for seed in range(25)]
    misses = [(m.estimate_.error - 1 + m.score(Q, truth)) / m.estimate_.std_error for m in models]
    assert abs(np.mean(misses)) < 0.7
    assert 0.6 < np.std(misses) < 1.6
    assert not hasattr(Classifier(3, weights="uniform").fit(Q, truth), "estimate_")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_all_evidence_survives_saving(kind, estimator, tmp_path):
    (X, y, who), (Q, _, _) = visits(60), visits(5, seed=1)
    model = estimator(**KINDS[kind]).fit(X, y, np.arange(300) % 3, groups=who)
    model.save(tmp_path / "model.nv")
    doubt = "predict_set" if estimator is Classifier else "predict_interval"
    for copy in [nearvote.load(tmp_path / "model.nv"), pickle.loads(pickle.dumps(model))]:
        for method in [doubt, "typicality", "explain", "predict"]:
            np.testing.assert_equal(getattr(copy, method)(Q), getattr(model, method)(Q))
        assert getattr(copy, "estimate_", None) == getattr(model, "estimate_", None)
