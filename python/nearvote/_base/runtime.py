"""How many threads a call uses, and what the build and the machine offer."""

import math
import os
import warnings
from functools import cache
from numbers import Integral
from pathlib import Path

from nearvote import _core


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _quota_of_group(group: Path) -> float:
    """In CPUs. Version 2 of cgroups has "quota period" in one file, and version 1 in two."""
    files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"]
    match " ".join(_read(group / name) for name in files).split():
        case [quota, period] if quota.isdigit():
            return int(quota) / int(period)
    return math.inf


@cache
def cpu_quota(root: str = "/") -> float:
    """The tightest quota of this process's control groups and their parents, in CPUs.

    Cached, because reading it costs more than a small prediction.
    """
    quota = math.inf
    for line in _read(Path(root, "proc/self/cgroup")).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            mount = Path(root, "sys/fs/cgroup", "cpu" if controllers else "")
            group = Path(name.lstrip("/"))
            quota = min(quota, *(_quota_of_group(mount / part) for part in [group, *group.parents]))
    return quota


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean all that OpenMP, affinity and the quota allow; -2 one fewer, and so on."""
    if n_jobs is None:
        return math.ceil(min(_core.available_threads(), cpu_quota()))
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    if n_jobs > 1 and not _core.built_with_openmp():
        warnings.warn(
            f"n_jobs={n_jobs} has no effect: nearvote was built without OpenMP, and uses one "
            "thread. Install your compiler's OpenMP runtime and build it again.",
            RuntimeWarning,
            stacklevel=1,
        )
    return int(n_jobs) if n_jobs > 0 else max(1, thread_count(None) + 1 + int(n_jobs))


def build_info() -> dict[str, bool | int | str]:
    """Whether this build has OpenMP, and the threads and instruction set it would use now."""
    return {
        "openmp": _core.built_with_openmp(),
        "threads": thread_count(None),
        "simd": _core.best_simd_level(),
    }


os.register_at_fork(after_in_child=cpu_quota.cache_clear)
