"""A table as batches of rows for a model, and the model's answers to them."""

import sys
from argparse import Namespace
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.progress import row_progress
from nearvote._base.spelling import listing, quoted
from nearvote._base.types import Floats
from nearvote._space.columns import Column, NumberColumn, TextColumn, encode, encoded_width
from nearvote.cli.limits import MAX_MAGNITUDE
from nearvote.cli.messages import counted
from nearvote.cli.models import columns_of, estimator_of, label_texts, metric_of, target_count
from nearvote.cli.streams import load_model
from nearvote.cli.tables.cells import CellReader
from nearvote.cli.tables.layout import Expectation
from nearvote.cli.tables.reading import open_table
from nearvote.cli.tables.table import Block, Mask, Table

#: Encoded features and answers, at most, in one batch.
_BATCH_CELLS = 2**22


class Predictor:
    """A model, loaded for one run. A classifier answers with places among ``labels``."""

    def __init__(self, options: Namespace) -> None:
        if options.model == options.table == "-":
            raise ValueError("the model and the table cannot both come from standard input.")
        model: Any = load_model(options.model)
        self.columns = columns_of(model)
        self.target: str | None = getattr(model, "target", None)
        self.feature_count: int = model.n_features_in_
        self._estimator = estimator = estimator_of(model)
        self.metric = metric_of(estimator)
        self.target_count = target_count(estimator)
        self.classes: NDArray[Any] | None = getattr(estimator, "classes_", None)
        self.labels = [] if self.classes is None else label_texts(estimator)
        # The columns are matched by name before they get here, and labels are looked up after.
        vars(estimator).pop("feature_names_in_", None)
        if self.classes is not None:
            estimator.classes_ = np.arange(len(self.labels), dtype=np.int32)
        estimator.set_params(n_jobs=options.threads, verbose=False)

    def predict(self, rows: Floats) -> NDArray[Any]:
        return self._estimator.predict(rows)

    def predict_with_shares(self, rows: Floats) -> tuple[NDArray[Any], Floats]:
        shares = self._estimator.predict_proba(rows)
        is_argmax = self._estimator.vote_ties == "first"
        return shares.argmax(axis=1) if is_argmax else self.predict(rows), shares


class Queries:
    """The model's columns in one table, and the places of ``others`` that the command wants."""

    def __init__(
        self, predictor: Predictor, reader: CellReader, others: Sequence[str], options: Namespace
    ) -> None:
        self.reader = reader
        self.other_places = reader.table.find(others)
        self._places = _feature_places(predictor, reader.table, self.other_places, options)
        self._columns: list[Column] = predictor.columns or [NumberColumn("") for _ in self._places]
        self._metric = predictor.metric
        self._allows_new: bool = options.allow_new_categories

    def batches(
        self, answer_width: int, shows_progress: bool, number_places: Sequence[int] = ()
    ) -> Generator[tuple[Block, Floats], None, None]:
        """Blocks and their encoded rows. Where a block has a fault, the row means nothing."""
        table = self.reader.table
        pairs = zip(self._places, self._columns, strict=True)
        numeric = [place for place, column in pairs if isinstance(column, NumberColumn)]
        done = 0
        with row_progress("predicting", shows_progress and sys.stderr.isatty()) as draw:
            for whole in table.blocks([*self._places, *self.other_places]):
                self.reader.settle_decimal_mark(whole, [*numeric, *number_places])
                size = max(1, _BATCH_CELLS // (encoded_width(self._columns) + answer_width))
                for block in whole.parts(size):
                    pairs = zip(self._places, self._columns, strict=True)
                    rows = encode(self._columns, [self._values(block, *pair) for pair in pairs])
                    self._check_metric(block, rows)
                    yield block, rows
                done += len(whole)
                draw(done, table.share_read())

    def _values(self, block: Block, place: int, column: Column) -> NDArray[Any]:
        reader = self.reader
        if isinstance(column, TextColumn):
            cells = reader.without_markers(reader.categories(block, place), column.vocabulary)
            reader.require(block, place, cells)
            places = cells.mapped(reader.places_in(column.vocabulary, cells, place))

            def describe(row: int) -> str:
                return (
                    f"{quoted(cells.texts[cells.codes[row]])} is not one of the model's "
                    f"categories, {listing([*column.categories], 6)} "
                    "(--allow-new-categories accepts it)"
                )

            if not self._allows_new:
                block.flag((places < 0) & (cells.codes >= 0), place, describe)
            return places
        # The limit holds for the scaled value.
        values = reader.numbers(block, place, limit=MAX_MAGNITUDE / max(2 * abs(column.factor), 1))
        reader.require(block, place, values)
        return values.astype(float, copy=False)

    def _check_metric(self, block: Block, rows: Floats) -> None:
        if self._metric == "cosine":
            cause = "its features are all zero, so it has no cosine distance"
            block.flag(np.count_nonzero(rows, axis=1) == 0, None, lambda _: cause)
        elif self._metric == "haversine":
            cause = "the haversine metric takes a latitude in radians, from -pi/2 to pi/2"
            beyond = np.abs(rows[:, 0]) > np.pi / 2 + 1e-6
            block.flag(beyond, self._places[0], lambda _: cause)


@contextmanager
def open_queries(
    predictor: Predictor, others: Sequence[str], options: Namespace, remedy: str
) -> Iterator[Queries]:
    names = options.features or [column.name for column in predictor.columns or []]
    columns = predictor.columns or [NumberColumn("")] * predictor.feature_count
    numbers = sum(isinstance(column, NumberColumn) for column in columns)
    values = [text for c in columns if isinstance(c, TextColumn) for text in c.categories]
    expected = Expectation(
        [*names, *others],
        options.separator,
        not options.no_header,
        numbers,
        values + predictor.labels,
    )
    with open_table(options, expected) as table:
        reader = CellReader(table, options, remedy)
        yield Queries(predictor, reader, others, options)
    reader.report_bad_rows()


def selected(values: NDArray[Any], good: Mask) -> NDArray[Any]:
    return values if good.all() else values[good]


def _feature_places(
    predictor: Predictor, table: Table, others: list[int], options: Namespace
) -> list[int]:
    """By name where the model and the table both have names, and otherwise by position."""
    count = predictor.feature_count
    if options.features:
        if len(options.features) != count:
            given = counted(len(options.features), "column")
            raise ValueError(f"--features names {given}, but the model takes {count:,}.")
        return table.find(options.features)
    rest = [place for place, name in enumerate(table.header) if name and place not in others]
    if predictor.columns and not (options.no_header and len(rest) == count):
        return table.find([column.name for column in predictor.columns])
    if len(rest) != count:
        raise ValueError(
            f"the model takes {counted(count, 'unnamed column')}, but {table.name} has "
            f"{len(rest):,}: {listing([table.header[place] for place in rest])}. Name the model's "
            "columns, in order, with --features."
        )
    return rest
