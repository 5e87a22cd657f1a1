"""Distributions of two classes whose regret can be both predicted and integrated.

Every rule agrees with the Bayes rule except near the decision boundary, so a problem is described
in layers parallel to it. A layer's *offset* is, to first order, its eta less 1/2.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from nearvote.theory import GaussianModel, RiskConstants
from reproduction.simulation import Floats

Sample = tuple[Floats, NDArray[np.int64]]


class Layers(NamedTuple):
    #: A random point of each layer.
    points: Floats
    eta: Floats
    #: The probability per unit of offset; 0 for a layer that does not exist.
    density: Floats


class Problem(Protocol):
    def sample(self, n: int, rng: np.random.Generator) -> Sample: ...

    def layers(self, offsets: Floats, rng: np.random.Generator) -> Layers: ...

    def risk_constants(self) -> RiskConstants: ...


@dataclass(frozen=True)
class Gaussian:
    """The library's Gaussian model, with the regret taken over the slab that B1 and B2 describe."""

    model: GaussianModel

    def sample(self, n: int, rng: np.random.Generator) -> Sample:
        return self.model.sample(n, rng)

    def layers(self, offsets: Floats, rng: np.random.Generator) -> Layers:
        model = self.model
        slope = model.separation / 4
        first = model.boundary + offsets / slope
        outside = ndtr(-model.half_width)
        others = ndtri(rng.uniform(outside, 1 - outside, (len(first), model.d - 1)))
        points = np.c_[first, others]
        heights = np.exp(-np.square([first, first - model.separation]) / 2) / math.sqrt(2 * math.pi)
        along = np.array([model.prior, 1 - model.prior]) @ heights
        return Layers(points, model.eta(points), along * (1 - 2 * outside) ** (model.d - 1) / slope)

    def risk_constants(self) -> RiskConstants:
        return self.model.risk_constants()


@dataclass(frozen=True)
class Ball:
    """X is uniform on the unit ball, and eta = 1/4 + 3/4 |x|^2.

    Away from the edge the bias has no terms beyond the first, so the limits are reached early.
    """

    d: int

    def sample(self, n: int, rng: np.random.Generator) -> Sample:
        radii = rng.random(n) ** (1 / self.d)
        return self._points(radii, rng), _labels(0.25 + 0.75 * radii**2, rng)

    def layers(self, offsets: Floats, rng: np.random.Generator) -> Layers:
        exists = (offsets > -0.25) & (offsets < 0.5)
        eta = 0.5 + offsets * exists
        radii = np.sqrt((eta - 0.25) / 0.75)
        return Layers(self._points(radii, rng), eta, self._density(radii) * exists)

    def risk_constants(self) -> RiskConstants:
        density = float(self._density(np.sqrt(1 / 3)))
        bias = 0.75 * self.d / (self.d + 2)
        return RiskConstants(density / 4, density * bias**2)

    def _density(self, radii: Floats) -> Floats:
        return self.d * radii ** (self.d - 2) / 1.5

    def _points(self, radii: Floats, rng: np.random.Generator) -> Floats:
        directions = rng.standard_normal((len(radii), self.d))
        lengths = np.sqrt(np.einsum("ij,ij->i", directions, directions))
        return directions * (radii / lengths)[:, None]


class Circle:
    """X is uniform on the unit circle, and eta = 0.32 + 0.3 cos(angle).

    It has one dimension, no edge, and a bias term of every order.
    """

    _MEAN: ClassVar = 0.32
    _SWING: ClassVar = 0.3

    def sample(self, n: int, rng: np.random.Generator) -> Sample:
        angles = rng.uniform(-math.pi, math.pi, n)
        X = np.c_[np.cos(angles), np.sin(angles)]
        return X, _labels(self._MEAN + self._SWING * X[:, 0], rng)

    def layers(self, offsets: Floats, rng: np.random.Generator) -> Layers:
        exists = np.abs(0.5 + offsets - self._MEAN) < self._SWING
        eta = 0.5 + offsets * exists
        cosines = (eta - self._MEAN) / self._SWING
        sides = np.resize(rng.permutation([-1, 1]), len(eta))
        points = np.c_[cosines, sides * np.sqrt(1 - cosines**2)]
        return Layers(points, eta, self._density(eta) * exists)

    def risk_constants(self, order: int = 1) -> RiskConstants:
        """B2 is for the term of the bias in (k/n)^(2 order)."""
        density = float(self._density(np.array(0.5)))
        # The k nearest reach an angle of pi k/n each way, and the cosine's mean is sin(a) / a.
        bias = (0.5 - self._MEAN) * math.pi ** (2 * order) / math.factorial(2 * order + 1)
        return RiskConstants(density / 4, density * bias**2)

    def _density(self, eta: Floats) -> Floats:
        return 1 / (math.pi * np.sqrt(self._SWING**2 - (eta - self._MEAN) ** 2))


def _labels(eta: Floats, rng: np.random.Generator) -> NDArray[np.int64]:
    return (rng.random(len(eta)) < eta).astype(np.int64)
