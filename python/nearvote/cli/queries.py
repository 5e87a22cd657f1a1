"""A table, as batches of queries for a model."""

import sys
from argparse import Namespace
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np

from nearvote._base.progress import row_progress
from nearvote._base.spelling import Vocabulary, listing, quoted, source_columns
from nearvote._base.types import Mask
from nearvote._model.model import Model
from nearvote._space.columns import (
    Column,
    DateColumn,
    NumberColumn,
    TextColumn,
    encoded_width,
)
from nearvote._space.table import Table as ModelInput
from nearvote._vote.task import label_columns
from nearvote.cli.background import one_ahead
from nearvote.cli.limits import MAX_MAGNITUDE
from nearvote.cli.messages import counted, tell
from nearvote.cli.models import check_latitudes, label_texts, model_input
from nearvote.cli.tables.cells import CellReader, Texts, Values, only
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
    columns: Sequence[Column]
    is_vector: bool = False


@dataclass(frozen=True)
class Batch:
    """Some rows of the table, and their features. Those of a row with a fault mean nothing."""

    block: Block
    features: list[Values]
    #: Of the table, up to these rows. None if its length is not known.
    share_read: float | None

    def queries(self, rows: Mask) -> ModelInput:
        return model_input([only(values, rows) for values in self.features])


class Queries:
    """The model's columns in one table, and the places of ``others`` that the command wants."""

    def __init__(
        self, model: Model, reader: CellReader, others: Sequence[str], options: Namespace
    ) -> None:
        self.reader = reader
        self.other_places = reader.table.find(others)
        self._space = model.space
        self._sources = _find_sources(model, reader.table, self.other_places, options)
        self._vocabularies = {
            column.name: Vocabulary(column.categories)
            for column in model.space.columns or ()
            if isinstance(column, TextColumn)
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
        table, space = self.reader.table, self._space
        numbers, dates = (
            [*self._places_of(NumberColumn), *number_places],
            self._places_of(DateColumn),
        )
        places = [*(source.place for source in self._sources), *self.other_places]
        as_typed = {*self.other_places, *self._places_of(TextColumn)} - {*number_places}
        is_one_hot = space.columns and not space.geometry.is_learned
        width = encoded_width(space.columns or ()) if is_one_hot else space.width
        for whole in table.blocks(places, set(numbers) - as_typed):
            self.reader.settle_decimal_mark(whole, numbers)
            self.reader.settle_date_order(whole, dates)
            for block in whole.parts(max(1, _BATCH_CELLS // (width + answer_width))):
                features = [self._values(block, source) for source in self._sources]
                if space.geometry.name == "haversine":
                    factor = getattr(self._sources[0].columns[0], "factor", 1)
                    check_latitudes(block, places[0], features[0], factor)
                yield Batch(block, features, table.share_read())

    def report(self) -> None:
        for place, (count, first) in self._new_categories.items():
            tell(
                f"{self.reader.where(place)}: {counted(count, 'cell')} with a category that the "
                f"model has not seen, and takes as none of its own. The first is {quoted(first)}."
            )
        self.reader.report_bad_rows()

    def _places_of(self, kind: type) -> list[int]:
        plain = (source for source in self._sources if not source.is_vector)
        return [source.place for source in plain if isinstance(source.columns[0], kind)]

    def _values(self, block: Block, source: _Source) -> Values:
        reader, place, column = self.reader, source.place, source.columns[0]
        values: Values
        if source.is_vector:
            values = reader.vectors(block, place, len(source.columns))
        elif isinstance(column, TextColumn):
            values = self._categories(block, place, column)
        elif isinstance(column, DateColumn):
            values = reader.dates(block, place)
        else:
            # The limit holds for the scaled value.
            limit = MAX_MAGNITUDE / max(2 * abs(column.factor), 1)
            values = reader.numbers(block, place, limit=limit)
        if not self._space.takes_missing_cells:
            reader.require(
                block, place, values, " (this model's fixed metric takes no missing cell)"
            )
        return values

    def _categories(self, block: Block, place: int, column: TextColumn) -> Texts:
        """Spelled as the model knows them."""
        known = self._vocabularies[column.name]
        cells = self.reader.without_markers(self.reader.categories(block, place), known)
        places = self.reader.places_in(known, cells, place)
        is_new = (cells.mapped(places) < 0) & (cells.codes >= 0)

        def describe(row: int) -> str:
            return (
                f"{quoted(cells.values[cells.codes[row]])} is not one of the model's categories, "
                f"{listing(known.texts, 6)} (--allow-new-categories accepts it)"
            )

        if is_new.any() and not self._allows_new:
            if self._space.takes_missing_cells:
                first = cells.values[cells.codes[is_new.argmax()]]
                count, first = self._new_categories.get(place, (0, first))
                self._new_categories[place] = count + int(np.count_nonzero(is_new)), first
            else:
                block.flag(is_new, place, describe)
        pairs = zip(places, cells.values, strict=True)
        return Texts(cells.codes, [known.texts[at] if at >= 0 else text for at, text in pairs])


@contextmanager
def open_queries(
    model: Model, others: Sequence[str], options: Namespace, remedy: str
) -> Iterator[Queries]:
    space = model.space
    texts = [column for column in space.columns or () if isinstance(column, TextColumn)]
    labels = [label for each in label_columns(model.task) for label in label_texts(each.classes)]
    expected = Expectation(
        names=[*(options.features or space.names or ()), *others],
        separator=options.separator,
        has_header=not options.no_header,
        numbers=space.width - len(texts),
        values=[*(category for column in texts for category in column.categories), *labels],
    )
    with open_table(options, expected) as table:
        queries = Queries(model, CellReader(table, options, remedy), others, options)
        yield queries
    queries.report()


def _find_sources(
    model: Model, table: Table, others: list[int], options: Namespace
) -> list[_Source]:
    """By name where the model and the table both have names, and otherwise by position."""
    columns, names = model.space.described_columns(), model.space.names
    rest = [place for place, name in enumerate(table.header) if name and place not in others]
    lists = [place for place in rest if holds_vectors(table.type_of(place))]
    is_unnamed = options.no_header or not table.has_names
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
    sources, start = [], 0
    for place, width in zip(places, widths, strict=True):
        sources.append(_Source(place, columns[start : start + (width or 1)], width > 0))
        start += width or 1
    return sources
