"""Votes among heavy piles of rows, and among rows of uneven mass, against a plain sort."""

import numpy as np
import pytest

from nearvote import WeightedNeighborsRegressor

LEVELS = [0.9, 0, 0.013, 0.5, 1]

TARGETS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "few values": lambda rng, n: rng.integers(4, size=n) * 1.0,
    "many decades": lambda rng, n: 10 ** rng.uniform(-300, 100, n),
    "subnormal": lambda rng, n: rng.integers(900, size=n) * 5e-324,
}

MASSES = {
    "lognormal": lambda rng, X: rng.lognormal(0, 1, len(X)),
    "mostly zero": lambda rng, X: 20.0 * (rng.random(len(X)) < 0.05),
    "by region": lambda rng, X: np.where(X[:, 0] > 0, 30, 0.03),
    "a few huge": lambda rng, X: np.where(rng.random(len(X)) < 0.002, 500, 0.3),
}


def uniform_shares(X, query, masses, k):
    """Equally distant rows divide what is left of k ranks by their masses."""
    _, groups = np.unique(np.sqrt(((X - query) ** 2).sum(axis=1)), return_inverse=True)
    of_group = np.bincount(groups, masses)
    taken = np.diff(np.r_[0, of_group.cumsum()].clip(0, k))
    return masses * (taken / np.where(of_group > 0, of_group, 1))[groups] / k


def quantiles_of(targets, shares):
    order = np.argsort(targets)
    order = order[shares[order] > 0]
    places = np.searchsorted(shares[order].cumsum(), np.array(LEVELS) - 1e-12)
    return targets[order][np.where(np.equal(LEVELS, 1), -1, places)]


@pytest.mark.parametrize("targets", TARGETS)
@pytest.mark.parametrize("piles", [0, 12, 300])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_quantiles_are_those_of_the_rows_that_vote(targets, piles, is_weighted):
    rng, n, k = np.random.default_rng(0), 6000, 1500
    X = rng.normal(size=(n, 2))
    if piles:
        X[100:] = X[rng.integers(piles, size=n - 100)]
    y = TARGETS[targets](rng, n)
    masses = rng.integers(4, size=n) * 1.0 if is_weighted else np.ones(n)
    model = WeightedNeighborsRegressor(k, weights="uniform").fit(X, y, masses)
    queries = rng.normal(size=(8, 2))
    expected = [quantiles_of(y, uniform_shares(X, query, masses, k)) for query in queries]
    np.testing.assert_array_equal(model.predict_quantiles(queries, LEVELS), expected)


@pytest.mark.parametrize("masses", MASSES)
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("k", [3, 60])
def test_a_search_by_mass_goes_far_enough(masses, algorithm, k):
    """Queries that lie close together guess their radius from each other. Rounding makes ties."""
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(3000, 2)).round(2), rng.normal(size=3000)
    weights = MASSES[masses](rng, X)
    weights /= 1 if masses == "mostly zero" else weights.mean()  # as fractional weights are
    model = WeightedNeighborsRegressor(k, weights="uniform", algorithm=algorithm)
    queries = rng.normal(0, 0.3, size=(150, 2)).round(2)
    expected = [uniform_shares(X, query, weights, k) @ y for query in queries]
    np.testing.assert_allclose(model.fit(X, y, weights).predict(queries), expected, atol=1e-11)


def test_masses_that_only_float32_takes_for_enough_are_not():
    """A thousand rows fall just short of k, so a far row has the rest of the vote."""
    rng, k, lack = np.random.default_rng(2), 300, 1e-8
    X = np.r_[rng.random((1000, 1)), 100 + rng.random((2000, 1))]
    masses = np.r_[np.full(1000, k * (1 - lack) / 1000), np.full(2000, 1.35 + 0.15 * lack)]
    assert masses.mean() == pytest.approx(1, rel=1e-12)
    y = np.r_[np.zeros(1000), np.ones(2000)]
    model = WeightedNeighborsRegressor(k, weights="uniform").fit(X, y, masses)
    np.testing.assert_allclose(model.predict(rng.random((50, 1))), lack, rtol=1e-4)
