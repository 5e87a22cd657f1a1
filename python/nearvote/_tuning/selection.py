"""Choosing k and the weights on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nearvote._base.run import Run
from nearvote._base.types import Floats
from nearvote._search.neighbors import RowFacts, whole_rows
from nearvote._tuning.folds import Fold
from nearvote._tuning.holdout import Holdout
from nearvote._tuning.scoring import Scoring
from nearvote._vote.task import Classes, Task
from nearvote._vote.weighting import Weighting, Weights, implied_k
from nearvote.weights import Optimal, RankWeights, Uniform

FIRST_RANGE = 64
RANGE_GROWTH = 4
MAX_AUTO_K = 16_384
#: A smaller k is preferred if it loses by no more than this many standard errors of the difference,
FLAT_ERRORS = 0.25
#: or by no more than this share of the loss.
FLAT_SHARE = 0.002
#: Between spaces, whose work differs far more, a loss is within noise up to this many of them plus
#: this share. It is then multiplied by this power of the work: half the work is worth 1.7% of it.
NOISE_ERRORS, NOISE_SHARE, WORK_POWER = 2.0, 0.02, 0.025
#: The best of many owes some of its lead to luck: about this many standard errors.
LUCK_ERRORS = 0.5
# The edge of a range is its last three steps, as noise can put the best a little inside.
_EDGE = 0.65
# Sums over threads differ in their last bits, which must not decide anything.
_ROUNDING = 1e-9

#: A measure counts relative to its best loss plus this share of its worst, since the best may be 0.
_LEAST_UNIT = 1e-3

LEFT_OUT = ", with one row left out"


def require_enough_mass(k: int, mass: float, facts: RowFacts, when: str = "") -> None:
    """Refuses a k beyond ``mass``, which is the total or what remains of it ``when``."""
    if k <= whole_rows(mass):
        return
    if facts.masses is None:
        raise ValueError(f"n_neighbors = {k} is more than n_samples = {mass:.0f}{when}.")
    raise ValueError(
        f"k = {k} is more than the total mass of {mass:g}{when}. A whole sample weight counts as "
        "that many rows, and fractional ones are scaled to a mean of 1."
    )


@dataclass(frozen=True)
class Candidates:
    """Candidates are the schemes and values of k to choose from, and the loss to choose by."""

    schemes: list[Weights]
    #: None stands for "auto".
    ks: list[int] | None
    loss: str | None
    #: Whether the schemes are nearvote's own choice, and not the user's.
    is_automatic: bool = False
    tempers_matches: bool = False

    def __post_init__(self) -> None:
        lengths = {len(each.values) for each in self.schemes if isinstance(each, RankWeights)}
        are_arrays = all(isinstance(each, RankWeights) for each in self.schemes)
        if self.ks and are_arrays and lengths.isdisjoint(self.ks):
            given = self.ks if len(self.ks) > 1 else self.ks[0]
            raise ValueError(f"There are {max(lengths)} rank weights, but n_neighbors = {given}.")

    @property
    def expected_k(self) -> int:
        return max(self.ks) if self.ks else FIRST_RANGE // 2

    @property
    def is_named(self) -> bool:
        """Whether there is nothing to choose."""
        return self.only_choice(2, 1) is not None

    @property
    def leaves_k_open(self) -> bool:
        return self.ks is None and not any(implied_k(each, 2, 1) for each in self.schemes)

    def for_rows(self, holdout: Holdout) -> "Candidates":
        """A match is only evidence, unless held-out repeats can show that it is the answer.

        They can where they are copies, or where most held-out rows have a match.
        """
        cases, single = holdout.cases, holdout.repeats.observation_masses
        mostly_repeat = cases.masses[cases.masses >= 2 * single].sum() > cases.masses.sum() / 2
        can_show = mostly_repeat or holdout.held_out == "copies"
        return replace(self, tempers_matches=self.is_automatic and not can_show)

    def only_choice(self, n: int, d: float) -> tuple[Weights, int] | None:
        """The scheme and k, where the user has named both."""
        scheme, ks = self.schemes[0], self.ks
        k = ks[0] if ks and len(ks) == 1 else implied_k(scheme, n, d)
        return (scheme, k) if k and len(self.schemes) == 1 else None

    def foregone_choice(self, task: Task, facts: RowFacts, d: float) -> tuple[Weights, int] | None:
        """The scheme and k if no tuning is needed. Refuses a k for which the data is too small."""
        first, ks, n = self.schemes[0], self.ks, whole_rows(facts.total_mass)
        if choice := self.only_choice(n, d):
            return choice
        if n == 1 or len(facts) == 1 or ks == [n]:  # no row can be left out
            return first, ks[0] if ks else 1
        # Where most rows have no classmate, each left-out one is wrong at any k, and a loss is
        # least where the vote says least.
        are_singletons = isinstance(task, Classes) and 4 * len(task.classes) > 3 * n
        if ks is None and are_singletons and isinstance(first, Optimal | Uniform):
            return first, 1
        require_enough_mass(max(ks or [1]), facts.total_mass - 1, facts, LEFT_OUT)
        return None


@dataclass(frozen=True, eq=False)
class Choice:
    """A choice is the candidate that tuning picked, and how all of them did."""

    entries: Sequence[Weighting]
    #: The estimators' ``cv_results_``.
    results: dict[str, Any]
    #: The deciding losses, as sums of measures x batches x entries, and their weights.
    sums: Floats
    batch_weights: Floats
    emphases: Floats

    @property
    def weighting(self) -> Weighting:
        return self.entries[int(self.results["chosen"].argmax())]

    @property
    def loss(self) -> float:
        return float(self.results["loss"][self.results["chosen"].argmax()])


def cheapest(choices: Sequence[Choice], works: Sequence[Floats]) -> tuple[int, Choice]:
    """The place of the best space for its work, and its choice with the vote that makes it so.

    All were scored on the same judges, and ``works`` has a value for each of their entries. Only a
    loss within noise of the best competes, and it must pay for any gap with much less work.
    """
    weights, work = choices[0].batch_weights, np.concatenate(works)
    sums = _combined(np.concatenate([each.sums for each in choices], -1), choices[0].emphases)
    losses = sums.sum(axis=0) / weights.sum()
    best = _first_best(np.where(np.isfinite(work), losses, losses.max() + 1))
    errors = standard_errors(sums - sums[:, [best]], weights)
    is_good = losses <= losses[best] * (1 + NOISE_SHARE) + NOISE_ERRORS * errors
    fair = losses - LUCK_ERRORS * np.minimum(errors, losses - losses[best])
    costs = np.where(is_good, (fair + _ROUNDING * (losses.max() or 1)) * work**WORK_POWER, np.inf)
    ends = np.cumsum([len(each.entries) for each in choices])
    winner = int(np.argmax(costs <= costs.min() * (1 + _ROUNDING)))
    place = int(np.searchsorted(ends, winner, "right"))
    choice = choices[place]
    chosen = np.arange(ends[place] - len(choice.entries), ends[place]) == winner
    return place, replace(choice, results=choice.results | {"chosen": chosen})


def k_grid(limit: int) -> list[int]:
    """Every k up to 9, then four steps per doubling; it ends at ``limit``."""
    steps = np.round(2 ** (np.arange(4 * limit.bit_length()) / 4)).astype(int)
    return sorted({k for k in [*range(1, 10), *steps.tolist()] if k < limit} | {limit})


def score_folds(
    entries: Sequence[Weighting], scoring: Scoring, folds: Sequence[Fold], run: Run
) -> tuple[Floats, Floats]:
    """The reported losses as batches x entries, and the deciding ones with measures in front."""
    reported, deciding = [], []
    for fold in folds:
        # A loss that the user has named is taken at its word.
        deciders = [fold.reported] if scoring.loss and fold.has_outliers else fold.deciding
        for reading in dict.fromkeys([fold.reported, *deciders]):
            with run.progress(f"tuning to k = {entries[-1].k}") as progress:
                source_of = reading.source_of(progress)
                sums = scoring.sums(entries, source_of, fold.judges, reading.outcomes)
            reported += [scoring.reported(sums)] if reading is fold.reported else []
            deciding += [reading.emphasis * scoring.deciding(sums)] if reading in deciders else []
    return np.sum(reported, axis=0), np.sum(deciding, axis=0)


def choose(
    candidates: Candidates,
    task: Task,
    folds: Sequence[Fold],
    d: float,
    run: Run,
    score: Callable[..., tuple[Floats, Floats]] = score_folds,
) -> Choice:
    """Scores ever longer ranges of k, until the best lies inside one.

    A cluster gives a ``score`` of its own, which shares the work of the usual one among workers.
    """
    scoring = Scoring.of(task, candidates.loss, [fold.judges for fold in folds])
    batch_weights = np.sum([scoring.batch_weights(fold.judges) for fold in folds], axis=0)
    if not batch_weights.any():
        raise ValueError("Every held-out row is of a class whose class_weight is 0.")
    schemes, ks = candidates.schemes, candidates.ks
    n = max(1, whole_rows(min(fold.mass for fold in folds)))
    if ks and max(ks) > n:
        raise ValueError(
            f"n_neighbors = {max(ks)} is more than the {n} rows that are not held out."
        )

    entries: list[Weighting] = []
    scored: list[tuple[Floats, Floats]] = []
    tried, reach, ceiling = 0, min(FIRST_RANGE, n), min(n, MAX_AUTO_K)
    while True:
        if new := _entries(replace(candidates, schemes=schemes), n, d, tried, reach):
            entries += new
            scored.append(score(new, scoring, folds, run))
        reported, measures = (np.concatenate(parts, axis=-1) for parts in zip(*scored, strict=True))
        sums = _combined(measures, scoring.emphases)
        chosen = _cheapest_of_the_flat(entries, sums, batch_weights)
        schemes = [each for each in schemes if _may_win_further(each, entries, sums.sum(0), reach)]
        is_flat = entries[chosen].k <= tried  # this whole range gained nothing beyond noise
        if ks is not None or reach == ceiling or is_flat or not schemes:
            break
        tried, reach = reach, min(RANGE_GROWTH * reach, ceiling)

    results = {
        "n_neighbors": np.array([entry.k for entry in entries]),
        "weights": [entry.weights for entry in entries],
        "loss": reported.sum(axis=0) / batch_weights.sum(),
        "std_error": standard_errors(reported, batch_weights),
        "chosen": np.arange(len(entries)) == chosen,
    }
    return Choice(entries, results, measures, batch_weights, scoring.emphases)


def _combined(measures: Floats, emphases: Floats) -> Floats:
    """One loss from several, each relative to its best, so that no unit outweighs another."""
    totals = measures.sum(axis=1)
    units = totals.min(axis=1) + _LEAST_UNIT * totals.max(axis=1)
    return (measures * (emphases / np.where(units > 0, units, 1))[:, None, None]).sum(axis=0)


def _entries(candidates: Candidates, n: int, d: float, tried: int, reach: int) -> list[Weighting]:
    """Those not yet tried, by k and then in the order of the schemes."""
    found: list[Weighting] = []
    refusal, ks = None, candidates.ks
    entry = partial(Weighting.for_data, n=n, d=d, tempers_matches=candidates.tempers_matches)
    for scheme in candidates.schemes:
        if (own_k := implied_k(scheme, n, d)) is not None:
            found += [entry(scheme, own_k)] if tried == 0 else []
        elif ks is not None:
            found += [entry(scheme, k) for k in ks]
        else:
            for k in (k for k in k_grid(reach) if k > tried):
                try:
                    found.append(entry(scheme, k))
                except ValueError as error:  # a scheme need not exist at every k
                    refusal = error
    if refusal and not found and tried == 0:
        raise refusal
    return sorted(found, key=lambda entry: entry.k)


def _first_best(totals: Floats) -> int:
    return int(np.argmax(totals <= totals.min() * (1 + _ROUNDING) + np.ptp(totals) * 1e-15))


def _may_win_further(scheme: Weights, entries: list[Weighting], totals: Floats, reach: int) -> bool:
    """Whether the scheme is best at the edge, and would lead if it gained as much again.

    A loss that falls as 1 / k has as much left to gain as the last doubling of k brought.
    """
    own = [i for i, entry in enumerate(entries) if entry.weights is scheme]
    if not own:
        return False
    ks, losses = np.array([entries[i].k for i in own]), totals[own]
    best = _first_best(losses)
    gain = np.interp(reach / 2, ks, losses) - losses[best]
    return bool(ks[best] > _EDGE * reach and losses[best] - gain <= totals.min() * (1 + _ROUNDING))


def standard_errors(sums: Floats, batch_weights: Floats) -> Floats:
    """Of each column's weighted mean, from the spread between the batches."""
    total = batch_weights.sum()
    batches = int(np.count_nonzero(batch_weights))
    residuals = (sums - np.outer(batch_weights, sums.sum(axis=0) / total)) / total
    return np.hypot.reduce(residuals, axis=0) * np.sqrt(batches / max(batches - 1, 1))


def _cheapest_of_the_flat(entries: list[Weighting], sums: Floats, batch_weights: Floats) -> int:
    losses = sums.sum(axis=0) / batch_weights.sum()
    best = _first_best(losses)
    noise = standard_errors(sums - sums[:, [best]], batch_weights)
    flat = losses <= losses[best] + np.maximum(FLAT_ERRORS * noise, FLAT_SHARE * losses[best])
    ranks = np.array([entry.ranks for entry in entries])
    cheapest = np.flatnonzero(flat & (ranks == ranks[flat].min()))
    return int(cheapest[_first_best(losses[cheapest])])
