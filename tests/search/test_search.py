"""Neighbours and distances equal the oracle's, to the last bit where no pow() is involved."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

import oracle
from assertions import assert_exact
from nearvote import NeighborIndex
from samples import KINDS, rows_and_queries


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_euclidean(algorithm, kind, dtype):
    for n, d in [(1500, 1), (2500, 2), (2049, 3), (1100, 9), (700, 67), (530, 200)]:
        X, Q = (rows.astype(dtype) for rows in rows_and_queries(kind, n, d))
        assert_exact(NeighborIndex(X, algorithm=algorithm), X, Q, [1, 2, 7, 16, 60, 300, n])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("p", [1, np.inf])
def test_manhattan_and_chebyshev(algorithm, kind, p):
    for n, d in [(1300, 2), (700, 13), (300, 140)]:
        X, Q = rows_and_queries(kind, n, d)
        assert_exact(NeighborIndex(X, p=p, algorithm=algorithm), X, Q, [1, 9, 100], p=p)


@pytest.mark.parametrize("kind", ["normal", "heavy_tails", "offset", "mixed_scales", "piles"])
@pytest.mark.parametrize("p", [1.01, 1.5, 3, 7.5])
def test_minkowski(algorithm, kind, p):
    X, Q = rows_and_queries(kind, 900, 6)
    distances, rows = NeighborIndex(X, p=p, algorithm=algorithm).query(Q, 40)
    expected = oracle.nearest(X, Q, 40, p=p)
    assert_array_equal(rows, expected[1])
    assert_allclose(distances, expected[0], rtol=1e-14)


@pytest.mark.parametrize("p", [60, 2000, 1e300])
def test_large_exponents_do_not_overflow(algorithm, p):
    X, Q = (1e8 * rows for rows in rows_and_queries("normal", 400, 3))
    gaps = np.abs(X - Q[:20, None])
    greatest = gaps.max(axis=2)
    table = greatest * ((gaps / greatest[..., None]) ** p).sum(axis=2) ** (1 / p)
    distances, rows = NeighborIndex(X, p=p, algorithm=algorithm).query(Q[:20], 5)
    assert_array_equal(rows, table.argsort(axis=1)[:, :5])
    assert_allclose(distances, np.sort(table, axis=1)[:, :5], rtol=1e-13)


@pytest.mark.parametrize("kind", ["normal", "lattice", "offset"])
@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_feature_weights(algorithm, kind, p):
    X, Q = rows_and_queries(kind, 800, 10)
    w = np.array([1, 1e-6, 0, 3, 0.1, 7, 1, 1, 1e4, 0.3])
    index = NeighborIndex(X, p=p, metric_params={"w": w}, algorithm=algorithm)
    assert_exact(index, X, Q, [1, 20], p=p, w=w)


def assert_follows(table, index, Q, k=12):
    distances, rows = index.query(Q, k)
    assert_array_equal(rows, table.argsort(axis=1, kind="stable")[:, :k])
    assert_allclose(distances, np.sort(table, axis=1)[:, :k], rtol=1e-9, atol=1e-14)
    alone = [index.query(query[None], k)[0][0] for query in Q]
    assert_array_equal(distances, alone)


def test_cosine(algorithm):
    X, Q = rows_and_queries("normal", 600, 20)
    index = NeighborIndex(X * 1e-170, metric="cosine", algorithm=algorithm)
    assert_follows(cdist(Q, X, "cosine"), index, Q)


@pytest.mark.parametrize("name", ["V", "VI"])
def test_mahalanobis(algorithm, name):
    mixing = np.random.default_rng(1).normal(size=(5, 5)) * [1e-5, 1, 1, 30, 1e5]
    X, Q = (rows @ mixing + [0, 0, 0, 1.8e9, 0] for rows in rows_and_queries("normal", 600, 5))
    inverse = np.linalg.inv(mixing) @ np.linalg.inv(mixing).T
    parameters = {name: inverse if name == "VI" else mixing.T @ mixing}
    index = NeighborIndex(X, metric="mahalanobis", metric_params=parameters, algorithm=algorithm)
    assert_follows(cdist(Q, X, "mahalanobis", VI=inverse), index, Q)


def test_haversine(algorithm):
    X, Q = np.split(np.random.default_rng(2).uniform(-1, 1, (630, 2)) * [np.pi / 2, np.pi], [600])
    index = NeighborIndex(X, metric="haversine", algorithm=algorithm)
    assert_follows(haversine_distances(Q, X), index, Q)


@pytest.mark.parametrize("kind", ["normal", "lattice", "piles"])
def test_own_rows_skip_only_themselves(algorithm, kind):
    X, _ = rows_and_queries(kind, 300, 3)
    distances, rows = oracle.nearest(X, X, 300)
    others = rows != np.arange(300)[:, None]
    for k in [1, 5, 40, 299]:
        found = NeighborIndex(X, algorithm=algorithm).query(None, k)
        assert_array_equal(found[1], rows[others].reshape(300, -1)[:, :k])
        assert_array_equal(found[0], distances[others].reshape(300, -1)[:, :k])


@pytest.mark.parametrize("n", [1, 2, 31, 32, 33, 64, 65, 511, 512, 513])
def test_sizes_around_a_leaf_and_a_block(algorithm, n):
    X, Q = rows_and_queries("normal", n, 5)
    assert_exact(NeighborIndex(X, algorithm=algorithm), X, Q, [1, (n + 1) // 2, n])


@pytest.mark.parametrize("kind", ["normal", "rounded", "heavy_tails"])
def test_large_batches_match_single_queries_on_any_threads(algorithm, kind):
    X, Q = rows_and_queries(kind, 40_000, 3, queries=3000)
    expected = oracle.nearest(X, Q[::100], 70)
    for threads in [1, 2, 5]:
        distances, rows = NeighborIndex(X, algorithm=algorithm, n_jobs=threads).query(Q, 70)
        assert_array_equal(rows[::100], expected[1])
        assert_array_equal(distances[::100], expected[0])


def test_auto_looks_at_the_data():
    assert NeighborIndex(rows_and_queries("normal", 30_000, 24)[0]).algorithm == "brute"
    assert NeighborIndex(rows_and_queries("surface", 30_000, 24)[0]).algorithm == "kd_tree"


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_pickle_holds_the_rows(metric):
    X, Q = rows_and_queries("piles", 200, 4)
    index = NeighborIndex(X, metric=metric)
    copy = pickle.loads(pickle.dumps(index))
    assert_array_equal(copy.rows(), X)
    assert_array_equal(copy.query(Q, 30), index.query(Q, 30))
