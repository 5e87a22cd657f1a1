"""The distances that the core has no kernel for, computed by SciPy or by the user's function."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from nearvote._base.types import Floats, Rows
from nearvote._base.validation import MAX_MAGNITUDE, is_sparse

#: Takes some queries and the training rows, and gives the table of their distances.
Pairwise = Callable[[Rows, Rows], Floats]

#: These take every value but 0 as true. Each is listed with the name that SciPy has for it.
_OF_BOOLEANS = {
    **{name: name for name in ["dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]},
    "sokalmichener": "rogerstanimoto",
}
COMPUTED_METRICS = ("braycurtis", "canberra", "nan_euclidean", *_OF_BOOLEANS)


def named_distances(name: str, **parameters: Any) -> Pairwise:
    if name == "nan_euclidean":
        return _nan_euclidean

    def distances(queries: Rows, rows: Rows) -> Floats:
        if name in _OF_BOOLEANS:
            table = _cdist(queries != 0, rows != 0, _OF_BOOLEANS[name])
        else:
            table = _cdist(queries, rows, name, **parameters)
        # Two rows of zeros make some formulas 0 / 0, and they are equal.
        return np.nan_to_num(table, copy=False, nan=0, posinf=MAX_MAGNITUDE)

    return distances


def custom_distances(metric: Any, parameters: Mapping[str, Any]) -> Pairwise:
    """``metric`` is a function of two rows, or one of scikit-learn's DistanceMetric objects."""
    if not callable(metric):
        # Its compiled code takes writable arrays only.
        return lambda queries, rows: metric.pairwise(queries.copy(), rows.copy())
    function = partial(metric, **parameters)

    def distances(queries: Rows, rows: Rows) -> Floats:
        if not is_sparse(rows):
            return _cdist(queries, rows, function)
        mine, theirs = ([each[[i]] for i in range(each.shape[0])] for each in (queries, rows))
        return np.array([[function(query, row) for row in theirs] for query in mine], float)

    return distances


def _cdist(queries: Any, rows: Any, metric: Any, **parameters: Any) -> Floats:
    from scipy.spatial.distance import cdist  # slow to import, and seldom needed

    return cdist(queries, rows, metric, **parameters)


def _nan_euclidean(queries: Rows, rows: Rows) -> Floats:
    """The Euclidean distance over the columns that both rows have, scaled up to all columns.

    scikit-learn's function expands the squares, so it loses digits at an offset, and its rounding
    depends on the batch. Here a missing cell takes the other row's value, and SciPy adds the rest.
    """
    is_missing, table = np.isnan(rows), np.empty((len(queries), len(rows)))
    for query, out in zip(queries, table, strict=True):
        known = ~np.isnan(query)
        lacking = is_missing[:, known]
        filled = np.where(lacking, query[known], rows[:, known])
        shared = known.sum() - lacking.sum(axis=1)
        squares = _cdist(query[None, known], filled, "sqeuclidean")[0]
        scaled = np.sqrt(squares / np.maximum(shared, 1) * len(query))
        out[:] = np.where(shared > 0, scaled, MAX_MAGNITUDE)
    return table
