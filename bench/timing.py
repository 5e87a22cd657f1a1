"""Timing on a noisy machine: rivals take turns, and each keeps its best time.

A process that is confined to one CPU, as by ``taskset -c 0``, is timed by its CPU time, so that the
machine's other work does not count.
"""

import os
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

Name = TypeVar("Name", bound=Hashable)

THREADS = len(os.sched_getaffinity(0))
_clock = time.process_time if THREADS == 1 else time.perf_counter


def seconds(call: Callable[[], object]) -> float:
    if THREADS > 1:
        time.sleep(0.05)  # the threads of the previous library spin for a while
    start = _clock()
    call()
    return _clock() - start


def race(calls: Mapping[Name, Callable[[], object]], rounds: int = 3) -> dict[Name, float]:
    times = [{name: seconds(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in calls}
