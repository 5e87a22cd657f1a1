"""``nearvote predict``."""

from argparse import Namespace
from collections import Counter
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearvote._base.spelling import quoted
from nearvote._base.types import Floats
from nearvote.cli.queries import Predictor, open_queries, selected
from nearvote.cli.streams import open_output
from nearvote.cli.tables.table import Mask
from nearvote.cli.tables.writing import open_writer, output_format


def run(options: Namespace) -> None:
    form = output_format(options.output, options.format)
    with open_output(options.output, [options.model, options.table]) as output:
        predictor = Predictor(options)
        answers = _Answers(predictor, options.proba, is_typed=form.name == "parquet")
        with open_queries(predictor, options.keep, options, "get an empty prediction") as queries:
            table, kept = queries.reader.table, list(dict.fromkeys(queries.other_places))
            fields = [
                (table.header[place], table.type_of(place)) for place in kept
            ] + answers.fields
            for name, count in Counter(name for name, _ in fields).items():
                if count > 1:
                    raise ValueError(f"the output would have two columns called {quoted(name)}.")
            batches = queries.batches(len(answers.fields), shows_progress=not output.isatty())
            with open_writer(output, form, pa.schema(fields)) as write, closing(batches):
                for block, rows in batches:
                    good = queries.reader.good_rows(block)
                    write([*(block.columns[place] for place in kept), *answers.to(rows, good)])


class _Answers:
    """The columns that the command adds."""

    def __init__(self, predictor: Predictor, with_shares: bool, is_typed: bool) -> None:
        self._predictor = predictor
        self._with_shares = with_shares
        if predictor.classes is None:
            if with_shares:
                raise ValueError("--proba is for classification, and this is a regression model.")
            count = predictor.target_count
            names = [f"prediction_{i + 1}" for i in range(count)] if count > 1 else ["prediction"]
            self.fields = [(name, pa.float64()) for name in names]
        else:
            self._labels = _label_array(predictor.classes, predictor.labels, is_typed)
            self.fields = [("prediction", self._labels.type)]
            if with_shares:
                self.fields += [(f"proba_{label}", pa.float64()) for label in predictor.labels]

    def to(self, rows: Floats, good: Mask) -> list[pa.Array]:
        """The answers to the good rows, and nulls for the others."""
        predictor, rows = self._predictor, selected(rows, good)
        if predictor.classes is None:
            means = predictor.predict(rows).reshape(len(rows), predictor.target_count)
            return [_spread(column, good) for column in means.T]
        if self._with_shares:
            places, shares = predictor.predict_with_shares(rows)
        else:
            places, shares = predictor.predict(rows), np.empty((len(rows), 0))
        labels = pa.DictionaryArray.from_arrays(_spread(places, good), self._labels)
        return [labels, *(_spread(column, good) for column in shares.T)]


def _label_array(classes: NDArray[Any], texts: list[str], is_typed: bool) -> pa.Array:
    """Parquet keeps numbers, booleans and dates as what they are."""
    if is_typed:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(classes)
    return pa.array(texts, pa.string())


def _spread(values: NDArray[Any], good: Mask) -> pa.Array:
    if len(values) == len(good):
        return pa.array(values)
    spread = np.zeros(len(good), values.dtype)
    spread[good] = values
    return pa.array(spread, mask=~good)
