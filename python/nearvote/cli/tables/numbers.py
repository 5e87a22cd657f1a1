"""Numbers as people and spreadsheets write them: 1234.5, 1.234,5, 12%, ($1,200.00)."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearvote._base.types import Floats, Mask

_SPACES = r" \x{a0}\x{202f}\x{2009}"
#: What may stand between groups of three digits, for each decimal mark.
_GROUPING = {".": rf"[,'\x{{2019}}{_SPACES}]", ",": rf"[.'\x{{2019}}{_SPACES}]"}
_NUMBER = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][-+]?\d+|%)?$"
    for mark, gap in _GROUPING.items()
}
_CURRENCY = rf"[{_SPACES}]*\p{{Sc}}[{_SPACES}]*"
#: Rewritten in this order: the typographic minus, currency signs, accountants' brackets and
#: their minus at the end (though not in the grade 2-), and a space before a per cent sign.
_DECORATIONS = [
    (r"\x{2212}", "-"),
    (rf"^([-(]?){_CURRENCY}|{_CURRENCY}(\)?)$", r"\1\2"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d[.,]\d+)-$", r"-\1"),
    (rf"[{_SPACES}]%$", "%"),
]
#: Digits and signs as East Asian keyboards type them. Normalising other cells would make 2² 22.
_FULL_WIDTH = r"^[-+.,]*[\x{ff01}-\x{ff19}][-+.,\x{ff01}-\x{ff19}]*$"
#: So many of a column's cells have a say on the decimal mark.
_WITNESSES = 2_000


class AmbiguousNumberError(Exception):
    """The arguments are the column's place and the cell's text."""


def is_number(texts: pa.ChunkedArray) -> Mask:
    """With either decimal mark."""
    bare = _undecorated(texts)
    return matching(bare, _NUMBER["."]) | matching(bare, _NUMBER[","])


def matching(texts: pa.ChunkedArray, pattern: str) -> Mask:
    found = pc.match_substring_regex(texts, pattern).fill_null(False)
    return found.to_numpy(zero_copy_only=False)


def decimal_mark(
    columns: Iterable[tuple[int, pa.ChunkedArray]], separator: str | None
) -> str | None:
    """The mark that most cells call for, or None if there is nothing but whole numbers."""
    votes = {".": 0, ",": 0}
    doubt = None
    for place, texts in columns:
        if not (_holds(texts, b".") or _holds(texts, b",")):
            continue
        marked = texts.filter(pc.or_(*(pc.match_substring(texts, mark) for mark in votes)))
        marked = marked.take(np.arange(0, len(marked), len(marked) // _WITNESSES + 1))
        bare = _undecorated(marked)
        point, comma = (matching(bare, _NUMBER[mark]) for mark in ".,")
        either = point & comma
        # 1.234 is a thousand and more only in countries whose files are not split by commas.
        if separator in (",", None):
            comma &= ~(either & matching(bare, r"\."))
            either = point & comma
        votes["."] += int((point & ~either).sum())
        votes[","] += int((comma & ~either).sum())
        if either.any() and not doubt:
            doubt = AmbiguousNumberError(place, marked[either.argmax()].as_py())
    if any(votes.values()):
        return "," if votes[","] > votes["."] else "."
    if doubt:
        raise doubt
    return None


def parse_numbers(
    texts: pa.ChunkedArray, mark: str, is_missing: Callable[[pa.ChunkedArray], Mask]
) -> Floats:
    """NaN stands for whatever is not a number. Plain numbers and missing cells are quickest."""
    if not _holds(texts, b"," if mark == "." else b"."):
        plain = texts if mark == "." else pc.replace_substring(texts, ",", ".")
        with suppress(pa.ArrowInvalid):
            return as_floats(plain)
        with suppress(pa.ArrowInvalid):
            return as_floats(pc.if_else(is_missing(texts), None, plain))
    bare = _undecorated(texts)
    valid = matching(bare, _NUMBER[mark])
    plain = pc.replace_substring_regex(pc.if_else(valid, bare, None), _GROUPING[mark], "")
    values = as_floats(pc.replace_substring(pc.replace_substring(plain, ",", "."), "%", "e-2"))
    # Among numbers, a lone "true" is a stray word.
    true, false = matching(texts, "(?i)^true$"), matching(texts, "(?i)^false$")
    return (
        np.where(true, 1.0, np.where(false, 0.0, values))
        if (true | false).sum() > valid.sum()
        else values
    )


def as_floats(cells: pa.ChunkedArray) -> Floats:
    """Narrow floats stay narrow. A decimal goes by way of its digits, which rounds correctly."""
    if pa.types.is_temporal(cells.type):
        fine = pa.time64("us") if pa.types.is_time(cells.type) else pa.duration("us")
        return as_floats(cells.cast(fine, safe=False).cast(pa.int64())) / 1e6
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())
    is_narrow = cells.type in (pa.float16(), pa.float32())
    return cells.cast(pa.float32() if is_narrow else pa.float64(), safe=False).to_numpy()


def _undecorated(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    is_wide = pc.match_substring_regex(texts, _FULL_WIDTH)
    if pc.any(is_wide).as_py():
        texts = pc.if_else(is_wide, pc.utf8_normalize(texts, "NFKC"), texts)
    for pattern, replacement in _DECORATIONS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _holds(texts: pa.ChunkedArray, character: bytes) -> bool:
    """Looks at all the characters at once, which is far quicker than cell by cell."""
    buffers = (chunk.buffers()[2] for chunk in texts.chunks)
    return any(character in buffer.to_pybytes() for buffer in buffers if buffer)
