"""The columns that the learned metric derives from dates, categories and free text."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nearvote
from nearvote import WeightedNeighborsClassifier


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("other_dates", [0, 6])
def test_the_time_between_two_dates_is_learned(rng, other_dates, tmp_path):
    days = np.datetime64("2015-03-01") + rng.integers(3000, size=(1 + other_dates, 1200))
    X, stay = pd.DataFrame(days.T).add_prefix("day"), rng.integers(1, 15, 1200)
    X["left"] = days[0] + stay
    X.loc[::50, "left"] = pd.NaT
    y = (stay > 7) & X["left"].notna().to_numpy()
    model = WeightedNeighborsClassifier().fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.97
    assert model.feature_importances_[[0, -1]].min() > 0.3
    model.save(tmp_path / "model")
    assert_array_equal(nearvote.load(tmp_path / "model").embed(X), model.embed(X))
