"""What a column of a training table is: numbers, text, dates, vectors, an ID or no use at all."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearvote._base.types import Floats, Mask
from nearvote.cli.tables.dates import is_date
from nearvote.cli.tables.kinds import as_text, holds_dates, holds_numbers, holds_text, holds_vectors
from nearvote.cli.tables.numbers import is_number, matching

Kind = Literal["number", "text", "date", "vector"]

#: With no more different values than this, a column may be categories whatever they look like.
_FEW = 20
#: Where so large a share of a column is of one kind, the rest are bad cells.
_NEARLY_ALL = 0.9
#: Words among a few numbers, such as "more", are categories unless they are as rare as this.
_STRAY_SHARE, _STRAY_COUNT = 0.01, 2
_SAMPLED_ROWS = 1000
#: No category's name takes so many bytes on average.
_PROSE_BYTES = 256
#: Such as "12 kg", "<0.5" and "5-": numbers to a reader, so not categories.
_QUANTITY = r"^([<>~]=?\s*|[A-Z]{3}\s)?[-+]?\p{Nd}[\p{Nd}., ]*(-|\s*[^\d\s-]{1,6})?$"
_TIME_OF_DAY = r"(?i)^\d+:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?$"
_FRACTION = r"^-?\d*[.,]\d*[1-9]\d*$"

_ENTITY = "patient|subject|participant|person|customer|client|user|member|account|session|device"
#: A name with ID as a word of its own, or that of a numbered person or account.
_ID_NAME = re.compile(
    rf"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^({_ENTITY})[\W_]?(id|no|nr|number|#)\.?$)|[a-z]I[Dd]$"
)
#: The name of a data frame's index, which repeats where frames were joined.
_INDEX_NAME = re.compile(
    r"(?i)^(index|row[\W_]?(id|no|nr|num|number))$|^(Unnamed: |__index_level_)\d"
)
#: A name that is an ID's if hardly a value is repeated.
_SERIAL_NAME = re.compile(r"(?i)#$|(^|[\W_])(idx|no|nr|number|key)\.?$")


@dataclass(frozen=True)
class Unused:
    """Why a column is no feature."""

    reason: str
    #: The option that makes a feature of the column all the same, if there is one.
    flag: str | None = None


class DoubtError(Exception):
    """Only the user can tell what a column is. The arguments are the doubt, and the option."""


def kind_of(
    cells: pa.ChunkedArray, is_missing: Callable[[pa.ChunkedArray], Mask], has_types: bool
) -> Kind | Unused:
    """``has_types`` says that the file could have held numbers as numbers."""
    if cells.null_count == len(cells):
        return Unused("it is empty")
    if holds_numbers(cells.type):
        return "number"
    if holds_dates(cells.type):
        return "date"
    if holds_vectors(cells.type):
        return "vector" if vector_width(cells) else Unused("its lists differ in length")
    if pa.types.is_binary(cells.type):  # older programs do not mark their text as such
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.string())
    if cells.type != pa.string():
        return Unused(f"it holds {cells.type}, which is neither numbers nor text")
    if cells.nbytes > _PROSE_BYTES * len(cells):
        return Unused("it holds free text", "--text")
    # A spread of rows settles most columns of numbers, and spares counting all their values.
    cells = cells.cast(pa.large_string()).fill_null("")
    spread = pc.unique(cells.take(np.arange(0, len(cells), len(cells) // _SAMPLED_ROWS + 1)))
    if len(spread) > _FEW and is_number(spread).mean() > _NEARLY_ALL:
        return "number"
    counted = pc.value_counts(cells)
    present = counted.filter(~is_missing(counted.field("values")))
    return _kind_of_text(present.field("values"), present.field("counts").to_numpy(), has_types)


def _kind_of_text(texts: pa.Array, counts: Floats, has_types: bool) -> Kind | Unused:
    """Takes the different texts that are not missing, and how often each occurs."""
    if not len(texts):
        return Unused("it is empty")
    if 2 * counts[is_date(texts)].sum() > counts.sum():
        return "date"
    if len(texts) > _FEW and matching(texts, _TIME_OF_DAY).mean() > _NEARLY_ALL:
        return Unused("it holds times without dates", "--text")
    is_word = ~(is_number(texts) | matching(texts, "(?i)^(true|false)$"))
    words = counts[is_word].sum()
    if len(texts) <= _FEW and (has_types or words > max(_STRAY_COUNT, _STRAY_SHARE * counts.sum())):
        return "text"
    is_mostly_words = 2 * words > counts.sum() and 2 * is_word.sum() >= len(texts)
    has_many_words = is_word.sum() > max(_FEW, (1 - _NEARLY_ALL) * len(texts))
    return "text" if is_mostly_words or has_many_words else "number"


def vector_width(cells: pa.ChunkedArray) -> int:
    """The length of nearly all the lists, or 0."""
    counts = np.bincount(pc.list_value_length(cells).fill_null(0).to_numpy())
    counts[0] = 0
    return int(counts.argmax()) if counts.max() > _NEARLY_ALL * counts.sum() else 0


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def is_id(name: str, cells: pa.ChunkedArray) -> bool:
    """Whatever its name, a column of fractions is a measurement, and one of two values a flag."""
    if not (is_id_name(name) or _INDEX_NAME.search(name)) or not holds_text(cells.type):
        return False
    texts = pc.unique(as_text(cells, name).cast(pa.large_string()))
    texts = texts.filter(pc.not_equal(texts, ""))
    is_flag = len(texts) <= 2 < len(cells)
    return not is_flag and 2 * matching(texts, _FRACTION).sum() <= len(texts)


def why_not_categories(texts: list[str], present: int, rows: int) -> Unused | None:
    """Takes a column's different texts, and how many of its cells are not missing."""
    if len(texts) == 1 and 1 < rows == present:
        return Unused("it is the same in every row", "--text")
    distinct = pa.array(texts, pa.large_string())
    quantities = matching(distinct, _QUANTITY) & ~is_number(distinct)
    if quantities.sum() > _NEARLY_ALL * len(texts) and (
        len(texts) > _FEW or matching(distinct, r"\d[.,]\d").any()
    ):
        example = texts[quantities.argmax()]
        raise DoubtError(f"values such as {example!r} are not plain numbers", "--text")
    if len(texts) == rows > 2 or len(texts) > max(_FEW, present / 2):
        return Unused("most of its values occur once, as IDs and free text do", "--text")
    return None


def why_not_measurements(name: str, values: Floats) -> Unused | None:
    """A row number would give the label away in a table that is sorted by it."""
    values = values[np.isfinite(values)]
    count = len(values)
    if count < 2 or (values % 1).any():
        return None
    # A row that was pasted twice repeats its number.
    repeats = count - len(np.unique(values))
    if repeats > count // 20:
        return None
    span = np.ptp(values) + 1
    # Among so many measurements in so narrow a range, far more pairs would be equal by chance.
    is_too_dense = count * (count - 1) / 2 / span > 10 + 4 * repeats
    if _SERIAL_NAME.search(name) or is_too_dense or (span == count and count >= 5):
        return Unused("it looks like a row number or an ID", "--numeric")
    steps = np.diff(values)
    if count >= 10 and ((steps > 0).all() or (steps < 0).all()):
        doubt = "its whole numbers all differ and are in order, so it may be an ID"
        raise DoubtError(doubt, "--numeric")
    return None


def are_numbers(labels: list[str]) -> bool:
    return len(labels) > 1 and bool(is_number(pa.array(labels)).all())


def looks_continuous(labels: list[str], rows: int) -> bool:
    """Whether a numeric target's different values are too many to be classes."""
    has_fractions = any(re.search(r"[.,]\d*[1-9]", label) for label in labels)
    return len(labels) > (min(10, rows / 2) if has_fractions else min(_FEW, max(5, rows / 2)))
