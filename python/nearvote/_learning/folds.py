"""The rows that teach a scorer, dealt into folds so that none is scored by its own outcome."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nearvote._base.types import Floats, Indices, Rows
from nearvote._learning.learner import TrainingSet
from nearvote._learning.scorer import Source, Tokens
from nearvote._learning.texts import TextRows, numbers_of

#: Rows with one key share a fold, and so cannot teach each other. If fewer than this share of the
#: keys are distinct, up to this many further columns join the key.
_DISTINCT_SHARE, _FURTHER_KEY_COLUMNS = 0.95, 8
#: A key with this many independent rows is a category: their mean gives no single outcome away.
_CATEGORY_ROWS = 10


@dataclass(frozen=True, eq=False)
class FoldedRows:
    """Folded rows are the tokens of some rows of a training set, and the fold of each row."""

    source: Source
    keys: Tokens
    #: Where each row's tokens start, and where the last row's end.
    starts: Indices
    tokens: Tokens
    #: A row that is never left out has the number of folds.
    folds: NDArray[np.uint8]
    is_left_out: NDArray[np.bool_]

    @classmethod
    def read(
        cls, data: TrainingSet, places: Indices, source: Source, fold_count: int
    ) -> "FoldedRows":
        """`places` are places in `data.rows`. The source may gain columns for its keys."""
        keys, starts, tokens = _read(data.cells, data, places, source)
        if len(np.unique(keys)) < _DISTINCT_SHARE * len(keys):
            source = replace(source, columns=(*source.columns, *_further_columns(data, source)))
            keys, starts, tokens = _read(data.cells, data, places, source)
        _, key_firsts, key_of = np.unique(keys, return_index=True, return_inverse=True)
        _, group_firsts, group_of = np.unique(
            data.groups[places], return_index=True, return_inverse=True
        )
        # The groups are dealt in the random order of their first rows.
        folds = (group_firsts.argsort().argsort() % fold_count)[group_of[key_firsts]]
        _, independent = np.unique(key_of * len(keys) + group_of, return_index=True)
        masses, repeats = data.masses[places], data.repeat_masses[places]
        observations = masses / np.maximum(masses - repeats, masses / (2 * _CATEGORY_ROWS))
        sizes = np.bincount(key_of[independent], observations[independent])
        folds[sizes.round() >= _CATEGORY_ROWS] = fold_count
        own = folds[key_of].astype(np.uint8)
        return cls(source, keys, starts, tokens, own, own < fold_count)


def _read(
    cells: Rows | TextRows, data: TrainingSet, places: Indices, source: Source
) -> tuple[Tokens, Indices, Tokens]:
    texts = None
    if isinstance(cells, TextRows) and source.text_column is not None:
        texts = cells.texts[source.text_column].arrays
    return source.for_core(data.kinds).read(numbers_of(cells), texts, data.rows[places])


def _further_columns(data: TrainingSet, source: Source) -> list[int]:
    """The columns that tell the most rows apart."""
    others = [j for j, kind in enumerate(data.kinds) if kind not in ("text", "ignored")]
    others = [j for j in others if j not in source.columns]
    sample = np.sort(numbers_of(data.cells)[np.ix_(data.rows[:1024], np.array(others, int))], 0)
    values = (sample[1:] > sample[:-1]).sum(axis=0)
    return [others[i] for i in np.argsort(-values, kind="stable")[:_FURTHER_KEY_COLUMNS]]


def output_count(data: TrainingSet, most: int) -> int:
    """How many scores stand for the outcome. Of two classes, one says it all."""
    return min(most, 1 if data.class_count == 2 else data.class_count or data.outcomes.shape[1])


def score_targets(data: TrainingSet, places: Indices, count: int) -> Floats:
    """What the scores are fitted to, as outputs x rows: targets of unit size, or 1 for a class.

    With more classes than outputs, each class has a pair of outputs.
    """
    outcomes = data.outcomes[places]
    if not data.class_count:
        targets = (outcomes - outcomes.mean(axis=0)).T
        targets /= np.abs(targets).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        targets /= targets.std(axis=1, keepdims=True).clip(np.finfo(float).eps)
        return np.array([targets[first::count].mean(axis=0) for first in range(count)])
    if data.class_count == 2:
        return outcomes[None].astype(float)
    targets, rows = np.zeros((count, len(places))), np.arange(len(places))
    turns, firsts = np.divmod(outcomes, count)
    targets[firsts, rows] = targets[(firsts + turns) % count, rows] = 1
    return targets
