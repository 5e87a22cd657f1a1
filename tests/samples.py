"""Seeded rows of many shapes."""

import numpy as np

from nearvote import _core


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


def shifted_classes(n, d=4, *, share=0.5, shift=1.5, seed=0):
    """Two normal classes that differ in the first column. By default the Bayes error is 22.7%."""
    rng = np.random.default_rng([seed, n])
    y = (rng.random(n) < share).astype(int)
    return rng.normal(size=(n, d)) + shift * np.outer(y, np.eye(d)[0]), y


def noisy_wave(n, seed=0):
    """A smooth target whose noise grows along the second column."""
    rng = np.random.default_rng([seed, n])
    X = rng.uniform(-2, 2, (n, 2))
    return X, np.sin(2 * X[:, 0]) + (0.05 + 0.15 * (X[:, 1] + 2)) * rng.normal(size=n)


def visits(subjects, each=5, d=8, seed=0):
    """Several close rows per subject, with the subjects' numbers."""
    X, y = shifted_classes(subjects, d, seed=seed)
    who = np.random.default_rng(seed).permutation(np.arange(subjects).repeat(each))
    return X[who] + 0.1 * np.random.default_rng(seed).normal(size=(len(who), d)), y[who], who


def falling_spectrum(n, d, queries=25):
    """Rows and queries whose variance falls off along directions that are not the columns."""
    rng = np.random.default_rng([n, d])
    rotation = np.linalg.qr(rng.normal(size=(d, d)))[0]
    rows = (rng.normal(size=(n + queries, d)) / np.arange(1, d + 1) ** 1.2) @ rotation
    return rows[:n], rows[n:]


def core_index(X, algorithm, p=2.0, w=None, metric="plain"):
    """The core's own index, which can say whether it has axes."""
    return _core.Index(X, p, w, _core.DistanceForm[metric], _core.Algorithm[algorithm], 10, 2)
