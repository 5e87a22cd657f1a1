"""The core's shortlists and box tree, on their own."""

import numpy as np
import pytest

from nearvote import _core

PLAIN = _core.DistanceForm.plain


def test_rows_that_tie_travel_as_one_entry_per_class():
    X = np.tile([[1.0, 0], [0, 1], [-1, 0], [0, -1]], (500, 1))
    index = _core.Index(X, 2, None, PLAIN, _core.Algorithm.auto, 5, 1)
    voters = _core.Electorate(index, 3, np.arange(2000) % 3, None, None, None)
    source = voters.query_batch(np.zeros((2, 2)), 1, None)
    lists = _core.make_shortlists(source, 5, [7, 8], [1, 0.99], None)
    _, _, places, sizes, distances, masses, _, labels, _, _ = lists.__reduce__()[1]
    assert (places.tolist(), sizes.tolist(), distances.tolist()) == ([7], [3], [1, 1, 1])
    assert (labels.tolist(), masses.tolist()) == ([0, 1, 2], [667, 667, 666])


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("scale", [1e-170, 1, 1e149])
def test_a_query_visits_each_box_within_its_limit_once(p, scale):
    rng = np.random.default_rng(0)
    corners, queries = np.sort(rng.normal(size=(11, 2, 3)), axis=1), rng.normal(size=(200, 3))
    weights, limits = np.array([4, 0, 0.5]), rng.uniform(0, 2, 200)
    gaps = np.abs(queries[:, None].clip(corners[:, 0], corners[:, 1]) - queries[:, None])
    gaps = np.linalg.norm(gaps * weights ** (1 / p) * (weights > 0), p, axis=2)
    limits[:50] = gaps[:50, 3]  # a box that touches the limit may hold a tie
    tree, visits = _core.BoxTree(scale * corners, p, weights), np.zeros((200, 11))
    for first, count in [(0, 1), (1, 3), (4, 12)]:
        for box, own in enumerate(
            tree.queries_by_box(scale * queries, scale * limits, first, count)
        ):
            visits[own, box] += 1
            assert first > 0 or np.allclose(gaps[own, box], gaps[own].min(axis=1))
    np.testing.assert_array_equal(visits, gaps <= limits[:, None])


def test_distances_that_round_to_one_reported_value_do_not_tie():
    lists = _core.Shortlists(2, 0, [0], [2], [1e-200, 2e-200], labels=[1, 0])
    source = lists.source(0, 1, _core.DistanceForm.cosine)
    assert source.rank_distances(2).tolist() == [[0, 0]]
    assert source.probabilities(_core.Rule(np.ones(1), 0), None).tolist() == [[0, 1]]


GOOD = {
    "class_count": 2,
    "target_count": 0,
    "places": [0, 1],
    "sizes": [2, 1],
    "distances": [0, 1, 2],
    "labels": [0, 1, 1],
}
TARGETS = {"class_count": 0, "target_count": 1, "labels": None}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sizes": [2, 2]}, "add up"),
        ({"sizes": np.array([4, -1])}, "add up"),
        ({"sizes": []}, "add up"),
        ({"places": [0]}, "one place"),
        ({"distances": [1, 0, 2]}, "nearest entry"),
        ({"distances": [0, np.nan, 2]}, "Distances"),
        ({"masses": [1, 1]}, "one mass"),
        ({"masses": [1, -1, 1]}, "Masses"),
        ({"masses": [1, np.nan, 1]}, "Masses"),
        ({"priorities": [1]}, "one priority"),
        ({"priorities": [1, np.nan, 1]}, "Priorities"),
        ({"labels": [0, 1]}, "one label"),
        ({"labels": [0, 1, 2]}, "not one of the classes"),
        ({"labels": [0, -1, 1]}, "not one of the classes"),
        ({"class_count": 0}, "out of range"),
        ({"class_count": 2**40}, "out of range"),
        (TARGETS | {"target_count": 2**63}, "out of range"),
        (TARGETS | {"targets": [1, 2]}, "one mean"),
        (TARGETS | {"targets": [1, 2, 3], "variances": [1]}, "one variance"),
        (TARGETS | {"targets": [1, 2, np.inf]}, "finite"),
    ],
)
def test_inconsistent_shortlists_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        _core.Shortlists(**GOOD | change)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda lists: lists.source(1, 2, PLAIN), "not among"),
        (lambda lists: lists.source(2**64 - 1, 2, PLAIN), "not among"),
        (
            lambda lists: _core.make_shortlists(lists.source(0, 2, PLAIN), 1, [0], [1], None),
            "one place",
        ),
        (lambda lists: _core.merge_shortlists([], 2, 1), "missing"),
        (lambda lists: _core.merge_shortlists([lists, None], 2, 1), "missing"),
        (lambda lists: _core.merge_shortlists([lists], 1, 1), "not in the batch"),
        (lambda lists: _core.merge_shortlists([lists], 2**64 - 1, 1), "too many"),
        (lambda lists: _core.merge_shortlists([lists, other(class_count=3)], 2, 1), "agree"),
        (lambda lists: _core.merge_shortlists([lists, other(priorities=[0, 0, 0])], 2, 1), "agree"),
    ],
)
def test_misused_shortlists_are_refused(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(_core.Shortlists(**GOOD))


@pytest.mark.parametrize("make", [lambda kind: None, lambda kind: kind.__new__(kind)])
def test_objects_that_no_constructor_has_made_are_refused(make):
    lists = make(_core.Shortlists)
    for call, *arguments in [
        (_core.make_shortlists, make(_core.Source), 1, [], [], None),
        (_core.BoxTree.queries_by_box, make(_core.BoxTree), [], [], 0, 1),
        (_core.Shortlists.__reduce__, lists),
        (_core.Shortlists.__len__, lists),
        (_core.Shortlists.priorities, lists),
        (_core.Shortlists.reaches, lists, 1),
        (_core.Shortlists.source, lists, 0, 0, PLAIN),
    ]:
        with pytest.raises(TypeError):
            call(*arguments)


def other(**change):
    return _core.Shortlists(**GOOD | change)


def test_a_query_without_entries_has_no_leader():
    source = other(sizes=[0, 3]).source(0, 2, PLAIN)
    found = source.probabilities(_core.Rule(np.ones(2), 1), None)
    assert found.tolist() == [[0.5, 0.5], [1, 0]]
