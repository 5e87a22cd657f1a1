"""Each column's part in an answer: its Shapley value against the training rows.

A mixture is a row with some of its cells from the query and the others from a background row. A
column's value is the mean change in the answer as its cell turns from the background's to the
query's, over the orders in which the cells can turn.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearvote._base.run import Run
from nearvote._base.types import Floats, Indices, Mask, Rows
from nearvote._base.validation import is_sparse
from nearvote._learning.metric import DerivedColumns
from nearvote._learning.texts import numbers_of
from nearvote._model.model import Batch, Model
from nearvote._model.samples import balanced_sample, weighted_sample
from nearvote._model.training import ADDED, VALIDATION
from nearvote._search.bins import ROWS_PER_STEP
from nearvote._space.space import Space, feature_count
from nearvote._vote.task import Classes, LabelColumns, Targets

#: The most predictions for one query.
BUDGET = 2000
#: Wider rows would leave the budget fewer than four background rows.
MOST_COLUMNS = 250
#: Every mixture is tried if the budget then allows this many background rows.
_FEWEST_TO_ENUMERATE = 64
_MOST_BACKGROUND_ROWS, _POOL_ROWS = 256, 2048
#: Importances are a mean over many rows, so each row can do with fewer predictions.
_IMPORTANCE_BUDGET, _IMPORTANCE_ROWS = 500, (32, 128)
_MOST_COLUMNS_FOR_IMPORTANCES = 2000
_CELLS_PER_STEP = 2**21
_MOST_BALANCED_ANSWERS = 16


@dataclass(frozen=True, eq=False)
class _Design:
    """A design says which mixtures to answer, and how to weigh the changes between them.

    The states are numbered: the mixtures first, then the background rows, and last the query.
    """

    #: For each mixture, its background row and the columns that it takes from the query.
    sources: Indices
    masks: Mask
    #: A row for each column: the states before and after it turns, and the weight of that change.
    before: Indices
    after: Indices
    weights: Floats

    @classmethod
    def of_every_mixture(cls, columns: int, shares: Floats) -> "_Design":
        subsets, rows = np.arange(2**columns), len(shares)
        holds = (subsets[:, None] >> np.arange(columns) & 1).astype(bool)
        states = _states(rows, len(subsets) - 2)
        without = np.array([subsets[~own] for own in holds.T])
        within = without | 1 << np.arange(columns)[:, None]
        by_size = np.array([1 / (columns * math.comb(columns - 1, n)) for n in range(columns)])
        weights = by_size[holds.sum(axis=1)[without]][..., None] * shares
        return cls(
            np.arange(rows).repeat(len(subsets) - 2),
            np.tile(holds[1:-1], (rows, 1)),
            *(each.reshape(columns, -1) for each in (states.T[without], states.T[within], weights)),
        )

    @classmethod
    def of_walks(cls, columns: int, rows: int) -> "_Design":
        """For each background row a random order and its reverse, which is exact for pairs."""
        # The raw stream, unlike Generator's methods, is the same in every NumPy release.
        turns = np.random.PCG64(0).random_raw((rows, columns)).argsort(axis=1)
        turns = np.stack([turns, columns - 1 - turns], axis=1).reshape(2 * rows, columns)
        states = _states(2 * rows, columns - 1, walks_per_row=2)
        return cls(
            np.arange(rows).repeat(2 * (columns - 1)),
            (turns[:, None] < np.arange(1, columns)[:, None]).reshape(-1, columns),
            np.take_along_axis(states, turns, axis=1).T,
            np.take_along_axis(states, turns + 1, axis=1).T,
            np.full((columns, 2 * rows), 1 / (2 * rows)),
        )


def _states(walks: int, mixtures: int, walks_per_row: int = 1) -> Indices:
    """For each walk, the numbers of its background row, its mixtures and the query."""
    inner = np.arange(walks * mixtures).reshape(walks, mixtures)
    starts = inner.size + np.arange(walks) // walks_per_row
    return np.column_stack([starts, inner, np.full(walks, starts[-1] + 1)])


class _Explainer:
    """An explainer holds a model's background rows and a design, the same for every query."""

    def __init__(self, model: Model, budget: int, run: Run) -> None:
        # It keeps no reference to the model, which remembers it, so that both are freed at once.
        owners = feature_owners(model.space)
        self._columns, self._width = _used_columns(model.space), model.space.width
        count, rows = len(self._columns), model.neighbors.index.rows()
        places, shares = weighted_sample(rows, _background_masses(model), _POOL_ROWS, run.threads)
        pool = _dense(rows[places])
        answers = _answers(model, pool, run)
        fitting = (budget - 1) // max(2**count - 2, 1)
        enumerates = fitting >= min(len(pool), _FEWEST_TO_ENUMERATE)
        size = fitting if enumerates else max((budget - 1) // (2 * count - 2), 2)
        size = min(size, _MOST_BACKGROUND_ROWS)
        cells = cells_in(model.space, numbers_of(pool))[:, self._columns[:MOST_COLUMNS]]
        balanced = balanced_sample(
            cells, answers[:, :_MOST_BALANCED_ANSWERS], shares, max(size, *_IMPORTANCE_ROWS)
        )
        #: Any first few of them stand for the training rows.
        self.typical_rows = pool[balanced]
        chosen = np.arange(len(pool))
        if not enumerates or len(pool) > fitting:
            chosen, shares = balanced[:size], np.full(size, 1 / size)
        self.design = (
            _Design.of_every_mixture(count, shares) if enumerates else _Design.of_walks(count, size)
        )
        self._background, self._background_answers = pool[chosen], answers[chosen].T
        self._base = (self._background_answers * shares).sum(axis=1)
        self._masks = self.design.masks[
            :, np.searchsorted(self._columns, owners).clip(0, count - 1)
        ]

    def values(self, model: Model, rows: Rows, answers: Floats, run: Run) -> Floats:
        """queries x answers x (columns + 1)."""
        design, (count, outputs) = self.design, answers.shape
        found = np.zeros((count, outputs, self._width + 1))
        found[..., -1] = self._base
        step = _CELLS_PER_STEP // (design.weights.size * max(rows.shape[1], outputs)) + 1
        with run.progress("explaining") as progress:
            for start in range(0, count, step):
                own = answers[start : start + step, :, None]
                mixed = self._mixed_answers(model, _dense(rows[start : start + step]), run)
                known = np.broadcast_to(
                    self._background_answers, (len(own), *self._background_answers.shape)
                )
                states = np.concatenate([mixed, known, own], axis=2)
                # A product of matrices would round a query's values by the size of its batch.
                changes = states.take(design.after, axis=2) - states.take(design.before, axis=2)
                found[start : start + step, :, self._columns] = (changes * design.weights).sum(-1)
                if progress:
                    progress((start + len(own)) / count)
        return found

    def _mixed_answers(self, model: Model, rows: Rows, run: Run) -> Floats:
        """queries x answers x mixtures."""
        sources, outputs = self.design.sources, len(self._base)
        found = np.empty((len(rows), outputs, len(sources)))
        step = _CELLS_PER_STEP // rows.shape[1] + 1
        for start in range(0, len(sources), step):
            part = slice(start, start + step)
            masks = self._masks[part]
            mixtures = _mixtures(model, rows, self._background, sources[part], masks, run)
            answers = _answers(model, mixtures, run)
            found[..., part] = answers.reshape(len(rows), -1, outputs).swapaxes(1, 2)
        return found


def _scored_columns(model: Model) -> DerivedColumns | None:
    derived = model.learned.learned.derived if model.space.geometry.is_learned else None
    return derived if derived and derived.scorers else None


def _background_masses(model: Model) -> Floats:
    """A pair of categories gives away the row that taught it, so rows that taught none stand in."""
    masses, folds, derived = model.facts.row_masses(), model.facts.folds, _scored_columns(model)
    if folds is None or not derived or not any(own.source.terms for own in derived.scorers):
        return masses
    if not (held_out := masses[folds == VALIDATION].sum()):
        return masses
    factor = masses[folds != ADDED].sum() / held_out
    return masses * np.where(folds == VALIDATION, factor, folds == ADDED)


def _mixtures(
    model: Model, rows: Rows, background: Rows, sources: Indices, masks: Mask, run: Run
) -> Rows:
    """Those of one query after another. They need no texts, since they carry their scores."""
    cells = np.where(masks, numbers_of(rows)[:, None], numbers_of(background)[sources])
    cells = cells.reshape(-1, cells.shape[2])
    if not (derived := _scored_columns(model)):
        return cells
    queries, own = np.divmod(np.arange(len(cells)), len(sources))
    parents = [(rows, queries, masks[own]), (background, sources[own], ~masks[own])]
    return np.c_[cells, derived.of_mixtures(cells, parents, run.threads)]


def _dense(rows: Any) -> Any:
    return rows.toarray() if is_sparse(rows) else rows


def _answers(model: Model, rows: Rows, run: Run) -> Floats:
    source_of = model.voters.near(model.neighbors.index.conformed(rows), run.threads)
    batches = model.weighting.batches(source_of, rows.shape[0], ROWS_PER_STEP)
    return np.concatenate([_answers_to(model, Batch(*each, model.voters)) for each in batches])


def _answers_to(model: Model, batch: Batch) -> Floats:
    """A row for each query: its targets, or the probabilities of all its classes."""
    task, source, rule = model.task, batch.source, batch.rule
    if isinstance(task, LabelColumns):
        return np.hstack(
            [*map(Classes.smoothed, task.columns, task.split(task.means(source, rule)))]
        )
    if isinstance(task, Classes):
        return task.probabilities(source, rule)
    targets = task.predict(source, rule)
    return targets if targets.ndim == 2 else targets[:, None]


def feature_owners(space: Space) -> Indices:
    """For each entry of a model's rows, the input column from which it comes."""
    if space.geometry.is_learned or space.fills is not None or not space.columns:
        return np.arange(space.width)
    return np.arange(space.width).repeat([feature_count([each]) for each in space.columns])


def cells_in(space: Space, rows: Any) -> Any:
    """A value for each input column. One-hot features become the code of their category again."""
    if space.geometry.is_learned or space.fills is not None or not space.columns:
        return rows
    owners, cells = feature_owners(space), np.zeros((len(rows), space.width))
    for place in np.unique(owners):
        own, is_category = rows[:, owners == place], space.columns[place].kind == "category"
        codes = np.where(own.any(axis=1), own.argmax(axis=1), -1)
        cells[:, place] = codes if is_category else own[:, 0]
    return cells


def _used_columns(space: Space) -> Indices:
    """Where all are ignored, the first stands in: it changes no answer."""
    if not space.columns:
        return np.arange(space.width)
    return np.array([j for j, each in enumerate(space.columns) if each.kind != "ignored"] or [0])


def contributions(model: Model, X: Any, run: Run) -> Any:
    """The shape of the model's probabilities or predictions, by the columns and then the base."""
    if X is None:
        raise ValueError("contributions needs rows; it does not take X=None.")
    if not model.space.geometry.has_columns:
        raise ValueError("contributions needs columns, and precomputed distances have none.")
    if (count := len(_used_columns(model.space))) > MOST_COLUMNS:
        raise ValueError(
            f"contributions takes at most {MOST_COLUMNS} columns, and this model uses {count:,}. "
            "explain lists the training rows behind an answer at any width."
        )
    explainer = model.remembered("explainer", lambda: _Explainer(model, BUDGET, run))
    queries, task = model.queries(X), model.task
    answers = model.collect(queries, Run(run.threads), lambda batch: _answers_to(model, batch))
    found = explainer.values(model, model.query_rows(queries), answers, run)
    if isinstance(task, LabelColumns):
        return np.split(found, np.cumsum([len(each.classes) for each in task.columns])[:-1], 1)
    return found[:, 0] if isinstance(task, Targets) and not task.shape else found


def importances(model: Model, run: Run) -> Floats | None:
    """The mean size of each column's contributions to training rows, as a share of them all.

    None for precomputed distances, and for very many columns.
    """
    if model.summary is not None:
        return model.summary.importances
    is_too_wide = len(_used_columns(model.space)) > _MOST_COLUMNS_FOR_IMPORTANCES
    if is_too_wide or not model.space.geometry.has_columns:
        return None

    def measure() -> Floats:
        explainer, (fewest, most) = _Explainer(model, _IMPORTANCE_BUDGET, run), _IMPORTANCE_ROWS
        count = most * _IMPORTANCE_BUDGET // explainer.design.weights.size
        rows = explainer.typical_rows[-int(np.clip(count, fewest, most)) :]
        values = explainer.values(model, rows, _answers(model, rows, run), run)
        sizes = np.abs(values[..., :-1]).mean(axis=0)
        # Each target has a unit of its own, so each counts alike.
        return _as_shares((_as_shares(sizes) if isinstance(model.task, Targets) else sizes).sum(0))

    return model.remembered("importances", measure)


def _as_shares(sizes: Floats) -> Floats:
    totals = sizes.sum(axis=-1, keepdims=True)
    return sizes / np.where(totals > 0, totals, 1)
