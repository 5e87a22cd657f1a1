"""What training may and may not take from the rows."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearvote._learning.features import find_features
from nearvote._learning.learner import TrainingSet, learn_spaces


def training_set(cells, kinds, outcomes):
    rows, count = np.arange(len(cells)), 0 if outcomes.ndim == 2 else outcomes.max() + 1
    return TrainingSet(cells, kinds, rows, outcomes, count, rows * 0 + 1.0, rows * 0.0, rows)


def test_categories_that_only_validation_rows_repeat_are_unknown():
    rng, rows = np.random.default_rng(0), np.arange(800)
    codes = np.where(rows < 600, rows % 300, 300 + rows % 5)
    cells = np.column_stack([codes, rng.normal(size=800)])
    data = training_set(cells, ["category", "number"], (codes % 2 + cells[:, 1])[:, None])
    splits = [(rows[300:], rows[:300]), (rows[:700], rows[700:])]
    space = learn_spaces(data, splits, 1)[1][0]
    points = space.embed(np.array([[3, 0.5], [4, 0.5], [-1, 0.5], [301, 0.5]]), 1)
    assert_array_equal(points[:2], points[[2, 2]])
    assert (points[3] != points[2]).any()


def test_the_validation_rows_of_a_single_split_give_no_knot():
    rng, rows = np.random.default_rng(0), np.arange(300)
    cells = np.column_stack([rng.random(300) + 5 * (rows < 60), np.where(rows < 60, 7, rows % 3)])
    data = training_set(cells, ["number", "category"], (cells[:, 0] % 1 > 0.5) ^ (rows % 3 == 0))
    data = dataclasses.replace(data, outcomes=data.outcomes.astype(np.int32))
    final, (judged,) = learn_spaces(data, [(rows[60:], rows[:60])], 1)
    assert final is judged
    assert final.knots.max() < 3


@pytest.mark.parametrize("count", [1, 2, 30, 3000])
@pytest.mark.parametrize("unit", [1e-300, 1, 1e140])
def test_no_knot_is_the_cell_of_a_few_rows(count, unit):
    salaries = np.random.default_rng(count).lognormal(10, 1, count) * unit
    cells = np.r_[salaries, np.zeros(20)][:, None]
    (feature,) = find_features(cells, [False], np.arange(len(cells)))
    assert np.intersect1d(feature.knots, cells).tolist() == [0]
    assert feature.knots[-1] > salaries.max()
    assert feature.shares.sum() == pytest.approx(1)
