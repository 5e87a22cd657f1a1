"""How many threads a call uses, and what the build and the machine offer."""

import math
from numbers import Integral

from nearvote import _core
from nearvote._base.system import cpu_quota

if not _core.built_with_openmp():
    import nearvote._base.pool_limit  # noqa: F401  (registers the pool with threadpoolctl)


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean all that the process's limits allow; -2 one fewer, and so on."""
    if n_jobs is None:
        return math.ceil(min(_core.available_threads(), cpu_quota()))
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, thread_count(None) + 1 + int(n_jobs))


def build_info() -> dict[str, bool | int | str]:
    """Whether this build has OpenMP, and the threads and instruction set it would use now."""
    return {
        "openmp": _core.built_with_openmp(),
        "threads": thread_count(None),
        "simd": _core.best_simd_level(),
    }
