"""The schemes against high-precision values and against literal resampling."""

import itertools
import json
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nearvote._base import formulas
from nearvote.weights import Bagged, Geometric, HigherOrder, Optimal, RankWeights, Uniform

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/high_precision.json").read_text())


def bagged_weights(row):
    if row["kind"] == "geometric":
        return Geometric(row["param"]).rank_weights(1, row["n"], 2)
    return Bagged(row["param"], replace=row["kind"] == "with").rank_weights(1, row["n"], 2)


@pytest.mark.parametrize("row", REFERENCE["optimal_vector"])
def test_optimal_vector(row):
    assert_allclose(Optimal().rank_weights(row["K"], 100, row["d"]), row["w"], rtol=1e-12)
    assert_allclose(Optimal(dim=row["d"]).rank_weights(row["K"], 100, 77), row["w"], rtol=1e-12)


@pytest.mark.parametrize("row", REFERENCE["optimal_entry"])
def test_optimal_entry(row):
    entry = formulas.optimal_at(np.array([float(row["i"])]), row["K"], row["d"])
    assert_allclose(entry, row["value"], rtol=1e-12)


@pytest.mark.parametrize("row", REFERENCE["alpha"])
def test_rank_increments(row):
    increment = formulas.rank_increments(np.array([float(row["i"])]), 1 + 2 / row["d"])
    assert_allclose(increment, row["value"], rtol=1e-12)


@pytest.mark.parametrize("row", REFERENCE["dimension_constants"])
def test_bagging_matches_the_uniform_k(row):
    assert_allclose(Geometric().rank_weights(50, 10**6, row["d"])[0], row["kappa"] / 50, rtol=1e-12)
    first = Bagged(replace=False).rank_weights(50, 10**6, row["d"])[0]
    assert_allclose(first, round(row["kappa"] / 50 * 1e6) / 1e6, rtol=1e-12)


@pytest.mark.parametrize("row", REFERENCE["bagged_vector"])
def test_bagged_vector(row):
    assert_allclose(bagged_weights(row), np.trim_zeros(row["w"]), rtol=1e-12)


@pytest.mark.parametrize("row", REFERENCE["bagged_entry"])
def test_bagged_entry(row):
    weights = bagged_weights(row)
    assert_allclose(weights[row["i"] - 1], row["value"], rtol=1e-12)
    assert_allclose(weights[row["i"] :].sum(), row["tail"], rtol=0, atol=1.1e-12)


@pytest.mark.parametrize("row", REFERENCE["bagged_cut"])
def test_bagged_tail_is_cut(row):
    assert len(bagged_weights(row)) == row["L_1e-12"]


@pytest.mark.parametrize("row", [r for r in REFERENCE["signed_vector"] if r["moments"] == "exact"])
def test_signed_vector(row):
    assert_allclose(HigherOrder(row["r"]).rank_weights(row["K"], 9, row["d"]), row["w"], rtol=1e-10)


@pytest.mark.parametrize("d", [1, 2.5, 30])
def test_order_one_is_optimal(d):
    assert_allclose(HigherOrder(1).rank_weights(40, 99, d), Optimal().rank_weights(40, 99, d))


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize(("n", "size"), [(1, 1), (4, 1), (5, 3), (6, 6), (7, 4)])
def test_bagged_equals_enumerating_every_resample(n, size, replace):
    ranks = range(n)
    every = (
        itertools.product(ranks, repeat=size) if replace else itertools.combinations(ranks, size)
    )
    wins = np.bincount([min(resample) for resample in every])
    assert_allclose(Bagged(size, replace).rank_weights(1, n, 2), wins / wins.sum(), rtol=1e-13)


@pytest.mark.parametrize(
    "scheme", [Uniform(), Optimal(), Bagged(), Bagged(replace=False), Geometric()], ids=repr
)
def test_weights_fall_and_sum_to_one(scheme):
    for k, n, d in itertools.product([1, 2, 9, 500], [500, 10**9], [0.1, 1, 2, 784]):
        weights = scheme.rank_weights(k, n, d)
        assert weights.sum() == pytest.approx(1, abs=2e-12)
        assert (weights > 0).all()
        assert (np.diff(weights) <= 1e-15).all()


def test_schemes_are_values():
    assert len({Optimal(dim=2), Optimal(dim=2), RankWeights([1, 2]), RankWeights((1.0, 2.0))}) == 2
    with pytest.raises(FrozenInstanceError):
        Uniform().distance_power = 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Uniform(distance_power=-1), "distance_power"),
        (lambda: Optimal(dim=0), "dimension"),
        (lambda: Bagged(resample_size=2.5), "resample_size"),
        (lambda: Bagged(9, replace=False).rank_weights(1, 5, 2), "9 cannot be drawn from n = 5"),
        (lambda: Geometric(fraction=1.5), "fraction"),
        (lambda: HigherOrder().rank_weights(2, 9, 2), "k > 2"),
        (lambda: HigherOrder(6).rank_weights(50, 99, 700), "accurately"),
        (lambda: Optimal().rank_weights(6, 5, 2), "k = 6 .* n = 5"),
    ],
)
def test_bad_parameters(make, message):
    with pytest.raises(ValueError, match=message):
        make()
