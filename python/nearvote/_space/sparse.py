"""SciPy's sparse matrices as rows. SciPy is slow to import, so that waits until one is made."""

from typing import Any

import numpy as np

from nearvote import _core
from nearvote._base.types import Rows

#: A CSR matrix of float32 or float64. Each row's columns ascend, and none is there twice.
SparseRows = Any


def csr(*arguments: Any, **options: Any) -> SparseRows:
    from scipy.sparse import csr_matrix

    return csr_matrix(*arguments, **options)


def as_sparse_rows(X: Any) -> SparseRows:
    """A copy in which repeated entries are added up. Stored zeros stay: in a graph they count."""
    if X.dtype.kind not in "biuf":
        raise ValueError(f"A sparse X must hold real numbers, not {X.dtype}.")
    given = X.tocsr()
    # A matrix made anew does not trust what the given one remembers about its own order.
    rows = csr((given.data, given.indices, given.indptr), shape=X.shape, copy=True)
    rows.sum_duplicates()
    rows.data = rows.data.astype(np.float32 if np.can_cast(X.dtype, np.float32) else float)
    return rows


def for_core(rows: SparseRows) -> _core.SparseRows:
    return _core.SparseRows(rows.indptr, rows.indices, rows.data, rows.shape[1])


def stacked(first: Rows | SparseRows, second: Rows | SparseRows) -> Rows | SparseRows:
    """Both are dense or both are sparse."""
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])
    from scipy.sparse import vstack

    return vstack([first, second], "csr")


def varying_columns(rows: SparseRows) -> Any:
    """The columns that hold more than one value, ascending."""
    columns, counts = np.unique(rows.indices[rows.data != 0], return_counts=True)
    is_varying = counts < rows.shape[0]
    if not is_varying.all():
        is_in_full = np.isin(rows.indices, columns[~is_varying])
        full = rows.data[is_in_full].reshape(rows.shape[0], -1)
        is_varying[~is_varying] = (full != full[0]).any(axis=0)
    return columns[is_varying]
