"""What training may and may not take from the rows."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearvote._learning.features import find_features
from nearvote._learning.learner import TrainingSet, learn_spaces
from nearvote._learning.schedule import EarlyStopping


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
    final, (judged,), _ = learn_spaces(data, [(rows[60:], rows[:60])], 1)
    assert final is judged
    assert final.knots.max() < 3


def test_a_rare_class_and_a_rare_flag_are_told_from_the_rest():
    rng, rows = np.random.default_rng(0), np.arange(6000)
    cells = rng.normal(size=(6000, 8))
    cells[:, 7] = rng.random(6000) < 0.004
    is_rare = (cells[:, 0] > 2.4) | (cells[:, 7] == 1)
    data = training_set(cells[:3000], ["number"] * 8, is_rare[:3000].astype(np.int32))
    space = learn_spaces(data, [(rows[500:3000], rows[:500])], 2)[0]
    points = space.embed(cells, 1)
    gaps = np.square(points[3000:][is_rare[3000:], None] - points[:3000]).sum(axis=2)
    assert is_rare[gaps.argmin(axis=1)].mean() > 0.85


def test_the_final_space_has_as_many_axes_as_any_that_was_validated():
    rng, rows = np.random.default_rng(0), np.arange(400)
    cells = rng.random((400, 3))
    data = training_set(cells, ["number"] * 3, (cells[:, :2] * 3).astype(np.int32).sum(axis=1) % 2)
    splits = [(rows[rows % 5 != part], rows[rows % 5 == part]) for part in range(5)]
    final, by_split, _ = learn_spaces(data, splits, 1)
    assert len(by_split) == 5
    assert final.is_quantized
    assert final.dimensions >= max(space.dimensions for space in by_split)
    assert_array_equal(learn_spaces(data, splits, 3)[0].embed(cells, 1), final.embed(cells, 1))


@pytest.mark.parametrize(
    ("losses", "last"),
    [([9, 8, 9, 9, 9, 1], 4), ([9, 9, 9, 9, 9, 9, 9, 1], 6), ([9, 8, 7, 6, 5, 4, 3, 2], None)],
)
def test_training_stops_on_a_clear_rise_and_only_late_on_a_plateau(losses, last):
    stopping, stops = EarlyStopping(), []
    for number, loss in enumerate(losses):
        assert stopping.is_best(loss, 200 * number) == (loss < min(losses[:number], default=99))
        stops += [number] * stopping.is_done
    assert min(stops, default=None) == last


@pytest.mark.parametrize("count", [1, 2, 30, 3000])
@pytest.mark.parametrize("unit", [1e-300, 1, 1e140])
def test_no_knot_is_the_cell_of_a_few_rows(count, unit):
    salaries = np.random.default_rng(count).lognormal(10, 1, count) * unit
    cells = np.r_[salaries, np.zeros(20)][:, None]
    (feature,) = find_features(cells, [False], np.arange(len(cells)))
    assert np.intersect1d(feature.knots, cells).tolist() == [0]
    assert feature.knots[-1] > salaries.max()
    assert feature.shares.sum() == pytest.approx(1)
