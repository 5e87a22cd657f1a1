"""The core's networks beside a plain model of them, on every instruction set."""

import dataclasses
import pickle

import network_oracle as oracle
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearvote import _core
from nearvote._learning.features import find_features
from nearvote._learning.learner import Learner, TrainingSet
from nearvote._learning.recipe import Blueprint

KINDS = ["number", "category", "number", "number", "category"]


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    cells = np.column_stack(
        [
            rng.normal(size=rows),
            rng.integers(7, size=rows),
            rng.integers(2, size=rows),
            1e9 + rng.exponential(size=rows),
            rng.integers(3, size=rows),
        ]
    )
    cells[:, :2][rng.random((rows, 2)) < 0.1] = np.nan
    return cells


@pytest.fixture(scope="module")
def space():
    cells, rows = table(300), np.arange(300)
    classes = ((cells[:, 0] > 0) ^ (cells[:, 4] == 1)).astype(np.int32)
    data = TrainingSet(cells, KINDS, rows, classes, 2, np.ones(300), np.zeros(300), rows)
    learner = Learner(data, [(rows[60:], rows[:60])], threads=1)
    learner.train()
    return learner.finish()


def wild_queries():
    queries = table(150, seed=1)
    queries[:5] = [[1e150], [-1e150], [np.nan], [-1], [5e-324]]
    return queries


@pytest.mark.parametrize("target_count", [0, 1, 3])
def test_the_gradient_equals_finite_differences(simd, target_count):
    count, rng = 45, np.random.default_rng(target_count)
    cells, rows = table(count), np.arange(count)
    outcomes = (
        rng.normal(size=(count, target_count)) if target_count else rng.integers(3, size=count)
    )
    facts = (
        rng.uniform(0.2, 3, count),
        rng.integers(2, size=count) / 10,
        rng.integers(20, size=count),
    )
    blueprint = Blueprint(find_features(cells, [kind == "category" for kind in KINDS], rows), count)
    given = (None, outcomes) if target_count else (outcomes, None)
    examples = _core.Examples(blueprint.architecture, cells, rows, *given, *facts, 1)
    recipe = blueprint.recipe(blueprint.features, examples.split_gains([rows], [0], 3, 1)[0], 0)
    point = (recipe.parameters + rng.normal(0, 0.05, len(recipe.parameters))).astype(np.float32)
    trainer = _core.Trainer(examples, [dataclasses.replace(recipe, parameters=point)])
    loss, gradient, _ = trainer.differentiate(0, rows)

    def expected_loss(parameters):
        weights = oracle.weights_of(blueprint, recipe, parameters.astype(float))
        points = oracle.outputs(blueprint, blueprint.columns, weights, cells)
        return oracle.soft_vote_loss(points, outcomes, *facts)

    assert loss == pytest.approx(expected_loss(point), abs=1e-4)
    # One at a time: some parameters of the curves, of each layer and its bias, and all the scales.
    (hidden, _, units), (output, _, _) = blueprint.architecture.matrices
    scales = blueprint.architecture.weight_count
    ends = [0, hidden, output - units, output, scales]
    places = [rng.integers(ends[i], ends[i + 1], 12) for i in range(4)]
    places = np.concatenate([*places, scales + np.arange(len(KINDS) + 1)])
    steps = 1e-6 * (places[:, None] == np.arange(len(point)))
    slopes = [(expected_loss(point + step) - expected_loss(point - step)) / 2e-6 for step in steps]
    assert np.count_nonzero(slopes) > len(places) / 2
    assert_allclose(gradient[places], slopes, rtol=2e-3, atol=3e-5)


def test_the_embedding_follows_its_definition(space):
    queries = wild_queries()
    outputs = [oracle.outputs(space, space.feature_columns, own, queries) for own in space.weights]
    assert_allclose(space.embed(queries, 1), np.hstack(outputs) @ space.projection, atol=2e-3)


def test_the_embedding_has_the_same_bits_everywhere(space, simd, monkeypatch):
    queries = wild_queries()
    together, singly = space.embed(queries, 3), [space.embed(row[None], 1)[0] for row in queries]
    monkeypatch.setenv("NEARVOTE_SIMD", "baseline")
    expected = pickle.loads(pickle.dumps(space)).embed(queries, 1)
    assert np.isfinite(expected).all()
    assert_array_equal(together, expected)
    assert_array_equal(singly, expected)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("feature_columns", lambda a: a + 1),
        ("feature_columns", lambda a: a - 1),
        ("feature_columns", lambda a: a[1:]),
        ("is_category", lambda a: a.astype(float)),
        ("curve_counts", lambda a: a + 4),
        ("curve_counts", lambda a: -a),
        ("knot_counts", lambda a: a + 1),
        ("knot_counts", lambda a: a - 2**62),
        ("knots", lambda a: a[::-1]),
        ("knots", lambda a: a * 1e290),
        ("layer_widths", lambda a: a + 1),
        ("layer_widths", lambda a: a[:0]),
        ("weights", lambda a: a[:, 1:]),
        ("weights", lambda a: a[1:]),
        ("weights", lambda a: a * np.nan),
        ("projection", lambda a: a[1:]),
        ("projection", lambda a: a[:, :0]),
        ("projection", lambda a: a[0]),
    ],
)
def test_a_damaged_space_is_refused(space, name, damage):
    with pytest.raises(ValueError, match=r"\.$"):
        dataclasses.replace(space, **{name: damage(getattr(space, name))})


def test_principal_axes_agree_with_numpy():
    rng = np.random.default_rng(0)
    spreads = np.array([30, 10, 3, 1])
    points = 5 + rng.normal(size=(200, 4)) * spreads @ rng.normal(size=(4, 16))
    axes = _core.principal_axes(points, 16)
    expected = np.linalg.eigh(np.cov(points.T))[1][:, ::-1]
    assert_allclose(np.abs(axes[:4] @ expected[:, :4]), np.eye(4), atol=0.01)
    assert_allclose(axes @ axes.T, np.eye(16), atol=1e-3)


def test_trees_cut_where_the_outcome_jumps():
    rng, rows = np.random.default_rng(0), np.arange(600)
    cells = rng.integers(20, size=(600, 3)).astype(float)
    classes = (cells[:, 0] >= 13) & (cells[:, 2] < 4)
    blueprint = Blueprint(find_features(cells, [False] * 3, rows), 600)
    facts = np.ones(600), np.zeros(600), rows
    examples = _core.Examples(blueprint.architecture, cells, rows, classes, None, *facts, 1)
    gains = examples.split_gains([rows], np.arange(1), 4, 1).reshape(3, 22)[:, 2:]
    assert np.argwhere(gains > 0.01 * gains.max()).tolist() == [[0, 13], [2, 4]]
