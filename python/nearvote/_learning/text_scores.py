"""Learning the scores of one column of free text, by a linear model on its tokens."""

import numpy as np

from nearvote import _core
from nearvote._base.types import Indices
from nearvote._learning.folds import FoldedRows, distinct, output_count
from nearvote._learning.learner import TrainingSet
from nearvote._learning.scorer import LEAD_GAIN, Scorer, Source, TokenTable, commonest
from nearvote._learning.texts import Texts

_MOST_OUTPUTS = 128
#: The networks have an output for each of this many classes.
_FEW_CLASSES = 16
#: A scorer has at most this many tokens and weights.
_MOST_TOKENS, _MOST_WEIGHTS = 1 << 19, 1 << 22
#: It learns from at most this many bytes of text, bytes times outputs, and rows times outputs.
_MOST_BYTES, _MOST_WORK, _MOST_SCORES = 1 << 25, 1 << 29, 1 << 23
#: A token of one row is not kept. Few rows will have it again, and it may be someone's name.
_LEAST_ROWS = 2
#: A word has several runs of letters, which are the odd tokens, so each counts for less.
_RUN_FACTOR = 0.7


def learn_text_scorer(
    data: TrainingSet, places: Indices, column: int, texts: Texts, threads: int
) -> Scorer | None:
    """Learns from some `places` in `data.rows`. Returns None if the text says nothing."""
    outputs = output_count(data, _MOST_OUTPUTS)
    sizes = np.diff(texts.starts)[data.rows[places]].clip(max=_core.MAX_TEXT_BYTES).cumsum()
    places = places[sizes <= min(_MOST_BYTES, _MOST_WORK // outputs)][: _MOST_SCORES // outputs]
    rows = FoldedRows.read(data, places, Source(column, ()), outputs)
    tokens = distinct(rows.tokens)
    counts = np.bincount(
        _core.find_tokens(tokens, rows.tokens), rows.observations.repeat(np.diff(rows.starts))
    )
    most = min(_MOST_TOKENS, _MOST_WEIGHTS // outputs, int(np.sum(counts >= _LEAST_ROWS)))
    if not most:
        return None
    tokens = tokens[commonest(counts, most)]
    weights, scores = rows.fit_linear(tokens, np.where(tokens % 2, _RUN_FACTOR, 1), threads)
    # Where whole texts recur, even scores that say nothing of a new one tell the known ones apart.
    if not (rows.are_predicted_by(scores) or np.median(rows.observations) > 1):
        return None
    tables = TokenTable.of_numbers(tokens, weights.T), rows.known_rows(scores)
    return Scorer(rows.source, *tables, LEAD_GAIN if data.class_count > _FEW_CLASSES else 0.0)
