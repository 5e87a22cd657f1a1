"""On signed rows, scikit-learn's searches have another Bray-Curtis distance than SciPy has."""

import pickle

import numpy as np
import pytest
import sklearn.neighbors

import nearvote.neighbors


@pytest.mark.parametrize("algorithm", ["auto", "brute", "ball_tree"])
@pytest.mark.parametrize(("columns", "k"), [(3, 4), (3, 25), (16, 4)])
def test_the_drop_in_classes_have_scikit_learns(algorithm, columns, k):
    X, Q = np.random.default_rng(1).normal(size=(2, 40, columns))
    options = {"n_neighbors": k, "metric": "braycurtis", "algorithm": algorithm}
    ours = pickle.loads(pickle.dumps(nearvote.neighbors.NearestNeighbors(**options).fit(X)))
    theirs = sklearn.neighbors.NearestNeighbors(**options).fit(X)
    np.testing.assert_allclose(ours.kneighbors(Q), theirs.kneighbors(Q))
    assert ours.effective_metric_ == "braycurtis"
