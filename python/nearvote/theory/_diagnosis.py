"""What the theory has to say about a labelled table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearvote._base.run import Run
from nearvote._base.validation import is_sparse
from nearvote._model.fit import fit_model
from nearvote._model.model import Model
from nearvote._model.settings import Settings
from nearvote._space.table import read_training_table
from nearvote._space.training import numeric_rows
from nearvote._vote.task import Classes
from nearvote._vote.weighting import Weights
from nearvote.theory._classical import bayes_risk_bracket
from nearvote.theory._names import short_name
from nearvote.theory._nearness import Nearness, measure_nearness

#: More labels than this, all of them numbers, may be the values of a regression target. They are
#: if each has only a few rows, or if neighbours that differ still have like numbers.
_MANY_CLASSES = 20
_FEW_ROWS_PER_CLASS = 5
_LIKE_NUMBERS = 0.25


@dataclass(frozen=True)
class RuleError:
    """A rule's error rate on held-out rows. Copies of a row are held out with it."""

    weights: Weights
    n_neighbors: int
    error: float
    std_error: float


@dataclass(frozen=True)
class Diagnosis:
    """The findings of :func:`diagnose`. Print it to read them."""

    n_rows: int
    #: The number of columns that are not constant.
    dimension: int
    n_classes: int
    chosen: RuleError
    best_uniform: RuleError
    #: Of one neighbour, averaged over the choice among equally near rows.
    nearest: RuleError
    #: Cover and Hart's bracket, which holds if the 1-NN error has reached its limit. No table can
    #: show that it has, so the Bayes error may lie far below the lower end.
    bayes_bracket: tuple[float, float]
    nearness: Nearness

    def __str__(self) -> str:
        size = f"{self.n_rows:,} rows, {self.n_classes} classes, dimension {self.dimension}"
        sections = [[size], self._error_lines(), self._bayes_lines(), self._nearness_lines()]
        return "\n\n".join("\n".join(lines) for lines in sections)

    def _error_lines(self) -> list[str]:
        def line(name: str, rule: RuleError) -> str:
            return f"  {name:<13}{rule.error:6.1%} +/- {rule.std_error:.1%}  k = {rule.n_neighbors}"

        return [
            "Leave-one-out error (a little low for a rule tuned on these rows)",
            f"{line('chosen', self.chosen)}, {short_name(self.chosen.weights)}",
            line("best uniform", self.best_uniform),
            f"{line('1-NN', self.nearest)}, one row drawn from any that are equally near",
        ]

    def _bayes_lines(self) -> list[str]:
        least = min(self.chosen.error, self.best_uniform.error, self.nearest.error)
        return [
            f"Bayes error: at most about {least:.1%}",
            "  It may be far lower: other columns, another metric or more rows can show that.",
        ]

    def _nearness_lines(self) -> list[str]:
        found, k = self.nearness, self.chosen.n_neighbors
        farthest = f", and neighbour {k} at {found.kth_share:.1%}" if k > 1 else ""
        lines = [
            f"The neighbours are {'near' if found.is_near else 'not near'}",
            f"  The nearest is at {found.nearest_share:.1%} of the mean distance between rows"
            f"{farthest}.",
        ]
        if found.even_share is not None:
            lines.append(
                f"  Rows spread evenly in dimension {self.dimension} would put the nearest at "
                f"{found.even_share:.1%} or more."
            )
        if not found.is_near:
            lines.append("  Fewer or better scaled columns may help more than other weights.")
        return lines


def diagnose(
    X: ArrayLike,
    y: ArrayLike,
    n_neighbors: Any = "auto",
    *,
    weights: Any = "auto",
    metric: str = "minkowski",
    p: float = 2,
    metric_params: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
) -> Diagnosis:
    """How well neighbours classify a table, and how near they are.

    The parameters are those of :class:`nearvote.WeightedNeighborsClassifier`, under a fixed metric.
    The cost is that of two tuned fits and one plain one.
    """
    if metric in ("auto", "learned"):
        raise ValueError(
            "diagnose measures a fixed metric. Give it model.embed(X) for a learned one."
        )
    rows, run = numeric_rows(read_training_table(X)), Run(n_jobs)
    if is_sparse(rows):
        raise ValueError("diagnose takes dense rows, and X is sparse.")
    settings = Settings("classification", 1, "uniform", metric, p, metric_params, n_jobs=n_jobs)
    plain = fit_model(settings, rows, y)
    if not isinstance(plain.task, Classes):
        raise ValueError("y must hold one label per row.")
    if (class_count := len(plain.task.classes)) < 2:
        raise ValueError(f"y must hold at least 2 classes, not {class_count}.")
    if _is_target(plain, plain.task, run):
        raise ValueError(
            f"y holds {class_count:,} different numbers, and looks like a regression target. "
            "diagnose is for classes: if that is what they are, pass them as text."
        )

    model = fit_model(replace(settings, n_neighbors=n_neighbors, weights=weights), rows, y)
    estimate = model.estimate(run)
    chosen = RuleError(
        model.weighting.weights, model.weighting.k, estimate.error, estimate.std_error
    )

    # Tuning prefers a smaller k that is nearly as good, whereas the very best is wanted.
    table = fit_model(replace(settings, n_neighbors="auto", scoring="error"), rows, y).tuning
    best_uniform = chosen
    if table is not None:
        best, columns = table["loss"].argmin(), ["weights", "n_neighbors", "loss", "std_error"]
        scheme, k, error, std_error = (table[name][best] for name in columns)
        best_uniform = RuleError(scheme, int(k), float(error), float(std_error))

    # Cover and Hart's rule asks one neighbour. A vote among equally near rows would do better, and
    # pull the bracket down; the share of that vote which is wrong is the mean error of asking one.
    # A tuned fit shows whether the rows come in clumps, whose members must not count as neighbours.
    single = model.with_vote(settings).calibration(run)
    of_one = replace(single, errors=(1 - single.supports).clip(0, 1)).estimate(plain.task)
    if np.average(single.counts, weights=single.weights) > 2:  # most rows coincide with others
        labels = plain.facts.outcomes
        wrong = 1 - plain.probabilities(None, run)[np.arange(len(labels)), labels]
        of_one = replace(of_one, error=float(wrong.mean().clip(0, 1)))
    nearest = RuleError(plain.weighting.weights, 1, of_one.error, of_one.std_error)

    return Diagnosis(
        n_rows=len(rows),
        dimension=model.dimension,
        n_classes=class_count,
        chosen=chosen,
        best_uniform=best_uniform,
        nearest=nearest,
        bayes_bracket=bayes_risk_bracket(nearest.error, class_count),
        nearness=measure_nearness(model, run),
    )


def _is_target(model: Model, task: Classes, run: Run) -> bool:
    labels = model.facts.outcomes
    if len(task.classes) <= _MANY_CLASSES or task.classes.dtype.kind not in "iuf":
        return False
    if len(labels) < _FEW_ROWS_PER_CLASS * len(task.classes):
        return True
    nearest = model.predict(None, run)
    differs = nearest != labels
    if differs.mean() < 0.5:
        return False
    return bool(np.corrcoef(nearest[differs], labels[differs])[0, 1] > _LIKE_NUMBERS)
