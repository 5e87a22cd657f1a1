"""nearvote.neighbors in place of sklearn.neighbors."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.neighbors
from imblearn.over_sampling import SMOTE
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from nearvote import neighbors
from samples import labelled

CLASSES = [name for name in neighbors.__all__ if name[0].isupper()]
X, y, Q = labelled("normal", 150, 3)


def both(name, *arguments, **options):
    return [getattr(home, name)(*arguments, **options) for home in (neighbors, sklearn.neighbors)]


@pytest.mark.parametrize("name", neighbors.__all__)
def test_signatures_are_scikit_learns(name):
    ours, theirs = (
        inspect.signature(getattr(home, name)).parameters.values()
        for home in (neighbors, sklearn.neighbors)
    )
    assert [(each.name, each.kind, each.default) for each in ours] == [
        (each.name, each.kind, each.default) for each in theirs
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CLASSES)
def test_estimator_checks(name):
    results = check_estimator(getattr(neighbors, name)(), on_fail=None)
    assert len(results) > 30
    assert [
        (each["check_name"], each["exception"]) for each in results if each["status"] == "failed"
    ] == []


@pytest.mark.parametrize(
    "options", [{}, {"p": 3}, {"metric": "cosine"}, {"algorithm": "ball_tree", "leaf_size": 5}]
)
@pytest.mark.parametrize("name", CLASSES)
def test_fitted_attributes_are_scikit_learns(name, options):
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    ours, theirs = (
        {
            key: np.asarray(value).tolist()
            for key, value in vars(model.fit(table, y)).items()
            if key[0] != "_"
        }
        for model in both(name, **options)
    )
    assert ours == theirs


def inverse_square(distances):
    return 1 / (0.1 + distances**2)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("labels", [y, np.c_[y, y[::-1] > 0]], ids=["one", "several"])
@pytest.mark.parametrize("weights", ["uniform", "distance", inverse_square])
@pytest.mark.parametrize("name", [name for name in CLASSES if name.endswith(("fier", "ssor"))])
def test_predictions_are_scikit_learns_where_no_rows_tie(name, weights, labels, form):
    ours, theirs = both(name, 7 if name.startswith("K") else 2.5, weights=weights)
    ours = pickle.loads(pickle.dumps(ours.fit(form(X), labels)))
    theirs.fit(X, labels)
    for queries in (Q, None):
        assert_allclose(ours.predict(queries), theirs.predict(queries), atol=1e-12)
        if name.endswith("fier"):
            assert_allclose(
                np.hstack(ours.predict_proba(queries)),
                np.hstack(theirs.predict_proba(queries)),
                atol=1e-12,
            )


def test_uniform_votes_are_exact_fractions():
    ours, theirs = (model.fit(X, y).predict_proba(Q) for model in both("KNeighborsClassifier", 10))
    assert_array_equal(ours, theirs)


def test_rows_that_tie_for_the_last_rank_share_it():
    model = neighbors.KNeighborsClassifier(2).fit([[0], [-1], [1]], ["a", "b", "c"])
    assert_allclose(model.predict_proba([[0]]), [[0.5, 0.25, 0.25]])
    assert_allclose(model.set_params(n_neighbors=1).predict_proba([[0]]), [[1, 0, 0]])


def test_a_query_with_no_neighbor_gets_the_outlier_label():
    model = neighbors.RadiusNeighborsClassifier().fit([[0], [1], [2]], ["a", "b", "b"])
    with pytest.raises(ValueError, match=r"No neighbors found for test samples \[1\]"):
        model.predict([[0], [9]])
    model.set_params(outlier_label="most_frequent").fit([[0], [1], [2]], ["a", "b", "b"])
    assert_array_equal(model.predict_proba([[9]]), [[0, 1]])
    model.set_params(outlier_label="unknown").fit([[0], [1], [2]], ["a", "b", "b"])
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict([[-1], [9]]).tolist() == ["a", "unknown"]
    with pytest.warns(UserWarning, match="predicting NaN"):
        assert_array_equal(
            neighbors.RadiusNeighborsRegressor().fit([[0]], [3]).predict([[1], [9]]), [3, np.nan]
        )


@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize(
    ("name", "reach"), [("kneighbors_graph", 4), ("radius_neighbors_graph", 0.8)]
)
def test_graphs_are_scikit_learns(name, reach, mode, include_self):
    ours, theirs = both(name, X, reach, mode=mode, include_self=include_self)
    assert ours.nnz == theirs.nnz
    assert_allclose(ours.toarray(), theirs.toarray())


def test_smote_draws_the_same_rows():
    ours, theirs = (
        SMOTE(k_neighbors=search, random_state=0).fit_resample(X, y == 0)[0]
        for search in both("NearestNeighbors", n_neighbors=6)
    )
    assert len(ours) > len(X)
    assert_array_equal(ours, theirs)


@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
def test_local_outlier_factor_runs_on_our_graph():
    factor = sklearn.neighbors.LocalOutlierFactor
    on_graph = make_pipeline(
        neighbors.KNeighborsTransformer(n_neighbors=10),
        factor(10, metric="precomputed", novelty=True),
    )
    assert_allclose(
        on_graph.fit(X).score_samples(Q), factor(10, novelty=True).fit(X).score_samples(Q)
    )


def test_dbscan_runs_on_our_graph():
    on_graph = make_pipeline(
        neighbors.RadiusNeighborsTransformer(radius=0.6), DBSCAN(0.6, metric="precomputed")
    )
    labels = on_graph.fit_predict(X)
    assert labels.max() > 0
    assert_array_equal(labels, DBSCAN(0.6).fit_predict(X))


@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
def test_tsne_runs_on_our_graph():
    tsne = TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0)
    ours, theirs = (
        tsne.fit_transform(graph.fit_transform(X[:50]))
        for graph in both("KNeighborsTransformer", n_neighbors=17)
    )
    assert_allclose(ours, theirs)
