"""Comparisons with the oracle."""

from numpy.testing import assert_allclose, assert_array_equal

import oracle


def assert_exact(index, X, Q, ks, **metric):
    distances, rows = oracle.nearest(X, Q, max(ks), **metric)
    for k in ks:
        found = index.query(Q, k)
        assert_array_equal(found[1], rows[:, :k])
        assert_array_equal(found[0], distances[:, :k])


def assert_core_exact(index, X, Q, ks, **metric):
    distances, rows = oracle.nearest(X, Q, max(ks), **metric)
    for k in ks:
        assert_array_equal(index.neighbors(Q, k, True, 1, None), (distances[:, :k], rows[:, :k]))


def assert_votes_as(model, Q, expected):
    expected = expected.clip(0) / expected.clip(0).sum(axis=1, keepdims=True)
    probabilities = model.predict_proba(Q)
    assert_allclose(probabilities, expected, rtol=0, atol=1e-12)
    assert_array_equal(model.predict(Q), oracle.first_leader(expected))
    assert_array_equal(model.predict(Q), probabilities.argmax(axis=1))
