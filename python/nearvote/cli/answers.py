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
from nearvote._base.types import Floats, Indices, Mask
from nearvote._model import conformal, evidence
from nearvote._model.contributions import contributions
from nearvote._model.model import Model
from nearvote._space.table import Table
from nearvote._vote.task import Classes, label_columns
from nearvote.cli.limits import MAX_EXPLAINED
from nearvote.cli.messages import tell
from nearvote.cli.models import by_table_column, label_texts

Columns = Iterator[tuple[str, pa.Array]]

#: Contributions are held for about this many pairs of an answer and a column at a time.
_CONTRIBUTIONS_PER_STEP = 2**22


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
        self._thresholds = {
            evidence.place_of_class(model.task, label): share for label, share in options.threshold
        }
        if len(self._thresholds) < len(options.threshold):
            raise ValueError("--threshold names one class twice.")
        width = model.space.width
        self.fields = [
            (name, getattr(cells, "dictionary", cells).type)
            for name, cells in self.to(Table((0, width), np.empty((0, width))))
        ]

    def to(self, queries: Table) -> Columns:
        model, options, run = self._model, self._options, self._run
        shares: Any = []
        if self._thresholds:
            shares = model.probabilities(queries, run)
            outcomes = _decided(shares, self._thresholds)
        elif options.proba:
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
            members[np.arange(len(members)), outcomes] = True  # a threshold may have changed it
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
        if options.reasons:
            yield from self._reasons(queries, outcomes, options.reasons)
        if options.explain:
            yield from self._neighbors(self._voters(queries, outcomes), len(outcomes))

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

    def _reasons(self, queries: Table, outcomes: NDArray[Any], count: int) -> Columns:
        """The columns that most raise the predicted class's probability, or most move a target.

        Where fewer than ``count`` do so at all, the last columns are empty.
        """
        model, width = self._model, self._model.outcome_count
        answers = sum(map(len, self._labels)) or width
        steps = len(outcomes) * answers * model.space.width // _CONTRIBUTIONS_PER_STEP + 1
        parts = []
        for rows in np.array_split(np.arange(len(outcomes)), steps):
            found = contributions(model, _some_of(queries, rows), self._run)
            if self._labels:
                chosen = outcomes[rows].reshape(len(rows), width).T
                by_column = zip(found if width > 1 else [found], chosen, strict=True)
                found = np.stack([own[np.arange(len(rows)), at] for own, at in by_column], axis=1)
            parts.append(found.reshape(len(rows), width, model.space.width + 1)[..., :-1])
        names, values = by_table_column(model, np.concatenate(parts))
        strengths = values if self._labels else np.abs(values)
        order = np.argsort(-strengths, axis=2, kind="stable")
        for rank in range(min(count, len(names))):
            for j, title in enumerate(_numbered(f"reason_{rank + 1}", width)):
                at = np.arange(len(values)), j, order[:, j, rank]
                is_none = strengths[at] <= 0
                yield title, pa.array(names, pa.string()).take(pa.array(at[2], mask=is_none))
                yield f"{title}_contribution", pa.array(values[at], mask=is_none)

    def _voters(self, queries: Table, outcomes: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """A row that a threshold flags gets voters of that class, which may be a minority."""
        model, top = self._model, self._options.explain
        if not self._thresholds:
            return evidence.explain(model, queries, top, self._run)
        flags, parts = np.where(np.isin(outcomes, [*self._thresholds]), outcomes, -1), []
        for place in (-1, *self._thresholds):
            rows = np.flatnonzero(flags == place)
            label = None if place < 0 else model.task.labels(np.array(place))
            found = evidence.explain(model, _some_of(queries, rows), top, self._run, label)
            parts.append(found | {"query": rows[found["query"]]})
        whole = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
        order = np.argsort(whole["query"], kind="stable")
        return {name: values[order] for name, values in whole.items()}

    def _neighbors(self, found: dict[str, NDArray[Any]], query_count: int) -> Columns:
        """Where fewer rows than were asked for have a part in a vote, the last are empty."""
        model = self._model
        rows, names = found["row"], model.origin.row_names if model.origin else None
        numbers = model.facts.numbers
        outcomes = model.facts.outcomes[rows if numbers is None else np.searchsorted(numbers, rows)]
        entries = {
            "": pa.array(rows if names is None else names[rows]),
            **dict(self._outcomes("_label" if self._labels else "_target", outcomes)),
            "_distance": pa.array(found["distance"]),
            "_share": pa.array(found["share"]),
        }
        sizes = np.bincount(found["query"], minlength=query_count)
        starts = sizes.cumsum() - sizes
        for rank in range(self._options.explain):
            places = pa.array(starts + rank, mask=sizes <= rank)
            for suffix, cells in entries.items():
                yield f"neighbor_{rank + 1}{suffix}", cells.take(places)


def _decided(shares: Floats, thresholds: dict[int, float]) -> Indices:
    """The class that most exceeds its threshold, or else the likeliest of those without one."""
    scores = shares.copy()
    for place, least in thresholds.items():
        scores[:, place] = shares[:, place] / least + np.where(shares[:, place] >= least, 1, -1)
    return scores.argmax(axis=1)


def _some_of(queries: Table, rows: Indices) -> Table:
    assert queries.matrix is not None
    return Table((len(rows), queries.shape[1]), queries.matrix[rows], is_read=queries.is_read)


def _numbered(title: str, count: int) -> list[str]:
    return [f"{title}_{i + 1}" for i in range(count)] if count > 1 else [title]


def _label_array(classes: NDArray[Any], is_typed: bool) -> pa.Array:
    """Parquet keeps numbers, booleans and dates as what they are."""
    if is_typed:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(classes)
    return pa.array(label_texts(classes), pa.string())
