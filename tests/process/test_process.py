"""Living in a process: Ctrl-C, forks, Python's threads, and other people's thread limits."""

import contextlib
import math
import multiprocessing
import os
import pickle
import signal
import sys
import sysconfig
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_info, threadpool_limits

import nearvote
import oracle
from nearvote import NeighborIndex, _core
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote._base import runtime, system
from samples import labelled
from subprocesses import TIMEOUT, exit_code_in_fork, linux_only, posix_only, run_isolated

needs_two_threads = pytest.mark.skipif(nearvote.build_info()["threads"] < 2, reason="needs 2 CPUs")


def fitted(**options):
    """A model, enough queries to need threads, and their right classes."""
    X, y, Q = labelled("normal", 3000, 6, queries=300)
    model = Classifier(5, weights="uniform", **options).fit(X, y)
    return model, Q, oracle.first_leader(oracle.class_scores(X, y, Q, np.ones(5)))


@contextlib.contextmanager
def ctrl_c_inside(call):
    """Presses Ctrl-C once the main thread is seen to stay at a line that makes this call.

    Only a call into the core does that, and the calls made here would go on for many minutes.
    """
    main, finished = threading.get_ident(), threading.Event()

    def watch():
        last_seen, deadline = None, time.monotonic() + TIMEOUT / 5
        while not finished.wait(0.05):
            frame = sys._current_frames()[main]
            seen = (frame, frame.f_lasti)
            if seen == last_seen and call in traceback.format_stack(frame, 1)[0]:
                signal.raise_signal(signal.SIGINT)
                return
            if time.monotonic() > deadline:
                sys.stderr.write(f"The call {call} was never seen.\n")
                os._exit(1)
            last_seen = seen

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        finished.set()
        watcher.join()
        signal.signal(signal.SIGINT, handler)


def interrupt_searches(algorithm, n_jobs):
    rng = np.random.default_rng(0)
    X, y = rng.random((200_000, 40), np.float32), rng.integers(3, size=200_000)
    model = Classifier(5, weights="uniform", p=3, algorithm=algorithm, n_jobs=n_jobs).fit(X, y)
    before = model.predict_proba(X[:3])
    for core_call, call in [
        (".classes(", lambda: model.predict(X)),
        (".probabilities(", model.predict_proba),
        (".neighbors(", lambda: model.kneighbors(X)),
        (".losses(", lambda: model.set_params(n_neighbors="auto").fit(X, 2 - y)),
    ]:
        with ctrl_c_inside(core_call):
            call()
        assert_array_equal(model.predict_proba(X[:3]), before)


@pytest.mark.parametrize(("algorithm", "n_jobs"), [("kd_tree", 1), ("brute", 3)])
def test_ctrl_c_stops_prediction_and_tuning_and_leaves_the_model_usable(algorithm, n_jobs):
    run_isolated(interrupt_searches, algorithm, n_jobs)


def test_ctrl_c_stops_a_refit_and_leaves_the_old_model():
    model, Q, expected = fitted()
    X = np.random.default_rng(0).random((400_000, 60), np.float32)
    with ctrl_c_inside("_core.Index("):
        model.set_params(p=3, n_jobs=1).fit(X, X[:, 0] > 0.5)
    assert_array_equal(model.predict(Q), expected)


def leave_a_daemon_predicting():
    model, Q, _ = fitted(n_jobs=2)
    started = threading.Semaphore(0)

    def predict_for_ever(queries):
        while True:
            started.release()
            model.predict(queries)

    class SlowToFree:
        def __del__(self, sleep=time.sleep):
            sleep(0.3)

    sys.modules["holds_up_the_shutdown"] = SlowToFree()
    for queries in [Q, np.tile(Q, (3000, 1))]:
        threading.Thread(target=predict_for_ever, args=[queries], daemon=True).start()
        started.acquire()


def test_the_interpreter_exits_cleanly_while_daemon_threads_predict():
    run_isolated(leave_a_daemon_predicting)


def fork_after_predicting():
    model, Q, expected = fitted(n_jobs=2)
    KNeighborsClassifier(algorithm="brute").fit(Q, expected).predict(Q)

    def predict_and_fork(generations):
        assert_array_equal(model.predict(Q), expected)
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(Q), expected)
        if generations:
            assert exit_code_in_fork(lambda: predict_and_fork(generations - 1)) == 0
            assert_array_equal(model.predict(Q), expected)

    predict_and_fork(2)
    with ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(predict_and_fork, 1).result()


@posix_only
def test_forked_children_fit_and_predict_after_their_parent_did():
    run_isolated(fork_after_predicting)


@pytest.mark.parametrize("method", ["spawn", pytest.param("forkserver", marks=posix_only)])
def test_multiprocessing(method):
    model, Q, expected = fitted(n_jobs=2)
    with multiprocessing.get_context(method).Pool(1) as pool:
        found = pool.map_async(model.predict, np.array_split(Q, 2)).get(TIMEOUT)
    assert_array_equal(np.concatenate(found), expected)


def predict_with_joblib():
    model, Q, expected = fitted()
    for backend in ["multiprocessing", "threading", "loky"]:
        # max_nbytes=0 hands the workers read-only memory maps.
        parallel = joblib.Parallel(2, backend=backend, max_nbytes=0)
        found = parallel(joblib.delayed(model.predict)(part) for part in np.array_split(Q, 3))
        assert_array_equal(np.concatenate(found), expected)


def test_joblib():
    run_isolated(predict_with_joblib)


def test_float32_rows_stay_float32_on_their_way_to_another_process():
    X = np.random.default_rng(0).random((100, 3), np.float32)
    index = NeighborIndex(X)
    for copy in [NeighborIndex(pickle.loads(pickle.dumps(X))), pickle.loads(pickle.dumps(index))]:
        assert copy.rows().dtype == np.float32
        assert copy.nbytes == index.nbytes


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_python_threads_share_a_model(n_jobs):
    model, Q, expected = fitted(n_jobs=n_jobs)
    scores, neighbors, left_out = model.predict_proba(Q), model.kneighbors(Q)[1], model.predict()
    together = threading.Barrier(6)

    def use_model(seed):
        together.wait()
        for count in np.random.default_rng(seed).integers(1, len(Q), 15):
            assert_array_equal(model.predict(Q[:count]), expected[:count])
            assert_allclose(model.predict_proba(Q[:count]), scores[:count], atol=1e-12)
            assert_array_equal(model.kneighbors(Q[:count])[1], neighbors[:count])
        assert_array_equal(model.predict(), left_out)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(use_model, range(6)))


def print_whether_the_gil_is_on():
    print(sys._is_gil_enabled())


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_importing_leaves_the_gil_off():
    assert run_isolated(print_whether_the_gil_is_on) == "False"


def print_threads_used(limit):
    if limit == "affinity":
        fitted(n_jobs=1)[0].set_params(n_jobs=None).predict([[0] * 6])
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    if limit == "quota":
        runtime.cpu_quota = lambda: 0.5
    X, y, Q = labelled("normal", 10_000, 6, queries=2000)
    model = Classifier([1, 5], weights="uniform", n_jobs=limit if isinstance(limit, int) else None)
    with threadpool_limits(1) if limit == "threadpoolctl" else contextlib.nullcontext():
        before = set(Path("/proc/self/task").iterdir())
        model.fit(X, y).predict(Q)
        print(1 + len(set(Path("/proc/self/task").iterdir()) - before))


@linux_only
@needs_two_threads
@pytest.mark.parametrize(
    ("limit", "environment", "expected"),
    [
        (None, {"OMP_NUM_THREADS": "2"}, 2),
        (None, {"OMP_NUM_THREADS": "1"}, 1),
        (3, {"OMP_NUM_THREADS": "1"}, 3),
        (3, {"OMP_THREAD_LIMIT": "2"}, 2),
        ("threadpoolctl", {}, 1),
        ("affinity", {}, 1),
        ("quota", {}, 1),
    ],
)
def test_the_threads_that_the_system_sees_respect_the_limits(limit, environment, expected):
    assert int(run_isolated(print_threads_used, limit, **environment)) == expected


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ("0::/a/b", {"a/c/cpu.max": "100000 100000", "a/b/cpu.max": "300000 100000"}, 3),
        # A container may see its own group at the top, yet under the host's name for it.
        ("2:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "50", "cpu/cpu.cfs_period_us": "100"}, 0.5),
        ("1:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_cpu_quota(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert system.cpu_quota(str(tmp_path)) == expected


def print_threads_that_worked():
    """Those that took a share of the CPU time of a long search."""
    X, Q = np.random.default_rng(0).random((2, 10_000, 30))
    index = NeighborIndex(X, algorithm="brute", n_jobs=2)
    process, caller = time.process_time(), time.thread_time()
    while time.process_time() - process < 0.5:  # Windows counts in steps of 16 ms
        index.query(Q, 10)
    process, caller = time.process_time() - process, time.thread_time() - caller
    print(1 + (process - caller > process / 10))


def test_every_build_has_threads():
    assert run_isolated(print_threads_that_worked, OPENBLAS_NUM_THREADS="1") == "2"


@needs_two_threads
def test_threadpoolctl_limits_the_default_for_a_while():
    before = nearvote.build_info()["threads"]
    with threadpool_limits(1, user_api="openmp"):
        assert nearvote.build_info()["threads"] == 1
    assert nearvote.build_info()["threads"] == before


def test_physical_memory_is_a_plausible_number_of_bytes():
    assert 2**28 < system.physical_memory() < 2**46


def global_settings():
    return (
        threadpool_info(),
        _core.available_threads(),
        os.sched_getaffinity(0),
        dict(os.environ),
        signal.getsignal(signal.SIGINT),
        np.geterr(),
        pickle.dumps(np.random.get_state()),  # noqa: NPY002
        sys.float_info.min / 2 > 0,  # false where subnormal numbers are flushed to zero
    )


@linux_only
def test_no_global_setting_changes():
    before = global_settings()
    X, y, Q = labelled("normal", 5000, 6, queries=500)
    for n_jobs in [None, 1, 3]:
        Classifier(n_jobs=n_jobs).fit(X, y).predict(Q)
        assert global_settings() == before
