"""Two Gaussian classes, for which every quantity of the theory is known."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import quad
from scipy.special import erf, erfi, expit, logit, ndtr

from nearvote._base.types import Floats, Indices
from nearvote._base.validation import require_count
from nearvote.theory._boundary import RiskConstants
from nearvote.theory._checks import require_inside
from nearvote.theory._classical import limiting_risk
from nearvote.theory._volume import log_ball_volume

_LOG_NORMAL_PEAK = -math.log(2 * math.pi) / 2


@dataclass(frozen=True)
class GaussianModel:
    """Class 0 is standard normal; class 1 is the same, moved along the first axis.

    Parameters
    ----------
    d : int
    prior : float, default=1/3
        The probability of class 0. At 1/2, B2 is zero and no k is optimal.
    separation : float, default=2
        The distance between the means.
    half_width : float, default=1
        B1 and B2 describe the regret where each coordinate but the first is within this of zero.
        Over all of space B2 is infinite for d = 2, 3 and 4.

    Examples
    --------
    >>> from nearvote.theory import optimal_support
    >>> optimal_support(*GaussianModel(d=2).risk_constants(), n=100_000, d=2)
    4698
    """

    d: int
    prior: float = 1 / 3
    separation: float = 2.0
    half_width: float = 1.0

    def __post_init__(self) -> None:
        require_count("d", self.d)
        require_inside("prior", self.prior, 0, 1)
        require_inside("separation", self.separation, 0)
        require_inside("half_width", self.half_width, 0)

    @property
    def boundary(self) -> float:
        """The first coordinate of the decision boundary, beyond which class 1 is the likelier."""
        return self.separation / 2 + float(logit(self.prior)) / self.separation

    def sample(
        self, n: int, random_state: int | np.random.Generator | None = None
    ) -> tuple[Floats, Indices]:
        """n rows and their classes."""
        rng = np.random.default_rng(random_state)
        y = (rng.random(require_count("n", n)) >= self.prior).astype(np.int64)
        X = rng.standard_normal((n, self.d))
        X[:, 0] += self.separation * y
        return X, y

    def eta(self, X: ArrayLike) -> Floats:
        """The probability of class 1 at each row of X."""
        rows = np.asarray(X, float)
        if rows.shape[1:] != (self.d,):
            raise ValueError(f"X must have shape (n, {self.d}), not {rows.shape}.")
        return expit(self.separation * (rows[:, 0] - self.boundary))

    def risk_constants(self) -> RiskConstants:
        """B1 and B2 under the Euclidean metric."""
        d = self.d
        log_density = math.log(2 * self.prior) + _LOG_NORMAL_PEAK - self.boundary**2 / 2

        def log_boundary_integral(power: float) -> float:
            """Of the features' density raised to ``power``."""
            across = (d - 1) * _log_normal_integral(power, self.half_width) if d > 1 else 0
            return power * log_density + across

        log_spread = log_boundary_integral(1 - 4 / d) - 4 / d * log_ball_volume(d, 2)
        return RiskConstants(
            math.exp(log_boundary_integral(1)) / self.separation,
            float((logit(self.prior) / (d + 2)) ** 2 * np.exp(log_spread) / (4 * self.separation)),
        )

    def bayes_risk(self) -> float:
        """The Bayes error over all of space."""
        missed = ndtr([-self.boundary, self.boundary - self.separation])
        return float(missed @ [self.prior, 1 - self.prior])

    def limiting_risk(self, k: int) -> float:
        """The error over all of space of the uniform rule at fixed k, as n grows."""
        width = 1 / (self.separation * math.sqrt(require_count("k", k)))

        # Only near the boundary does the risk exceed the Bayes error. Integrating that excess, in
        # units of its width, keeps the quadrature from missing it at large k.
        def excess(offset: float) -> float:
            x = self.boundary + offset * width
            minority = expit(-self.separation * width * abs(offset))
            heights = np.exp(_LOG_NORMAL_PEAK - np.square([x, x - self.separation]) / 2)
            density = heights @ [self.prior, 1 - self.prior]
            return (limiting_risk(minority, k) - minority) * density

        sides = [quad(excess, *ends, epsabs=1e-13)[0] for ends in [(-np.inf, 0), (0, np.inf)]]
        return self.bayes_risk() + width * sum(sides)


def _log_normal_integral(power: float, half_width: float) -> float:
    """Of the standard normal density raised to ``power``, from -half_width to half_width."""
    if power == 0:
        return math.log(2 * half_width)
    rate = math.sqrt(abs(power) / 2)
    area = math.sqrt(math.pi) / rate * (erf if power > 0 else erfi)(rate * half_width)
    return power * _LOG_NORMAL_PEAK + math.log(area)
