"""The learned metric as a whole: columns derived from a table's cells, and networks over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearvote import _core
from nearvote._base.progress import Progress
from nearvote._base.types import Floats, Indices, Mask, Rows
from nearvote._learning.category_scores import learn_category_scorers
from nearvote._learning.dates import dates_among, find_date_pairs
from nearvote._learning.learned import Curve, LearnedSpace, Singles
from nearvote._learning.learner import Split, TrainingSet, learn_spaces
from nearvote._learning.scorer import Scorer, TokenTable
from nearvote._learning.text_scores import learn_text_scorer
from nearvote._learning.texts import TextRows, numbers_of


@dataclass(frozen=True, eq=False)
class DerivedColumns:
    """Derived columns are the cycles of dates, the time between some of them, and some scores."""

    kinds: tuple[str, ...]
    #: A row of two columns for each pair.
    date_pairs: Indices
    scorers: tuple[Scorer, ...]

    def __post_init__(self) -> None:
        pairs = self.date_pairs
        if not (isinstance(pairs, np.ndarray) and pairs.dtype.kind == "i" and pairs.ndim == 2):
            raise ValueError("The learned metric's pairs of dates are malformed.")
        self._derivation  # noqa: B018 (the core checks the rest)

    def __reduce__(self) -> tuple[Any, ...]:
        return DerivedColumns, (self.kinds, self.date_pairs, self.scorers)

    @cached_property
    def count(self) -> int:
        cycles = len(dates_among(self.kinds)) * _core.CYCLES_PER_DATE
        return cycles + len(self.date_pairs) + sum(len(own.kinds) for own in self.scorers)

    def of(self, cells: Rows | TextRows, threads: int) -> Floats:
        if not isinstance(cells, TextRows):
            return self._derivation.derive(cells, {}, threads)
        texts = {column: own.arrays for column, own in cells.texts.items()}
        return self._derivation.derive(cells.numbers, texts, threads)

    def of_mixtures(
        self, mixed: Rows, parents: Sequence[tuple[Rows | TextRows, Indices, Mask]], threads: int
    ) -> Floats:
        """For rows whose cells come from others. Each parent is some rows, the place among them
        for each mixture, and the cells that it gives.

        Any changed cell would cost a known row its key, and the weights would then give its outcome
        away. So a mixture keeps a part of its parents' own scores, for each term that it has whole.
        """
        found = self._by_weights(mixed, threads)
        for rows, places, gives in parents:
            gaps = np.nan_to_num(self.of(rows, threads) - self._by_weights(rows, threads))
            end = found.shape[1]
            for scorer in self.scorers[::-1]:
                own, end = slice(end - len(scorer.kinds), end), end - len(scorer.kinds)
                terms = scorer.source.scored_columns.reshape(len(scorer.source.terms) or 1, -1)
                shares = gives[:, terms].all(axis=2).mean(axis=1, keepdims=True)
                found[:, own] += shares * gaps[places, own]
        return found

    def _by_weights(self, rows: Rows | TextRows, threads: int) -> Floats:
        """As if no row were known, and every text were empty."""
        empty = np.empty(0, np.uint8), np.zeros(len(rows) + 1, np.int64)
        texts = {column: empty for column, kind in enumerate(self.kinds) if kind == "text"}
        return self._without_known_rows._derivation.derive(numbers_of(rows), texts, threads)

    @cached_property
    def _without_known_rows(self) -> "DerivedColumns":
        def emptied(table: TokenTable) -> TokenTable:
            return TokenTable(table.tokens[:0], table.values[:0], table.units)

        scorers = (replace(own, known_rows=emptied(own.known_rows)) for own in self.scorers)
        return replace(self, scorers=tuple(scorers))

    @cached_property
    def _derivation(self) -> _core.DerivedColumns:
        scorers = [scorer.for_core(self.kinds) for scorer in self.scorers]
        dates = dates_among(self.kinds).tolist()
        return _core.DerivedColumns(dates, self.date_pairs.tolist(), scorers)


@dataclass(frozen=True, eq=False)
class LearnedMetric:
    """A learned metric maps cells to coordinates, between which distance is Euclidean."""

    derived: DerivedColumns
    space: LearnedSpace
    #: For how many steps its validation rows gained. A model file does not keep that.
    steps: int = 0

    def __post_init__(self) -> None:
        if self.space.feature_columns.max() >= len(self.kinds) + self.derived.count:
            raise ValueError("The learned metric does not match the table's columns.")

    @property
    def kinds(self) -> tuple[str, ...]:
        """For each column "number", "date", "category", "text" or "ignored"."""
        return self.derived.kinds

    @property
    def dimensions(self) -> int:
        return self.space.dimensions

    def embed(self, cells: Rows | TextRows, threads: int, axes: int | None = None) -> Singles:
        """The rows' coordinates, or their first ``axes``. A row's depend on its cells alone.

        The cells may already be followed by their derived columns.
        """
        lacks_derived = self.derived.count and cells.shape[1] == len(self.kinds)
        derived = self.derived.of(cells, threads) if lacks_derived else None
        return self.space.embed(numbers_of(cells), threads, axes, derived)

    def curve(self, column: int) -> Curve:
        return self.space.curve(column)

    def entries(self) -> dict[str, Any]:
        """What a model file keeps of it, beside the kinds."""
        entries = {each.name: getattr(self.space, each.name) for each in fields(self.space)}
        if len(self.derived.date_pairs):
            entries["date_pairs"] = self.derived.date_pairs
        if self.derived.scorers:
            entries["scorers"] = [scorer.entries() for scorer in self.derived.scorers]
        return entries

    @classmethod
    def of_entries(cls, kinds: tuple[str, ...], entries: Mapping[str, Any]) -> "LearnedMetric":
        """Entries of format 2 are those of the networks alone."""
        networks = dict(entries)
        pairs = networks.pop("date_pairs", np.empty((0, 2), np.int64))
        scorers = tuple(Scorer.of_entries(kinds, own) for own in networks.pop("scorers", ()))
        return cls(DerivedColumns(kinds, pairs, scorers), LearnedSpace(**networks))


def learn_metrics(
    data: TrainingSet, splits: Sequence[Split], threads: int, progress: Progress = None
) -> tuple[LearnedMetric, list[LearnedMetric]]:
    """The final metric, and for each split one that its validation rows have not taught.

    With a single split, those two are one and the same.

    Several splits share their scores, which are out of fold for every row. But a network that knew
    the category behind a score could work out the outcomes in the other folds, and those include
    its validation rows. So there, categories get no score, and a text is not read as a category.
    """
    kinds = tuple(data.kinds)
    pairs = find_date_pairs(numbers_of(data.cells), kinds, data.rows)
    derived = DerivedColumns(kinds, pairs, _learn_scorers(data, splits, threads))
    scores = [kind for scorer in derived.scorers for kind in scorer.kinds]
    inputs = (*kinds, *["number"] * (derived.count - len(scores)), *scores)
    cells = numbers_of(data.cells)
    if derived.count:
        cells = np.hstack([cells, derived.of(data.cells, threads)])
    if len(splits) > 1:
        cells[:, [j for j in range(len(kinds), len(inputs)) if inputs[j] == "category"]] = np.nan
    final, by_split, steps = learn_spaces(
        replace(data, cells=cells, kinds=inputs), splits, threads, progress
    )
    metrics = {
        space: replace(_without_unread_scorers(derived, space), steps=steps)
        for space in (final, *by_split)
    }
    return metrics[final], [metrics[space] for space in by_split]


def _learn_scorers(data: TrainingSet, splits: Sequence[Split], threads: int) -> tuple[Scorer, ...]:
    cells: Rows | TextRows = data.cells
    texts = cells.texts if isinstance(cells, TextRows) else {}
    places = np.sort(splits[0][0]) if len(splits) == 1 else np.arange(len(data.rows))
    found = [learn_text_scorer(data, places, j, texts[j], threads) for j in sorted(texts)]
    if len(splits) == 1:
        found += learn_category_scorers(data, places, threads)
    return tuple(filter(None, found))


def _without_unread_scorers(derived: DerivedColumns, space: LearnedSpace) -> LearnedMetric:
    widths = [len(scorer.kinds) for scorer in derived.scorers]
    # For each input the number of its scorer, where 0 stands for none.
    owners = np.arange(len(widths) + 1).repeat(
        [len(derived.kinds) + derived.count - sum(widths), *widths]
    )
    read = {0, *owners[space.feature_columns]}
    if len(read) > len(widths):
        return LearnedMetric(derived, space)
    is_kept = np.isin(owners, [*read])
    columns = (is_kept.cumsum() - 1)[space.feature_columns]
    scorers = tuple(own for number, own in enumerate(derived.scorers, 1) if number in read)
    space = replace(space, feature_columns=columns)
    return LearnedMetric(replace(derived, scorers=scorers), space)
