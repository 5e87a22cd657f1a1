"""The metrics beyond Minkowski's, precomputed distances, and searches within a radius."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.model_selection import cross_val_predict

import nearvote
import oracle
from nearvote import NeighborIndex
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from samples import labelled, rows_and_queries


def assert_within(found, table, radii):
    for distances, rows, expected, radius in zip(
        *found, table, np.broadcast_to(radii, len(table)), strict=True
    ):
        order = expected.argsort(kind="stable")
        assert_array_equal(rows, order[expected[order] <= radius])
        assert_array_equal(distances, expected[rows])


@pytest.mark.parametrize("width", [1, 31, 64, 300, 1031])
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_bits_are_counted_as_scipy_counts_them(metric, width, simd):
    rng = np.random.default_rng(width)
    X, Q = np.split(rng.random((440, width)) < rng.random((440, 1)) ** 2, [400])
    table, index = cdist(Q, X, metric), NeighborIndex(X, metric=metric)
    for k in (1, 9, 400):
        distances, rows = index.query(Q, k)
        assert_array_equal(rows, table.argsort(kind="stable")[:, :k])
        assert_array_equal(distances, np.sort(table)[:, :k])
    assert_within(index.query_radius(Q, table[:, 0]), table, table[:, 0])
    assert_array_equal(index.query(None, 3)[0], np.sort(cdist(X, X, metric))[:, 1:4])
    assert_array_equal(index.rows(), X)


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_fingerprints_are_tuned_as_numbers_would_be_and_saved_as_bits(metric, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(300, 1000), dtype=np.uint8)
    y, weights = X[:, :200].sum(axis=1) // 10, np.arange(300) % 3
    model, plain = (Regressor(metric=metric).fit(rows, y, weights) for rows in (X, X * 1.0))
    model.save(tmp_path / "model.nv")
    assert (tmp_path / "model.nv").stat().st_size < X.size / 2
    loaded = nearvote.load(tmp_path / "model.nv")
    assert_array_equal(loaded.predict_interval(X[:9]), plain.predict_interval(X[:9]))
    assert_array_equal(loaded.typicality(X[:9]), plain.typicality(X[:9]))
    assert_array_equal(loaded.predict(None), plain.predict(None))


@pytest.mark.parametrize("levels", [(2, 3), (3, 2), (3, 3)])
def test_hamming_distance_takes_values_other_than_bits(levels):
    X, Q = (np.random.default_rng(n).integers(n, size=(60, 5)) for n in levels)
    assert_array_equal(
        NeighborIndex(X, metric="hamming").query(Q, 9)[0], np.sort(cdist(Q, X, "hamming"))[:, :9]
    )


VARIANCES = np.arange(1.0, 7)
SCIPY_CASES = [
    *((name, {}) for name in ["sqeuclidean", "correlation", "braycurtis", "canberra"]),
    *((name, {}) for name in ["dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]),
    ("seuclidean", {"V": VARIANCES}),
    ("minkowski", {"p": 0.5}),
    ("minkowski", {"p": 0.5, "w": VARIANCES}),
]


@pytest.mark.parametrize(("metric", "parameters"), SCIPY_CASES)
def test_named_metrics_give_scipys_distances_and_are_saved(metric, parameters, tmp_path):
    X, y, Q = labelled("normal", 150, 6)
    if metric in ["dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]:
        X, Q = (np.c_[rows[:, 1:] > 0, np.ones(len(rows), bool)] for rows in (X, Q))
    model = Classifier(metric=metric, metric_params=parameters).fit(X, y)
    assert_allclose(
        model.kneighbors(Q, 20)[0], np.sort(cdist(Q, X, metric, **parameters))[:, :20], atol=1e-14
    )
    model.save(tmp_path / "model.nv")
    assert_array_equal(
        nearvote.load(tmp_path / "model.nv").predict_proba(Q), model.predict_proba(Q)
    )


def test_squared_distances_of_whole_numbers_are_whole():
    X, Q = rows_and_queries("lattice", 300, 5)
    assert_within(
        NeighborIndex(X, metric="sqeuclidean").query_radius(Q, 2), cdist(Q, X, "sqeuclidean"), 2
    )


def test_a_constant_row_is_uncorrelated_with_every_row():
    X = [[0.1, 0.1, 0.1], [1, 2, 4]]
    assert_array_equal(NeighborIndex(X, metric="correlation").query(X, 2)[0], [[1, 1], [0, 1]])


def test_nan_euclidean_distance_passes_over_missing_cells():
    X, y, Q = labelled("normal", 120, 5)
    X[::3, 1] = X[::4, 3] = Q[::2, 0] = np.nan
    model = Classifier(metric="nan_euclidean").fit(X, y)
    assert_allclose(
        model.kneighbors(Q, 9)[0], np.sort(nan_euclidean_distances(Q, X))[:, :9], atol=1e-7
    )
    with pytest.raises(ValueError, match="infinity at row 0, column 1"):
        model.predict([[np.nan, np.inf, 0, 0, 0]])


def scaled_gap(a, b, scale=1):
    return scale * abs(a - b).sum()


def test_a_function_or_a_distance_metric_object_is_a_metric(tmp_path):
    X, y, Q = labelled("normal", 40, 3, queries=5)
    expected = np.sort(cdist(Q, X, "cityblock"))[:, :4]
    model = Classifier(4, metric=scaled_gap, metric_params={"scale": 2}).fit(X, y)
    assert_allclose(pickle.loads(pickle.dumps(model)).kneighbors(Q)[0], 2 * expected)
    assert_allclose(
        NeighborIndex(X, metric=DistanceMetric.get_metric("l1")).query(Q, 4)[0], expected
    )
    with pytest.raises(ValueError, match="cannot hold the metric"):
        model.save(tmp_path / "model.nv")


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda a, b: np.nan, ValueError, "row 0 of X to training row 0 is NaN"),
        (lambda a, b: -1, ValueError, "is negative"),
        (lambda a, b: 1 // 0, ZeroDivisionError, "by zero"),
    ],
)
def test_a_faulty_function_is_reported(function, error, message):
    with pytest.raises(error, match=message):
        NeighborIndex([[0.0], [1.0]], metric=function).query([[2.0]])


def test_computed_distances_come_in_blocks_of_bounded_size():
    X, Q = rows_and_queries("normal", 30_000, 2, queries=150)
    sizes = []

    class Counting:
        def pairwise(self, queries, rows):
            sizes.append(len(queries))
            return cdist(queries, rows)

    assert_array_equal(
        NeighborIndex(X, metric=Counting()).query(Q, 3)[1], NeighborIndex(X).query(Q, 3)[1]
    )
    assert max(sizes) < sum(sizes) / 2


@pytest.mark.parametrize(
    "held_apart", [{}, {"time": np.arange(200)}, {"groups": np.arange(200) % 7}]
)
def test_precomputed_distances_tune_and_vote_as_their_rows_do(held_apart, tmp_path):
    X, y, Q = labelled("normal", 200, 3)
    weights = np.arange(200) % 3
    options = {"n_neighbors": [1, 5, 15], "weights": "distance"}
    plain = Regressor(**options).fit(X, y, weights, **held_apart)
    model = Regressor(**options, metric="precomputed").fit(cdist(X, X), y, weights, **held_apart)
    assert_allclose(model.cv_results_["loss"], plain.cv_results_["loss"])
    model.set_params(n_neighbors=plain.n_neighbors_).save(tmp_path / "model.nv")
    for each in (model, nearvote.load(tmp_path / "model.nv")):
        assert_allclose(each.predict(cdist(Q, X)), plain.predict(Q))
        assert_allclose(each.predict(None), plain.predict(None))
        assert_array_equal(each.kneighbors(None, 4)[1], plain.kneighbors(None, 4)[1])


def test_cross_validation_cuts_precomputed_distances_both_ways():
    X, y, _ = labelled("normal", 90, 3)
    given = cross_val_predict(
        Classifier(5, weights="uniform", metric="precomputed"), cdist(X, X), y
    )
    assert_array_equal(given, cross_val_predict(Classifier(5, weights="uniform"), X, y))


def test_a_sparse_graph_serves_every_k_that_it_reaches():
    X, y, Q = labelled("normal", 200, 3)
    plain = Classifier(6, weights="distance").fit(X, y)
    graph, queries = (plain.kneighbors_graph(rows, 20, "distance") for rows in (X, Q))
    model = Classifier(6, weights="distance", metric="precomputed").fit(graph, y)
    assert_allclose(model.predict_proba(queries), plain.predict_proba(Q))  # stored zeros count
    assert_allclose(model.predict_proba(None), plain.predict_proba(None))
    assert Classifier(metric="precomputed").fit(graph, y).cv_results_["n_neighbors"].max() == 19
    with pytest.raises(ValueError, match=r"21 neighbors .* has only 20"):
        model.kneighbors(queries, 21)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.ones((3, 2)), ValueError, "must be square"),
        (np.ones((3, 5)), ValueError, "must be square"),
        (-np.ones((3, 3)), ValueError, "Negative values"),
        (np.full((3, 3), np.nan), ValueError, "NaN at row 0"),
        (sparse.bsr_array(np.ones((3, 3))), TypeError, "explicit zeros"),
    ],
)
def test_bad_precomputed_distances_are_named(X, error, message):
    with pytest.raises(error, match=message):
        Classifier(1, metric="precomputed").fit(X, [0, 1, 1], [1, 1, 0])


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize(
    ("kind", "d"), [("lattice", 3), ("rounded", 16), ("offset", 2), ("piles", 5)]
)
def test_a_radius_is_exact_at_its_boundary(kind, d, p, algorithm):
    X, Q = rows_and_queries(kind, 700, d, queries=12)
    table = np.array([oracle.distances(X, query, p) for query in Q])
    index, edges = NeighborIndex(X, p=p, algorithm=algorithm), np.sort(table)[:, 30]
    for radii in (edges, np.nextafter(edges, 0), 0, np.inf):
        assert_within(index.query_radius(Q, radii), table, radii)


def test_the_estimators_list_rows_within_a_radius_by_number():
    X, y, Q = labelled("lattice", 120, 3)
    weights = np.arange(120) % 4
    model = Classifier(3).fit(X, y, weights)
    for queries, table in [(Q, cdist(Q, X)), (None, cdist(X, X) + np.diag([np.inf] * 120))]:
        table[:, weights == 0] = np.inf
        assert_within(model.radius_neighbors(queries, 1), table, 1)
        assert_array_equal(model.radius_neighbors_graph(queries, 1).toarray(), table <= 1)
        graph = model.radius_neighbors_graph(queries, 1, "distance")
        assert_array_equal(graph.toarray(), np.where(table <= 1, table, 0))


@pytest.mark.parametrize("radius", [-1, np.nan, None, "1", [1, 2, 3]])
def test_a_bad_radius_is_named(radius):
    with pytest.raises(ValueError, match="radius must be a number of at least 0"):
        NeighborIndex([[0.0]]).query_radius([[0.0], [1.0]], radius)
