"""Cuts, shards and the router in one process, against the definition of a vote."""

import pickle

import numpy as np
import pytest

import oracle
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote import _core
from nearvote.dask.sharded.cuts import places_by_region, plan_cuts
from nearvote.dask.sharded.outline import Outline
from nearvote.dask.sharded.router import Router
from nearvote.dask.sharded.shard import Queries, Search, Shard
from samples import labelled


class Cluster:
    """The rows of a fitted estimator in shards, with a count of what is asked and sent."""

    def __init__(self, estimator, count):
        model = estimator.fitted_model()
        outline, rows = Outline.of(model, model.facts.total_mass), model.neighbors.index.rows()
        points, rng = outline.points_of(rows), np.random.default_rng(0)
        cuts = plan_cuts(rng.permutation(points), count, model.space.geometry)
        regions = [
            own for own in places_by_region(cuts, points, np.arange(len(rows)), rng) if len(own)
        ]
        self.shards = [sent(Shard(outline, rows[own], model.facts.take(own))) for own in regions]
        boxes = np.array([shard.describe().box for shard in self.shards])
        self.router = Router(outline, [""] * len(boxes), boxes, len(rows), 2**28)
        self.sizes, self.asked, self.bytes = [*map(len, regions)], 0, 0

    def call(self, calls):
        replies = [sent(call)(self.shards[number]) for number, call in calls.items()]
        self.asked += sum(len(call.keywords["places"]) for call in calls.values())
        self.bytes += len(pickle.dumps(replies))
        return sent(replies)

    def near(self, Q, k):
        lists = self.router.search(Queries(Q), Search(k), self.call)
        return lists.source(0, len(Q), self.router.outline.form)


def sent(message):
    return pickle.loads(pickle.dumps(message))


@pytest.mark.parametrize("ties", ["share", "index", "random"])
@pytest.mark.parametrize("kind", ["normal", "lattice", "rounded", "piles"])
@pytest.mark.parametrize("k", [1, 7, 130])
@pytest.mark.parametrize("weighted", [False, True])
def test_routed_queries_get_the_scores_of_the_definition(ties, kind, k, weighted):
    X, y, Q = labelled(kind, 600, 2, queries=8)
    Q = np.r_[Q, X[:8], 50 * Q[:4]]
    masses = np.random.default_rng(0).choice([0.01, 0.3, 1, 7], 600) if weighted else None
    estimator = Classifier(1, weights="uniform", distance_ties=ties, random_state=0)
    facts, weights = estimator.fit(X, y, masses).fitted_model().facts, np.linspace(2, 1, k)
    found = Cluster(estimator, 13).near(Q, k).probabilities(_core.Rule(weights, 0), None)
    expected = oracle.class_scores(X, y, Q, weights, mass=facts.masses, priority=facts.priorities)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    "metric",
    [
        {"p": 1.5, "metric_params": {"w": [9, 0, 0.01]}},
        {"metric": "chebyshev"},
        {"metric": "cosine"},
        {"metric": "correlation"},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["lattice", "rounded"])
def test_no_box_hides_a_tie_under_any_metric(metric, kind):
    X, y, Q = labelled(kind, 2000, 3, queries=300)
    X[:9], Q[:2] = 0, 0
    single = Classifier(20, weights="distance", **metric).fit(X, y)
    rule = single.fitted_model().weighting.rule
    found = Cluster(single, 32).near(Q, 20).probabilities(rule, None)
    np.testing.assert_allclose(found, single.predict_proba(Q), rtol=0, atol=1e-12)


@pytest.mark.parametrize("kind", ["normal", "lattice"])
@pytest.mark.parametrize("k", [3, 150])
def test_a_search_that_stops_at_its_limit_misses_nothing(algorithm, kind, k):
    X, y, Q = labelled(kind, 4000, 40, queries=20)
    cluster = Cluster(Classifier(1, weights="uniform", algorithm=algorithm).fit(X, y), 6)
    found = cluster.near(Q, k).probabilities(_core.Rule(np.ones(k), 0), None)
    np.testing.assert_allclose(found, oracle.class_scores(X, y, Q, np.ones(k)), atol=1e-12)


def test_merged_targets_keep_their_mean_and_spread():
    X, _, Q = labelled("lattice", 500, 2)
    y = np.random.default_rng(0).normal(1e6, 1, (500, 2))
    cluster = Cluster(Regressor(1, weights="uniform").fit(X, y), 10)
    means, spreads = cluster.near(Q, 80).means(_core.Rule(np.ones(80), 0), True)
    shares = oracle.share_table(X, Q, np.ones(80))
    np.testing.assert_allclose(means, shares @ y, rtol=1e-14)
    variances = np.einsum("qn,qnt->qt", shares, (y - (shares @ y)[:, None]) ** 2)
    np.testing.assert_allclose(spreads, np.sqrt(variances), rtol=1e-8)


@pytest.mark.parametrize("kind", ["normal", "bits", "one pile"])
def test_shards_are_balanced_whatever_the_rows(kind):
    X, y, _ = labelled("normal", 20_000, 9)
    X = {"normal": X, "bits": X > 0.5, "one pile": X * (X[:, :1] > 1)}[kind]
    sizes = Cluster(Classifier(1, weights="uniform").fit(X, y), 12).sizes
    assert len(sizes) == 12
    assert max(sizes) < 1.2 * 20_000 / 12


@pytest.mark.parametrize("count", [4, 64])
def test_a_query_in_few_dimensions_asks_few_shards(count):
    X, y, Q = labelled("normal", 100_000, 2, queries=500)
    cluster = Cluster(Classifier(1, weights="uniform").fit(X, y), count)
    cluster.near(Q, 30)
    assert cluster.asked / len(Q) < 1.5


def test_where_boxes_cannot_prune_forty_shards_send_a_few_times_k():
    X, y, Q = labelled("normal", 20_000, 30, queries=200)
    cluster = Cluster(Classifier(1, weights="uniform").fit(X, y), 40)
    cluster.near(Q, 200)
    assert cluster.asked / len(Q) > 39
    assert cluster.bytes / len(Q) < 8 * 200 * 9
