"""What a column's Arrow type says of its cells."""

import uuid

import pyarrow as pa
import pyarrow.compute as pc

from nearvote._base.types import Mask

_SIGNED_NUMBER = r"^[-+]?\p{Sc}? ?[.,]?\d[\d.,' ]*([eE][-+]?\d+|[%\p{Sc}])?$"


def holds_numbers(kind: pa.DataType) -> bool:
    """Durations and times of day count as numbers of seconds, as they do for the estimators."""
    tests = [pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal]
    return any(test(kind) for test in [*tests, pa.types.is_duration, pa.types.is_time])


def holds_dates(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def holds_vectors(kind: pa.DataType) -> bool:
    tests = [pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list]
    return any(test(kind) for test in tests) and holds_numbers(kind.value_type)


def holds_text(kind: pa.DataType) -> bool:
    """Whether ``as_text`` takes any cells of this type."""
    return kind in (pa.string(), pa.uuid()) or holds_numbers(kind) or holds_dates(kind)


def is_number(texts: pa.Array) -> Mask:
    """Whether a spreadsheet would take each for a number, though it may start with a sign."""
    found = pc.match_substring_regex(texts, _SIGNED_NUMBER).fill_null(False)
    return found.to_numpy(zero_copy_only=False)


def as_text(cells: pa.ChunkedArray, where: str) -> pa.ChunkedArray:
    """A missing value becomes empty text."""
    if cells.type == pa.uuid():
        texts = [str(cell) if isinstance(cell, uuid.UUID) else "" for cell in cells.to_pylist()]
        return pa.chunked_array([texts], pa.string())
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_null(cells, nan_is_null=True), None, cells)
    try:
        return cells.cast(pa.string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise ValueError(
            f"{where} holds {cells.type}, which is neither numbers nor text."
        ) from None
