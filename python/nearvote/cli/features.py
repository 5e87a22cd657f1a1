"""Choosing and reading the features of a training table."""

from argparse import Namespace

import numpy as np
import pyarrow as pa

from nearvote._base.spelling import Vocabulary, listing, quoted
from nearvote.cli import roles
from nearvote.cli.messages import tell
from nearvote.cli.tables.cells import CellReader, Values
from nearvote.cli.tables.kinds import holds_vectors
from nearvote.cli.tables.table import Block

_NEEDS_LEARNING = " (a fixed metric takes no missing cell, but --metric learned does)"


class Features:
    """The columns that may be features, each with the kind that its cells or an option give it.

    Under a fixed metric, dates and mostly empty columns are left out, and a missing cell is bad.
    """

    def __init__(
        self,
        reader: CellReader,
        block: Block,
        places: list[int],
        options: Namespace,
        is_fixed: bool,
    ) -> None:
        self._reader = reader
        self._block = block
        self._is_fixed = is_fixed
        self._takes_missing = not is_fixed or options.metric == "nan_euclidean"
        self._header = reader.table.header
        self._numeric = set(reader.table.find(options.numeric))
        self._text = set(reader.table.find(options.text))
        self._insisted = self._numeric | self._text | set(reader.table.find(options.features))
        kinds = {place: self._kind(place) for place in places}
        self._kinds = {
            place: kind for place, kind in kinds.items() if not self._leaves_out(place, kind)
        }

    def places_of(self, kind: roles.Kind) -> list[int]:
        return [place for place, each in self._kinds.items() if each == kind]

    def read(self) -> dict[int, Values]:
        """The columns that turn out to be features. The others are named in messages."""
        readers = {
            "number": self._numbers,
            "text": self._texts,
            "date": self._dates,
            "vector": self._vectors,
        }
        found: dict[int, Values] = {}
        for place, kind in self._kinds.items():
            fault_count = len(self._block.faults)
            try:
                values = readers[str(kind)](place)
            except roles.DoubtError as error:
                doubt, flag = error.args
                name = quoted(self._header[place])
                raise ValueError(
                    f"{self._reader.where(place)}: {doubt}. Leave the column out with --drop "
                    f"{name}, or use it as it is with {flag} {name}."
                ) from None
            if isinstance(values, roles.Unused):
                self._leaves_out(place, values)
                del self._block.faults[fault_count:]
            else:
                found[place] = values
                if not self._takes_missing:
                    self._reader.require(self._block, place, values, _NEEDS_LEARNING)
        return found

    def _kind(self, place: int) -> roles.Kind | roles.Unused:
        cells, name = self._block.columns[place], self._header[place]
        if place in self._text:
            return "text"
        if place in self._numeric:
            return "vector" if holds_vectors(cells.type) else "number"
        if not name:
            return roles.Unused("it has no name")
        kind = roles.kind_of(cells, self._reader.is_missing, self._reader.table.separator is None)
        if place not in self._insisted and roles.is_id(name, cells):
            return roles.Unused("it is an ID", "--numeric" if kind == "number" else "--text")
        if self._is_fixed and (kind == "date" or pa.types.is_temporal(cells.type)):
            if place in self._insisted:
                return "text"
            return roles.Unused(
                "it holds dates or times, which only a learned metric takes", "--text"
            )
        return kind

    def _leaves_out(self, place: int, unused: roles.Kind | roles.Unused) -> bool:
        if not isinstance(unused, roles.Unused):
            return False
        name = quoted(self._header[place]) if self._header[place] else place + 1
        advice = f" To use it, add {unused.flag} {name}." if unused.flag else ""
        tell(f"column {name} is not used: {unused.reason}.{advice}")
        return True

    def _numbers(self, place: int) -> Values | roles.Unused:
        name = self._header[place]
        advice = (
            f" (if the column holds categories, add --text {quoted(name)}; if that stands for no "
            "value, name it with --missing)"
        )
        values = self._reader.numbers(self._block, place, advice)
        if place in self._insisted:
            return values
        unused = self._why_too_empty(int((~np.isnan(values)).sum()), "--numeric")
        return unused or roles.why_not_measurements(name, values) or values

    def _texts(self, place: int) -> Values | roles.Unused:
        values = self._reader.categories(self._block, place)
        if place in self._text:
            return values
        # Under a fixed metric, a category such as NA serves better than a bad row would.
        if not self._is_fixed:
            values = self._reader.without_markers(values)
        present = int((values.codes >= 0).sum())
        unused = roles.why_not_categories(values.values, present, len(self._block))
        if place not in self._insisted and (
            unused := self._why_too_empty(present, "--text") or unused
        ):
            return unused
        if alike := Vocabulary(sorted(values.values)).look_alikes():
            doubt = f"{listing(alike[0])} may be one category, spelled in different ways"
            raise roles.DoubtError(doubt, "--text")
        return values

    def _dates(self, place: int) -> Values | roles.Unused:
        return self._reader.dates(self._block, place)

    def _vectors(self, place: int) -> Values | roles.Unused:
        width = roles.vector_width(self._block.columns[place])
        if not width:
            return roles.Unused("its lists differ in length")
        return self._reader.vectors(self._block, place, width)

    def _why_too_empty(self, present: int, flag: str) -> roles.Unused | None:
        if not present:
            return roles.Unused("it is empty")
        if not self._takes_missing and 2 * present < len(self._block):
            return roles.Unused("most of its cells are empty", flag)
        return None
