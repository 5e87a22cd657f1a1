"""Learning the scores of one column of free text, by a linear model on its tokens."""

import numpy as np

from nearvote import _core
from nearvote._base.types import Floats, Indices
from nearvote._learning.folds import FoldedRows, output_count, score_targets
from nearvote._learning.learner import TrainingSet
from nearvote._learning.scorer import Scorer, Source, TokenTable, commonest, token_counts
from nearvote._learning.texts import Texts

_MOST_OUTPUTS = 128
#: A scorer has at most this many tokens and weights.
_MOST_TOKENS, _MOST_WEIGHTS = 1 << 19, 1 << 22
#: It learns from at most this many bytes of text, bytes times outputs, and rows times outputs.
_MOST_BYTES, _MOST_WORK, _MOST_SCORES = 1 << 25, 1 << 29, 1 << 23
#: A token of one row is not kept. Few rows will have it again, and it may be someone's name.
_LEAST_ROWS = 2
#: A word has several runs of letters, so each counts for less.
_RUN_FACTOR = 0.7
_PENALTIES = np.array([10, 3, 1, 0.3, 0.1, 0.03], np.float32)
#: Scores are kept if they follow their targets by this many standard errors.
_LEAST_EVIDENCE = 3.0


def learn_text_scorer(
    data: TrainingSet, places: Indices, column: int, texts: Texts, threads: int
) -> Scorer | None:
    """Learns from some `places` in `data.rows`. Returns None if the text says nothing."""
    outputs = output_count(data, _MOST_OUTPUTS)
    sizes = np.diff(texts.starts)[data.rows[places]].clip(max=_core.MAX_TEXT_BYTES).cumsum()
    places = places[sizes <= min(_MOST_BYTES, _MOST_WORK // outputs)][: _MOST_SCORES // outputs]
    rows = FoldedRows.read(data, places, Source(column, ()), _core.TEXT_FOLDS)
    tokens, counts = token_counts(rows.tokens)
    if not rows.is_left_out.all():
        counts[_core.find_tokens(tokens, rows.tokens[rows.starts[:-1][~rows.is_left_out]])] += 1
    most = min(_MOST_TOKENS, _MOST_WEIGHTS // outputs, np.count_nonzero(counts >= _LEAST_ROWS))
    if not most:
        return None
    kept = commonest(counts, most)
    tokens, counts = tokens[kept], counts[kept]

    found = _core.find_tokens(tokens, rows.tokens)
    is_known, lengths = found < len(tokens), np.diff(rows.starts)
    starts = np.r_[0, np.add.reduceat(is_known, rows.starts[:-1], dtype=np.int64).cumsum()]
    # A rare token counts for more, as in TF-IDF.
    factors = (1 + np.log(len(places) / counts)).clip(1) * np.where(tokens % 2, _RUN_FACTOR, 1)
    factors /= np.sqrt(np.sum(factors**2 * counts) / is_known.sum())
    masses, targets = data.masses[places], score_targets(data, places, outputs)
    targets -= np.average(targets, axis=1, weights=masses)[:, None]
    sparse_rows = (starts, found[is_known], 1 / np.sqrt(lengths), factors)
    weights, scores = _core.fit_token_weights(
        *sparse_rows, masses, rows.folds, targets, data.class_count > 0, _PENALTIES, threads
    )
    if _evidence(scores, targets, masses) < _LEAST_EVIDENCE:
        return None
    known_rows = TokenTable.of_numbers(rows.keys[rows.is_left_out], scores.T[rows.is_left_out])
    return Scorer(rows.source, TokenTable.of_numbers(tokens, weights.T), known_rows)


def _evidence(scores: Floats, targets: Floats, masses: Floats) -> float:
    """By how many standard errors the scores' covariance with the centred targets lies above 0."""
    centred = scores - np.average(scores, axis=1, weights=masses)[:, None]
    variances = np.mean(targets**2, axis=1) * np.sum(centred**2 * masses, axis=1)
    return float(np.sum(centred * targets * masses) / (np.sqrt(variances.sum()) or 1.0))
