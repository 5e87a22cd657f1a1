import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.weights import Bagged, Geometric, HigherOrder, Optimal, Uniform
from samples import rows_and_queries


def problem(kind, n, unit=0.7):
    X, Q = rows_and_queries(kind, n, 3)
    rng = np.random.default_rng(0)
    return X, X[:, :2] + rng.normal(size=(n, 2)), rng.integers(0, 4, n) * unit, Q


@pytest.mark.parametrize("kind", ["normal", "lattice", "piles"])
@pytest.mark.parametrize("ties", ["share", "index"])
@pytest.mark.parametrize(
    "scheme",
    [Uniform(), Uniform(1), Optimal(distance_power=2), Bagged(), Geometric(), HigherOrder()],
    ids=repr,
)
def test_means_and_spreads_match_the_oracle(algorithm, kind, ties, scheme):
    X, Y, mass, Q = problem(kind, 400)
    model = Regressor(12, weights=scheme, distance_ties=ties, algorithm=algorithm).fit(X, Y, mass)
    priority = np.arange(400) if ties == "index" else None
    shares = oracle.share_table(
        X,
        Q,
        model.rank_weights_,
        mass=oracle.masses(mass),
        priority=priority,
        power=scheme.distance_power,
    )
    means, deviations = model.predict(Q, return_std=True)
    assert_allclose(means, shares @ Y, rtol=0, atol=1e-12)
    assert_allclose(deviations**2, (shares @ Y**2 - means**2).clip(0), rtol=0, atol=1e-11)
    assert_array_equal(model.predict(Q), means)


@pytest.mark.parametrize("kind", ["normal", "lattice", "piles"])
@pytest.mark.parametrize("ties", ["share", "index"])
@pytest.mark.parametrize("weights", ["optimal", "distance", "geometric"])
def test_leave_one_out_equals_refitting(kind, ties, weights):
    X, Y, mass, _ = problem(kind, 70, unit=1)
    model = Regressor(5, weights=weights, distance_ties=ties)
    refitted = np.array(
        [
            model.fit(X[others], Y[others], mass[others]).predict(X[~others], return_std=True)
            for others in ~np.eye(70, dtype=bool)
        ]
    )
    means, deviations = model.fit(X, Y, mass).predict(None, return_std=True)
    assert_allclose(means, refitted[:, 0, 0], rtol=0, atol=1e-12)
    assert_allclose(deviations, refitted[:, 1, 0], rtol=0, atol=1e-12)


def test_a_left_out_outlier_leaves_no_trace_in_its_pile():
    model = Regressor(2, weights="uniform").fit([[0], [0], [0], [9]], [1.0, 1e20, 2.0, 5.0])
    means, deviations = model.predict(None, return_std=True)
    assert (means[1], deviations[1]) == (1.5, 0.5)


def test_the_spread_survives_a_large_offset():
    model = Regressor(2, weights="uniform").fit([[0], [1], [9]], 1e12 + np.array([1, 3, 50]))
    assert model.predict([[0]], return_std=True) == (1e12 + 2, 1)


@pytest.mark.parametrize("shape", [(30,), (30, 1), (30, 4)])
def test_the_output_has_the_shape_of_the_targets(shape):
    X, Q = rows_and_queries("normal", 30, 2)
    model = Regressor().fit(X, np.random.default_rng(0).integers(9, size=shape))
    for queries in [Q, Q[:0]]:
        for output in [model.predict(queries), *model.predict(queries, return_std=True)]:
            assert output.shape == (len(queries), *shape[1:])
            assert output.dtype == np.float64


@pytest.mark.parametrize("weights", ["distance", "optimal", "bagged"])
def test_a_mean_stays_within_its_targets(weights):
    X, Q = rows_and_queries("normal", 300, 3, queries=300)
    assert (Regressor(7, weights=weights).fit(X, np.full(300, 0.1)).predict(Q) == 0.1).all()
