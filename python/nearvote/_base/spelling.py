"""Finding a column name, a category or a label that was typed or saved a little differently."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from numbers import Real

_POINT_AT_END = re.compile(r"^(-?\d+)\.0$|^(.+)\.$")
_ELEMENT = re.compile(r"(?s)(.+)\[\d+\]")
# Only after a letter: x1_1 is not x11.
_WORD_GAP = re.compile(r"(?<=[^\W\d_])[ _.](?=[^\W_])")


def _folded(text: str) -> str:
    """What is left without case, stray spaces and Unicode's alternative forms."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def column_key(text: str) -> str:
    """Databases and R also rewrite "unit price" as unit_price, unitPrice or unit.price."""
    return _WORD_GAP.sub("", _folded(text))


def value_key(text: str) -> str:
    """A data frame writes 1 as 1.0 beside a missing cell. But 007 is not 7, nor is 1.10 1.1."""
    return _POINT_AT_END.sub(r"\1\2", _folded(text))


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


class Vocabulary:
    """Known texts. One that is spelled the same always wins over one that is only alike."""

    def __init__(self, texts: Iterable[str], key: Callable[[str], str] = value_key) -> None:
        self.texts = list(texts)
        self._key = key
        self._same: dict[str, list[int]] = defaultdict(list)
        self._alike: dict[str, list[int]] = defaultdict(list)
        for place, text in enumerate(self.texts):
            self._same[tidy(text)].append(place)
            self._alike[key(text)].append(place)

    def matches(self, cell: object) -> list[int]:
        """A number has lost its spelling, so it matches each text that has its value."""
        text = str(cell)
        found = self._same.get(tidy(text)) or self._alike.get(self._key(text), [])
        return (
            self._by_value.get(float(cell), []) if not found and isinstance(cell, Real) else found
        )

    def place(self, cell: object) -> int:
        """The place of the only match, or -1."""
        found = self.matches(cell)
        return found[0] if len(found) == 1 else -1

    @cached_property
    def _by_value(self) -> dict[float, list[int]]:
        places = defaultdict(list)
        for place, text in enumerate(self.texts):
            with suppress(ValueError):
                # Beyond 2**53, different whole numbers are the same float.
                if abs(value := float(text)) < 2**53:
                    places[value].append(place)
        return places

    def look_alikes(self) -> list[list[str]]:
        groups = (places for places in self._alike.values() if len(places) > 1)
        return [[self.texts[place] for place in places] for places in groups]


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
