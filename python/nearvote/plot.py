"""Pictures of weights, of tuning and of the theory. They need the ``plot`` extra.

Each function draws on ``ax``, or on a new figure if it is None, and returns the Axes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from nearvote._estimator import NeighborsEstimator
from nearvote._vote.weighting import Weighting, implied_k, parse_weights
from nearvote.theory import regret_ratio
from nearvote.theory._names import short_name

try:
    from matplotlib.axes import Axes
    from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
except ImportError as error:
    raise ImportError("nearvote.plot needs matplotlib: pip install 'nearvote[plot]'") from error

__all__ = ["leave_one_out_curves", "regret_ratios", "weight_profiles"]

# A long tail is drawn in full, but the view ends where this much of the weight has been shown.
_SHOWN_WEIGHT = 0.99


def weight_profiles(
    weights: Any = ("uniform", "optimal", "bagged"),
    n_neighbors: int | Sequence[int] = 30,
    *,
    d: float = 2,
    n: int = 10_000,
    ax: Axes | None = None,
) -> Axes:
    """The weight of each rank, before any ``distance_power``, for n rows in d dimensions.

    ``weights`` is as for the estimators, but cannot be a callable. ``n_neighbors`` is one value for
    all the schemes, or one for each.
    """
    schemes = parse_weights(weights)
    ks = np.atleast_1d(n_neighbors).tolist()
    if len(ks) not in (1, len(schemes)):
        raise ValueError(f"There are {len(schemes)} schemes, but {len(ks)} values of n_neighbors.")
    profiles = []
    for scheme, given_k in zip(schemes, ks * (len(schemes) // len(ks)), strict=True):
        k = implied_k(scheme, n, d) or given_k
        values = Weighting.for_data(scheme, k, n, d).rank_weights
        if values is None:
            raise ValueError("A callable weighs distances, not ranks, so it has no profile.")
        profiles.append((f"{short_name(scheme)}, k = {k}", values))

    ax = _axes(ax)
    ax.axhline(0, color="0.6", linewidth=0.8)
    shown_ranks = 1
    for label, values in profiles:
        ax.stairs(values, np.arange(len(values) + 1) + 0.5, label=label, linewidth=1.5)
        sizes = np.abs(values).cumsum()
        shown_ranks = max(shown_ranks, int(sizes.searchsorted(_SHOWN_WEIGHT * sizes[-1])) + 1)
    ax.set(xlim=(0, 1.1 * shown_ranks + 1), xlabel="rank", ylabel="weight")
    ax.legend()
    return ax


def leave_one_out_curves(model: NeighborsEstimator, *, ax: Axes | None = None) -> Axes:
    """A fitted model's loss against k: a curve for each scheme tried, and a star on the choice.

    The band is one standard error either side of the chosen scheme's curve.
    """
    if not isinstance(model, NeighborsEstimator):
        raise ValueError(f"model must be a nearvote estimator, not a {type(model).__name__}.")
    check_is_fitted(model)
    if not hasattr(model, "cv_results_"):
        raise ValueError(
            "The model has no cv_results_, as its fit had no choice to make. Give it "
            "n_neighbors='auto' or a list of candidates."
        )
    table = model.cv_results_
    ks, losses, errors = (np.asarray(table[name]) for name in ("n_neighbors", "loss", "std_error"))
    tried, chosen = list(table["weights"]), int(np.argmax(table["chosen"]))

    ax = _axes(ax)
    for scheme in (each for i, each in enumerate(tried) if tried.index(each) == i):
        own = np.flatnonzero([each == scheme for each in tried])
        (line,) = ax.plot(ks[own], losses[own], marker=".", markersize=4, label=short_name(scheme))
        if chosen in own:
            band = losses[own] - errors[own], losses[own] + errors[own]
            ax.fill_between(ks[own], *band, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.plot(ks[chosen], losses[chosen], "k*", markersize=11, label=f"chosen: k = {ks[chosen]}")
    _logarithmic_x(ax)
    ax.set(xlabel="n_neighbors", ylabel="leave-one-out loss")
    ax.legend(fontsize="small")
    return ax


def regret_ratios(dimensions: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """:func:`nearvote.theory.regret_ratio` of both schemes against d; by default from 1 to 50."""
    ds = np.geomspace(1, 50, 100) if dimensions is None else np.asarray(dimensions, float)
    if ds.ndim != 1 or len(ds) < 2:
        raise ValueError("dimensions must be a 1-D array of at least 2 numbers.")
    curves = {scheme: [regret_ratio(scheme, d) for d in ds] for scheme in ("optimal", "bagged")}

    ax = _axes(ax)
    ax.axhline(1, color="0.6", linewidth=0.8)
    for scheme, ratios in curves.items():
        ax.plot(ds, ratios, label=scheme)
    _logarithmic_x(ax)
    ax.set(xlabel="dimension", ylabel="regret relative to uniform weights")
    ax.legend()
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # pyplot chooses a backend, which a caller with Axes of their own may not want.
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _logarithmic_x(ax: Axes) -> None:
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
