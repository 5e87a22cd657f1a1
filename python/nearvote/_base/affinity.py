"""Loads the core so that its OpenMP runtime sees every CPU that the process was given.

Under OMP_PLACES or its like, a runtime that starts pins the calling thread to one core. Most wheels
bring a runtime of their own, and each that starts later takes that core for the whole machine.
"""

import ctypes
import os
import sys
from importlib import import_module

_BINDING_VARIABLES = {"OMP_PLACES", "OMP_PROC_BIND", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"}


def _places(runtime: ctypes.CDLL) -> list[set[int]]:
    """The sets of CPUs to which an OpenMP runtime pins its threads."""
    places = []
    for place in range(runtime.omp_get_num_places()):
        cpus = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, cpus)
        places.append(set(cpus))
    return places


def _cpus_before_pinning(pinned: set[int]) -> set[int]:
    """All the places of the runtimes that can have pinned this thread where it is."""
    from threadpoolctl import ThreadpoolController  # few processes need it

    cpus = set(pinned)
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        if hasattr(library.dynlib, "omp_get_num_places"):
            places = _places(library.dynlib)
            if pinned in places:
                cpus.update(*places)
    return cpus


def load_core() -> None:
    """Leaves the calling thread's affinity as it was."""
    if sys.platform != "linux" or _BINDING_VARIABLES.isdisjoint(os.environ):
        return
    pinned = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, _cpus_before_pinning(pinned))
        # GCC's runtime starts when it is loaded, and LLVM's when it is first called.
        import_module("nearvote._core").available_threads()
    finally:
        os.sched_setaffinity(0, pinned)
