"""What one worker decides from the summary, before any row is moved."""

from dataclasses import dataclass, replace

import numpy as np

from nearvote._base.run import Run
from nearvote._base.types import Floats, Hashes
from nearvote._model import inputs
from nearvote._model.fit import fit_model
from nearvote._model.model import Model
from nearvote._model.settings import Settings
from nearvote._search.index import hash_rows
from nearvote._search.neighbors import RowFacts, TieRule
from nearvote._tuning.calibration import Estimate
from nearvote._tuning.cases import find_cases
from nearvote._tuning.holdout import target_limits
from nearvote._tuning.selection import Candidates
from nearvote._vote.task import Classes, Targets, Task
from nearvote.dask.sharded.cuts import Cut, plan_cuts
from nearvote.dask.sharded.outline import Outline
from nearvote.dask.sharded.summary import Sample, Summary

#: If a metric has learned from more than this share of the cases, the rest do not tune again.
_MOST_SAMPLED_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class TuningPlan:
    """A tuning plan is what the sample of cases shows about holding rows out of all the shards."""

    votes: Candidates
    #: "rows", or "copies" if repeated rows must be held out together.
    held_out: str
    #: The hashes of the cases from which the metric was learned. They may not judge.
    seen: Hashes
    #: The total weight of each class; empty for regression.
    class_weights: Floats
    #: The least and greatest targets that are not outliers; None for classes.
    target_limits: Floats | None


@dataclass(frozen=True, eq=False)
class Plan:
    """A plan is all that is known of a sharded model before it has shards."""

    outline: Outline
    cuts: Cut | None
    #: None where the vote is named, or the sample's choice stands.
    tuning: TuningPlan | None
    estimate: Estimate | None


def make_plan(
    summary: Summary, settings: Settings, tie_rule: TieRule, row_count: int, shard_count: int
) -> Plan:
    """Fits the sample as one machine would, and keeps what holds for all the rows."""
    task, sample = _task_of(summary, settings), summary.cases or summary.rows
    examples = sample.examples
    model = fit_model(_for_sample(settings, task, sample), examples.X, examples.y, examples.weights)
    if not model.space.geometry.is_minkowski:
        raise ValueError(f"A sharded estimator cannot use the {model.space.geometry.name} metric.")
    if isinstance(task, Classes) and isinstance(model.task, Classes):
        task = replace(task, smoothing=model.task.smoothing)

    unit = summary.weight_of_one_row
    if settings.candidates().leaves_k_open:
        unit = model.weight_unit
        if model.bins is not None and not sample.is_complete:  # so that k spans as many bins
            unit *= summary.total_weight / examples.weights.sum()
    whole = {"settings": settings, "task": task, "tie_rule": tie_rule, "row_count": row_count}
    outline = Outline.of(model, summary.total_weight / unit, weight_unit=unit, **whole)
    points = outline.points_of(outline.rows_of(summary.rows.examples.X))
    return Plan(
        outline,
        plan_cuts(points, shard_count, outline.geometry),
        _tuning_plan(model, outline, sample, summary.class_weights),
        model.estimate(Run(1)) if model.tuning else None,
    )


def _tuning_plan(
    model: Model, outline: Outline, sample: Sample, class_weights: Floats
) -> TuningPlan | None:
    """The best k grows with the rows, so the shards tune again where the sample is not all of them.

    But bins already stand for any number of rows, and a clump's rows may lie in several shards.
    """
    if model.tuning is None or model.bins is not None or model.facts.clumps is not None:
        return None
    votes, seen = model.settings.candidates(), np.empty(0, np.uint64)
    votes = replace(votes, tempers_matches=model.weighting.tempers_matches)
    if model.space.geometry.is_learned:
        if sample.share > _MOST_SAMPLED_SHARE:
            return None
        facts = RowFacts(outcomes_of(sample.examples.y, outline.model.task))
        seen = find_cases(hash_rows(outline.rows_of(sample.examples.X), 1), facts, 1).hashes
        if votes.is_automatic:  # a learned metric has a short list of its own
            ks = np.unique(model.tuning["n_neighbors"]).tolist()
            votes = replace(votes, schemes=[*dict.fromkeys(model.tuning["weights"])], ks=ks)
    elif sample.is_complete and not sample.is_folded:
        return None
    limits = None if model.settings.classifies else target_limits(model.facts.outcomes)
    return TuningPlan(votes, model.calibration(Run(1)).held_out, seen, class_weights, limits)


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


def _for_sample(settings: Settings, task: Task, sample: Sample) -> Settings:
    """A part of the rows may lack a class, has other shares of each, and may be too few for k."""
    settings = replace(settings, n_jobs=1, verbose=False)
    if sample.is_complete and not sample.is_folded:
        return settings
    if isinstance(task, Classes) and task.class_weights is not None:
        factors = dict(zip(task.classes.tolist(), task.class_weights, strict=True))
        settings = replace(settings, class_weight=factors)
    if (named := settings.candidates().only_choice(2, 1)) and not settings.may_learn():
        return replace(settings, n_neighbors=min(named[1], len(sample.keys)), weights="uniform")
    return settings
