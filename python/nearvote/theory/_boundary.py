"""The expansion's constants B1 and B2, as integrals over the decision boundary."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearvote._base.types import Floats
from nearvote.theory._checks import require_exponent, require_inside
from nearvote.theory._volume import ball_mean_square, log_ball_volume

#: Takes points of shape (m, d), and gives the m values of a probability density.
Density = Callable[[Floats], ArrayLike]

# Central differences on five points, accurate to the fourth power of the step.
_OFFSETS = np.arange(-2, 3)
_FIRST_DERIVATIVE = np.array([1, -8, 0, 8, -1]) / 12
_SECOND_DERIVATIVE = np.array([-1, 16, -30, 16, -1]) / 12
# A difference this small, relative to the density, is rounding and counts as zero.
_ROUNDING = 64 * np.finfo(float).eps
_BOUNDARY_TOLERANCE = 1e-4


class RiskConstants(NamedTuple):
    """The factors of the variance and of the squared bias in the regret."""

    B1: float
    B2: float


def risk_constants(
    densities: Sequence[Density],
    prior: float,
    points: ArrayLike,
    areas: ArrayLike = 1.0,
    *,
    p: float = 2,
    step: float = 1e-3,
) -> RiskConstants:
    """B1 and B2 for two classes with known densities.

    Parameters
    ----------
    densities : pair of callables
        Each class's density, from points of shape (m, d) to m values.
    prior : float
        The probability of the first class.
    points : array-like of shape (m, d)
        The nodes of a quadrature rule on the decision boundary; for d = 1, all of its points.
    areas : float or array-like of shape (m,), default=1
        The surface area that each node stands for. For d = 1 it is 1.
    p : float, default=2
        The Minkowski exponent of the rule's metric.
    step : float, default=1e-3
        For numerical derivatives: about a thousandth of the length over which the densities vary.
    """
    if not (isinstance(densities, Sequence) and [*map(callable, densities)] == [True, True]):
        raise ValueError("densities must be two functions, one for each class.")
    prior, step = require_inside("prior", prior, 0, 1), require_inside("step", step, 0)
    p = require_exponent(p)
    nodes, sizes = _as_quadrature(points, areas)
    d = nodes.shape[1]

    def joint(at: Floats) -> tuple[Floats, Floats]:
        return prior * _evaluate(densities[0], at), (1 - prior) * _evaluate(densities[1], at)

    first, second = joint(nodes)
    density = first + second
    _require_on_boundary(first, second)

    # On the boundary, with f the density and g the difference of the joint densities,
    # grad eta = grad g / 2f, and the bias of a ball's mean is in proportion to g's Laplacian.
    stencils = np.array(
        [[np.subtract(*joint(nodes + i * step * axis)) for i in _OFFSETS] for axis in np.eye(d)]
    )
    rise = np.linalg.norm(_FIRST_DERIVATIVE @ stencils / density, axis=0)
    bend = (_SECOND_DERIVATIVE @ stencils / density).sum(axis=0)
    if len(flat := np.flatnonzero(rise <= d * _ROUNDING)):
        raise ValueError(f"eta has no gradient at point {flat[0]}, so the expansion does not hold.")
    slope = rise / (2 * step)
    laplacian = np.where(np.abs(bend) <= d * _ROUNDING, 0, bend) / step**2
    squared_radius = np.exp(-2 / d * (log_ball_volume(d, p) + np.log(density)))
    bias = ball_mean_square(d, p) * squared_radius * laplacian / 4
    measure = sizes * density / slope
    return RiskConstants(float(measure.sum() / 4), float(measure @ bias**2))


def _as_quadrature(points: ArrayLike, areas: ArrayLike) -> tuple[Floats, Floats]:
    nodes, sizes = np.asarray(points, float), np.asarray(areas, float)
    if nodes.ndim != 2 or nodes.size == 0 or not np.isfinite(nodes).all():
        raise ValueError("points must be a finite array of shape (m, d), and not empty.")
    if sizes.shape not in ((), (len(nodes),)) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ValueError(f"areas must be one positive number, or {len(nodes)}: one per point.")
    return nodes, sizes


def _evaluate(density: Density, points: Floats) -> Floats:
    values = np.asarray(density(points), float).ravel()
    if len(values) != len(points) or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError("A density must give one finite value per point, and no negative one.")
    return values


def _require_on_boundary(first: Floats, second: Floats) -> None:
    if len(empty := np.flatnonzero(first + second == 0)):
        raise ValueError(f"Both densities are zero at point {empty[0]}.")
    eta = second / (first + second)
    if len(off := np.flatnonzero(np.abs(eta - 0.5) > _BOUNDARY_TOLERANCE)):
        raise ValueError(
            f"Point {off[0]} is not on the decision boundary: eta is {eta[off[0]]:.6g}, not 1/2."
        )
