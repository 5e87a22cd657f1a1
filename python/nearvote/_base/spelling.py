"""Finding a column name, a category or a label that was typed or saved a little differently."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import timezone
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import groupby
from numbers import Real
from typing import Any

import numpy as np

from nearvote._base.notation import (
    CLOCK,
    DATE_START,
    FLAGS,
    PLAIN_NUMBER,
    DoubtError,
    date_in,
    number_in,
)

#: From here on, different whole numbers are the same float.
EXACT_IN_FLOAT = 2**53
#: No number or date is written with more characters.
_LONGEST_VALUE = 100
_ELEMENT = re.compile(r"(?s)(.+)\[\d+\]")
# Only after a letter: x1_1 is not x11.
_WORD_GAP = re.compile(r"(?<=[^\W\d_])[ _.](?=[^\W_])")


def _folded(text: str) -> str:
    """What is left without case, stray spaces and Unicode's alternative forms."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def column_key(text: str) -> str:
    """Databases and R also rewrite "unit price" as unit_price, unitPrice or unit.price."""
    return _WORD_GAP.sub("", _folded(text))


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.rstrip("\0").strip())  # some exports pad with NUL


def text_of(value: Any) -> str:
    """A value's usual spelling. That of a whole number has no point, even if it is a float."""
    if isinstance(value, str):
        return tidy(str.__str__(value))
    if isinstance(value, bytes):
        return tidy(value.decode(errors="backslashreplace"))
    if isinstance(value, int | np.bool_):
        return str(value)
    is_whole = isinstance(value, Real | Decimal) and float(value).is_integer()
    return str(int(value)) if is_whole and value == int(value) else str(value)


@lru_cache(2**16)
def value_key(text: str) -> float | str:
    """What the spellings of a value share: 7, 007 and 7.0; True and 1; Köln and KÖLN."""
    folded = _folded(text).removesuffix(".") or text
    if len(folded) > _LONGEST_VALUE:
        return folded
    if PLAIN_NUMBER.fullmatch(folded):
        number = float(folded)
        if number.is_integer():
            return int(Decimal(folded))
        # A float32 that has been widened stands for its shortest digits.
        is_narrow = abs(number) < 2**24 and float(np.float32(number)) == number
        return float(str(np.float32(number))) if is_narrow else number
    if not DATE_START.match(folded):  # a time of day starts alike
        return FLAGS.get(folded, folded)
    with suppress(DoubtError, OverflowError):
        if date := date_in(folded, None):
            return (date.astimezone(timezone.utc) if date.tzinfo else date).isoformat()
        if ":" in folded and (clock := number_in(folded, ".")) and clock[1] == CLOCK:
            return clock[0]
    return folded


def in_order(texts: Sequence[str]) -> list[str]:
    """Sorted by value, so that the spelling has no bearing. Numbers come first."""
    keys = zip(map(value_key, texts), texts, strict=True)
    ranked = sorted_in_steps([(isinstance(key, str), key, text) for key, text in keys])
    return [text for _, _, text in ranked]


def sorted_in_steps(items: list[Any]) -> list[Any]:
    """Ctrl-C cannot stop a sort, but it can come between those of the halves and their merge."""
    if (half := len(items) // 2) < 2**15:
        return sorted(items)
    return sorted(sorted_in_steps(items[:half]) + sorted_in_steps(items[half:]))


class Vocabulary:
    """Known texts. One that is spelled the same always wins over one that is only alike."""

    def __init__(self, texts: Iterable[str], key: Callable[[str], Hashable] = value_key) -> None:
        self.texts = list(texts)
        self._key = key

    def matches(self, cell: object) -> list[int]:
        text = text_of(cell)
        return self._same.get(text) or self._alike.get(self._key(text), [])

    def place(self, cell: object) -> int:
        """The place of the only match, or -1."""
        found = self.matches(cell)
        return found[0] if len(found) == 1 else -1

    def look_alikes(self) -> list[list[str]]:
        groups = (places for places in self._alike.values() if len(places) > 1)
        return [[self.texts[place] for place in places] for places in groups]

    @cached_property
    def _same(self) -> dict[Hashable, list[int]]:
        return self._places_by(tidy)

    @cached_property
    def _alike(self) -> dict[Hashable, list[int]]:
        return self._places_by(self._key)

    def _places_by(self, key: Callable[[str], Hashable]) -> dict[Hashable, list[int]]:
        places = defaultdict(list)
        for place, text in enumerate(self.texts):
            places[key(text)].append(place)
        return places


def find_columns(wanted: Sequence[str], header: Iterable[str]) -> list[int]:
    """The place in ``header`` of each wanted name. No column answers to two different names."""
    names = Vocabulary(header, column_key)
    found = {name: names.matches(name) for name in wanted}
    for name, places in found.items():
        if len(places) > 1:
            raise ValueError(f"{len(places)} columns are called {name!r}; rename all but one.")
    owners: dict[int, str] = {}
    for name, places in found.items():
        if places and (places[0] not in owners or tidy(names.texts[places[0]]) == tidy(name)):
            owners[places[0]] = name
    served = set(owners.values())
    if missing := [name for name in found if name not in served]:
        raise ValueError(
            f"there is no column {listing(missing)}. The columns are {listing(names.texts)}."
        )
    return [found[name][0] for name in wanted]


def element_names(name: str, width: int) -> list[str]:
    """The names of the features that a column of vectors gives."""
    return [f"{name}[{i}]" for i in range(width)]


def source_columns(names: Sequence[str], header: Iterable[str] = ()) -> list[tuple[str, int]]:
    """Undoes ``element_names``: each column's name, and its vectors' length or 0.

    The elements stay apart if ``header`` has them as columns of their own.
    """
    present = set(map(column_key, header))
    found = []
    for stem, run in groupby(names, lambda name: (m := _ELEMENT.fullmatch(name)) and m[1]):
        members = list(run)
        if (
            stem
            and members == element_names(stem, len(members))
            and column_key(members[0]) not in present
        ):
            found.append((stem, len(members)))
        else:
            found += [(name, 0) for name in members]
    return found


def quoted(text: str) -> str:
    """Short enough for a message, with control characters spelled out."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(texts: list[str], most: int = 12) -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + rest
