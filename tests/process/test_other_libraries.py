"""What other libraries do to the process: OpenMP runtimes, pinned threads and flush-to-zero."""

import ctypes
import ctypes.util
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import nearvote
import oracle
from nearvote import NeighborIndex, _core
from subprocesses import TIMEOUT, exit_code_in_fork, linux_only, run_isolated

needs_openmp = pytest.mark.skipif(not _core.built_with_openmp(), reason="needs OpenMP")


def search_in_a_fork():
    X = np.random.default_rng(0).random((20_000, 6))
    expected = NeighborIndex(X, n_jobs=2).query(X[:3000], 3)

    def search():
        assert_array_equal(NeighborIndex(X, n_jobs=2).query(X[:3000], 3), expected)

    assert exit_code_in_fork(search) == 0
    print(*(library["filepath"] for library in threadpool_info()))


@linux_only
@needs_openmp
def test_a_fork_where_libgomp_is_really_llvms_runtime(tmp_path):
    installed = [*Path("/usr/lib").glob("*/libomp.so.5"), *Path(sys.prefix).glob("lib/libomp.so")]
    if not installed:
        pytest.skip("needs LLVM's OpenMP runtime")
    conda_runtime = Path(sys.base_prefix, "lib", "libgomp.so.1")
    if conda_runtime.exists() and conda_runtime.resolve() != installed[0].resolve():
        pytest.skip("conda's Python finds its own libgomp before any other")
    (tmp_path / "libgomp.so.1").symlink_to(installed[0])
    loaded = run_isolated(search_in_a_fork, LD_LIBRARY_PATH=str(tmp_path))
    assert str(installed[0].resolve()) in loaded


def threads_and_cpus(imports, cpus, **environment):
    """The default number of threads in a new process, and the CPUs on which they then may run."""
    code = f"""
import os
os.sched_setaffinity(0, {cpus})
import {imports}, numpy
before = set(os.listdir("/proc/self/task")) - {{str(os.getpid())}}
nearvote.NeighborIndex(numpy.random.default_rng(0).random((50_000, 3)))
team = set(os.listdir("/proc/self/task")) - before
print(nearvote.build_info()["threads"], *set().union(*(os.sched_getaffinity(int(t)) for t in team)))
"""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=inherited | environment, timeout=TIMEOUT
    )
    threads, *used = map(int, printed.split())
    return threads, sorted(used)


@linux_only
@needs_openmp
@pytest.mark.skipif(nearvote.build_info()["threads"] < 2, reason="needs two CPUs")
@pytest.mark.parametrize(
    ("imports", "cpu_count", "environment"),
    [
        ("sklearn.neighbors, nearvote", 2, {"OMP_PLACES": "cores"}),
        ("nearvote, sklearn.neighbors", 2, {"OMP_PROC_BIND": "true"}),
        ("sklearn.neighbors, nearvote", 1, {"OMP_PLACES": "cores"}),
    ],
)
def test_pinning_by_another_runtime_costs_no_cpu_and_adds_none(imports, cpu_count, environment):
    allowed = sorted(os.sched_getaffinity(0))
    cpus = [allowed[-1]] if cpu_count == 1 else [allowed[0], allowed[-1]]
    assert threads_and_cpus(imports, cpus, **environment) == (cpu_count, cpus)


# The place of the control register in glibc's fenv_t, in 32-bit words, and its bits that flush.
FLUSH_BITS = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}


def flush_to_zero():
    if sys.platform == "win32":
        ctypes.cdll.ucrtbase._controlfp(0x01000000, 0x03000000)  # _DN_FLUSH, within _MCW_DN
        return
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    settings = (ctypes.c_uint32 * 8)()
    libm.fegetenv(settings)
    word, bits = FLUSH_BITS[platform.machine()]
    settings[word] |= bits
    libm.fesetenv(settings)


def flushes():
    return sys.float_info.min / 2 == 0


def search_under_flush_to_zero():
    rng = np.random.default_rng(0)
    cases = []
    # The small tables never reach a parallel step.
    for rows, columns in [(40, 3), (30_000, 3), (40, 20), (5000, 20)]:
        X, Q = np.split((1e-37 * rng.random((rows + 2000, columns))).astype(np.float32), [rows])
        cases.append((X, Q, oracle.nearest(X, Q[::50], 5)))
    flush_to_zero()  # the threads that start from here on inherit it
    for X, Q, expected in cases:
        for algorithm in ["kd_tree", "brute"]:
            distances, rows = NeighborIndex(X, algorithm=algorithm, n_jobs=2).query(Q, 5)
            assert_array_equal((distances[::50], rows[::50]), expected)
            assert flushes()
    with pytest.raises(ValueError, match="NaN"):
        NeighborIndex([[np.nan]])
    with _core.DefaultArithmetic():
        assert not flushes()
    assert flushes()


@pytest.mark.skipif(
    sys.platform != "win32" and (sys.platform != "linux" or platform.machine() not in FLUSH_BITS),
    reason="knows Windows, and Linux on two kinds of CPU",
)
def test_flush_to_zero_changes_no_neighbour_and_stays_on():
    run_isolated(search_under_flush_to_zero)
