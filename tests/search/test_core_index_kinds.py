"""The core refuses rows and revisions that do not fit together, and never reads past them."""

import numpy as np
import pytest

from nearvote import _core

COSINE, HAMMING = _core.SparseMetric.cosine, _core.BitMetric.hamming


def dense(rows, columns):
    values = np.arange(rows * columns, dtype=float).reshape(rows, columns)
    return _core.Index(values, 2, None, _core.DistanceForm.plain, _core.Algorithm.auto, 1, 1)


def unborn(kind):
    return kind.__new__(kind)


def given(block):
    return _core.DistanceRows(2, 3, 2, lambda places: block)


@pytest.mark.parametrize(
    "call",
    [
        lambda: _core.SparseRows([], [], [], 1),
        lambda: _core.SparseRows([0, 2], [0], [1], 2),
        lambda: _core.SparseRows([0, 5, 1], [0], [1], 2),
        lambda: _core.SparseRows([0, 2], [1, 1], [1, 1], 2),
        lambda: _core.SparseRows([0, 1], [2], [1], 2),
        lambda: _core.SparseRows([0], [], [], 2**32),
        lambda: _core.SparseIndex(_core.SparseRows([0], [], [], 1), COSINE, 1),
        lambda: _core.SparseIndex(None, COSINE, 1),
        lambda: _core.BitRows(np.zeros((2, 1), np.uint8), 9),
        lambda: _core.BitIndex(_core.BitRows(np.zeros((2, 0), np.uint8), 0), HAMMING, 1),
        lambda: _core.DistanceRows(1, 1, 0, print),
        lambda: _core.DistanceIndex(given(None)),
        lambda: _core.RevisedIndex(None, [], None),
        lambda: _core.RevisedIndex(dense(3, 1), [1, 1], None),
        lambda: _core.RevisedIndex(dense(3, 1), [3], None),
        lambda: _core.RevisedIndex(dense(2, 1), [0, 1], None),
        lambda: _core.RevisedIndex(dense(3, 20), [], dense(3, 1)),
        lambda: _core.RevisedIndex(dense(3, 1), [0], None).neighbors(None, 1, True, 1, None),
        lambda: dense(3, 1).within(np.zeros((3, 1)), [1, 1], True, 1),
        lambda: dense(3, 1).within(np.zeros((3, 1)), [], True, 1),
        lambda: dense(3, 1).within(np.zeros((3, 1)), [np.nan], True, 1),
    ],
)
def test_arguments_that_do_not_fit_are_refused(call):
    with pytest.raises((TypeError, ValueError)):
        call()


@pytest.mark.parametrize(
    "queries",
    [
        "text",
        _core.SparseRows([0, 0], [], [], 1),
        _core.BitRows(np.zeros((1, 1), np.uint8), 1),
        given(np.zeros((2, 2))),
        given(np.zeros((1, 3))),
        given(None),
        given(_core.SparseRows([0, 0, 0], [], [], 3)),
        *map(unborn, [_core.SparseRows, _core.BitRows, _core.DistanceRows]),
    ],
)
def test_queries_in_another_form_are_refused(queries):
    with pytest.raises((TypeError, ValueError, RuntimeError)):
        dense(3, 1).neighbors(queries, 1, True, 1, None)
