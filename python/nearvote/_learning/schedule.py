"""How long the networks train, on what batches and at what learning rate."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from nearvote._base.types import Floats

#: The rows of a batch. A small table overfits sooner, so its batches are smaller and noisier.
_SMALL_TABLE, _SMALL_BATCH, _BATCH = 2500, 128, 256
#: A sample is cut into a neighbourhood for every so many rows of the table, up to this many.
_ROWS_PER_NEIGHBORHOOD, _MOST_NEIGHBORHOODS = 1100, 8
#: Training takes at most this many passes over the rows, within these numbers of steps. On a table
#: with more than _LONG_TABLE rows, the upper limit grows with this power of their number.
_MOST_EPOCHS, _STEP_LIMITS, _LONG_TABLE, _STEP_GROWTH, _MOST_STEPS = (
    100,
    (300, 600),
    9000,
    0.9,
    40_000,
)
#: Targets with little noise gain from every digit. Beyond a small table, they get no dropout and
#: this many times the steps.
_DROPOUT, _PRECISE_STEPS = 0.1, 1.25
#: Each round ends at this many times the steps of the last one. The first is a pass over the rows,
#: within this many steps and this share of them all.
_ROUND_GROWTH, _SHORTEST_ROUND, _LONGEST_FIRST_ROUND = 1.5, 10, 1 / 8
#: A validation has one voter, and as many validation rows, for every so many rows of the table.
_ROWS_PER_VOTER, _VOTER_LIMITS = 32, (512, 4096)
#: What is validated is a running average of the parameters, over this share of the steps so far.
_AVERAGED_SHARE = 0.15
#: The learning rate rises over the first steps, and then falls slowly.
_WARM_UP_STEPS, _COOLING_STEPS, _COOLING_POWER = 10, 100, 0.15
#: At the end it falls to 0, over this share of the best number of steps.
_ANNEALING_SHARE = 0.5
#: The curves move at every step up to this many slots, or this many steps. Beyond both, the period
#: grows with the root of the slots.
_SLOTS_PER_STEP, _STEPS_PER_PERIOD = 256, 100
#: Training stops when this many rounds in a row end this share above the best loss.
_PATIENCE, _CLEAR_RISE, _LEAST_STEPS = 3, 0.03, 250
#: A loss that is merely flat may yet fall to an interaction. Only after this many steps does
#: training also stop when two rounds together have gained less than this share and this amount.
_FLAT_STEPS, _FLAT_SHARE, _FLAT_AMOUNT = 1200, 0.005, 1e-4
#: The student takes this many steps for each of the teachers', within these limits.
_STUDENT_STEPS, _STUDENT_LIMITS, _STUDENT_RATE = 1.6, (400, 8000), 2.0


@dataclass(frozen=True)
class Round:
    """A round is a run of steps. cpp/include/nearvote/learning.hpp describes the fields."""

    batch_size: int
    learning_rates: Floats
    averaging: float = 1.0
    curve_period: int = 1
    neighborhoods: int = 1


class Schedule:
    """A schedule gives the rounds for so many training rows, and curves of so many slots."""

    def __init__(self, row_count: int, slot_count: int, has_targets: bool, most_steps: int) -> None:
        is_precise = has_targets and row_count >= _SMALL_TABLE
        self.dropout = 0.0 if is_precise else _DROPOUT
        self.voters = int(np.clip(row_count // _ROWS_PER_VOTER, *_VOTER_LIMITS))
        self._batch_size = _SMALL_BATCH if row_count < _SMALL_TABLE else _BATCH
        self._neighborhoods = min(round(row_count / _ROWS_PER_NEIGHBORHOOD), _MOST_NEIGHBORHOODS)
        self._period = round(math.sqrt(slot_count / _SLOTS_PER_STEP))
        self._epoch = max(1.0, row_count / self._batch_size)
        growth = max(1.0, row_count / _LONG_TABLE) ** _STEP_GROWTH
        steps = np.clip(_MOST_EPOCHS * self._epoch, *_STEP_LIMITS) * growth
        steps *= _PRECISE_STEPS if is_precise else 1
        self._last_end = min(float(steps), most_steps or math.inf, _MOST_STEPS)
        self.most_steps = int(self._last_end * (1 + _ANNEALING_SHARE))

    def rounds(self) -> list[tuple[int, int]]:
        """The first step and the end of each round that a validation follows."""
        least = max(_SHORTEST_ROUND, min(self._epoch, self._last_end * _LONGEST_FIRST_ROUND))
        ends = [self._last_end]
        while ends[-1] / _ROUND_GROWTH >= least:
            ends.append(ends[-1] / _ROUND_GROWTH)
        return list(itertools.pairwise([0, *map(int, reversed(ends))]))

    def round(self, start: int, end: int) -> Round:
        rates = _learning_rate(np.arange(start + 1, end + 1, dtype=float))
        return self._round(rates, end, min(1, 1 / (_AVERAGED_SHARE * end)))

    def annealing(self, steps_so_far: int) -> Round:
        shares = np.linspace(1, 0, max(_SHORTEST_ROUND, int(_ANNEALING_SHARE * steps_so_far)))
        first = _learning_rate(np.full(1, steps_so_far + _WARM_UP_STEPS))
        return self._round(first * shares, steps_so_far, 1.0)

    def distillation(self, teachers_steps: int) -> Round:
        steps = int(np.clip(_STUDENT_STEPS * teachers_steps, *_STUDENT_LIMITS))
        shares = np.interp(np.linspace(0, 1, steps + 2)[1:-1], [0, 0.05, 0.3, 1], [0, 1, 1, 0])
        return Round(_SMALL_BATCH, _STUDENT_RATE * shares, curve_period=2 * max(1, self._period))

    def _round(self, rates: Floats, steps: int, averaging: float) -> Round:
        period = max(1, min(self._period, steps // _STEPS_PER_PERIOD))
        return Round(self._batch_size, rates, averaging, period, self._neighborhoods)


class EarlyStopping:
    """Early stopping follows the validation loss, and says when more rounds would be wasted."""

    def __init__(self) -> None:
        self.is_done = False
        self._bests = [math.inf, math.inf]  # after each round
        self._rises = 0

    def is_best(self, loss: float, steps: int) -> bool:
        """Takes the loss after a round, and says whether it is the lowest so far."""
        earlier, best = self._bests[-2:]
        self._bests.append(min(best, loss))
        self._rises = self._rises + 1 if loss > best * (1 + _CLEAR_RISE) else 0
        is_flat = self._bests[-1] > earlier * (1 - _FLAT_SHARE) - _FLAT_AMOUNT
        has_risen = self._rises >= _PATIENCE
        self.is_done = (has_risen and steps >= _LEAST_STEPS) or (is_flat and steps >= _FLAT_STEPS)
        return loss < best


def _learning_rate(steps: Floats) -> Floats:
    return np.minimum(steps / _WARM_UP_STEPS, 1) * (1 + steps / _COOLING_STEPS) ** -_COOLING_POWER
