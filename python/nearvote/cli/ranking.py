"""How well the probabilities rank the rows: ROC curves, gathered in bounded memory."""

from collections.abc import Iterator

import numpy as np

from nearvote._base.types import Floats, Indices

#: So many probabilities are kept as they are. Beyond that, they are counted in as many bins.
_KEPT_CELLS = 2**21


class Ranking:
    """Each class against all the others. Of two classes, only the second is ranked."""

    def __init__(self, class_count: int) -> None:
        self._classes = np.arange(class_count == 2, class_count)
        self._kept: list[tuple[Indices, Floats]] = []
        self._kept_cells = 0
        #: classes x bins x (rows of other classes, rows of this one)
        self._counts: Indices | None = None

    def add(self, truth: Indices, shares: Floats) -> None:
        self._kept.append((truth, shares[:, self._classes]))
        self._kept_cells += len(truth) * len(self._classes)
        if self._kept_cells > _KEPT_CELLS:
            self._count_in_bins()

    def curves(self) -> Iterator[tuple[int, Floats, Floats]]:
        """Each class that some rows have and some lack, with its false and true positive rates."""
        for place, counts in zip(self._classes.tolist(), self._counts_by_score(), strict=True):
            above = np.cumsum(np.r_[[[0, 0]], counts[counts.any(axis=1)][::-1]], axis=0)
            if above[-1].all():
                yield place, above[:, 0] / above[-1, 0], above[:, 1] / above[-1, 1]

    def area(self) -> float | None:
        """The mean area under the curves."""
        areas = [np.diff(false) @ (true[1:] + true[:-1]) / 2 for _, false, true in self.curves()]
        return float(np.mean(areas)) if areas else None

    def average_precisions(self) -> dict[int, float]:
        """By class, for those that some rows have: the mean precision at each of its rows."""
        by_class = dict(zip(self._classes.tolist(), self._counts_by_score(), strict=True))
        if [*by_class] == [1]:  # the first of two classes ranks the rows the other way round
            by_class[0] = by_class[1][::-1, ::-1]
        found = {}
        for place, counts in by_class.items():
            ranked = counts[counts.any(axis=1)][::-1]
            if (hits := ranked[:, 1]).any():
                found[place] = hits @ (hits.cumsum() / ranked.sum(axis=1).cumsum()) / hits.sum()
        return found

    def _counts_by_score(self) -> Iterator[Indices]:
        if self._counts is not None:
            yield from self._count_in_bins()
            return
        truth, shares = map(np.concatenate, zip(*self._kept, strict=True))
        for place, scores in zip(self._classes, shares.T, strict=True):
            distinct, ranks = np.unique(scores, return_inverse=True)
            counts = np.bincount(2 * ranks + (truth == place), minlength=2 * len(distinct))
            yield counts.reshape(-1, 2)

    def _count_in_bins(self) -> Indices:
        bins = _KEPT_CELLS // len(self._classes)
        if self._counts is None:
            self._counts = np.zeros((len(self._classes), bins, 2), np.int64)
        for truth, shares in self._kept:
            # The bins narrow towards 0 and 1, where probabilities crowd.
            angles = np.arcsin(np.sqrt(shares.clip(0, 1))) / (np.pi / 2)
            ranks = (angles * (bins - 1)).astype(int) + bins * np.arange(len(self._classes))
            np.add.at(self._counts.reshape(-1), 2 * ranks + (truth[:, None] == self._classes), 1)
        self._kept, self._kept_cells = [], 0
        return self._counts
