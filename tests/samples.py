"""Seeded rows of many shapes."""

import numpy as np


def _surface(rng, n, d):
    t = rng.uniform(0, 6, (n, 2))
    return np.c_[np.sin(t), np.cos(t)] @ rng.normal(size=(4, d))


def _with_outliers(rng, n, d):
    X = rng.normal(size=(n, d))
    X[rng.integers(n, size=n // 50 + 1), rng.integers(d)] = rng.choice([-9999, 1e9, 9.97e36])
    return X


def _unit_length(rng, n, d):
    X = rng.normal(size=(n, d)) + 1
    return X / np.linalg.norm(X, axis=1, keepdims=True)


KINDS = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "lattice": lambda rng, n, d: rng.integers(0, 4, (n, d)).astype(float),
    "rounded": lambda rng, n, d: rng.normal(size=(n, d)).round(1),
    "binary": lambda rng, n, d: (rng.random((n, d)) < 2 / (d + 2)) / 0.3,
    "piles": lambda rng, n, d: rng.normal(size=(9, d))[rng.integers(9, size=n)],
    "heavy_tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "outliers": _with_outliers,
    "mixed_scales": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.integers(-6, 7, d),
    "offset": lambda rng, n, d: rng.normal(size=(n, d)) + 1.8e9 * (np.arange(d) == 0) + 1000,
    "far_clusters": lambda rng, n, d: rng.normal(size=(n, d)) + 1e11 * rng.integers(3, size=(n, 1)),
    "powers_of_two": lambda rng, n, d: 2.0 ** rng.integers(-100, 100, (n, d)),
    "surface": _surface,
    "unit_length": _unit_length,
}


def rows_and_queries(kind, n, d, queries=25, seed=0):
    """A few of the queries are training rows."""
    rows = KINDS[kind](np.random.default_rng([seed, n, d]), n + queries, d)
    return rows[:n], np.r_[rows[n:], rows[:3]]


def labelled(kind, n, d, classes=3, queries=25, seed=0):
    X, Q = rows_and_queries(kind, n, d, queries, seed)
    rng = np.random.default_rng(seed)
    by_place = X[:, 0].argsort().argsort() * classes // n
    return X, np.where(rng.random(n) < 0.4, rng.integers(classes, size=n), by_place), Q
