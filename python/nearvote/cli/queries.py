"""A table, as batches of queries for a model."""

import sys
from argparse import Namespace
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.progress import row_progress
from nearvote._base.spelling import listing, quoted, source_columns, text_of
from nearvote._base.types import Mask, Rows
from nearvote._model.model import Model
from nearvote._space.cells import Cells, as_coded
from nearvote._space.columns import CategoryColumn, Column, TextColumn, side_by_side
from nearvote._space.table import Table as ModelInput
from nearvote._space.table import as_floats
from nearvote._vote.task import label_columns
from nearvote.cli.background import one_ahead
from nearvote.cli.messages import counted, tell
from nearvote.cli.models import check_latitudes, label_texts
from nearvote.cli.tables.cells import CellReader
from nearvote.cli.tables.kinds import holds_vectors
from nearvote.cli.tables.layout import Expectation
from nearvote.cli.tables.reading import open_table
from nearvote.cli.tables.table import Block, Table

#: Features and answers, at most, in one batch.
_BATCH_CELLS = 2**22


@dataclass(frozen=True)
class _Source:
    """A table's column, and the model's columns that it fills: one, or one for each element."""

    place: int
    #: Where the first of them stands among the model's.
    start: int
    columns: Sequence[Column]
    is_vector: bool = False


@dataclass(frozen=True)
class Batch:
    """Some rows, and their cells as the model reads them. A faulty row's mean nothing."""

    block: Block
    cells: Rows
    #: Of the table, up to these rows. None if its length is not known.
    share_read: float | None

    def queries(self, rows: Mask) -> ModelInput:
        cells = self.cells if rows.all() else self.cells[np.flatnonzero(rows)]
        return ModelInput(cells.shape, cells, is_read=True)


class Queries:
    """The model's columns in one table, and the places of ``others`` that the command wants."""

    def __init__(
        self, model: Model, reader: CellReader, others: Sequence[str], options: Namespace
    ) -> None:
        self.reader = reader
        self.other_places = reader.table.find(others)
        self._space = model.space
        self._sources = _find_sources(model, reader.table, self.other_places, options)
        self._known = {
            source.place: frozenset(column.known)
            for source in self._sources
            if isinstance(column := source.columns[0], CategoryColumn)
        }
        self._allows_new: bool = options.allow_new_categories
        self._has_threads: bool = options.threads != 1
        #: By place: how many cells had a new category, and the first of those.
        self._new_categories: dict[int, tuple[int, str]] = {}

    def batches(
        self, answer_width: int, shows_progress: bool, number_places: Sequence[int] = ()
    ) -> Generator[Batch, None, None]:
        """``number_places`` are those of the other columns that will be read as numbers."""
        table, done = self.reader.table, 0
        batches = self._read(answer_width, number_places)
        if self._has_threads and table.share_read() is not None:
            batches = one_ahead(batches)
        shown = shows_progress and sys.stderr.isatty()
        with row_progress("predicting", shown) as draw, closing(batches):
            for batch in batches:
                yield batch
                done += len(batch.block)
                draw(done, batch.share_read)

    def _read(
        self, answer_width: int, number_places: Sequence[int]
    ) -> Generator[Batch, None, None]:
        table, others = self.reader.table, set(self.other_places)
        numbers = {*self._places_of("number"), *number_places}
        as_typed = {*others, *self._places_of("category", "date", "text")} - {*number_places}
        places = [*(source.place for source in self._sources), *self.other_places]
        size = max(1, _BATCH_CELLS // (self._space.of_rows().width + answer_width))
        coded = self._known.keys() - others - numbers
        for whole in table.blocks(places, numbers - as_typed, coded):
            self.reader.settle_decimal_mark(whole, [*numbers])
            for block in whole.parts(size):
                yield Batch(block, self._cells(block), table.share_read())

    def report(self) -> None:
        for place, (count, first) in self._new_categories.items():
            tell(
                f"{self.reader.where(place)}: {counted(count, 'cell')} with a category that the "
                f"model has not seen, and takes as none of its own. The first is {quoted(first)}."
            )
        self.reader.report_bad_rows()

    def _places_of(self, *kinds: str) -> list[int]:
        plain = (source for source in self._sources if not source.is_vector)
        return [source.place for source in plain if source.columns[0].kind in kinds]

    def _cells(self, block: Block) -> Rows:
        reader, space = self.reader, self._space
        given = {s.start: self._given(block, s) for s in self._sources if not s.is_vector}
        columns: list[Any] = [np.zeros(len(block), bool)] * space.width
        for source in self._sources:
            place, start, column = source.place, source.start, source.columns[0]
            if isinstance(column, TextColumn):
                columns[start] = column.texts(given[start])
                continue
            if source.is_vector:
                values = reader.vectors(block, place, len(source.columns))
                columns[start : start + len(source.columns)] = values.T
            else:
                values = columns[start] = reader.read(block, place, column, given[start])
            if isinstance(column, CategoryColumn) and not self._allows_new:
                self._mind_new(block, place, column, given[start], values)
            if not space.takes_missing_cells:
                cause = " (this model's fixed metric takes no missing cell)"
                reader.require(block, place, values, cause)
            if start == 0 and space.geometry.name == "haversine":
                check_latitudes(block, place, values, getattr(column, "factor", 1))
            if source.is_vector and len(source.columns) == space.width:
                return as_floats(values)
        return side_by_side(columns, (len(block), space.width), not space.geometry.is_learned)

    def _given(self, block: Block, source: _Source) -> Cells:
        place, kind = source.place, source.columns[0].kind
        try:
            cells = self.reader.cells(block, place, kind, self._known.get(place, ()))
        except TypeError as error:
            raise ValueError(f"{self.reader.where(place)} cannot be read. {error}") from None
        if kind == "date":
            self.reader.settle_date_order(cells)
        return cells

    def _mind_new(
        self, block: Block, place: int, column: CategoryColumn, cells: Cells, codes: NDArray[Any]
    ) -> None:
        """A category that the model has not seen is counted or, under a fixed metric, a fault."""
        if not (is_new := codes < 0).any():
            return
        coded = as_coded(cells)

        def text(row: int) -> str:
            return text_of(coded.values[coded.codes[row]])

        if self._space.takes_missing_cells:
            count, first = self._new_categories.get(place, (0, text(int(is_new.argmax()))))
            self._new_categories[place] = count + int(np.count_nonzero(is_new)), first
            return
        known = f"{listing(column.known, 6)} (--allow-new-categories accepts it)"
        block.flag(
            is_new,
            place,
            lambda row: f"{quoted(text(row))} is not one of the model's categories, {known}",
        )


@contextmanager
def open_queries(
    model: Model, others: Sequence[str], options: Namespace, remedy: str
) -> Iterator[Queries]:
    used = [column for column in model.space.described_columns() if column.kind != "ignored"]
    known = [text for each in used if isinstance(each, CategoryColumn) for text in each.known]
    labels = [label for each in label_columns(model.task) for label in label_texts(each.classes)]
    names = [each.name for each in used if model.space.names]
    expected = Expectation(
        names=[*(options.features or names), *others],
        separator=options.separator,
        has_header=not options.no_header,
        numbers=sum(each.kind in ("number", "date") for each in used),
        values=[*known, *labels],
    )
    with open_table(options, expected) as table:
        queries = Queries(model, CellReader(table, options, remedy), others, options)
        yield queries
    queries.report()


def _find_sources(
    model: Model, table: Table, others: list[int], options: Namespace
) -> list[_Source]:
    """By name where the model and the table both have names, and otherwise by position."""
    every = model.space.described_columns()
    rest = [place for place, name in enumerate(table.header) if name and place not in others]
    is_unnamed = options.no_header or not table.has_names
    # Where positions count, the table may hold the ignored columns or go without them.
    by_position = options.features or (rest if is_unnamed or not model.space.names else ())
    starts = [
        i for i, c in enumerate(every) if c.kind != "ignored" or len(by_position) == len(every)
    ]
    columns = [every[start] for start in starts]
    names = model.space.names and [column.name for column in columns]
    lists = [place for place in rest if holds_vectors(table.type_of(place))]
    # Each of the table's columns fills so many of the model's as a vector, or one if that is 0.
    widths = [0] * len(columns)
    if options.features:
        places = table.find(options.features)
        if any(holds_vectors(table.type_of(place)) for place in places):
            grouped = [width for _, width in source_columns(names or ())]
            widths = [len(columns)] if len(places) == 1 else grouped or widths
        if len(places) != len(widths):
            given = counted(len(places), "column")
            raise ValueError(f"--features names {given}, but the model takes {len(widths):,}.")
    elif names and not (is_unnamed and len(rest) == len(columns)):
        wanted = source_columns(names, table.header)
        places, widths = table.find([name for name, _ in wanted]), [width for _, width in wanted]
    elif len(lists) == 1:
        places, widths = lists, [len(columns)]
    elif len(places := rest) != len(columns):
        raise ValueError(
            f"the model takes {counted(len(columns), 'unnamed column')}, but {table.name} has "
            f"{len(rest):,}: {listing([table.header[place] for place in rest])}. Name the model's "
            "columns, in order, with --features."
        )
    sources, at = [], 0
    for place, width in zip(places, widths, strict=True):
        if width or columns[at].kind != "ignored":
            sources.append(_Source(place, starts[at], columns[at : at + (width or 1)], width > 0))
        at += width or 1
    return sources
