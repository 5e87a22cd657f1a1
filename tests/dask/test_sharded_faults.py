"""A worker that is killed costs time, and never an answer."""

import asyncio
import os
import time

import dask.array as da
import numpy as np
import pytest
from distributed import Event, WorkerPlugin

import dask
import nearvote.dask
from clusters import (
    PATIENCE,
    WORKERS,
    Gate,
    assert_same_answers,
    despite_a_kill,
    fading,
    fit_both,
    local_cluster,
    split,
)
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote.dask import ShardedClassifier
from nearvote.dask.sharded import folder
from samples import labelled

X, Y, Q = labelled("rounded", 1200, 2, queries=300)
NAMED = {"n_neighbors": 100, "distance_ties": "random", "random_state": 0}


def test_in_the_shuffle_of_fit(client, tmp_path):
    gate = Gate(tmp_path)

    def read(rows, block_id):
        """The second reading of the last partition waits, while the others' rows are under way."""
        mark = tmp_path / f"read-{block_id[0]}"
        if mark.exists() and block_id[0] == 3:
            gate.wait()
        mark.touch()
        return rows

    single = Classifier(weights="optimal", **NAMED).fit(X, Y)
    table = split(X, 300).map_blocks(read, meta=X[:0])
    sharded = despite_a_kill(
        client, gate, lambda: ShardedClassifier(single).fit(table, split(Y, 300))
    )
    assert_same_answers(single, sharded, Q)


@pytest.mark.parametrize("task_memory", [None, "200 kB"], ids=["one batch", "many batches"])
def test_in_predict(client, tmp_path, task_memory):
    gate = Gate(tmp_path)
    estimator = Classifier(weights=gate, **NAMED)
    single, sharded = fit_both(estimator, X, Y, sizes=300, task_memory=task_memory)
    found = despite_a_kill(client, gate, sharded.predict_proba(split(Q, 75)).compute)
    np.testing.assert_allclose(found, single.predict_proba(Q), rtol=0, atol=1e-12)


def test_a_worker_that_closes_in_good_order_costs_no_answer_either():
    class SlowToClose(WorkerPlugin):
        """Requests go on arriving while it closes, after the shard server has."""

        async def teardown(self, worker):
            await asyncio.sleep(0.5)

    def slow(distances):
        has_begun.set()
        time.sleep(0.01)
        return fading(distances)

    with (
        dask.config.set({"distributed.comm.timeouts.connect": "4s"}),
        local_cluster(n_workers=3, threads_per_worker=1, processes=False) as own,
    ):
        has_begun, estimator = Event(), Classifier(weights=slow, **NAMED)
        single, sharded = fit_both(estimator, X, Y, sizes=200, task_memory="50 kB")
        own.register_plugin(SlowToClose())
        found = own.compute(sharded.predict_proba(split(Q, 10)))
        assert has_begun.wait(PATIENCE)
        own.cluster.scale(2)
        found = found.result(PATIENCE)
        np.testing.assert_allclose(found, single.predict_proba(Q), rtol=0, atol=1e-12)


def test_a_missing_file_on_another_worker_is_not_taken_for_a_lost_worker(client, tmp_path):
    def needs_a_file(distances):
        if os.getpid() != home_pid:
            np.load(tmp_path / "missing.npy")
        return fading(distances)

    client.wait_for_workers(WORKERS, PATIENCE)
    home, home_pid = min(client.run(os.getpid).items())
    estimator = Classifier(weights=needs_a_file, **NAMED)
    sharded = ShardedClassifier(estimator, task_memory="200 kB").fit(split(X, 300), split(Y, 300))
    found = client.compute(sharded.predict(da.from_array(Q)), workers=[home])
    with pytest.raises(FileNotFoundError, match=r"missing\.npy"):
        found.result(PATIENCE)


def test_in_save(client, tmp_path, monkeypatch):
    gate = Gate(tmp_path)

    def write(shard, path):
        """On a worker, the module still has its own function."""
        gate.wait()
        folder._write_shard(shard, path)

    monkeypatch.setattr(folder, "_write_shard", write)
    single, sharded = fit_both(Classifier(weights="optimal", **NAMED), X, Y, sizes=300)
    despite_a_kill(client, gate, lambda: sharded.save(tmp_path / "model"))
    assert_same_answers(single, nearvote.dask.load(tmp_path / "model"), Q)


def test_a_shard_that_cannot_be_built_again_fails_the_prediction_with_the_cause(client, tmp_path):
    _, sharded = fit_both(Classifier(weights="optimal", **NAMED), X, Y, sizes=300)
    sharded.save(tmp_path / "model")
    loaded = nearvote.dask.load(tmp_path / "model")
    for file in (tmp_path / "model").glob("*.shard"):
        file.write_bytes(b"")
    key = loaded._model.shard_set.router.keys[0]
    client.run_on_scheduler(
        lambda dask_scheduler: dask_scheduler.transitions({key: "released"}, "lost")
    )
    with pytest.raises(ValueError, match=r"Cannot load .*-0\.shard"):
        loaded.predict(da.from_array(Q)).compute()


@pytest.mark.parametrize("replacement", [None, lambda self, keys, client, new_argument: None])
def test_a_scheduler_whose_internals_have_changed_is_refused(client, monkeypatch, replacement):
    monkeypatch.setattr(type(client.cluster.scheduler), "stimulus_retry", replacement)
    with pytest.raises(RuntimeError, match=r"need Scheduler\.stimulus_retry, which distributed"):
        ShardedClassifier().fit(split(X, 300), split(Y, 300))
