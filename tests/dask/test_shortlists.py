"""Shortlists and the exchange between sites, in one process."""

import pickle
from itertools import chain

import numpy as np
import pytest

import oracle
from nearvote import _core
from nearvote._search.neighbors import tie_priorities
from nearvote._space.geometry import Geometry
from nearvote.dask import _exchange
from nearvote.dask._shard import Batch, Blueprint, Shard
from nearvote.dask._site import search_site
from nearvote.dask._survey import read_partition
from samples import labelled

PLAIN = _core.DistanceForm.plain


def make_sites(X, y, count, masses=None, ties="share"):
    classes = np.unique(y) if y.dtype.kind == "i" else None
    blueprint = Blueprint(Geometry(), "auto", 16, (ties, 7), classes, is_tuned=False)
    sites = []
    for rows in np.array_split(np.arange(len(X)), count):
        own_masses = None if masses is None else masses[rows]
        partition = read_partition(0, classes is not None, X[rows], y[rows], own_masses)
        sites.append([Shard(partition, blueprint, 0, range(rows[0], rows[-1] + 1))])
    return sites


def sent(message):
    return pickle.loads(pickle.dumps(message))


def exchange(sites, queries, k):
    """The merged lists after two rounds, and the bytes that the sites sent."""
    batch = Batch(queries)
    plans = _exchange.plan_levels([site[0].row_masses().sum() for site in sites], k)
    offers = [sent(_exchange.make_offer(s, batch, p)) for s, p in zip(sites, plans, strict=True)]
    *requests, heads = _exchange.weigh_offers(offers, plans)
    replies = [
        sent(_exchange.answer_request(site, batch, k, sent(request)))
        for site, request in zip(sites, requests, strict=True)
    ]
    return _core.merge_shortlists([heads, *replies], k), len(pickle.dumps([offers, replies]))


@pytest.mark.parametrize("ties", ["share", "index", "random"])
@pytest.mark.parametrize("kind", ["normal", "lattice", "rounded", "piles"])
@pytest.mark.parametrize("order", ["random", "by place", "by class"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("apart", [False, True], ids=["one site", "twelve sites"])
def test_merged_shards_give_the_scores_of_the_definition(ties, kind, order, weighted, apart):
    X, y, Q = labelled(kind, 600, 2, queries=8)
    rng = np.random.default_rng(0)
    rows = {"random": rng.random(600), "by place": X[:, 0], "by class": y}[order].argsort()
    X, y = X[rows], y[rows]
    masses = rng.choice([0, 0.01, 0.3, 1, 7], 600) if weighted else None
    weights = np.linspace(2, 1, 60)
    sites = make_sites(X, y, 12, masses, ties)
    lists = exchange(sites, Q, 60)[0] if apart else search_site([*chain(*sites)], Batch(Q), 60)
    found = lists.source(0, len(Q), PLAIN).probabilities(_core.Rule(weights, 0), None)
    priority = tie_priorities(ties, 7, 600)
    expected = oracle.class_scores(X, y, Q, weights, mass=masses, priority=priority)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_merged_targets_keep_their_mean_and_spread():
    X, _, Q = labelled("lattice", 500, 2)
    y = np.random.default_rng(0).normal(1e6, 1, (500, 2))
    lists, _ = exchange(make_sites(X, y, 10), Q, 80)
    means, spreads = lists.source(0, len(Q), PLAIN).means(_core.Rule(np.ones(80), 0), True)
    shares = oracle.share_table(X, Q, np.ones(80))
    np.testing.assert_allclose(means, shares @ y, rtol=1e-14)
    variances = np.einsum("qn,qnt->qt", shares, (y - (shares @ y)[:, None]) ** 2)
    np.testing.assert_allclose(spreads, np.sqrt(variances), rtol=1e-8)


@pytest.mark.parametrize("order", ["random", "by place"])
def test_forty_sites_send_a_few_times_k_rather_than_forty_times(order):
    X, y, Q = labelled("normal", 20_000, 2, queries=300)
    rows = X[:, 0].argsort() if order == "by place" else slice(None)
    _, size = exchange(make_sites(X[rows], y[rows], 40), Q, 200)
    assert size / len(Q) < 6 * 200 * 9


def test_rows_that_tie_travel_as_one_entry_per_class():
    X = np.tile([[1.0, 0], [0, 1], [-1, 0], [0, -1]], (500, 1))
    (site,) = make_sites(X, np.arange(2000) % 3, 1)
    lists = search_site(site, Batch(np.zeros((1, 2))), 5)
    _, _, sizes, distances, masses, _, labels, _, _ = lists.__reduce__()[1]
    assert (sizes.tolist(), distances.tolist()) == ([3], [1, 1, 1])
    assert (labels.tolist(), masses.tolist()) == ([0, 1, 2], [667, 667, 666])


def test_distances_that_round_to_one_reported_value_do_not_tie():
    lists = _core.Shortlists(2, 0, [2], [1e-200, 2e-200], labels=[1, 0])
    source = lists.source(0, 1, _core.DistanceForm.cosine)
    assert source.rank_distances(2).tolist() == [[0, 0]]
    assert source.probabilities(_core.Rule(np.ones(1), 0), None).tolist() == [[0, 1]]


def test_threads_and_pickling_leave_a_shards_lists_as_they_are():
    X, y, Q = labelled("rounded", 3000, 3, queries=2000)
    ((shard,),) = make_sites(X, y, 1, ties="random")
    expected = pickle.dumps(shard._voters.near(Q, 9, 1))
    assert pickle.dumps(sent(shard)._voters.near(Q, 9, 3)) == expected


GOOD = {
    "class_count": 2,
    "target_count": 0,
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
        ({"class_count": 0}, "either labels or targets"),
        ({"class_count": 2**40}, "too many"),
        (TARGETS | {"target_count": 2**63}, "too many"),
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
        (lambda lists: lists.between([0], [1, 1]), "two limits"),
        (lambda lists: lists.spread([1, 0], 2), "ascending"),
        (lambda lists: lists.spread([0, 2], 2), "ascending"),
        (lambda lists: lists.spread([0], 2), "ascending"),
        (lambda lists: lists.spread([0, 1], 2**64 - 1), "too many"),
        (lambda lists: _core.merge_shortlists([], 1), "missing"),
        (lambda lists: _core.merge_shortlists([lists, None], 1), "missing"),
        (lambda lists: _core.merge_shortlists([lists, lists.spread([0, 1], 3)], 1), "agree"),
        (lambda lists: _core.merge_shortlists([lists, other(class_count=3)], 1), "agree"),
        (lambda lists: _core.merge_shortlists([lists, other(priorities=[0, 0, 0])], 1), "agree"),
    ],
)
def test_misused_shortlists_are_refused(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(_core.Shortlists(**GOOD))


@pytest.mark.parametrize("make", [lambda kind: None, lambda kind: kind.__new__(kind)])
def test_objects_that_no_constructor_has_made_are_refused(make):
    lists, shard = make(_core.Shortlists), make(_core.Shard)
    for call, *arguments in [
        (_core.Shard, make(_core.Index), 2, np.zeros(3, int), None, None),
        (_core.Shard.near, shard, np.ones((1, 2)), 1, 1),
        (_core.Shard.left_out, shard, [0], [1], 1, 1),
        (_core.Shortlists.__reduce__, lists),
        (_core.Shortlists.__sizeof__, lists),
        (_core.Shortlists.__len__, lists),
        (_core.Shortlists.positions_at, lists, 1),
        (_core.Shortlists.between, lists, [0], [1]),
        (_core.Shortlists.spread, lists, [0], 1),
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
