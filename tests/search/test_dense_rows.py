"""The dense index's ways with particular rows: axes, sketches, narrow types, cosine and radii."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oracle
from assertions import assert_core_exact, assert_exact
from nearvote import NeighborIndex, _core
from samples import KINDS, core_index, falling_spectrum, rows_and_queries


@pytest.mark.parametrize("d", [5, 17, 48])
def test_a_turned_frame(algorithm, d):
    X, Q = falling_spectrum(2500, d)
    Q[:4] *= [[30], [1e4], [1e9], [1e30]]
    for dtype in [np.float32, np.float64]:
        rows, queries = (X + 50).astype(dtype), (Q + 50).astype(dtype)
        index = core_index(rows, algorithm)
        assert index.axis_count() == d
        assert_core_exact(index, rows, queries, [1, 20, 300])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rows: rows,
        lambda rows: rows.astype("f4"),
        lambda rows: rows.astype("f2").astype("f4"),
        lambda rows: (128 + 100 * rows).clip(0, 255).round(),
        lambda rows: rows * 1e-120 + 1e-115,
        lambda rows: rows * np.where(np.arange(len(rows)) % 499 == 7, 1e20, 1)[:, None],
    ],
    ids=["float64", "float32", "float16", "bytes", "tiny_with_offset", "outliers"],
)
def test_sketches(simd, spoil):
    X, Q = falling_spectrum(4000, 150, queries=12)
    Q[:2] *= [[20], [1e5]]
    Q[2] = np.random.default_rng(0).normal(size=150)  # nearly all of it is in the rest
    X, Q = spoil(X), spoil(Q)
    index = core_index(X, "brute")
    assert 0 < index.axis_count() < 100
    assert_core_exact(index, X, Q, [1, 15, 200])
    assert_array_equal(
        index.neighbors(None, 3, False, 2, None)[1][:9], oracle.nearest(X, X[:9], 4)[1][:, 1:]
    )


def test_sketches_under_feature_weights_and_cosine(simd):
    X, Q = (rows.astype("f4") for rows in falling_spectrum(4000, 130, queries=10))
    w = np.random.default_rng(0).choice([0, 0.3, 1, 5], 130)
    for metric in [{"w": w}, {"metric": "cosine"}]:
        index = core_index(X, "auto", **metric)
        assert 0 < index.axis_count() < 100
        assert_core_exact(index, X, Q, [1, 30], **metric)


def test_rows_that_spread_evenly_or_lie_far_apart_get_no_axes():
    rng = np.random.default_rng(0)
    for d in [10, 100]:
        even = rng.normal(size=(5000, d))
        far_apart = even + 1e7 * rng.normal(size=(4, d))[rng.integers(4, size=5000)]
        assert (
            core_index(even, "auto").axis_count() == core_index(far_apart, "auto").axis_count() == 0
        )


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_narrow_rows(algorithm, dtype, p):
    rng = np.random.default_rng(0)
    if dtype is np.uint8:
        X = rng.integers(256, size=(600, 37)).astype(dtype)
    else:
        X = (rng.normal(size=(600, 37)) * 10.0 ** rng.integers(-8, 5, (600, 1))).astype(dtype)
    index = NeighborIndex(X, p=p, algorithm=algorithm)
    assert_array_equal(index.rows(), X)
    for Q in [X[:8], X[:8] * 1.0001 + 1e-9]:
        assert_array_equal(index.query(Q, 12)[1], oracle.nearest(X, Q, 12, p=p)[1])
    if p != 3:
        assert_exact(index, X, X[:8], [12], p=p)


def test_narrow_and_cosine_indexes_are_small():
    X = np.random.default_rng(0).random((3000, 256), np.float32)
    plain = NeighborIndex(X).nbytes
    assert NeighborIndex(X, metric="cosine").nbytes < 1.01 * plain
    assert NeighborIndex(X.astype(np.float16)).nbytes < plain - 0.49 * X.nbytes
    assert NeighborIndex((255 * X).astype(np.uint8)).nbytes < plain - 0.74 * X.nbytes


@pytest.mark.parametrize("odd_one", [-0.0, 0.5, 256, -1, 2049, 65536, 1e-40, 1 + 2.0**-40])
def test_one_value_that_a_narrow_type_cannot_hold(odd_one):
    X = np.random.default_rng(0).integers(256, size=(3000, 40)).astype(float)
    X[-1, -1] = odd_one
    assert NeighborIndex(X).rows().tobytes() == X.tobytes()


@pytest.mark.parametrize("kind", KINDS)
def test_cosine_to_the_last_bit(algorithm, kind):
    for n, d, dtype in [(700, 2, "f8"), (600, 11, "f4"), (300, 140, "f8")]:
        X, Q = (rows.astype(dtype) for rows in rows_and_queries(kind, n, d, queries=6))
        X[[5, 77]] = Q[0] = 0
        X[6] = 4 * X[7]
        assert_exact(
            NeighborIndex(X, metric="cosine", algorithm=algorithm), X, Q, [1, 9, n], metric="cosine"
        )


def test_cosine_with_zeros_and_extreme_lengths(algorithm):
    X = np.array([[0, 0], [-1e-300, 0], [1e150, 0], [0, 1e-320], [0, 0], [3, 3]])
    index = NeighborIndex(X, metric="cosine", algorithm=algorithm)
    distances, rows = index.query([[5, 0], [0, 0]], 6)
    assert rows.tolist() == [[2, 5, 0, 3, 4, 1], [0, 1, 2, 3, 4, 5]]
    assert distances.tolist() == [[0, pytest.approx(1 - 0.5**0.5), 1, 1, 1, 2], [1] * 6]
    assert index.query(None, 1)[1].ravel().tolist() == [1, 0, 5, 5, 0, 2]
    only_zeros = NeighborIndex(np.zeros((3, 2)), metric="cosine", algorithm=algorithm)
    assert only_zeros.query([[1, 2], [0, 0]], 2)[0].tolist() == [[1, 1], [1, 1]]


def assert_within(index, X, Q, ranks, **metric):
    """Each radius is a true distance, or the float just below one."""
    distances, rows = oracle.nearest(X, Q, len(X), **metric)
    on_a_point = distances[np.arange(len(Q)), np.resize(ranks, len(Q))]
    for radii in [on_a_point, np.nextafter(on_a_point, 0), np.zeros(1), np.full(1, np.inf)]:
        inside = distances <= radii[:, None]
        found = index.within(Q, radii, True, 1)
        assert_array_equal(found[2], np.r_[0, inside.sum(axis=1).cumsum()])
        assert_array_equal(found[1], rows[inside])
        assert_array_equal(found[0], distances[inside])


@pytest.mark.parametrize("kind", KINDS)
def test_a_radius_is_exact_at_its_boundary(algorithm, kind):
    for d, metric in [
        (3, {}),
        (16, {}),
        (4, {"p": 1}),
        (4, {"p": np.inf}),
        (9, {"metric": "cosine"}),
    ]:
        X, Q = rows_and_queries(kind, 2600, d, queries=5)
        assert_within(core_index(X, algorithm, **metric), X, Q, [0, 7, 150, 2500], **metric)


def test_a_radius_along_axes(algorithm):
    for d in [12, 120]:
        X, Q = falling_spectrum(3000, d, queries=8)
        assert_within(core_index(X, algorithm), X, Q, [0, 7, 150, 2900])


def test_a_radius_on_the_sphere(algorithm):
    X = np.random.default_rng(0).normal(size=(400, 3))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    X[1] = -X[0]
    index = _core.Index(X, 2, None, _core.DistanceForm.arc, _core.Algorithm[algorithm], 5, 1)
    arcs, rows = index.neighbors(X[:1], 400, True, 1, None)
    for rank in [0, 30, 398, 399]:
        assert_array_equal(index.within(X[:1], arcs[0, [rank]], False, 1)[1], rows[0, : rank + 1])
