"""How large an error to expect of each prediction, which gives an interval its width."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearvote._base.types import Floats, Indices

#: A spread of 0 proves little, so a floor is added: the best of these multiples of the mean error.
_FLOORS = np.array([0.1, 0.25, 0.5, 1, 2, 4, 16])
_BINS = 6
_MOST_STEPS = 4
_LEAST_FACTOR = 0.2
#: A bin's factor is drawn towards 1 as if this many more rows had shown 1.
_PRIOR_ROWS = 20


@dataclass(frozen=True, eq=False)
class Step:
    """A step multiplies the size by a factor that depends on the bin of one covariate."""

    covariate: int
    edges: Floats
    factors: Floats


@dataclass(frozen=True, eq=False)
class ErrorSizes:
    """Error sizes are the neighbours' spread plus a floor, times the factors of a few steps.

    The spread alone is not enough. A learned metric ignores a column that bears only on the noise,
    so the neighbours mix quiet rows with loud ones. The steps read such covariates directly.
    """

    floor: float
    steps: tuple[Step, ...]
    #: Each held-out row's error, as a multiple of its size.
    scores: Floats
    #: No interval reaches below this.
    least_target: float = -np.inf

    @classmethod
    def fit(
        cls,
        errors: Floats,
        spreads: Floats,
        covariates: Sequence[Floats],
        weights: Floats,
        count: float,
        hides_cells: bool,
    ) -> "ErrorSizes":
        """The likeliest sizes for errors of a Laplace law.

        A step is taken only if it gains far more than the best of so many covariates would by
        chance, so the rows that fitted it hardly flatter it. Where it ``hides_cells``, no edge is a
        row's own cell.
        """
        if not errors.any():
            return cls(1.0, (), errors)
        shares = weights / weights.sum()
        floors = _FLOORS * (shares @ errors)
        floor = floors[np.argmin([_misfit(errors, spreads + each, shares) for each in floors])]
        sizes = spreads + floor
        steps: list[Step] = []
        edges = [_edges(values, hides_cells) for values in covariates]
        bins = [*map(_bins, edges, covariates)]
        least_gain = (_BINS + 2 * np.log(len(covariates) * count)) / count
        while len(steps) < _MOST_STEPS:
            ratios = errors / sizes / (shares @ (errors / sizes))
            tries = [_factors(own, ratios, shares, _PRIOR_ROWS / count) for own in bins]
            taken = {step.covariate for step in steps}
            covariate = int(
                np.argmax([-1 if i in taken else gain for i, (gain, _) in enumerate(tries)])
            )
            gain, factors = tries[covariate]
            if gain < least_gain or covariate in taken:
                break
            steps.append(Step(covariate, edges[covariate], factors))
            sizes = sizes * factors[bins[covariate]]
        return cls(float(floor), tuple(steps), errors / sizes)

    def of(self, spreads: Floats, covariates: Sequence[Floats]) -> Floats:
        sizes = spreads + self.floor
        for step in self.steps:
            sizes = sizes * step.factors[_bins(step.edges, covariates[step.covariate])]
        return sizes


def _misfit(errors: Floats, sizes: Floats, shares: Floats) -> float:
    return float(shares @ np.log(sizes) + np.log(shares @ (errors / sizes)))


def _edges(values: Floats, hides_cells: bool) -> Floats:
    """The last edge is infinite, so that missing cells get a bin of their own."""
    known = np.sort(values[~np.isnan(values)]).astype(float)
    levels = np.arange(1, _BINS) / _BINS
    edges = np.unique(np.quantile(known, levels, method="lower")) if len(known) else known
    if hides_cells:
        above = np.searchsorted(known, edges, "right")
        edges = (edges[above < len(known)] + known[above[above < len(known)]]) / 2
    return np.r_[edges, np.inf]


def _bins(edges: Floats, values: Floats) -> Indices:
    return np.searchsorted(edges, values)


def _factors(bins: Indices, ratios: Floats, shares: Floats, prior: float) -> tuple[float, Floats]:
    """The gain in log likelihood per row, and each bin's factor. The ratios have a mean of 1."""
    totals, sums = (np.bincount(bins, shares * each, _BINS + 1) for each in (1, ratios))
    factors = np.maximum((sums + prior) / (totals + prior), _LEAST_FACTOR)
    return float(-totals @ np.log(factors) - np.log((sums / factors).sum())), factors
