"""What a column of a training table is: numbers, categories, or no feature at all."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearvote._base.types import Floats
from nearvote.cli.tables.cells import MISSING, holds_numbers
from nearvote.cli.tables.numbers import is_number, matching

_MONTH = r"(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DAYS = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?",
    rf"\d\d?[-. ]+{_MONTH}[- ]\d\d(\d\d)?",
    rf"{_MONTH} \d\d?,? \d{{4}}",
]
_TIME = r"\d\d?:\d\d[-+:.,\d apmzutc]*"
_DATE = rf"(?i)^(({'|'.join(_DAYS)})([t ,]+{_TIME})?|{_TIME})$"
_DATE_NAME = re.compile(r"(?i)(^|[\W_])dat(e|um)($|[\W_])")
_SERIAL_1950, _SERIAL_2100 = 18_264, 73_051
#: Such as "12 kg", "<0.5" and "5-": numbers to a reader, so not categories.
_QUANTITY = r"^([<>~]=?\s*|[A-Z]{3}\s)?[-+]?\p{Nd}[\p{Nd}., ]*(-|\s*[^\d\s-]{1,6})?$"
#: With no more distinct values than this, quantities may well be categories, such as "2nd".
_FEW = 20

#: An ID, whatever its values are; and a name that is an ID's only if hardly a value is repeated.
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(index|row[\W_]?(no|nr|num|number))$)"
    r"|[a-z]I[Dd]$|^(Unnamed: |__index_level_)\d"
)
_SERIAL_NAME = re.compile(
    r"(?i)id$|^#$|(^|[\W_])(index|idx|row|no|nr|num|number|key|code)\.?$|^row"
)


@dataclass(frozen=True)
class Unused:
    reason: str
    #: The option that makes a feature of the column all the same, if there is one.
    flag: str | None = None


def why_unusable(name: str, cells: pa.ChunkedArray) -> Unused | None:
    if not name:
        return Unused("it has no name")
    is_text = cells.type == pa.string()
    empty = cells.null_count + (pc.sum(pc.equal(cells, ""), min_count=0).as_py() if is_text else 0)
    if empty == len(cells):
        return Unused("it is empty")
    if 2 * empty > len(cells):
        return Unused("most of its cells are empty", "--numeric" if is_numeric(cells) else "--text")
    if pa.types.is_temporal(cells.type):
        return Unused("it holds dates or times", "--text")
    if pa.types.is_nested(cells.type):
        return Unused("it holds lists or records")
    return None


def is_numeric(cells: pa.ChunkedArray) -> bool:
    """Whether numbers make up half the cells that are not missing, or most distinct values."""
    if holds_numbers(cells.type) or pa.types.is_decimal(cells.type):
        return True
    if cells.type != pa.string():
        return False
    # A spread of rows is enough: a stray word is found when the whole column is read.
    spread = cells.take(np.arange(0, len(cells), len(cells) // 1000 + 1))
    if is_number(spread).mean() > 0.9:
        return True
    counted = pc.value_counts(cells)
    texts, counts = counted.field("values"), counted.field("counts").to_numpy()
    present = ~pc.is_in(pc.utf8_lower(texts), pa.array(MISSING)).to_numpy(zero_copy_only=False)
    numbers = is_number(texts) | matching(texts, "(?i)^(true|false)$")
    if not numbers.any():
        return False
    return 2 * counts[numbers].sum() >= counts[present].sum() or 2 * numbers.sum() > present.sum()


def why_not_categories(texts: pa.ChunkedArray) -> Unused | None:
    """Raises ValueError, with the rest of a sentence, where only the user can tell."""
    distinct = pc.unique(texts)
    if matching(distinct, _DATE).mean() > 0.5:
        return Unused("it holds dates or times", "--text")
    if len(distinct) == 1 < len(texts):
        return Unused("it is the same in every row", "--text")
    quantities = matching(distinct, _QUANTITY)
    if quantities.mean() > 0.9 and (len(distinct) > _FEW or matching(distinct, r"\d[.,]\d").any()):
        example = distinct[quantities.argmax()].as_py()
        raise ValueError(f"values such as {example!r} are not plain numbers")
    if len(distinct) == len(texts) > 2 or len(distinct) > max(_FEW, len(texts) / 2):
        return Unused("most of its values occur once, as IDs and free text do", "--text")
    return None


def why_not_measurements(name: str, values: Floats) -> Unused | None:
    """Raises ValueError, with the rest of a sentence, where only the user can tell."""
    values = values[np.isfinite(values)]
    count = len(values)
    if count < 2 or (values % 1).any():
        return None
    if _ID_NAME.search(name):
        return Unused("it looks like an ID", "--numeric")
    if _DATE_NAME.search(name) and values.min() > _SERIAL_1950 and values.max() < _SERIAL_2100:
        return Unused("it holds dates, as a spreadsheet's day numbers", "--numeric")
    # A row that was pasted twice repeats its ID.
    repeats = count - len(np.unique(values))
    if repeats > count // 20:
        return None
    span = np.ptp(values) + 1
    # Among so many measurements in so narrow a range, far more pairs would be equal by chance.
    is_too_dense = count * (count - 1) / 2 / span > 10 + 4 * repeats
    if _SERIAL_NAME.search(name) or is_too_dense or (span == count and count >= 5):
        return Unused("it looks like a row number or an ID", "--numeric")
    steps = np.diff(values)
    is_sorted = (steps > 0).all() or (steps < 0).all()
    is_long_code = (
        values.min() >= 1e6
        and len({len(f"{end:.0f}") for end in (values.min(), values.max())}) == 1
    )
    if count >= 10 and not repeats and (is_sorted or is_long_code):
        how = "are in order" if is_sorted else "are of one length"
        raise ValueError(f"its whole numbers all differ and {how}, so it may be an ID")
    return None


def looks_continuous(labels: list[str], rows: int) -> bool:
    """Whether a numeric target's different values are too many to be classes."""
    has_fractions = any(re.search(r"[.,]\d*[1-9]", label) for label in labels)
    return len(labels) > (min(10, rows / 2) if has_fractions else min(_FEW, max(5, rows / 2)))


def are_numbers_or_missing(labels: list[str]) -> bool:
    present = [label for label in labels if label.lower() not in MISSING]
    return len(present) > 1 and bool(is_number(pa.array(present)).all())
