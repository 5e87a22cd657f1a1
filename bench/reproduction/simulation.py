"""Seeded repetition of a random trial, and estimates with standard errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Trial = Callable[[np.random.Generator], ArrayLike]

_FEWEST_TRIALS = 4
_BATCHES = 16


@dataclass(frozen=True)
class Simulation:
    """``effort`` multiplies each number of trials. ``jobs`` is the number of processes."""

    seed: int = 0
    effort: float = 1.0
    jobs: int = 1

    def repeat(self, name: str, trial: Trial, count: int) -> Floats:
        """One row per trial. Its random numbers depend on the seed, ``name`` and its place only."""
        count = max(round(count * self.effort), _FEWEST_TRIALS)
        seeds = np.random.SeedSequence([self.seed, crc32(name.encode())]).spawn(count)
        size = -(-count // _BATCHES)
        batches = (delayed(_run)(trial, seeds[i : i + size]) for i in range(0, count, size))
        return np.concatenate(Parallel(self.jobs)(batches))


def _run(trial: Trial, seeds: Sequence[np.random.SeedSequence]) -> Floats:
    return np.array([trial(np.random.default_rng(seed)) for seed in seeds], float)


class Estimate(NamedTuple):
    value: float
    std_error: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ± {self.std_error:{spec.lstrip('+')}}"

    def over(self, divisor: float) -> "Estimate":
        return Estimate(self.value / divisor, self.std_error / divisor)


def mean(values: Floats) -> Estimate:
    return Estimate(float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values))))


def paired_ratio(above: Floats, below: Floats) -> Estimate:
    """The ratio of two means over the same trials, with its error by the delta method."""
    ratio = float(above.mean() / below.mean())
    return Estimate(ratio, mean(above - ratio * below).std_error / float(below.mean()))


def log_slope(sizes: Sequence[int], estimates: Sequence[Estimate]) -> Estimate:
    """The least-squares slope of independent estimates against size, both on log scales."""
    values, errors = np.transpose(estimates)
    centred = np.log(sizes) - np.log(sizes).mean()
    leverage = centred / (centred @ centred)
    return Estimate(
        float(leverage @ np.log(values)), float(np.linalg.norm(leverage * errors / values))
    )
