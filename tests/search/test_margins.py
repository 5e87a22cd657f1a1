"""Inputs built so that the filters' errors reach the margins of docs/exactness.md."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from assertions import assert_exact
from nearvote import NeighborIndex

ULP = 2.0**-23  # of float32 numbers between 1 and 2


def on_the_axes(n, d):
    """Rows that make every column's median 0, so that the frame rounds as float32 itself does."""
    rows = np.zeros((n, d))
    rows[np.arange(n), np.arange(n) % d] = 64 + np.arange(n)
    return rows


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("d", [3, 8, 40])
def test_coordinates_that_round_the_wrong_way(algorithm, p, d):
    """Rounding moves the nearer of two points away from the query, and the farther one closer."""
    grid = 1 + 2.0**-12 * np.arange(1, 21)[:, None] * np.ones(d)
    steps = np.arange(3, 23)[:, None]
    Q = grid + 0.499 * ULP
    nearer, farther = grid + (steps + 0.501) * ULP, grid + (0.501 - steps) * ULP
    farther[:, 0] -= ULP
    X = np.r_[on_the_axes(900, d), farther, nearer]
    as_float32 = oracle.nearest(X.astype("f4"), Q.astype("f4"), 1, p=p)[1]
    assert (as_float32 != oracle.nearest(X, Q, 1, p=p)[1]).all()
    assert_exact(NeighborIndex(X, p=p, algorithm=algorithm), X, Q, [1, 2], p=p)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("d", [16, 64, 300])
def test_sums_that_round_the_wrong_way(algorithm, p, d):
    """After a first term of 1, every addition rounds up for one point and down for the other."""
    nearer = np.r_[1, np.full(d - 1, (0.5001 * ULP) ** (1 / p))]
    farther = np.r_[1 + ULP, np.full(d - 1, (0.4999 * ULP) ** (1 / p))]
    X, Q = np.r_[on_the_axes(900, d), [farther, nearer]], np.zeros((1, d))
    assert oracle.nearest(X, Q, 1, p=p)[1] == 901
    assert_exact(NeighborIndex(X, p=p, algorithm=algorithm), X, Q, [1, 2], p=p)


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("thickness", [1e-5, 1e-7, 1e-10, 1e-15])
@pytest.mark.parametrize("d", [2, 7, 90])
def test_a_thin_shell_around_the_query(algorithm, p, thickness, d):
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(1200, d))
    directions /= np.linalg.norm(directions, p, axis=1, keepdims=True)
    Q = rng.normal(size=(1, d))
    X = np.r_[Q + directions * (1 + thickness * rng.random((1200, 1))), on_the_axes(1500, d)]
    assert_exact(NeighborIndex(X, p=p, algorithm=algorithm), X, Q, [1, 5, 40, 700], p=p)


@pytest.mark.parametrize("p", [1.001, 1.7, 3, 11])
def test_a_shell_thinner_than_the_rough_powers(algorithm, p):
    rng = np.random.default_rng(1)
    directions = rng.normal(size=(1500, 5)) ** 5
    directions /= np.linalg.norm(directions, p, axis=1, keepdims=True)
    X, Q = directions * (1 + 1e-9 * rng.permutation(1500)[:, None]), np.zeros((1, 5))
    for k in [1, 30]:
        distances, rows = NeighborIndex(X, p=p, algorithm=algorithm).query(Q, k)
        expected = oracle.nearest(X, Q, k, p=p)
        assert_array_equal(rows, expected[1])
        assert_allclose(distances, expected[0], rtol=1e-14)


def test_byte_residuals_that_line_up(simd):
    """All coordinates are about equal in size, so all round alike and Cauchy-Schwarz is tight.

    The widths move the size in steps across the range of a byte's rounding error, and the largest
    products come within 1% of overflowing 16 bits.
    """
    rng = np.random.default_rng(2)
    for d in [*range(2, 70), 126, 128, 190]:
        signs = rng.choice([-1.0, 1.0], d)
        lengths = rng.uniform(0.9, 1.1, (250, 1))
        X = np.r_[signs * lengths, -signs * lengths]
        Q = signs * rng.uniform(0.9, 1.1, (6, 1)) * rng.choice([-1, 1], (6, 1))
        assert_exact(NeighborIndex(X, algorithm="brute"), X, Q, [1, 10])


def test_byte_residuals_beside_one_large_coordinate(simd):
    """The large one fixes the step, and the others lie just under half a step from their codes."""
    rng = np.random.default_rng(3)
    for d in [9, 64, 200]:
        rows = np.c_[np.full(250, 127.0), 0.499 - 0.02 * rng.random((250, d - 1))]
        X = np.r_[rows, -rows]
        Q = np.c_[rng.uniform(5, 130, 20), rng.uniform(3, 20, (20, 1)) * np.ones(d - 1)]
        assert_exact(NeighborIndex(X, algorithm="brute"), X, Q, [1, 10])


@pytest.mark.parametrize("gap", [2.0**-60, 2.0**-75, 2.0**-140, 2.0**-400])
def test_gaps_that_underflow_in_the_frame(algorithm, gap):
    rng = np.random.default_rng(4)
    X, Q = np.r_[on_the_axes(900, 4), gap * rng.random((60, 4))], gap * rng.random((9, 4))
    assert_exact(NeighborIndex(X, algorithm=algorithm), X, Q, [1, 20, 70])


@pytest.mark.parametrize("exponent", [52, 55, 56, 57, 58, 59, 60, 62, 130])
def test_points_and_queries_around_the_edge_of_the_frame(algorithm, exponent):
    rng = np.random.default_rng(5)
    far = 2.0**exponent * rng.normal(size=(140, 3))
    X, Q = np.r_[on_the_axes(900, 3), far[:100]], np.r_[far[100:], np.ones((1, 3))]
    assert_exact(NeighborIndex(X, algorithm=algorithm), X, Q, [1, 20, 950])
