"""Learning the scores of a table's categories, alone and in pairs. A date's day is a category too.

Each term, which is a column or a pair of them, gives a row two features from the other folds: how
common its token is, and that token's mean outcome. A regression on these shows which terms are
worth keeping. A second one joins them with a linear model on the tokens, which parts the effects
of categories that come together. All of it adds up to one weight for each token and output.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Indices
from nearvote._learning.folds import FoldedRows, distinct, output_count
from nearvote._learning.learned import Singles
from nearvote._learning.learner import TrainingSet
from nearvote._learning.regression import PairedRegression
from nearvote._learning.scorer import Scorer, Source, Tokens, TokenTable, commonest

#: The networks learn this many categories well by themselves. Scores are for a column with more.
_FEW_CATEGORIES = 30
#: A column is one of references if a sample of its cells is more distinct than this.
_SAMPLE_ROWS, _DISTINCT_SHARE = 1 << 16, 0.98
#: On fewer rows the regressions, which see every outcome, would flatter the scores.
_LEAST_ROWS = 1000
_MOST_COLUMNS, _MOST_TERMS, _MOST_OUTPUTS = 10, 16, 12
#: The bytes of the scorers, and of their known rows among them.
_MOST_BYTES, _MOST_ROW_BYTES = 1_200_000, 800_000
#: A token's mean outcome is drawn to that of all rows, as by this many rows.
_PRIOR_ROWS = 2.0
#: The regressions take this many rows, or with many outputs down to this many.
_MOST_REGRESSION_ROWS, _LEAST_REGRESSION_ROWS = 1 << 16, 1 << 14
#: A term is kept if it explains this many times as much as chance would. One with a day needs
#: more, since it costs a second scorer.
_LEAST_EVIDENCE, _LEAST_DAY_EVIDENCE = 2.0, 6.0
#: Later rows will have days that no training row had, and so a score of 0. This share of the known
#: rows gets that score too, so that the networks learn to do without the day.
_BLANK_SHARE = 0.25
#: A new token counts as the rarest only if this share of the rows has a token of its own, and so
#: shows what that means. Otherwise it counts as an ordinary one.
_LEAST_NOVEL_SHARE = 0.01


def learn_category_scorers(data: TrainingSet, places: Indices, threads: int) -> list[Scorer]:
    """Learns from some `places` in `data.rows`: a scorer for terms with a day, and one for others.

    Either is left out if the networks need no such help.
    """
    sizes = _category_counts(data, places[:_SAMPLE_ROWS])
    columns = tuple(sorted(sizes, key=lambda column: -sizes[column])[:_MOST_COLUMNS])
    if not columns or sizes[columns[0]] <= _FEW_CATEGORIES:
        return []
    outputs = output_count(data, _MOST_OUTPUTS)
    entry_bytes = np.dtype(np.uint32).itemsize + outputs
    every = Source(None, columns, tuple(combinations_with_replacement(range(len(columns)), 2)))
    is_dated = np.array(
        [any(data.kinds[columns[i]] == "date" for i in term) for term in every.terms]
    )
    rows = FoldedRows.read(data, places[: _MOST_ROW_BYTES // entry_bytes], every, outputs)
    best = _best_terms(rows, np.where(is_dated, _LEAST_DAY_EVIDENCE, _LEAST_EVIDENCE))
    sources = {}
    for has_days in (True, False):
        source = Source(
            None, columns, tuple(every.terms[i] for i in best if is_dated[i] == has_days)
        )
        if any(sizes[column] > _FEW_CATEGORIES for column in source.scored_columns):
            sources[has_days] = source
    scorers: list[Scorer] = []
    for number, (has_days, source) in enumerate(sources.items()):
        # The scorers that were kept, and those still to come, share the bytes.
        shared_bytes = entry_bytes * (len(scorers) + len(sources) - number)
        rows = FoldedRows.read(data, places[: _MOST_ROW_BYTES // shared_bytes], source, outputs)
        most_tokens = _MOST_BYTES // shared_bytes - len(rows.keys)
        if scorer := _scorer(rows, most_tokens, _BLANK_SHARE * has_days, threads):
            scorers.append(scorer)
    return scorers


@dataclass(frozen=True, eq=False)
class _Term:
    """A term is one token of each row."""

    tokens: Tokens  #: distinct, and in ascending order
    places: Indices  #: of each row's token
    folds: NDArray[np.uint8]
    #: For each row 1, its mass, and its mass times each centred target.
    addends: Floats
    #: The rows that each token needs to be kept.
    least_counts: Indices
    #: The log mass that a new token is taken to have.
    origin: float

    @classmethod
    def of_rows(cls, row_tokens: Tokens, folds: NDArray[np.uint8], addends: Floats) -> "_Term":
        tokens = distinct(row_tokens)
        places = _core.find_tokens(tokens, row_tokens).astype(np.int64)
        is_novel = np.bincount(places)[places] == 1
        typical = np.log1p(np.bincount(places, addends[1]))[places].mean()
        origin = 0.0 if is_novel.mean() >= _LEAST_NOVEL_SHARE else float(typical)
        return cls(tokens, places, folds, addends, np.ones(len(tokens), np.int64), origin)

    def out_of_fold(self, rows: Indices | slice) -> Floats:
        """The features of some rows' tokens, from the other folds.

        A row's own fold does not help its token to be kept, since a new row's cannot.
        """
        in_fold = self.places * (_core.SCORE_FOLDS + 1) + self.folds
        sums = _sums(self.places, self.addends, rows) - _sums(in_fold, self.addends, rows)
        return np.asarray(self._features(sums) * (sums[0] >= self.least_counts[self.places[rows]]))

    def kept_tokens(self) -> tuple[Tokens, Floats]:
        """The tokens that have enough rows, and their features from all the folds."""
        sums = np.array([np.bincount(self.places, line) for line in self.addends], float)
        is_kept = sums[0] >= self.least_counts
        return self.tokens[is_kept], self._features(sums[:, is_kept])

    def _features(self, sums: Floats) -> Floats:
        masses = sums[1].clip(0)
        return np.vstack([np.log1p(masses) - self.origin, sums[2:] / (masses + _PRIOR_ROWS)])


def _sums(places: Indices, addends: Floats, rows: Indices | slice) -> Floats:
    return np.array([np.bincount(places, line)[places[rows]] for line in addends])


def _category_counts(data: TrainingSet, places: Indices) -> dict[int, int]:
    """For each column of categories or dates that is neither constant nor one of references."""
    counts = {}
    for column, kind in enumerate(data.kinds):
        if kind in ("category", "date"):
            keys, _, _ = Source(None, (column,)).read(data.cells, data.kinds, data.rows[places])
            counts[column] = len(distinct(keys))
    return {j: count for j, count in counts.items() if 1 < count < _DISTINCT_SHARE * len(places)}


def _cut(terms: list[_Term], most: int) -> list[_Term]:
    """Lets only the `most` commonest tokens of all terms be kept."""
    counts = np.concatenate([np.bincount(term.places) for term in terms])
    if len(counts) <= most:
        return terms
    kept = commonest(counts, most)
    last = kept[counts[kept] == counts[kept].min()][-1]
    least = counts[last] + (np.arange(len(counts)) > last)
    parts = np.split(least, np.cumsum([len(term.tokens) for term in terms])[:-1])
    return [replace(term, least_counts=own) for term, own in zip(terms, parts, strict=True)]


def _terms(rows: FoldedRows) -> Iterator[_Term]:
    addends = np.vstack([np.ones(len(rows.keys)), rows.masses, rows.centred_targets * rows.masses])
    for tokens in rows.tokens.reshape(len(rows.keys), -1).T:
        yield _Term.of_rows(tokens, rows.folds, addends)


def _sample(rows: FoldedRows) -> Indices:
    """The rows that a regression takes."""
    size = max(_MOST_REGRESSION_ROWS // len(rows.targets), _LEAST_REGRESSION_ROWS)
    return np.flatnonzero(rows.is_left_out)[:size]


def _regression(rows: FoldedRows, features: list[Floats], sample: Indices) -> PairedRegression:
    targets, masses = rows.targets[:, sample], rows.masses[sample]
    return PairedRegression(features, targets, masses, rows.has_classes)


def _best_terms(rows: FoldedRows, least_evidence: Floats) -> Indices:
    if len(sample := _sample(rows)) < _LEAST_ROWS:
        return np.arange(0)
    regression = _regression(rows, [term.out_of_fold(sample) for term in _terms(rows)], sample)
    return regression.best_terms(_MOST_TERMS, least_evidence)


def _scorer(rows: FoldedRows, most_tokens: int, blank_share: float, threads: int) -> Scorer | None:
    """Returns None if it would do no better than chance."""

    def as_features(values: Singles) -> Floats:
        return np.vstack([np.zeros(values.shape[1]), values])

    if len(sample := _sample(rows)) < _LEAST_ROWS:
        return None
    terms = _cut([*_terms(rows)], most_tokens)
    kept = [term.kept_tokens() for term in terms]
    vocabulary = distinct(np.concatenate([tokens for tokens, _ in kept]))
    # The linear model is the regression's last term.
    linear_weights, linear_scores = map(as_features, rows.fit_linear(vocabulary, 1.0, threads))
    features = [*(term.out_of_fold(slice(None)) for term in terms), linear_scores]
    regression = _regression(rows, [own[:, sample] for own in features], sample)
    scores = np.sum([regression.effect(*each) for each in enumerate(features)], axis=0)
    if not rows.are_predicted_by(scores, 2 * len(features) * len(scores)):
        return None
    scores[:, : int(blank_share * len(rows.keys))] = 0
    weights = regression.effect(len(terms), linear_weights)
    for number, (tokens, own) in enumerate(kept):
        effect = regression.effect(number, own) * np.sqrt(len(terms))  # a scorer divides by it
        weights[:, _core.find_tokens(vocabulary, tokens)] += effect
    table = TokenTable.of_numbers(vocabulary, weights.T)
    return Scorer(rows.source, table, rows.known_rows(scores))
