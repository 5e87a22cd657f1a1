"""Shapley values and importances, against their definition."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nearvote
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor


def by_definition(answer, query, training, weights=None):
    """The mean change over every order of the columns, against every training row."""
    width = len(query)
    worth = {
        taken: np.average(answer(np.where(taken, query, training)), axis=0, weights=weights)
        for taken in itertools.product([False, True], repeat=width)
    }
    orders = [*itertools.permutations(range(width))]
    values = np.zeros((width + 1, *np.shape(worth[(False,) * width])))
    for order, j in itertools.product(np.array(orders), range(width)):
        values[j] += (worth[(*(order <= order[j]),)] - worth[(*(order < order[j]),)]) / len(orders)
    values[-1] = worth[(False,) * width]
    return values.T


def numbers(count, width, seed=0):
    X = np.random.default_rng(seed).normal(size=(count, width))
    return X, X[:, 0] + X[:, width // 2] * (X[:, -1] > 0)


def claims(count, seed=0):
    rng = np.random.default_rng(seed)
    words = np.array(["scratch on the door", "stolen at night", "hail on the roof", "flat tyre"])
    story = rng.integers(4, size=count)
    table = pd.DataFrame(
        {
            "amount": np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count)),
            "region": rng.choice(["north", "south", "west"], count),
            "filed": np.datetime64("2024-01-01") + rng.integers(300, size=count),
            "note": [f"{text} case {rng.integers(9999)}" for text in words[story]],
            "clerk": rng.integers(9, size=count),
            "noise": rng.normal(size=count),
        }
    )
    risk = 2 * table.amount.fillna(0) + 2 * (table.region == "west") + 3 * (story == 1)
    return table, np.where(risk + rng.normal(0, 0.3, count) > 2.5, "fraud", "fair")


@pytest.fixture(scope="module")
def mixed():
    kinds = {"note": "text", "clerk": "ignored"}
    X, y = claims(700)
    return Classifier(column_kinds=kinds, voter_bins=64).fit(X, y, groups=np.arange(700) // 2)


@pytest.mark.parametrize("width", [1, 2, 4])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "learned"])
def test_few_rows_and_columns_give_the_exact_values(width, metric):
    (X, y), (Q, _) = numbers(60, width), numbers(3, width, seed=1)
    weights = np.random.default_rng(0).uniform(0.2, 3, 60) * (np.arange(60) > 3)
    model = Regressor(7, weights="optimal", metric=metric).fit(X, y, weights)
    expected = [by_definition(model.predict, query, X, weights) for query in Q]
    assert_allclose(model.contributions(Q), expected, atol=1e-12)


def test_classes_targets_and_label_columns_each_get_their_own():
    (X, y), (Q, _) = numbers(50, 3), numbers(2, 3, seed=1)
    grades = np.digitize(y, [-0.5, 0.5])
    classifier = Classifier(metric="euclidean", class_weight="balanced").fit(X, grades)
    regressor = Regressor(5, weights="distance").fit(X, np.c_[y, X[:, 1]])
    medians = Regressor(metric="euclidean", scoring="absolute_error").fit(X, y)
    for answer in (classifier.predict_proba, regressor.predict, medians.predict):
        expected = [by_definition(answer, query, X) for query in Q]
        assert_allclose(answer.__self__.contributions(Q), expected, atol=1e-12)
    labels = Classifier(5, weights="uniform").fit(X, np.c_[grades, y > 0])
    for j, found in enumerate(labels.contributions(Q)):
        expected = by_definition(lambda rows, j=j: labels.predict_proba(rows)[j], Q[0], X)
        assert_allclose(found[0], expected, atol=1e-12)


@pytest.mark.parametrize("width", [4, 6])
def test_sampled_values_are_near_the_exact_ones(width):
    (X, y), (Q, _) = numbers(500, width), numbers(3, width, seed=1)
    model = Regressor(20, weights="optimal").fit(X, y)
    expected = np.array([by_definition(model.predict, query, X) for query in Q])
    assert_allclose(model.contributions(Q), expected, atol=0.04 * y.std())


def test_a_row_costs_at_most_2000_predictions():
    asked = []

    def counting(distances):
        asked.append(len(distances))
        return np.ones_like(distances)

    for width in (3, 5, 6, 40, 250):
        X, y = numbers(400, width)
        model = Regressor(3, weights=counting).fit(X, y)
        asked.clear()
        assert model._repr_html_()
        assert not asked  # a notebook's display does not work out the importances
        model.contributions(X[:1])  # the first call also draws the background
        asked.clear()
        assert_allclose(model.contributions(X[:2]).sum(axis=1), y_hat := model.predict(X[:2]))
        assert 1000 < (sum(asked) - len(y_hat)) / 2 <= 2000


def test_a_mixed_table_sums_to_its_answers_in_any_batch(mixed):
    Q, _ = claims(7, seed=1)
    Q.loc[0, ["region", "note"]] = ["atlantis", None]
    found = mixed.contributions(Q)
    assert found.shape == (7, 2, 7)
    assert_allclose(found.sum(axis=2), mixed.predict_proba(Q), atol=1e-12)
    assert not found[..., 4].any()
    assert_array_equal(mixed.contributions(Q[::-1])[::-1], found)
    assert_array_equal(mixed.contributions(Q.iloc[3].to_dict()), found[3:4])
    assert mixed.contributions(Q[:0]).shape == (0, 2, 7)


def test_the_column_that_made_the_answer_gets_the_credit(mixed):
    row = {"amount": 0.0, "region": "north", "filed": "2024-05-01", "clerk": 1, "noise": 0.0}
    rows = [row | {"note": "stolen at night case 1"}, row | {"note": "flat tyre", "amount": 2.5}]
    assert mixed.contributions(rows)[:, 1, :-1].argmax(axis=1).tolist() == [3, 0]
    shares = mixed.feature_importances_
    assert shares.sum() == pytest.approx(1)
    assert shares[[2, 4, 5]].sum() < 0.06
    sizes = np.abs(mixed.contributions(claims(100, seed=2)[0])[:, 1, :-1]).mean(axis=0)
    assert_allclose(shares, sizes / sizes.sum(), atol=0.06)


def test_neither_the_order_nor_the_form_of_the_rows_matters():
    (X, y), (Q, _) = numbers(2500, 7), numbers(3, 7, seed=1)
    counts = np.random.default_rng(0).integers(3, size=2500) + (np.arange(2500) < 2200)

    def values(rows, targets, weights=None):
        return Regressor(9, weights="uniform").fit(rows, targets, weights).contributions(Q)

    expected = values(X, y, counts)
    assert_allclose(values(X.repeat(counts, 0)[::-1], y.repeat(counts)[::-1]), expected, atol=1e-9)
    assert_allclose(values(sparse.csr_matrix(X), y, counts), expected, atol=1e-9)


def test_updates_change_the_background():
    (X, y), (Q, _) = numbers(80, 3), numbers(2, 3, seed=1)
    model = Regressor(5, weights="optimal").fit(X[:50], y[:50])
    before = model.feature_importances_
    model.contributions(Q)
    model.partial_fit(X[50:], y[50:]).remove(np.arange(20))
    expected = [by_definition(model.predict, query, X[20:]) for query in Q]
    assert_allclose(model.contributions(Q), expected, atol=1e-12)
    assert (model.feature_importances_ != before).all()


def test_saving_keeps_them_and_a_file_without_rows_its_importances(mixed, tmp_path):
    Q, _ = claims(2, seed=1)
    mixed.save(tmp_path / "whole.nv")
    for copy in (nearvote.load(tmp_path / "whole.nv"), pickle.loads(pickle.dumps(mixed))):
        assert_array_equal(copy.contributions(Q), mixed.contributions(Q))
    mixed.save(tmp_path / "small.nv", rows=False)
    small = nearvote.load(tmp_path / "small.nv")
    assert small._repr_html_()
    assert_array_equal(small.feature_importances_, mixed.feature_importances_)
    with pytest.raises(ValueError, match="saved without them"):
        small.contributions(Q)


def test_each_target_counts_alike_in_the_importances():
    X, _ = numbers(400, 3)
    model = Regressor(10, weights="optimal").fit(X, X[:, :2] * [1, 1e6])
    assert_allclose(model.feature_importances_, [0.48, 0.48, 0.04], atol=0.05)


def test_what_cannot_work_is_refused():
    X, y = numbers(30, 251)
    wide = Regressor(3, weights="uniform").fit(X, y)
    with pytest.raises(ValueError, match="at most 250 columns, and this model uses 251"):
        wide.contributions(X)
    assert wide.feature_importances_.sum() == pytest.approx(1)
    distances = np.abs(y[:, None] - y)
    graph = Regressor(3, weights="uniform", metric="precomputed").fit(distances, y)
    with pytest.raises(ValueError, match="precomputed"):
        graph.contributions(distances)
    assert not hasattr(graph, "feature_importances_")
    narrow = Regressor(3, weights="uniform").fit(X[:, :2], y)
    with pytest.raises(ValueError, match="X=None"):
        narrow.contributions(None)
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        narrow.contributions([[0, 0], [np.nan, 0]])


@pytest.mark.parametrize(
    "options",
    [
        {"n_neighbors": 25, "weights": "optimal", "class_weight": {0: 1, 1: 3, 2: 0}},
        {"n_neighbors": 25, "weights": "higher_order"},
        {"voter_bins": 16},
    ],
)
def test_explain_lists_the_voters_of_one_class_with_their_true_shares(options):
    (X, y), (Q, _) = numbers(400, 3), numbers(30, 3, seed=1)
    grades = np.digitize(y, [-0.5, 0.9])
    model = Classifier(**options).fit(X, grades).remove([5])
    for queries, label in itertools.product([Q, None], [1, 2]):
        found, shares = model.explain(queries, 3, label=label), model.vote_shares(queries).toarray()
        places = found["query"] - (queries is None) * (found["query"] > 5)
        assert (found["label"] == label).all()
        assert_allclose(found["share"], shares[places, found["row"]], atol=1e-12)
        own = shares * (grades == label)
        has_voters = own.sum(axis=1) > 1e-12
        assert_array_equal(np.unique(places), np.flatnonzero(has_voters))
        firsts = np.unique(places, return_index=True)[1]
        assert_allclose(found["share"][firsts], own.max(axis=1)[has_voters])
    with pytest.raises(ValueError, match="no class 'spam'"):
        model.explain(Q, label="spam")
    with pytest.raises(ValueError, match="needs a classifier"):
        Regressor(3, weights="uniform").fit(X, y).explain(Q, label=1)
