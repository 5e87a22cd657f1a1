"""Kinds of input on which nearest-neighbour libraries are known to go wrong."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from assertions import assert_exact, assert_votes_as
from nearvote import NeighborIndex
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from samples import labelled, rows_and_queries


def unix_times(rng):
    return np.c_[1.8e9 + 60 * rng.random(1100), rng.normal(size=(1100, 15))]


def bursts_years_apart(rng):
    return unix_times(rng) + np.outer(3e7 * rng.integers(4, size=1100), np.eye(16)[0])


def nested_clusters(rng):
    return sum(10.0**e * rng.normal(size=(3, 4))[rng.integers(3, size=1100)] for e in (9, 5, 1, -3))


SHAPES = {
    "unix_times": unix_times,
    "bursts_years_apart": bursts_years_apart,
    "nested_clusters": nested_clusters,
    "float32_offset": lambda rng: (rng.normal(size=(1100, 20)) + 3000).astype("f4"),
    "on_split_planes": lambda rng: rng.permutation(np.indices((11, 10, 10)).reshape(3, -1).T) * 0.1,
    "on_a_line": lambda rng: np.outer(rng.permutation(1100), [1.0, -2, 0, 0.5]),
    "doubling_gaps": lambda rng: 1.3 ** rng.permutation(1100)[:, None] * [1, -1],
    "one_column_varies": lambda rng: np.c_[np.full((1100, 7), 5.0), rng.normal(size=1100)],
    "signed_zeros": lambda rng: rng.choice([0.0, -0.0, 1.0], (1100, 3)),
    "one_hot": lambda rng: np.eye(300)[rng.integers(300, size=1100)],
    "float32_extremes": lambda rng: (3e38 * rng.uniform(-1, 1, (1100, 5))).astype("f4"),
    "float32_subnormals": lambda rng: (1e-42 * rng.normal(size=(1100, 5))).astype("f4"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_shapes(algorithm, shape):
    X, Q = np.split(SHAPES[shape](np.random.default_rng(0)), [1070])
    for p in [1, 2, np.inf]:
        assert_exact(NeighborIndex(X, p=p, algorithm=algorithm), X, Q, [1, 5, 6, 90], p=p)
    y = np.arange(1070) % 3
    model = Classifier(9, weights="uniform", algorithm=algorithm).fit(X, y)
    assert_votes_as(model, Q, oracle.class_scores(X, y, Q, np.ones(9) / 9))


@pytest.mark.parametrize("exponent", [-1000, -700, -520, -300, 300, 490])
@pytest.mark.parametrize("d", [1, 3, 20])
def test_a_power_of_two_scales_the_distances_and_nothing_else(algorithm, exponent, d):
    X, Q = rows_and_queries("normal", 600, d)
    distances, rows = oracle.nearest(X, Q, 20)
    found = NeighborIndex(np.ldexp(X, exponent), algorithm=algorithm).query(
        np.ldexp(Q, exponent), 20
    )
    assert_array_equal(found[1], rows)
    assert_array_equal(found[0], np.ldexp(distances, exponent))


def test_tiny_and_huge_rows_in_one_table(algorithm):
    values = [0, 5e-324, 3e-320, 1e-200, 2e-200, 1e-30, 1, 1e30, 1e149, 1e150]
    X = np.array(values)[:, None] * [1, 0]
    for query in [0, 1.4e-200, 0.9, 9e149]:
        by_gap = sorted(range(10), key=lambda row: abs(Fraction(values[row]) - Fraction(query)))
        distances, rows = NeighborIndex(X, algorithm=algorithm).query([[query, 0]], 2)
        assert rows[0, 0] == by_gap[0]
        assert_array_equal(distances[0], np.abs(X[by_gap[:2], 0] - query))


@pytest.mark.parametrize("reach", [1e3, 1e7, 1e12, 1e17, 1e100])
@pytest.mark.parametrize("d", [2, 30])
def test_queries_far_outside(algorithm, reach, d):
    X, y, Q = labelled("normal", 1500, d, queries=8)
    assert_exact(NeighborIndex(X, algorithm=algorithm), X, reach * Q, [1, 30])
    model = Classifier(7, weights="optimal", algorithm=algorithm).fit(X, y)
    assert_votes_as(model, reach * Q, oracle.class_scores(X, y, reach * Q, model.rank_weights_))


def test_thousands_of_distinct_points_at_one_distance(algorithm):
    X = np.random.default_rng(0).choice([-1.0, 1.0], (6000, 24))
    y, center = np.arange(6000) % 3 // 2, np.zeros((1, 24))
    model = Classifier(7, weights="optimal", algorithm=algorithm).fit(X, y)
    assert model.kneighbors(center, return_distance=False).tolist() == [list(range(7))]
    assert_allclose(model.predict_proba(center), [[2 / 3, 1 / 3]], rtol=0, atol=1e-12)


@pytest.mark.parametrize("points", [1, 8])
def test_piles_of_duplicates(algorithm, points):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(points, 3))[rng.integers(points, size=100_000)]
    y, Q = rng.integers(2, size=100_000), rng.normal(size=(5, 3))
    index = NeighborIndex(X, algorithm=algorithm)
    assert_exact(index, X, Q, [5])
    assert index.nbytes < X.nbytes / 4
    model = Classifier(5, weights="optimal", algorithm=algorithm).fit(X, y)
    assert_votes_as(model, Q, oracle.class_scores(X, y, Q, model.rank_weights_))


def test_a_training_row_is_at_distance_zero(algorithm):
    X = np.random.default_rng(0).normal(100, 10, (500, 24))
    model = Regressor(3, weights="distance", algorithm=algorithm).fit(X, X[:, 0])
    assert not model.kneighbors(X)[0][:, 0].any()
    assert_array_equal(model.predict(X), X[:, 0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("p", [1, 2])
def test_twenty_thousand_classes(algorithm, p):
    X = np.random.default_rng(0).normal(size=(20_000, 16))
    model = Classifier(2, weights="distance", p=p, algorithm=algorithm).fit(X, np.arange(20_000))
    assert_array_equal(model.predict(X[::10] + 1e-6), np.arange(0, 20_000, 10))


@pytest.mark.parametrize("n", [1, 2, 50])
def test_one_class(algorithm, n):
    X, Q = rows_and_queries("normal", n, 2)
    model = Classifier(algorithm=algorithm).fit(X, ["only"] * n)
    assert set(model.predict(Q)) == {"only"}
    assert_array_equal(model.predict_proba(Q), np.ones((len(Q), 1)))


@pytest.mark.parametrize("kind", ["normal", "lattice"])
def test_every_row_is_a_neighbor_in_one_dimension(algorithm, kind):
    X, y, Q = labelled(kind, 700, 1)
    model = Classifier(700, weights="optimal", algorithm=algorithm).fit(X, y)
    assert_votes_as(model, Q, oracle.class_scores(X, y, Q, model.rank_weights_))


def test_zero_queries(algorithm):
    X, y, Q = labelled("normal", 50, 4)
    model = Classifier(3, algorithm=algorithm).fit(X, np.array(["a", "b", "c"])[y])
    assert (model.predict(Q[:0]).shape, model.predict(Q[:0]).dtype) == ((0,), model.classes_.dtype)
    assert model.predict_proba(Q[:0]).shape == (0, 3)
    assert [part.shape for part in model.kneighbors(Q[:0])] == [(0, 3), (0, 3)]
    assert model.kneighbors_graph(Q[:0]).shape == (0, 50)


def memory_mapped(rows, path):
    np.save(path / f"{len(rows)}.npy", rows)
    return np.load(path / f"{len(rows)}.npy", mmap_mode="r")


def misaligned(rows, _):
    return np.frombuffer(b"\0" + rows.tobytes(), offset=1).reshape(rows.shape)


LAYOUTS = {
    "column_major": lambda rows, _: np.asfortranarray(rows),
    "strided": lambda rows, _: rows.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "backwards": lambda rows, _: rows[::-1, ::-1].copy()[::-1, ::-1],
    "big_endian": lambda rows, _: rows.astype(">f8"),
    "read_only": lambda rows, _: np.frombuffer(rows.tobytes()).reshape(rows.shape),
    "lists": lambda rows, _: rows.tolist(),
    "objects": lambda rows, _: rows.astype(object),
    "memory_mapped": memory_mapped,
    "misaligned": misaligned,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(algorithm, layout, tmp_path):
    X, Q = rows_and_queries("normal", 300, 9)
    given, queries = (LAYOUTS[layout](rows, tmp_path) for rows in (X, Q))
    assert_exact(NeighborIndex(given, algorithm=algorithm), X, queries, [4])


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i4", "u4", "i8", "u8", "f2"])
def test_small_and_integer_types_do_not_wrap_or_round(algorithm, dtype):
    bits = np.random.default_rng(0).integers(0, 2**40, (330, 12))
    X, Q = np.split(
        (bits % 2 if dtype == "?" else bits % 2000 if dtype == "f2" else bits).astype(dtype), [300]
    )
    assert_exact(NeighborIndex(X, algorithm=algorithm), X, Q, [3])


@pytest.mark.parametrize(("stored", "asked"), [("f4", "f8"), ("f8", "f4")])
def test_queries_keep_their_own_precision(algorithm, stored, asked):
    X, Q = rows_and_queries("normal", 500, 4)
    X, Q = X.astype(stored), Q.astype(asked)
    assert_exact(NeighborIndex(X, algorithm=algorithm), X, Q, [3])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_the_model_owns_its_data(estimator, metric):
    X, y, Q = labelled("normal", 200, 3)
    y, mass = y.astype("i4" if estimator is Classifier else float), np.arange(200) % 3 + 0.5
    model = estimator(5, weights="optimal", metric=metric).fit(X, y, mass)
    before = model.predict(Q), model.predict(None)
    X[:], y[:], mass[:] = 1, 0, 7
    assert_array_equal(model.predict(Q), before[0])
    assert_array_equal(model.predict(None), before[1])
