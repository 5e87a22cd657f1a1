"""Scores and labels equal the oracle's, for every scheme and tie rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from assertions import assert_votes_as
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote.weights import Bagged, Geometric, HigherOrder, Optimal, Uniform
from samples import labelled

SCHEMES = [
    Uniform(),
    Uniform(distance_power=1),
    Uniform(distance_power=0.5),
    Optimal(),
    Optimal(dim=1, distance_power=2),
    Bagged(),
    Bagged(replace=False),
    Geometric(),
    HigherOrder(),
]
MASSES = {
    "whole": lambda rng, n: rng.integers(0, 4, n),
    "near_one": lambda rng, n: rng.uniform(0.5, 1.5, n),
    "wild": lambda rng, n: rng.lognormal(0, 3, n) * (rng.random(n) < 0.8),
    "light": lambda rng, n: np.full(n, 0.1),
}


@pytest.mark.parametrize("scheme", SCHEMES, ids=repr)
@pytest.mark.parametrize(("kind", "d"), [("normal", 2), ("lattice", 4), ("rounded", 11)])
def test_schemes(algorithm, scheme, kind, d):
    X, y, Q = labelled(kind, 600, d)
    for k in [4, 30]:
        weights = scheme.rank_weights(k, 600, d)
        expected = oracle.class_scores(X, y, Q, weights, power=scheme.distance_power)
        for threads in [1, 3]:
            model = Classifier(k, weights=scheme, algorithm=algorithm, n_jobs=threads).fit(X, y)
            assert_votes_as(model, Q, expected)


@pytest.mark.parametrize("ties", ["share", "index"])
@pytest.mark.parametrize("kind", ["normal", "lattice", "piles", "outliers"])
@pytest.mark.parametrize("masses", MASSES)
def test_masses(algorithm, ties, kind, masses):
    X, y, Q = labelled(kind, 600, 3)
    mass = MASSES[masses](np.random.default_rng(0), 600)
    priority = np.arange(600) if ties == "index" else None
    for k, power in [(1, 0), (25, 0), (9, 1)]:
        scheme = Optimal(distance_power=power)
        model = Classifier(k, weights=scheme, algorithm=algorithm, distance_ties=ties)
        model.fit(X, y, sample_weight=mass)
        options = {"mass": oracle.masses(mass), "priority": priority, "power": power}
        assert_votes_as(model, Q, oracle.class_scores(X, y, Q, model.rank_weights_, **options))


@pytest.mark.parametrize("kind", ["normal", "lattice"])
@pytest.mark.parametrize("weights", ["bagged", "distance", "auto"])
def test_a_whole_weight_equals_repeating_the_row(kind, weights):
    X, y, Q = labelled(kind, 300, 3)
    repeats = MASSES["whole"](np.random.default_rng(1), 300)
    weighted = Classifier(weights=weights).fit(X, y, sample_weight=repeats)
    repeated = Classifier(weights=weights).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert_allclose(weighted.predict_proba(Q), repeated.predict_proba(Q), rtol=0, atol=1e-12)


@pytest.mark.parametrize("kind", ["lattice", "binary", "piles", "rounded"])
@pytest.mark.parametrize("vote_ties", ["first", "nearest"])
def test_row_order_changes_nothing(algorithm, kind, vote_ties):
    X, y, Q = labelled(kind, 900, 4, queries=300)
    model = Classifier(6, weights="uniform", algorithm=algorithm, vote_ties=vote_ties)
    scores, labels = model.fit(X, y).predict_proba(Q), model.predict(Q)
    for order in [y.argsort(), np.random.default_rng(0).permutation(900)]:
        model.fit(X[order], y[order])
        assert_allclose(model.predict_proba(Q), scores, rtol=0, atol=1e-14)
        assert_array_equal(model.predict(Q), labels)


@pytest.mark.parametrize("kind", ["lattice", "piles"])
def test_random_ties_are_seeded_and_average_to_shared(kind):
    X, y, Q = labelled(kind, 200, 2)

    def scores(**options):
        return Classifier(5, weights="optimal", **options).fit(X, y).predict_proba(Q)

    draws = [scores(distance_ties="random", random_state=seed) for seed in range(300)]
    assert_array_equal(draws[7], scores(distance_ties="random", random_state=7))
    assert np.abs(draws[0] - draws[1]).max() > 0.1
    assert_allclose(np.mean(draws, axis=0), scores(), atol=0.06)


def test_vote_tie_rules():
    X, y = [[1], [9], [50]], ["zebra", "ant", "ant"]
    assert Classifier(2, weights="uniform").fit(X, y).predict([[0]]) == "ant"
    assert Classifier(2, weights="uniform", vote_ties="nearest").fit(X, y).predict([[0]]) == "zebra"


def test_nearest_picks_among_the_tied_classes_only():
    model = Classifier(5, weights="uniform", vote_ties="nearest")
    assert model.fit(np.arange(5)[:, None], list("acbbc")).predict([[0]]) == "c"


def test_rounding_does_not_break_a_tied_vote():
    model = Classifier(weights=np.array([0.1, 0.2, 0.3])).fit([[0], [1], [2]], [1, 1, 0])
    assert model.predict([[0]]) == 0
    assert_array_equal(model.predict_proba([[0]])[:, 0], model.predict_proba([[0]])[:, 1])


def test_a_tie_holds_over_many_ranks():
    X, y = np.arange(300_000)[:, None], np.arange(300_000) // 100_000
    scores = Classifier(300_000, weights="uniform").fit(X, y).predict_proba([[5]])[0]
    assert scores[0] == scores[1] == scores[2] == pytest.approx(1 / 3, abs=1e-15)


@pytest.mark.parametrize("class_weight", [None, {0: 30, 2: 0.01}])
def test_bagged_labels_do_not_depend_on_stopping_early(algorithm, class_weight):
    X, y, Q = labelled("normal", 3000, 2, queries=4000)
    model = Classifier(20, weights="bagged", class_weight=class_weight, algorithm=algorithm)
    assert_array_equal(model.fit(X, y).predict(Q), model.predict_proba(Q).argmax(axis=1))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", ["normal", "rounded"])
@pytest.mark.parametrize("masses", [None, "whole", "wild"])
def test_labels_do_not_depend_on_skipping_the_ranking(algorithm, classes, kind, masses):
    X, y, Q = labelled(kind, 3000, 2, classes, queries=3000)
    y[X[:, 1] > 0.5] = 1
    mass = MASSES[masses](np.random.default_rng(4), 3000) if masses else None
    rising, top_heavy = np.arange(1.0, 21) ** 9, np.r_[19, np.ones(19)]
    for weights in [*SCHEMES, rising, top_heavy, np.exp]:
        model = Classifier(20, weights=weights, algorithm=algorithm).fit(X, y, mass)
        assert_array_equal(model.predict(Q), model.predict_proba(Q).argmax(axis=1))


def test_bagged_scores_match_the_untruncated_rule():
    X, y, Q = labelled("normal", 2000, 2)
    whole = -np.diff((1 - np.arange(2001) / 2000) ** 300)
    model = Classifier(weights=Bagged(resample_size=300)).fit(X, y)
    assert len(model.rank_weights_) < 200
    assert_allclose(model.predict_proba(Q), oracle.class_scores(X, y, Q, whole), rtol=0, atol=1e-11)


@pytest.mark.parametrize("class_weight", [{0: 3, 1: 0.5}, "balanced"])
def test_class_weight_multiplies_scores(class_weight):
    X, y, Q = labelled("lattice", 400, 3)
    y[:150] = 2
    factors = [3, 0.5, 1] if isinstance(class_weight, dict) else 1 / np.bincount(y)
    model = Classifier(15, weights="optimal", class_weight=class_weight).fit(X, y)
    assert_votes_as(model, Q, oracle.class_scores(X, y, Q, model.rank_weights_) * factors)


def test_own_rank_weights_are_normalised():
    X, y, Q = labelled("lattice", 300, 3)
    model = Classifier(weights=np.array([0, 5, 1, 2])).fit(X, y)
    assert model.n_neighbors_ == 4
    assert_votes_as(model, Q, oracle.class_scores(X, y, Q, np.array([0, 5, 1, 2]) / 8))


@pytest.mark.parametrize("kind", ["normal", "lattice"])
def test_a_callable_shares_ties_and_masses(kind, monkeypatch):
    monkeypatch.setattr("nearvote._vote.weighting._DISTANCES_PER_CALL", 70)
    X, y, Q = labelled(kind, 300, 4)
    mass = MASSES["whole"](np.random.default_rng(2), 300)
    model = Classifier(7, weights=lambda distances: 1 / distances).fit(X, y, mass)
    assert_votes_as(model, Q, oracle.class_scores(X, y, Q, np.ones(7) / 7, mass=mass, power=1))


def test_a_callable_sees_the_same_ranks_however_masses_round():
    for seed in range(30):
        X, y, Q = labelled("lattice", 100, 3, seed=seed)
        tenths = np.random.default_rng(seed).permutation(np.tile([1, 2, 3, 7, 37], 20))
        seen = []
        model = Classifier(3, weights=lambda ranks, seen=seen: seen.append(ranks) or 1 + ranks)
        model.fit(X, y, tenths / 10).predict(Q)
        assert_array_equal(seen[0], oracle.nearest(X.repeat(tenths, axis=0), Q, 30)[0][:, ::10])


@pytest.mark.parametrize("ties", ["share", "index"])
@pytest.mark.parametrize("kind", ["normal", "lattice", "piles"])
@pytest.mark.parametrize("weights", ["optimal", "distance", "bagged"])
@pytest.mark.parametrize("masses", [None, "whole"])
def test_leave_one_out_equals_refitting(ties, kind, weights, masses):
    X, y, _ = labelled(kind, 60, 2)
    mass = MASSES[masses](np.random.default_rng(3), 60) if masses else np.ones(60)
    model = Classifier(6, weights=weights, distance_ties=ties)
    refitted = [
        model.fit(X[others], y[others], mass[others]).predict_proba(X[~others])[0]
        for others in ~np.eye(60, dtype=bool)
    ]
    assert_votes_as(model.fit(X, y, mass), None, np.array(refitted))


@pytest.mark.parametrize("kind", ["normal", "lattice", "piles"])
@pytest.mark.parametrize("weights", ["optimal", "distance", "bagged"])
def test_leaving_a_row_out_keeps_the_unit_of_fractional_weights(kind, weights):
    X, y, _ = labelled(kind, 60, 2)
    given = MASSES["wild"](np.random.default_rng(3), 60)
    model = Classifier(6, weights=weights).fit(X, y, given)
    scheme, expected = model.weights_, []
    for row, mass in enumerate(oracle.masses(given) * ~np.eye(60, dtype=bool)):
        ranks = scheme.rank_weights(6, max(6, int(mass.sum() + 1e-9)), 2)
        options = {"mass": mass, "power": scheme.distance_power}
        expected.append(oracle.class_scores(X, y, X[[row]], ranks, **options)[0])
    assert_votes_as(model, None, np.array(expected))
