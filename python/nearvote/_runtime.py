"""How many threads a call uses, and what the build and the machine offer."""

import os
from functools import cache
from numbers import Integral

import joblib

from nearvote import _core


@cache
def _container_cpus() -> int:
    """Cached, because reading the container's quota costs more than a small prediction."""
    return joblib.cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean all that OpenMP, affinity and the quota allow; -2 one fewer, and so on."""
    if n_jobs is None:
        return min(_core.available_threads(), _container_cpus())
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, thread_count(None) + 1 + int(n_jobs))


def build_info() -> dict[str, bool | int | str]:
    """Whether this build has OpenMP, and the threads and instruction set it would use now."""
    return {
        "openmp": _core.built_with_openmp(),
        "threads": thread_count(None) if _core.built_with_openmp() else 1,
        "simd": _core.best_simd_level(),
    }


os.register_at_fork(after_in_child=_container_cpus.cache_clear)
