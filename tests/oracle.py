"""Slow, plain definitions of the right answers. Nothing here calls nearvote."""

import numpy as np


def cosine_distances(X, query):
    """Half the squared chord, but exactly 1 for a right angle and where no column is shared."""
    rows = np.vstack([query, X]).astype(float)
    is_zero = ~rows.any(axis=1, keepdims=True)
    rows /= np.abs(rows).max(axis=1, keepdims=True) + is_zero
    rows /= np.sqrt(np.square(rows).sum(axis=1, keepdims=True)) + is_zero
    chords = distances(rows[1:], rows[0])
    shares_a_column = rows[1:, rows[0] != 0].any(axis=1)
    return np.where(shares_a_column & (chords != np.sqrt(2)), chords * chords / 2, 1)


def distances(X, query, p=2.0, w=1.0, metric="minkowski"):
    if metric == "cosine":
        return cosine_distances(X, query)
    gaps = np.abs(np.ascontiguousarray(X, float) - np.asarray(query, float))
    if p == np.inf:
        return (gaps * (np.asarray(w) > 0)).max(axis=1)
    return (w * gaps**p).sum(axis=1) ** (1 / p)


def nearest(X, queries, k, **metric):
    table = np.array([distances(X, query, **metric) for query in queries])
    rows = table.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, rows, axis=1), rows


def masses(sample_weight):
    """Whole weights count rows. Others are scaled to a mean of 1 over the rows that have any."""
    weights = np.asarray(sample_weight, float)
    return weights / weights[weights > 0].mean() if (weights % 1).any() else weights


def shares(distance, rank_weights, *, mass=None, priority=None, power=0):
    """Each row's part in one vote: the mean weight of its group's ranks, times its mass."""
    mass = np.ones(len(distance)) if mass is None else np.asarray(mass, float)
    if priority is None:
        groups = (np.flatnonzero(distance == value) for value in np.unique(distance))
    else:
        groups = np.lexsort([priority, distance])[:, None]
    ranks = np.arange(len(rank_weights))
    result = np.zeros(len(distance))
    start = 0.0
    for group in groups:
        stop = start + mass[group].sum()
        if stop > start:
            overlap = (np.minimum(ranks + 1, stop) - np.maximum(ranks, start)).clip(0)
            result[group] = overlap @ rank_weights * mass[group] / mass[group].sum()
        if (start := stop) >= len(ranks):
            break
    if power:
        exact = (distance == 0) & (mass > 0)
        result *= exact if exact.any() else np.where(distance > 0, distance, 1) ** -float(power)
    return result / result.sum()


def share_table(X, queries, rank_weights, p=2.0, **options):
    return np.array([shares(distances(X, query, p), rank_weights, **options) for query in queries])


def class_scores(X, y, queries, rank_weights, **options):
    return share_table(X, queries, rank_weights, **options) @ (y[:, None] == np.unique(y))


def first_leader(scores):
    return (scores >= scores.max(axis=1, keepdims=True) - 1e-12).argmax(axis=1)


def model_shares(model, queries):
    """queries x row numbers, from a fitted estimator's voters and weights, but not its search.

    A binned row stands at the centre that lies nearest to it. Under weights that tuning chose, a
    row that is over 16 times nearer than the next counts as being as far as that one.
    """
    inner = model.fitted_model()
    facts, weighting, rows = inner.facts, inner.weighting, inner.neighbors.index.rows()
    points, asked = inner.space.geometry.embed(rows, 1), model.embed(queries)
    if inner.bins is not None:
        centres = inner.bins.centres
        points, asked = points[:, : centres.shape[1]], asked[:, : centres.shape[1]]
        points = centres[nearest(centres, points, 1)[1][:, 0]]
    table = np.zeros((len(asked), inner.row_count))
    for query, out in zip(asked, table, strict=True):
        distance = distances(points, query)
        found = shares(distance, weighting.rank_weights, mass=facts.masses)
        if power := weighting.weights.distance_power:
            steps = np.unique(distance)
            if weighting.tempers_matches and len(steps) > 1 and 16 * steps[0] < steps[1]:
                distance = np.maximum(distance, steps[1])
            found *= distance == 0 if distance.min() == 0 else distance ** -float(power)
        if inner.task.class_weights is not None:
            found *= inner.task.class_weights[facts.outcomes]
        out[facts.numbers_of(np.arange(len(facts)))] = found / found.sum()
    return table
