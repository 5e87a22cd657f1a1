"""Timing on a noisy machine: rivals take turns, and each keeps its best time."""

import time
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

Name = TypeVar("Name", bound=Hashable)


def seconds(call: Callable[[], object]) -> float:
    time.sleep(0.05)  # the threads of the previous library spin for a while
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def race(calls: Mapping[Name, Callable[[], object]], rounds: int = 3) -> dict[Name, float]:
    times = [{name: seconds(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in calls}
