"""Queries whose neighbours float32 cannot tell apart, in numbers that reach the fallbacks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from assertions import assert_exact
from nearvote import NeighborIndex
from nearvote import WeightedNeighborsClassifier as Classifier

N, QUERIES = 9000, 70  # more than a crowd, and more than a batch


def split(rows):
    return rows[QUERIES:], rows[:QUERIES]


def nanoseconds(rng, d):
    rows = rng.normal(size=(N, d))
    rows[:, 0] = 1.7e18 + 86_400e9 * rng.integers(3, size=N)
    return split(rows)


def fill_value(rng, d):
    rows = rng.normal(size=(N, d))
    rows[rng.random(N) < 0.4, 0] = 1e20
    return split(rows)


def many_decades(rng, d):
    return split(10.0 ** rng.uniform(-70, 0, (N, 1)) * rng.random((N, d)))


def far_queries(rng, d):
    X, Q = split(rng.normal(size=(N, d)))
    return X, Q * 10.0 ** rng.integers(2, 20, (QUERIES, 1))


def a_year_later(rng, d):
    X, Q = split(rng.normal(size=(N, d)))
    X[:, 0], Q[:, 0] = 3e7 * rng.random(len(X)), 3e7 * (1 + rng.random(QUERIES))
    return X, Q


@pytest.mark.parametrize("make", [nanoseconds, fill_value, many_decades, far_queries, a_year_later])
@pytest.mark.parametrize(
    ("d", "p", "weighted"),
    [(3, 2, False), (20, 2, False), (9, 2, True), (2, 1, False), (3, np.inf, True)],
)
def test_awkward_tables(algorithm, make, d, p, weighted):
    X, Q = make(np.random.default_rng(0), d)
    w = np.resize([0.3, 2, 0, 7], d) if weighted else np.ones(d)
    index = NeighborIndex(X, p=p, metric_params={"w": w if weighted else None}, algorithm=algorithm)
    distances, rows = oracle.nearest(X, Q[::6], 40, p=p, w=w)
    for k in [1, 40]:
        found = index.query(Q, k)
        assert_array_equal((found[0][::6], found[1][::6]), (distances[:, :k], rows[:, :k]))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e140])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_wide_rows_seen_from_afar(algorithm, metric, scale):
    X, Q = split(np.random.default_rng(0).normal(size=(2500, 70)))
    X[:, 0] += 1e6
    X, Q = X * scale, Q[:20] * scale
    found = NeighborIndex(X, metric=metric, algorithm=algorithm).query(Q, 9)[1]
    if metric == "cosine":
        X, Q = (rows / np.linalg.norm(rows / scale, axis=1, keepdims=True) for rows in (X, Q))
    assert_array_equal(found, oracle.nearest(X / scale, Q / scale, 9)[1])


def test_another_exponent(algorithm):
    X, Q = nanoseconds(np.random.default_rng(0), 3)
    found = NeighborIndex(X, p=2.5, algorithm=algorithm).query(Q[:9], 7)
    assert_array_equal(found[1], oracle.nearest(X, Q[:9], 7, p=2.5)[1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_ties_among_nearly_all_points(algorithm, metric):
    """Three queries find k points nearer than the tie, but late in the scan. One finds none."""
    rng = np.random.default_rng(0)
    rows = np.hstack([np.eye(131)[rng.integers(130, size=12_000)] for _ in range(2)])
    X, Q = rows[3:], np.r_[rows[:3], np.eye(262)[[130]]]
    index = NeighborIndex(X, metric=metric, algorithm=algorithm)
    assert_exact(index, X, Q, [100], metric=metric)


def test_masses_and_leave_one_out(algorithm):
    rng = np.random.default_rng(0)
    X, Q = fill_value(rng, 3)
    y, mass = rng.integers(2, size=len(X)), rng.choice([1, 1, 30], len(X))
    model = Classifier(40, weights="uniform", algorithm=algorithm).fit(X, y, mass)
    expected = oracle.class_scores(X, y, Q[:12], np.ones(40), mass=mass)
    assert_allclose(model.predict_proba(Q[:12]), expected, atol=1e-12)
    own = NeighborIndex(X, algorithm=algorithm).query(None, 5)[1]
    assert_array_equal(own[:20], oracle.nearest(X, X[:20], 6)[1][:, 1:])
