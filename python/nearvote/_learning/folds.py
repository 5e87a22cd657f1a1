"""The rows that teach a scorer, dealt into folds so that none is scored by its own outcome."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats, Indices, Mask
from nearvote._learning.learned import Singles
from nearvote._learning.learner import TrainingSet
from nearvote._learning.scorer import Source, Tokens, TokenTable
from nearvote._learning.texts import numbers_of

#: Rows with one key share a fold, and so cannot teach each other. If fewer than this share of the
#: keys are distinct, the columns that vary most in a sample join the key.
_DISTINCT_SHARE, _FURTHER_KEY_COLUMNS, _SAMPLE_ROWS = 0.95, 8, 1024
#: A key with this many independent rows is a category: their mean gives no single outcome away.
_CATEGORY_ROWS = 10
#: The penalties on a linear model's squared weights, of which the out-of-fold loss chooses one.
_PENALTIES = np.array([10, 3, 1, 0.3, 0.1, 0.03], np.float32)
#: Scores are kept if they follow their targets by this many standard errors.
_LEAST_EVIDENCE = 3.0


@dataclass(frozen=True, eq=False)
class FoldedRows:
    """Folded rows are some rows of a training set as tokens, with what their scores should be."""

    source: Source
    keys: Tokens
    #: Where each row's tokens start, and where the last row's end.
    starts: Indices
    tokens: Tokens
    #: A group has one fold. A row that is never left out has SCORE_FOLDS.
    folds: NDArray[np.uint8]
    masses: Floats
    #: How many independent rows each stands for, up to those of a category.
    observations: Floats
    #: Outputs x rows: targets with unit variance, or 1 for a row's class and 0 for the others.
    targets: Floats
    has_classes: bool

    @classmethod
    def read(cls, data: TrainingSet, places: Indices, source: Source, outputs: int) -> "FoldedRows":
        """`places` are places in `data.rows`. The source may gain columns for its keys."""
        keys, starts, tokens = source.read(data.cells, data.kinds, data.rows[places])
        if len(distinct(keys)) < _DISTINCT_SHARE * len(keys):
            source = replace(source, columns=(*source.columns, *_further_columns(data, source)))
            keys, starts, tokens = source.read(data.cells, data.kinds, data.rows[places])
        masses, repeats = data.masses[places], data.repeat_masses[places]
        observations = np.rint(masses / np.maximum(masses - repeats, masses / _CATEGORY_ROWS))
        folds = _deal(keys, data.groups[places], observations)
        facts = (masses, observations, _targets(data, places, outputs), data.class_count > 0)
        return cls(source, keys, starts, tokens, folds, *facts)

    @property
    def is_left_out(self) -> Mask:
        return self.folds < _core.SCORE_FOLDS

    @property
    def centred_targets(self) -> Floats:
        return self.centred(self.targets)

    def centred(self, values: Floats | Singles) -> Floats:
        """Each line of outputs x rows, less its mean."""
        means = np.average(values, axis=1, weights=self.masses)
        return np.asarray(values - means[:, None])

    def fit_linear(
        self, vocabulary: Tokens, factors: Floats | float, threads: int
    ) -> tuple[Singles, Singles]:
        """A linear model's outputs x vocabulary weights, and outputs x rows out-of-fold scores.

        A token's weight is the freer, the greater its factor and the rarer it is, as in TF-IDF.
        """
        places = _core.find_tokens(vocabulary, self.tokens)
        is_known = places < len(vocabulary)
        starts = np.r_[0, np.add.reduceat(is_known, self.starts[:-1], dtype=np.int64).cumsum()]
        places = places[is_known]
        counts = np.bincount(places, minlength=len(vocabulary))
        factors = factors * (1 + np.log(len(self.keys) / counts).clip(0))
        factors /= np.sqrt(np.average(factors**2, weights=counts))
        rows = (starts, places, 1 / np.sqrt(np.diff(self.starts)), factors, self.masses, self.folds)
        return _core.fit_token_weights(
            *rows, self.centred_targets, self.has_classes, _PENALTIES, threads
        )

    def are_predicted_by(self, scores: Floats | Singles, parameters: int = 0) -> bool:
        """Whether the scores beat chance, even helped by some `parameters` fitted in sample."""
        targets, weighted = self.centred_targets, self.centred(scores) * self.masses
        variance = np.sum(np.mean(targets**2, axis=1) * np.sum(weighted * scores, axis=1))
        needed = (_LEAST_EVIDENCE + np.sqrt(parameters)) * np.sqrt(abs(variance))
        return bool(np.sum(weighted * targets) > needed)

    def known_rows(self, scores: Floats | Singles) -> TokenTable:
        """What a scorer keeps of outputs x rows out-of-fold scores."""
        return TokenTable.of_numbers(self.keys[self.is_left_out], scores.T[self.is_left_out])


def distinct(tokens: Tokens) -> Tokens:
    """In ascending order. NumPy's unique would hash them, which is slower."""
    ordered = np.sort(tokens, axis=None)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]


def output_count(data: TrainingSet, most: int) -> int:
    """How many scores stand for the outcome. Of two classes, one says it all."""
    return min(most, 1 if data.class_count == 2 else data.class_count or data.outcomes.shape[1])


def _further_columns(data: TrainingSet, source: Source) -> list[int]:
    others = [j for j, kind in enumerate(data.kinds) if kind not in ("text", "ignored")]
    others = [j for j in others if j not in source.columns]
    sample = numbers_of(data.cells)[data.rows[:_SAMPLE_ROWS]][:, others]
    sample.sort(axis=0)
    steps = (sample[1:] > sample[:-1]).sum(axis=0)
    return [others[i] for i in np.argsort(-steps, kind="stable")[:_FURTHER_KEY_COLUMNS]]


def _deal(keys: Tokens, groups: NDArray[np.int32], observations: Floats) -> NDArray[np.uint8]:
    """Deals the groups in the random order of their rows. A key goes with its first row's group."""
    _, key_firsts, key_of = np.unique(keys, return_index=True, return_inverse=True)
    _, group_firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    folds = (group_firsts.argsort().argsort() % _core.SCORE_FOLDS)[group_of[key_firsts]]
    _, independent = np.unique(key_of * len(keys) + group_of, return_index=True)
    is_category = np.bincount(key_of[independent], observations[independent]) >= _CATEGORY_ROWS
    return np.where(is_category, _core.SCORE_FOLDS, folds)[key_of].astype(np.uint8)


def _targets(data: TrainingSet, places: Indices, outputs: int) -> Floats:
    """With too few outputs, some targets share one, and each class has its own pair of them."""
    outcomes = data.outcomes[places]
    if not data.class_count:
        targets = (outcomes - outcomes.mean(axis=0)).T
        targets /= np.abs(targets).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        targets /= targets.std(axis=1, keepdims=True).clip(np.finfo(float).eps)
        return np.array([targets[first::outputs].mean(axis=0) for first in range(outputs)])
    if data.class_count == 2:
        return outcomes[None].astype(float)
    targets, rows = np.zeros((outputs, len(places))), np.arange(len(places))
    turns, firsts = np.divmod(outcomes, outputs)
    targets[firsts, rows] = targets[(firsts + turns) % outputs, rows] = 1
    return targets
