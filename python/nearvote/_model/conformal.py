"""Sets and intervals that hold the truth as often as is asked, calibrated on held-out rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.run import Run
from nearvote._base.types import Floats, Mask
from nearvote._base.validation import require_share
from nearvote._model.evidence import VALUES_PER_STEP
from nearvote._model.model import Model
from nearvote._tuning.calibration import DISTANCE_RANKS, Calibration
from nearvote._vote.task import Classes, Targets

#: Many votes are unanimous, so their shares alone cannot be cut at any coverage. A far query's are
#: moved towards a half by at most this much, which orders equal shares and no others.
_TIE_BREAK = 1e-9
#: A spread of 0 proves little, so a floor is added: the best of these multiples of the mean error.
_FLOORS = np.array([0.25, 0.5, 1, 2, 4, 16])


def predict_set(model: Model, X: Any, coverage: float, per_class: bool, run: Run) -> Mask:
    """queries x classes"""
    task, coverage = model.task, require_share("coverage", coverage)
    if not isinstance(task, Classes):
        raise ValueError("predict_set needs a model with one label column.")
    calibration = model.calibration(run)
    scale = float(np.median(calibration.distances)) or float(calibration.distances.max()) or 1.0

    def doubts(shares: Floats, distances: Floats) -> Floats:
        return (shares - 0.5) * (_TIE_BREAK * distances / (distances + scale) - 1)

    def limits() -> Floats:
        scores = doubts(calibration.supports[:, 0], calibration.distances)
        if not per_class:
            return np.array([_quantile(scores, calibration, slice(None), coverage)])
        labels = calibration.outcomes[:, 0]
        return np.array(
            [
                _quantile(scores, calibration, labels == place, coverage, f" of class {label!r}")
                for place, label in enumerate(task.classes.tolist())
            ]
        )

    most = model.remembered(f"sets {coverage} {bool(per_class)}", limits)

    def sets_of(source: _core.Source, rule: _core.Rule) -> Mask:
        logged, distances = source.logging_distances(DISTANCE_RANKS)
        return doubts(task.votes(logged, rule), distances[:, None]) <= most

    return model.answer(X, run, sets_of, VALUES_PER_STEP // len(task.classes) + 1)


def predict_interval(model: Model, X: Any, coverage: float, run: Run) -> tuple[Floats, Floats]:
    """The lower and the upper ends. Each target has the coverage on its own."""
    task, coverage = model.task, require_share("coverage", coverage)
    assert isinstance(task, Targets)
    calibration = model.calibration(run)

    def widths() -> Floats:
        targets = range(calibration.errors.shape[1])
        return np.array([_floor_and_factor(calibration, j, coverage) for j in targets]).T

    floors, factors = model.remembered(f"intervals {coverage}", widths).reshape(2, *task.shape)
    both = model.answer(X, run, task.means_and_spreads)
    reach = (both[:, 1] + floors) * factors
    return both[:, 0] - reach, both[:, 0] + reach


def _floor_and_factor(
    calibration: Calibration, target: int, coverage: float
) -> tuple[float, float]:
    """An interval reaches (spread + floor) x factor to each side."""
    errors, spreads = calibration.errors[:, target], calibration.supports[:, target]
    weights = calibration.weights / calibration.weights.sum()
    if not errors.any():
        return 0.0, _quantile(errors, calibration, slice(None), coverage)
    floors = _FLOORS * (weights @ errors)
    # The floor is the likeliest one for errors of a Laplace law. That asks nothing of the coverage,
    # so the factor is not flattered by the choice.
    scales = spreads + floors[:, None]
    best = (np.log(scales) @ weights + np.log((errors / scales) @ weights)).argmin()
    scores = errors / scales[best]
    factor = _quantile(scores, calibration, slice(None), coverage)
    # Where most answers are exact, as with a target that is mostly 0, the others set the width.
    return floors[best], factor or float(np.quantile(scores[scores > 0], coverage))


def _quantile(
    scores: Floats,
    calibration: Calibration,
    chosen: slice | NDArray[Any],
    coverage: float,
    of: str = "",
) -> float:
    """The least score that a new row's stays within, with a chance of ``coverage`` or more."""
    count = calibration.observations(chosen)
    needed = coverage / (1 - coverage)
    if count < needed * (1 - 1e-9):
        raise ValueError(
            f"There are too few rows for a coverage of {coverage:g}: it needs "
            f"{math.ceil(needed * (1 - 1e-9)):,} held-out rows{of}, and there are {count:,.0f}. "
            "Ask for less coverage, or fit on more rows."
        )
    order = np.argsort(scores[chosen])
    below = calibration.weights[chosen][order].cumsum()
    place = np.searchsorted(below / below[-1], coverage * (1 + 1 / count) - 1e-9)
    return float(scores[chosen][order[min(int(place), len(order) - 1)]])
