"""The core's networks beside a plain model of them, on every instruction set."""

import dataclasses
import pickle

import network_oracle as oracle
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearvote import _core
from nearvote._learning.features import find_features
from nearvote._learning.learner import TrainingSet, learn_spaces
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


@pytest.fixture(scope="module", params=[200, 400], ids=["floats", "integers"])
def space(request):
    count = request.param
    cells, rows = table(count), np.arange(count)
    classes = ((cells[:, 0] > 0) ^ (cells[:, 4] == 1)).astype(np.int32)
    data = TrainingSet(cells, KINDS, rows, classes, 2, np.ones(count), np.zeros(count), rows)
    space = learn_spaces(data, [(rows[60:], rows[:60])], threads=1)[0]
    assert space.is_quantized == (count == 400)
    return space


def wild_queries():
    queries = table(1300, seed=1)
    queries[:7] = [[1e150], [-1e150], [np.nan], [-1], [-1e-30], [0.5], [7]]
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
    features = find_features(cells, [kind == "category" for kind in KINDS], rows)
    blueprint = Blueprint.for_table(features, count)
    given = (None, outcomes) if target_count else (outcomes, None)
    data = _core.LocatedRows(blueprint.architecture, cells, rows, *given, *facts, 1)
    recipe = blueprint.recipe(features, data.split_gains([rows], [0], 3, 1)[0], 0)
    point = (recipe.parameters + rng.normal(0, 0.05, len(recipe.parameters))).astype(np.float32)
    trainer = _core.Trainer(data, [dataclasses.replace(recipe, parameters=point)])
    loss, gradient = trainer.differentiate(0, rows)
    shape = blueprint.space([trainer.weights(0)])

    def expected_loss(parameters):
        weights = oracle.weights_of(shape, blueprint.architecture, recipe, parameters.astype(float))
        points = oracle.outputs(shape, weights, cells)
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
    outputs = [oracle.outputs(space, own, queries) for own in space.weights]
    assert_allclose(
        space.embed(queries, 1),
        np.hstack(outputs) @ space.projection,
        atol=0.03 if space.is_quantized else 2e-3,
    )


def test_the_embedding_has_the_same_bits_everywhere(space, simd, monkeypatch):
    queries = wild_queries()
    together, singly = (
        space.embed(queries, 3),
        [space.embed(row[None], 1)[0] for row in queries[:50]],
    )
    monkeypatch.setenv("NEARVOTE_SIMD", "baseline")
    expected = pickle.loads(pickle.dumps(space)).embed(queries, 1)
    assert np.isfinite(expected).all()
    assert_array_equal(together, expected)
    assert_array_equal(singly, expected[:50])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_the_layout_of_the_cells_changes_no_bit(space, simd, dtype):
    cells = np.nan_to_num(table(301, seed=2)).astype(dtype)
    expected, by_column = space.embed(cells.astype(float), 1), np.asfortranarray(cells)
    assert_array_equal(space.embed(by_column[7:], 1), expected[7:])
    assert_array_equal(space.embed(cells[::-2], 1), expected[::-2])
    assert_array_equal(space.embed(cells[:, :2], 1, derived=by_column[:, 2:]), expected)
    assert space.embed(cells[:0], 1).shape == (0, space.dimensions)


def test_the_first_axes_alone_have_the_same_bits_and_the_most_variance(space, simd):
    cells = table(301, seed=2)
    points = space.embed(cells, 1)
    for axes in range(1, space.dimensions + 2):
        assert_array_equal(space.embed(cells, 1, axes), points[:, :axes])
    assert points.var(axis=0).argmax() == 0


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("feature_columns", lambda a: a - 5),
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
        ("is_quantized", lambda a: a[:0]),
    ],
)
def test_a_damaged_space_is_refused(space, name, damage):
    with pytest.raises(ValueError, match=r"\.$"):
        dataclasses.replace(space, **{name: damage(getattr(space, name))})


def test_principal_axes_agree_with_numpy():
    rng = np.random.default_rng(0)
    spreads = np.array([30, 10, 3, 1])
    points = 5 + rng.normal(size=(200, 4)) * spreads @ rng.normal(size=(4, 16))
    axes, variances = _core.principal_axes(points, 16)
    expected = np.linalg.eigh(np.cov(points.T))[1][:, ::-1]
    assert_allclose(variances, (points @ axes.T).var(axis=0), rtol=1e-3, atol=0.01)
    assert_allclose(np.abs(axes[:4] @ expected[:, :4]), np.eye(4), atol=0.01)
    assert_allclose(axes @ axes.T, np.eye(16), atol=1e-3)


def test_trees_cut_where_the_outcome_jumps():
    rng, rows = np.random.default_rng(0), np.arange(600)
    cells = rng.integers(20, size=(600, 3)).astype(float)
    classes = (cells[:, 0] >= 13) & (cells[:, 2] < 4)
    blueprint = Blueprint.for_table(find_features(cells, [False] * 3, rows), 600)
    facts = np.ones(600), np.zeros(600), rows
    data = _core.LocatedRows(blueprint.architecture, cells, rows, classes, None, *facts, 1)
    gains = data.split_gains([rows], np.arange(1), 4, 1).reshape(3, 22)[:, 2:]
    assert np.argwhere(gains > 0.01 * gains.max()).tolist() == [[0, 13], [2, 4]]
