"""Prints by how many MB one predict raises the resident peak, in a process of its own. Linux only.

python bench/query_memory.py K QUERIES
"""

import ctypes
import re
import sys
from collections.abc import Callable
from pathlib import Path

from nearvote import WeightedNeighborsClassifier
from workloads import two_gaussians


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def extra_megabytes(call: Callable[[], object]) -> float:
    ctypes.CDLL(None).malloc_trim(0)  # or the call could reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # sets this process's peak to its present size
    before = peak_megabytes()
    call()
    return peak_megabytes() - before


if __name__ == "__main__":
    k, count = map(int, sys.argv[1:])
    work = two_gaussians(100_000, 3, count, k)
    model = WeightedNeighborsClassifier(k, weights="optimal").fit(work.X, work.y)
    print(extra_megabytes(lambda: model.predict(work.queries)))
