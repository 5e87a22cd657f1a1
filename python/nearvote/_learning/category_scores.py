"""Learning the scores of a table's categories, alone and in pairs. A date's day is a category too.

Each term, which is a column or a pair of them, gives a row two numbers from the other folds: the
mean outcome of its token, and how many rows have that token. A regression on these shows which
terms are worth keeping, and gives each token one weight for each output.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from threadpoolctl import threadpool_limits

from nearvote import _core
from nearvote._base.types import Floats, Indices
from nearvote._learning.folds import FoldedRows, output_count, score_targets
from nearvote._learning.learner import TrainingSet
from nearvote._learning.scorer import Scorer, Source, Tokens, TokenTable, commonest, token_counts
from nearvote._learning.texts import numbers_of

#: The networks learn this many categories well by themselves. Scores are for a column with more.
_FEW_CATEGORIES = 30
_LEAST_ROWS, _SAMPLE_ROWS = 1000, 4096
_MOST_COLUMNS, _MOST_TERMS, _MOST_OUTPUTS = 10, 24, 12
#: The bytes of a scorer, and of its known rows among them.
_MOST_BYTES, _MOST_ROW_BYTES = 1_800_000, 1_000_000
_FOLDS = 15
#: A token's mean outcome is drawn to that of all rows, as by this many rows.
_PRIOR_ROWS = 1.0
#: The regression takes this many rows times outputs, and this penalty on standard coefficients.
_REGRESSION_SIZE, _PENALTY, _NEWTON_STEPS = 1 << 16, 50.0, 5
#: A term is kept if its Wald statistic is this many times what chance would give.
_LEAST_EVIDENCE = 2.0


def learn_category_scorer(data: TrainingSet, places: Indices) -> Scorer | None:
    """Learns from some `places` in `data.rows`. Returns None if the networks need no such help."""
    columns, has_many = _richest_columns(data, places)
    if len(places) < _LEAST_ROWS or not has_many.any():
        return None
    outputs = output_count(data, _MOST_OUTPUTS)
    entry_bytes = np.dtype(np.uint32).itemsize + outputs
    places = places[: _MOST_ROW_BYTES // entry_bytes]
    terms = tuple(combinations_with_replacement(range(len(columns)), 2))
    rows = FoldedRows.read(data, places, Source(None, columns, terms), _FOLDS)
    tokens = rows.tokens.reshape(len(places), -1).T
    targets = score_targets(data, places, outputs)
    statistics = _Statistics(rows.folds, data.masses[places], targets)
    sample = np.flatnonzero(rows.is_left_out)[: _REGRESSION_SIZE // min(outputs, 4)]
    if len(sample) < _LEAST_ROWS:
        return None

    def regression(chosen: Indices, least_counts: list[Indices | int]) -> _Regression:
        features = [
            statistics.of_rows(tokens[t], least, sample)
            for t, least in zip(chosen, least_counts, strict=True)
        ]
        return _Regression(
            np.array(features), targets[:, sample], statistics.masses[sample], data.class_count > 0
        )

    with threadpool_limits(1):  # BLAS rounds differently on more threads
        chosen = regression(np.arange(len(terms)), [0] * len(terms)).worthwhile_terms()
        if not has_many[np.array(terms)[chosen]].any():
            return None
        least_counts = _least_counts(tokens[chosen], _MOST_BYTES // entry_bytes - len(places))
        fitted = regression(chosen, least_counts)
    left_out = np.flatnonzero(rows.is_left_out)
    scores, kept, weights = np.zeros((outputs, len(left_out))), [], []
    for number, (term, least) in enumerate(zip(chosen, least_counts, strict=True)):
        scores += fitted.effect(number, statistics.of_rows(tokens[term], least, left_out))
        own_tokens, features = statistics.of_tokens(tokens[term], least)
        kept.append(own_tokens)
        weights.append(fitted.effect(number, features) * np.sqrt(len(chosen)))
    return Scorer(
        replace(rows.source, terms=tuple(terms[term] for term in chosen)),
        TokenTable.of_numbers(np.concatenate(kept), np.hstack(weights).T),
        TokenTable.of_numbers(rows.keys[left_out], scores.T),
    )


def _richest_columns(data: TrainingSet, places: Indices) -> tuple[tuple[int, ...], Indices]:
    """The columns with the most categories, and whether each has many. References are left out."""
    found = {}
    for column, kind in enumerate(data.kinds):
        if kind in ("category", "date"):
            reader = Source(None, (column,), ((0, 0),)).for_core(data.kinds)
            tokens = reader.read(numbers_of(data.cells), None, data.rows[places[: 1 << 16]])[2]
            if 1 < (count := len(np.unique(tokens))) < 0.98 * len(tokens):
                found[column] = count
    columns = sorted(found, key=lambda column: -found[column])[:_MOST_COLUMNS]
    return tuple(columns), np.array([found[column] > _FEW_CATEGORIES for column in columns])


def _least_counts(tokens: Tokens, most: int) -> list[Indices | int]:
    """For each token of each term, the rows that it needs to be among the `most` commonest.

    A row's own fold must not count towards them, since a new row's cannot.
    """
    counts = [token_counts(own)[1] for own in tokens]
    every = np.concatenate(counts)
    if len(every) <= most:
        return [0] * len(tokens)
    kept = commonest(every, most)
    last = kept[every[kept] == every[kept].min()][-1]
    least = every[last] + (np.arange(len(every)) > last)
    return np.split(least, np.cumsum([len(own) for own in counts])[:-1])


class _Statistics:
    """The features that a term gives: the log of a token's mass, and then its mean outcomes."""

    def __init__(self, folds: Indices, masses: Floats, targets: Floats) -> None:
        self.masses, self._folds = masses, folds
        centred = targets - np.average(targets, axis=1, weights=masses)[:, None]
        self._addends = np.vstack([np.ones(len(masses)), masses, centred * masses])

    def of_rows(self, tokens: Tokens, least_counts: Indices | int, rows: Indices) -> Floats:
        """The features of some rows' tokens, from the other folds."""
        places = _core.find_tokens(token_counts(tokens)[0], tokens)
        in_fold = places * np.uint32(_FOLDS + 1) + self._folds
        sums = self._sums(places)[:, places[rows]]
        for own, addends in zip(sums, self._addends, strict=True):
            own -= np.bincount(in_fold, addends)[in_fold[rows]]
        least = least_counts if isinstance(least_counts, int) else least_counts[places[rows]]
        return self._features(sums) * (sums[0] >= np.maximum(least, 1))

    def of_tokens(self, tokens: Tokens, least_counts: Indices | int) -> tuple[Tokens, Floats]:
        """The tokens that have enough rows, and their features from all the folds."""
        distinct, counts = token_counts(tokens)
        sums = self._sums(_core.find_tokens(distinct, tokens))
        return distinct[counts >= least_counts], self._features(sums[:, counts >= least_counts])

    def _sums(self, places: Tokens) -> Floats:
        return np.array([np.bincount(places, addends) for addends in self._addends])

    @staticmethod
    def _features(sums: Floats) -> Floats:
        masses = sums[1].clip(0)
        return np.vstack([np.log1p(masses), sums[2:] / (masses + _PRIOR_ROWS)])


class _Regression:
    """For each output a ridge or logistic regression, on each term's log mass and its own mean."""

    def __init__(
        self, features: Floats, targets: Floats, masses: Floats, is_logistic: bool
    ) -> None:
        """`features` are terms x features x rows."""
        coefficients, covariances = [], []
        for output, own_targets in enumerate(targets):
            inputs = features[:, [0, 1 + output]].reshape(-1, len(masses))
            inputs -= inputs.mean(axis=1, keepdims=True)
            spreads = inputs.std(axis=1).clip(1e-6)
            found, covariance = _newton(inputs / spreads[:, None], own_targets, masses, is_logistic)
            coefficients.append(found / spreads)
            covariances.append(covariance / np.outer(spreads, spreads))
        self._coefficients, self._covariances = np.array(coefficients), np.array(covariances)

    def effect(self, term: int, features: Floats) -> Floats:
        """What a term's features add to each output."""
        of_mass, of_mean = self._coefficients[:, 2 * term : 2 * term + 2].T[:, :, None]
        return of_mass * features[0] + of_mean * features[1:]

    def worthwhile_terms(self) -> Indices:
        """Drops the least useful term again and again. The others take over what they can of it."""
        coefficients, covariances = self._coefficients[:, :, None], self._covariances
        kept = np.arange(coefficients.shape[1]).reshape(-1, 2)
        while len(kept):
            inverses = np.linalg.inv(covariances[:, kept[:, :, None], kept[:, None]])
            own = coefficients[:, kept]
            evidence = (own * (inverses @ own)).mean(axis=(0, 2, 3))
            worst = evidence.argmin()
            if evidence[worst] >= _LEAST_EVIDENCE and len(kept) <= _MOST_TERMS:
                break
            shares = covariances[:, :, kept[worst]] @ inverses[:, worst]
            coefficients = coefficients - shares @ own[:, worst]
            covariances = covariances - shares @ covariances[:, kept[worst]]
            kept = np.delete(kept, worst, axis=0)
        return kept[:, 0] // 2


def _newton(
    inputs: Floats, targets: Floats, masses: Floats, is_logistic: bool
) -> tuple[Floats, Floats]:
    """The coefficients of centred inputs, and their covariance."""
    inputs = np.vstack([inputs, np.ones(len(targets))])
    coefficients = np.zeros(len(inputs))
    penalties = np.r_[np.full(len(inputs) - 1, _PENALTY), 1e-6]
    for _ in range(_NEWTON_STEPS if is_logistic else 1):
        fitted = coefficients @ inputs
        if is_logistic:
            fitted = (1 + np.tanh(fitted / 2)) / 2
        rooted = inputs * np.sqrt(masses * (fitted * (1 - fitted) if is_logistic else 1))
        covariance = np.linalg.inv(rooted @ rooted.T + np.diag(penalties))
        coefficients += covariance @ (
            inputs @ (masses * (targets - fitted)) - penalties * coefficients
        )
    if not is_logistic:
        covariance *= max(np.average((targets - coefficients @ inputs) ** 2, weights=masses), 1e-6)
    return coefficients[:-1], covariance[:-1, :-1]
