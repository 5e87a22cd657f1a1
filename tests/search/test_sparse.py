"""Sparse rows must give the answers of the same rows made dense."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import cosine_distances, pairwise_distances

import nearvote
import oracle
from nearvote import NeighborIndex
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor

METRICS = ["cosine", "euclidean", "manhattan"]
VALUES = {
    "counts": lambda rng, shape: rng.integers(1, 4, shape).astype(float),
    "weights": lambda rng, shape: rng.random(shape),
    "signed": lambda rng, shape: rng.normal(size=shape),
    "tiny": lambda rng, shape: rng.random(shape) * 1e-200,
    "mixed_scales": lambda rng, shape: 10.0 ** rng.integers(-60, 60, shape),
}


def texts(values="weights", n=300, d=400, queries=20, seed=0):
    """A few columns are common and most are rare. Some rows are empty, and some repeat."""
    rng = np.random.default_rng(seed)
    shape = (n + queries, d)
    rows = (rng.random(shape) < 0.4 / np.arange(1, d + 1)) * VALUES[values](rng, shape)
    rows[1::40] = rows[0]
    return rows[:n], np.r_[rows[n:], rows[:2], np.zeros((1, d))]


@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize("metric", METRICS)
def test_neighbors_are_those_of_the_dense_rows(metric, values, simd):
    X, Q = texts(values)
    index, dense = (
        NeighborIndex(sparse.csr_array(X), metric=metric),
        NeighborIndex(X, metric=metric),
    )
    for k in (1, 10, 150, 299):
        assert_array_equal(index.query(sparse.csr_array(Q), k), dense.query(Q, k))
    assert_array_equal(index.query(None, 7), dense.query(None, 7))
    radii = dense.query(Q, 12)[0][:, -1]
    for found, expected in zip(
        index.query_radius(Q, radii), dense.query_radius(Q, radii), strict=True
    ):
        assert [*map(list, found)] == [*map(list, expected)]


@pytest.mark.parametrize("metric", METRICS)
def test_many_blocks_of_rows_against_the_definition(metric):
    rng = np.random.default_rng(0)
    n, d = 20_000, 3000
    columns = np.c_[rng.integers(d, size=(n, 3)), rng.integers(4, size=n)]
    X = sparse.csr_matrix((rng.random(4 * n), columns.ravel(), np.arange(n + 1) * 4), (n, d))
    X.sum_duplicates()
    Q = sparse.vstack([X[:3], X[3:6].multiply(np.arange(d) >= 4)]).tocsr()
    expected = np.sort(pairwise_distances(Q, X, metric))
    found = NeighborIndex(X, metric=metric).query(Q, 80)[0]
    assert_allclose(found, expected[:, :80], rtol=0, atol=1e-7)


@pytest.mark.parametrize("power", [0, 2])
@pytest.mark.parametrize("ties", ["share", "index"])
@pytest.mark.parametrize("values", ["counts", "signed"])
def test_the_rows_that_share_no_column_vote_as_one_group(values, ties, power):
    X, Q = texts(values)
    X[:, :30] = 0
    rng = np.random.default_rng(1)
    y, mass, k = rng.integers(3, size=len(X)), rng.integers(1, 4, len(X)), 25
    targets = rng.normal(size=len(X))
    scheme = nearvote.weights.Optimal(dim=5, distance_power=power)
    options = {"weights": scheme, "metric": "cosine", "distance_ties": ties}
    classifier = Classifier(k, **options).fit(sparse.csr_array(X), y, mass)
    regressor = Regressor(k, **options).fit(sparse.csr_array(X), targets, mass)
    priority = None if ties == "share" else np.arange(len(X))
    for queries, masses in [(Q, [mass] * len(Q)), (None, mass * (1 - np.eye(len(X))))]:
        distances = cosine_distances(X if queries is None else queries, X + 0).round(12)
        shares = np.array(
            [
                oracle.shares(
                    row, classifier.rank_weights_, mass=own, priority=priority, power=power
                )
                for row, own in zip(distances, masses, strict=True)
            ]
        )
        assert_allclose(classifier.predict_proba(queries), shares @ np.eye(3)[y], atol=1e-9)
        assert_allclose(classifier.vote_shares(queries).toarray(), shares, atol=1e-9)
        means, spreads = regressor.predict(queries, return_std=True)
        assert_allclose(means, shares @ targets, atol=1e-9)
        assert_allclose(spreads**2, shares @ targets**2 - means**2, atol=1e-9)


def test_common_columns_that_round_the_wrong_way(simd):
    """Rows so alike that their steps of 16 bits put them in another order."""
    rng = np.random.default_rng(0)
    X = rng.random(3) + 1 + 2e-4 * rng.random((300, 3))
    Q = np.eye(3) + 0.1 * rng.random((3, 3))
    found = NeighborIndex(sparse.csr_array(X), metric="cosine").query(sparse.csr_array(Q), 20)[1]
    assert_array_equal(found, cosine_distances(Q, X).argsort()[:, :20])


def test_a_left_out_outlier_leaves_no_trace_in_the_group():
    X, y = sparse.identity(50, format="csr"), np.r_[1e100, np.ones(49)]
    assert Regressor(5, weights="uniform", metric="cosine").fit(X, y).predict(None)[
        0
    ] == pytest.approx(1)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_tuning_and_saving_match_the_dense_rows(kind, metric, tmp_path):
    X, Q = texts()
    rng = np.random.default_rng(0)
    y, weights = (
        (X[:, :4].argmax(axis=1) + (rng.random(len(X)) < 0.2)) % 4,
        rng.integers(3, size=len(X)),
    )
    model, dense = (kind(metric=metric).fit(rows, y, weights) for rows in (sparse.csc_matrix(X), X))
    assert (model.n_neighbors_, model.weights_) == (dense.n_neighbors_, dense.weights_)
    assert_allclose(model.cv_results_["loss"], dense.cv_results_["loss"])
    model.save(tmp_path / "model.nv")
    for each in (model, nearvote.load(tmp_path / "model.nv"), pickle.loads(pickle.dumps(model))):
        for queries in (sparse.csr_array(Q), Q):
            assert_allclose(each.predict(queries), dense.predict(Q))
        assert_allclose(each.predict(None), dense.predict(None))
    assert_array_equal(dense.predict(sparse.coo_array(Q)), dense.predict(Q))
    assert model.typicality(sparse.csr_array(Q)).shape == (len(Q),)
    hedged = "predict_set" if kind is Classifier else "predict_interval"
    for queries in (Q, None):
        assert np.shape(getattr(model, hedged)(queries)) == np.shape(
            getattr(dense, hedged)(queries)
        )


def test_unsorted_columns_repeated_entries_and_stored_zeros_are_ordinary():
    X = sparse.csr_array(([2, 1, 3, 0, 5], [2, 0, 2, 1, 1], [0, 3, 4, 5]), (3, 3))
    index = NeighborIndex(X, metric="cosine")
    assert_array_equal(X.indices, [2, 0, 2, 1, 1])
    assert_array_equal(index.rows().toarray(), [[1, 0, 5], [0, 0, 0], [0, 5, 0]])
    assert_array_equal(index.query(X, 3)[0], [[0, 1, 1], [1, 1, 1], [0, 1, 1]])


@pytest.mark.parametrize("form", ["bsr", "coo", "csc", "dia", "dok", "lil"])
def test_every_format_is_taken(form):
    X = sparse.coo_array(np.array([[True, False], [False, True], [True, True]])).asformat(form)
    assert_array_equal(NeighborIndex(X, metric="manhattan").query(X, 3)[0][0], [0, 1, 2])


def test_memory_follows_the_stored_cells_however_many_columns_there_are():
    width = 2**32 - 1
    X = sparse.csr_array(([1.0, 2, 1, 3], [5, width - 1, width - 1, 7], [0, 2, 3, 4]), (3, width))
    assert NeighborIndex(X).nbytes < 10_000
    assert_array_equal(Classifier(2, metric="cosine").fit(X, [0, 0, 1]).kneighbors(X)[1][0], [0, 1])


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.nan, {}, "NaN at row 1, column 2"),
        (np.inf, {}, "infinity at row 1, column 2"),
        (1, {"metric": "chebyshev"}, "'chebyshev' not valid for sparse input"),
        (1, {"metric_params": {"w": [1, 2, 3]}}, "without weights"),
        (1, {"metric": "learned"}, "takes dense rows"),
    ],
)
def test_bad_input_is_named(value, options, message):
    X = sparse.csr_array([[1, 0, 0], [0, 1, value]])
    with pytest.raises(ValueError, match=message):
        Classifier(1, **options).fit(X, [0, 1])
