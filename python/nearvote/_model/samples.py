"""Samples of the training rows that depend on neither their order nor how repeats are given."""

import numpy as np

from nearvote._base.types import Floats, Indices, Rows
from nearvote._search.index import hash_rows

#: A balanced sample matches the share of rows below each of these quantiles of each column.
_LEVELS = np.array([0.04, 0.12, 0.25, 0.41, 0.59, 0.75, 0.88, 0.96])


def weighted_sample(rows: Rows, masses: Floats, size: int, threads: int) -> tuple[Indices, Floats]:
    """The places of at most ``size`` distinct rows, and shares that sum to 1.

    Where there are no more distinct rows than that, it has them all at their exact shares.
    """
    _, places, owners = np.unique(hash_rows(rows, threads), return_index=True, return_inverse=True)
    shares = np.bincount(owners, masses) / masses.sum()
    if len(places) <= size:
        return places[shares > 0], shares[shares > 0]
    drawn, counts = np.unique(
        _at_levels(shares, (np.arange(size) + 0.5) / size), return_counts=True
    )
    return places[drawn], counts / size


def balanced_sample(cells: Floats, answers: Floats, shares: Floats, size: int) -> Indices:
    """So many rows, with repeats, in which each column and the answer are spread as in them all.

    This is kernel herding (Chen, Welling and Smola, 2010): each row is the one that best makes up
    for what the earlier ones lack. For a sum of columns, it errs far less than a random sample.
    """
    # The columns and the answers count alike in all. Whole numbers add up the same on every CPU.
    features = np.hstack([_steps(cells, shares), _steps(answers, shares)])
    features[:, cells.shape[1] * len(_LEVELS) :] *= np.sqrt(cells.shape[1] / answers.shape[1]) / 2
    features = np.round(256 * features)
    costs, total, chosen = np.square(features).sum(axis=1) / 2, np.zeros(features.shape[1]), []
    for _ in range(size):
        chosen.append(int(np.argmin(features @ total + costs)))
        total += features[chosen[-1]]
    return np.array(chosen)


def _steps(columns: Floats, shares: Floats) -> Floats:
    """Whether each cell lies above each quantile of its column, less the share of those that do."""
    steps = []
    for column in np.nan_to_num(columns, nan=np.inf).T:
        order = np.argsort(column, kind="stable")
        above = column[:, None] > column[order[_at_levels(shares[order], _LEVELS)]]
        steps.append(above - (above * shares[:, None]).sum(axis=0))
    return np.hstack(steps)


def _at_levels(shares: Floats, levels: Floats) -> Indices:
    """The nudge keeps rounding from deciding where a level falls right between two rows."""
    return np.searchsorted(shares.cumsum(), levels - 1e-10)
