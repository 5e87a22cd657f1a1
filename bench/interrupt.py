"""Measures the longest that Ctrl-C can go unanswered: ``python bench/interrupt.py [case ...]``.

A timer raises a signal every 10 ms. Python runs its handler exactly where it would raise
KeyboardInterrupt, so the longest gap between two runs is the worst wait over the whole call. A
call still going after ``--seconds`` is interrupted, and the time it takes to unwind counts too.
"""

import argparse
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType

import numpy as np

from nearvote import WeightedNeighborsClassifier

TICK = 0.01


@dataclass(frozen=True)
class Case:
    rows: int
    columns: int
    k: int = 15
    p: float = 2
    #: Values are rounded to this many levels, which makes duplicates.
    levels: int | None = None


CASES = {
    "long": Case(10_000_000, 3),
    "duplicates": Case(10_000_000, 3, levels=200),
    "wide": Case(20_000, 5000),
    "large_k": Case(2_000_000, 8, k=500_000),
    "minkowski": Case(200_000, 200, p=3),
}


def longest_wait(call: Callable[[], object], seconds: float) -> tuple[float, str]:
    """The longest gap, and the line of Python at which it ended."""
    start = last = time.perf_counter()
    worst = (0.0, "")

    def note(place: str) -> None:
        nonlocal last, worst
        now = time.perf_counter()
        worst, last = max(worst, (now - last, place)), now

    def on_tick(_: int, frame: FrameType | None) -> None:
        note(f"{frame.f_code.co_name}:{frame.f_lineno}" if frame else "")
        if last - start > seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, on_tick)
    signal.setitimer(signal.ITIMER_REAL, TICK, TICK)
    try:
        call()
    except KeyboardInterrupt:
        note("unwinding")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return worst


def measure(name: str, algorithm: str, seconds: float) -> None:
    case, rng = CASES[name], np.random.default_rng(0)
    X = rng.random((case.rows, case.columns), np.float32)
    if case.levels:
        X = np.floor(X * case.levels)
    y = rng.integers(3, size=case.rows)
    model = WeightedNeighborsClassifier(case.k, weights="uniform", p=case.p, algorithm=algorithm)
    tuned = WeightedNeighborsClassifier(p=case.p, algorithm=algorithm)

    def report(step: str, call: Callable[[], object], limit: float) -> float:
        start = time.perf_counter()
        wait, place = longest_wait(call, limit)
        print(f"{name:<11}{algorithm:<9}{step:<15}{1000 * wait:6.0f} ms  {place}", flush=True)
        return time.perf_counter() - start

    fit_seconds = report("fit", lambda: model.fit(X, y), np.inf)
    report("fit and tune", lambda: tuned.fit(X, y), fit_seconds + 2 * seconds)
    report("predict", lambda: model.predict(X), seconds)
    report("leave-one-out", model.predict, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--algorithms", nargs="+", default=["kd_tree", "brute"])
    parser.add_argument("--seconds", type=float, default=1.5)
    options = parser.parse_args()
    for name in options.cases or CASES:
        for algorithm in options.algorithms:
            measure(name, algorithm, options.seconds)


if __name__ == "__main__":
    main()
