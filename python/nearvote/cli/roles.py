"""Which columns of a training table are IDs, and whether a target looks like classes."""

import re

import numpy as np

from nearvote._base.notation import is_number
from nearvote._base.types import Floats
from nearvote.cli.tables.cells import CellReader, without
from nearvote.cli.tables.kinds import holds_text
from nearvote.cli.tables.table import Block

#: A numeric target with more different values than this is not taken for classes.
_MOST_CLASSES = 20
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")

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


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def is_id(reader: CellReader, block: Block, place: int) -> bool:
    """Whatever its name, a column of fractions is a measurement, and one of two values a flag."""
    name, kind = reader.table.header[place], reader.table.type_of(place)
    if not (is_id_name(name) or _INDEX_NAME.search(name)) or not holds_text(kind):
        return False
    texts = without(reader.spelled(block, place), reader.missing_words).values
    is_flag = len(texts) <= 2 < len(block)
    return not is_flag and 2 * sum(bool(_FRACTION.fullmatch(text)) for text in texts) <= len(texts)


def counts_rows(name: str, values: Floats) -> bool | None:
    """Whether numbers count the rows, which gives the label away in a table that is sorted by it.

    None stands for doubt.
    """
    values = values[np.isfinite(values)].astype(float)
    count = len(values)
    if count < 2 or (values % 1).any():
        return False
    # A row that was pasted twice repeats its number.
    repeats = count - len(np.unique(values))
    if repeats > count // 20:
        return False
    span = np.ptp(values) + 1
    # Among so many measurements in so narrow a range, far more pairs would be equal by chance.
    is_too_dense = count * (count - 1) / 2 / span > 10 + 4 * repeats
    if _SERIAL_NAME.search(name) or is_too_dense or (span == count and count >= 5):
        return True
    steps = np.diff(values)
    return None if count >= 10 and ((steps > 0).all() or (steps < 0).all()) else False


def are_numbers(labels: list[str]) -> bool:
    """Whether nearly all are."""
    return len(labels) > 1 and sum(map(is_number, labels)) > 0.9 * len(labels)


def looks_continuous(labels: list[str], rows: int) -> bool:
    """Whether a numeric target's different values are too many to be classes."""
    has_fractions = any(re.search(r"[.,]\d*[1-9]", label) for label in labels)
    most = min(10, rows / 2) if has_fractions else min(_MOST_CLASSES, max(5, rows / 2))
    return len(labels) > most
