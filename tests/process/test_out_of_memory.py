"""Under a limit on address space (``ulimit -v``), a call succeeds or raises MemoryError."""

import os
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearvote
from nearvote import NeighborIndex
from nearvote import WeightedNeighborsClassifier as Classifier
from samples import labelled
from subprocesses import exit_code_in_fork, linux_only, run_isolated, within

pytestmark = linux_only

KIB, MIB = 2**10, 2**20
OUT_OF_MEMORY = 3  # an exit code
# glibc then takes every large block straight from the system, and has no arenas in reserve.
NO_SLACK = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "16384", "MALLOC_TOP_PAD_": "0"}


def squeeze(call, step):
    """Allows ever more memory until the call succeeds, so that it fails at many points."""
    # NumPy 2.4 crashes if a ufunc cannot get its casting buffer. One this small comes from slack.
    np.setbufsize(256)
    spare = 0
    while (result := within(spare, call)) is None:
        spare += step
    assert spare > 0
    assert_array_equal(result, call())


def squeeze_fit_and_tuning(algorithm):
    X, y, Q = labelled("rounded", 30_000, 3)
    Classifier(1, weights="uniform", n_jobs=3).fit(X, y)  # starts the threads
    for k in [5, [1, 5, 30]]:
        model = Classifier(k, weights="optimal", algorithm=algorithm, n_jobs=3)
        squeeze(lambda model=model: model.fit(X, y).predict_proba(Q), 128 * KIB)


def squeeze_parallel_region(algorithm):
    X, y, Q = labelled("normal", 60_000, 3)
    model = Classifier(len(X), weights="distance", algorithm=algorithm, n_jobs=3).fit(X, y)
    model.predict(Q)
    # The output is tiny. What runs out is each thread's room for 60,000 candidates.
    squeeze(lambda: model.predict_proba(Q), 512 * KIB)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("scenario", [squeeze_fit_and_tuning, squeeze_parallel_region])
def test_running_out_anywhere_raises_memory_error(scenario, algorithm):
    run_isolated(scenario, algorithm, **NO_SLACK)


def start_threads_with_little_memory():
    X, _, Q = labelled("normal", 2000, 6, queries=1000)
    index = NeighborIndex(X, n_jobs=1)
    expected = index.query(Q)[1]
    index.n_jobs = 3

    def exit_code(spare):
        """In a child, because threads are started only once."""

        def search():
            found = within(spare, lambda: index.query(Q)[1])
            return OUT_OF_MEMORY if found is None else assert_array_equal(found, expected)

        return exit_code_in_fork(search)

    # Bisection finds the edge, where the stacks fit but little else does.
    too_little, enough = 0, 1024 * MIB
    while enough - too_little > 4 * KIB:
        middle = (too_little + enough) // 2
        code = exit_code(middle)
        assert code in (0, OUT_OF_MEMORY), (middle, code)
        too_little, enough = (middle, enough) if code else (too_little, middle)
    assert 0 < too_little < enough < 1024 * MIB


@pytest.mark.parametrize("environment", [{}, NO_SLACK, {"OMP_STACKSIZE": "64M"}])
def test_no_room_for_new_threads_raises_memory_error(environment):
    if exit_code_in_fork(lambda: nearvote.build_info()["threads"]) == 1:
        pytest.skip("a forked child starts no threads, as with LLVM's OpenMP")
    run_isolated(start_threads_with_little_memory, **environment)


def ask_for_too_many_threads():
    X, _, Q = labelled("normal", 2000, 6, queries=100_000)
    index = NeighborIndex(X, algorithm="brute", n_jobs=1)
    expected = index.query(Q[:100])[1]
    index.n_jobs = 1000
    assert within(64 * MIB, lambda: index.query(Q)) is None
    index.n_jobs = 2
    assert_array_equal(index.query(Q[:100])[1], expected)


def test_a_model_is_usable_after_its_threads_could_not_start():
    run_isolated(ask_for_too_many_threads)


def test_an_output_too_large_for_the_limit():
    X = np.arange(20_000.0)[:, None]
    index = NeighborIndex(X)
    assert within(256 * MIB, lambda: index.query(X, k=len(X))) is None
    assert_array_equal(index.query(X[:3])[1], [[0], [1], [2]])


def start_threads_near_a_limit_on_tasks():
    import resource

    X, _, Q = labelled("normal", 2000, 6, queries=20_000)
    index = NeighborIndex(X, n_jobs=1)
    index.n_jobs = 40

    def search(limit):
        if os.getuid() == 0:  # root has no limit
            os.setuid(43210)
        resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit))
        with suppress(MemoryError):
            index.query(Q)

    for limit in [2, *range(36, 44)] * 2:
        assert exit_code_in_fork(partial(search, limit)) == 0, limit


def test_a_limit_on_tasks_ends_no_process():
    run_isolated(start_threads_near_a_limit_on_tasks)
