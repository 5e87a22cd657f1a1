"""What one worker decides from the summary, before any row is moved."""

from dataclasses import dataclass, replace

import numpy as np

from nearvote._base.run import Run
from nearvote._base.types import Floats, Hashes
from nearvote._model import inputs
from nearvote._model.fit import fit_model
from nearvote._model.model import Model
from nearvote._model.settings import Settings
from nearvote._search.neighbors import RowFacts, TieRule
from nearvote._tuning.calibration import Estimate
from nearvote._tuning.holdout import Holdout, target_limits
from nearvote._tuning.repeats import typical_mass
from nearvote._vote.task import Classes, Targets, Task
from nearvote.dask.sharded.cuts import Cut, plan_cuts
from nearvote.dask.sharded.outline import Outline
from nearvote.dask.sharded.summary import Examples, Summary

#: This share of a sample teaches the metric, so that some cases are always left to judge it.
_TAUGHT_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class TuningPlan:
    """A tuning plan is what the sample of cases shows about holding rows out of all the shards."""

    #: Whether repeated rows may be copies, which must be held out together.
    has_copies: bool
    #: The hashes of the cases from which the metric was learned. They may not judge.
    taught: Hashes
    #: The total weight of each class; empty for regression.
    class_weights: Floats
    #: The least and greatest targets that are not outliers; None for classes.
    target_limits: Floats | None


@dataclass(frozen=True, eq=False)
class Plan:
    """A plan is all that is known of a sharded model before it has shards."""

    outline: Outline
    cuts: Cut | None
    #: None where the vote is named, or was chosen on a sample that holds all the rows.
    tuning: TuningPlan | None
    estimate: Estimate | None = None


def make_plan(
    summary: Summary, settings: Settings, tie_rule: TieRule, row_count: int, shard_count: int
) -> Plan:
    task, sample, candidates = _task_of(summary, settings), summary.cases, settings.candidates()
    learns, is_named = settings.may_learn(), candidates.only_choice(2, 1) is not None
    is_whole = bool(sample and sample.is_complete and (learns or not sample.is_folded))
    quiet = replace(settings, n_jobs=1, verbose=False)
    if sample and is_whole:
        model = _fit(quiet, sample.examples)
        task = model.task
    elif sample and learns:
        taught = np.argsort(sample.keys)[: int(_TAUGHT_SHARE * len(sample.keys))]
        model = _fit(_with_class_weights_of(task, quiet), sample.examples.take(taught))
    else:  # only the space is wanted
        fixed = replace(quiet, n_neighbors=1, weights="uniform", class_weight=None)
        model = _fit(fixed, summary.rows.examples)
    if not model.space.geometry.is_minkowski:
        raise ValueError(f"A sharded estimator cannot use the {model.space.geometry.name} metric.")

    unit, tuning, estimate = summary.weight_of_one_row, None, None
    if is_whole:
        unit = model.weight_unit if candidates.leaves_k_open else unit
        estimate = model.estimate(Run(1)) if model.tuning else None
    elif sample and not is_named:
        holdout = _holdout_of(sample.examples, model, task)
        unit = typical_mass(holdout.cases) if candidates.leaves_k_open else unit
        seen = _holdout_of(sample.examples.take(taught), model, task) if learns else None
        tuning = TuningPlan(
            holdout.held_out == "copies",
            seen.cases.hashes if seen else np.empty(0, np.uint64),
            summary.class_weights,
            None if settings.classifies else target_limits(holdout.facts.outcomes),
        )
    whole = {"settings": settings, "task": task, "tie_rule": tie_rule, "row_count": row_count}
    outline = Outline.of(model, summary.total_weight / unit, weight_unit=unit, **whole)
    points = outline.points_of(model.rows_of(summary.rows.examples.X))
    return Plan(outline, plan_cuts(points, shard_count, model.space.geometry), tuning, estimate)


def outcomes_of(y: np.ndarray, task: Task) -> np.ndarray:
    """Targets, or the places of labels among the classes of all the partitions."""
    if not isinstance(task, Classes):
        return inputs.as_targets(y)
    own_classes, labels = inputs.encode_labels(y.reshape(-1))
    classes, places = inputs.encode_labels(np.concatenate([task.classes, own_classes]))
    if len(classes) > len(task.classes):
        raise ValueError("y has a label that it did not have when it was first read.")
    return places[len(classes) :][labels]


def _task_of(summary: Summary, settings: Settings) -> Task:
    if not settings.classifies:
        return Targets(summary.rows.examples.y.shape[1:])
    # Each class stands in for its rows, with their total weight.
    votes = settings.class_weight, settings.vote_ties
    return inputs.as_classes(summary.classes, summary.class_weights, *votes)[0]


def _with_class_weights_of(task: Task, settings: Settings) -> Settings:
    """A sample may lack a class, and has other shares than the whole."""
    if not isinstance(task, Classes) or task.class_weights is None:
        return settings
    return replace(
        settings, class_weight=dict(zip(task.classes.tolist(), task.class_weights, strict=True))
    )


def _fit(settings: Settings, examples: Examples) -> Model:
    return fit_model(settings, examples.X, examples.y, examples.weights)


def _holdout_of(examples: Examples, model: Model, task: Task) -> Holdout:
    facts = RowFacts(outcomes_of(examples.y, task), examples.weights)
    return Holdout.of(model.rows_of(examples.X), task, facts, 1)
