"""Choosing k and the weights by leave-one-out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote import _core
from nearvote._base.types import Floats
from nearvote._vote.weighting import SourceOf, Weighting, Weights, implied_k

#: The cases are dealt into this many folds, whose spread gives the standard errors.
FOLDS = 32
FIRST_RANGE = 64
RANGE_GROWTH = 4
MAX_AUTO_K = 16_384
#: A smaller k is preferred if it loses by no more than this many standard errors of the difference,
FLAT_ERRORS = 0.25
#: or by no more than this share of the loss.
FLAT_SHARE = 0.002
# The edge of a range is its last three steps, as noise can put the best a little inside.
_EDGE = 0.65
# Sums over threads differ in their last bits, which must not decide anything.
_ROUNDING = 1e-9

#: Gives each candidate's weighted sum of losses in each fold, as (FOLDS, candidates).
Scorer = Callable[[Sequence[Weighting]], Floats]


@dataclass(frozen=True)
class Contest:
    """The cases on which candidates are scored, and how."""

    loss: _core.Loss
    outcomes: NDArray[Any]
    case_weights: Floats
    vote_ties: _core.VoteTies
    class_weights: Floats | None

    def score(self, candidates: Sequence[Weighting], source_of: SourceOf) -> Floats:
        """One search scores all the schemes. A callable needs a search of its own."""
        losses = np.zeros((FOLDS, len(candidates)))
        count = len(self.case_weights)
        rules = {i: each.rule for i, each in enumerate(candidates) if each.rule is not None}
        if rules:
            everything = slice(0, count)
            losses[:, list(rules)] = self._sums(
                everything, source_of(everything), [*rules.values()]
            )
        for i in sorted(set(range(len(candidates))) - set(rules)):
            for part, source, rule in candidates[i].batches(source_of, count, FOLDS):
                losses[:, [i]] += self._sums(part, source, [rule])
        return losses

    def fold_weights(self) -> Floats:
        folds = np.arange(len(self.case_weights)) % FOLDS
        return np.bincount(folds, self.case_weights, FOLDS).astype(float)

    def _sums(self, part: slice, source: _core.Source, rules: list[_core.Rule]) -> Floats:
        truth = self.outcomes[part]
        labels, targets = (truth, None) if truth.dtype.kind == "i" else (None, truth)
        weights = self.case_weights[part]
        folds, options = np.arange(len(weights)) % FOLDS, (self.vote_ties, self.class_weights, None)
        sums = source.losses(rules, self.loss, labels, targets, weights, folds, FOLDS, *options)
        return sums.mean(axis=0)


def k_grid(limit: int) -> list[int]:
    """Every k up to 9, then four steps per doubling; it ends at ``limit``."""
    steps = np.round(2 ** (np.arange(4 * limit.bit_length()) / 4)).astype(int)
    return sorted({k for k in [*range(1, 10), *steps.tolist()] if k < limit} | {limit})


def choose(
    schemes: Sequence[Weights],
    ks: Sequence[int] | None,
    n: int,
    d: float,
    scorer: Scorer,
    fold_weights: Floats,
) -> tuple[Weights, int, dict[str, Any]]:
    """The chosen scheme and k, and the table of all results.

    ``n`` is the number of rows that remain when one is left out, and ``ks=None`` means "auto".
    """
    candidates: list[Weighting] = []
    sums = np.empty((FOLDS, 0))
    ceiling = min(n, MAX_AUTO_K)
    tried, reach = 0, min(FIRST_RANGE, ceiling)
    while True:
        new = _candidates(schemes, ks, n, d, tried, reach)
        candidates += new
        sums = np.c_[sums, scorer(new)] if new else sums
        totals = sums.sum(axis=0)
        chosen = _cheapest_of_the_flat(candidates, sums, fold_weights)
        schemes = [each for each in schemes if _may_win_further(each, candidates, totals, reach)]
        is_flat = candidates[chosen].k <= tried  # this whole range gained nothing beyond noise
        if ks is not None or reach == ceiling or is_flat or not schemes:
            break
        tried, reach = reach, min(RANGE_GROWTH * reach, ceiling)

    results = {
        "n_neighbors": np.array([candidate.k for candidate in candidates]),
        "weights": [candidate.weights for candidate in candidates],
        "loss": totals / fold_weights.sum(),
        "std_error": _standard_errors(sums, fold_weights),
        "chosen": np.arange(len(candidates)) == chosen,
    }
    return candidates[chosen].weights, candidates[chosen].k, results


def _candidates(
    schemes: Sequence[Weights], ks: Sequence[int] | None, n: int, d: float, tried: int, reach: int
) -> list[Weighting]:
    """Those not yet tried, by k and then in the order of the schemes."""
    found: list[Weighting] = []
    refusal = None
    for scheme in schemes:
        if (own_k := implied_k(scheme, n, d)) is not None:
            found += [Weighting.for_data(scheme, own_k, n, d)] if tried == 0 else []
        elif ks is not None:
            found += [Weighting.for_data(scheme, k, n, d) for k in ks]
        else:
            for k in (k for k in k_grid(reach) if k > tried):
                try:
                    found.append(Weighting.for_data(scheme, k, n, d))
                except ValueError as error:  # a scheme need not exist at every k
                    refusal = error
    if refusal and not found and tried == 0:
        raise refusal
    return sorted(found, key=lambda candidate: candidate.k)


def _first_best(totals: Floats) -> int:
    return int(np.argmax(totals <= totals.min() * (1 + _ROUNDING) + np.ptp(totals) * 1e-15))


def _may_win_further(
    scheme: Weights, candidates: list[Weighting], totals: Floats, reach: int
) -> bool:
    """Whether the scheme is best at the edge, and would lead if it gained as much again.

    A loss that falls as 1 / k has as much left to gain as the last doubling of k brought.
    """
    own = [i for i, candidate in enumerate(candidates) if candidate.weights is scheme]
    if not own:
        return False
    ks, losses = np.array([candidates[i].k for i in own]), totals[own]
    best = _first_best(losses)
    gain = np.interp(reach / 2, ks, losses) - losses[best]
    return bool(ks[best] > _EDGE * reach and losses[best] - gain <= totals.min() * (1 + _ROUNDING))


def _standard_errors(sums: Floats, fold_weights: Floats) -> Floats:
    """Of each column's weighted mean, from the spread between the folds."""
    total = fold_weights.sum()
    folds = int(np.count_nonzero(fold_weights))
    residuals = (sums - np.outer(fold_weights, sums.sum(axis=0) / total)) / total
    return np.hypot.reduce(residuals, axis=0) * np.sqrt(folds / max(folds - 1, 1))


def _cheapest_of_the_flat(candidates: list[Weighting], sums: Floats, fold_weights: Floats) -> int:
    losses = sums.sum(axis=0) / fold_weights.sum()
    best = _first_best(losses)
    noise = _standard_errors(sums - sums[:, [best]], fold_weights)
    flat = losses <= losses[best] + np.maximum(FLAT_ERRORS * noise, FLAT_SHARE * losses[best])
    ranks = np.array([candidate.ranks for candidate in candidates])
    cheapest = np.flatnonzero(flat & (ranks == ranks[flat].min()))
    return int(cheapest[_first_best(losses[cheapest])])
