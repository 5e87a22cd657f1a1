"""Inputs built so that the filters' errors reach the margins of docs/exactness.md."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from assertions import assert_core_exact, assert_exact
from nearvote import NeighborIndex
from samples import core_index, falling_spectrum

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


def shell(rng, directions, radius, count):
    """Offsets within the span of the directions, whose lengths differ by less than float32 sees."""
    offsets = rng.normal(size=(count, len(directions))) @ directions
    lengths = radius * (1 + 1e-9 * rng.permutation(count)[:, None])
    return offsets * lengths / np.linalg.norm(offsets, axis=1, keepdims=True)


@pytest.mark.parametrize("radius", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("d", [6, 48, 120])
def test_a_small_shell_far_out_along_the_axes(algorithm, d, radius):
    """The projection's error grows with the query's length, and here nears the shell's radius.

    The rows have rank 4, so a sketch loses nothing but its rounding, and its rest is all rounding.
    """
    rng = np.random.default_rng(6)
    directions = rng.normal(size=(4, d)) / d**0.5
    Q = 3 * rng.normal(size=(1, 4)) @ directions
    X = np.r_[rng.normal(size=(14_000, 4)) @ directions, Q + shell(rng, directions, radius, 900)]
    index = core_index(X, algorithm)
    assert index.axis_count() > 0 or (algorithm, d) == ("kd_tree", 120)
    assert_core_exact(index, X, Q, [1, 30, 800])


def test_rests_that_point_the_same_way(simd):
    """The points differ from the query only in the rest's length, so a sketch's bound is tight."""
    X, Q = falling_spectrum(14_000, 100, queries=1)
    weakest = np.linalg.svd(X[:2000], full_matrices=False)[2][-1]
    lengths = 0.01 + 1e-6 * np.random.default_rng(7).uniform(-1, 1, (900, 1))
    X, Q = np.r_[X, Q + lengths * weakest], Q + 0.01 * weakest
    index = core_index(X, "brute")
    assert 0 < index.axis_count() < 99
    assert_core_exact(index, X, Q, [1, 30, 800])


@pytest.mark.parametrize("offset", [30, 1e3, 1e5])
def test_a_float64_query_among_float32_rows(simd, offset):
    """The two points of a pair are about as far from the query, whose rounding can swap them."""
    rng = np.random.default_rng(8)
    step = np.spacing(np.float32(offset))
    middles = offset + step * rng.integers(-3000, 3000, (300, 5))
    gaps = step * rng.integers(1, 9, (300, 5))
    X = np.r_[middles + gaps, middles - gaps].astype(np.float32)
    Q = middles[:40] + 0.49 * step * rng.uniform(-1, 1, (40, 5))
    X[:40, 0] += step
    assert_exact(NeighborIndex(X, algorithm="brute"), X, Q, [1, 2])


@pytest.mark.parametrize("angle", [1e-2, 1e-5, 1e-7, 1e-10])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nearly_parallel_rows_of_different_lengths(algorithm, dtype, angle):
    """A row's inverse length is rounded to float32, which moves its image beyond the angle."""
    rng = np.random.default_rng(9)
    bundle = rng.normal(size=20) + angle * rng.normal(size=(305, 20))
    rows = np.r_[bundle, rng.normal(size=(600, 20))] * rng.uniform(1, 2, (905, 1))
    Q, X = np.split(rows.astype(dtype), [5])
    assert_exact(
        NeighborIndex(X, metric="cosine", algorithm=algorithm), X, Q, [1, 40], metric="cosine"
    )


@pytest.mark.parametrize("factor", [255, 1e4, 1e6])
def test_long_queries_whose_norms_dwarf_the_differences(simd, factor):
    rng = np.random.default_rng(10)
    X, Q = rng.random((700, 1500), np.float32), factor * rng.random((4, 1500), np.float32)
    assert_exact(NeighborIndex(X, algorithm="brute"), X, Q, [1, 20])


@pytest.mark.parametrize("d", [16, 300])
def test_a_thin_cap_around_far_queries(algorithm, d):
    """The exact search's float32 angles cannot order the nearest tenth of the points."""
    rng = np.random.default_rng(0)
    far = 2e4 / np.sqrt(d) * rng.normal(size=d)
    directions = rng.normal(size=(3000, d)) - far
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    depths = np.where(rng.random(3000) < 0.1, 3e-8 * rng.random(3000), 0.003)
    X = far + directions * (np.linalg.norm(far) + depths[:, None])
    Q = far + 1e-4 * rng.normal(size=(9, d))
    assert_exact(NeighborIndex(X, algorithm=algorithm), X, Q, [1, 30])
