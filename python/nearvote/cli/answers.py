"""The columns that ``nearvote predict`` adds: the prediction, and the evidence for it."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearvote._base.run import Run
from nearvote._base.types import Floats, Mask
from nearvote._model import conformal, evidence
from nearvote._model.model import Model
from nearvote._space.table import Table
from nearvote._vote.task import Classes, label_columns
from nearvote.cli.limits import MAX_EXPLAINED
from nearvote.cli.messages import tell
from nearvote.cli.models import label_texts

Columns = Iterator[tuple[str, pa.Array]]


def classes_and_shares(model: Model, queries: Table, run: Run) -> tuple[NDArray[Any], Floats]:
    """In one search, where the winner can be read from the shares."""
    shares = model.probabilities(queries, run)
    is_argmax = isinstance(model.task, Classes) and model.task.vote_ties == "first"
    return shares.argmax(axis=1) if is_argmax else model.predict(queries, run), shares


class Answers:
    """A model's answers to batches of queries, as the columns that the options ask for."""

    def __init__(self, model: Model, options: Namespace, is_typed: bool) -> None:
        """``is_typed`` says that the output can hold other things than text."""
        self._model = model
        self._options = options
        self._is_typed = is_typed
        self._run = Run(options.threads)
        classes = [column.classes for column in label_columns(model.task)]
        self._texts = list(map(label_texts, classes))
        self._labels = [_label_array(each, is_typed) for each in classes]
        if options.proba and not classes:
            raise ValueError("--proba is for classification, and this is a regression model.")
        if options.quantiles and classes:
            raise ValueError("--quantiles is for regression, and this is a classification model.")
        if options.per_class and not (classes and options.coverage):
            raise ValueError("--per-class goes with --coverage, and a classification model.")
        if (options.explain or 0) > MAX_EXPLAINED:
            raise ValueError(f"--explain lists at most {MAX_EXPLAINED:,} neighbours.")
        if options.explain and (model.origin is None or model.origin.row_names is None):
            tell("this model has no names for its rows, so they are numbered from 0, as in Python.")
        width = model.space.width
        self.fields = [
            (name, getattr(cells, "dictionary", cells).type)
            for name, cells in self.to(Table((0, width), np.empty((0, width))))
        ]

    def to(self, queries: Table) -> Columns:
        model, options, run = self._model, self._options, self._run
        shares: Any = []
        if options.proba:
            outcomes, shares = classes_and_shares(model, queries, run)
        else:
            outcomes = model.predict(queries, run)
        yield from self._outcomes("prediction", outcomes)
        if options.proba:
            by_column = shares if isinstance(shares, list) else [shares]
            titles = _numbered("proba", len(by_column))
            for title, texts, matrix in zip(titles, self._texts, by_column, strict=True):
                for label, column in zip(texts, matrix.T, strict=True):
                    yield f"{title}_{label}", pa.array(column)
        if options.coverage and self._labels:
            members = conformal.predict_set(
                model, queries, options.coverage, options.per_class, run
            )
            yield "prediction_set", self._sets(members)
        elif options.coverage:
            low, high = conformal.predict_interval(model, queries, options.coverage, run)
            yield from self._outcomes("prediction_low", low)
            yield from self._outcomes("prediction_high", high)
        if options.quantiles:
            found = evidence.quantiles(model, queries, options.quantiles, run)
            for place, level in enumerate(options.quantiles):
                yield from self._outcomes(f"quantile_{level:g}", found[..., place])
        if options.typicality:
            yield "typicality", pa.array(evidence.typicality(model, queries, run))
        if options.explain:
            yield from self._neighbors(queries, options.explain)

    def _outcomes(self, title: str, outcomes: NDArray[Any]) -> Columns:
        """Takes targets or the places of classes, in one column or several."""
        columns = [outcomes] if outcomes.ndim == 1 else list(outcomes.T)
        for place, name in enumerate(_numbered(title, len(columns))):
            cells = pa.array(columns[place])
            if self._labels:
                cells = pa.DictionaryArray.from_arrays(cells, self._labels[place], safe=False)
            yield name, cells

    def _sets(self, members: Mask) -> pa.Array:
        """As lists or, in text, as {a|b}. There, a label with a bar or a quote is in quotes."""
        ends = np.r_[0, np.count_nonzero(members, axis=1).cumsum()].astype(np.int32)
        places = np.nonzero(members)[1]
        if self._is_typed:
            return pa.ListArray.from_arrays(ends, self._labels[0].take(places))
        texts = [
            '"' + text.replace('"', '""') + '"' if {*text} & {"|", '"'} else text
            for text in self._texts[0]
        ]
        joined = pc.binary_join(pa.ListArray.from_arrays(ends, pa.array(texts).take(places)), "|")
        return pc.binary_join_element_wise("{", joined, "}", "")

    def _neighbors(self, queries: Table, count: int) -> Columns:
        """Where fewer rows than ``count`` have a part in a vote, the last columns are empty."""
        model = self._model
        found = evidence.explain(model, queries, count, self._run)
        rows, names = found["row"], model.origin.row_names if model.origin else None
        numbers = model.facts.numbers
        outcomes = model.facts.outcomes[rows if numbers is None else np.searchsorted(numbers, rows)]
        entries = {
            "": pa.array(rows if names is None else names[rows]),
            **dict(self._outcomes("_label" if self._labels else "_target", outcomes)),
            "_distance": pa.array(found["distance"]),
            "_share": pa.array(found["share"]),
        }
        sizes = np.bincount(found["query"], minlength=queries.shape[0])
        starts = sizes.cumsum() - sizes
        for rank in range(count):
            places = pa.array(starts + rank, mask=sizes <= rank)
            for suffix, cells in entries.items():
                yield f"neighbor_{rank + 1}{suffix}", cells.take(places)


def _numbered(title: str, count: int) -> list[str]:
    return [f"{title}_{i + 1}" for i in range(count)] if count > 1 else [title]


def _label_array(classes: NDArray[Any], is_typed: bool) -> pa.Array:
    """Parquet keeps numbers, booleans and dates as what they are."""
    if is_typed:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(classes)
    return pa.array(label_texts(classes), pa.string())
