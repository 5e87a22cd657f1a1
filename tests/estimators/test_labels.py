"""Labels of any type, in one column or several."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.neighbors import KNeighborsClassifier

import nearvote
from nearvote import WeightedNeighborsClassifier as Classifier
from samples import labelled

X, y, Q = labelled("normal", 300, 3)
Y = np.c_[y, X[:, 1] > 0, 5 * (X[:, 2] > 1)]


@pytest.mark.skipif(not hasattr(np, "strings"), reason="needs NumPy 2")
def test_long_labels_of_numpys_string_type(tmp_path):
    names = np.array(["Quercus robur L. 1753", "Quercus rubra L. 1753", "Acer platanoides"], "T")
    model = Classifier(1, weights="uniform").fit(X, names[y])
    model.save(tmp_path / "model.nv")
    for each in [model, nearvote.load(tmp_path / "model.nv")]:
        assert each.predict(X).tolist() == names[y].tolist()


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_several_label_columns_get_scikit_learns_answers(weights):
    ours, theirs = (
        kind(6, weights=weights).fit(X, Y) for kind in (Classifier, KNeighborsClassifier)
    )
    np.testing.assert_equal(ours.classes_, theirs.classes_)
    for queries in [Q, None]:
        assert_array_equal(ours.predict(queries), theirs.predict(queries))
        for pair in zip(ours.predict_proba(queries), theirs.predict_proba(queries), strict=True):
            assert_allclose(*pair, atol=1e-12)


@pytest.mark.parametrize("scoring", ["brier", "error", "balanced_accuracy", "roc_auc"])
def test_the_loss_of_several_columns_is_the_mean_of_theirs(scoring):
    def losses(labels):
        model = Classifier([2, 9], weights="optimal", scoring=scoring, class_weight="balanced")
        return model.fit(X, labels).cv_results_["loss"]

    assert_allclose(losses(Y), np.mean([losses(column) for column in Y.T], axis=0), rtol=1e-9)


def test_a_sparse_matrix_of_tags_is_tuned_learned_and_saved(tmp_path):
    Classifier().fit(X * [1e4, 1, 1], csr_matrix(X[:, 1:] > 0)).save(tmp_path / "model.nv")
    model = nearvote.load(tmp_path / "model.nv")
    assert np.mean(model.predict(Q * [1e4, 1, 1]) == (Q[:, 1:] > 0)) > 0.92
    assert model.estimate_.error < 0.08
    assert min(shares.min() for shares in model.predict_proba(Q)) > 0
