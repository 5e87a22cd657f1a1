"""Tables that could lead tuning to a poor model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, roc_auc_score

from nearvote import WeightedNeighborsClassifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote._tuning import cases
from samples import labelled, noisy_wave, shifted_classes


def Classifier(*arguments, **parameters):
    return WeightedNeighborsClassifier(*arguments, metric="euclidean", **parameters)


def half_hidden(n, seed):
    """Of the 2% that are positive, half stand out and half barely do."""
    X, y = shifted_classes(n, 6, share=0.02, shift=1, seed=seed)
    X[::2, 0] += 2 * y[::2]
    return X, y


def test_a_rare_class_is_ranked_and_never_ruled_out():
    (X, y), (Q, truth) = half_hidden(4000, 0), half_hidden(10_000, 1)
    shares = Classifier().fit(X, y).predict_proba(Q)
    assert 0 < shares.min() < shares.max() < 1
    assert roc_auc_score(truth, shares[:, 1]) > roc_auc_score(truth, Q[:, 0]) - 0.06


def test_a_sample_of_judges_holds_the_whole_of_a_rare_class():
    X, y = shifted_classes(60_000, 2, share=5e-4, shift=3)
    model = Classifier([1, 1000], weights="uniform", class_weight="balanced").fit(X, y)
    assert model.n_neighbors_ == 1000
    assert_array_equal(model.fitted_model().recorded.outcomes.sum(), y.sum())
    assert len(model.fitted_model().recorded.rows) == cases.MAX_JUDGES


@pytest.mark.parametrize("metric", ["euclidean", "learned"])
@pytest.mark.parametrize("outlier", [1e3, -1e9])
def test_one_outlying_target_decides_nothing(metric, outlier):
    (X, y), (Q, _) = noisy_wave(1500), noisy_wave(1000)
    y[0] = outlier
    errors = Regressor(metric=metric).fit(X, y).predict(Q) - np.sin(2 * Q[:, 0])
    assert np.median(np.abs(errors)) < 0.08


@pytest.mark.parametrize("metric", ["euclidean", "learned"])
def test_no_target_outweighs_another_by_its_unit(metric):
    (X, y), (Q, _) = noisy_wave(1500), noisy_wave(1000)
    Y = np.c_[y, 1e6 * np.random.default_rng(0).normal(size=1500)]
    errors = Regressor(metric=metric).fit(X, Y).predict(Q)[:, 0] - np.sin(2 * Q[:, 0])
    assert errors.std() < 0.17


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_a_table_given_twice_is_the_same_table(decimals):
    X, y = shifted_classes(800)
    X, Q = X.round(decimals), X[::-1].round(decimals) + np.array([1, 0, 0, 0])
    once, twice = Classifier().fit(X, y), Classifier().fit(np.r_[X, X], np.r_[y, y])
    assert_allclose(twice.predict_proba(Q), once.predict_proba(Q), rtol=0, atol=1e-12)
    assert twice.estimate_.error == pytest.approx(once.estimate_.error)


@pytest.mark.parametrize("decimals", [1, 9])
def test_a_resampled_table_tunes_as_if_it_were_not(decimals):
    (X, y), (Q, truth) = shifted_classes(2000), shifted_classes(4000)
    drawn = np.random.default_rng(0).integers(2000, size=6000)
    model = Classifier().fit(X[drawn].round(decimals), y[drawn])
    assert model.score(Q.round(decimals), truth) > 0.745
    assert (model.estimate_.held_out, model.estimate_.error > 0.2) == ("copies", True)


def test_a_rule_that_only_its_own_cell_shows_is_learned_from_repeats():
    bits = np.random.default_rng(0).integers(2, size=(4000, 6))
    assert Classifier().fit(bits, bits.sum(axis=1) % 2).score(bits, bits.sum(axis=1) % 2) == 1


@pytest.mark.parametrize("factors", [[1, 1, 0], [0, 2, 1]])
@pytest.mark.parametrize("scoring", ["error", "brier"])
def test_tuning_scores_what_predict_gives_when_a_class_weight_is_zero(factors, scoring):
    X, y, _ = labelled("normal", 200, 2)
    options = {"weights": "uniform", "class_weight": dict(enumerate(factors)), "scoring": scoring}
    model = Classifier(1, **options).fit(X, y)
    labels, shares = model.predict(None), model.predict_proba(None)
    assert factors.index(0) not in labels
    losses = labels != y if scoring == "error" else ((shares - np.eye(3)[y]) ** 2).sum(axis=1)
    found = Classifier([1, 2], **options).fit(X, y).cv_results_["loss"][0]
    assert found == pytest.approx(np.average(losses, weights=np.array(factors)[y]))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scoring", ["balanced_accuracy", "roc_auc"])
def test_scikit_learns_scorings(classes, scoring):
    X, y, _ = labelled("rounded", 300, 3, classes)
    y[:120] = 0
    results = Classifier([1, 4, 15], weights="uniform", scoring=scoring).fit(X, y).cv_results_
    for k, loss in zip([1, 4, 15], results["loss"], strict=True):
        model = Classifier(k, weights="uniform").fit(X, y)
        shares = model.predict_proba(None).round(12)
        expected = {
            "balanced_accuracy": balanced_accuracy_score(y, model.predict(None)),
            "roc_auc": np.mean([roc_auc_score(y == c, shares[:, c]) for c in range(classes)]),
        }
        assert loss == pytest.approx(1 - expected[scoring])


def test_smoothing_keeps_the_winner_and_the_brier_score():
    (X, y), (Q, truth) = shifted_classes(600, shift=4), shifted_classes(3000, shift=4)
    model = Classifier().fit(X, y)
    votes, shares = model.vote_shares(Q) @ np.eye(2)[y], model.predict_proba(Q)
    assert votes.min() == 0 < shares.min()
    assert_array_equal(shares.argmax(axis=1), model.predict(Q))
    assert_allclose(shares, votes, atol=0.03)
    assert brier_score_loss(truth, shares[:, 1]) < 1.02 * brier_score_loss(
        truth, votes[:, 1].clip(0, 1)
    )


def test_one_row_repeated_and_the_largest_weights_and_targets():
    assert Regressor(2).fit(np.ones((50, 1)), np.full(50, 3.0)).estimate_.error == 0
    X, y = noisy_wave(60)
    assert np.isfinite(Regressor([1, 3]).fit(X, 1e140 * y, 1e100).cv_results_["loss"]).all()


@pytest.mark.parametrize("metric", ["euclidean", "auto"])
def test_few_distinct_rows_are_still_many_observations(metric):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(5000, 2))
    model = WeightedNeighborsClassifier(metric=metric)
    model.fit(X, rng.random(5000) < 0.3 + 0.4 * X[:, 0])
    assert_allclose(model.predict_proba([[0, 0], [1, 1]])[:, 1], [0.3, 0.7], atol=0.04)
    assert model.estimate_.std_error < 0.01
    assert model.predict_set(X, 0.99).all()
    model.fit(X, X[:, 0] ^ X[:, 1])
    assert (model.estimate_.error, model.predict_proba(X).max(axis=1).min() > 0.99) == (0, True)


def test_fractional_weights_are_no_copies():
    weights = np.random.default_rng(0).uniform(0.9, 1.1, 500)
    assert Classifier().fit(*shifted_classes(500), weights).estimate_.held_out == "rows"
