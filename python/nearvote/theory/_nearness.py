"""Whether a table's nearest neighbours are much nearer than any other rows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import beta

from nearvote import _core
from nearvote._base.run import Run
from nearvote._model.model import Model
from nearvote._search.index import SearchIndex
from nearvote.theory._volume import nearest_distance_bound

#: The distances are means over this many rows, and over all the pairs among them.
SAMPLED_ROWS = 1000
#: A rule of thumb: a thousand rows that fill a cube pass this share at about 15 dimensions.
NEAR_SHARE = 0.5


@dataclass(frozen=True)
class Nearness:
    """Distances to neighbours, as shares of ``typical_distance``."""

    #: The mean distance between two rows.
    typical_distance: float
    #: The mean distance to the nearest other row, and to the k-th nearest at the model's k.
    nearest_share: float
    kth_share: float
    #: A lower bound on ``nearest_share`` for as many rows spread evenly over a cube of the same
    #: dimension. None under the cosine and haversine metrics, which are not norms.
    even_share: float | None

    @property
    def is_near(self) -> bool:
        """Whether the nearest row is less than half as far as a typical one."""
        return self.nearest_share < NEAR_SHARE


def measure_nearness(model: Model, run: Run) -> Nearness:
    index, k = model.neighbors.index, model.weighting.k
    rows, geometry = index.rows(), index.geometry
    if model.calibration(run).held_out == "copies":  # a copy is no neighbour
        rows = np.unique(rows, axis=0)
        index = SearchIndex(rows, geometry, index.options, run.threads)
    n = len(rows)
    sample = rows[np.random.default_rng(0).choice(n, min(n, SAMPLED_ROWS), replace=False)]
    among_sample = SearchIndex(sample, geometry, index.options, run.threads)
    typical = float(among_sample.nearest(None, len(sample) - 1, True, run.threads)[0].mean())
    if typical == 0:
        raise ValueError("All or nearly all rows of X are at distance 0 from one another.")
    # The first distance is that of a row to itself.
    shares = index.nearest(sample, min(k + 1, n), True, run.threads)[0].mean(axis=0) / typical
    is_norm = geometry.form == _core.DistanceForm.plain
    even_share = _even_share(model.dimension, n - 1, geometry.p) if is_norm else None
    return Nearness(typical, float(shares[1]), float(shares[-1]), even_share)


def _even_share(d: int, n: int, p: float) -> float:
    if p == math.inf:
        # Two points are within u of each other with probability (2u - u^2)^d.
        typical = 1 - float(beta(0.5, d + 1)) / 2
    else:
        # The root of the mean p-th power is at least the mean, so the share stays a lower bound.
        typical = (2 * d / (p + 1) / (p + 2)) ** (1 / p)
    return nearest_distance_bound(d, n, p) / typical
