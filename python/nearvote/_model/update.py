"""A model with more rows or fewer, under the metric, the k and the weights that it has."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.run import Run
from nearvote._base.types import Floats, Indices, Labels, Rows
from nearvote._model import inputs
from nearvote._model.model import Model
from nearvote._model.training import ADDED, Weightless
from nearvote._search.bins import Bins, cut_bins, find_bins, without_empty_bins
from nearvote._search.index import SearchIndex, stacked
from nearvote._search.neighbors import Neighbors, RowFacts, whole_rows
from nearvote._space.table import read_table
from nearvote._tuning.calibration import MOST_SMOOTHING
from nearvote._tuning.clumps import UNLINKED
from nearvote._tuning.holdout import Holdout
from nearvote._tuning.selection import require_enough_mass
from nearvote._vote.task import Classes, LabelColumns, Targets, Task, label_columns, with_smoothing

_NO_PLACES = np.empty(0, np.int64)
#: The bins are cut anew when a class comes, or once this share of the rows has come or gone.
_RECUT_SHARE = 0.1


def with_rows(model: Model, X: Any, y: Any, sample_weight: Any, classes: Any, run: Run) -> Model:
    """The new rows are numbered on from the last. ``classes`` may name some that no row has yet."""
    _require_columns(model)
    model = model if classes is None else with_classes(model, classes)
    table, index, old = read_table(X), model.neighbors.index, model.facts
    count = table.shape[0]
    rows = index.conformed(model.rows_of(table))
    model.space.name_bad_cell(table)
    values = inputs.as_outcome_array(y, count)
    weights = inputs.as_sample_weights(sample_weight, count, may_all_be_zero=True)
    numbers: Indices = np.arange(count) + model.row_count
    weightless = model.rows.weightless
    if weights is not None and not weights.all():
        voting, others = np.flatnonzero(weights), np.flatnonzero(weights == 0)
        weightless = _with_weightless(weightless, numbers[others], rows[others])
        rows, values = rows[voting], values[voting]
        weights, numbers = weights[voting], numbers[voting]
    grown = replace(
        model,
        row_count=model.row_count + count,
        training=replace(model.rows, weightless=weightless),
    )
    if len(numbers) == 0:
        return grown

    task, outcomes = _with_outcomes(model.task, old.outcomes, values)
    is_in_order = old.numbers is None and numbers[-1] + 1 == len(outcomes)
    all_weights = None
    if weights is not None or old.masses is not None or model.weight_unit != 1:
        # Fractional weights count only by their ratios, so a row without one is a typical row.
        usual = model.weight_unit if model.weight_unit % 1 and sample_weight is None else 1.0
        all_weights = np.r_[
            _weights_of(model), np.full(len(numbers), usual) if weights is None else weights
        ]
    # Nothing is known of the new rows' groups or times, so each is a group, and later than the old.
    later = None if old.times is None else np.nextafter(old.times.max(), np.inf)
    added = {"groups": numbers, "times": later, "clumps": UNLINKED, "folds": ADDED, "bins": None}
    if model.bins is not None:
        points = model.voters.index.coordinates(rows, run.threads)
        added["bins"] = find_bins(model.bins.centres, points, run.threads)
    facts = RowFacts(
        outcomes,
        numbers=None if is_in_order else np.r_[_numbers_of(old), numbers],
        **{name: _grown(getattr(old, name), new, len(numbers)) for name, new in added.items()},
    )
    index = index.revised(_NO_PLACES, rows, run.threads)
    return _rebuilt(grown, index, task, facts, all_weights, run)


def _grown(values: NDArray[Any] | None, new: Any, count: int) -> Any:
    if values is None:
        return None
    return np.concatenate([values, np.full((count, *values.shape[1:]), new, values.dtype)])


def without_rows(model: Model, rows: Any, run: Run) -> Model:
    """``rows`` are row numbers. The other rows keep theirs."""
    _require_columns(model)
    numbers = np.asarray(list(rows) if isinstance(rows, set) else rows)
    if numbers.size == 0:
        return model
    if numbers.dtype.kind not in "iu":
        raise ValueError(f"rows must be row numbers, not values of type {numbers.dtype}.")
    numbers, old, weightless = (
        np.unique(numbers).astype(np.int64),
        model.facts,
        model.rows.weightless,
    )
    if weightless is not None:
        stays = np.flatnonzero(~np.isin(weightless.numbers, numbers))
        numbers = np.setdiff1d(numbers, weightless.numbers)
        weightless = (
            Weightless(weightless.numbers[stays], weightless.rows[stays]) if len(stays) else None
        )
    known = _numbers_of(old)
    places = np.searchsorted(known, numbers).clip(max=len(old) - 1)
    if len(unknown := numbers[known[places] != numbers]):
        raise ValueError(f"The model has no row {unknown[0]}: it was removed, or never there.")
    if len(places) == len(old):
        raise ValueError("At least one row with a weight must remain.")

    def kept(values: Any) -> Any:
        return None if values is None else np.delete(values, places, axis=0)

    task, outcomes = _without_lost_classes(model.task, kept(old.outcomes), old.outcomes[places])
    facts = RowFacts(**{each.name: kept(getattr(old, each.name)) for each in fields(old)})
    facts = replace(facts, outcomes=outcomes, numbers=kept(known))
    weights = None if old.masses is None and model.weight_unit == 1 else kept(_weights_of(model))
    index = model.neighbors.index.revised(places, None, run.threads)

    def remaining() -> Rows:
        return index.rows() if weightless is None else stacked(index.rows(), weightless.rows)

    training = replace(model.rows, weightless=weightless)
    model = replace(model, space=model.space.forgetting(remaining), training=training)
    return _rebuilt(model, index, task, facts, weights, run)


def with_classes(model: Model, classes: Any) -> Model:
    """The same rows, with these among the classes. Several label columns take a list of each's."""
    columns, facts = label_columns(model.task), model.facts
    named = [classes] if len(columns) == 1 else list(classes)
    if len(named) != len(columns):
        raise ValueError(f"classes must hold {len(columns)} lists, one per column of y.")
    task, outcomes, _ = _with_labels(model.task, facts.outcomes, [np.ravel(each) for each in named])
    if outcomes is facts.outcomes:
        return model
    task = _weighed(task, model, outcomes, facts.masses)
    neighbors = Neighbors(model.neighbors.index, task, replace(facts, outcomes=outcomes))
    bins = model.bins
    if bins is not None:
        bins = Bins.of(bins.centres, bins.most, task, neighbors.facts, bins.changes)
    training = replace(model.rows, neighbors=neighbors)
    return replace(model, task=task, training=training, bins=bins, recorded=None).ready()


def _require_columns(model: Model) -> None:
    if not model.space.geometry.has_columns:
        raise ValueError(
            "Precomputed distances have a column for each row, "
            "so rows cannot be added or removed. Fit again."
        )


def _rebuilt(
    model: Model, index: SearchIndex, task: Task, facts: RowFacts, weights: Floats | None, run: Run
) -> Model:
    """Derives from the rows what a new fit would. ``model`` still has the old ones."""
    unit = model.weight_unit
    was_chosen = unit != 1 and not np.isclose(
        unit, inputs.weight_of_one_row(_weights_of(model)), 1e-9, 0
    )
    if not was_chosen:  # a unit that tuning chose belongs to its k
        unit = inputs.weight_of_one_row(weights)
    masses = None if weights is None or (weights == unit).all() else weights / unit
    facts = replace(facts, masses=masses, priorities=model.tie_rule.priorities(len(facts)))
    require_enough_mass(model.weighting.k, facts.total_mass, facts, " after this change")
    task = _weighed(task, model, facts.outcomes, masses)
    # Few rows make tuning smooth a lot, which must not last once a stream has brought many.
    growth = facts.total_mass / model.facts.total_mass
    smoothings = np.array([column.smoothing for column in label_columns(task)]) / growth
    task = with_smoothing(task, smoothings.clip(max=MOST_SMOOTHING))
    bins = None
    with _core.DefaultArithmetic():
        if model.bins is not None:
            bins, facts = _rebinned(model, model.bins, index, task, facts, run)
        dimension = index.dimension() if bins is None else model.dimension
        weighting = model.weighting.for_size(whole_rows(facts.total_mass), dimension)
    return replace(
        model,
        training=replace(model.rows, neighbors=Neighbors(index, task, facts)),
        bins=bins,
        task=task,
        weighting=weighting,
        dimension=dimension,
        weight_unit=unit,
        recorded=None,
        origin=None,
    ).ready()


def _rebinned(
    model: Model, old: Bins, index: SearchIndex, task: Task, facts: RowFacts, run: Run
) -> tuple[Bins, RowFacts]:
    """The bins of the new rows, and their facts with the bin of each."""
    assert facts.bins is not None
    centres, bins = old.centres, facts.bins
    changes = old.changes + abs(len(facts) - old.row_count)
    has_new_class = _classes_met(facts.outcomes, task) > _classes_met(model.facts.outcomes, task)
    if has_new_class or changes > _RECUT_SHARE * len(facts):
        rows = index.rows()
        cases = Holdout.of(rows, model.space.kinds, task, facts, run.threads).cases
        points = model.voters.index.coordinates(rows, run.threads)
        centres = cut_bins(
            points, cases.rows, cases.masses, facts.outcomes, old.layout, run.threads
        )
        bins, changes = find_bins(centres, points, run.threads), 0
    centres, bins = without_empty_bins(centres, bins)
    facts = replace(facts, bins=bins)
    return Bins.of(centres, old.most, task, facts, changes), facts


def _classes_met(outcomes: NDArray[Any], task: Task) -> int:
    by_column = outcomes.reshape(len(outcomes), -1).T[: len(label_columns(task))]
    return sum(int(np.count_nonzero(np.bincount(labels))) for labels in by_column)


def _numbers_of(facts: RowFacts) -> Indices:
    return np.arange(len(facts)) if facts.numbers is None else facts.numbers


def _weights_of(model: Model) -> Floats:
    """The sample weights as they were given. A whole one comes back whole."""
    weights = model.facts.row_masses() * model.weight_unit
    if model.weight_unit == 1:
        return weights
    whole = weights.round()
    return np.where(np.abs(weights - whole) <= 2**-50 * whole, whole, weights)


def _with_weightless(old: Weightless | None, numbers: Indices, rows: Rows) -> Weightless:
    if old is None:
        return Weightless(numbers, rows)
    return Weightless(np.r_[old.numbers, numbers], stacked(old.rows, rows))


def _with_outcomes(task: Task, old: NDArray[Any], y: NDArray[Any]) -> tuple[Task, NDArray[Any]]:
    by_column = y.reshape(len(y), -1).T
    if len(by_column) != (width := old[:1].size):
        raise ValueError(f"y has {len(by_column)} columns, but the model was fitted with {width}.")
    if isinstance(task, Targets):
        new = inputs.as_targets(y)
    else:
        task, old, places = _with_labels(task, old, list(by_column))
        new = np.stack(places, axis=1)
    return task, np.concatenate([old, new.reshape(len(y), *old.shape[1:])])


def _with_labels(
    task: Task, outcomes: Labels, labels: list[NDArray[Any]]
) -> tuple[Task, Labels, list[Labels]]:
    """The task with each column's labels among its classes, and the places of old and new ones."""
    classes, moves, places = [], [], []
    for column, new in zip(label_columns(task), labels, strict=True):
        known = column.classes
        if len({each.dtype.kind in "UST" for each in (known, new) if each.dtype.kind != "O"}) > 1:
            raise ValueError(
                f"The new labels, such as {new[:1].tolist()}, are not of the type of the "
                f"classes {known[:3].tolist()}."
            )
        merged, found = inputs.encode_labels(np.concatenate([known, new]))
        classes.append(known if len(merged) == len(known) else merged)
        moves.append(found[: len(known)])
        places.append(found[len(known) :])
    return *_with_moved_classes(task, outcomes, classes, moves), places


def _without_lost_classes(
    task: Task, outcomes: NDArray[Any], removed: NDArray[Any]
) -> tuple[Task, NDArray[Any]]:
    """A class goes with its last row."""
    classes, moves = [], []
    for place, column in enumerate(label_columns(task)):
        left, gone = (each.reshape(-1, outcomes[:1].size)[:, place] for each in (outcomes, removed))
        stays = np.ones(len(column.classes), bool)
        stays[gone] = False
        stays[left] = True
        classes.append(column.classes[stays])
        moves.append((stays.cumsum() - 1).astype(np.int32))
    return _with_moved_classes(task, outcomes, classes, moves)


def _with_moved_classes(
    task: Task, outcomes: Labels, classes: list[NDArray[Any]], moves: list[Labels]
) -> tuple[Task, Labels]:
    """Each column gets new classes, and ``moves`` gives the new place of each of its old ones."""
    columns = label_columns(task)
    if all(len(new) == len(old.classes) for new, old in zip(classes, columns, strict=True)):
        return task, outcomes
    by_column = outcomes.reshape(len(outcomes), -1).T
    moved = np.stack([move[own] for move, own in zip(moves, by_column, strict=True)], axis=1)
    task = _task_of([replace(old, classes=new) for new, old in zip(classes, columns, strict=True)])
    return task, moved.reshape(outcomes.shape)


def _weighed(task: Task, model: Model, outcomes: NDArray[Any], masses: Floats | None) -> Task:
    """The task with the class weights of these rows."""
    columns, given = label_columns(task), model.settings.class_weight
    by_column = given if isinstance(given, list | tuple) else [given] * len(columns)
    weighed = []
    for column, asked, labels in zip(
        columns, by_column, outcomes.reshape(len(outcomes), -1).T, strict=False
    ):
        factors = None
        if asked is not None:
            class_masses = np.bincount(labels, masses, len(column.classes)).astype(float)
            present = class_masses > 0
            factors = np.ones(len(present))
            factors[present] = inputs.class_weights(
                asked, column.classes[present], class_masses[present]
            )
        weighed.append(replace(column, class_weights=factors))
    return _task_of(weighed) if columns else task


def _task_of(columns: list[Classes]) -> Task:
    return columns[0] if len(columns) == 1 else LabelColumns(tuple(columns))
