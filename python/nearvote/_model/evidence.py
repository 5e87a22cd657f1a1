"""What stands behind a model's answers: the rows that voted, and their targets."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearvote._base.run import Run
from nearvote._base.spelling import Vocabulary, listing
from nearvote._base.types import Floats, Indices
from nearvote._base.validation import require_count
from nearvote._model.model import Batch, Model
from nearvote._model.typicality import typicality
from nearvote._search.bins import BinnedIndex
from nearvote._vote.task import Classes, Targets, Task

__all__ = ["VALUES_PER_STEP", "explain", "place_of_class", "quantiles", "typicality", "vote_shares"]

#: Queries are taken in steps of about this many voters or classes, which bounds the memory.
VALUES_PER_STEP = 2**22


def vote_shares(model: Model, X: Any, run: Run) -> Any:
    """A CSR matrix of queries x row numbers."""
    from scipy import sparse  # slow to import, and the command does not need it

    def shares_of(batch: Batch) -> tuple[Indices, Any]:
        starts, places, shares, _ = batch.source.row_shares(batch.rule, model.task.class_weights, 0)
        numbers, shape = batch.voters.facts.numbers_of(places), (len(starts) - 1, model.row_count)
        return np.r_[batch.places], sparse.csr_matrix((shares, numbers, starts), shape=shape)

    reach = model.weighting.ranks + model.voting_rows // (model.bin_count or model.voting_rows)
    parts = model.consume(model.queries(X), run, shares_of, VALUES_PER_STEP // reach + 1, True)
    matrix = parts[0][1] if len(parts) == 1 else sparse.vstack([each for _, each in parts], "csr")
    if X is not None:
        return matrix
    return matrix[np.argsort(np.concatenate([places for places, _ in parts]))]


def place_of_class(task: Task, label: Any) -> int:
    """A label is a value and not its spelling, so 7 finds the class "007" if there is no other."""
    if not isinstance(task, Classes):
        raise ValueError(f"The class {label!r} needs a classifier with one label column.")
    texts = [*map(str, task.classes)]
    equal = (place for place, each in enumerate(task.classes) if np.array_equal(each, label))
    if (place := next(equal, -1)) < 0 and (place := Vocabulary(texts).place(label)) < 0:
        raise ValueError(f"The model has no class {label!r}. It has {listing(texts)}.")
    return place


def _class_shares(model: Model, batch: Batch, place: int) -> Floats:
    """For each query, the sum of the shares of one class's rows."""
    task, weights = model.task, model.weighting.rank_weights
    assert isinstance(task, Classes)
    if weights is None or weights.min() >= 0:
        return task.votes(batch.source, batch.rule)[:, place]
    # A vote cuts a class's negative total off at 0, and the shares of its rows do not.
    starts, rows, shares, _ = batch.source.row_shares(batch.rule, task.class_weights, 0)
    queries, is_own = np.arange(len(starts) - 1), batch.voters.facts.outcomes[rows] == place
    return np.bincount(queries.repeat(np.diff(starts)), shares * is_own, len(queries)).astype(float)


def explain(model: Model, X: Any, top: int, run: Run, label: Any = None) -> dict[str, NDArray[Any]]:
    """The columns of a table with a line for each of each query's ``top`` weightiest rows.

    The rows of a bin weigh alike, so of those it lists the ones that lie nearest to the query.
    With a ``label`` it lists only rows of that class, still with their shares of the whole vote.
    """
    task, class_weights = model.task, model.task.class_weights
    if label is not None:
        wanted = place_of_class(task, label)
        assert isinstance(task, Classes)
        class_weights = (np.arange(len(task.classes)) == wanted).astype(float)
    top, asked = min(require_count("top", top), model.row_count), model.queries(X)
    cells = None if model.bins is None else model.query_rows(asked)

    def weightiest(batch: Batch) -> tuple[NDArray[Any], ...]:
        index, facts, points = batch.voters.index, batch.voters.facts, None
        if isinstance(index, BinnedIndex) and cells is not None:
            own = index.geometry.embed(cells[batch.places], run.threads)
            points = index.points(run.threads), own
        found = batch.source.row_shares(batch.rule, class_weights, top, points)
        starts, places, shares, distances = found
        queries = np.r_[batch.places].astype(np.int64).repeat(np.diff(starts))
        rows = facts.numbers_of(places).astype(np.int64)
        if label is not None:
            shares = shares * _class_shares(model, batch, wanted).repeat(np.diff(starts))
        lines = queries, rows, facts.outcomes[places], distances, shares
        return lines if shares.all() else tuple(each[shares != 0] for each in lines)

    parts = model.consume(asked, run, weightiest, VALUES_PER_STEP // (top + 8) + 1, True)
    queries, rows, outcomes, distances, shares = map(np.concatenate, zip(*parts, strict=True))
    if X is None:
        queries = model.training_numbers[queries]
    name = "target" if isinstance(model.task, Targets) else "label"
    labels = model.task.labels(outcomes)
    by_column = labels.T if labels.ndim == 2 else [labels]
    names = [name] if len(by_column) == 1 else [f"{name}_{j + 1}" for j in range(len(by_column))]
    columns = {"query": queries, "row": rows, **dict(zip(names, by_column, strict=True))}
    columns |= {"distance": distances, "share": shares}
    order = np.argsort(queries, kind="stable") if X is None else slice(None)
    return {title: values[order] for title, values in columns.items()}


def quantiles(model: Model, X: Any, levels: ArrayLike, run: Run) -> Floats:
    """queries x levels, with the targets between them where there are several."""
    wanted = np.atleast_1d(np.asarray(levels, float))
    if wanted.ndim != 1 or not ((wanted >= 0) & (wanted <= 1)).all():
        raise ValueError(f"quantiles must be a list of numbers from 0 to 1, not {levels!r}.")
    assert isinstance(model.task, Targets)
    found = model.collect(
        model.queries(X), run, lambda batch: batch.source.quantiles(batch.rule, wanted), None, True
    )
    return found if model.task.shape else found[:, 0]
