"""A binned model is a vote of real rows, each from the centre of its bin."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearvote
import oracle
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.weights import Optimal
from samples import noisy_wave, shifted_classes


def claims(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"amount": rng.lognormal(7, 1, n), "age": rng.uniform(18, 80, n)})
    X["region"] = rng.choice(["coast", "hills", "city"], n)
    risk = np.log(X["amount"]) - 7 + (X["region"] == "city") + 0.02 * (X["age"] - 50)
    return X, risk.to_numpy() + rng.normal(size=n) * (0.4 + X["age"].to_numpy() / 60)


def grades(risk):
    return np.array(["high", "low", "mid"])[np.digitize(risk, [0, 1.5]) - 2]


def binned(make, **parameters):
    return make(
        40, weights=Optimal(distance_power=2), metric="learned", voter_bins=30, **parameters
    )


def assert_is_a_vote_of_rows(model, Q):
    assert_allclose(
        model.vote_shares(Q).toarray(), shares := oracle.model_shares(model, Q), atol=1e-9
    )
    if isinstance(model, Regressor):
        y = np.ma.filled(model.training_targets_, 0)
        means, spreads = model.predict(Q, return_std=True)
        assert_allclose(means, shares @ y, atol=1e-9)
        assert_allclose(spreads**2, shares @ y**2 - means**2, atol=1e-9)
        return
    is_class = np.ma.filled(model.training_labels_[:, None] == model.classes_, False)
    smoothing = model.fitted_model().task.smoothing
    expected = (1 - smoothing) * shares @ is_class + smoothing / len(model.classes_)
    assert_allclose(model.predict_proba(Q), expected, atol=1e-9)
    assert_array_equal(model.predict(Q), model.classes_[oracle.first_leader(expected)])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kind", ["classes", "balanced", "target", "targets"])
def test_the_vote_through_updates_and_saving(kind, is_weighted, simd, tmp_path):
    (X, risk), (Q, _) = claims(700), claims(20, seed=1)
    y = {"target": risk, "targets": np.c_[risk, 9 - risk**2]}.get(kind, grades(risk))
    weights = np.arange(700) % 4 / 3 if is_weighted else np.ones(700)
    make = Regressor if "target" in kind else Classifier
    model = binned(make, **({"class_weight": kind} if kind == "balanced" else {}))
    model.fit(X[:500], y[:500], weights[:500])
    assert 1 < model.n_bins_ <= 30
    for change in [
        lambda: model,
        lambda: model.partial_fit(X[500:503], y[500:503], sample_weight=weights[500:503]),
        lambda: model.remove([1, 2, 501]),
        lambda: model.partial_fit(X[503:], y[503:], sample_weight=weights[503:]),
        lambda: model.remove(np.arange(10, 400)),
    ]:
        assert_is_a_vote_of_rows(change(), Q)
    model.save(tmp_path / "model.nv")
    for copy in [nearvote.load(tmp_path / "model.nv"), pickle.loads(pickle.dumps(model))]:
        assert_array_equal(copy.vote_shares(Q).toarray(), model.vote_shares(Q).toarray())
        assert_array_equal(copy.predict(None), model.predict(None))


def test_a_new_class_gets_bins_of_its_own():
    X, y = shifted_classes(2000)
    far = np.random.default_rng(1).normal(size=(160, 4)) + np.array([9, 0, 0, 0])
    model = binned(Classifier).fit(X, y).partial_fit(far[:80], np.full(80, 2))
    assert np.mean(model.predict(far[80:]) == 2) > 0.8
    assert_is_a_vote_of_rows(model, far[150:])


def test_several_label_columns():
    (X, risk), (Q, _) = claims(600), claims(20, seed=1)
    y = np.c_[risk > 0, np.digitize(risk, [-1, 2])]
    model = binned(Classifier).fit(X, y)
    shares = oracle.model_shares(model, Q)
    for column, found in enumerate(model.predict_proba(Q)):
        assert_allclose(found, shares @ np.eye(2 + column)[y[:, column]], atol=1e-9)


def test_quantiles_are_those_of_the_rows():
    (X, y), (Q, _) = claims(600), claims(20, seed=1)
    model, order = binned(Regressor).fit(X, y), y.argsort()
    below = oracle.model_shares(model, Q)[:, order].cumsum(axis=1)
    # Four rows of a bin of twenty hold a fifth exactly, which this sum may round down.
    expected = [y[order][(below >= level - 1e-12).argmax(axis=1)] for level in (0.2, 0.77)]
    assert_array_equal(model.predict_quantiles(Q, [0.2, 0.77]).T, expected)


def test_neighbours_and_explanations_go_by_the_rows_own_places():
    (X, risk), (Q, _) = claims(600), claims(20, seed=1)
    model = binned(Classifier).fit(X, grades(risk))
    points, queries = model.embed(X), model.embed(Q)
    assert_array_equal(model.kneighbors(Q, 5)[1], oracle.nearest(points, queries, 5)[1])
    listed, shares = pd.DataFrame(model.explain(Q, top=2)), oracle.model_shares(model, Q)
    for query, lines in listed.groupby("query"):
        distances = oracle.distances(points, queries[query])
        rows = np.lexsort([distances, -shares[query].round(12)])[:2]
        assert_array_equal(lines["row"], rows)
        assert_allclose(lines[["distance", "share"]].T, [distances[rows], shares[query, rows]])


@pytest.mark.parametrize("rows", [800, 6000])
def test_a_held_out_row_has_no_part_in_its_own_answer(rows):
    rng = np.random.default_rng(0)
    X, y, who = rng.normal(size=(rows, 5)), rng.integers(2, size=rows), np.arange(rows) // 2
    model = Classifier(4, voter_bins=200, metric="learned").fit(
        X, y, groups=who if rows < 999 else None
    )
    queries, voters = model.vote_shares(None).nonzero()
    assert (queries != voters).all() if rows > 999 else (who[queries] != who[voters]).all()
    assert model.score(None, y) == pytest.approx(0.5, abs=0.06)
    listed = model.explain(None, top=1)
    assert_array_equal(listed["query"], np.arange(rows))
    assert (listed["row"] != listed["query"]).all()


def test_tuning_bins_a_smooth_table_at_no_cost():
    (X, y), (Q, truth) = shifted_classes(12_000), shifted_classes(20_000)
    model = Classifier().fit(X, y)
    assert model.n_bins_ <= 512 < 12_000 / 4
    assert model.score(Q, truth) > 0.765
    assert model.predict_set(Q)[np.arange(20_000), truth].mean() == pytest.approx(0.9, abs=0.025)
    assert np.mean(model.typicality(Q) < 0.1) == pytest.approx(0.1, abs=0.04)


def test_tuning_keeps_rows_apart_where_the_detail_is_fine():
    rng = np.random.default_rng(0)
    X, centres = rng.uniform(size=(3000, 3)), rng.uniform(size=(400, 3))
    y = np.square(X[:, None] - centres).sum(axis=2).argmin(axis=1) % 5
    assert Classifier().fit(X, y).n_bins_ is None


@pytest.mark.parametrize(
    "parameters",
    [{"voter_bins": None}, {"n_neighbors": 200}, {"metric": "euclidean", "voter_bins": 8}],
    ids=str,
)
def test_rows_that_stay_in_their_places(parameters):
    assert Classifier(**parameters).fit(*shifted_classes(1000)).n_bins_ is None


def test_a_k_that_is_set_later_is_counted_among_the_rows():
    X, y = shifted_classes(6000)
    model = Classifier(metric="learned").fit(X, y)
    assert model.n_bins_
    assert model.set_params(n_neighbors=1).n_bins_ is None
    assert model.score(X, y) == 1


@pytest.mark.parametrize(
    "parameters",
    [{"voter_bins": 0}, {"voter_bins": "many"}, {"voter_bins": 9, "distance_ties": "index"}],
    ids=str,
)
def test_bad_numbers_of_bins(parameters):
    with pytest.raises(ValueError, match="voter_bins"):
        Classifier(**parameters).fit(*shifted_classes(50))


def test_order_threads_and_repeats_leave_the_bins_as_they_are():
    (X, y), rng = noisy_wave(900), np.random.default_rng(0)
    counts = rng.integers(1, 4, 900)
    rows = rng.permutation(np.arange(900).repeat(counts))
    weighted = Regressor(voter_bins=100, n_jobs=1).fit(X, y, counts)
    repeated = Regressor(voter_bins=100, n_jobs=3).fit(X[rows], y[rows])
    assert_allclose(weighted.predict(X + 0.01), repeated.predict(X + 0.01), rtol=0, atol=1e-12)


def test_a_long_batch_is_answered_as_its_rows_are_alone():
    (X, y), (Q, _) = noisy_wave(900), noisy_wave(70_000)
    model = Regressor(voter_bins=100).fit(X, y)
    assert_array_equal(model.predict(Q)[-9:], [model.predict(row[None])[0] for row in Q[-9:]])


@pytest.mark.parametrize("make", [Classifier, Regressor])
def test_a_model_without_its_rows(make, tmp_path):
    (X, risk), (Q, _) = claims(1500), claims(300, seed=1)
    y, path = grades(risk) if make is Classifier else risk, tmp_path / "small.nv"
    model = make(voter_bins=64).fit(X, y)
    model.save(path, rows=False)
    saved = path.read_bytes()
    assert not [cell for cell in np.r_[X["amount"], X["age"], risk] if cell.tobytes() in saved]

    nearvote.load(path).save(tmp_path / "again.nv")
    methods = ["predict_proba", "predict_set"] if make is Classifier else ["predict_interval"]
    for small in [
        nearvote.load(tmp_path / "again.nv"),
        pickle.loads(pickle.dumps(nearvote.load(path))),
    ]:
        assert (small.estimate_, small.n_bins_) == (model.estimate_, model.n_bins_)
        for method in ["predict", "embed", *methods]:
            assert_array_equal(getattr(small, method)(Q), getattr(model, method)(Q))
    for refused in [small.explain, small.kneighbors, small.vote_shares, small.typicality]:
        with pytest.raises(ValueError, match="saved without them"):
            refused(Q)
    for refused in [small.predict, lambda: small.partial_fit(X, y), lambda: small.remove([0])]:
        with pytest.raises(ValueError, match="saved without them"):
            refused()


def test_only_a_binned_model_can_do_without_its_rows(tmp_path):
    with pytest.raises(ValueError, match="voter_bins"):
        Classifier().fit(*shifted_classes(50)).save(tmp_path / "small.nv", rows=False)
    assert not [*tmp_path.iterdir()]
