"""The unit ball of a Minkowski norm, and the curse of dimensionality that its volume implies."""

import math

from nearvote.theory._checks import require_dimension, require_exponent, require_size


def log_ball_volume(d: float, p: float) -> float:
    """The volume itself leaves the range of a float within a few hundred dimensions."""
    d, p = require_dimension(d), require_exponent(p)
    return d * (math.log(2) + math.lgamma(1 + 1 / p)) - math.lgamma(1 + d / p)


def ball_mean_square(d: float, p: float) -> float:
    """The mean square of one coordinate over the unit ball."""
    # Gamma(3/p) / Gamma(1/p) is written with both arguments raised by 1, so that p = inf works.
    above = math.lgamma(1 + 3 / p) + math.lgamma(1 + d / p)
    below = math.lgamma(1 + 1 / p) + math.lgamma(1 + (d + 2) / p)
    return math.exp(above - below) / 3


def ball_volume(d: float, p: float = 2) -> float:
    """The volume of the unit ball of the Minkowski norm with exponent p."""
    try:
        return math.exp(log_ball_volume(d, p))
    except OverflowError:
        return math.inf


def ball_to_cube_ratio(d: float, p: float = 2) -> float:
    """The share of its bounding cube that the ball fills.

    >>> round(ball_to_cube_ratio(10), 4)
    0.0025
    """
    return math.exp(log_ball_volume(d, p) - d * math.log(2))


def nearest_distance_bound(d: float, n: float, p: float = 2) -> float:
    """A lower bound on the mean distance from a query to the nearest of n points.

    The query and the points are uniform on the unit cube, and p is the Minkowski exponent.

    >>> round(nearest_distance_bound(20, 1000, p=math.inf), 3)
    0.337
    """
    log_total_volume = math.log(require_size(n)) + log_ball_volume(d, p)
    return d / (d + 1) * math.exp(-log_total_volume / d)
