"""The report on a table, against scikit-learn, SciPy and distributions with known answers."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.neighbors import KNeighborsClassifier

from nearvote import theory
from nearvote.weights import Optimal

MODEL = theory.GaussianModel(3)


def test_errors_are_those_of_scikit_learn():
    X, y = MODEL.sample(60, random_state=0)
    found = theory.diagnose(X, np.array(["no", "yes"])[y], 9, weights="optimal")

    def error(k, weights="uniform"):
        return np.mean(KNeighborsClassifier(k, weights=weights).fit(X, y).predict(None) != y)

    ranks = Optimal().rank_weights(9, 60, 3)
    assert (found.chosen.weights, found.chosen.n_neighbors) == (Optimal(), 9)
    assert found.chosen.error == pytest.approx(error(9, lambda d: np.tile(ranks, (len(d), 1))))
    assert "k = 9, Optimal\n" in str(found)
    assert found.nearest.error == pytest.approx(error(1))
    assert found.nearest.std_error == pytest.approx(np.sqrt(error(1) * (1 - error(1)) / 59))
    assert found.best_uniform.error == pytest.approx(error(found.best_uniform.n_neighbors))
    assert found.best_uniform.error <= min(map(error, range(1, 10)))


def test_the_bracket_holds_the_bayes_error():
    found = theory.diagnose(*MODEL.sample(4000, random_state=1))
    low, high = found.bayes_bracket
    assert low < MODEL.bayes_risk() < found.chosen.error + 0.01 < high
    assert high == pytest.approx(MODEL.limiting_risk(1), abs=0.02)
    text = str(found)
    assert "Bayes error: at most about" in text
    for words in ["4,000 rows", "are near", f"{found.chosen.error:.1%}"]:
        assert words in text


def test_repeated_rows_do_not_pull_the_bracket_down():
    """Each of three places has the classes in shares 0.8, 0.1, 0.1, which attain the bound."""
    X = np.repeat([[0], [1], [2]], 500, axis=0)
    y = (np.tile([0] * 8 + [1, 2], 150) + X[:, 0]) % 3
    found = theory.diagnose(X, y)
    assert found.chosen.error == pytest.approx(0.2)
    assert found.bayes_bracket == pytest.approx((0.2, 0.34), abs=0.002)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "cosine"])
def test_distances_are_those_of_scipy(metric):
    X, y = MODEL.sample(150, random_state=2)
    found = theory.diagnose(X, y, 7, weights="uniform", metric=metric).nearness
    pairs = pdist(X, metric)
    shares = np.sort(squareform(pairs), axis=1).mean(axis=0) / pairs.mean()
    assert found.typical_distance == pytest.approx(pairs.mean())
    assert (found.nearest_share, found.kth_share) == pytest.approx(shares[[1, 7]])
    assert (found.even_share is None) == (metric == "cosine")


@pytest.mark.parametrize(("d", "p"), [(2, 2), (8, 1), (8, np.inf), (40, 2)])
def test_evenly_spread_rows_come_close_to_their_bound(d, p):
    X = np.random.default_rng(3).random((1200, d))
    found = theory.diagnose(np.c_[X, np.ones(1200)], X[:, 0] > 0.5, 5, weights="uniform", p=p)
    assert found.dimension == d
    assert 1 < found.nearness.nearest_share / found.nearness.even_share < 1.5
    assert found.nearness.is_near == (d < 40)
    assert ("not near" in str(found)) == (d == 40)


def test_rows_on_a_plane_are_near_in_any_dimension():
    rng = np.random.default_rng(4)
    plane = rng.random((500, 2))
    found = theory.diagnose(plane @ rng.normal(size=(2, 40)), plane[:, 0] > 0.5).nearness
    assert found.is_near
    assert found.nearest_share < found.even_share / 5


def test_the_report_claims_no_floor():
    found = theory.diagnose(*theory.GaussianModel(60, 0.5, 3).sample(600, random_state=5))
    assert found.best_uniform.error < found.bayes_bracket[0]
    assert f"{found.bayes_bracket[0]:.1%}" not in str(found)
    assert "may be far lower" in str(found)


@pytest.mark.parametrize("copies", [2, np.arange(600) % 3 + 1], ids=["even", "uneven"])
def test_copies_do_not_hide_the_error(copies):
    X, y = MODEL.sample(600, random_state=6)
    once, again = theory.diagnose(X, y), theory.diagnose(X.repeat(copies, 0), y.repeat(copies))
    for rule in ["chosen", "best_uniform", "nearest"]:
        assert getattr(again, rule).error == pytest.approx(getattr(once, rule).error, abs=0.03)


@pytest.mark.parametrize("rows", [400, 6000])
def test_a_whole_number_target_is_not_taken_for_classes(rows):
    X = np.random.default_rng(7).normal(size=(rows, 3))
    with pytest.raises(ValueError, match="regression target"):
        theory.diagnose(X, (150 + 40 * X[:, 0]).round())


def test_many_numbered_classes_are_classes():
    rng = np.random.default_rng(8)
    y = np.arange(900) % 30
    X = rng.normal(size=(30, 3))[y] + 0.7 * rng.normal(size=(900, 3))
    assert theory.diagnose(X, y).n_classes == 30


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0], [1], [2]], [1, 1, 1], "at least 2 classes"),
        ([[0], [1], [2]], [0.5, 1.5, 2.25], "continuous"),
        ([[0], [1], [2]], [0, 1], "inconsistent numbers"),
        ([[0], [np.nan], [2]], [0, 1, 1], "NaN"),
        (np.ones((5, 2)), [0, 1, 0, 1, 0], "distance 0"),
    ],
)
def test_bad_input(X, y, message):
    with pytest.raises(ValueError, match=message):
        theory.diagnose(X, y)
