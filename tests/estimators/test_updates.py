"""After partial_fit and remove, a model must answer as a new fit on its rows does."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import nearvote
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from samples import KINDS, labelled


def words(rng, n, signed=False):
    values = rng.normal(size=2 * n) if signed else rng.integers(1, 3, 2 * n)
    return sparse.csr_array(
        (values, rng.integers(1500, size=2 * n), np.arange(n + 1) * 2), (n, 1500)
    )


ROWS = {
    "normal": ({}, lambda rng, n: rng.normal(size=(n, 3))),
    "lattice": ({"p": 1}, lambda rng, n: rng.integers(12, size=(n, 3))),
    "wide": ({"metric": "cosine"}, lambda rng, n: rng.normal(size=(n, 24))),
    "stretched": (
        {"metric_params": {"w": [1e-3, 0, 9]}},
        lambda rng, n: KINDS["rounded"](rng, n, 3),
    ),
    "bits": ({"metric": "jaccard"}, lambda rng, n: rng.random((n, 14)) < 0.4),
    "computed": ({"metric": "canberra"}, lambda rng, n: rng.random((n, 2))),
    "words": ({"metric": "cosine"}, words),
    "signed_words": ({"metric": "cosine"}, lambda rng, n: words(rng, n, signed=True)),
}
WEIGHTS = {
    "none": lambda rng, n: np.ones(n),
    "counts": lambda rng, n: rng.choice([0, 1, 1, 30], n),
    "fractions": lambda rng, n: rng.random(n),
}


def answers(model, Q):
    return (
        model.predict_proba(Q) if hasattr(model, "classes_") else model.predict(Q, return_std=True)
    )


@pytest.mark.parametrize(
    ("kind", "options", "weights"),
    [
        (Classifier, {"weights": "bagged"}, "none"),
        (Classifier, {"weights": "distance", "class_weight": "balanced"}, "counts"),
        (Regressor, {"weights": "uniform", "distance_ties": "random", "random_state": 0}, "none"),
        (Regressor, {"weights": "distance"}, "fractions"),
    ],
)
@pytest.mark.parametrize("rows", ROWS)
def test_updates_give_the_answers_of_a_new_fit(rows, kind, options, weights):
    """The changes are made among the queries' neighbours, and are first few and then many."""
    rng, (metric, make_rows), n = np.random.default_rng(0), ROWS[rows], 6000
    X, y, w = make_rows(rng, n + 100), rng.integers(3, size=n + 100), WEIGHTS[weights](rng, n + 100)
    Q = X[n - 20 : n + 20]
    model, present = kind(9, **options, **metric).fit(X[:n], y[:n], w[:n]), np.arange(n)
    for step, count in enumerate([2, 0, 3, 70]):
        new = np.arange(count) + model.n_samples_fit_
        if count:
            model.partial_fit(X[new], y[new], sample_weight=w[new])
        gone = model.kneighbors(Q[19:22], 1)[1].ravel()[: step % 4]
        model.remove(gone)
        present = np.setdiff1d(np.r_[present, new], gone)
        fresh = clone(model).fit(X[present], y[present], w[present])
        assert_allclose(answers(model, Q), answers(fresh, Q), rtol=0, atol=1e-11)
        assert_allclose(model.predict(Q), fresh.predict(Q), rtol=0, atol=1e-11)
        distances, places = fresh.kneighbors(Q, 12)
        assert_array_equal(model.kneighbors(Q, 12), (distances, present[places]))
        within, expected = (
            each.radius_neighbors(Q, distances[:, 3], False) for each in (model, fresh)
        )
        assert_array_equal(np.concatenate(within), present[np.concatenate(expected)])
    if rows != "computed":
        assert_allclose(model.predict(None), fresh.predict(None), rtol=0, atol=1e-11)


def test_classes_come_with_their_first_row_and_go_with_their_last():
    model = Classifier(1, weights="uniform").partial_fit(
        [[0], [1]], ["m", "t"], classes=["m", "t", "z"]
    )
    assert model.classes_.tolist() == ["m", "t", "z"]
    model.partial_fit([[2]], ["a long name"])
    assert model.predict([[0], [1], [2]]).tolist() == ["m", "t", "a long name"]
    assert model.remove([0]).classes_.tolist() == ["a long name", "t", "z"]
    assert_array_equal(model.predict_proba([[0]]), [[0, 1, 0]])


def test_several_label_columns_take_new_classes():
    model = Classifier(1).fit([[0], [1]], [[5, 1], [6, 2]]).partial_fit([[2]], [[4, 2]])
    assert_array_equal(model.remove([1]).predict([[0], [2]]), [[5, 1], [4, 2]])


def test_a_column_that_begins_to_vary_counts_in_the_weights():
    X, y, Q = labelled("normal", 2001, 4)
    X[:2000, 2:] = 0
    model = Regressor(9, weights="optimal").fit(X[:2000], y[:2000]).partial_fit(X[2000:], y[2000:])
    assert model.dimension_ == 4
    assert_allclose(model.predict(Q), clone(model).fit(X, y).predict(Q))


def test_a_tuned_model_keeps_its_metric_k_and_weights():
    X, y, _ = labelled("normal", 200, 2)
    table = pd.DataFrame({"size": X[:, 0], "colour": np.where(X[:, 1] > 0, "red", "blue")})
    model = Classifier().fit(table, y, groups=np.arange(200) // 2)
    new = pd.DataFrame({"size": [np.nan, 7.0], "colour": ["red", "green"]})
    before = (model.n_neighbors_, model.weights_, model.embed(new).tolist())
    model.partial_fit(new, [0, 9]).remove([3])
    assert (model.n_neighbors_, model.weights_, model.embed(new).tolist()) == before
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.kneighbors(new, 1), ([[0], [0]], [[200], [201]]))
    assert copy.predict_set(new).shape == (2, 4)


def test_an_update_leaves_a_tuned_model_as_unsure_as_it_was():
    X, y, Q = labelled("normal", 600, 2, queries=300)
    y = (X[:, 0] > 0) ^ (np.arange(600) % 100 == 0)
    model = Classifier(metric="euclidean").fit(X, y)
    before = model.predict_proba(Q)
    after = model.partial_fit([[99, 99]], [True]).remove([600]).predict_proba(Q)
    assert before.min() > 0
    assert_allclose(after, before, rtol=0, atol=1e-12)


def test_a_stream_outgrows_the_doubt_of_its_first_rows():
    X, _, _ = labelled("normal", 2000, 2)
    model = Classifier(metric="euclidean").partial_fit(X[:8], X[:8, 0] > 0)
    assert 0.99 < model.partial_fit(X[8:], X[8:, 0] > 0).predict_proba([[2, 0]])[0, 1] < 1


def test_the_training_rows_are_explained_by_their_numbers():
    model = Classifier(1, weights="uniform").fit([[0], [1], [3], [7]], [0, 0, 1, 1], [1, 1, 0, 1])
    why = model.remove([1]).explain(None, top=1)
    assert (why["query"].tolist(), why["row"].tolist()) == ([0, 2, 3], [3, 0, 0])


@pytest.mark.parametrize("weight", [0, 1])
def test_a_removed_row_is_gone_from_the_file(weight, tmp_path):
    X, y, Q = labelled("normal", 1000, 2)
    y = y + np.linspace(0.1, 0.2, 1000)
    model = Regressor(metric="euclidean").fit(X, y, np.r_[weight, np.ones(999)]).remove([0, 999])
    model.save(tmp_path / "model.nv")
    for saved in ((tmp_path / "model.nv").read_bytes(), pickle.dumps(model)):
        assert X[1].tobytes() in saved
        assert not any(each.tobytes() in saved for each in (X[0], y[0], X[999], y[999]))
    loaded = nearvote.load(tmp_path / "model.nv")
    assert_allclose(loaded.predict(Q), model.predict(Q))
    assert loaded.partial_fit(Q[:1], [0]).kneighbors(Q[:1], 1)[1] == 1000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.partial_fit([[np.nan]], [0]), "NaN at row 0"),
        (lambda model: model.partial_fit([[1, 2]], [0]), "expecting 1 features"),
        (lambda model: model.partial_fit([[1]], ["a"]), "not of the type of the classes"),
        (lambda model: model.partial_fit([[1]], [0.5]), "continuous"),
        (lambda model: model.partial_fit([[1]], [[0, 1]]), "y has 2 columns"),
        (lambda model: model.remove([0, 4]), "no row 4"),
        (lambda model: model.remove([-1]), "no row -1"),
        (lambda model: model.remove([True, False]), "row numbers"),
        (lambda model: model.remove([0, 1]), "n_neighbors = 3 is more than n_samples = 2"),
        (lambda model: model.remove(range(4)), "must remain"),
    ],
)
def test_a_failed_update_names_its_cause_and_changes_nothing(change, message):
    model = Classifier(3, weights="uniform").fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        change(model)
    assert all(vars(model)[name] is value for name, value in before.items())


def test_the_model_owns_the_rows_that_it_was_given():
    X, y, _ = labelled("normal", 1001, 2)
    new = X[1000:].copy()
    model = Classifier(1).fit(X[:1000], y[:1000]).partial_fit(new, y[1000:])
    new += 5
    assert pickle.loads(pickle.dumps(model)).kneighbors(X[1000:])[0] == 0


def test_threads_see_whole_models_and_lose_no_update():
    model = Classifier(1, n_jobs=1).fit(np.arange(3000.0)[:, None], np.zeros(3000, int))

    def add_and_ask(label):
        model.partial_fit([[-label]], [-label])
        return model.predict([[-label], [5]]).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(add_and_ask, range(1, 41))] == [[-label, 0] for label in range(1, 41)]
    assert len(model.classes_) == 41
