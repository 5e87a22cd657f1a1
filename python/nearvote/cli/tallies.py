"""Metrics that are gathered a batch at a time, in memory that does not grow with the rows."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote._base.types import Floats, Mask
from nearvote.cli.messages import baseline_text, grid, labelled, rounded
from nearvote.cli.ranking import Ranking

#: A wider confusion matrix is unreadable, and gives way to a list of its largest entries.
_MOST_CLASSES_SHOWN = 40
_CONFUSIONS_SHOWN = 20
_CONFIDENCE_BINS = 10
_SAMPLED_ROWS = 5000
#: In the log loss, as in scikit-learn's, no probability counts as less than this.
_LEAST_PROBABILITY = np.finfo(float).eps


class CoverageTally:
    """How often the sets or intervals held the truth, and how large they were."""

    def __init__(self, asked: float | None, size_name: str) -> None:
        #: None where there are no sets or intervals.
        self.asked = asked
        self._size_name = size_name
        self._sums = np.zeros(3)

    def add(self, is_held: NDArray[Any], sizes: NDArray[Any]) -> None:
        self._sums += [is_held.size, is_held.sum(), sizes.sum()]

    def facts(self) -> dict[str, float | None]:
        share, size = self._sums[1:] / self._sums[0] if self.asked else (None, None)
        return {"coverage_asked": self.asked, "coverage": share, self._size_name: size}

    def lines(self) -> list[tuple[str, str]]:
        asked, share, size = self.facts().values()
        if not asked or size is None:
            return []
        name = self._size_name.replace("_", " ")
        return [
            ("coverage", f"{share:.2%}, where {100 * asked:g}% was asked"),
            (name, rounded(size)),
        ]


class ClassTally:
    """The true classes of some rows against the predicted ones and their probabilities."""

    def __init__(self, labels: list[str], commonest: int, coverage: float | None) -> None:
        #: The model's, and after them those that only the table has.
        self.labels = list(labels)
        self.rows = 0
        self.coverage = CoverageTally(coverage, "mean_set_size")
        self.ranking = Ranking(len(labels))
        #: In bins of the winner's probability: the rows, their sum of it, and the right ones.
        self.confidence = np.zeros((3, _CONFIDENCE_BINS))
        self._commonest, self._class_count = commonest, len(labels)
        #: By true class, the rows whose set held it.
        self._covered = np.zeros(len(labels))
        self._unknown: dict[str, int] = {}
        self._pairs: Counter[tuple[int, int]] = Counter()
        self._brier_sum = self._log_loss_sum = 0.0

    def place_of_unknown(self, label: str) -> int:
        if label not in self._unknown:
            self._unknown[label] = len(self.labels)
            self.labels.append(label)
        return self._unknown[label]

    def add(self, truth: NDArray[Any], predicted: NDArray[Any], shares: Floats) -> None:
        self.rows += len(truth)
        pairs, counts = np.unique(truth * len(self.labels) + predicted, return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            self._pairs[divmod(pair, len(self.labels))] += count
        is_known = truth < shares.shape[1]
        of_truth = is_known * shares[np.arange(len(truth)), truth * is_known]
        self._brier_sum += np.square(shares).sum() - 2 * of_truth.sum() + len(truth)
        self._log_loss_sum -= np.log(of_truth.clip(_LEAST_PROBABILITY)).sum()
        self.ranking.add(truth, shares)
        said = shares.max(axis=1)
        bins = np.minimum(said * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
        for sums, values in zip(self.confidence, [None, said, truth == predicted], strict=True):
            sums += np.bincount(bins, values, _CONFIDENCE_BINS)

    def add_sets(self, truth: NDArray[Any], members: Mask) -> None:
        held = members & (truth[:, None] == np.arange(self._class_count))
        self.coverage.add(held.sum(axis=1), members.sum(axis=1))
        self._covered += held.sum(axis=0)

    def facts(self) -> dict[str, Any]:
        """Classes that are neither true nor predicted of any row are left out."""
        seen = sorted({place for pair in self._pairs for place in pair})
        matrix = np.zeros((len(seen), len(seen)), int)
        matrix[tuple(np.searchsorted(seen, list(self._pairs)).T)] = list(self._pairs.values())
        hits, true, predicted = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
        recall, f1 = hits / np.maximum(true, 1), 2 * hits / (true + predicted)
        rows_of = dict(zip(seen, true.tolist(), strict=True))
        precisions = self.ranking.average_precisions()
        ranked = [*precisions]
        if self._class_count == 2:  # the common class's says next to nothing
            ranked = [place for place in ranked if place != self._commonest]
        covered = np.r_[self._covered, np.zeros(len(self._unknown))][seen] / np.maximum(true, 1)
        return {
            "rows": self.rows,
            "accuracy": hits.sum() / self.rows,
            "error": (self.rows - hits.sum()) / self.rows,
            "baseline_error": 1 - rows_of.get(self._commonest, 0) / self.rows,
            "balanced_accuracy": recall[true > 0].mean(),
            "macro_f1": f1.mean(),
            "brier": self._brier_sum / self.rows,
            "log_loss": self._log_loss_sum / self.rows,
            "auc": self.ranking.area(),
            "average_precision": np.mean([precisions[at] for at in ranked]) if ranked else None,
            **self.coverage.facts(),
            "labels": [self.labels[place] for place in seen],
            "precision": (hits / np.maximum(predicted, 1)).tolist(),
            "recall": recall.tolist(),
            "f1": f1.tolist(),
            "class_coverage": [
                share if self.coverage.asked and count else None
                for share, count in zip(covered.tolist(), true, strict=True)
            ],
            "confusion_matrix": matrix.tolist(),
        }

    def lines(self) -> list[str]:
        facts, commonest = self.facts(), self.labels[self._commonest]
        precision = "undefined"
        if facts["average_precision"] is not None:
            precision = f"{facts['average_precision']:.4f}"
            if self._class_count == 2:
                precision += f", for {self.labels[1 - self._commonest]!r}"
        summary = labelled(
            [
                ("rows", f"{self.rows:,}"),
                ("accuracy", f"{facts['accuracy']:.2%}"),
                ("error", f"{facts['error']:.2%}"),
                ("baseline error", baseline_text(facts["baseline_error"], commonest)),
                ("balanced accuracy", f"{facts['balanced_accuracy']:.2%}"),
                ("macro F1", f"{facts['macro_f1']:.4f}"),
                ("Brier score", f"{facts['brier']:.4f}"),
                ("log loss", f"{facts['log_loss']:.4f}"),
                ("AUC", "undefined" if facts["auc"] is None else f"{facts['auc']:.4f}"),
                ("average precision", precision),
                *self.coverage.lines(),
            ]
        )
        is_narrow = len(facts["labels"]) <= _MOST_CLASSES_SHOWN
        return [*summary, "", *(_matrix_lines(facts) if is_narrow else self._confusion_lines())]

    def _confusion_lines(self) -> list[str]:
        rows = [
            [self.labels[true], self.labels[predicted], f"{count:,}"]
            for (true, predicted), count in self._pairs.most_common()
            if true != predicted
        ]
        title = "commonest confusions (--json has the whole confusion matrix)"
        return [title, *grid([["true", "predicted", "rows"], *rows[:_CONFUSIONS_SHOWN]])]


def _matrix_lines(facts: dict[str, Any]) -> list[str]:
    by_class = zip(
        facts["labels"], facts["confusion_matrix"], facts["recall"], facts["precision"], strict=True
    )
    rows = [
        [label, *map(str, counts), f"{recall:.1%}", f"{precision:.1%}"]
        for label, counts, recall, precision in by_class
    ]
    header = ["", *facts["labels"], "recall", "precision"]
    if facts["coverage_asked"]:
        header.append("coverage")
        for row, share in zip(rows, facts["class_coverage"], strict=True):
            row.append("-" if share is None else f"{share:.1%}")
    title = "confusion matrix (true classes down, predicted classes across)"
    return [title, *grid([header, *rows])]


class ErrorTally:
    """The true targets of some rows against the predicted. Each metric is a mean over targets."""

    def __init__(self, training_means: Floats, coverage: float | None) -> None:
        self.rows = 0
        self._training_means = training_means
        self.coverage = CoverageTally(coverage, "mean_interval_width")
        #: The true and the predicted value of every so many rows.
        self.sample = np.empty((0, 2))
        self._stride = 1
        # Per target: the sums of the errors, and the truth's mean and sum of squares about it.
        self._squared: Any = 0.0
        self._absolute: Any = 0.0
        self._mean: Any = 0.0
        self._scatter: Any = 0.0

    def add(self, truth: Floats, predicted: Floats) -> None:
        errors = predicted - truth
        taken = slice(-self.rows % self._stride, None, self._stride)
        self.sample = np.r_[self.sample, np.c_[truth[taken].ravel(), predicted[taken].ravel()]]
        while len(self.sample) > _SAMPLED_ROWS:
            self.sample, self._stride = self.sample[::2], 2 * self._stride
        self._squared += np.square(errors).sum(axis=0)
        self._absolute += np.abs(errors).sum(axis=0)
        # Merging about the batch's own mean (Chan, Golub and LeVeque) loses nothing to an offset.
        shift, share = truth.mean(axis=0) - self._mean, len(truth) / (self.rows + len(truth))
        self._scatter += truth.var(axis=0) * len(truth) + shift**2 * self.rows * share
        self._mean += shift * share
        self.rows += len(truth)

    def facts(self) -> dict[str, Any]:
        varies = (self._scatter > 0).all()
        baseline = self._scatter / self.rows + np.square(self._mean - self._training_means)
        return {
            "rows": self.rows,
            "rmse": math.sqrt(self._squared.mean() / self.rows),
            "baseline_error": math.sqrt(baseline.mean()),
            "mae": self._absolute.mean() / self.rows,
            "r2": (1 - self._squared / self._scatter).mean() if varies else None,
            **self.coverage.facts(),
        }

    def lines(self) -> list[str]:
        facts = self.facts()
        r2 = "undefined: the target is constant" if facts["r2"] is None else f"{facts['r2']:.4f}"
        errors = [(name.upper(), f"{facts[name]:.6g}") for name in ("rmse", "mae")]
        errors.append(("baseline error", baseline_text(facts["baseline_error"], None)))
        return labelled([("rows", f"{self.rows:,}"), *errors, ("R2", r2), *self.coverage.lines()])
