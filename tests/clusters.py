"""What the tests of nearvote.dask share: small collections, and the loss of a worker."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask.array as da
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import dask
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.dask import ShardedClassifier, ShardedRegressor

WORKERS = 2
PATIENCE = 120
#: Empty partitions first, last and between, and some smaller than k.
UNEVEN = (0, 3, 140, 0, 1, 96, 60, 0)


@contextmanager
def local_cluster(**options):
    with (
        dask.config.set({"distributed.comm.timeouts.tcp": PATIENCE}),
        # Else a worker that is down 15 s after a kill, perhaps from another, is never replaced.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit="4 GiB",
            **options,
        ) as cluster,
        Client(cluster, timeout=PATIENCE) as client,
    ):
        yield client


def split(values, sizes):
    return None if values is None else da.from_array(values, (sizes, *values.shape[1:]))


def fit_both(estimator, X, y, masses=None, sizes=UNEVEN, **options):
    kind = ShardedClassifier if isinstance(estimator, Classifier) else ShardedRegressor
    sharded = kind(estimator, **options).fit(*(split(each, sizes) for each in (X, y, masses)))
    return estimator.fit(X, y, masses), sharded


def assert_same_answers(single, sharded, Q):
    queries = split(Q, (len(Q) - 5, 0, 5))
    if isinstance(single, Regressor):
        found = dask.compute(*sharded.predict(queries, return_std=True))
        np.testing.assert_allclose(found, single.predict(Q, return_std=True), atol=1e-12)
        return
    np.testing.assert_array_equal(sharded.predict(queries).compute(), single.predict(Q))
    found = sharded.predict_proba(queries).compute()
    np.testing.assert_allclose(found, single.predict_proba(Q), rtol=0, atol=1e-12)


def uneven_masses():
    """The partition of three rows has none."""
    masses = np.random.default_rng(1).choice([0, 0.125, 0.3, 1, 4], sum(UNEVEN))
    masses[:3] = 0
    return masses


def fading(distances):
    return np.exp(-distances)


def frame_of(X, **columns):
    index = pd.Index(np.arange(len(X)) * 10, name="id")
    return pd.DataFrame(X, index, list("abcdef")[: X.shape[1]]).assign(**columns)


def mixed_frame(count, seed=0):
    """The label follows from a category and a number. The other columns are noise."""
    rng = np.random.default_rng(seed)
    kind, size = rng.choice(["ash", "elm", "oak"], count), rng.normal(size=count)
    columns = {
        "kind": pd.Series(kind).mask(rng.random(count) < 0.02),
        "size": np.where(rng.random(count) < 0.02, np.nan, size),
        "noise": rng.normal(0, 1000, count),
        "shade": pd.Categorical(rng.choice(["dark", "light"], count)),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, count), "D"),
    }
    return pd.DataFrame(columns).assign(label=np.where((size > 0) == (kind == "elm"), "yes", "no"))


class Gate:
    """Weights that, on a worker, make their process known and then wait for the gate to open."""

    def __init__(self, folder):
        self.folder = folder
        self.client_pid = os.getpid()

    def __call__(self, distances):
        self.wait()
        return fading(distances)

    def wait(self):
        if os.getpid() != self.client_pid:
            (self.folder / f"{os.getpid()}.pid").touch()
            wait_for((self.folder / "open").exists)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def despite_a_kill(client, gate, predict):
    """Kills one of the cluster's workers while it is in the middle of answering."""
    client.wait_for_workers(WORKERS, PATIENCE)
    own_workers = client.run(os.getpid).values()
    with ThreadPoolExecutor(1) as pool:
        answers = pool.submit(predict)
        try:
            victim = int(wait_for(lambda: list(gate.folder.glob("*.pid")))[0].stem)
            assert victim in own_workers
            assert not answers.done()
            os.kill(victim, signal.SIGKILL)
        finally:
            (gate.folder / "open").touch()
        return answers.result(PATIENCE)
