"""A labelled table, as the columns and outcomes that a model is fitted on."""

import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearvote._base.spelling import Vocabulary, listing, quoted
from nearvote._base.types import Indices
from nearvote._space.encoding import Column, NumberColumn, TextColumn, encoded_width
from nearvote._storage.archive import physical_memory
from nearvote.cli import roles
from nearvote.cli.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_ENCODED_FEATURES
from nearvote.cli.messages import tell
from nearvote.cli.tables.cells import CellReader
from nearvote.cli.tables.reading import open_table
from nearvote.cli.tables.table import Block, Table, joined

# The encoded rows are held about this many times over while the scalings are compared.
_COPIES = 4
# A label is taken for a slip if one like it is so many times as common.
_SLIP_RATIO = 5
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class Examples:
    target: str
    columns: list[Column]
    #: Each column's numbers, or places among its categories.
    values: list[NDArray[Any]]
    outcomes: NDArray[Any]


def read_examples(options: Namespace) -> Examples:
    named = [options.target, *options.features, *options.drop, *options.numeric, *options.text]
    with open_table(options, named) as table:
        target, candidates = _choose_columns(table, options)
        reader = CellReader(table, options, "are left out")
        blocks = [
            block.only(reader.good_rows(block)) for block in table.blocks([target, *candidates])
        ]
    if not sum(map(len, blocks)):
        reader.report_bad_rows()
        raise ValueError(f"{table.name} has no rows to learn from.")
    return _Interpreter(reader, joined(blocks), options).examples(target, candidates)


def _choose_columns(table: Table, options: Namespace) -> tuple[int, list[int]]:
    (target,) = table.find([options.target])
    dropped = set(table.find(options.drop))
    chosen = table.find(options.features)
    if target in chosen:
        raise ValueError(f"the target {quoted(options.target)} cannot also be a feature.")
    if both := set(table.find(options.numeric)) & set(table.find(options.text)):
        raise ValueError(f"{quoted(table.header[min(both)])} cannot be both --numeric and --text.")
    places = dict.fromkeys(chosen or range(len(table.header)))
    candidates = [place for place in places if place != target and place not in dropped]
    table.find([table.header[place] for place in candidates if table.header[place]])  # no twins
    return target, candidates


class _Interpreter:
    """Decides what each column of a whole table is, and reads it so."""

    def __init__(self, reader: CellReader, block: Block, options: Namespace) -> None:
        self._reader = reader
        self._block = block
        self._header = reader.table.header
        self._task: str | None = options.task
        self._numeric = set(reader.table.find(options.numeric))
        self._text = set(reader.table.find(options.text))
        self._insisted = self._numeric | self._text | set(reader.table.find(options.features))

    def examples(self, target: int, candidates: list[int]) -> Examples:
        reader, block = self._reader, self._block
        usable = [place for place in candidates if self._is_usable(place)]
        numeric = {place: None for place in usable if self._is_numeric(place)}
        reader.settle_decimal_mark(block, [*numeric, *[target] * (self._task == "regression")])
        labels, outcomes = self._outcomes(target)
        found = {
            place: self._numbers(place) if place in numeric else self._texts(place)
            for place in usable
        }
        features = {place: feature for place, feature in found.items() if feature}
        if not features:
            raise ValueError(f"{reader.table.name} has no column to use as a feature.")

        good = reader.good_rows(block)
        reader.report_bad_rows()
        if not good.any():
            raise ValueError(f"{reader.table.name} has no rows to learn from.")
        columns: list[Column] = []
        values = []
        for place, (texts, cells) in features.items():
            cells = cells[good]
            if texts is None:
                columns.append(NumberColumn(self._header[place]))
            else:
                texts, cells = _sorted_in_use(texts, cells)
                columns.append(self._text_column(place, texts))
            values.append(cells)
        _require_room(columns, int(good.sum()))
        outcomes = (
            outcomes[good] if labels is None else self._labels(target, labels, outcomes[good])
        )
        return Examples(self._header[target], columns, values, outcomes)

    def _is_usable(self, place: int) -> bool:
        unused = roles.why_unusable(self._header[place], self._block.columns[place])
        return not self._leaves_out(place, None if place in self._insisted else unused)

    def _is_numeric(self, place: int) -> bool:
        if place in self._numeric | self._text:
            return place in self._numeric
        return roles.is_numeric(self._block.columns[place])

    def _leaves_out(self, place: int, unused: roles.Unused | None) -> bool:
        if unused:
            name = quoted(self._header[place]) if self._header[place] else place + 1
            advice = f" To use it, add {unused.flag} {name}." if unused.flag else ""
            tell(f"column {name} is not used: {unused.reason}.{advice}")
        return unused is not None

    @contextmanager
    def _asking(self, place: int, flag: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            name = quoted(self._header[place])
            raise ValueError(
                f"{self._reader.where(place)}: {error}. Leave the column out with --drop {name}, "
                f"or use it as it is with {flag} {name}."
            ) from None

    def _numbers(self, place: int) -> tuple[None, NDArray[Any]] | None:
        values, name = self._reader.values(self._block, place), self._header[place]
        if place not in self._insisted:
            with self._asking(place, "--numeric"):
                if self._leaves_out(place, roles.why_not_measurements(name, values)):
                    return None
        advice = f" (if the column holds categories, add --text {quoted(name)})"
        self._reader.check_numbers(self._block, place, values, advice)
        return None, values

    def _texts(self, place: int) -> tuple[list[str], Indices] | None:
        texts = self._reader.texts(self._block, place)
        if place not in self._text:
            with self._asking(place, "--text"):
                unused = roles.why_not_categories(texts)
            if place not in self._insisted and self._leaves_out(place, unused):
                return None
        return self._reader.distinct(self._block, place)

    def _text_column(self, place: int, categories: list[str]) -> TextColumn:
        column = TextColumn(self._header[place], tuple(categories))
        if column.width > MAX_CATEGORIES:
            raise ValueError(
                f"{self._reader.where(place)} has {column.width:,} categories; the limit is "
                f"{MAX_CATEGORIES:,}. Leave it out with --drop {quoted(column.name)}."
            )
        if place not in self._text and (alike := column.vocabulary.look_alikes()):
            with self._asking(place, "--text"):
                raise ValueError(
                    f"{listing(alike[0])} may be one category, spelled in different ways"
                )
        return column

    def _outcomes(self, place: int) -> tuple[list[str] | None, NDArray[Any]]:
        """The labels and each row's place among them, or None and the numbers."""
        reader, block = self._reader, self._block
        if self._task == "regression":
            values = reader.values(block, place)
            reader.check_numbers(block, place, values)
            return None, values
        labels, codes = reader.distinct(block, place)
        if place in self._text or not roles.is_numeric(block.columns[place]):
            return labels, codes
        if self._task is None and roles.looks_continuous(labels, len(block)):
            raise ValueError(
                f"{reader.where(place)} looks continuous: it has {len(labels):,} different "
                "numbers. Add --task regression, or --task classification if they are classes."
            )
        if roles.are_numbers_or_missing(labels):
            reader.check_labels(block, place, labels, codes, Vocabulary([]))
        return labels, codes

    def _labels(self, place: int, labels: list[str], codes: Indices) -> NDArray[Any]:
        """Integers and booleans keep their type, provided that they read back as typed."""
        labels, codes = _sorted_in_use(labels, codes)
        where, kind = self._reader.where(place), self._block.columns[place].type
        if len(labels) > MAX_CLASSES:
            raise ValueError(f"{where} has {len(labels):,} classes; the limit is {MAX_CLASSES:,}.")
        if place not in self._text:
            self._check_spellings(place, labels, codes)
        if pa.types.is_boolean(kind):
            return (np.array(labels) == "true")[codes]
        is_typed_text = self._reader.table.separator is None and kind == pa.string()
        if not is_typed_text and all(map(_PLAIN_INTEGER.fullmatch, labels)):
            return np.array([int(label) for label in labels])[codes]
        return np.array(labels, object)[codes]

    def _check_spellings(self, place: int, labels: list[str], codes: Indices) -> None:
        """Classes such as a and A may be meant, but a spelling that few rows have is suspect."""
        counts = dict(zip(labels, np.bincount(codes), strict=True))
        groups, where = Vocabulary(labels).look_alikes(), self._reader.where(place)
        for alike in groups:
            rare, *_, usual = sorted(alike, key=counts.__getitem__)
            if _SLIP_RATIO * counts[rare] <= counts[usual]:
                raise ValueError(
                    f"{where}: {quoted(rare)} may be a slip for {quoted(usual)}. Correct it, or "
                    f"keep both classes with --text {quoted(self._header[place])}."
                )
        if groups:
            tell(f"{where}: {listing(groups[0])} look alike, but are different classes.")


def _sorted_in_use(texts: list[str], codes: Indices) -> tuple[list[str], Indices]:
    """Sorted, so that the order of the rows has no bearing on the model."""
    in_use = sorted(np.unique(codes).tolist(), key=texts.__getitem__)
    places = np.zeros(len(texts), np.int64)
    places[in_use] = np.arange(len(in_use))
    return [texts[code] for code in in_use], places[codes]


def _require_room(columns: list[Column], rows: int) -> None:
    width = encoded_width(columns)
    widest = quoted(max(columns, key=lambda column: column.width).name)
    advice = f"Leave some columns out with --drop, such as {widest}."
    if width > MAX_ENCODED_FEATURES:
        raise ValueError(
            f"one-hot encoding gives {width:,} features; the limit is {MAX_ENCODED_FEATURES:,}. "
            + advice
        )
    if (needed := _COPIES * 8 * rows * width) > physical_memory():
        raise ValueError(
            f"{rows:,} rows of {width:,} features need about {needed / 1e9:,.0f} GB, which is more "
            f"than this machine's memory. {advice}"
        )
