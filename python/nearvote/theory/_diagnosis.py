"""What the theory has to say about a labelled table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearvote._base.validation import as_training_rows, encode_labels
from nearvote._classifier import WeightedNeighborsClassifier
from nearvote._vote.weighting import Weights
from nearvote.theory._classical import bayes_risk_bracket
from nearvote.theory._names import short_name
from nearvote.theory._nearness import Nearness, measure_nearness


@dataclass(frozen=True)
class RuleError:
    """A rule's leave-one-out error rate. The standard error treats the rows as independent."""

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
    #: The Cover-Hart bracket on the Bayes error: a large-sample estimate, not a guarantee.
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
        low, high = self.bayes_bracket
        lines = [
            f"Bayes error: {low:.1%} to {high:.1%}",
            "  A large-sample estimate from the 1-NN error (Cover-Hart), not a guarantee.",
        ]
        if min(self.chosen.error, self.best_uniform.error) < low:
            lines.append("  A rule above does better: there are too few rows for this estimate.")
        return lines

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
    """How well neighbours classify a table, how well any rule could, and how near they are.

    The parameters are those of :class:`nearvote.WeightedNeighborsClassifier`. The cost is that of
    two tuned fits, and of predicting every row three times.
    """
    rows = as_training_rows(X)
    classes, labels = encode_labels(y)
    if len(classes) < 2:
        raise ValueError(f"y must hold at least 2 classes, not {len(classes)}.")

    def fitted(k: Any, scheme: Any, scoring: str | None = None) -> WeightedNeighborsClassifier:
        return WeightedNeighborsClassifier(
            k,
            weights=scheme,
            metric=metric,
            p=p,
            metric_params=metric_params,
            scoring=scoring,
            n_jobs=n_jobs,
        ).fit(rows, labels)

    model = fitted(n_neighbors, weights)
    chosen = _rule_error(model, model.predict(None) != labels)
    nearness = measure_nearness(model, rows)

    # The estimator prefers a smaller k that is nearly as good, whereas the very best is wanted.
    table = fitted("auto", "uniform", "error").cv_results_
    model = fitted(int(table["n_neighbors"][table["loss"].argmin()]), "uniform")
    best_uniform = _rule_error(model, model.predict(None) != labels)

    # Cover and Hart's rule asks one neighbour. A vote among equally near rows would do better, and
    # pull the bracket down; the share of that vote which is wrong is the mean error of asking one.
    model = fitted(1, "uniform")
    nearest = _rule_error(model, 1 - model.predict_proba(None)[np.arange(len(rows)), labels])

    return Diagnosis(
        n_rows=len(rows),
        dimension=model.dimension_,
        n_classes=len(classes),
        chosen=chosen,
        best_uniform=best_uniform,
        nearest=nearest,
        bayes_bracket=bayes_risk_bracket(nearest.error, len(classes)),
        nearness=nearness,
    )


def _rule_error(model: WeightedNeighborsClassifier, losses: NDArray[Any]) -> RuleError:
    std_error = float(losses.std(ddof=1)) / math.sqrt(len(losses))
    error = float(losses.mean().clip(0, 1))
    return RuleError(model.weights_, model.n_neighbors_, error, std_error)
