"""What the tests of nearvote.dask share: small collections, and the loss of a worker."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pandas as pd

WORKERS = 2
PATIENCE = 300


def split(values, sizes):
    return None if values is None else da.from_array(values, (sizes, *values.shape[1:]))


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
        if os.getpid() != self.client_pid:
            (self.folder / f"{os.getpid()}.pid").touch()
            wait_for((self.folder / "open").exists)
        return fading(distances)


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
